// Finds contributions, stacks their heavy work, and copies just the code that a value needs.
#include "transform/gradient/contribution.h"

#include "ir/nest.h"

enum {
    CHEAP_CYCLES = 64,       // A reduction this short is computed again wherever it is needed.
    LARGEST_STACK = 1 << 26, // Elements. Beyond this, each step settles its own share.
};

static Path path_to(Compiler *c, const Instr *root, const Block *block) {
    Path path = block->owner == root ? (Path){0} : path_to(c, root, block->parent);
    VEC_PUSH(c, path, block);
    return path;
}

static bool makes_tensors(const void *unused, const Instr *instr) {
    (void)unused;
    VEC_EACH (result, instr->results)
        if (result->type.rank) return true;
    return instr->kind == IR_LOOP;
}

static bool is_heavy(const Instr *instr) {
    if (instr_is_light(instr)) return false;
    return instr_any(instr, makes_tensors, NULL) || !instr_work_is_known(instr) ||
           instr_cycles(instr) > CHEAP_CYCLES;
}

// Looks for the heavy instructions of a root that some values need.
typedef struct {
    Compiler *c;
    const Instr *root;
    Map seen;
    InstrList found; // Each after those that it needs.
} Search;

static void search_value(Search *s, const Value *value) {
    const Instr *def = value->def;
    if (!def || !instr_contains(s->root, value->block) || map_get(&s->seen, def)) return;
    map_put(s->c, &s->seen, def, def);
    ValueList needed = instr_free_values(s->c, def);
    VEC_EACH (other, needed) search_value(s, other);
    if (is_heavy(def)) VEC_PUSH(s->c, s->found, (Instr *)def);
}

static void search_index(Search *s, const Index *x) {
    for (int i = 0; i < x->value_count; i++) search_value(s, x->values[i]);
}

static void search_path(Search *s, Path path) {
    VEC_EACH (block, path) {
        if (block->owner->kind == IR_IF) search_value(s, block->owner->operands.items[0]);
        if (block->owner->kind == IR_NEST) search_index(s, nest_extent(block->owner));
    }
}

static void search_contribution(Search *s, const Contribution *contribution) {
    search_path(s, contribution->path);
    VEC_EACH (subscript, contribution->add->indices) search_index(s, subscript);
    search_value(s, contribution->add->operands.items[1]);
}

static bool is_in_loop(Path path) {
    VEC_EACH (block, path)
        if (block->owner->kind == IR_LOOP) return true;
    return false;
}

Contribution *contribution_find(Compiler *c, const Instr *add) {
    Contribution found = {.add = add, .tally = add->operands.items[0]};
    for (const Block *block = add->parent; block != found.tally->block; block = block->parent)
        if (block->owner->kind == IR_NEST) found.root = block->owner;
    if (!found.root) return NULL;
    found.path = path_to(c, found.root, add->parent);
    Search search = {.c = c, .root = found.root};
    search_contribution(&search, &found);
    found.is_heavy = search.found.count || is_in_loop(found.path);
    return compiler_copy(c, &found, sizeof found);
}

static InstrList heavy_work(Compiler *c, Contributions contributions) {
    Search search = {.c = c, .root = contributions.items[0]->root};
    VEC_EACH (contribution, contributions) search_contribution(&search, contribution);
    return search.found;
}

static bool has_one_shape(Compiler *c, const Instr *root, const Instr *heavy) {
    double steps = 1;
    int rank = 0;
    Path path = path_to(c, root, heavy->parent);
    VEC_EACH (block, path) {
        if (block->owner->kind != IR_NEST) continue;
        if (index_inside(nest_extent(block->owner), root)) return false;
        steps *= index_is_known(nest_extent(block->owner)) ? nest_steps(block->owner) : 1;
        rank++;
    }
    VEC_EACH (result, heavy->results) {
        double elements = steps;
        for (int axis = 0; axis < result->type.rank; axis++) {
            const Index *size = result->type.sizes[axis];
            if (index_inside(size, root)) return false;
            elements *= index_is_known(size) ? index_estimate(size) : 1;
        }
        if (rank + result->type.rank > MAX_RANK || result->type.dtype == DT_STR) return false;
        if (elements > LARGEST_STACK) return false;
    }
    return true;
}

bool is_stackable(Compiler *c, Contributions contributions) {
    VEC_EACH (contribution, contributions)
        if (is_in_loop(contribution->path)) return false;
    InstrList work = heavy_work(c, contributions);
    VEC_EACH (heavy, work)
        if (!has_one_shape(c, contributions.items[0]->root, heavy)) return false;
    return true;
}

// Where the nests around an old value now stand, followed by `subscripts`.
static Value *read_stack(Settler *s, const Value *old, const Index *const *subscripts) {
    Value *stack = map_get(&s->stacks, old);
    const Index *at[MAX_RANK];
    int around = stack->type.rank - old->type.rank;
    for (int axis = 0; axis < old->type.rank; axis++) at[around + axis] = subscripts[axis];
    for (const Block *block = old->block; around; block = block->parent)
        if (block->owner->kind == IR_NEST) at[--around] = rewrite_axis(&s->r, block->owner);
    return ir_read(&s->r.b, stack, at);
}

bool read_stacked(Settler *s, const Instr *instr) {
    if (!s->is_slicing || instr->kind != IR_READ || !map_get(&s->stacks, instr->operands.items[0]))
        return false;
    IndexList subscripts = rewrite_indices(&s->r, instr->indices);
    rewrite_bind(&s->r, instr->results.items[0],
                 read_stack(s, instr->operands.items[0], subscripts.items));
    return true;
}

Value *slice(Settler *s, const Instr *root, const Value *old) {
    Rewriter *r = &s->r;
    if (rewrite_is_bound(r, old) || !instr_contains(root, old->block)) return rewrite_value(r, old);
    if (map_get(&s->stacks, old)) {
        Type type = rewrite_type(r, old->type);
        Grid grid = ir_begin_grid(&r->b, type.rank, type.sizes);
        rewrite_bind(r, old,
                     ir_end_grid(&r->b, &grid, read_stack(s, old, grid.axes), COMBINE_STACK));
    } else if (old->def) {
        ValueList needed = instr_free_values(s->c, old->def);
        VEC_EACH (value, needed) slice(s, root, value);
        s->is_slicing = true;
        rewrite_instr(r, old->def);
        s->is_slicing = false;
    }
    return rewrite_value(r, old);
}

const Index *slice_index(Settler *s, const Instr *root, const Index *old) {
    for (int i = 0; i < old->value_count; i++) slice(s, root, old->values[i]);
    return rewrite_index(&s->r, old);
}

// Each heavy instruction gets nests of its own, as if the code had been written on whole tensors.
// Fusion then decides what is stored, and finds the contractions.
void stack_heavy_work(Settler *s, Contributions contributions) {
    const Instr *root = contributions.items[0]->root;
    InstrList work = heavy_work(s->c, contributions);
    VEC_EACH (heavy, work) {
        OpenList open = {0};
        Path path = path_to(s->c, root, heavy->parent);
        rewrite_forget(&s->r, root);
        rewrite_locate(&s->r, heavy);
        VEC_EACH (block, path) {
            if (block->owner->kind == IR_IF)
                open_old_branch(s, &open, root, block);
            else
                open_old_nest(s, &open, root, block->owner, COMBINE_STACK);
        }
        slice(s, root, heavy->results.items[0]);
        ValueList stacks = close_around(s, &open, rewrite_values(&s->r, heavy->results));
        for (int i = 0; i < stacks.count; i++)
            map_put(s->c, &s->stacks, heavy->results.items[i], stacks.items[i]);
    }
}

// The library sorts through an argsort, which gives gradients and GPUs one case to know. On the CPU
// this does no more than the readers need: where positions only pick the keys, it sorts the keys
// themselves, and where only some places are read, as for the best few or a median, it finds those.
#include "transform/passes.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"
#include "transform/chunks.h"

// The argsort whose position a read picks its own key by, or NULL.
static const Instr *picking_sort(const Instr *read) {
    if (read->kind != IR_READ || read->indices.count != 1) return NULL;
    const Value *position = index_as_var(read->indices.items[0]);
    const Instr *lookup = position ? value_def(position, IR_READ) : NULL;
    const Instr *sort = lookup ? value_def(lookup->operands.items[0], IR_ARGSORT) : NULL;
    return sort && sort->operands.items[0] == read->operands.items[0] ? sort : NULL;
}

static bool only_picks_keys(const Uses *uses, const Instr *sort) {
    const Value *keys = sort->operands.items[0];
    int others = 0;
    VEC_EACH (read, uses_of(uses, sort->results.items[0])->reads)
        others += uses_of(uses, read->results.items[0])->count;
    VEC_EACH (read, uses_of(uses, keys)->reads) others -= picking_sort(read) == sort;
    return !others && !dtype_is_half(keys->type.dtype);
}

// The most that `sign` times any place that is read can be, in values from before the sort; or
// NULL.
static const Index *furthest_read(const Uses *uses, const Instr *sort, int sign) {
    Algebra *a = uses->f->algebra;
    const Index *furthest = NULL;
    VEC_EACH (read, uses_of(uses, sort->results.items[0])->reads) {
        const Instr *reader = read;
        while (reader->parent != sort->parent) reader = reader->parent->owner;
        const Index *most =
            index_upper_bound(a, index_scale(a, read->indices.items[0], sign), reader);
        if (!most) return NULL;
        for (int i = 0; i < most->value_count; i++)
            if (uses_of(uses, most->values[i])->position >= uses_position(uses, sort)) return NULL;
        furthest = furthest ? index_max(a, furthest, most) : most;
    }
    return furthest;
}

typedef struct {
    const Index *first, *end; // Of the places that are read.
    double wanted;            // About how many, from the very first.
    bool is_partial, sorts_keys;
} Need;

// False unless it makes a vector that is only read.
static bool find_places(const Uses *uses, const Instr *sort, Need *need) {
    Algebra *a = uses->f->algebra;
    const Use *use = uses_of(uses, sort->results.items[0]);
    Type type = sort->results.items[0]->type;
    if (type.rank != 1 || use->count != use->reads.count) return false;
    const Index *zero = index_const(a, 0), *count = type.sizes[0];
    const Index *before = furthest_read(uses, sort, -1), *last = furthest_read(uses, sort, 1);
    need->first = before ? index_scale(a, before, -1) : zero;
    need->end = last ? index_min(a, index_max(a, index_offset(a, last, 1), zero), count) : count;
    need->is_partial = need->end != count;
    need->wanted = index_estimate(last && index_is_const(last) ? last : need->end);
    return true;
}

// False if nothing less than the whole argsort will do.
static bool find_need(const Uses *uses, const Instr *sort, Need *need) {
    enum { FEW_IN = 32 }; // So few of the keys are found sooner by their positions.
    if (!find_places(uses, sort, need)) return false;
    need->sorts_keys = only_picks_keys(uses, sort) &&
                       FEW_IN * need->wanted >= type_elements(sort->operands.items[0]->type);
    return need->is_partial || need->sorts_keys;
}

static bool can_narrow(const void *uses, const Instr *instr) {
    Need need;
    if (instr->kind == IR_ARGSORT) return find_need(uses, instr, &need);
    return picking_sort(instr) && find_need(uses, picking_sort(instr), &need) && need.sorts_keys;
}

// Where the keys are sorted they stand for the order, so that a position has become its key.
static void narrow(Rewriter *r, const Instr *instr) {
    if (instr->kind == IR_READ) {
        rewrite_bind(r, instr->results.items[0],
                     rewrite_value(r, index_as_var(instr->indices.items[0])));
        return;
    }
    Need need;
    find_need(r->pass, instr, &need);
    Value *keys = rewrite_value(r, instr->operands.items[0]);
    const Index *end = rewrite_index(r, need.end);
    rewrite_bind(r, instr->results.items[0],
                 need.sorts_keys
                     ? ir_sort(&r->b, keys, instr->flag, rewrite_index(r, need.first), end)
                     : ir_argsort_first(&r->b, keys, instr->flag, end));
}

// Where the length is open, the library chooses between two ways to sort. Each side is cut down to
// the places that are read, so that its sort can see them.
static bool is_partly_read(const Uses *uses, const Instr *branch, Need *need) {
    if (!branch || branch->kind != IR_IF || branch->results.count != 1 ||
        !instr_holds(branch, IR_ARGSORT) || !find_places(uses, branch, need))
        return false;
    Algebra *a = uses->f->algebra;
    need->first = index_min(a, index_max(a, need->first, index_const(a, 0)), need->end);
    const Index *size = branch->results.items[0]->type.sizes[0];
    return need->is_partial && branch->blocks[0]->yields.items[0]->type.sizes[0] == size;
}

static const Instr *source_of(const Instr *instr) {
    return instr->kind == IR_READ ? instr->operands.items[0]->def : instr;
}

static bool meets_branch(const void *uses, const Instr *instr) {
    return is_partly_read(uses, source_of(instr), &(Need){0});
}

static Value *part_of_side(Rewriter *r, const Block *side, const Chunks *part) {
    const Value *whole = side->yields.items[0];
    rewrite_block(r, side);
    if (whole->block == side && nest_is(whole->def, COMBINE_STACK) &&
        !(whole->def->traits & ~MAY_MISBEHAVE))
        return chunks_reduce(r, part, whole->def).items[0];
    Grid grid = ir_begin_grid(&r->b, 1, &part->count);
    const Index *at = index_add(r->b.algebra, part->first, grid.axes[0]);
    return ir_end_grid(&r->b, &grid, ir_read(&r->b, rewrite_value(r, whole), &at), COMBINE_STACK);
}

static void cut_branch(Rewriter *r, const Instr *instr) {
    Builder *b = &r->b;
    Need need;
    is_partly_read(r->pass, source_of(instr), &need);
    Chunks part = {.first = rewrite_index(r, need.first)};
    if (instr->kind == IR_READ) {
        const Index *at =
            index_sub(b->algebra, rewrite_index(r, instr->indices.items[0]), part.first);
        rewrite_access(r, instr, rewrite_value(r, instr->operands.items[0]), &at);
        return;
    }
    part.count = index_sub(b->algebra, rewrite_index(r, need.end), part.first);
    Instr *branch = ir_begin_if(b, rewrite_value(r, instr->operands.items[0]));
    ValueList sides[2];
    for (int side = 0; side < 2; side++) {
        b->block = branch->blocks[side];
        sides[side] = VALUES(b->c, part_of_side(r, instr->blocks[side], &part));
    }
    rewrite_bind_all(r, instr->results, ir_end_if(b, branch, sides[0], sides[1]));
}

Function *narrow_sorts(const Function *f) {
    if (!function_holds(f, IR_ARGSORT) || function_uses_gpus(f)) return (Function *)f;
    Uses uses = uses_find(f);
    const Function *cut = rewrite_where(f, meets_branch, cut_branch, &uses);
    if (cut != f) uses = uses_find(cut);
    return rewrite_where(cut, can_narrow, narrow, &uses);
}

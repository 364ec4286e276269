// The builder lifts a reduction out of the innermost nests that it ignores. One that ignores only
// an outer nest, as the norm of `b[j]` does inside maps over `i` and `j`, is made into a table
// here. So, once fusion has settled where they are computed, are costly terms such as `exp(w[j])`.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

#include <stdlib.h>

typedef struct {
    const Instr *instr;
    InstrList axes; // The nests between the ignored one and it, innermost first.
    Value *table;
} Invariant;
typedef VEC(Invariant *) Invariants;

typedef struct {
    Compiler *c;
    const Function *f;
    Uses uses; // Found when first needed.
    Map by_ignored, by_instr;
    bool any;
} Tabulator;

static bool is_plain_nest(const Instr *instr) {
    return instr && instr->kind == IR_NEST && instr->indices.count == 1 &&
           !(instr->traits & ~MAY_MISBEHAVE);
}

// Whether all that it needs from inside `root` may be computed where no branch asks for it.
static bool is_safe_anywhere(Compiler *c, const Instr *instr, const Instr *root, int depth) {
    enum { DEEPEST = 8 };
    if (instr->traits || !instr_is_light(instr) || depth > DEEPEST) return false;
    ValueList needed = instr_free_values(c, instr);
    VEC_EACH (value, needed)
        if (value->def && instr_contains(root, value->block) &&
            !is_safe_anywhere(c, value->def, root, depth + 1))
            return false;
    return true;
}

// The nest around `inner`, past any branch that `instr` does not need.
static Instr *nest_around(Compiler *c, const Instr *inner, const Instr *instr) {
    Instr *owner = inner->parent->owner;
    while (owner && owner->kind == IR_IF && is_safe_anywhere(c, instr, owner, 0))
        owner = owner->parent->owner;
    return owner;
}

static bool is_long_reduction(const Instr *nest) {
    enum { LONG = 32 };
    return is_plain_nest(nest) && nest_all(nest, combine_reduces) && nest_steps(nest) >= LONG;
}

// Up to four components around a long reduction have been written out, and share their work.
static bool repeats_often(const Instr *nest, const Instr *instr, InstrList axes) {
    if (!nest_has_few_steps(nest)) return true;
    return instr->kind == IR_OP && nest_steps(nest) > 4 && axes.count == 1 &&
           is_long_reduction(axes.items[0]);
}

// Gives the nearest nest with many steps that the instruction ignores, and the nests inside that.
static const Instr *find_ignored(Algebra *a, const Instr *instr, InstrList *axes) {
    Compiler *c = a->c;
    for (Instr *nest = nest_around(c, instr, instr); is_plain_nest(nest);
         nest = nest_around(c, nest, instr)) {
        if (axes->count && repeats_often(nest, instr, *axes) &&
            !value_varies_with(c, instr->results.items[0], nest)) {
            VEC_EACH (inner, *axes)
                if (!nest_longest_extent(a, inner, nest)) return NULL;
            return nest;
        }
        if (axes->count == MAX_RANK) break;
        VEC_PUSH(c, *axes, nest);
    }
    return NULL;
}

static bool note_invariant(Tabulator *t, const Instr *instr) {
    Invariant found = {.instr = instr};
    const Instr *ignored = find_ignored(t->f->algebra, instr, &found.axes);
    if (!ignored) return false;
    if (!map_get(&t->by_ignored, ignored))
        map_put(t->c, &t->by_ignored, ignored, NEW(t->c, Invariants));
    Invariant *kept = compiler_copy(t->c, &found, sizeof found);
    VEC_PUSH(t->c, *(Invariants *)map_get(&t->by_ignored, ignored), kept);
    map_put(t->c, &t->by_instr, instr, kept);
    return t->any = true;
}

static void find_reductions(Tabulator *t, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        bool is_reduction =
            is_plain_nest(instr) && instr->results.count == 1 && nest_all(instr, combine_reduces);
        if (is_reduction && !nest_has_few_steps(instr) && note_invariant(t, instr)) continue;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_reductions(t, instr->blocks[side]);
    }
}

// The last of the operations that follow from `first` and ignore the nest too, as far as nothing
// else needs those before it.
static const Instr *last_of_chain(Tabulator *t, const Instr *first, const Instr *ignored) {
    Map chain = {0};
    const Instr *last = first;
    int open_uses = uses_of(&t->uses, first->results.items[0])->count;
    map_put(t->c, &chain, first->results.items[0], first);
    VEC_EACH (instr, first->parent->instrs) {
        int links = 0;
        VEC_EACH (operand, instr->operands) links += map_get(&chain, operand) != NULL;
        if (!links || (instr->kind != IR_OP && instr->kind != IR_CAST) ||
            value_varies_with(t->c, instr->results.items[0], ignored))
            continue;
        if (links == open_uses) last = instr;
        open_uses += uses_of(&t->uses, instr->results.items[0])->count - links;
        map_put(t->c, &chain, instr->results.items[0], instr);
    }
    return last;
}

typedef struct {
    Algebra *algebra;
    const Index *elements;
} Room;

static bool reads_as_many(const void *data, const Instr *read) {
    const Room *room = data;
    if (read->kind != IR_READ) return false;
    Type type = read->operands.items[0]->type;
    return index_product(room->algebra, type.sizes, type.rank) == room->elements;
}

// A large table must save much, and be no larger than a tensor that is read beside it.
static bool has_room(Algebra *a, const Instr *term, const Instr *ignored, InstrList axes) {
    enum { MOST_ELEMENTS = 1 << 16, MANY_REPEATS = 16 };
    double elements = 1;
    VEC_EACH (nest, axes) elements *= nest_steps(nest);
    if (elements <= MOST_ELEMENTS) return true;
    Room room = {a, nests_extent(a, (const Instr *const *)axes.items, axes.count)};
    return instr_is_long(term) && nest_steps(ignored) >= MANY_REPEATS &&
           instr_any(axes.items[0], reads_as_many, &room);
}

// As `x[i, j] / sqrt(v[j])` would, for each of many rows, or a force for each of its components.
static bool keeps_divider_busy(const Instr *op) {
    enum { MANY_ROWS = 32 };
    if (!op_divides(op->op)) return false;
    const Instr *columns = op->parent->owner, *rows = columns ? columns->parent->owner : NULL;
    return rows && rows->kind == IR_NEST &&
           (nest_steps(rows) >= MANY_ROWS || is_long_reduction(columns)) &&
           !block_only_nest(op->parent) && block_yields_scalars(op->parent);
}

// A function such as `exp`, or a read that a long map would have to gather.
static bool is_costly(Algebra *a, const Instr *instr) {
    enum { FEWEST_STEPS = 32 };
    const Instr *map = instr->parent->owner;
    if (instr->kind == IR_OP) return op_is_long(instr->op) || keeps_divider_busy(instr);
    if (instr->kind != IR_READ || !is_plain_nest(map) || !map->results.count ||
        !nest_all(map, combine_stacks) || map->blocks[0]->yields.items[0]->type.rank ||
        nest_steps(map) < FEWEST_STEPS)
        return false;
    const Index *position = access_position(a, instr);
    const Index *stride = index_stride(a, position, nest_axis(map));
    return index_uses_results(position, map) ||
           (stride && index_is_const(stride) && llabs(stride->constant) > SHUFFLED_STRIDE);
}

static void find_terms(Tabulator *t, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr_on_gpu(instr) || contraction_match(t->c, instr, &(Contraction){0})) continue;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_terms(t, instr->blocks[side]);
        if (!is_costly(t->f->algebra, instr)) continue;
        InstrList axes = {0};
        const Instr *ignored = find_ignored(t->f->algebra, instr, &axes);
        if (!ignored || !has_room(t->f->algebra, instr, ignored, axes)) continue;
        if (!t->uses.f) t->uses = uses_find(t->f);
        const Instr *last = last_of_chain(t, instr, ignored);
        if (!map_get(&t->by_instr, last)) note_invariant(t, last);
    }
}

static void make_table(Rewriter *r, const Instr *ignored, Invariant *invariant) {
    Builder *b = &r->b;
    const Value *old = invariant->instr->results.items[0];
    Grid grid = {0};
    rewrite_forget(r, ignored);
    for (int i = invariant->axes.count - 1; i >= 0; i--) {
        Instr longest = *invariant->axes.items[i];
        const Index *extent = nest_longest_extent(b->algebra, &longest, ignored);
        longest.indices = (IndexList){&extent, 1, 1};
        grid.nests[grid.rank++] = rewrite_open_nest(r, &longest);
    }
    if (invariant->instr->kind != IR_NEST) grid.nests[0]->flag = true;
    Value *element = rewrite_slice_out_of(r, ignored, old, rewrite_index(r, nest_extent(ignored)));
    invariant->table = ir_end_grid(b, &grid, element, COMBINE_STACK);
}

static bool tabulate(Rewriter *r, const Instr *instr) {
    const Tabulator *t = r->pass;
    const Invariants *inside = map_get(&t->by_ignored, instr);
    if (inside) {
        // What a term is made from may be used beside it too, and must round alike in both places.
        bool was_duplicating = r->duplicating;
        r->duplicating |= inside->items[0]->instr->kind != IR_NEST;
        VEC_EACH (invariant, *inside) make_table(r, instr, invariant);
        rewrite_copy(r, instr);
        r->duplicating = was_duplicating;
        return true;
    }
    const Invariant *invariant = map_get(&t->by_instr, instr);
    if (!invariant || !invariant->table) return false;
    const Index *at[MAX_RANK];
    VEC_EACH (nest, invariant->axes)
        at[invariant->axes.count - 1 - nest_at] = rewrite_axis(r, nest);
    rewrite_bind(r, instr->results.items[0], ir_read(&r->b, invariant->table, at));
    return true;
}

static Function *tabulate_found(const Function *f, void (*find)(Tabulator *, const Block *)) {
    Tabulator t = {.c = f->algebra->c, .f = f};
    find(&t, f->body);
    if (!t.any) return (Function *)f;
    Rewriter r = rewrite_begin(f, tabulate, &t);
    return rewrite_end(&r);
}

Function *tabulate_invariants(const Function *f) { return tabulate_found(f, find_reductions); }
Function *tabulate_terms(const Function *f) { return tabulate_found(f, find_terms); }

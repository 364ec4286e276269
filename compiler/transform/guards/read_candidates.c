// Where data choose a subscript among a few, as in `x[i, j + (if v > 0 { 1 } else { -1 })]` or
// `x[k[j], j]` with three rows, the lanes would gather. It is quicker to load every candidate's
// whole vector, and to select.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MOST_VALUES = 4, MOST_LOADS = 9, FEWEST_STEPS = 16 };

typedef struct {
    int64_t items[MOST_VALUES];
    int count;
} Candidates;

static bool add_candidate(Candidates *all, int64_t n) {
    for (int i = 0; i < all->count; i++)
        if (all->items[i] == n) return true;
    if (all->count == MOST_VALUES || n != (int32_t)n) return false;
    all->items[all->count++] = n;
    return true;
}

static bool add_range(Candidates *all, const Index *low, const Index *high) {
    if (!low || !high || !index_is_const(low) || !index_is_const(high)) return false;
    for (int64_t n = low->constant; n <= high->constant; n++)
        if (!add_candidate(all, n)) return false;
    return all->count;
}

// A conversion must keep each of them as it is.
static bool add_values_of(Candidates *all, const Value *x, int depth) {
    Scalar known;
    Fork fork;
    DType t = x->type.dtype;
    if (t == DT_BOOL) return add_candidate(all, 0) && add_candidate(all, 1);
    if (!depth || (t != DT_I32 && t != DT_I64)) return false;
    if (value_constant(x, &known)) return add_candidate(all, known.i);
    if (value_def(x, IR_CAST)) return add_values_of(all, x->def->operands.items[0], depth - 1);
    if (!fork_find(x, &fork)) return add_range(all, x->low, x->high);
    return add_values_of(all, fork.sides[0], depth - 1) &&
           add_values_of(all, fork.sides[1], depth - 1);
}

// A read's subscripts are in range, which may be enough to narrow one down.
static bool find_candidates(Algebra *a, const Instr *instr, const Value *x, Candidates *all) {
    enum { DEEPEST = 6 };
    *all = (Candidates){0};
    if (add_values_of(all, x, DEEPEST)) return true;
    for (int axis = 0; instr->kind == IR_READ && axis < instr->indices.count; axis++) {
        const Index *last = index_offset(a, instr->operands.items[0]->type.sizes[axis], -1);
        *all = (Candidates){0};
        if (index_as_var(instr->indices.items[axis]) == x &&
            add_range(all, index_const(a, 0), last))
            return true;
    }
    return false;
}

// A value in the subscripts that the row's steps compute, or NULL.
static Value *chosen_in(IndexList subscripts, const Instr *row) {
    VEC_EACH (x, subscripts)
        for (int i = 0; i < x->value_count; i++)
            if (x->values[i]->def && instr_contains(row, x->values[i]->block)) return x->values[i];
    return NULL;
}

static IndexList with_value(Algebra *a, IndexList subscripts, Value *chosen, int64_t n) {
    IndexList settled = {0};
    VEC_EACH (x, subscripts)
        VEC_PUSH(a->c, settled, index_substitute(a, x, chosen, index_const(a, n)));
    return settled;
}

static bool is_plain_load(Algebra *a, const Instr *read, IndexList subscripts) {
    Type type = read->operands.items[0]->type;
    VEC_EACH (x, subscripts) {
        const Index *room = index_offset(a, index_sub(a, type.sizes[x_at], x), -1);
        if (x != read->indices.items[x_at] &&
            (!index_nonnegative_given(a, x, read->parent->facts) ||
             !index_nonnegative_given(a, room, read->parent->facts)))
            return false;
    }
    const Index *position = index_flatten(a, subscripts.items, type.sizes, type.rank);
    const Index *stride = index_stride(a, position, nest_axis(nest_around_branches(read)));
    return stride && index_is(stride, 1);
}

// Whether the read is a plain load, or the check holds, whatever is chosen.
static bool suits_all(Algebra *a, const Instr *instr, IndexList subscripts, int *room) {
    Value *chosen = chosen_in(subscripts, nest_around_branches(instr));
    Candidates all;
    if (!chosen && instr->kind == IR_READ)
        return --*room >= 0 && is_plain_load(a, instr, subscripts);
    if (!chosen)
        return --*room >= 0 &&
               index_nonnegative_given(a, subscripts.items[0], instr->parent->facts);
    if (!find_candidates(a, instr, chosen, &all)) return false;
    for (int i = 0; i < all.count; i++)
        if (!suits_all(a, instr, with_value(a, subscripts, chosen, all.items[i]), room))
            return false;
    return true;
}

static bool has_few_candidates(const void *algebra, const Instr *instr) {
    IndexList subscripts = instr_subscripts(instr);
    const Instr *row = subscripts.count ? nest_around_branches(instr) : NULL;
    return row && nest_steps(row) >= FEWEST_STEPS && chosen_in(subscripts, row) &&
           suits_all((Algebra *)algebra, instr, subscripts, &(int){MOST_LOADS});
}

static Value *select_element(Rewriter *r, const Instr *read, IndexList subscripts) {
    Builder *b = &r->b;
    Value *chosen = chosen_in(subscripts, nest_around_branches(read)), *element = NULL;
    if (!chosen)
        return ir_read(b, rewrite_value(r, read->operands.items[0]),
                       rewrite_indices(r, subscripts).items);
    Candidates all;
    find_candidates(b->algebra, read, chosen, &all);
    // The builder sees through a comparison with a selection.
    Value *which = rewrite_value(r, chosen);
    if (!fork_find(chosen, &(Fork){0})) which = ir_cast(b, which, DT_I32);
    for (int i = 0; i < all.count; i++) {
        Value *one =
            select_element(r, read, with_value(b->algebra, subscripts, chosen, all.items[i]));
        Value *is_it = ir_binary(b, OP_EQ, which, ir_int(b, which->type.dtype, all.items[i]));
        element = element ? ir_select(b, is_it, one, element) : one;
    }
    return element;
}

// A check is left out.
static void read_all(Rewriter *r, const Instr *instr) {
    if (instr->kind == IR_READ)
        rewrite_bind(r, instr->results.items[0], select_element(r, instr, instr->indices));
}

Function *read_candidates(const Function *f) {
    return rewrite_cpu_where(f, has_few_candidates, read_all, f->algebra);
}

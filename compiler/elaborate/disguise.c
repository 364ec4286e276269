// Sizes that the checker must not know, though the optimiser may.
//
// A size written `_` is one. The other is a size variable that happens to be 1: a function is
// inlined with its caller's sizes, so its N may be the constant 1, which broadcasts. If the
// function, checked alone, compared that size at run time, it must still do so, and the call hides
// each 1 in its arguments.
#include "elaborate/internal.h"

// A loop of no steps gives back what it was given. The builder would fold anything simpler, and the
// first pass folds this.
const Index *hidden_size(Elab *e, const Index *size, const char *name) {
    Value *first = ir_index(e->b, size);
    Instr *loop = ir_begin_loop(e->b, index_const(e->algebra, 0));
    Value *carried = ir_carry(e->b, loop, first, ir_scalar_type(DT_I64));
    carried->low = index_const(e->algebra, 0);
    Value *hidden = ir_end_loop(e->b, loop, ir_bool(e->b, true), VALUES(e->c, carried)).items[0];
    hidden->name = name;
    return index_var(e->algebra, hidden);
}

static const Index *hidden_one(Elab *e, Disguise *disguise) {
    if (!disguise->one)
        disguise->one = index_as_var(hidden_size(e, index_const(e->algebra, 1), "1"));
    return index_var(e->algebra, disguise->one);
}

static const Val *hide_in_leaf(Elab *e, const Val *leaf, void *disguise) {
    if (leaf->kind != VAL_TENSOR) return leaf;
    if (is_scalar(leaf) && dtype_of(leaf) == DT_I64 && index_is(ir_to_index(e->b, leaf->ir), 1))
        return val_holding(e, leaf, ir_index(e->b, hidden_one(e, disguise)));
    Shape shape = shape_of(leaf);
    for (int axis = 0; axis < shape.rank; axis++)
        if (index_is(shape.sizes[axis], 1)) shape.sizes[axis] = hidden_one(e, disguise);
    return with_shape(e, leaf, &shape);
}

const Val *hide_ones(Elab *e, Disguise *disguise, const Val *argument) {
    return tree_map(e, argument, hide_in_leaf, disguise);
}

static const Val *reveal_in_leaf(Elab *e, const Val *leaf, void *one) {
    if (leaf->kind != VAL_TENSOR) return leaf;
    Shape shape = shape_of(leaf);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] =
            index_substitute(e->algebra, shape.sizes[axis], one, index_const(e->algebra, 1));
    return with_shape(e, leaf, &shape);
}

const Val *reveal_ones(Elab *e, const Disguise *disguise, const Val *result) {
    return disguise->one ? tree_map(e, result, reveal_in_leaf, disguise->one) : result;
}

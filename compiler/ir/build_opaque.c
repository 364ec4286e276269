// Values that stand for an i64, and of which the index algebra knows only a range.
#include "ir/build_gradient.h"

const Index *ir_opaque(Builder *b, const Index *x) {
    if (index_is_const(x)) return x;
    Value *plain = ir_mark(b, ir_index(b, x), true);
    plain->low = index_const(b->algebra, index_nonnegative(b->algebra, x) ? 0 : -LARGEST_OPAQUE);
    return index_var(b->algebra, plain);
}

Value *ir_within(Builder *b, Value *x, int64_t low, int64_t high) {
    if (value_def(x, IR_CONST)) return x;
    Value *ranged = ir_mark(b, x, true);
    ranged->low = index_const(b->algebra, low);
    ranged->high = index_const(b->algebra, high);
    return ranged;
}

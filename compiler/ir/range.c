#include "ir/range.h"

#include "ir/nest.h"

#include <math.h>

enum { DEEPEST = 5, LARGEST = 1 << 20 };

// Inclusive. Ends beyond 2^53 are not exact, and are never used.
typedef struct {
    double low, high;
} Range;

static Range range_of(const Value *value, int depth);

static Range range_of_type(DType t) {
    if (t == DT_BOOL) return (Range){0, 1};
    if (!dtype_is_integer(t)) return (Range){-INFINITY, INFINITY};
    double count = ldexp(1, 8 * dtype_bytes(t));
    return dtype_is_signed(t) ? (Range){-count / 2, count / 2 - 1} : (Range){0, count - 1};
}

static bool is_within(Range x, Range outer) { return x.low >= outer.low && x.high <= outer.high; }

static Range range_of_op(const Instr *op, int depth, Range any) {
    Range x = range_of(op->operands.items[op->op == OP_SELECT], depth);
    Range y = range_of(VEC_LAST(op->operands), depth);
    switch (op->op) {
    case OP_MIN: return (Range){fmin(x.low, y.low), fmin(x.high, y.high)};
    case OP_MAX: return (Range){fmax(x.low, y.low), fmax(x.high, y.high)};
    case OP_SELECT: return (Range){fmin(x.low, y.low), fmax(x.high, y.high)};
    case OP_AND:
        return (Range){0, fmin(x.low < 0 ? INFINITY : x.high, y.low < 0 ? INFINITY : y.high)};
    case OP_MOD: return y.low > 0 ? (Range){0, y.high - 1} : any;
    case OP_SHR:
        if (x.low < 0 || y.low < 0 || y.low > 64) return any;
        return (Range){0, floor(ldexp(x.high, -(int)y.low))};
    default: return any;
    }
}

// NULL unless it is an element of a constant that is short enough to look through.
static const Value *short_table_of(const Value *element) {
    enum { MOST_ELEMENTS = 256 };
    const Value *table = value_def(element, IR_READ) ? element->def->operands.items[0] : NULL;
    return table && value_def(table, IR_TABLE) && type_elements(table->type) <= MOST_ELEMENTS
               ? table
               : NULL;
}

static Range range_of_table(const Value *table, Range any) {
    Range found = {INFINITY, -INFINITY};
    int64_t count = 1;
    for (int axis = 0; axis < table->type.rank; axis++) count *= table->type.sizes[axis]->constant;
    for (int64_t i = 0; i < count; i++) {
        double x = (double)td_element_load(table->type.dtype, table->def->data, i).i;
        found = (Range){fmin(found.low, x), fmax(found.high, x)};
    }
    return count ? found : any;
}

static Range range_of(const Value *value, int depth) {
    DType t = value->type.dtype;
    Range any = range_of_type(t), found = any;
    Scalar known;
    if (!dtype_is_integer(t) || !depth) return any;
    if (value_constant(value, &known))
        found = (Range){(double)known.i, (double)known.i};
    else if (short_table_of(value))
        found = range_of_table(short_table_of(value), any);
    else if (value_def(value, IR_CAST))
        found = range_of(value->def->operands.items[0], depth - 1);
    else if (value_def(value, IR_OP))
        found = range_of_op(value->def, depth - 1, any);
    // Conversions wrap, and an end near 2^63 is too rough to tell whether they will.
    bool is_exact = dtype_bytes(t) < 8 || !value_def(value, IR_CAST) || found.high < 0x1p62;
    return is_exact && is_within(found, any) ? found : any;
}

void range_note(Algebra *a, Value *value) {
    if (value->type.dtype != DT_I64 || value->low) return;
    Range range = range_of(value, DEEPEST);
    const Value *source = value_def(value, IR_CAST) ? value->def->operands.items[0] : value;
    if (!is_within(range, (Range){short_table_of(source) ? -LARGEST : 0, LARGEST})) return;
    value->low = index_const(a, (int64_t)range.low);
    value->high = index_const(a, (int64_t)range.high);
}

// The ranges and the narrow operations of twins.
#include "transform/twins.h"

#include <math.h>

enum { MOST_STEPS = 100 }; // Shared operands are counted for each use, so the count must stop.

// The least number that is too large for the type, and the least that it holds.
static double limit_of(DType t) {
    return t == DT_BOOL ? 2 : ldexp(1, 8 * dtype_bytes(t) - dtype_is_signed(t));
}
static double lowest_of(DType t) { return dtype_is_signed(t) ? -limit_of(t) : 0; }

static bool fits(Twin x, DType t) { return x.low >= lowest_of(t) && x.high < limit_of(t); }

// A double holds the bounds exactly, and no twin is exact beyond 32 bits anyway.
static Twin ranging(double low, double high) {
    bool is_known = low >= -0x1p40 && high <= 0x1p40;
    return (Twin){
        .exists = true, .low = is_known ? low : -INFINITY, .high = is_known ? high : INFINITY};
}

static Twin unbounded(void) { return ranging(-INFINITY, INFINITY); }

DType twin_dtype(Width w) { return signed_dtype(w.bytes); }

bool twin_is_exact(Width w, Twin x) {
    return x.exists && (fits(x, signed_dtype(w.bytes)) || fits(x, unsigned_dtype(w.bytes)));
}

Value *twin_exact_value(Width w, Twin x) {
    return fits(x, twin_dtype(w)) ? x.value : ir_cast(w.b, x.value, unsigned_dtype(w.bytes));
}

Twin twin_constant(Width w, int64_t n) {
    Twin x = ranging((double)n, (double)n);
    if (w.b) x.value = ir_int(w.b, twin_dtype(w), n);
    return x;
}

Twin twin_source(Width w, DType t, Value *source) {
    Twin x = ranging(lowest_of(t), limit_of(t) - 1);
    if (w.b) x.value = ir_cast(w.b, source, twin_dtype(w));
    return x;
}

Twin twin_within(Twin x, DType t) {
    if (fits(x, t)) return x;
    x.low = -INFINITY;
    x.high = INFINITY;
    return x;
}

static Twin following(Twin result, Twin x, Twin y) {
    result.exists = x.exists && y.exists;
    result.packs_masks = x.packs_masks || y.packs_masks;
    result.steps = (int)fmin(x.steps + y.steps + 1, MOST_STEPS);
    return result;
}

Twin twin_either(Twin x, Twin y) {
    return following(ranging(fmin(x.low, y.low), fmax(x.high, y.high)), x, y);
}

static Twin product_range(Twin x, Twin y) {
    if (isinf(x.low) || isinf(y.low)) return unbounded();
    double a = x.low * y.low, b = x.low * y.high, c = x.high * y.low, d = x.high * y.high;
    return ranging(fmin(fmin(a, b), fmin(c, d)), fmax(fmax(a, b), fmax(c, d)));
}

Twin twin_total(Twin term, int64_t count) {
    Twin steps = ranging(0, fmax((double)count, 0));
    steps.steps = 1;
    return following(product_range(term, steps), term, steps);
}

// The divisor is not negative, and one of 0 gives 0.
static Twin quotient_range(Twin x, double least, double most) {
    if (least == most && least > 0) return ranging(floor(x.low / least), floor(x.high / least));
    return ranging(fmin(x.low, 0), fmax(x.high, 0));
}

static Twin bitwise_range(Op op, Twin x, Twin y) {
    if (op == OP_AND)
        return ranging(0, fmin(x.low >= 0 ? x.high : INFINITY, y.low >= 0 ? y.high : INFINITY));
    if (x.low < 0 || y.low < 0) return unbounded();
    return ranging(0, ldexp(1, ilogb(fmax(fmax(x.high, y.high), 1)) + 1) - 1);
}

static Twin range_of(Op op, Twin x, Twin y) {
    switch (op) {
    case OP_ADD: return ranging(x.low + y.low, x.high + y.high);
    case OP_SUB: return ranging(x.low - y.high, x.high - y.low);
    case OP_NEG: return ranging(-x.high, -x.low);
    case OP_NOT: return ranging(-x.high - 1, -x.low - 1);
    case OP_MUL: return product_range(x, y);
    case OP_SHL: return ranging(x.low * exp2(y.low), x.high * exp2(y.low));
    case OP_SHR: return quotient_range(x, exp2(y.low), exp2(y.low));
    case OP_FLOORDIV: return quotient_range(x, y.low, y.high);
    case OP_MOD: return ranging(0, fmax(y.high - 1, 0));
    case OP_ABS: return ranging(0, fmax(-x.low, x.high));
    case OP_MIN: return ranging(fmin(x.low, y.low), fmin(x.high, y.high));
    case OP_MAX: return ranging(fmax(x.low, y.low), fmax(x.high, y.high));
    case OP_AND:
    case OP_OR:
    case OP_XOR: return bitwise_range(op, x, y);
    default: return ranging(0, 1);
    }
}

// The type in which both are exact, or DT_BOOL. Signed numbers compare faster, and others divide
// faster.
static DType exact_dtype(Width w, Op op, Twin x, Twin y) {
    Twin both = twin_either(x, y);
    DType first = signed_dtype(w.bytes), second = unsigned_dtype(w.bytes);
    if (fits(both, second) && !(op_info[op].gives_bool && fits(both, first))) return second;
    return fits(both, first) ? first : DT_BOOL;
}

// The type that `op` works in, or DT_BOOL if it cannot. Vectors of bytes have no products.
static DType working_dtype(Width w, Op op, Twin x, Twin y) {
    bool is_count = y.low == y.high && y.low >= 0 && y.low < 8 * w.bytes;
    switch (op) {
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_NOT:
    case OP_AND:
    case OP_OR:
    case OP_XOR: return twin_dtype(w);
    case OP_MUL: return w.bytes > 1 ? twin_dtype(w) : DT_BOOL;
    case OP_SHL: return is_count ? twin_dtype(w) : DT_BOOL;
    case OP_SHR: return is_count ? exact_dtype(w, op, x, y) : DT_BOOL;
    case OP_FLOORDIV:
    case OP_MOD: return w.bytes > 1 && y.low >= 0 ? exact_dtype(w, op, x, y) : DT_BOOL;
    case OP_ABS:
    case OP_MIN:
    case OP_MAX: return exact_dtype(w, op, x, y);
    default: return op_info[op].gives_bool ? exact_dtype(w, op, x, y) : DT_BOOL;
    }
}

Twin twin_op(Width w, Op op, Twin x, Twin y) {
    DType t = x.exists && y.exists ? working_dtype(w, op, x, y) : DT_BOOL;
    if (t == DT_BOOL) return (Twin){0};
    Twin result = following(range_of(op, x, y), x, y);
    if (!w.b) return result;
    result.value = ir_op(w.b, op, (Value *[]){ir_cast(w.b, x.value, t), ir_cast(w.b, y.value, t)});
    if (!op_info[op].gives_bool) result.value = ir_cast(w.b, result.value, twin_dtype(w));
    return result;
}

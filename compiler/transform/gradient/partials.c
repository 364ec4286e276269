// Where a function has a kink, these choose as PyTorch does.
#include "transform/gradient/partials.h"

#include <math.h>

Type derivative_type(Rewriter *r, const Value *old) {
    Type type = rewrite_type(r, old->type);
    type.dtype = derivative_dtype(type.dtype);
    return type;
}

Value *derivative_zeros(Rewriter *r, const Value *old) {
    Builder beside = r->b;
    beside.placement = old->placement;
    return ir_zeros(&beside, derivative_type(r, old));
}

static Value *converted_beside(Builder *b, Value *x, const Value *old, DType dtype) {
    Builder beside = *b;
    beside.placement = old->placement;
    return ir_convert(&beside, x, dtype);
}

Value *derivative_widened(Rewriter *r, const Value *old) {
    return converted_beside(&r->b, rewrite_value(r, old), old, derivative_dtype(old->type.dtype));
}

Value *derivative_narrowed(Rewriter *r, const Value *old, Value *derivative) {
    if (!derivative) derivative = derivative_zeros(r, old);
    return converted_beside(&r->b, derivative, old, old->type.dtype);
}

// An operation's operands and result, and what its derivative is to be multiplied by.
typedef struct {
    Builder *b;
    Value *x, *y, *result, *amount;
} Point;

static Value *number(const Point *p, double n) { return ir_float(p->b, p->amount->type.dtype, n); }
static Value *plus(const Point *p, Value *x, Value *y) { return ir_binary(p->b, OP_ADD, x, y); }
static Value *minus(const Point *p, Value *x, Value *y) { return ir_binary(p->b, OP_SUB, x, y); }
static Value *times(const Point *p, Value *x, Value *y) { return ir_binary(p->b, OP_MUL, x, y); }
static Value *squared(const Point *p, Value *x) { return times(p, x, x); }
static Value *of(const Point *p, Op op, Value *x) { return ir_unary(p->b, op, x); }
static Value *scaled(const Point *p, Value *factor) { return times(p, p->amount, factor); }
static Value *over(const Point *p, Value *x) { return ir_binary(p->b, OP_DIV, p->amount, x); }

static Value *by_sign(const Point *p) {
    Value *zero = number(p, 0);
    Value *below =
        ir_select(p->b, ir_binary(p->b, OP_LT, p->x, zero), of(p, OP_NEG, p->amount), zero);
    return ir_select(p->b, ir_binary(p->b, OP_LT, zero, p->x), p->amount, below);
}

static Value *by_only_operand(const Point *p, Op op) {
    Value *x = p->x, *y = p->result, *one = number(p, 1);
    switch (op) {
    case OP_NEG: return of(p, OP_NEG, p->amount);
    case OP_ABS: return by_sign(p);
    case OP_SQRT: return over(p, plus(p, y, y));
    case OP_RSQRT: return scaled(p, times(p, times(p, number(p, -0.5), y), squared(p, y)));
    case OP_EXP: return scaled(p, y);
    case OP_EXP2: return scaled(p, times(p, y, number(p, M_LN2)));
    case OP_EXPM1: return scaled(p, plus(p, y, one));
    case OP_LOG: return over(p, x);
    case OP_LOG2: return over(p, times(p, x, number(p, M_LN2)));
    case OP_LOG1P: return over(p, plus(p, x, one));
    case OP_SIN: return scaled(p, of(p, OP_COS, x));
    case OP_COS: return scaled(p, of(p, OP_NEG, of(p, OP_SIN, x)));
    case OP_TAN: return scaled(p, plus(p, one, squared(p, y)));
    case OP_ASIN: return over(p, of(p, OP_SQRT, times(p, minus(p, one, x), plus(p, one, x))));
    case OP_ACOS: return of(p, OP_NEG, by_only_operand(p, OP_ASIN));
    case OP_ATAN: return over(p, plus(p, one, squared(p, x)));
    case OP_SINH: return scaled(p, of(p, OP_COSH, x));
    case OP_COSH: return scaled(p, of(p, OP_SINH, x));
    case OP_TANH: return scaled(p, minus(p, one, squared(p, y)));
    case OP_ERF:
        return scaled(p,
                      times(p, number(p, M_2_SQRTPI), of(p, OP_EXP, of(p, OP_NEG, squared(p, x)))));
    default: return NULL;
    }
}

// Equal operands share alike.
static Value *by_extreme(const Point *p, Value *lower, Value *higher) {
    Value *won = ir_select(p->b, ir_binary(p->b, OP_LT, lower, higher), number(p, 0), p->amount);
    return ir_select(p->b, ir_binary(p->b, OP_EQ, lower, higher), scaled(p, number(p, 0.5)), won);
}

// The special cases change an operand and not the result, so that higher derivatives hold too.
static Value *by_power(const Point *p, int position) {
    Builder *b = p->b;
    Value *zero = number(p, 0), *one = number(p, 1);
    if (!position) {
        Value *is_flat =
            ir_binary(b, OP_AND, ir_binary(b, OP_EQ, p->y, zero), ir_binary(b, OP_EQ, p->x, zero));
        Value *base = ir_select(b, is_flat, one, p->x);
        return scaled(p, times(p, p->y, ir_binary(b, OP_POW, base, minus(p, p->y, one))));
    }
    Value *is_flat =
        ir_binary(b, OP_AND, ir_binary(b, OP_EQ, p->x, zero), ir_binary(b, OP_LE, zero, p->y));
    return scaled(p, times(p, p->result, of(p, OP_LOG, ir_select(b, is_flat, one, p->x))));
}

static Value *by_angle(const Point *p, int position) {
    Value *radius = plus(p, squared(p, p->x), squared(p, p->y));
    Value *is_origin = ir_binary(p->b, OP_EQ, radius, number(p, 0));
    Value *share = over(p, ir_select(p->b, is_origin, number(p, 1), radius));
    return times(p, share, position ? of(p, OP_NEG, p->x) : p->y);
}

static Value *by_one_of_two(const Point *p, Op op, int position) {
    Value *own = position ? p->y : p->x, *other = position ? p->x : p->y;
    switch (op) {
    case OP_ADD: return p->amount;
    case OP_SUB: return position ? of(p, OP_NEG, p->amount) : p->amount;
    case OP_FMA: return position == 2 ? p->amount : scaled(p, other);
    case OP_MUL: return scaled(p, other);
    case OP_DIV:
        return position ? of(p, OP_NEG, times(p, over(p, p->y), p->result)) : over(p, p->y);
    case OP_MOD:
        if (!position) return p->amount;
        return scaled(p, of(p, OP_NEG, ir_binary(p->b, OP_FLOORDIV, p->x, p->y)));
    case OP_POW: return by_power(p, position);
    case OP_MIN: return by_extreme(p, other, own);
    case OP_MAX: return by_extreme(p, own, other);
    case OP_ATAN2: return by_angle(p, position);
    default: return NULL;
    }
}

Value *times_partial(Rewriter *r, const Instr *op, int position, Value *amount) {
    ValueList operands = rewrite_values(r, op->operands);
    Point p = {&r->b, operands.items[0], operands.items[operands.count > 1],
               rewrite_value(r, op->results.items[0]), amount};
    if (op->op == OP_SELECT) {
        Value *zero = number(&p, 0);
        return ir_select(p.b, p.x, position == 1 ? amount : zero, position == 1 ? zero : amount);
    }
    return operands.count == 1 ? by_only_operand(&p, op->op) : by_one_of_two(&p, op->op, position);
}

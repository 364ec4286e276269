// Literals, operations and conversions in CUDA C. What does not fit on a line is in prelude.cu.
#include "cuda/translate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const char *c_type(DType t) { return dtype_kind(t) == KIND_ADDRESS ? "ptr" : dtype_name(t); }

// What wrapping arithmetic on `t` is done in.
static const char *word_type(DType t) { return dtype_bytes(t) == 8 ? "u64" : "u32"; }

// Enough digits to be exact, with a point whatever the host's locale.
static const char *finite_literal(Compiler *c, DType t, double x) {
    Text text = {0};
    bool is_integer = true;
    for (const char *at = string_format(c, "%.*g", t == DT_F32 ? 9 : 17, x); *at;) {
        size_t plain = strspn(at, "0123456789+-e");
        is_integer &= !strchr(at, 'e') && !at[plain];
        text_printf(c, &text, "%.*s%s", (int)plain, at, at[plain] ? "." : "");
        at += plain + strcspn(at + plain, "0123456789");
    }
    text_printf(c, &text, "%s%s", is_integer ? ".0" : "", t == DT_F32 ? "f" : "");
    return text_string(&text);
}

static const char *bare_literal(Compiler *c, DType t, Scalar value) {
    uint64_t bits = 0;
    td_element_store(t, &bits, 0, value);
    switch (t) {
    case DT_BOOL: return bits ? "true" : "false";
    case DT_U8:
    case DT_I8:
    case DT_I16: return string_format(c, "%s(%" PRId64 ")", c_type(t), value.i);
    case DT_I32: return value.i == INT32_MIN ? "i32(1u << 31)" : string_format(c, "%d", (int)bits);
    case DT_I64:
        return value.i == INT64_MIN ? "i64(1ull << 63)"
                                    : string_format(c, "%" PRId64 "ll", value.i);
    case DT_U32: return string_format(c, "%" PRIu64 "u", bits);
    case DT_U64: return string_format(c, "%" PRIu64 "ull", bits);
    case DT_F32:
    case DT_F64:
        if (isfinite(value.f)) return finite_literal(c, t, value.f);
        return string_format(c, "td_as_%s(%#" PRIx64 ")", c_type(t), bits);
    default: return string_format(c, "%s(%#" PRIx64 ")", c_type(t), bits);
    }
}

const char *c_literal(Compiler *c, DType t, Scalar value) {
    const char *literal = bare_literal(c, t, value);
    return literal[0] == '-' ? string_format(c, "(%s)", literal) : literal;
}

static const char *infix(Op op) {
    switch (op) {
    case OP_ADD: return "+";
    case OP_SUB: return "-";
    case OP_MUL: return "*";
    case OP_DIV: return "/";
    case OP_AND: return "&";
    case OP_OR: return "|";
    case OP_XOR: return "^";
    case OP_EQ: return "==";
    case OP_NE: return "!=";
    case OP_LT: return "<";
    case OP_LE: return "<=";
    default: return NULL;
    }
}

// The name of CUDA's function on doubles.
static const char *maths_name(Op op) {
    return op == OP_ABS ? "fabs" : op == OP_ROUND ? "rint" : op_info[op].name;
}

static const char *float_operation(Compiler *c, Op op, DType t, const char *const *x) {
    switch (op) {
    case OP_NEG: return string_format(c, "-%s", x[0]);
    case OP_FLOORDIV:
    case OP_MOD: return string_format(c, "td_float_%s(%s, %s)", op_info[op].name, x[0], x[1]);
    default: break;
    }
    if (infix(op)) return string_format(c, "%s %s %s", x[0], infix(op), x[1]);
    Text call = {0};
    text_printf(c, &call, "%s%s(%s", maths_name(op), t == DT_F32 ? "f" : "", x[0]);
    for (int i = 1; i < op_info[op].arity; i++) text_printf(c, &call, ", %s", x[i]);
    text_append(c, &call, ")", 1);
    return text_string(&call);
}

// Shifts and divisions by the constants that need no guard, or NULL.
static const char *by_constant(Compiler *c, Op op, DType t, const char *x, int64_t n) {
    bool is_count = n >= 0 && n < 8 * (int64_t)dtype_bytes(t);
    bool is_power = n > 0 && (n & (n - 1)) == 0;
    if (op == OP_SHL && is_count) return string_format(c, "(%s)%s << %d", word_type(t), x, (int)n);
    if (op == OP_SHR && is_count) return string_format(c, "%s >> %d", x, (int)n);
    if (op == OP_FLOORDIV && is_power) return string_format(c, "%s >> %d", x, __builtin_ctzll(n));
    if (op == OP_MOD && is_power) return string_format(c, "%s & %" PRId64, x, n - 1);
    return NULL;
}

// Signed overflow is undefined in C, so it is done unsigned. Narrower types are promoted, and
// cannot overflow.
static const char *integer_operation(Compiler *c, Op op, DType t, const char *const *x) {
    const char *wrap = t == DT_I32 ? "(u32)" : t == DT_I64 ? "(u64)" : "";
    switch (op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL: return string_format(c, "%s%s %s %s", wrap, x[0], infix(op), x[1]);
    case OP_NEG: return string_format(c, "-%s%s", wrap, x[0]);
    case OP_NOT: return string_format(c, "%s%s", t == DT_BOOL ? "!" : "~", x[0]);
    case OP_ABS: return string_format(c, "td_abs<%s>(%s)", word_type(t), x[0]);
    default: break;
    }
    if (infix(op)) return string_format(c, "%s %s %s", x[0], infix(op), x[1]);
    return string_format(c, "td_%s<%s>(%s, %s)", op_info[op].name, word_type(t), x[0], x[1]);
}

const char *c_operation(Writer *w, const Step *step, int lane) {
    Compiler *c = w->c;
    Op op = step->op;
    const char *x[3] = {NULL};
    for (int i = 0; i < op_info[op].arity; i++) x[i] = operand_lane(w, step, i, lane);
    const Step *last = step->operands.items[op_info[op].arity - 1];
    DType t = last->dtype;
    if (!op_accepts(op, t) && !((op == OP_EQ || op == OP_NE) && t == DT_PTR))
        diag_internal(c, "%s does not take %s", op_info[op].name, dtype_name(t));
    if (op == OP_SELECT) return string_format(c, "%s ? %s : %s", x[0], x[1], x[2]);
    if (op == OP_MIN || op == OP_MAX)
        return string_format(c, "td_%s(%s, %s)", op_info[op].name, x[0], x[1]);
    if (dtype_is_float(t)) return float_operation(c, op, t, x);
    const char *plain =
        last->kind == STEP_CONST ? by_constant(c, op, t, x[0], last->constant.i) : NULL;
    return plain ? plain : integer_operation(c, op, t, x);
}

static const char *to_half(Compiler *c, const char *x, DType from, DType to) {
    // An integer that f32 must round is far beyond the range of f16.
    if (from == DT_F64 && to == DT_F16) return string_format(c, "td_f64_to_f16(%s)", x);
    if (from != DT_F32 && to == DT_BF16 && dtype_bytes(from) >= 4)
        x = string_format(c, "td_round_to_odd(%s)", x);
    return string_format(c, "td_to_%s(%s)", c_type(to), x);
}

const char *c_conversion(Compiler *c, const char *x, DType from, DType to) {
    if (from == to) return x;
    if (dtype_is_half(from))
        return c_conversion(c, string_format(c, "td_from_%s(%s)", c_type(from), x), DT_F32, to);
    if (to == DT_BOOL) return string_format(c, "%s != 0", x);
    if (dtype_is_half(to)) return to_half(c, x, from, to);
    if (dtype_is_float(from) && !dtype_is_float(to))
        return string_format(c, "td_to_%s(%s)", c_type(to), x);
    bool is_address = dtype_kind(from) == KIND_ADDRESS || dtype_kind(to) == KIND_ADDRESS;
    return string_format(c, "(%s)%s%s", c_type(to), is_address ? "(i64)" : "", x);
}

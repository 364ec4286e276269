// What each operator means for each kind of value. Tensors go on to elementwise.c.
#include "elaborate/call.h"

const Val *as_condition(Elab *e, const Val *v) {
    if (is_scalar(v) && dtype_of(v) == DT_BOOL) return v;
    const char *hint = "";
    if (is_scalar(v)) hint = "\ncompare it, as in `x != 0`";
    if (v->kind == VAL_TENSOR && rank_of(v) > 0)
        hint = "\n`any` and `all` give one bool; `&`, `|`, `~` and `where` work element by element";
    fail(e, "a condition must be one bool, but this is %v%s", v, hint);
}

const Val *apply_unary(Elab *e, Operator op, const Val *x) {
    if (op == OPERATOR_NOT) as_condition(e, x);
    if (!is_numeric(x)) fail(e, "`%s` does not take %v", operator_spelling(op), x);
    if (op == OPERATOR_NEG && x->is_weak && x->is_constant && dtype_of(x) == DT_U64) {
        if (constant_of(x).i != INT64_MIN) fail(e, "-%n does not fit in i64", x);
        return val_int(e, INT64_MIN);
    }
    return apply_op(e, op == OPERATOR_NEG ? OP_NEG : OP_NOT, &x, operator_spelling(op));
}

static const Val *equal_devices(Elab *e, const Val *x, const Val *y) {
    Placement a = device_observe(e, x->device), b = device_observe(e, y->device);
    if (a.kind != b.kind || a.kind == DEVICE_CPU) return val_bool(e, a.kind == b.kind);
    if (placements_equal(&a, &b)) return val_bool(e, true);
    const Val *equal = val_weak(e, ir_binary(e->b, OP_EQ, gpu_index(e, x), gpu_index(e, y)));
    e->devices.were_compared |= !equal->is_constant;
    return equal;
}

static const Val *equal_wholes(Elab *e, const Val *x, const Val *y);

static const Val *equal_trees(Elab *e, const Val *x, const Val *y) {
    bool alike =
        is_sequence(x) && is_sequence(y) ? x->items.count == y->items.count : same_branching(x, y);
    const Val *all = val_bool(e, alike);
    for (int i = 0; alike && i < x->items.count; i++) {
        const Val *same = equal_wholes(e, x->items.items[i], y->items.items[i]);
        if (same->is_constant && !constant_of(same).i) return same;
        all = apply_binary(e, OPERATOR_BIT_AND, all, same);
    }
    return all;
}

// One bool for two values that are not compared element by element.
static const Val *equal_wholes(Elab *e, const Val *x, const Val *y) {
    if (x->kind == VAL_NONE || y->kind == VAL_NONE) return val_bool(e, x->kind == y->kind);
    if (is_tree(x) && is_tree(y)) return equal_trees(e, x, y);
    if (is_scalar(x) && is_scalar(y)) return apply_binary(e, OPERATOR_EQ, x, y);
    if (x->kind == VAL_DEVICE && (y->kind == VAL_DEVICE || y->kind == VAL_STRING))
        return equal_devices(e, x, as_device(e, y));
    if (x->kind == VAL_STRING && y->kind == VAL_DEVICE) return equal_wholes(e, y, x);
    if (x->kind == VAL_DTYPE && y->kind == VAL_DTYPE) return val_bool(e, x->dtype == y->dtype);
    if (x->kind == VAL_STRING && y->kind == VAL_STRING) {
        if (x->is_constant && y->is_constant) return val_bool(e, same_name(x->text, y->text));
        return val_tensor(e, ir_same_text(e->b, x->ir, y->ir), NULL);
    }
    // An option may be a word or a number, as in `padding == "same"`.
    if (x->kind == VAL_STRING || y->kind == VAL_STRING)
        if (x->is_constant || y->is_constant) return val_bool(e, false);
    bool are_tensors = x->kind == VAL_TENSOR && y->kind == VAL_TENSOR;
    fail(e, "cannot compare %v with %v%s", x, y,
         are_tensors ? " as wholes\ncompare tensors one by one, as in `all(a == b)`" : "");
}

static const Val *join_strings(Elab *e, const Val *x, const Val *y) {
    enum { LONGEST_CONSTANT = 1 << 16 };
    if (x->kind != y->kind) fail(e, "`+` cannot join %v and %v\n`str(x)` makes a string", x, y);
    if (x->is_constant && y->is_constant && strlen(x->text) + strlen(y->text) < LONGEST_CONSTANT)
        return val_text(e, string_format(e->c, "%s%s", x->text, y->text));
    return val_string(e, ir_format(e->b, "{}{}", VALUES(e->c, x->ir, y->ir)));
}

static const Val *multiply_matrices(Elab *e, const Val *x, const Val *y) {
    Global *matmul = module_global(core_module(e->program), "matmul");
    if (!matmul) diag_internal(e->c, "the library has no matmul");
    return call_value(e, global_value(e, matmul), (const Val *[]){x, y}, 2);
}

const Val *apply_binary(Elab *e, Operator op, const Val *x, const Val *y) {
    static const Op ops[] = {
        [OPERATOR_EQ] = OP_EQ,     [OPERATOR_NE] = OP_NE,       [OPERATOR_LT] = OP_LT,
        [OPERATOR_LE] = OP_LE,     [OPERATOR_GT] = OP_LT,       [OPERATOR_GE] = OP_LE,
        [OPERATOR_BIT_OR] = OP_OR, [OPERATOR_BIT_XOR] = OP_XOR, [OPERATOR_BIT_AND] = OP_AND,
        [OPERATOR_SHL] = OP_SHL,   [OPERATOR_SHR] = OP_SHR,     [OPERATOR_ADD] = OP_ADD,
        [OPERATOR_SUB] = OP_SUB,   [OPERATOR_MUL] = OP_MUL,     [OPERATOR_DIV] = OP_DIV,
        [OPERATOR_MOD] = OP_MOD,   [OPERATOR_POW] = OP_POW,     [OPERATOR_FLOORDIV] = OP_FLOORDIV,
    };
    bool are_numeric = is_numeric(x) && is_numeric(y);
    if ((op == OPERATOR_EQ || op == OPERATOR_NE) && (!are_numeric || (is_tree(x) && is_tree(y)))) {
        const Val *equal = equal_wholes(e, x, y);
        return op == OPERATOR_EQ ? equal : apply_unary(e, OPERATOR_NOT, equal);
    }
    if (op == OPERATOR_ADD && (x->kind == VAL_STRING || y->kind == VAL_STRING))
        return join_strings(e, x, y);
    if (!are_numeric)
        fail(e, "`%s` does not take %v and %v%s", operator_spelling(op), x, y,
             is_tree(x) || is_tree(y) ? "\n`map` applies a function to the tensors of trees" : "");
    if (op == OPERATOR_MATMUL) return multiply_matrices(e, x, y);
    bool is_mirrored = op == OPERATOR_GT || op == OPERATOR_GE;
    const Val *operands[] = {is_mirrored ? y : x, is_mirrored ? x : y};
    return apply_op(e, ops[op], operands, operator_spelling(op));
}

// Operations that work element by element. Each promotes its operands, broadcasts them, and becomes
// one grid that reads them.
#include <math.h>

#include "elaborate/internal.h"

enum { MAX_OPERANDS = 3 };

typedef struct {
    Op op;
    int count;
    const Val *operands[MAX_OPERANDS];
    Element element; // What the operands are converted to.
} Operation;

static void check_divisor(Elab *e, Value *divisor) {
    Value *zero = ir_int(e->b, divisor->type.dtype, 0);
    require(e, ir_binary(e->b, OP_NE, divisor, zero), "integer division by zero");
}

static bool divides_integers(const Operation *o) {
    return (o->op == OP_FLOORDIV || o->op == OP_MOD) && dtype_is_integer(o->element.dtype);
}

// Arithmetic on half floats happens in f32, so a weak operand goes straight there: `x / N` must
// work for an N that f16 cannot hold.
static DType operand_dtype(const Operation *o) {
    bool has_weak = false;
    for (int i = 0; i < o->count; i++) has_weak |= o->operands[i]->is_weak;
    bool computes = o->op != OP_SELECT && !op_info[o->op].gives_bool;
    return dtype_is_half(o->element.dtype) && has_weak && computes ? DT_F32 : o->element.dtype;
}

static Value *compute_element(Elab *e, const Operation *o, const Grid *grid) {
    Value *x[MAX_OPERANDS] = {0};
    for (int i = 0; i < o->count; i++) {
        DType dtype = o->op == OP_SELECT && i == 0 ? DT_BOOL : operand_dtype(o);
        check_fits(e, o->operands[i], dtype);
        x[i] = ir_cast(e->b, read_stretched(e, o->operands[i], grid->axes, grid->rank), dtype);
    }
    if (divides_integers(o)) check_divisor(e, x[1]);
    Value *result = o->op == OP_POW ? ir_power(e->b, x[0], x[1]) : ir_op(e->b, o->op, x);
    return operand_dtype(o) == o->element.dtype ? result
                                                : ir_narrow(e->b, result, o->element.dtype);
}

// For a result that the builder has folded. `N - N` and `N == N` are constants, but a condition
// that merely follows from the ranges of indices is not: which arms of an `if` are checked must not
// depend on how much can be proved.
static bool gives_constant(const Operation *o, const Value *result) {
    bool all_constant = true;
    for (int i = 0; i < o->count; i++) all_constant &= o->operands[i]->is_constant;
    if (all_constant || !o->element.is_weak || o->op == OP_SELECT) return all_constant;
    return result->type.dtype != DT_BOOL ||
           (o->count == 2 && o->operands[0]->ir == o->operands[1]->ir);
}

static const Val *compute(Elab *e, Operation *o) {
    for (int i = 0; i < o->count; i++) {
        if (o->operands[i]->kind != VAL_LIST) continue;
        o->element = (Element){stored_dtype(o->element), false};
        o->operands[i] = convert(e, o->operands[i], o->element.dtype);
    }
    DeviceVar *device = device_of_operation(e, o->operands, o->count);
    Shape shape = broadcast_shapes(e, o->operands, o->count);
    Grid grid = ir_begin_grid(e->b, shape.rank, shape.sizes);
    Value *result = ir_end_grid(e->b, &grid, compute_element(e, o, &grid), COMBINE_STACK);
    Val *v = val_copy(e, o->element.is_weak ? val_weak(e, result) : val_tensor(e, result, device));
    v->is_constant = value_constant(result, &(Scalar){0}) && gives_constant(o, result);
    return v;
}

static bool rounds(Op op) { return op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND; }

static bool is_negative_constant(const Val *v) {
    return v->is_constant && dtype_is_signed(dtype_of(v)) && constant_of(v).i < 0;
}

// Python would give a float here, but the type cannot wait for the exponent's sign.
static void check_exponent(Elab *e, const Val *exponent) {
    if (!exponent->is_weak || dtype_of(exponent) != DT_I64) return;
    const Index *n = ir_to_index(e->b, exponent->ir);
    if (ir_proves(e->b, n)) return;
    require(
        e, ir_nonnegative(e->b, n),
        "an integer cannot be raised to the negative power %i\nmake it a float, as in `2.0 ** n`",
        n);
}

// Bools add and multiply as in NumPy and PyTorch, and weak ones count as in Python.
static void adapt_to_bools(Elab *e, Operation *o, const char *name) {
    if (op_accepts(o->op, DT_BOOL)) return;
    if (!o->element.is_weak && (o->op == OP_ADD || o->op == OP_MUL))
        o->op = o->op == OP_ADD ? OP_OR : OP_AND;
    else if (!o->element.is_weak && (o->op == OP_SUB || o->op == OP_NEG))
        fail(e, "`%s` does not take bools\nuse `^` or `~`, or convert with `i64(x)`", name);
    else
        o->element.dtype = DT_I64;
}

const Val *apply_op(Elab *e, Op op, const Val *const *operands, const char *name) {
    Operation o = {.op = op, .count = op_info[op].arity, .element = {DT_BOOL, true}};
    for (int i = 0; i < o.count; i++) {
        if (!is_numeric(operands[i])) as_tensor(e, operands[i]);
        o.operands[i] = operands[i];
        o.element = promote(e, o.element, element_of(e, operands[i]));
    }
    bool is_float = dtype_is_float(o.element.dtype), needs_float = op_info[op].types == ON_FLOAT;
    if (!is_float && (rounds(op) || (op == OP_ABS && o.element.dtype == DT_BOOL)))
        return as_tensor(e, operands[0]);
    if (op == OP_POW && !is_float && is_negative_constant(operands[1])) {
        if (!o.element.is_weak)
            fail(e, "an integer cannot be raised to a negative power\nconvert it with `f32(x)`");
        needs_float = true;
    }
    if (op == OP_POW && !is_float && !needs_float) check_exponent(e, operands[1]);
    if (!is_float && needs_float) o.element.dtype = o.element.is_weak ? DT_F64 : DT_F32;
    if (o.element.dtype == DT_BOOL) adapt_to_bools(e, &o, name);
    if (is_float && !(op_info[op].types & ON_FLOAT))
        fail(e, "`%s` does not take floats, but this gives it %s", name,
             dtype_name(stored_dtype(o.element)));
    return compute(e, &o);
}

const Val *apply_select(Elab *e, const Val *condition, const Val *yes, const Val *no) {
    condition = as_tensor(e, condition);
    if (dtype_of(condition) != DT_BOOL)
        fail(e, "a condition must be bool, but this is %v\ncompare it, as in `x != 0`", condition);
    if (!is_numeric(yes) || !is_numeric(no)) as_tensor(e, is_numeric(yes) ? no : yes);
    Operation o = {.op = OP_SELECT, .count = 3, .operands = {condition, yes, no}};
    o.element = promote(e, element_of(e, yes), element_of(e, no));
    if (rank_of(condition) > 0) o.element = (Element){stored_dtype(o.element), false};
    return compute(e, &o);
}

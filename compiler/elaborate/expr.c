// Expressions. `eval` points errors at the expression and picks the rule for its kind.
#include "elaborate/call.h"
#include "elaborate/flow.h"
#include "elaborate/subscript.h"

const Val *labelled(Elab *e, const Val *v, const Expr *expr) {
    if (expr->at.source->is_library || !(has_contents(v) || is_tree(v))) return v;
    Val *copy = val_copy(e, v);
    copy->written = expr;
    return copy;
}

static const Val *transposed(Elab *e, const Val *x) {
    int rank = rank_of(x);
    if (rank < 2) fail(e, "`.T` swaps the last two axes, but %v has rank %d", x, rank);
    Shape shape = shape_of(x);
    shape.sizes[rank - 2] = size_of(x, rank - 1);
    shape.sizes[rank - 1] = size_of(x, rank - 2);
    DeviceVar *device = device_of_operation(e, &x, 1);
    Grid grid = ir_begin_grid(e->b, rank, shape.sizes);
    const Index *subscripts[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        subscripts[axis] = grid.axes[axis < rank - 2 ? axis : 2 * rank - 3 - axis];
    Value *element = ir_read(e->b, x->ir, subscripts);
    return val_tensor(e, ir_end_grid(e->b, &grid, element, COMBINE_STACK), device);
}

static const char *const properties[] = {"shape", "ndim", "dtype", "device", "T"};

bool is_property(const char *name) {
    for (int i = 0; i < COUNT_OF(properties); i++)
        if (same_name(properties[i], name)) return true;
    return false;
}

static const Val *get_property(Elab *e, const Val *x, const char *name) {
    if (same_name(name, "shape")) return val_sizes(e, x->ir->type.sizes, rank_of(x));
    if (same_name(name, "ndim")) return val_int(e, rank_of(x));
    if (same_name(name, "dtype")) return val_dtype(e, stored_dtype(element_of(e, x)));
    if (same_name(name, "device")) return device_of(e, x);
    return transposed(e, x);
}

const Val *get_field(Elab *e, const Val *base, Name name) {
    if (base->kind == VAL_MODULE) return module_member(e, base, name);
    int position = base->kind == VAL_STRUCT ? field_position(base->layout, name.text) : -1;
    if (position >= 0) return base->items.items[position];
    if (is_property(name.text) && (is_numeric(base) || is_library(e->scope.module)))
        return get_property(e, as_tensor(e, base), name.text);
    const char *hint = "";
    if (base->kind == VAL_STRUCT)
        hint = suggestion(e, name.text, base->layout->fields.items, base->layout->fields.count);
    else if (find_function(e, name.text))
        hint = words(e, "\n`%s` is a function: write `.%s()`", name.text, name.text);
    else if (is_numeric(base))
        hint = suggestion(e, name.text, properties, COUNT_OF(properties));
    point_at(e, name.at);
    fail(e, "%v has no field `%s`%s", base, name.text, hint);
}

const Val *eval_condition(Elab *e, const Expr *expr) {
    const Val *value = eval(e, expr);
    Span before = point_at(e, expr->at);
    as_condition(e, value);
    e->b->at = before;
    return value;
}

static const Val *right_side(Elab *e, const void *data) {
    return eval_condition(e, ((const Expr *)data)->right);
}

static const Val *short_circuit(Elab *e, const void *data) {
    return val_bool(e, ((const Expr *)data)->op == OPERATOR_OR);
}

static const Val *eval_binary(Elab *e, const Expr *expr) {
    if (expr->op == OPERATOR_AND)
        return branch(e, eval_condition(e, expr->left), right_side, short_circuit, expr);
    if (expr->op == OPERATOR_OR)
        return branch(e, eval_condition(e, expr->left), short_circuit, right_side, expr);
    const Val *left = eval(e, expr->left);
    return apply_binary(e, expr->op, left, eval(e, expr->right));
}

typedef struct {
    const Expr *expr;
    bool is_used;
} Conditional;

static const Val *eval_as(Elab *e, const Expr *expr, bool is_used);

static const Val *then_arm(Elab *e, const void *data) {
    const Conditional *c = data;
    return eval_as(e, c->expr->body, c->is_used);
}

static const Val *else_arm(Elab *e, const void *data) {
    const Conditional *c = data;
    return c->expr->otherwise ? eval_as(e, c->expr->otherwise, c->is_used) : &none_val;
}

static const Val *eval_if(Elab *e, const Expr *expr, bool is_used) {
    const Expr *last = expr;
    while (last && last->kind == EXPR_IF) last = last->otherwise;
    Conditional conditional = {expr, is_used && last};
    return branch(e, eval_condition(e, expr->condition), then_arm, else_arm, &conditional);
}

static const Val *eval_items(Elab *e, ValKind kind, ExprList items) {
    ValList values = {0};
    VEC_EACH (item, items) VEC_PUSH(e->c, values, eval(e, item));
    return val_tree(e, kind, NULL, values);
}

static const Val *eval_list_for(Elab *e, const Expr *expr) {
    ValList items = sequence_items(e, eval(e, expr->sequence)), values = {0};
    Scope scope = e->scope;
    VEC_EACH (item, items) {
        bind_pattern(e, expr->pattern, item, false);
        VEC_PUSH(e->c, values, eval(e, expr->body));
        e->scope = scope;
    }
    return val_tree(e, VAL_LIST, NULL, values);
}

static const Val *eval_name(Elab *e, Name name) {
    const Val *value = find_name(e, name.text);
    if (!value) fail_unknown_name(e, name, NULL);
    return value;
}

static const Val *eval_lambda(Elab *e, const Expr *expr) {
    Val *lambda = val_new(e, VAL_LAMBDA);
    lambda->expr = expr;
    lambda->scope = capture_scope(e);
    return lambda;
}

static const Val *eval_integer(Elab *e, uint64_t n) {
    return val_weak(e, ir_const(e->b, n > INT64_MAX ? DT_U64 : DT_I64, (Scalar){.i = (int64_t)n}));
}

static const Val *eval_kind(Elab *e, const Expr *expr, bool is_used) {
    switch (expr->kind) {
    case EXPR_INT: return eval_integer(e, expr->integer);
    case EXPR_FLOAT: return val_weak(e, ir_float(e->b, DT_F64, expr->real));
    case EXPR_BOOL: return val_bool(e, expr->truth);
    case EXPR_STRING: return val_text(e, expr->string);
    case EXPR_NONE: return &none_val;
    case EXPR_NAME: return eval_name(e, expr->name);
    case EXPR_CUDA: return gpu_numbered(e, eval_integer(e, expr->integer));
    case EXPR_UNARY: return apply_unary(e, expr->op, eval(e, expr->base));
    case EXPR_BINARY: return eval_binary(e, expr);
    case EXPR_FIELD: return get_field(e, eval(e, expr->base), expr->name);
    case EXPR_CALL: return eval_call(e, expr);
    case EXPR_INDEX: return eval_subscript(e, expr);
    case EXPR_TUPLE: return eval_items(e, VAL_TUPLE, expr->items);
    case EXPR_LIST: return eval_items(e, VAL_LIST, expr->items);
    case EXPR_LIST_FOR: return eval_list_for(e, expr);
    case EXPR_TENSOR_FOR: return eval_notation(e, expr);
    case EXPR_LAMBDA: return eval_lambda(e, expr);
    case EXPR_BLOCK: return eval_block(e, expr, is_used);
    case EXPR_IF: return eval_if(e, expr, is_used);
    case EXPR_SLICE:
    case EXPR_ELLIPSIS:
    case EXPR_WILDCARD:
    case EXPR_AXES:
    case EXPR_ON: break;
    }
    fail(e, "`%s` is not a value", span_text(e->c, expr->at));
}

static const Val *eval_as(Elab *e, const Expr *expr, bool is_used) {
    Span before = point_at(e, expr->at);
    enter(e);
    const Val *value = eval_kind(e, expr, is_used);
    if (!is_used && expr->kind != EXPR_CALL && value->kind != VAL_NONE)
        fail(e, "this value is never used\n%s",
             expr->kind == EXPR_BINARY && expr->op == OPERATOR_EQ
                 ? "`=` assigns, and `==` compares"
                 : "to give it as a result, make it the last statement, and give every `if` an "
                   "`else`");
    observe(e, expr->at, value);
    leave(e);
    e->b->at = before;
    if (!is_used) return &none_val;
    return expr->kind == EXPR_BLOCK || value->is_constant ? value : labelled(e, value, expr);
}

const Val *eval(Elab *e, const Expr *expr) { return eval_as(e, expr, true); }
const Val *eval_for_effect(Elab *e, const Expr *expr) { return eval_as(e, expr, false); }

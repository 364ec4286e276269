// `grad` and its kin. Each marks its inputs, runs the function, and asks for the derivative, which
// transform/gradient makes later.
#include "elaborate/derivative.h"

#include "elaborate/walk.h"

static const Val *float_number(Elab *e, const Val *leaf, void *unused) {
    (void)unused;
    return leaf->is_weak && dtype_of(leaf) != DT_BOOL ? convert(e, leaf, DT_F32) : leaf;
}

typedef struct {
    Walker walker;
    const char *name;
    bool is_found;
} NameSearch;

static bool look_for_name(Walker *w, const Expr *expr, const Local *locals) {
    NameSearch *search = (NameSearch *)w;
    search->is_found |= expr->kind == EXPR_NAME && same_name(expr->name.text, search->name) &&
                        !is_local(locals, search->name);
    return true;
}

static bool serves_as_size(Elab *e, const Item *item, const Member *parameter) {
    NameSearch search = {{.e = e, .visit = look_for_name}, parameter->name.text, false};
    VEC_EACH (member, item->members)
        if (member.type) walk(&search.walker, member.type, NULL);
    return search.is_found;
}

// The first argument as its parameter would hold it. A default may print or draw, and the call will
// work it out, so it is left out here unless the types need it.
static const Val *fitted_first(Elab *e, const Val *function, ValList arguments,
                               const Span *written_at) {
    Val lesser = *unwrapped(function);
    if (lesser.kind != VAL_FUNCTION) return arguments.items[0];
    Item item = *lesser.item;
    item.members.count = item.members.capacity = 0;
    item.members.items = NULL;
    ValList kept = {0};
    Span *kept_at = NEW_ARRAY(e->c, Span, arguments.count);
    VEC_EACH (member, lesser.item->members) {
        bool is_given = arguments.items[member_at];
        if (!is_given && (!member_at || serves_as_size(e, lesser.item, &member)))
            return fitted_arguments(e, function, arguments, written_at).items[0];
        if (!is_given) continue;
        kept_at[kept.count] = written_at[member_at];
        VEC_PUSH(e->c, item.members, member);
        VEC_PUSH(e->c, kept, arguments.items[member_at]);
    }
    lesser.item = &item;
    return fitted_arguments(e, &lesser, kept, kept_at).items[0];
}

// Literals become what the function's parameter asks for, and else f32.
static const Val *as_input(Elab *e, const Val *function, ValList arguments,
                           const Span *written_at) {
    const Val *x = arguments.items[0], *inner = unwrapped(function);
    if (inner->kind == VAL_FUNCTION && inner->item->members.items[0].is_inout)
        fail(e, "the argument to differentiate by cannot be `inout`");
    ValList leaves = x ? tree_leaves(e, x) : (ValList){0};
    bool is_loose = !x || x->kind == VAL_FILE;
    VEC_EACH (leaf, leaves) is_loose |= leaf->is_weak;
    if (is_loose) x = fitted_first(e, function, arguments, written_at);
    if (!x) fail(e, "there is no argument to differentiate by");
    if (x->kind == VAL_LIST && is_numeric(x) && element_of(e, x).is_weak) x = convert(e, x, DT_F32);
    x = tree_map(e, x, float_number, NULL);
    if (!floats_of(e, x, PARAMETERS).count)
        fail(e, "a derivative is taken by floats, and %v has none%s", x,
             x->kind == VAL_TENSOR ? "\nconvert it with `f32(x)`" : "");
    return x;
}

// Calls the function with marks for the floats of `x`, its first argument.
static const Val *run_marked(Elab *e, const Val *function, const Val *x, ValList arguments,
                             const Span *written_at, Derivative *d) {
    Derivatives outer = e->derivatives;
    Span at = e->b->at;
    ++*(d->is_forward ? &e->derivatives.forward : &e->derivatives.reverse);
    e->derivatives.any = true;
    d->inputs = mark_all(e, floats_of(e, x, PARAMETERS), false);
    arguments.items[0] = with_floats(e, x, PARAMETERS, d->inputs);
    const Val *value = written_at ? call_paired(e, function, arguments, written_at)
                                  : call_value(e, function, arguments.items, 1);
    e->derivatives = outer;
    e->b->at = at;
    return strengthen(e, value);
}

static const Val *loss_in(Elab *e, const Val *value) {
    const Val *loss =
        value->kind == VAL_TUPLE && value->items.count == 2 ? value->items.items[0] : value;
    if (is_scalar(loss) && dtype_is_float(dtype_of(loss))) return loss;
    bool is_wide = loss->kind == VAL_TENSOR && dtype_is_float(dtype_of(loss));
    fail(
        e,
        "a gradient needs a function that gives one float, or `(loss, extra)`, but this gives %t%s",
        value, is_wide ? "\nreduce it, as with `sum`, or use `vjp`" : "");
}

static const Val *value_and_gradient(Elab *e, const Val *function, ValList arguments,
                                     const Span *written_at) {
    if (!arguments.count) fail(e, "a gradient is taken by the first argument, but there is none");
    const Val *x = as_input(e, function, arguments, written_at);
    Derivative d = {0};
    const Val *value = run_marked(e, function, x, arguments, written_at, &d);
    const Val *loss = loss_in(e, value);
    d.outputs = VALUES(e->c, loss->ir);
    d.seeds = VALUES(e->c, ir_int(e->b, dtype_of(loss), 1));
    return val_pair(e, value, as_derivative(e, x, PARAMETERS, derive(e, d)));
}

static const Val *as_function(Elab *e, const Val *v) {
    if (!is_callable(v))
        fail(e,
             "expected a function, but this is %v\npass the function itself, and call the "
             "result, as in `grad(f)(x)`",
             v);
    return v;
}

// The one argument of `vjp`'s or `jvp`'s function, as a list.
static ValList only_argument(Elab *e, const Val *function, const Val *x) {
    ValList arguments = {0};
    VEC_PUSH(e->c, arguments, x);
    const Val *inner = unwrapped(as_function(e, function));
    int count = inner->kind == VAL_FUNCTION ? inner->item->members.count : 1;
    for (int i = 1; i < count && inner->item->members.items[i].default_value; i++)
        VEC_PUSH(e->c, arguments, NULL);
    if (arguments.count != count)
        fail(e, "`%s` must take one argument\nclose over any others, as in `|x| f(x, y)`",
             inner->item->name.text);
    arguments.items[0] = as_input(e, function, arguments, NEW_ARRAY(e->c, Span, count));
    return arguments;
}

static const Val *builtin_vjp(Elab *e, ValList given) {
    ValList arguments = only_argument(e, given.items[0], given.items[1]);
    const Val *x = arguments.items[0];
    Derivative d = {0};
    const Val *value = run_marked(e, given.items[0], x, arguments, NULL, &d);
    d.outputs = floats_of(e, value, ALL_FLOATS);
    d.seeds = floats_like(e, given.items[2], value, ALL_FLOATS, "the cotangent");
    return val_pair(e, value, as_derivative(e, x, PARAMETERS, derive(e, d)));
}

static const Val *builtin_jvp(Elab *e, ValList given) {
    ValList arguments = only_argument(e, given.items[0], given.items[1]);
    const Val *x = arguments.items[0];
    Derivative d = {.seeds = floats_like(e, given.items[2], x, PARAMETERS, "the tangent"),
                    .is_forward = true};
    const Val *value = run_marked(e, given.items[0], x, arguments, NULL, &d);
    d.outputs = floats_of(e, value, ALL_FLOATS);
    return val_pair(e, value, as_derivative(e, value, ALL_FLOATS, derive(e, d)));
}

static const Val *builtin_stop_gradient(Elab *e, ValList arguments) {
    const Val *x = arguments.items[0];
    if (!e->derivatives.any) return x;
    return with_floats(e, x, ALL_FLOATS, mark_all(e, floats_of(e, x, ALL_FLOATS), true));
}

enum { GRAD, VALUE_AND_GRAD, CUSTOM_VJP };

static const Val *wrap(Elab *e, int kind, ValList functions) {
    Val *wrapper = val_new(e, VAL_BUILTIN);
    wrapper->builtin = &gradient_builtins[kind];
    VEC_EACH (function, functions) VEC_PUSH(e->c, wrapper->items, as_function(e, function));
    return wrapper;
}

static const Val *builtin_grad(Elab *e, ValList f) { return wrap(e, GRAD, f); }
static const Val *builtin_value_and_grad(Elab *e, ValList f) { return wrap(e, VALUE_AND_GRAD, f); }
static const Val *builtin_custom_vjp(Elab *e, ValList f) { return wrap(e, CUSTOM_VJP, f); }

const Val *call_wrapper(Elab *e, const Val *wrapper, ValList arguments, const Span *written_at) {
    ptrdiff_t kind = wrapper->builtin - gradient_builtins;
    enter(e);
    const Val *result = kind == CUSTOM_VJP
                            ? call_with_rule(e, wrapper, arguments, written_at)
                            : value_and_gradient(e, wrapper->items.items[0], arguments, written_at);
    leave(e);
    return kind == GRAD ? result->items.items[1] : result;
}

const Builtin gradient_builtins[] = {
    [GRAD] = {"grad", builtin_grad, 1, {"f"}, false},
    [VALUE_AND_GRAD] = {"value_and_grad", builtin_value_and_grad, 1, {"f"}, false},
    [CUSTOM_VJP] = {"custom_vjp", builtin_custom_vjp, 2, {"f", "rule"}, false},
    {"vjp", builtin_vjp, 3, {"f", "x", "cotangent"}, false},
    {"jvp", builtin_jvp, 3, {"f", "x", "tangent"}, false},
    {"stop_gradient", builtin_stop_gradient, 1, {"x"}, false},
    {0},
};

static const Val *prim_differentiating(Elab *e, ValList arguments) {
    (void)arguments;
    return val_bool(e, e->derivatives.reverse || e->derivatives.forward);
}

static const Val *prim_parameters(Elab *e, ValList arguments) {
    return val_tree(e, VAL_LIST, NULL,
                    float_leaves(e, strengthen(e, arguments.items[0]), PARAMETERS));
}

static const Val *prim_with_parameters(Elab *e, ValList arguments) {
    return with_floats(e, arguments.items[0], PARAMETERS,
                       floats_of(e, arguments.items[1], ALL_FLOATS));
}

const Builtin gradient_primitives[] = {
    PRIMITIVE(differentiating, 0, false),
    PRIMITIVE(parameters, 1, false),
    PRIMITIVE(with_parameters, 2, false),
    {0},
};

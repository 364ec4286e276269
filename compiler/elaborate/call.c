// Calls. Arguments are paired with parameters, and then a function is inlined: its body is compiled
// with its parameters standing for the arguments. An `inout` parameter is a variable of the callee
// that is stored back into the caller's place.
#include "elaborate/call.h"

#include "elaborate/flow.h"
#include "elaborate/subscript.h"
#include "elaborate/walk.h"

typedef struct {
    const char *name; // NULL if it cannot be given by name.
    bool is_required, is_inout, is_named_only;
} Formal;

typedef struct {
    const char *name;
    VEC(Formal) formals;
    bool takes_more;
} Callee;

static void add_formal(Elab *e, Callee *callee, const char *name, bool is_required) {
    VEC_PUSH(e->c, callee->formals, ((Formal){.name = name, .is_required = is_required}));
}

static void describe_function(Elab *e, const Val *function, Callee *callee) {
    callee->name = function->item->name.text;
    VEC_EACH (member, function->item->members) {
        const char *name = member.name.text;
        add_formal(e, callee, name, !member.default_value);
        VEC_LAST(callee->formals).is_inout = member.is_inout;
        VEC_LAST(callee->formals).is_named_only =
            is_library(function->scope.module) && !is_library(e->scope.module) &&
            (same_name(name, "axis") || same_name(name, "keepdims"));
    }
}

static Callee describe(Elab *e, const Val *function) {
    Callee callee = {.name = "the lambda"};
    function = unwrapped(function);
    if (function->kind == VAL_FUNCTION) {
        describe_function(e, function, &callee);
    } else if (function->kind == VAL_LAMBDA) {
        VEC_EACH (pattern, function->expr->items)
            add_formal(e, &callee, pattern->kind == EXPR_NAME ? pattern->name.text : NULL, true);
    } else if (function->kind == VAL_BUILTIN) {
        const Builtin *builtin = function->builtin;
        callee = (Callee){.name = builtin->name, .takes_more = builtin->takes_more};
        for (int i = 0;
             i < MAX_BUILTIN_PARAMETERS && (i < builtin->required || builtin->parameters[i]); i++)
            add_formal(e, &callee, builtin->parameters[i], i < builtin->required);
    } else if (function->kind == VAL_STRUCT_TYPE) {
        callee.name = function->layout->name;
        VEC_EACH (field, function->layout->fields) add_formal(e, &callee, field, true);
    } else if (function->kind == VAL_DTYPE) {
        callee.name = dtype_name(function->dtype);
        add_formal(e, &callee, "x", true);
    } else {
        fail(e, "%v is not a function", function);
    }
    return callee;
}

static const char *callee_words(Elab *e, const Callee *callee) {
    return strchr(callee->name, ' ') ? callee->name : words(e, "`%s`", callee->name);
}

// The arguments of one call, by parameter.
typedef struct {
    const Val *function;
    Callee callee;
    ValList values;
    VEC(Span) written_at;
    int positional;
} Call;

static Call begin_call(Elab *e, const Val *function) {
    Call call = {.function = function, .callee = describe(e, function)};
    for (int i = 0; i < call.callee.formals.count; i++) {
        VEC_PUSH(e->c, call.values, NULL);
        VEC_PUSH(e->c, call.written_at, (Span){0});
    }
    return call;
}

static int next_position(Elab *e, Call *call) {
    const Callee *callee = &call->callee;
    int position = call->positional++, count = callee->formals.count;
    if (position >= count) {
        if (!callee->takes_more)
            fail(e, "too many arguments: %s takes %d", callee_words(e, callee), count);
        VEC_PUSH(e->c, call->values, NULL);
        VEC_PUSH(e->c, call->written_at, (Span){0});
    } else if (callee->formals.items[position].is_named_only) {
        const char *name = callee->formals.items[position].name;
        bool is_extreme = same_name(callee->name, "max") || same_name(callee->name, "min");
        fail(e, "`%s` must be given by name\nwrite `%s=...`%s", name, name,
             is_extreme ? words(e, ", or use `%simum` to compare two values", callee->name) : "");
    }
    return position;
}

static int named_position(Elab *e, const Call *call, const char *name) {
    VEC(const char *) names = {0};
    for (int i = 0; i < call->callee.formals.count; i++) {
        const char *formal = call->callee.formals.items[i].name;
        if (!formal) continue;
        VEC_PUSH(e->c, names, formal);
        if (!same_name(formal, name)) continue;
        if (call->values.items[i]) fail(e, "`%s` is given twice", name);
        return i;
    }
    const char *hint = suggestion(e, name, names.items, names.count);
    VEC_EACH (formal, names)
        if (same_name(name, "dim") && same_name(formal, "axis")) hint = "\ndid you mean `axis`?";
    fail(e, "%s has no %s `%s`%s", callee_words(e, &call->callee),
         call->function->kind == VAL_STRUCT_TYPE ? "field" : "parameter", name, hint);
}

static void check_complete(Elab *e, const Call *call) {
    for (int i = 0; i < call->callee.formals.count; i++) {
        Formal formal = call->callee.formals.items[i];
        if (call->values.items[i] || !formal.is_required) continue;
        fail(e, "%s needs %s", callee_words(e, &call->callee),
             formal.name ? words(e, "a value for `%s`", formal.name) : "more arguments");
    }
}

void return_value(Elab *e, const Val *value) {
    const Item *item = e->frame->item;
    if (item && item->result) {
        e->scope = e->frame->parameters;
        value =
            fit_type(e, FIT_RESULT, (Fitting){.type = item->result, .value = value, .owner = item});
    }
    jump(e, EXIT_RETURN, value);
}

static const Val *run_body(Elab *e, const void *data) {
    const Expr *body = data;
    const Item *item = e->frame->item;
    bool is_used =
        !item || (item->kind != ITEM_TEST && !(item->result && item->result->kind == EXPR_NONE));
    const Val *value = is_used ? eval(e, body) : eval_for_effect(e, body);
    bool has_statements = body->kind == EXPR_BLOCK && body->statements.count;
    point_at(e, has_statements ? VEC_LAST(body->statements)->at : body->at);
    return_value(e, value);
}

static void push_frame(Elab *e, Frame *frame, const Val *function) {
    *frame = (Frame){.item = function->item,
                     .called_at = e->b->at,
                     .parameters = function->scope,
                     .depth = e->frame ? e->frame->depth + 1 : 0,
                     .caller = e->frame};
    if (frame->depth > MAX_CALL_DEPTH)
        fail(
            e,
            "calls are nested more than %d deep\nrecursion must end at compile time, on a constant "
            "or an untyped parameter; `while` loops at run time",
            MAX_CALL_DEPTH);
    e->scope = function->scope;
}

// Runs a body whose parameters are bound, and leaves the variables as it left them.
static const Val *run_frame(Elab *e, Frame *frame, const Expr *body) {
    frame->parameters = e->scope;
    e->frame = frame;
    Outcome outcome = run_region(e, run_body, body);
    e->frame = frame->caller;
    e->variables = outcome.variables;
    return outcome.result;
}

static const Val *call_lambda(Elab *e, const Val *lambda, ValList arguments) {
    Scope scope = e->scope;
    Frame frame;
    push_frame(e, &frame, lambda);
    for (int i = 0; i < arguments.count; i++)
        bind_pattern(e, lambda->expr->items.items[i], arguments.items[i], false);
    const Val *result = run_frame(e, &frame, lambda->expr->body);
    e->scope = scope;
    return result;
}

// Parameters are bound before their types are matched, because an integer may serve as a size.
static void bind_parameters(Elab *e, const Item *item, const Val **arguments,
                            const Span *written_at, FitMode mode) {
    int count = item->members.count;
    Fitting *fittings = NEW_ARRAY(e->c, Fitting, count + 1);
    Binding **bindings = NEW_ARRAY(e->c, Binding *, count + 1);
    for (int i = 0; i < count; i++) {
        const Member *member = &item->members.items[i];
        if (arguments[i] && arguments[i]->kind == VAL_FILE && member->type)
            arguments[i] = load_as(e, arguments[i], member->type);
        if (member->is_inout && arguments[i])
            arguments[i] = with_fixed_sizes(e, arguments[i], false);
        fittings[i] = (Fitting){member->type, arguments[i],  member->name.text,
                                item,         written_at[i], member->is_inout};
        if (arguments[i]) bindings[i] = bind_name(e, member->name, arguments[i]);
    }
    bind_type_names(e, mode, fittings, count);
    for (int i = 0; i < count; i++) {
        if (arguments[i]) continue;
        fittings[i].value = eval(e, item->members.items[i].default_value);
        bindings[i] = bind_name(e, item->members.items[i].name, fittings[i].value);
        bind_type_names(e, mode, &fittings[i], 1);
    }
    for (int i = 0; i < count; i++) {
        arguments[i] = fit_bound_type(e, mode, &fittings[i]);
        if (fittings[i].type && !is_library(e->scope.module))
            arguments[i] = without_constants(e, arguments[i]);
        bindings[i]->value = arguments[i];
        bindings[i]->is_parameter = true;
    }
}

static Disguise bind_again_disguised(Elab *e, const Val *function, const Val **arguments,
                                     const Span *written_at) {
    Disguise disguise = {0};
    for (int i = 0; i < function->item->members.count; i++)
        arguments[i] = hide_ones(e, &disguise, arguments[i]);
    if (!disguise.one) return disguise;
    e->scope = function->scope;
    bind_parameters(e, function->item, arguments, written_at, FIT_ARGUMENT);
    return disguise;
}

static void bind_inout_variables(Elab *e, const Item *item, const Val **arguments, FitMode mode) {
    for (int i = 0; i < item->members.count; i++) {
        if (!item->members.items[i].is_inout) continue;
        // The host's memory cannot change its size.
        const Val *value =
            mode == FIT_HOST ? with_fixed_sizes(e, arguments[i], true) : arguments[i];
        bind_variable(e, item->members.items[i].name, value);
    }
}

const Val *call_function(Elab *e, const Val *function, const Val **arguments,
                         const Span *written_at, FitMode mode) {
    const Item *item = function->item;
    Scope scope = e->scope;
    int variables = e->variables.count, named_sizes = e->named_sizes.count;
    bool sizes_were_checked = e->sizes_were_checked;
    Frame frame;
    push_frame(e, &frame, function);
    bind_parameters(e, item, arguments, written_at, mode);
    Disguise disguise = {0};
    if (mode != FIT_HOST && map_get(&e->program->broadcasts_at_run_time, item))
        disguise = bind_again_disguised(e, function, arguments, written_at);
    bind_inout_variables(e, item, arguments, mode);
    frame.stands_alone = !is_library(function->scope.module) && stands_alone(e, function);
    e->sizes_were_checked |= frame.stands_alone && mode != FIT_HOST;
    const Val *result = reveal_ones(e, &disguise, run_frame(e, &frame, item->body));
    for (int i = 0, slot = variables; i < item->members.count; i++)
        if (item->members.items[i].is_inout)
            arguments[i] = reveal_ones(e, &disguise, e->variables.items[slot++]);
    e->scope = scope;
    e->variables.count = variables;
    e->named_sizes.count = named_sizes;
    e->sizes_were_checked = sizes_were_checked;
    return result;
}

ValList fitted_arguments(Elab *e, const Val *function, ValList arguments, const Span *written_at) {
    ValList fitted = {0};
    VEC_EACH (argument, arguments) VEC_PUSH(e->c, fitted, argument);
    function = unwrapped(function);
    if (function->kind != VAL_FUNCTION) return fitted;
    Scope scope = e->scope;
    int named_sizes = e->named_sizes.count;
    e->scope = function->scope;
    bind_parameters(e, function->item, fitted.items, written_at, FIT_ARGUMENT);
    e->scope = scope;
    e->named_sizes.count = named_sizes;
    return fitted;
}

const Val *call_paired(Elab *e, const Val *function, ValList arguments, const Span *written_at) {
    if (is_wrapper(function)) return call_wrapper(e, function, arguments, written_at);
    switch (function->kind) {
    case VAL_FUNCTION: return call_function(e, function, arguments.items, written_at, FIT_ARGUMENT);
    case VAL_LAMBDA: return call_lambda(e, function, arguments);
    case VAL_BUILTIN: return function->builtin->run(e, arguments);
    case VAL_DTYPE: return convert_explicitly(e, arguments.items[0], function->dtype);
    default: return construct(e, val_tree(e, VAL_STRUCT, function->layout, arguments));
    }
}

static const Val *finish_call(Elab *e, Call *call) {
    check_complete(e, call);
    return call_paired(e, call->function, call->values, call->written_at.items);
}

const Val *call_value(Elab *e, const Val *function, const Val *const *arguments, int count) {
    Call call = begin_call(e, function);
    VEC_EACH (formal, call.callee.formals)
        if (formal.is_inout)
            fail(e, "`%s` has an `inout` parameter, so it must be called directly",
                 call.callee.name);
    for (int i = 0; i < count; i++) {
        int position = next_position(e, &call);
        call.values.items[position] = arguments[i];
    }
    enter(e);
    const Val *result = finish_call(e, &call);
    leave(e);
    return result;
}

typedef struct {
    Place place;
    int position;
    bool is_inout;
} PlacedArgument;
typedef VEC(PlacedArgument) PlacedArguments;

static bool has_inout(const Callee *callee) {
    VEC_EACH (formal, callee->formals)
        if (formal.is_inout) return true;
    return false;
}

// What has been computed of an argument already. Only the `x` of `x.f()` has either part.
typedef struct {
    const Val *value;
    Place place; // Its `expr` is NULL if there is none.
} Receiver;

static void add_argument(Elab *e, Call *call, Argument argument, Receiver known,
                         PlacedArguments *placed) {
    const Expr *expr = argument.value;
    Span before = point_at(e, argument.name.text ? argument.name.at : expr->at);
    int position =
        argument.name.text ? named_position(e, call, argument.name.text) : next_position(e, call);
    bool is_inout =
        position < call->callee.formals.count && call->callee.formals.items[position].is_inout;
    if (is_inout && !place_root(expr))
        fail(e, "`%s` of `%s` is `inout`, so it needs a variable or a part of one",
             call->callee.formals.items[position].name, call->callee.name);
    const Val *value = known.value;
    if (is_inout || (has_inout(&call->callee) && is_place(e, expr))) {
        Place place = known.place.expr ? known.place : resolve_place(e, expr);
        VEC_PUSH(e->c, *placed, ((PlacedArgument){place, position, is_inout}));
        value = read_place(e, &place);
    }
    call->values.items[position] = value ? value : eval(e, expr);
    call->written_at.items[position] = expr->at;
    e->b->at = before;
}

// If the call will need the receiver's place, its value is read from there, so that a subscript is
// computed only once.
static Receiver eval_receiver(Elab *e, const Expr *callee) {
    const Expr *expr = callee->base;
    bool is_part = expr->kind != EXPR_NAME && is_place(e, expr);
    const Val *method = is_part ? find_function(e, callee->name.text) : NULL;
    Callee described = method ? describe(e, method) : (Callee){0};
    if (!has_inout(&described)) return (Receiver){.value = eval(e, expr)};
    Span before = point_at(e, expr->at);
    Place place = resolve_place(e, expr);
    Receiver receiver = {read_place(e, &place), place};
    observe(e, expr->at, receiver.value);
    e->b->at = before;
    return receiver;
}

static const Val *find_method(Elab *e, const Val *receiver, Name name) {
    const Val *function = find_function(e, name.text);
    if (function) return function;
    if (receiver->kind == VAL_STRUCT) return get_field(e, receiver, name);
    fail_unknown_name(e, name, NULL);
}

static const Val *eval_callee(Elab *e, const Expr *callee, Receiver *receiver) {
    if (callee->kind == EXPR_FIELD) {
        Receiver owner = eval_receiver(e, callee);
        const Val *base = owner.value;
        bool has_field = base->kind == VAL_STRUCT
                             ? field_position(base->layout, callee->name.text) >= 0
                             : is_numeric(base) && is_property(callee->name.text);
        if (base->kind == VAL_MODULE || has_field) return get_field(e, base, callee->name);
        *receiver = owner;
        return find_method(e, base, callee->name);
    }
    const Val *function = eval(e, callee);
    if (is_callable(function) || callee->kind != EXPR_NAME) return function;
    const char *name = callee->name.text;
    const Val *hidden = find_function(e, name);
    if (hidden && function->kind == VAL_DEVICE) return hidden;
    fail(e, "`%s` is %t, not a function%s", name, function,
         hidden ? words(e, "\nit hides the function of that name; the library's is `core.%s`", name)
                : "");
}

const Val *eval_call(Elab *e, const Expr *expr) {
    Receiver receiver = {0};
    Call call = begin_call(e, eval_callee(e, expr->base, &receiver));
    PlacedArguments placed = {0};
    if (receiver.value)
        add_argument(e, &call, (Argument){.value = expr->base->base}, receiver, &placed);
    VEC_EACH (argument, expr->arguments) add_argument(e, &call, argument, (Receiver){0}, &placed);
    VEC_EACH (written, placed) {
        if (!written.is_inout) continue;
        VEC_EACH (other, placed)
            if (other.position != written.position)
                check_places_apart(e, &written.place, &other.place);
        // A later argument may have changed it.
        call.values.items[written.position] = read_place(e, &written.place);
    }
    const Val *result = finish_call(e, &call);
    VEC_EACH (written, placed)
        if (written.is_inout) write_place(e, &written.place, call.values.items[written.position]);
    return result;
}

// Fits values to written types.
//
// One walk over a type and a value serves three passes. The first binds each new name to what
// stands in its place; the second lets weak numbers and scalars decide what is still unbound; the
// last checks everything, and gives the value in the type's own terms: converted, and with the
// type's sizes.
#include "elaborate/type.h"
#include "elaborate/call.h"
#include "elaborate/flow.h"
#include "elaborate/walk.h"

typedef enum { BIND_FROM_TENSORS, BIND_FROM_SCALARS, CHECK } Pass;

// The way from the whole value down to the part in hand.
typedef struct Path Path;
struct Path {
    const Val *tree;
    int position;
    const Path *outer;
};

typedef struct {
    Elab *e;
    FitMode mode;
    Pass pass;
    const Fitting *fitting;
    const Path *path;
    bool keeps_device; // An example's device is part of its type.
} Matcher;

static const char *path_text(Elab *e, const Path *path) {
    const char *name = item_name(e, path->tree, path->position);
    return path->outer ? words(e, "%s.%s", path_text(e, path->outer), name) : name;
}

static const char *subject(const Matcher *m) {
    const Fitting *f = m->fitting;
    const char *whole = f->name ? words(m->e, "`%s`", f->name) : "the result";
    if (f->name && m->path)
        whole = words(m->e, "`%s.%s`", f->name, path_text(m->e, m->path));
    else if (m->path)
        whole = words(m->e, "part %s of the result", path_text(m->e, m->path));
    return f->owner ? words(m->e, "%s of `%s`", whole, f->owner->name.text) : whole;
}

// What a value must fit: a written type, or else the type of an example.
typedef struct {
    const Expr *type;
    const Val *example;
} Wanted;

static const char *wanted_text(Elab *e, Wanted wanted) {
    return wanted.type ? span_text(e->c, wanted.type->at) : words(e, "%t", wanted.example);
}

static _Noreturn void mismatch(const Matcher *m, Wanted wanted, const Val *v, const char *hint) {
    if (!*hint && m->keeps_device) hint = "\na variable's type is fixed where it is declared";
    fail(m->e, "%s must be %s, but this is %v%s", subject(m), wanted_text(m->e, wanted), v, hint);
}

static void define(const Matcher *m, Name name, const Val *value) {
    Binding *waiting = find_binding(m->e, name.text);
    if (waiting)
        waiting->value = value;
    else
        bind_name(m->e, name, value);
    bool is_own_name = !m->e->scope.is_struct && m->mode != FIT_ARGUMENT;
    if (is_own_name && is_integer(value))
        name_size(m->e, ir_to_index(m->e->b, value->ir), name.text);
}

static _Noreturn void fail_unbound(const Matcher *m, Name name) {
    point_at(m->e, name.at);
    fail(m->e, "nothing says what `%s` is\nit must stand alone in the type of some %s", name.text,
         m->e->scope.is_struct ? "field"
         : m->mode == FIT_CAST ? "axis"
                               : "parameter");
}

static const Val *eval_in_type(const Matcher *m, const Expr *expr) {
    const Expr *unknown = first_unknown_name(m->e, expr);
    if (unknown && is_unbound(m->e, unknown)) fail_unbound(m, unknown->name);
    if (unknown)
        fail_unknown_name(m->e, unknown->name, "\na size variable starts with a capital letter");
    return expr->kind == EXPR_AXES ? find_name(m->e, expr->name.text) : eval(m->e, expr);
}

static void fit_size(const Matcher *m, Wanted wanted, const Val *v, const Index *size,
                     const Index *actual) {
    Elab *e = m->e;
    SizeVerdict verdict = compare_sizes(e, size, actual);
    if (verdict == SIZES_EQUAL) return;
    if (m->mode == FIT_CAST && !(index_is_const(size) && index_is_const(actual)))
        verdict = SIZES_UNKNOWN;
    Message message = size_mismatch(e, verdict, size, actual);
    message_add(e, &message, ": %s must be %s, but this is %v", subject(m), wanted_text(e, wanted),
                v);
    if (m->keeps_device)
        message_add(
            e, &message,
            "\na size may change only where it is declared `_`, as in `var x: f32[_] = ...`");
    else if (verdict == SIZES_DIFFER && !(index_is_const(size) && index_is_const(actual)))
        message_add(e, &message, "\na `let` with a type checks sizes at run time instead");
    message_check(e, &message, ir_index_equal(e->b, size, actual));
}

static const Val *fit_dtype(const Matcher *m, Wanted wanted, const Val *v, DType dtype) {
    Element element = element_of(m->e, v);
    if (m->fitting->is_inout && element.dtype != dtype)
        mismatch(m, wanted, v, "\nan `inout` argument is never converted");
    if (!widens_to(element, dtype))
        mismatch(
            m, wanted, v,
            words(m->e, "\nthat would narrow it: convert it with `%s(...)`", dtype_name(dtype)));
    return convert(m->e, v, dtype);
}

static bool is_size_parameter(const Value *value) {
    return !value->def && !value->block->owner && value->low;
}

// An entry's parameter simply takes its declared sizes, so that nothing has to copy it.
static void retype_parameter(Elab *e, const Val *v, Shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) {
        const Index *declared = shape.sizes[axis];
        Value *actual = index_as_var(size_of(v, axis)), *named = index_as_var(declared);
        if (actual && named) actual->name = named->name;
        for (int i = 0; i < declared->value_count; i++)
            if (!is_size_parameter(declared->values[i])) shape.sizes[axis] = size_of(v, axis);
    }
    v->ir->type = ir_type(e->c, dtype_of(v), shape.rank, shape.sizes);
}

// What follows a `_` in a `let` or a result must not count on the size that stood there.
static const Index *unnamed_size(const Matcher *m, const Index *size) {
    bool forgets = (m->mode == FIT_CAST || m->mode == FIT_RESULT) && !m->e->scope.is_struct;
    return forgets && is_in_named_sizes(m->e, size) ? hidden_size(m->e, size, "_") : size;
}

// The last pass for a tensor. A NULL size in `shape` is loose.
static const Val *fit_tensor(const Matcher *m, Wanted wanted, const Val *given, DType dtype,
                             Shape shape) {
    Elab *e = m->e;
    const Val *v = fit_dtype(m, wanted, given, dtype);
    unsigned loose = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.sizes[axis]) {
            fit_size(m, wanted, v, shape.sizes[axis], size_of(v, axis));
            shape.sizes[axis] = size_after_check(e, shape.sizes[axis]);
        } else {
            shape.sizes[axis] = unnamed_size(m, size_of(v, axis));
            loose |= 1U << axis;
        }
    }
    if (m->mode == FIT_HOST && !v->ir->def)
        retype_parameter(e, v, shape);
    else
        v = with_shape(e, v, &shape);
    Val *fitted = val_copy(e, v);
    fitted->loose_axes = (uint16_t)loose;
    fitted->written = given->written;
    return fitted;
}

// How many axes the one `..B` among `sizes` takes, or -1 if the rank does not fit.
static int spread_rank(Elab *e, ExprList sizes, int rank) {
    int spreads = 0;
    VEC_EACH (size, sizes) {
        if (size->kind != EXPR_AXES || !spreads++) continue;
        point_at(e, size->at);
        fail(e, "a type can have only one `..`");
    }
    int rest = rank - (sizes.count - spreads);
    return rest < 0 || (!spreads && rest) ? -1 : rest;
}

static void add_written_sizes(const Matcher *m, const Expr *size, Shape *shape) {
    Elab *e = m->e;
    if (size->kind == EXPR_WILDCARD) {
        shape_push(e, shape, NULL);
        return;
    }
    const Val *value = eval_in_type(m, size);
    Span before = point_at(e, size->at);
    if (size->kind != EXPR_AXES) {
        shape_push(e, shape, as_index(e, value, "a size"));
    } else {
        if (!is_sequence(value))
            fail(e, "`..%s` needs a list of sizes, but this is %v", size->name.text, value);
        VEC_EACH (item, value->items) shape_push(e, shape, as_index(e, item, "a size"));
    }
    e->b->at = before;
}

static const Val *match_tensor(const Matcher *m, const Expr *type, const TypeForm *form,
                               const Val *v) {
    Elab *e = m->e;
    Wanted wanted = {.type = type};
    if (!is_numeric(v)) mismatch(m, wanted, v, "");
    Shape actual = literal_shape(e, v), shape = {0};
    int spread = spread_rank(e, form->arguments, actual.rank), axis = 0;
    if (spread < 0) mismatch(m, wanted, v, "");
    if (m->pass == CHECK) {
        if (!form->head) fail_unbound(m, form->name);
        VEC_EACH (size, form->arguments) add_written_sizes(m, size, &shape);
        if (shape.rank != actual.rank) mismatch(m, wanted, v, "");
        return fit_tensor(m, wanted, v, form->head->dtype, shape);
    }
    if (!form->head && (m->pass == BIND_FROM_SCALARS || !element_of(e, v).is_weak))
        define(m, form->name, val_dtype(e, stored_dtype(element_of(e, v))));
    VEC_EACH (size, form->arguments) {
        bool is_spread = size->kind == EXPR_AXES;
        if (is_unbound(e, size))
            define(m, size->name,
                   is_spread ? val_sizes(e, actual.sizes + axis, spread)
                             : val_index(e, actual.sizes[axis]));
        axis += is_spread ? spread : 1;
    }
    return v;
}

static const Val *match_example(const Matcher *m, const Val *example, const Val *v) {
    Elab *e = m->e;
    Wanted wanted = {.example = example};
    if (example->kind == VAL_TENSOR) {
        if (!is_numeric(v) || literal_shape(e, v).rank != rank_of(example))
            mismatch(m, wanted, v, "");
        Shape shape = shape_of(example);
        for (int axis = 0; axis < shape.rank; axis++)
            if (example->loose_axes >> axis & 1) shape.sizes[axis] = NULL;
        v = fit_tensor(m, wanted, v, dtype_of(example), shape);
        if (m->keeps_device && shape.rank) device_require(e, v, example->device, subject(m));
        return v;
    }
    if (!is_tree(example)) {
        bool fits = example->kind == v->kind &&
                    (has_contents(v) || !m->keeps_device || same_static_value(e, example, v));
        if (!fits && example->kind == v->kind)
            fail(e, "%s holds a %t, which is fixed at compile time\nbind the new one with `let`",
                 subject(m), v);
        if (!fits) mismatch(m, wanted, v, "");
        return v;
    }
    if (!same_branching(example, v)) mismatch(m, wanted, v, "");
    ValList items = {0};
    for (int i = 0; i < v->items.count; i++) {
        Matcher inner = *m;
        inner.path = &(Path){v, i, m->path};
        VEC_PUSH(e->c, items, match_example(&inner, example->items.items[i], v->items.items[i]));
    }
    return val_tree(e, v->kind, v->layout, items);
}

static const Val *match(const Matcher *m, const Expr *type, const Val *v);

// Matches each item of a tree to the type that `type_of` gives for its position.
typedef const Expr *(*ItemType)(const void *data, int position);
static const Expr *tuple_item_type(const void *data, int i) {
    return ((const Expr *)data)->items.items[i];
}
static const Expr *list_item_type(const void *data, int i) { return (void)i, data; }
static const Expr *field_type(const void *data, int i) {
    return ((const Item *)data)->members.items[i].type;
}

static const Val *match_items(const Matcher *m, const Val *v, ItemType type_of, const void *data) {
    ValList items = {0};
    for (int i = 0; i < v->items.count; i++) {
        Matcher inner = *m;
        inner.path = &(Path){v, i, m->path};
        const Val *item = match(&inner, type_of(data, i), v->items.items[i]);
        if (m->pass == CHECK) VEC_PUSH(m->e->c, items, item);
    }
    return m->pass == CHECK ? val_tree(m->e, v->kind, v->layout, items) : v;
}

static const Val *match_list(const Matcher *m, const Expr *type, ExprList arguments, const Val *v) {
    Elab *e = m->e;
    if (v->kind != VAL_LIST) mismatch(m, (Wanted){.type = type}, v, "");
    const Expr *length = arguments.count > 1 ? arguments.items[1] : NULL;
    if (length && m->pass != CHECK && is_unbound(e, length))
        define(m, length->name, val_int(e, v->items.count));
    if (length && m->pass == CHECK && length->kind != EXPR_WILDCARD &&
        constant_int(e, eval_in_type(m, length), "a list's length") != v->items.count)
        mismatch(m, (Wanted){.type = type}, v, "");
    return arguments.count ? match_items(m, v, list_item_type, arguments.items[0]) : v;
}

static const Val *match_fields(const Matcher *m, Pass pass, Scope fields, const Val *v) {
    Matcher inner = *m;
    inner.pass = pass;
    Scope outer = m->e->scope;
    m->e->scope = fields;
    v = match_items(&inner, v, field_type, v->layout->item);
    m->e->scope = outer;
    return v;
}

static bool any_unbound(Scope scope) {
    for (const Binding *b = scope.bindings; b; b = b->outer)
        if (!b->value) return true;
    return false;
}

// A struct does not record its parameters: they are read off its fields.
static Scope infer_parameters(const Matcher *m, const Val *v) {
    Scope fields = struct_scope(m->e, v->layout);
    for (Pass pass = BIND_FROM_TENSORS; pass < CHECK && any_unbound(fields); pass++)
        match_fields(m, pass, fields, v);
    return fields;
}

static const Val *match_struct(const Matcher *m, const Expr *type, const TypeForm *form,
                               const Val *v) {
    Elab *e = m->e;
    const StructType *layout = form->head->layout;
    if (v->kind != VAL_STRUCT || v->layout != layout) mismatch(m, (Wanted){.type = type}, v, "");
    if (m->pass != CHECK && !form->arguments.count) return v;
    Scope fields = infer_parameters(m, v);
    for (int i = 0; i < form->arguments.count; i++) {
        const Expr *argument = form->arguments.items[i];
        Binding *parameter = struct_parameter(fields, layout, i);
        if (argument->kind == EXPR_WILDCARD || !parameter->value) continue;
        const Val *written = type_argument(e, argument);
        if (m->pass == CHECK)
            parameter->value = written ? written : eval_in_type(m, argument);
        else if (is_unbound(e, argument))
            define(m, argument->name, parameter->value);
        else if (written && written->kind == VAL_TYPE && parameter->value->kind == VAL_TYPE &&
                 written->expr)
            match(m, argument, parameter->value->example);
    }
    return m->pass == CHECK ? match_fields(m, CHECK, fields, v) : v;
}

typedef struct {
    const Matcher *matcher;
    DeviceVar *device;
} Placing;

static const Val *place_leaf(Elab *e, const Val *leaf, void *data) {
    const Placing *placing = data;
    if (leaf->kind != VAL_TENSOR) return leaf;
    device_require(e, leaf, placing->device, subject(placing->matcher));
    Val *placed = val_copy(e, leaf);
    if (!placed->device) placed->device = placing->device;
    return placed;
}

static void bind_device(const Matcher *m, Name name, const Val *v) {
    Elab *e = m->e;
    DeviceVar *device = NULL;
    ValList leaves = tree_leaves(e, v);
    VEC_EACH (leaf, leaves)
        if (!device && leaf->kind == VAL_TENSOR && (rank_of(leaf) || m->pass == BIND_FROM_SCALARS))
            device = leaf->device;
    if (!device && m->pass != BIND_FROM_SCALARS) return;
    if (m->mode == FIT_HOST && e->is_checking && !e->scope.is_struct) {
        Span before = point_at(e, name.at);
        device = device_variable(e, name.text);
        e->b->at = before;
    }
    define(m, name, val_device(e, device ? device : device_open(e)));
}

static DeviceVar *any_gpu_at(Elab *e, const Expr *name) {
    Span before = point_at(e, name->at);
    DeviceVar *device = device_any_gpu(e);
    e->b->at = before;
    return device;
}

static const Val *match_on(const Matcher *m, const Expr *type, const Val *v) {
    Elab *e = m->e;
    v = match(m, type->base, v);
    if (m->pass != CHECK) {
        if (is_unbound(e, type->device)) bind_device(m, type->device->name, v);
        return v;
    }
    bool is_any_gpu = type->device->kind == EXPR_NAME && same_name(type->device->name.text, "cuda");
    Placing placing = {m, is_any_gpu ? any_gpu_at(e, type->device)
                                     : as_device(e, eval_in_type(m, type->device))->device};
    return tree_map(e, v, place_leaf, &placing);
}

static const Val *match_variable(const Matcher *m, Name name, const Val *v) {
    Elab *e = m->e;
    if (!name.text || (v->is_weak && m->pass == BIND_FROM_TENSORS)) return v;
    if (m->pass == CHECK) fail_unbound(m, name);
    Val *type = val_new(e, VAL_TYPE);
    type->example = strengthen(e, v);
    define(m, name, is_scalar(v) ? val_dtype(e, dtype_of(type->example)) : type);
    return v;
}

static const Val *match_bound(const Matcher *m, const Val *type, const Val *v) {
    if (m->pass != CHECK) return v;
    if (type->example) return match_example(m, type->example, v);
    Scope scope = m->e->scope;
    m->e->scope = type->scope;
    v = match(m, type->expr, v);
    m->e->scope = scope;
    return v;
}

static const Val *match_form(const Matcher *m, const Expr *type, const Val *v) {
    TypeForm form = type_form(m->e, type);
    switch (form.kind) {
    case TYPE_OPEN: return match_variable(m, form.name, v);
    case TYPE_BOUND: return match_bound(m, form.head, v);
    case TYPE_TENSOR: return match_tensor(m, type, &form, v);
    case TYPE_STRUCT: return match_struct(m, type, &form, v);
    case TYPE_LIST: return match_list(m, type, form.arguments, v);
    case TYPE_ON: return match_on(m, type, v);
    case TYPE_PLAIN:
        if (v->kind == form.plain) return v;
        break;
    case TYPE_TUPLE:
        if (v->kind == VAL_TUPLE && v->items.count == form.arguments.count)
            return match_items(m, v, tuple_item_type, type);
        break;
    }
    mismatch(m, (Wanted){.type = type}, v, "");
}

static const Val *match(const Matcher *m, const Expr *type, const Val *v) {
    enter(m->e);
    v = match_form(m, type, v);
    leave(m->e);
    return v;
}

static const Val *run_pass(Elab *e, FitMode mode, Pass pass, const Fitting *fitting) {
    if (!fitting->type || !fitting->value) return fitting->value;
    Span before = point_at(e, fitting->at);
    Matcher m = {.e = e, .mode = mode, .pass = pass, .fitting = fitting};
    const Val *fitted = match(&m, fitting->type, fitting->value);
    e->b->at = before;
    return fitted;
}

void bind_type_names(Elab *e, FitMode mode, const Fitting *fittings, int count) {
    for (Pass pass = BIND_FROM_TENSORS; pass < CHECK; pass++)
        for (int i = 0; i < count; i++) run_pass(e, mode, pass, &fittings[i]);
}

const Val *fit_bound_type(Elab *e, FitMode mode, const Fitting *fitting) {
    return run_pass(e, mode, CHECK, fitting);
}

const Val *fit_type(Elab *e, FitMode mode, Fitting fitting) {
    if (fitting.value->kind == VAL_FILE) fitting.value = load_as(e, fitting.value, fitting.type);
    if (mode != FIT_RESULT) bind_type_names(e, mode, &fitting, 1);
    return fit_bound_type(e, mode, &fitting);
}

const Val *fit_variable(Elab *e, const Val *declared, const Val *value, const char *name) {
    Matcher m = {.e = e, .pass = CHECK, .fitting = &(Fitting){.name = name}, .keeps_device = true};
    return match_example(&m, declared, value);
}

const Val *construct(Elab *e, const Val *fields) {
    Matcher m = {.e = e, .fitting = &(Fitting){.name = fields->layout->name}};
    return match_fields(&m, CHECK, infer_parameters(&m, fields), fields);
}

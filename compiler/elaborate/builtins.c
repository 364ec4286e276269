// The functions that are always in scope and that td cannot express: those on lists and trees, and
// `tensor`.
#include "elaborate/call.h"

const Val *convert_explicitly(Elab *e, const Val *v, DType dtype) {
    // A float that is too large for its new type becomes an infinity, as it does at run time.
    if (v->is_weak && dtype_is_float(dtype)) v = convert(e, v, dtype_of(v));
    return convert(e, v, dtype);
}

DType as_dtype(Elab *e, const Val *v) {
    if (v->kind != VAL_DTYPE) fail(e, "expected an element type such as `f32`, but this is %v", v);
    return v->dtype;
}

static const Val *builtin_tensor(Elab *e, ValList arguments) {
    const Val *data = arguments.items[0], *dtype = arguments.items[1], *pinned = arguments.items[3];
    if (is_given(pinned)) constant_bool(e, pinned, "`pin_memory`");
    const Val *x =
        is_given(dtype) ? convert(e, data, as_dtype(e, dtype)) : as_strong_tensor(e, data);
    const Val *device = arguments.items[2];
    x = is_given(device) && data->device ? move_tree(e, x, device) : place_on(e, x, device);
    return is_given(pinned) && constant_of(pinned).i ? pin_memory(e, x) : x;
}

static const Val *builtin_len(Elab *e, ValList arguments) {
    return val_index(e, sequence_length(e, arguments.items[0]));
}

static const Val *builtin_range(Elab *e, ValList arguments) {
    const Index *bounds[] = {NULL, NULL, index_const(e->algebra, 1)};
    for (int i = 0; i < arguments.count; i++)
        if (arguments.items[i])
            bounds[i] = as_index(e, arguments.items[i], "an argument of `range`");
    if (!bounds[1]) return make_range(e, index_const(e->algebra, 0), bounds[0], bounds[2]);
    return make_range(e, bounds[0], bounds[1], bounds[2]);
}

static const Val *builtin_enumerate(Elab *e, ValList arguments) {
    const Val *sequence = arguments.items[0];
    const Val *positions = make_range(e, index_const(e->algebra, 0), sequence_length(e, sequence),
                                      index_const(e->algebra, 1));
    return make_zip(e, val_pair(e, positions, sequence)->items);
}

static void check_alike(Elab *e, const Val *first, const Val *other) {
    bool alike = is_tree(first) ? same_branching(first, other) : first->kind == other->kind;
    if (!alike) fail(e, "the trees do not match: one has %t where another has %t", first, other);
}

static const Val *map_trees(Elab *e, const Val *function, const Val **trees, int count,
                            bool parameters_only) {
    const Val *first = trees[0];
    if (parameters_only && first->kind == VAL_TENSOR && !dtype_is_float(dtype_of(first)))
        return first;
    for (int i = 1; i < count; i++) check_alike(e, first, trees[i]);
    if (first->kind == VAL_TENSOR) return call_value(e, function, trees, count);
    if (!is_tree(first)) return first;
    ValList items = {0};
    const Val **parts = NEW_ARRAY(e->c, const Val *, count);
    enter(e);
    for (int position = 0; position < first->items.count; position++) {
        for (int i = 0; i < count; i++) parts[i] = trees[i]->items.items[position];
        bool is_kept = parameters_only && is_buffer(first, position);
        VEC_PUSH(e->c, items,
                 is_kept ? parts[0] : map_trees(e, function, parts, count, parameters_only));
    }
    leave(e);
    return val_tree(e, first->kind, first->layout, items);
}

static const Val *map_arguments(Elab *e, ValList arguments, bool parameters_only) {
    const Val *function = arguments.items[0];
    if (!is_callable(function))
        fail(e, "the function to map comes first, but this is %v", function);
    return map_trees(e, function, arguments.items + 1, arguments.count - 1, parameters_only);
}

static const Val *builtin_map(Elab *e, ValList arguments) {
    return map_arguments(e, arguments, false);
}
static const Val *builtin_map_params(Elab *e, ValList arguments) {
    return map_arguments(e, arguments, true);
}

const Builtin core_builtins[] = {
    {"tensor", builtin_tensor, 1, {"data", "dtype", "device", "pin_memory"}, false},
    {"len", builtin_len, 1, {"x"}, false},
    {"range", builtin_range, 1, {"start", "stop", "step"}, false},
    {"zip", make_zip, 1, {0}, true},
    {"enumerate", builtin_enumerate, 1, {"items"}, false},
    {"map", builtin_map, 2, {"f", "tree"}, true},
    {"map_params", builtin_map_params, 2, {"f", "tree"}, true},
    {0},
};

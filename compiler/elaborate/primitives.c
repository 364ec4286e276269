// The module `prim`, which the library is written on. docs/primitives.md describes each function.
#include "elaborate/call.h"
#include "elaborate/subscript.h"

static ValList one_or_many(Elab *e, const Val *v) {
    if (is_sequence(v)) return v->items;
    ValList one = {0};
    VEC_PUSH(e->c, one, v);
    return one;
}

Shape as_shape(Elab *e, const Val *v) {
    Shape shape = {0};
    ValList sizes = one_or_many(e, v);
    VEC_EACH (size, sizes)
        shape_push(e, &shape, checked_size(e, as_index(e, size, "a size"), "a size"));
    return shape;
}

static int as_axis(Elab *e, const Val *v, int64_t rank) {
    int64_t axis = constant_int(e, v, "an axis");
    if (axis < -rank || axis >= rank)
        fail(e, "axis %n is out of range for a tensor of rank %d", v, (int)rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

// The axes in the given order, and a bit for each in `*mask`.
static ValList as_axes(Elab *e, const Val *v, int64_t rank, unsigned *mask) {
    check_rank(e, (int)rank);
    ValList given = v->kind == VAL_NONE ? (ValList){0} : one_or_many(e, v), axes = {0};
    for (int i = 0; i < (v->kind == VAL_NONE ? rank : given.count); i++) {
        int axis = given.count ? as_axis(e, given.items[i], rank) : i;
        if (*mask >> axis & 1) fail(e, "axis %d is given twice", axis);
        *mask |= 1U << axis;
        VEC_PUSH(e->c, axes, val_int(e, axis));
    }
    return axes;
}

static Combine as_combine(Elab *e, const char *name) {
#define COMBINE_AS_NAME(tag, name) name,
    static const char *const names[] = {COMBINES(COMBINE_AS_NAME)};
    for (int how = COMBINE_SUM; how < COUNT_OF(names); how++)
        if (same_name(names[how], name)) return (Combine)how;
    fail(e, "there is no reduction `%s`", name);
}

static const Val *prim_op(Elab *e, ValList arguments) {
    const char *name = constant_text(e, arguments.items[0], "an operation");
    for (int op = 0; op < op_count; op++)
        if (same_name(op_info[op].name, name) && op_info[op].arity == arguments.count - 1 &&
            op != OP_SELECT)
            return apply_op(e, (Op)op, arguments.items + 1, name);
    fail(e, "there is no operation `%s` with %d operands", name, arguments.count - 1);
}

static const Val *prim_select(Elab *e, ValList arguments) {
    return apply_select(e, arguments.items[0], arguments.items[1], arguments.items[2]);
}

typedef struct {
    const Val *function;
    Shape shape, at;
} Table;

static const Val *tabulate_rest(Elab *e, Table *table);

static const Val *tabulate_at(Elab *e, const Index *axis, void *data) {
    Table *table = data;
    shape_push(e, &table->at, axis);
    return tabulate_rest(e, table);
}

static const Val *tabulate_rest(Elab *e, Table *table) {
    if (table->at.rank < table->shape.rank)
        return stack_elements(e, table->shape.sizes[table->at.rank], NULL, tabulate_at, table);
    const Val *at = val_sizes(e, table->at.sizes, table->at.rank);
    return strengthen(e, call_value(e, table->function, &at, 1));
}

static const Val *prim_tabulate(Elab *e, ValList arguments) {
    return tabulate_rest(
        e, &(Table){.function = arguments.items[1], .shape = as_shape(e, arguments.items[0])});
}

static const Val *read_at(Elab *e, ValList arguments, bool is_checked) {
    const Val *x = as_tensor(e, arguments.items[0]);
    return read_selection(e, select_leading(e, x, one_or_many(e, arguments.items[1]), is_checked),
                          x);
}

static const Val *prim_read(Elab *e, ValList arguments) { return read_at(e, arguments, false); }
static const Val *prim_checked_read(Elab *e, ValList arguments) {
    return read_at(e, arguments, true);
}

static const Val *prim_reduce(Elab *e, ValList arguments) {
    const char *name = constant_text(e, arguments.items[0], "a reduction");
    bool is_unchecked = same_name(name, "unchecked_max");
    Combine how = is_unchecked ? COMBINE_MAX : as_combine(e, name);
    const Val *x = as_strong_tensor(e, arguments.items[1]), *axis = arguments.items[2];
    if ((how == COMBINE_ARGMIN || how == COMBINE_ARGMAX) && is_sequence(axis))
        fail(e, "`%s` takes one axis, but this is %v", name, axis);
    unsigned axes = 0;
    as_axes(e, axis, rank_of(x), &axes);
    if (!is_unchecked && how != COMBINE_SUM && how != COMBINE_PROD)
        check_not_empty(e, how, x, axes);
    return reduce_axes(e, how, x, axes, constant_bool(e, arguments.items[3], "`keepdims`"));
}

static const Val *prim_total(Elab *e, ValList arguments) {
    return wrapping_sum(e, as_strong_tensor(e, arguments.items[0]));
}

static const Val *prim_scan(Elab *e, ValList arguments) {
    Combine how = as_combine(e, constant_text(e, arguments.items[0], "a scan"));
    const Val *x = as_strong_tensor(e, arguments.items[1]);
    return scan_axis(e, how, x, as_axis(e, arguments.items[2], rank_of(x)));
}

static const Val *prim_argsort(Elab *e, ValList arguments) {
    const Val *x = as_strong_tensor(e, arguments.items[0]);
    if (rank_of(x) != 1) fail(e, "only a vector can be sorted, but this is %v", x);
    bool descending = constant_bool(e, arguments.items[1], "`descending`");
    DeviceVar *device = device_of_operation(e, &x, 1);
    return val_tensor(e, ir_argsort(e->b, x->ir, descending), device);
}

static const Val *prim_sorted(Elab *e, ValList arguments) {
    const Val *result = as_strong_tensor(e, arguments.items[0]),
              *keys = as_strong_tensor(e, arguments.items[1]);
    if (rank_of(keys) != 1 || rank_of(result) != 1 || dtype_of(keys) != dtype_of(result))
        fail(e, "%v cannot be %v in order", result, keys);
    agree(e, size_of(result, 0), size_of(keys, 0), ": %v cannot be %v in order", result, keys);
    bool descending = constant_bool(e, arguments.items[2], "`descending`");
    DeviceVar *device = device_of_operation(e, (const Val *[]){result, keys}, 2);
    if (e->derivatives.reverse || e->derivatives.forward) return result;
    return val_tensor(e, ir_sorted(e->b, result->ir, keys->ir, descending), device);
}

// The size that a -1 stands for. Sizes on both sides cancel first, so they may be 0.
static const Index *open_size(Elab *e, Shape from, Shape known, const Val *x, const Val *target) {
    const Index *one = index_const(e->algebra, 1);
    for (int i = 0; i < known.rank; i++)
        for (int j = 0; j < from.rank; j++)
            if (known.sizes[i] == from.sizes[j]) known.sizes[i] = from.sizes[j] = one;
    const Index *divisor = element_count(e, &known);
    require(e, ir_nonnegative(e->b, index_offset(e->algebra, divisor, -1)),
            "cannot reshape %v to %v: beside a size of 0, -1 could be anything", x, target);
    return index_div(e->algebra, element_count(e, &from), divisor);
}

static const Val *prim_reshape(Elab *e, ValList arguments) {
    const Val *x = as_strong_tensor(e, arguments.items[0]), *target = arguments.items[1];
    Shape from = shape_of(x), shape = {0};
    int open = -1;
    ValList sizes = one_or_many(e, target);
    VEC_EACH (given, sizes) {
        const Index *size = as_index(e, given, "a size");
        bool is_open = given->is_constant && index_is(size, -1);
        if (is_open && open >= 0) fail(e, "only one size can be -1");
        if (is_open) open = shape.rank;
        shape_push(e, &shape,
                   is_open ? index_const(e->algebra, 1) : checked_size(e, size, "a size"));
    }
    const Index *count = element_count(e, &from), *known = element_count(e, &shape);
    if (open >= 0) {
        shape.sizes[open] = open_size(e, from, shape, x, target);
        Value *divides =
            ir_index_equal(e->b, count, index_mul(e->algebra, known, shape.sizes[open]));
        require(e, divides, "cannot reshape %v to %v: %i does not divide %i", x, target, known,
                count);
    } else {
        agree(e, count, known, ": cannot reshape %v to %v", x, target);
    }
    return reshape(e, x, &shape);
}

static const Val *prim_broadcast_to(Elab *e, ValList arguments) {
    const Val *x = as_strong_tensor(e, arguments.items[0]);
    Shape shape = as_shape(e, arguments.items[1]);
    check_stretches(e, x, &shape);
    return with_shape(e, x, &shape);
}

static const Val *prim_on(Elab *e, ValList arguments) {
    return place_on(e, arguments.items[0], arguments.items[1]);
}

static const Val *prim_shape(Elab *e, ValList arguments) {
    Shape shape = as_shape(e, arguments.items[0]);
    return val_sizes(e, shape.sizes, shape.rank);
}

static const Val *prim_broadcast_shapes(Elab *e, ValList arguments) {
    Shape a = as_shape(e, arguments.items[0]), b = as_shape(e, arguments.items[1]);
    Shape both = broadcast_pair(e, &a, &b, arguments.items[0], arguments.items[1]);
    return val_sizes(e, both.sizes, both.rank);
}

static void add_pieces(Elab *e, Message *m, ValList arguments, int first) {
    for (int i = first; i < arguments.count; i++) {
        const Val *piece = arguments.items[i];
        bool is_shown = is_scalar(piece) || piece->kind == VAL_STRING || piece->kind == VAL_DTYPE ||
                        piece->kind == VAL_DEVICE;
        message_add(e, m, is_shown ? "%n" : "%v", piece);
    }
}

static const Val *prim_same_size(Elab *e, ValList arguments) {
    const Index *a = as_index(e, arguments.items[0], "a size"),
                *b = as_index(e, arguments.items[1], "a size");
    SizeVerdict verdict = compare_sizes(e, a, b);
    if (verdict != SIZES_EQUAL) {
        Message m = size_mismatch(e, verdict, a, b);
        if (arguments.count > 2) message_add(e, &m, ": ");
        add_pieces(e, &m, arguments, 2);
        message_check(e, &m, ir_index_equal(e->b, a, b));
    }
    return val_index(e, a);
}

static const Val *prim_axis(Elab *e, ValList arguments) {
    return val_int(e,
                   as_axis(e, arguments.items[0], constant_int(e, arguments.items[1], "a rank")));
}

static const Val *prim_axes(Elab *e, ValList arguments) {
    int64_t rank = constant_int(e, arguments.items[1], "a rank");
    return val_tree(e, VAL_LIST, NULL, as_axes(e, arguments.items[0], rank, &(unsigned){0}));
}

static const Val *prim_join(Elab *e, ValList arguments) {
    ValList items = {0};
    VEC_EACH (list, arguments) {
        ValList more = sequence_items(e, list);
        VEC_EACH (item, more) VEC_PUSH(e->c, items, item);
    }
    return val_tree(e, VAL_LIST, NULL, items);
}

static const Val *prim_tuple(Elab *e, ValList arguments) {
    return val_tree(e, VAL_TUPLE, NULL, sequence_items(e, arguments.items[0]));
}

static const Val *prim_kind(Elab *e, ValList arguments) {
    static const char *const trees[] = {"tuple", "list", "struct"};
    const Val *x = arguments.items[0];
    if (x->kind == VAL_TENSOR) return val_text(e, x->is_weak ? "number" : "tensor");
    if (is_tree(x)) return val_text(e, trees[x->kind - VAL_TUPLE]);
    return val_text(e, is_callable(x) && x->kind != VAL_DTYPE ? "function" : words(e, "%t", x));
}

static const Val *prim_has_field(Elab *e, ValList arguments) {
    const Val *x = arguments.items[0];
    const char *name = constant_text(e, arguments.items[1], "a field's name");
    return val_bool(e, x->kind == VAL_STRUCT && field_position(x->layout, name) >= 0);
}

static const Val *prim_dtype_kind(Elab *e, ValList arguments) {
    static const char *const names[] = {[KIND_BOOL] = "bool",
                                        [KIND_SIGNED] = "signed",
                                        [KIND_UNSIGNED] = "unsigned",
                                        [KIND_FLOAT] = "float"};
    return val_text(e, names[dtype_kind(as_dtype(e, arguments.items[0]))]);
}

static const Val *prim_result_type(Elab *e, ValList arguments) {
    Element all = element_of(e, arguments.items[0]);
    VEC_EACH (x, arguments) all = promote(e, all, element_of(e, x));
    return val_dtype(e, stored_dtype(all));
}

static const Val *prim_is_constant(Elab *e, ValList arguments) {
    return val_bool(e, arguments.items[0]->is_constant);
}

static const Val *prim_is_fixed(Elab *e, ValList arguments) {
    return val_weak(e, ir_is_fixed(e->b, as_index(e, arguments.items[0], "a size")));
}

static const Val *prim_leaves(Elab *e, ValList arguments) {
    ValList leaves = tree_leaves(e, arguments.items[0]), tensors = {0};
    VEC_EACH (leaf, leaves)
        if (leaf->kind == VAL_TENSOR) VEC_PUSH(e->c, tensors, leaf);
    return val_tree(e, VAL_LIST, NULL, tensors);
}

static const Val *prim_with_leaves(Elab *e, ValList arguments) {
    ValList leaves = tree_leaves(e, arguments.items[0]);
    const Val *const *next = sequence_items(e, arguments.items[1]).items;
    for (int i = 0; i < leaves.count; i++)
        if (leaves.items[i]->kind == VAL_TENSOR) leaves.items[i] = *next++;
    return tree_with_leaves(e, arguments.items[0], leaves);
}

static const Val *prim_fail(Elab *e, ValList arguments) {
    Message m = {0};
    add_pieces(e, &m, arguments, 0);
    error_raise(e, error_new(e, text_string(&m.text)));
}

static const Val *check_with_pieces(Elab *e, ValList arguments, bool may_fail_now) {
    const Val *condition = as_condition(e, arguments.items[0]);
    if (condition->is_constant && constant_of(condition).i) return &none_val;
    // In a function that has passed its own check, only the caller's sizes made it a constant.
    bool may_never_run = e->sizes_were_checked && e->b->block->parent;
    Message m = {.is_for_run_time = !may_fail_now || !condition->is_constant || may_never_run};
    add_pieces(e, &m, arguments, 1);
    device_run_on(e, NULL);
    message_check(e, &m, condition->ir);
    return &none_val;
}

static const Val *prim_check(Elab *e, ValList arguments) {
    return check_with_pieces(e, arguments, true);
}
static const Val *prim_assert(Elab *e, ValList arguments) {
    return check_with_pieces(e, arguments, false);
}

const Builtin primitives[] = {
    PRIMITIVE(op, 2, true),
    PRIMITIVE(select, 3, false),
    PRIMITIVE(tabulate, 2, false),
    PRIMITIVE(read, 2, false),
    PRIMITIVE(checked_read, 2, false),
    PRIMITIVE(reduce, 4, false),
    PRIMITIVE(scan, 3, false),
    PRIMITIVE(total, 1, false),
    PRIMITIVE(argsort, 2, false),
    PRIMITIVE(sorted, 3, false),
    PRIMITIVE(reshape, 2, false),
    PRIMITIVE(broadcast_to, 2, false),
    PRIMITIVE(on, 2, false),
    PRIMITIVE(shape, 1, false),
    PRIMITIVE(broadcast_shapes, 2, false),
    PRIMITIVE(same_size, 2, true),
    PRIMITIVE(axis, 2, false),
    PRIMITIVE(axes, 2, false),
    PRIMITIVE(join, 0, true),
    PRIMITIVE(tuple, 1, false),
    PRIMITIVE(kind, 1, false),
    PRIMITIVE(has_field, 2, false),
    PRIMITIVE(dtype_kind, 1, false),
    PRIMITIVE(result_type, 1, true),
    PRIMITIVE(is_constant, 1, false),
    PRIMITIVE(is_fixed, 1, false),
    PRIMITIVE(leaves, 1, false),
    PRIMITIVE(with_leaves, 2, false),
    PRIMITIVE(fail, 1, true),
    PRIMITIVE(check, 1, true),
    PRIMITIVE(assert, 1, true),
    {0},
};

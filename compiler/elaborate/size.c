// Sizes and shapes: the three-way rule, broadcasting, and the integers that serve as sizes.
#include "elaborate/internal.h"

Shape shape_of(const Val *tensor) {
    Shape shape = {.rank = rank_of(tensor)};
    for (int axis = 0; axis < shape.rank; axis++) shape.sizes[axis] = size_of(tensor, axis);
    return shape;
}

void check_rank(Elab *e, int rank) {
    if (rank > MAX_RANK) fail(e, "a tensor can have at most %d axes", MAX_RANK);
}

void shape_push(Elab *e, Shape *shape, const Index *size) {
    check_rank(e, shape->rank + 1);
    shape->sizes[shape->rank++] = size;
}

static bool is_named_size(const Elab *e, const Value *value) {
    VEC_EACH (named, e->named_sizes)
        if (named == value) return true;
    return false;
}

void name_size(Elab *e, const Index *size, const char *name) {
    Value *value = index_as_var(size);
    if (!value || is_named_size(e, value)) return;
    value->name = name;
    VEC_PUSH(e->c, e->named_sizes, value);
}

bool is_in_named_sizes(const Elab *e, const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (!is_named_size(e, x->values[i])) return false;
    return index_is_polynomial(x);
}

SizeVerdict compare_sizes(Elab *e, const Index *a, const Index *b) {
    if (a == b) return SIZES_EQUAL;
    // What the function left to the run when it was checked alone stays there at every call.
    if (e->sizes_were_checked) return SIZES_UNKNOWN;
    if (!is_in_named_sizes(e, a) || !is_in_named_sizes(e, b)) return SIZES_UNKNOWN;
    bool is_guarded = ir_proves(e->b, index_sub(e->algebra, a, b)) &&
                      ir_proves(e->b, index_sub(e->algebra, b, a));
    return is_guarded ? SIZES_EQUAL : SIZES_DIFFER;
}

Message size_mismatch(Elab *e, SizeVerdict verdict, const Index *a, const Index *b) {
    Message m = {.is_for_run_time = verdict == SIZES_UNKNOWN};
    message_add(e, &m, "sizes differ: %i and %i", a, b);
    return m;
}

void agree(Elab *e, const Index *a, const Index *b, const char *format, ...) {
    SizeVerdict verdict = compare_sizes(e, a, b);
    if (verdict == SIZES_EQUAL) return;
    Message m = size_mismatch(e, verdict, a, b);
    MESSAGE_ADD_REST(e, &m, format);
    message_check(e, &m, ir_index_equal(e->b, a, b));
}

const Index *plainer_size(const Elab *e, const Index *a, const Index *b) {
    if (index_is_const(a) || index_is_const(b)) return index_is_const(a) ? a : b;
    return !is_in_named_sizes(e, a) && is_in_named_sizes(e, b) ? b : a;
}

Shape broadcast_pair(Elab *e, const Shape *a, const Shape *b, const Val *x, const Val *y) {
    Shape shape = a->rank >= b->rank ? *a : *b;
    for (int back = 1; back <= a->rank && back <= b->rank; back++) {
        const Index *left = a->sizes[a->rank - back], *right = b->sizes[b->rank - back];
        const Index **size = &shape.sizes[shape.rank - back];
        if (index_is(left, 1) || index_is(right, 1)) {
            *size = index_is(left, 1) ? right : left;
            continue;
        }
        e->left_a_broadcast |= left != right;
        agree(e, left, right,
              ": cannot broadcast %v with %v\nshapes are matched from the last axis, and only a "
              "missing axis or a constant 1 stretches",
              x, y);
        *size = plainer_size(e, left, right);
    }
    return shape;
}

Shape broadcast_shapes(Elab *e, const Val *const *tensors, int count) {
    Shape shape = {0};
    const Val *widest = tensors[0];
    for (int i = 0; i < count; i++) {
        Shape next = shape_of(tensors[i]);
        shape = broadcast_pair(e, &shape, &next, widest, tensors[i]);
        if (next.rank > rank_of(widest)) widest = tensors[i];
    }
    return shape;
}

void check_stretches(Elab *e, const Val *tensor, const Shape *shape) {
    int missing = shape->rank - rank_of(tensor);
    if (missing < 0)
        fail(e, "cannot broadcast %v to %v, which has fewer axes", tensor,
             val_sizes(e, shape->sizes, shape->rank));
    for (int axis = 0; axis < rank_of(tensor); axis++) {
        const Index *size = size_of(tensor, axis), *wanted = shape->sizes[missing + axis];
        if (size == wanted || index_is(size, 1)) continue;
        e->left_a_broadcast = true;
        agree(e, size, wanted, ": cannot broadcast %v to %v", tensor,
              val_sizes(e, shape->sizes, shape->rank));
    }
}

Value *read_stretched(Elab *e, const Val *tensor, const Index *const *axes, int rank) {
    const Index *subscripts[MAX_RANK];
    int missing = rank - rank_of(tensor);
    for (int axis = 0; axis < rank_of(tensor); axis++)
        subscripts[axis] =
            index_is(size_of(tensor, axis), 1) ? index_const(e->algebra, 0) : axes[missing + axis];
    return ir_read(e->b, tensor->ir, subscripts);
}

const Val *with_shape(Elab *e, const Val *tensor, const Shape *shape) {
    bool is_same = rank_of(tensor) == shape->rank;
    for (int axis = 0; is_same && axis < shape->rank; axis++)
        is_same = size_of(tensor, axis) == shape->sizes[axis];
    if (is_same) return tensor;
    DeviceVar *device = rank_of(tensor) ? tensor->device : device_open(e);
    if (!rank_of(tensor)) device_use_scalar(e, tensor, device);
    device_run_on(e, device);
    Grid grid = ir_begin_grid(e->b, shape->rank, shape->sizes);
    Value *element = read_stretched(e, tensor, grid.axes, grid.rank);
    return val_tensor(e, ir_end_grid(e->b, &grid, element, COMBINE_STACK), device);
}

const Index *as_index(Elab *e, const Val *v, const char *what) {
    if (!is_integer(v)) {
        bool is_float = is_scalar(v) && dtype_is_float(dtype_of(v));
        fail(e, "%s must be an integer, but this is %v%s", what, v,
             is_float ? "\n`//` divides integers, and `i64(x)` converts" : "");
    }
    check_fits(e, v, DT_I64);
    return ir_to_index(e->b, ir_cast(e->b, v->ir, DT_I64));
}

const Index *checked_size(Elab *e, const Index *size, const char *what) {
    require(e, ir_nonnegative(e->b, size), "%s cannot be negative, but this is %i", what, size);
    return size_after_check(e, size);
}

const Index *size_after_check(Elab *e, const Index *size) {
    return index_is_const(size) && size->constant < 0 ? index_const(e->algebra, 0) : size;
}

const Index *element_count(Elab *e, const Shape *shape) {
    return index_product(e->algebra, shape->sizes, shape->rank);
}

static void check_constant(Elab *e, const Val *v, bool fits, const char *what, const char *kind) {
    if (!fits) fail(e, "%s must be %s, but this is %v", what, kind, v);
    if (!v->is_constant)
        fail(e,
             "%s must be known at compile time, but %v is not\na `var`, a typed parameter and the "
             "variable of a `range` loop are never constants",
             what, v);
}

int64_t constant_int(Elab *e, const Val *v, const char *what) {
    check_constant(e, v, is_integer(v), what, "an integer");
    check_fits(e, v, DT_I64);
    return constant_of(v).i;
}

bool constant_bool(Elab *e, const Val *v, const char *what) {
    check_constant(e, v, is_scalar(v) && dtype_of(v) == DT_BOOL, what, "true or false");
    return constant_of(v).i;
}

const char *constant_text(Elab *e, const Val *v, const char *what) {
    check_constant(e, v, v->kind == VAL_STRING, what, "a string");
    return v->text;
}

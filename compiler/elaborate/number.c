// Element types: promotion, conversion, and lists of numbers as tensors.
//
// A weak number is held as a bool, an i64 or an f64, or as a u64 if it is a literal above the range
// of i64. It is converted only when it meets a tensor, so it is rounded once.
#include <math.h>

#include "elaborate/internal.h"

typedef enum { CLASS_BOOL, CLASS_INTEGER, CLASS_FLOAT } NumberClass;

static NumberClass class_of(DType t) {
    return t == DT_BOOL ? CLASS_BOOL : dtype_is_float(t) ? CLASS_FLOAT : CLASS_INTEGER;
}

DType stored_dtype(Element element) {
    static const DType defaults[] = {DT_BOOL, DT_I64, DT_F32};
    return element.is_weak ? defaults[class_of(element.dtype)] : element.dtype;
}

// False for u64 with a signed type, which nothing holds.
static bool promote_dtypes(DType a, DType b, DType *out) {
    *out = dtype_bytes(a) >= dtype_bytes(b) ? a : b;
    if (class_of(a) != class_of(b)) {
        *out = class_of(a) > class_of(b) ? a : b;
    } else if (a != b && dtype_is_half(a) && dtype_is_half(b)) {
        *out = DT_F32;
    } else if (dtype_kind(a) != dtype_kind(b)) {
        DType with_sign = dtype_is_signed(a) ? a : b, without = dtype_is_signed(a) ? b : a;
        if (without == DT_U64) return false;
        if (dtype_bytes(with_sign) <= dtype_bytes(without))
            *out = without == DT_U8 ? DT_I16 : DT_I64;
    }
    return true;
}

Element promote(Elab *e, Element a, Element b) {
    if (a.is_weak && b.is_weak) return a.dtype >= b.dtype ? a : b;
    if (a.is_weak || b.is_weak) {
        Element weak = a.is_weak ? a : b, strong = a.is_weak ? b : a;
        if (class_of(weak.dtype) <= class_of(strong.dtype)) return strong;
        return (Element){stored_dtype(weak), false};
    }
    Element both = {0};
    if (!promote_dtypes(a.dtype, b.dtype, &both.dtype))
        fail(e, "no type holds both %s and %s\nconvert one of them, as in `i64(x)`",
             dtype_name(a.dtype), dtype_name(b.dtype));
    return both;
}

bool widens_to(Element from, DType to) {
    if (from.is_weak) return class_of(from.dtype) <= class_of(to);
    DType both;
    return promote_dtypes(from.dtype, to, &both) && both == to;
}

bool is_numeric(const Val *v) {
    if (v->kind != VAL_LIST) return v->kind == VAL_TENSOR;
    VEC_EACH (item, v->items)
        if (!is_numeric(item)) return false;
    return true;
}

static _Noreturn void fail_not_tensor(Elab *e, const Val *v) {
    const char *hint = "";
    if (v->kind == VAL_FILE) hint = "\nwrite `let x: f32[N] = load(path)`";
    if (v->kind == VAL_RANGE) hint = "\n`arange` makes a tensor";
    if (v->kind == VAL_TUPLE) hint = "\na list, in square brackets, converts to a tensor";
    fail(e, "expected a tensor or a number, but this is %v%s", v, hint);
}

Element element_of(Elab *e, const Val *v) {
    if (v->kind == VAL_TENSOR) return (Element){dtype_of(v), v->is_weak};
    if (v->kind == VAL_DTYPE) return (Element){v->dtype, false};
    if (v->kind != VAL_LIST) fail_not_tensor(e, v);
    // An empty list goes with anything.
    Element element = {DT_BOOL, true};
    VEC_EACH (item, v->items) {
        if (item->kind == VAL_DTYPE) fail_not_tensor(e, item);
        element = promote(e, element, element_of(e, item));
    }
    return element;
}

void check_fits(Elab *e, const Val *v, DType dtype) {
    if (!v->is_weak || !v->is_constant || dtype == DT_BOOL) return;
    DType from = dtype_of(v);
    Scalar number = constant_of(v), stored = td_element_convert(number, from, dtype);
    bool fits = true;
    if (dtype_is_float(dtype))
        fits = !isinf(stored.f) || (dtype_is_float(from) && isinf(number.f));
    else if (dtype_is_integer(from))
        fits = stored.i == number.i && (number.i >= 0 || (from == DT_U64) == (dtype == DT_U64));
    if (!fits) fail(e, "%n does not fit in %s", v, dtype_name(dtype));
}

Shape literal_shape(Elab *e, const Val *v) {
    Shape shape = {0};
    for (; v->kind == VAL_LIST; v = v->items.items[0]) {
        shape_push(e, &shape, index_const(e->algebra, v->items.count));
        if (!v->items.count) return shape;
    }
    if (v->kind != VAL_TENSOR) fail_not_tensor(e, v);
    for (int axis = 0; axis < rank_of(v); axis++) shape_push(e, &shape, size_of(v, axis));
    return shape;
}

// Checks that `v` has the sizes of `shape` from `axis` on, and says whether it is all constants.
static bool check_rows(Elab *e, const Val *v, const Shape *shape, int axis) {
    if (v->kind != VAL_LIST && v->kind != VAL_TENSOR) fail_not_tensor(e, v);
    if (v->kind == VAL_LIST ? axis == shape->rank : axis + rank_of(v) != shape->rank)
        fail(e, "the items of this list have different ranks, so it cannot be a tensor");
    const char *ragged = ": the items of a list must have one shape to be a tensor";
    if (v->kind == VAL_TENSOR) {
        for (int i = 0; i < rank_of(v); i++)
            agree(e, shape->sizes[axis + i], size_of(v, i), ragged);
        return v->is_constant;
    }
    const Index *length = index_const(e->algebra, v->items.count);
    if (index_is_const(shape->sizes[axis]) && shape->sizes[axis] != length)
        fail(e, "sizes differ: %i and %i%s", shape->sizes[axis], length, ragged);
    agree(e, shape->sizes[axis], length, ragged);
    bool is_constant = index_is_const(shape->sizes[axis]);
    VEC_EACH (item, v->items) is_constant &= check_rows(e, item, shape, axis + 1);
    return is_constant;
}

static const Val *table_of(Elab *e, const Val *list, const Shape *shape, DType dtype) {
    ValList numbers = tree_leaves(e, list);
    void *data = compiler_alloc(e->c, (size_t)(numbers.count + 1) * (size_t)dtype_bytes(dtype));
    for (int i = 0; i < numbers.count; i++) {
        const Val *number = numbers.items[i];
        check_fits(e, number, dtype);
        td_element_store(dtype, data, i,
                         td_element_convert(constant_of(number), dtype_of(number), dtype));
    }
    DeviceVar *device = device_open(e);
    device_run_on(e, device);
    return val_tensor(e, ir_table(e->b, ir_type(e->c, dtype, shape->rank, shape->sizes), data),
                      device);
}

static const Val *list_to_tensor(Elab *e, const Val *list, DType dtype) {
    Shape shape = literal_shape(e, list);
    if (check_rows(e, list, &shape, 0)) return table_of(e, list, &shape, dtype);
    Shape row = literal_shape(e, list->items.items[0]);
    ValList rows = {0};
    ValueList values = {0};
    VEC_EACH (item, list->items) {
        VEC_PUSH(e->c, rows, with_shape(e, convert(e, item, dtype), &row));
        VEC_PUSH(e->c, values, VEC_LAST(rows)->ir);
    }
    // Scalars make a new tensor, which goes where it is used.
    DeviceVar *device = row.rank ? device_of_operation(e, rows.items, rows.count) : device_open(e);
    for (int i = 0; !row.rank && i < rows.count; i++) device_use_scalar(e, rows.items[i], device);
    device_run_on(e, device);
    return val_tensor(e, ir_stack(e->b, values), device);
}

const Val *convert(Elab *e, const Val *v, DType dtype) {
    if (v->kind == VAL_LIST) return list_to_tensor(e, v, dtype);
    if (v->kind != VAL_TENSOR) fail_not_tensor(e, v);
    if (dtype_of(v) == dtype && !v->is_weak) return v;
    check_fits(e, v, dtype);
    device_run_on(e, v->device);
    Val *converted = val_holding(e, v, ir_convert(e->b, v->ir, dtype));
    Scalar number;
    converted->is_weak = false;
    converted->is_constant = v->is_constant && value_constant(converted->ir, &number);
    return converted;
}

static const Val *strengthen_leaf(Elab *e, const Val *leaf, void *data) {
    (void)data;
    return leaf->is_weak ? convert(e, leaf, stored_dtype(element_of(e, leaf))) : leaf;
}

const Val *strengthen(Elab *e, const Val *tree) { return tree_map(e, tree, strengthen_leaf, NULL); }

const Val *as_tensor(Elab *e, const Val *v) {
    if (v->kind == VAL_TENSOR) return v;
    if (v->kind != VAL_LIST) fail_not_tensor(e, v);
    bool is_empty = tree_leaves(e, v).count == 0;
    return convert(e, v, is_empty ? DT_F32 : stored_dtype(element_of(e, v)));
}

const Val *as_strong_tensor(Elab *e, const Val *v) { return strengthen(e, as_tensor(e, v)); }

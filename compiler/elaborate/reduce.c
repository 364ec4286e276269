// Reductions, scans and reshapes, and the positions of a mask, which is built from all three.
#include "elaborate/internal.h"

static bool is_position(Combine how) { return how == COMBINE_ARGMIN || how == COMBINE_ARGMAX; }
static bool compares(Combine how) {
    return is_position(how) || how == COMBINE_MIN || how == COMBINE_MAX;
}

static DType accumulator_dtype(Combine how, DType t) {
    if (dtype_is_half(t)) return DT_F32;
    return compares(how) || dtype_is_float(t) || t == DT_U64 ? t : DT_I64;
}

static Value *as_result(Elab *e, Combine how, Value *accumulated, DType t) {
    return dtype_is_half(t) && !is_position(how) ? ir_narrow(e->b, accumulated, t) : accumulated;
}

// Storing a tensor checks this too, but fusion may leave it unstored.
static void check_count(Elab *e, const Shape *shape) {
    if (shape->rank < 2 || e->kernel.device) return;
    Value *count = ir_float(e->b, DT_F64, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        count = ir_binary(e->b, OP_MUL, count,
                          ir_cast(e->b, ir_index(e->b, shape->sizes[axis]), DT_F64));
    require(e, ir_binary(e->b, OP_LT, count, ir_float(e->b, DT_F64, 0x1p63)),
            "the number of elements here overflows 64 bits");
}

const Val *reshape(Elab *e, const Val *x, const Shape *shape) {
    Algebra *a = e->algebra;
    Shape from = shape_of(x);
    // Axes that are alike at either end map straight across, and only those between are flattened.
    int front = 0, back = 0, shared = from.rank < shape->rank ? from.rank : shape->rank;
    while (front < shared && from.sizes[front] == shape->sizes[front]) front++;
    if (front == from.rank && front == shape->rank) return x;
    while (front + back < shared &&
           from.sizes[from.rank - 1 - back] == shape->sizes[shape->rank - 1 - back])
        back++;
    device_run_on(e, NULL);
    check_count(e, &from);
    check_count(e, shape);
    DeviceVar *device = device_of_operation(e, &x, 1);
    Grid grid = ir_begin_grid(e->b, shape->rank, shape->sizes);
    const Index *subscripts[MAX_RANK];
    for (int i = 0; i < front; i++) subscripts[i] = grid.axes[i];
    for (int i = 1; i <= back; i++) subscripts[from.rank - i] = grid.axes[grid.rank - i];
    const Index *flat =
        index_flatten(a, grid.axes + front, shape->sizes + front, shape->rank - front - back);
    index_unflatten(a, flat, from.sizes + front, from.rank - front - back, subscripts + front);
    Value *element = ir_read(e->b, x->ir, subscripts);
    return val_tensor(e, ir_end_grid(e->b, &grid, element, COMBINE_STACK), device);
}

static const Val *flattened(Elab *e, const Val *x) {
    Shape shape = shape_of(x);
    return reshape(e, x, &(Shape){1, {element_count(e, &shape)}});
}

// An extreme of nothing is an error, unless there is no result to compute.
void check_not_empty(Elab *e, Combine how, const Val *x, unsigned axes) {
    Value *no_result = ir_bool(e->b, false), *has_steps = ir_bool(e->b, true);
    for (int axis = 0; axis < rank_of(x); axis++) {
        Value *is_filled = ir_nonnegative(e->b, index_offset(e->algebra, size_of(x, axis), -1));
        if (axes >> axis & 1)
            has_steps = ir_binary(e->b, OP_AND, has_steps, is_filled);
        else
            no_result = ir_binary(e->b, OP_OR, no_result, ir_unary(e->b, OP_NOT, is_filled));
    }
    require(e, ir_binary(e->b, OP_OR, has_steps, no_result),
            "cannot take the %s of an empty axis of %v",
            how == COMBINE_MIN || how == COMBINE_ARGMIN ? "minimum" : "maximum", x);
}

static const Val *reduce_away(Elab *e, Combine how, const Val *x, unsigned axes) {
    Shape kept = {0}, reduced = {0};
    for (int axis = 0; axis < rank_of(x); axis++)
        shape_push(e, axes >> axis & 1 ? &reduced : &kept, size_of(x, axis));
    DeviceVar *device = device_of_operation(e, &x, 1);
    Grid outer = ir_begin_grid(e->b, kept.rank, kept.sizes);
    Grid inner = ir_begin_grid(e->b, reduced.rank, reduced.sizes);
    const Index *subscripts[MAX_RANK];
    for (int axis = 0, o = 0, i = 0; axis < rank_of(x); axis++)
        subscripts[axis] = axes >> axis & 1 ? inner.axes[i++] : outer.axes[o++];
    Value *element =
        ir_cast(e->b, ir_read(e->b, x->ir, subscripts), accumulator_dtype(how, dtype_of(x)));
    Value *total = as_result(e, how, ir_end_grid(e->b, &inner, element, how), dtype_of(x));
    return val_tensor(e, ir_end_grid(e->b, &outer, total, COMBINE_STACK), device);
}

const Val *wrapping_sum(Elab *e, const Val *x) {
    Shape shape = shape_of(x);
    DeviceVar *device = device_of_operation(e, &x, 1);
    Grid terms = ir_begin_grid(e->b, shape.rank, shape.sizes);
    return val_tensor(e, ir_end_grid(e->b, &terms, ir_read(e->b, x->ir, terms.axes), COMBINE_SUM),
                      device);
}

// Kept axes are a view of the plain reduction, so that the two can share one nest.
const Val *reduce_axes(Elab *e, Combine how, const Val *x, unsigned axes, bool keep) {
    bool is_flat = is_position(how) && __builtin_popcount(axes) != 1;
    const Val *plain =
        is_flat ? reduce_away(e, how, flattened(e, x), 1) : reduce_away(e, how, x, axes);
    if (!keep) return plain;
    Shape shape = shape_of(x);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1) shape.sizes[axis] = index_const(e->algebra, 1);
    Grid grid = ir_begin_grid(e->b, shape.rank, shape.sizes);
    const Index *subscripts[MAX_RANK];
    for (int axis = 0, used = 0; axis < shape.rank; axis++)
        if (!(axes >> axis & 1)) subscripts[used++] = grid.axes[axis];
    Value *element = ir_read(e->b, plain->ir, subscripts);
    return val_tensor(e, ir_end_grid(e->b, &grid, element, COMBINE_STACK), plain->device);
}

// The subscripts of the other axes, with `along` put in at `axis`.
static void insert_axis(const Grid *others, int axis, const Index *along,
                        const Index **subscripts) {
    for (int i = 0; i <= others->rank; i++)
        subscripts[i] = i == axis ? along : others->axes[i - (i > axis)];
}

const Val *scan_axis(Elab *e, Combine how, const Val *x, int axis) {
    int rank = rank_of(x);
    Shape others = {0};
    for (int i = 0; i < rank; i++)
        if (i != axis) shape_push(e, &others, size_of(x, i));
    DeviceVar *device = device_of_operation(e, &x, 1);
    Grid outer = ir_begin_grid(e->b, others.rank, others.sizes);
    Grid along = ir_begin_grid(e->b, 1, x->ir->type.sizes + axis);
    const Index *subscripts[MAX_RANK];
    insert_axis(&outer, axis, along.axes[0], subscripts);
    Value *element =
        ir_cast(e->b, ir_read(e->b, x->ir, subscripts), accumulator_dtype(how, dtype_of(x)));
    Value *rows = ir_end_grid(e->b, &outer, ir_end_grid(e->b, &along, element, how), COMBINE_STACK);
    if (axis == rank - 1 && !dtype_is_half(dtype_of(x))) return val_tensor(e, rows, device);
    // The scanned axis came out last: put it back.
    Grid grid = ir_begin_grid(e->b, rank, x->ir->type.sizes);
    for (int i = 0; i < rank; i++)
        subscripts[i] = grid.axes[i == rank - 1 ? axis : i + (i >= axis)];
    element = as_result(e, how, ir_read(e->b, rows, subscripts), dtype_of(x));
    return val_tensor(e, ir_end_grid(e->b, &grid, element, COMBINE_STACK), device);
}

// The row-major positions of the true elements. transform/compact_masks.c knows this very form.
static Value *flat_positions(Elab *e, const Val *mask) {
    Builder *b = e->b;
    const Val *flat = flattened(e, mask);
    const Val *total = reduce_axes(e, COMBINE_SUM, flat, ~0U, false);
    if (!total->ir->low) total->ir->low = index_const(e->algebra, 0);
    const Index *count = ir_to_index(b, total->ir);
    Value *ranks = scan_axis(e, COMBINE_CUMSUM, flat, 0)->ir;
    Instr *update = ir_begin_update(b, ir_zeros(b, (Type){DT_I64, 1, &count}));
    Grid grid = ir_begin_grid(b, 1, flat->ir->type.sizes);
    Instr *chosen = ir_begin_if(b, ir_read(b, flat->ir, grid.axes));
    const Index *slot = index_offset(e->algebra, ir_to_index(b, ir_read(b, ranks, grid.axes)), -1);
    ir_write(b, update, &slot, ir_index(b, grid.axes[0]), false)->is_distinct = true;
    ir_end_if(b, chosen, (ValueList){0}, (ValueList){0});
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

ValList mask_positions(Elab *e, const Val *mask) {
    Shape shape = shape_of(mask);
    Value *flat = flat_positions(e, mask);
    ValList positions = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        const Index *subscripts[MAX_RANK];
        Grid grid = ir_begin_grid(e->b, 1, flat->type.sizes);
        index_unflatten(e->algebra, index_var(e->algebra, ir_read(e->b, flat, grid.axes)),
                        shape.sizes, shape.rank, subscripts);
        Value *along = ir_end_grid(e->b, &grid, ir_index(e->b, subscripts[axis]), COMBINE_STACK);
        VEC_PUSH(e->c, positions, val_tensor(e, along, mask->device));
    }
    return positions;
}

// Subscripts, with NumPy's layout and without its wrapping and clamping. They are first turned into
// a Selection, with the checks that do not depend on the element; reading or writing it is one
// grid.
#include "elaborate/subscript.h"

#include "ir/overflow.h"

static bool is_negation(const Expr *expr) {
    return expr && expr->kind == EXPR_UNARY && expr->op == OPERATOR_NEG;
}

// A negation is computed in i64, since in an unsigned or narrow type it would wrap.
const Val *eval_position(Elab *e, const Expr *item) {
    if (!is_negation(item)) return eval(e, item);
    const Val *distance = eval(e, item->base);
    Span before = point_at(e, item->at);
    if (distance->kind == VAL_TENSOR && !distance->is_weak && dtype_is_integer(dtype_of(distance)))
        distance = convert(e, distance, DT_I64);
    const Val *position = labelled(e, apply_unary(e, OPERATOR_NEG, distance), item);
    e->b->at = before;
    return position;
}

static const char *axis_words(Elab *e, const Val *base, int axis) {
    const char *name = user_words(e, base);
    name = name ? words(e, "`%s`", name) : is_tree(base) ? "the list" : "the tensor";
    return is_tree(base) || rank_of(base) == 1 ? name : words(e, "axis %d of %s", axis, name);
}

// A proof that a position is not negative takes it that nothing wraps, as `4 * maximum(n, 0)` may.
// That is safe if it is also proved to be in range.
static void require_no_wrap(Elab *e, const Val *base, int axis, const Index *size,
                            const Index *position) {
    Algebra *a = e->algebra;
    bool is_one_term = position->term_count == 1 && position->terms->degree == 1 &&
                       position->terms->coefficient == 1 && position->constant <= 0;
    if (index_is_bounded(position) || is_one_term || !ir_proves(e->b, position) ||
        ir_proves(e->b, index_sub(a, size, position)))
        return;
    ValueList conditions = ir_data_is_modest(e->b, position);
    VEC_EACH (condition, conditions)
        require(e, condition, "an index is far out of range for %s, whose size is %i",
                axis_words(e, base, axis), size);
}

// `index` is as the user wrote it, and the result counts from the front.
static const Index *checked_index(Elab *e, const Val *base, int axis, const Index *size,
                                  const Index *index, bool from_end) {
    const Index *position = from_end ? index_add(e->algebra, size, index) : index;
    const Index *room = index_offset(e->algebra, index_sub(e->algebra, size, position), -1);
    const Index *bounds[] = {position, room};
    for (int i = 0; i < COUNT_OF(bounds); i++) {
        if (ir_proves(e->b, bounds[i])) continue;
        const char *hint = "";
        if (!i && !from_end) hint = "\nonly an index written with a minus sign counts from the end";
        if (i && from_end)
            hint =
                "\nan index written with a minus sign counts from the end, so it must be negative";
        require(e, ir_nonnegative(e->b, bounds[i]),
                "index %i is out of range for %s, whose size is %i%s", index,
                axis_words(e, base, axis), size, hint);
    }
    require_no_wrap(e, base, axis, size, position);
    return position;
}

typedef struct {
    const Index *start, *length;
    int64_t step;
} Slice;

// In i64, so that `s:s + 2` has a known length for an i32 too. If it wrapped it would be an error.
static const Index *without_wrapping(Elab *e, const Index *bound) {
    const Value *wide = index_as_var(bound);
    const Value *sum = wide && value_def(wide, IR_CAST) ? wide->def->operands.items[0] : NULL;
    if (!sum || sum->type.dtype != DT_I32 || !(value_op(sum, OP_ADD) || value_op(sum, OP_SUB)))
        return bound;
    const Index *terms[2];
    for (int i = 0; i < 2; i++)
        terms[i] = ir_to_index(e->b, ir_cast(e->b, sum->def->operands.items[i], DT_I64));
    if (!index_is_const(terms[0]) && !index_is_const(terms[1])) return bound;
    return (value_op(sum, OP_ADD) ? index_add : index_sub)(e->algebra, terms[0], terms[1]);
}

static const Index *slice_bound(Elab *e, const Expr *bound, const Index *size) {
    const Val *value = bound ? eval_position(e, bound) : &none_val;
    if (value->kind == VAL_NONE) return NULL;
    const Index *index = without_wrapping(e, as_index(e, value, "a slice's bound"));
    return is_negation(bound) ? index_add(e->algebra, size, index) : index;
}

static int64_t slice_step(Elab *e, const Expr *step) {
    int64_t n = step ? constant_int(e, eval(e, step), "a slice's step") : 1;
    if (n == 0 || n == INT64_MIN)
        fail(e, "a slice's step cannot be %i", index_const(e->algebra, n));
    return n;
}

typedef struct {
    Builder *b;
    const Index *start;
} Respelling;

static const Index *as_in_start(void *data, Value *value) {
    const Respelling *r = data;
    return value_def(value, IR_OP) && !index_mentions(r->start, value) ? ir_to_index(r->b, value)
                                                                       : NULL;
}

// The algebra sees through `s = n % 8` where it stands alone, but takes it whole in `s + 2`.
static const Index *spelled_alike(Elab *e, const Index *start, const Index *stop) {
    if (!start || !stop) return stop;
    const Index *other = index_rewrite(e->algebra, stop, as_in_start, &(Respelling){e->b, start});
    return index_sub(e->algebra, other, start)->value_count <
                   index_sub(e->algebra, stop, start)->value_count
               ? other
               : stop;
}

static Slice checked_slice(Elab *e, const Val *base, int axis, const Index *size,
                           const Expr *slice) {
    Algebra *a = e->algebra;
    const Index *start = slice_bound(e, slice->start, size);
    const Index *stop = spelled_alike(e, start, slice_bound(e, slice->stop, size));
    start = spelled_alike(e, stop, start);
    int64_t step = slice_step(e, slice->step);
    bool forward = step > 0;
    const Index *zero = index_const(a, 0), *top = forward ? size : index_offset(a, size, -1);
    const Index *from = start ? start : forward ? zero : top;
    const Index *to = stop ? stop : forward ? size : zero;
    const Index *low = forward ? from : to, *high = forward ? to : from;
    const Index *bounds[] = {low, index_sub(a, top, high), index_sub(a, high, low),
                             index_sub(a, top, low)};
    // The last follows from the others, unless `high` is so far below 0 that they wrap.
    bool may_wrap = !index_is_const(high) && !ir_proves(e->b, high);
    for (int i = 0; (start || stop) && i < COUNT_OF(bounds) - !may_wrap; i++) {
        if (ir_proves(e->b, bounds[i])) continue;
        require(e, ir_nonnegative(e->b, bounds[i]),
                "the slice %i:%i is out of range for %s, whose size is %i\n%s", from, to,
                axis_words(e, base, axis), size,
                forward ? "bounds are never clamped: a slice needs 0 <= start <= stop <= size"
                        : "a backward slice needs size > start >= stop >= 0");
    }
    require_no_wrap(e, base, axis, size, low);
    require_no_wrap(e, base, axis, size, high);
    const Index *span = index_offset(a, bounds[2], !forward && !stop);
    return (Slice){from, size_after_check(e, index_ceil_div(a, span, forward ? step : -step)),
                   step};
}

static void add_slice(Elab *e, Selection *s, int axis, Slice slice) {
    s->axes[axis] =
        (AxisSelection){.start = slice.start, .step = slice.step, .result_axis = s->shape.rank};
    shape_push(e, &s->shape, slice.length);
}

static void add_whole_axis(Elab *e, Selection *s, int axis) {
    add_slice(e, s, axis, (Slice){index_const(e->algebra, 0), size_of(s->base, axis), 1});
}

static void add_positions(Elab *e, Selection *s, int axis, const Val *value, bool from_end,
                          bool is_checked) {
    AxisSelection *selected = &s->axes[axis];
    *selected = (AxisSelection){.from_end = from_end, .is_checked = is_checked};
    if (value->kind == VAL_TENSOR && rank_of(value) > 0 && dtype_is_integer(dtype_of(value))) {
        selected->positions = value;
        return;
    }
    selected->start = as_index(e, value, "a subscript");
    if (is_checked)
        selected->start =
            checked_index(e, s->base, axis, size_of(s->base, axis), selected->start, from_end);
}

static bool is_mask(const Val *v) {
    return v->kind == VAL_TENSOR && dtype_of(v) == DT_BOOL && rank_of(v) > 0;
}

static void add_mask(Elab *e, Selection *s, int axis, const Val *mask) {
    for (int i = 0; i < rank_of(mask); i++)
        agree(e, size_of(mask, i), size_of(s->base, axis + i), ": the mask %v does not fit %v",
              mask, s->base);
    device_of_operation(e, (const Val *[]){s->base, mask}, 2);
    ValList along_axes = mask_positions(e, mask);
    VEC_EACH (positions, along_axes) {
        add_positions(e, s, axis, positions, false, false);
        s->axes[axis++].is_masked = true;
    }
}

// Makes room in the result for the axes of the integer tensors.
static void insert_gather(Elab *e, Selection *s, int result_axis) {
    const Val *tensors[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < rank_of(s->base); axis++)
        if (s->axes[axis].positions) tensors[count++] = s->axes[axis].positions;
    if (!count) return;
    Shape gathered = broadcast_shapes(e, tensors, count), rest = s->shape;
    s->gather_axis = s->shape.rank = result_axis;
    s->gather_rank = gathered.rank;
    for (int i = 0; i < gathered.rank; i++) shape_push(e, &s->shape, gathered.sizes[i]);
    for (int i = result_axis; i < rest.rank; i++) shape_push(e, &s->shape, rest.sizes[i]);
    for (int axis = 0; axis < rank_of(s->base); axis++)
        if (s->axes[axis].result_axis >= result_axis) s->axes[axis].result_axis += gathered.rank;
}

static void check_subscript_count(Elab *e, const Val *tensor, int count) {
    if (count > rank_of(tensor))
        fail(e, "too many subscripts: %d for %v, whose rank is %d", count, tensor, rank_of(tensor));
}

static const Val *as_subscript(Elab *e, const Val *value) {
    if (value->kind != VAL_LIST) return value;
    return value->items.count ? as_tensor(e, value) : convert(e, value, DT_I64);
}

// Fills `values`, and says how many axes the items take.
static int eval_items(Elab *e, ExprList items, const Val *const *known, const Val **values) {
    int used = 0;
    for (int i = 0; i < items.count; i++) {
        const Expr *item = items.items[i];
        used += item->kind == EXPR_SLICE;
        if (!is_value_item(item)) continue;
        values[i] = as_subscript(e, known ? known[i] : eval_position(e, item));
        used += is_mask(values[i]) ? rank_of(values[i]) : values[i]->kind != VAL_NONE;
    }
    return used;
}

Selection *select_part(Elab *e, const Val *tensor, ExprList items, const Val *const *known) {
    const Val **values = NEW_ARRAY(e->c, const Val *, items.count);
    int used = eval_items(e, items, known, values);
    check_subscript_count(e, tensor, used);
    Selection *s = NEW(e->c, Selection);
    s->base = tensor;
    int axis = 0, gather_axis = 0, last_picked = -1;
    for (int i = 0; i < items.count; i++) {
        const Expr *item = items.items[i];
        if (item->kind == EXPR_ELLIPSIS) {
            for (int n = rank_of(tensor) - used; n > 0; n--) add_whole_axis(e, s, axis++);
        } else if (item->kind == EXPR_SLICE) {
            add_slice(e, s, axis, checked_slice(e, tensor, axis, size_of(tensor, axis), item));
            axis++;
        } else if (values[i]->kind == VAL_NONE) {
            shape_push(e, &s->shape, index_const(e->algebra, 1));
        } else {
            // NumPy's rule: the gathered axes stay in place if they are adjacent, else come first.
            gather_axis = last_picked < 0 ? s->shape.rank : last_picked == i - 1 ? gather_axis : 0;
            last_picked = i;
            if (is_mask(values[i]))
                add_mask(e, s, axis, values[i]);
            else
                add_positions(e, s, axis, values[i], is_negation(item), true);
            axis += is_mask(values[i]) ? rank_of(values[i]) : 1;
        }
    }
    while (axis < rank_of(tensor)) add_whole_axis(e, s, axis++);
    insert_gather(e, s, gather_axis);
    return s;
}

Selection *select_leading(Elab *e, const Val *tensor, ValList subscripts, bool is_checked) {
    check_subscript_count(e, tensor, subscripts.count);
    Selection *s = NEW(e->c, Selection);
    s->base = tensor;
    for (int axis = 0; axis < rank_of(tensor); axis++) {
        if (axis < subscripts.count)
            add_positions(e, s, axis, subscripts.items[axis], false, is_checked);
        else
            add_whole_axis(e, s, axis);
    }
    insert_gather(e, s, 0);
    return s;
}

static const Index *subscript_at(Elab *e, const Selection *s, int axis, const Grid *grid) {
    const AxisSelection *selected = &s->axes[axis];
    if (selected->step) {
        const Index *along = grid->axes[selected->result_axis];
        return index_add(e->algebra, selected->start,
                         index_scale(e->algebra, along, selected->step));
    }
    if (!selected->positions) return selected->start;
    Value *read =
        read_stretched(e, selected->positions, grid->axes + s->gather_axis, s->gather_rank);
    const Index *index = ir_to_index(e->b, ir_cast(e->b, read, DT_I64));
    if (!selected->is_checked) return index;
    return checked_index(e, s->base, axis, size_of(s->base, axis), index, selected->from_end);
}

static DeviceVar *selection_device(Elab *e, const Selection *s, const Val *tensor,
                                   const Val *value) {
    const Val *operands[MAX_RANK + 2] = {tensor};
    int count = 1;
    bool is_one_element = !value && s->shape.rank == 0;
    for (int axis = 0; axis < rank_of(tensor); axis++) {
        if (s->axes[axis].positions) operands[count++] = s->axes[axis].positions;
        is_one_element = is_one_element && index_is_const(s->axes[axis].start);
    }
    // Even inside a kernel this is a scalar like any other, which may come from the CPU.
    if (is_one_element) {
        device_run_on(e, tensor->device);
        return tensor->device;
    }
    if (value) operands[count++] = value;
    return device_of_operation(e, operands, count);
}

static bool selects_all(const Selection *s) {
    for (int axis = 0; axis < rank_of(s->base); axis++)
        if (s->axes[axis].step != 1 || s->shape.sizes[axis] != size_of(s->base, axis)) return false;
    return s->shape.rank == rank_of(s->base);
}

const Val *read_selection(Elab *e, const Selection *s, const Val *tensor) {
    if (selects_all(s)) return tensor;
    tensor = strengthen(e, tensor);
    DeviceVar *device = selection_device(e, s, tensor, NULL);
    Grid grid = ir_begin_grid(e->b, s->shape.rank, s->shape.sizes);
    const Index *subscripts[MAX_RANK];
    for (int axis = 0; axis < rank_of(tensor); axis++)
        subscripts[axis] = subscript_at(e, s, axis, &grid);
    Value *element = ir_read(e->b, tensor->ir, subscripts);
    return val_tensor(e, ir_end_grid(e->b, &grid, element, COMBINE_STACK), device);
}

// As in NumPy, a value may have more axes than its place, if those in front have the size 1.
static const Val *without_leading_ones(Elab *e, const Val *value, int rank) {
    Shape shape = {0};
    for (int axis = 0; axis < rank_of(value); axis++)
        if (shape.rank || rank_of(value) - axis <= rank || !index_is(size_of(value, axis), 1))
            shape_push(e, &shape, size_of(value, axis));
    return reshape(e, value, &shape);
}

// A mask names each element once, unless it is broadcast against other positions.
static bool selects_through_masks(const Selection *s) {
    for (int axis = 0; axis < rank_of(s->base); axis++)
        if (s->axes[axis].positions && !s->axes[axis].is_masked) return false;
    return s->gather_rank > 0;
}

const Val *write_selection(Elab *e, const Selection *s, const Val *tensor, const Val *value,
                           bool add) {
    value = without_leading_ones(e, value, s->shape.rank);
    check_stretches(e, value, &s->shape);
    selection_device(e, s, s->base, value);
    const Index *subscripts[MAX_RANK];
    if (rank_of(tensor) == 0) {
        for (int axis = 0; axis < rank_of(value); axis++)
            subscripts[axis] = index_const(e->algebra, 0);
        return val_holding(e, tensor, ir_read(e->b, value->ir, subscripts));
    }
    Instr *update = ir_begin_update(e->b, tensor->ir);
    Grid grid = ir_begin_grid(e->b, s->shape.rank, s->shape.sizes);
    for (int axis = 0; axis < rank_of(tensor); axis++)
        subscripts[axis] = subscript_at(e, s, axis, &grid);
    ir_write(e->b, update, subscripts, read_stretched(e, value, grid.axes, grid.rank), add)
        ->is_distinct = selects_through_masks(s);
    ir_end_grid(e->b, &grid, NULL, COMBINE_STACK);
    return val_holding(e, tensor, ir_end_update(e->b, update));
}

// The lowest and highest positions that are selected along an axis.
static void axis_range(Elab *e, const Selection *s, int axis, const Index *range[2]) {
    const AxisSelection *selected = &s->axes[axis];
    range[0] = range[1] = selected->start;
    if (!selected->step) return;
    const Index *steps = index_offset(e->algebra, s->shape.sizes[selected->result_axis], -1);
    range[selected->step > 0] =
        index_add(e->algebra, selected->start, index_scale(e->algebra, steps, selected->step));
}

Value *selections_are_apart(Elab *e, const Selection *a, const Selection *b) {
    Algebra *algebra = e->algebra;
    Value *apart = ir_bool(e->b, false);
    for (int axis = 0; axis < rank_of(a->base); axis++) {
        if (a->axes[axis].positions || b->axes[axis].positions) continue;
        const Index *x[2], *y[2];
        axis_range(e, a, axis, x);
        axis_range(e, b, axis, y);
        IndexList gaps = {0};
        VEC_PUSH(e->c, gaps, index_sub(algebra, y[0], x[1]));
        VEC_PUSH(e->c, gaps, index_sub(algebra, x[0], y[1]));
        int64_t step = a->axes[axis].step;
        if (step > 1 && step == b->axes[axis].step)
            VEC_PUSH(
                e->c, gaps,
                index_mod(algebra, index_sub(algebra, x[0], y[0]), index_const(algebra, step)));
        VEC_EACH (gap, gaps)
            apart =
                ir_binary(e->b, OP_OR, apart, ir_nonnegative(e->b, index_offset(algebra, gap, -1)));
    }
    return apart;
}

static bool holds_tensors(const Val *list) {
    VEC_EACH (item, list->items)
        if (item->kind == VAL_TENSOR && rank_of(item) > 0) return true;
    return false;
}

// Reading such a list as one tensor would fail, or would quietly change an item's dtype.
static bool holds_unlike_tensors(const Val *list) {
    if (!holds_tensors(list)) return false;
    const Val *first = NULL;
    VEC_EACH (item, list->items) {
        if (item->kind != VAL_TENSOR) continue;
        if (!first) first = item;
        if (dtype_of(item) != dtype_of(first) || rank_of(item) != rank_of(first)) return true;
        for (int axis = 0; axis < rank_of(item); axis++)
            if (size_of(item, axis) != size_of(first, axis)) return true;
    }
    return false;
}

int item_position(Elab *e, const Val *tree, const Expr *item, const Val *value) {
    if (is_integer(value) && !value->is_constant)
        fail(e, "the position in %v must be known at compile time\n%s", tree,
             is_numeric(tree) && !holds_tensors(tree)
                 ? "`tensor(list)` makes a tensor, which takes any subscript"
                 : "`for (i, item) in enumerate(items)` is unrolled, and gives a constant `i`");
    int64_t index = constant_int(e, value, "a position"), count = tree->items.count;
    if (is_negation(item) ? index < -count || index >= 0 : index < 0 || index >= count)
        fail(e, "index %n is out of range for %v, whose length is %d%s", value, tree, (int)count,
             index < 0 && index >= -count
                 ? "\nonly an index written with a minus sign counts from the end"
                 : "");
    return (int)(index < 0 ? index + count : index);
}

static const Val *slice_tree(Elab *e, const Val *tree, const Expr *item) {
    Slice slice = checked_slice(e, tree, 0, index_const(e->algebra, tree->items.count), item);
    if (!index_is_const(slice.start) || !index_is_const(slice.length))
        fail(e, "a slice of %v needs bounds that are known at compile time", tree);
    ValList items = {0};
    for (int64_t i = 0; i < slice.length->constant; i++) {
        int64_t position = slice.start->constant + i * slice.step;
        if (position < 0 || position >= tree->items.count)
            fail(e, "this slice is out of range for %v", tree);
        VEC_PUSH(e->c, items, tree->items.items[position]);
    }
    return val_tree(e, tree->kind == VAL_LIST ? VAL_LIST : VAL_TUPLE, NULL, items);
}

const Val *eval_subscript(Elab *e, const Expr *expr) {
    const Val *base = eval(e, expr->base), *first = NULL;
    const Expr *item = expr->items.items[0];
    if (is_tree(base) && expr->items.count == 1 && item->kind != EXPR_ELLIPSIS) {
        if (item->kind == EXPR_SLICE) return slice_tree(e, base, item);
        first = eval_position(e, item);
        if (first->is_constant || !is_numeric(base) || holds_unlike_tensors(base))
            return base->items.items[item_position(e, base, item, first)];
    }
    if (!is_numeric(base))
        fail(e, "%v cannot take %s", base, is_tree(base) ? "these subscripts" : "a subscript");
    base = labelled(e, as_tensor(e, base), expr->base);
    return read_selection(e, select_part(e, base, expr->items, first ? &first : NULL), base);
}

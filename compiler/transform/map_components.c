// Setting one component of every row, as `y[:, 0] = a` or `y[::2] = a` does, is a pass over all of
// the tensor's memory. Here it becomes a map that makes the whole tensor, so that a run of such
// assignments fuses into one pass, which stores whole vectors.
#include "transform/passes.h"

#include "ir/box.h"
#include "ir/nest.h"

enum { MOST_IN_ITEM = 16, FEWEST_ELEMENTS = 1 << 14 };

// Along one axis, the write takes `count` places from `first` on, in each `period`.
typedef struct {
    const Instr *nest; // That moves it along the axis, or NULL.
    bool repeats;      // The nest steps from period to period, and not within the only one.
    int64_t period, first, count;
    const int64_t *list; // If set, those places are instead as a constant list names them.
} Places;

typedef struct {
    Box box;
    Places places[MAX_RANK];
} Assignment;

static bool find_places(Algebra *a, const Index *subscript, const Index *size, Places *p) {
    const Index *stride =
        p->nest ? index_stride(a, subscript, nest_axis(p->nest)) : index_const(a, 1);
    const Index *steps = p->nest ? nest_extent(p->nest) : stride;
    const Index *first =
        p->nest ? index_substitute(a, subscript, nest_axis(p->nest), index_const(a, 0)) : subscript;
    if (!stride || !index_is_const(stride) || stride->constant < 1 || !index_is_const(first))
        return false;
    p->repeats = p->nest && index_mul(a, stride, steps) == size;
    p->period = p->repeats ? stride->constant : size->constant;
    p->first = first->constant;
    p->count = p->repeats ? 1 : steps->constant;
    return (p->repeats || (index_is_const(size) && index_is_const(steps) && index_is(stride, 1))) &&
           p->first >= 0 && p->count > 0 && p->first + p->count <= p->period;
}

static bool find_listed(const Index *subscript, const Index *size, Places *p) {
    const Value *entry = index_as_var(subscript);
    const Instr *read = entry ? value_def(entry, IR_READ) : NULL;
    const Instr *list = read ? value_def(read->operands.items[0], IR_TABLE) : NULL;
    if (!list || read->indices.count != 1 ||
        index_as_var(read->indices.items[0]) != nest_axis(p->nest) || !index_is_const(size) ||
        !index_is_const(nest_extent(p->nest)) || nest_steps(p->nest) > MOST_IN_ITEM)
        return false;
    *p = (Places){p->nest, .period = size->constant, .count = nest_extent(p->nest)->constant,
                  .list = list->data};
    return true;
}

static bool find_assignment(Algebra *a, const Instr *update, Assignment *x) {
    if (update->kind != IR_UPDATE || update->traits & ~MAY_MISBEHAVE || !box_find(update, &x->box))
        return false;
    Type type = update->results.items[0]->type;
    if (x->box.write->flag || !type.rank || 2 * type.rank > MAX_RANK) return false;
    int64_t item = 1;
    int next = 0;
    for (int axis = 0; axis < type.rank; axis++) {
        const Index *subscript = x->box.write->indices.items[axis];
        Places *p = &x->places[axis];
        *p = (Places){.nest = next < x->box.count ? x->box.nests[next] : NULL};
        if (!(axis == type.rank - 1 && p->nest && find_listed(subscript, type.sizes[axis], p))) {
            if (p->nest && !index_mentions(subscript, nest_axis(p->nest))) p->nest = NULL;
            if (!find_places(a, subscript, type.sizes[axis], p)) return false;
        }
        if (p->period > MOST_IN_ITEM / item) return false;
        next += p->nest != NULL;
        item *= p->period;
    }
    const Places *last = &x->places[type.rank - 1];
    return next == x->box.count && (last->list || last->count < last->period) &&
           box_is_light(&x->box);
}

// In place it would need no new tensor, unless that is new anyway.
static bool sets_components(const void *function, const Instr *update) {
    const Function *f = function;
    if (!update || outermost_nest(update) || !find_assignment(f->algebra, update, &(Assignment){0}))
        return false;
    const Value *base = update->operands.items[0];
    if (instr_work_is_known(update) && type_elements(base->type) < FEWEST_ELEMENTS) return false;
    return function_borrows(f, base) ||
           (base->block == update->parent &&
            (value_def(base, IR_NEST) || sets_components(f, base->def)));
}

// The new tensor, with each period along an axis of its own.
typedef struct {
    Grid grid;
    const Index *at[MAX_RANK]; // In the base.
    // What must hold for an element to be written. The second leaves the written value to the row.
    Value *is_in_reach, *is_chosen;
} Periods;

static const Index *open_axis(Builder *b, Grid *grid, const Index *size) {
    return ir_grid_add(grid, b->algebra, ir_begin_nest(b, size, NULL));
}

static Value *is_among(Builder *b, const Index *place, const Places *p) {
    Algebra *a = b->algebra;
    const Index *room = index_sub(a, index_const(a, p->first + p->count - 1), place);
    return ir_binary(b, OP_AND, ir_nonnegative(b, index_offset(a, place, -p->first)),
                     ir_nonnegative(b, room));
}

static Periods open_periods(Rewriter *r, const Assignment *x, int rank) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Periods periods = {.is_in_reach = ir_bool(b, true), .is_chosen = ir_bool(b, true)};
    for (int axis = 0; axis < rank; axis++) {
        const Places *p = &x->places[axis];
        const Index *zero = index_const(a, 0);
        const Index *step =
            p->repeats ? open_axis(b, &periods.grid, rewrite_index(r, nest_extent(p->nest))) : zero;
        const Index *place = p->repeats && p->period == 1
                                 ? zero
                                 : open_axis(b, &periods.grid, index_const(a, p->period));
        periods.at[axis] = index_add(a, index_scale(a, step, p->period), place);
        if (p->list) break;
        if (p->nest) {
            rewrite_bind_axis(r, p->nest, p->repeats ? step : index_offset(a, place, -p->first));
            periods.is_in_reach = ir_binary(b, OP_AND, periods.is_in_reach, periods.is_chosen);
            periods.is_chosen = ir_bool(b, true);
        }
        Value **condition = p->nest && !p->repeats ? &periods.is_in_reach : &periods.is_chosen;
        *condition = ir_binary(b, OP_AND, *condition, is_among(b, place, p));
    }
    return periods;
}

// The written value where it is chosen, and otherwise `kept`. A list's later entries win.
static Value *choose(Rewriter *r, const Assignment *x, const Periods *periods, Value *kept) {
    Builder *b = &r->b;
    int last = x->box.write->indices.count - 1;
    const Places *p = &x->places[last];
    if (!p->list) return ir_select(b, periods->is_chosen, box_copy_value(r, &x->box), kept);
    for (int64_t entry = 0; entry < p->count; entry++) {
        rewrite_bind_axis(r, p->nest, index_const(b->algebra, entry));
        Value *is_named =
            ir_index_equal(b, periods->at[last], index_const(b->algebra, p->list[entry]));
        kept = ir_select(b, ir_binary(b, OP_AND, periods->is_chosen, is_named),
                         box_copy_value(r, &x->box), kept);
    }
    return kept;
}

static void map_whole(Rewriter *r, const Instr *update) {
    Builder *b = &r->b;
    Assignment x;
    find_assignment(b->algebra, update, &x);
    Value *base = rewrite_value(r, update->operands.items[0]);
    Periods periods = open_periods(r, &x, base->type.rank);
    Value *kept = ir_read(b, base, periods.at);
    Instr *branch = value_constant(periods.is_in_reach, &(Scalar){0})
                        ? NULL
                        : ir_begin_if(b, periods.is_in_reach);
    Value *element = choose(r, &x, &periods, kept);
    if (branch) element = ir_end_if(b, branch, VALUES(b->c, element), VALUES(b->c, kept)).items[0];
    Value *whole = ir_end_grid(b, &periods.grid, element, COMBINE_STACK);
    rewrite_bind(r, update->results.items[0], ir_reshape(b, whole, base->type));
}

Function *map_components(const Function *f) {
    return rewrite_where(f, sets_components, map_whole, (void *)f);
}

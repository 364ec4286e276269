// `stage updates` stores the right side of `v[:n] = v[:n] + v[1:n + 1]` first, since steps have no
// order. But one thread can take them from either end, so a row that reads only its own place and
// those to one side of it can be made where it is wanted.
#include "schedule/lower.h"

#include "ir/box.h"
#include "ir/nest.h"

typedef struct {
    Algebra *algebra;
    const Value *base;
    const Index *position; // In the base, of the row's current step.
    const Index *stride;
    int direction; // In which the steps are to be taken: 1 or -1.
} Target;

// Of the first instruction after the current one that makes any code, or else of the yields.
static int next_position(const Scope *scope) {
    int position = scope->position + 1;
    InstrList instrs = scope->block->instrs;
    while (position < instrs.count && instr_is_symbolic(instrs.items[position])) position++;
    return position;
}

static bool only_copies(Algebra *a, const Instr *update, const Instr *row, Box *box) {
    if (update->kind != IR_UPDATE || !box_find(update, box) || box->count != 1 ||
        box->write->flag || update->traits & ~MAY_MISBEHAVE ||
        nest_extent(box->nests[0]) != nest_extent(row))
        return false;
    const Instr *read = value_def(box->write->operands.items[1], IR_READ);
    return read && read->operands.items[0] == row->results.items[0] &&
           read->indices.items[0] == index_var(a, nest_axis(box->nests[0]));
}

static bool find_target(Algebra *a, const Instr *update, const Instr *row, Target *t) {
    Box box;
    if (!only_copies(a, update, row, &box)) return false;
    const Index *position = index_substitute(a, access_position(a, box.write),
                                             nest_axis(box.nests[0]), index_var(a, nest_axis(row)));
    *t = (Target){a, update->operands.items[0], position, index_stride(a, position, nest_axis(row)),
                  1};
    return !index_inside(position, update) && t->stride &&
           (index_is(t->stride, 1) || index_is(t->stride, -1));
}

static bool may_read_behind(const void *target, const Instr *read) {
    const Target *t = target;
    Algebra *a = t->algebra;
    if (read->kind != IR_READ || read->operands.items[0] != t->base) return false;
    const Index *lead =
        index_mul(a, index_sub(a, access_position(a, read), t->position), t->stride);
    return !index_nonnegative_given(a, index_scale(a, lead, t->direction), read->parent->facts);
}

// A short row might be made all at once, as an item, which need not keep to the order.
static bool is_plain_row(Lowering *l, const Instr *row) {
    return nest_is(row, COMBINE_STACK) && row->results.items[0]->type.rank == 1 &&
           nest_has_light_body(row) && !(row->traits & ~MAY_MISBEHAVE) &&
           uses_of(&l->uses, row->results.items[0])->count == 1 &&
           !plan_nest(&l->planner, row)->own_item;
}

static bool choose_direction(Lowering *l, const Instr *row, Target *t) {
    if (!instr_any(row, may_read_behind, t)) return true;
    Plan single = plan_single(row);
    const Plan *plan =
        l->lanes.plan ? compiler_copy(l->c, &single, sizeof single) : plan_nest(&l->planner, row);
    t->direction = -1;
    if (plan->guards.count || plan->unmasked_lanes || instr_any(row, may_read_behind, t))
        return false;
    Range range = lower_whole_range(l, plan);
    range.is_backward = true;
    lower_set_range(l, range);
    return true;
}

bool place_in_updated_tensor(Lowering *l, const Scope *scope, const Instr *row) {
    Algebra *a = l->algebra;
    // A lane's scratch is stored whole, even if a branch has masked that lane.
    if (l->gpu || l->lanes.mask != l->lanes.tail_mask || in_host(l)) return false;
    Scope later = *scope;
    later.position = next_position(scope);
    if (later.position == scope->block->instrs.count) return false;
    const Instr *update = scope->block->instrs.items[later.position];
    Target t;
    if (update->kind != IR_UPDATE || !is_plain_row(l, row) || !find_target(a, update, row, &t) ||
        !scope_may_give_up(&later, t.base) || !choose_direction(l, row, &t))
        return false;
    *place_of(l, row->results.items[0]) = (Place){
        .address = place_of(l, t.base)->address,
        .offset = index_substitute(a, t.position, nest_axis(row), index_const(a, 0)),
        .lanes = place_of(l, t.base)->lanes,
        .strides = compiler_copy(l->c, &t.stride, sizeof(const Index *)),
    };
    map_put(l->c, &l->overwriters, row, row);
    map_put(l->c, &l->unstaged, update, update);
    return true;
}

// `stage updates` stores the right side of `v[:n] = v[:n] + v[1:n + 1]` first, since steps have no
// order. But one thread can take them from either end, so a row that reads only its own place and
// those to one side of it can be made where it is wanted.
#include "schedule/lower.h"

#include "ir/box.h"
#include "ir/nest.h"

enum { MOST_RESULTS = 4 };

// Where one of the row's results is wanted.
typedef struct {
    Algebra *algebra;
    const Instr *update;
    const Value *result, *base;
    const Index *position; // In the base, of the row's current step.
    const Index *stride;
    int direction; // In which the steps are to be taken: 1 or -1.
} Target;

// Moves on to the next instruction that makes any code, and gives it. NULL at the end.
static const Instr *next_instr(Scope *scope) {
    InstrList instrs = scope->block->instrs;
    while (++scope->position < instrs.count)
        if (!instr_is_symbolic(instrs.items[scope->position])) return instrs.items[scope->position];
    return NULL;
}

// The result of the row that the update only copies, or NULL.
static const Value *copied_result(Algebra *a, const Instr *update, const Instr *row, Box *box) {
    if (!update || update->kind != IR_UPDATE || !box_find(update, box) || box->count != 1 ||
        box->write->flag || update->traits & ~MAY_MISBEHAVE ||
        nest_extent(box->nests[0]) != nest_extent(row))
        return NULL;
    const Instr *read = value_def(box->write->operands.items[1], IR_READ);
    return read && read->operands.items[0]->def == row &&
                   read->indices.items[0] == index_var(a, nest_axis(box->nests[0]))
               ? read->operands.items[0]
               : NULL;
}

// That of the next update, whose base must be free to change.
static bool find_target(Lowering *l, Scope *later, const Instr *row, Target *t) {
    Algebra *a = l->algebra;
    Box box;
    *t = (Target){.algebra = a, .update = next_instr(later)};
    t->result = copied_result(a, t->update, row, &box);
    if (!t->result || uses_of(&l->uses, t->result)->count > 1) return false;
    t->base = t->update->operands.items[0];
    t->position = index_substitute(a, access_position(a, box.write), nest_axis(box.nests[0]),
                                   index_var(a, nest_axis(row)));
    t->stride = index_stride(a, t->position, nest_axis(row));
    return !index_inside(t->position, t->update) && scope_may_give_up(later, t->base) &&
           t->stride && (index_is(t->stride, 1) || index_is(t->stride, -1));
}

static bool may_read_behind(const void *target, const Instr *read) {
    const Target *t = target;
    Algebra *a = t->algebra;
    if (read->kind != IR_READ || read->operands.items[0] != t->base) return false;
    const Index *lead =
        index_mul(a, index_sub(a, access_position(a, read), t->position), t->stride);
    return !index_nonnegative_given(a, index_scale(a, lead, t->direction), read->parent->facts);
}

static bool suits_direction(const Instr *row, Target *targets, int direction) {
    for (int i = 0; i < row->results.count; i++) {
        targets[i].direction = direction;
        if (instr_any(row, may_read_behind, &targets[i])) return false;
    }
    return true;
}

// A short row might be made all at once, as an item, which need not keep to the order.
static bool choose_direction(Lowering *l, const Instr *row, Target *targets) {
    Plan single = plan_single(row);
    const Plan *plan =
        l->lanes.plan ? compiler_copy(l->c, &single, sizeof single) : plan_nest(&l->planner, row);
    if (plan->own_item) return false;
    if (suits_direction(row, targets, 1)) return true;
    if (plan->guards.count || plan->unmasked_lanes || !suits_direction(row, targets, -1))
        return false;
    Range range = lower_whole_range(l, plan);
    range.is_backward = true;
    lower_set_range(l, range);
    return true;
}

static bool is_plain_row(const Instr *row) {
    return row->results.count && row->results.count <= MOST_RESULTS &&
           nest_all(row, combine_stacks) && block_yields_scalars(row->blocks[0]) &&
           nest_has_light_body(row) && !(row->traits & ~MAY_MISBEHAVE);
}

bool place_in_updated_tensors(Lowering *l, const Scope *scope, const Instr *row) {
    Algebra *a = l->algebra;
    // A lane's scratch is stored whole, even if a branch has masked that lane.
    if (l->gpu || l->lanes.mask != l->lanes.tail_mask || in_host(l) || !is_plain_row(row))
        return false;
    Scope later = *scope;
    Target targets[MOST_RESULTS];
    for (int i = 0; i < row->results.count; i++)
        if (!find_target(l, &later, row, &targets[i])) return false;
    if (!choose_direction(l, row, targets)) return false;
    for (const Target *t = targets; t < targets + row->results.count; t++) {
        *place_of(l, t->result) = (Place){
            .address = place_of(l, t->base)->address,
            .offset = index_substitute(a, t->position, nest_axis(row), index_const(a, 0)),
            .lanes = place_of(l, t->base)->lanes,
            .strides = compiler_copy(l->c, &t->stride, sizeof(const Index *)),
        };
        map_put(l->c, &l->unstaged, t->update, t->update);
    }
    map_put(l->c, &l->overwriters, row, row);
    return true;
}

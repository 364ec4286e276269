// Finds the conditions in a loop that change at one step, so that the loop can be cut there and
// its lanes need no masks for them.
#include "schedule/plan.h"

#include "ir/nest.h"

enum { SHORTEST_TO_CUT = 24, LONG_ENOUGH_TO_CUT = 128, MOST_GUARDS = 8, WIDEST_BORDER = 4 };

static void add_guards(Algebra *a, Plan *plan, const Value *condition) {
    const Instr *def = condition->def, *nest = plan->nests[0];
    if (!def || !instr_contains(nest, condition->block)) return;
    if (value_op(condition, OP_AND) || value_op(condition, OP_OR) || value_op(condition, OP_NOT))
        VEC_EACH (part, def->operands) add_guards(a, plan, part);
    if (def->kind != IR_NONNEG || plan->guards.count == MOST_GUARDS) return;
    const Index *x = def->indices.items[0], *stride = index_stride(a, x, plan->axis);
    if (!stride || !index_is_const(stride) || !stride->constant) return;
    for (int i = 0; i < x->value_count; i++) {
        const Value *value = x->values[i];
        if (value != plan->axis && (!value->low || instr_contains(nest, value->block))) return;
    }
    VEC_EACH (guard, plan->guards)
        if (guard == condition) return;
    VEC_PUSH(a->c, plan->guards, (Value *)condition);
}

static void add_guards_in(Algebra *a, Plan *plan, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_IF) add_guards(a, plan, instr->operands.items[0]);
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            add_guards_in(a, plan, instr->blocks[side]);
    }
}

GuardChange guard_change(Algebra *a, const Plan *plan, const Value *guard) {
    const Index *x = guard->def->indices.items[0];
    int64_t stride = index_stride(a, x, plan->axis)->constant;
    const Index *at_zero = index_substitute(a, x, plan->axis, index_const(a, 0));
    GuardChange change = {.to = stride > 0};
    change.step = stride > 0 ? index_ceil_div(a, index_scale(a, at_zero, -1), stride)
                             : index_offset(a, index_div(a, at_zero, index_const(a, -stride)), 1);
    change.is_early = index_is_const(change.step) && change.step->constant <= WIDEST_BORDER;
    return change;
}

// The most that `width` can be, or more than WIDEST_BORDER. With a stride, it depends on a
// remainder.
static int64_t widest(Algebra *a, const Index *width) {
    int64_t most = 0;
    while (most <= WIDEST_BORDER &&
           !index_nonnegative(a, index_sub(a, index_const(a, most), width)))
        most++;
    return most;
}

static bool find_borders(Algebra *a, Plan *plan) {
    if (!plan->guards.count || !nest_all(plan_innermost(plan), combine_collects)) return false;
    VEC_EACH (guard, plan->guards) {
        GuardChange change = guard_change(a, plan, guard);
        int64_t width =
            widest(a, change.is_early ? change.step : index_sub(a, plan->extent, change.step));
        if (width > WIDEST_BORDER) return false;
        int64_t *border = &plan->borders[!change.is_early];
        if (width > *border) *border = width;
    }
    return true;
}

static bool branches_around_nests(const Block *body) {
    VEC_EACH (instr, body->instrs)
        if (instr->kind == IR_IF && instr_holds(instr, IR_NEST)) return true;
    return false;
}

void find_guards(const Planner *planner, Plan *plan) {
    Algebra *a = planner->algebra;
    // Mask registers make a short row cheaper under masks than cut.
    int shortest = planner->machine->vector_bytes < CACHE_LINE ? 48 : 80;
    double steps = index_estimate(plan->extent);
    // Nests are costly to run on both sides of a branch, and may differ in length between lanes.
    bool must_cut =
        steps >= SHORTEST_TO_CUT && branches_around_nests(plan_innermost(plan)->blocks[0]);
    if (plan->extent != nest_extent(plan->axis->block->owner) || (steps < shortest && !must_cut))
        return;
    add_guards_in(a, plan, plan_innermost(plan)->blocks[0]);
    plan->has_borders = find_borders(a, plan);
    if (!plan->has_borders && steps < LONG_ENOUGH_TO_CUT && !must_cut) plan->guards.count = 0;
}

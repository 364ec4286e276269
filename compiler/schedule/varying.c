// Finds the values that differ between the lanes of a loop. Everything else is computed once for
// all of them.
#include "schedule/plan.h"

#include "ir/nest.h"
#include "schedule/masked_updates.h"

typedef struct {
    Algebra *algebra;
    Plan *plan;
    int marked;
} Finder;

bool plan_varies(const Plan *plan, const void *value_or_loop) {
    return map_get(&plan->varying, value_or_loop);
}

bool plan_index_varies(const Plan *plan, const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (plan_varies(plan, x->values[i])) return true;
    return false;
}

const Index *plan_stride(Algebra *a, const Plan *plan, const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (x->values[i] != plan->axis && plan_varies(plan, x->values[i])) return NULL;
    return index_stride(a, x, plan->axis);
}

static void mark(Finder *f, const void *value_or_loop) {
    f->marked += !plan_varies(f->plan, value_or_loop);
    map_put(f->algebra->c, &f->plan->varying, value_or_loop, value_or_loop);
}

static bool inputs_vary(const Plan *plan, const Instr *instr) {
    VEC_EACH (operand, instr->operands)
        if (plan_varies(plan, operand)) return true;
    VEC_EACH (index, instr->indices)
        if (plan_index_varies(plan, index)) return true;
    return false;
}

// Also marks the tensors, of which each lane has its own.
static bool results_suit_lanes(Finder *f, const Instr *instr) {
    enum { CACHED_ELEMENTS = 4096 };
    VEC_EACH (result, instr->results) {
        if (result->type.dtype == DT_STR) return false;
        if (!result->type.rank) continue;
        if (!f->plan->updates_scratch || !lane_scratch_is_modest(f->algebra, f->plan, result->type))
            return false;
        f->plan->has_large_scratch |=
            type_elements(result->type) > CACHED_ELEMENTS ||
            !index_is_const(index_product(f->algebra, result->type.sizes, result->type.rank));
        mark(f, result);
    }
    return true;
}

static bool gives_tensors(const Instr *instr) {
    VEC_EACH (result, instr->results)
        if (result->type.rank) return true;
    return false;
}

// Updates write under the mask, so the lanes that have left the loop keep what they had.
static bool only_updates_tensors(const Instr *loop) {
    const Block *body = loop->blocks[0];
    for (int i = 1; i < body->yields.count; i++) {
        const Value *version = body->yields.items[i];
        while (value_def(version, IR_UPDATE)) version = version->def->operands.items[0];
        if (version->type.rank && version != body->params.items[i]) return false;
    }
    return true;
}

static bool visit_block(Finder *f, const Block *block);

// Rows that have been turned have no other good plan, so they get more room, and one vector a step.
static bool fits_in_lanes(Finder *f, const Value *tensor) {
    enum { LARGEST_SCRATCH = 64 };
    if (tensor_destination(tensor)) return true;
    if (f->plan->updates_scratch) return lane_scratch_is_modest(f->algebra, f->plan, tensor->type);
    if (lane_scratch_elements(f->algebra, tensor->type) < 0) return false;
    if (type_elements(tensor->type) <= LARGEST_SCRATCH) return true;
    f->plan->has_large_scratch = true;
    return plan_innermost(f->plan)->join_axis;
}

static bool makes_own_rows(const Instr *nest) {
    VEC_EACH (yield, nest->blocks[0]->yields)
        if (yield->type.rank && tensor_destination(yield) != nest) return false;
    return nest->indices.count == 1;
}

static bool visit_nest(Finder *f, const Instr *nest) {
    const Block *body = nest->blocks[0];
    if (inputs_vary(f->plan, nest) || !makes_own_rows(nest) || !visit_block(f, body)) return false;
    for (int i = 0; i < nest->results.count; i++) {
        const Value *result = nest->results.items[i];
        if (result->type.rank && !fits_in_lanes(f, result)) return false;
        if (result->type.rank || plan_varies(f->plan, body->yields.items[i])) mark(f, result);
    }
    return true;
}

// Whether it can be told at the start of a segment, and holds to its end.
static bool follows_from_guards(const Plan *plan, const Value *condition) {
    if (!instr_contains(plan->nests[0], condition->block)) return true;
    VEC_EACH (guard, plan->guards)
        if (guard == condition) return true;
    if (!value_op(condition, OP_AND) && !value_op(condition, OP_OR) && !value_op(condition, OP_NOT))
        return false;
    VEC_EACH (part, condition->def->operands)
        if (!follows_from_guards(plan, part)) return false;
    return true;
}

static bool take_as_plain(Plan *plan, const Block *side) {
    const Instr *nest = plan_innermost(plan);
    if (plan->plain_side || !plan->guards.count || side->parent != nest->blocks[0] ||
        !nest_all(nest, combine_stacks) ||
        !follows_from_guards(plan, side->owner->operands.items[0]))
        return false;
    if (!block_yields_scalars(side->parent)) return false;
    plan->plain_side = side;
    plan->has_borders = false;
    return true;
}

static bool visit_if(Finder *f, const Instr *branch) {
    for (int side = 0; side < 2; side++) {
        if (!visit_block(f, branch->blocks[side]) && !take_as_plain(f->plan, branch->blocks[side]))
            return false;
        for (int i = 0; i < branch->results.count; i++)
            if (inputs_vary(f->plan, branch) ||
                plan_varies(f->plan, branch->blocks[side]->yields.items[i]))
                mark(f, branch->results.items[i]);
    }
    return true;
}

static bool visit_loop(Finder *f, const Instr *loop) {
    const Block *body = loop->blocks[0];
    if (loop->indices.count && plan_index_varies(f->plan, loop->indices.items[0])) mark(f, loop);
    for (int before = -1; before != f->marked;) {
        before = f->marked;
        if (plan_varies(f->plan, body->yields.items[0])) mark(f, loop);
        for (int i = 0; i < loop->results.count; i++) {
            if (!plan_varies(f->plan, loop) && !loop->results.items[i]->type.rank &&
                !plan_varies(f->plan, loop->operands.items[i]) &&
                !plan_varies(f->plan, body->yields.items[i + 1]))
                continue;
            mark(f, body->params.items[i + 1]);
            mark(f, loop->results.items[i]);
        }
        if (!visit_block(f, body)) return false;
    }
    return true;
}

static bool visit_instr(Finder *f, const Instr *instr) {
    switch (instr->kind) {
    case IR_NEST: return visit_nest(f, instr);
    case IR_IF:
        return (!gives_tensors(instr) || !inputs_vary(f->plan, instr) ||
                branch_updates_in_place(f->algebra, instr)) &&
               results_suit_lanes(f, instr) && visit_if(f, instr);
    case IR_LOOP:
        return results_suit_lanes(f, instr) && visit_loop(f, instr) &&
               (!plan_varies(f->plan, instr) || only_updates_tensors(instr));
    case IR_UPDATE: return results_suit_lanes(f, instr) && visit_block(f, instr->blocks[0]);
    case IR_BLANK: return results_suit_lanes(f, instr);
    case IR_WRITE: return true;
    case IR_CHECK:
        VEC_EACH (operand, instr->operands)
            if (operand->type.rank && plan_varies(f->plan, operand)) return false;
        return true;
    case IR_NONNEG:
        VEC_EACH (guard, f->plan->guards)
            if (guard->def == instr) return true;
        break;
    case IR_CONST:
    case IR_INDEX:
    case IR_OP:
    case IR_CAST:
    case IR_NARROW:
    case IR_PHILOX:
    case IR_READ: break;
    default: return false;
    }
    if (inputs_vary(f->plan, instr)) mark(f, instr->results.items[0]);
    return true;
}

static bool visit_block(Finder *f, const Block *block) {
    VEC_EACH (instr, block->instrs)
        if (!visit_instr(f, instr)) return false;
    return true;
}

// Lanes add in another order, which could make the running sums of an f64 distribution dip.
static bool scans_in_lanes(const Instr *nest) {
    return nest_is(nest, COMBINE_CUMSUM) &&
           (nest->results.items[0]->type.dtype != DT_F64 || nest->flag);
}

bool find_varying(Algebra *a, Plan *plan) {
    const Instr *nest = plan_innermost(plan);
    plan->updates_scratch = lane_scratch_repays_updates(a, plan);
    if ((nest_scans(nest) && !scans_in_lanes(nest)) ||
        (!makes_own_rows(nest) && !plan->updates_scratch))
        return false;
    for (int i = 0; i < plan->count; i++)
        if (!nest_writes_apart(a, plan->nests[i])) return false;
    Finder f = {.algebra = a, .plan = plan};
    mark(&f, plan->axis);
    return visit_block(&f, nest->blocks[0]);
}

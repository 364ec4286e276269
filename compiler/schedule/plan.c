// Chooses each nest's plan by estimating its cycles both ways: with the lanes along its own axis,
// and as a plain loop around the best plans of the nests inside it.
#include "schedule/plan.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "schedule/item.h"
#include "schedule/matrix.h"

#include <math.h>
#include <stdlib.h>

enum {
    LOOP_CYCLES = 6,       // To enter and leave one.
    FOLD_CYCLES = 14,      // To reduce the lanes of a vector.
    OVERLAP = 3,           // So many short rows run at once, and share the wait for those two.
    MASKED_CYCLES = 6,     // What a masked step costs beyond a whole one.
    LOCATING_CYCLES = 12,  // A step of an argmax waits so long, if it has only part of a vector.
    TRANSPOSED_CYCLES = 3, // For each vector of what own_rows.c moves.
    NARROW_SHUFFLES = 3,   // To mix vectors of narrow lanes, for each one that words would need.
    RAGGED = 3, // Lanes whose loops differ in length all wait for the longest, under masks.
};

const Instr *tensor_destination(const Value *tensor) {
    const Instr *owner = tensor->block->owner;
    if (!value_def(tensor, IR_NEST) || !owner || owner->kind != IR_NEST) return NULL;
    VEC_EACH (yield, tensor->block->yields)
        if (yield == tensor) return owner;
    return NULL;
}

bool nest_has_few_components(const Instr *nest) {
    enum { LARGEST = 40 };
    const Index *extent = nest_extent(nest);
    if (!nest_is(nest, COMBINE_STACK) || nest->results.items[0]->type.rank != 1 ||
        nest->results.items[0]->type.dtype == DT_BOOL || !index_is_const(extent) ||
        extent->constant < 2 || extent->constant > MOST_COMPONENTS)
        return false;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    return instr_size(nest) <= LARGEST;
}

// Whether the nest's results are dense from that axis on. A tile of a larger tensor is so only from
// the last axis along which it is cut.
static bool is_dense_from(const Instr *nest, int axis) {
    VEC_EACH (result, nest->results) {
        const Instr *outer = result->type.rank ? tensor_destination(result) : NULL;
        if (!outer) continue;
        bool joins_pieces = nest_is(outer, COMBINE_CONCAT);
        if (outer->join_axis > (joins_pieces ? axis : 0) ||
            !is_dense_from(outer, axis + nest_is(outer, COMBINE_STACK)))
            return false;
    }
    return true;
}

static bool is_dense(const Instr *nest) { return is_dense_from(nest, 0); }

typedef struct {
    Algebra *algebra;
    const Plan *plan;
} Collapse;

static bool is_own_axis(const Plan *plan, const Value *value) {
    for (int i = 0; i < plan->count; i++)
        if (value == nest_axis(plan->nests[i]) && !index_is(nest_extent(plan->nests[i]), 1))
            return true;
    return false;
}

static bool needs_separate_axes(const void *data, const Instr *instr) {
    const Collapse *q = data;
    const Plan *plan = q->plan;
    VEC_EACH (operand, instr->operands)
        if (is_own_axis(plan, operand)) return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (is_own_axis(plan, yield)) return true;
    if (instr->kind == IR_READ || instr->kind == IR_WRITE) {
        const Value *tensor = instr->operands.items[0];
        if (value_def(tensor, IR_NEST) && !is_dense(tensor->def)) return true;
        return !joint_stride(q->algebra, access_position(q->algebra, instr), plan->nests,
                             plan->count);
    }
    if (instr->kind == IR_PHILOX)
        return !joint_stride(q->algebra, instr->indices.items[0], plan->nests, plan->count);
    VEC_EACH (index, instr->indices)
        for (int i = 0; i < index->value_count; i++)
            if (is_own_axis(plan, index->values[i])) return true;
    return false;
}

static bool continues(const Instr *outer, const Instr *inner) {
    if (!inner || outer->join_axis || inner->join_axis || outer->blocks[0]->instrs.count != 1 ||
        index_inside(nest_extent(inner), outer))
        return false;
    for (int i = 0; i < outer->combines.count; i++) {
        Combine how = outer->combines.items[i];
        if (outer->blocks[0]->yields.items[i] != inner->results.items[i] ||
            inner->combines.items[i] != how)
            return false;
        if (how == COMBINE_CONCAT || how > COMBINE_MAX) return false;
    }
    return true;
}

Plan plan_single(const Instr *nest) {
    Plan plan = {.nests = {nest}, .count = 1, .axis = nest_axis(nest), .extent = nest_extent(nest)};
    plan.lanes = plan.unroll = plan.tail_lanes = 1;
    return plan;
}

Plan plan_without_lanes(Algebra *a, const Instr *nest) {
    Plan plan = plan_single(nest);
    while (plan.count < MAX_RANK && is_dense(nest)) {
        const Instr *inner = nest_inner(plan_innermost(&plan));
        if (!continues(plan_innermost(&plan), inner) || contraction_within(a->c, inner) ||
            (inner->stays != nest->stays && !nest_all(nest, combine_folds)))
            break;
        Plan longer = plan;
        longer.nests[longer.count++] = inner;
        longer.extent = index_mul(a, plan.extent, nest_extent(inner));
        if (!index_is(nest_extent(inner), 1)) longer.axis = nest_axis(inner);
        bool is_trivial = index_is(nest_extent(inner), 1) || index_is(plan.extent, 1);
        if (!is_trivial && instr_any(inner, needs_separate_axes, &(Collapse){a, &longer})) break;
        plan = longer;
    }
    return plan;
}

// A reduction of unknown length may well be short, and a plan that suits a short one is seldom bad
// for a long one.
static double likely_steps(const Instr *nest, const Index *extent) {
    enum { LIKELY_TERMS = 100, LIKELY_WINDOW = 9 };
    double steps = fmax(index_estimate(extent), 1);
    if (nest_is_open_window(nest)) return fmin(steps, LIKELY_WINDOW);
    return index_is_known(extent) || nest_all(nest, combine_collects) ? steps
                                                                      : fmin(steps, LIKELY_TERMS);
}

// Nest by nest, as a plan around them would count them.
static double plan_steps(const Plan *plan) {
    if (index_is_known(plan->extent)) return likely_steps(plan->nests[0], plan->extent);
    double steps = 1;
    for (int i = 0; i < plan->count; i++)
        steps *= likely_steps(plan->nests[i], nest_extent(plan->nests[i]));
    return steps;
}

double plan_plain_cycles(const Instr *instr) {
    if (instr_work_is_known(instr)) return instr_cycles(instr);
    double step = 0;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
        double cycles = 0;
        VEC_EACH (inner, instr->blocks[side]->instrs) cycles += plan_plain_cycles(inner);
        step = fmax(step, cycles);
    }
    if (instr->kind != IR_NEST && instr->kind != IR_LOOP) return step;
    step += instr->results.count;
    return step *
           (instr->kind == IR_NEST ? likely_steps(instr, nest_extent(instr)) : nest_steps(instr));
}

// What the loop's body holds, as far as lanes care.
typedef struct {
    Algebra *algebra;
    const Machine *machine;
    const Plan *plan;
    int widest, narrowest_access; // In bytes.
    StepCost cost;
} Survey;

static void survey_type(Survey *s, DType t, bool in_memory) {
    int bytes = dtype_bytes(t);
    if (bytes > s->widest) s->widest = bytes;
    if (in_memory && bytes < s->narrowest_access) s->narrowest_access = bytes;
}

static void survey_results(Survey *s, const Instr *nest) {
    for (int i = 0; i < nest->results.count; i++) {
        Combine how = nest->combines.items[i];
        survey_type(s, nest->blocks[0]->yields.items[i]->type.dtype, !combine_reduces(how));
        s->cost.accumulators += !combine_collects(how) + combine_locates(how);
    }
}

static void survey_write(Survey *s, const Instr *write) {
    survey_type(s, write->operands.items[1]->type.dtype, true);
    const Index *stride = plan_stride(s->algebra, s->plan, access_position(s->algebra, write));
    s->cost.scatters |= !stride || fabs(index_estimate(stride)) > SHUFFLED_STRIDE;
}

static void survey_block(Survey *s, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            survey_block(s, instr->blocks[side]);

        if (instr->kind == IR_NEST) survey_results(s, instr);
        for (int i = 0; instr->kind == IR_LOOP && i < instr->results.count; i++)
            s->cost.accumulators += plan_varies(s->plan, instr->results.items[i]);
        s->cost.reads += instr->kind == IR_READ && plan_varies(s->plan, instr->results.items[0]);
        if (instr->kind == IR_WRITE) survey_write(s, instr);
        if (instr->kind == IR_INDEX || instr->kind == IR_NEST) continue;
        VEC_EACH (result, instr->results)
            if (plan_varies(s->plan, result))
                survey_type(s, result->type.dtype, instr->kind == IR_READ);
    }
}

static double registers(const Survey *s, DType t) {
    return fmax((double)s->plan->lanes * dtype_bytes(t) / s->machine->vector_bytes, 1);
}

static double strided_cycles(const Survey *s, const Index *stride, DType t, bool is_store) {
    double lanes = s->plan->lanes;
    if (stride && index_is(stride, 1)) return 1;
    if (stride && index_is_const(stride) && llabs(stride->constant) <= SHUFFLED_STRIDE)
        return is_store && stride->constant != -1 ? 1.5 * lanes
                                                  : 1.5 * (double)llabs(stride->constant);
    bool is_slow = is_store || (!stride && dtype_bytes(t) == 1);
    return (is_slow ? 2 : 1.25) * lanes * (stride_collides(stride, t, CACHE_WAYS) ? 4 : 1);
}

static double access_cycles(const Survey *s, const Instr *access) {
    const Plan *plan = s->plan;
    const Index *position = access_position(s->algebra, access);
    if (!plan_index_varies(plan, position)) return 1;
    if (access->kind == IR_READ &&
        (plan_buffers_read(s->algebra, plan, access) ||
         plan_period(s->algebra, plan, position, access->operands.items[0]->type.dtype, plan->lanes)
             .step))
        return 3;
    const Index *stride = plan_stride(s->algebra, plan, position);
    return strided_cycles(s, stride, access->operands.items[0]->type.dtype,
                          access->kind == IR_WRITE);
}

// A result that reaches the loop's own is stored with the lanes far apart.
static double store_cycles(const Survey *s, const Value *tensor) {
    const Index *apart = index_const(s->algebra, 1);
    if (tensor_destination(tensor) == plan_innermost(s->plan) &&
        nest_has_few_components(tensor->def))
        return (double)nest_extent(tensor->def)->constant * (s->widest < 4 ? NARROW_SHUFFLES : 1);
    if (s->plan->updates_scratch && nest_copied_tensor(s->algebra, tensor->def))
        return TRANSPOSED_CYCLES;
    for (const Instr *outer; (outer = tensor_destination(tensor));) {
        apart = index_mul(s->algebra, apart, tensor->type.sizes[0]);
        if (outer == plan_innermost(s->plan))
            return outer->join_axis ? 1 : strided_cycles(s, apart, tensor->type.dtype, true);
        int position = 0;
        while (outer->blocks[0]->yields.items[position] != tensor) position++;
        tensor = outer->results.items[position];
    }
    return 1;
}

static double lane_block_cycles(const Survey *s, const Block *block);

// Components are written out, and each then knows which value it takes.
static bool only_chooses_component(const Survey *s, const Instr *instr) {
    bool chooses = instr->kind == IR_NONNEG ||
                   (instr->kind == IR_OP && instr->operands.items[0]->type.dtype == DT_BOOL &&
                    !plan_varies(s->plan, instr->operands.items[0]));
    return chooses && instr->parent->owner->kind == IR_NEST &&
           instr->parent->owner != plan_innermost(s->plan) &&
           nest_has_few_components(instr->parent->owner);
}

static double lane_cycles(const Survey *s, const Instr *instr) {
    if (only_chooses_component(s, instr)) return 0;
    switch (instr->kind) {
    case IR_READ:
    case IR_WRITE: return access_cycles(s, instr);
    case IR_IF: {
        double a = lane_block_cycles(s, instr->blocks[0]),
               b = lane_block_cycles(s, instr->blocks[1]);
        if (plan_varies(s->plan, instr->operands.items[0])) return 2 + a + b;
        // A border is short. It is the costlier side, unless it only gives a constant.
        return 1 + (s->plan->guards.count && a && b ? fmin(a, b) : fmax(a, b));
    }
    case IR_NEST:
    case IR_LOOP: {
        double step = lane_block_cycles(s, instr->blocks[0]);
        for (int i = 0; i < instr->results.count; i++) {
            const Value *result = instr->results.items[i];
            step += result->type.rank == 1 ? store_cycles(s, result) : !result->type.rank;
        }
        VEC_EACH (how, instr->combines)
            if (combine_locates(how) && s->plan->lanes * s->widest < s->machine->vector_bytes)
                step = fmax(step, LOCATING_CYCLES);
        if (instr->indices.count && plan_index_varies(s->plan, nest_extent(instr))) step *= RAGGED;
        return LOOP_CYCLES + step * (instr->kind == IR_NEST
                                         ? likely_steps(instr, nest_extent(instr))
                                         : nest_steps(instr));
    }
    case IR_UPDATE: return lane_block_cycles(s, instr->blocks[0]);
    case IR_OP: return instr_cycles(instr) * registers(s, VEC_LAST(instr->operands)->type.dtype);
    default: return instr_cycles(instr);
    }
}

static double lane_block_cycles(const Survey *s, const Block *block) {
    double cycles = 0;
    VEC_EACH (instr, block->instrs) cycles += lane_cycles(s, instr);
    return cycles;
}

// The cycles of the code, with each inner loop counted once.
static void add_straight_cycles(const Survey *s, const Block *block, StepCost *cost) {
    VEC_EACH (instr, block->instrs) {
        bool is_op = instr->kind == IR_OP;
        double cycles = instr->blocks[0] ? 0 : lane_cycles(s, instr);
        if (is_op && !plan_varies(s->plan, instr->results.items[0])) {
            cost->shared_cycles += cycles;
            continue;
        }
        cost->cycles += cycles;
        if (instr->kind == IR_READ && plan_buffers_read(s->algebra, s->plan, instr))
            cost->colliding_reads += stride_collides(
                plan_stride(s->algebra, s->plan, access_position(s->algebra, instr)),
                instr->results.items[0]->type.dtype, CACHE_WAYS);
        if (is_op && (instr->op == OP_DIV || instr->op == OP_SQRT)) cost->division_cycles += cycles;
        cost->saturates |= instr->kind == IR_CAST &&
                           dtype_is_float(instr->operands.items[0]->type.dtype) &&
                           dtype_is_integer(instr->results.items[0]->type.dtype);
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            add_straight_cycles(s, instr->blocks[side], cost);
        VEC_EACH (result, instr->results)
            if (result->type.rank == 1) cost->cycles += store_cycles(s, result);
    }
}

// A version for long rows knows better than the guess.
static bool likely_takes(const Survey *s, int steps) {
    const Index *spare = index_offset(s->algebra, s->plan->extent, -steps);
    return plan_steps(s->plan) >= steps ||
           index_nonnegative_given(s->algebra, spare, s->plan->nests[0]->parent->facts);
}

static int choose_unroll(const Survey *s, StepCost cost) {
    int unroll = plan_vectors_per_step(s->algebra->c, s->machine, s->plan, cost);
    // Folding the vectors of a reduction must not cost more than they save, and a few rows with
    // long loops must be more than one task.
    const Instr *nest = plan_innermost(s->plan);
    bool is_shared = outermost_nest(nest) == s->plan->nests[0] && instr_holds(nest, IR_LOOP);
    int least_steps = nest_all(nest, combine_collects) && !is_shared ? 1 : 2;
    while (unroll > 1 && !likely_takes(s, least_steps * unroll * s->plan->lanes)) unroll /= 2;
    return unroll;
}

static bool is_long_chain(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_LOOP || instr_is_long(instr);
}

// Whether the loop is part of a map's row that is short and simple enough for the processor to
// start on the next one meanwhile.
static bool rows_overlap(const Plan *plan) {
    enum { LARGEST_ROW = 24 };
    const Instr *rows = plan->nests[0]->parent->owner;
    return rows && rows->kind == IR_NEST && nest_all(rows, combine_collects) &&
           index_is_known(plan->extent) && nest_all(plan_innermost(plan), combine_folds) &&
           instr_size(rows) <= LARGEST_ROW && !instr_any(rows, is_long_chain, NULL);
}

static int64_t steps_left_over(const Plan *plan) {
    return plan->extent->constant % ((int64_t)plan->lanes * plan->unroll);
}

// The narrowest vector that takes so many steps, or else the plan's own.
static int lanes_to_cover(const Plan *plan, int64_t steps) {
    int lanes = plan->lanes;
    while (steps && lanes >= 2 * steps) lanes /= 2;
    return lanes;
}

// A few last steps take a narrower vector, which may need no mask and straddles fewer lines.
// Extremes are quicker to fold all at once.
static int lanes_for_tail(const Plan *plan) {
    if (!index_is_const(plan->extent) || plan->guards.count) return plan->lanes;
    VEC_EACH (how, plan_innermost(plan)->combines)
        if (how != COMBINE_STACK && how != COMBINE_SUM) return plan->lanes;
    return lanes_to_cover(plan, steps_left_over(plan));
}

// One vector takes all that is left, if it can.
static int lanes_without_masks(const Plan *plan) {
    enum { LIKELY_LEFT = 16 };
    bool is_known = index_is_const(plan->extent) && !plan->guards.count;
    int lanes = lanes_to_cover(plan, is_known ? steps_left_over(plan) : LIKELY_LEFT);
    return lanes > 2 ? lanes : 0;
}

// Gathers and scatters cost less in a narrower vector.
static double masked_step_cycles(const Survey *s, double step) {
    if (s->plan->tail_lanes == s->plan->lanes) return step + MASKED_CYCLES;
    Plan plan = *s->plan;
    Survey narrow = *s;
    plan.lanes = plan.tail_lanes;
    narrow.plan = &plan;
    const Instr *nest = plan_innermost(&plan);
    return lane_block_cycles(&narrow, nest->blocks[0]) + nest->results.count + MASKED_CYCLES;
}

static double tail_cycles(const Survey *s, double step, bool has_masks) {
    const Plan *plan = s->plan;
    double rest = fmod(plan_steps(plan), plan->lanes);
    if (!rest) return 0;
    if (has_masks) return masked_step_cycles(s, step);
    if (plan->unmasked_lanes) return step * ceil(rest / plan->unmasked_lanes);
    return rest * block_cycles(plan_innermost(plan)->blocks[0]);
}

// A few columns of long sums take one step, so that the sums of all their vectors overlap.
static void cover_columns(const Survey *s, Plan *plan) {
    enum { MOST_VECTORS = 4, MANY_TERMS = 32, MOST_TERM_CYCLES = 6 };
    const Instr *nest = plan_innermost(plan), *sum = block_only_nest(nest->blocks[0]);
    if (!index_is_const(plan->extent) || !nest_is(nest, COMBINE_STACK) || !sum ||
        !nest_all(sum, combine_folds) || s->cost.accumulators > 1 || plan->guards.count ||
        nest_steps(sum) < MANY_TERMS || block_cycles(sum->blocks[0]) > MOST_TERM_CYCLES)
        return;
    int64_t columns = plan->extent->constant;
    if (columns > (int64_t)MOST_VECTORS * plan->lanes || columns % plan->lanes == 0) return;
    while (plan->lanes < columns) plan->lanes *= 2;
}

// As a clamped or wrapped subscript does.
static bool moves_unevenly(const void *survey, const Instr *instr) {
    const Survey *s = survey;
    return instr->kind == IR_READ &&
           !plan_stride(s->algebra, s->plan, access_position(s->algebra, instr));
}

// The plan for a row's first and last vector, or NULL if its borders had better go step by step.
static const Plan *plan_ends(const Survey *s, double step) {
    const double most_slowdown = 3;
    const Plan *plan = s->plan;
    if (!plan->has_borders || plan->tail_lanes == 1 || index_is_known(plan->extent) ||
        plan->borders[0] + plan->borders[1] > plan->lanes)
        return NULL;
    Plan *ends = compiler_copy(s->algebra->c, plan, sizeof *plan);
    ends->guards = (ValueList){0};
    ends->varying = (Map){0};
    ends->has_borders = false;
    Survey masked = *s;
    masked.plan = ends;
    if (!find_varying(s->algebra, ends) || instr_any(plan_innermost(ends), moves_unevenly, &masked))
        return NULL;
    const Block *body = plan_innermost(ends)->blocks[0];
    return lane_block_cycles(&masked, body) <= most_slowdown * step ? ends : NULL;
}

static bool takes_squares(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->squares;
}

// False if the loop cannot have lanes.
static bool give_lanes(const Planner *planner, Plan *plan) {
    const Instr *nest = plan_innermost(plan);
    double steps = plan_steps(plan);
    if (index_is_const(plan->extent) && plan->extent->constant < 2) return false;
    if (nest_scans(nest) && !is_dense(nest)) return false;
    find_guards(planner, plan);
    if (contraction_within(planner->algebra->c, plan->nests[0]) ||
        instr_any(plan->nests[0], takes_squares, NULL) || !find_varying(planner->algebra, plan))
        return false;

    Survey s = {planner->algebra, planner->machine, plan, .widest = 1, .narrowest_access = 8};
    survey_results(&s, nest);
    survey_block(&s, nest->blocks[0]);
    // Wide values take two registers if there are narrower ones in memory.
    int lane_bytes = s.widest == 8 && s.narrowest_access < 8 ? 4 : s.widest;
    plan->lanes = s.machine->vector_bytes / lane_bytes;
    bool has_masks = s.machine->vector_bytes >= (s.narrowest_access < 4 ? 64 : 32);
    double too_many = has_masks ? 2 * steps : steps + 1;
    while (index_is_const(plan->extent) && plan->lanes >= too_many) plan->lanes /= 2;
    if (has_masks) cover_columns(&s, plan);
    StepCost cost = s.cost;
    add_straight_cycles(&s, nest->blocks[0], &cost);
    plan->unroll = nest_scans(nest) || plan->has_large_scratch ? 1 : choose_unroll(&s, cost);
    plan->waits_for_divider = plan_waits_for_divider(plan, cost);
    bool needs_none =
        !plan->guards.count && index_is_multiple(planner->algebra, plan->extent, plan->lanes);
    plan->tail_lanes = has_masks || needs_none ? lanes_for_tail(plan) : 1;
    if (!has_masks && !needs_none && !nest_scans(nest))
        plan->unmasked_lanes = lanes_without_masks(plan);

    double step = lane_block_cycles(&s, nest->blocks[0]) + nest->results.count;
    plan->at_ends = plan_ends(&s, step);
    if (nest_scans(nest)) step += (1 + log2(plan->lanes)) * registers(&s, DT_F64);
    double folds = 0;
    VEC_EACH (how, nest->combines) folds += combine_reduces(how) * (how > COMBINE_MAX ? 2 : 1);
    // Many folds overlap with one another.
    double waiting = LOOP_CYCLES + FOLD_CYCLES * fmin(folds, 2 + (folds - 2) / OVERLAP);
    if (rows_overlap(plan)) waiting /= OVERLAP;
    plan->cycles = waiting + floor(steps / plan->lanes) * step + tail_cycles(&s, step, has_masks);
    // A few components are one vector, or two, with no loop around them and a constant mask.
    if (plan->count == 1 && nest_has_few_components(nest))
        plan->cycles = step * (steps == plan->lanes ? 1 : 1.5);
    return true;
}

// Has the nest make its item at once, if that is quicker. A kernel's outermost nest is for the
// threads to cut up.
static void consider_item(Planner *planner, Plan *plan) {
    const double worthwhile = 0.8;
    const Instr *nest = plan->nests[0];
    if (outermost_nest(nest) == nest || nest->squares || !is_dense(nest) || plan->has_borders)
        return;
    const Item *item = item_find(planner, nest);
    double cycles = item ? item_cycles(planner, item, NULL, 1) : INFINITY;
    if (cycles >= worthwhile * plan->cycles) return;
    plan->own_item = item;
    plan->cycles = cycles;
}

// The items of a few rows, made together. `wide` is the loop's plan with all its lanes.
static Plan plan_rows_of_items(Planner *planner, const Plan *wide, double lone_step) {
    const double worthwhile = 0.9; // More rows take more code, and leave more over.
    const Instr *nest = plan_innermost(wide), *inner = nest_inner(nest);
    Plan plan = *wide, best = {.cycles = INFINITY};
    if (!inner || !nest_is(nest, COMBINE_STACK) || nest->join_axis || !is_dense(nest) ||
        wide->guards.count)
        return best;
    plan.step_item = item_find(planner, inner);
    plan.unroll = plan.tail_lanes = 1;
    plan.unmasked_lanes = 0;
    Survey s = {.algebra = planner->algebra, .machine = planner->machine, .plan = wide};
    double steps = plan_steps(wide), ahead = 0;
    VEC_EACH (instr, nest->blocks[0]->instrs) ahead += instr == inner ? 0 : lane_cycles(&s, instr);
    for (plan.lanes = 2; plan.step_item && plan.lanes <= MOST_ITEM_LANES; plan.lanes *= 2) {
        double step = LOOP_CYCLES / 2.0 + ahead * fmax((double)plan.lanes / wide->lanes, 1) +
                      item_cycles(planner, plan.step_item, &plan, plan.lanes);
        plan.cycles =
            LOOP_CYCLES + floor(steps / plan.lanes) * step + fmod(steps, plan.lanes) * lone_step;
        if (plan.cycles < worthwhile * best.cycles) best = plan;
    }
    return best;
}

static double scalar_block_cycles(Planner *planner, const Block *block) {
    double cycles = 0;
    VEC_EACH (instr, block->instrs) {
        double inside = 0;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            if (instr->kind != IR_NEST)
                inside = fmax(inside, scalar_block_cycles(planner, instr->blocks[side]));
        if (instr->kind == IR_NEST)
            cycles += plan_nest(planner, instr)->cycles;
        else if (instr->kind == IR_LOOP)
            cycles += nest_steps(instr) * (inside + instr->results.count);
        else
            cycles += instr->blocks[0] ? 2 + inside : instr_cycles(instr);
    }
    return cycles;
}

// Each vector also takes its share of a transposition.
static double squares_cycles(const Planner *planner, const Instr *rows) {
    DType t = rows->results.items[0]->type.dtype;
    return TRANSPOSED_CYCLES * plan_plain_cycles(rows) / square_side(planner->machine, t);
}

const Plan *plan_nest(Planner *planner, const Instr *nest) {
    const Plan *known = map_get(&planner->plans, nest);
    if (known) return known;
    Plan plain = plan_without_lanes(planner->algebra, nest), wide = plain;
    double step =
        scalar_block_cycles(planner, plan_innermost(&plain)->blocks[0]) + nest->results.count;
    if (nest_scans(nest)) step += 1; // Each sum waits for the last.
    VEC_EACH (how, nest->combines)
        if (combine_locates(how)) step = fmax(step, LOCATING_CYCLES);
    plain.cycles = LOOP_CYCLES + plan_steps(&plain) * step;
    if (nest->squares) plain.cycles = squares_cycles(planner, nest);
    Plan *best = &plain, rows;
    if (give_lanes(planner, &wide)) {
        rows = plan_rows_of_items(planner, &wide, step);
        if (wide.cycles < best->cycles) best = &wide;
        if (rows.cycles < best->cycles) best = &rows;
    }
    consider_item(planner, best);
    best = compiler_copy(planner->algebra->c, best, sizeof *best);
    map_put(planner->algebra->c, &planner->plans, nest, best);
    return best;
}

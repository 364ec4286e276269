// Runs the first and last steps of a map apart from the others. A stencil's border goes step by
// step, and a short first vector brings the rest to the start of a cache line.
#include "schedule/loop.h"

#include "ir/nest.h"

void loop_run_one_by_one(Loop *loop, Step *start, Step *end) {
    Lowering *l = loop->l;
    bool is_one = step_is(emit_binary(l->e, OP_SUB, end, start), 1);
    Region region = is_one ? (Region){start, l->e->body} : emit_for(l->e, start, end, 1);
    l->lanes = (Lanes){.plan = loop->plan, .count = 1};
    loop_run_step(loop, region.step, true);
    l->lanes = (Lanes){0};
    emit_end(l->e, region);
}

static void run_vector(Loop *loop, int64_t start, int64_t steps) {
    Lowering *l = loop->l;
    l->lanes = (Lanes){.plan = loop->plan, .count = 1};
    while (l->lanes.count < steps) l->lanes.count *= 2;
    if (steps < l->lanes.count)
        l->lanes.mask = emit_first_lanes(l->e, emit_int(l->e, steps), l->lanes.count);
    loop_run_step(loop, emit_int(l->e, start), true);
    l->lanes = (Lanes){0};
}

// Only the first and the last vector need masks, and those are constants.
static void run_known_steps(Loop *loop, int64_t start, int64_t aligned, int64_t end) {
    Emitter *e = loop->l->e;
    if (start < aligned) run_vector(loop, start, aligned - start);
    int64_t at = end - (end - aligned) % loop->width;
    if (aligned < at) loop_run_lanes(loop, emit_int(e, aligned), emit_int(e, at), false);
    for (int lanes = loop->width / 2; lanes >= loop->plan->lanes; lanes /= 2) {
        if (end - at < lanes) continue;
        run_vector(loop, at, lanes);
        at += lanes;
    }
    if (at < end) run_vector(loop, at, end - at);
}

// Whether it makes long rows that start anywhere in a line, where only whole lines can be streamed.
static bool streams_ragged_rows(const Loop *loop) {
    enum { FEWEST_VECTORS = 8 };
    const Plan *plan = loop->plan;
    return nest_is(loop->nest, COMBINE_STACK) && loop->nest->results.items[0]->type.rank == 1 &&
           place_is_streamed(&loop->places[0]) && plan->tail_lanes > 1 &&
           plan->nests[0] != outermost_nest(loop->nest) &&
           !index_is_multiple(loop->l->algebra, plan->extent, plan->lanes) &&
           index_estimate(plan->extent) >= FEWEST_VECTORS * plan->lanes;
}

// How many steps from `start` on come before the result likely reaches the start of a vector.
static Step *steps_to_alignment(Loop *loop, Step *start) {
    Lowering *l = loop->l;
    const Plan *plan = loop->plan;
    Step *position = start;
    if (streams_ragged_rows(loop)) {
        DType t = loop->nest->results.items[0]->type.dtype;
        *scalar_of(l, plan->axis) = start;
        Step *address = emit_cast(l->e, place_address(l, &loop->places[0], t), DT_I64);
        position = emit_with(l->e, OP_FLOORDIV, address, dtype_bytes(t));
    } else if (plan->tail_lanes == 1 ||
               (index_is_const(plan->extent) && plan->extent->constant % plan->lanes)) {
        return emit_int(l->e, 0);
    }
    return emit_with(l->e, OP_AND, emit_with(l->e, OP_MUL, position, -1), plan->lanes - 1);
}

static void run_interior(Loop *loop, Step *start, Step *end) {
    Emitter *e = loop->l->e;
    Step *head = steps_to_alignment(loop, start);
    Step *aligned = emit_binary(e, OP_MIN, emit_binary(e, OP_ADD, start, head), end);
    bool is_known = start->kind == STEP_CONST && aligned->kind == STEP_CONST;
    if (is_known && loop->l->planner.machine->vector_bytes == CACHE_LINE) {
        run_known_steps(loop, start->constant.i, aligned->constant.i, end->constant.i);
        return;
    }
    if (is_known && !step_is(head, 0) && loop_may_overlap(loop, start, end))
        loop_run_overlapping(loop, start, emit_with(e, OP_ADD, start, loop->plan->lanes),
                             loop->plan->lanes);
    else if (!step_is(head, 0))
        loop_run_lanes(loop, start, aligned, true);
    loop_run_segment(loop, (Range){.start = aligned, .end = end});
}

bool loop_has_edges(const Loop *loop) {
    return loop->plan->has_borders || (!loop->plan->guards.count && streams_ragged_rows(loop));
}

static Step *clamp(Emitter *e, Step *x, Step *low, Step *high) {
    return emit_binary(e, OP_MIN, emit_binary(e, OP_MAX, x, low), high);
}

static void settle_guards(Loop *loop) {
    Lowering *l = loop->l;
    VEC_EACH (guard, loop->plan->guards) {
        GuardChange change = guard_change(l->algebra, loop->plan, guard);
        *scalar_of(l, guard) = emit_number(l->e, DT_BOOL, change.to == change.is_early);
    }
}

void loop_release_guards(Loop *loop) {
    VEC_EACH (guard, loop->plan->guards) *scalar_of(loop->l, guard) = NULL;
}

// One vector that may take in a border. If `left` is set, only so many of its steps exist.
static void run_end(Loop *loop, Step *at, Step *left) {
    Lowering *l = loop->l;
    l->lanes = (Lanes){.plan = loop->plan->at_ends, .count = loop->plan->lanes, .left = left};
    if (left) l->lanes.mask = l->lanes.tail_mask = emit_first_lanes(l->e, left, l->lanes.count);
    loop_run_step(loop, at, true);
    l->lanes = (Lanes){0};
}

// What lies between a range's first vector and its last, which starts at `last`.
static void run_between_ends(Loop *loop, Step *first, Step *last) {
    enum { VECTORS_TO_ALIGN = 16 };
    Lowering *l = loop->l;
    Emitter *e = l->e;
    const Plan *plan = loop->plan;
    Step *start = emit_with(e, OP_ADD, first, plan->lanes);
    if (streams_ragged_rows(loop)) {
        Step *inside = emit_with(e, OP_ADD, first, plan->borders[0]);
        Step *aligned = emit_binary(e, OP_ADD, inside, steps_to_alignment(loop, inside));
        Step *is_long = emit_binary(
            e, OP_LT, emit_with(e, OP_ADD, first, VECTORS_TO_ALIGN * plan->lanes), last);
        start = emit_select(e, is_long, emit_binary(e, OP_MIN, aligned, start), start);
    }
    Step *end = emit_with(e, OP_ADD, last, plan->lanes - plan->borders[1]);
    Step *steps = emit_with(e, OP_MAX, emit_binary(e, OP_SUB, end, start), 0);
    Step *middle = emit_binary(e, OP_ADD, start, emit_with(e, OP_AND, steps, -loop->width));
    settle_guards(loop);
    loop_run_lanes(loop, start, middle, false);
    Region rest = emit_for(e, middle, last, plan->lanes);
    l->lanes = (Lanes){.plan = plan, .count = plan->lanes};
    loop_run_step(loop, emit_binary(e, OP_MIN, rest.step, emit_with(e, OP_SUB, end, plan->lanes)),
                  true);
    l->lanes = (Lanes){0};
    emit_end(e, rest);
    loop_release_guards(loop);
}

// The masks of both ends are the same in every row. The last vector moves back to end with the
// range.
static void run_with_masked_ends(Loop *loop, Range range) {
    Emitter *e = loop->l->e;
    Step *last = emit_with(e, OP_SUB, range.end, loop->plan->lanes);
    Region any = emit_if(e, emit_binary(e, OP_LT, range.start, range.end));
    run_end(loop, range.start, emit_binary(e, OP_SUB, range.end, range.start));
    Region more = emit_if(e, emit_binary(e, OP_LT, range.start, last));
    run_between_ends(loop, range.start, last);
    run_end(loop, last, NULL);
    emit_end(e, more);
    emit_end(e, any);
}

void loop_run_with_edges(Loop *loop, Range range) {
    Lowering *l = loop->l;
    const Plan *plan = loop->plan;
    if (plan->at_ends && loop_is_repeatable_map(loop)) {
        run_with_masked_ends(loop, range);
        return;
    }
    Step *start = range.start, *end = range.end;
    if (plan->borders[0]) {
        start = clamp(l->e, emit_int(l->e, plan->borders[0]), start, end);
        loop_run_one_by_one(loop, range.start, start);
    }
    const Index *last = index_offset(l->algebra, plan->extent, -plan->borders[1]);
    if (plan->borders[1]) end = clamp(l->e, lower_index(l, last), start, end);
    settle_guards(loop);
    run_interior(loop, start, end);
    loop_release_guards(loop);
    if (plan->borders[1]) loop_run_one_by_one(loop, end, range.end);
}

// The guards are settled, but the instructions that join them are still to come.
static Step *condition_ahead(Loop *loop, const Value *condition) {
    const Instr *def = value_def(condition, IR_OP);
    if (!def || !instr_contains(loop->plan->nests[0], condition->block))
        return lower_value(loop->l, condition);
    Step *first = condition_ahead(loop, def->operands.items[0]);
    if (def->op == OP_NOT) return emit_not(loop->l->e, first);
    return emit_binary(loop->l->e, def->op, first, condition_ahead(loop, def->operands.items[1]));
}

void loop_run_either_side(Loop *loop, Range range) {
    Lowering *l = loop->l;
    const Block *plain = loop->plan->plain_side, *outer = l->taken;
    const Instr *branch = plain->owner;
    bool is_first = plain == branch->blocks[0];
    Step *holds = condition_ahead(loop, branch->operands.items[0]);
    Region has_lanes = emit_if(l->e, is_first ? emit_not(l->e, holds) : holds);
    l->taken = branch->blocks[is_first];
    loop_run_segment(loop, range);
    emit_else(l->e, has_lanes);
    l->taken = plain;
    Region steps = emit_for(l->e, range.start, range.end, 1);
    loop_run_step(loop, steps.step, true);
    emit_end(l->e, steps);
    emit_end(l->e, has_lanes);
    l->taken = outer;
}

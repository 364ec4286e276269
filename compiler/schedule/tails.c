// The steps that a loop's whole vectors leave over, where the processor has no masks for them. The
// last vector moves back over steps that are done, if they can be repeated. Otherwise short vectors
// take what they can, and the very last steps run one by one.
#include "schedule/loop.h"

#include "ir/nest.h"

// A map that overwrites its source would read its own results.
static bool can_repeat(const Loop *loop) {
    if (loop->nest->traits & (HAS_WRITES | HAS_EFFECTS)) return false;
    return nest_all(loop->nest, combine_reduces) || !nest_overwrites(loop->l, loop->nest);
}

int loop_unmasked_lanes(const Loop *loop) {
    enum { SHORT_VECTOR = 8 };
    int lanes = loop->plan->unmasked_lanes;
    return can_repeat(loop) || lanes < SHORT_VECTOR ? lanes : SHORT_VECTOR;
}

static void run_vectors(Loop *loop, Step *start, Step *end) {
    Emitter *e = loop->l->e;
    int lanes = loop->rest_lanes;
    Region region = emit_for(e, start, end, lanes);
    Step *at = emit_binary(e, OP_MIN, region.step, emit_with(e, OP_SUB, end, lanes));
    loop->fresh = emit_not(e, emit_first_lanes(e, emit_binary(e, OP_SUB, region.step, at), lanes));
    loop->l->lanes = (Lanes){.plan = loop->plan, .count = lanes};
    loop_run_step(loop, at, true);
    loop->l->lanes = (Lanes){0};
    loop->fresh = NULL;
    emit_end(e, region);
}

static void run_scalars(Loop *loop, Step *start, Step *end) {
    Emitter *e = loop->l->e;
    if (step_is(emit_binary(e, OP_SUB, end, start), 0)) return;
    loop->fresh = emit_first_lanes(e, emit_int(e, 1), loop->rest_lanes);
    loop_run_one_by_one(loop, start, end);
    loop->fresh = NULL;
}

// No vector moves back out of the range: the steps there may be another thread's, or under other
// guards.
void loop_run_unmasked(Loop *loop, Range range, Step *first_left) {
    Emitter *e = loop->l->e;
    Step *left = emit_binary(e, OP_SUB, range.end, first_left);
    Step *middle =
        emit_binary(e, OP_ADD, first_left, emit_with(e, OP_AND, left, -loop->rest_lanes));
    if (can_repeat(loop)) {
        Step *steps = emit_binary(e, OP_SUB, range.end, range.start);
        middle = emit_select(e, emit_with(e, OP_LT, steps, loop->rest_lanes), middle, range.end);
    }
    run_vectors(loop, first_left, middle);
    run_scalars(loop, middle, range.end);
}

// Of elements, or of a few components each.
bool loop_is_repeatable_map(const Loop *loop) {
    const Instr *nest = loop->nest;
    VEC_EACH (yield, nest->blocks[0]->yields)
        if (yield->type.rank &&
            (tensor_destination(yield) != nest || !nest_has_few_components(yield->def)))
            return false;
    return nest_all(nest, combine_stacks) && can_repeat(loop);
}

// With AVX2 a masked step costs as much as several whole ones.
static bool has_slow_masks(const Loop *loop) {
    const Lowering *l = loop->l;
    return !l->gpu && l->planner.machine->vector_bytes < CACHE_LINE && loop->plan->tail_lanes > 1;
}

bool loop_may_overlap(const Loop *loop, Step *start, Step *end) {
    return has_slow_masks(loop) && start->kind == STEP_CONST && end->kind == STEP_CONST &&
           end->constant.i - start->constant.i >= loop->plan->lanes && loop_is_repeatable_map(loop);
}

void loop_run_overlapping(Loop *loop, Step *start, Step *end, int lanes) {
    Emitter *e = loop->l->e;
    Region region = emit_for(e, start, end, lanes);
    loop->l->lanes = (Lanes){.plan = loop->plan, .count = lanes};
    loop_run_step(loop, emit_binary(e, OP_MIN, region.step, emit_with(e, OP_SUB, end, lanes)),
                  true);
    prefetch_step(loop->l, prefetch_find_pieces(loop->l, loop->plan, loop->places));
    loop->l->lanes = (Lanes){0};
    emit_end(e, region);
}

bool loop_has_open_rows(const Loop *loop) {
    enum { LIGHT_CYCLES = 20 };
    const Plan *plan = loop->plan;
    return has_slow_masks(loop) && !index_is_known(plan->extent) &&
           outermost_nest(loop->nest) != plan->nests[0] &&
           block_cycles(loop->nest->blocks[0]) <= LIGHT_CYCLES;
}

// Such a row may well be mostly what is left over, so only a vector that needs a mask gets one.
void loop_run_open_rest(Loop *loop, Range range, Step *first_left) {
    Emitter *e = loop->l->e;
    int lanes = loop->plan->tail_lanes;
    Step *left = emit_binary(e, OP_SUB, range.end, first_left);
    Step *middle = emit_binary(e, OP_ADD, first_left, emit_with(e, OP_AND, left, -lanes));
    if (loop_is_repeatable_map(loop)) {
        Step *steps = emit_binary(e, OP_SUB, range.end, range.start);
        middle = emit_select(e, emit_with(e, OP_LT, steps, lanes), first_left, range.end);
        loop_run_overlapping(loop, first_left, middle, lanes);
    } else if (loop->width > lanes) {
        Region region = emit_for(e, first_left, middle, lanes);
        loop->l->lanes = (Lanes){.plan = loop->plan, .count = lanes};
        loop_run_step(loop, region.step, true);
        loop->l->lanes = (Lanes){0};
        emit_end(e, region);
    }
    loop_run_lanes(loop, middle, range.end, true);
}

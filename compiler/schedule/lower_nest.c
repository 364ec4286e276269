// Lowers a nest to loops, by its plan.
//
// The range is cut into segments where a guard changes or a long sum has filled a block. A segment
// is a loop of whole steps, `lanes * unroll` wide, and then a loop over what is left.
#include "schedule/loop.h"

#include "ir/nest.h"
#include "schedule/gpu/gpu.h"
#include "schedule/item.h"
#include "schedule/stages.h"

// A sum of floats moves into an f64 total after this many steps, which keeps its error near that of
// a pairwise sum.
enum { BLOCK_STEPS = 128 };

// An argmin or argmax keeps 32-bit positions, so it too runs in blocks if it may be longer than
// this.
enum { MOST_POSITIONS = 1 << 30 };

static bool has_own_lanes(const Loop *loop) { return loop->plan->lanes > 1; }

static bool is_below(Algebra *a, const Index *x, int64_t limit) {
    return index_nonnegative(a, index_sub(a, index_const(a, limit - 1), x));
}

// Whether every segment is a multiple of that many steps.
static bool divides(const Loop *loop, int steps) {
    return !loop->plan->guards.count &&
           index_is_multiple(loop->l->algebra, loop->plan->extent, steps);
}

static bool is_float_sum(const Instr *nest, int position) {
    return nest->combines.items[position] == COMBINE_SUM &&
           dtype_is_float(nest->results.items[position]->type.dtype);
}

// A result beyond some size will have left the caches before it is read, so fetching its old lines
// is a waste. Gives how many elements it has beyond that, or NULL if it is sure to be smaller.
static const Index *excess_over_caches(const Lowering *l, const Value *result) {
    enum { LARGE_BYTES = 48 << 20 };
    Algebra *a = l->algebra;
    if (l->gpu || outermost_nest(result->def) != result->def) return NULL;
    const Index *count = index_product(a, result->type.sizes, result->type.rank);
    int64_t large = LARGE_BYTES / dtype_bytes(result->type.dtype);
    return is_below(a, count, large) ? NULL : index_offset(a, count, -large);
}

static void begin_result(Loop *loop, int position) {
    Lowering *l = loop->l;
    const Plan *plan = loop->plan;
    const Value *result = plan->nests[0]->results.items[position];
    Combine how = loop->nest->combines.items[position];
    if (!combine_reduces(how)) {
        Place place = *place_of(l, result);
        if (!tensor_destination(result) || uses_of(&l->uses, result)->count > 1)
            place.excess = excess_over_caches(l, result);
        for (int i = 0; i < plan->count; i++)
            place = place_part(l, &place, plan->nests[i], position);
        loop->places[position] = place;
    }
    if (combine_collects(how)) return;
    DType t = loop->nest->blocks[0]->yields.items[position]->type.dtype;
    if (combine_scans(how) && dtype_is_float(t)) t = DT_F64;
    Running *running = &loop->running[position];
    if (combine_scans(how) && has_own_lanes(loop)) {
        running->whole = running->rest = accumulator_begin(l->e, how, t, DT_I32, 1);
        return;
    }
    int lanes = has_own_lanes(loop) ? plan->lanes : lanes_for(l, result);
    // Values and positions for each vector of a step would crowd the registers.
    int vectors = combine_locates(how) && has_own_lanes(loop) ? 1 : plan->unroll;
    if (loop->has_whole) running->whole = accumulator_begin(l->e, how, t, DT_I32, lanes * vectors);
    if (loop->has_rest) running->rest = accumulator_begin(l->e, how, t, DT_I32, loop->rest_lanes);
    bool is_sum = is_float_sum(loop->nest, position);
    if (!loop->block || !(is_sum || combine_locates(how))) return;
    if (has_own_lanes(loop)) lanes = 1;
    running->total = accumulator_begin(l->e, how, is_sum ? DT_F64 : t, DT_I64, lanes);
    running->outcome = emit_var_from(l->e, emit_number(l->e, result->type.dtype, 0), lanes);
}

static void accumulate(Loop *loop, int position, Accumulator variables) {
    Lowering *l = loop->l;
    const Value *term = loop->nest->blocks[0]->yields.items[position];
    Step *mask = has_own_lanes(loop) ? l->lanes.mask : NULL, *step = NULL;
    if (loop->fresh) mask = loop->fresh;
    if (combine_scans(variables.how) && has_own_lanes(loop)) {
        Step *terms = emit_splat(l->e, lower_value(l, term), l->lanes.count);
        Step *sums = accumulator_scan(l->e, variables, terms, mask);
        place_store(l, &loop->places[position], emit_cast(l->e, sums, term->type.dtype));
        return;
    }
    if (variables.position) {
        step = emit_cast(
            l->e, emit_binary(l->e, OP_SUB, *scalar_of(l, loop->plan->axis), loop->block_start),
            DT_I32);
        if (has_own_lanes(loop))
            step = emit_binary(l->e, OP_ADD, step, emit_iota(l->e, step->dtype, l->lanes.count));
    }
    bool is_product = is_float_sum(loop->nest, position) && value_op(term, OP_MUL);
    Step *first = lower_value(l, is_product ? term->def->operands.items[0] : term);
    Step *second = is_product ? lower_value(l, term->def->operands.items[1]) : NULL;
    accumulator_add(l->e, variables, first, second, step, mask);
    if (combine_scans(variables.how))
        place_store(l, &loop->places[position],
                    emit_cast(l->e, emit_get(l->e, variables.value), term->type.dtype));
}

void loop_run_step(Loop *loop, Step *at, bool is_rest) {
    Lowering *l = loop->l;
    const Block *body = loop->nest->blocks[0];
    *scalar_of(l, loop->plan->axis) = at;
    for (int i = 0; i < body->yields.count; i++) {
        const Value *yield = body->yields.items[i];
        if (yield->type.rank && tensor_destination(yield) == loop->nest)
            *place_of(l, yield) = loop->places[i];
    }
    Scope scope = lower_block(l, body, (ValueList){0});
    for (int i = 0; i < body->yields.count; i++) {
        const Value *yield = body->yields.items[i];
        if (!combine_collects(loop->nest->combines.items[i]))
            accumulate(loop, i, is_rest ? loop->running[i].rest : loop->running[i].whole);
        else if (!yield->type.rank)
            place_store(l, &loop->places[i], lower_value(l, yield));
        else if (tensor_destination(yield) != loop->nest && scratch_lanes(l) > 1)
            place_copy_in_lanes(l, yield, &loop->places[i]);
        else if (tensor_destination(yield) != loop->nest)
            lower_copy(l, yield, place_address(l, &loop->places[i], yield->type.dtype));
    }
    scope_free_dead(l, &scope);
}

// With every turn written out, all of a thread's loads are in flight at once, and serve its later
// passes too.
static Region each_turn(Loop *loop, int turns, Step **at) {
    Emitter *e = loop->l->e;
    Region turn = emit_count(e, emit_int(e, turns));
    unroll_by(turn, turns);
    loop->l->gpu->own_position = emit_with(e, OP_MUL, turn.step, loop->width);
    *at = emit_binary(e, OP_ADD, emit_with(e, OP_MUL, loop->l->gpu->own_position, loop->parts),
                      emit_with(e, OP_MUL, loop->part, loop->width));
    if (!divides(loop, loop->parts * loop->width))
        emit_if(e, emit_with(e, OP_LT, *at, loop->plan->extent->constant));
    return turn;
}

// The step that lies as far before the last one of that width as `step` lies after the first.
static Step *mirrored_step(Emitter *e, Step *start, Step *end, int width, Step *step) {
    Step *span = emit_with(e, OP_SUB, emit_binary(e, OP_SUB, end, start), 1);
    Step *last = emit_binary(e, OP_ADD, start, emit_with(e, OP_AND, span, -width));
    return emit_binary(e, OP_SUB, last, emit_binary(e, OP_SUB, step, start));
}

// Opens a loop over this part's steps, `width` at a time. `*at` is the first of them.
static Region each_step(Loop *loop, Step *start, Step *end, int width, Step **at) {
    Emitter *e = loop->l->e;
    int turns = loop->l->gpu ? gpu_written_out_turns(loop->plan, loop->parts) : 0;
    if (turns) return each_turn(loop, turns, at);
    int stride = loop->parts * width;
    Step *own = emit_with(e, OP_MUL, loop->part, width);
    // A count that all parts have in common lets the compiler write the steps out.
    bool is_even = loop->parts > 1 && width == loop->width && divides(loop, stride);
    Region region = emit_for(e, is_even ? start : emit_binary(e, OP_ADD, start, own), end, stride);
    *at = is_even ? emit_binary(e, OP_ADD, region.step, own) : region.step;
    if (loop->is_backward) *at = mirrored_step(e, start, end, width, region.step);
    if (loop->parts == 1 && start->kind == STEP_CONST && end->kind == STEP_CONST &&
        end->constant.i - start->constant.i <= width)
        *at = start; // The mask of a short row is then known.
    bool is_long = width == loop->width && (step_is(start, 0) || loop->block);
    if (loop->l->gpu && is_long) gpu_unroll(region, loop->plan, loop->parts > 1);
    return region;
}

static void split_into_stages(const Loop *loop, Region region, int width) {
    enum { FEWEST_STEPS = 2 };
    Lowering *l = loop->l;
    if (l->gpu || in_host(l) || (loop->nest->traits & HAS_WRITES) ||
        index_estimate(loop->plan->extent) < FEWEST_STEPS * width)
        return;
    run_in_stages(l->e, region.step, stack_room(l));
}

void loop_run_lanes(Loop *loop, Step *start, Step *end, bool is_rest) {
    Lowering *l = loop->l;
    int lanes = is_rest ? loop->plan->tail_lanes : loop->width;
    Step *at;
    Region region = each_step(loop, start, end, lanes, &at);
    l->lanes = (Lanes){.plan = loop->plan, .count = lanes};
    if (is_rest && lanes > 1 && !divides(loop, lanes)) {
        l->lanes.left = emit_binary(l->e, OP_SUB, end, at);
        l->lanes.mask = l->lanes.tail_mask = emit_first_lanes(l->e, l->lanes.left, lanes);
    }
    loop_run_step(loop, at, is_rest);
    if (!is_rest) prefetch_step(l, prefetch_find(l, loop->plan));
    if (!is_rest) prefetch_step(l, prefetch_find_rows_in_lanes(l, loop->plan));
    prefetch_step(l, prefetch_find_side_by_side(l, loop->plan));
    prefetch_step(l, prefetch_find_pieces(l, loop->plan, loop->places));
    l->lanes = (Lanes){0};
    emit_end(l->e, region);
    if (!is_rest) split_into_stages(loop, region, lanes);
}

static bool has_rows(const Instr *nest) {
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr->kind == IR_NEST) return true;
    return false;
}

// A scatter is cut into a few tasks at most, so one of many rows looks for an interrupt itself.
static void poll_in_scatter(const Loop *loop, Step *at) {
    enum { ROWS = 256 };
    Lowering *l = loop->l;
    if (!(loop->nest->traits & HAS_WRITES) || l->gpu || l->lanes.plan || in_host(l) ||
        !has_rows(loop->nest) || is_below(l->algebra, loop->plan->extent, ROWS))
        return;
    Region is_due =
        emit_if(l->e, emit_with(l->e, OP_EQ, emit_with(l->e, OP_AND, at, ROWS - 1), ROWS - 1));
    lower_poll(l, loop->nest);
    emit_end(l->e, is_due);
}

static void run_rest(Loop *loop, Range range, Step *first_left) {
    if (loop->plan->unmasked_lanes)
        loop_run_unmasked(loop, range, first_left);
    else if (loop_may_overlap(loop, range.start, range.end))
        loop_run_overlapping(loop, first_left, range.end, loop->plan->tail_lanes);
    else if (loop_has_open_rows(loop) && !loop->is_backward)
        loop_run_open_rest(loop, range, first_left);
    else
        loop_run_lanes(loop, first_left, range.end, true);
}

static void run_vectors(Loop *loop, Range range) {
    Emitter *e = loop->l->e;
    Step *middle = loop->has_whole ? range.end : range.start;
    if (loop->has_whole && loop->has_rest) {
        Step *steps = emit_binary(e, OP_SUB, range.end, range.start);
        middle = emit_binary(e, OP_ADD, range.start, emit_with(e, OP_AND, steps, -loop->width));
    }
    if (loop->has_rest && loop->is_backward) run_rest(loop, range, middle);
    if (loop->has_whole) loop_run_lanes(loop, range.start, middle, false);
    if (loop->has_rest && !loop->is_backward) run_rest(loop, range, middle);
}

void loop_run_segment(Loop *loop, Range range) {
    Emitter *e = loop->l->e;
    if (range.is_one_step && has_own_lanes(loop)) {
        loop->l->lanes = (Lanes){.plan = loop->plan, .count = loop->width};
        loop_run_step(loop, range.start, false);
        loop->l->lanes = (Lanes){0};
    } else if (range.is_one_step) {
        loop_run_step(loop, range.start, false);
    } else if (!has_own_lanes(loop)) {
        Step *at;
        Region region = each_step(loop, range.start, range.end, 1, &at);
        loop_run_step(loop, at, false);
        poll_in_scatter(loop, at);
        emit_end(e, region);
        if (loop->l->lanes.plan) split_into_stages(loop, region, 1);
    } else {
        run_vectors(loop, range);
    }
}

// What the two accumulators of a result hold together.
static Accumulator gather(Loop *loop, const Running *running) {
    Emitter *e = loop->l->e;
    Accumulator all = accumulator_get(e, loop->has_whole ? running->whole : running->rest);
    if (!has_own_lanes(loop)) return all;
    if (loop->has_whole && loop->has_rest) {
        all = accumulator_fold(e, all, loop->rest_lanes);
        all = accumulator_join(e, all, accumulator_get(e, running->rest));
    }
    return accumulator_fold(e, all, 1);
}

static void set_outcome(Emitter *e, const Running *running, Accumulator held) {
    emit_set(e, running->outcome,
             emit_cast(e, held.position ? held.position : held.value, running->outcome->dtype));
}

// Leaves the loop over segments if `is_only`: a short reduction needs no total.
static void finish_block(Loop *loop, Step *is_only) {
    Emitter *e = loop->l->e;
    Accumulator *blocks = NEW_ARRAY(e->c, Accumulator, loop->nest->results.count);
    for (int i = 0; i < loop->nest->results.count; i++) {
        if (!loop->running[i].outcome) continue;
        blocks[i] = gather(loop, &loop->running[i]);
        set_outcome(e, &loop->running[i], blocks[i]);
    }
    emit_break_if(e, is_only);
    for (int i = 0; i < loop->nest->results.count; i++) {
        const Running *running = &loop->running[i];
        if (!running->outcome) continue;
        Step *position = blocks[i].position;
        if (position)
            position = emit_binary(e, OP_ADD, emit_cast(e, position, DT_I64), loop->block_start);
        accumulator_add(e, running->total, blocks[i].value, NULL, position, NULL);
        set_outcome(e, running, accumulator_get(e, running->total));
        if (loop->has_whole) accumulator_clear(e, running->whole);
        if (loop->has_rest) accumulator_clear(e, running->rest);
    }
}

// Settles the guard for the segment that begins at `start`, and gives the step at which it changes.
static Step *settle_guard(Loop *loop, const Value *guard, Step *start) {
    Lowering *l = loop->l;
    *scalar_of(l, loop->plan->axis) = start;
    *scalar_of(l, guard) = NULL;
    *scalar_of(l, guard) = lower_value(l, guard);
    return lower_index(l, guard_change(l->algebra, loop->plan, guard).step);
}

static void run_segments(Loop *loop, Range range) {
    Emitter *e = loop->l->e;
    Step *next = emit_var_from(e, range.start, 1);
    Region region = emit_count(e, emit_int(e, INT64_MAX));
    Step *start = emit_get(e, next), *end = range.end;
    emit_break_if(e, emit_binary(e, OP_LE, range.end, start));
    if (loop->block) {
        loop->block_start = start;
        end = emit_binary(e, OP_MIN, end, emit_with(e, OP_ADD, start, loop->block));
    }
    VEC_EACH (guard, loop->plan->guards) {
        Step *change = settle_guard(loop, guard, start);
        Step *is_ahead = emit_binary(e, OP_LT, start, change);
        end = emit_select(e, is_ahead, emit_binary(e, OP_MIN, end, change), end);
    }
    // A map that a guard has left between two vectors catches up, so that none straddles cache
    // lines.
    if (loop->plan->guards.count && loop->plan->tail_lanes > 1 &&
        nest_all(loop->nest, combine_collects)) {
        Step *aligned = emit_with(e, OP_AND, emit_with(e, OP_ADD, start, loop->plan->lanes - 1),
                                  -loop->plan->lanes);
        end = emit_select(e, emit_binary(e, OP_LT, start, aligned),
                          emit_binary(e, OP_MIN, end, aligned), end);
    }
    (loop->plan->plain_side ? loop_run_either_side
                            : loop_run_segment)(loop, (Range){.start = start, .end = end});
    if (loop->block) {
        Step *is_first = emit_with(e, OP_EQ, region.step, 0);
        Step *is_only = emit_both(e, is_first, emit_binary(e, OP_EQ, end, range.end));
        finish_block(loop, loop->parts > 1 ? emit_number(e, DT_BOOL, 0) : is_only);
    }
    emit_set(e, next, end);
    emit_end(e, region);
    loop_release_guards(loop);
}

static int64_t block_steps(const Loop *loop) {
    Algebra *a = loop->l->algebra;
    int64_t summed = (int64_t)BLOCK_STEPS * loop->width * loop->parts, steps = 0;
    for (int i = 0; i < loop->nest->results.count; i++) {
        if (is_float_sum(loop->nest, i) && !is_below(a, loop->plan->extent, 2 * summed + 1))
            return summed;
        if (combine_locates(loop->nest->combines.items[i]) &&
            !is_below(a, loop->plan->extent, MOST_POSITIONS))
            steps = MOST_POSITIONS;
    }
    return steps;
}

static Loop begin_loop(Lowering *l, Range range) {
    const Plan *plan = range.plan;
    Algebra *a = l->algebra;
    Loop loop = {
        .l = l, .plan = plan, .nest = plan_innermost(plan), .width = plan->lanes * plan->unroll};
    loop.parts = range.parts > 1 ? range.parts : 1;
    loop.is_backward = range.is_backward;
    loop.part = range.parts > 1 ? range.part : emit_int(l->e, 0);
    int count = loop.nest->results.count;
    loop.has_rest = has_own_lanes(&loop) && !divides(&loop, loop.width);
    loop.has_whole = !loop.has_rest || !is_below(a, plan->extent, loop.width);
    loop.rest_lanes = plan->unmasked_lanes ? loop_unmasked_lanes(&loop) : plan->tail_lanes;
    loop.block = block_steps(&loop);
    loop.block_start = emit_int(l->e, 0);
    loop.places = NEW_ARRAY(l->c, Place, count);
    loop.running = NEW_ARRAY(l->c, Running, count);
    for (int i = 0; i < plan->count; i++)
        *scalar_of(l, nest_axis(plan->nests[i])) = emit_int(l->e, 0);
    for (int i = 0; i < count; i++) begin_result(&loop, i);
    return loop;
}

static void end_loop(Loop *loop) {
    Lowering *l = loop->l;
    for (int i = 0; i < loop->nest->results.count; i++) {
        const Value *result = loop->plan->nests[0]->results.items[i];
        if (result->type.rank) continue;
        const Running *running = &loop->running[i];
        Accumulator all = running->outcome
                              ? (Accumulator){.value = emit_get(l->e, running->outcome)}
                              : gather(loop, running);
        *scalar_of(l, result) =
            emit_cast(l->e, all.position ? all.position : all.value, result->type.dtype);
    }
}

static Loop run_loop(Lowering *l, Range range) {
    Loop loop = begin_loop(l, range);
    if (loop_has_edges(&loop))
        loop_run_with_edges(&loop, range);
    else if (loop.block || loop.plan->guards.count)
        run_segments(&loop, range);
    else
        loop_run_segment(&loop, range);
    return loop;
}

void lower_part_of_nest(Lowering *l, Range range, const Accumulator *parts) {
    Loop loop = run_loop(l, range);
    for (int i = 0; i < loop.nest->results.count; i++) {
        if (!parts[i].value) continue;
        const Running *running = &loop.running[i];
        Accumulator own =
            running->outcome ? accumulator_get(l->e, running->total) : gather(&loop, running);
        emit_set(l->e, parts[i].value, emit_cast(l->e, own.value, parts[i].value->dtype));
        if (own.position) emit_set(l->e, parts[i].position, emit_cast(l->e, own.position, DT_I64));
    }
}

Range lower_whole_range(Lowering *l, const Plan *plan) {
    Range range = {
        .start = emit_int(l->e, 0), .is_one_step = index_is(plan->extent, 1), .plan = plan};
    range.end = lower_index(l, plan->extent);
    return range;
}

void lower_set_range(Lowering *l, Range range) {
    map_put(l->c, &l->ranges, range.plan->nests[0], compiler_copy(l->c, &range, sizeof range));
}

void lower_nest(Lowering *l, const Instr *nest) {
    bool is_plain = in_host(l) || l->lanes.plan || l->gpu;
    if (!is_plain && (lower_convolution(l, nest) || lower_product(l, nest) ||
                      lower_squares(l, nest) || lower_transpose(l, nest)))
        return;
    const Range *shared = map_get(&l->ranges, nest);
    const Item *item = l->lanes.plan ? l->lanes.plan->step_item
                       : is_plain    ? NULL
                                     : plan_nest(&l->planner, nest)->own_item;
    if (!shared && item && item->nests[0] == nest && lower_item(l, item)) return;
    if (lower_interleaved(l, nest)) return;
    if (shared) map_put(l->c, &l->ranges, nest, NULL);
    Plan plain = in_host(l) || l->gpu ? plan_single(nest)
                 : is_plain           ? plan_without_lanes(l->algebra, nest)
                                      : (Plan){0};
    const Plan *plan = is_plain ? &plain : plan_nest(&l->planner, nest);
    Loop loop = run_loop(l, shared ? *shared : lower_whole_range(l, plan));
    end_loop(&loop);
}

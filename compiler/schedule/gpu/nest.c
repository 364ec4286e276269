// Shares out a nest's steps, as its layout says: among the grid, or among a team.
#include "schedule/gpu/gpu.h"

#include "ir/nest.h"

enum { BLOCK_THREADS = 256, SMALL_BLOCK_THREADS = 128, FEWEST_BLOCKS = 512 };
enum { COUNTING_THREADS = 512, COUNTING_BLOCKS = 512, COUNTED_A_THREAD = 16 };

// How many items the loop at `position` has. A thread's lanes are one item.
static const Index *loop_items(Lowering *l, const Layout *layout, int position) {
    const Plan *plan = layout->loops[position];
    return index_ceil_div(l->algebra, plan->extent, plan->lanes);
}

static const Index *all_items(Lowering *l, const Layout *layout) {
    const Index *items = index_const(l->algebra, 1);
    for (int i = 0; i < layout->count; i++)
        items = index_mul(l->algebra, items, loop_items(l, layout, i));
    return items;
}

static Range one_item(Lowering *l, const Plan *plan, Step *item) {
    Emitter *e = l->e;
    Range range = {.start = emit_with(e, OP_MUL, item, plan->lanes), .plan = plan};
    range.is_one_step = index_is_multiple(l->algebra, plan->extent, plan->lanes);
    if (range.is_one_step) return range;
    range.end = emit_with(e, OP_ADD, range.start, plan->lanes);
    range.end = emit_binary(e, OP_MIN, range.end, lower_index(l, plan->extent));
    return range;
}

// Has `team` run one item, an i64.
static void run_item(Lowering *l, const Layout *layout, Step *item, Team team) {
    Emitter *e = l->e;
    const Index *items = all_items(l, layout);
    DType t = position_type(items);
    Step *rest = emit_cast(e, item, t);
    for (int i = layout->count - 1; i >= 0; i--) {
        Step *digit = rest;
        if (i)
            digit = emit_take_digit(e, &rest,
                                    emit_cast(e, lower_index(l, loop_items(l, layout, i)), t));
        lower_set_range(l, one_item(l, layout->loops[i], emit_cast(e, digit, DT_I64)));
    }
    Team outer = l->gpu->team;
    l->gpu->team = team;
    lower_nest(l, layout->loops[0]->nests[0]);
    l->gpu->team = outer;
}

// Which of the team's parts this thread is in, as an i64.
static Step *own_part(Lowering *l, Team team, int part_size) {
    team.low *= part_size;
    return emit_cast(l->e, team_rank(l, team), DT_I64);
}

static int block_threads(const Layout *layout) {
    if (layout->columns) return layout->columns * layout->threads;
    if (layout->threads > WARP || !layout->count) return layout->threads;
    double threads = layout->items * layout->threads;
    if (threads >= FEWEST_BLOCKS * BLOCK_THREADS && layout->threads == 1) return BLOCK_THREADS;
    // Few teams had better have a multiprocessor each.
    return layout->threads > 1 && threads < FEWEST_BLOCKS * WARP ? WARP : SMALL_BLOCK_THREADS;
}

// Teams beyond the last item repeat it, so that they reach the same barriers.
static void run_column(Lowering *l, const Layout *layout, Step *first, Step *items) {
    Emitter *e = l->e;
    Step *item = emit_binary(e, OP_ADD, first, own_part(l, (Team){1, layout->columns, NULL}, 1));
    Team team = {layout->columns, gpu_threads(l), emit_binary(e, OP_LT, item, items)};
    run_item(l, layout, emit_binary(e, OP_MIN, item, emit_with(e, OP_SUB, items, 1)), team);
}

static void run_block(Lowering *l, const Layout *layout, Step *first, bool is_whole) {
    Emitter *e = l->e;
    const Index *items = all_items(l, layout);
    if (layout->columns) {
        run_column(l, layout, first, lower_index(l, items));
        return;
    }
    Step *own = own_part(l, (Team){1, gpu_threads(l), NULL}, layout->threads);
    Step *item = emit_binary(e, OP_ADD, first, own);
    Region exists = is_whole ? (Region){NULL, e->body}
                             : emit_if(e, emit_binary(e, OP_LT, item, lower_index(l, items)));
    run_item(l, layout, item, (Team){1, layout->threads, NULL});
    emit_end(e, exists);
}

// Whole blocks need no test for each item, which would keep its loads from the others'.
static void run_turns(Lowering *l, const Layout *layout, Step *block, int in_block) {
    Emitter *e = l->e;
    Step *first = emit_with(e, OP_MUL, block, (int64_t)in_block * layout->turns);
    const Index *items = all_items(l, layout);
    bool is_even = index_is_multiple(l->algebra, items, (int64_t)in_block * layout->turns);
    if (layout->turns == 1) {
        run_block(l, layout, first, is_even);
        return;
    }
    Step *end = emit_with(e, OP_ADD, first, (int64_t)in_block * layout->turns);
    Region is_whole = is_even ? (Region){NULL, e->body}
                              : emit_if(e, emit_binary(e, OP_LE, end, lower_index(l, items)));
    for (int side = 0; side < (is_even ? 1 : 2); side++) {
        if (side) emit_else(e, is_whole);
        Region turn = emit_count(e, emit_int(e, layout->turns));
        unroll_by(turn, side ? 1 : layout->turns);
        run_block(l, layout,
                  emit_binary(e, OP_ADD, first, emit_with(e, OP_MUL, turn.step, in_block)), !side);
        emit_end(e, turn);
    }
    emit_end(e, is_whole);
}

// A few blocks take many items each, so that their own counts are few beside those.
static void launch_counting(Lowering *l, const Instr *root, const Layout *layout,
                            const Value *counted) {
    Algebra *a = l->algebra;
    const Index *items = all_items(l, layout);
    GpuKernel kernel;
    gpu_kernel_begin(l, &kernel, root, COUNTING_THREADS);
    Emitter *e = l->e;
    Region counting = gpu_begin_counts(l, counted);
    Step *first = emit_with(e, OP_MUL, emit_coordinate(e, GPU_BLOCK), COUNTING_THREADS);
    Step *stride = emit_with(e, OP_MUL, emit_coordinate(e, GPU_BLOCKS), COUNTING_THREADS);
    Region item =
        emit_strided_for(e, emit_cast(e, emit_binary(e, OP_ADD, first, kernel.thread), DT_I64),
                         lower_index(l, items), emit_cast(e, stride, DT_I64));
    gpu_unroll(item, layout->loops[layout->count - 1], true);
    run_item(l, layout, item.step, single_thread);
    emit_end(e, item);
    gpu_end_counts(l, counting);
    const Index *blocks = index_ceil_div(a, items, (int64_t)COUNTING_THREADS * COUNTED_A_THREAD);
    gpu_kernel_launch(l, &kernel, index_min(a, blocks, index_const(a, COUNTING_BLOCKS)));
}

static void launch_teams(Lowering *l, const Instr *root) {
    Layout layout = layout_of_grid(l, root);
    int threads = block_threads(&layout), in_block = threads / layout.threads;
    const Index *blocks =
        index_ceil_div(l->algebra, all_items(l, &layout), (int64_t)in_block * layout.turns);
    if (index_is(blocks, 0)) return;
    const Value *counted = gpu_counted_tensor(l, root, &layout);
    if (counted) {
        launch_counting(l, root, &layout, counted);
        return;
    }
    GpuKernel kernel;
    gpu_kernel_begin(l, &kernel, root, threads);
    if (layout.count) {
        Step *block;
        Region each = gpu_each_block(l, blocks, &block);
        run_turns(l, &layout, block, in_block);
        emit_end(l->e, each);
    } else {
        kernel.team = (Team){1, threads, NULL};
        gpu_lower_nest(l, root);
    }
    gpu_kernel_launch(l, &kernel, blocks);
}

void gpu_launch_nest(Lowering *l, const Instr *root) {
    GpuContraction found;
    if (!gpu_contraction_match(l->c, root, &found)) {
        launch_teams(l, root);
        return;
    }
    Region declined = gpu_offer_product(l, &found);
    gpu_launch_contraction(l, &found);
    emit_end(l->e, declined);
}

static void share_maps(Lowering *l, const Layout *layout, const Instr *nest) {
    Team team = l->gpu->team;
    Region attempt = team_attempt(l, nest);
    Region each = emit_for(l->e, own_part(l, team, layout->threads),
                           lower_index(l, all_items(l, layout)), team_size(team) / layout->threads);
    run_item(l, layout, each.step, (Team){1, layout->threads, NULL});
    emit_end(l->e, each);
    team_end_attempt(l, attempt);
}

// Variables for what each part of the team makes of the nest's reductions.
static Accumulator *begin_parts(Lowering *l, const Instr *nest) {
    Accumulator *parts = NEW_ARRAY(l->c, Accumulator, nest->results.count);
    VEC_EACH (how, nest->combines) {
        DType t = nest->blocks[0]->yields.items[how_at]->type.dtype;
        if (combine_reduces(how)) parts[how_at] = accumulator_begin(l->e, how, t, DT_I64, 1);
    }
    return parts;
}

static void share_loop(Lowering *l, const Layout *layout, const Instr *nest) {
    Emitter *e = l->e;
    const Plan *plan = layout->loops[0];
    Team team = l->gpu->team;
    Range range = lower_whole_range(l, plan);
    range.is_one_step = false;
    range.parts = team_size(team) / layout->threads;
    range.part = own_part(l, team, layout->threads);
    Accumulator *parts = begin_parts(l, plan_innermost(plan));
    Region attempt = team_attempt(l, nest);
    l->gpu->team = (Team){1, layout->threads, NULL};
    lower_part_of_nest(l, range, parts);
    l->gpu->team = team;
    team_end_attempt(l, attempt);
    VEC_EACH (result, nest->results) {
        if (result->type.rank) continue;
        Accumulator all = team_pool(l, accumulator_get(e, parts[result_at]), layout->threads);
        *scalar_of(l, result) = all.position ? all.position : all.value;
    }
}

// Whether the team may read, in this kernel, what the nest stores.
static bool is_read_back(Lowering *l, const Instr *nest) {
    VEC_EACH (result, nest->results)
        if (result->type.rank && nest != l->gpu->root && !place_of(l, result)->is_threads_own &&
            (!tensor_destination(result) || uses_of(&l->uses, result)->count > 1))
            return true;
    return nest->traits & HAS_WRITES;
}

static void share(Lowering *l, const Instr *nest) {
    if (gpu_lower_contraction(l, nest)) return;
    Layout layout = layout_of_team(l, nest);
    int size = team_size(l->gpu->team);
    if (size > 1 && nest_scans(nest) && gpu_lower_scan(l, nest)) return;
    if (!layout.count || layout.threads == size) {
        if (size == 1 && layout.count) lower_set_range(l, lower_whole_range(l, layout.loops[0]));
        lower_nest(l, nest);
    } else {
        (layout.count == 1 ? share_loop : share_maps)(l, &layout, nest);
    }
}

void gpu_lower_nest(Lowering *l, const Instr *nest) {
    if (map_get(&l->ranges, nest)) {
        lower_nest(l, nest);
        return;
    }
    bool needs_barriers = is_read_back(l, nest);
    if (needs_barriers) team_wait(l);
    share(l, nest);
    if (needs_barriers) team_wait(l);
}

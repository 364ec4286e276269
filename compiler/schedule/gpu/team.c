// What the threads of a team do together. Within a warp they exchange registers, and between warps
// they go through shared memory. The order is fixed, so results repeat.
#include "schedule/gpu/gpu.h"

static int smaller(int x, int y) { return x < y ? x : y; }

static Step *thread_bits(Lowering *l, int low, int high) {
    Step *kept = emit_with(l->e, OP_AND, l->gpu->thread, high - 1);
    return low == 1 ? kept : emit_with(l->e, OP_SHR, kept, __builtin_ctz((unsigned)low));
}

Step *team_rank(Lowering *l, Team team) {
    return team_size(team) == 1 ? emit_number(l->e, DT_I32, 0)
                                : thread_bits(l, team.low, team.high);
}

// `condition` may be NULL.
static Step *barrier(Lowering *l, Step *condition) {
    Step *step = emit_step(l->e, STEP_BARRIER, DT_BOOL, condition ? 1 : 0, &condition, !!condition);
    step->number = l->gpu->team.high;
    return step;
}

void team_wait(Lowering *l) {
    if (team_size(l->gpu->team) > 1) barrier(l, NULL);
}

Region team_leader(Lowering *l) {
    Team team = l->gpu->team;
    if (team_size(team) == 1) return (Region){NULL, l->e->body};
    Step *is_first = emit_with(l->e, OP_EQ, team_rank(l, team), 0);
    return emit_if(l->e, emit_both(l->e, team.is_live, is_first));
}

Region team_each(Lowering *l, Step *end) {
    Team team = l->gpu->team;
    return emit_for(l->e, emit_cast(l->e, team_rank(l, team), DT_I64), end, team_size(team));
}

void gpu_copy(Lowering *l, const Value *tensor, Step *destination) {
    Emitter *e = l->e;
    DType t = tensor->type.dtype;
    const Index *count = index_product(l->algebra, tensor->type.sizes, tensor->type.rank);
    Step *source = place_address(l, place_of(l, tensor), t);
    team_wait(l);
    Region each = team_each(l, lower_index(l, count));
    Step *element = emit_load(e, t, 1, emit_offset(e, source, each.step, t), NULL);
    emit_store(e, emit_offset(e, destination, each.step, t), NULL, element);
    emit_end(e, each);
    team_wait(l);
}

Region team_attempt(Lowering *l, const Instr *instr) {
    if (team_size(l->gpu->team) == 1 || !(instr->traits & MAY_FAIL))
        return (Region){NULL, l->e->body};
    return emit_attempt(l->e);
}

void team_end_attempt(Lowering *l, Region attempt) {
    emit_end(l->e, attempt);
    if (attempt.step) emit_fail_if(l->e, barrier(l, attempt.step));
}

static Step *exchange(Lowering *l, Step *x, Step *from, int width) {
    Step *step = emit_step(l->e, STEP_EXCHANGE, x->dtype, 1, STEPS(x, from));
    step->number = width;
    return step;
}

static Accumulator fetch(Lowering *l, Accumulator x, Step *from, int width) {
    Step *value = exchange(l, x.value, from, width);
    return (Accumulator){x.how, value, x.position ? exchange(l, x.position, from, width) : NULL};
}

// Joins the threads of a warp whose numbers differ in the bits from `low` up to `high`.
static Accumulator pool_in_warp(Lowering *l, Accumulator x, int low, int high) {
    Emitter *e = l->e;
    if (low >= high) return x;
    Step *lane = thread_bits(l, 1, high);
    for (int bit = low; bit < high; bit *= 2)
        x = accumulator_join(e, x, fetch(l, x, emit_with(e, OP_XOR, lane, bit), high));
    // The extreme of 0 and -0 depends on their order, and the team must agree.
    bool may_differ =
        dtype_is_float(x.value->dtype) && (x.how == COMBINE_MIN || x.how == COMBINE_MAX);
    return may_differ ? fetch(l, x, emit_with(e, OP_AND, lane, low - 1), high) : x;
}

// Room in shared memory for some of what an accumulator holds.
static Accumulator board_for(Lowering *l, Accumulator x, int64_t count) {
    Step *values = gpu_shared(l, count * dtype_bytes(x.value->dtype));
    return (Accumulator){x.how, values, x.position ? gpu_shared(l, count * 8) : NULL};
}

// The threads for which `condition` holds post `x`, and all then see it.
static void post(Lowering *l, Accumulator board, Step *condition, Step *at, Accumulator x) {
    Emitter *e = l->e;
    at = emit_cast(e, at, DT_I64);
    team_wait(l);
    Region posts = emit_if(e, condition);
    emit_store(e, emit_offset(e, board.value, at, x.value->dtype), NULL, x.value);
    if (x.position) emit_store(e, emit_offset(e, board.position, at, DT_I64), NULL, x.position);
    emit_end(e, posts);
    team_wait(l);
}

static Accumulator posted(Lowering *l, Accumulator board, DType t, Step *at) {
    Emitter *e = l->e;
    at = emit_cast(e, at, DT_I64);
    Accumulator x = {board.how, emit_load(e, t, 1, emit_offset(e, board.value, at, t), NULL), NULL};
    if (board.position)
        x.position = emit_load(e, DT_I64, 1, emit_offset(e, board.position, at, DT_I64), NULL);
    return x;
}

// Each warp posts a value for each of the interleaved teams, and then pools all the posts itself.
static Accumulator pool_warps(Lowering *l, Accumulator x) {
    Emitter *e = l->e;
    Team team = l->gpu->team;
    int posts = team.high / WARP * team.low, width = smaller(posts, WARP);
    Accumulator board = board_for(l, x, posts);
    Step *lane = thread_bits(l, 1, WARP), *warp = thread_bits(l, WARP, team.high);
    Step *own = emit_binary(e, OP_ADD, emit_with(e, OP_MUL, warp, team.low), lane);
    post(l, board, emit_with(e, OP_LT, lane, team.low), own, x);
    Step *first = thread_bits(l, 1, width);
    DType t = x.value->dtype;
    x = posted(l, board, t, first);
    for (int next = width; next < posts; next += width)
        x = accumulator_join(e, x, posted(l, board, t, emit_with(e, OP_ADD, first, next)));
    return pool_in_warp(l, x, team.low, width);
}

Accumulator team_pool(Lowering *l, Accumulator held, int part_size) {
    Team team = l->gpu->team;
    held = pool_in_warp(l, held, team.low * part_size, smaller(team.high, WARP));
    return team.high > WARP ? pool_warps(l, held) : held;
}

static Accumulator scan_in_warp(Lowering *l, Accumulator x, int width) {
    Emitter *e = l->e;
    Step *lane = thread_bits(l, 1, width);
    for (int distance = 1; distance < width; distance *= 2) {
        Step *from = emit_with(e, OP_SUB, lane, distance);
        Accumulator earlier = fetch(l, x, emit_with(e, OP_MAX, from, 0), width);
        Step *joined = accumulator_join(e, earlier, x).value;
        x.value = emit_select(e, emit_with(e, OP_LT, from, 0), x.value, joined);
    }
    return x;
}

// What the thread before this one holds, among `width`; for the first, the identity.
static Accumulator from_previous(Lowering *l, Accumulator x, Step *rank, int width) {
    Emitter *e = l->e;
    DType t = x.value->dtype;
    x = fetch(l, x, emit_with(e, OP_MAX, emit_with(e, OP_SUB, rank, 1), 0), width);
    x.value = emit_select(e, emit_with(e, OP_EQ, rank, 0),
                          emit_const(e, t, combine_identity(x.how, t)), x.value);
    return x;
}

Accumulator team_scan(Lowering *l, Accumulator held, Accumulator *all) {
    Emitter *e = l->e;
    int size = team_size(l->gpu->team), width = smaller(size, WARP), warps = size / WARP;
    held = scan_in_warp(l, held, width);
    Accumulator before = from_previous(l, held, thread_bits(l, 1, width), width);
    if (size <= WARP) {
        *all = fetch(l, held, emit_number(e, DT_I32, width - 1), width);
        return before;
    }
    Accumulator board = board_for(l, held, warps);
    Step *warp = thread_bits(l, WARP, size);
    post(l, board, emit_with(e, OP_EQ, thread_bits(l, 1, WARP), WARP - 1), warp, held);
    Accumulator totals =
        scan_in_warp(l, posted(l, board, held.value->dtype, thread_bits(l, 1, warps)), warps);
    *all = fetch(l, totals, emit_number(e, DT_I32, warps - 1), warps);
    return accumulator_join(e, from_previous(l, totals, warp, warps), before);
}

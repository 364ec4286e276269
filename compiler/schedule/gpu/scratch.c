// The memory of the tensors that a kernel makes for itself. Each has room for the most that its
// sizes can be. A block's scratch is in shared memory if it fits there, and otherwise in a
// workspace.
#include "schedule/gpu/gpu.h"

#include "ir/gpu_limits.h"

#include "runtime/cuda/abi.h"

enum {
    LARGEST_IN_THREAD = 256, // Up to this, a single thread's scratch may well stay in registers.
    WORKSPACE_BYTES = 128 << 20,
    MOST_WORKSPACE_BLOCKS = 1024,
};

// One tensor's memory, or a pool for all that have one size and one size of team.
struct Scratch {
    Type largest;
    const Index *bytes; // Of a slot.
    int team_size;
    int slots;
    Step *address; // A variable, which the prologue sets.
    Step *taken;   // In a pool, a variable with a bit for each slot.
};

static Scratch measure(Lowering *l, Type type) {
    Algebra *a = l->algebra;
    const Index *sizes[MAX_RANK], *bytes = index_const(a, dtype_bytes(type.dtype));
    for (int axis = 0; axis < type.rank; axis++) {
        const Index *most = index_upper_bound(a, type.sizes[axis], l->gpu->root);
        if (!most) diag_internal(l->c, "a GPU kernel makes a tensor of unbounded size");
        sizes[axis] = index_max(a, most, index_const(a, 0));
        bytes = index_mul(a, bytes, sizes[axis]);
    }
    type.sizes = compiler_copy(l->c, sizes, sizeof sizes);
    bytes = index_max(a, index_ceil_div(a, bytes, GPU_ALIGNMENT), index_const(a, 1));
    return (Scratch){type, index_scale(a, bytes, GPU_ALIGNMENT), team_size(l->gpu->team), 0, NULL,
                     NULL};
}

static Scratch *add_scratch(Lowering *l, Scratch wanted, bool is_pool) {
    Emitter *e = l->e;
    StepList *body = e->body;
    e->body = &e->routine->body;
    wanted.address = emit_var(e, DT_PTR, 1);
    if (is_pool) wanted.taken = emit_var_from(e, emit_number(e, DT_U64, 0), 1);
    e->body = body;
    VEC_PUSH(l->c, l->gpu->scratch, compiler_copy(l->c, &wanted, sizeof wanted));
    return VEC_LAST(l->gpu->scratch);
}

Step *gpu_scratch(Lowering *l, Type type) {
    Scratch wanted = measure(l, type);
    if (wanted.team_size == 1 && index_is_const(wanted.bytes) && wanted.bytes->constant > 0 &&
        wanted.bytes->constant <= LARGEST_IN_THREAD)
        return emit_stack(l->e, wanted.bytes->constant);
    wanted.slots = 1;
    return emit_get(l->e, add_scratch(l, wanted, false)->address);
}

static Scratch *pool_for(Lowering *l, Type type) {
    Scratch wanted = measure(l, type);
    VEC_EACH (pool, l->gpu->scratch)
        if (pool->taken && pool->bytes == wanted.bytes && pool->team_size == wanted.team_size)
            return pool;
    return add_scratch(l, wanted, true);
}

static Step *slot_bit(Emitter *e, Step *slot) {
    return emit_binary(e, OP_SHL, emit_number(e, DT_U64, 1), emit_cast(e, slot, DT_U64));
}

void gpu_scratch_carry(Lowering *l, Type type) { pool_for(l, type)->slots++; }

Step *gpu_scratch_take(Lowering *l, Type type) {
    Emitter *e = l->e;
    Scratch *pool = pool_for(l, type);
    pool->slots++;
    Step *taken = emit_get(e, pool->taken), *found = emit_var_from(e, emit_int(e, 0), 1);
    Region search = emit_count(e, emit_int(e, MOST_PASSED_TENSORS));
    unroll_by(search, 1);
    emit_set(e, found, search.step);
    Step *bit = emit_binary(e, OP_AND, taken, slot_bit(e, search.step));
    emit_break_if(e, emit_with(e, OP_EQ, bit, 0));
    emit_end(e, search);
    Step *slot = emit_get(e, found);
    emit_set(e, pool->taken, emit_binary(e, OP_OR, taken, slot_bit(e, slot)));
    Step *offset = emit_binary(e, OP_MUL, slot, lower_index(l, pool->bytes));
    return emit_offset(e, emit_get(e, pool->address), offset, DT_U8);
}

void gpu_scratch_free(Lowering *l, const Value *tensor) {
    Emitter *e = l->e;
    Scratch *pool = pool_for(l, tensor->type);
    Step *first = emit_cast(e, emit_get(e, pool->address), DT_I64);
    Step *offset =
        emit_binary(e, OP_SUB, emit_cast(e, place_of(l, tensor)->address, DT_I64), first);
    Step *slot = emit_binary(e, OP_FLOORDIV, emit_cast(e, offset, DT_U64),
                             emit_cast(e, lower_index(l, pool->bytes), DT_U64));
    emit_set(e, pool->taken, emit_binary(e, OP_XOR, emit_get(e, pool->taken), slot_bit(e, slot)));
}

// The bytes of one slot, as the host sees them. Too many to count become too many to allocate.
static Step *slot_bytes(Lowering *l, const Scratch *scratch) {
    enum { TOO_MANY_BITS = 40 };
    Emitter *e = l->e;
    Step *exact = emit_cast(e, lower_bytes(l, scratch->largest), DT_U64);
    Step *is_sane = emit_with(e, OP_LT, exact, INT64_C(1) << TOO_MANY_BITS);
    return emit_select(e, is_sane, lower_index(l, scratch->bytes),
                       emit_int(e, INT64_C(1) << TOO_MANY_BITS));
}

static void set_address(GpuKernel *kernel, const Scratch *scratch, Step *base, Step *offset,
                        Step *stride) {
    Emitter *e = &kernel->emitter;
    Step *team = emit_with(e, OP_SHR, kernel->thread, __builtin_ctz(scratch->team_size));
    Step *own = emit_binary(e, OP_MUL, emit_cast(e, team, DT_I64), stride);
    emit_set(e, scratch->address, emit_offset(e, base, emit_binary(e, OP_ADD, own, offset), DT_U8));
}

// A large tensor, such as a recurrence's record of its steps, must not take the small ones with it.
static void keep_small_ones_near(GpuKernel *kernel) {
    enum { LARGEST_NEAR = 16 << 10 };
    Emitter *e = &kernel->emitter;
    int kept = 0;
    VEC_EACH (scratch, kernel->scratch) {
        bool is_small = index_is_const(scratch->bytes) && scratch->bytes->constant <= LARGEST_NEAR;
        int64_t stride = is_small ? scratch->bytes->constant * scratch->slots : 0;
        int64_t bytes = stride * (e->routine->threads / scratch->team_size);
        if (!is_small || bytes > LARGEST_NEAR || kernel->shared_bytes + bytes > SHARED_BYTES) {
            kernel->scratch.items[kept++] = scratch;
            continue;
        }
        set_address(kernel, scratch, shared_at(e, kernel->shared_bytes), emit_int(e, 0),
                    emit_int(e, stride));
        kernel->shared_bytes += bytes;
    }
    kernel->scratch.count = kept;
}

// Gives the bytes for a block. `offsets` and `strides` get, for each scratch, where it starts and
// how far apart those of the teams are.
static Step *lay_out(Lowering *l, const GpuKernel *kernel, StepList *offsets, StepList *strides) {
    Emitter *e = l->e;
    Step *total = emit_int(e, 0);
    VEC_EACH (scratch, kernel->scratch) {
        Step *stride = emit_with(e, OP_MUL, slot_bytes(l, scratch), scratch->slots);
        VEC_PUSH(l->c, *offsets, total);
        VEC_PUSH(l->c, *strides, stride);
        int teams = kernel->emitter.routine->threads / scratch->team_size;
        total = emit_binary(e, OP_ADD, total, emit_with(e, OP_MUL, stride, teams));
    }
    return total;
}

static Step *block_scratch(GpuKernel *kernel, Step *is_shared, Step *workspace, Step *total) {
    Emitter *e = &kernel->emitter;
    Step *shared = shared_at(e, kernel->shared_bytes);
    if (!workspace) return shared;
    Step *block = emit_cast(e, emit_coordinate(e, GPU_BLOCK), DT_I64);
    Step *own = emit_offset(e, workspace, emit_binary(e, OP_MUL, block, total), DT_U8);
    return emit_select(e, is_shared, shared, own);
}

ScratchPlan gpu_scratch_plan(Lowering *l, GpuKernel *kernel, Step *blocks, Step *gpu) {
    Emitter *e = l->e;
    StepList offsets = {0}, strides = {0};
    keep_small_ones_near(kernel);
    Step *total = lay_out(l, kernel, &offsets, &strides);
    Step *with_rest = emit_with(e, OP_ADD, total, kernel->shared_bytes);
    Step *is_shared = emit_with(e, OP_LE, with_rest, SHARED_BYTES);
    if (!step_is(is_shared, 1)) {
        // With more than half, a multiprocessor would hold only one block.
        Step *most = emit_runtime(e, "td_rt_gpu_shared_bytes", DT_I64, STEPS(l->worker, gpu));
        is_shared = emit_binary(e, OP_LE, with_rest,
                                emit_with(e, OP_MAX, emit_with(e, OP_SHR, most, 1), SHARED_BYTES));
    }
    ScratchPlan plan = {blocks, with_rest, NULL};
    if (kernel->scratch.count && !step_is(is_shared, 1)) {
        Step *room = emit_binary(e, OP_FLOORDIV, emit_int(e, WORKSPACE_BYTES), total);
        room = emit_with(e, OP_MIN, emit_with(e, OP_MAX, room, 1), MOST_WORKSPACE_BLOCKS);
        Step *fewer = emit_binary(e, OP_MIN, blocks, room);
        Step *bytes =
            emit_select(e, is_shared, emit_int(e, 0), emit_binary(e, OP_MUL, fewer, total));
        plan.blocks = emit_select(e, is_shared, blocks, fewer);
        plan.shared_bytes = emit_select(e, is_shared, with_rest, emit_int(e, kernel->shared_bytes));
        plan.workspace = lower_gpu_allocation(l, kernel->root, bytes, gpu);
    }
    if (!kernel->scratch.count) return plan;
    Step *base = block_scratch(kernel, is_shared, plan.workspace, total);
    VEC_EACH (scratch, kernel->scratch)
        set_address(kernel, scratch, base, offsets.items[scratch_at], strides.items[scratch_at]);
    return plan;
}

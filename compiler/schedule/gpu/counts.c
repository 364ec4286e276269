// Atomic additions to one address take turns, so a histogram with few bins would leave the GPU
// waiting. Each block counts in a copy of its own, in shared memory, and adds that at its end.
#include "schedule/gpu/gpu.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

enum { COPY_BYTES = 40 << 10, FEWEST_WRITES = 1 << 16, WRITES_FOR_AN_ELEMENT = 32 };

static const Index *elements_of(Lowering *l, const Value *tensor) {
    return index_product(l->algebra, tensor->type.sizes, tensor->type.rank);
}

static int64_t most_elements(const Value *tensor) {
    return COPY_BYTES / dtype_bytes(tensor->type.dtype);
}

static bool needs_more_than_counts(const void *algebra, const Instr *instr) {
    VEC_EACH (result, instr->results)
        if (result->type.rank) return true;
    return instr->kind == IR_WRITE && !gpu_write_is_atomic((Algebra *)algebra, instr);
}

const Value *gpu_counted_tensor(Lowering *l, const Instr *root, const Layout *layout) {
    const Instr *update = root->parent->owner;
    if (!update || update->kind != IR_UPDATE || !(root->traits & HAS_WRITES) || !layout->count ||
        layout->threads > 1 || instr_any(root, needs_more_than_counts, l->algebra))
        return NULL;
    const Value *tensor = update->blocks[0]->params.items[0];
    const Index *elements = elements_of(l, tensor);
    double count = index_is_const(elements) ? (double)elements->constant : 1;
    bool is_busy = !instr_work_is_known(root) || (layout->items >= FEWEST_WRITES &&
                                                  layout->items >= WRITES_FOR_AN_ELEMENT * count);
    return is_busy && count <= (double)most_elements(tensor) ? tensor : NULL;
}

// The block's threads take the copy's elements in turn. There are none if the tensor is too large.
static Region each_count(Lowering *l) {
    GpuKernel *kernel = l->gpu;
    Step *elements = lower_index(l, elements_of(l, kernel->counted));
    return team_each(l, emit_select(l->e, kernel->is_copied, elements, emit_int(l->e, 0)));
}

Region gpu_begin_counts(Lowering *l, const Value *tensor) {
    Emitter *e = l->e;
    GpuKernel *kernel = l->gpu;
    DType t = tensor->type.dtype;
    const Index *elements = elements_of(l, tensor);
    kernel->counted = tensor;
    kernel->is_copied = emit_with(e, OP_LE, lower_index(l, elements), most_elements(tensor));
    kernel->counts =
        gpu_shared(l, index_is_const(elements) ? elements->constant * dtype_bytes(t) : COPY_BYTES);
    kernel->team = (Team){1, gpu_threads(l), NULL};
    Region each = each_count(l);
    emit_store(e, emit_offset(e, kernel->counts, each.step, t), NULL, emit_number(e, t, 0));
    emit_end(e, each);
    team_wait(l);
    return team_attempt(l, kernel->root);
}

void gpu_end_counts(Lowering *l, Region counting) {
    Emitter *e = l->e;
    GpuKernel *kernel = l->gpu;
    DType t = kernel->counted->type.dtype;
    team_end_attempt(l, counting);
    team_wait(l);
    Region each = each_count(l);
    Step *count = emit_load(e, t, 1, emit_offset(e, kernel->counts, each.step, t), NULL);
    emit_if(e, emit_with(e, OP_NE, count, 0));
    emit_atomic(e, OP_ADD, emit_offset(e, place_of(l, kernel->counted)->address, each.step, t),
                count);
    emit_end(e, each);
}

// Shared memory adds only 32 bits at once, so the carry is passed on by hand.
static void add_to_copy(Emitter *e, Step *address, Step *value) {
    Step *low = emit_cast(e, value, DT_U32);
    Step *before = emit_atomic(e, OP_ADD, address, low);
    if (dtype_bytes(value->dtype) == dtype_bytes(DT_U32)) return;
    Step *carries = emit_binary(e, OP_LT, emit_binary(e, OP_ADD, before, low), before);
    Step *high = emit_binary(e, OP_ADD, emit_cast(e, emit_with(e, OP_SHR, value, 32), DT_U32),
                             emit_cast(e, carries, DT_U32));
    Region has_high = emit_if(e, emit_with(e, OP_NE, high, 0));
    emit_atomic(e, OP_ADD, emit_offset(e, address, emit_int(e, 1), DT_U32), high);
    emit_end(e, has_high);
}

void gpu_add_atomically(Lowering *l, const Value *tensor, Step *address, Step *value) {
    Emitter *e = l->e;
    if (tensor != l->gpu->counted) {
        emit_atomic(e, OP_ADD, address, value);
        return;
    }
    Step *bytes = emit_binary(e, OP_SUB, emit_cast(e, address, DT_I64),
                              emit_cast(e, place_of(l, tensor)->address, DT_I64));
    Region is_copied = emit_if(e, l->gpu->is_copied);
    add_to_copy(e, emit_offset(e, l->gpu->counts, bytes, DT_U8), value);
    emit_else(e, is_copied);
    emit_atomic(e, OP_ADD, address, value);
    emit_end(e, is_copied);
}

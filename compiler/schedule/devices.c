// Lowers what the host does about GPUs, other than launching: memory, transfers and library calls.
#include "schedule/lower.h"

#include "ir/nest.h"

#include "runtime/cuda/abi.h"
#include "runtime/include/td/runtime.h"

Step *lower_gpu_image(Lowering *l) {
    if (!l->module->gpu_image) l->module->gpu_image = emit_data(l->host, "", 1);
    return l->module->gpu_image;
}

Step *lower_gpu_holding(Lowering *l, const Value *tensor) {
    Emitter *e = l->e;
    Step *bits = emit_cast(e, emit_cast(e, place_of(l, tensor)->address, DT_I64), DT_U64);
    return emit_with(e, OP_SUB, emit_cast(e, emit_with(e, OP_SHR, bits, GPU_TAG_SHIFT), DT_I64), 1);
}

void lower_gpu_index(Lowering *l, const Instr *instr) {
    *scalar_of(l, instr->results.items[0]) =
        instr->operands.count ? lower_gpu_holding(l, instr->operands.items[0])
                              : emit_runtime(l->e, "td_rt_current_gpu", DT_I64, STEPS(l->worker));
}

Step *lower_gpu_of(Lowering *l, const Instr *instr) {
    if (instr->kind == IR_TRANSFER && instr->operands.count > 1) {
        const Value *where = instr->operands.items[1];
        return where->type.rank ? lower_gpu_holding(l, where) : lower_value(l, where);
    }
    const Placement *placement = instr->placement;
    if (placement->gpu == GPU_NUMBERED) return emit_int(l->e, placement->number);
    if (placement->gpu == GPU_OF_PARAMETER)
        return lower_value(l, l->function->body->params.items[placement->number]);
    ValueList used =
        placement->gpu == GPU_OF_OPERANDS ? instr_free_values(l->c, instr) : (ValueList){0};
    VEC_EACH (value, used)
        if (value_on_gpu(value)) return lower_gpu_holding(l, value);
    return emit_int(l->e, TD_CURRENT_GPU);
}

Step *lower_gpu_allocation(Lowering *l, const Instr *at, Step *bytes, Step *gpu) {
    Step *site = lower_site(l, at, "");
    return lower_runtime(l, "td_rt_gpu_alloc", DT_PTR, STEPS(l->worker, bytes, site, gpu));
}

void lower_device_copy(Lowering *l, const Instr *at, const Value *tensor, Step *destination) {
    Step *site = lower_site(l, at, ""), *bytes = lower_bytes(l, tensor->type);
    Step *source = place_address(l, place_of(l, tensor), tensor->type.dtype);
    lower_runtime(l, "td_rt_copy", DT_I64, STEPS(l->worker, site, destination, source, bytes));
}

// An argument outlives the call and is no block of the worker's, so freeing it does nothing.
static bool may_borrow(const Lowering *l, const Value *source, const Value *result) {
    const Use *use = uses_of(&l->uses, result);
    VEC_EACH (writable, l->function->writable)
        if (writable == source) return false;
    return !source->def && source->block == l->function->body && use->count == use->reads.count;
}

// Between GPUs, only the run can tell whether there is anything to do.
static Step *move_between_gpus(Lowering *l, Scope *scope, const Instr *transfer) {
    Emitter *e = l->e;
    const Value *source = transfer->operands.items[0], *result = transfer->results.items[0];
    Step *gpu = lower_gpu_of(l, transfer);
    Step *current = emit_runtime(e, "td_rt_current_gpu", DT_I64, STEPS(l->worker));
    gpu = emit_select(e, emit_with(e, OP_EQ, gpu, TD_CURRENT_GPU), current, gpu);
    bool is_taken = scope_give_up(l, scope, source);
    Step *old = place_of(l, source)->address, *address = emit_var_from(e, old, 1);
    Region moves = {NULL, e->body};
    if (is_taken || may_borrow(l, source, result))
        moves = emit_if(e, emit_binary(e, OP_NE, gpu, lower_gpu_holding(l, source)));
    Step *copy = lower_gpu_allocation(l, transfer, lower_bytes(l, result->type), gpu);
    lower_device_copy(l, transfer, source, copy);
    if (is_taken) lower_free(l, old);
    emit_set(e, address, copy);
    emit_end(e, moves);
    return emit_get(e, address);
}

void lower_transfer(Lowering *l, Scope *scope, const Instr *transfer) {
    const Value *source = transfer->operands.items[0], *result = transfer->results.items[0];
    if (!result->type.rank) {
        *scalar_of(l, result) = lower_value(l, source);
    } else if (value_on_gpu(source) && value_on_gpu(result)) {
        scope_adopt(l, scope, result, move_between_gpus(l, scope, transfer));
    } else if (transfer->flag) {
        Step *site = lower_site(l, transfer, ""), *bytes = lower_bytes(l, result->type);
        scope_adopt(l, scope, result,
                    lower_runtime(l, "td_rt_pinned_alloc", DT_PTR, STEPS(l->worker, bytes, site)));
        lower_device_copy(l, transfer, source, place_of(l, result)->address);
    } else if (value_on_gpu(source) || value_on_gpu(result)) {
        scope_allocate(l, scope, result);
        lower_device_copy(l, transfer, source, place_of(l, result)->address);
    } else {
        scope_adopt(l, scope, result, scope_take(l, scope, source, true));
    }
}

void lower_gpu_argsort(Lowering *l, const Instr *sort) {
    Emitter *e = l->e;
    const Value *keys = sort->operands.items[0];
    Type type = keys->type;
    const Index *rows = index_product(l->algebra, type.sizes, type.rank - 1);
    Step *site = lower_site(l, sort, ""), *image = lower_gpu_image(l);
    Step *dtype = emit_int(e, type.dtype), *descending = emit_int(e, sort->flag);
    Step *row_count = lower_index(l, rows), *count = lower_index(l, type.sizes[type.rank - 1]);
    lower_runtime(l, "td_rt_gpu_argsort", DT_I64,
                  STEPS(l->worker, site, image, place_of(l, keys)->address, dtype, row_count, count,
                        descending, place_of(l, sort->results.items[0])->address));
}

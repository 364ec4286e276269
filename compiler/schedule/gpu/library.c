// Offers a plain product to the runtime, which may have cuBLAS for it.
#include "schedule/gpu/gpu.h"

#include "ir/nest.h"

#include "runtime/cuda/abi.h"

static void zero_axes(Lowering *l, const Instr *const *nests, int count) {
    for (int i = 0; i < count; i++) *scalar_of(l, nest_axis(nests[i])) = emit_int(l->e, 0);
}

// In the order of GpuProduct's members.
static StepList describe(Lowering *l, const GpuContraction *found, const PlainProduct *plain) {
    Algebra *a = l->algebra;
    const Contraction *inner = &found->inner;
    const Value *result = found->root->results.items[0];
    const Index *sizes[] = {
        nests_extent(a, found->batch, found->batch_count),
        nests_extent(a, inner->maps, inner->m_count),
        nests_extent(a, inner->maps + inner->m_count, inner->map_count - inner->m_count),
        nests_extent(a, inner->sums, inner->sum_count)};
    StepList slots = {0};
    VEC_PUSH(l->c, slots, emit_int(l->e, plain->reads[0]->results.items[0]->type.dtype));
    VEC_PUSH(l->c, slots, emit_int(l->e, result->type.dtype));
    for (int i = 0; i < COUNT_OF(sizes); i++) VEC_PUSH(l->c, slots, lower_index(l, sizes[i]));
    for (int side = 0; side < 2; side++) {
        const Instr *read = plain->reads[side];
        VEC_PUSH(l->c, slots, element_address(l, read->operands.items[0], read->indices.items));
        for (int i = 0; i < 3; i++) VEC_PUSH(l->c, slots, lower_index(l, plain->strides[side][i]));
    }
    VEC_PUSH(l->c, slots, place_of(l, result)->address);
    VEC_PUSH(l->c, slots, emit_int(l->e, l->module->launches.count));
    return slots;
}

Region gpu_offer_product(Lowering *l, const GpuContraction *found) {
    Emitter *e = l->e;
    const Contraction *inner = &found->inner;
    PlainProduct plain;
    bool is_small = instr_work_is_known(found->root) &&
                    found->items * inner->m * inner->n * inner->k < LEAST_CUBLAS_WORK;
    if (is_small || !plain_product_match(l->algebra, found, &plain) || !plain.is_bare)
        return (Region){NULL, e->body};
    zero_axes(l, found->batch, found->batch_count);
    zero_axes(l, inner->maps, inner->map_count);
    zero_axes(l, inner->sums, inner->sum_count);
    Step *product = emit_stack(e, sizeof(GpuProduct)), *site = lower_site(l, found->root, "");
    StepList slots = describe(l, found, &plain);
    VEC_EACH (slot, slots) emit_store_slot(e, product, slot_at, slot);
    Step *status = emit_runtime(e, "td_rt_gpu_product", DT_I64, STEPS(l->worker, site, product));
    emit_fail_if(e, emit_binary(e, OP_LT, emit_int(e, 0), status));
    return emit_if(e, emit_with(e, OP_EQ, status, GPU_DECLINED));
}

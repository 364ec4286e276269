// Copies the function with constants for sizes. The builder's folding does the rest.
#include "transform/transform.h"

#include "ir/rewrite.h"

static bool drop_idle_transfer(Rewriter *r, const Instr *instr) {
    if (instr->kind != IR_TRANSFER || instr->flag) return false;
    const Value *source = instr->operands.items[0];
    const Placement *to = instr->placement;
    if (!source->type.rank || !placements_equal(source->placement, to)) return false;
    if (placement_is_gpu(to) && to->gpu == GPU_OF_OPERANDS) return false;
    rewrite_bind(r, instr->results.items[0], rewrite_value(r, source));
    return true;
}

Function *specialise(const Function *f, const int64_t *sizes) {
    Rewriter r = rewrite_begin(f, drop_idle_transfer, NULL);
    for (int i = 0; sizes && i < f->body->params.count; i++)
        if (sizes[i] >= 0)
            rewrite_bind(&r, f->body->params.items[i], ir_int(&r.b, DT_I64, sizes[i]));
    return rewrite_end(&r);
}

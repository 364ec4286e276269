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

static bool settle(Rewriter *r, const Instr *instr) {
    if (instr->kind != IR_FIXED) return drop_idle_transfer(r, instr);
    bool is_fixed = index_is_const(rewrite_index(r, instr->indices.items[0]));
    rewrite_bind(r, instr->results.items[0], ir_bool(&r->b, is_fixed));
    return true;
}

Function *specialise(const Function *f, const int64_t *sizes) {
    Rewriter r = rewrite_begin(f, settle, NULL);
    for (int i = 0; sizes && i < f->body->params.count; i++)
        if (sizes[i] >= 0)
            rewrite_bind(&r, f->body->params.items[i], ir_int(&r.b, DT_I64, sizes[i]));
    return rewrite_end(&r);
}

Function *specialise_batch(const Function *f, const bool *is_batch, int64_t most) {
    Rewriter r = rewrite_begin(f, NULL, NULL);
    VEC_EACH (param, f->body->params) {
        if (!is_batch[param_at]) continue;
        rewrite_value(&r, param)->low = index_const(f->algebra, 1);
        rewrite_value(&r, param)->high = index_const(f->algebra, most);
        if (most == 1) rewrite_bind(&r, param, ir_int(&r.b, DT_I64, 1));
    }
    return rewrite_end(&r);
}

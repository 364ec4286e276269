// A subscript or a condition may come from any device, so the tensors of a loop can lie on GPUs
// that are not known to be the same. The host would then fetch their elements one by one. Such
// tensors are brought to the loop's own GPU ahead of it, which costs nothing where they lie there
// already.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/gpu/placer.h"

static bool is_foreign(const Placement *home, const Value *tensor) {
    return value_on_gpu(tensor) && !placements_equal(tensor->placement, home);
}

static bool needs_another_device(const void *data, const Instr *instr) {
    const Placement *home = data;
    if (outermost_nest(instr)) return !placements_equal(outermost_nest(instr)->placement, home);
    if (instr->kind == IR_READ) return false;
    VEC_EACH (value, instr->operands)
        if (is_foreign(home, value)) return true;
    VEC_EACH (value, instr->results)
        if (is_foreign(home, value)) return true;
    return instr->kind == IR_TRANSFER || instr->kind == IR_GPU_INDEX;
}

// Those whose elements it only reads, and that are not large beside its steps. Sets `home` to the
// GPU of all that the loop makes.
static ValueList foreign_tensors(Compiler *c, const Instr *loop, const Placement **home) {
    enum { ELEMENTS_A_STEP = 1 << 16 };
    ValueList foreign = {0};
    if (loop->kind != IR_LOOP || outermost_nest(loop) || loop->traits & HAS_EFFECTS) return foreign;
    ValueList used = instr_free_values(c, loop);
    *home = NULL;
    VEC_EACH (value, loop->operands)
        if (!*home && value_on_gpu(value)) *home = value->placement;
    VEC_EACH (value, used)
        if (!*home && value_on_gpu(value)) *home = value->placement;
    if (!*home || (*home)->gpu == GPU_OF_OPERANDS) return foreign;
    VEC_EACH (value, used) {
        if (!is_foreign(*home, value)) continue;
        if (type_elements(value->type) > ELEMENTS_A_STEP * nest_steps(loop)) return (ValueList){0};
        VEC_PUSH(c, foreign, value);
    }
    return foreign.count && !instr_any(loop, needs_another_device, *home) ? foreign
                                                                          : (ValueList){0};
}

static bool reads_from_afar(const void *compiler, const Instr *loop) {
    return foreign_tensors((Compiler *)compiler, loop, &(const Placement *){NULL}).count;
}

static void gather(Rewriter *r, const Instr *loop) {
    const Placement *home;
    ValueList old = foreign_tensors(r->b.c, loop, &home), far = rewrite_values(r, old);
    VEC_EACH (tensor, far)
        rewrite_bind(r, old.items[tensor_at], move_tensor(&r->b, tensor, home, NULL));
    Rewriter plain = rewrite_with(r, NULL, r->pass);
    rewrite_copy(&plain, loop);
    rewrite_bind_all(r, old, far);
}

Function *gather_gpu_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP) || !function_uses_gpus(f)) return (Function *)f;
    return rewrite_where(f, reads_from_afar, gather, f->algebra->c);
}

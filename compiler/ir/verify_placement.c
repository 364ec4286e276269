// The rules of a placed function. A kernel is an outermost nest on a GPU. It makes only tensors,
// uses only a GPU's, and can run there. The host touches the elements of none of those.
#include "ir/verify.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

static const char *kernel_fault(const Function *f, const Instr *nest) {
    ValueList used = instr_free_values(f->algebra->c, nest);
    VEC_EACH (value, used)
        if (value->type.rank && !value_on_gpu(value))
            return "is a kernel that uses a tensor of the CPU";
    VEC_EACH (result, nest->results)
        if (!value_on_gpu(result)) return "is a kernel that gives what does not lie on a GPU";
    return gpu_can_run(f->algebra, nest) ? NULL : "is a kernel that a GPU cannot run";
}

static const char *yield_fault(const Instr *instr) {
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
        Value *const *yields = instr->blocks[side]->yields.items + (instr->kind == IR_LOOP);
        VEC_EACH (result, instr->results)
            if (value_on_gpu(result) != value_on_gpu(yields[result_at]))
                return "yields a tensor of another device";
    }
    return NULL;
}

const char *placement_fault(const Function *f, const Instr *instr) {
    if (outermost_nest(instr) && instr_on_gpu(instr))
        return outermost_nest(instr) == instr ? kernel_fault(f, instr) : NULL;
    switch (instr->kind) {
    case IR_IF:
    case IR_LOOP: return yield_fault(instr);
    case IR_UPDATE:
    case IR_ARGSORT:
    case IR_TRANSFER:
    case IR_GPU_INDEX:
    case IR_CALL: return NULL;
    default: break;
    }
    VEC_EACH (operand, instr->operands)
        if (value_on_gpu(operand)) return "touches a GPU's tensor from the host";
    return NULL;
}

// The indices of GPUs. One is a number, that of the current GPU, a parameter that an argument
// brings, or a value that the program chooses as it runs.
#include "elaborate/internal.h"

#include "ir/nest.h"
#include "runtime/device.h"

static Placement chosen_gpu(Elab *e, Value *index) {
    ValueList *chosen = &e->devices.chosen_gpus;
    int number = 0;
    while (number < chosen->count && chosen->items[number] != index) number++;
    if (number == chosen->count) VEC_PUSH(e->c, *chosen, index);
    return (Placement){DEVICE_CUDA, GPU_OF_OPERANDS, number};
}

const Val *gpu_numbered(Elab *e, const Val *number) {
    const Index *index = as_index(e, number, "a GPU's index");
    const Index *room = index_sub(e->algebra, index_const(e->algebra, TD_MAX_GPU_INDEX), index);
    Value *fits = ir_binary(e->b, OP_AND, ir_nonnegative(e->b, index), ir_nonnegative(e->b, room));
    require(e, fits, "a GPU's index must be from 0 to %d, but this is %i", TD_MAX_GPU_INDEX, index);
    Placement gpu = number->is_constant
                        ? (Placement){DEVICE_CUDA, GPU_NUMBERED, (int)index->constant}
                        : chosen_gpu(e, ir_index(e->b, index));
    return val_device(e, device_known(e, gpu));
}

static bool is_in_scope(const Elab *e, const Value *value) {
    return value && block_contains(value->block, e->b->block);
}

// A device that the host passes may be `cuda` itself.
static Value *parameter_index(Elab *e, int position) {
    Value *index = e->b->function->body->params.items[position];
    if (index->low) return index;
    Value *is_given = ir_nonnegative(e->b, index_var(e->algebra, index));
    return ir_select(e->b, is_given, index, ir_gpu_index(e->b, NULL));
}

Value *gpu_index_at(Elab *e, Placement gpu, Value *tensor) {
    if (gpu.gpu == GPU_CURRENT) return ir_gpu_index(e->b, NULL);
    if (gpu.gpu == GPU_NUMBERED) return ir_int(e->b, DT_I64, gpu.number);
    if (gpu.gpu == GPU_OF_PARAMETER) return parameter_index(e, gpu.number);
    ValueList chosen = e->devices.chosen_gpus;
    if (gpu.number < chosen.count && is_in_scope(e, chosen.items[gpu.number]))
        return chosen.items[gpu.number];
    return is_in_scope(e, tensor) ? ir_gpu_index(e->b, tensor) : NULL;
}

Value *gpu_index(Elab *e, const Val *device) {
    Value *index = gpu_index_at(e, device_observe(e, device->device), device->ir);
    if (!index)
        fail(e, "this needs the index of a GPU that the program chooses later, or in another "
                "block\nchoose it beforehand, as in `let d = device(\"cuda\", i)`");
    return index;
}

// Where an index is out of scope, the launch that uses both tensors fails instead.
void check_same_gpu(Elab *e, SameGpu same) {
    Value *first = gpu_index_at(e, same.gpus[0], NULL);
    Value *second = gpu_index_at(e, same.gpus[1], NULL);
    if (!first || !second) return;
    Block *inner = e->b->block;
    const Instr *nest = outermost_nest(inner->owner);
    if (nest && !instr_contains(nest, first->block) && !instr_contains(nest, second->block))
        e->b->block = nest->parent;
    e->b->at = same.at;
    ir_check(e->b, ir_binary(e->b, OP_EQ, first, second), same.template,
             VALUES(e->c, first, second));
    e->b->block = inner;
}

// They are built into the emptied body, and its instructions then follow.
void add_entry_checks(Elab *e) {
    Block *body = e->b->function->body;
    InstrList rest = body->instrs;
    body->instrs = (InstrList){0};
    body->known = (Map){0};
    device_run_on(e, NULL);
    VEC_EACH (same, e->devices.entry_checks) check_same_gpu(e, same);
    VEC_EACH (instr, rest) VEC_PUSH(e->c, body->instrs, instr);
}

Value *moved_to_chosen_gpu(Elab *e, Value *tensor, const Val *device) {
    Placement where = device_so_far(e, device->device);
    Value *index = where.gpu == GPU_OF_OPERANDS ? gpu_index_at(e, where, device->ir) : NULL;
    if (!index) return tensor;
    device_run_on(e, device->device);
    return ir_transfer(e->b, tensor, index);
}

#include "runtime/move.h"

#include "runtime/strided.h"

void td_datum_own_block(Datum *tensor, GpuBlock *block) {
    tensor->tensor.data = block->address;
    tensor->device = td_address_device(block->address);
    tensor->release = td_gpu_free;
    tensor->context = block;
    tensor->owns_gpu_block = true;
}

GpuBlock *td_datum_block(const Datum *tensor) {
    if (tensor->original) tensor = tensor->original;
    return tensor->owns_gpu_block ? tensor->context : NULL;
}

Datum *td_datum_like(const Tensor *type, int gpu) {
    if (gpu == ON_CPU || (gpu == PAGE_LOCKED && !td_gpu_count()))
        return td_datum_tensor(type->dtype, type->rank, type->sizes, NULL);
    Datum *datum = td_datum_view(type->dtype, type->rank, type->sizes, NULL);
    GpuBlock *block = datum ? td_gpu_take(gpu < 0 ? -1 : gpu, td_tensor_bytes(type)) : NULL;
    if (!block) {
        td_datum_free(datum);
        return NULL;
    }
    td_datum_own_block(datum, block);
    return datum;
}

// `dense` lies on the tensor's device.
static bool move_elements(const Datum *tensor, void *dense, bool packs) {
    const Tensor *t = &tensor->tensor;
    if (tensor->device.type == TD_DEVICE_CUDA)
        return td_gpu_copy_strided(&(GpuStridedCopy){dense, t->data, t->rank, dtype_bytes(t->dtype),
                                                     t->sizes, tensor->strides, packs});
    if (packs)
        td_strided_pack(tensor, dense);
    else
        td_strided_unpack((Datum *)tensor, dense);
    return true;
}

static bool exchange(const Datum *tensor, void *dense, bool packs) {
    const Tensor *t = &tensor->tensor;
    int gpu = td_device_gpu(tensor->device);
    int64_t bytes = td_tensor_bytes(t);
    td_gpu_note_use(td_datum_block(tensor));
    if (!tensor->is_strided)
        return packs ? td_gpu_copy(dense, t->data, bytes) : td_gpu_copy(t->data, dense, bytes);
    if (td_address_gpu(dense) == gpu) return move_elements(tensor, dense, packs);
    Datum *stage = td_datum_like(t, gpu);
    void *staged = stage ? stage->tensor.data : NULL;
    bool ok = stage &&
              (packs ? move_elements(tensor, staged, true) && td_gpu_copy(dense, staged, bytes)
                     : td_gpu_copy(staged, dense, bytes) && move_elements(tensor, staged, false));
    td_datum_free(stage);
    return ok;
}

bool td_datum_pack(const Datum *from, void *dense) { return exchange(from, dense, true); }
bool td_datum_unpack(Datum *to, const void *dense) { return exchange(to, (void *)dense, false); }

Datum *td_datum_copy(const Datum *tensor, int gpu) {
    Datum *copy = td_datum_like(&tensor->tensor, gpu);
    if (!copy || td_datum_pack(tensor, copy->tensor.data)) return copy;
    td_datum_free(copy);
    return NULL;
}

static bool lies_on(const Datum *tensor, int gpu) {
    if (gpu != PAGE_LOCKED) return td_device_gpu(tensor->device) == gpu;
    return tensor->device.type == TD_DEVICE_CPU && (td_datum_block(tensor) || !td_gpu_count());
}

Datum *td_datum_move(const Datum *tree, int gpu, bool densely) {
    if (tree->kind == DATUM_TENSOR && !tree->is_number &&
        (!lies_on(tree, gpu) || (densely && tree->is_strided)))
        return td_datum_copy(tree, gpu);
    if (!td_kind_is_tree((int)tree->kind)) return td_datum_share(tree);
    Datum *moved = td_datum_new(tree->kind, tree->text);
    for (int i = 0; moved && i < tree->count; i++) {
        const Datum *child = tree->children[i];
        if (td_datum_add(moved, child->field, td_datum_move(child, gpu, densely))) continue;
        td_datum_free(moved);
        return NULL;
    }
    return moved;
}

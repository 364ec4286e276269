// A tensor's memory comes from its thread's heap and goes back to that of the thread that frees it,
// so a host that frees each result before the next call keeps getting the same block.
#include "runtime/tensor.h"

#include "runtime/error.h"
#include "runtime/worker.h"

#include <string.h>

void *td_memory_take(int64_t bytes) {
    Worker *worker = td_worker();
    void *data = worker ? td_heap_take(&worker->heap, bytes) : NULL;
    if (!data) td_fail_allocation(bytes);
    return data;
}

static void recycle(MemoryBlock *block) {
    Worker *worker = td_worker();
    td_heap_recycle(worker ? &worker->heap : NULL, block);
}

void td_memory_free(void *data) {
    if (data) recycle(td_heap_block(data));
}

int64_t td_tensor_bytes(const Tensor *t) {
    int64_t bytes = dtype_bytes(t->dtype);
    bool is_empty = false;
    for (int axis = 0; axis < t->rank; axis++) {
        int64_t size = t->sizes[axis];
        is_empty |= size == 0;
        if (size < 0 || (size && __builtin_mul_overflow(bytes, size, &bytes))) return -1;
    }
    return is_empty ? 0 : bytes;
}

bool td_tensor_allocate(Tensor *t) {
    Worker *worker = td_worker();
    int64_t bytes = td_tensor_bytes(t);
    void *data = worker ? td_heap_alloc(&worker->heap, bytes) : NULL;
    if (!data) return td_fail_allocation(bytes);
    t->data = data;
    t->block = td_heap_detach(&worker->heap, data);
    return true;
}

bool td_tensor_own(Tensor *t) {
    const void *borrowed = t->data;
    if (!td_tensor_allocate(t)) return false;
    size_t bytes = (size_t)td_tensor_bytes(t);
    if (bytes) memcpy(t->data, borrowed, bytes);
    return true;
}

void td_tensor_release(Tensor *t) {
    if (!t->block) return;
    recycle(t->block);
    t->block = NULL;
    t->data = NULL;
}

bool td_tensor_same_type(const Tensor *a, const Tensor *b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->sizes, b->sizes, (size_t)a->rank * sizeof *a->sizes) == 0;
}

TypeText td_tensor_type(const Tensor *t) {
    TypeText type;
    char *end = stpcpy(type.text, dtype_name(t->dtype));
    for (int axis = 0; axis < t->rank; axis++)
        end += sprintf(end, "%s%lld", axis ? ", " : "[", (long long)t->sizes[axis]);
    if (t->rank) stpcpy(end, "]");
    return type;
}

// `load`, `save` and `exists`, as generated code calls them.
#include "runtime/error.h"
#include "runtime/file.h"
#include "runtime/worker.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *load(Worker *worker, const char *path, const char *key, DType dtype, int rank,
                  int64_t *sizes) {
    if (!worker->file || !td_file_is_current(worker->file, path)) {
        td_file_close(worker->file);
        worker->file = td_file_open(path);
    }
    const FileEntry *entry =
        worker->file ? td_file_find_as(worker->file, key, (int)dtype, rank) : NULL;
    if (!entry) return NULL;
    Tensor type = entry->type;
    type.dtype = dtype;
    for (int axis = 0; axis < rank; axis++) sizes[axis] = type.sizes[axis];
    void *data = td_heap_alloc(&worker->heap, td_tensor_bytes(&type));
    if (!data) td_fail_allocation(td_tensor_bytes(&type));
    return data && td_file_read(worker->file, entry, dtype, data) ? data : NULL;
}

void *td_rt_load(Worker *worker, const char *site, const char *path, const char *key, int64_t tag,
                 int64_t *sizes) {
    void *data = load(worker, path, key, (DType)(tag & 0xff), (int)(tag >> 8), sizes);
    if (!data) td_site_blame(site);
    return data;
}

int64_t td_rt_save(Worker *worker, const char *site, const char *path, int64_t count,
                   const Scalar *values) {
    if (!td_gpu_settle(worker)) return 1;
    KeyedTensor *tensors = calloc((size_t)count + 1, sizeof *tensors);
    int64_t *scalars = calloc((size_t)count + 1, sizeof *scalars);
    bool ok = (tensors && scalars) || td_fail_out_of_memory();
    for (int64_t i = 0; ok && i < count; i++) {
        Scalar key;
        td_value_next(&values, &key.i);
        tensors[i] = (KeyedTensor){key.p, td_value_next(&values, &scalars[i])};
    }
    ok = ok && td_file_write(path, tensors, count);
    free(tensors);
    free(scalars);
    return ok ? 0 : td_site_blame(site);
}

int64_t td_rt_exists(Worker *worker, const char *path) {
    (void)worker;
    return access(path, F_OK) == 0;
}

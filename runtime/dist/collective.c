// Runs a collective. A large tensor travels where it lies, and small ones together in a bucket.
// Without NCCL, all of a GPU's tensors go through buckets in pinned memory.
#include "runtime/dist/collective.h"

#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>

// Copying a tensor of this size twice takes about as long as a message's latency. NCCL's is longer,
// and a GPU's copies are quicker.
enum { SMALL_BYTES = 64 << 10, SMALL_GPU_BYTES = 1 << 20, BUCKET_BYTES = 25 << 20 };

typedef struct {
    Collective c;
    bool uses_nccl, is_staged;
} Run;

static int64_t bytes_of(const Part *part) {
    return td_tensor_count(&part->tensor) * dtype_bytes(part->tensor.dtype);
}

static bool exchange(const Run *run, void *to, const void *from, int64_t bytes, DType dtype) {
    const Collective *c = &run->c;
    Exchange x = {c->kind, c->setting, dtype, bytes / dtype_bytes(dtype), to, from};
    if (run->uses_nccl) return td_nccl_run(&x, c->gpu);
    if (c->kind == COLLECTIVE_REDUCE)
        return td_mpi_check(c->mpi->all_reduce(to, from, x.count, dtype, (Reduction)c->setting));
    if (c->kind == COLLECTIVE_GATHER) return td_mpi_check(c->mpi->all_gather(to, from, bytes));
    if (to != from && c->world.rank == c->setting) memcpy(to, from, (size_t)bytes);
    return td_mpi_check(c->mpi->broadcast(to, bytes, c->setting));
}

// Tensors that travel together. Only a reduction cares for their type.
typedef struct {
    const Part **parts;
    int64_t count, bytes;
    DType dtype;
} Bucket;

static char *allocate(const Run *run, int64_t bytes) {
    const Collective *c = &run->c;
    if (run->uses_nccl) return td_rt_gpu_alloc(c->worker, bytes, NULL, c->gpu);
    return (run->is_staged ? td_rt_pinned_alloc : td_rt_alloc)(c->worker, bytes, NULL);
}

static bool send_bucket(const Run *run, Bucket *bucket) {
    const Collective *c = &run->c;
    if (!bucket->count) return true;
    bool gathers = c->kind == COLLECTIVE_GATHER;
    int copies = gathers ? c->world.size : 1;
    char *packed = allocate(run, bucket->bytes * (gathers + copies)), *at = packed;
    if (!packed) return false;
    bool ok = true, has_data = c->kind != COLLECTIVE_BROADCAST || c->world.rank == c->setting;
    for (int64_t i = 0; ok && has_data && i < bucket->count; at += bytes_of(bucket->parts[i++]))
        ok = td_gpu_copy(at, bucket->parts[i]->tensor.data, bytes_of(bucket->parts[i]));
    at = packed + gathers * bucket->bytes;
    ok = ok && exchange(run, at, packed, bucket->bytes, bucket->dtype);
    for (int copy = 0; copy < copies; copy++) {
        for (int64_t i = 0; ok && i < bucket->count; at += bytes_of(bucket->parts[i++])) {
            const Part *part = bucket->parts[i];
            ok = td_gpu_copy((char *)part->result + copy * bytes_of(part), at, bytes_of(part));
        }
    }
    td_rt_free(c->worker, packed);
    bucket->count = bucket->bytes = 0;
    return ok;
}

static bool send_all_of_type(const Run *run, Bucket *bucket) {
    const Collective *c = &run->c;
    int64_t small = run->uses_nccl ? SMALL_GPU_BYTES : SMALL_BYTES;
    for (const Part *part = c->parts; part != c->parts + c->count; part++) {
        int64_t bytes = bytes_of(part);
        if (!bytes || (c->kind == COLLECTIVE_REDUCE && part->tensor.dtype != bucket->dtype))
            continue;
        if (!run->is_staged && (bytes > small || c->count == 1)) {
            if (!exchange(run, part->result, part->tensor.data, bytes, bucket->dtype)) return false;
            continue;
        }
        if (bucket->bytes + bytes > BUCKET_BYTES && !send_bucket(run, bucket)) return false;
        bucket->parts[bucket->count++] = part;
        bucket->bytes += bytes;
    }
    return send_bucket(run, bucket);
}

static bool run_with_others(Run *run, Bucket *bucket) {
    const Collective *c = &run->c;
    if (!td_ranks_agree(c)) return false;
    if (c->gpu >= 0 && !td_nccl_prepare(c->mpi, c->gpu, &run->uses_nccl)) return false;
    run->is_staged = c->gpu >= 0 && !run->uses_nccl;
    for (int t = 0; t < ELEMENT_DTYPE_COUNT; t++) {
        bucket->dtype = (DType)t;
        if ((c->kind == COLLECTIVE_REDUCE || t == DT_U8) && !send_all_of_type(run, bucket))
            return false;
    }
    return true;
}

static bool run_collective(Run *run, Bucket *bucket) {
    Collective *c = &run->c;
    if (!td_world_join(&c->world, &c->mpi)) return false;
    bool ok = true;
    if (c->world.size == 1) {
        for (const Part *part = c->parts; ok && part != c->parts + c->count; part++)
            ok = td_gpu_copy(part->result, part->tensor.data, bytes_of(part));
        return ok;
    }
    // If another rank has failed, this one is about to be killed.
    if (c->worker->call->output) fflush(c->worker->call->output);
    pthread_mutex_lock(&c->mpi->lock);
    ok = run_with_others(run, bucket);
    pthread_mutex_unlock(&c->mpi->lock);
    return ok;
}

static Scalar next_scalar(const Scalar **values) {
    Scalar x;
    td_value_next(values, &x.i);
    return x;
}

// The values are the title, the kind, the setting and the count; and then for each part its own
// dtype, its own rank and the tensor.
int64_t td_rt_collective(Worker *worker, const char *site, const Scalar *values, Scalar *results) {
    if (!td_gpu_settle(worker)) return 1;
    Run run = {.c = {.worker = worker, .site = site, .gpu = -1}};
    Collective *c = &run.c;
    c->title = next_scalar(&values).p;
    c->kind = (CollectiveKind)next_scalar(&values).i;
    c->setting = (int)next_scalar(&values).i;
    c->count = next_scalar(&values).i;
    c->parts = calloc((size_t)c->count + 1, sizeof *c->parts);
    Bucket bucket = {.parts = calloc((size_t)c->count + 1, sizeof(const Part *))};
    bool ok = c->parts && bucket.parts;
    if (!ok) td_fail_out_of_memory();
    for (int64_t i = 0; ok && i < c->count; i++) {
        Part *part = &c->parts[i];
        part->own_dtype = (DType)next_scalar(&values).i;
        part->own_rank = (int)next_scalar(&values).i;
        part->tensor = td_value_next(&values, &(int64_t){0});
        part->result = results[i].p;
        c->gpu = td_address_gpu(part->result);
    }
    ok = ok && run_collective(&run, &bucket);
    free(c->parts);
    free(bucket.parts);
    return ok ? 0 : td_site_blame(site);
}

int64_t td_rt_gpu_collective(Worker *worker, const char *site, const GpuImage *image,
                             const Scalar *values, Scalar *results, int64_t dtype) {
    (void)image, (void)dtype;
    return td_rt_collective(worker, site, values, results);
}

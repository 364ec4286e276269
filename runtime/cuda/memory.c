// A caching allocator for the GPUs' memory and the CPU's page-locked memory, shared by all threads.
//
// The driver's own calls take a long time and wait for the GPU. So a freed block goes on a list, by
// the size classes of runtime/heap.c, and serves the next request from the stream that had it.
#include "runtime/cuda/internal.h"

#include "runtime/error.h"
#include "runtime/heap.h"

#include <pthread.h>
#include <stdlib.h>

enum { SMALLEST_BLOCK = 512, ALWAYS_CACHED = 256 << 20, UNCACHED = -1 };

typedef struct {
    GpuBlock *cached[HEAP_CLASSES];
    ClassAges ages;
    int64_t cached_bytes, live_bytes, most_bytes;
} Pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Pool *pools[MOST_GPUS + 1]; // The first is the CPU's.
static int64_t limit_setting;      // Negative if there is none.

static void read_setting(void) {
    const char *text = getenv("TD_CUDA_CACHE_MB");
    long megabytes = text && *text ? strtol(text, NULL, 10) : -1;
    limit_setting =
        megabytes < 0 ? -1 : (int64_t)(megabytes < INT32_MAX ? megabytes : INT32_MAX) << 20;
}

// Page-locked memory is made in the current GPU's context, and serves all.
static int context_for(int gpu) { return gpu < 0 ? td_current_gpu() : gpu; }

// Work on any stream may still be using them.
static void release(GpuBlock *blocks, int gpu) {
    bool has_entered = blocks && td_cuda_is_usable() && td_gpu_enter(context_for(gpu));
    bool is_idle = has_entered && td_gpu_drain();
    for (GpuBlock *next; blocks; blocks = next) {
        if (is_idle && gpu < 0) td_cuda.cuMemFreeHost(blocks->address);
        if (is_idle && gpu >= 0) td_cuda.cuMemFree(td_gpu_pointer(blocks->address));
        next = blocks->next;
        free(blocks);
    }
    if (has_entered) td_gpu_leave(true);
}

// Takes blocks off the lists, the stalest first, until they hold no more than `limit`.
static GpuBlock *excess_of(Pool *pool, int64_t limit) {
    GpuBlock *taken = NULL;
    while (pool && pool->cached_bytes > limit) {
        int size_class = td_heap_stalest_class(&pool->ages);
        while (pool->cached[size_class] && pool->cached_bytes > limit) {
            GpuBlock *block = pool->cached[size_class];
            pool->cached[size_class] = block->next;
            pool->cached_bytes -= td_heap_class_bytes(size_class);
            block->next = taken;
            taken = block;
        }
        if (!pool->cached[size_class]) pool->ages.freed_at[size_class] = 0;
    }
    return taken;
}

static void empty_cache(int gpu) {
    pthread_mutex_lock(&lock);
    GpuBlock *all = excess_of(pools[gpu + 1], 0);
    pthread_mutex_unlock(&lock);
    release(all, gpu);
}

void td_gpu_empty_cache(void) {
    for (int gpu = -1; td_cuda_is_usable() && gpu < td_gpu_count(); gpu++) empty_cache(gpu);
}

static GpuBlock *take_cached(int gpu, int size_class, uintptr_t stream) {
    pthread_mutex_lock(&lock);
    Pool *pool = pools[gpu + 1];
    GpuBlock **link = pool ? &pool->cached[size_class] : NULL;
    while (link && *link && (*link)->stream != stream) link = &(*link)->next;
    GpuBlock *block = link ? *link : NULL;
    if (block) {
        *link = block->next;
        pool->cached_bytes -= td_heap_class_bytes(size_class);
    }
    pthread_mutex_unlock(&lock);
    return block;
}

static CUresult ask_driver(int gpu, int64_t bytes, void **address) {
    if (gpu < 0) return td_cuda.cuMemHostAlloc(address, (size_t)bytes, CU_MEMHOSTALLOC_PORTABLE);
    CUdeviceptr pointer = 0;
    CUresult result = td_cuda.cuMemAlloc(&pointer, (size_t)bytes);
    *address = td_gpu_address(pointer, gpu);
    return result;
}

static bool fail_out_of_memory(int gpu, int64_t bytes) {
    char name[TD_DEVICE_NAME_SIZE];
    return td_fail_as(TD_ERROR_MEMORY, "out of memory on `%s`: cannot allocate %lld %sbytes",
                      td_device_name(td_address_device(td_gpu_address(0, gpu)), name),
                      (long long)bytes, gpu < 0 ? "page-locked " : "");
}

// When memory is short, the cache goes, and so does the rounding up.
static bool fill(GpuBlock *block, int gpu) {
    if (!td_gpu_enter(context_for(gpu))) return false;
    int64_t exact = block->bytes ? block->bytes : 1;
    int64_t rounded =
        block->size_class == UNCACHED ? exact : td_heap_class_bytes(block->size_class);
    CUresult result = ask_driver(gpu, rounded, &block->address);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        empty_cache(gpu);
        result = ask_driver(gpu, rounded, &block->address);
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        block->size_class = UNCACHED;
        result = ask_driver(gpu, exact, &block->address);
    }
    return td_gpu_leave(result == CUDA_ERROR_OUT_OF_MEMORY
                            ? fail_out_of_memory(gpu, block->bytes)
                            : td_cuda_check(result, "an allocation"));
}

static GpuBlock *new_block(int gpu, int64_t bytes, int size_class) {
    GpuBlock *block = malloc(sizeof *block);
    if (block) *block = (GpuBlock){.bytes = bytes, .size_class = size_class};
    if (block ? fill(block, gpu) : td_fail_out_of_memory()) return block;
    free(block);
    return NULL;
}

// Gives the pool, or NULL if there is no memory for one. Call it under the lock.
static Pool *count_live(int gpu, int64_t change) {
    if (!pools[gpu + 1] && change >= 0) pools[gpu + 1] = calloc(1, sizeof(Pool));
    Pool *pool = pools[gpu + 1];
    if (pool) pool->live_bytes += change;
    if (pool && pool->live_bytes > pool->most_bytes) pool->most_bytes = pool->live_bytes;
    return pool;
}

GpuBlock *td_gpu_take(int gpu, int64_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_setting);
    if (!td_gpu_facts(context_for(gpu))) return NULL;
    if (bytes < 0 || bytes > td_heap_class_bytes(HEAP_CLASSES - 1)) {
        td_fail_allocation(bytes);
        return NULL;
    }
    int size_class = limit_setting
                         ? td_heap_class_of(bytes < SMALLEST_BLOCK ? SMALLEST_BLOCK : bytes)
                         : UNCACHED;
    uintptr_t stream = gpu < 0 ? 0 : td_gpu_stream_key(gpu);
    GpuBlock *block = size_class == UNCACHED ? NULL : take_cached(gpu, size_class, stream);
    if (!block) block = new_block(gpu, bytes, size_class);
    if (!block) return NULL;
    *block = (GpuBlock){block->address, bytes, NULL, block->size_class, stream, false};
    pthread_mutex_lock(&lock);
    count_live(gpu, bytes);
    pthread_mutex_unlock(&lock);
    return block;
}

void td_gpu_free(void *data) {
    GpuBlock *block = data, *unwanted = block;
    int gpu = td_address_gpu(block->address);
    block->next = NULL;
    if (td_cuda_is_usable()) {
        pthread_mutex_lock(&lock);
        Pool *pool = count_live(gpu, -block->bytes);
        if (pool && block->size_class != UNCACHED && !block->is_shared) {
            block->next = pool->cached[block->size_class];
            pool->cached[block->size_class] = block;
            td_heap_note_free(&pool->ages, block->size_class);
            pool->cached_bytes += td_heap_class_bytes(block->size_class);
            unwanted = excess_of(pool, limit_setting < 0 ? 2 * pool->most_bytes + ALWAYS_CACHED
                                                         : limit_setting);
        }
        pthread_mutex_unlock(&lock);
    }
    release(unwanted, gpu);
}

void td_gpu_note_use(GpuBlock *block) {
    int gpu = block ? td_address_gpu(block->address) : -1;
    if (gpu >= 0 && block->stream != td_gpu_stream_key(gpu)) block->is_shared = true;
}

// Launches PyTorch's CUDA distributions, which are in compiler/cuda/library/draw.cu.
//
// Every thread of a GPU has a stream of its own, and a generator's offset counts the words that
// are used up in all of them. A draw holds its generator while it queues its kernels, and moves the
// offset only once they are all queued.
#include "runtime/cuda/sort.h"
#include "runtime/random/engine.h"

#include <math.h>

enum { BLOCK_WORDS = 4, BLOCK_LONG_WORDS = 2 };

typedef struct {
    LibraryCall call;
    DrawRequest wanted;
    DType dtype; // Of the result.
    uint64_t seed, offset;
} Draw;

// Runs at least `threads` threads, and takes `blocks` blocks of words from each stream.
static int64_t launch(Draw *d, const char *name, int64_t threads, int64_t blocks, Scalar first,
                      Scalar second) {
    LibraryKernel kernel = {name, d->dtype, divide_up(threads, DRAW_THREADS), DRAW_THREADS, 0};
    int64_t first_block = (int64_t)(d->offset / BLOCK_WORDS);
    d->offset += BLOCK_WORDS * (uint64_t)blocks;
    return LIBRARY_LAUNCH(&d->call, kernel, gpu_pointer(d->wanted.out), {d->wanted.count},
                          {(int64_t)d->seed}, {first_block}, first, second);
}

// The general mapping: a thread for each element, up to as many as the GPU can hold at once. A
// block of words makes `each` elements.
static int64_t spread(Draw *d, const char *name, int each, Scalar first, Scalar second) {
    int64_t most = (int64_t)d->call.facts->multiprocessors *
                   (d->call.facts->threads_a_multiprocessor / DRAW_THREADS);
    int64_t wanted = divide_up(d->wanted.count, DRAW_THREADS);
    int64_t threads = DRAW_THREADS * (wanted < most ? wanted : most);
    return launch(d, name, threads, divide_up(d->wanted.count, threads * each), first, second);
}

static int units_per_block(const Draw *d) {
    return d->wanted.dtype == DT_F64 ? BLOCK_LONG_WORDS : BLOCK_WORDS;
}

static int64_t draw_uniform(Draw *d) {
    return spread(d, "draw_uniform", units_per_block(d), d->wanted.first, d->wanted.second);
}

static int64_t draw_normal(Draw *d) {
    return spread(d, "draw_normal", units_per_block(d), d->wanted.first, d->wanted.second);
}

static int64_t draw_exponential(Draw *d) {
    double rate = d->wanted.first.f, scale = d->dtype == DT_F64 ? -1 / rate : -1 / (float)rate;
    return spread(d, "draw_exponential", units_per_block(d), (Scalar){.f = scale}, (Scalar){0});
}

static int64_t draw_bernoulli(Draw *d) {
    int each = units_per_block(d);
    return spread(d, "draw_bernoulli", each, d->wanted.first, (Scalar){each});
}

// PyTorch takes up to 16 bytes of the input at a time, in groups that divide it. Its uniform
// numbers are f32 for any input; one is below an f64 when it is below that rounded up.
static int64_t draw_dropout(Draw *d) {
    int width = 16 / dtype_bytes(d->wanted.dtype);
    while (d->wanted.count % width) width /= 2;
    float kept = (float)d->wanted.first.f;
    if (d->wanted.dtype == DT_F64 && kept < d->wanted.first.f) kept = nextafterf(kept, 1);
    bool advances = d->wanted.second.i;
    if (!advances && kept) kept = INFINITY;
    uint64_t offset = d->offset;
    int64_t status = spread(d, "draw_dropout", BLOCK_WORDS, (Scalar){.f = kept}, (Scalar){width});
    if (!advances) d->offset = offset;
    return status;
}

static int64_t draw_thresholds(Draw *d) {
    enum { BLOCKS_TAKEN = 3 }; // Only the first is used.
    return launch(d, "draw_thresholds", divide_up(d->wanted.count, BLOCK_WORDS), BLOCKS_TAKEN,
                  (Scalar){0}, (Scalar){0});
}

static int64_t draw_picks(Draw *d) {
    enum { ROWS_AT_ONCE = 65535 };
    int64_t rows = d->wanted.count / d->wanted.first.i;
    return launch(d, "draw_picks", d->wanted.count, divide_up(rows, ROWS_AT_ONCE), d->wanted.first,
                  (Scalar){ROWS_AT_ONCE});
}

static int64_t draw_randint(Draw *d) {
    uint64_t range = (uint64_t)d->wanted.second.i - (uint64_t)d->wanted.first.i;
    bool is_wide = range >= WIDE_RANDINT_RANGE;
    return spread(d, is_wide ? "draw_wide_randint" : "draw_randint",
                  is_wide ? BLOCK_LONG_WORDS : BLOCK_WORDS, d->wanted.first,
                  (Scalar){(int64_t)range});
}

// Sorts by keys of so many bits that nine permutations in ten have no equal ones.
static int64_t draw_randperm(Draw *d) {
    int64_t count = d->wanted.count, *order = d->wanted.out;
    double n = (double)count;
    int bits = (int)fmin(64, ceil(log2(n - (6 * n * n + 1) / (12 * log(0.9)))));
    int64_t *keys = td_rt_gpu_alloc(d->call.worker, 2 * count * (int64_t)sizeof *keys, d->call.site,
                                    d->call.gpu);
    if (!keys) return 1;
    GpuSort sort = {keys, DT_U64, bits, 1, count, false, order, keys + count};
    Scalar mask = {(int64_t)(UINT64_MAX >> (64 - bits))};
    d->wanted.out = keys;
    if (spread(d, "draw_shuffle_keys", BLOCK_LONG_WORDS, mask, (Scalar){0})) return 1;
    d->wanted.out = order;
    return td_gpu_sort(&d->call, &sort) ||
           launch(d, "draw_shuffle_ties", count, divide_up(count, BLOCK_WORDS),
                  gpu_pointer(sort.sorted), (Scalar){0}) ||
           td_rt_free(d->call.worker, keys);
}

static int64_t run(Draw *d, int64_t (*draw)(Draw *d)) {
    if (!d->wanted.count) return 0;
    Device device = {TD_DEVICE_CUDA, td_address_gpu(d->wanted.out)};
    if (td_draw_admit(d->call.worker, d->call.site, d->wanted.generator, device) ||
        td_library_begin(&d->call, d->wanted.out))
        return 1;
    Generator *g = td_generator_lock(d->wanted.generator);
    d->seed = g->seed;
    d->offset = g->counter;
    int64_t status = draw(d);
    if (!status) g->counter = d->offset;
    td_generator_unlock(g);
    return status;
}

#define DEFINE_DRAW(name)                                                                          \
    int64_t td_rt_gpu_##name(Worker *worker, const char *site, const GpuImage *image,              \
                             const Scalar *values, Scalar *results, int64_t dtype) {               \
        return run(&(Draw){.call = {.worker = worker, .site = site, .image = image},               \
                           .wanted = draw_request(values, results),                                \
                           .dtype = (DType)dtype},                                                 \
                   draw_##name);                                                                   \
    }

DISTRIBUTIONS(DEFINE_DRAW, )

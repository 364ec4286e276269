// Launches the sorts of compiler/cuda/library/sort.cu.
#include "runtime/cuda/sort.h"

#include "runtime/abi.h"
#include "runtime/error.h"
#include "runtime/worker.h"

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

// The first parameters of all kernels that read keys.
#define ROW_VALUES(s)                                                                              \
    gpu_pointer((s)->keys), {(s)->count}, {-(int64_t)(s)->descending}, gpu_pointer((s)->order),    \
        gpu_pointer((s)->sorted), {                                                                \
        (s)->rows                                                                                  \
    }

// Small blocks, so that a few rows still spread over the GPU.
static int64_t sort_short_rows(const LibraryCall *call, const GpuSort *s) {
    enum { USUAL_THREADS = 128 };
    int64_t row_threads = divide_up(s->count, SHORT_SORT_ITEMS);
    int64_t block_rows = smaller(s->rows, USUAL_THREADS / row_threads);
    int64_t threads = WARP * divide_up((block_rows ? block_rows : 1) * row_threads, WARP);
    int64_t item_bytes = dtype_bytes(s->dtype) + (int64_t)sizeof(uint16_t);
    LibraryKernel kernel = {.name = "sort_short",
                            .dtype = s->dtype,
                            .blocks = divide_up(s->rows, threads / row_threads),
                            .threads = (int)threads,
                            .shared_bytes = threads * SHORT_SORT_ITEMS * item_bytes};
    return LIBRARY_LAUNCH(call, kernel, ROW_VALUES(s));
}

typedef struct {
    int64_t spans, span_tiles; // In a row, and in a span.
    char *keys, *places, *tables;
} Radix;

// Enough spans to fill the GPU twice over. More would only lengthen the scan.
static Radix cut_into_spans(const LibraryCall *call, const GpuSort *s) {
    enum { BLOCKS_PER_SM = 6 };
    int64_t tiles = divide_up(s->count, RADIX_TILE);
    int64_t span_tiles =
        divide_up(tiles, divide_up((int64_t)call->facts->multiprocessors * BLOCKS_PER_SM, s->rows));
    return (Radix){.spans = divide_up(tiles, span_tiles), .span_tiles = span_tiles};
}

static int64_t run_pass(const LibraryCall *call, const GpuSort *s, const Radix *r, int pass) {
    LibraryKernel count = {"sort_count", s->dtype, s->rows * r->spans, RADIX, 0}, move = count;
    LibraryKernel scan = {"sort_scan", DT_U32, s->rows * (RADIX / WARP),
                          WARP * (int)smaller(divide_up(r->spans, 4), RADIX_SCAN_WARPS), 0};
    move.name = "sort_move";
#define PASS_VALUES                                                                                \
    ROW_VALUES(s), gpu_pointer(r->keys), gpu_pointer(r->places), gpu_pointer(r->tables),           \
        {r->spans}, {r->span_tiles}, {                                                             \
        pass                                                                                       \
    }
    return LIBRARY_LAUNCH(call, count, PASS_VALUES) ||
           LIBRARY_LAUNCH(call, scan, gpu_pointer(r->tables), {s->rows}, {r->spans}, {pass}) ||
           LIBRARY_LAUNCH(call, move, PASS_VALUES);
}

// The first pass reads the keys and the last writes the order, so few passes need less scratch.
static int64_t sort_long_rows(const LibraryCall *call, const GpuSort *s) {
    if (s->count > UINT32_MAX) {
        td_fail("a GPU sorts at most %u elements along an axis, but there are %lld", UINT32_MAX,
                (long long)s->count);
        return td_site_blame(call->site);
    }
    Radix r = cut_into_spans(call, s);
    int64_t passes = divide_up(s->bits, RADIX_BITS), word = sizeof(uint32_t);
    int64_t spares = smaller(passes - 1, 2) * s->rows * s->count;
    int64_t key_bytes = word * divide_up(spares * dtype_bytes(s->dtype), word);
    int64_t table_bytes = s->rows * (r.spans + 1) * (RADIX + 1) * word;
    r.keys = td_rt_gpu_alloc(call->worker, key_bytes + spares * word + table_bytes, call->site,
                             call->gpu);
    if (!r.keys) return 1;
    r.places = r.keys + key_bytes;
    r.tables = r.places + spares * word;
    for (int pass = 0; pass < passes; pass++)
        if (run_pass(call, s, &r, pass)) return 1;
    return td_rt_free(call->worker, r.keys);
}

int64_t td_gpu_sort(const LibraryCall *call, const GpuSort *sort) {
    return (sort->count <= LONGEST_SHORT_SORT ? sort_short_rows : sort_long_rows)(call, sort);
}

int64_t td_rt_gpu_argsort(Worker *worker, const char *site, const GpuImage *image, const void *keys,
                          int64_t dtype, int64_t rows, int64_t count, int64_t descending,
                          int64_t *order) {
    LibraryCall call = {.worker = worker, .site = site, .image = image};
    GpuSort sort = {.keys = keys,
                    .dtype = (DType)dtype,
                    .bits = 8 * dtype_bytes((DType)dtype),
                    .rows = rows,
                    .count = count,
                    .descending = descending,
                    .order = order};
    if (!rows || !count) return 0;
    return td_library_begin(&call, order) || td_gpu_sort(&call, &sort);
}

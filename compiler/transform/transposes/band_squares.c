// Cuts a light map whose reads lie different ways into bands of rows, which scheduling makes a
// square at a time. Axes that every tensor has side by side, as a plane's, are first taken as one.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/squares.h"
#include "transform/chunks.h"
#include "transform/maps.h"
#include <math.h>

enum { SIDE = 16, LONGEST_BAND = 4096, BANDS_A_THREAD = 8 };

typedef struct {
    Maps maps;
    int lengths[MAX_RANK]; // As for maps_join_runs.
    int rows;              // The position of the map along which the turned reads are contiguous.
    Squares squares;
    int64_t height; // Of a band.
    bool is_streamed;
} Banding;

static Maps maps_between(const Maps *maps, int first, int end) {
    Maps run = {0};
    for (int i = first; i < end; i++) run.nests[run.count++] = maps->nests[i];
    return run;
}

// Joins as many maps as it can to the one at `last`, from `lowest` on.
static Maps join_run(Algebra *a, Banding *b, int lowest, int last) {
    int first = last;
    for (; first > lowest; first--) {
        Maps longer = maps_between(&b->maps, first - 1, last + 1);
        if (!maps_can_join(a, &longer)) break;
    }
    b->lengths[first] = last + 1 - first;
    return maps_between(&b->maps, first, last + 1);
}

// A large result whose rows would evict one another is better stored past the caches, which takes
// vectors of a whole line.
static bool is_streamed(const Function *f, const Maps *maps, const Index *width, DType t) {
    enum { LARGE_BYTES = 12 << 20 };
    const Instr *root = maps->nests[0];
    return f->machine.vector_bytes == CACHE_LINE && dtype_bytes(t) >= 4 &&
           outermost_nest(root) == root && stride_collides(width, t, CACHE_WAYS) &&
           instr_work_is_known(root) &&
           type_elements(root->results.items[0]->type) * dtype_bytes(t) >= LARGE_BYTES;
}

// A band takes whole cache lines of the source: two, or four where the source's rows share places
// in the cache, unless the band's own rows might then evict one another. Gives 0 where even fewer
// would, for `tile permutations` does better then.
static int64_t choose_height(const Banding *b, const Index *height, const Index *width) {
    enum { TALLEST = 128 };
    DType t = b->squares.dtype;
    int line = CACHE_LINE / dtype_bytes(t), usual = (b->squares.source_collides ? 4 : 2) * line;
    if (usual > TALLEST) usual = TALLEST;
    if (b->is_streamed) return usual;
    if (stride_collides(width, t, line > 2 * CACHE_WAYS ? line / 2 : CACHE_WAYS)) return 0;
    if (stride_collides(width, t, line) && b->squares.source_collides) return 0;
    if (stride_collides(width, t, usual)) return line;
    return height->constant <= 4 * line ? height->constant : usual;
}

// Open sides may prove too short for any square.
static bool fill_squares(const Index *height, const Index *width) {
    const double least_share = 0.85;
    const Index *sides[] = {height, width};
    double share = 1;
    for (int i = 0; i < COUNT_OF(sides); i++) {
        if (!index_is_const(sides[i]) || sides[i]->constant < SIDE) return false;
        share *= (double)sides[i]->constant / (SIDE * ceil((double)sides[i]->constant / SIDE));
    }
    return share >= least_share;
}

static bool plan_bands(const Function *f, Banding *b) {
    Algebra *a = f->algebra;
    int last = b->maps.count - 1;
    Maps rows = join_run(a, b, 0, b->rows), columns = join_run(a, b, b->rows + 1, last);
    const Index *height = nests_extent(a, rows.nests, rows.count);
    const Index *width = nests_extent(a, columns.nests, columns.count);
    if (b->rows + columns.count != last || !fill_squares(height, width)) return false;
    b->is_streamed = is_streamed(f, &b->maps, width, b->squares.dtype);
    b->height = choose_height(b, height, width);
    return b->height;
}

static bool find_banding(const Function *f, const Instr *root, Banding *b) {
    if (root->kind != IR_NEST) return false;
    *b = (Banding){.maps = maps_from(root)};
    int last = b->maps.count - 1;
    for (int i = 0; i <= last; i++) {
        if (b->maps.nests[i]->flag || b->maps.nests[i]->stays) return false;
        b->lengths[i] = 1;
    }
    for (b->rows = last - 1; b->rows >= 0; b->rows--)
        if (squares_match(f->algebra, b->maps.nests[b->rows], b->maps.nests[last], &b->squares))
            return plan_bands(f, b);
    return false;
}

static bool has_runs(const void *function, const Instr *root) {
    Banding b;
    if (!find_banding(function, root, &b)) return false;
    for (int i = 0; i < b.maps.count; i++)
        if (b.lengths[i] > 1) return true;
    return false;
}

static void join_runs(Rewriter *r, const Instr *root) {
    Banding b;
    find_banding(r->from, root, &b);
    maps_join_runs(r, &b.maps, b.lengths);
}

static bool starts_with_rows(const void *function, const Instr *root) {
    Banding b;
    return find_banding(function, root, &b) && b.maps.count == 2;
}

static bool divides_axis(const void *nest, const Instr *read) {
    VEC_EACH (subscript, read->indices)
        if (!index_is_polynomial(subscript) && index_mentions(subscript, nest_axis(nest)))
            return true;
    return false;
}

// The algebra would simplify some divisions of a joined axis, and those would then no longer
// cancel.
static void hide_start(Builder *b, const Instr *old, Chunks *chunks) {
    if (instr_any(old, divides_axis, old)) chunks->first = ir_opaque(b, chunks->first);
}

static Instr *open_piece(Rewriter *r, const Instr *old, const Chunks *chunks) {
    Algebra *a = r->b.algebra;
    Instr *nest = ir_begin_nest(&r->b, chunks->count, nest_axis(old)->name);
    nest->flag = nest->stays = true;
    rewrite_bind_axis(r, old, index_add(a, chunks->first, index_var(a, nest_axis(nest))));
    return nest;
}

static ValueList join(Builder *b, const Chunks *chunks, ValueList pieces) {
    if (!chunks->nest) return pieces;
    VEC_EACH (piece, pieces) ir_yield_piece(b, chunks->nest, piece, chunks->rows, chunks->total);
    return ir_end_nest_here(b, chunks->nest);
}

// Few bands are cut up further, for the threads.
static Chunks cut_columns(Rewriter *r, const Instr *columns, int64_t height) {
    Algebra *a = r->b.algebra;
    const Index *width = rewrite_index(r, nest_extent(columns));
    double bands = nest_steps_in_all(columns) / nest_steps(columns) / (double)height;
    if (nest_steps(columns) < 2 * LONGEST_BAND ||
        bands >= BANDS_A_THREAD * function_threads(r->from))
        return (Chunks){.first = index_const(a, 0), .count = width};
    Chunks chunks = chunks_begin(&r->b, width, index_const(a, LONGEST_BAND));
    chunks.nest->join_axis = 1;
    return chunks;
}

static void band(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Banding found;
    find_banding(r->from, root, &found);
    const Maps *maps = &found.maps;
    Chunks down =
        chunks_begin(b, rewrite_index(r, nest_extent(root)), index_const(b->algebra, found.height));
    Chunks along = cut_columns(r, maps->nests[1], found.height);
    hide_start(b, root, &down);
    hide_start(b, maps->nests[1], &along);
    Instr *rows = open_piece(r, root, &down), *columns = open_piece(r, maps->nests[1], &along);
    rows->squares = found.is_streamed ? SQUARES_STREAMED : SQUARES_CACHED;
    Grid piece = {.rank = 2, .nests = {rows, columns}};
    ValueList parts = maps_close(b, &piece, maps_copy_elements(r, maps));
    rewrite_bind_all(r, root->results, join(b, &down, join(b, &along, parts)));
}

Function *band_squares(const Function *f) {
    const Function *joined = rewrite_cpu_where(f, has_runs, join_runs, (void *)f);
    return rewrite_cpu_where(joined, starts_with_rows, band, (void *)joined);
}

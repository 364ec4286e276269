// A running sum down the columns of a large tensor would walk memory a cache line at a time. Here
// one pass finds what each band of rows comes to. A second takes each band along its rows,
// from the totals of those before it. The bands depend on the shape alone.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/columns/walk.h"
#include "transform/maps.h"

#include <math.h>

typedef struct {
    Maps maps;
    const Instr *scan;
    DType wide; // As a scan holds its total.
} ColumnScan;

static ColumnScan column_scan(const Instr *root) {
    ColumnScan s = {.maps = maps_from(root)};
    s.scan = nest_inner(s.maps.nests[s.maps.count - 1]);
    DType t = root->results.items[0]->type.dtype;
    s.wide = dtype_is_float(t) ? DT_F64 : t;
    return s;
}

// Narrow columns share their lines, and so suffer sooner.
static bool outgrows_cache(Algebra *a, const Instr *root, const ColumnScan *s) {
    enum { NARROW = 128, VECTOR = 8, NARROW_ELEMENTS = 1 << 18, WIDE_ELEMENTS = 1 << 20 };
    enum { GPU_COLUMNS = 1 << 15, GPU_ELEMENTS = 1 << 17 };
    double width = index_estimate(nests_extent(a, s->maps.nests, s->maps.count));
    // A GPU's concern is to have enough threads, which many columns give it anyway.
    if (instr_on_gpu(root) && instr_work_is_known(root))
        return width < GPU_COLUMNS && width * nest_steps(s->scan) >= GPU_ELEMENTS;
    // Rows of whole vectors are walked without straddling lines.
    bool is_tidy = width >= NARROW && fmod(width, VECTOR) == 0;
    return !instr_work_is_known(root) ||
           width * nest_steps(s->scan) >= (is_tidy ? WIDE_ELEMENTS : NARROW_ELEMENTS);
}

// The terms are computed twice, so they must be cheap. Products of bands could overflow where the
// running product does not.
static bool is_large_column_sum(const void *algebra, const Instr *root) {
    enum { FEWEST_ROWS = 8 * BAND_ROWS, MOST_TERM_CYCLES = 8 };
    Algebra *a = (Algebra *)algebra;
    if (!nest_is(root, COMBINE_STACK) || outermost_nest(root) != root ||
        root->traits & ~MAY_MISBEHAVE || !nest_scans_columns(a, root) || !maps_from(root).count)
        return false;
    ColumnScan s = column_scan(root);
    return s.scan && nest_is(s.scan, COMBINE_CUMSUM) && !index_inside(nest_extent(s.scan), root) &&
           nest_strides_over(a, s.scan, root) && nest_steps(s.scan) >= FEWEST_ROWS &&
           block_cycles(s.scan->blocks[0]) <= MOST_TERM_CYCLES && outgrows_cache(a, root, &s);
}

// A scan of such a scan shows which way it runs only once that one is laid out.
static bool is_first_column_sum(const void *algebra, const Instr *root) {
    if (!is_large_column_sum(algebra, root)) return false;
    ValueList used = instr_free_values(((const Algebra *)algebra)->c, root);
    VEC_EACH (value, used)
        if (value_is_column_scan((Algebra *)algebra, value) &&
            (!instr_on_gpu(root) || is_large_column_sum(algebra, value->def)))
            return false;
    return true;
}

static Value *term_at(Rewriter *r, const ColumnScan *s, const Index *row) {
    rewrite_bind_axis(r, s->scan, row);
    Value *term = rewrite_slice(r, s->maps.nests[0], s->scan->blocks[0]->yields.items[0]);
    return ir_cast(&r->b, term, s->wide);
}

// The grid's axes, with `row` before them or else after them.
static IndexList with_row(Compiler *c, const Grid *grid, const Index *row, bool is_first) {
    IndexList at = {0};
    if (is_first) VEC_PUSH(c, at, row);
    for (int i = 0; i < grid->rank; i++) VEC_PUSH(c, at, grid->axes[i]);
    if (!is_first) VEC_PUSH(c, at, row);
    return at;
}

static Chunks begin_bands(Builder *b, const ColumnScan *s, const Index *rows) {
    return chunks_begin(b, rows,
                        instr_on_gpu(s->scan) ? index_const(b->algebra, BAND_ROWS)
                                              : walk_band_rows(b->algebra, rows));
}

// For each column, what the bands up to each come to.
static Value *sum_bands(Rewriter *r, const ColumnScan *s, const Index *rows) {
    Builder *b = &r->b;
    Chunks bands = begin_bands(b, s, rows);
    Grid columns = maps_open(r, &s->maps), down = ir_begin_grid(b, 1, &bands.count);
    down.nests[0]->stays = true;
    Value *term = term_at(r, s, index_add(b->algebra, bands.first, down.axes[0]));
    Value *total = ir_end_grid(b, &down, term, COMBINE_SUM);
    ir_yield(b, bands.nest, maps_close(b, &columns, VALUES(b->c, total)).items[0], COMBINE_STACK);
    Value *totals = ir_end_nest(b, bands.nest).items[0];

    columns = maps_open(r, &s->maps);
    down = ir_begin_grid(b, 1, totals->type.sizes);
    total = ir_read(b, totals, with_row(b->c, &columns, down.axes[0], true).items);
    Value *running = ir_end_grid(b, &down, total, COMBINE_CUMSUM);
    return maps_close(b, &columns, VALUES(b->c, running)).items[0];
}

// What the bands before this one come to, in the column at which the grid stands.
static Value *total_before(Builder *b, Value *running, const Instr *bands, const Grid *columns) {
    Algebra *a = b->algebra;
    const Index *before = index_offset(a, index_var(a, nest_axis(bands)), -1);
    const Index *safe = index_max(a, before, index_const(a, 0));
    Value *total = ir_read(b, running, with_row(b->c, columns, safe, false).items);
    return ir_select(b, ir_nonnegative(b, before), total, ir_int(b, total->type.dtype, 0));
}

// Writes the strip's sums in that column, and gives the total that follows them.
static ValueList scan_column(Rewriter *r, const ColumnScan *s, Instr *update, const Chunks *strip,
                             const Grid *columns, Value *total) {
    Builder *b = &r->b;
    Instr *rows = ir_begin_loop(b, strip->count);
    total = ir_carry(b, rows, total, total->type);
    const Index *row = index_add(b->algebra, strip->first, index_var(b->algebra, nest_axis(rows)));
    total = ir_binary(b, OP_ADD, total, term_at(r, s, row));
    Value *rounded = ir_cast(b, total, s->scan->results.items[0]->type.dtype);
    ir_write(b, update, with_row(b->c, columns, row, true).items, rounded, false)->is_distinct =
        instr_on_gpu(s->scan);
    return ir_end_loop(b, rows, ir_bool(b, true), VALUES(b->c, total));
}

// Memory takes long rows best one by one. Short ones would wait for their totals to be stored.
static int strip_rows(Algebra *a, const Maps *maps) {
    enum { LONG_ROW = 64, SHORT_ROWS = 8 };
    const Index *width = nests_extent(a, maps->nests, maps->count);
    return index_is_known(width) && index_estimate(width) >= LONG_ROW ? 1 : SHORT_ROWS;
}

static void scan_strips(Rewriter *r, const ColumnScan *s, Instr *update, const Chunks *band,
                        Value *running) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Grid columns = maps_open(r, &s->maps);
    Value *totals =
        maps_close(b, &columns, VALUES(b->c, total_before(b, running, band->nest, &columns)))
            .items[0];
    const Index *height = index_const(a, strip_rows(a, &s->maps));
    Instr *strips = ir_begin_loop(b, index_ceil_div(a, band->count, height->constant));
    totals = ir_carry(b, strips, totals, totals->type);
    const Index *done = index_mul(a, index_var(a, nest_axis(strips)), height);
    Chunks strip = {.first = index_add(a, band->first, done),
                    .count = index_min(a, index_sub(a, band->count, done), height)};
    columns = maps_open(r, &s->maps);
    ValueList next = scan_column(r, s, update, &strip, &columns, ir_read(b, totals, columns.axes));
    ir_end_loop(b, strips, ir_bool(b, true), maps_close(b, &columns, next));
}

// Its first axis is the scanned one. A GPU has a thread for each column of each band.
static Value *scan_bands(Rewriter *r, const ColumnScan *s, Value *running, Type type) {
    Builder *b = &r->b;
    Instr *update = ir_begin_update(b, ir_blank(b, type));
    Chunks bands = begin_bands(b, s, type.sizes[0]);
    bands.nest->writes_apart = true;
    if (instr_on_gpu(s->scan)) {
        Grid columns = maps_open(r, &s->maps);
        scan_column(r, s, update, &bands, &columns, total_before(b, running, bands.nest, &columns));
        ir_end_grid(b, &columns, NULL, COMBINE_STACK);
    } else {
        scan_strips(r, s, update, &bands, running);
    }
    ir_end_nest(b, bands.nest);
    return ir_end_update(b, update);
}

static void scan(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    ColumnScan s = column_scan(root);
    Type type = rewrite_type(r, root->results.items[0]->type);
    const Index *sizes[MAX_RANK] = {type.sizes[type.rank - 1]};
    for (int axis = 1; axis < type.rank; axis++) sizes[axis] = type.sizes[axis - 1];
    Value *running = sum_bands(r, &s, sizes[0]);
    Value *sums = scan_bands(r, &s, running, ir_type(b->c, type.dtype, type.rank, sizes));

    Grid columns = maps_open(r, &s.maps), down = ir_begin_grid(b, 1, sizes);
    Value *element = ir_read(b, sums, with_row(b->c, &columns, down.axes[0], true).items);
    Value *column = ir_end_grid(b, &down, element, COMBINE_STACK);
    rewrite_bind_all(r, root->results, maps_close(b, &columns, VALUES(b->c, column)));
}

Function *scan_rows(const Function *f) {
    return rewrite_where(f, is_first_column_sum, scan, f->algebra);
}

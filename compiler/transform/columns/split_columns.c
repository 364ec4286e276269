// A reduction down the columns of a large tensor would walk memory a cache line at a time. This
// reduces bands of a few rows first, which reads memory in order and gives threads their own bands.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/columns/walk.h"
#include "transform/maps.h"
#include "transform/rows/needs.h"

#include <math.h>

enum {
    STRIP_ROWS = 8,       // As many streams as every prefetcher follows at full speed.
    BAND_ELEMENTS = 8192, // Narrow tensors get more rows.
    WIDE_ENOUGH = 512,
};

// How many rows one step of the reduction covers.
static double rows_in_step(const Instr *reduction) {
    const Instr *inner = block_only_nest(reduction->blocks[0]);
    return inner ? nest_steps(inner) * rows_in_step(inner) : 1;
}

// Maps, one inside the other, around a reduction. Together they run along its rows.
typedef struct {
    Algebra *algebra;
    const Instr *maps[MAX_RANK], *reduction;
    int count;
    double width;
} Columns;

static bool find_columns(Algebra *a, const Instr *root, Columns *c) {
    *c = (Columns){.algebra = a, .width = 1};
    for (const Instr *nest = root; nest && nest_is(nest, COMBINE_STACK); nest = nest_inner(nest)) {
        if (index_inside(nest_extent(nest), root)) return false;
        c->maps[c->count++] = nest;
        c->width *= nest_steps(nest);
    }
    if (!c->count || root->traits & ~MAY_MISBEHAVE) return false;
    c->reduction = block_only_nest(c->maps[c->count - 1]->blocks[0]);
    return c->reduction && c->reduction->results.count && nest_all(c->reduction, combine_reduces) &&
           !index_inside(nest_extent(c->reduction), root);
}

static int64_t band_steps(const Columns *c) {
    double rows = fmax(BAND_ROWS, exp2(floor(log2(BAND_ELEMENTS / c->width))));
    return (int64_t)fmax(rows / rows_in_step(c->reduction), 1);
}

static bool reads_down_all(const void *columns, const Instr *instr) {
    const Columns *c = columns;
    if (!reads_down_columns(&(Walk){c->algebra, c->maps[c->count - 1], c->reduction}, instr))
        return false;
    const Index *across =
        joint_stride(c->algebra, access_position(c->algebra, instr), c->maps, c->count);
    return c->count == 1 || (across && index_is(across, 1));
}

// The fewest maps that are wide enough are taken.
static bool is_column_reduction(const void *algebra, const Instr *root) {
    Columns c;
    if (!find_columns((Algebra *)algebra, root, &c)) return false;
    if (nest_steps(c.reduction) * rows_in_step(c.reduction) * c.width <= CACHED_ELEMENTS)
        return false;
    if (nest_steps(c.reduction) < 2 * (double)band_steps(&c)) return false;
    const Instr *rows = c.maps[c.count - 1]->parent->owner;
    if (rows && has_windows_to_jam(algebra, rows)) return false;
    bool inner_will_do = c.count > 1 && c.width >= WIDE_ENOUGH * nest_steps(root) &&
                         is_column_reduction(algebra, c.maps[1]);
    if (inner_will_do || (c.count > 1 && contraction_within(c.algebra->c, root))) return false;
    return instr_any(c.reduction, reads_down_all, &c) && !contraction_around(c.algebra->c, root);
}

// Opens the maps from `root` down to the reduction, with what precedes it in each.
static Grid open_maps(Rewriter *r, const Instr *root, const Instr *reduction) {
    Grid grid = {0};
    for (const Instr *old = root; old != reduction; grid.rank++) {
        const Block *body = old->blocks[0];
        grid.nests[grid.rank] = rewrite_open_nest(r, old);
        grid.axes[grid.rank] = index_var(r->b.algebra, nest_axis(grid.nests[grid.rank]));
        old = block_only_nest(body);
        for (int i = 0; body->instrs.items[i] != old; i++) rewrite_instr(r, body->instrs.items[i]);
    }
    return grid;
}

// Copies what follows the reduction, whose results are bound, and ends the maps.
static void finish_maps(Rewriter *r, const Instr *root, const Instr *reduction, Grid grid) {
    bool is_after = false;
    VEC_EACH (instr, reduction->parent->instrs) {
        if (is_after) rewrite_instr(r, instr);
        is_after |= instr == reduction;
    }
    ValueList parts = rewrite_values(r, reduction->parent->yields);
    for (const Instr *old = reduction; grid.rank--;) {
        old = old->parent->owner;
        VEC_EACH (part, parts) ir_yield(&r->b, grid.nests[grid.rank], part, COMBINE_STACK);
        parts = rewrite_close_nest(r, grid.nests[grid.rank], old);
    }
    rewrite_bind_all(r, root->results, parts);
}

static void split(Rewriter *r, const Instr *root, const Instr *reduction, int64_t steps) {
    Builder *b = &r->b;
    Chunks bands =
        chunks_begin(b, rewrite_index(r, nest_extent(reduction)), index_const(b->algebra, steps));
    Grid grid = open_maps(r, root, reduction);
    ValueList rows = maps_close(b, &grid, chunks_reduce(r, &bands, reduction));
    VEC_EACH (row, rows) ir_yield(b, bands.nest, row, COMBINE_STACK);
    ValueList partials = ir_end_nest(b, bands.nest);
    grid = open_maps(r, root, reduction);
    chunks_finish(r, reduction, partials, &grid);
    finish_maps(r, root, reduction, grid);
}

static void split_in_bands(Rewriter *r, const Instr *root) {
    Columns c;
    find_columns(r->b.algebra, root, &c);
    split(r, root, c.reduction, band_steps(&c));
}

// Those of the nest, times those of the known ones around it.
static double steps_with_batch(const Instr *nest) {
    const Instr *batch = nest->parent->owner;
    bool has_batch = batch && batch->kind == IR_NEST && index_is_const(nest_extent(batch));
    return nest_steps(nest) * (has_batch ? steps_with_batch(batch) : 1);
}

// A band whose long rows come from memory.
bool split_bands_needs(Algebra *a, const Instr *columns, IndexList *needs) {
    enum {
        FEWEST_BANDS = 8,
        LEAST_COLUMNS = 512,
        MOST_COLUMNS = 1 << 15,
        UNCACHED_ELEMENTS = 1 << 19
    };
    const Instr *bands = columns->parent->owner;
    if (columns->kind != IR_NEST || !bands || bands->kind != IR_NEST || !columns->results.count ||
        !nest_all(columns, combine_stacks) || columns->traits & ~MAY_MISBEHAVE)
        return false;
    const Instr *reduction = block_only_nest(columns->blocks[0]);
    if (!reduction || !reduction->results.count || !nest_all(reduction, combine_folds) ||
        index_inside(nest_extent(reduction), columns) || rows_in_step(reduction) > 1)
        return false;
    double rows = nest_steps(reduction), width = nest_steps(columns);
    Walk walk = {a, columns, reduction};
    VEC_PUSH(a->c, *needs, index_offset(a, nest_extent(columns), -LEAST_COLUMNS));
    // Threads can share the columns of a whole band, but not those of its strips.
    if (!index_is_known(nest_extent(bands)))
        VEC_PUSH(a->c, *needs, index_offset(a, nest_extent(bands), -FEWEST_BANDS));
    return rows > 2 * STRIP_ROWS && rows <= BAND_ROWS && width <= MOST_COLUMNS &&
           steps_with_batch(bands) * rows * width >= UNCACHED_ELEMENTS &&
           instr_any(reduction, reads_own_columns, &walk);
}

static bool is_tall_band(const void *algebra, const Instr *columns) {
    return needs_hold((Algebra *)algebra, columns, split_bands_needs);
}

// Rows are dealt to the strips in turn, so that each stream runs on from one strip into the next.
static Chunks strip_of(Algebra *a, const Instr *strips, const Index *rows) {
    Chunks strip = {.first = index_var(a, nest_axis(strips)), .stride = nest_extent(strips)};
    const Index *later = index_offset(a, index_sub(a, rows, strip.first), -1);
    strip.count = index_min(a, index_offset(a, index_div(a, later, strip.stride), 1),
                            index_const(a, STRIP_ROWS));
    return strip;
}

static Value *row_of_identities(Builder *b, Combine how, DType t, const Index *width) {
    Grid grid = ir_begin_grid(b, 1, &width);
    ValueList identity = VALUES(b->c, ir_const(b, t, combine_identity(how, t)));
    return maps_close(b, &grid, identity).items[0];
}

// A loop adds each strip to rows of totals, which stay in the first cache.
static void split_in_strips(Rewriter *r, const Instr *columns) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *reduction = block_only_nest(columns->blocks[0]);
    const Index *rows = rewrite_index(r, nest_extent(reduction));
    const Index *width = rewrite_index(r, nest_extent(columns));
    ValueList totals = {0};
    VEC_EACH (how, reduction->combines)
        VEC_PUSH(b->c, totals,
                 row_of_identities(b, how, reduction->results.items[how_at]->type.dtype, width));
    Instr *strips = ir_begin_loop(b, index_ceil_div(a, rows, STRIP_ROWS));
    VEC_EACH (first, totals) totals.items[first_at] = ir_carry(b, strips, first, first->type);
    Chunks strip = strip_of(a, strips, rows);
    Grid grid = open_maps(r, columns, reduction);
    ValueList next = chunks_reduce(r, &strip, reduction);
    next = ir_values(b->c, next.items, next.count);
    VEC_EACH (how, reduction->combines)
        next.items[how_at] = ir_binary(
            b, combine_op(how), ir_read(b, totals.items[how_at], grid.axes), next.items[how_at]);
    totals = ir_end_loop(b, strips, ir_bool(b, true), maps_close(b, &grid, next));
    grid = open_maps(r, columns, reduction);
    VEC_EACH (total, totals)
        rewrite_bind(r, reduction->results.items[total_at], ir_read(b, total, grid.axes));
    finish_maps(r, columns, reduction, grid);
}

// How many terms go to one task.
static double shared_terms(const Contraction *found) {
    enum { TINY_RESULT = 1 << 12, FOR_TINY = 512, FOR_OTHERS = 2048 };
    bool is_tiny = found->m * found->n <= TINY_RESULT && !instr_on_gpu(found->sums[0]);
    return is_tiny ? FOR_TINY : FOR_OTHERS;
}

// A contraction with a small result has too few tiles for threads, so they share its terms instead.
static bool is_long_sum(const void *compiler, const Instr *nest) {
    enum { SMALL_RESULT = 1 << 16 };
    Contraction found;
    if (nest->parent->owner && nest->parent->owner->kind == IR_NEST) return false;
    return contraction_match((Compiler *)compiler, nest, &found) &&
           found.m * found.n <= SMALL_RESULT && found.k >= 4 * shared_terms(&found) &&
           nest_steps(found.sums[0]) >= 2 && instr_work_is_known(nest);
}

static void split_terms(Rewriter *r, const Instr *nest) {
    Contraction found;
    contraction_match(r->b.c, nest, &found);
    split(r, nest, found.sums[0],
          (int64_t)ceil(shared_terms(&found) * nest_steps(found.sums[0]) / found.k));
}

// A GPU reads down columns well. It needs bands only where a few long reductions would leave most
// of it idle. Gives the reduction, and the steps of a band, or else NULL.
static const Instr *few_long_reductions(Algebra *a, const Instr *root, int64_t *steps) {
    enum { ENOUGH_BLOCKS = 100, BLOCK_COLUMNS = 8, BLOCK_ELEMENTS = 1 << 14, MOST_BANDS = 1024 };
    Maps maps = maps_of_kernel(a, root);
    const Instr *reduction = maps.count ? block_only_nest(maps_body(&maps)) : NULL;
    if (!reduction || root->results.count != 1 || root->traits & ~MAY_MISBEHAVE ||
        contraction_within(a->c, root))
        return NULL;
    if (!reduction->results.count || !nest_all(reduction, combine_reduces)) return NULL;
    const Index *items = nests_extent(a, maps.nests, maps.count);
    if (index_inside(nest_extent(reduction), root) || !index_is_known(items)) return NULL;
    Walk walk = {a, maps.nests[maps.count - 1], reduction};
    double columns = instr_any(reduction, reads_down_columns, &walk)
                         ? fmin(BLOCK_COLUMNS, nest_steps(walk.columns))
                         : 1;
    double band = exp2(ceil(log2(fmax(BLOCK_ELEMENTS / columns / rows_in_step(reduction),
                                      nest_steps(reduction) / MOST_BANDS))));
    *steps = (int64_t)fmax(band, 1);
    bool is_long = !index_is_known(nest_extent(reduction)) || nest_steps(reduction) >= 4 * band;
    return is_long && index_estimate(items) < ENOUGH_BLOCKS * columns ? reduction : NULL;
}

static bool leaves_gpu_idle(const void *algebra, const Instr *root) {
    return few_long_reductions((Algebra *)algebra, root, &(int64_t){0}) != NULL;
}

static void split_for_blocks(Rewriter *r, const Instr *root) {
    int64_t steps = 1;
    const Instr *reduction = few_long_reductions(r->b.algebra, root, &steps);
    split(r, root, reduction, steps);
}

Function *split_long_sums(const Function *f) {
    return rewrite_where(f, is_long_sum, split_terms, f->algebra->c);
}

Function *split_bands(const Function *f) {
    return rewrite_cpu_where(f, is_tall_band, split_in_strips, f->algebra);
}

// The partial results of a known shape may be worth splitting again.
Function *split_columns(const Function *f) {
    bool is_known = true;
    VEC_EACH (instr, f->body->instrs) is_known &= instr_work_is_known(instr);
    f = rewrite_where(f, leaves_gpu_idle, split_for_blocks, f->algebra);
    const Function *once = rewrite_cpu_where(f, is_column_reduction, split_in_bands, f->algebra);
    return once == f || !is_known
               ? (Function *)once
               : rewrite_cpu_where(once, is_column_reduction, split_in_bands, f->algebra);
}

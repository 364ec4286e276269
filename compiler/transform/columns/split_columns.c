// A reduction down the columns of a large tensor would walk memory a cache line at a time. This
// reduces bands of a few rows first, which reads memory in order and gives threads their own bands.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/gpu_product.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/columns/deviations.h"
#include "transform/columns/walk.h"
#include "transform/maps.h"
#include "transform/rows/needs.h"

#include "runtime/cuda/abi.h"

#include <math.h>

enum {
    BAND_ELEMENTS = 8192, // Narrow tensors get more rows.
    WIDE_ENOUGH = 512,
};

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

static bool is_read(const void *tensor, const Instr *instr) {
    return instr->kind == IR_READ && instr->operands.items[0] == tensor;
}

// Whether `join bands` may run a pass over the rows ahead of it. A band must then stay in the
// second cache.
static bool follows_pass(const Columns *c) {
    Compiler *compiler = c->algebra->c;
    const Index *rows = nest_extent(c->reduction);
    ValueList used = instr_free_values(compiler, c->reduction);
    VEC_EACH (made, used) {
        const Instr *pass = value_def(made, IR_NEST);
        if (!pass || nest_extent(pass) != rows || contraction_within(compiler, pass)) continue;
        VEC_EACH (tensor, used)
            if (tensor->type.rank > 1 && (tensor == made || instr_any(pass, is_read, tensor)))
                return index_is_const(rows);
    }
    return false;
}

// `rows` is a new index.
static const Index *band_height(const Columns *c, const Index *rows) {
    if (c->width < NARROWEST_STRIP || rows_in_step(c->reduction) > 1 || follows_pass(c))
        return index_const(c->algebra, band_steps(c));
    return walk_band_rows(c->algebra, rows);
}

static bool reads_down_all(const void *columns, const Instr *instr) {
    const Columns *c = columns;
    if (!reads_down_columns(&(Walk){c->algebra, c->maps[c->count - 1], c->reduction}, instr))
        return false;
    const Index *across =
        joint_stride(c->algebra, access_position(c->algebra, instr), c->maps, c->count);
    return c->count == 1 || (across && index_is(across, 1));
}

// Whether it is one of many already, and low enough for `split bands`.
static bool is_band(Algebra *a, const Instr *root) {
    return split_bands_needs(a, root, &(IndexList){0}) &&
           steps_with_batch(root->parent->owner) >= AMPLE_BANDS;
}

// An open number of rows may be any number, but for a window's. Without bands, a few columns would
// leave the threads nothing to share.
static bool is_tall(const Columns *c) {
    if (nest_is_open_window(c->reduction)) return false;
    if (!c->maps[0]->parent->owner && !index_is_known(nest_extent(c->reduction))) return true;
    return nest_steps(c->reduction) * rows_in_step(c->reduction) * c->width > CACHED_ELEMENTS &&
           nest_steps(c->reduction) >= 2 * (double)band_steps(c);
}

// The fewest maps that are wide enough are taken.
static bool is_column_reduction(const void *algebra, const Instr *root) {
    Columns c;
    if (!find_columns((Algebra *)algebra, root, &c) || !is_tall(&c) || is_band(c.algebra, root))
        return false;
    if (has_crossed_operands(algebra, c.maps[c.count - 1])) return false;
    const Instr *rows = c.maps[c.count - 1]->parent->owner;
    if (rows && (has_windows_to_jam(algebra, rows) ||
                 (nest_inner(c.reduction) && has_channels_to_join(algebra, rows))))
        return false;
    bool inner_will_do = c.count > 1 && c.width >= WIDE_ENOUGH * nest_steps(root) &&
                         is_column_reduction(algebra, c.maps[1]);
    if (inner_will_do || (c.count > 1 && contraction_within(c.algebra->c, root))) return false;
    return instr_any(c.reduction, reads_down_all, &c) && !contraction_around(c.algebra->c, root);
}

static void split(Rewriter *r, const Instr *root, const Instr *reduction, const Index *steps) {
    Builder *b = &r->b;
    Chunks bands = chunks_begin(b, rewrite_index(r, nest_extent(reduction)), steps);
    Grid grid = walk_open_maps(r, root, reduction);
    ValueList rows = maps_close(b, &grid, chunks_reduce(r, &bands, reduction));
    VEC_EACH (row, rows) ir_yield(b, bands.nest, row, COMBINE_STACK);
    ValueList partials = ir_end_nest(b, bands.nest);
    grid = walk_open_maps(r, root, reduction);
    chunks_finish(r, reduction, partials, &grid);
    walk_finish_maps(r, root, reduction, grid);
}

// A variance takes the bands of its mean, which can then share the pass.
static void split_in_bands(Rewriter *r, const Instr *root) {
    Columns c;
    find_columns(r->b.algebra, root, &c);
    const Instr *reduction = c.reduction,
                *mean = first_pass_of_variance(c.algebra, root, reduction);
    if (mean) c.reduction = mean;
    const Index *height = band_height(&c, rewrite_index(r, nest_extent(reduction)));
    bool is_low = !index_is_const(height) || height->constant <= TALLEST_MEASURED;
    (mean && is_low ? measure_bands : split)(r, root, reduction, height);
}

enum { TINY_RESULT = 1 << 12, SMALL_RESULT = 1 << 16, FEWEST_SHARES = 4 };

// How many terms go to one task.
static double shared_terms(const Contraction *found) {
    enum { FOR_TINY = 512, FOR_OTHERS = 2048, GPU_BLOCKS = 256, GPU_TILE = 64 };
    if (!instr_on_gpu(found->sums[0]))
        return found->m * found->n <= TINY_RESULT ? FOR_TINY : FOR_OTHERS;
    if (!index_is_known(nest_extent(found->sums[0]))) return FOR_TINY;
    double tiles = ceil(found->m / GPU_TILE) * ceil(found->n / GPU_TILE);
    return GPU_TILE * fmax(ceil(found->k * tiles / GPU_BLOCKS / GPU_TILE), 2);
}

// cuBLAS shares out terms by itself. Ours are the safer choice only where they are very many.
static bool is_left_to_cublas(Algebra *a, const Instr *nest, const Contraction *found) {
    enum { MANY_TERMS = 8192, FEW_TERMS = 1024 };
    GpuContraction whole;
    if (!instr_on_gpu(nest) || found->k >= MANY_TERMS) return false;
    return found->k < FEW_TERMS || (found->m * found->n * found->k >= LEAST_CUBLAS_WORK &&
                                    gpu_contraction_match(a->c, nest, &whole) &&
                                    plain_product_match(a, &whole, &(PlainProduct){0}));
}

// As in `x.T @ g`, a weight's gradient, where the terms are an open batch.
static bool sums_open_rows(Algebra *a, const Contraction *found) {
    return found->sum_count == 1 && found->map_count == 2 &&
           !index_is_known(nest_extent(found->sums[0])) &&
           instr_any(found->sums[0], reads_down_columns,
                     &(Walk){a, found->maps[0], found->sums[0]});
}

// Each must be >= 0. With both sides limited, their product cannot overflow.
static IndexList open_needs(Algebra *a, const Contraction *found) {
    const Index *sides[] = {nest_extent(found->maps[0]), nest_extent(found->maps[1]),
                            nests_extent(a, found->maps, 2)};
    IndexList needs = {0};
    for (int i = 0; i < COUNT_OF(sides); i++)
        VEC_PUSH(a->c, needs, index_sub(a, index_const(a, SMALL_RESULT), sides[i]));
    VEC_PUSH(a->c, needs,
             index_offset(a, nest_extent(found->sums[0]),
                          -FEWEST_SHARES * (int64_t)shared_terms(found)));
    return needs;
}

// A contraction with a small result has too few tiles for threads, so they share its terms instead.
static bool is_long_sum(const void *algebra, const Instr *nest) {
    Algebra *a = (Algebra *)algebra;
    Contraction found;
    if (nest->parent->owner && nest->parent->owner->kind == IR_NEST) return false;
    if (!contraction_match(a->c, nest, &found)) return false;
    if (instr_work_is_known(nest))
        return found.m * found.n <= SMALL_RESULT && nest_steps(found.sums[0]) >= 2 &&
               found.k >= FEWEST_SHARES * shared_terms(&found) &&
               !is_left_to_cublas(a, nest, &found);
    if (!sums_open_rows(a, &found)) return false;
    IndexList needs = open_needs(a, &found);
    VEC_EACH (need, needs)
        if (index_is_const(need) && need->constant < 0) return false;
    return true;
}

static void split_terms(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Contraction found;
    contraction_match(b->c, nest, &found);
    Instr *versions = instr_work_is_known(nest)
                          ? NULL
                          : ir_begin_if(b, rewrite_bounds(r, open_needs(b->algebra, &found)));
    double steps = ceil(shared_terms(&found) * nest_steps(found.sums[0]) / found.k);
    split(r, nest, found.sums[0], index_const(b->algebra, (int64_t)steps));
    if (versions) rewrite_else_copy(r, versions, nest);
}

enum { BLOCK_COLUMNS = 32 };

// The steps of a band on a GPU, where a block takes so many of the items at once.
static double gpu_band(Algebra *a, const Instr *reduction, double items, double columns) {
    enum { BLOCK_ELEMENTS = 1 << 14, MOST_BANDS = 1024, AMPLE_THREADS = 1 << 14 };
    // These are the bands of a variance, which then shares the pass.
    const Index *usual = walk_band_rows(a, nest_extent(reduction));
    if (columns == BLOCK_COLUMNS && rows_in_step(reduction) == 1 && index_is_const(usual) &&
        items * nest_steps(reduction) >= AMPLE_THREADS * index_estimate(usual))
        return (double)usual->constant;
    double steps = fmax(BLOCK_ELEMENTS / columns / rows_in_step(reduction),
                        nest_steps(reduction) / MOST_BANDS);
    return fmax(exp2(ceil(log2(steps))), 1);
}

// Whether it takes longer as a whole than a second launch would.
static bool repays_bands(const Instr *reduction, double items, double band) {
    enum { LONGEST_WHOLE = 4096, ITEMS_AT_ONCE = 1024 };
    double terms = nest_steps(reduction) * rows_in_step(reduction);
    return !index_is_known(nest_extent(reduction)) ||
           (nest_steps(reduction) >= FEWEST_SHARES * band &&
            terms * fmax(items / ITEMS_AT_ONCE, 1) >= LONGEST_WHOLE);
}

// A GPU reads down columns well. It needs bands only where a few long reductions would leave most
// of it idle. Gives the reduction, and the steps of a band, or else NULL.
static const Instr *few_long_reductions(Algebra *a, const Instr *root, int64_t *steps) {
    enum { ENOUGH_BLOCKS = 200 };
    Maps maps = maps_of_kernel(a, root);
    const Instr *reduction = maps.count ? block_only_nest(maps_body(&maps)) : NULL;
    if (!reduction || root->results.count != 1 || root->traits & ~MAY_MISBEHAVE ||
        contraction_within(a->c, root))
        return NULL;
    if (!reduction->results.count || !nest_all(reduction, combine_reduces)) return NULL;
    const Index *count = nests_extent(a, maps.nests, maps.count);
    if (index_inside(nest_extent(reduction), root) || !index_is_known(count)) return NULL;
    Walk walk = {a, maps.nests[maps.count - 1], reduction};
    double columns = instr_any(reduction, reads_down_columns, &walk)
                         ? fmin(BLOCK_COLUMNS, nest_steps(walk.columns))
                         : 1;
    double items = index_estimate(count), band = gpu_band(a, reduction, items, columns);
    *steps = (int64_t)band;
    return items < ENOUGH_BLOCKS * columns && repays_bands(reduction, items, band) ? reduction
                                                                                   : NULL;
}

static bool leaves_gpu_idle(const void *algebra, const Instr *root) {
    return few_long_reductions((Algebra *)algebra, root, &(int64_t){0}) != NULL;
}

static void split_for_blocks(Rewriter *r, const Instr *root) {
    int64_t steps = 1;
    const Instr *reduction = few_long_reductions(r->b.algebra, root, &steps);
    split(r, root, reduction, index_const(r->b.algebra, steps));
}

// Bands spare that a pass, however many columns there are.
static bool is_gpu_variance(const void *algebra, const Instr *root) {
    enum { FEWEST_COLUMNS = 17 };
    Columns c;
    if (!instr_gets_gpu_grid(root) || !find_columns((Algebra *)algebra, root, &c)) return false;
    return nest_steps(c.maps[c.count - 1]) >= FEWEST_COLUMNS && is_tall(&c) &&
           instr_any(c.reduction, reads_down_columns,
                     &(Walk){c.algebra, c.maps[c.count - 1], c.reduction}) &&
           first_pass_of_variance(c.algebra, root, c.reduction);
}

static void measure_on_gpu(Rewriter *r, const Instr *root) {
    Columns c;
    find_columns(r->b.algebra, root, &c);
    measure_bands(r, root, c.reduction,
                  walk_band_rows(c.algebra, rewrite_index(r, nest_extent(c.reduction))));
}

Function *split_long_sums(const Function *f) {
    return rewrite_where(f, is_long_sum, split_terms, f->algebra);
}

// The partial results of a known shape may be worth splitting again.
Function *split_columns(const Function *f) {
    bool is_known = true;
    VEC_EACH (instr, f->body->instrs) is_known &= instr_work_is_known(instr);
    f = rewrite_where(f, is_gpu_variance, measure_on_gpu, f->algebra);
    f = rewrite_where(f, leaves_gpu_idle, split_for_blocks, f->algebra);
    const Function *once = rewrite_cpu_where(f, is_column_reduction, split_in_bands, f->algebra);
    return once == f || !is_known
               ? (Function *)once
               : rewrite_cpu_where(once, is_column_reduction, split_in_bands, f->algebra);
}

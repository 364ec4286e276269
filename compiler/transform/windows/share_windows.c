// Long windows that slide by one, as in `(mean(x[i:i + 200]) for i)`, have nearly all their terms
// in common. Here the totals of short windows are stored first, then those of windows that are made
// of them, and so on. A long window is a few of those. Nothing is ever subtracted, so this serves
// extremes too, and is as accurate as a pairwise sum.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/folds.h"
#include "transform/maps.h"
#include "transform/sums/sliding.h"

#include <math.h>

enum { NARROWEST = 25, MOST_LEVELS = 4, STORE_CYCLES = 2, CHEAP_CYCLES = 3 };

typedef struct {
    Maps maps; // The windows slide along the first.
    const Instr *fold;
    bool is_flipped;  // Its steps go against the first map's.
    int radix, depth; // A level's windows are so many of the last level's; and how many levels.
    // While building: the band of windows, and each level's totals. Level 0 is the terms,
    // which are stored only if they are costly.
    Chunks band;
    Value *levels[MOST_LEVELS + 1];
} Windows;

// For each window. Those that do not fill one of a level are left to the levels below.
static double cycles_with(int64_t width, int radix, int depth) {
    double cycles = 0;
    for (int level = 0; level < depth; level++, width /= radix)
        cycles += radix + STORE_CYCLES + (double)(width % radix);
    return width ? cycles + (double)width : INFINITY;
}

static void choose_levels(Windows *w) {
    enum { OPEN_RADIX = 8 };
    const Index *width = nest_extent(w->fold);
    w->radix = OPEN_RADIX;
    w->depth = 1;
    for (int depth = 1; index_is_const(width) && depth <= MOST_LEVELS; depth++)
        for (int radix = 2; radix <= MOST_WRITTEN_OUT; radix++) {
            if (cycles_with(width->constant, radix, depth) >=
                cycles_with(width->constant, w->radix, w->depth))
                continue;
            w->radix = radix;
            w->depth = depth;
        }
}

// As is the version for narrow windows.
static bool is_known_narrow(Algebra *a, const Instr *fold) {
    const Index *lack = index_sub(a, index_const(a, NARROWEST - 1), nest_extent(fold));
    return index_nonnegative_given(a, lack, fold->parent->facts);
}

static bool find_windows(Algebra *a, const Instr *root, Windows *w) {
    enum { FEWEST_WINDOWS = 64 };
    Folds folds;
    if (!nest_is(root, COMBINE_STACK) || root->traits & ~MAY_MISBEHAVE ||
        nest_steps(root) < FEWEST_WINDOWS)
        return false;
    *w = (Windows){.maps = maps_from(root)};
    if (!w->maps.count || w->maps.count != root->results.items[0]->type.rank) return false;
    folds = folds_from(block_only_nest(maps_body(&w->maps)));
    if (!folds.count || !folds_form_box(&folds, root) || nest_steps(folds.nests[0]) < NARROWEST ||
        is_known_narrow(a, folds.nests[0]) || !nest_has_light_body(folds_last(&folds)))
        return false;
    // Boxes of open size are likely small, and `separate windows` suits those.
    if (folds.count > 1 && !index_is_const(nest_extent(folds.nests[0]))) return false;
    w->fold = folds.nests[0];
    const Value *term = w->fold->blocks[0]->yields.items[0];
    w->is_flipped = !value_slides(a, term, root, w->fold, 1);
    choose_levels(w);
    return !w->is_flipped || value_slides(a, term, root, w->fold, -1);
}

static bool has_long_windows(const void *algebra, const Instr *root) {
    return find_windows((Algebra *)algebra, root, &(Windows){0});
}

static int64_t span_of(const Windows *w, int level) {
    return level ? w->radix * span_of(w, level - 1) : 1;
}

// The band's nest, with `rows` steps, and then the other maps.
static Grid open_band(Rewriter *r, const Windows *w, const Index *rows) {
    Grid grid = ir_begin_grid(&r->b, 1, &rows);
    rewrite_forget(r, w->maps.nests[0]);
    for (int i = 1; i < w->maps.count; i++)
        ir_grid_add(&grid, r->b.algebra, rewrite_open_nest(r, w->maps.nests[i]));
    return grid;
}

static Value *term_at(Rewriter *r, const Windows *w, const Index *place) {
    Algebra *a = r->b.algebra;
    const Index *last = index_offset(a, rewrite_index(r, nest_extent(w->fold)), -1);
    rewrite_bind_axis(r, w->maps.nests[0], index_add(a, w->band.first, place));
    rewrite_bind_axis(r, w->fold, w->is_flipped ? last : index_const(a, 0));
    return rewrite_slice(r, w->maps.nests[0], w->fold->blocks[0]->yields.items[0]);
}

// Of `count` windows of that level, which lie end to end from `skipped` places past the grid's.
static Value *fold_level(Rewriter *r, const Windows *w, const Grid *grid, int level,
                         const Index *skipped, const Index *count) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Grid steps = ir_begin_grid(b, 1, &count), at = *grid;
    at.axes[0] = index_add(a, index_add(a, at.axes[0], skipped),
                           index_scale(a, steps.axes[0], span_of(w, level)));
    Value *term =
        w->levels[level] ? ir_read(b, w->levels[level], at.axes) : term_at(r, w, at.axes[0]);
    return ir_end_grid(b, &steps, term, w->fold->combines.items[0]);
}

static void store_level(Rewriter *r, Windows *w, int level, const Index *width) {
    Algebra *a = r->b.algebra;
    Grid grid =
        open_band(r, w, index_offset(a, index_add(a, w->band.count, width), -span_of(w, level)));
    grid.nests[0]->flag = grid.nests[0]->stays = true;
    Value *total =
        level ? fold_level(r, w, &grid, level - 1, index_const(a, 0), index_const(a, w->radix))
              : term_at(r, w, grid.axes[0]);
    w->levels[level] = ir_end_grid(&r->b, &grid, total, COMBINE_STACK);
}

static Value *finish_band(Rewriter *r, const Windows *w, const Index *width) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *root = w->maps.nests[0];
    Grid grid = open_band(r, w, w->band.count);
    ValueList parts = {0};
    const Index *left = width;
    for (int level = w->depth; level >= 0 && !index_is(left, 0); level--) {
        const Index *span = index_const(a, span_of(w, level)), *count = index_div(a, left, span);
        if (!index_is(count, 0))
            VEC_PUSH(b->c, parts, fold_level(r, w, &grid, level, index_sub(a, width, left), count));
        left = index_mod(a, left, span);
    }
    rewrite_forget(r, root);
    grid.axes[0] = index_add(a, w->band.first, grid.axes[0]);
    for (int i = 0; i < grid.rank; i++) rewrite_bind_axis(r, w->maps.nests[i], grid.axes[i]);
    rewrite_bind(r, w->fold->results.items[0], ir_fold(b, w->fold->combines.items[0], parts));
    Value *element = rewrite_slice(r, root, maps_body(&w->maps)->yields.items[0]);
    return ir_end_grid(b, &grid, element, COMBINE_STACK);
}

// Each band stores a window's width more than it has windows.
static const Index *band_rows(Algebra *a, const Windows *w, const Index *width) {
    enum { ELEMENTS = 2048, WIDTHS = 4 };
    double row = index_estimate(nests_extent(a, w->maps.nests + 1, w->maps.count - 1));
    return index_max(a, index_scale(a, width, WIDTHS),
                     index_const(a, 1 + (int64_t)((ELEMENTS - 1) / fmax(row, 1))));
}

static Value *run_band(Rewriter *r, Windows *w, const Index *width) {
    bool stores_terms = block_cycles(w->fold->blocks[0]) > CHEAP_CYCLES;
    for (int level = !stores_terms; level <= w->depth; level++) store_level(r, w, level, width);
    return finish_band(r, w, width);
}

// A lone band would keep all its work from the threads.
static Value *run_bands(Rewriter *r, Windows *w, const Index *width) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *total = rewrite_index(r, nest_extent(w->maps.nests[0]));
    const Index *rows = band_rows(a, w, width);
    w->band = (Chunks){.first = index_const(a, 0), .count = total};
    if (index_is_const(total) && ir_proves(b, index_sub(a, index_scale(a, rows, 2), total)))
        return run_band(r, w, width);
    w->band = chunks_begin(b, total, rows);
    ir_yield_piece(b, w->band.nest, run_band(r, w, width), rows, total);
    return ir_end_nest(b, w->band.nest).items[0];
}

static void share(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Windows w = {0};
    find_windows(b->algebra, root, &w);
    const Index *width = rewrite_index(r, nest_extent(w.fold));
    const Index *spare = index_offset(b->algebra, width, -NARROWEST);
    Instr *branch = ir_proves(b, spare) ? NULL : ir_begin_if(b, ir_nonnegative(b, spare));
    bool was_duplicating = r->duplicating;
    r->duplicating = true;
    rewrite_bind(r, root->results.items[0], run_bands(r, &w, width));
    r->duplicating = was_duplicating;
    if (branch) rewrite_else_copy(r, branch, root);
}

Function *share_windows(const Function *f) {
    return rewrite_cpu_where(f, has_long_windows, share, f->algebra);
}

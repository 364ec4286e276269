// Cuts reductions into bands on a GPU, where a few long ones would leave it idle.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/columns/deviations.h"
#include "transform/columns/walk.h"
#include "transform/maps.h"

#include <math.h>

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
    walk_split(r, root, reduction, index_const(r->b.algebra, steps));
}

// Bands spare a variance its second pass, however many columns there are.
static bool is_gpu_variance(const void *algebra, const Instr *root) {
    enum { FEWEST_COLUMNS = 17 };
    Columns c;
    if (!instr_gets_gpu_grid(root) || !walk_find_columns((Algebra *)algebra, root, &c))
        return false;
    bool is_large =
        !instr_work_is_known(root) || nest_steps(c.reduction) * c.width > CACHED_ELEMENTS;
    return nest_steps(c.maps[c.count - 1]) >= FEWEST_COLUMNS && is_large &&
           instr_any(c.reduction, reads_down_columns,
                     &(Walk){c.algebra, c.maps[c.count - 1], c.reduction}) &&
           first_pass_of_variance(c.algebra, root, c.reduction);
}

static void measure_on_gpu(Rewriter *r, const Instr *root) {
    Columns c;
    walk_find_columns(r->b.algebra, root, &c);
    measure_bands(r, root, c.reduction,
                  walk_band_rows(c.algebra, rewrite_index(r, nest_extent(c.reduction))));
}

Function *band_gpu_columns(const Function *f) {
    f = rewrite_where(f, is_gpu_variance, measure_on_gpu, f->algebra);
    return rewrite_where(f, leaves_gpu_idle, split_for_blocks, f->algebra);
}

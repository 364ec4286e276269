// A contraction cannot merge with its consumers row by row, since it needs many rows at once. This
// runs them together on bands of rows or of items, so that a table of distances or scores is never
// stored whole.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/groups.h"
#include "transform/guards/triangle.h"
#include "transform/transform.h"

#include <math.h>

enum {
    FEWEST_ROWS = 2048, // With fewer, there would be too few bands for the threads.
    FEWEST_BANDS = 8,
    FEWEST_QUERIES = 128,
    NARROWEST_BAND = 48,
    WIDEST_BAND = 264,
    BAND_ELEMENTS = 1 << 15,
    CHEAP_TERMS = 128, // With more, packing matters more than keeping the band in the cache.
};

static bool has_many_rows(const Instr *nest) {
    return outermost_nest(nest) == nest &&
           (!index_is_known(nest_extent(nest)) || nest_steps(nest) >= FEWEST_ROWS);
}

static bool may_merge(const Merger *m, const Instr *nest) {
    (void)m;
    return !instr_on_gpu(nest) && nest_steps(nest) >= FEWEST_BANDS;
}

static bool stays_inside(const Merger *m, const Group *group, const Value *tensor) {
    const Use *use = uses_of(&m->uses, tensor);
    int inside = 0;
    VEC_EACH (read, use->reads)
        VEC_EACH (nest, group->nests) inside += instr_contains(nest, read->parent);
    return inside == use->count;
}

// For a table of scores that a second product sums over. Fewer rows serve here, even inside a
// batch, since the table grows with their square. 0 if there is no such table, or it is small.
static int64_t score_band_rows(const Merger *m, const Group *group) {
    enum { LARGE_TABLE = 1 << 20, BAND = 132, CAUSAL_BAND = 72 };
    Contraction scores = {0}, found;
    bool is_summed = false, is_causal = false;
    VEC_EACH (nest, group->nests) {
        is_causal |= nest_makes_triangle(m->algebra, nest);
        if (!contraction_match(m->c, nest, &found) || found.m_count != 1) continue;
        is_summed |= scores.maps[0] && nest_extent(found.sums[0]) == nest_extent(scores.maps[1]);
        if (!scores.maps[0] && stays_inside(m, group, nest->results.items[0])) scores = found;
    }
    if (!is_summed || scores.m < FEWEST_QUERIES) return 0;
    if (is_causal) return scores.m < FEWEST_ROWS ? CAUSAL_BAND : BAND;
    return (!has_many_rows(group->anchor) || scores.n * BAND > BAND_ELEMENTS) &&
                   scores.k <= CHEAP_TERMS && scores.m * scores.n >= LARGE_TABLE
               ? BAND
               : 0;
}

// As in a transformer. A few rows would make so few bands that threads were left idle.
static bool has_large_layers(const Merger *m, const Group *group) {
    enum { LARGE_WEIGHTS = 1 << 18 };
    int products = 0;
    double most = 0;
    VEC_EACH (nest, group->nests) {
        Contraction found;
        if (!contraction_match(m->c, nest, &found)) continue;
        products++;
        most = fmax(most, found.k * found.n);
    }
    return products > 1 && most > LARGE_WEIGHTS;
}

static int64_t matrix_band_rows(const Merger *m, const Group *group) {
    double rows = 0;
    bool has_other_work = false;
    VEC_EACH (nest, group->nests) {
        Contraction found;
        bool is_product = contraction_match(m->c, nest, &found);
        has_other_work |= !is_product && rows;
        if (!is_product || found.m_count != 1 || !stays_inside(m, group, nest->results.items[0]))
            continue;
        bool is_cheap = found.k < CHEAP_TERMS && instr_work_is_known(found.maps[1]);
        rows = fmax(rows, is_cheap ? fmax(BAND_ELEMENTS / found.n, NARROWEST_BAND) : WIDEST_BAND);
    }
    // Two products alone gain too little to risk that the rows are few.
    if (!index_is_known(nest_extent(group->anchor)) &&
        (!has_other_work || has_large_layers(m, group)))
        return 0;
    return (int64_t)fmin(rows, WIDEST_BAND) / 12 * 12;
}

// How many items of a batch the product needs at once. 0 if the nest is no batch of products.
static double items_needed(Compiler *c, const Instr *batch) {
    enum { ROWS_TO_REPAY_PACKING = 240 };
    Contraction found;
    const Instr *nest = batch;
    while (nest && nest_is(nest, COMBINE_STACK) && !contraction_match(c, nest, &found))
        nest = nest_inner(nest);
    if (!nest || !nest_is(nest, COMBINE_STACK)) return 0;
    if (nest == batch) return ceil(ROWS_TO_REPAY_PACKING * nest_steps(batch) / found.m);
    return ceil(BAND_ELEMENTS * nest_steps(batch) / type_elements(batch->results.items[0]->type));
}

// Where the first axis is a batch, as in `[B, T, C]` or in a convolution, a band is a few items.
static int64_t batch_band_items(const Merger *m, const Group *group) {
    enum { LARGE_TABLE = 1 << 21, EVEN_SHARES = 4, AMPLE_BANDS = 32 };
    const Instr *anchor = group->anchor;
    if (outermost_nest(anchor) != anchor || !index_is_const(nest_extent(anchor))) return 0;
    double items = 0;
    bool saves_table = false;
    VEC_EACH (nest, group->nests) {
        const Value *table = nest->results.items[0];
        double needed = items_needed(m->c, nest);
        if (!instr_work_is_known(nest) || (!needed && contraction_within(m->c, nest))) return 0;
        items = fmax(items, needed);
        saves_table |= needed && table->type.rank > 2 && stays_inside(m, group, table) &&
                       type_elements(table->type) >= LARGE_TABLE;
    }
    int64_t bands = saves_table ? (int64_t)ceil(nest_steps(anchor) / items) : 0;
    bool is_even = bands % EVEN_SHARES == 0 && fmod(nest_steps(anchor), items) == 0;
    return bands >= (is_even ? FEWEST_BANDS : AMPLE_BANDS) ? (int64_t)items : 0;
}

// 0 if bands would save no contraction from being stored.
static int64_t band_rows(const Merger *m, const Group *group) {
    int64_t rows = score_band_rows(m, group);
    if (!rows && has_many_rows(group->anchor)) rows = matrix_band_rows(m, group);
    return rows ? rows : batch_band_items(m, group);
}

static void run_bands(Rewriter *r, const Group *group) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *total = rewrite_index(r, nest_extent(group->anchor));
    const Index *rows = index_const(a, band_rows(r->pass, group));
    if (!index_is_known(total)) {
        const Index *half =
            index_max(a, index_ceil_div(a, total, 2), index_const(a, MOST_THIN_ROWS));
        rows = index_max(a, index_min(a, index_ceil_div(a, total, 4), rows),
                         index_min(a, half, index_const(a, NARROWEST_BAND)));
    }
    Chunks bands = chunks_begin(b, total, rows);
    chunks_end_with(r, &bands, group->nests);
}

Function *merge_bands(const Function *f) {
    Merger m = groups_find(f, may_merge, GROUP_READERS);
    VEC_EACH (group, m.all)
        if (group->nests.count > 1 && !band_rows(&m, group)) group_dissolve(&m, group);
    return groups_rewrite(&m, run_bands, chunks_read);
}

// In `(sum(a[i, k] * b[k, j] for k < i + 1) for i, j)` the terms that all rows of a band have make
// a matrix product. Only a small triangle is then left to be summed as it was written.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/sums/ahead.h"

enum { BAND_ROWS = 48, FEWEST_ROWS = 4 * BAND_ROWS, FEWEST_COLUMNS = 32 };
enum { ROWS = 1, COLUMNS = 2 }; // As Axes.

static const void *plan_bands(Algebra *a, const Site *s) {
    if (s->outer_count != 2 || s->count != 3 || s->how != COMBINE_SUM ||
        instr_on_gpu(s->nests[0]) || !value_op(site_term(s), OP_MUL) ||
        !nest_has_light_body(site_reduction(s)))
        return NULL;
    const Index *row = index_var(a, nest_axis(s->nests[0]));
    if (index_inside(index_sub(a, nest_extent(site_reduction(s)), row), s->nests[0]) ||
        site_steps(s, ROWS) < FEWEST_ROWS || site_steps(s, COLUMNS) < FEWEST_COLUMNS)
        return NULL;
    Value *const *factors = site_term(s)->def->operands.items;
    Axes left = site_axes_of(a->c, s, factors[0]) & (ROWS | COLUMNS),
         right = site_axes_of(a->c, s, factors[1]) & (ROWS | COLUMNS);
    return left * right == ROWS * COLUMNS ? compiler_copy(a->c, s, sizeof *s) : NULL;
}

static Grid open_band(Rewriter *r, const Site *s, const Chunks *band) {
    rewrite_forget(r, s->nests[0]);
    Grid grid = ir_begin_grid(&r->b, 1, &band->count);
    rewrite_bind_axis(r, s->nests[0], index_add(r->b.algebra, band->first, grid.axes[0]));
    site_open_axis(r, s, 1, &grid);
    return grid;
}

static Value *sum_terms(Rewriter *r, const Site *s, const Index *first, const Index *count) {
    Grid grid = ir_begin_grid(&r->b, 1, &count);
    rewrite_bind_axis(r, site_reduction(s), index_add(r->b.algebra, first, grid.axes[0]));
    return ir_end_grid(&r->b, &grid, rewrite_slice(r, s->nests[0], site_term(s)), COMBINE_SUM);
}

static Value *make_bands(Rewriter *r, const void *plan) {
    const Site *s = plan;
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Chunks band =
        chunks_begin(b, rewrite_index(r, nest_extent(s->nests[0])), index_const(a, BAND_ROWS));
    rewrite_bind_axis(r, s->nests[0], band.first);
    const Index *shared = rewrite_index(r, nest_extent(site_reduction(s)));
    Grid grid = open_band(r, s, &band);
    grid.nests[0]->flag = true;
    Value *product =
        ir_end_grid(b, &grid, sum_terms(r, s, index_const(a, 0), shared), COMBINE_STACK);
    grid = open_band(r, s, &band);
    Value *total =
        ir_binary(b, OP_ADD, ir_read(b, product, grid.axes), sum_terms(r, s, shared, grid.axes[0]));
    ir_yield_piece(b, band.nest, ir_end_grid(b, &grid, total, COMBINE_STACK), band.rows,
                   band.total);
    return ir_end_nest(b, band.nest).items[0];
}

Function *band_triangles(const Function *f) {
    return make_tables_ahead(f, (TableMaker){plan_bands, make_bands});
}

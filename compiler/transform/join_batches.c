// A convolution over a batch of tiny images would read all its weights again for each, and leave
// lanes idle. The batch joins the columns of one product, whose result is then put back in order.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MOST_COLUMNS = 40, FEWEST_IMAGES = 4, FEWEST_ROWS = 16, FEWEST_TERMS = 64 };

static bool find_product(Algebra *a, const Instr *batch, Contraction *found) {
    Compiler *c = a->c;
    const Instr *product = nest_is(batch, COMBINE_STACK) ? nest_inner(batch) : NULL;
    if (!product || batch->traits & ~MAY_MISBEHAVE || batch->blocks[0]->instrs.count != 1 ||
        !contraction_match_any_size(c, product, found) ||
        index_inside(nests_extent(a, found->maps, found->map_count), batch) ||
        batch->results.items[0]->type.rank != found->map_count + 1 ||
        found->map_count + found->sum_count == MAX_RANK)
        return false;
    const Index *columns =
        nests_extent(a, found->maps + found->m_count, found->map_count - found->m_count);
    return index_is_const(columns) && found->n <= MOST_COLUMNS &&
           nest_steps(batch) >= FEWEST_IMAGES && found->m >= FEWEST_ROWS &&
           found->k >= FEWEST_TERMS && !value_varies_with(c, found->left, batch) &&
           value_varies_with(c, found->right, batch);
}

static bool has_narrow_products(const void *algebra, const Instr *batch) {
    return find_product((Algebra *)algebra, batch, &(Contraction){0});
}

// The batch's axis comes at `place` among the product's.
static Grid open_maps(Rewriter *r, const Instr *batch, const Contraction *found, int place) {
    Grid grid = {.rank = found->map_count + 1};
    rewrite_forget(r, batch);
    for (int i = 0; i < grid.rank; i++) {
        grid.nests[i] = rewrite_open_nest(r, i == place ? batch : found->maps[i - (i > place)]);
        grid.axes[i] = index_var(r->b.algebra, nest_axis(grid.nests[i]));
    }
    return grid;
}

static void join(Rewriter *r, const Instr *batch) {
    Builder *b = &r->b;
    Contraction found;
    find_product(b->algebra, batch, &found);
    Grid grid = open_maps(r, batch, &found, found.m_count);
    grid.nests[0]->flag = true;
    Value *product = ir_end_grid(b, &grid, rewrite_slice(r, batch, found.total), COMBINE_STACK);
    grid = open_maps(r, batch, &found, 0);
    const Index *at[MAX_RANK];
    for (int i = 0; i < grid.rank; i++)
        at[i] = grid.axes[i < found.m_count ? i + 1 : i == found.m_count ? 0 : i];
    rewrite_bind(r, found.total, ir_read(b, product, at));
    rewrite_bind(r, batch->results.items[0],
                 ir_end_grid(b, &grid, rewrite_slice(r, batch, found.element), COMBINE_STACK));
}

Function *join_batches(const Function *f) {
    return rewrite_cpu_where(f, has_narrow_products, join, f->algebra);
}

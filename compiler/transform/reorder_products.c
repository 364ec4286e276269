// Two kinds of product would leave lanes idle. Each is computed with its axes in another order, and
// its result is then put back.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/filter_lanes.h"

// `maps` lie one inside the other. The product is computed with the last `moved` of the first
// `count` of them ahead of the rest of those.
static void rotate(Rewriter *r, const Contraction *found, const Instr *const *maps, int rank,
                   int count, int moved) {
    Builder *b = &r->b;
    Grid grid = {.rank = rank};
    int order[MAX_RANK];
    rewrite_forget(r, maps[0]);
    for (int i = 0; i < rank; i++) {
        order[i] = i < count ? (i + count - moved) % count : i;
        grid.nests[i] = rewrite_open_nest(r, maps[order[i]]);
    }
    grid.nests[0]->flag = true;
    Value *product = ir_end_grid(b, &grid, rewrite_slice(r, maps[0], found->total), COMBINE_STACK);
    rewrite_forget(r, maps[0]);
    for (int i = 0; i < rank; i++) grid.nests[i] = rewrite_open_nest(r, maps[i]);
    const Index *at[MAX_RANK];
    for (int i = 0; i < rank; i++) at[i] = index_var(b->algebra, nest_axis(grid.nests[order[i]]));
    rewrite_bind(r, found->total, ir_read(b, product, at));
    Value *element = rewrite_slice(r, maps[0], found->element);
    rewrite_bind(r, maps[0]->results.items[0], ir_end_grid(b, &grid, element, COMBINE_STACK));
}

// With its filters in the lanes, it would pack all its weights again for each image.
static bool packs_often(const Function *f, const Contraction *found, double images) {
    enum { TERMS_FOR_PIXEL = 4, MOST_PIXELS = 100 };
    Convolution conv;
    Contraction joined = *found;
    joined.n *= images;
    return images > 1 && found->n <= MOST_PIXELS && found->n * TERMS_FOR_PIXEL <= found->k &&
           filter_lanes_suit(f, &joined, &conv) && conv.side;
}

// A convolution over a batch of tiny images would also read all its weights again for each.
static bool find_product(const Function *f, const Instr *batch, Contraction *found) {
    enum { MOST_COLUMNS = 40, FEWEST_IMAGES = 4, FEWEST_ROWS = 16, FEWEST_TERMS = 64 };
    Algebra *a = f->algebra;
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
    bool is_narrow = found->n <= MOST_COLUMNS && nest_steps(batch) >= FEWEST_IMAGES;
    return index_is_const(columns) && (is_narrow || packs_often(f, found, nest_steps(batch))) &&
           found->m >= FEWEST_ROWS && found->k >= FEWEST_TERMS &&
           !value_varies_with(c, found->left, batch) && value_varies_with(c, found->right, batch);
}

static bool has_narrow_products(const void *f, const Instr *batch) {
    return find_product(f, batch, &(Contraction){0});
}

// The batch joins the columns.
static void join(Rewriter *r, const Instr *batch) {
    Contraction found;
    find_product(r->from, batch, &found);
    const Instr *maps[MAX_RANK] = {batch};
    for (int i = 0; i < found.map_count; i++) maps[i + 1] = found.maps[i];
    rotate(r, &found, maps, found.map_count + 1, found.m_count + 1, found.m_count);
}

Function *join_batches(const Function *f) {
    return rewrite_cpu_where(f, has_narrow_products, join, (void *)f);
}

// As in `x.T @ g`, the gradient of a layer with few outputs. Swapped, it needs no transposing.
static bool has_few_columns(const void *algebra, const Instr *nest) {
    enum { MOST_COLUMNS = 16, FEWEST_ROWS = 48, FEWEST_TERMS = 128 };
    Algebra *a = (Algebra *)algebra;
    Contraction found;
    MatrixStrides left;
    return contraction_match(a->c, nest, &found) && found.map_count == 2 &&
           index_is_const(nest_extent(found.maps[1])) && found.n <= MOST_COLUMNS &&
           found.m >= FEWEST_ROWS && found.k >= FEWEST_TERMS &&
           contraction_operand_strides(a, &found, found.left, found.maps, 1, &left) &&
           !index_is(left.k, 1);
}

static void swap(Rewriter *r, const Instr *nest) {
    Contraction found;
    contraction_match(r->b.c, nest, &found);
    rotate(r, &found, found.maps, 2, 2, 1);
}

Function *swap_operands(const Function *f) {
    return rewrite_cpu_where(f, has_few_columns, swap, f->algebra);
}

// A product with few rows, or few columns, uses each element of its large operand only a few times,
// which does not repay packing that. If the large operand runs along K, as a layer's weights do, a
// tile is instead several inner products side by side, with the lanes along K.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/transform.h"

#include <math.h>

enum {
    FEW_SUMS = 9,      // With their operands, they fit in 16 registers,
    MANY_SUMS = 16,    // and these in 32.
    TILE_WIDTH = 4,    // Steps of the thin side in a tile, at most.
    OPEN_STEPS = 6,    // The likely length of an open thin side.
    OPEN_WIDTH = 2,    // Of its tiles.
    MOST_COLUMNS = 8,  // A large left operand is not packed in any case.
    FEWEST_TERMS = 32, // For each tile across the thin side, to pay for folding the lanes.
    GATHER_COST = 3,   // Of an element, beside that of one of the large side.
    LEAST_ELEMENTS = 1 << 16,
};

// The M or the N axes, counted as one.
typedef struct {
    const Instr *const *nests;
    int count;
    Value *operand;
    const Index *extent;
} Side;

typedef struct {
    Contraction found;
    Side thin, large;
    int64_t height, width; // Of a tile, along the large side and the thin one.
} Thin;

static Side side_of(Algebra *a, const Instr *const *nests, int count, Value *operand) {
    return (Side){nests, count, operand, nests_extent(a, nests, count)};
}

static bool has_room_for_many(const Function *f) {
    return f->machine.vector_registers >= 2 * MANY_SUMS;
}

// The thin operand is read again for each tile, so it must stay in the cache.
static int64_t most_thin_steps(const Function *f, const Contraction *found, bool is_open) {
    enum { CACHED_BYTES = 1 << 19 };
    bool has_thin_rows = found->m < found->n;
    if (is_open) return MOST_THIN_ROWS;
    if (!has_room_for_many(f)) return has_thin_rows ? MOST_THIN_ROWS : MOST_COLUMNS;
    bool fits = found->m * found->k * dtype_bytes(found->left->type.dtype) <= CACHED_BYTES;
    return has_thin_rows && fits ? 2 * MOST_THIN_ROWS : MOST_THIN_ROWS;
}

static bool find_sides(Algebra *a, const Instr *nest, Thin *t) {
    const Contraction *found = &t->found;
    if (!contraction_match_any_size(a->c, nest, &t->found) || found->sum_count != 1) return false;
    Side m = side_of(a, found->maps, found->m_count, found->left);
    Side n = side_of(a, found->maps + m.count, found->map_count - m.count, found->right);
    t->thin = found->m < found->n ? m : n;
    t->large = found->m < found->n ? n : m;
    return true;
}

static bool runs_along_terms(Algebra *a, const Thin *t, const Side *side) {
    MatrixStrides strides;
    const Value *stored = side->operand;
    if (value_def(stored, IR_CAST)) stored = stored->def->operands.items[0];
    return contraction_operand_strides(a, &t->found, stored, side->nests, side->count, &strides) &&
           index_is(strides.k, 1);
}

// Gives how many tiles lie across the thin side.
static int64_t size_tiles(const Function *f, Thin *t) {
    bool is_open = !index_is_const(t->thin.extent);
    int64_t thin = is_open ? OPEN_STEPS : t->thin.extent->constant;
    int64_t across = (thin + TILE_WIDTH - 1) / TILE_WIDTH;
    t->width = is_open ? OPEN_WIDTH : (thin + across - 1) / across;
    int64_t sums = has_room_for_many(f) ? MANY_SUMS : FEW_SUMS;
    t->height = sums / t->width < TILE_WIDTH ? sums / t->width : TILE_WIDTH;
    return across;
}

static bool has_one_thin_side(const Function *f, Thin *t) {
    Algebra *a = f->algebra;
    const Contraction *found = &t->found;
    bool is_open = !index_is_const(t->thin.extent);
    int64_t most = most_thin_steps(f, found, is_open);
    if ((!is_open && t->thin.extent->constant < 2) ||
        !index_nonnegative(a, index_sub(a, index_const(a, most), t->thin.extent)))
        return false;
    int64_t across = size_tiles(f, t);
    double large = fmax(found->m, found->n);
    // The thin side may have to be gathered first.
    if (!is_open && large < GATHER_COST * fmin(found->m, found->n) &&
        !runs_along_terms(a, t, &t->thin))
        return false;
    return found->k >= FEWEST_TERMS * (double)(across * across) && large > MOST_THIN_ROWS &&
           large * found->k >= LEAST_ELEMENTS && runs_along_terms(a, t, &t->large);
}

// As in the covariance of a few long rows. Packing would take longer than the product.
static bool has_two_thin_sides(const Function *f, Thin *t) {
    enum { LONGEST_SIDE = 24, FEWEST_OF_SMALL = 256, CACHED_ELEMENTS = 1 << 17 };
    Algebra *a = f->algebra;
    const Contraction *found = &t->found;
    if (!index_is_const(t->thin.extent) || !index_is_const(t->large.extent)) return false;
    // Each row is read again for every tile that holds it.
    double longest =
        (found->m + found->n) * found->k <= CACHED_ELEMENTS ? LONGEST_SIDE : MOST_THIN_ROWS;
    if (t->thin.extent->constant < 2 || fmax(found->m, found->n) > longest ||
        found->k < FEWEST_OF_SMALL || !contraction_match(a->c, found->maps[0], &(Contraction){0}))
        return false;
    size_tiles(f, t);
    int64_t down = (t->large.extent->constant + t->height - 1) / t->height;
    t->height = (t->large.extent->constant + down - 1) / down;
    return runs_along_terms(a, t, &t->large) && runs_along_terms(a, t, &t->thin);
}

typedef struct {
    const Function *f;
    bool (*suits)(const Function *f, Thin *t);
} Round;

static bool find_thin(const Round *round, const Instr *nest, Thin *t) {
    return find_sides(round->f->algebra, nest, t) && round->suits(round->f, t);
}

// The rows of a batch that shares the other operand are those of one product.
static bool is_part_of_larger(Compiler *c, const Instr *nest) {
    Contraction found;
    const Instr *batch = nest->parent->owner;
    while (batch && batch->kind == IR_NEST && index_is(nest_extent(batch), 1))
        batch = batch->parent->owner;
    return batch && batch->kind == IR_NEST && index_is_const(nest_extent(batch)) &&
           contraction_match(c, batch, &found);
}

static bool is_thin(const void *round, const Instr *nest) {
    return find_thin(round, nest, &(Thin){0}) &&
           !is_part_of_larger(((const Round *)round)->f->algebra->c, nest);
}

// Past its end, a side repeats its last step.
static void bind_side(Rewriter *r, const Side *side, const Index *step) {
    Algebra *a = r->b.algebra;
    const Index *sizes[MAX_RANK], *at[MAX_RANK];
    for (int i = 0; i < side->count; i++) sizes[i] = rewrite_index(r, nest_extent(side->nests[i]));
    step = index_min(a, step, index_offset(a, rewrite_index(r, side->extent), -1));
    index_unflatten(a, step, sizes, side->count, at);
    for (int i = 0; i < side->count; i++) rewrite_bind_axis(r, side->nests[i], at[i]);
}

static Value *operand_at(Rewriter *r, const Thin *t, const Side *side, const Index *step,
                         const Index *term) {
    rewrite_forget(r, t->found.maps[0]);
    bind_side(r, side, step);
    rewrite_bind_axis(r, t->found.sums[0], term);
    const Side *other = side == &t->thin ? &t->large : &t->thin;
    return rewrite_slice_out_of(r, t->found.maps[0], side->operand,
                                rewrite_index(r, other->extent));
}

// The thin operand with its rows along K, in whole tiles.
static Value *copy_thin(Rewriter *r, const Thin *t, const Index *tiles) {
    const Index *sizes[] = {index_scale(r->b.algebra, tiles, t->width),
                            rewrite_index(r, nest_extent(t->found.sums[0]))};
    Grid grid = ir_begin_grid(&r->b, 2, sizes);
    MatrixStrides strides;
    grid.nests[0]->flag = !contraction_operand_strides(r->b.algebra, &t->found, t->thin.operand,
                                                       t->thin.nests, t->thin.count, &strides) ||
                          !index_is(strides.k, 1);
    return ir_end_grid(&r->b, &grid, operand_at(r, t, &t->thin, grid.axes[0], grid.axes[1]),
                       COMBINE_STACK);
}

static Value *reduce_tile(Rewriter *r, const Thin *t, Value *thin, const Index *const *tile) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *sum = t->found.sums[0];
    Instr *together = ir_begin_nest(b, thin->type.sizes[1], nest_axis(sum)->name);
    const Index *term = index_var(a, nest_axis(together));
    for (int row = 0; row < t->height; row++) {
        Value *large = operand_at(r, t, &t->large,
                                  index_offset(a, index_scale(a, tile[0], t->height), row), term);
        for (int column = 0; column < t->width; column++) {
            const Index *at[] = {index_offset(a, index_scale(a, tile[1], t->width), column), term};
            rewrite_forget(r, t->found.maps[0]);
            rewrite_bind(r, t->large.operand, large);
            rewrite_bind(r, t->thin.operand, ir_read(b, thin, at));
            ir_yield(b, together, rewrite_slice(r, t->found.maps[0], t->found.term),
                     sum->combines.items[0]);
        }
    }
    return ir_stack(b, ir_end_nest(b, together));
}

static const Index *step_of(Rewriter *r, const Side *side) {
    Algebra *a = r->b.algebra;
    const Index *step = index_const(a, 0);
    for (int i = 0; i < side->count; i++)
        step = index_add(a, index_mul(a, step, rewrite_index(r, nest_extent(side->nests[i]))),
                         rewrite_axis(r, side->nests[i]));
    return step;
}

// The maps as they were, around a read of the tiles.
static Value *gather_tiles(Rewriter *r, const Thin *t, Value *tiles) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Contraction *found = &t->found;
    Grid grid = {.rank = found->map_count};
    rewrite_forget(r, found->maps[0]);
    for (int i = 0; i < grid.rank; i++) grid.nests[i] = rewrite_open_nest(r, found->maps[i]);
    const Index *row = step_of(r, &t->large), *height = index_const(a, t->height);
    const Index *column = step_of(r, &t->thin), *width = index_const(a, t->width);
    const Index *at[] = {
        index_div(a, row, height), index_div(a, column, width),
        index_add(a, index_mul(a, index_mod(a, row, height), width), index_mod(a, column, width))};
    rewrite_bind(r, found->total, ir_read(b, tiles, at));
    return ir_end_grid(b, &grid, rewrite_slice(r, found->maps[0], found->element), COMBINE_STACK);
}

static void tile(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Thin t;
    find_thin(r->pass, nest, &t);
    const Index *counts[] = {index_ceil_div(a, rewrite_index(r, t.large.extent), t.height),
                             index_ceil_div(a, rewrite_index(r, t.thin.extent), t.width)};
    Value *thin = copy_thin(r, &t, counts[1]);
    Grid grid = ir_begin_grid(b, 2, counts);
    grid.nests[0]->flag = grid.nests[1]->flag = true;
    Value *tiles = ir_end_grid(b, &grid, reduce_tile(r, &t, thin, grid.axes), COMBINE_STACK);
    rewrite_bind(r, nest->results.items[0], gather_tiles(r, &t, tiles));
}

Function *tile_thin_products(const Function *f) {
    return rewrite_cpu_where(f, is_thin, tile, &(Round){f, has_one_thin_side});
}

Function *tile_small_products(const Function *f) {
    return rewrite_cpu_where(f, is_thin, tile, &(Round){f, has_two_thin_sides});
}

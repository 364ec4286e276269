// In `x @ w.T`, as a layer computes it, packing would transpose every weight for the sake of a few
// dozen rows. Taken as `(w @ x.T).T`, it reads the weights where they lie, and transposes only the
// rows and each tile of the result.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/tiling.h"

#include <math.h>

enum { MOST_ROWS = 128, LEAST_WEIGHTS = 1 << 16 };

// What so many columns cost, where a few that overhang whole vectors are taken one by one.
static double columns_in_lanes(double columns, double lanes) {
    double odd = fmod(columns, WIDEST_VECTOR), padded = ceil(columns / lanes) * lanes;
    return columns > WIDEST_VECTOR && odd <= MOST_ODD_COLUMNS ? fmin(columns + odd, padded)
                                                              : padded;
}

// The costs are in multiply-adds for each weight. One that is converted is moved in any case.
static bool swapping_pays(const Function *f, const Contraction *found) {
    const double turning_rows = 0.02, turning_result = 16;
    double lanes = function_lanes(f, found->total->type.dtype);
    double packing = (value_def(found->right, IR_READ) ? 0.65 : 0.25) * lanes;
    double swapped =
        columns_in_lanes(found->m, lanes) + (turning_rows + turning_result / found->k) * found->m;
    return found->m <= MOST_ROWS && found->n >= 4 * found->m &&
           found->n * found->k >= LEAST_WEIGHTS && swapped < found->m + packing;
}

static int column_axes(const Contraction *found) { return found->map_count - found->m_count; }

// The weights' rows may lie in groups, as the tokens of many documents do. A tile has whole groups.
static double rows_in_group(const Contraction *found) {
    return found->n / nest_steps(found->maps[found->m_count]);
}

// The scores of attention are such products too, but they are quicker as they are.
static bool is_layer(const void *function, const Instr *nest) {
    const Function *f = function;
    const Instr *outer = nest->parent->owner;
    Contraction found;
    if (!contraction_match(f->algebra->c, nest, &found) || found.sum_count != 1 ||
        !column_axes(&found) || rows_in_group(&found) > MOST_ROWS_IN_TILE ||
        !dtype_is_float(found.total->type.dtype) ||
        (outer && outer->kind == IR_NEST && !outer->flag) || !instr_work_is_known(nest) ||
        !index_is_const(nests_extent(f->algebra, found.maps, found.m_count)))
        return false;
    const Value *weight = found.right;
    if (value_def(weight, IR_CAST)) weight = weight->def->operands.items[0];
    MatrixStrides strides;
    return swapping_pays(f, &found) &&
           contraction_operand_strides(f->algebra, &found, weight, found.maps + found.m_count,
                                       column_axes(&found), &strides) &&
           index_is(strides.k, 1);
}

// The tile's totals, with N ahead of the M axes.
static Value *multiply(Tiles *t, const Contraction *found) {
    Instr *nests[MAX_RANK], *sum;
    const Index *axes[MAX_RANK];
    rewrite_forget(t->r, found->maps[0]);
    tiles_open(t, found->maps + found->m_count, column_axes(found), nests, axes);
    tiles_open(t, found->maps, found->m_count, nests + column_axes(found), axes);
    tiles_open(t, found->sums, 1, &sum, axes);
    Value *term = rewrite_slice(t->r, found->maps[0], found->term);
    Value *total = tiles_close(t, &sum, 1, term, found->sums[0]->combines.items[0]);
    return tiles_close(t, nests, found->map_count, total, COMBINE_STACK);
}

static Value *turn_back(Tiles *t, const Contraction *found, Value *product) {
    Instr *nests[MAX_RANK];
    const Index *axes[MAX_RANK];
    rewrite_forget(t->r, found->maps[0]);
    tiles_open(t, found->maps, found->map_count, nests, axes);
    for (int i = 0; i < column_axes(found); i++) indices_move(axes, found->m_count + i, i);
    rewrite_bind(t->r, found->total, ir_read(&t->r->b, product, axes));
    Value *element = rewrite_slice(t->r, found->maps[0], found->element);
    return tiles_close(t, nests, found->map_count, element, COMBINE_STACK);
}

// The groups in a tile. From FEWEST rows on, their number has no bearing on the order of sums.
static int64_t tile_groups(const Function *f, const Contraction *found) {
    enum { MULTIPLE = 24, FEWEST = 96 };
    double shares = 2.0 * function_threads(f);
    double tiles = shares * ceil(found->n / shares / MOST_ROWS_IN_TILE);
    double rows = fmax(ceil(found->n / tiles / MULTIPLE) * MULTIPLE, FEWEST);
    return (int64_t)ceil(rows / rows_in_group(found));
}

static void swap(Rewriter *r, const Instr *nest) {
    Contraction found;
    contraction_match(r->b.c, nest, &found);
    rewrite_locate(r, found.sums[0]);
    Tiles t = {.r = r, .maps = found.maps, .count = found.map_count};
    tiles_cut(&t, found.m_count, index_const(r->b.algebra, tile_groups(r->from, &found)));
    tiles_end(&t, turn_back(&t, &found, multiply(&t, &found)));
}

Function *swap_layers(const Function *f) { return rewrite_cpu_where(f, is_layer, swap, (void *)f); }

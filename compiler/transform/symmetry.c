#include "transform/symmetry.h"

#include "ir/correspond.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/maps.h"

static bool joins_both(const Contraction *found, const Value *value, Op op) {
    const Instr *def = value_op(value, op);
    return def && def->operands.items[0] != def->operands.items[1] &&
           (def->operands.items[0] == found->left || def->operands.items[0] == found->right) &&
           (def->operands.items[1] == found->left || def->operands.items[1] == found->right);
}

// How many operations the term takes, or 0 unless its operands may change places with no bit
// changed.
static int symmetric_operations(const Contraction *found) {
    const Instr *square = value_op(found->term, OP_MUL), *magnitude = value_op(found->term, OP_ABS);
    if (joins_both(found, found->term, OP_MUL)) return 1;
    if (square && square->operands.items[0] == square->operands.items[1])
        return 2 * joins_both(found, square->operands.items[0], OP_SUB);
    bool is_float = dtype_is_float(found->term->type.dtype);
    return magnitude && is_float ? 3 * joins_both(found, magnitude->operands.items[0], OP_SUB) : 0;
}

enum { FEWEST_ROWS = 96, MANY_ROWS = 512, FEWEST_OPERATIONS = 64, MOST_COMPARED = 64 };

bool symmetry_pays(Algebra *a, const Contraction *found) {
    const Index *side = nest_extent(found->maps[0]);
    if (found->map_count != 2 || side != nest_extent(found->maps[1]) ||
        (index_is_known(side) && !index_is_const(side)) || found->m < FEWEST_ROWS ||
        found->k * symmetric_operations(found) < (found->m < MANY_ROWS ? 2 : 1) * FEWEST_OPERATIONS)
        return false;
    return values_correspond(a, found->maps[0], found->left, found->maps[1], found->right,
                             MOST_COMPARED);
}

static const Index *one_if_at_least(Algebra *a, const Index *x, int64_t least) {
    const Index *excess = index_max(a, index_offset(a, x, 1 - least), index_const(a, 0));
    return index_min(a, excess, index_const(a, 1));
}

const Index *symmetry_rows(Rewriter *r, const Contraction *found) {
    Algebra *a = r->b.algebra;
    const Index *side = rewrite_index(r, nest_extent(found->maps[0]));
    if (index_is_const(side)) return side;
    const Index *terms = rewrite_index(r, nests_extent(a, found->sums, found->sum_count));
    int64_t fewest = FEWEST_OPERATIONS / symmetric_operations(found);
    const Index *pays =
        index_min(a, one_if_at_least(a, side, FEWEST_ROWS), one_if_at_least(a, terms, fewest));
    return index_mul(a, side, pays);
}

// A bare transposition of the square that lies opposite.
static Value *opposite_square(Builder *b, Value *upper, const Chunks *rows, const Chunks *columns) {
    Grid grid = ir_begin_grid(b, 2, (const Index *[]){rows->count, columns->count});
    for (int i = 0; i < 2; i++) grid.nests[i]->flag = grid.nests[i]->stays = true;
    const Index *at[] = {index_add(b->algebra, columns->first, grid.axes[1]),
                         index_add(b->algebra, rows->first, grid.axes[0])};
    return maps_close(b, &grid, VALUES(b->c, ir_read(b, upper, at))).items[0];
}

// In place, a square at a time.
static Value *fill_lower(Builder *b, Value *upper, const Index *side) {
    enum { SQUARE = 64 };
    Algebra *a = b->algebra;
    Instr *update = ir_begin_update(b, upper);
    update->flag = true;
    Chunks rows = chunks_begin(b, side, index_const(a, SQUARE));
    rows.nest->writes_apart = true;
    Chunks columns = chunks_begin(b, index_add(a, rows.first, rows.count), rows.rows);
    Value *square = opposite_square(b, upper, &rows, &columns);
    Instr *down = ir_begin_nest(b, rows.count, NULL);
    const Index *inside[] = {index_var(a, nest_axis(down)), NULL};
    const Index *row = index_add(a, rows.first, inside[0]);
    const Index *below = index_min(a, index_sub(a, row, columns.first), columns.count);
    Instr *across = ir_begin_nest(b, index_max(a, below, index_const(a, 0)), NULL);
    inside[1] = index_var(a, nest_axis(across));
    ir_write(b, update, (const Index *[]){row, index_add(a, columns.first, inside[1])},
             ir_read(b, square, inside), false);
    Instr *nests[] = {across, down, columns.nest, rows.nest};
    for (int i = 0; i < COUNT_OF(nests); i++) ir_end_nest(b, nests[i]);
    return ir_end_update(b, update);
}

Value *symmetry_mirror(Rewriter *r, const Contraction *found, Value *upper) {
    Builder *b = &r->b;
    Value *totals = fill_lower(b, upper, symmetry_rows(r, found));
    if (found->element == found->total) return totals;
    // As an update, it too can lie in the caller's memory from the start.
    Instr *update =
        found->element->type.dtype == totals->type.dtype ? ir_begin_update(b, totals) : NULL;
    Grid grid = ir_begin_grid(b, 2, upper->type.sizes);
    rewrite_forget(r, found->maps[0]);
    for (int i = 0; i < 2; i++) rewrite_bind_axis(r, found->maps[i], grid.axes[i]);
    rewrite_bind(r, found->total, ir_read(b, totals, grid.axes));
    Value *element = rewrite_slice(r, found->maps[0], found->element);
    if (!update) return ir_end_grid(b, &grid, element, COMBINE_STACK);
    ir_write(b, update, grid.axes, element, false);
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

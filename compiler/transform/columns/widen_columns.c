// A reduction down a few columns, such as the centre of points[N, 3] or the mean colour of an
// image, would have to pick each column out of the vectors, or mask them. This takes many rows as
// one, so that whole vectors are reduced as they lie, and folds that long row at the end.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/folds.h"

enum {
    WIDEST_VECTOR = 64,
    USUAL_LANES = 8,
    FEWEST_AS_ONE = 16,
    MOST_COLUMNS = 31,
    FEWEST_STEPS = 8
};

typedef struct {
    const Instr *columns;
    Folds folds;    // The last steps from row to row.
    int64_t as_one; // So many rows fill whole vectors.
} Narrow;

static bool walks_memory(Algebra *a, Narrow *n) {
    int reads = 0;
    VEC_EACH (instr, n->folds.term->instrs) {
        if (instr->kind != IR_READ) continue;
        const Index *position = access_position(a, instr);
        const Index *stride =
            joint_stride(a, position, (const Instr *[]){folds_last(&n->folds), n->columns}, 2);
        if (!stride || !index_is(stride, 1) || index_uses_results(position, n->columns))
            return false;
        int64_t lanes = WIDEST_VECTOR / dtype_bytes(instr->results.items[0]->type.dtype);
        if (lanes > n->as_one) n->as_one = lanes;
        reads++;
    }
    return reads;
}

static bool find_narrow(Algebra *a, const Instr *columns, Narrow *n) {
    *n = (Narrow){.columns = columns, .as_one = FEWEST_AS_ONE};
    if (!nest_is(columns, COMBINE_STACK) || columns->traits ||
        columns->results.items[0]->type.rank != 1)
        return false;
    const Index *width = nest_extent(columns);
    if (!index_is_const(width) || width->constant < 2 || width->constant > MOST_COLUMNS ||
        width->constant % USUAL_LANES == 0 || !folds_find(columns->blocks[0], &n->folds) ||
        !folds_form_box(&n->folds, columns))
        return false;
    return walks_memory(a, n) &&
           nest_steps(folds_last(&n->folds)) >= FEWEST_STEPS * (double)n->as_one &&
           !contraction_around(a->c, columns);
}

static bool is_narrow(const void *algebra, const Instr *columns) {
    return find_narrow((Algebra *)algebra, columns, &(Narrow){0});
}

// Reduces `count` rows of a column, which lie `apart` from `first` on.
static Value *reduce_rows(Rewriter *r, const Narrow *n, const Index *column, const Index *first,
                          int64_t apart, const Index *count) {
    Algebra *a = r->b.algebra;
    Grid grid = {.rank = n->folds.count};
    rewrite_forget(r, n->columns);
    rewrite_bind_axis(r, n->columns, column);
    for (int i = 0; i + 1 < n->folds.count; i++)
        grid.nests[i] = rewrite_open_nest(r, n->folds.nests[i]);
    Instr *rows = grid.nests[n->folds.count - 1] = ir_begin_nest(&r->b, count, NULL);
    rewrite_bind_axis(r, folds_last(&n->folds),
                      index_add(a, first, index_scale(a, index_var(a, nest_axis(rows)), apart)));
    Value *term = rewrite_slice(r, n->columns, n->folds.term->yields.items[0]);
    return ir_end_grid(&r->b, &grid, term, n->folds.how);
}

static Value *fold_long_row(Builder *b, Value *row, const Index *column, const Index *width,
                            Combine how) {
    Grid grid =
        ir_begin_grid(b, 1, (const Index *[]){index_div(b->algebra, row->type.sizes[0], width)});
    const Index *at = index_add(b->algebra, index_mul(b->algebra, grid.axes[0], width), column);
    return ir_end_grid(b, &grid, ir_read(b, row, &at), how);
}

static void widen(Rewriter *r, const Instr *columns) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Narrow n;
    find_narrow(a, columns, &n);
    Combine how = n.folds.how;
    const Index *width = nest_extent(columns), *length = index_scale(a, width, n.as_one);
    const Index *rows = rewrite_index(r, nest_extent(folds_last(&n.folds))),
                *as_one = index_const(a, n.as_one);
    const Index *whole = index_div(a, rows, as_one), *left = index_mod(a, rows, as_one);
    Grid grid = ir_begin_grid(b, 1, &length);
    grid.nests[0]->flag = true;
    Value *part = reduce_rows(r, &n, index_mod(a, grid.axes[0], width),
                              index_div(a, grid.axes[0], width), n.as_one, whole);
    Value *long_row = ir_end_grid(b, &grid, part, COMBINE_STACK);

    grid = ir_begin_grid(b, 1, &width);
    Value *total = fold_long_row(b, long_row, grid.axes[0], width, how);
    if (!index_is(left, 0))
        total = ir_binary(b, combine_op(how), total,
                          reduce_rows(r, &n, grid.axes[0], index_mul(a, whole, as_one), 1, left));
    rewrite_forget(r, columns);
    rewrite_bind_axis(r, columns, grid.axes[0]);
    rewrite_bind(r, n.folds.nests[0]->results.items[0], total);
    Value *element = rewrite_slice(r, columns, columns->blocks[0]->yields.items[0]);
    rewrite_bind(r, columns->results.items[0], ir_end_grid(b, &grid, element, COMBINE_STACK));
}

Function *widen_columns(const Function *f) {
    return rewrite_cpu_where(f, is_narrow, widen, f->algebra);
}

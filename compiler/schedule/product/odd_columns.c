// A few last columns would leave most of a vector idle, as the 49th pixel of a 7 by 7 plane would.
// They are inner products instead, with the lanes along K.
#include "schedule/product/product.h"

#include "schedule/accumulate.h"

// A vector of terms from `k` on. The lanes outside `mask` keep their sums.
static void add_terms(const Product *p, Emitter *e, Step *const *rows, Step *column, Step *k,
                      Step *mask, const Accumulator *sums) {
    Step *right = emit_load(e, p->dtype, p->lanes, emit_offset(e, column, k, p->dtype), mask);
    for (int i = 0; i < p->rows; i++) {
        Step *left = emit_load(e, p->dtype, p->lanes, emit_offset(e, rows[i], k, p->dtype), mask);
        Step *before = mask ? emit_get(e, sums[i].value) : NULL;
        accumulator_add_term(e, sums[i], &p->found, left, right);
        if (mask)
            emit_set(e, sums[i].value, emit_select(e, mask, emit_get(e, sums[i].value), before));
    }
}

// One column of the result, for a tile's rows. Rows past the last repeat it.
static void multiply_column(const Product *p, Emitter *e, Step *const *rows, Step *column,
                            Step *length, Step **totals) {
    Accumulator sums[MOST_TILE_ROWS];
    Combine how = p->found.sums[0]->combines.items[0];
    for (int i = 0; i < p->rows; i++)
        sums[i] = accumulator_begin(e, how, p->dtype, DT_I64, p->lanes);
    Step *whole = emit_with(e, OP_AND, length, -p->lanes);
    Region k = emit_for(e, emit_int(e, 0), whole, p->lanes);
    add_terms(p, e, rows, column, k.step, NULL, sums);
    emit_end(e, k);
    Step *rest = emit_binary(e, OP_SUB, length, whole);
    Region has_rest = emit_if(e, emit_with(e, OP_NE, rest, 0));
    add_terms(p, e, rows, column, whole, emit_first_lanes(e, rest, p->lanes), sums);
    emit_end(e, has_rest);
    for (int i = 0; i < p->rows; i++)
        totals[i] = accumulator_fold(e, accumulator_get(e, sums[i]), 1).value;
}

static void store_total(const Product *p, Emitter *e, Step *address, Step *total, Step *continues) {
    Accumulator sum = {p->found.sums[0]->combines.items[0], emit_var_from(e, total, 1), NULL};
    Region earlier = emit_if(e, continues);
    accumulator_add(e, sum, emit_load(e, p->dtype, 1, address, NULL), NULL, NULL, NULL);
    emit_end(e, earlier);
    emit_store(e, address, NULL, emit_get(e, sum.value));
}

Routine *odd_columns_helper(const Product *p) {
    Emitter helper = emit_begin(p->l->c, ROUTINE_HELPER), *e = &helper;
    Step *left = emit_param(e, DT_PTR), *left_stride = emit_param(e, DT_I64);
    Step *count = emit_param(e, DT_I64), *columns = emit_param(e, DT_PTR);
    Step *result = emit_param(e, DT_PTR), *stride = emit_param(e, DT_I64);
    Step *length = emit_param(e, DT_I64), *continues = emit_param(e, DT_BOOL);
    Step *rows[MOST_TILE_ROWS], *totals[MOST_TILE_ROWS], *zero = emit_int(e, 0);
    for (int i = 0; i < p->rows; i++) {
        Step *row = emit_with(e, OP_MIN, emit_with(e, OP_SUB, count, 1), i);
        rows[i] = matrix_element(e, left, left_stride, row, zero, p->dtype);
    }
    Region column = emit_count(e, emit_int(e, p->odd_columns));
    multiply_column(p, e, rows, matrix_element(e, columns, length, column.step, zero, p->dtype),
                    length, totals);
    for (int i = 0; i < p->rows; i++) {
        Region exists = emit_if(e, emit_binary(e, OP_LT, emit_int(e, i), count));
        store_total(p, e, matrix_element(e, result, stride, emit_int(e, i), column.step, p->dtype),
                    totals[i], continues);
        emit_end(e, exists);
    }
    emit_end(e, column);
    return module_add(p->l, e->routine, "odd_columns");
}

#include "schedule/matrix.h"

typedef struct {
    Emitter emitter;
    DType dtype;
    Step *to, *to_stride, *from, *from_stride, *rows, *columns;
} Mover;

static Emitter *begin_mover(Lowering *l, Mover *m, DType dtype) {
    m->emitter = emit_begin(l->c, ROUTINE_HELPER);
    m->dtype = dtype;
    Step **params[] = {&m->to, &m->to_stride, &m->from, &m->from_stride, &m->rows, &m->columns};
    for (int i = 0; i < COUNT_OF(params); i++)
        *params[i] = emit_param(&m->emitter, i == 0 || i == 2 ? DT_PTR : DT_I64);
    return &m->emitter;
}

Step *matrix_element(Emitter *e, Step *matrix, Step *stride, Step *row, Step *column, DType dtype) {
    return emit_offset(e, emit_offset(e, matrix, emit_binary(e, OP_MUL, row, stride), dtype),
                       column, dtype);
}

static Step *source(Mover *m, Step *row, Step *column) {
    return matrix_element(&m->emitter, m->from, m->from_stride, row, column, m->dtype);
}

static void put(Mover *m, Step *row, Step *column, Step *mask, Step *value) {
    emit_store(&m->emitter, matrix_element(&m->emitter, m->to, m->to_stride, row, column, m->dtype),
               mask, value);
}

Routine *matrix_copy(Lowering *l, DType dtype) {
    Mover m;
    Emitter *e = begin_mover(l, &m, dtype);
    int lanes = l->planner.machine->vector_bytes / dtype_bytes(dtype);
    Step *whole = emit_with(e, OP_AND, m.columns, -2 * lanes);
    Region row = emit_count(e, m.rows);
    Region column = emit_for(e, emit_int(e, 0), whole, 2 * lanes);
    put(&m, row.step, column.step, NULL,
        emit_load(e, dtype, 2 * lanes, source(&m, row.step, column.step), NULL));
    emit_end(e, column);
    column = emit_for(e, whole, m.columns, lanes);
    Step *mask = emit_first_lanes(e, emit_binary(e, OP_SUB, m.columns, column.step), lanes);
    put(&m, row.step, column.step, mask,
        emit_load(e, dtype, lanes, source(&m, row.step, column.step), mask));
    emit_end(e, column);
    emit_end(e, row);
    return module_add(l, e->routine, "copy_matrix");
}

enum { WIDEST_SQUARE = 8 };

// Swaps the off-diagonal halves of ever smaller squares.
static void transpose_square(Emitter *e, Step **rows, int side) {
    for (int half = side / 2; half; half /= 2) {
        int upper[WIDEST_SQUARE], lower[WIDEST_SQUARE];
        for (int lane = 0; lane < side; lane++) {
            upper[lane] = lane & half ? side + lane - half : lane;
            lower[lane] = lane & half ? side + lane : lane + half;
        }
        for (int i = 0; i < side; i++) {
            if (i & half) continue;
            Step *x = rows[i], *y = rows[i + half];
            rows[i] = emit_shuffle(e, x, y, upper, side);
            rows[i + half] = emit_shuffle(e, x, y, lower, side);
        }
    }
}

Routine *matrix_transpose(Lowering *l, DType dtype) {
    Mover m;
    Emitter *e = begin_mover(l, &m, dtype);
    int side = (l->planner.machine->vector_bytes > 16 ? 32 : 16) / dtype_bytes(dtype);
    Step *zero = emit_int(e, 0), *square[WIDEST_SQUARE];
    Step *whole_rows = emit_with(e, OP_AND, m.rows, -side),
         *whole_columns = emit_with(e, OP_AND, m.columns, -side);
    Region column = emit_for(e, zero, whole_columns, side),
           row = emit_for(e, zero, whole_rows, side);
    for (int i = 0; i < side; i++)
        square[i] = emit_load(e, dtype, side,
                              source(&m, emit_with(e, OP_ADD, column.step, i), row.step), NULL);
    transpose_square(e, square, side);
    for (int i = 0; i < side; i++)
        put(&m, emit_with(e, OP_ADD, row.step, i), column.step, NULL, square[i]);
    emit_end(e, row);
    emit_end(e, column);

    column = emit_count(e, m.columns);
    Step *is_whole = emit_binary(e, OP_LT, column.step, whole_columns);
    row = emit_for(e, emit_select(e, is_whole, whole_rows, zero), m.rows, 1);
    put(&m, row.step, column.step, NULL,
        emit_load(e, dtype, 1, source(&m, column.step, row.step), NULL));
    emit_end(e, row);
    emit_end(e, column);
    return module_add(l, e->routine, "transpose_matrix");
}

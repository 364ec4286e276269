// Transpositions between a dense matrix of short rows and its columns. They take a vector's worth
// of rows at a time, in pieces of a few columns, so that no length leaves an edge to move by
// elements.
#include "schedule/matrix.h"

enum { WIDEST_PIECE = 4, PIECE_BYTES = 16, BYTES_AHEAD = 8192 };

typedef struct {
    Emitter emitter, *e;
    DType dtype;
    int lanes, piece;
    bool splits; // From rows to columns, and not back.
    Step *rows, *length, *columns, *stride, *count;
} Turn;

static Step *in_rows(const Turn *t, Step *row, int later, Step *column) {
    return matrix_element(t->e, t->rows, t->length, emit_with(t->e, OP_ADD, row, later), column,
                          t->dtype);
}

static Step *in_columns(const Turn *t, Step *row, Step *column, int later) {
    return matrix_element(t->e, t->columns, t->stride, emit_with(t->e, OP_ADD, column, later), row,
                          t->dtype);
}

// Transposes each square that the same piece of all the vectors makes.
static void transpose_pieces(const Turn *t, Step **vectors) {
    int half = t->piece / 2, picks[2][MOST_LANES];
    for (int lane = 0; lane < t->lanes; lane++) {
        int place = lane % t->piece;
        picks[0][lane] = place % 2 * t->lanes + lane - place + place / 2;
        picks[1][lane] = picks[0][lane] + half;
    }
    for (int round = 1; round < t->piece; round *= 2) {
        Step *mixed[WIDEST_PIECE];
        for (int i = 0; i < t->piece; i++)
            mixed[i] =
                emit_shuffle(t->e, vectors[i / 2], vectors[i / 2 + half], picks[i % 2], t->lanes);
        for (int i = 0; i < t->piece; i++) vectors[i] = mixed[i];
    }
}

static Step *run_of_lanes(Emitter *e, Step *x, Step *y, int first, int lanes) {
    int picks[MOST_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = first + i;
    return emit_shuffle(e, x, y, picks, lanes);
}

// A piece of every few rows, from the one that is `later` than `row`.
static Step *load_pieces(const Turn *t, Step *row, int later, Step *column, int lanes) {
    if (lanes == t->piece)
        return emit_load(t->e, t->dtype, lanes, in_rows(t, row, later, column), NULL);
    Step *lower = load_pieces(t, row, later, column, lanes / 2);
    return run_of_lanes(t->e, lower, load_pieces(t, row, later + lanes / 2, column, lanes / 2), 0,
                        lanes);
}

static void split_pieces(const Turn *t, Step *row, Step *column) {
    Step *vectors[WIDEST_PIECE] = {0};
    for (int i = 0; i < t->piece; i++) vectors[i] = load_pieces(t, row, i, column, t->lanes);
    transpose_pieces(t, vectors);
    for (int i = 0; i < t->piece; i++)
        emit_store(t->e, in_columns(t, row, column, i), NULL, vectors[i]);
}

static void join_pieces(const Turn *t, Step *row, Step *column) {
    Step *vectors[WIDEST_PIECE] = {0};
    for (int i = 0; i < t->piece; i++)
        vectors[i] = emit_load(t->e, t->dtype, t->lanes, in_columns(t, row, column, i), NULL);
    transpose_pieces(t, vectors);
    for (int i = 0; i < t->lanes; i++) {
        Step *vector = vectors[i % t->piece];
        emit_store(t->e, in_rows(t, row, i, column), NULL,
                   run_of_lanes(t->e, vector, vector, i - i % t->piece, t->piece));
    }
}

// Each chunk of rows is moved in a burst, between which the processor's prefetcher rests.
static void ask_ahead(const Turn *t, Step *row, Step *column, int columns) {
    Step *done = in_rows(t, row, 0, emit_with(t->e, OP_MUL, column, t->lanes));
    for (int at = 0; at < columns * t->lanes * dtype_bytes(t->dtype); at += CACHE_LINE)
        emit_prefetch(t->e, emit_offset(t->e, done, emit_int(t->e, BYTES_AHEAD + at), DT_U8), 1);
}

static void move_pieces(const Turn *t) {
    Step *row, *column;
    Region rows = each_whole(t->e, emit_int(t->e, 0), t->count, t->lanes, &row);
    Region columns = each_whole(t->e, emit_int(t->e, 0), t->length, t->piece, &column);
    (t->splits ? split_pieces : join_pieces)(t, row, column);
    ask_ahead(t, row, column, t->piece);
    emit_end(t->e, columns);
    emit_end(t->e, rows);
}

// Rows that are shorter than a piece are whole vectors, shuffled.
static void move_components(Turn t, int length) {
    Emitter *e = t.e;
    Step *row, *zero = emit_int(e, 0), *vectors[WIDEST_PIECE];
    t.length = emit_int(e, length);
    Region rows = each_whole(e, emit_int(e, 0), t.count, t.lanes, &row);
    for (int i = 0; i < length; i++) {
        Step *from = t.splits ? in_rows(&t, row, 0, emit_int(e, i)) : in_columns(&t, row, zero, i);
        vectors[i] = emit_load(e, t.dtype, t.lanes, from, NULL);
        vectors[i]->number = t.splits ? length : 1;
    }
    for (int i = 0; i < length; i++) {
        if (t.splits)
            emit_store(e, in_columns(&t, row, zero, i), NULL, vectors[i]);
        else
            emit_store(e, in_rows(&t, row, 0, emit_int(e, (int64_t)i * t.lanes)), NULL,
                       interleaved(e, vectors, length, i));
    }
    ask_ahead(&t, row, zero, length);
    emit_end(e, rows);
}

static void move_elements(const Turn *t) {
    Region row = emit_count(t->e, t->count), column = emit_count(t->e, t->length);
    Step *ends[] = {in_columns(t, row.step, column.step, 0), in_rows(t, row.step, 0, column.step)};
    emit_store(t->e, ends[!t->splits], NULL, emit_load(t->e, t->dtype, 1, ends[t->splits], NULL));
    emit_end(t->e, column);
    emit_end(t->e, row);
}

static void move(const Turn *t) {
    Emitter *e = t->e;
    Step *is_few = emit_with(e, OP_LT, t->count, t->lanes);
    Region few = emit_if(e, emit_binary(e, OP_OR, is_few, emit_with(e, OP_EQ, t->length, 0)));
    move_elements(t);
    emit_else(e, few);
    for (int length = 1; length < t->piece; length++) {
        Step *matches = emit_with(e, OP_EQ, t->length, length);
        if (step_is(matches, 0)) continue;
        Region branch = emit_if(e, matches);
        move_components(*t, length);
        emit_else(e, branch);
    }
    move_pieces(t);
    emit_end(e, few);
}

Routine *matrix_turn_rows(Lowering *l, DType dtype, bool splits, const Index *length) {
    int bytes = dtype_bytes(dtype), lane_bytes = bytes > 4 ? bytes : 4;
    Turn t = {emit_begin(l->c, ROUTINE_HELPER),
              &t.emitter,
              dtype,
              .splits = splits,
              .lanes = l->planner.machine->vector_bytes / lane_bytes,
              .piece = PIECE_BYTES / lane_bytes};
    Step *unused;
    Step **params[2][6] = {{&t.rows, &unused, &t.columns, &t.stride, &t.count, &t.length},
                           {&t.columns, &t.stride, &t.rows, &unused, &t.length, &t.count}};
    for (int i = 0; i < COUNT_OF(params[0]); i++)
        *params[splits][i] = emit_param(t.e, i == 0 || i == 2 ? DT_PTR : DT_I64);
    if (index_is_const(length)) t.length = emit_int(t.e, length->constant);
    move(&t);
    return module_add(l, t.e->routine, splits ? "split_rows" : "join_rows");
}

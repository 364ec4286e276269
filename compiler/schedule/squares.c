// Makes a band of a map whose reads lie different ways, a square at a time: the turned reads are
// transposed in registers, and the square's rows are written out. Each load and store then moves by
// a fixed stride from square to square, which the processor foresees. Squares that an edge cuts
// short go through scratch.
#include "schedule/matrix.h"

#include "ir/nest.h"
#include "ir/squares.h"

enum { LINES_AHEAD = 2, LONG_ROW = 256 };

typedef struct {
    Lowering *l;
    Squares found;
    Plan plan; // For the lanes, which lie along a row.
    int side;
    Step *height, *width;
} Band;

static void move_to(const Band *b, Step *row, Step *column) {
    *scalar_of(b->l, nest_axis(b->found.rows)) = row;
    *scalar_of(b->l, nest_axis(b->found.columns)) = column;
}

static Step *address_of(const Band *b, const Instr *read) {
    return element_address(b->l, read->operands.items[0], read->indices.items);
}

static const Index *stride_of(const Band *b, const Instr *read) {
    Algebra *a = b->l->algebra;
    return index_stride(a, access_position(a, read), b->plan.axis);
}

static void ask_along_row(const Band *b, Step *address, DType t) {
    Emitter *e = b->l->e;
    for (int at = 0; at < b->side * dtype_bytes(t); at += CACHE_LINE) {
        Step *ahead = emit_int(e, at + (LINES_AHEAD + 1) * CACHE_LINE - 1);
        emit_prefetch(e, emit_offset(e, address, ahead, DT_U8), 1);
    }
}

// Whether to ask for what later squares will need. Beyond a short row's end that does harm.
static bool asks_ahead(const Band *b, const Instr *read) {
    return nest_steps(b->found.columns) >= LONG_ROW &&
           comes_from_memory(b->l, read, read->operands.items[0]);
}

static void load_straight_reads(const Band *b) {
    Lowering *l = b->l;
    VEC_EACH (read, b->found.columns->blocks[0]->instrs) {
        const Index *stride = read->kind == IR_READ ? stride_of(b, read) : NULL;
        if (!stride || !index_is(stride, 1) ||
            index_uses_results(access_position(l->algebra, read), b->found.columns))
            continue;
        DType t = read->results.items[0]->type.dtype;
        Step *address = address_of(b, read);
        if (asks_ahead(b, read)) ask_along_row(b, address, t);
        map_put(l->c, &l->loaded, read, emit_load(l->e, t, b->side, address, NULL));
    }
}

static void store_results(const Band *b, bool asks) {
    Lowering *l = b->l;
    const Instr *rows = b->found.rows, *columns = b->found.columns;
    VEC_EACH (row, rows->blocks[0]->yields) {
        int position = result_position(row);
        Place place = place_part(l, place_of(l, rows->results.items[row_at]), rows, row_at);
        place = place_part(l, &place, columns, position);
        DType t = row->type.dtype;
        if (rows->squares == SQUARES_STREAMED) place.excess = index_const(l->algebra, 0);
        if (asks && !place.excess) ask_along_row(b, place_address(l, &place, t), t);
        place_store(l, &place, lower_value(l, columns->blocks[0]->yields.items[position]));
    }
}

// One vector of a row, whose turned reads are loaded. `left` is NULL if it is whole.
static void make_vector(const Band *b, Step *row, Step *column, Step *left) {
    Lowering *l = b->l;
    move_to(b, row, column);
    Scope scope = scope_begin(l, b->found.rows->blocks[0], (ValueList){0});
    VEC_EACH (instr, scope.block->instrs)
        if (instr != b->found.columns) lower_instr(l, &scope, instr);
    if (!left) load_straight_reads(b);
    l->lanes = (Lanes){.plan = &b->plan, .count = b->side, .left = left};
    if (left) l->lanes.mask = l->lanes.tail_mask = emit_first_lanes(l->e, left, b->side);
    lower_block(l, b->found.columns->blocks[0], (ValueList){0});
    store_results(b, !left && asks_ahead(b, b->found.turned.items[0]));
    l->lanes = (Lanes){0};
    l->loaded = (Map){0};
}

static Step **load_square(const Band *b, const Instr *read) {
    Emitter *e = b->l->e;
    DType t = read->results.items[0]->type.dtype;
    Step **vectors = NEW_ARRAY(e->c, Step *, b->side);
    Step *first = address_of(b, read), *stride = lower_index(b->l, stride_of(b, read));
    Step *ahead = emit_with(e, OP_MUL, stride, (int64_t)LINES_AHEAD * b->side);
    for (int i = 0; i < b->side; i++) {
        vectors[i] = emit_offset(e, first, emit_with(e, OP_MUL, stride, i), t);
        if (asks_ahead(b, read) && !b->found.source_collides)
            emit_prefetch(
                e, emit_offset(e, vectors[i], emit_with(e, OP_ADD, ahead, b->side - 1), t), 1);
    }
    load_transposed(e, t, vectors, b->side);
    return vectors;
}

static void make_square(const Band *b, Step *row, Step *column) {
    Lowering *l = b->l;
    InstrList turned = b->found.turned;
    Step ***squares = NEW_ARRAY(l->c, Step **, turned.count);
    move_to(b, row, column);
    VEC_EACH (read, turned) squares[read_at] = load_square(b, read);
    for (int i = 0; i < b->side; i++) {
        VEC_EACH (read, turned) map_put(l->c, &l->loaded, read, squares[read_at][i]);
        make_vector(b, emit_with(l->e, OP_ADD, row, i), column, NULL);
    }
}

static void make_cut_square(const Band *b, Step *row, Step *column) {
    Lowering *l = b->l;
    Emitter *e = l->e;
    Step *side = emit_int(e, b->side);
    Step *height = emit_binary(e, OP_MIN, emit_binary(e, OP_SUB, b->height, row), side);
    Step *width = emit_binary(e, OP_MIN, emit_binary(e, OP_SUB, b->width, column), side);
    StepList scratch = {0};
    move_to(b, row, column);
    VEC_EACH (read, b->found.turned) {
        DType t = read->results.items[0]->type.dtype;
        VEC_PUSH(l->c, scratch, emit_stack(e, (int64_t)b->side * b->side * dtype_bytes(t)));
        emit_call(e, matrix_transpose(l, matrix_carrier(t), UNCACHED_NEITHER),
                  STEPS(VEC_LAST(scratch), side, address_of(b, read),
                        lower_index(l, stride_of(b, read)), height, width));
    }
    Region each = emit_count(e, height);
    VEC_EACH (read, b->found.turned) {
        DType t = read->results.items[0]->type.dtype;
        Step *at =
            emit_offset(e, scratch.items[read_at], emit_with(e, OP_MUL, each.step, b->side), t);
        map_put(l->c, &l->loaded, read, emit_load(e, t, b->side, at, NULL));
    }
    make_vector(b, emit_binary(e, OP_ADD, row, each.step), column, width);
    emit_end(e, each);
}

static bool is_at_least(const Band *b, const Instr *nest, int64_t steps) {
    Algebra *a = b->l->algebra;
    return index_nonnegative(a, index_offset(a, nest_extent(nest), -steps));
}

// The last squares move back to end with the band, unless the result is made in place.
static void make_whole_squares(const Band *b, Step *height, Step *width) {
    Step *row, *column;
    Region columns = each_whole(b->l->e, emit_int(b->l->e, 0), width, b->side, &column);
    each_whole(b->l->e, emit_int(b->l->e, 0), height, b->side, &row);
    make_square(b, row, column);
    emit_end(b->l->e, columns);
}

// How much of a side of the band whole squares cover.
static Step *covered(const Band *b, Step *length) {
    Emitter *e = b->l->e;
    if (nest_overwrites(b->l, b->found.rows)) return emit_with(e, OP_AND, length, -b->side);
    return emit_select(e, emit_with(e, OP_LT, length, b->side), emit_int(e, 0), length);
}

static bool is_covered(const Band *b, const Instr *nest) {
    return index_is_multiple(b->l->algebra, nest_extent(nest), b->side) ||
           (!nest_overwrites(b->l, nest) && is_at_least(b, nest, b->side));
}

static void make_band(const Band *b) {
    Emitter *e = b->l->e;
    Step *zero = emit_int(e, 0), *height = covered(b, b->height), *width = covered(b, b->width);
    make_whole_squares(b, height, width);
    if (is_covered(b, b->found.rows) && is_covered(b, b->found.columns)) return;
    Region rows = emit_for(e, zero, b->height, b->side);
    Step *first = emit_select(e, emit_binary(e, OP_LT, rows.step, height), width, zero);
    make_cut_square(b, rows.step, emit_for(e, first, b->width, b->side).step);
    emit_end(e, rows);
}

bool lower_squares(Lowering *l, const Instr *rows) {
    Band b = {.l = l};
    const Instr *columns = rows->squares ? nest_inner(rows) : NULL;
    if (!columns || !squares_match(l->algebra, rows, columns, &b.found)) return false;
    b.plan = plan_single(columns);
    b.plan.lanes = b.plan.tail_lanes = b.side = square_side(l->planner.machine, b.found.dtype);
    if (!find_varying(l->algebra, &b.plan)) return false;
    b.height = lower_index(l, nest_extent(rows));
    b.width = lower_index(l, nest_extent(columns));
    make_band(&b);
    return true;
}

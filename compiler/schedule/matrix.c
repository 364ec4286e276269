#include "schedule/matrix.h"

#include "ir/nest.h"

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

Region each_whole(Emitter *e, Step *start, Step *end, int width, Step **at) {
    Region loop = emit_for(e, start, end, width);
    *at = emit_binary(e, OP_MIN, loop.step, emit_with(e, OP_SUB, end, width));
    return loop;
}

static Step *source(Mover *m, Step *row, Step *column) {
    return matrix_element(&m->emitter, m->from, m->from_stride, row, column, m->dtype);
}

static Step *target(Mover *m, Step *row, Step *column) {
    return matrix_element(&m->emitter, m->to, m->to_stride, row, column, m->dtype);
}

static void put(Mover *m, Step *row, Step *column, Step *mask, Step *value) {
    emit_store(&m->emitter, target(m, row, column), mask, value);
}

// The columns from `start` on, a vector of `lanes` at a time. The last moves back to end with them.
static void copy_back_to_end(Mover *m, Step *start, int lanes) {
    Emitter *e = &m->emitter;
    Step *at;
    Region column = each_whole(e, start, m->columns, lanes, &at);
    Region row = emit_count(e, m->rows);
    put(m, row.step, at, NULL, emit_load(e, m->dtype, lanes, source(m, row.step, at), NULL));
    emit_end(e, row);
    emit_end(e, column);
}

// A masked store takes some processors as long as a dozen plain ones.
static void copy_without_masks(Mover *m, Step *start, int lanes) {
    Emitter *e = &m->emitter;
    Region outside = {NULL, e->body};
    for (; lanes > 1; lanes /= 2) {
        Region fits = emit_if(e, emit_not(e, emit_with(e, OP_LT, m->columns, lanes)));
        copy_back_to_end(m, start, lanes);
        emit_else(e, fits);
    }
    copy_back_to_end(m, start, 1);
    emit_end(e, outside);
}

Routine *matrix_copy(Lowering *l, DType dtype) {
    Mover m;
    Emitter *e = begin_mover(l, &m, dtype);
    int lanes = l->planner.machine->vector_bytes / dtype_bytes(dtype);
    Step *whole = emit_with(e, OP_AND, m.columns, -2 * lanes);
    Region row = emit_count(e, m.rows);
    Region column = emit_for(e, emit_int(e, 0), whole, 2 * lanes);
    // A row is too short for the processor to learn its direction in time.
    emit_prefetch(e, source(&m, emit_with(e, OP_ADD, row.step, 2), column.step), 1);
    put(&m, row.step, column.step, NULL,
        emit_load(e, dtype, 2 * lanes, source(&m, row.step, column.step), NULL));
    emit_end(e, column);
    bool has_masks = l->planner.machine->vector_bytes == CACHE_LINE;
    if (has_masks) {
        column = emit_for(e, whole, m.columns, lanes);
        Step *mask = emit_first_lanes(e, emit_binary(e, OP_SUB, m.columns, column.step), lanes);
        put(&m, row.step, column.step, mask,
            emit_load(e, dtype, lanes, source(&m, row.step, column.step), mask));
    }
    emit_end(e, row);
    if (!has_masks) copy_without_masks(&m, whole, lanes);
    return module_add(l, e->routine, "copy_matrix");
}

int square_side(const Machine *machine, DType dtype) {
    int side = machine->vector_bytes / dtype_bytes(dtype);
    return side < WIDEST_SQUARE ? side : WIDEST_SQUARE;
}

// Swaps the off-diagonal halves of ever smaller squares.
void transpose_square(Emitter *e, Step **rows, int side) {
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
            rows[i]->flag = rows[i + half]->flag = side == WIDEST_SQUARE;
        }
    }
}

// Transposes the two squares that lie side by side in `count` vectors. No lane leaves its half.
static void transpose_within_halves(Emitter *e, Step **rows, int count) {
    for (int round = 1; round < count; round *= 2) {
        Step *mixed[WIDEST_SQUARE];
        for (int i = 0; i < count; i++) {
            int picks[WIDEST_SQUARE];
            for (int lane = 0; lane < 2 * count; lane++)
                picks[lane] = lane % 2 * 2 * count + lane / count * count + i % 2 * count / 2 +
                              lane % count / 2;
            mixed[i] = emit_shuffle(e, rows[i / 2], rows[i / 2 + count / 2], picks, 2 * count);
        }
        for (int i = 0; i < count; i++) rows[i] = mixed[i];
    }
}

// Shuffles across the halves of 32 bytes are the slow ones, and the loads can do their work.
void load_transposed(Emitter *e, DType dtype, Step **rows, int side) {
    enum { TWO_HALVES = 32 };
    if (side * dtype_bytes(dtype) != TWO_HALVES) {
        for (int i = 0; i < side; i++) rows[i] = emit_load(e, dtype, side, rows[i], NULL);
        transpose_square(e, rows, side);
        return;
    }
    int half = side / 2, picks[WIDEST_SQUARE];
    Step *addresses[WIDEST_SQUARE];
    for (int i = 0; i < side; i++) {
        picks[i] = i;
        addresses[i] = rows[i];
    }
    for (int start = 0; start < side; start += half) {
        for (int i = 0; i < half; i++) {
            Step *upper = emit_offset(e, addresses[i], emit_int(e, start), dtype);
            Step *lower = emit_offset(e, addresses[i + half], emit_int(e, start), dtype);
            upper = emit_load(e, dtype, half, upper, NULL);
            rows[start + i] =
                emit_shuffle(e, upper, emit_load(e, dtype, half, lower, NULL), picks, side);
        }
        transpose_within_halves(e, rows + start, half);
    }
}

// The processor does not foresee a jump to other rows.
static void prefetch_next_square(Mover *m, Step *row, Step *column, int side, Uncached uncached) {
    Emitter *e = &m->emitter;
    Step *next_line = emit_with(e, OP_ADD, column, CACHE_LINE / dtype_bytes(m->dtype));
    for (int i = 0; uncached != UNCACHED_NEITHER && i < side; i++) {
        emit_prefetch(e, source(m, emit_with(e, OP_ADD, column, side + i), row), 1);
        if (uncached == UNCACHED_BOTH)
            emit_prefetch(e, target(m, emit_with(e, OP_ADD, row, i), next_line), 1);
    }
}

Routine *matrix_transpose(Lowering *l, DType dtype, Uncached uncached) {
    Mover m;
    Emitter *e = begin_mover(l, &m, dtype);
    int side = square_side(l->planner.machine, dtype);
    if (side > MOVED_SQUARE) side = MOVED_SQUARE;
    Step *square[WIDEST_SQUARE], *row, *column;
    Region small = emit_if(e, emit_with(e, OP_LT, emit_binary(e, OP_MIN, m.rows, m.columns), side));
    Region columns = emit_count(e, m.columns), rows = emit_count(e, m.rows);
    put(&m, rows.step, columns.step, NULL,
        emit_load(e, dtype, 1, source(&m, columns.step, rows.step), NULL));
    emit_end(e, rows);
    emit_end(e, columns);
    emit_else(e, small);
    columns = each_whole(e, emit_int(e, 0), m.columns, side, &column);
    rows = each_whole(e, emit_int(e, 0), m.rows, side, &row);
    for (int i = 0; i < side; i++) square[i] = source(&m, emit_with(e, OP_ADD, column, i), row);
    load_transposed(e, dtype, square, side);
    prefetch_next_square(&m, row, column, side, uncached);
    for (int i = 0; i < side; i++) put(&m, emit_with(e, OP_ADD, row, i), column, NULL, square[i]);
    emit_end(e, rows);
    emit_end(e, columns);
    emit_end(e, small);
    return module_add(l, e->routine, "transpose_matrix");
}

DType matrix_carrier(DType t) {
    int bytes = dtype_bytes(t);
    return bytes == 1 ? DT_U8 : bytes == 2 ? DT_I16 : bytes == 4 ? DT_F32 : DT_F64;
}

static void call_mover(Lowering *l, Routine *helper, const Mover *m) {
    emit_call(l->e, helper,
              STEPS(m->to, m->to_stride, m->from, m->from_stride, m->rows, m->columns));
}

// Rows that lie a multiple of 512 bytes apart share a few sets of the cache, where a line would not
// stay until it is whole. So those are copied from scratch.
static void transpose_to_result(Lowering *l, const Mover *m) {
    enum { SCRATCH_ELEMENTS = 6144, TILE_ROWS = 64 };
    Emitter *e = l->e;
    int64_t bytes = dtype_bytes(m->dtype);
    Step *fits = emit_with(e, OP_LE, emit_binary(e, OP_MUL, m->rows, m->columns), SCRATCH_ELEMENTS);
    Step *collide = emit_with(
        e, OP_EQ, emit_with(e, OP_AND, m->to_stride, colliding_bytes(TILE_ROWS) / bytes - 1), 0);
    Region region = {NULL, e->body};
    if (!step_is(collide, 0) && stack_room(l) >= SCRATCH_ELEMENTS * bytes) {
        region = emit_if(e, emit_both(e, collide, fits));
        Mover in = *m, out = *m;
        in.to = out.from = emit_stack(e, SCRATCH_ELEMENTS * bytes);
        in.to_stride = out.from_stride = m->columns;
        call_mover(l, matrix_transpose(l, m->dtype, UNCACHED_SOURCE), &in);
        call_mover(l, matrix_copy(l, m->dtype), &out);
        emit_else(e, region);
    }
    call_mover(l, matrix_transpose(l, m->dtype, UNCACHED_BOTH), m);
    emit_end(e, region);
}

// The same as two nests that write, whose source and destination are in the caches.
static bool lower_transposing_write(Lowering *l, const Instr *root) {
    Algebra *a = l->algebra;
    const Instr *inner = root->stays ? nest_inner(root) : NULL;
    const Instr *write = inner ? block_last_writer(inner->blocks[0]) : NULL;
    if (!write || write->kind != IR_WRITE || write->flag || inner->blocks[0]->instrs.count != 2)
        return false;
    const Instr *read = value_def(write->operands.items[1], IR_READ);
    if (!read) return false;
    const Index *to = access_position(a, write), *from = access_position(a, read);
    const Instr *nests[] = {root, inner};
    if (!has_own_strides(a, to, nests, 2, root) || !has_own_strides(a, from, nests, 2, root) ||
        index_inside(nest_extent(inner), root) ||
        !index_is(index_stride(a, to, nest_axis(inner)), 1) ||
        !index_is(index_stride(a, from, nest_axis(root)), 1) ||
        index_stride(a, from, nest_axis(inner)) != nest_extent(root))
        return false;
    for (int i = 0; i < 2; i++) *scalar_of(l, nest_axis(nests[i])) = emit_int(l->e, 0);
    Mover m = {.dtype = matrix_carrier(read->results.items[0]->type.dtype)};
    m.to = element_address(l, write->operands.items[0], write->indices.items);
    m.to_stride = lower_index(l, index_stride(a, to, nest_axis(root)));
    m.from = element_address(l, read->operands.items[0], read->indices.items);
    m.from_stride = m.rows = lower_index(l, nest_extent(root));
    m.columns = lower_index(l, nest_extent(inner));
    call_mover(l, matrix_turn_rows(l, m.dtype, true, nest_extent(root)), &m);
    return true;
}

// Maps that copy a matrix transposed. The first `split` make the result's rows.
typedef struct {
    const Instr *maps[MAX_RANK];
    int count, split;
    const Index *to_stride, *from_stride, *rows, *columns;
} Transposition;

static bool splits_as_matrix(Algebra *a, Transposition *m, const Index *to, const Index *from) {
    const Instr *const *across = m->maps + m->split;
    const Index *ones[] = {joint_stride(a, to, across, m->count - m->split),
                           joint_stride(a, from, m->maps, m->split)};
    m->to_stride = joint_stride(a, to, m->maps, m->split);
    m->from_stride = joint_stride(a, from, across, m->count - m->split);
    return ones[0] && index_is(ones[0], 1) && ones[1] && index_is(ones[1], 1) && m->to_stride &&
           m->from_stride && !index_inside(m->from_stride, m->maps[0]);
}

static bool is_narrow(const Index *side) {
    return index_is_const(side) && side->constant < MOVED_SQUARE;
}

// Dense rows need no whole squares, so they may be of any length.
static void move_matrix(Lowering *l, const Transposition *x, const Mover *m, bool is_scratch) {
    if (x->from_stride == x->rows && (is_scratch || is_narrow(x->rows)))
        call_mover(l, matrix_turn_rows(l, m->dtype, true, x->rows), m);
    else if (x->to_stride == x->columns && (x->from_stride == x->rows || is_narrow(x->columns)))
        call_mover(l, matrix_turn_rows(l, m->dtype, false, x->columns), m);
    else if (is_scratch)
        call_mover(l, matrix_transpose(l, m->dtype, UNCACHED_SOURCE), m);
    else
        transpose_to_result(l, m);
}

bool lower_transpose(Lowering *l, const Instr *root) {
    Algebra *a = l->algebra;
    if (!root->results.count) return lower_transposing_write(l, root);
    Transposition x = {.split = 1};
    const Index *axes[MAX_RANK];
    for (const Instr *nest = root; nest && nest->stays && nest_is(nest, COMBINE_STACK);
         nest = nest_inner(nest)) {
        axes[x.count] = index_var(a, nest_axis(nest));
        x.maps[x.count++] = nest;
    }
    const Instr *read =
        x.count > 1 ? value_def(x.maps[x.count - 1]->blocks[0]->yields.items[0], IR_READ) : NULL;
    if (!read || index_uses_results(access_position(a, read), root)) return false;
    const Value *result = root->results.items[0];
    const Index *to = place_position(l, place_of(l, result), result->type, axes);
    while (!splits_as_matrix(a, &x, to, access_position(a, read)))
        if (++x.split == x.count) return false;
    x.rows = nests_extent(a, x.maps, x.split);
    x.columns = nests_extent(a, x.maps + x.split, x.count - x.split);
    for (int i = 0; i < x.count; i++) *scalar_of(l, nest_axis(x.maps[i])) = emit_int(l->e, 0);
    Mover m = {.dtype = matrix_carrier(result->type.dtype)};
    m.to = element_address(l, result, axes);
    m.to_stride = lower_index(l, x.to_stride);
    m.from = element_address(l, read->operands.items[0], read->indices.items);
    m.from_stride = lower_index(l, x.from_stride);
    m.rows = lower_index(l, x.rows);
    m.columns = lower_index(l, x.columns);
    move_matrix(l, &x, &m, !tensor_destination(result));
    return true;
}

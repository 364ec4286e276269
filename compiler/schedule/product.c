// A contraction of two matrices, blocked for the registers and the caches.
//
// For each slab of K, a block of the left operand is packed to stay in L2, and one narrow panel of
// the right operand at a time to stay in L1. A tile of the result lives in registers while it
// sweeps the slab. Sizes and strides are parameters, so all products of one kind share these
// routines, and every element sums its terms in the same order wherever its tile lies.
#include "schedule/matrix.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "schedule/accumulate.h"

enum { MOST_TILE_ROWS = 12, CACHE_LINE = 64 };

typedef struct {
    Lowering *l;
    Contraction found;
    DType dtype;
    Combine how;
    bool transposed[2];          // Whether K runs across the left operand, and along the right one.
    bool has_windows;            // See contraction_reads_windows.
    int tile_rows, tile_columns; // In registers.
    int64_t slab, block_rows, block_stride;
} Product;

// A few rows fewer cost less than a last tile that is mostly padding.
static int rows_in_tile(const Product *p, int most) {
    enum { FEWEST_TILE_ROWS = 8, LONG_SIDE = 200 };
    const Index *m = nests_extent(p->l->algebra, p->found.maps, p->found.m_count);
    if (!index_is_const(m) || m->constant >= LONG_SIDE) return most;
    for (int rows = most; rows >= FEWEST_TILE_ROWS; rows--)
        if (m->constant % rows == 0) return rows;
    return most;
}

static void choose_blocks(Product *p) {
    const Machine *machine = p->l->planner.machine;
    int64_t bytes = dtype_bytes(p->dtype);
    p->tile_rows =
        rows_in_tile(p, machine->vector_registers >= 32 ? MOST_TILE_ROWS : MOST_TILE_ROWS / 2);
    p->tile_columns = 2 * machine->vector_bytes / (int)bytes;
    p->slab = machine->l1_bytes / 2 / (p->tile_columns * bytes);
    if (p->slab * bytes > 1024) p->slab = 1024 / bytes;
    // An odd number of lines apart, a tile's rows fall into different cache sets.
    p->block_stride = ((p->slab * bytes + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE / bytes;
    int64_t rows = machine->l2_bytes * 2 / 3 / (p->block_stride * bytes);
    p->block_rows = (rows > 324 ? 324 : rows) / p->tile_rows * p->tile_rows;
}

// Parameters: the packed left rows, the panel, the tile and its stride, the slab's length, and
// whether the tile already holds earlier slabs.
static Routine *tile_helper(const Product *p) {
    Emitter helper = emit_begin(p->l->c, ROUTINE_HELPER), *e = &helper;
    DType t = p->dtype;
    Step *left = emit_param(e, DT_PTR), *panel = emit_param(e, DT_PTR),
         *tile = emit_param(e, DT_PTR);
    Step *stride = emit_param(e, DT_I64), *length = emit_param(e, DT_I64),
         *continues = emit_param(e, DT_BOOL);
    Accumulator rows[MOST_TILE_ROWS];
    Step *addresses[MOST_TILE_ROWS];
    for (int i = 0; i < p->tile_rows; i++) {
        rows[i] = accumulator_begin(e, p->how, t, DT_I64, p->tile_columns);
        addresses[i] = emit_offset(e, tile, emit_with(e, OP_MUL, stride, i), t);
        for (int bytes = 0; bytes < p->tile_columns * dtype_bytes(t); bytes += CACHE_LINE)
            emit_prefetch(e, emit_offset(e, addresses[i], emit_int(e, bytes), DT_U8), 1);
    }
    Region k = emit_count(e, length);
    Step *right =
        emit_load(e, t, p->tile_columns,
                  emit_offset(e, panel, emit_with(e, OP_MUL, k.step, p->tile_columns), t), NULL);
    for (int i = 0; i < p->tile_rows; i++) {
        Step *address = emit_offset(e, left, emit_with(e, OP_ADD, k.step, i * p->block_stride), t);
        accumulator_add_term(e, rows[i], &p->found, emit_load(e, t, 1, address, NULL), right);
    }
    emit_end(e, k);
    Region earlier = emit_if(e, continues);
    for (int i = 0; i < p->tile_rows; i++)
        accumulator_add(e, rows[i], emit_load(e, t, p->tile_columns, addresses[i], NULL), NULL,
                        NULL, NULL);
    emit_end(e, earlier);
    for (int i = 0; i < p->tile_rows; i++)
        emit_store(e, addresses[i], NULL, emit_get(e, rows[i].value));
    return module_add(p->l, e->routine, "product_tile");
}

// A matrix, as a pointer and a row stride.
typedef struct {
    Step *address, *stride;
} Matrix;

// The routine for a whole product, while it is being built.
typedef struct {
    const Product *p;
    Emitter *e;
    Matrix operands[2], result, block, panel, edge;
    Step *m, *n, *k;
    Step *k_offsets, *run_length; // Of windows, whose `stride` lies between their runs.
    Step *slab_start, *slab_length;
} Blocking;

static Step *at(const Blocking *b, Matrix matrix, Step *row, Step *column) {
    return matrix_element(b->e, matrix.address, matrix.stride, row, column, b->p->dtype);
}

// The rest of `total` from `start` on, but no more than `most`.
static Step *extent_from(Emitter *e, Step *start, Step *total, int64_t most) {
    return emit_with(e, OP_MIN, emit_binary(e, OP_SUB, total, start), most);
}

static void move(const Blocking *b, Routine *helper, Matrix to, Matrix from, Step *rows,
                 Step *columns) {
    emit_call(b->e, helper, STEPS(to.address, to.stride, from.address, from.stride, rows, columns));
}

// Padding is zeroed, because stray subnormal numbers in it would be slow.
static void clear(const Blocking *b, Step *address, Step *start, Step *end) {
    Emitter *e = b->e;
    int lanes = b->p->tile_columns / 2;
    Region each = emit_for(e, start, end, lanes);
    emit_store(e, emit_offset(e, address, each.step, b->p->dtype), NULL,
               emit_splat(e, emit_number(e, b->p->dtype, 0), lanes));
    emit_end(e, each);
}

static void pack_block(const Blocking *b, Step *first_row, Step *rows) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *padded = emit_binary(e, OP_ADD, rows,
                               emit_with(e, OP_MOD, emit_with(e, OP_MUL, rows, -1), p->tile_rows));
    clear(b, b->block.address, emit_with(e, OP_MUL, rows, p->block_stride),
          emit_with(e, OP_MUL, padded, p->block_stride));
    Matrix from = b->operands[0];
    from.address = p->transposed[0] ? at(b, from, b->slab_start, first_row)
                                    : at(b, from, first_row, b->slab_start);
    Routine *helper =
        p->transposed[0] ? matrix_transpose(p->l, p->dtype) : matrix_copy(p->l, p->dtype);
    move(b, helper, b->block, from, rows, b->slab_length);
}

static void pack_panel(const Blocking *b, Step *first_column, Step *columns) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Matrix from = b->operands[1];
    from.address = p->transposed[1] ? at(b, from, first_column, b->slab_start)
                                    : at(b, from, b->slab_start, first_column);
    Step *zero = emit_int(e, 0);
    Region is_edge = emit_if(e, emit_with(e, OP_LT, columns, p->tile_columns));
    clear(b, b->panel.address, zero, emit_with(e, OP_MUL, b->slab_length, p->tile_columns));
    if (!p->transposed[1]) {
        move(b, matrix_copy(p->l, p->dtype), b->panel, from, b->slab_length, columns);
        emit_else(e, is_edge);
        Region k = emit_count(e, b->slab_length);
        emit_store(e, at(b, b->panel, k.step, zero), NULL,
                   emit_load(e, p->dtype, p->tile_columns, at(b, from, k.step, zero), NULL));
    }
    emit_end(e, is_edge);
    if (p->transposed[1])
        move(b, matrix_transpose(p->l, p->dtype), b->panel, from, b->slab_length, columns);
}

// Loads each run's part of the panel under a mask. The first run also clears the rest.
static void pack_windows(const Blocking *b, Step *first_column, Step *columns) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *zero = emit_int(e, 0), *lane = emit_iota(e, DT_I32, p->tile_columns);
    Step *first_run = emit_binary(e, OP_FLOORDIV, first_column, b->run_length);
    Step *offsets = emit_offset(e, b->k_offsets, b->slab_start, DT_I64);
    Region run = emit_for(e, first_run, emit_int(e, INT64_MAX), 1);
    Step *start =
        emit_binary(e, OP_SUB, emit_binary(e, OP_MUL, run.step, b->run_length), first_column);
    emit_break_if(e, emit_binary(e, OP_LE, columns, start));
    Step *end = emit_binary(e, OP_MIN, emit_binary(e, OP_ADD, start, b->run_length), columns);
    Step *mask = emit_binary(e, OP_LE, emit_cast(e, emit_with(e, OP_MAX, start, 0), DT_I32), lane);
    mask = emit_both(e, mask, emit_first_lanes(e, end, p->tile_columns));
    Step *source = at(b, b->operands[1], run.step, emit_binary(e, OP_SUB, zero, start));
    Region is_first = emit_if(e, emit_binary(e, OP_EQ, run.step, first_run));
    for (int side = 0; side < 2; side++) {
        if (side) emit_else(e, is_first);
        Region k = emit_count(e, b->slab_length);
        Step *offset = emit_load(e, DT_I64, 1, emit_offset(e, offsets, k.step, DT_I64), NULL);
        Step *row =
            emit_load(e, p->dtype, p->tile_columns, emit_offset(e, source, offset, p->dtype), mask);
        Step *to = at(b, b->panel, k.step, zero);
        if (side)
            row = emit_select(e, mask, row, emit_load(e, p->dtype, p->tile_columns, to, NULL));
        emit_store(e, to, NULL, row);
        emit_end(e, k);
    }
    emit_end(e, run);
}

// Each tile asks for its share of the next panel, so that memory delivers it meanwhile.
static void prefetch_panel(const Blocking *b, Step *first_column, Step *tile_number, Step *share) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *next = emit_with(e, OP_ADD, first_column, p->tile_columns);
    Step *start = emit_binary(e, OP_MUL, tile_number, share);
    Step *end = emit_binary(e, OP_MIN, emit_binary(e, OP_ADD, start, share), b->slab_length);
    Step *window = NULL;
    if (p->has_windows) {
        Step *last = emit_with(e, OP_ADD, next, p->tile_columns - 1);
        Step *run = emit_binary(e, OP_FLOORDIV, last, b->run_length);
        window = at(b, b->operands[1], run,
                    emit_binary(e, OP_SUB, last, emit_binary(e, OP_MUL, run, b->run_length)));
    }
    Region each = emit_for(e, start, end, 1);
    int64_t line = CACHE_LINE / dtype_bytes(p->dtype);
    if (window) {
        Step *offset =
            emit_offset(e, b->k_offsets, emit_binary(e, OP_ADD, b->slab_start, each.step), DT_I64);
        Step *last = emit_offset(e, window, emit_load(e, DT_I64, 1, offset, NULL), p->dtype);
        for (int64_t back = 0; back < p->tile_columns; back += line)
            emit_prefetch(e, emit_offset(e, last, emit_int(e, -back), p->dtype), 2);
    }
    for (int64_t offset = 0; !window && offset < p->tile_columns; offset += line) {
        Step *row = emit_binary(e, OP_ADD, b->slab_start, each.step),
             *column = emit_with(e, OP_ADD, next, offset);
        if (p->transposed[1]) {
            // The same number of lines, but now they lie along K.
            row = emit_binary(e, OP_ADD, next, emit_with(e, OP_AND, each.step, line - 1));
            row = emit_with(e, OP_ADD, row, offset);
            column = emit_binary(e, OP_ADD, b->slab_start, emit_with(e, OP_AND, each.step, -line));
        }
        emit_prefetch(e, at(b, b->operands[1], row, column), 2);
    }
    emit_end(e, each);
}

// A tile that reaches over the result's edge goes through scratch.
static void run_tile(const Blocking *b, Step *left, Matrix tile, Step *rows, Step *columns) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Routine *helper = tile_helper(p), *copy = matrix_copy(p->l, p->dtype);
    Step *continues = emit_with(e, OP_NE, b->slab_start, 0);
    Step *has_all_rows = emit_with(e, OP_EQ, rows, p->tile_rows);
    Region is_whole =
        emit_if(e, emit_both(e, has_all_rows, emit_with(e, OP_EQ, columns, p->tile_columns)));
    emit_call(e, helper,
              STEPS(left, b->panel.address, tile.address, tile.stride, b->slab_length, continues));
    emit_else(e, is_whole);
    Region earlier = emit_if(e, continues);
    move(b, copy, b->edge, tile, rows, columns);
    emit_end(e, earlier);
    emit_call(
        e, helper,
        STEPS(left, b->panel.address, b->edge.address, b->edge.stride, b->slab_length, continues));
    move(b, copy, tile, b->edge, rows, columns);
    emit_end(e, is_whole);
}

static void run_block(const Blocking *b, Step *first_row, Step *rows) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *zero = emit_int(e, 0);
    Step *tiles =
        emit_with(e, OP_FLOORDIV, emit_with(e, OP_ADD, rows, p->tile_rows - 1), p->tile_rows);
    Step *share = emit_with(e, OP_ADD, emit_binary(e, OP_FLOORDIV, b->slab_length, tiles), 1);
    pack_block(b, first_row, rows);
    Region column = emit_for(e, zero, b->n, p->tile_columns);
    Step *columns = extent_from(e, column.step, b->n, p->tile_columns);
    (p->has_windows ? pack_windows : pack_panel)(b, column.step, columns);
    Region number = emit_count(e, tiles);
    Step *row = emit_with(e, OP_MUL, number.step, p->tile_rows);
    prefetch_panel(b, column.step, number.step, share);
    Matrix tile = {at(b, b->result, emit_binary(e, OP_ADD, first_row, row), column.step),
                   b->result.stride};
    run_tile(b, at(b, b->block, row, zero), tile, extent_from(e, row, rows, p->tile_rows), columns);
    emit_end(e, number);
    emit_end(e, column);
}

static Matrix matrix_param(Emitter *e) {
    Step *address = emit_param(e, DT_PTR);
    return (Matrix){address, emit_param(e, DT_I64)};
}

// Parameters: the left and right operands and the result, each with its stride; then scratch for a
// block; then M, N and K; and for windows, where each term starts and the length of a run.
static Routine *product_helper(const Product *p) {
    Emitter helper = emit_begin(p->l->c, ROUTINE_HELPER), *e = &helper;
    Blocking b = {.p = p, .e = e};
    for (int side = 0; side < 2; side++) b.operands[side] = matrix_param(e);
    b.result = matrix_param(e);
    b.block = (Matrix){emit_param(e, DT_PTR), emit_int(e, p->block_stride)};
    b.m = emit_param(e, DT_I64);
    b.n = emit_param(e, DT_I64);
    b.k = emit_param(e, DT_I64);
    if (p->has_windows) {
        b.k_offsets = emit_param(e, DT_PTR);
        b.run_length = emit_param(e, DT_I64);
    }
    int64_t row_bytes = (int64_t)p->tile_columns * dtype_bytes(p->dtype);
    Step *zero = emit_int(e, 0), *width = emit_int(e, p->tile_columns);
    b.panel = (Matrix){emit_stack(e, p->slab * row_bytes), width};
    b.edge = (Matrix){emit_stack(e, p->tile_rows * row_bytes), width};
    clear(&b, b.edge.address, zero, emit_int(e, (int64_t)p->tile_rows * p->tile_columns));

    // With no terms at all, one empty slab still sets the result.
    Region row = emit_for(e, zero, b.m, p->block_rows);
    Region slab = emit_for(e, zero, emit_with(e, OP_MAX, b.k, 1), p->slab);
    b.slab_start = slab.step;
    b.slab_length = extent_from(e, slab.step, b.k, p->slab);
    run_block(&b, row.step, extent_from(e, row.step, b.m, p->block_rows));
    emit_end(e, slab);
    emit_end(e, row);
    return module_add(p->l, e->routine, "product");
}

static Step *group_extent(Lowering *l, const Instr *const *nests, int count) {
    return lower_index(l, nests_extent(l->algebra, nests, count));
}

// A table of how far each step of K lies from the first.
static Step *list_offsets(const Product *p, Step *count) {
    Lowering *l = p->l;
    Emitter *e = l->e;
    const Contraction *found = &p->found;
    const Index *position = access_position(l->algebra, found->right->def);
    Step *table =
        lower_allocation(l, found->maps[0], emit_with(e, OP_MUL, count, dtype_bytes(DT_I64)));
    Step *offset = emit_int(e, 0), *number = offset;
    Region outside = {NULL, e->body};
    for (int i = 0; i < found->sum_count; i++) {
        Step *extent = lower_index(l, nest_extent(found->sums[i]));
        Step *stride =
            lower_index(l, index_stride(l->algebra, position, nest_axis(found->sums[i])));
        Step *step = emit_count(e, extent).step;
        offset = emit_binary(e, OP_ADD, offset, emit_binary(e, OP_MUL, step, stride));
        number = emit_binary(e, OP_ADD, emit_binary(e, OP_MUL, number, extent), step);
    }
    emit_store(e, emit_offset(e, table, number, DT_I64), NULL, offset);
    emit_end(e, outside);
    return table;
}

static void call_product(Product *p, const MatrixStrides *strides, const Index *const *axes,
                         const Index *result_stride) {
    Lowering *l = p->l;
    const Contraction *found = &p->found;
    for (int i = 0; i < found->map_count; i++)
        *scalar_of(l, nest_axis(found->maps[i])) = emit_int(l->e, 0);
    for (int i = 0; i < found->sum_count; i++)
        *scalar_of(l, nest_axis(found->sums[i])) = emit_int(l->e, 0);
    Step *operands[12];
    int count = 0;
    for (int side = 0; side < 2; side++) {
        const Instr *read = (side ? found->right : found->left)->def;
        bool rows_are_own = side ? !index_is(strides[side].own, 1) : index_is(strides[side].k, 1);
        p->transposed[side] = rows_are_own == side;
        operands[count++] = element_address(l, read->operands.items[0], read->indices.items);
        operands[count++] = lower_index(l, rows_are_own ? strides[side].own : strides[side].k);
    }
    operands[count++] = element_address(l, found->maps[0]->results.items[0], axes);
    operands[count++] = lower_index(l, result_stride);
    Step *m = group_extent(l, found->maps, found->m_count);
    Step *rows = emit_with(l->e, OP_MIN, emit_with(l->e, OP_ADD, m, p->tile_rows), p->block_rows);
    Step *block = lower_allocation(
        l, found->maps[0], emit_with(l->e, OP_MUL, rows, p->block_stride * dtype_bytes(p->dtype)));
    operands[count++] = block;
    operands[count++] = m;
    operands[count++] =
        group_extent(l, found->maps + found->m_count, found->map_count - found->m_count);
    Step *k = operands[count++] = group_extent(l, found->sums, found->sum_count);
    Step *offsets = p->has_windows ? list_offsets(p, k) : NULL;
    if (offsets) {
        operands[count++] = offsets;
        operands[count++] = lower_index(l, nest_extent(found->maps[found->map_count - 1]));
    }
    emit_call(l->e, product_helper(p), operands, count);
    lower_free(l, block);
    if (offsets) lower_free(l, offsets);
}

bool lower_product(Lowering *l, const Instr *nest) {
    Algebra *a = l->algebra;
    Product p = {.l = l};
    const Contraction *found = &p.found;
    if (!nest->stays || !contraction_match(l->c, nest, &p.found) || found->element != found->total)
        return false;
    const Instr *const *groups[] = {found->maps, found->maps + found->m_count};
    const int counts[] = {found->m_count, found->map_count - found->m_count};
    MatrixStrides strides[2];
    for (int side = 0; side < 2; side++) {
        const Value *operand = side ? found->right : found->left;
        if (contraction_operand_strides(a, found, operand, groups[side], counts[side],
                                        &strides[side]))
            continue;
        strides[side].own = index_const(a, 1);
        p.has_windows = side && contraction_reads_windows(a, found, groups[side], counts[side],
                                                          &strides[side].k);
        if (!p.has_windows) return false;
    }
    const Index *axes[MAX_RANK];
    for (int i = 0; i < found->map_count; i++) axes[i] = index_var(a, nest_axis(found->maps[i]));
    const Value *result = nest->results.items[0];
    const Index *position = place_position(l, place_of(l, result), result->type, axes);
    const Index *row_stride = joint_stride(a, position, groups[0], counts[0]);
    const Index *column_stride = joint_stride(a, position, groups[1], counts[1]);
    if (!row_stride || !column_stride || !index_is(column_stride, 1)) return false;
    p.dtype = result->type.dtype;
    p.how = found->sums[0]->combines.items[0];
    choose_blocks(&p);
    call_product(&p, strides, axes, row_stride);
    return true;
}

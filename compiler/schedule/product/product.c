// Chooses how a product reads its operands, and calls the routine of blocks.c.
#include "schedule/product/product.h"

#include "ir/convolution.h"
#include "ir/nest.h"

static Step *extent_of(Lowering *l, Axes axes) {
    return lower_index(l, nests_extent(l->algebra, axes.nests, axes.count));
}

// Fills a table with how far each step of the axes lies from the first.
static void list_offsets(const Product *p, Axes axes, Step *table) {
    Lowering *l = p->l;
    Emitter *e = l->e;
    const Index *position = access_position(l->algebra, p->found.right->def);
    Step *offset = emit_int(e, 0), *number = offset;
    Region outside = {NULL, e->body};
    for (int i = 0; i < axes.count; i++) {
        Step *extent = lower_index(l, nest_extent(axes.nests[i]));
        Step *stride = lower_index(l, index_stride(l->algebra, position, nest_axis(axes.nests[i])));
        Step *step = emit_count(e, extent).step;
        offset = emit_binary(e, OP_ADD, offset, emit_binary(e, OP_MUL, step, stride));
        number = emit_binary(e, OP_ADD, emit_binary(e, OP_MUL, number, extent), step);
    }
    emit_store(e, emit_offset(e, table, number, DT_I64), NULL, offset);
    emit_end(e, outside);
}

static void call_product(const Product *p, const Axes groups[3], Matrix left, Matrix result) {
    Lowering *l = p->l;
    Emitter *e = l->e;
    const Instr *read = p->found.right->def;
    Axes along = groups[1 + p->runs.follow_k], across = groups[2 - p->runs.follow_k];
    Axes runs = {along.nests, along.count - p->runs.axes},
         run = {along.nests + runs.count, p->runs.axes};
    Step *m = extent_of(l, groups[0]), *n = extent_of(l, groups[1]), *k = extent_of(l, groups[2]);
    int64_t bytes = dtype_bytes(p->dtype);
    Step *rows = emit_with(e, OP_ADD, emit_with(e, OP_MIN, k, longest_slab(p)), 2 * WIDEST_SQUARE);
    Step *width = emit_int(e, panel_width(p));
    Step *columns =
        emit_with(e, OP_MIN, emit_binary(e, OP_MUL, divide_up(e, n, width), width), group_width(p));
    Step *sizes[] = {emit_binary(e, OP_MUL, rows, emit_with(e, OP_MUL, columns, bytes)),
                     p->transposes_left
                         ? emit_with(e, OP_MUL, block_rows(p, e, m, n), block_stride(p) * bytes)
                         : emit_int(e, 0),
                     emit_with(e, OP_MUL, extent_of(l, runs), dtype_bytes(DT_I64)),
                     emit_with(e, OP_MUL, extent_of(l, across), dtype_bytes(DT_I64))};
    Step *total = emit_int(e, 0), *parts[COUNT_OF(sizes)];
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        parts[i] = total;
        total = emit_binary(e, OP_ADD, total, sizes[i]);
    }
    Step *scratch = lower_allocation(l, p->found.maps[0], total);
    for (int i = 0; i < COUNT_OF(sizes); i++) parts[i] = emit_offset(e, scratch, parts[i], DT_U8);
    list_offsets(p, runs, parts[2]);
    list_offsets(p, across, parts[3]);
    const Index *diagonal = p->found.maps[0]->whole.diagonal;
    Step *right = element_address(l, read->operands.items[0], read->indices.items);
    emit_call(e, product_helper(p),
              STEPS(left.address, left.stride, result.address, result.stride, right, parts[2],
                    extent_of(l, run), parts[3], parts[0], parts[1], m, n, k,
                    diagonal ? lower_index(l, diagonal) : emit_int(e, 0)));
    lower_free(l, scratch);
}

// The last axes of K that are short, but for the first, are taken to be a convolution's window.
static int64_t window_steps(const Contraction *found) {
    enum { WIDEST_WINDOW = 7 };
    int64_t steps = 1;
    for (int i = found->sum_count - 1; i > 0; i--) {
        const Index *extent = nest_extent(found->sums[i]);
        if (!index_is_const(extent) || extent->constant < 1 || extent->constant > WIDEST_WINDOW)
            break;
        steps *= extent->constant;
    }
    return steps;
}

// Whether the kernel has just made the right operand, which is then in the cache.
static bool is_tiles_own(const Contraction *found) {
    return instr_contains(outermost_nest(found->maps[0]),
                          found->right->def->operands.items[0]->block);
}

// Whether few rows meet a right operand that outgrows the cache.
static bool has_few_rows(const Lowering *l, const Contraction *found) {
    enum { FEW_ROWS = 16, FEW_FOR_MAIN_MEMORY = 64 };
    const Value *right = found->right->def->operands.items[0];
    double caches = type_elements(right->type) * dtype_bytes(right->type.dtype) /
                    (double)l->planner.machine->l2_bytes;
    return !is_tiles_own(found) && caches > 2 &&
           found->maps[0]->whole.rows <= (caches > 32 ? FEW_FOR_MAIN_MEMORY : FEW_ROWS);
}

static const Index *right_row_stride(const Product *p) {
    Algebra *a = p->l->algebra;
    return index_stride(a, access_position(a, p->found.right->def), nest_axis(p->found.sums[0]));
}

// Rows that lie whole pages apart fall into a few sets of the cache, where a slab has no room.
static bool rows_collide(const Product *p) {
    return p->runs.is_whole && !p->runs.follow_k && p->window == 1 &&
           index_is_multiple(p->l->algebra, right_row_stride(p),
                             CACHE_PERIOD / dtype_bytes(p->dtype));
}

// Few rows use a panel too seldom, unless it might not stay in the cache where it lies.
static bool repays_packing(const Product *p) {
    enum { FEW_ROWS = 32, FEW_COLLIDING = 16 };
    double rows = p->found.maps[0]->whole.rows;
    if (p->found.n < 2 * p->lanes) return true; // No panel may be whole.
    if (index_is_known(right_row_stride(p)) && !rows_collide(p)) return rows > FEW_ROWS;
    // Only a panel of wide vectors covers sets enough.
    return rows > FEW_COLLIDING || p->l->planner.machine->vector_bytes < CACHE_LINE;
}

static bool may_be_within(const Index *x, int64_t most) {
    return !index_is_known(x) || index_estimate(x) <= (double)most;
}

// Whether memory may have to deliver short rows of the left operand, which meet few columns.
static bool streams_short_rows(const Product *p, MatrixStrides left, Axes columns) {
    Algebra *a = p->l->algebra;
    const Value *tensor = p->found.left->def->operands.items[0];
    return index_is(left.k, 1) && left.own == nests_extent(a, p->found.sums, p->found.sum_count) &&
           may_be_within(left.own, SHORT_ROW_BYTES / dtype_bytes(p->dtype)) &&
           may_be_within(nests_extent(a, columns.nests, columns.count), FEW_COLUMNS) &&
           comes_from_memory(p->l, p->found.maps[0], tensor);
}

static void choose_left_step(Product *p, const Index *stride) {
    enum { LONGEST_STEP_BYTES = 256 };
    bool is_short = index_is_const(stride) && stride->constant > 0 && !p->odd_columns &&
                    stride->constant <= LONGEST_STEP_BYTES / dtype_bytes(p->dtype);
    p->left_step = is_short ? stride->constant : 1;
    p->transposes_left = !is_short && !index_is(stride, 1);
}

static void call_stream(Product *p, const Axes groups[3], MatrixStrides left, Matrix result) {
    Lowering *l = p->l;
    choose_register_tile(p);
    const Instr *reads[] = {p->found.left->def, p->found.right->def};
    Step *operands[2], *m = extent_of(l, groups[0]), *n = extent_of(l, groups[1]);
    for (int side = 0; side < 2; side++)
        operands[side] =
            element_address(l, reads[side]->operands.items[0], reads[side]->indices.items);
    Step *scratch = lower_allocation(l, p->found.maps[0], stream_scratch_bytes(p, l->e, m, n));
    emit_call(l->e, stream_helper(p),
              STEPS(operands[0], lower_index(l, left.own), result.address, result.stride,
                    operands[1], lower_index(l, right_row_stride(p)), scratch,
                    lower_index(l, left.k), m, n, extent_of(l, groups[2])));
    lower_free(l, scratch);
}

bool product_begin(Lowering *l, const Contraction *found, Matrix *tile) {
    Algebra *a = l->algebra;
    const Index *axes[MAX_RANK];
    for (int i = 0; i < found->map_count; i++) axes[i] = index_var(a, nest_axis(found->maps[i]));
    const Value *result = found->maps[0]->results.items[0];
    const Index *position = place_position(l, place_of(l, result), result->type, axes);
    const Index *row_stride = joint_stride(a, position, found->maps, found->m_count);
    const Index *column_stride =
        joint_stride(a, position, found->maps + found->m_count, found->map_count - found->m_count);
    if (!row_stride || !column_stride || !index_is(column_stride, 1)) return false;
    for (int i = 0; i < found->map_count; i++)
        *scalar_of(l, nest_axis(found->maps[i])) = emit_int(l->e, 0);
    for (int i = 0; i < found->sum_count; i++)
        *scalar_of(l, nest_axis(found->sums[i])) = emit_int(l->e, 0);
    tile->address = element_address(l, result, axes);
    tile->stride = lower_index(l, row_stride);
    return true;
}

// A few columns are quicker to pack in half of the widest vector.
static int product_lanes(const Lowering *l, Axes columns, DType t) {
    int bytes = l->planner.machine->vector_bytes, lanes = bytes / dtype_bytes(t);
    const Index *count = nests_extent(l->algebra, columns.nests, columns.count);
    bool are_few = bytes == CACHE_LINE && index_is_const(count) && 2 * count->constant <= lanes;
    return are_few ? lanes / 2 : lanes;
}

// A few rows would spend most of their time packing a few columns.
static void read_few_columns_directly(Product *p, Axes columns) {
    enum { FEW_ROWS = 32, NARROWEST_MASKED = 32 };
    const Index *count = nests_extent(p->l->algebra, columns.nests, columns.count);
    if (!index_is_const(count) || count->constant < 1 || count->constant > p->lanes ||
        p->l->planner.machine->vector_bytes < NARROWEST_MASKED || dtype_bytes(p->dtype) < 4 ||
        p->found.maps[0]->whole.rows > FEW_ROWS || !runs_are_rows(&p->runs) ||
        p->has_loose_vectors || p->odd_columns)
        return;
    p->is_direct = true;
    p->masked_columns = count->constant < p->lanes ? (int)count->constant : 0;
}

bool lower_product(Lowering *l, const Instr *nest) {
    Algebra *a = l->algebra;
    Product p = {.l = l};
    const Contraction *found = &p.found;
    if (!nest->stays || !contraction_match(l->c, nest, &p.found) || found->element != found->total)
        return false;
    const Axes groups[] = {{found->maps, found->m_count},
                           {found->maps + found->m_count, found->map_count - found->m_count},
                           {found->sums, found->sum_count}};
    MatrixStrides left;
    if (!contraction_operand_strides(a, found, found->left, found->maps, found->m_count, &left) ||
        !contraction_find_runs(a, found, &p.runs))
        return false;
    Matrix tile;
    if (!product_begin(l, found, &tile)) return false;
    p.dtype = found->total->type.dtype;
    p.lanes = product_lanes(l, groups[1], p.dtype);
    if (nest->whole.is_streamed && runs_are_rows(&p.runs)) {
        call_stream(&p, groups, left, tile);
        return true;
    }
    p.window = window_steps(found);
    p.streams_right = p.window == 1 && !p.runs.follow_k && has_few_rows(l, found);
    p.has_loose_vectors = !p.runs.is_whole && runs_hold_vectors(a, found, &p.runs, p.lanes);
    p.is_direct =
        p.has_loose_vectors || ((p.window > 1 || !repays_packing(&p)) && runs_are_rows(&p.runs));
    p.prefetches_right = !is_tiles_own(found) && (p.streams_right || !rows_collide(&p));
    int odd = nest->whole.odd_columns;
    if (2 * odd <= p.lanes) p.odd_columns = odd;
    read_few_columns_directly(&p, groups[1]);
    p.prefetches_left = streams_short_rows(&p, left, groups[1]);
    choose_left_step(&p, left.k);
    choose_register_tile(&p);
    const Instr *read = found->left->def;
    Matrix rows = {element_address(l, read->operands.items[0], read->indices.items), NULL};
    rows.stride = lower_index(l, p.transposes_left ? left.k : left.own);
    call_product(&p, groups, rows, tile);
    return true;
}

// The loops over slabs, panels and tiles.
#include "schedule/product/product.h"

#include "ir/nest.h"

enum { STREAMED_TERMS = 32 };
enum { BAND_ROWS = 48 }; // Whole tiles of every height, and whole lines of the source.

// The routine for a whole product, while it is being built.
typedef struct {
    const Product *p;
    Emitter *e;
    Matrix left, result, edge;
    RunSource right;
    Step *panel, *block; // Scratch. The block is for a transposed left operand.
    Step *panel_offsets; // The packed panel's table.
    Step *odd;           // Room for the odd columns, which `n` does not count.
    Step *m, *n, *k, *slab;
    Step *diagonal;             // As in a WholeProduct, or NULL.
    Step *group;                // See group_width.
    Step *terms, *term_offsets; // The current panel, and its table.
    Step *vector_offsets;       // Where each of its vectors starts, if they are loose.
} Blocking;

// A tile's rows of the left operand take half of the first cache at most, and a panel a quarter of
// the second. That is so for the largest tile, since which one is used depends on the threads.
int64_t longest_slab(const Product *p) {
    const Machine *machine = p->l->planner.machine;
    int64_t bytes = SLAB_BYTES;
    if (p->streams_right) return STREAMED_TERMS;
    while (bytes > SLAB_BYTES / 8 && (2 * bytes * MOST_TILE_ROWS > machine->l1_bytes ||
                                      4 * bytes * MOST_TILE_VECTORS * p->lanes > machine->l2_bytes))
        bytes /= 2;
    return bytes / dtype_bytes(p->dtype);
}

// The terms of the whole product, if they are known and fewer than `limit`.
static int64_t most_terms(const Product *p, int64_t limit) {
    const Index *k = nests_extent(p->l->algebra, p->found.sums, p->found.sum_count);
    return index_is_const(k) && k->constant < limit ? k->constant : limit;
}

// The columns that are packed at once. They take half of the second cache at most. With very few
// terms the stores set the pace, and memory takes those best in long rows.
int64_t group_width(const Product *p) {
    enum { USUAL_COLUMNS = 256, LONG_ROWS = 768, FEW_TERMS = 32 };
    int64_t fitting = p->l->planner.machine->l2_bytes / 2 / SLAB_BYTES;
    int64_t columns = fitting < USUAL_COLUMNS ? fitting : USUAL_COLUMNS;
    if (most_terms(p, INT64_MAX) <= FEW_TERMS) columns = LONG_ROWS;
    int64_t panels = columns / panel_width(p);
    return panel_width(p) * (p->is_direct || !panels ? 1 : panels);
}

// An odd number of lines apart, a tile's rows fall into different cache sets.
int64_t block_stride(const Product *p) {
    int64_t line = CACHE_LINE / dtype_bytes(p->dtype);
    return ((most_terms(p, SLAB_BYTES / dtype_bytes(p->dtype)) + line - 1) / line | 1) * line;
}

Step *block_rows(const Product *p, Emitter *e, Step *m, Step *n) {
    return emit_select(e, emit_with(e, OP_LE, n, group_width(p)),
                       emit_with(e, OP_MIN, m, BAND_ROWS), m);
}

static Step *at(const Blocking *b, Matrix matrix, Step *row, Step *column) {
    return matrix_element(b->e, matrix.address, matrix.stride, row, column, b->p->dtype);
}

Step *extent_from(Emitter *e, Step *start, Step *total, Step *most) {
    return emit_binary(e, OP_MIN, emit_binary(e, OP_SUB, total, start), most);
}

Step *divide_up(Emitter *e, Step *x, Step *y) {
    Step *sum = emit_cast(e, emit_with(e, OP_SUB, emit_binary(e, OP_ADD, x, y), 1), DT_U64);
    return emit_cast(e, emit_binary(e, OP_FLOORDIV, sum, emit_cast(e, y, DT_U64)), DT_I64);
}

// Of the fewest equal parts that are no larger than `most`.
static Step *even_share(Emitter *e, Step *total, int64_t most) {
    return divide_up(e, total, divide_up(e, total, emit_int(e, most)));
}

static void move(const Blocking *b, Routine *helper, Matrix to, Matrix from, Step *rows,
                 Step *columns) {
    emit_call(b->e, helper, STEPS(to.address, to.stride, from.address, from.stride, rows, columns));
}

static Patch patch_at(const Blocking *b, Step *first_term, Step *first_column) {
    Emitter *e = b->e;
    return (Patch){first_term, extent_from(e, first_term, b->k, b->slab), first_column,
                   extent_from(e, first_column, b->n, emit_int(e, panel_width(b->p)))};
}

static int edge_width(const Product *p) { return p->edge_vectors * p->lanes; }

// Only tiles of one vector go side by side.
static Step *takes_narrow_tiles(const Blocking *b, Patch patch) {
    const Product *p = b->p;
    return emit_with(b->e, OP_LE, patch.columns,
                     p->edge_vectors == 1 ? panel_width(p) - p->lanes : edge_width(p));
}

static Step *fills_its_tiles(const Blocking *b, Patch patch) {
    Emitter *e = b->e;
    Step *is_full = emit_with(e, OP_EQ, patch.columns, panel_width(b->p));
    if (!b->p->edge_vectors) return is_full;
    Step *is_even = emit_with(e, OP_EQ, emit_with(e, OP_MOD, patch.columns, edge_width(b->p)), 0);
    return emit_select(e, takes_narrow_tiles(b, patch), is_even, is_full);
}

static void multiply(const Blocking *b, Matrix left, Step *rows, Matrix tile, Patch patch,
                     Step *continues) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *panel = b->terms, *to = tile.address;
    Region is_narrow = {NULL, e->body};
    if (p->edge_vectors) {
        is_narrow = emit_if(e, takes_narrow_tiles(b, patch));
        Region column = emit_for(e, emit_int(e, 0), patch.columns, edge_width(p));
        emit_call(e, tile_helper(p, p->edge_vectors),
                  STEPS(left.address, left.stride, rows,
                        emit_offset(e, panel, column.step, p->dtype), b->term_offsets,
                        b->vector_offsets, emit_offset(e, to, column.step, p->dtype), tile.stride,
                        patch.terms, continues));
        emit_end(e, column);
        emit_else(e, is_narrow);
    }
    emit_call(e, tile_helper(p, p->vectors),
              STEPS(left.address, left.stride, rows, panel, b->term_offsets, b->vector_offsets, to,
                    tile.stride, patch.terms, continues));
    emit_end(e, is_narrow);
}

// A tile that reaches over the result's edge goes through scratch.
static void run_tile(const Blocking *b, Matrix left, Step *row, Patch patch) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Routine *copy = matrix_copy(p->l, p->dtype);
    Step *rows = extent_from(e, row, b->m, emit_int(e, p->rows));
    Step *continues = emit_with(e, OP_NE, patch.first_term, 0);
    Step *is_whole = emit_both(e, emit_with(e, OP_EQ, rows, p->rows), fills_its_tiles(b, patch));
    Matrix home = {at(b, b->result, row, patch.first_column), b->result.stride};
    Region earlier = emit_if(e, emit_both(e, continues, emit_not(e, is_whole)));
    move(b, copy, b->edge, home, rows, patch.columns);
    emit_end(e, earlier);
    Step *address = emit_var_from(e, b->edge.address, 1);
    Region is_home = emit_if(e, is_whole);
    emit_set(e, address, home.address);
    emit_end(e, is_home);
    Matrix tile = {emit_get(e, address), emit_select(e, is_whole, home.stride, b->edge.stride)};
    multiply(b, (Matrix){at(b, left, row, emit_int(e, 0)), left.stride}, rows, tile, patch,
             continues);
    Region is_edge = emit_if(e, emit_not(e, is_whole));
    move(b, copy, home, b->edge, rows, patch.columns);
    emit_end(e, is_edge);
}

static Step *panel_rows(const Blocking *b) {
    return emit_with(b->e, OP_ADD, b->slab, WIDEST_SQUARE);
}

// Where a panel lies in the packed group that starts at `first_column`.
static Step *packed_panel(const Blocking *b, Step *first_column, Step *column) {
    Step *before = emit_binary(b->e, OP_SUB, column, first_column);
    return matrix_element(b->e, b->panel, panel_rows(b), before, emit_int(b->e, 0), b->p->dtype);
}

// For the panel from that column on, or else for a packed one.
static void list_vectors(const Blocking *b, Step *first_column) {
    const Product *p = b->p;
    Emitter *e = b->e;
    for (int v = 0; p->has_loose_vectors && v < p->vectors; v++) {
        Step *offset = emit_int(e, (int64_t)v * p->lanes);
        if (first_column)
            offset = column_offset(p, e, b->right, emit_binary(e, OP_ADD, first_column, offset));
        emit_store_slot(e, b->vector_offsets, v, offset);
    }
}

// A last panel that is not whole is packed in any case, since its vectors would reach too far.
static void find_panel(Blocking *b, Patch patch) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *terms = emit_var_from(e, b->panel, 1), *offsets = emit_var_from(e, b->panel_offsets, 1);
    Region is_whole = emit_if(e, emit_with(e, OP_EQ, patch.columns,
                                           p->masked_columns ? p->masked_columns : panel_width(p)));
    Step *first = p->has_loose_vectors ? emit_int(e, 0) : patch.first_column;
    emit_set(e, terms, emit_offset(e, b->right.address, first, p->dtype));
    list_vectors(b, patch.first_column);
    emit_set(e, offsets, emit_offset(e, b->right.offsets_across, patch.first_term, DT_I64));
    emit_else(e, is_whole);
    pack_panels(p, e, b->panel, panel_rows(b), b->right, patch);
    list_vectors(b, NULL);
    emit_end(e, is_whole);
    b->terms = emit_get(e, terms);
    b->term_offsets = emit_get(e, offsets);
}

// Each tile asks for its share of the same panel in the next group, or in the next thin slab, so
// that memory delivers it meanwhile.
static void prefetch_next(const Blocking *b, Patch patch, Step *first_column, Step *part,
                          Step *parts) {
    Emitter *e = b->e;
    Step *zero = emit_int(e, 0);
    Step *is_in_slab =
        b->p->streams_right
            ? emit_number(e, DT_BOOL, 0)
            : emit_binary(e, OP_LT, emit_binary(e, OP_ADD, first_column, b->group), b->n);
    Step *shift = b->p->streams_right ? zero
                                      : emit_select(e, is_in_slab, b->group,
                                                    emit_binary(e, OP_SUB, zero, first_column));
    Patch next = patch_at(
        b, emit_binary(e, OP_ADD, patch.first_term, emit_select(e, is_in_slab, zero, b->slab)),
        emit_binary(e, OP_ADD, patch.first_column, shift));
    Region has_next =
        emit_if(e, emit_binary(e, OP_LT, zero, emit_binary(e, OP_MIN, next.terms, next.columns)));
    prefetch_patch(b->p, e, b->right, next, part, parts);
    emit_end(e, has_next);
}

static Patch odd_patch(const Blocking *b, Step *first_term) {
    return (Patch){first_term, extent_from(b->e, first_term, b->k, b->slab), b->n,
                   emit_int(b->e, b->p->odd_columns)};
}

static void run_odd_columns(const Blocking *b, Matrix left, Step *row, Step *first_term) {
    Emitter *e = b->e;
    emit_call(e, odd_columns_helper(b->p),
              STEPS(at(b, left, row, emit_int(e, 0)), left.stride,
                    extent_from(e, row, b->m, emit_int(e, b->p->rows)), b->odd,
                    at(b, b->result, row, b->n), b->result.stride, odd_patch(b, first_term).terms,
                    emit_with(e, OP_NE, first_term, 0)));
}

// The rows are short and lie end to end, so a later tile's are one run.
static void prefetch_left(const Blocking *b, Matrix left, Step *row) {
    enum { TILES_AHEAD = 2 };
    Emitter *e = b->e;
    const Product *p = b->p;
    Step *is_short = emit_with(e, OP_LE, left.stride, SHORT_ROW_BYTES / dtype_bytes(p->dtype));
    Region pays = emit_if(e, emit_both(e, is_short, emit_with(e, OP_LE, b->n, FEW_COLUMNS)));
    Step *start =
        at(b, left, emit_with(e, OP_ADD, row, (int64_t)TILES_AHEAD * p->rows), emit_int(e, 0));
    Region line = emit_for(e, emit_int(e, 0), emit_with(e, OP_MUL, left.stride, p->rows),
                           CACHE_LINE / dtype_bytes(p->dtype));
    emit_prefetch(e, emit_offset(e, start, line.step, p->dtype), 1);
    emit_end(e, line);
    emit_end(e, pays);
}

// The first of a group's panels that does not lie wholly below the diagonal, from that row on.
static Step *first_needed(const Blocking *b, Step *first_column, Step *row) {
    Emitter *e = b->e;
    if (!b->diagonal) return first_column;
    Step *column = emit_binary(e, OP_MAX, emit_binary(e, OP_SUB, row, b->diagonal), first_column);
    return emit_binary(e, OP_SUB, column, emit_with(e, OP_MOD, column, panel_width(b->p)));
}

// The slab of the left operand, valid for the tile at `row`. One that must be transposed is so a
// band at a time, while the first group meets it. If no other will, all bands share one place.
static Matrix left_slab(const Blocking *b, Step *first_term, Step *first_column, Step *row) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *zero = emit_int(e, 0);
    if (!p->transposes_left)
        return (Matrix){at(b, b->left, zero, emit_with(e, OP_MUL, first_term, p->left_step)),
                        b->left.stride};
    Step *within = emit_cast(e, emit_with(e, OP_MOD, emit_cast(e, row, DT_U64), BAND_ROWS), DT_I64);
    Step *shift = emit_select(e, emit_with(e, OP_LE, b->n, group_width(p)),
                              emit_binary(e, OP_SUB, within, row), zero);
    Matrix block = {b->block, emit_int(e, block_stride(p))};
    block.address = at(b, block, shift, zero);
    Region is_new = emit_if(e, emit_with(e, OP_EQ, emit_binary(e, OP_OR, within, first_column), 0));
    move(b, matrix_transpose(p->l, p->dtype, UNCACHED_SOURCE),
         (Matrix){at(b, block, row, zero), block.stride},
         (Matrix){at(b, b->left, first_term, row), b->left.stride},
         extent_from(e, row, b->m, emit_int(e, BAND_ROWS)),
         extent_from(e, first_term, b->k, b->slab));
    emit_end(e, is_new);
    return block;
}

// A tile's rows of the left operand stay in the first cache while they meet each panel.
static void run_group(Blocking *b, Step *first_term, Step *first_column) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *end = emit_binary(e, OP_MIN, emit_binary(e, OP_ADD, first_column, b->group), b->n);
    Step *is_last =
        emit_both(e, emit_binary(e, OP_EQ, end, b->n),
                  emit_binary(e, OP_LE, b->k, emit_binary(e, OP_ADD, first_term, b->slab)));
    if (p->is_direct) {
        find_panel(b, patch_at(b, first_term, first_column));
    } else {
        Patch group = patch_at(b, first_term, first_column);
        group.columns = emit_binary(e, OP_SUB, end, first_column);
        pack_panels(p, e, b->panel, panel_rows(b), b->right, group);
    }
    Step *tiles = divide_up(e, b->m, emit_int(e, p->rows));
    Region number = emit_count(e, tiles);
    Step *row = emit_with(e, OP_MUL, number.step, p->rows);
    Matrix left = left_slab(b, first_term, first_column, row);
    if (p->prefetches_left) prefetch_left(b, left, row);
    Step *start = first_needed(b, first_column, row);
    Region column = emit_for(e, start, end, panel_width(p));
    Patch patch = patch_at(b, first_term, column.step);
    if (p->prefetches_right) {
        Region has_next = emit_if(e, emit_not(e, is_last));
        prefetch_next(b, patch, first_column, number.step, tiles);
        emit_end(e, has_next);
    }
    if (!p->is_direct) b->terms = packed_panel(b, first_column, column.step);
    run_tile(b, left, row, patch);
    emit_end(e, column);
    if (p->odd_columns) {
        Region is_last_group = emit_if(e, emit_binary(e, OP_EQ, end, b->n));
        run_odd_columns(b, left, row, first_term);
        emit_end(e, is_last_group);
    }
    emit_end(e, number);
}

static void run_slab(Blocking *b, Step *first_term) {
    const Product *p = b->p;
    Emitter *e = b->e;
    Step *zero = emit_int(e, 0);
    if (p->odd_columns) pack_columns(p, e, b->odd, b->right, odd_patch(b, first_term));
    Region column = emit_strided_for(e, zero, b->n, b->group);
    run_group(b, first_term, column.step);
    emit_end(e, column);
}

Matrix matrix_params(Emitter *e) {
    Step *address = emit_param(e, DT_PTR);
    return (Matrix){address, emit_param(e, DT_I64)};
}

static Step *list_panel_rows(const Blocking *b) {
    Emitter *e = b->e;
    Step *table = emit_stack(e, longest_slab(b->p) * dtype_bytes(DT_I64));
    Region term = emit_count(e, b->slab);
    emit_store(e, emit_offset(e, table, term.step, DT_I64), NULL,
               emit_with(e, OP_MUL, term.step, panel_width(b->p)));
    emit_end(e, term);
    return table;
}

Routine *product_helper(const Product *p) {
    Emitter helper = emit_begin(p->l->c, ROUTINE_HELPER), *e = &helper;
    Blocking b = {.p = p, .e = e};
    b.left = matrix_params(e);
    b.result = matrix_params(e);
    b.right = source_params(e);
    Step **rest[] = {&b.panel, &b.block, &b.m, &b.n, &b.k};
    for (int i = 0; i < COUNT_OF(rest); i++) *rest[i] = emit_param(e, i < 2 ? DT_PTR : DT_I64);
    Step *diagonal = emit_param(e, DT_I64);
    if (p->found.maps[0]->whole.diagonal) {
        b.diagonal = diagonal;
        b.m = emit_with(e, OP_MAX,
                        emit_binary(e, OP_MIN, b.m, emit_binary(e, OP_ADD, diagonal, b.n)), 0);
    }
    if (p->odd_columns) {
        b.n = emit_with(e, OP_SUB, b.n, p->odd_columns);
        b.odd = emit_stack(e, (int64_t)p->odd_columns * SLAB_BYTES);
    }
    int64_t edge_elements = (int64_t)p->rows * panel_width(p);
    b.edge =
        (Matrix){emit_stack(e, edge_elements * dtype_bytes(p->dtype)), emit_int(e, panel_width(p))};
    Region each = emit_for(e, emit_int(e, 0), emit_int(e, edge_elements), p->lanes);
    emit_store(e, emit_offset(e, b.edge.address, each.step, p->dtype), NULL,
               emit_splat(e, emit_number(e, p->dtype, 0), p->lanes));
    emit_end(e, each);

    // With no terms at all, one empty slab still sets the result.
    Step *terms = emit_with(e, OP_MAX, b.k, 1);
    b.slab = even_share(e, terms, longest_slab(p));
    b.slab = emit_with(e, OP_AND, emit_with(e, OP_ADD, b.slab, WIDEST_SQUARE - 1), -WIDEST_SQUARE);
    b.group = even_share(e, emit_with(e, OP_MAX, b.n, 1), group_width(p));
    b.group =
        emit_with(e, OP_MUL, divide_up(e, b.group, emit_int(e, panel_width(p))), panel_width(p));
    b.term_offsets = b.panel_offsets = p->is_direct ? list_panel_rows(&b) : b.panel;
    b.vector_offsets =
        p->has_loose_vectors ? emit_stack(e, p->vectors * (int64_t)sizeof(Scalar)) : b.panel;
    if (b.diagonal) terms = emit_select(e, emit_with(e, OP_EQ, b.m, 0), b.m, terms);
    Region slab = emit_strided_for(e, emit_int(e, 0), terms, b.slab);
    run_slab(&b, slab.step);
    emit_end(e, slab);
    return module_add(p->l, e->routine, "product");
}

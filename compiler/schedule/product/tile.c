#include "schedule/product/product.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "ir/register_tile.h"
#include "schedule/accumulate.h"

#include <math.h>

enum { TERMS_TOGETHER = 4, FEW_REGISTERS = 16 };

static double likely_extent(const Product *p, const Instr *const *nests, int count) {
    enum { AMPLE = 192 };
    const Index *extent = nests_extent(p->l->algebra, nests, count);
    const Index *most = index_upper_bound(p->l->algebra, extent, outermost_nest(nests[0]));
    return most && index_is_const(most) ? fmax((double)most->constant, 1) : AMPLE;
}

void choose_register_tile(Product *p) {
    const Contraction *found = &p->found;
    const Instr *const *columns = found->maps + found->m_count;
    int count = found->map_count - found->m_count;
    double m = likely_extent(p, found->maps, found->m_count);
    double vectors = ceil((likely_extent(p, columns, count) - p->odd_columns) / p->lanes);
    const Index *n = nests_extent(p->l->algebra, columns, count);
    // Columns of open number may leave much over, which tiles of one vector take at half speed.
    int registers = p->l->planner.machine->vector_registers;
    if (!index_is_known(n) && registers <= FEW_REGISTERS) vectors = fmin(vectors, 2);
    // A panel that is never whole would always be packed.
    RegisterTile tile = register_tile_for(found, registers, m, vectors, p->is_direct);
    p->rows = tile.rows;
    p->vectors = tile.vectors;
    bool fills_panels = index_is_const(n) ? fmod(vectors, p->vectors) == 0
                                          : index_is_multiple(p->l->algebra, n, panel_width(p));
    int left_over = (int)fmod(vectors, p->vectors);
    p->edge_vectors = p->vectors == 1 || fills_panels ? 0 : left_over ? left_over : 1;
}

// The helper for one tile, while it is being built.
typedef struct {
    const Product *p;
    Emitter *e;
    int vectors;
    Step *rows[MOST_TILE_ROWS], *panel, *offsets, *vector_offsets, *tile, *stride;
    Step *mask;
    Step *loose[MOST_TILE_VECTORS]; // Where each vector starts, if they are loose.
    Accumulator sums[MOST_TILE_ROWS][MOST_TILE_VECTORS];
} Tile;

static void load_right(const Tile *t, Step *k, int later, Step **right) {
    const Product *p = t->p;
    Emitter *e = t->e;
    Step *ahead = emit_int(e, later), *offset = NULL, *terms;
    if (p->is_direct) {
        Step *entry = emit_offset(e, emit_offset(e, t->offsets, k, DT_I64), ahead, DT_I64);
        offset = emit_load(e, DT_I64, 1, entry, NULL);
        terms = emit_offset(e, t->panel, offset, p->dtype);
    } else {
        terms = matrix_element(e, t->panel, emit_int(e, panel_width(p)), k,
                               emit_with(e, OP_MUL, ahead, panel_width(p)), p->dtype);
    }
    for (int v = 0; v < t->vectors; v++) {
        Step *address = p->has_loose_vectors
                            ? emit_offset(e, t->loose[v], offset, p->dtype)
                            : emit_offset(e, terms, emit_int(e, (int64_t)v * p->lanes), p->dtype);
        right[v] = emit_load(e, p->dtype, p->lanes, address, t->mask);
    }
}

// The term `later` steps after `k`.
static void add_term(const Tile *t, Step *k, int later) {
    const Product *p = t->p;
    Emitter *e = t->e;
    Step *right[MOST_TILE_VECTORS];
    load_right(t, k, later, right);
    Step *left_at = emit_with(e, OP_MUL, k, p->left_step);
    for (int i = 0; i < p->rows; i++) {
        Step *address = emit_offset(e, emit_offset(e, t->rows[i], left_at, p->dtype),
                                    emit_int(e, later * p->left_step), p->dtype);
        Step *own = emit_splat(e, emit_load(e, p->dtype, 1, address, NULL), p->lanes);
        for (int v = 0; v < t->vectors; v++)
            accumulator_add_term(e, t->sums[i][v], &p->found, own, right[v]);
    }
}

static void add_terms(const Tile *t, Step *start, Step *end, int together) {
    Region k = emit_for(t->e, start, end, together);
    for (int later = 0; later < together; later++) add_term(t, k.step, later);
    emit_end(t->e, k);
}

static Step *vector_address(const Tile *t, int row, int vector) {
    return matrix_element(t->e, t->tile, t->stride, emit_int(t->e, row),
                          emit_int(t->e, (int64_t)vector * t->p->lanes), t->p->dtype);
}

static void prefetch_tile(const Tile *t) {
    Emitter *e = t->e;
    DType dtype = t->p->dtype;
    Region row = emit_count(e, emit_int(e, t->p->rows));
    for (int at = 0; at < t->vectors * t->p->lanes; at += CACHE_LINE / dtype_bytes(dtype))
        emit_prefetch(e, matrix_element(e, t->tile, t->stride, row.step, emit_int(e, at), dtype),
                      1);
    emit_end(e, row);
}

static void store_tile(const Tile *t, Step *continues) {
    const Product *p = t->p;
    Emitter *e = t->e;
    Region earlier = emit_if(e, continues);
    for (int i = 0; i < p->rows; i++)
        for (int v = 0; v < t->vectors; v++)
            accumulator_add(e, t->sums[i][v],
                            emit_load(e, p->dtype, p->lanes, vector_address(t, i, v), NULL), NULL,
                            NULL, NULL);
    emit_end(e, earlier);
    for (int i = 0; i < p->rows; i++)
        for (int v = 0; v < t->vectors; v++)
            emit_store(e, vector_address(t, i, v), NULL, emit_get(e, t->sums[i][v].value));
}

// Rows past the last repeat it.
Routine *tile_helper(const Product *p, int vectors) {
    Emitter helper = emit_begin(p->l->c, ROUTINE_HELPER), *e = &helper;
    Step *left = emit_param(e, DT_PTR), *left_stride = emit_param(e, DT_I64);
    Step *last_row = emit_with(e, OP_SUB, emit_param(e, DT_I64), 1);
    Tile t = {.p = p, .e = e, .vectors = vectors};
    Step **addresses[] = {&t.panel, &t.offsets, &t.vector_offsets, &t.tile};
    for (int i = 0; i < COUNT_OF(addresses); i++) *addresses[i] = emit_param(e, DT_PTR);
    t.stride = emit_param(e, DT_I64);
    Step *length = emit_param(e, DT_I64), *continues = emit_param(e, DT_BOOL);
    Step *zero = emit_int(e, 0);
    for (int i = 0; i < p->rows; i++) {
        t.rows[i] =
            matrix_element(e, left, left_stride, emit_with(e, OP_MIN, last_row, i), zero, p->dtype);
        for (int v = 0; v < vectors; v++)
            t.sums[i][v] = accumulator_begin(e, p->found.sums[0]->combines.items[0], p->dtype,
                                             DT_I64, p->lanes);
    }
    for (int v = 0; p->has_loose_vectors && v < vectors; v++)
        t.loose[v] =
            emit_offset(e, t.panel, emit_load_slot(e, t.vector_offsets, v, DT_I64), p->dtype);
    if (p->masked_columns) t.mask = emit_first_lanes(e, emit_int(e, p->masked_columns), p->lanes);
    prefetch_tile(&t);
    Step *middle = emit_with(e, OP_AND, length, -TERMS_TOGETHER);
    add_terms(&t, zero, middle, TERMS_TOGETHER);
    add_terms(&t, middle, length, 1);
    store_tile(&t, continues);
    return module_add(p->l, e->routine, "product_tile");
}

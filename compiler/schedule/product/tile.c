#include "schedule/product/product.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "schedule/accumulate.h"

#include <math.h>

enum { TERMS_TOGETHER = 4 };

// For each term. Two multiply-adds or two loads start in a cycle, and the first take four to
// finish.
static double tile_cycles(int rows, int vectors) {
    return fmax(fmax(rows * vectors, rows + vectors), 8) / 2;
}

static double likely_extent(const Product *p, const Instr *const *nests, int count) {
    enum { AMPLE = 192 };
    const Index *extent = nests_extent(p->l->algebra, nests, count);
    const Index *most = index_upper_bound(p->l->algebra, extent, outermost_nest(nests[0]));
    return most && index_is_const(most) ? fmax((double)most->constant, 1) : AMPLE;
}

// The shape that wastes least on the edges, and of those the one with the fewest rows: rows that
// lie a power of two apart compete for one set of the cache.
void choose_register_tile(Product *p) {
    static const struct {
        int registers, rows, vectors;
        bool is_low; // The cache would not keep up with it, so it is only for so few rows.
    } shapes[] = {{32, 6, 4, false}, {32, 8, 3, false}, {32, 8, 2, false},
                  {16, 6, 2, false}, {16, 4, 3, false}, {16, 8, 1, false},
                  {32, 3, 4, true},  {32, 4, 4, true},  {16, 3, 3, true}};
    const Contraction *found = &p->found;
    const Instr *const *columns = found->maps + found->m_count;
    int count = found->map_count - found->m_count;
    double m = likely_extent(p, found->maps, found->m_count), least = INFINITY;
    double vectors = ceil((likely_extent(p, columns, count) - p->odd_columns) / p->lanes);
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        if (shapes[i].registers > p->l->planner.machine->vector_registers) continue;
        if (shapes[i].is_low && shapes[i].rows < m) continue;
        // A panel that is never whole would always be packed.
        if (p->is_direct && !shapes[i].is_low && shapes[i].vectors > fmax(vectors, 1)) continue;
        double whole = tile_cycles(shapes[i].rows, shapes[i].vectors);
        int over = (int)fmod(vectors, shapes[i].vectors);
        double edge = over ? tile_cycles(shapes[i].rows, over) : 0;
        double cycles =
            ceil(m / shapes[i].rows) * (floor(vectors / shapes[i].vectors) * whole + edge);
        cycles *= 1 + 0.2 * (1.0 / shapes[i].rows + 1.0 / shapes[i].vectors); // Loads are not free.
        if (cycles >= least) continue;
        least = cycles;
        p->rows = shapes[i].rows;
        p->vectors = shapes[i].vectors;
    }
    const Index *n = nests_extent(p->l->algebra, columns, count);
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
    Step *rows[MOST_TILE_ROWS], *panel, *offsets, *tile, *stride;
    Accumulator sums[MOST_TILE_ROWS][MOST_TILE_VECTORS];
} Tile;

// The term `later` steps after `k`.
static void add_term(const Tile *t, Step *k, int later) {
    const Product *p = t->p;
    Emitter *e = t->e;
    Step *ahead = emit_int(e, later), *right[MOST_TILE_VECTORS], *terms;
    if (p->is_direct) {
        Step *entry = emit_offset(e, emit_offset(e, t->offsets, k, DT_I64), ahead, DT_I64);
        terms = emit_offset(e, t->panel, emit_load(e, DT_I64, 1, entry, NULL), p->dtype);
    } else {
        terms = matrix_element(e, t->panel, emit_int(e, panel_width(p)), k,
                               emit_with(e, OP_MUL, ahead, panel_width(p)), p->dtype);
    }
    for (int v = 0; v < t->vectors; v++) {
        Step *address = emit_offset(e, terms, emit_int(e, (int64_t)v * p->lanes), p->dtype);
        right[v] = emit_load(e, p->dtype, p->lanes, address, NULL);
    }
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
    Step **addresses[] = {&t.panel, &t.offsets, &t.tile};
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
    prefetch_tile(&t);
    Step *middle = emit_with(e, OP_AND, length, -TERMS_TOGETHER);
    add_terms(&t, zero, middle, TERMS_TOGETHER);
    add_terms(&t, middle, length, 1);
    store_tile(&t, continues);
    return module_add(p->l, e->routine, "product_tile");
}

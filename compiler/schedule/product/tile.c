#include "schedule/product/product.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "schedule/accumulate.h"

#include <math.h>

enum { MOST_ROWS = 8, MOST_VECTORS = 4 };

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
    } shapes[] = {{32, 6, 4}, {32, 8, 3}, {32, 8, 2}, {16, 6, 2}, {16, 4, 3}, {16, 8, 1}};
    const Contraction *found = &p->found;
    const Instr *const *columns = found->maps + found->m_count;
    int count = found->map_count - found->m_count;
    double m = likely_extent(p, found->maps, found->m_count), least = INFINITY;
    double vectors = ceil(likely_extent(p, columns, count) / p->lanes);
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        if (shapes[i].registers > p->l->planner.machine->vector_registers) continue;
        double whole = tile_cycles(shapes[i].rows, shapes[i].vectors);
        double edge =
            fmin(fmod(vectors, shapes[i].vectors) * tile_cycles(shapes[i].rows, 1), whole);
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
    p->has_narrow_edge = p->vectors > 1 && !fills_panels;
}

// Rows past the last repeat it.
Routine *tile_helper(const Product *p, int vectors) {
    Emitter helper = emit_begin(p->l->c, ROUTINE_HELPER), *e = &helper;
    DType t = p->dtype;
    Step *left = emit_param(e, DT_PTR), *left_stride = emit_param(e, DT_I64);
    Step *last_row = emit_with(e, OP_SUB, emit_param(e, DT_I64), 1), *panel = emit_param(e, DT_PTR);
    Step *offsets = emit_param(e, DT_PTR);
    Step *tile = emit_param(e, DT_PTR), *stride = emit_param(e, DT_I64);
    Step *length = emit_param(e, DT_I64), *continues = emit_param(e, DT_BOOL);
    Accumulator sums[MOST_ROWS][MOST_VECTORS];
    Step *rows[MOST_ROWS], *right[MOST_VECTORS];
    for (int i = 0; i < p->rows; i++) {
        rows[i] = matrix_element(e, left, left_stride, emit_with(e, OP_MIN, last_row, i),
                                 emit_int(e, 0), t);
        for (int v = 0; v < vectors; v++)
            sums[i][v] =
                accumulator_begin(e, p->found.sums[0]->combines.items[0], t, DT_I64, p->lanes);
    }
    Region row = emit_count(e, emit_int(e, p->rows));
    for (int at = 0; at < vectors * p->lanes; at += CACHE_LINE / dtype_bytes(t))
        emit_prefetch(e, matrix_element(e, tile, stride, row.step, emit_int(e, at), t), 1);
    emit_end(e, row);

    Region k = emit_count(e, length);
    Step *offset = p->is_direct
                       ? emit_load(e, DT_I64, 1, emit_offset(e, offsets, k.step, DT_I64), NULL)
                       : emit_with(e, OP_MUL, k.step, panel_width(p));
    Step *terms = emit_offset(e, panel, offset, t);
    for (int v = 0; v < vectors; v++) {
        Step *address = emit_offset(e, terms, emit_int(e, (int64_t)v * p->lanes), t);
        right[v] = emit_load(e, t, p->lanes, address, NULL);
    }
    for (int i = 0; i < p->rows; i++) {
        Step *own =
            emit_splat(e, emit_load(e, t, 1, emit_offset(e, rows[i], k.step, t), NULL), p->lanes);
        for (int v = 0; v < vectors; v++)
            accumulator_add_term(e, sums[i][v], &p->found, own, right[v]);
    }
    emit_end(e, k);

    for (int stores = 0; stores < 2; stores++) {
        Region earlier = stores ? (Region){NULL, e->body} : emit_if(e, continues);
        for (int i = 0; i < p->rows * vectors; i++) {
            Accumulator sum = sums[i / vectors][i % vectors];
            Step *address = matrix_element(e, tile, stride, emit_int(e, i / vectors),
                                           emit_int(e, (int64_t)(i % vectors) * p->lanes), t);
            if (stores)
                emit_store(e, address, NULL, emit_get(e, sum.value));
            else
                accumulator_add(e, sum, emit_load(e, t, p->lanes, address, NULL), NULL, NULL, NULL);
        }
        emit_end(e, earlier);
    }
    return module_add(p->l, e->routine, "product_tile");
}

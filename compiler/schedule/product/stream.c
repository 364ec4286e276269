// A few rows times a wide matrix that comes from memory, as in `x @ w` for a small batch. Packing
// would cost as much as multiplying, so the matrix is read where it lies, along a few of its rows
// at a time. The sums wait in scratch, tile after tile in the order in which they are needed.
#include "schedule/product/product.h"

#include "schedule/accumulate.h"

// Rows that lie whole pages apart all fall into one set of the first cache, which has so many ways.
enum { STREAMS = 8, TERMS_TOGETHER = 4 };

typedef struct {
    const Product *p;
    Emitter *e;
    Matrix left, result, right;
    Step *left_step, *m, *n, *k;
    Step *padded_rows, *scratch_elements;
    Step *sums, *totals; // Of the current slab, and of those before it.
    Step *factors;       // The left operand's terms for the current rows of the right one.
    Step *edge;          // Those rows of a last panel that is not whole.
} Streaming;

static Step *round_up(Emitter *e, Step *x, int64_t multiple) {
    return emit_with(e, OP_MUL, divide_up(e, x, emit_int(e, multiple)), multiple);
}

static Step *padded_elements(const Product *p, Emitter *e, Step *m, Step *n) {
    return emit_binary(e, OP_MUL, round_up(e, m, p->rows), round_up(e, n, panel_width(p)));
}

Step *stream_scratch_bytes(const Product *p, Emitter *e, Step *m, Step *n) {
    Step *factors = emit_with(e, OP_MUL, round_up(e, m, p->rows), STREAMS);
    Step *sums = emit_with(e, OP_MUL, padded_elements(p, e, m, n), 2);
    return emit_with(e, OP_MUL, emit_binary(e, OP_ADD, sums, factors), dtype_bytes(p->dtype));
}

static Step *after(const Streaming *s, Step *address, int64_t elements) {
    return emit_offset(s->e, address, emit_int(s->e, elements), s->p->dtype);
}

static Step *load_vector(const Streaming *s, Step *address) {
    return emit_load(s->e, s->p->dtype, s->p->lanes, address, NULL);
}

static Accumulator begin_vector(const Streaming *s) {
    const Product *p = s->p;
    return accumulator_begin(s->e, p->found.sums[0]->combines.items[0], p->dtype, DT_I64, p->lanes);
}

static void clear(const Streaming *s, Step *scratch, Step *elements) {
    Emitter *e = s->e;
    Step *nothing = emit_get(e, begin_vector(s).value);
    Region each = emit_for(e, emit_int(e, 0), elements, s->p->lanes);
    emit_store(e, emit_offset(e, scratch, each.step, s->p->dtype), NULL, nothing);
    emit_end(e, each);
}

// Rows past the last repeat it.
static void copy_factors(const Streaming *s, Step *first_term, Step *terms) {
    Emitter *e = s->e;
    DType t = s->p->dtype;
    Region row = emit_count(e, s->padded_rows);
    Step *own = emit_binary(e, OP_MIN, row.step, emit_with(e, OP_SUB, s->m, 1));
    Region term = emit_count(e, terms);
    Step *along =
        emit_binary(e, OP_MUL, emit_binary(e, OP_ADD, first_term, term.step), s->left_step);
    Step *from = matrix_element(e, s->left.address, s->left.stride, own, along, t);
    emit_store(e, matrix_element(e, s->factors, emit_int(e, STREAMS), row.step, term.step, t), NULL,
               emit_load(e, t, 1, from, NULL));
    emit_end(e, row);
}

typedef Accumulator TileSums[MOST_TILE_ROWS][MOST_TILE_VECTORS];

static void add_term(const Streaming *s, TileSums sums, Step *factors, Step *panel_row) {
    const Product *p = s->p;
    Step *right[MOST_TILE_VECTORS];
    for (int v = 0; v < p->vectors; v++)
        right[v] = load_vector(s, after(s, panel_row, (int64_t)v * p->lanes));
    for (int i = 0; i < p->rows; i++) {
        Step *own = emit_load(s->e, p->dtype, 1, after(s, factors, (int64_t)i * STREAMS), NULL);
        own = emit_splat(s->e, own, p->lanes);
        for (int v = 0; v < p->vectors; v++)
            accumulator_add_term(s->e, sums[i][v], &p->found, own, right[v]);
    }
}

// Fills and ends a loop that takes so many terms in each step.
static void add_terms(const Streaming *s, TileSums sums, Step *factors, Matrix panel, Region k,
                      int together) {
    Emitter *e = s->e;
    DType t = s->p->dtype;
    for (int later = 0; later < together; later++) {
        Step *term = emit_with(e, OP_ADD, k.step, later);
        add_term(s, sums, after(s, emit_offset(e, factors, k.step, t), later),
                 matrix_element(e, panel.address, panel.stride, term, emit_int(e, 0), t));
    }
    emit_end(e, k);
}

static void run_tile(const Streaming *s, Step *tile, Step *factors, Matrix panel, Step *terms) {
    const Product *p = s->p;
    Emitter *e = s->e;
    TileSums sums;
    for (int i = 0; i < p->rows * p->vectors; i++) {
        Accumulator *sum = &sums[i / p->vectors][i % p->vectors];
        *sum = begin_vector(s);
        emit_set(e, sum->value, load_vector(s, after(s, tile, (int64_t)i * p->lanes)));
    }
    Step *middle = emit_with(e, OP_AND, terms, -TERMS_TOGETHER);
    add_terms(s, sums, factors, panel, emit_for(e, emit_int(e, 0), middle, TERMS_TOGETHER),
              TERMS_TOGETHER);
    add_terms(s, sums, factors, panel, emit_for(e, middle, terms, 1), 1);
    for (int i = 0; i < p->rows * p->vectors; i++)
        emit_store(e, after(s, tile, (int64_t)i * p->lanes), NULL,
                   emit_get(e, sums[i / p->vectors][i % p->vectors].value));
}

static Matrix find_panel(const Streaming *s, Step *first_term, Step *terms, Step *column) {
    const Product *p = s->p;
    Emitter *e = s->e;
    Step *width = emit_int(e, panel_width(p)), *columns = extent_from(e, column, s->n, width);
    Step *home = matrix_element(e, s->right.address, s->right.stride, first_term, column, p->dtype);
    Step *address = emit_var_from(e, home, 1), *stride = emit_var_from(e, s->right.stride, 1);
    Region is_short = emit_if(e, emit_binary(e, OP_LT, columns, width));
    is_short.step->flag = true;
    emit_call(e, matrix_copy(p->l, p->dtype),
              STEPS(s->edge, width, home, s->right.stride, terms, columns));
    emit_set(e, address, s->edge);
    emit_set(e, stride, width);
    emit_end(e, is_short);
    return (Matrix){emit_get(e, address), emit_get(e, stride)};
}

static void run_streams(const Streaming *s, Step *first_term, Step *terms) {
    const Product *p = s->p;
    Emitter *e = s->e;
    Step *zero = emit_int(e, 0);
    copy_factors(s, first_term, terms);
    Region column = emit_for(e, zero, s->n, panel_width(p));
    Matrix panel = find_panel(s, first_term, terms, column.step);
    Region row = emit_for(e, zero, s->padded_rows, p->rows);
    Step *within = emit_with(e, OP_MUL, row.step, panel_width(p));
    run_tile(s, matrix_element(e, s->sums, s->padded_rows, column.step, within, p->dtype),
             matrix_element(e, s->factors, emit_int(e, STREAMS), row.step, zero, p->dtype), panel,
             terms);
    emit_end(e, column);
}

static void run_slab(const Streaming *s, Step *first_term, int64_t slab) {
    Emitter *e = s->e;
    Step *end = emit_binary(e, OP_MIN, emit_with(e, OP_ADD, first_term, slab), s->k);
    clear(s, s->sums, s->scratch_elements);
    Region term = emit_for(e, first_term, end, STREAMS);
    run_streams(s, term.step, extent_from(e, term.step, end, emit_int(e, STREAMS)));
    emit_end(e, term);
    Region each = emit_for(e, emit_int(e, 0), s->scratch_elements, s->p->lanes);
    Step *total = emit_offset(e, s->totals, each.step, s->p->dtype);
    Accumulator both = begin_vector(s);
    emit_set(e, both.value, load_vector(s, total));
    accumulator_add(e, both, load_vector(s, emit_offset(e, s->sums, each.step, s->p->dtype)), NULL,
                    NULL, NULL);
    emit_store(e, total, NULL, emit_get(e, both.value));
    emit_end(e, each);
}

static void store_result(const Streaming *s) {
    const Product *p = s->p;
    Emitter *e = s->e;
    Step *zero = emit_int(e, 0), *width = emit_int(e, panel_width(p));
    Region column = emit_for(e, zero, s->n, panel_width(p));
    emit_call(e, matrix_copy(p->l, p->dtype),
              STEPS(emit_offset(e, s->result.address, column.step, p->dtype), s->result.stride,
                    matrix_element(e, s->totals, s->padded_rows, column.step, zero, p->dtype),
                    width, s->m, extent_from(e, column.step, s->n, width)));
    emit_end(e, column);
}

Routine *stream_helper(const Product *p) {
    Emitter helper = emit_begin(p->l->c, ROUTINE_HELPER), *e = &helper;
    Streaming s = {.p = p, .e = e};
    Matrix *matrices[] = {&s.left, &s.result, &s.right};
    for (int i = 0; i < COUNT_OF(matrices); i++) *matrices[i] = matrix_params(e);
    s.sums = emit_param(e, DT_PTR);
    Step **sizes[] = {&s.left_step, &s.m, &s.n, &s.k};
    for (int i = 0; i < COUNT_OF(sizes); i++) *sizes[i] = emit_param(e, DT_I64);
    s.padded_rows = round_up(e, s.m, p->rows);
    s.scratch_elements = padded_elements(p, e, s.m, s.n);
    s.totals = emit_offset(e, s.sums, s.scratch_elements, p->dtype);
    s.factors = emit_offset(e, s.totals, s.scratch_elements, p->dtype);
    int64_t edge_elements = (int64_t)STREAMS * panel_width(p),
            slab = SLAB_BYTES / dtype_bytes(p->dtype);
    s.edge = emit_stack(e, edge_elements * dtype_bytes(p->dtype));
    clear(&s, s.edge, emit_int(e, edge_elements));
    clear(&s, s.totals, s.scratch_elements);
    Region term = emit_for(e, emit_int(e, 0), s.k, slab);
    run_slab(&s, term.step, slab);
    emit_end(e, term);
    store_result(&s);
    return module_add(p->l, e->routine, "product_stream");
}

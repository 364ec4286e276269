// The registers' part of a convolution: a run of pixels meets a panel.
#include "schedule/product/convolution.h"

#include "runtime/windows.h"
#include "schedule/accumulate.h"

enum { MOST_SETS = LONGEST_RUN }; // As many channels may go together.

typedef struct {
    const FilterLanes *c;
    Emitter *e;
    int length, vectors;
    Step *run, *taps, *list_bytes, *channel_stride, *panel, *windows[LONGEST_RUN];
    Matrix ahead; // Its address is a variable.
    Step *hop;    // A variable: from one group of its rows to the other, where there are two.
    int sets;     // Of sums. The channels of a step take turns at them.
    Accumulator sums[MOST_SETS][LONGEST_RUN][MOST_TILE_VECTORS];
} Run;

Step *load_field(Emitter *e, Step *record, size_t offset, DType dtype) {
    return emit_load_slot(e, record, (int)(offset / sizeof(Scalar)), dtype);
}

static Step *pixel_field(const Run *r, int pixel, size_t first) {
    return load_field(r->e, r->run, first + pixel * sizeof(WindowPixel), DT_I64);
}

static Step *vector_at(const Run *r, Step *row, int vector) {
    return emit_offset(r->e, row, emit_int(r->e, (int64_t)vector * r->c->lanes), r->c->dtype);
}

static void add_term(const Run *r, Step *offset, Step *row, int channel) {
    const FilterLanes *c = r->c;
    Emitter *e = r->e;
    Step *weights[MOST_TILE_VECTORS];
    for (int v = 0; v < r->vectors; v++)
        weights[v] = emit_load(e, c->dtype, c->lanes, vector_at(r, row, v), NULL);
    for (int i = 0; i < r->length; i++) {
        Step *input =
            emit_load(e, c->dtype, 1, emit_offset(e, r->windows[i], offset, c->dtype), NULL);
        input = emit_splat(e, input, c->lanes);
        for (int v = 0; v < r->vectors; v++)
            accumulator_add_term(e, r->sums[channel % r->sets][i][v], &c->found, weights[v], input);
    }
}

// A row for each vector. It goes half as fast again as the terms, since a third may be left out.
static void ask_ahead(const Run *r, int terms) {
    const FilterLanes *c = r->c;
    Emitter *e = r->e;
    Step *next = emit_get(e, r->ahead.address);
    for (int v = 0; v < r->vectors; v++)
        emit_prefetch(e, emit_offset(e, next, emit_with(e, OP_MUL, r->ahead.stride, v), c->dtype),
                      2);
    if (c->asks_twice) {
        Step *hop = emit_get(e, r->hop);
        next = emit_offset(e, next, hop, c->dtype);
        emit_set(e, r->hop, emit_binary(e, OP_SUB, emit_int(e, 0), hop));
    }
    emit_set(e, r->ahead.address, emit_offset(e, next, emit_int(e, (3 * terms + 1) / 2), c->dtype));
}

// Each tap serves several channels together.
static void add_channels(const Run *r, Step *start, Step *end, int together) {
    const FilterLanes *c = r->c;
    Emitter *e = r->e;
    int64_t channel_weights = c->conv.tap_count * filters_in_panel(c);
    Region channel = emit_for(e, start, end, together);
    Step *first = emit_binary(e, OP_MUL, channel.step, r->channel_stride);
    Step *rows =
        emit_offset(e, r->panel, emit_with(e, OP_MUL, channel.step, channel_weights), c->dtype);
    Step *tap = emit_offset(
        e, r->taps, emit_for(e, emit_int(e, 0), r->list_bytes, sizeof(WindowTap)).step, DT_U8);
    if (asks_ahead(c) && r->length > 1) ask_ahead(r, together);
    Step *offset =
        emit_binary(e, OP_ADD, first, load_field(e, tap, offsetof(WindowTap, input), DT_I64));
    Step *row =
        emit_offset(e, rows, load_field(e, tap, offsetof(WindowTap, weights), DT_I64), c->dtype);
    for (int i = 0; i < together; i++) {
        add_term(r, offset, emit_offset(e, row, emit_int(e, i * channel_weights), c->dtype), i);
        offset = emit_binary(e, OP_ADD, offset, r->channel_stride);
    }
    emit_end(e, channel);
}

// A pixel may be repeated, so all are read before any is written.
static void store_sums(const Run *r, Step *sums, Step *continues) {
    const FilterLanes *c = r->c;
    Emitter *e = r->e;
    Step *rows[LONGEST_RUN];
    for (int i = 0; i < r->length; i++)
        rows[i] =
            emit_offset(e, sums, pixel_field(r, i, offsetof(PixelRun, pixels[0].sums)), c->dtype);
    Region has_earlier = emit_if(e, continues);
    for (int i = 0; i < r->length; i++)
        for (int v = 0; v < r->vectors; v++)
            accumulator_add(e, r->sums[0][i][v],
                            emit_load(e, c->dtype, c->lanes, vector_at(r, rows[i], v), NULL), NULL,
                            NULL, NULL);
    emit_end(e, has_earlier);
    for (int i = 0; i < r->length; i++)
        for (int v = 0; v < r->vectors; v++)
            emit_store(e, vector_at(r, rows[i], v), NULL, emit_get(e, r->sums[0][i][v].value));
}

// The few sums of a lone pixel or a lone vector would wait for one another. A panel has a lone
// vector only if that holds all the filters, so this does not depend on the threads.
static int count_sets(const FilterLanes *c, int length) {
    if (length == 1) return c->together;
    return c->vectors == 1 && c->together > 1 ? 2 : 1;
}

static void join_sets(const Run *r) {
    for (int set = 1; set < r->sets; set++)
        for (int i = 0; i < r->length; i++)
            for (int v = 0; v < r->vectors; v++)
                accumulator_add(r->e, r->sums[0][i][v], emit_get(r->e, r->sums[set][i][v].value),
                                NULL, NULL, NULL);
}

Routine *pixel_run_helper(const FilterLanes *c, int length, int vectors) {
    Emitter helper = emit_begin(c->l->c, ROUTINE_HELPER), *e = &helper;
    Run r = {.c = c, .e = e, .length = length, .vectors = vectors};
    r.run = emit_param(e, DT_PTR);
    Step *channels = emit_param(e, DT_I64);
    Step *input = emit_param(e, DT_PTR);
    r.channel_stride = emit_param(e, DT_I64);
    r.panel = emit_param(e, DT_PTR);
    Step *sums = emit_param(e, DT_PTR), *continues = emit_param(e, DT_BOOL);
    r.ahead = matrix_params(e);
    r.ahead.address = emit_var_from(e, r.ahead.address, 1);
    r.hop = emit_var_from(e, emit_with(e, OP_MUL, r.ahead.stride, vectors), 1);
    r.taps = load_field(e, r.run, offsetof(PixelRun, taps), DT_PTR);
    r.list_bytes = load_field(e, r.run, offsetof(PixelRun, list_bytes), DT_I64);
    for (int i = 0; i < length; i++)
        r.windows[i] = emit_offset(
            e, input, pixel_field(&r, i, offsetof(PixelRun, pixels[0].input)), c->dtype);
    r.sets = count_sets(c, length);
    for (int set = 0; set < r.sets; set++)
        for (int i = 0; i < length; i++)
            for (int v = 0; v < vectors; v++)
                r.sums[set][i][v] = accumulator_begin(e, COMBINE_SUM, c->dtype, DT_I64, c->lanes);
    Step *whole = c->has_odd_channels ? emit_with(e, OP_AND, channels, -c->together) : channels;
    add_channels(&r, emit_int(e, 0), whole, c->together);
    if (c->has_odd_channels) add_channels(&r, whole, channels, 1);
    join_sets(&r);
    store_sums(&r, sums, continues);
    return module_add(c->l, e->routine, "pixel_run");
}

// The loops over a convolution's slabs, panels and runs.
#include "schedule/product/convolution.h"

#include "runtime/windows.h"

// The routine for a tile, while it is being built.
typedef struct {
    const Convolution *c;
    Emitter *e;
    Matrix weights, result;
    Step *input, *plan, *panel, *all_sums;
    Step *filters, *pixels, *channels, *channel_stride, *slab;
    Step *filter, *channel; // The first of the current panel.
    Step *sums;             // Those of its filters.
} Loops;

// Where the weights of a filter's channel start.
static Step *weights_at(const Loops *s, Step *filter, Step *channel) {
    Step *term = emit_with(s->e, OP_MUL, channel, s->c->taps);
    bool transposes = s->c->transposes;
    return matrix_element(s->e, s->weights.address, s->weights.stride, transposes ? filter : term,
                          transposes ? term : filter, s->c->dtype);
}

static Step *filters_here(const Loops *s) {
    return extent_from(s->e, s->filter, s->filters, emit_int(s->e, filters_in_panel(s->c)));
}

static Step *channels_here(const Loops *s) {
    return extent_from(s->e, s->channel, s->channels, s->slab);
}

// Lanes past the last filter must hold harmless numbers.
static void clear_short_panel(const Loops *s) {
    const Convolution *c = s->c;
    Emitter *e = s->e;
    Region is_short = emit_if(e, emit_with(e, OP_LT, filters_here(s), filters_in_panel(c)));
    Step *terms = emit_with(e, OP_MUL, s->slab, c->taps);
    Region each = emit_for(e, emit_int(e, 0), emit_with(e, OP_MUL, terms, filters_in_panel(c)), c->lanes);
    emit_store(e, emit_offset(e, s->panel, each.step, c->dtype), NULL,
               emit_splat(e, emit_number(e, c->dtype, 0), c->lanes));
    emit_end(e, is_short);
}

static void pack_panel(const Loops *s) {
    const Convolution *c = s->c;
    Emitter *e = s->e;
    if (c->has_short_panel) clear_short_panel(s);
    emit_call(e, c->transposes ? matrix_transpose(c->l, c->dtype, UNCACHED_NEITHER) : matrix_copy(c->l, c->dtype),
              STEPS(s->panel, emit_int(e, filters_in_panel(c)), weights_at(s, s->filter, s->channel), s->weights.stride,
                    emit_with(e, OP_MUL, channels_here(s), c->taps), filters_here(s)));
}

// Those of the next panel. The last is followed by the first, since asking for memory that is not
// there is slow.
static Step *next_weights(const Loops *s) {
    Emitter *e = s->e;
    Step *zero = emit_int(e, 0), *channel = emit_binary(e, OP_ADD, s->channel, s->slab);
    channel = emit_select(e, emit_binary(e, OP_LT, channel, s->channels), channel, zero);
    Step *filter = emit_with(e, OP_ADD, s->filter, filters_in_panel(s->c));
    Step *is_in_slab = emit_binary(e, OP_LT, filter, s->filters);
    return weights_at(s, emit_select(e, is_in_slab, filter, zero),
                      emit_select(e, is_in_slab, s->channel, channel));
}

// The first runs each ask for some rows of them, and the others for the panel, which costs nothing.
static Matrix weights_ahead(const Loops *s, Step *next, Step *number) {
    const Convolution *c = s->c;
    Emitter *e = s->e;
    Step *address = emit_var_from(e, s->panel, 1), *zero = emit_int(e, 0);
    Step *asks = emit_with(e, OP_LT, number, c->lanes);
    Region region = emit_if(e, asks);
    emit_set(e, address, matrix_element(e, next, s->weights.stride, emit_with(e, OP_MUL, number, c->vectors), zero, c->dtype));
    emit_end(e, region);
    return (Matrix){emit_get(e, address), emit_select(e, asks, s->weights.stride, zero)};
}

static Step *run_at(const Loops *s, Step *number) {
    Emitter *e = s->e;
    Step *bytes = emit_with(e, OP_MUL, number, sizeof(PixelRun));
    return emit_offset(e, s->plan, emit_with(e, OP_ADD, bytes, offsetof(WindowPlan, runs)), DT_U8);
}

static void call_run(const Loops *s, Step *run, Step *const *arguments, int count) {
    Emitter *e = s->e;
    Step *length = load_field(e, run, offsetof(PixelRun, length), DT_I64);
    Region outside = {NULL, e->body};
    for (int known = LONGEST_RUN; known > s->c->shortest_run; known--) {
        Region is_known = emit_if(e, emit_with(e, OP_EQ, length, known));
        emit_call(e, pixel_run_helper(s->c, known), arguments, count);
        emit_else(e, is_known);
    }
    emit_call(e, pixel_run_helper(s->c, s->c->shortest_run), arguments, count);
    emit_end(e, outside);
}

// Zero times a weight that is not finite is NaN, so the padding may be left out only if all the
// panel's weights are finite. They are if the sums of a pixel that has met them all are.
static Step *has_finite_sums(const Loops *s, Step *run) {
    const Convolution *c = s->c;
    Emitter *e = s->e;
    Step *row = emit_offset(e, s->sums, load_field(e, run, offsetof(PixelRun, pixels[0].sums), DT_I64), c->dtype);
    Step *sums = emit_load(e, c->dtype, c->lanes, row, NULL);
    for (int v = 1; v < c->vectors; v++) {
        Step *address = emit_offset(e, row, emit_int(e, (int64_t)v * c->lanes), c->dtype);
        sums = emit_binary(e, OP_ADD, sums, emit_load(e, c->dtype, c->lanes, address, NULL));
    }
    Step *zero = emit_binary(e, OP_SUB, sums, sums);
    return emit_not(e, emit_any(e, emit_binary(e, OP_NE, zero, zero)));
}

// Unless they may leave terms out, all runs take those of the first.
static void meet_panel(const Loops *s) {
    Emitter *e = s->e;
    Step *zero = emit_int(e, 0), *next = next_weights(s), *channels = channels_here(s);
    Step *input = matrix_element(e, s->input, s->channel_stride, s->channel, zero, s->c->dtype);
    Step *leaves_out = emit_var_from(e, emit_number(e, DT_BOOL, 0), 1);
    Region number = emit_count(e, load_field(e, s->plan, offsetof(WindowPlan, count), DT_I64));
    Step *run = run_at(s, number.step);
    Step *listed = run_at(s, emit_select(e, emit_get(e, leaves_out), number.step, zero));
    Matrix ahead = weights_ahead(s, next, number.step);
    call_run(s, run,
             STEPS(run, listed, channels, input, s->channel_stride, s->panel, s->sums,
                   emit_with(e, OP_NE, s->channel, 0), ahead.address, ahead.stride));
    if (s->c->has_margins) {
        emit_if(e, emit_with(e, OP_EQ, number.step, 0));
        emit_set(e, leaves_out, has_finite_sums(s, run));
    }
    emit_end(e, number);
}

static void finish_panel(const Loops *s) {
    const Convolution *c = s->c;
    Emitter *e = s->e;
    Step *rows = matrix_element(e, s->result.address, s->result.stride, s->filter, emit_int(e, 0), c->dtype);
    emit_call(e, matrix_transpose(c->l, c->dtype, UNCACHED_NEITHER),
              STEPS(rows, s->result.stride, s->sums, emit_int(e, filters_in_panel(c)), filters_here(s), s->pixels));
}

// A slab of the input stays in the cache while it meets all the panels.
Routine *convolution_helper(const Convolution *c) {
    Emitter helper = emit_begin(c->l->c, ROUTINE_HELPER), *e = &helper;
    Loops s = {.c = c, .e = e};
    s.weights = matrix_params(e);
    s.result = matrix_params(e);
    Step **addresses[] = {&s.input, &s.plan, &s.panel, &s.all_sums};
    for (int i = 0; i < COUNT_OF(addresses); i++) *addresses[i] = emit_param(e, DT_PTR);
    Step **sizes[] = {&s.filters, &s.pixels, &s.channels, &s.channel_stride, &s.slab};
    for (int i = 0; i < COUNT_OF(sizes); i++) *sizes[i] = emit_param(e, DT_I64);
    Step *zero = emit_int(e, 0);
    Step *kept_pixels = emit_select(e, emit_binary(e, OP_LT, s.slab, s.channels), s.pixels, zero);
    // With no channels at all, one empty slab still sets the sums.
    Region slabs = emit_strided_for(e, zero, emit_with(e, OP_MAX, s.channels, 1), s.slab);
    s.channel = slabs.step;
    s.filter = emit_for(e, zero, s.filters, filters_in_panel(c)).step;
    s.sums = matrix_element(e, s.all_sums, kept_pixels, s.filter, zero, c->dtype);
    pack_panel(&s);
    meet_panel(&s);
    emit_if(e, emit_binary(e, OP_LE, s.channels, emit_binary(e, OP_ADD, s.channel, s.slab)));
    finish_panel(&s);
    emit_end(e, slabs);
    return module_add(c->l, e->routine, "convolution");
}

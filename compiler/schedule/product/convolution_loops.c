// The loops over a convolution's slabs, panels and runs.
#include "schedule/product/convolution.h"

#include "runtime/windows.h"

enum { RUN_ARGUMENTS = 9 }; // Those of pixel_run_helper.

// The routine for a tile, while it is being built.
typedef struct {
    const FilterLanes *c;
    Emitter *e;
    Matrix weights, result;
    Step *input, *plan, *panel, *all_sums;
    Step *filters, *pixels, *channels, *channel_stride, *slab;
    Step *filter, *channel; // The first of the current panel.
    Step *sums;             // Those of its filters.
    struct {
        Step *filter, *channel, *place;
    } asked; // Variables: how far rows_ahead has come.
} Loops;

typedef struct {
    Step *filter, *channel;
} Corner;

static Step *weights_at(const Loops *s, Step *filter, Step *term) {
    bool transposes = s->c->transposes_weights;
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
    const FilterLanes *c = s->c;
    Emitter *e = s->e;
    Region is_short = emit_if(e, emit_with(e, OP_LT, filters_here(s), filters_in_panel(c)));
    Step *terms = emit_with(e, OP_MUL, s->slab, c->conv.tap_count);
    Region each =
        emit_for(e, emit_int(e, 0), emit_with(e, OP_MUL, terms, filters_in_panel(c)), c->lanes);
    emit_store(e, emit_offset(e, s->panel, each.step, c->dtype), NULL,
               emit_splat(e, emit_number(e, c->dtype, 0), c->lanes));
    emit_end(e, is_short);
}

// So many terms of the weights go to every `spread`th row of the panel, from `row` on.
static void pack_terms(const Loops *s, Step *first, Step *terms, Step *row, int64_t spread) {
    const FilterLanes *c = s->c;
    Emitter *e = s->e;
    Routine *mover = c->transposes_weights ? matrix_transpose(c->l, c->dtype, UNCACHED_NEITHER)
                                           : matrix_copy(c->l, c->dtype);
    Step *to = emit_offset(e, s->panel, emit_with(e, OP_MUL, row, filters_in_panel(c)), c->dtype);
    emit_call(e, mover,
              STEPS(to, emit_int(e, spread * filters_in_panel(c)), weights_at(s, s->filter, first),
                    s->weights.stride, terms, filters_here(s)));
}

// A panel has the channels first in any case.
static void pack_panel(const Loops *s) {
    Emitter *e = s->e;
    int64_t taps = s->c->conv.tap_count;
    if (s->c->has_short_panel) clear_short_panel(s);
    if (!s->c->conv.has_channels_last) {
        pack_terms(s, emit_with(e, OP_MUL, s->channel, taps),
                   emit_with(e, OP_MUL, channels_here(s), taps), emit_int(e, 0), 1);
        return;
    }
    Region tap = emit_count(e, emit_int(e, taps));
    Step *first = emit_binary(e, OP_ADD, emit_binary(e, OP_MUL, tap.step, s->channels), s->channel);
    pack_terms(s, first, channels_here(s), tap.step, taps);
    emit_end(e, tap);
}

// The last is followed by the first, since asking for memory that is not there is slow.
static Corner next_panel(const Loops *s) {
    Emitter *e = s->e;
    Step *zero = emit_int(e, 0), *channel = emit_binary(e, OP_ADD, s->channel, s->slab);
    channel = emit_select(e, emit_binary(e, OP_LT, channel, s->channels), channel, zero);
    Step *filter = emit_with(e, OP_ADD, s->filter, filters_in_panel(s->c));
    Step *is_in_slab = emit_binary(e, OP_LT, filter, s->filters);
    return (Corner){emit_select(e, is_in_slab, filter, zero),
                    emit_select(e, is_in_slab, s->channel, channel)};
}

// With the channels last its weights lie in short rows, and each run asks for those of one tap.
static void ask_for_tap(const Loops *s, Corner next, Step *tap) {
    const FilterLanes *c = s->c;
    Emitter *e = s->e;
    Step *zero = emit_int(e, 0), *width = emit_int(e, filters_in_panel(c));
    Region has_tap = emit_if(e, emit_with(e, OP_LT, tap, c->conv.tap_count));
    Step *first =
        weights_at(s, next.filter,
                   emit_binary(e, OP_ADD, emit_binary(e, OP_MUL, tap, s->channels), next.channel));
    Step *column = emit_for(e, zero, c->transposes_weights ? s->slab : width,
                            CACHE_LINE / dtype_bytes(c->dtype))
                       .step;
    Step *row = emit_count(e, c->transposes_weights ? width : s->slab).step;
    emit_prefetch(e, matrix_element(e, first, s->weights.stride, row, column, c->dtype), 2);
    emit_end(e, has_tap);
}

// What the runs ask the cache for, a few rows each. The first to meet a panel take the next one's
// weights, and later ones take pieces of the next slab's input. The rest ask for the panel, which
// costs nothing.
static Matrix rows_ahead(const Loops *s, Step *weights, Step *length) {
    const FilterLanes *c = s->c;
    Emitter *e = s->e;
    Step *zero = emit_int(e, 0);
    if (!asks_ahead(c)) return (Matrix){s->panel, zero};
    Step *address = emit_var_from(e, s->panel, 1), *stride = emit_var_from(e, zero, 1);
    Region is_long = emit_if(e, emit_with(e, OP_NE, length, 1));
    Step *filter = emit_get(e, s->asked.filter);
    Region has_weights = emit_if(e, emit_with(e, OP_LT, filter, filters_in_panel(c)));
    emit_set(e, address, matrix_element(e, weights, s->weights.stride, filter, zero, c->dtype));
    emit_set(e, stride, s->weights.stride);
    emit_set(e, s->asked.filter, emit_with(e, OP_ADD, filter, rows_asked(c)));
    emit_else(e, has_weights);
    Step *channel = emit_get(e, s->asked.channel), *place = emit_get(e, s->asked.place);
    emit_if(e, emit_binary(e, OP_LT, place,
                           load_field(e, s->plan, offsetof(WindowPlan, end_of_input), DT_I64)));
    Step *next_slab = emit_binary(e, OP_ADD, s->channel, s->slab);
    emit_set(e, address,
             matrix_element(e, s->input, s->channel_stride,
                            emit_binary(e, OP_ADD, next_slab, channel), place, c->dtype));
    emit_set(e, stride, s->channel_stride);
    channel = emit_with(e, OP_ADD, channel, rows_asked(c));
    Step *has_more = emit_binary(e, OP_LT, channel, s->slab);
    Step *next_place =
        emit_binary(e, OP_ADD, place, emit_with(e, OP_MUL, s->slab, c->conv.tap_count));
    emit_set(e, s->asked.channel, emit_select(e, has_more, channel, zero));
    emit_set(e, s->asked.place, emit_select(e, has_more, place, next_place));
    emit_end(e, is_long);
    return (Matrix){emit_get(e, address), emit_get(e, stride)};
}

static Step *run_at(const Loops *s, Step *number) {
    Emitter *e = s->e;
    Step *bytes = emit_with(e, OP_MUL, number, sizeof(PixelRun));
    return emit_offset(e, s->plan, emit_with(e, OP_ADD, bytes, offsetof(WindowPlan, runs)), DT_U8);
}

static void call_run(const Loops *s, Step *length, Step *const *arguments) {
    const FilterLanes *c = s->c;
    Emitter *e = s->e;
    Region outside = {NULL, e->body};
    int last = c->has_lone_corners ? 1 : c->shortest_run;
    for (int known = LONGEST_RUN; known > last && known >= c->shortest_run; known -= c->run_step) {
        Region is_known = emit_if(e, emit_with(e, OP_EQ, length, known));
        emit_call(e, pixel_run_helper(c, known, c->vectors), arguments, RUN_ARGUMENTS);
        emit_else(e, is_known);
    }
    emit_call(e, pixel_run_helper(c, last, c->vectors), arguments, RUN_ARGUMENTS);
    emit_end(e, outside);
}

// Short runs would be little quicker, since few vectors wait for their sums.
static void call_narrow_run(const Loops *s, Step *length, int vectors, Step **arguments) {
    Emitter *e = s->e;
    Region outside = {NULL, e->body};
    if (s->c->has_lone_corners) {
        Region is_lone = emit_if(e, emit_with(e, OP_EQ, length, 1));
        emit_call(e, pixel_run_helper(s->c, 1, vectors), arguments, RUN_ARGUMENTS);
        emit_else(e, is_lone);
    }
    emit_call(e, pixel_run_helper(s->c, LONGEST_RUN, vectors), arguments, RUN_ARGUMENTS);
    emit_end(e, outside);
}

// Opens a side of a branch for each number of vectors that a short last panel may have.
static void meet_short_panel(const Loops *s, Step *length, Step **arguments) {
    const FilterLanes *c = s->c;
    Emitter *e = s->e;
    for (int vectors = 1; vectors < c->vectors; vectors++) {
        if (c->last_vectors && c->last_vectors != vectors) continue;
        Region fits = emit_if(e, emit_with(e, OP_LE, filters_here(s), (int64_t)vectors * c->lanes));
        call_narrow_run(s, length, vectors, arguments);
        emit_else(e, fits);
    }
}

static void meet_panel(const Loops *s) {
    const FilterLanes *c = s->c;
    Emitter *e = s->e;
    Step *zero = emit_int(e, 0), *channels = channels_here(s);
    Corner next = next_panel(s);
    Step *weights =
        weights_at(s, next.filter, emit_with(e, OP_MUL, next.channel, s->c->conv.tap_count));
    Step *input = matrix_element(e, s->input, s->channel_stride, s->channel, zero, s->c->dtype);
    emit_set(e, s->asked.filter, zero);
    Region number = emit_count(e, load_field(e, s->plan, offsetof(WindowPlan, count), DT_I64));
    Step *run = run_at(s, number.step),
         *length = load_field(e, run, offsetof(PixelRun, length), DT_I64);
    if (s->c->conv.has_channels_last) ask_for_tap(s, next, number.step);
    Matrix ahead = rows_ahead(s, weights, length);
    Step *continues = emit_with(e, OP_NE, s->channel, 0);
    Step *arguments[RUN_ARGUMENTS] = {run,         channels, input,     s->channel_stride,
                                      s->panel,    s->sums,  continues, ahead.address,
                                      ahead.stride};
    if (c->has_short_panel) meet_short_panel(s, length, arguments);
    call_run(s, length, arguments);
    emit_end(e, number);
}

static void finish_panel(const Loops *s) {
    const FilterLanes *c = s->c;
    Emitter *e = s->e;
    Step *width = emit_int(e, filters_in_panel(c)), *stride = s->result.stride;
    Step *first = c->conv.side ? emit_binary(e, OP_MUL, s->filter, stride) : s->filter;
    Step *to = emit_offset(e, s->result.address, first, c->dtype);
    if (c->conv.side)
        emit_call(e, matrix_transpose(c->l, c->dtype, UNCACHED_NEITHER),
                  STEPS(to, stride, s->sums, width, filters_here(s), s->pixels));
    else
        emit_call(e, matrix_copy(c->l, c->dtype),
                  STEPS(to, stride, s->sums, width, s->pixels, filters_here(s)));
}

// A slab of the input stays in the cache while it meets all the panels.
Routine *convolution_helper(const FilterLanes *c) {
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
    Step *is_last = emit_binary(e, OP_LE, s.channels, emit_binary(e, OP_ADD, s.channel, s.slab));
    Step *first = load_field(e, s.plan, offsetof(WindowPlan, first_input), DT_I64);
    s.asked.filter = emit_var_from(e, zero, 1);
    s.asked.channel = emit_var_from(e, zero, 1);
    s.asked.place = emit_var_from(e, emit_select(e, is_last, emit_int(e, INT64_MAX), first), 1);
    s.filter = emit_for(e, zero, s.filters, filters_in_panel(c)).step;
    s.sums = matrix_element(e, s.all_sums, kept_pixels, s.filter, zero, c->dtype);
    pack_panel(&s);
    meet_panel(&s);
    emit_if(e, is_last);
    finish_panel(&s);
    emit_end(e, slabs);
    return module_add(c->l, e->routine, "convolution");
}

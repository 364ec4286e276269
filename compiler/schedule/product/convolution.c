// Chooses the panels, slabs and runs of a convolution's tile, and describes it to the runtime.
#include "schedule/product/convolution.h"

#include "ir/nest.h"
#include "runtime/windows.h"

static const Index *extent_of(const FilterLanes *c, Axes axes) {
    return nests_extent(c->l->algebra, axes.nests, axes.count);
}

static int most_vectors(const FilterLanes *c) {
    int vectors = (c->l->planner.machine->vector_registers - 1) / (LONGEST_RUN + 1);
    return vectors < MOST_TILE_VECTORS ? vectors : MOST_TILE_VECTORS;
}

// The widest, unless a narrower one leaves no filters over, or holds them all.
static void choose_panel(FilterLanes *c) {
    const Index *filters = extent_of(c, c->conv.filters);
    c->lanes = c->l->planner.machine->vector_bytes / dtype_bytes(c->dtype);
    for (c->vectors = most_vectors(c); c->vectors >= 2; c->vectors--)
        if (index_is_multiple(c->l->algebra, filters, filters_in_panel(c))) return;
    c->vectors = most_vectors(c);
    c->has_short_panel = true;
    if (!index_is_const(filters)) return;
    c->last_vectors = (int)(filters->constant % filters_in_panel(c) + c->lanes - 1) / c->lanes;
    if (c->conv.filters.count > 1 || filters->constant < 1 ||
        filters->constant > filters_in_panel(c))
        return;
    c->vectors = c->last_vectors;
    c->has_short_panel = filters->constant < filters_in_panel(c);
}

// Each length of run is more code, which only few pixels repay.
static void choose_runs(FilterLanes *c) {
    enum { SHORTEST = 4, FEW_PIXELS = 100, SOME_PIXELS = 200 };
    double pixels = c->conv.pixel_count;
    bool has_margins = c->conv.margins.count;
    c->shortest_run = has_margins || pixels <= FEW_PIXELS ? SHORTEST : LONGEST_RUN;
    if (c->vectors == 1) c->shortest_run = LONGEST_RUN;
    c->run_step = pixels <= (has_margins ? SOME_PIXELS : FEW_PIXELS) ? 1 : 2;
    c->has_lone_corners = c->found.maps[0]->whole.has_lone_corners && has_margins;
    c->asks_twice = pixels < LONGEST_RUN * c->lanes;
}

// A few channels all go together, unless the panel would grow too long.
static void choose_channels(FilterLanes *c) {
    enum { USUAL = 4, MOST_TERMS = 256 };
    const Index *channels = nest_extent(c->conv.channels);
    bool are_few =
        index_is_const(channels) && channels->constant >= 1 && channels->constant <= LONGEST_RUN;
    c->together = are_few ? (int)channels->constant : USUAL;
    if (c->together * c->conv.tap_count > MOST_TERMS) c->together = USUAL / 2;
    c->has_odd_channels = !index_is_multiple(c->l->algebra, channels, c->together);
}

// The channels of a slab. Its panel takes a little over a quarter of the first cache. That is so
// for the widest panel, since which one is used depends on the threads.
static int64_t usual_channels(const FilterLanes *c) {
    enum { FEWEST_TERMS = 144 }; // With fewer, the sums would be loaded and stored too often.
    const Machine *machine = c->l->planner.machine;
    int64_t terms = machine->l1_bytes * 9 / 32 / ((int64_t)most_vectors(c) * machine->vector_bytes);
    int64_t steps = (terms > FEWEST_TERMS ? terms : FEWEST_TERMS) / c->conv.tap_count / c->together;
    return (steps ? steps : 1) * c->together;
}

// They are shared out evenly, since a short last slab would cost nearly as much as a whole one.
static Step *slab_channels(const FilterLanes *c, Step *channels) {
    Emitter *e = c->l->e;
    int64_t usual = usual_channels(c);
    Step *slabs = emit_with(e, OP_FLOORDIV, emit_with(e, OP_ADD, channels, usual / 2), usual);
    Step *steps =
        divide_up(e, channels, emit_with(e, OP_MUL, emit_with(e, OP_MAX, slabs, 1), c->together));
    return emit_with(e, OP_MUL, emit_with(e, OP_MAX, steps, 1), c->together);
}

static Step *stride_along(const FilterLanes *c, const Instr *nest) {
    Algebra *a = c->l->algebra;
    return lower_index(c->l, index_stride(a, access_position(a, c->conv.input), nest_axis(nest)));
}

static void add_fields(Lowering *l, StepList *fields, Step *const *more, int count) {
    for (int i = 0; i < count; i++) VEC_PUSH(l->c, *fields, more[i]);
}

static Step *make_record(Emitter *e, size_t bytes, Step *const *fields, int count) {
    Step *record = emit_stack(e, (int64_t)bytes);
    for (int i = 0; i < count; i++) emit_store_slot(e, record, i, fields[i]);
    return record;
}

static void describe_axes(const FilterLanes *c, StepList *fields, Axes axes, int room) {
    Lowering *l = c->l;
    for (int i = axes.count; i < room; i++)
        add_fields(l, fields, STEPS(emit_int(l->e, 1), emit_int(l->e, 0)));
    for (int i = 0; i < axes.count; i++) {
        Step *extent = lower_index(l, nest_extent(axes.nests[i]));
        add_fields(l, fields, STEPS(extent, stride_along(c, axes.nests[i])));
    }
}

// The address of a WindowShape.
static Step *describe_shape(const FilterLanes *c) {
    Lowering *l = c->l;
    Emitter *e = l->e;
    const Convolution *conv = &c->conv;
    StepList fields = {0};
    describe_axes(c, &fields, conv->pixels, PIXEL_AXES);
    describe_axes(c, &fields, conv->taps, TAP_AXES);
    const int numbers[] = {filters_in_panel(c), c->shortest_run, c->run_step, c->has_lone_corners,
                           conv->margins.count};
    for (int i = 0; i < COUNT_OF(numbers); i++) VEC_PUSH(l->c, fields, emit_int(e, numbers[i]));
    VEC_EACH (m, conv->margins)
        add_fields(l, &fields,
                   STEPS(emit_int(e, PIXEL_AXES - conv->pixels.count + m.pixel_axis),
                         emit_int(e, TAP_AXES - conv->taps.count + m.tap_axis),
                         lower_index(l, m.base), emit_int(e, m.step), emit_int(e, m.dilation)));
    return make_record(e, sizeof(WindowShape), fields.items, fields.count);
}

// The address of a WindowOperands.
static Step *describe_operands(const FilterLanes *c, Matrix weights, Matrix result) {
    Lowering *l = c->l;
    Emitter *e = l->e;
    Step *one = emit_int(e, 1), *channels = lower_index(l, nest_extent(c->conv.channels));
    Step *filters = lower_index(l, extent_of(c, c->conv.filters));
    Step *by_filter = c->transposes_weights ? weights.stride : one;
    Step *by_term = c->transposes_weights ? one : weights.stride;
    Step *by_channel =
        emit_with(e, OP_MUL, by_term, c->conv.has_channels_last ? 1 : c->conv.tap_count);
    Step *by_tap = c->conv.has_channels_last ? emit_binary(e, OP_MUL, by_term, channels) : by_term;
    return make_record(e, sizeof(WindowOperands),
                       STEPS(emit_int(e, dtype_bytes(c->dtype)), filters, channels, weights.address,
                             by_filter, by_channel, by_tap, result.address,
                             c->conv.side ? result.stride : one,
                             c->conv.side ? one : result.stride));
}

// The rows of a panel's width that the sums take. With a single slab all panels share theirs.
static Step *sum_rows(const FilterLanes *c, Step *filters, Step *pixels, Step *has_slabs) {
    Emitter *e = c->l->e;
    Step *panels = divide_up(e, filters, emit_int(e, filters_in_panel(c)));
    return emit_binary(e, OP_MUL, pixels, emit_select(e, has_slabs, panels, emit_int(e, 1)));
}

static void call_convolution(const FilterLanes *c, Matrix weights, Matrix result) {
    Lowering *l = c->l;
    Emitter *e = l->e;
    const Instr *root = c->found.maps[0], *read = c->conv.input;
    Step *filters = lower_index(l, extent_of(c, c->conv.filters));
    Step *pixels = lower_index(l, extent_of(c, c->conv.pixels));
    Step *channels = lower_index(l, nest_extent(c->conv.channels));
    Step *slab = slab_channels(c, channels);
    Step *panel_rows = emit_with(e, OP_MUL, slab, c->conv.tap_count);
    Step *rows = emit_binary(e, OP_ADD, panel_rows,
                             sum_rows(c, filters, pixels, emit_binary(e, OP_LT, slab, channels)));
    int64_t row_bytes = (int64_t)filters_in_panel(c) * dtype_bytes(c->dtype);
    Step *panel = lower_allocation(l, root, emit_with(e, OP_MUL, rows, row_bytes));
    Step *sums = emit_offset(e, panel, emit_with(e, OP_MUL, panel_rows, row_bytes), DT_U8);
    Step *shape = describe_shape(c);
    Step *plan = lower_runtime(l, "td_rt_plan_windows", DT_PTR,
                               STEPS(l->worker, lower_site(l, root, ""), shape));
    Step *input = element_address(l, read->operands.items[0], read->indices.items);
    emit_call(e, convolution_helper(c),
              STEPS(weights.address, weights.stride, result.address, result.stride, input, plan,
                    panel, sums, filters, pixels, channels, stride_along(c, c->conv.channels),
                    slab));
    if (c->conv.margins.count)
        emit_runtime(e, "td_rt_mend_padding", DT_I64,
                     STEPS(l->worker, shape, plan, describe_operands(c, weights, result)));
    lower_free(l, panel);
}

bool lower_convolution(Lowering *l, const Instr *nest) {
    Algebra *a = l->algebra;
    FilterLanes c = {.l = l};
    const Contraction *found = &c.found;
    MatrixStrides strides;
    if (!nest->whole.has_filter_lanes || !contraction_match(l->c, nest, &c.found) ||
        found->element != found->total ||
        !convolution_match(a, found, nest->whole.window_side, nest->whole.has_channels_last,
                           &c.conv) ||
        !contraction_operand_strides(a, found, c.conv.weights, c.conv.filters.nests,
                                     c.conv.filters.count, &strides))
        return false;
    Matrix result;
    if (!product_begin(l, found, &result)) return false;
    c.dtype = found->total->type.dtype;
    c.transposes_weights = index_is(strides.k, 1);
    choose_panel(&c);
    choose_runs(&c);
    choose_channels(&c);
    const Instr *read = c.conv.weights->def;
    Matrix weights = {element_address(l, read->operands.items[0], read->indices.items), NULL};
    weights.stride = lower_index(l, c.transposes_weights ? strides.own : strides.k);
    call_convolution(&c, weights, result);
    return true;
}

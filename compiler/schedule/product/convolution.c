// Chooses the panels, slabs and runs of a convolution's tile, and describes it to the runtime.
#include "schedule/product/convolution.h"

#include "ir/nest.h"
#include "runtime/windows.h"
#include <stdlib.h>

static int most_vectors(const Convolution *c) {
    int vectors = (c->l->planner.machine->vector_registers - 1) / (LONGEST_RUN + 1);
    return vectors < MOST_TILE_VECTORS ? vectors : MOST_TILE_VECTORS;
}

// Of the panels that leave the fewest lanes idle, the widest.
static int choose_vectors(const Convolution *c, const Index *filters) {
    int vectors = most_vectors(c);
    while (vectors > 2 && !index_is_multiple(c->l->algebra, filters, (int64_t)vectors * c->lanes))
        vectors--;
    return vectors;
}

// The channels of a slab. Its panel takes a little over a quarter of the first cache. That is so for the
// widest panel, since which one is used depends on the threads.
static int64_t longest_channels(const Convolution *c) {
    enum { FEWEST_TERMS = 144 }; // With fewer, the sums would be loaded and stored too often.
    const Machine *machine = c->l->planner.machine;
    int64_t terms = machine->l1_bytes * (getenv("SL") ? atoi(getenv("SL")) : 9) / 32 / ((int64_t)most_vectors(c) * machine->vector_bytes);
    if (terms < FEWEST_TERMS) terms = FEWEST_TERMS;
    int64_t steps = terms / c->taps / c->together;
    return (steps ? steps : 1) * c->together;
}

// A few channels all go together, unless the panel would grow too long.
static int channels_together(const Convolution *c, const Index *channels) {
    enum { USUAL = 4, MOST = 6, MOST_TERMS = 256 };
    bool are_few = index_is_const(channels) && channels->constant >= 1 && channels->constant <= MOST;
    if (are_few && channels->constant * c->taps <= MOST_TERMS) return (int)channels->constant;
    return USUAL * c->taps <= MOST_TERMS ? USUAL : USUAL / 2;
}

static Step *stride_along(const Convolution *c, const Instr *nest) {
    Algebra *a = c->l->algebra;
    return lower_index(c->l, index_stride(a, access_position(a, c->found->right->def), nest_axis(nest)));
}

static void describe_axes(const Convolution *c, StepList *fields, const Instr *const *nests, int count, int room) {
    Lowering *l = c->l;
    for (int i = count - room; i < count; i++) {
        VEC_PUSH(l->c, *fields, i < 0 ? emit_int(l->e, 1) : lower_index(l, nest_extent(nests[i])));
        VEC_PUSH(l->c, *fields, i < 0 ? emit_int(l->e, 0) : stride_along(c, nests[i]));
    }
}

// The address of a WindowShape.
static Step *describe(const Convolution *c) {
    Lowering *l = c->l;
    Emitter *e = l->e;
    const Contraction *found = c->found;
    MarginList margins = found->maps[0]->whole.margins;
    StepList fields = {0};
    describe_axes(c, &fields, found->maps + found->m_count, found->map_count - found->m_count, PIXEL_AXES);
    describe_axes(c, &fields, found->sums + 1, found->sum_count - 1, TAP_AXES);
    Step *rest[] = {emit_int(e, filters_in_panel(c)),
                    emit_int(e, c->shortest_run), emit_int(e, margins.count)};
    for (int i = 0; i < COUNT_OF(rest); i++) VEC_PUSH(l->c, fields, rest[i]);
    VEC_EACH (m, margins) {
        Step *margin[] = {emit_int(e, PIXEL_AXES - found->map_count + m.map),
                          emit_int(e, TAP_AXES - found->sum_count + m.sum),
                          lower_index(l, m.base), emit_int(e, m.step), emit_int(e, m.dilation)};
        for (int i = 0; i < COUNT_OF(margin); i++) VEC_PUSH(l->c, fields, margin[i]);
    }
    Step *shape = emit_stack(e, sizeof(WindowShape));
    VEC_EACH (field, fields) emit_store_slot(e, shape, field_at, field);
    return shape;
}

// Each length of run is more code, which only few pixels repay.
static int choose_shortest_run(const Convolution *c) {
    enum { SHORTEST = 4, FEW_IN_BOX = 100, FEW_WITH_MARGINS = 500 };
    double pixels = c->found->n;
    return pixels <= (c->has_margins ? FEW_WITH_MARGINS : FEW_IN_BOX) ? SHORTEST : LONGEST_RUN;
}

// The rows of a panel's width that the sums take. With a single slab all panels share theirs.
static Step *sum_rows(const Convolution *c, Step *filters, Step *pixels, Step *has_slabs) {
    Emitter *e = c->l->e;
    Step *panels = divide_up(e, filters, emit_int(e, filters_in_panel(c)));
    return emit_binary(e, OP_MUL, pixels, emit_select(e, has_slabs, panels, emit_int(e, 1)));
}

static void call_convolution(const Convolution *c, Matrix weights, Matrix result) {
    Lowering *l = c->l;
    Emitter *e = l->e;
    const Contraction *found = c->found;
    const Instr *root = found->maps[0], *read = found->right->def;
    Step *filters = lower_index(l, nests_extent(l->algebra, found->maps, found->m_count));
    Step *pixels = lower_index(l, nests_extent(l->algebra, found->maps + found->m_count, found->map_count - found->m_count));
    Step *channels = lower_index(l, nest_extent(found->sums[0]));
    Step *slab = emit_with(e, OP_MAX, emit_with(e, OP_MIN, channels, longest_channels(c)), 1);
    Step *panel_rows = emit_with(e, OP_MUL, slab, c->taps);
    Step *rows = emit_binary(e, OP_ADD, panel_rows, sum_rows(c, filters, pixels, emit_binary(e, OP_LT, slab, channels)));
    int64_t row_bytes = (int64_t)filters_in_panel(c) * dtype_bytes(c->dtype);
    Step *panel = lower_allocation(l, root, emit_with(e, OP_MUL, rows, row_bytes));
    Step *sums = emit_offset(e, panel, emit_with(e, OP_MUL, panel_rows, row_bytes), DT_U8);
    Step *shape = describe(c);
    Step *plan = lower_runtime(l, "td_rt_plan_windows", DT_PTR, STEPS(l->worker, lower_site(l, root, ""), shape));
    emit_call(e, convolution_helper(c),
              STEPS(weights.address, weights.stride, result.address, result.stride,
                    element_address(l, read->operands.items[0], read->indices.items), plan, panel, sums,
                    filters, pixels, channels, stride_along(c, found->sums[0]), slab));
    lower_free(l, plan);
    lower_free(l, panel);
}

void lower_convolution(Lowering *l, const Contraction *found, Matrix weights, bool transposes,
                       Matrix result) {
    Algebra *a = l->algebra;
    const Index *filters = nests_extent(a, found->maps, found->m_count);
    Convolution c = {l, found, found->total->type.dtype, .transposes = transposes};
    c.lanes = l->planner.machine->vector_bytes / dtype_bytes(c.dtype);
    c.vectors = choose_vectors(&c, filters);
    c.has_short_panel = !index_is_multiple(a, filters, filters_in_panel(&c));
    c.has_margins = found->maps[0]->whole.margins.count > 0;
    c.shortest_run = choose_shortest_run(&c);
    c.taps = nests_extent(a, found->sums + 1, found->sum_count - 1)->constant;
    c.together = channels_together(&c, nest_extent(found->sums[0]));
    c.has_odd_channels = !index_is_multiple(a, nest_extent(found->sums[0]), c.together);
    call_convolution(&c, weights, result);
}

// Chooses how many threads work on one step of a nest. Neighbouring threads should touch
// neighbouring memory, and there should be enough of them to keep the GPU busy.
#include "schedule/gpu/gpu.h"

#include "ir/contraction.h"
#include "ir/gpu_limits.h"
#include "ir/nest.h"

#include <math.h>

enum {
    SHORTEST_SHARED = 5,    // A nest with fewer steps is not worth a team.
    STEPS_A_THREAD = 4,     // The fewest that repay pooling.
    ELEMENTS_A_THREAD = 16, // Of a row: four wide loads in flight.
    SECTOR_THREADS = 8,     // They fill a sector of 32 bytes.
    LONG_ROW = 4096,
    WARP_SCRATCH_BYTES = 4 << 10, // With more, too few warps fit in a multiprocessor.
    ENOUGH_BLOCKS = 256,
    FEWEST_VECTORISED = 4096,
};

// What the body of one step holds.
typedef struct {
    Lowering *l;
    const Value *axis; // The one that neighbouring items differ in; NULL if there is one item.
    double steps;      // Of its longest nest.
    bool is_known, is_irregular;
    double along, across; // Accesses that are contiguous in the body's own nests, and in `axis`.
    double scratch_bytes;
    int narrowest; // In bytes, of the accesses across.
} Survey;

static double power_above(double x) { return exp2(ceil(log2(fmax(x, 1)))); }
static double power_below(double x) { return exp2(floor(log2(fmax(x, 1)))); }
static double clamp(double x, double least, double most) { return fmin(fmax(x, least), most); }

static bool is_near(const Index *stride) { return stride && fabs(index_estimate(stride)) <= 1; }
static bool is_unit(const Index *stride) { return is_near(stride) && !index_is(stride, 0); }

static void survey_access(Survey *s, const Instr *access, const Value *inner_axis, double times) {
    Algebra *a = s->l->algebra;
    const Value *tensor = access->operands.items[0];
    if (!inner_axis || (tensor->block->owner && outermost_nest(tensor->block->owner))) return;
    const Index *position = access_position(a, access);
    const Index *inner = index_stride(a, position, inner_axis);
    const Index *outer = s->axis ? index_stride(a, position, s->axis) : NULL;
    bool is_shared = is_near(outer) && !index_uses_results(position, outermost_nest(access));
    if (is_unit(inner) && !is_shared) s->along += times;
    if (!is_unit(outer) || is_near(inner)) return;
    s->across += times;
    if (dtype_bytes(tensor->type.dtype) < s->narrowest)
        s->narrowest = dtype_bytes(tensor->type.dtype);
}

static void survey_results(Survey *s, const Instr *instr, double times) {
    VEC_EACH (result, instr->results) {
        if (result->type.rank && !tensor_destination(result))
            s->scratch_bytes += type_elements(result->type) * dtype_bytes(result->type.dtype);
        if (result->type.rank != 1 || !tensor_destination(result)) continue;
        Place place = place_in_whole(s->l, result);
        bool is_dense = !place.strides || index_is(place.strides[0], 1);
        *(is_dense ? &s->along : &s->across) += times;
    }
}

static void survey_nest(Survey *s, const Instr *nest) {
    double steps = 1;
    bool is_known = true;
    for (const Instr *inner = nest; inner && gpu_writes_commute(s->l->algebra, inner);
         inner = nest_inner(inner)) {
        steps *= nest_steps(inner);
        is_known &= index_is_known(nest_extent(inner));
    }
    s->is_irregular |= steps > 1 && index_uses_results(nest_extent(nest), outermost_nest(nest));
    if (steps > s->steps) s->is_known = is_known;
    s->steps = fmax(s->steps, steps);
}

static void survey(Survey *s, const Instr *instr, const Value *inner_axis, double times) {
    if (instr->kind == IR_READ || instr->kind == IR_WRITE)
        survey_access(s, instr, inner_axis, times);
    if (instr->kind == IR_NEST || instr->kind == IR_LOOP) times *= nest_steps(instr);
    if (instr->kind == IR_NEST) survey_nest(s, instr);
    if (instr->kind == IR_NEST && !index_is(nest_extent(instr), 1)) inner_axis = nest_axis(instr);
    if (outermost_nest(instr) != instr) survey_results(s, instr, times);
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs) survey(s, inner, inner_axis, times);
}

static Survey survey_item(Lowering *l, const Layout *layout, const Instr *nest) {
    Survey s = {.l = l, .steps = 1, .is_known = true, .narrowest = 8};
    if (!layout->count) {
        survey(&s, nest, NULL, 1);
        return s;
    }
    const Plan *last = layout->loops[layout->count - 1];
    if (!index_is(last->extent, 1)) s.axis = last->axis;
    VEC_EACH (instr, plan_innermost(last)->blocks[0]->instrs) survey(&s, instr, NULL, 1);
    return s;
}

// `wanted` is how many threads there are work for.
static int threads_for_item(const Survey *s, double items, double wanted) {
    if (s->steps < SHORTEST_SHARED) return 1;
    double threads = fmin(power_above(wanted / items), power_below(s->steps / STEPS_A_THREAD));
    double for_row = power_below(s->steps / ELEMENTS_A_THREAD);
    if (s->is_irregular) threads = fmax(threads, SECTOR_THREADS);
    if (s->along > s->across && !s->is_irregular)
        threads = fmax(threads, fmin(clamp(for_row, SECTOR_THREADS, WARP), power_above(s->steps)));
    if (s->scratch_bytes > threads * WARP_SCRATCH_BYTES / WARP && s->steps > WARP)
        threads = fmax(threads, power_above(s->scratch_bytes * WARP / WARP_SCRATCH_BYTES));
    if (s->along > s->across && s->steps >= LONG_ROW && !s->is_irregular)
        threads = fmax(threads, fmin(for_row, 0.5 * MOST_THREADS));
    return (int)fmin(threads, fmin(MOST_THREADS, power_above(s->steps)));
}

static bool only_collects(Algebra *a, const Plan *plan) {
    for (int i = 0; i < plan->count; i++)
        if (!nest_all(plan->nests[i], combine_collects) || !gpu_writes_commute(a, plan->nests[i]))
            return false;
    return true;
}

// The nests of a plan that collapses must all commute, or else the first goes alone.
static Plan *plan_for(Lowering *l, const Instr *nest) {
    Plan plan = plan_without_lanes(l->algebra, nest);
    for (int i = 1; i < plan.count; i++)
        if (!gpu_writes_commute(l->algebra, plan.nests[i])) plan = plan_single(nest);
    return compiler_copy(l->c, &plan, sizeof plan);
}

static void add_loop(Layout *layout, const Plan *plan) {
    layout->loops[layout->count++] = plan;
    layout->items *= fmax(index_estimate(plan->extent), 1);
}

// The maps from `outer` inwards that form a box. A tile is one item.
static Layout find_maps(Lowering *l, const Instr *outer) {
    Layout layout = {.items = 1};
    for (const Instr *nest = outer;
         nest && layout.count < MAX_RANK && nest->stays == outer->stays;) {
        const Plan *plan = plan_for(l, nest);
        if (!only_collects(l->algebra, plan) || index_inside(plan->extent, outer)) break;
        add_loop(&layout, plan);
        nest = nest_inner(plan_innermost(plan));
    }
    return layout;
}

static void give_lanes(Lowering *l, Layout *layout, double fewest_items) {
    if (!layout->count || layout->threads > 1) return;
    Plan *last = (Plan *)layout->loops[layout->count - 1];
    if (!index_is_known(last->extent) || layout->items >= fewest_items) gpu_give_lanes(l, last);
    layout->items /= last->lanes;
}

static bool is_plain_reduction(const Instr *instr) {
    return instr->kind == IR_NEST && !(instr->traits & HAS_WRITES) &&
           nest_all(instr, combine_reduces);
}

// Interleaved teams share their barriers, so they must all take one path.
static bool may_interleave(const Layout *layout, const Instr *root) {
    if (!layout->count || root->traits & (MAY_FAIL | HAS_WRITES)) return false;
    VEC_EACH (instr, plan_innermost(layout->loops[layout->count - 1])->blocks[0]->instrs)
        if (!instr_is_light(instr) && !is_plain_reduction(instr)) return false;
    return true;
}

static void interleave(Layout *layout, const Survey *s) {
    double fewest = (double)WARP / s->narrowest;
    double columns = clamp(power_below(layout->items / ENOUGH_BLOCKS), fewest, WARP);
    columns = fmin(fmax(columns, SECTOR_THREADS), power_above(layout->items));
    layout->columns = (int)columns;
    layout->threads = (int)clamp(layout->threads, 2 * WARP / columns, MOST_THREADS / columns);
}

static bool holds_contraction(Lowering *l, const Layout *layout) {
    VEC_EACH (instr, plan_innermost(layout->loops[layout->count - 1])->blocks[0]->instrs)
        if (contraction_within(l->c, instr)) return true;
    return false;
}

Layout layout_of_grid(Lowering *l, const Instr *root) {
    Layout layout = find_maps(l, root);
    Survey s = survey_item(l, &layout, root);
    layout.threads = threads_for_item(&s, layout.items, BUSY_THREADS);
    bool knows_items = true;
    for (int i = 0; i < layout.count; i++) knows_items &= index_is_known(layout.loops[i]->extent);
    // Where both sizes are guesses, a warp is never far wrong.
    if (!s.is_known && !knows_items && s.along > s.across && layout.threads > WARP)
        layout.threads = WARP;
    if (layout.threads > 1 && s.across > s.along && may_interleave(&layout, root))
        interleave(&layout, &s);
    if (!layout.columns && layout.count && holds_contraction(l, &layout))
        layout.threads = PRODUCT_THREADS;
    give_lanes(l, &layout, FEWEST_VECTORISED);
    return layout;
}

Layout layout_of_team(Lowering *l, const Instr *nest) {
    Team team = l->gpu->team;
    int size = team_size(team);
    Layout layout = size > 1 ? find_maps(l, nest) : (Layout){.items = 1};
    if (!layout.count && gpu_writes_commute(l->algebra, nest) && !nest_scans(nest))
        add_loop(&layout, plan_for(l, nest));
    if (!layout.count) return layout;
    Survey s = survey_item(l, &layout, nest);
    int threads = team.low > 1 ? 1 : threads_for_item(&s, layout.items, size);
    bool needs_all = threads >= size || (threads > WARP && 2 * WARP * layout.items <= size);
    layout.threads = needs_all ? size : threads > WARP ? WARP : threads;
    give_lanes(l, &layout, 4.0 * size);
    return layout;
}

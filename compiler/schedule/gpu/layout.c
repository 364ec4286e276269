// Chooses how many threads work on one step of a nest. Neighbouring threads should touch
// neighbouring memory, and there should be enough of them to keep the GPU busy.
#include "schedule/gpu/survey.h"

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
    ENOUGH_BLOCKS = 128,
    AMPLE_COLUMNS = 4096, // For a thread each, where teams cannot be interleaved.
    FEWEST_VECTORISED = 4096,
};

static double power_above(double x) { return exp2(ceil(log2(fmax(x, 1)))); }
static double power_below(double x) { return exp2(floor(log2(fmax(x, 1)))); }
static double clamp(double x, double least, double most) { return fmin(fmax(x, least), most); }

// For neighbouring threads to read neighbouring elements of a row.
static double threads_for_row(const Survey *s) {
    double for_row = power_below(s->steps / ELEMENTS_A_THREAD);
    // A row that is passed over several times stays in the registers of a team that is large
    // enough.
    if (s->passes > 1 && s->is_known && s->steps <= MOST_THREADS * MOST_OWN_ELEMENTS)
        for_row = power_above(s->steps / ELEMENTS_A_THREAD);
    else if (s->steps < LONG_ROW)
        for_row = fmin(for_row, WARP);
    else
        for_row = fmin(for_row, 0.5 * MOST_THREADS);
    return fmax(for_row, SECTOR_THREADS);
}

// `wanted` is how many threads there are work for.
static int threads_for_item(const Survey *s, double items, double wanted) {
    if (s->work < SHORTEST_SHARED) return 1;
    double threads = fmin(power_above(wanted / items), power_below(s->work / STEPS_A_THREAD));
    if (s->is_irregular) threads = fmax(threads, SECTOR_THREADS);
    if (s->along > s->across && !s->is_irregular && s->steps >= SHORTEST_SHARED)
        threads = fmax(threads, fmin(threads_for_row(s), power_above(s->steps)));
    if (s->scratch_bytes > threads * WARP_SCRATCH_BYTES / WARP && s->steps > WARP)
        threads = fmax(threads, power_above(s->scratch_bytes * WARP / WARP_SCRATCH_BYTES));
    // Every thread of a team runs such a loop, and they meet at each of its writes.
    if (s->in_turn * WARP >= s->work) threads = fmin(threads, WARP);
    return (int)fmin(threads, fmin(MOST_THREADS, power_above(s->work)));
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

// A thread that has little to fetch takes several items, so that more loads are in flight.
static int turns_for(const Layout *layout) {
    enum { MOST_TURNS = 4, LARGEST = 320 };
    if (!layout->count || layout->threads > 1) return 1;
    const Plan *last = layout->loops[layout->count - 1];
    const Instr *nest = plan_innermost(last);
    if (last->lanes > 1 || !nest_has_light_body(nest) || nest->traits & MAY_FAIL) return 1;
    int turns = MOST_TURNS;
    while (turns > 1 &&
           (turns * instr_code_size(nest) > LARGEST || layout->items < 2.0 * turns * BUSY_THREADS))
        turns /= 2;
    return turns;
}

// Where the number of items and their sizes are all guesses. A window that slides is likely to be
// short, and a batch of recurrences small. Otherwise a warp is never far wrong.
static int threads_by_guess(const Survey *s, int threads) {
    if (s->slides && !s->along) return 1;
    if (s->has_looped_products) return MOST_THREADS;
    return s->along > s->across && threads > WARP ? WARP : threads;
}

Layout layout_of_grid(Lowering *l, const Instr *root) {
    Layout layout = find_maps(l, root);
    Survey s = survey_item(l, &layout, root);
    layout.threads = threads_for_item(&s, layout.items, BUSY_THREADS);
    bool knows_items = true;
    for (int i = 0; i < layout.count; i++) knows_items &= index_is_known(layout.loops[i]->extent);
    if (!s.is_known && !knows_items) layout.threads = threads_by_guess(&s, layout.threads);
    if (layout.threads > 1 && s.across > s.along) {
        if (may_interleave(&layout, root))
            interleave(&layout, &s);
        else if (layout.count && layout.items >= AMPLE_COLUMNS && !s.scratch_bytes)
            layout.threads = 1;
    }
    if (!layout.columns && layout.count && holds_contraction(l, &layout))
        layout.threads = PRODUCT_THREADS;
    give_lanes(l, &layout, FEWEST_VECTORISED);
    layout.turns = turns_for(&layout);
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

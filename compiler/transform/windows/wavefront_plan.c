// Decides whether a stencil runs as wavefronts, and cuts it into passes, strips and bands.
#include "transform/windows/wavefront.h"

#include "ir/nest.h"

#include <math.h>

enum {
    UNCACHED_BYTES = 24 << 20,
    FEWEST_STEPS = 16,
    FEWEST_STEPS_OF_PASS = 4,
    FEWEST_ROWS = 64,
    FEWEST_COLUMNS = 128, // Then a strip whose columns wrap has none of them twice.
    FEWEST_VECTORS = 16,
    MANY_COLUMNS = 768,
    LEAST_WORK = 1 << 22, // Elements times steps. It takes some 20 ms longer to compile.
    LARGEST_STEP = 400,   // In machine instructions. It is copied several times.
};

static int64_t larger(int64_t x, int64_t y) { return x > y ? x : y; }
static int64_t smaller(int64_t x, int64_t y) { return x < y ? x : y; }
static int64_t span_of(Reach reach) { return reach.before + reach.after; }
static int64_t longer_side(Reach reach) { return larger(reach.before, reach.after); }

// It must not read rows that are not ready, nor overwrite those that the last stage still needs.
int64_t stage_lag(const Stencil *s, int position) {
    const Stage *last = &s->stages.items[(position ? position : s->stages.count) - 1];
    return larger(s->stages.items[position].axes[ROWS].reach.after, last->axes[ROWS].reach.before);
}

// The steps of a pass, for a task that owns so many rows or columns. More would widen its margins,
// and fewer would load and store the grids more often, which takes as long as about five steps.
static const Index *steps_for(Algebra *a, const Index *owned, Reach reach) {
    return index_div(a, index_offset(a, owned, 100), index_const(a, 5 * larger(span_of(reach), 1)));
}

static bool add_arithmetic(const void *cycles, const Instr *instr) {
    if (instr->kind == IR_OP && VEC_LAST(instr->operands)->type.dtype != DT_BOOL)
        *(double *)cycles += instr_is_long(instr) ? INFINITY : instr_cycles(instr);
    return false;
}

// The cycles of a step's operations on one element. With a function such as `exp` they are endless,
// since memory then keeps up as it is.
static double arithmetic_of(const Stencil *s) {
    double cycles = 0;
    for (int i = 0; i < s->stages.count; i++) {
        const Stage *stage = &s->stages.items[i];
        if (stage->axes[ROWS].nest && stage->axes[COLUMNS].nest)
            instr_any(stage->instr, add_arithmetic, &cycles);
    }
    return cycles;
}

static void require(Algebra *a, Wavefront *w, const Index *x, int64_t least) {
    VEC_PUSH(a->c, w->bounds, index_offset(a, x, -least));
}

static bool find_bounds(Algebra *a, Wavefront *w) {
    const Stencil *s = &w->stencil;
    require(a, w, nest_extent(s->loop), FEWEST_STEPS);
    require(a, w, index_scale(a, nest_extent(s->loop), -1), -LARGEST_OPAQUE);
    require(a, w, s->sizes[ROWS], FEWEST_ROWS);
    require(a, w, s->sizes[COLUMNS], larger(FEWEST_COLUMNS, FEWEST_VECTORS * w->lanes));
    // While the grids stay in the caches there is little to gain but the time of their loads. Only
    // light steps then repay short passes, columns that wrap and so have margins on both sides, or
    // narrow elements, which are slow to turn.
    const Index *elements = index_product(a, s->sizes, 2);
    int64_t bytes = (int64_t)(s->grids.count + s->heirs.count) * dtype_bytes(s->dtype);
    bool is_costly = s->wraps[COLUMNS] || dtype_bytes(s->dtype) < 4;
    bool is_light = arithmetic_of(s) <= 0.6 * (double)w->most_steps;
    if (!is_light || (is_costly && s->loop->results.count > 1))
        require(a, w, elements, UNCACHED_BYTES / bytes);
    else if (is_costly)
        require(a, w, s->sizes[COLUMNS], MANY_COLUMNS);
    if (instr_work_is_known(s->loop) && nest_steps(s->loop) * index_estimate(elements) < LEAST_WORK)
        return false;
    VEC_EACH (bound, w->bounds)
        if (index_is_const(bound) && bound->constant < 0) return false;
    return true;
}

// The rows around a front, with their margins, must fit the first cache, and a ring of two grids
// about half of the second.
static int64_t strip_bytes(const Function *f) {
    enum { ROWS_IN_L1 = 15, ROWS_IN_L2 = 240, WIDEST = 8192 };
    int64_t bytes = smaller(function_l1_bytes(f) / ROWS_IN_L1, function_l2_bytes(f) / ROWS_IN_L2);
    return larger(smaller(bytes, WIDEST) / CACHE_LINE * CACHE_LINE,
                  FEWEST_COLUMNS * sizeof(double));
}

bool wavefront_plan(const Function *f, const Instr *loop, Wavefront *w) {
    Algebra *a = f->algebra;
    const Stencil *s = &w->stencil;
    *w = (Wavefront){0};
    if (loop->kind != IR_LOOP || loop->flag || outermost_nest(loop) ||
        !stencil_find(a, loop, &w->stencil) || instr_code_size(loop) > LARGEST_STEP ||
        isinf(arithmetic_of(s)) || function_uses_gpus(f))
        return false;
    w->lanes = function_lanes(f, s->dtype);
    for (int i = 0; i < s->stages.count; i++) {
        w->halo = larger(w->halo, longer_side(s->stages.items[i].axes[COLUMNS].reach));
        w->lag += stage_lag(s, i);
    }
    w->most_columns = strip_bytes(f) / dtype_bytes(s->dtype);
    // The ring also holds the rows behind the last stage, and one that is being turned.
    int64_t room = RING_ROWS - FRONT_ROWS - WIDEST_REACH - 1;
    const Index *steps = steps_for(a, index_const(a, w->most_columns), s->reach[COLUMNS]);
    w->most_steps = smaller(room / larger(w->lag, 1), steps->constant);
    return w->most_steps >= FEWEST_STEPS_OF_PASS && find_bounds(a, w);
}

static const Index *shares(Builder *b, const Index *x, const Index *y) {
    Algebra *a = b->algebra;
    return ir_opaque(b, index_div_up(a, x, y));
}

// As few strips as fit the cache, and then as many bands, or more strips, as give all threads the
// same work.
static void count_tasks(Builder *b, const Wavefront *w, int thread_count, Cuts *cuts) {
    Algebra *a = b->algebra;
    const Index *threads = index_const(a, thread_count);
    const Index *fewest = index_ceil_div(a, cuts->sizes[COLUMNS], w->most_columns);
    fewest = ir_opaque(b, index_max(a, fewest, index_const(a, w->stencil.wraps[COLUMNS] ? 2 : 1)));
    const Index *bands = index_div(a, cuts->sizes[ROWS], index_const(a, FEWEST_ROWS / 2));
    bands = index_min(a, bands, index_div(a, threads, fewest));
    cuts->counts[ROWS] = ir_opaque(b, index_max(a, bands, index_const(a, 1)));
    const Index *most = index_offset(a, index_scale(a, fewest, 2), -1);
    const Index *round =
        ir_opaque(b, index_min(a, index_div(a, threads, cuts->counts[ROWS]), most));
    cuts->counts[COLUMNS] = ir_opaque(b, index_mul(a, shares(b, fewest, round), round));
}

// How many rows or columns a task needs beyond its own, for each step. It needs none at an end of
// the grid.
static const Index *margins(Algebra *a, const Stencil *s, const Cuts *cuts, int axis) {
    const Index *both = index_const(a, span_of(s->reach[axis]));
    const Index *others = index_offset(a, cuts->counts[axis], -1);
    if (s->wraps[axis]) return both;
    return index_min(a, both, index_scale(a, others, longer_side(s->reach[axis])));
}

static const Index *most_steps(Algebra *a, const Wavefront *w, const Cuts *cuts) {
    const Index *most = index_const(a, w->most_steps), *one = index_const(a, 1);
    for (int axis = 0; axis < 2; axis++) {
        const Index *steps = steps_for(a, cuts->owned[axis], w->stencil.reach[axis]);
        const Index *is_free =
            index_sub(a, one, index_min(a, margins(a, &w->stencil, cuts, axis), one));
        most = index_min(a, most, index_add(a, steps, index_scale(a, is_free, w->most_steps)));
    }
    return index_max(a, most, one);
}

Cuts wavefront_cuts(Rewriter *r, const Wavefront *w) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Stencil *s = &w->stencil;
    Cuts cuts = {.total = rewrite_index(r, nest_extent(s->loop))};
    for (int axis = 0; axis < 2; axis++) cuts.sizes[axis] = rewrite_index(r, s->sizes[axis]);
    count_tasks(b, w, function_threads(r->from), &cuts);
    for (int axis = 0; axis < 2; axis++)
        cuts.owned[axis] = shares(b, cuts.sizes[axis], cuts.counts[axis]);
    cuts.steps =
        shares(b, cuts.total, shares(b, cuts.total, ir_opaque(b, most_steps(a, w, &cuts))));
    cuts.passes = shares(b, cuts.total, cuts.steps);
    const Index *beyond = index_mul(a, margins(a, s, &cuts, COLUMNS), cuts.steps);
    const Index *width = index_add(a, cuts.owned[COLUMNS], beyond);
    const Index *jams = ir_opaque(b, index_ceil_div(a, width, JAMMED_VECTORS * w->lanes));
    // It is never more, but scheduling should know that the rows are short.
    int64_t widest = w->most_columns + w->most_steps * span_of(s->reach[COLUMNS]);
    jams = index_min(a, jams, index_const(a, widest / (JAMMED_VECTORS * w->lanes) + 1));
    cuts.vectors = index_scale(a, jams, JAMMED_VECTORS);
    return cuts;
}

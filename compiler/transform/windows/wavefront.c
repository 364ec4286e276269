// A loop that steps grids would take them through the outer caches at every step, and would load
// each neighbour along a row from a place that is not aligned. Here a task takes a strip of the
// grids through dozens of steps in one pass:
//
// - A front of a few rows moves down the strip, and runs all those steps. Each stage lags behind
//   the last by as many rows as it must, so it finds most of them in the first cache.
// - The rows that are under way lie in a ring. Each lane has its own run of columns, so that all
//   neighbours are whole vectors.
// - A strip starts with the margins that its steps need. What is computed from beyond those is
//   nonsense, but never reaches the elements that the strip owns. So no result changes.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/windows/wavefront.h"

// What the strip must hold along an axis, with that many steps to go.
static Interval needed(const Strip *s, int axis, const Index *steps) {
    Algebra *a = s->r->b.algebra;
    Reach reach = s->stencil->reach[axis];
    Interval x = {index_sub(a, s->owned[axis].first, index_scale(a, steps, reach.before)),
                  index_add(a, s->owned[axis].end, index_scale(a, steps, reach.after))};
    if (s->stencil->wraps[axis]) return x;
    return (Interval){index_max(a, x.first, index_const(a, 0)),
                      index_min(a, x.end, s->cuts.sizes[axis])};
}

// Opens a loop over those of the front's rows that lie in the interval, and gives its row.
static Instr *begin_rows(Strip *s, const Index *front, Interval rows, const Index **row) {
    Algebra *a = s->r->b.algebra;
    const Index *first = index_max(a, front, rows.first);
    const Index *end = index_min(a, index_offset(a, front, FRONT_ROWS), rows.end);
    Instr *loop = ring_begin_loop(s, index_sub(a, end, first));
    *row = ir_opaque(&s->r->b, index_add(a, first, index_var(a, nest_axis(loop))));
    return loop;
}

// The grids that are carried on keep their slots, and the next step's maps take the others.
static ValueList next_slots(const Strip *s) {
    Builder *b = &s->r->b;
    bool *is_kept = NEW_ARRAY(b->c, bool, s->stencil->changing);
    ValueList next = VALUES(b->c, s->ring);
    ValueList carried = values_after_first(s->stencil->loop->blocks[0]->yields);
    VEC_EACH (yield, carried) {
        int grid = stencil_grid(s->stencil, yield);
        is_kept[grid] = true;
        VEC_PUSH(b->c, next, ir_index(b, s->slots[grid]));
    }
    for (int grid = 0; grid < s->stencil->changing; grid++)
        if (!is_kept[grid]) VEC_PUSH(b->c, next, ir_index(b, s->slots[grid]));
    return next;
}

static void run_step(Strip *s, const Index *front, const Index *step) {
    Algebra *a = s->r->b.algebra;
    const Index *row = index_sub(a, front, index_scale(a, step, s->plan->lag));
    Interval wanted = needed(s, ROWS, index_sub(a, s->steps, step));
    rewrite_bind_axis(s->r, s->stencil->loop, index_add(a, s->first_step, step));
    for (int i = 0; i < s->stencil->stages.count; i++) {
        const Stage *stage = &s->stencil->stages.items[i];
        VEC_EACH (instr, stage->shared) rewrite_instr(s->r, instr);
        row = index_offset(a, row, -stage_lag(s->stencil, i));
        stage_run(s, stage, row, wanted);
    }
}

static void run_steps(Strip *s, const Index *front, const Index *finished) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    Instr *loop = ring_begin_loop(s, s->steps);
    for (int grid = 0; grid < s->stencil->changing; grid++)
        s->slots[grid] =
            index_var(a, ir_carry(b, loop, ir_index(b, s->slots[grid]), ir_scalar_type(DT_I64)));
    const Index *step = index_var(a, nest_axis(loop));
    strip_prefetch(s, step, index_offset(a, front, FRONT_ROWS), finished);
    run_step(s, front, step);
    ValueList last = ir_end_loop(b, loop, ir_bool(b, true), next_slots(s));
    s->ring = last.items[0];
    for (int grid = 0; grid < s->stencil->changing; grid++)
        s->slots[grid] = index_var(a, last.items[grid + 1]);
}

static void run_front(Strip *s, const Index *front) {
    Algebra *a = s->r->b.algebra;
    const Index *finished = index_sub(a, front, index_scale(a, s->steps, s->plan->lag)), *row;
    s->slots = NEW_ARRAY(a->c, const Index *, s->stencil->grids.count);
    for (int grid = 0; grid < s->stencil->grids.count; grid++)
        s->slots[grid] = index_const(a, grid);
    Instr *rows = begin_rows(s, front, needed(s, ROWS, s->steps), &row);
    strip_load_row(s, row);
    ring_end_loop(s, rows);
    run_steps(s, front, finished);
    rows = begin_rows(s, finished, s->owned[ROWS], &row);
    strip_store_row(s, row);
    ring_end_loop(s, rows);
}

// The last strip moves back if it would reach beyond the grid, so that it can be loaded plainly.
static void place_strip(Strip *s, const Index *task) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    const Cuts *cuts = &s->cuts;
    const Index *parts[2];
    index_unflatten(a, task, cuts->counts, 2, parts);
    for (int axis = 0; axis < 2; axis++) {
        const Index *first = index_mul(a, parts[axis], cuts->owned[axis]);
        const Index *end = index_min(a, index_add(a, first, cuts->owned[axis]), cuts->sizes[axis]);
        s->owned[axis] = (Interval){ir_opaque(b, first), ir_opaque(b, end)};
    }
    const Index *first = needed(s, COLUMNS, cuts->steps).first;
    const Index *last = index_sub(a, cuts->sizes[COLUMNS], strip_width(s));
    if (!s->stencil->wraps[COLUMNS])
        first = index_min(a, first, index_max(a, last, index_const(a, 0)));
    s->first_column = ir_opaque(b, first);
}

static void run_strip(Strip *s) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    const Index *top = ir_opaque(b, needed(s, ROWS, s->steps).first);
    const Index *end = index_add(a, s->owned[ROWS].end, index_scale(a, s->steps, s->plan->lag));
    s->ring = ring_new(s);
    Instr *fronts = ring_begin_loop(s, index_ceil_div(a, index_sub(a, end, top), FRONT_ROWS));
    const Index *way = index_scale(a, index_var(a, nest_axis(fronts)), FRONT_ROWS);
    run_front(s, ir_opaque(b, index_add(a, top, way)));
    ring_end_loop(s, fronts);
}

static bool has_sizes(const Value *grid, Type type) {
    return grid->type.sizes[ROWS] == type.sizes[ROWS] &&
           grid->type.sizes[COLUMNS] == type.sizes[COLUMNS];
}

// The loop's operands, which can then be freed.
static Value *stack_operands(const Strip *s, Type type) {
    Builder *b = &s->r->b;
    ValueList operands = rewrite_values(s->r, s->stencil->loop->operands);
    if (has_sizes(operands.items[0], type)) return operands.items[0];
    Value *stacked = ir_blank(b, type);
    VEC_EACH (grid, operands) {
        Instr *update = ir_begin_update(b, stacked);
        Grid g = ir_begin_grid(b, 2, grid->type.sizes);
        const Index *at[] = {stacked_row(s, grid_at, g.axes[ROWS]), g.axes[COLUMNS]};
        ir_write(b, update, at, ir_read(b, grid, g.axes), false)->is_distinct = true;
        ir_end_grid(b, &g, NULL, COMBINE_STACK);
        stacked = ir_end_update(b, update);
    }
    return stacked;
}

static Value *run_passes(Strip *s) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    const Cuts *cuts = &s->cuts;
    const Index *sizes[] = {index_scale(a, cuts->sizes[ROWS], s->stencil->loop->results.count),
                            cuts->sizes[COLUMNS]};
    Type type = ir_type(b->c, s->stencil->dtype, 2, sizes);
    Value *first = stack_operands(s, type);
    if (function_borrows(b->function, first)) s->borrowed = first;
    if (s->borrowed) first = ir_blank(b, type);
    Instr *passes = ir_begin_loop(b, cuts->passes);
    const Index *pass = index_var(a, nest_axis(passes));
    s->stacked = ir_carry(b, passes, first, type);
    s->is_first = ir_nonnegative(b, index_scale(a, pass, -1));
    s->first_step = index_mul(a, pass, cuts->steps);
    s->steps = ir_opaque(b, index_min(a, index_sub(a, cuts->total, s->first_step), cuts->steps));
    s->next_stacked = ir_begin_update(b, ir_blank(b, type));
    Instr *tasks = ir_begin_nest(b, index_product(a, cuts->counts, 2), NULL);
    tasks->flag = tasks->writes_apart = true;
    s->task = b->block;
    place_strip(s, index_var(a, nest_axis(tasks)));
    run_strip(s);
    ir_end_nest(b, tasks);
    ValueList next = VALUES(b->c, ir_end_update(b, s->next_stacked));
    return ir_end_loop(b, passes, ir_bool(b, true), next).items[0];
}

static Value *unstack(const Strip *s, Value *stacked, int grid, Type type) {
    Builder *b = &s->r->b;
    if (has_sizes(stacked, type)) return stacked;
    Grid g = ir_begin_grid(b, 2, type.sizes);
    const Index *at[] = {stacked_row(s, grid, g.axes[ROWS]), g.axes[COLUMNS]};
    return ir_end_grid(b, &g, ir_read(b, stacked, at), COMBINE_STACK);
}

static bool suits_wavefronts(const void *f, const Instr *loop) {
    Wavefront w;
    return wavefront_plan(f, loop, &w);
}

static void replace(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Wavefront w;
    wavefront_plan(r->from, old, &w);
    Value *is_worth_it = rewrite_bounds(r, w.bounds);
    Scalar known = {0};
    Instr *branch = value_constant(is_worth_it, &known) ? NULL : ir_begin_if(b, is_worth_it);
    if (!branch && !known.i) {
        rewrite_copy(r, old);
        return;
    }
    Strip s = {.r = r, .plan = &w, .stencil = &w.stencil, .cuts = wavefront_cuts(r, &w)};
    Value *stacked = run_passes(&s);
    VEC_EACH (result, old->results)
        rewrite_bind(r, result, unstack(&s, stacked, result_at, rewrite_type(r, result->type)));
    if (branch) rewrite_else_copy(r, branch, old);
}

Function *run_wavefronts(const Function *f) {
    return rewrite_where(f, suits_wavefronts, replace, (void *)f);
}

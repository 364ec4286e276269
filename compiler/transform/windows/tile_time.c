// A loop that sweeps a stencil over a large tensor would take it through memory at every step. Here
// a band of rows takes several steps at once while it is in the cache. It starts with the rows
// around it that those steps need, and sheds some at each, so bands are independent and no result
// changes.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"

#include <math.h>
#include <stdlib.h>

enum {
    SHARED_CACHE_BYTES = 12 << 20, // A smaller tensor and its successor stay in the last cache.
    // Two of these are about a core's share of that cache. Bands that fit the second cache would
    // repeat too many rows.
    BAND_BYTES = 3 << 19,
    FEWEST_STEPS = 3,
    MOST_STEPS = 32,
};

typedef struct {
    const Instr *sweep;
    const Value *state;
    Algebra *algebra;
    int64_t reach;       // How many rows away a step looks.
    int64_t steps, rows; // Of a band.
} Stencil;

static bool resists_bands(const void *data, const Instr *instr) {
    Stencil *s = (Stencil *)data;
    if (instr->kind == IR_LOOP || instr->kind == IR_UPDATE) return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (yield == s->state) return true;
    bool is_operand = false;
    VEC_EACH (operand, instr->operands) is_operand |= operand == s->state;
    if (!is_operand) return false;
    if (instr->kind != IR_READ) return true;
    const Index *away =
        index_sub(s->algebra, instr->indices.items[0], index_var(s->algebra, nest_axis(s->sweep)));
    if (index_is_const(away) && llabs(away->constant) > s->reach) s->reach = llabs(away->constant);
    return !index_is_const(away);
}

// The nest that makes the next value of the loop's one tensor, if that is all that the loop does.
static const Instr *only_sweep(const Instr *loop) {
    if (!loop_runs_to_limit(loop) || loop->results.count != 1) return NULL;
    if (outermost_nest(loop) || loop->traits & ~MAY_MISBEHAVE || loop_resizes(loop, 0)) return NULL;
    const Block *body = loop->blocks[0];
    const Instr *sweep = block_only_nest(body);
    if (!sweep || !nest_is(sweep, COMBINE_STACK) || sweep->join_axis || instr_on_gpu(sweep))
        return NULL;
    return body->yields.items[1] == sweep->results.items[0] ? sweep : NULL;
}

// For a loop that takes so many steps.
static bool find_stencil(const Function *f, const Instr *loop, double steps, Stencil *s) {
    *s = (Stencil){.sweep = only_sweep(loop), .algebra = f->algebra, .reach = 0};
    if (!s->sweep || !instr_work_is_known(s->sweep) || steps < FEWEST_STEPS) return false;
    s->state = loop->blocks[0]->params.items[1];
    VEC_EACH (instr, loop->blocks[0]->instrs)
        if (instr_any(instr, resists_bands, s)) return false;
    double bytes = type_elements(s->state->type) * dtype_bytes(s->state->type.dtype);
    if (bytes < SHARED_CACHE_BYTES) return false;
    // The rows around a band are a third of it at first, at the most.
    double held = BAND_BYTES * nest_steps(s->sweep) / bytes;
    if (f->threads) held = fmin(held, nest_steps(s->sweep) / f->threads);
    s->steps = (int64_t)fmin(held / 6 / fmax((double)s->reach, 1), MOST_STEPS);
    s->rows = (int64_t)held - 2 * s->steps * s->reach;
    return s->steps >= FEWEST_STEPS;
}

static bool is_large_stencil(const void *f, const Instr *loop) {
    return loop->kind == IR_LOOP && find_stencil(f, loop, nest_steps(loop), &(Stencil){0});
}

typedef struct {
    const Index *first, *count;
} Rows;

// What a band holds when it has that many steps to go.
static Rows rows_held(Algebra *a, const Stencil *s, const Chunks *band, const Index *steps) {
    const Index *margin = index_scale(a, steps, s->reach);
    const Index *first = index_max(a, index_sub(a, band->first, margin), index_const(a, 0));
    const Index *end =
        index_min(a, index_add(a, index_add(a, band->first, band->count), margin), band->total);
    return (Rows){first, index_max(a, index_sub(a, end, first), index_const(a, 0))};
}

static Type with_rows(Compiler *c, Type type, const Index *rows) {
    const Index *sizes[MAX_RANK] = {rows};
    for (int axis = 1; axis < type.rank; axis++) sizes[axis] = type.sizes[axis];
    return ir_type(c, type.dtype, type.rank, sizes);
}

static Value *copy_rows(Builder *b, Value *tensor, Rows rows) {
    Grid grid =
        ir_begin_grid(b, tensor->type.rank, with_rows(b->c, tensor->type, rows.count).sizes);
    const Index *at[MAX_RANK];
    for (int axis = 0; axis < grid.rank; axis++) at[axis] = grid.axes[axis];
    at[0] = index_add(b->algebra, at[0], rows.first);
    return ir_end_grid(b, &grid, ir_read(b, tensor, at), COMBINE_STACK);
}

typedef struct {
    const Value *state;
    const Index *first; // The row of the state that the band starts with.
} Shift;

static bool read_band(Rewriter *r, const Instr *instr) {
    const Shift *shift = r->pass;
    if (instr->kind != IR_READ || instr->operands.items[0] != shift->state) return false;
    IndexList at = rewrite_indices(r, instr->indices);
    at.items[0] = index_sub(r->b.algebra, at.items[0], shift->first);
    rewrite_bind(r, instr->results.items[0],
                 ir_read(&r->b, rewrite_value(r, shift->state), at.items));
    return true;
}

static Value *sweep_band(Rewriter *r, const Stencil *s, Rows before, Rows after) {
    RewriteVisit visit = r->visit;
    void *pass = r->pass;
    r->visit = read_band;
    r->pass = &(Shift){s->state, before.first};
    VEC_EACH (instr, s->sweep->parent->instrs)
        if (instr != s->sweep) rewrite_instr(r, instr);
    rewrite_locate(r, s->sweep);
    Value *next =
        chunks_reduce(r, &(Chunks){.first = after.first, .count = after.count}, s->sweep).items[0];
    r->visit = visit;
    r->pass = pass;
    return next;
}

static Value *step_band(Rewriter *r, const Stencil *s, const Chunks *band, Value *state,
                        Rows steps) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Rows held = rows_held(a, s, band, steps.count);
    Value *start = copy_rows(b, state, held), *size = ir_index(b, held.count);
    Instr *loop = ir_begin_loop(b, steps.count);
    size = ir_carry(b, loop, size, size->type);
    size->low = index_const(a, 0);
    rewrite_bind(r, s->state,
                 ir_carry(b, loop, start, with_rows(b->c, state->type, index_var(a, size))));
    const Index *step = index_var(a, nest_axis(loop)), *left = index_sub(a, steps.count, step);
    rewrite_bind_axis(r, s->sweep->parent->owner, index_add(a, steps.first, step));
    Rows after = rows_held(a, s, band, index_offset(a, left, -1));
    Value *next = sweep_band(r, s, rows_held(a, s, band, left), after);
    ValueList last =
        ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, ir_index(b, after.count), next));
    return copy_rows(b, last.items[1], (Rows){index_const(a, 0), band->count});
}

static void tile(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Stencil s;
    find_stencil(r->from, old, nest_steps(old), &s);
    const Index *total = rewrite_index(r, nest_extent(old));
    Value *first = rewrite_value(r, old->operands.items[0]);
    Instr *loop = ir_begin_loop(b, index_ceil_div(a, total, s.steps));
    Value *state = ir_carry(b, loop, first, first->type);
    Rows steps = {.first = index_scale(a, index_var(a, nest_axis(loop)), s.steps)};
    steps.count = index_min(a, index_sub(a, total, steps.first), index_const(a, s.steps));
    rewrite_locate(r, s.sweep);
    Chunks bands = chunks_begin(b, state->type.sizes[0], index_const(a, s.rows));
    ir_yield_piece(b, bands.nest, step_band(r, &s, &bands, state, steps), bands.rows, bands.total);
    Value *next = ir_end_nest(b, bands.nest).items[0];
    rewrite_bind_all(r, old->results, ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, next)));
}

// The only loop in its step, if that is a stencil with too few steps of its own, such as one for
// each colour of a checkerboard; or NULL.
static const Instr *short_stencil_in(const Function *f, const Instr *loop) {
    if (!loop_runs_to_limit(loop) || loop->results.count != 1 || loop->blocks[0]->instrs.count != 1)
        return NULL;
    const Block *body = loop->blocks[0];
    const Instr *inner = value_def(body->yields.items[1], IR_LOOP);
    if (!inner || inner->parent != body || !loop_runs_to_limit(inner) ||
        inner->operands.items[0] != body->params.items[1] || !index_is(nest_extent(inner), 2) ||
        !index_is_bounded(nest_extent(loop)))
        return NULL;
    VEC_EACH (instr, inner->blocks[0]->instrs) {
        ValueList used = instr_free_values(f->algebra->c, instr);
        VEC_EACH (value, used)
            if (value == body->params.items[1]) return NULL; // It sees the outer step's start.
    }
    return find_stencil(f, inner, 2 * nest_steps(loop), &(Stencil){0}) ? inner : NULL;
}

static bool has_short_stencil(const void *f, const Instr *loop) {
    return short_stencil_in(f, loop);
}

static void join_loops(Rewriter *r, const Instr *outer) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *inner = short_stencil_in(r->from, outer);
    const Index *sizes[] = {rewrite_index(r, nest_extent(outer)), nest_extent(inner)}, *steps[2];
    Instr *loop = ir_begin_loop(b, index_product(a, sizes, 2));
    ValueList carried = ir_carry_all(b, loop, rewrite_values(r, outer->operands));
    index_unflatten(a, index_var(a, nest_axis(loop)), sizes, 2, steps);
    rewrite_bind_axis(r, outer, steps[0]);
    ValueList next = rewrite_loop_step(r, inner, steps[1], carried);
    rewrite_bind_all(r, outer->results, ir_end_loop(b, loop, ir_bool(b, true), next));
}

Function *tile_time(const Function *f) {
    f = rewrite_where(f, has_short_stencil, join_loops, (void *)f);
    return rewrite_where(f, is_large_stencil, tile, (void *)f);
}

// A step of a recurrent network has few rows, so its products wait for their weights. Those that
// the recurrence does not pass through are made for a chunk of steps at once: `x[t] @ w` ahead of
// the chunk, and after it `h @ v`, or a gradient's sum of outer products.
#include "transform/passes.h"

#include "ir/devices.h"
#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/recurrent/phases.h"
#include "transform/recurrent/weights.h"

enum {
    CHUNK_BYTES = 1 << 22, // Or as much as half the weights, if that is more.
    GPU_CHUNK_BYTES = 1 << 25,
    FEWEST_STEPS = 4,
    MOST_STEPS = 256,
    LEAST_WEIGHT_BYTES = 1 << 13,
};

typedef struct {
    Rewriter *r;
    Phases phases;
    const Index *first, *count; // Of the chunk's steps.
    ValueList old, stacked;     // The values that have been made for all of those, and where.
} Batch;

static const Index *chunk_steps(Algebra *a, const Phases *p) {
    const Index *one = index_const(a, 1);
    const Index *room = index_const(a, instr_keeps_to_gpu(p->loop) ? GPU_CHUNK_BYTES : CHUNK_BYTES);
    room = index_max(a, index_ceil_div(a, p->weights, 2), room);
    const Index *fitting = index_div(a, room, index_max(a, p->bytes, one));
    return index_max(a, index_min(a, fitting, index_const(a, MOST_STEPS)), one);
}

static bool has_products_to_batch(const void *uses, const Instr *loop) {
    Algebra *a = ((const Uses *)uses)->f->algebra;
    Phases p;
    if (!loop_is_long_and_plain(loop) || outermost_nest(loop) || !phases_find(uses, loop, &p))
        return false;
    const Index *steps = chunk_steps(a, &p);
    return nest_steps(loop) >= 2 * FEWEST_STEPS &&
           index_estimate(p.weights) >= LEAST_WEIGHT_BYTES &&
           (!index_is_const(steps) || steps->constant >= FEWEST_STEPS);
}

// A step's place in the stacks, and the reverse. A sweep's stacks lie as the tapes that it reads
// do.
static const Index *place_of(const Batch *s, const Index *step) {
    Algebra *a = s->r->b.algebra;
    return s->phases.loop->is_sweep ? index_sub(a, index_offset(a, s->count, -1), step) : step;
}

static void enter_step(Batch *s, const Index *place) {
    Builder *b = &s->r->b;
    rewrite_forget(s->r, s->phases.loop);
    rewrite_bind_axis(s->r, s->phases.loop, index_add(b->algebra, s->first, place_of(s, place)));
    VEC_EACH (old, s->old) rewrite_bind(s->r, old, ir_row(b, s->stacked.items[old_at], place));
}

static Instr *open_steps(Batch *s) {
    Instr *nest = ir_begin_nest(&s->r->b, s->count, nest_axis(s->phases.loop)->name);
    enter_step(s, index_var(s->r->b.algebra, nest_axis(nest)));
    return nest;
}

// A scalar that is not stored is made again wherever it is needed, and must round alike each time.
static Value *make_again(Batch *s, const Value *old) {
    s->r->duplicating = true;
    Value *value = rewrite_slice(s->r, s->phases.loop, old);
    s->r->duplicating = false;
    return value;
}

static void copy_with_needs(Batch *s, const Instr *instr) {
    ValueList used = instr_free_values(s->r->b.c, instr);
    VEC_EACH (value, used) make_again(s, value);
    rewrite_copy(s->r, instr);
}

static void note_stacked(Batch *s, ValueList old, Value *const *stacked) {
    VEC_EACH (value, old) {
        VEC_PUSH(s->r->b.c, s->old, value);
        VEC_PUSH(s->r->b.c, s->stacked, stacked[value_at]);
    }
}

static void run_for_all_steps(Batch *s, Phase phase) {
    Builder *b = &s->r->b;
    VEC_EACH (instr, s->phases.loop->blocks[0]->instrs) {
        bool stacks = phases_stack(&s->phases, instr);
        if (phase_of(&s->phases, instr) != phase || !(stacks || instr_must_run(instr))) continue;
        rewrite_locate(s->r, instr);
        Instr *nest = open_steps(s);
        nest->runs_whole = instr_must_run(instr);
        copy_with_needs(s, instr);
        for (int i = 0; stacks && i < instr->results.count; i++)
            ir_yield(b, nest, rewrite_value(s->r, instr->results.items[i]), COMBINE_STACK);
        ValueList stacked = ir_end_nest(b, nest);
        if (stacks) note_stacked(s, instr->results, stacked.items);
    }
}

static bool is_carried_in(const Batch *s, Phase phase, int position) {
    if (phases_carry_in_core(&s->phases, position)) return phase == PHASE_CORE;
    return phase == PHASE_LAST && !s->phases.totals[position].count;
}

// Runs the chunk's steps in order, for the values of `state` that belong to the phase.
static void run_step_by_step(Batch *s, Phase phase, ValueList state) {
    Builder *b = &s->r->b;
    const Instr *old = s->phases.loop;
    const Block *body = old->blocks[0];
    ValueList saved = phase == PHASE_CORE ? s->phases.saved : (ValueList){0};
    ValueList stacks = {0}, params = {0}, next = {0};
    VEC_EACH (value, saved)
        VEC_PUSH(b->c, stacks,
                 ir_blank(b, ir_stacked_type(b->c, s->count, rewrite_type(s->r, value->type))));
    Instr *loop = ir_begin_loop(b, s->count);
    VEC_EACH (stack, stacks) stacks.items[stack_at] = ir_carry(b, loop, stack, stack->type);
    VEC_EACH (value, state)
        VEC_PUSH(b->c, params,
                 is_carried_in(s, phase, value_at) ? ir_carry(b, loop, value, value->type) : NULL);
    const Index *place = place_of(s, index_var(b->algebra, nest_axis(loop)));
    enter_step(s, place);
    VEC_EACH (param, params) {
        // What adds to a total is dead code here.
        Value *value = s->phases.totals[param_at].count ? state.items[param_at] : param;
        if (value) rewrite_bind(s->r, body->params.items[param_at + 1], value);
    }
    VEC_EACH (instr, body->instrs)
        if (phase_of(&s->phases, instr) == phase) copy_with_needs(s, instr);
    VEC_EACH (value, saved)
        VEC_PUSH(b->c, next,
                 ir_set_row(b, stacks.items[value_at], place, rewrite_value(s->r, value)));
    VEC_EACH (param, params)
        if (param) VEC_PUSH(b->c, next, make_again(s, body->yields.items[param_at + 1]));
    Value **last = ir_end_loop(b, loop, ir_bool(b, true), next).items;
    note_stacked(s, saved, last);
    int taken = saved.count;
    VEC_EACH (param, params)
        if (param) state.items[param_at] = last[taken++];
}

// The total, with what all the chunk's steps add to it.
static Value *add_all_steps(Batch *s, Value *total, Addend addend) {
    Builder *b = &s->r->b;
    const Instr *source = addend_source(&s->phases, addend);
    Maps maps = maps_of_tensor(source ? source : addend.map);
    rewrite_locate(s->r, maps.nests[0]);
    Grid grid = ir_begin_grid(b, total->type.rank, total->type.sizes);
    Instr *steps = open_steps(s);
    for (int i = 0; i < maps.count; i++) rewrite_bind_axis(s->r, maps.nests[i], grid.axes[i]);
    ValueList used = instr_free_values(b->c, maps.nests[0]);
    VEC_EACH (value, used)
        if (!value->type.rank) make_again(s, value);
    const Value *term = source ? maps_body(&maps)->yields.items[0] : addend.value;
    ir_yield(b, steps, rewrite_slice(s->r, s->phases.loop, term), COMBINE_SUM);
    Value *sum = ir_end_nest(b, steps).items[0];
    return ir_end_grid(b, &grid, ir_binary(b, OP_ADD, ir_read(b, total, grid.axes), sum),
                       COMBINE_STACK);
}

static void run_chunk(Batch *s, ValueList state) {
    run_for_all_steps(s, PHASE_EARLY);
    run_step_by_step(s, PHASE_CORE, state);
    run_for_all_steps(s, PHASE_LATE);
    run_step_by_step(s, PHASE_LAST, state);
    for (int i = 0; i < state.count; i++)
        VEC_EACH (addend, s->phases.totals[i])
            state.items[i] = add_all_steps(s, state.items[i], addend);
}

// Of the fewest equal parts that are no longer than `most`.
static const Index *even_share(Builder *b, const Index *total, const Index *most) {
    Algebra *a = b->algebra;
    if (!index_is_const(most))
        return ir_as_index(a, ir_within(b, ir_index(b, most), 1, MOST_STEPS));
    if (!index_is_const(total)) return most;
    return index_ceil_div(a, total, index_ceil_div(a, total, most->constant)->constant);
}

static void batch(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Batch s = {.r = r, .first = index_const(a, 0)};
    phases_find(r->pass, old, &s.phases);
    const Index *total = s.count = index_max(a, rewrite_index(r, nest_extent(old)), s.first);
    const Index *most = even_share(b, total, rewrite_index(r, chunk_steps(a, &s.phases)));
    ValueList state = rewrite_values(r, old->operands);
    if (most == total) {
        run_chunk(&s, state);
        rewrite_bind_all(r, old->results, state);
        return;
    }
    Instr *chunks = ir_begin_loop(b, index_div_up(a, total, most));
    VEC_EACH (value, state) state.items[value_at] = ir_carry(b, chunks, value, value->type);
    s.first = index_mul(a, index_var(a, nest_axis(chunks)), most);
    s.count = index_max(a, index_min(a, index_sub(a, total, s.first), most), index_const(a, 0));
    run_chunk(&s, state);
    rewrite_bind_all(r, old->results, ir_end_loop(b, chunks, ir_bool(b, true), state));
}

Function *batch_steps(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_loops_where(f, has_products_to_batch, batch, &uses);
}

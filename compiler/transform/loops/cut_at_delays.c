// In an echo, `y[t] += g * y[t - d]`, a step needs only what was set `d` steps earlier. So the loop
// is cut into runs of `d` steps, each of which can become a map. Where a step seems to look ahead
// instead, as a knapsack's does, there is one run. If `d` is data and turns out otherwise, the loop
// runs as it was written.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/own_slices.h"

enum { SHORTEST_RUN = 12, FEWEST_STEPS = 64 };

typedef struct {
    const Instr *loop;
    OwnSlices own;
    IndexList delays; // How many steps back each late read looks.
    ValueList before; // What the loop carries when the current run starts.
} Delays;

// NULL unless that is the same at every step. The step's own element counts as ahead, as long as
// the step has not yet set it.
static const Index *delay_of(Algebra *a, const Instr *loop, const OwnSlice *slice,
                             const Instr *read) {
    const Value *version = read->operands.items[0];
    const Index *behind = index_sub(a, slice->at[slice->axis], read->indices.items[slice->axis]);
    if (index_inside(behind, loop)) return NULL;
    behind = index_scale(a, behind, slice->direction);
    if (index_is_const(behind)) return behind->constant >= SHORTEST_RUN ? behind : NULL;
    return !version->def && version->block == loop->blocks[0] ? behind : NULL;
}

static bool sets_one_element(const OwnSlice *slice, int rank) {
    for (int axis = 0; axis < rank; axis++)
        if (slice->width[axis]) return false;
    return index_is(slice->stride, 1) && slice->axis == rank - 1;
}

static bool find_delays(Algebra *a, const Instr *loop, Delays *d) {
    *d = (Delays){.loop = loop};
    if (!loop_runs_to_limit(loop) || loop->traits & (HAS_WRITES | HAS_EFFECTS) ||
        nest_steps(loop) < FEWEST_STEPS || !own_slices_with_late_reads(a, loop, &d->own))
        return false;
    VEC_EACH (result, loop->results) {
        const OwnSlice *slice = &d->own.slices[result_at];
        if (result->type.rank && !sets_one_element(slice, result->type.rank)) return false;
        VEC_EACH (read, slice->late_reads) {
            VEC_PUSH(a->c, d->delays, delay_of(a, loop, slice, read));
            if (!VEC_LAST(d->delays)) return false;
        }
    }
    return d->delays.count;
}

static bool has_long_delays(const void *algebra, const Instr *loop) {
    return find_delays((Algebra *)algebra, loop, &(Delays){0});
}

static bool read_from_before(Rewriter *r, const Instr *read) {
    const Delays *d = r->pass;
    const OwnSlice *slice =
        read->kind == IR_READ ? map_get(&d->own.versions, read->operands.items[0]) : NULL;
    if (!slice) return false;
    VEC_EACH (late, slice->late_reads) {
        if (late != read) continue;
        rewrite_access(r, read, d->before.items[slice - d->own.slices],
                       rewrite_indices(r, read->indices).items);
        return true;
    }
    return false;
}

static ValueList take_run(Rewriter *r, Delays *d, const Index *done, const Index *steps) {
    Rewriter copier = rewrite_with(r, read_from_before, d);
    return rewrite_loop_from(&copier, d->loop, done, steps, d->before);
}

// Runs of an unknown length are likely too short for the threads.
static ValueList take_runs(Rewriter *r, Delays *d, const Index *steps, const Index *length) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Instr *runs = ir_begin_loop(b, index_div_up(a, steps, length));
    runs->flag = !index_is_bounded(length);
    VEC_EACH (first, d->before) d->before.items[first_at] = ir_carry(b, runs, first, first->type);
    const Index *done = index_mul(a, index_var(a, nest_axis(runs)), length);
    ValueList next = take_run(r, d, done, index_min(a, index_sub(a, steps, done), length));
    return ir_end_loop(b, runs, ir_bool(b, true), next);
}

// Sizes and data are taken to be positive.
static bool seems_positive(const Index *x) {
    for (int i = 0; i < x->term_count; i++)
        if (x->terms[i].coefficient > 0) return true;
    return index_is_const(x);
}

// Said twice: as a comparison, which cannot wrap, and as a fact for the algebra.
static Value *is_ordered(Builder *b, const Index *low, const Index *high) {
    return ir_binary(b, OP_AND, ir_binary(b, OP_LE, ir_index(b, low), ir_index(b, high)),
                     ir_nonnegative(b, index_sub(b->algebra, high, low)));
}

static void cut(Rewriter *r, const Instr *loop) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Delays d;
    find_delays(a, loop, &d);
    d.before = rewrite_values(r, loop->operands);
    const Index *steps = rewrite_index(r, nest_extent(loop)), *zero = index_const(a, 0);
    const Index *length = NULL;
    Value *suits = is_ordered(b, index_const(a, 1), steps);
    VEC_EACH (old, d.delays) {
        const Index *delay = rewrite_index(r, old);
        bool looks_back = seems_positive(delay);
        suits = ir_binary(b, OP_AND, suits,
                          looks_back ? is_ordered(b, index_const(a, SHORTEST_RUN), delay)
                                     : is_ordered(b, delay, zero));
        if (looks_back) length = length ? index_min(a, length, delay) : delay;
    }
    Instr *branch =
        value_def(suits, IR_CONST) && suits->def->constant.i ? NULL : ir_begin_if(b, suits);
    rewrite_bind_all(r, loop->results,
                     length ? take_runs(r, &d, steps, length) : take_run(r, &d, zero, steps));
    if (branch) rewrite_else_copy(r, branch, loop);
}

Function *cut_at_delays(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, has_long_delays, cut, f->algebra);
}

// Writes out a short loop on scalars that each element of a map runs, as the 3 by 3 steps of a
// window do once they have sunk. Its conditions then fold, and its integers can be narrowed. Also
// one over the channels or the phases of a large tensor, whose steps can then fuse.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MOST_STEPS = 16, LARGEST = 120 };

// Its size when it is written out, or more than LARGEST if it cannot be.
static int64_t written_size(const Instr *instr) {
    if (instr_is_light(instr)) return instr_size(instr);
    if (!loop_runs_to_limit(instr) || instr->traits & ~MAY_MISBEHAVE ||
        !block_yields_scalars(instr->blocks[0]))
        return LARGEST + 1;
    const Index *steps = nest_extent(instr);
    if (!index_is_const(steps) || steps->constant < 1 || steps->constant > MOST_STEPS)
        return LARGEST + 1;
    int64_t size = 0;
    VEC_EACH (inner, instr->blocks[0]->instrs)
        if (size <= LARGEST) size += written_size(inner);
    return size * steps->constant;
}

static bool is_short_loop(const void *unused, const Instr *loop) {
    (void)unused;
    return loop->kind == IR_LOOP && outermost_nest(loop) && written_size(loop) <= LARGEST &&
           !instr_holds_long(loop);
}

Function *unroll_loops(const Function *f) {
    return rewrite_cpu_where(f, is_short_loop, rewrite_whole_loop, NULL);
}

typedef struct {
    Algebra *algebra;
    const Instr *loop;
} Steps;

// As `y[p::2, q::2] = x` does, in loops over `p` and `q`.
static bool sets_phase(const Steps *s, const Instr *write) {
    const Instr *row = write->parent->owner;
    if (row->kind != IR_NEST) return false;
    const Index *stride = index_stride(s->algebra, VEC_LAST(write->indices), nest_axis(row));
    return stride && index_is_const(stride) && stride->constant > 1 &&
           stride->constant <= MOST_STEPS &&
           index_mentions(access_position(s->algebra, write), nest_axis(s->loop));
}

static bool sets_channel(const void *steps, const Instr *write) {
    enum { MANY_ELEMENTS = 1 << 14 };
    const Steps *s = steps;
    if (write->kind != IR_WRITE || !write->indices.count || !outermost_nest(write)) return false;
    Type type = write->operands.items[0]->type;
    if (instr_work_is_known(s->loop) && type_elements(type) < MANY_ELEMENTS) return false;
    const Index *channels = type.sizes[type.rank - 1];
    return sets_phase(s, write) ||
           (type.rank > 1 && index_mentions(VEC_LAST(write->indices), nest_axis(s->loop)) &&
            index_is_const(channels) && channels->constant <= MOST_STEPS);
}

static bool steps_through_channels(const void *algebra, const Instr *loop) {
    enum { LARGEST_WRITTEN_OUT = 480 };
    if (!loop_runs_to_limit(loop) || outermost_nest(loop) || loop->traits & ~MAY_MISBEHAVE ||
        !index_is_const(nest_extent(loop)) || nest_steps(loop) > MOST_STEPS)
        return false;
    return !loop_resizes_any(loop) && instr_size(loop) * nest_steps(loop) <= LARGEST_WRITTEN_OUT &&
           instr_any(loop, sets_channel, &(Steps){(Algebra *)algebra, loop});
}

Function *unroll_channel_loops(const Function *f) {
    return rewrite_where(f, steps_through_channels, rewrite_whole_loop, f->algebra);
}

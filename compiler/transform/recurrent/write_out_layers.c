// Writes out a short loop over a network's layers, inside the long one over its steps, so that each
// layer's weights are the same at every step.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/recurrent/weights.h"

enum { MOST_LAYERS = 4, LARGEST_WRITTEN_OUT = 400 };

static bool reads_own_weights(const void *layers, const Instr *read) {
    const Instr *loop = layers, *steps = loop->parent->owner;
    return read->kind == IR_READ && read->indices.count == 3 &&
           index_as_var(read->indices.items[0]) == nest_axis(loop) &&
           !instr_contains(steps, read->operands.items[0]->block) &&
           nest_is(read->parent->owner, COMBINE_SUM);
}

static bool is_loop_over_layers(const void *unused, const Instr *loop) {
    (void)unused;
    const Instr *steps = loop->parent->owner;
    if (!loop_runs_to_limit(loop) || !steps || outermost_nest(loop) || steps->kind != IR_LOOP ||
        !loop_is_long_and_plain(steps) || !index_is_const(nest_extent(loop)))
        return false;
    return !loop_resizes_any(loop) && nest_steps(loop) <= MOST_LAYERS &&
           instr_size(loop) * nest_steps(loop) <= LARGEST_WRITTEN_OUT &&
           instr_any(loop, reads_own_weights, loop);
}

Function *write_out_layers(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_loops_where(f, is_loop_over_layers, rewrite_whole_loop, NULL);
}

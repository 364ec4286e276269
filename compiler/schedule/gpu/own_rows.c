// A row of scratch needs no memory where each thread of the team reads only the elements that it
// made. With the passes written out, those stay in its registers.
#include "schedule/gpu/gpu.h"

#include "ir/nest.h"

// The lanes of a nest whose steps the team's threads take in written-out turns, or else 0.
static int lanes_in_turns(Lowering *l, const Instr *nest) {
    if (nest->kind != IR_NEST || nest_scans(nest) || !nest_has_light_body(nest)) return 0;
    Layout layout = layout_of_team(l, nest);
    return layout.count == 1 && gpu_written_out_turns(layout.loops[0], team_size(l->gpu->team))
               ? layout.loops[0]->lanes
               : 0;
}

static bool reads_own_step(Lowering *l, const Instr *read, const Instr *maker, int lanes) {
    const Instr *nest = read->parent->owner;
    while (nest->kind == IR_IF && nest->parent != maker->parent) nest = nest->parent->owner;
    return nest->kind == IR_NEST && nest->parent == maker->parent &&
           nest_extent(nest) == nest_extent(maker) &&
           index_as_var(read->indices.items[0]) == nest_axis(nest) &&
           lanes_in_turns(l, nest) == lanes;
}

bool gpu_keep_in_registers(Lowering *l, const Value *tensor) {
    const Instr *maker = value_def(tensor, IR_NEST);
    const Use *use = uses_of(&l->uses, tensor);
    Team team = l->gpu->team;
    if (!maker || tensor->type.rank != 1 || team.low > 1 || use->count != use->reads.count ||
        maker->combines.items[result_position(tensor)] != COMBINE_STACK)
        return false;
    int lanes = lanes_in_turns(l, maker);
    if (!lanes) return false;
    VEC_EACH (read, use->reads)
        if (read->parent == maker->parent || !reads_own_step(l, read, maker, lanes)) return false;
    Step *room = emit_stack(l->e, (int64_t)MOST_OWN_ELEMENTS * dtype_bytes(tensor->type.dtype));
    *place_of(l, tensor) = (Place){.address = room, .is_threads_own = true};
    return true;
}

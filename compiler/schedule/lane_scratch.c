// Which tensors each lane may have of its own. Their elements lie side by side, as vectors.
#include "schedule/plan.h"

#include "ir/nest.h"
#include "ir/recurrences.h"

int64_t lane_scratch_elements(Algebra *a, Type type) {
    if (type_elements(type) > LARGEST_TURNED_SCRATCH) return -1;
    int64_t elements = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        const Index *most = index_ceiling(a, type.sizes[axis]);
        if (!most) return -1;
        elements *= most->constant;
    }
    return elements;
}

bool lane_scratch_is_modest(Algebra *a, const Plan *plan, Type type) {
    const Index *room = lane_tensor_room(a, plan->nests[0], type);
    return room && index_nonnegative_given(a, room, plan->nests[0]->parent->facts);
}

bool lane_scratch_repays_updates(Algebra *a, const Plan *plan) {
    const Instr *rows = plan_innermost(plan);
    if (!rows_run_recurrences(rows)) return false;
    if (index_is_known(plan->extent)) return index_estimate(plan->extent) >= FEWEST_RECURRENCES;
    return index_nonnegative_given(a, index_offset(a, nest_extent(rows), -FEWEST_RECURRENCES),
                                   rows->parent->facts);
}

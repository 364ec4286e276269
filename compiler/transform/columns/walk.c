#include "transform/columns/walk.h"

#include "ir/nest.h"

#include <math.h>

static bool is_long_stride(const Index *stride) {
    return !stride || fabs(index_estimate(stride)) > 1;
}

bool reads_down_columns(const void *data, const Instr *instr) {
    const Walk *w = data;
    if (instr->kind != IR_READ) return false;
    const Index *position = access_position(w->algebra, instr);
    const Index *across = index_stride(w->algebra, position, nest_axis(w->columns));
    const Index *down = index_stride(w->algebra, position, nest_axis(w->reduction));
    return across && index_is(across, 1) && is_long_stride(down);
}

bool reads_own_columns(const void *data, const Instr *instr) {
    const Walk *w = data;
    if (!reads_down_columns(data, instr)) return false;
    const Index *apart = index_stride(w->algebra, access_position(w->algebra, instr),
                                      nest_axis(w->columns->parent->owner));
    return apart && index_estimate(apart) >= nest_steps(w->reduction) * nest_steps(w->columns);
}

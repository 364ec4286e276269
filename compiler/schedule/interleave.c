// Inside a loop with lanes, a short last axis such as that of points[N, 3] would be stored one
// component at a time, with the lanes apart. Its steps are written out instead, and shuffled into
// whole vectors.
#include "schedule/lower.h"

#include "ir/nest.h"

Step *interleaved(Emitter *e, Step *const *components, int count, int part) {
    int lanes = components[0]->lanes, picks[MOST_LANES];
    Step *mixed = components[0];
    for (int next = 1; next < count; next++) {
        for (int i = 0; i < lanes; i++) {
            int element = part * lanes + i, lane = element / count;
            picks[i] = element % count == next ? lanes + lane : next == 1 ? lane : i;
        }
        mixed = emit_shuffle(e, mixed, components[next], picks, lanes);
    }
    return mixed;
}

static void compute_parts(Lowering *l, const Instr *nest, Step **parts) {
    int count = (int)nest_extent(nest)->constant;
    Step *components[MOST_COMPONENTS] = {0};
    for (int i = 0; i < count; i++) {
        *scalar_of(l, nest_axis(nest)) = emit_int(l->e, i);
        lower_block(l, nest->blocks[0], (ValueList){0});
        components[i] =
            emit_splat(l->e, lower_value(l, nest->blocks[0]->yields.items[0]), l->lanes.count);
    }
    for (int part = 0; part < count; part++)
        parts[part] = interleaved(l->e, components, count, part);
}

bool lower_interleaved(Lowering *l, const Instr *nest) {
    if (l->gpu || l->lanes.count < 2 || l->lanes.mask || !nest_has_few_components(nest))
        return false;
    const Place *place = place_of(l, nest->results.items[0]);
    int count = (int)nest_extent(nest)->constant;
    const Index *stride = place->offset ? lane_stride(l, place->offset) : NULL;
    if (place->lanes > 1 || place->strides || !stride || !index_is(stride, count)) return false;
    Step *parts[MOST_COMPONENTS];
    compute_parts(l, nest, parts);
    DType t = nest->results.items[0]->type.dtype;
    Step *address = place_address(l, place, t);
    for (int part = 0; part < count; part++)
        emit_store(l->e,
                   emit_offset(l->e, address, emit_int(l->e, (int64_t)part * l->lanes.count), t),
                   NULL, parts[part]);
    return true;
}

// Inside a loop with lanes, a short last axis such as that of points[N, 3] would be stored one
// component at a time, with the lanes apart. Its steps are written out instead, and shuffled into
// whole vectors.
#include "schedule/lower.h"

#include "ir/nest.h"

#include <limits.h>
#include <stdlib.h>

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

// Components that are only moved, as when an image is mirrored, or its channels swapped or dropped.
typedef struct {
    const Instr *read;
    int count, lane_stride, component_stride;
} Move;

static bool find_move(Lowering *l, const Instr *nest, Move *move) {
    const Instr *read = value_def(nest->blocks[0]->yields.items[0], IR_READ);
    if (!read || nest->blocks[0]->instrs.count != 1 || read->parent != nest->blocks[0])
        return false;
    const Place *place = place_of(l, read->operands.items[0]);
    const Index *position =
        place_position(l, place, read->operands.items[0]->type, read->indices.items);
    const Index *across = lane_stride(l, position),
                *along = index_stride(l->algebra, position, nest_axis(nest));
    int count = (int)nest_extent(nest)->constant;
    if (place->lanes > 1 || l->lanes.count < 2 * count || !across || !along ||
        !index_is_const(across) || llabs(across->constant) < count ||
        llabs(across->constant) > MOST_COMPONENTS || !(index_is(along, 1) || index_is(along, -1)))
        return false;
    *move = (Move){read, count, (int)across->constant, (int)along->constant};
    return true;
}

// The `part`th vector lies in a run up to twice as long as itself, which two loads cover.
static Step *moved(Lowering *l, const Move *move, Step *origin, int part) {
    Emitter *e = l->e;
    DType t = move->read->results.items[0]->type.dtype;
    int lanes = l->lanes.count, picks[MOST_LANES], low = INT_MAX, high = INT_MIN;
    for (int i = 0; i < lanes; i++) {
        int element = part * lanes + i;
        picks[i] = element / move->count * move->lane_stride +
                   element % move->count * move->component_stride;
        low = picks[i] < low ? picks[i] : low;
        high = picks[i] > high ? picks[i] : high;
    }
    int second = high + 1 - lanes;
    for (int i = 0; i < lanes; i++) picks[i] += picks[i] - low < lanes ? -low : lanes - second;
    Step *first = emit_load(e, t, lanes, emit_offset(e, origin, emit_int(e, low), t), NULL);
    return emit_shuffle(
        e, first, emit_load(e, t, lanes, emit_offset(e, origin, emit_int(e, second), t), NULL),
        picks, lanes);
}

bool lower_interleaved(Lowering *l, const Instr *nest) {
    if (l->gpu || l->lanes.count < 2 || l->lanes.mask || !nest_has_few_components(nest))
        return false;
    const Place *place = place_of(l, nest->results.items[0]);
    int count = (int)nest_extent(nest)->constant;
    const Index *stride = place->offset ? lane_stride(l, place->offset) : NULL;
    if (place->lanes > 1 || place->strides || !stride || !index_is(stride, count)) return false;
    Step *parts[MOST_COMPONENTS];
    Move move;
    if (find_move(l, nest, &move)) {
        *scalar_of(l, nest_axis(nest)) = emit_int(l->e, 0);
        Step *origin = element_address(l, move.read->operands.items[0], move.read->indices.items);
        for (int part = 0; part < count; part++) parts[part] = moved(l, &move, origin, part);
    } else {
        compute_parts(l, nest, parts);
    }
    DType t = nest->results.items[0]->type.dtype;
    Step *address = place_address(l, place, t);
    for (int part = 0; part < count; part++)
        emit_store(l->e,
                   emit_offset(l->e, address, emit_int(l->e, (int64_t)part * l->lanes.count), t),
                   NULL, parts[part]);
    return true;
}

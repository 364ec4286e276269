// Inside a loop with lanes, a short last axis such as that of points[N, 3] would be stored one
// component at a time, with the lanes apart. Its steps are written out instead, and shuffled into
// whole vectors.
#include "schedule/lower.h"

#include "ir/nest.h"

// Takes turns at the elements of one half of each four lanes of the two.
static Step *zip(Emitter *e, Step *x, Step *y, int half) {
    int picks[MOST_LANES];
    for (int i = 0; i < x->lanes; i++)
        picks[i] = i % 2 * x->lanes + i / 4 * 4 + 2 * half + i % 4 / 2;
    return emit_shuffle(e, x, y, picks, x->lanes);
}

// Four words of each row fill a piece of a register. Squares are transposed within those pieces,
// where shuffles are quickest, and then whole pieces move.
static Step *interleaved_by_squares(Emitter *e, Step *const *c, int part) {
    int lanes = c[0]->lanes, picks[MOST_LANES];
    Step *rows[4], *mixed = NULL;
    for (int row = 0; row < 4; row++) {
        rows[row] = zip(e, zip(e, c[0], c[2], row / 2), zip(e, c[1], c[3], row / 2), row % 2);
        rows[row]->flag = true;
    }
    for (int piece = 0; piece < lanes / 4 && piece < 4; piece++) {
        int first = part * lanes / 4;
        for (int i = 0; i < lanes; i++)
            picks[i] = i / 4 % 4 == piece ? lanes + (first + i / 4) / 4 * 4 + i % 4 : i;
        Step *source = rows[(first + piece) % 4];
        mixed = emit_shuffle(e, mixed ? mixed : source, source, picks, lanes);
    }
    return mixed;
}

Step *interleaved(Emitter *e, Step *const *components, int count, int part) {
    if (count == 4 && dtype_bytes(components[0]->dtype) == 4 && components[0]->lanes >= 4)
        return interleaved_by_squares(e, components, part);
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

// Reads from tables that are small enough to hold in registers, where shuffles replace a gather.
#include "schedule/lower.h"

// Of bytes, with an entry for each byte.
static Step *look_up(Lowering *l, const Instr *read) {
    Algebra *a = l->algebra;
    const Value *table = read->operands.items[0];
    const Place *place = place_of(l, table);
    DType t = table->type.dtype;
    if (t != DT_U8 && t != DT_I8) return NULL;
    const Index *last = VEC_LAST(read->indices);
    const Value *index = index_as_var(last);
    if (!index || !value_def(index, IR_CAST) || !index_varies(l, last)) return NULL;
    const Value *byte = index->def->operands.items[0];
    const Index *row =
        index_sub(a, place_position(l, place, table->type, read->indices.items), last);
    const Index *spare = index_offset(a, table->type.sizes[table->type.rank - 1], -(UINT8_MAX + 1));
    if (byte->type.dtype != DT_U8 || index_varies(l, row) || !index_nonnegative(a, spare))
        return NULL;
    Step *indices = emit_splat(l->e, lower_value(l, byte), l->lanes.count);
    return emit_step(
        l->e, STEP_LOOK_UP, t, l->lanes.count,
        STEPS(emit_offset(l->e, place->address, lower_first_lane(l, row), t), indices));
}

// Beyond so many entries, the shuffles take longer than a gather.
static int most_to_pick_from(const Lowering *l) {
    enum { WIDE_BYTES = 64, FEW = 32, MANY = 256 };
    bool is_wide =
        l->planner.machine->vector_bytes == WIDE_BYTES && 4 * l->lanes.count >= WIDE_BYTES;
    return is_wide ? MANY : FEW;
}

// Of a few 4-byte numbers: all of a tensor, or the last axes along which the lanes differ.
static Step *pick(Lowering *l, const Instr *read) {
    Algebra *a = l->algebra;
    const Value *table = read->operands.items[0];
    const Place *place = place_of(l, table);
    Type type = table->type;
    if (dtype_bytes(type.dtype) != 4) return NULL;
    int axis = 0;
    while (axis < type.rank && !index_varies(l, read->indices.items[axis])) axis++;
    const Index *count = index_product(a, type.sizes + axis, type.rank - axis);
    if (!index_is_const(count) || count->constant < 2 || count->constant > most_to_pick_from(l))
        return NULL;
    const Index *within =
        index_flatten(a, read->indices.items + axis, type.sizes + axis, type.rank - axis);
    const Index *start = index_sub(a, place_position(l, place, type, read->indices.items), within);
    if (!index_varies(l, within) || lane_stride(l, within) || index_varies(l, start)) return NULL;
    // A collapsed loop runs its axis beyond the axis's own range, and so beyond these elements.
    if (l->lanes.plan->count > 1 && index_mentions(within, l->lanes.plan->axis)) return NULL;
    Step *address = emit_offset(l->e, place->address, lower_first_lane(l, start), type.dtype);
    Step *step =
        emit_step(l->e, STEP_PICK, type.dtype, l->lanes.count,
                  STEPS(address, emit_splat(l->e, lower_offsets(l, within), l->lanes.count)));
    step->number = count->constant;
    return step;
}

Step *lower_table_read(Lowering *l, const Instr *read) {
    const Place *place = place_of(l, read->operands.items[0]);
    // Under any other mask than a tail's, the table's own place might be out of range.
    if (l->gpu || (l->lanes.mask && l->lanes.mask != l->lanes.tail_mask) || place->strides ||
        place->lanes > 1)
        return NULL;
    Step *byte = look_up(l, read);
    return byte ? byte : pick(l, read);
}

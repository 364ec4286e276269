#include "ir/slots.h"

ValueList slots_after(Compiler *c, ValueList values, Slots slots) {
    VEC_EACH (slot, slots) VEC_PUSH(c, values, slot->value);
    return values;
}

void slots_set(Slots slots, ValueList values) {
    for (int i = 0; i < slots.count; i++)
        slots.items[i]->value = values.items[values.count - slots.count + i];
}

static int carried_sizes(const Slot *slot) {
    return slot->changes_size ? slot->value->type.rank : 0;
}

void slots_carry(Builder *b, Instr *loop, Slots slots) {
    VEC_EACH (slot, slots) {
        Type type = slot->value->type;
        const Index *sizes[MAX_RANK];
        for (int axis = 0; axis < carried_sizes(slot); axis++) {
            Value *size = ir_carry(b, loop, ir_index(b, type.sizes[axis]), ir_scalar_type(DT_I64));
            sizes[axis] = index_var(b->algebra, size);
        }
        if (carried_sizes(slot)) type = ir_type(b->c, type.dtype, type.rank, sizes);
        slot->value = ir_carry(b, loop, slot->value, type);
    }
}

ValueList slots_end_loop(Builder *b, Instr *loop, Value *again, ValueList next, Slots slots) {
    int position = next.count;
    VEC_EACH (slot, slots) {
        for (int axis = 0; axis < carried_sizes(slot); axis++)
            VEC_PUSH(b->c, next, ir_index(b, slot->value->type.sizes[axis]));
        VEC_PUSH(b->c, next, slot->value);
    }
    ValueList results = ir_end_loop(b, loop, again, next);
    VEC_EACH (slot, slots) {
        position += carried_sizes(slot);
        slot->value = results.items[position++];
    }
    return results;
}

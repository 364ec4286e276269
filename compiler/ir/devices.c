#include "ir/devices.h"

#include "ir/nest.h"

typedef struct {
    const Placement *where;
    bool is_known;
} Search;

static bool differs(Search *s, const Placement *where) {
    if (!s->is_known) *s = (Search){placement_is_gpu(where) ? where : NULL, true};
    return !placements_equal(s->where, where);
}

// A constant is at home anywhere.
static bool any_differs(Search *s, ValueList values) {
    VEC_EACH (value, values)
        if (value->type.rank && !value_def(value, IR_TABLE) && differs(s, value->placement))
            return true;
    return false;
}

static bool has_another_device(Search *s, const Instr *instr) {
    if (instr->kind == IR_NEST) return differs(s, instr->placement);
    if (instr->kind == IR_TRANSFER || instr->kind == IR_GPU_INDEX) return true;
    if (any_differs(s, instr->operands) || any_differs(s, instr->results)) return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs)
            if (has_another_device(s, inner)) return true;
    return false;
}

bool instr_has_one_device(const Instr *instr, const Placement **where) {
    const Instr *kernel = outermost_nest(instr);
    Search s = {0};
    bool has_one = !has_another_device(&s, kernel ? kernel : instr);
    *where = s.where;
    return has_one;
}

bool instr_keeps_to_gpu(const Instr *instr) {
    const Placement *where;
    return instr_has_one_device(instr, &where) && where;
}

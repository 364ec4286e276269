// Which values of a loop's step are saved for the sweep, beside those that the loop carries.
#include "transform/gradient/reverse.h"

#include "ir/nest.h"
#include "transform/maps.h"

enum {
    CYCLES_AN_ELEMENT = 128, // Before lanes divide them. Fewer cost less than a trip to memory.
    TIMES_THE_STATE = 8,
    FEW_ELEMENTS = 1 << 22, // In all the steps.
};

static bool makes_plain_tensor(const Instr *loop, const Instr *instr) {
    if (!nest_is(instr, COMBINE_STACK) || instr->traits & ~MAY_MISBEHAVE) return false;
    Type type = instr->results.items[0]->type;
    return !sizes_inside(type, loop) && type.rank < MAX_RANK &&
           (type.dtype == DT_F32 || type.dtype == DT_F64);
}

static bool is_product(const Instr *nest) {
    return instr_reduces(nest) &&
           instr_cycles(nest) >= CYCLES_AN_ELEMENT * type_elements(nest->results.items[0]->type);
}

// As `x @ w + h @ u + bias` does. No derivative needs the terms of a sum, so their own tapes go.
static bool adds_to_saved(ValueList saved, const Instr *nest) {
    Maps maps = maps_of_tensor(nest);
    if (!maps.count) return false;
    bool reads_saved = false;
    VEC_EACH (instr, maps_body(&maps)->instrs) {
        if (instr->kind != IR_READ && !value_op(VEC_LAST(instr->results), OP_ADD)) return false;
        VEC_EACH (tensor, saved)
            reads_saved |=
                tensor == instr->operands.items[0] &&
                type_elements(tensor->type) == type_elements(VEC_LAST(nest->results)->type);
    }
    return reads_saved;
}

// A tensor that is only written to, as a sequence of outputs is, is no part of it.
static double state_elements(const Instr *loop) {
    double elements = 0;
    VEC_EACH (next, loop->blocks[0]->yields)
        if (!value_def(next, IR_UPDATE)) elements += type_elements(next->type);
    return elements;
}

ValueList values_worth_saving(Compiler *c, const Instr *loop) {
    ValueList saved = {0};
    if (!loop_runs_to_limit(loop) || outermost_nest(loop)) return saved;
    double elements = 0;
    VEC_EACH (instr, loop->blocks[0]->instrs) {
        if (!makes_plain_tensor(loop, instr)) continue;
        if (is_product(instr))
            elements += type_elements(instr->results.items[0]->type);
        else if (!adds_to_saved(saved, instr))
            continue;
        VEC_PUSH(c, saved, instr->results.items[0]);
    }
    bool is_little = index_is_known(nest_extent(loop)) && instr_work_is_known(loop) &&
                     elements * nest_steps(loop) <= FEW_ELEMENTS;
    return is_little || elements <= TIMES_THE_STATE * state_elements(loop) ? saved : (ValueList){0};
}

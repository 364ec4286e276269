#include "transform/sums/choices.h"

#include "ir/nest.h"

bool choice_find(const Value *term, Combine how, Choice *found) {
    const Instr *def = term->def;
    const Value *otherwise;
    if (value_op(term, OP_SELECT)) {
        *found = (Choice){def->operands.items[0], def->operands.items[1], NULL};
        otherwise = def->operands.items[2];
    } else if (value_def(term, IR_IF)) {
        int at = result_position(term);
        *found = (Choice){def->operands.items[0], def->blocks[0]->yields.items[at], def->blocks[0]};
        otherwise = def->blocks[1]->yields.items[at];
    } else {
        return false;
    }
    Scalar constant, identity = combine_identity(how, term->type.dtype);
    return value_constant(otherwise, &constant) &&
           (dtype_is_float(term->type.dtype) ? constant.f == identity.f : constant.i == identity.i);
}

bool choice_is_safe(const Choice *choice) {
    if (!choice->branch) return true;
    VEC_EACH (instr, choice->branch->instrs)
        if (instr->traits || !instr_is_light(instr)) return false;
    return true;
}

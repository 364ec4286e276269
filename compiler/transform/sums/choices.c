#include "transform/sums/choices.h"

#include "ir/nest.h"

bool choice_find(const Value *term, Combine how, Choice *found) {
    Fork fork;
    if (!fork_find(term, &fork)) return false;
    *found = (Choice){fork.condition, fork.sides[0], term->def->blocks[0]};
    Scalar constant, identity = combine_identity(how, term->type.dtype);
    return value_constant(fork.sides[1], &constant) &&
           (dtype_is_float(term->type.dtype) ? constant.f == identity.f : constant.i == identity.i);
}

bool choice_is_safe(const Choice *choice) {
    if (!choice->branch) return true;
    VEC_EACH (instr, choice->branch->instrs)
        if (instr->traits || !instr_is_light(instr)) return false;
    return true;
}

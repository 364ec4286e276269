// Takes powers such as `x ** 1.5` by roots, once they have been differentiated.
#include "transform/passes.h"

#include "ir/rewrite.h"

#include <math.h>

static bool is_power_of_root(const void *unused, const Instr *instr) {
    (void)unused;
    Scalar exponent;
    return instr->kind == IR_OP && instr->op == OP_POW &&
           dtype_is_float(instr->results.items[0]->type.dtype) &&
           value_constant(instr->operands.items[1], &exponent) && fmod(exponent.f, 0.25) == 0;
}

static void expand(Rewriter *r, const Instr *power) {
    ValueList operands = rewrite_values(r, power->operands);
    rewrite_bind(r, power->results.items[0],
                 ir_power_by_roots(&r->b, operands.items[0], operands.items[1]));
}

Function *expand_powers(const Function *f) {
    return rewrite_where(f, is_power_of_root, expand, NULL);
}

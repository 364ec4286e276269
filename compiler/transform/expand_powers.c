// Takes `x ** 1.5` by roots, and `x ** 12`, or `x ** k` for a small index, by products, once they
// have been differentiated.
#include "transform/passes.h"

#include "ir/rewrite.h"

static bool has_plain_exponent(const void *algebra, const Instr *instr) {
    return instr->kind == IR_OP && instr->op == OP_POW &&
           dtype_is_float(instr->results.items[0]->type.dtype) &&
           !value_def(instr->operands.items[0], IR_CONST) &&
           ir_power_is_plain((Algebra *)algebra, instr->operands.items[1]);
}

static void expand(Rewriter *r, const Instr *power) {
    ValueList operands = rewrite_values(r, power->operands);
    rewrite_bind(r, power->results.items[0],
                 ir_plain_power(&r->b, operands.items[0], operands.items[1]));
}

Function *expand_powers(const Function *f) {
    return rewrite_where(f, has_plain_exponent, expand, f->algebra);
}

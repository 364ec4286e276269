// In `if j <= i { sum(q[i, c] * k[j, c] for c) } else { -inf }` the branch hides a contraction.
// Tiles are several times faster than one sum at a time, so where about half of the sums are
// wanted, or more, all are computed and the branch only chooses.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/guards/sampling.h"

// The side that has all the branch's nests, each of which is a contraction; or -1.
static int side_with_products(Compiler *c, const Instr *branch) {
    int found = -1;
    for (int side = 0; side < 2; side++) {
        VEC_EACH (instr, branch->blocks[side]->instrs) {
            if (instr_is_light(instr)) continue;
            if (found == !side || !contraction_under_branch(c, instr)) return -1;
            found = side;
        }
    }
    return found;
}

static bool hides_product(const void *algebra, const Instr *branch) {
    Algebra *a = (Algebra *)algebra;
    if (branch->kind != IR_IF || branch->traits) return false;
    VEC_EACH (result, branch->results)
        if (result->type.rank || result->type.dtype == DT_STR || result->low) return false;
    int side = side_with_products(a->c, branch);
    return side >= 0 && branch_is_often_taken(a, branch, side);
}

static void choose_afterwards(Rewriter *r, const Instr *branch) {
    ValueList sides[2];
    for (int side = 0; side < 2; side++) {
        rewrite_block(r, branch->blocks[side]);
        sides[side] = rewrite_values(r, branch->blocks[side]->yields);
    }
    Value *condition = rewrite_value(r, branch->operands.items[0]);
    VEC_EACH (result, branch->results)
        rewrite_bind(
            r, result,
            ir_select(&r->b, condition, sides[0].items[result_at], sides[1].items[result_at]));
}

Function *unguard_products(const Function *f) {
    return rewrite_where(f, hides_product, choose_afterwards, f->algebra);
}

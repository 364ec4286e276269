// In lanes, both sides of a branch on data run anyway. Where they are cheap and cannot go wrong, a
// selection spares the masked loads, and the tests of whether any lane wants a side.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MOST_CYCLES = 32, FEWEST_STEPS = 16 };

typedef struct {
    Algebra *algebra;
    const Instr *row;
} Row;

// A gather, or a maths function, is worth skipping when no lane wants it.
static bool is_worth_guarding(const void *data, const Instr *instr) {
    const Row *row = data;
    if (instr->kind == IR_OP) return instr_is_long(instr) || op_divides(instr->op);
    if (instr->kind != IR_READ)
        return !instr_is_symbolic(instr) && instr->kind != IR_IF && instr->kind != IR_CAST;
    const Index *position = access_position(row->algebra, instr);
    const Index *stride = index_stride(row->algebra, position, nest_axis(row->row));
    return !stride || (!index_is(stride, 0) && !index_is(stride, 1)) ||
           index_uses_results(position, row->row);
}

static double cycles_of_both_sides(const Instr *instr) {
    if (instr->kind != IR_IF) return instr_cycles(instr);
    double cycles = 1;
    for (int side = 0; side < 2; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs) cycles += cycles_of_both_sides(inner);
    return cycles;
}

static bool compares_elements(const Value *x, const Instr *row, int depth) {
    if (!depth || !x->def || !instr_contains(row, x->block)) return false;
    if (x->def->kind == IR_READ || x->def->kind == IR_IF) return true;
    VEC_EACH (operand, x->def->operands)
        if (compares_elements(operand, row, depth - 1)) return true;
    return false;
}

static bool is_cheap_branch(const void *algebra, const Instr *branch) {
    enum { DEEPEST = 6 };
    if (branch->kind != IR_IF || branch->traits || !instr_is_light(branch)) return false;
    Row row = {(Algebra *)algebra, nest_around_branches(branch)};
    return row.row && nest_steps(row.row) >= FEWEST_STEPS &&
           block_yields_scalars(row.row->blocks[0]) &&
           compares_elements(branch->operands.items[0], row.row, DEEPEST) &&
           cycles_of_both_sides(branch) <= MOST_CYCLES &&
           !instr_any(branch, is_worth_guarding, &row);
}

static void flatten(Rewriter *r, const Instr *branch) {
    for (int side = 0; side < 2; side++) rewrite_block(r, branch->blocks[side]);
    VEC_EACH (result, branch->results)
        rewrite_bind(r, result,
                     ir_select(&r->b, rewrite_value(r, branch->operands.items[0]),
                               rewrite_value(r, branch->blocks[0]->yields.items[result_at]),
                               rewrite_value(r, branch->blocks[1]->yields.items[result_at])));
}

Function *flatten_branches(const Function *f) {
    return rewrite_cpu_where(f, is_cheap_branch, flatten, f->algebra);
}

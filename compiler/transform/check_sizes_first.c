// The checks against overflowing sizes stand wherever the arithmetic was, and nests do not merge
// across a check. Those that need only the parameters go to the function's start.
#include "transform/passes.h"

#include "ir/overflow.h"
#include "ir/rewrite.h"

static bool follows_from_parameters(Compiler *c, const Instr *instr) {
    ValueList used = instr_free_values(c, instr);
    VEC_EACH (value, used) {
        const Instr *def = value->def;
        if (!def) continue;
        bool is_arithmetic = def->kind == IR_OP || def->kind == IR_CAST || def->kind == IR_CONST ||
                             def->kind == IR_INDEX || def->kind == IR_NONNEG;
        if (!is_arithmetic || !follows_from_parameters(c, def)) return false;
    }
    return true;
}

static void copy_with_inputs(Rewriter *r, const Instr *instr) {
    ValueList used = instr_free_values(r->b.c, instr);
    VEC_EACH (value, used)
        if (!rewrite_is_bound(r, value)) copy_with_inputs(r, value->def);
    rewrite_copy(r, instr);
}

// The builder then drops each where it stood, as one that it has seen.
Function *check_sizes_first(const Function *f) {
    Compiler *c = f->algebra->c;
    InstrList late = {0};
    bool follows_nest = false;
    VEC_EACH (instr, f->body->instrs) {
        follows_nest |= instr->blocks[0] != NULL;
        if (follows_nest && instr_forbids_wrapping(instr) && follows_from_parameters(c, instr))
            VEC_PUSH(c, late, instr);
    }
    if (!late.count) return (Function *)f;
    Rewriter r = rewrite_begin(f, NULL, NULL);
    VEC_EACH (check, late) copy_with_inputs(&r, check);
    return rewrite_end(&r);
}

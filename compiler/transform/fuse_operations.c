// Drops roundings that nobody else sees: a product that is only added becomes a multiply-add, and a
// half float that is only widened again stays in f32.
#include "transform/passes.h"

#include "ir/rewrite.h"
#include "ir/uses.h"

#include <math.h>

static bool may_skip_rounding(const Uses *uses, const Value *value) {
    return !value->def->flag && uses_of(uses, value)->count == 1;
}

static bool takes_carried_value(const Instr *product) {
    VEC_EACH (factor, product->operands)
        if (!factor->def && factor->block->owner && factor->block->owner->kind == IR_LOOP)
            return true;
    return false;
}

// Which operand of a sum or a difference is a product that can be fused, or -1. Of two, it is the
// one that a loop's next step waits for.
static int fusable_side(const Uses *uses, const Instr *instr) {
    if (instr->kind != IR_OP || (instr->op != OP_ADD && instr->op != OP_SUB)) return -1;
    int chosen = -1;
    for (int side = 1; side >= 0; side--) {
        const Value *x = instr->operands.items[side];
        if (!dtype_is_float(x->type.dtype) || !value_op(x, OP_MUL) || x->block != instr->parent ||
            !may_skip_rounding(uses, x))
            continue;
        if (takes_carried_value(x->def)) return side;
        if (chosen < 0) chosen = side;
    }
    return chosen;
}

static bool is_round_trip(const void *uses, const Instr *instr) {
    if (instr->kind != IR_CAST || instr->results.items[0]->type.dtype != DT_F32) return false;
    const Value *x = instr->operands.items[0];
    return value_def(x, IR_NARROW) && may_skip_rounding(uses, x);
}

// The operand of a sum or a product that is a constant of moderate size, or -1.
static int moderate_side(const Instr *instr) {
    for (int side = 0; side < 2; side++) {
        const Instr *known = value_def(instr->operands.items[side], IR_CONST);
        if (known && fabs(known->constant.f) >= 0x1p-20 && fabs(known->constant.f) <= 0x1p20)
            return side;
    }
    return -1;
}

// As `0.5 * (1 + x)` does. A power of two up to 1 rounds nothing there, so `0.5 * x + 0.5` has the
// same bits.
static bool halves_shifted(const Uses *uses, const Instr *instr) {
    if (instr->kind != IR_OP || instr->op != OP_MUL ||
        !dtype_is_float(instr->results.items[0]->type.dtype))
        return false;
    int side = moderate_side(instr), exponent;
    if (side < 0) return false;
    const Value *sum = instr->operands.items[!side];
    return frexp(instr->operands.items[side]->def->constant.f, &exponent) == 0.5 && exponent <= 1 &&
           value_op(sum, OP_ADD) && sum->block == instr->parent && uses_of(uses, sum)->count == 1 &&
           moderate_side(sum->def) >= 0 && fusable_side(uses, sum->def) < 0;
}

static void halve_first(Rewriter *r, const Instr *instr) {
    int side = moderate_side(instr);
    const Instr *sum = instr->operands.items[!side]->def;
    int shift = moderate_side(sum);
    Value *half = rewrite_value(r, instr->operands.items[side]);
    Value *terms[] = {rewrite_value(r, sum->operands.items[!shift]), half,
                      ir_binary(&r->b, OP_MUL, half, rewrite_value(r, sum->operands.items[shift]))};
    rewrite_bind(r, instr->results.items[0], ir_op(&r->b, OP_FMA, terms));
}

static bool can_fuse(const void *uses, const Instr *instr) {
    return is_round_trip(uses, instr) || halves_shifted(uses, instr) ||
           fusable_side(uses, instr) >= 0;
}

static void fuse(Rewriter *r, const Instr *instr) {
    if (halves_shifted(r->pass, instr)) {
        halve_first(r, instr);
        return;
    }
    int side = fusable_side(r->pass, instr);
    ValueList inner = rewrite_values(r, instr->operands.items[side > 0]->def->operands);
    Value *result = inner.items[0];
    if (side >= 0) {
        Value *terms[] = {inner.items[0], inner.items[1],
                          rewrite_value(r, instr->operands.items[!side])};
        Value **subtracted = &terms[side ? 0 : 2];
        if (instr->op == OP_SUB) *subtracted = ir_unary(&r->b, OP_NEG, *subtracted);
        result = ir_op(&r->b, OP_FMA, terms);
    }
    rewrite_bind(r, instr->results.items[0], result);
}

static Function *fuse_once(const Function *f) {
    Uses uses = uses_find(f);
    return rewrite_where(f, can_fuse, fuse, &uses);
}

Function *keep_halves_wide(const Function *f) {
    Uses uses = uses_find(f);
    return rewrite_where(f, is_round_trip, fuse, &uses);
}

// Twice, because dropping a round trip may bring a product and a sum together.
Function *fuse_operations(const Function *f) {
    const Function *fused = fuse_once(f);
    return fused == f ? (Function *)f : fuse_once(fused);
}

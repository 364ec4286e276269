#include "schedule/accumulate.h"

#include <math.h>

void accumulator_clear(Emitter *e, Accumulator variables) {
    DType t = variables.value->dtype;
    emit_set(e, variables.value, emit_const(e, t, combine_identity(variables.how, t)));
    if (variables.position)
        emit_set(e, variables.position, emit_number(e, variables.position->dtype, 0));
}

Accumulator accumulator_begin(Emitter *e, Combine how, DType dtype, DType positions, int lanes) {
    Accumulator variables = {how, emit_var(e, dtype, lanes), NULL};
    if (combine_locates(how)) variables.position = emit_var(e, positions, lanes);
    accumulator_clear(e, variables);
    return variables;
}

Accumulator accumulator_get(Emitter *e, Accumulator variables) {
    Step *value = emit_get(e, variables.value);
    return (Accumulator){variables.how, value,
                         variables.position ? emit_get(e, variables.position) : NULL};
}

// Whether `x` is more extreme than `best`. NaN beats everything but an earlier NaN.
static Step *beats(Emitter *e, Combine how, Step *x, Step *best) {
    Step *low = how == COMBINE_ARGMIN ? best : x, *high = how == COMBINE_ARGMIN ? x : best;
    if (!dtype_is_float(x->dtype)) return emit_binary(e, OP_LT, high, low);
    Step *not_worse = emit_not(e, emit_binary(e, OP_LE, low, high));
    return emit_both(e, not_worse, emit_binary(e, OP_EQ, best, best));
}

static Accumulator half_of(Emitter *e, Accumulator x, bool upper) {
    Step *value = emit_half(e, x.value, upper);
    return (Accumulator){x.how, value, emit_half(e, x.position, upper)};
}

// Neighbouring vectors meet first, so that of two rivals the upper is always the later.
static Accumulator knock_out(Emitter *e, Accumulator x, int lanes) {
    if (x.value->lanes <= lanes) return x;
    Accumulator lower = knock_out(e, half_of(e, x, false), lanes);
    Accumulator upper = knock_out(e, half_of(e, x, true), lanes);
    Step *wins = beats(e, x.how, upper.value, lower.value);
    Step *value = emit_select(e, wins, upper.value, lower.value);
    return (Accumulator){x.how, value, emit_select(e, wins, upper.position, lower.position)};
}

void accumulator_add(Emitter *e, Accumulator variables, Step *term, Step *factor, Step *position,
                     Step *mask) {
    Accumulator old = accumulator_get(e, variables);
    Step *value = term;
    if (variables.position) {
        Accumulator best = {variables.how, emit_splat(e, term, position->lanes), position};
        best = knock_out(e, best, old.value->lanes);
        value = term = best.value;
        position = best.position;
        mask = emit_both(e, mask, beats(e, variables.how, term, old.value));
        emit_set(e, variables.position, emit_select(e, mask, position, old.position));
    } else if (factor) {
        value = emit_op(e, OP_FMA, (Step *[]){term, factor, old.value});
    } else {
        value = emit_binary(e, combine_op(variables.how), old.value,
                            emit_cast(e, term, old.value->dtype));
    }
    emit_set(e, variables.value, mask ? emit_select(e, mask, value, old.value) : value);
}

Step *accumulator_scan(Emitter *e, Accumulator total, Step *terms, Step *mask) {
    int lanes = terms->lanes, picks[MOST_LANES];
    DType t = total.value->dtype;
    Step *zeros = emit_splat(e, emit_number(e, t, 0), lanes), *sums = emit_cast(e, terms, t);
    if (mask) sums = emit_select(e, mask, sums, zeros);
    for (int distance = 1; distance < lanes; distance *= 2) {
        for (int lane = 0; lane < lanes; lane++) picks[lane] = lanes + lane - distance;
        sums = emit_binary(e, OP_ADD, sums, emit_shuffle(e, zeros, sums, picks, lanes));
    }
    Step *before = emit_get(e, total.value);
    Step *all =
        lanes > 1 ? emit_step(e, STEP_LANE, t, 1, STEPS(sums, emit_int(e, lanes - 1))) : sums;
    emit_set(e, total.value, emit_binary(e, OP_ADD, before, all));
    return emit_binary(e, OP_ADD, before, sums);
}

static Step *evaluate_term(Emitter *e, const Contraction *found, const Value *value, Step *left,
                           Step *right) {
    if (value == found->left || value == found->right) return value == found->left ? left : right;
    if (value->def->kind == IR_CONST) return emit_const(e, value->type.dtype, value->def->constant);
    Step *operands[3] = {0};
    VEC_EACH (operand, value->def->operands)
        operands[operand_at] = evaluate_term(e, found, operand, left, right);
    return emit_op(e, value->def->op, operands);
}

void accumulator_add_term(Emitter *e, Accumulator variables, const Contraction *found, Step *left,
                          Step *right) {
    const Value *term = found->term;
    if (contraction_adds_dots(found)) {
        Step *operands[3] = {0};
        VEC_EACH (operand, term->def->operands)
            operands[operand_at] = evaluate_term(e, found, operand, left, right);
        operands[2] = emit_get(e, variables.value);
        emit_set(e, variables.value, emit_op(e, term->def->op, operands));
        return;
    }
    bool fuses =
        variables.how == COMBINE_SUM && dtype_is_float(term->type.dtype) && value_op(term, OP_MUL);
    Step *first = evaluate_term(e, found, fuses ? term->def->operands.items[0] : term, left, right);
    Step *second =
        fuses ? evaluate_term(e, found, term->def->operands.items[1], left, right) : NULL;
    accumulator_add(e, variables, first, second, NULL, NULL);
}

// The lanes' positions where they hold `extreme`, and the largest number elsewhere.
static Step *positions_of(Emitter *e, Accumulator x, Step *extreme) {
    Step *holds = emit_binary(e, OP_EQ, x.value, extreme);
    if (dtype_is_float(extreme->dtype))
        holds = emit_binary(e, OP_OR, holds, emit_binary(e, OP_NE, x.value, x.value));
    DType t = x.position->dtype;
    return emit_select(e, holds, x.position, emit_const(e, t, combine_identity(COMBINE_MIN, t)));
}

Accumulator accumulator_join(Emitter *e, Accumulator x, Accumulator y) {
    Accumulator both = {x.how, emit_binary(e, combine_op(x.how), x.value, y.value), NULL};
    if (!x.position) return both;
    Step *from_x = positions_of(e, x, both.value);
    both.position = emit_binary(e, OP_MIN, from_x, positions_of(e, y, both.value));
    return both;
}

// Looking for NaN once, and not at each halving, makes the chain a third as long.
static Step *fold_float_extreme(Emitter *e, Op op, Step *x) {
    Step *has_nan = emit_any(e, emit_binary(e, OP_NE, x, x));
    while (x->lanes > 1) {
        Step *lower = emit_half(e, x, false), *upper = emit_half(e, x, true);
        Step *is_beyond = op == OP_MAX ? emit_binary(e, OP_LT, lower, upper)
                                       : emit_binary(e, OP_LT, upper, lower);
        x = emit_select(e, is_beyond, upper, lower);
    }
    return emit_select(e, has_nan, emit_const(e, x->dtype, (Scalar){.f = NAN}), x);
}

static Step *fold_with(Emitter *e, Op op, Step *x, int lanes) {
    if ((op == OP_MIN || op == OP_MAX) && dtype_is_float(x->dtype) && lanes == 1 && x->lanes > 4)
        return fold_float_extreme(e, op, x);
    while (x->lanes > lanes) {
        Step *lower = emit_half(e, x, false);
        x = emit_binary(e, op, lower, emit_half(e, x, true));
    }
    return x;
}

Accumulator accumulator_fold(Emitter *e, Accumulator x, int lanes) {
    if (x.value->lanes <= lanes) return x;
    if (x.position && lanes > 1) {
        Accumulator lower = half_of(e, x, false);
        return accumulator_fold(e, accumulator_join(e, lower, half_of(e, x, true)), lanes);
    }
    Accumulator folded = {x.how, fold_with(e, combine_op(x.how), x.value, lanes), NULL};
    if (x.position) folded.position = fold_with(e, OP_MIN, positions_of(e, x, folded.value), 1);
    return folded;
}

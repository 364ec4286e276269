#include "schedule/accumulate.h"

static Op combine_op(Combine how) {
    switch (how) {
    case COMBINE_PROD:
    case COMBINE_CUMPROD: return OP_MUL;
    case COMBINE_MIN:
    case COMBINE_ARGMIN: return OP_MIN;
    case COMBINE_MAX:
    case COMBINE_ARGMAX: return OP_MAX;
    default: return OP_ADD;
    }
}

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

void accumulator_add(Emitter *e, Accumulator variables, Step *term, Step *factor, Step *position,
                     Step *mask) {
    Accumulator old = accumulator_get(e, variables);
    Step *value = term;
    if (variables.position) {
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

static Step *fold_with(Emitter *e, Op op, Step *x, int lanes) {
    while (x->lanes > lanes) {
        Step *lower = emit_half(e, x, false);
        x = emit_binary(e, op, lower, emit_half(e, x, true));
    }
    return x;
}

static Accumulator half_of(Emitter *e, Accumulator x, bool upper) {
    Step *value = emit_half(e, x.value, upper);
    return (Accumulator){x.how, value, emit_half(e, x.position, upper)};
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

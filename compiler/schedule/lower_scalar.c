// Lowers scalars. Constants, indices and conditions on indices are lowered where they are used, so
// a kernel sees them whole and nothing is spent on those that only form addresses.
#include "schedule/lower.h"

#include "ir/overflow.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool has_lanes(const Lowering *l) { return l->lanes.plan && l->lanes.count > 1; }

bool index_varies(const Lowering *l, const Index *x) {
    return has_lanes(l) && plan_index_varies(l->lanes.plan, x);
}

bool index_fits_in_i32(const Index *x) { return index_magnitude(x) < 0x1p30; }

// Whether it is a small multiple of a remainder by a power of two, as in a checkerboard. That is
// the same however often its dividend wraps around.
static bool needs_only_low_bits(const Index *x) {
    enum { SMALL = 1 << 12 };
    if (x->term_count != 1 || x->terms->degree != 1) return false;
    const Atom *atom = x->terms->atoms[0];
    if (atom->kind != ATOM_MOD || !index_is_const(atom->right) || !index_is_polynomial(atom->left))
        return false;
    int64_t divisor = atom->right->constant;
    return divisor > 0 && divisor < SMALL && !(divisor & (divisor - 1)) &&
           fabs((double)x->constant) + fabs((double)x->terms->coefficient) < SMALL;
}

// A collapsed loop runs its axis beyond the axis's own range.
static bool fits_in_i32(const Lowering *l, const Index *x) {
    if (!l->gpu && needs_only_low_bits(x)) return true;
    return index_magnitude(x) < 0x1p30 && index_magnitude(l->lanes.plan->extent) < 0x1p30 &&
           (l->lanes.plan->count == 1 ||
            index_magnitude(x) * index_magnitude(l->lanes.plan->extent) < 0x1p30);
}

// How a polynomial is evaluated: in which type, and whether for the first lane only.
typedef struct {
    DType dtype;
    bool first_lane;
} Manner;

static Step *evaluate(Lowering *l, const Index *x, Manner manner);

static Step *evaluate_variable(Lowering *l, const Value *value, Manner manner) {
    Emitter *e = l->e;
    if (!has_lanes(l) || value != l->lanes.plan->axis)
        return emit_cast(e, lower_value(l, value), manner.dtype);
    Step *first = emit_cast(e, *scalar_of(l, value), manner.dtype);
    return manner.first_lane
               ? first
               : emit_binary(e, OP_ADD, first, emit_iota(e, manner.dtype, l->lanes.count));
}

// Whether a remainder by a size is at most one size away, as in `(i - 1) % N`. An axis that is in
// use has a step.
static bool wraps_once(Algebra *a, const Atom *atom) {
    if (atom->kind != ATOM_MOD || index_is_const(atom->right)) return false;
    IndexList facts = {0};
    for (int i = 0; i < atom->left->value_count; i++) {
        const Value *value = atom->left->values[i];
        if (!value->low) return false;
        if (!value->def && value->high) VEC_PUSH(a->c, facts, value->high);
    }
    const Index *room = index_sub(a, index_scale(a, atom->right, 2), atom->left);
    return index_nonnegative_given(a, index_add(a, atom->left, atom->right), facts) &&
           index_nonnegative_given(a, room, facts) &&
           index_nonnegative_given(a, index_offset(a, atom->right, -1), facts);
}

// The last choice serves for twice the size itself, as `(i + 2) % N` comes to where N is 1.
static Step *wrap(Emitter *e, Step *x, Step *size) {
    x = emit_select(e, emit_with(e, OP_LT, x, 0), emit_binary(e, OP_ADD, x, size), x);
    for (int times = 0; times < 2; times++)
        x = emit_select(e, emit_binary(e, OP_LT, x, size), x, emit_binary(e, OP_SUB, x, size));
    return x;
}

static Step *evaluate_atom(Lowering *l, const Atom *atom, Manner manner) {
    if (atom->kind == ATOM_VALUE) return evaluate_variable(l, atom->value, manner);
    DType wanted = manner.dtype;
    // A GPU has no 64-bit multiplier, let alone a divider. A collapsed axis is never inside an
    // atom.
    if (l->gpu && index_fits_in_i32(atom->left) && index_fits_in_i32(atom->right))
        manner.dtype = DT_I32;
    Step *left = evaluate(l, atom->left, manner), *right = evaluate(l, atom->right, manner);
    if (!l->gpu && wraps_once(l->algebra, atom)) return wrap(l->e, left, right);
    // Rounding down needs no correction where nothing is negative.
    bool is_unsigned = atom->kind <= ATOM_MOD && index_nonnegative(l->algebra, atom->left) &&
                       index_nonnegative(l->algebra, atom->right);
    DType t = is_unsigned ? unsigned_dtype(dtype_bytes(manner.dtype)) : manner.dtype;
    Step *result =
        emit_binary(l->e, atom_op(atom), emit_cast(l->e, left, t), emit_cast(l->e, right, t));
    return emit_cast(l->e, emit_cast(l->e, result, manner.dtype), wanted);
}

static int atom_depth(const Atom *atom) {
    if (atom->kind == ATOM_VALUE) return atom->value->block->depth;
    int depth = 0;
    for (int side = 0; side < 2; side++) {
        const Index *x = side ? atom->right : atom->left;
        for (int i = 0; i < x->value_count; i++)
            if (x->values[i]->block->depth > depth) depth = x->values[i]->block->depth;
    }
    return depth;
}

static int term_depth(const Term *term) {
    int depth = 0;
    for (int i = 0; i < term->degree; i++)
        if (atom_depth(term->atoms[i]) > depth) depth = atom_depth(term->atoms[i]);
    return depth;
}

// Outer terms are added first, so that their sum can leave the inner loops.
static Step *evaluate(Lowering *l, const Index *x, Manner manner) {
    Emitter *e = l->e;
    Step *sum = NULL;
    for (int depth = 0, done = 0; done < x->term_count; depth++)
        for (const Term *term = x->terms; term != x->terms + x->term_count; term++) {
            if (term_depth(term) != depth) continue;
            Step *product =
                emit_with(e, OP_MUL, evaluate_atom(l, term->atoms[0], manner), term->coefficient);
            for (int i = 1; i < term->degree; i++)
                product = emit_binary(e, OP_MUL, product, evaluate_atom(l, term->atoms[i], manner));
            sum = sum ? emit_binary(e, OP_ADD, sum, product) : product;
            done++;
        }
    if (!sum) return emit_number(e, manner.dtype, x->constant);
    return x->constant ? emit_with(e, OP_ADD, sum, x->constant) : sum;
}

Step *lower_first_lane(Lowering *l, const Index *x) {
    return evaluate(l, x, (Manner){DT_I64, true});
}

Step *lower_offsets(Lowering *l, const Index *x) {
    return evaluate(l, x,
                    (Manner){index_varies(l, x) && fits_in_i32(l, x) ? DT_I32 : DT_I64, false});
}

Step *lower_index(Lowering *l, const Index *x) {
    return emit_cast(l->e, lower_offsets(l, x), DT_I64);
}

const Index *lane_stride(const Lowering *l, const Index *x) {
    return plan_stride(l->algebra, l->lanes.plan, x);
}

// How `x` grows from lane to lane, if that is a small constant; otherwise 0.
static int64_t small_lane_stride(Lowering *l, const Index *x) {
    const Index *stride = lane_stride(l, x);
    return stride && index_is_const(stride) && fabs((double)stride->constant) < 0x1p20
               ? stride->constant
               : 0;
}

static Step *lower_nonnegative(Lowering *l, const Index *x) {
    Emitter *e = l->e;
    int64_t stride = index_varies(l, x) && !fits_in_i32(l, x) ? small_lane_stride(l, x) : 0;
    Step *value;
    if (stride) {
        // Far from zero only the sign matters, so 32 bits do.
        Step *first =
            emit_with(e, OP_MAX, emit_with(e, OP_MIN, lower_first_lane(l, x), 1 << 30), -(1 << 30));
        Step *growth = emit_with(e, OP_MUL, emit_iota(e, DT_I32, l->lanes.count), stride);
        value = emit_binary(e, OP_ADD, emit_cast(e, first, DT_I32), growth);
    } else {
        value = lower_offsets(l, x);
    }
    return emit_binary(e, OP_LE, emit_number(e, value->dtype, 0), value);
}

static Step *lower_string(Lowering *l, const char *text) {
    return emit_cast(l->host, emit_data(l->host, text, (int64_t)strlen(text) + 1), DT_STR);
}

Step *lower_value(Lowering *l, const Value *value) {
    const Instr *def = value->def;
    if (has_lanes(l) && value == l->lanes.plan->axis)
        return evaluate_variable(l, value, (Manner){DT_I64, false});
    if (*scalar_of(l, value)) return *scalar_of(l, value);
    if (value_def(value, IR_INDEX)) return lower_index(l, def->indices.items[0]);
    if (value_def(value, IR_NONNEG)) return lower_nonnegative(l, def->indices.items[0]);
    if (!value_def(value, IR_CONST))
        diag_internal(l->c, "%%%d is used before it is lowered", value->id);
    return value->type.dtype == DT_STR ? lower_string(l, def->text)
                                       : emit_const(l->e, value->type.dtype, def->constant);
}

// Few machines convert vectors of i64 to floats, so an index goes through i32 where it can.
static Step *lower_cast(Lowering *l, const Value *x, DType to) {
    const Index *index = value_def(x, IR_INDEX) ? x->def->indices.items[0] : NULL;
    if (has_lanes(l) && x == l->lanes.plan->axis) index = index_var(l->algebra, (Value *)x);
    return emit_cast(l->e, index ? lower_offsets(l, index) : lower_value(l, x), to);
}

static bool is_busy_divisor(const Lowering *l, const Value *divisor) {
    const Plan *plan = l->lanes.plan;
    return !l->gpu && has_lanes(l) && plan->waits_for_divider &&
           !instr_contains(plan->nests[0], divisor->block);
}

void lower_operation(Lowering *l, const Instr *instr) {
    const Value *result = instr->results.items[0];
    if (instr->kind != IR_OP) {
        *scalar_of(l, result) = lower_cast(l, instr->operands.items[0], result->type.dtype);
        return;
    }
    Step *operands[3] = {0};
    for (int i = 0; i < instr->operands.count; i++)
        operands[i] = lower_value(l, instr->operands.items[i]);
    Step *step = *scalar_of(l, result) = emit_op(l->e, instr->op, operands);
    if (instr->op == OP_DIV && step->kind == STEP_OP)
        step->flag = is_busy_divisor(l, instr->operands.items[1]);
}

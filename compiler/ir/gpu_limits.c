#include "ir/gpu_limits.h"

#include "ir/index_internal.h"
#include "ir/nest.h"

#include "runtime/cuda/abi.h"

typedef struct {
    Algebra *algebra;
    const Instr *instr;
} Bounder;

static const Index *bound(const Bounder *b, const Index *x, bool upper);

static const Index *bound_of_extreme(const Bounder *b, const Atom *atom, bool upper) {
    const Index *left = bound(b, atom->left, upper), *right = bound(b, atom->right, upper);
    if (left && right)
        return (atom->kind == ATOM_MIN ? index_min : index_max)(b->algebra, left, right);
    bool one_will_do = upper == (atom->kind == ATOM_MIN);
    return !one_will_do ? NULL : left ? left : right;
}

static const Index *bound_of_division(const Bounder *b, const Atom *atom, bool upper) {
    Algebra *a = b->algebra;
    if (!index_nonnegative(a, atom->right)) return NULL;
    if (atom->kind == ATOM_MOD) return upper ? bound(b, atom->right, true) : index_const(a, 0);
    const Index *left = bound(b, atom->left, upper);
    if (!index_inside(atom->right, b->instr)) return left ? index_div(a, left, atom->right) : NULL;
    return !index_nonnegative(a, atom->left) ? NULL : upper ? left : index_const(a, 0);
}

static const Index *bound_of_atom(const Bounder *b, const Atom *atom, bool upper) {
    const Index *itself = index_of_atom(b->algebra, atom);
    if (!index_inside(itself, b->instr)) return itself;
    if (atom->kind == ATOM_VALUE)
        return bound(b, upper ? atom->value->high : atom->value->low, upper);
    bool is_extreme = atom->kind == ATOM_MIN || atom->kind == ATOM_MAX;
    return (is_extreme ? bound_of_extreme : bound_of_division)(b, atom, upper);
}

static const Index *bound_of_term(const Bounder *b, const Term *term, bool upper) {
    Algebra *a = b->algebra;
    const Index *product = index_const(a, term->coefficient);
    bool is_inside = false, has_signs = false;
    for (int i = 0; i < term->degree; i++) {
        const Index *itself = index_of_atom(a, term->atoms[i]);
        const Index *factor = bound_of_atom(b, term->atoms[i], upper == (term->coefficient > 0));
        if (!factor) return NULL;
        is_inside |= factor != itself;
        has_signs |= !index_nonnegative(a, itself);
        if (factor != itself && term->degree > 1) factor = index_max(a, factor, index_const(a, 0));
        product = index_mul(a, product, factor);
    }
    return is_inside && has_signs && term->degree > 1 ? NULL : product;
}

static const Index *bound(const Bounder *b, const Index *x, bool upper) {
    if (!x || !index_inside(x, b->instr)) return x;
    const Index *sum = index_const(b->algebra, x->constant);
    for (int t = 0; sum && t < x->term_count; t++) {
        const Index *term = bound_of_term(b, &x->terms[t], upper);
        sum = term ? index_add(b->algebra, sum, term) : NULL;
    }
    return sum;
}

const Index *index_upper_bound(Algebra *a, const Index *x, const Instr *instr) {
    return bound(&(Bounder){a, instr}, x, true);
}

static bool fits_failure_record(const Instr *check) {
    VEC_EACH (operand, check->operands)
        if (operand->type.rank) return false;
    return 2 * check->operands.count <= GPU_FAILURE_SLOTS;
}

static bool is_beyond_kernels(const void *bounder, const Instr *instr) {
    VEC_EACH (result, instr->results)
        for (int axis = 0; axis < result->type.rank; axis++)
            if (!bound(bounder, result->type.sizes[axis], true)) return true;
    if (instr->kind == IR_CHECK) return !fits_failure_record(instr);
    return instr->traits & HAS_EFFECTS || instr->kind == IR_FORMAT || instr->kind == IR_SAME_TEXT ||
           instr->kind == IR_TRANSFER;
}

// Each tensor that is handed to one of these may have been made for that, and may be copied.
static int passed_tensors(const Instr *instr) {
    int each = instr->kind == IR_UPDATE ? 2
               : instr->kind == IR_IF   ? 4
               : instr->kind == IR_LOOP ? 5
                                        : 0;
    int count = 0;
    VEC_EACH (result, instr->results) count += result->type.rank ? each : 0;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs) count += passed_tensors(inner);
    return count;
}

bool gpu_can_run(Algebra *a, const Instr *instr) {
    return !instr_any(instr, is_beyond_kernels, &(Bounder){a, instr}) &&
           passed_tensors(instr) <= MOST_PASSED_TENSORS;
}

static bool adds_integers_to_memory(const Instr *write) {
    const Value *target = write->operands.items[0];
    return write->flag && dtype_is_integer(target->type.dtype) &&
           dtype_bytes(target->type.dtype) >= 4 && !outermost_nest(target->block->owner);
}

static bool writes_in_order(const void *nest, const Instr *instr) {
    return instr->kind == IR_WRITE && !instr_contains(nest, instr->operands.items[0]->block) &&
           !adds_integers_to_memory(instr);
}

bool gpu_writes_commute(Algebra *a, const Instr *nest) {
    return nest_writes_apart(a, nest) || !instr_any(nest, writes_in_order, nest);
}

bool gpu_write_is_atomic(Algebra *a, const Instr *write) {
    if (!adds_integers_to_memory(write)) return false;
    for (const Instr *owner = write->parent->owner; owner; owner = owner->parent->owner)
        if (owner->kind == IR_NEST && !nest_writes_apart(a, owner)) return true;
    return false;
}

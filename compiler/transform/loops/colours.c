#include "transform/loops/colours.h"

#include "ir/nest.h"

enum { MOST_AXES = 4 };

// Whether the block's facts make `x >= 0` an equation, by another fact or by its range.
static bool is_zero_in(Algebra *a, const Index *x, const Block *block) {
    return index_nonnegative_given(a, index_scale(a, x, -1), block->facts);
}

// The parity of those subscripts, in terms of what lies outside the loop; or NULL. A branch on
// `(i + j) % 2 == c` supplies a zero that may be added to it.
static const Index *fixed_colour(Algebra *a, const Instr *loop, const Instr *access,
                                 unsigned axes) {
    const Index *sum = index_const(a, 0);
    VEC_EACH (subscript, access->indices)
        if (axes >> subscript_at & 1) sum = index_add(a, sum, subscript);
    const Index *colour = index_parity(a, sum);
    VEC_EACH (fact, access->parent->facts) {
        if (!index_inside(colour, loop)) break;
        if (index_is_polynomial(fact) || !is_zero_in(a, fact, access->parent)) continue;
        const Index *same = index_parity(a, index_add(a, sum, fact));
        if (!index_inside(same, loop)) colour = same;
    }
    return index_inside(colour, loop) ? NULL : colour;
}

bool colours_differ(Algebra *a, const Instr *loop, const Instr *write, const Instr *read) {
    int rank = write->indices.count;
    for (unsigned axes = 1; rank <= MOST_AXES && axes < 1U << rank; axes++) {
        const Index *set = fixed_colour(a, loop, write, axes);
        const Index *seen = set ? fixed_colour(a, loop, read, axes) : NULL;
        if (seen && index_is(index_parity(a, index_add(a, set, seen)), 1)) return true;
    }
    return false;
}

static bool adds_to_total(const void *loop, const Instr *sum) {
    if (sum->kind != IR_OP || sum->op != OP_ADD ||
        !dtype_is_float(sum->results.items[0]->type.dtype))
        return false;
    VEC_EACH (operand, sum->operands)
        if (!operand->def && instr_contains(loop, operand->block)) return true;
    return false;
}

bool sweep_adds_floats(const Instr *loop) { return instr_any(loop, adds_to_total, loop); }

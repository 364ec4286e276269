// A window's width that is known only at run time may be any i64, so `maximum(i - width, 0)` could
// wrap, and the index algebra must leave it alone. This adds a version for narrow windows, in which
// the width has a range, and so the nest has an interior. Wide ones have lanes of their own.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

#include <math.h>

enum { WIDEST = 63, WIDTHS_IN_ROW = 16, SHORTEST_ROW = 80, MOST_WIDTHS = 3, LARGEST = 200 };

typedef struct {
    Algebra *algebra;
    const Instr *root;
    ValueList widths;
    double row; // The steps of the shortest nest whose axis meets one.
} Search;

// Notes the widths in a sum that the algebra has not taken in. Gives the most steps of an axis in
// it.
static double note_sum(Search *s, Value *value, int depth) {
    bool is_inside = instr_contains(s->root, value->block);
    if (value_def(value, IR_CONST)) return 0;
    if (!is_inside && !value->low && !value_def(value, IR_INDEX)) {
        VEC_EACH (width, s->widths)
            if (width == value) return 0;
        VEC_PUSH(s->algebra->c, s->widths, value);
        return 0;
    }
    double steps = 0;
    if ((value_op(value, OP_ADD) || value_op(value, OP_SUB)) && depth) {
        VEC_EACH (operand, value->def->operands)
            steps = fmax(steps, note_sum(s, operand, depth - 1));
        return steps;
    }
    const Index *x = ir_as_index(s->algebra, value);
    for (int i = 0; i < x->value_count; i++) {
        const Value *axis = x->values[i];
        if (!axis->def && axis->high && instr_contains(s->root, axis->block))
            steps = fmax(steps, nest_steps(axis->block->owner));
    }
    return steps;
}

static const Index *note_clamp(void *search, const Atom *atom) {
    enum { DEEPEST = 4 };
    Search *s = search;
    for (int side = 0; side < 2 && (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX); side++) {
        const Index *x = side ? atom->right : atom->left;
        Value *sum = index_as_var(x);
        if (!sum) index_rewrite_atoms(s->algebra, x, note_clamp, s);
        if (!sum || !value_def(sum, IR_OP) || !instr_contains(s->root, sum->block)) continue;
        double steps = note_sum(s, sum, DEEPEST);
        if (steps >= SHORTEST_ROW) s->row = fmin(s->row, steps);
    }
    return NULL;
}

static bool note_clamps(const void *search, const Instr *instr) {
    Search *s = (Search *)search;
    VEC_EACH (index, instr->indices)
        if (!index_is_polynomial(index)) index_rewrite_atoms(s->algebra, index, note_clamp, s);
    return false;
}

// The two versions' results must have one type.
static bool sizes_its_result(const Search *s) {
    Type type = s->root->results.items[0]->type;
    VEC_EACH (width, s->widths)
        for (int axis = 0; axis < type.rank; axis++)
            if (index_mentions(type.sizes[axis], width)) return true;
    return false;
}

static bool find_widths(Algebra *a, const Instr *root, Search *s) {
    *s = (Search){.algebra = a, .root = root, .row = INFINITY};
    if (root->kind != IR_NEST || outermost_nest(root) != root || !nest_is(root, COMBINE_STACK) ||
        root->traits & (HAS_WRITES | HAS_EFFECTS) || instr_size(root) > LARGEST)
        return false;
    instr_any(root, note_clamps, s);
    return s->widths.count && s->widths.count <= MOST_WIDTHS && isfinite(s->row) &&
           !sizes_its_result(s) && !contraction_within(a->c, root);
}

static bool has_open_widths(const void *algebra, const Instr *root) {
    return find_widths((Algebra *)algebra, root, &(Search){0});
}

static void add_version(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Search s;
    find_widths(b->algebra, root, &s);
    int64_t widest = (int64_t)fmin(s.row / WIDTHS_IN_ROW, WIDEST);
    ValueList given = rewrite_values(r, s.widths);
    Value *is_narrow = ir_bool(b, true);
    VEC_EACH (width, given) {
        Value *fits = ir_binary(b, OP_LE, ir_cast(b, width, DT_U64), ir_int(b, DT_U64, widest));
        is_narrow = ir_binary(b, OP_AND, is_narrow, fits);
    }
    Instr *branch = ir_begin_if(b, is_narrow);
    VEC_EACH (width, given) {
        // The builder knows the range of a byte.
        Value *byte = ir_cast(b, ir_cast(b, width, DT_U8), DT_I64);
        rewrite_bind(r, s.widths.items[width_at],
                     ir_binary(b, OP_MIN, byte, ir_int(b, DT_I64, widest)));
    }
    rewrite_copy(r, root);
    rewrite_bind_all(r, s.widths, given);
    rewrite_else_copy(r, branch, root);
}

Function *bound_widths(const Function *f) {
    Function *bounded = rewrite_cpu_where(f, has_open_widths, add_version, f->algebra);
    return bounded == f ? bounded : hoist_checks(bounded);
}

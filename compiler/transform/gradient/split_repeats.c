// The gradient of `x[i // 2]` adds several steps to each element, and could only be scattered. As
// two axes, a quotient and a remainder, one names the element and the other is summed.
#include "transform/gradient/contribution.h"

#include "ir/nest.h"

typedef struct {
    Algebra *algebra;
    const Instr *nest;
    int64_t *divisor;
} Search;

static bool divides_axis(const void *data, const Instr *add) {
    const Search *s = data;
    if (add->kind != IR_ADD_TO || !add->indices.count) return false;
    const Index *position = access_position(s->algebra, add);
    for (int t = 0; t < position->term_count; t++)
        for (int i = 0; i < position->terms[t].degree; i++) {
            const Atom *atom = position->terms[t].atoms[i];
            if ((atom->kind != ATOM_DIV && atom->kind != ATOM_MOD) ||
                index_as_var(atom->left) != nest_axis(s->nest) || !index_is_const(atom->right))
                continue;
            *s->divisor = atom->right->constant;
            if (*s->divisor > 1 && index_is_multiple(s->algebra, nest_extent(s->nest), *s->divisor))
                return true;
        }
    return false;
}

// 0 if the nest is to stay whole.
static int64_t divisor_of(Algebra *a, const Instr *nest) {
    int64_t divisor = 0;
    bool only_adds = nest->kind == IR_NEST && !nest->results.count && nest->traits & HAS_WRITES;
    return only_adds && instr_any(nest, divides_axis, &(Search){a, nest, &divisor}) ? divisor : 0;
}

static bool repeats_elements(const void *algebra, const Instr *nest) {
    return divisor_of((Algebra *)algebra, nest);
}

static void split(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Grid grid = rewrite_open_groups(r, nest, divisor_of(b->algebra, nest));
    rewrite_block(r, nest->blocks[0]);
    ir_end_grid(b, &grid, NULL, COMBINE_SUM);
}

Function *split_repeats(const Function *f) {
    return rewrite_where(f, repeats_elements, split, f->algebra);
}

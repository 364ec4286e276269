#include "transform/folds.h"

#include "ir/nest.h"

Folds folds_from(const Instr *first) {
    if (!first || first->kind != IR_NEST || first->results.count != 1 ||
        !nest_all(first, combine_folds))
        return (Folds){0};
    Folds folds = {.how = first->combines.items[0], .terms = 1};
    for (const Instr *nest = first; nest && nest_is(nest, folds.how) && folds.count < MAX_RANK;
         nest = nest_inner(nest)) {
        folds.nests[folds.count++] = nest;
        folds.term = nest->blocks[0];
        folds.terms *= nest_steps(nest);
    }
    return folds;
}

bool folds_form_box(const Folds *folds, const Instr *root) {
    for (int i = 0; i < folds->count; i++)
        if (index_inside(nest_extent(folds->nests[i]), root)) return false;
    return true;
}

bool folds_find(const Block *block, Folds *folds) {
    *folds = folds_from(block_only_nest(block));
    if (!folds->count) return false;
    VEC_EACH (instr, folds->term->instrs)
        if (instr->blocks[0]) return false;
    return true;
}

bool folds_find_floats(const Block *block, Folds *folds) {
    return folds_find(block, folds) && dtype_is_float(folds->term->yields.items[0]->type.dtype);
}

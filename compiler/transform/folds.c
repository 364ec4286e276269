#include "transform/folds.h"

#include "ir/nest.h"

bool folds_find(const Block *block, Folds *folds) {
    const Instr *nest = block_only_nest(block);
    if (!nest || nest->results.count != 1 || !nest_all(nest, combine_folds) ||
        !dtype_is_float(nest->results.items[0]->type.dtype))
        return false;
    *folds = (Folds){.how = nest->combines.items[0], .terms = 1};
    for (; nest; nest = nest_inner(nest)) {
        if (folds->count == MAX_RANK || !nest_is(nest, folds->how)) return false;
        folds->nests[folds->count++] = nest;
        folds->term = nest->blocks[0];
        folds->terms *= nest_steps(nest);
    }
    VEC_EACH (instr, folds->term->instrs)
        if (instr->blocks[0]) return false;
    return true;
}

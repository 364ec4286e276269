#include "transform/masks/listing.h"

#include "ir/nest.h"

// Whether the nest counts, in that way, the very elements that `test` reads.
static bool counts_mask(Algebra *a, const Instr *nest, Combine how, const Listing *k) {
    if (!nest || !nest_is(nest, how) || nest_extent(nest) != nest_extent(k->steps)) return false;
    const Instr *cast = value_def(nest->blocks[0]->yields.items[0], IR_CAST);
    const Instr *read = cast ? value_def(cast->operands.items[0], IR_READ) : NULL;
    return read && read->operands.items[0] == k->test->operands.items[0] &&
           index_substitute(a, access_position(a, read), nest_axis(nest),
                            index_var(a, nest_axis(k->steps))) == access_position(a, k->test);
}

static bool writes_step_at_rank(Algebra *a, const Instr *write, const Listing *k) {
    if (write->kind != IR_WRITE || write->flag || write->operands.items[1] != nest_axis(k->steps))
        return false;
    const Value *rank = index_as_var(index_offset(a, write->indices.items[0], 1));
    const Instr *read = rank ? value_def(rank, IR_READ) : NULL;
    return read && index_as_var(read->indices.items[0]) == nest_axis(k->steps) &&
           counts_mask(a, read->operands.items[0]->def, COMBINE_CUMSUM, k);
}

bool listing_find(Algebra *a, const Instr *update, Listing *k) {
    if (update->kind != IR_UPDATE || update->traits & MAY_FAIL) return false;
    Type type = update->results.items[0]->type;
    const Value *size = type.rank == 1 ? index_as_var(type.sizes[0]) : NULL;
    if (!size || update->blocks[0]->instrs.count != 1) return false;
    *k = (Listing){.total = size->def, .steps = block_only_nest(update->blocks[0])};
    if (!k->steps || k->steps->blocks[0]->instrs.count != 2) return false;
    const Instr *branch = VEC_LAST(k->steps->blocks[0]->instrs);
    if (branch->kind != IR_IF || branch->blocks[1]->instrs.count ||
        !branch->blocks[0]->instrs.count)
        return false;
    k->test = value_def(branch->operands.items[0], IR_READ);
    return k->test && counts_mask(a, k->total, COMBINE_SUM, k) &&
           writes_step_at_rank(a, VEC_LAST(branch->blocks[0]->instrs), k);
}

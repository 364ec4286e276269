// `if z < depth[p] { depth[p] = z }` is a branch that is hard to predict, and that waits for
// memory. The step stores the element either way, old or new.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

static const Instr *only_instr(const Block *block, InstrKind kind) {
    bool is_alone = block->instrs.count == 1 && block->instrs.items[0]->kind == kind;
    return is_alone ? block->instrs.items[0] : NULL;
}

// The write of a branch that either sets one element or leaves the tensor as it is; or NULL.
static const Instr *only_write(const Instr *branch) {
    if (branch->kind != IR_IF || branch->results.count != 1 || branch->blocks[1]->instrs.count)
        return NULL;
    const Instr *update = only_instr(branch->blocks[0], IR_UPDATE);
    const Instr *write = update ? only_instr(update->blocks[0], IR_WRITE) : NULL;
    return write && !write->flag && branch->blocks[0]->yields.items[0]->def == update &&
                   branch->blocks[1]->yields.items[0] == update->operands.items[0]
               ? write
               : NULL;
}

// The element that the branch may overwrite, if data pick it and the condition compares it.
static Value *compared_element(const Instr *branch) {
    const Instr *write = only_write(branch), *loop = branch->parent->owner;
    const Instr *test = write ? value_def(branch->operands.items[0], IR_OP) : NULL;
    if (!test || !loop || loop->kind != IR_LOOP) return NULL;
    VEC_EACH (operand, test->operands) {
        const Instr *read = value_def(operand, IR_READ);
        if (!read || read->operands.items[0] != branch->blocks[1]->yields.items[0]) continue;
        bool is_same = true, follows_data = false;
        VEC_EACH (subscript, write->indices) {
            is_same &= subscript == read->indices.items[subscript_at];
            follows_data |= index_uses_results(subscript, loop);
        }
        if (is_same && follows_data) return operand;
    }
    return NULL;
}

static bool keeps_extreme(const void *unused, const Instr *branch) {
    (void)unused;
    return compared_element(branch) != NULL;
}

static void store_choice(Rewriter *r, const Instr *branch) {
    Builder *b = &r->b;
    const Instr *write = only_write(branch);
    Value *chosen = ir_select(b, rewrite_value(r, branch->operands.items[0]),
                              rewrite_value(r, write->operands.items[1]),
                              rewrite_value(r, compared_element(branch)));
    Instr *update = ir_begin_update(b, rewrite_value(r, branch->blocks[1]->yields.items[0]));
    ir_write(b, update, rewrite_indices(r, write->indices).items, chosen, false);
    rewrite_bind(r, branch->results.items[0], ir_end_update(b, update));
}

Function *set_always(const Function *f) {
    return rewrite_cpu_where(f, keeps_extreme, store_choice, NULL);
}

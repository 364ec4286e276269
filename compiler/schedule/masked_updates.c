#include "schedule/masked_updates.h"

#include "ir/nest.h"

const Value *version_origin(const Instr *branch, const Value *version) {
    if (version->def != branch && !instr_contains(branch, version->block)) return version;
    if (value_def(version, IR_UPDATE))
        return version_origin(branch, version->def->operands.items[0]);
    Fork fork;
    if (!fork_find(version, &fork)) return NULL;
    const Value *first = version_origin(branch, fork.sides[0]);
    return first == version_origin(branch, fork.sides[1]) ? first : NULL;
}

static int results_from(const Instr *branch, const Value *tensor) {
    int count = 0;
    VEC_EACH (result, branch->results)
        count += result->type.rank && version_origin(branch, result) == tensor;
    return count;
}

static bool is_used_later(Compiler *c, const Instr *branch, const Instr *update) {
    const Value *base = update->operands.items[0];
    for (const Instr *at = update; at != branch; at = at->parent->owner) {
        ValueList used = at->parent->yields;
        VEC_EACH (value, used)
            if (value == base) return true;
        for (int i = at->parent->instrs.count - 1; at->parent->instrs.items[i] != at; i--) {
            used = instr_free_values(c, at->parent->instrs.items[i]);
            VEC_EACH (value, used)
                if (value == base) return true;
        }
    }
    return false;
}

typedef struct {
    Algebra *algebra;
    const Instr *branch;
} Candidate;

static bool needs_real_branch(const void *data, const Instr *instr) {
    const Candidate *k = data;
    VEC_EACH (result, instr->results) {
        const Value *first = result->type.rank ? version_origin(k->branch, result) : NULL;
        if (result->type.rank && (!first || results_from(k->branch, first) != 1)) return true;
        if (result->type.dtype == DT_STR) return true;
    }
    if (instr->kind == IR_UPDATE)
        return update_has_hazard(k->algebra, instr) ||
               is_used_later(k->algebra->c, k->branch, instr);
    return instr->kind != IR_IF && (!instr_is_light(instr) || instr->traits & HAS_EFFECTS);
}

bool branch_updates_in_place(Algebra *a, const Instr *branch) {
    return !instr_any(branch, needs_real_branch, &(Candidate){a, branch});
}

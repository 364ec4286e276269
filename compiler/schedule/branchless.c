// A scalar loop that branches on its data, as a merge or a partition does, spends most of its time
// on wrong guesses. Where both sides are short, both run, each under a mask of one lane: an access
// that is not wanted goes to the stack. Tensors must then be updated where they lie.
#include "schedule/lower.h"

#include "ir/nest.h"

enum { FEWEST_STEPS = 256, MOST_CYCLES = 24, MOST_STEP_CYCLES = 48 };

// The tensor from before the branch whose memory `version` has, or NULL.
static const Value *origin(const Instr *branch, const Value *version) {
    if (version->def != branch && !instr_contains(branch, version->block)) return version;
    if (value_def(version, IR_UPDATE)) return origin(branch, version->def->operands.items[0]);
    Fork fork;
    if (!fork_find(version, &fork)) return NULL;
    const Value *first = origin(branch, fork.sides[0]);
    return first == origin(branch, fork.sides[1]) ? first : NULL;
}

static int results_from(const Instr *branch, const Value *tensor) {
    int count = 0;
    VEC_EACH (result, branch->results)
        count += result->type.rank && origin(branch, result) == tensor;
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
        const Value *first = result->type.rank ? origin(k->branch, result) : NULL;
        if (result->type.rank && (!first || results_from(k->branch, first) != 1)) return true;
        if (result->type.dtype == DT_STR) return true;
    }
    if (instr->kind == IR_UPDATE)
        return update_has_hazard(k->algebra, instr) ||
               is_used_later(k->algebra->c, k->branch, instr);
    return instr->kind != IR_IF && (!instr_is_light(instr) || instr->traits & HAS_EFFECTS);
}

static double cycles_of_all_sides(const Instr *instr) {
    double cycles = instr->blocks[0] ? 0 : instr_cycles(instr);
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs) cycles += cycles_of_all_sides(inner);
    return cycles;
}

// A branch that ends the loop is nearly always guessed right. In a long step, guessing lets the
// next one start early.
static bool is_hard_to_guess(Compiler *c, const Instr *branch) {
    const Instr *loop = branch->parent->owner;
    while (loop && loop->kind == IR_IF) loop = loop->parent->owner;
    if (!loop || loop->kind != IR_LOOP || !branch_tests_data(c, branch)) return false;
    const Value *again = loop->blocks[0]->yields.items[0];
    return again != branch->operands.items[0] && again->def != branch &&
           nest_steps_in_all(loop) >= FEWEST_STEPS &&
           cycles_of_all_sides(loop) <= MOST_STEP_CYCLES && !instr_holds_long(loop);
}

static bool suits_masks(const Lowering *l, const Scope *scope, const Instr *branch) {
    if (l->gpu || l->lanes.plan || in_host(l) || !instr_holds(branch, IR_UPDATE) ||
        cycles_of_all_sides(branch) > MOST_CYCLES || !is_hard_to_guess(l->c, branch) ||
        instr_any(branch, needs_real_branch, &(Candidate){l->algebra, branch}))
        return false;
    VEC_EACH (result, branch->results)
        if (result->type.rank && !scope_may_give_up(scope, origin(branch, result))) return false;
    return true;
}

static void run_both_sides(Lowering *l, Scope *scope, const Instr *branch);

static void run_masked(Lowering *l, Scope *scope, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_IF) {
            run_both_sides(l, scope, instr);
        } else if (instr->kind == IR_UPDATE) {
            *place_of(l, instr->blocks[0]->params.items[0]) =
                *place_of(l, instr->operands.items[0]);
            *place_of(l, instr->results.items[0]) = *place_of(l, instr->operands.items[0]);
            run_masked(l, scope, instr->blocks[0]);
        } else {
            lower_instr(l, scope, instr);
        }
    }
}

static void run_both_sides(Lowering *l, Scope *scope, const Instr *branch) {
    Emitter *e = l->e;
    Step *condition = lower_value(l, branch->operands.items[0]), *outer_mask = l->lanes.mask;
    for (int side = 0; side < 2; side++) {
        l->lanes.mask = emit_both(e, outer_mask, side ? emit_not(e, condition) : condition);
        run_masked(l, scope, branch->blocks[side]);
    }
    l->lanes.mask = outer_mask;
    VEC_EACH (result, branch->results) {
        const Value *first = branch->blocks[0]->yields.items[result_at];
        const Value *second = branch->blocks[1]->yields.items[result_at];
        if (result->type.rank)
            *place_of(l, result) = *place_of(l, first);
        else
            *scalar_of(l, result) =
                emit_unguessed_select(e, condition, lower_value(l, first), lower_value(l, second));
    }
}

bool lower_branchless(Lowering *l, Scope *scope, const Instr *branch) {
    if (!suits_masks(l, scope, branch)) return false;
    run_both_sides(l, scope, branch);
    VEC_EACH (result, branch->results)
        if (result->type.rank)
            scope_adopt(l, scope, result, scope_take(l, scope, origin(branch, result), true));
    return true;
}

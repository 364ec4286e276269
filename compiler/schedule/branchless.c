// A scalar loop that branches on its data, as a merge or a partition does, spends most of its time
// on wrong guesses. Where both sides are short, both run, each under a mask of one lane: an access
// that is not wanted goes to the stack. Tensors must then be updated where they lie.
#include "schedule/lower.h"

#include "ir/nest.h"
#include "schedule/masked_updates.h"

enum { FEWEST_STEPS = 256, MOST_CYCLES = 24, MOST_STEP_CYCLES = 48 };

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
        !branch_updates_in_place(l->algebra, branch))
        return false;
    VEC_EACH (result, branch->results)
        if (result->type.rank && !scope_may_give_up(scope, version_origin(branch, result)))
            return false;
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
            scope_adopt(l, scope, result,
                        scope_take(l, scope, version_origin(branch, result), true));
    return true;
}

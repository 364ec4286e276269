// A loop that each element leaves when it pleases, as an iteration to convergence does, runs under
// a mask, and all that it carries takes lanes. But a counter is the same in every lane that is
// still running. So the body gets it from the step's number, and only its last value is carried: in
// 32 bits, if the loop is known to end in time.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

#include <stdlib.h>

enum { MODEST = 1 << 20 };

typedef struct {
    const Value *param;
    int64_t first, stride;
    const Value *condition; // Under which a step counts, or NULL if all do.
} Counter;

static bool is_modest(const Value *x, int64_t *n) {
    Scalar known;
    if (!value_constant(x, &known) || known.i < -MODEST || known.i > MODEST) return false;
    *n = known.i;
    return true;
}

static bool is_false(const Value *x) {
    Scalar known;
    return value_constant(x, &known) && !known.i;
}

// Lists conditions that hold whenever `x` does.
static void list_implied(Compiler *c, const Value *x, int depth, ValueList *implied) {
    VEC_PUSH(c, *implied, (Value *)x);
    if (!depth) return;
    if (value_op(x, OP_AND))
        VEC_EACH (part, x->def->operands) list_implied(c, part, depth - 1, implied);
    if (value_def(x, IR_IF) && is_false(x->def->blocks[1]->yields.items[result_position(x)])) {
        list_implied(c, x->def->operands.items[0], depth - 1, implied);
        list_implied(c, x->def->blocks[0]->yields.items[result_position(x)], depth - 1, implied);
    }
}

static ValueList conditions_to_go_on(Compiler *c, const Instr *loop) {
    ValueList implied = {0};
    list_implied(c, loop->blocks[0]->yields.items[0], 4, &implied);
    return implied;
}

// What says that the branch takes that side, if the loop goes on only then; otherwise NULL.
static const Value *condition_of_side(Compiler *c, const Instr *loop, const Instr *branch,
                                      int side) {
    ValueList implied = conditions_to_go_on(c, loop);
    VEC_EACH (condition, implied) {
        const Value *tested = !side                         ? condition
                              : value_op(condition, OP_NOT) ? condition->def->operands.items[0]
                                                            : NULL;
        if (tested == branch->operands.items[0] &&
            block_contains(condition->block, loop->blocks[0]))
            return condition;
    }
    return NULL;
}

// A step that does not count must be the last.
static bool find_counter(Compiler *c, const Instr *loop, int position, Counter *k) {
    const Value *next = loop->blocks[0]->yields.items[position + 1];
    *k = (Counter){.param = loop->blocks[0]->params.items[position + 1]};
    if (next->type.dtype != DT_I64 || !is_modest(loop->operands.items[position], &k->first))
        return false;
    const Instr *branch = value_def(next, IR_IF);
    if (branch) {
        int at = result_position(next), side = branch->blocks[0]->yields.items[at] == k->param;
        k->condition = condition_of_side(c, loop, branch, side);
        if (!k->condition || branch->blocks[!side]->yields.items[at] != k->param) return false;
        next = branch->blocks[side]->yields.items[at];
    }
    return value_op(next, OP_ADD) && next->def->operands.items[0] == k->param &&
           is_modest(next->def->operands.items[1], &k->stride) && k->stride > 0;
}

// How many steps the loop can take at most, as `while n < 100` tells; or 0.
static int64_t most_steps(Compiler *c, const Instr *loop, const Counter *k) {
    if (loop->indices.count)
        return index_is_const(nest_extent(loop)) ? nest_extent(loop)->constant : 0;
    ValueList implied = conditions_to_go_on(c, loop);
    VEC_EACH (condition, implied) {
        int64_t bound;
        if ((value_op(condition, OP_LT) || value_op(condition, OP_LE)) &&
            condition->def->operands.items[0] == k->param &&
            is_modest(condition->def->operands.items[1], &bound))
            return llabs(bound - k->first) / k->stride + 2;
    }
    return 0;
}

static bool is_left_by_elements(const void *unused, const Instr *loop) {
    (void)unused;
    if (loop->kind != IR_LOOP || !outermost_nest(loop) ||
        value_def(loop->blocks[0]->yields.items[0], IR_CONST))
        return false;
    VEC_EACH (result, loop->results)
        if (result->type.rank || result->low) return false;
    return true;
}

// The builder leaves them in their branch, where each step would load them again under its mask.
static void read_invariants(Rewriter *r, const Instr *loop, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_IF)
            for (int side = 0; side < 2; side++) read_invariants(r, loop, instr->blocks[side]);
        if (instr->kind != IR_READ || instr->traits) continue;
        bool is_invariant = !instr_contains(loop, instr->operands.items[0]->block);
        VEC_EACH (subscript, instr->indices) is_invariant &= !index_inside(subscript, loop);
        if (is_invariant) rewrite_copy(r, instr);
    }
}

static Value *value_after(Builder *b, const Counter *k, Value *steps) {
    Value *distance = ir_binary(b, OP_MUL, ir_cast(b, steps, DT_I64), ir_int(b, DT_I64, k->stride));
    return ir_binary(b, OP_ADD, distance, ir_int(b, DT_I64, k->first));
}

static void count(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    const Block *body = old->blocks[0];
    Counter *counters = NEW_ARRAY(b->c, Counter, old->results.count);
    int64_t most = 0;
    for (int i = 0; i < old->results.count; i++) {
        if (!find_counter(b->c, old, i, &counters[i])) counters[i].param = NULL;
        if (counters[i].param && !most) most = most_steps(b->c, old, &counters[i]);
    }
    read_invariants(r, old, body);
    const Index *limit = old->indices.count ? rewrite_index(r, nest_extent(old))
                         : most             ? index_const(b->algebra, most)
                                            : NULL;
    Value *zero = ir_int(b, most > 0 && most <= INT32_MAX ? DT_I32 : DT_I64, 0);
    Instr *loop = ir_begin_loop(b, limit);
    ValueList carried = {0}, next = {0};
    rewrite_bind(r, nest_axis(old), nest_axis(loop));
    VEC_EACH (operand, old->operands) {
        const Counter *k = &counters[operand_at];
        Value *first = k->param ? zero : rewrite_value(r, operand),
              *param = ir_carry(b, loop, first, first->type);
        VEC_PUSH(b->c, carried, param);
        rewrite_bind(r, body->params.items[operand_at + 1],
                     k->param ? value_after(b, k, nest_axis(loop)) : param);
    }
    rewrite_block(r, body);
    VEC_EACH (param, carried) {
        const Counter *k = &counters[param_at];
        Value *counts = k->condition ? rewrite_value(r, k->condition) : ir_bool(b, true);
        VEC_PUSH(b->c, next,
                 k->param ? ir_binary(b, OP_ADD, param, ir_cast(b, counts, zero->type.dtype))
                          : rewrite_value(r, body->yields.items[param_at + 1]));
    }
    ValueList lasts = ir_end_loop(b, loop, rewrite_value(r, body->yields.items[0]), next);
    VEC_EACH (last, lasts)
        rewrite_bind(r, old->results.items[last_at],
                     counters[last_at].param ? value_after(b, &counters[last_at], last) : last);
}

Function *count_steps(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, is_left_by_elements, count, NULL);
}

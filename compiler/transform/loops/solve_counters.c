// An integer that each step of a loop moves by the same amount follows from the step's number. It
// is then a position, which needs no check at each step and does not keep the steps in order. A
// `while` that only waits for such a counter to reach a bound becomes a `for`.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/overflow.h"
#include "ir/rewrite.h"

#include <stdlib.h>

static bool is_invariant(const Instr *loop, const Value *x) {
    return !instr_contains(loop, x->block);
}

// The operand of a sum or a difference that moves, if the other stays the same in the whole loop.
static Value *moved_by(const Instr *loop, const Value *x) {
    if (!value_op(x, OP_ADD) && !value_op(x, OP_SUB)) return NULL;
    Value *left = x->def->operands.items[0], *right = x->def->operands.items[1];
    if (is_invariant(loop, right)) return left;
    return x->def->op == OP_ADD && is_invariant(loop, left) ? right : NULL;
}

static bool is_counter(const Instr *loop, const Value *param, const Value *next) {
    if (param->type.dtype != DT_I64 || param->type.rank || param->low || next == param)
        return false;
    while (next && next != param) next = moved_by(loop, next);
    return next;
}

static Value *stride_of(Rewriter *r, const Instr *loop, const Value *param, const Value *next) {
    Value *stride = ir_int(&r->b, DT_I64, 0);
    for (; next != param; next = moved_by(loop, next)) {
        const Value *amount =
            next->def->operands.items[next->def->operands.items[0] == moved_by(loop, next)];
        stride = ir_binary(&r->b, next->def->op, stride, rewrite_value(r, amount));
    }
    return stride;
}

static bool counts_at(const Instr *loop, int position) {
    const Block *body = loop->blocks[0];
    return is_counter(loop, body->params.items[position + 1], body->yields.items[position + 1]);
}

static Value *counter_after(Rewriter *r, const Instr *loop, int position, Value *steps) {
    const Block *body = loop->blocks[0];
    Value *stride =
        stride_of(r, loop, body->params.items[position + 1], body->yields.items[position + 1]);
    return ir_binary(&r->b, OP_ADD, rewrite_value(r, loop->operands.items[position]),
                     ir_binary(&r->b, OP_MUL, steps, stride));
}

static void copy_with_counters(Rewriter *r, const Block *body) {
    const Instr *loop = body->owner;
    for (int i = 0; i < loop->results.count; i++)
        if (counts_at(loop, i))
            rewrite_bind(r, body->params.items[i + 1],
                         counter_after(r, loop, i, rewrite_value(r, nest_axis(loop))));
    rewrite_block(r, body);
}

static bool has_counters(const void *unused, const Instr *loop) {
    (void)unused;
    if (!loop_runs_to_limit(loop) || instr_on_gpu(loop)) return false;
    for (int i = 0; i < loop->results.count; i++)
        if (counts_at(loop, i)) return true;
    return false;
}

// The counters are still carried, but nothing uses them any more.
static void solve(Rewriter *r, const Instr *loop) {
    Builder *b = &r->b;
    rewrite_with_slots(r, loop, (Slots){0}, copy_with_counters);
    const Index *steps = rewrite_index(r, nest_extent(loop));
    Value *taken = ir_index(b, index_max(b->algebra, steps, index_const(b->algebra, 0)));
    VEC_EACH (result, loop->results)
        if (counts_at(loop, result_at))
            rewrite_bind(r, result, counter_after(r, loop, result_at, taken));
}

// A loop such as `while i < N { ...; i += 2 }`.
typedef struct {
    const Block *step; // The side of its branch that goes on.
    const Index *span; // It takes a step for each `stride` of this, and for what is left of that.
    int64_t stride;
} Countdown;

// The branch of a `while`, if its test is one comparison and its body never leaves it.
static const Instr *branch_of_while(const Instr *loop) {
    if (loop->kind != IR_LOOP || loop->indices.count || instr_on_gpu(loop)) return NULL;
    const Block *body = loop->blocks[0];
    const Value *again = body->yields.items[0];
    if (!again->def || again->block != body) return NULL;
    const Instr *branch = VEC_LAST(body->instrs);
    VEC_EACH (instr, body->instrs)
        if (instr != branch && (instr->traits || instr->blocks[0])) return NULL;
    if (branch->kind != IR_IF || branch->operands.items[0] != again ||
        branch->blocks[1]->instrs.count)
        return NULL;
    VEC_EACH (result, loop->results) {
        const Value *next = body->yields.items[result_at + 1];
        if (next->def != branch || result->low || loop_resizes(loop, result_at) ||
            branch->blocks[1]->yields.items[result_position(next)] !=
                body->params.items[result_at + 1])
            return NULL;
    }
    return branch;
}

static Value *next_in_step(const Instr *loop, const Block *step, int position) {
    return step->yields.items[result_position(loop->blocks[0]->yields.items[position + 1])];
}

// 0 unless it is one small constant that is added or taken away.
static int64_t plain_stride(const Instr *loop, const Value *param, const Value *next) {
    enum { LARGEST = 1 << 20 };
    Scalar known;
    if (param->type.dtype != DT_I64 || moved_by(loop, next) != param ||
        !value_constant(next->def->operands.items[1], &known) || known.i < -LARGEST ||
        known.i > LARGEST)
        return 0;
    return next->def->op == OP_ADD ? known.i : -known.i;
}

// The counter must not be able to wrap around before it gets there.
static bool is_modest(const Index *x) {
    return index_is_position(x) && x->term_count <= 2 && index_is_polynomial(x) &&
           !index_may_well_wrap(x);
}

// How far the counter may move while the test holds, or NULL if that is not clear. The test may
// also be of the counter and a constant.
static const Index *span_of(Algebra *a, const Instr *loop, const Instr *test, int position,
                            int64_t stride) {
    const Value *param = loop->blocks[0]->params.items[position + 1];
    bool counts_first = stride > 0 || test->op == OP_NE;
    Value *tested = test->operands.items[!counts_first],
          *bound = test->operands.items[counts_first];
    int64_t lead = tested == param ? 0 : plain_stride(loop, param, tested);
    if ((tested != param && !lead) || !is_invariant(loop, bound)) return NULL;
    const Index *from = index_offset(a, ir_as_index(a, loop->operands.items[position]), lead);
    const Index *to = ir_as_index(a, bound);
    if (index_is(from, 0) && stride == 1 && test->op == OP_LT) return to;
    if (!is_modest(from) || !is_modest(to)) return NULL;
    const Index *span = stride > 0 ? index_sub(a, to, from) : index_sub(a, from, to);
    if (test->op != OP_NE) return index_offset(a, span, test->op == OP_LE);
    return llabs(stride) == 1 && index_nonnegative(a, span) ? span : NULL;
}

static bool find_countdown(Algebra *a, const Instr *loop, Countdown *found) {
    const Instr *branch = branch_of_while(loop);
    const Instr *test = branch ? value_def(branch->operands.items[0], IR_OP) : NULL;
    if (!test || (test->op != OP_LT && test->op != OP_LE && test->op != OP_NE)) return false;
    for (int i = 0; i < loop->results.count; i++) {
        const Value *param = loop->blocks[0]->params.items[i + 1];
        int64_t stride = plain_stride(loop, param, next_in_step(loop, branch->blocks[0], i));
        const Index *span = stride ? span_of(a, loop, test, i, stride) : NULL;
        if (!span) continue;
        *found = (Countdown){branch->blocks[0], span, llabs(stride)};
        return true;
    }
    return false;
}

static bool counts_to_bound(const void *algebra, const Instr *loop) {
    return find_countdown((Algebra *)algebra, loop, &(Countdown){0});
}

static void count_ahead(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Countdown found = {.stride = 1};
    find_countdown(b->algebra, old, &found);
    const Index *span = rewrite_index(r, found.span);
    if (index_is_bounded(span)) ir_forbid_wrapping(b, span);
    Instr *loop =
        ir_begin_loop(b, found.stride > 1 ? index_ceil_div(b->algebra, span, found.stride) : span);
    rewrite_bind(r, nest_axis(old), nest_axis(loop));
    VEC_EACH (first, old->operands) {
        const Value *param = old->blocks[0]->params.items[first_at + 1];
        rewrite_bind(r, param,
                     ir_carry(b, loop, rewrite_value(r, first), rewrite_type(r, param->type)));
    }
    VEC_EACH (instr, old->blocks[0]->instrs) {
        if (instr == old->blocks[0]->yields.items[0]->def)
            rewrite_bind(r, instr->results.items[0], ir_bool(b, true));
        else if (instr != found.step->owner)
            rewrite_instr(r, instr);
    }
    rewrite_block(r, found.step);
    ValueList next = {0};
    for (int i = 0; i < old->results.count; i++)
        VEC_PUSH(b->c, next, rewrite_value(r, next_in_step(old, found.step, i)));
    rewrite_bind_all(r, old->results, ir_end_loop(b, loop, ir_bool(b, true), next));
}

Function *solve_counters(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    f = rewrite_where(f, counts_to_bound, count_ahead, f->algebra);
    return rewrite_where(f, has_counters, solve, NULL);
}

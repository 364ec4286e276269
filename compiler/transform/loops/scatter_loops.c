// A `for` that only adds to tensors, at places that its data choose, is a scatter: a histogram, or
// the sums of groups. As one it can have threads, and lanes for its rows.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/additions.h"

enum { FEWEST_STEPS = 64, CHEAP_CYCLES = 16, FORMULA_CYCLES = 100 };

// Each tensor gets a scatter of its own, so what the step computes for all of them is repeated.
// Work that is more than a formula is left to `stage terms`, after which it can be tiled.
static bool is_cheap_enough(const Instr *loop) {
    double cycles = 0;
    bool holds_nests = false;
    VEC_EACH (instr, loop->blocks[0]->instrs) {
        if (instr_holds(instr, IR_UPDATE)) continue;
        cycles += instr_cycles(instr);
        holds_nests |= instr->kind == IR_NEST;
    }
    if (loop->results.count > 1) return cycles <= CHEAP_CYCLES;
    return !holds_nests || cycles <= FORMULA_CYCLES;
}

// Long rows have lanes already, and threads only repay copies of a tensor that has few of them.
static bool gains(const Additions *s) {
    enum { STEPS_FOR_ROW = 32 };
    bool adds_long_rows = false;
    VEC_EACH (write, s->writes) {
        const Instr *row = write->parent->owner;
        adds_long_rows |= !write->flag && row != write_update(write) && !nest_has_few_steps(row);
    }
    if (!adds_long_rows) return true;
    VEC_EACH (result, s->loop->results)
        if (STEPS_FOR_ROW * index_estimate(result->type.sizes[0]) > nest_steps(s->loop))
            return false;
    return true;
}

// Only a loop, or a scatter of rows, looks for an interrupt as it goes.
static bool ends_soon(const Instr *loop) {
    const Index *steps = nest_extent(loop);
    if (!index_is_bounded(steps)) return false;
    return index_estimate(steps) < 0x1p30;
}

static bool follows_data(const Additions *s) {
    VEC_EACH (write, s->writes)
        VEC_EACH (subscript, write->indices)
            if (index_uses_results(subscript, s->loop)) return true;
    return false;
}

static bool is_scatter(const void *uses, const Instr *loop) {
    Additions s;
    return !outermost_nest(loop) && nest_steps(loop) >= FEWEST_STEPS &&
           additions_find(uses, loop, &s) && ends_soon(loop) && follows_data(&s) &&
           is_cheap_enough(loop) && gains(&s);
}

// The additions to one of the tensors. Every version stands for what its tensor held at first.
typedef struct {
    const Additions *scatter;
    const Value *carried;
    Instr *update;
} Adding;

static bool carries_only_versions(const Additions *s, const Instr *loop) {
    VEC_EACH (result, loop->results)
        if (!additions_have(s, result)) return false;
    return loop->results.count && loop_runs_to_limit(loop) && ends_soon(loop);
}

static bool add_directly(Rewriter *r, const Instr *instr);

static void copy_as_nest(Rewriter *r, const Instr *loop, Adding *adding) {
    const Block *body = loop->blocks[0];
    ValueList firsts = rewrite_values(r, loop->operands);
    Instr *nest = rewrite_open_steps(r, loop);
    VEC_EACH (first, firsts) rewrite_bind(r, body->params.items[first_at + 1], first);
    rewrite_block_with(r, body, add_directly, adding);
    ir_end_nest(&r->b, nest);
    rewrite_bind_all(r, loop->results, firsts);
}

static bool add_directly(Rewriter *r, const Instr *instr) {
    Adding *adding = r->pass;
    const Additions *s = adding->scatter;
    if (instr->kind == IR_WRITE) {
        Value *term = rewrite_value(r, map_get(&s->terms, instr));
        if (write_subtracts(instr)) term = ir_unary(&r->b, OP_NEG, term);
        ir_write(&r->b, adding->update, rewrite_indices(r, instr->indices).items, term, true);
    } else if (instr->kind == IR_UPDATE) {
        const Value *result = instr->results.items[0];
        if (map_get(&s->versions, result) == adding->carried) rewrite_block(r, instr->blocks[0]);
        rewrite_bind(r, result, rewrite_value(r, instr->operands.items[0]));
    } else if (instr->kind == IR_LOOP && carries_only_versions(s, instr)) {
        copy_as_nest(r, instr, adding);
    } else {
        return false;
    }
    return true;
}

static void scatter(Rewriter *r, const Instr *loop) {
    Additions s;
    additions_find(r->pass, loop, &s);
    ValueList totals = {0};
    VEC_EACH (first, loop->operands) {
        Adding adding = {&s, loop->blocks[0]->params.items[first_at + 1],
                         ir_begin_update(&r->b, rewrite_value(r, first))};
        copy_as_nest(r, loop, &adding);
        VEC_PUSH(s.c, totals, ir_end_update(&r->b, adding.update));
    }
    rewrite_bind_all(r, loop->results, totals);
}

Function *scatter_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_loops_where(f, is_scatter, scatter, &uses);
}

// Where each step of a long nest updates small tensors of its own, as in solving many 3 x 3
// systems, those become scalars, and the steps can lie side by side in lanes. Likewise the small
// state that a long loop walks element by element, as a cascade of filters does, stays in
// registers.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/loops/scalars.h"

enum { FEWEST_STEPS = 32, LARGEST_STEP = 1500, LARGEST_LOOP_STEP = 400 };

static void write_out(Rewriter *r, const Instr *old) {
    Block *outside = r->b.block;
    Instr *nest = rewrite_open_nest(r, old);
    ValueList yields = nest_step_as_scalars(r, old, LARGEST_STEP);
    if (!yields.count) {
        r->b.block = outside;
        rewrite_copy(r, old);
        return;
    }
    VEC_EACH (yield, yields) rewrite_yield(r, nest, old, yield_at, yield);
    rewrite_bind_all(r, old->results, rewrite_close_nest(r, nest, old));
}

static bool updates_small(const void *unused, const Instr *instr) {
    (void)unused;
    VEC_EACH (result, instr->results)
        if (result->type.rank && small_element_count(result->type) > 0)
            return instr->kind == IR_UPDATE || instr->kind == IR_LOOP;
    return false;
}

static bool has_small_updates(const void *unused, const Instr *nest) {
    (void)unused;
    return nest->kind == IR_NEST && nest->results.count &&
           !(nest->traits & (HAS_WRITES | HAS_EFFECTS)) && nest_steps(nest) >= FEWEST_STEPS &&
           instr_any(nest, updates_small, NULL);
}

Function *write_out_small_tensors(const Function *f) {
    return rewrite_where(f, has_small_updates, write_out, NULL);
}

static bool tests_own_axis(const void *nest, const Instr *test) {
    return test->kind == IR_NONNEG && index_inside(test->indices.items[0], nest);
}

// Assignments to slices that have become maps, and have merged into one row.
static bool has_small_assignments(const void *unused, const Instr *rows) {
    (void)unused;
    if (rows->kind != IR_NEST || rows->flag || !rows->results.count ||
        rows->traits & ~MAY_MISBEHAVE || nest_steps(rows) < FEWEST_STEPS)
        return false;
    int assignments = 0;
    VEC_EACH (instr, rows->blocks[0]->instrs) {
        if (instr_is_light(instr)) continue;
        if (instr->kind != IR_NEST || instr->flag) return false;
        int64_t count = small_element_count(instr->results.items[0]->type);
        if (count <= 0 || count > MOST_STEPS_AS_SCALARS) return false;
        assignments += count > 1 && instr_any(instr, tests_own_axis, instr);
    }
    return assignments > 1;
}

Function *write_out_small_assignments(const Function *f) {
    return rewrite_where(f, has_small_assignments, write_out, NULL);
}

// A nest over the state has lanes, which scalars would lose.
static bool walks_small_tensor(const void *loop, const Instr *read) {
    if (read->kind != IR_READ) return false;
    const Value *tensor = read->operands.items[0];
    if (!instr_contains(loop, tensor->block) || small_element_count(tensor->type) < 0) return false;
    for (const Instr *inner = read->parent->owner; inner != loop; inner = inner->parent->owner) {
        if (inner->kind == IR_NEST) return false;
        VEC_EACH (subscript, read->indices)
            if (inner->kind == IR_LOOP && index_mentions(subscript, nest_axis(inner))) return true;
    }
    return false;
}

static bool has_small_state(const void *unused, const Instr *loop) {
    return loop->kind == IR_LOOP && !(loop->traits & (HAS_WRITES | HAS_EFFECTS)) &&
           nest_steps(loop) >= FEWEST_STEPS && updates_small(unused, loop) &&
           instr_any(loop, walks_small_tensor, loop);
}

static void write_out_loop(Rewriter *r, const Instr *loop) {
    ValueList results = loop_as_scalars(r, loop, LARGEST_LOOP_STEP);
    if (results.count)
        rewrite_bind_all(r, loop->results, results);
    else
        rewrite_copy(r, loop);
}

Function *write_out_small_states(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, has_small_state, write_out_loop, NULL);
}

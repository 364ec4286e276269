// A hand-written loop often keeps an earlier step's term in a variable, as in `y[i] = x[i] - last;
// last = x[i]`. That term is computed again where it is used, so that the loop may become a map.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { DEEPEST = 6 };

// Adds the cycles of what the loop does to make `x`. False unless that needs nothing but the step's
// number, and can be done again anywhere.
static bool follows_from_step(Compiler *c, const Instr *loop, const Value *x, double *cycles) {
    enum { MOST_CYCLES = 60 };
    if (!instr_contains(loop, x->block) || x == nest_axis(loop)) return true;
    if (!x->def || x->type.rank || x->def->traits & ~MAY_MISBEHAVE || x->def->blocks[0] ||
        (*cycles += instr_cycles(x->def) + 0.25) > MOST_CYCLES)
        return false;
    ValueList needed = instr_free_values(c, x->def);
    VEC_EACH (value, needed)
        if (!follows_from_step(c, loop, value, cycles)) return false;
    return true;
}

static const Value *next_of(const Instr *loop, const Value *param) {
    VEC_EACH (other, loop->blocks[0]->params)
        if (other == param) return loop->blocks[0]->yields.items[other_at];
    return NULL;
}

static bool is_carried(const Instr *loop, const Value *x) {
    return !x->def && x->block == loop->blocks[0] && x != nest_axis(loop);
}

// Whether the parameter only holds what the last step computed, or the one before that.
static bool is_delay(Compiler *c, const Instr *loop, const Value *param) {
    for (int depth = 0; depth < DEEPEST && !param->low; depth++) {
        param = next_of(loop, param);
        if (!is_carried(loop, param)) return follows_from_step(c, loop, param, &(double){0});
    }
    return false;
}

static bool writes_same_element(const void *data, const Instr *write) {
    const Instr *read = data;
    if (write->kind != IR_WRITE || write->indices.count != read->indices.count) return false;
    VEC_EACH (subscript, write->indices)
        if (subscript != read->indices.items[subscript_at]) return false;
    return true;
}

static bool may_read_other_step(const void *loop, const Instr *read) {
    return read->kind == IR_READ && instr_contains(loop, read->operands.items[0]->block) &&
           !instr_any(loop, writes_same_element, read);
}

// A real recurrence would only get more work.
static bool has_only_delays(const void *compiler, const Instr *loop) {
    if (!loop_runs_to_limit(loop) || loop->traits & ~MAY_MISBEHAVE) return false;
    int delays = 0, tensors = 0;
    ValueList carried = values_after_first(loop->blocks[0]->params);
    VEC_EACH (param, carried) {
        if (!param->type.rank && !is_delay((Compiler *)compiler, loop, param)) return false;
        *(param->type.rank ? &tensors : &delays) += 1;
    }
    return delays && tensors && !instr_holds(loop, IR_NEST) &&
           !instr_any(loop, may_read_other_step, loop);
}

// What the parameter holds after so many steps. It leaves all of the loop's values unbound.
static Value *delayed(Rewriter *r, const Instr *loop, const Value *param, const Index *steps) {
    Builder *b = &r->b;
    const Index *last = index_offset(b->algebra, steps, -1);
    const Value *next = next_of(loop, param), *first = NULL;
    VEC_EACH (operand, loop->operands)
        if (loop->blocks[0]->params.items[operand_at + 1] == param) first = operand;
    Instr *has_stepped = ir_begin_if(b, ir_nonnegative(b, last));
    rewrite_forget(r, loop);
    rewrite_bind_axis(r, loop, last);
    Value *held =
        is_carried(loop, next) ? delayed(r, loop, next, last) : rewrite_slice(r, loop, next);
    rewrite_forget(r, loop);
    return ir_end_if(b, has_stepped, VALUES(b->c, held), VALUES(b->c, rewrite_value(r, first)))
        .items[0];
}

static void copy_without_delays(Rewriter *r, const Block *body) {
    const Instr *loop = body->owner;
    ValueList params = rewrite_values(r, body->params);
    const Index *step = ir_as_index(r->b.algebra, params.items[0]);
    for (int i = 1; i < params.count; i++)
        if (!params.items[i]->type.rank)
            params.items[i] = delayed(r, loop, body->params.items[i], step);
    rewrite_bind_all(r, body->params, params);
    rewrite_block(r, body);
}

// The scalars are still carried, but nothing uses them any more.
static void recompute(Rewriter *r, const Instr *loop) {
    bool was_duplicating = r->duplicating;
    r->duplicating = true;
    rewrite_with_slots(r, loop, (Slots){0}, copy_without_delays);
    const Index *steps = rewrite_index(r, nest_extent(loop));
    steps = index_max(r->b.algebra, steps, index_const(r->b.algebra, 0));
    VEC_EACH (result, loop->results)
        if (!result->type.rank)
            rewrite_bind(r, result,
                         delayed(r, loop, loop->blocks[0]->params.items[result_at + 1], steps));
    r->duplicating = was_duplicating;
}

Function *recompute_delays(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_where(f, has_only_delays, recompute, f->algebra->c);
}

// A loop over the last axis of its tensors, as in `y[:, t] = f(y[:, t - 1], x[:, t])`, would gather
// and scatter a column at each step. It works on copies in which that axis comes first.
#include "transform/loops/lay_out_loops.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/passes.h"

enum { FEWEST_STEPS = 16, FEWEST_ROWS = 8, FEWEST_ELEMENTS = 1 << 13 };

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    const Value *tensor; // From outside the loop, or one of its parameters.
} Subject;

// The tensor of which this one is a later state.
static const Value *first_state(const Value *tensor, const Instr *loop) {
    for (;;) {
        const Instr *update = tensor->def ? tensor->def : tensor->block->owner;
        if (!update || update->kind != IR_UPDATE || !instr_contains(loop, tensor->block))
            return tensor;
        tensor = update->operands.items[0];
    }
}

static bool is_access(const Instr *instr) {
    return instr->kind == IR_READ || instr->kind == IR_WRITE;
}

static bool takes_column(const Subject *s, const Instr *access) {
    const Index *column = VEC_LAST(access->indices);
    for (int i = 0; i < column->value_count; i++)
        if (column->values[i] != nest_axis(s->loop) &&
            instr_contains(s->loop, column->values[i]->block))
            return false;
    return true;
}

static bool is_used_otherwise(const void *subject, const Instr *instr) {
    const Subject *s = subject;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (first_state(yield, s->loop) == s->tensor) return true;
    bool goes_on = instr->kind == IR_UPDATE && s->tensor->block == s->loop->blocks[0];
    VEC_EACH (operand, instr->operands)
        if (first_state(operand, s->loop) == s->tensor && !goes_on &&
            !(is_access(instr) && takes_column(s, instr)))
            return true;
    return false;
}

static bool walks_columns(const void *subject, const Instr *access) {
    const Subject *s = subject;
    return is_access(access) && first_state(access->operands.items[0], s->loop) == s->tensor &&
           index_mentions(VEC_LAST(access->indices), nest_axis(s->loop)) &&
           access->parent->depth > s->loop->blocks[0]->depth && outermost_nest(access);
}

static const Index *columns_of(const Value *tensor) {
    return tensor->type.sizes[tensor->type.rank - 1];
}

// This is >= 0 if the loop covers at least half the columns.
static const Index *coverage(Algebra *a, const Instr *loop, const Value *tensor) {
    return index_sub(a, index_scale(a, nest_extent(loop), 2), columns_of(tensor));
}

// It may cover little of an open size, unless that is what it counts to.
static bool covers_most(Algebra *a, const Instr *loop, const Value *tensor) {
    const Index *spare = index_sub(a, columns_of(tensor), nest_extent(loop));
    if (!index_is_known(nest_extent(loop)) ? index_is_const(spare) : index_is_known(spare))
        return 2 * nest_steps(loop) >= index_estimate(columns_of(tensor));
    return index_is_const(nest_extent(loop)) &&
           index_nonnegative_given(a, coverage(a, loop, tensor), loop->parent->facts);
}

// Whether it would be worth turning, if the loop covered it.
static bool may_suit(Algebra *a, const Instr *loop, const Value *tensor) {
    if (tensor->type.rank < 2 || value_on_gpu(tensor)) return false;
    double steps = index_estimate(columns_of(tensor)), elements = type_elements(tensor->type);
    if (steps < FEWEST_STEPS || elements < FEWEST_ROWS * steps ||
        (elements < FEWEST_ELEMENTS && !outermost_nest(loop)))
        return false;
    Subject s = {a, loop, tensor};
    const Block *body = loop->blocks[0];
    VEC_EACH (yield, body->yields)
        if ((first_state(yield, loop) == tensor) != (body->params.items[yield_at] == tensor))
            return false;
    VEC_EACH (instr, body->instrs)
        if (instr_any(instr, is_used_otherwise, &s)) return false;
    return instr_any(loop, walks_columns, &s);
}

// A chunk is one that `cut loops` has made. An item of a batch counts if it is large.
static bool is_whole_or_chunk(const Instr *loop) {
    enum { LARGE_ITEM_CYCLES = 1 << 18 };
    const Instr *kernel = outermost_nest(loop);
    if (!kernel || kernel != loop->parent->owner || instr_on_gpu(kernel)) return !kernel;
    if (kernel->flag) return kernel->indices.count == 2;
    VEC_EACH (instr, loop->blocks[0]->instrs)
        if (instr_holds(instr, IR_LOOP)) return false;
    return instr_work_is_known(loop) && instr_cycles(loop) >= LARGE_ITEM_CYCLES;
}

static ValueList tensors_that_may_suit(Algebra *a, const Instr *loop) {
    ValueList tensors = {0};
    if (loop->kind != IR_LOOP || !loop->indices.count || !is_whole_or_chunk(loop)) return tensors;
    for (int i = 0; i < loop->results.count; i++)
        if (loop_resizes(loop, i)) return tensors;
    VEC_EACH (param, loop->blocks[0]->params)
        if (may_suit(a, loop, param)) VEC_PUSH(a->c, tensors, param);
    ValueList outside = instr_free_values(a->c, loop);
    VEC_EACH (value, outside)
        if (may_suit(a, loop, value)) VEC_PUSH(a->c, tensors, value);
    return tensors;
}

ValueList loop_tensors_to_turn(Algebra *a, const Instr *loop) {
    ValueList tensors = {0}, candidates = tensors_that_may_suit(a, loop);
    VEC_EACH (tensor, candidates)
        if (covers_most(a, loop, tensor)) VEC_PUSH(a->c, tensors, tensor);
    return tensors;
}

// For a loop that counts to a literal: what must hold of open sizes for it to cover them.
static IndexList open_coverage(Algebra *a, const Instr *loop) {
    IndexList bounds = {0};
    if (loop->kind != IR_LOOP || !loop->indices.count || !index_is_const(nest_extent(loop)) ||
        nest_steps(loop) < FEWEST_STEPS || outermost_nest(loop))
        return bounds;
    ValueList candidates = tensors_that_may_suit(a, loop);
    VEC_EACH (tensor, candidates)
        if (!index_is_known(columns_of(tensor))) VEC_PUSH(a->c, bounds, coverage(a, loop, tensor));
    return bounds;
}

static bool may_cover(const void *algebra, const Instr *loop) {
    return open_coverage((Algebra *)algebra, loop).count;
}

static void branch_on_bounds(Rewriter *r, const Instr *loop) {
    Instr *branch = ir_begin_if(&r->b, rewrite_bounds(r, open_coverage(r->b.algebra, loop)));
    rewrite_copy(r, loop);
    rewrite_else_copy(r, branch, loop);
}

Function *branch_on_coverage(const Function *f) {
    return rewrite_where(f, may_cover, branch_on_bounds, f->algebra);
}

static bool walks_last_axis(const void *algebra, const Instr *loop) {
    return loop_tensors_to_turn((Algebra *)algebra, loop).count;
}

typedef struct {
    const Instr *loop;
    Map turned; // For each of those tensors, its copy; for a parameter, the first one.
} Layout;

static bool access_turned(Rewriter *r, const Instr *access) {
    const Layout *layout = r->pass;
    if (!is_access(access)) return false;
    const Value *old = access->operands.items[0];
    Value *copy = map_get(&layout->turned, first_state(old, layout->loop));
    if (!copy) return false;
    Value *tensor = instr_contains(layout->loop, old->block) ? rewrite_value(r, old) : copy;
    IndexList at = rewrite_indices(r, access->indices);
    indices_move(at.items, at.count - 1, 0);
    rewrite_access(r, access, tensor, at.items);
    return true;
}

static void lay_out(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    const Block *body = old->blocks[0];
    Layout layout = {.loop = old};
    ValueList tensors = loop_tensors_to_turn(b->algebra, old), next = {0};
    VEC_EACH (tensor, tensors) {
        const Value *source = tensor;
        VEC_EACH (first, old->operands)
            if (body->params.items[first_at + 1] == tensor) source = first;
        map_put(b->c, &layout.turned, tensor,
                ir_move_axis(b, rewrite_value(r, source), tensor->type.rank - 1, 0));
    }
    Instr *loop = ir_begin_loop(b, rewrite_index(r, nest_extent(old)));
    rewrite_bind(r, nest_axis(old), nest_axis(loop));
    VEC_EACH (first, old->operands) {
        const Value *param = body->params.items[first_at + 1];
        Value *copy = map_get(&layout.turned, param);
        rewrite_bind(
            r, param,
            copy ? ir_carry(b, loop, copy, copy->type)
                 : ir_carry(b, loop, rewrite_value(r, first), rewrite_type(r, param->type)));
    }
    Rewriter inside = rewrite_with(r, access_turned, &layout);
    rewrite_block(&inside, body);
    for (int i = 1; i < body->yields.count; i++)
        VEC_PUSH(b->c, next, rewrite_value(r, body->yields.items[i]));
    ValueList lasts = ir_end_loop(b, loop, rewrite_value(r, body->yields.items[0]), next);
    VEC_EACH (last, lasts) {
        bool is_turned = map_get(&layout.turned, body->params.items[last_at + 1]);
        rewrite_bind(r, old->results.items[last_at],
                     is_turned ? ir_move_axis(b, last, 0, last->type.rank - 1) : last);
    }
}

Function *lay_out_loops(const Function *f) {
    return rewrite_where(f, walks_last_axis, lay_out, f->algebra);
}

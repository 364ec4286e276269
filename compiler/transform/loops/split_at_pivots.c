// A loop along a row may read one fixed element of it, which one of its own steps overwrites, as
// `d[i, j] = minimum(d[i, j], d[i, k] + d[k, j])` does. The steps before that one have no need of
// one another, nor have those after it. So each part becomes a loop, which can then be a map.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { FEWEST_STEPS = 64, LARGEST = 40 };

typedef struct {
    const Instr *loop;
    const Index *own, *pivot; // The last subscripts of the writes, and of the other reads.
} Row;

static bool agree(const Index **known, const Index *x) {
    if (!*known) *known = x;
    return *known == x;
}

static bool strays(const void *row, const Instr *instr) {
    Row *r = (Row *)row;
    if (instr != r->loop && (instr->kind == IR_LOOP || instr->kind == IR_NEST)) return true;
    if ((instr->kind != IR_READ && instr->kind != IR_WRITE) ||
        !instr_contains(r->loop, instr->operands.items[0]->block))
        return false;
    const Index *column = VEC_LAST(instr->indices);
    bool is_fixed = instr->kind == IR_READ && !index_inside(column, r->loop);
    return !agree(is_fixed ? &r->pivot : &r->own, column);
}

// The step that sets the pivot, if there is sure to be one; or NULL.
static const Index *pivot_step(Algebra *a, const Instr *loop) {
    Row row = {.loop = loop};
    if (!loop_runs_to_limit(loop) || loop->results.count != 1 || loop_resizes(loop, 0) ||
        loop->traits & ~MAY_MISBEHAVE || nest_steps(loop) < FEWEST_STEPS ||
        instr_size(loop) > LARGEST || instr_any(loop, strays, &row) || !row.own || !row.pivot)
        return NULL;
    const Index *first = index_sub(a, row.own, index_var(a, nest_axis(loop)));
    if (index_inside(first, loop)) return NULL;
    const Index *step = index_sub(a, row.pivot, first);
    const Index *later = index_sub(a, index_offset(a, nest_extent(loop), -1), step);
    return index_nonnegative_given(a, step, loop->parent->facts) &&
                   index_nonnegative_given(a, later, loop->parent->facts)
               ? step
               : NULL;
}

static bool passes_pivot(const void *algebra, const Instr *loop) {
    return pivot_step((Algebra *)algebra, loop);
}

static Value *take_step(Rewriter *r, const Instr *loop, const Index *step, Value *tensor) {
    const Block *body = loop->blocks[0];
    rewrite_bind_axis(r, loop, step);
    rewrite_bind(r, body->params.items[1], tensor);
    rewrite_block(r, body);
    return rewrite_value(r, body->yields.items[1]);
}

static Value *take_steps(Rewriter *r, const Instr *old, const Index *first, const Index *end,
                         Value *tensor) {
    Builder *b = &r->b;
    Instr *loop = ir_begin_loop(b, index_sub(b->algebra, end, first));
    const Index *step = index_add(b->algebra, first, index_var(b->algebra, nest_axis(loop)));
    Value *next = take_step(r, old, step, ir_carry(b, loop, tensor, tensor->type));
    return ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, next)).items[0];
}

static void split(Rewriter *r, const Instr *loop) {
    Algebra *a = r->b.algebra;
    const Index *pivot = rewrite_index(r, pivot_step(a, loop));
    Value *tensor = rewrite_value(r, loop->operands.items[0]);
    tensor = take_steps(r, loop, index_const(a, 0), pivot, tensor);
    tensor = take_step(r, loop, pivot, tensor);
    tensor =
        take_steps(r, loop, index_offset(a, pivot, 1), rewrite_index(r, nest_extent(loop)), tensor);
    rewrite_bind(r, loop->results.items[0], tensor);
}

Function *split_at_pivots(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_loops_where(f, passes_pivot, split, f->algebra);
}

// A search, such as `for i in range(N) { if x[i] > t { return i } }` or `while x[j] < t { j += 1
// }`, does nothing but count until the step that ends it. Here whole vectors of steps are tested to
// find that one, and the loop then starts there.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/assume.h"

#include <stdlib.h>

enum { FEWEST_STEPS = 64, CHUNK = 32, GLANCE = 4, LARGEST_STRIDE = 1 << 10 };

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    Assumptions goes_on;
    int64_t *strides; // How far a step that goes on moves each carried value.
    IndexList bounds; // That such a step may check.
} Search;

static const Value *again_of(const Instr *loop) { return loop->blocks[0]->yields.items[0]; }

static ValueList carried_of(const Instr *loop) {
    return values_after_first(loop->blocks[0]->params);
}

static int64_t counts_by(const Value *param, const Value *next) {
    Scalar amount;
    if (param->type.dtype != DT_I64 || (!value_op(next, OP_ADD) && !value_op(next, OP_SUB)) ||
        next->def->operands.items[0] != param ||
        !value_constant(next->def->operands.items[1], &amount) || amount.i < -LARGEST_STRIDE ||
        amount.i > LARGEST_STRIDE)
        return 0;
    return next->def->op == OP_ADD ? amount.i : -amount.i;
}

static bool is_never_used(Compiler *c, const Instr *loop, const Value *param) {
    VEC_EACH (yield, loop->blocks[0]->yields)
        if (yield == param) return false;
    VEC_EACH (instr, loop->blocks[0]->instrs) {
        ValueList used = instr_free_values(c, instr);
        VEC_EACH (value, used)
            if (value == param) return false;
    }
    return true;
}

static bool only_counts(Search *s) {
    ValueList carried = carried_of(s->loop);
    VEC_EACH (param, carried) {
        const Value *next =
            value_assuming(&s->goes_on, s->loop->blocks[0]->yields.items[param_at + 1]);
        if (param->low) return false;
        s->strides[param_at] = counts_by(param, next);
        if (next != param && !s->strides[param_at] && !is_never_used(s->algebra->c, s->loop, param))
            return false;
    }
    return true;
}

// Whether `x` moves by a small constant from step to step, and by which.
static bool find_movement(const Search *s, const Index *x, int64_t *movement) {
    Algebra *a = s->algebra;
    *movement = 0;
    VEC_EACH (param, s->loop->blocks[0]->params) {
        if (!index_mentions(x, param)) continue;
        const Index *stride = index_stride(a, x, param);
        if (!stride || !index_is_const(stride) || stride->constant < -LARGEST_STRIDE ||
            stride->constant > LARGEST_STRIDE)
            return false;
        *movement += stride->constant * (param_at ? s->strides[param_at - 1] : 1);
        x = index_substitute(a, x, param, index_const(a, 0));
    }
    return !index_inside(x, s->loop);
}

// What only the last step does is left to the loop, with its checks.
static bool is_way_out(const Search *s, const Instr *branch, int side) {
    return is_assumed(&s->goes_on, branch->operands.items[0], side) &&
           !value_needs(s->algebra->c, s->loop, again_of(s->loop), branch->results, NULL);
}

// Lists the bounds. False unless the rest is light work.
static bool survey(Search *s, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_IF) {
            for (int side = 0; side < 2; side++)
                if (!is_way_out(s, instr, side) && !survey(s, instr->blocks[side])) return false;
        } else if (instr->kind == IR_CHECK) {
            const Instr *bound = value_def(instr->operands.items[0], IR_NONNEG);
            if (!bound || !find_movement(s, bound->indices.items[0], &(int64_t){0})) return false;
            VEC_PUSH(s->algebra->c, s->bounds, bound->indices.items[0]);
        } else if (!instr_is_light(instr) || instr->traits & ~MAY_MISBEHAVE) {
            return false;
        }
    }
    return true;
}

static bool walks_long_row(const void *search, const Instr *read) {
    const Search *s = search;
    int64_t movement;
    if (read->kind != IR_READ || !find_movement(s, access_position(s->algebra, read), &movement))
        return false;
    Type type = read->operands.items[0]->type;
    return llabs(movement) == 1 && index_estimate(type.sizes[type.rank - 1]) >= FEWEST_STEPS;
}

static bool find_search(Algebra *a, const Instr *loop, Search *s) {
    if (loop->kind != IR_LOOP || value_def(again_of(loop), IR_CONST) || loop->traits & HAS_WRITES ||
        (loop->indices.count && nest_steps(loop) < FEWEST_STEPS))
        return false;
    *s = (Search){a, loop, {.c = a->c}, NEW_ARRAY(a->c, int64_t, loop->results.count), {0}};
    assume(&s->goes_on, again_of(loop), true);
    return only_counts(s) && survey(s, loop->blocks[0]) && instr_any(loop, walks_long_row, s);
}

static bool is_search(const void *algebra, const Instr *loop) {
    return find_search((Algebra *)algebra, loop, &(Search){0});
}

// What the loop carries into that step, if it gets there.
static ValueList carried_at(Rewriter *r, const Search *s, const Index *step) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    ValueList carried = rewrite_values(r, s->loop->operands);
    VEC_EACH (first, carried)
        if (s->strides[first_at])
            carried.items[first_at] = ir_index(
                b, index_add(a, ir_as_index(a, first), index_scale(a, step, s->strides[first_at])));
    return carried;
}

static void stand_at(Rewriter *r, const Search *s, const Index *step) {
    rewrite_forget(r, s->loop);
    rewrite_bind_axis(r, s->loop, step);
    rewrite_bind_all(r, carried_of(s->loop), carried_at(r, s, step));
}

// Whether all of the chunk's steps pass their checks: those at its two ends do.
static Value *is_in_bounds(Rewriter *r, const Search *s, const Index *first, int steps) {
    stand_at(r, s, first);
    Value *at_start = rewrite_bounds(r, s->bounds);
    stand_at(r, s, index_offset(s->algebra, first, steps - 1));
    return ir_binary(&r->b, OP_AND, at_start, rewrite_bounds(r, s->bounds));
}

static bool leave_out_checks(Rewriter *r, const Instr *instr) {
    (void)r;
    return instr->kind == IR_CHECK;
}

// How many of the chunk's steps go on, before one ends the loop.
static Value *count_passed(Rewriter *r, const Search *s, const Index *first, int steps) {
    Builder *b = &r->b;
    Instr *branch = ir_begin_if(b, is_in_bounds(r, s, first, steps));
    Grid chunk = ir_begin_grid(b, 1, (const Index *[]){index_const(s->algebra, steps)});
    stand_at(r, s, index_add(s->algebra, first, chunk.axes[0]));
    Value *place =
        ir_select(b, rewrite_slice(r, s->loop, again_of(s->loop)), ir_int(b, DT_I32, steps),
                  ir_cast(b, nest_axis(chunk.nests[0]), DT_I32));
    ValueList passed = VALUES(b->c, ir_end_grid(b, &chunk, place, COMBINE_MIN));
    return ir_cast(b, ir_end_if(b, branch, passed, VALUES(b->c, ir_int(b, DT_I32, 0))).items[0],
                   DT_I64);
}

static Value *count_in_chunks(Rewriter *r, const Search *s, const Index *limit) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Instr *chunks = ir_begin_loop(b, limit ? index_div(a, limit, index_const(a, CHUNK)) : NULL);
    ir_carry(b, chunks, ir_int(b, DT_I64, 0), ir_scalar_type(DT_I64));
    const Index *first = index_scale(a, index_var(a, nest_axis(chunks)), CHUNK);
    Value *passed = count_passed(r, s, first, CHUNK);
    return ir_end_loop(b, chunks, ir_binary(b, OP_EQ, passed, ir_int(b, DT_I64, CHUNK)),
                       VALUES(b->c, ir_binary(b, OP_ADD, ir_index(b, first), passed)))
        .items[0];
}

// A `while` that moves a cursor on, at each step of another loop, often ends at once.
static Value *count_after_glance(Rewriter *r, const Search *s) {
    Builder *b = &r->b;
    Value *passed = count_passed(r, s, index_const(b->algebra, 0), GLANCE);
    Instr *goes_on = ir_begin_if(b, ir_binary(b, OP_EQ, passed, ir_int(b, DT_I64, GLANCE)));
    ValueList far = VALUES(b->c, count_in_chunks(r, s, NULL));
    return ir_end_if(b, goes_on, far, VALUES(b->c, passed)).items[0];
}

// At least one step is left, for the values that each step sets afresh.
static const Index *count_skipped(Rewriter *outer, const Search *s, const Index *limit) {
    Rewriter copier = rewrite_with(outer, leave_out_checks, NULL), *r = &copier;
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *skipped =
        !limit && s->loop->parent->owner ? count_after_glance(r, s) : count_in_chunks(r, s, limit);
    if (limit) {
        Value *last = ir_index(b, index_offset(a, index_max(a, limit, index_const(a, 1)), -1));
        skipped = ir_binary(b, OP_MIN, skipped, last);
    }
    return index_var(a, ir_within(b, skipped, 0, LARGEST_OPAQUE));
}

static void skip(Rewriter *r, const Instr *old) {
    Algebra *a = r->b.algebra;
    Search s;
    find_search(a, old, &s);
    bool was_duplicating = r->duplicating;
    r->duplicating = true;
    const Index *limit = old->indices.count ? rewrite_index(r, nest_extent(old)) : NULL;
    const Index *skipped = count_skipped(r, &s, limit);
    const Index *left = limit ? index_sub(a, limit, skipped) : NULL;
    rewrite_bind_all(r, old->results,
                     rewrite_loop_from(r, old, skipped, left, carried_at(r, &s, skipped)));
    r->duplicating = was_duplicating;
}

Function *skip_ahead(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, is_search, skip, f->algebra);
}

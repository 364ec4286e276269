// A loop that sets `y[s[i]:s[i + 1]]` at each step, as for ragged rows, writes segments that lie
// end to end. Unless `s` falls somewhere, no two overlap, so one kernel can share them out.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { FEWEST_STEPS = 64 };

typedef struct {
    Algebra *algebra;
    const Instr *loop, *update;
    const Value *tensor; // As the step is given it.
    Value *start, *stop;
    const Index *length;
} Segments;

static const Instr *read_behind(const Value *x) {
    const Instr *cast = value_def(x, IR_CAST);
    if (cast && dtype_is_integer(cast->operands.items[0]->type.dtype)) x = cast->operands.items[0];
    return value_def(x, IR_READ);
}

// Whether each step starts where the last one stopped.
static bool lie_end_to_end(const Segments *s) {
    Algebra *a = s->algebra;
    const Instr *start = read_behind(s->start), *stop = read_behind(s->stop);
    const Block *body = s->loop->blocks[0];
    if (!start || !stop || s->start->block != body || s->stop->block != body ||
        start->operands.items[0] != stop->operands.items[0] ||
        instr_contains(s->loop, start->operands.items[0]->block))
        return false;
    const Index *first = access_position(a, start);
    const Index *stride = index_stride(a, first, nest_axis(s->loop));
    return stride && index_is(stride, 1) && !index_uses_results(first, s->loop) &&
           access_position(a, stop) == index_offset(a, first, 1);
}

// Takes the segment from the length of a nest that walks it.
static bool find_ends(Segments *s, const Index *steps) {
    Algebra *a = s->algebra;
    if (steps->value_count != 2) return false;
    for (int first = 0; first < 2; first++) {
        s->start = steps->values[first];
        s->stop = steps->values[!first];
        s->length = index_sub(a, index_var(a, s->stop), index_var(a, s->start));
        if (lie_end_to_end(s)) return true;
    }
    return false;
}

static bool lies_in_segment(const Segments *s, const Instr *access) {
    Algebra *a = s->algebra;
    const Value *step =
        index_as_var(index_sub(a, access->indices.items[0], index_var(a, s->start)));
    const Instr *walk = step && !step->def ? step->block->owner : NULL;
    if (!walk || !walk->indices.count || step != nest_axis(walk)) return false;
    return nest_extent(walk) == s->length ||
           nest_extent(walk) == index_max(a, s->length, index_const(a, 0));
}

static bool leaves_segment(const void *segments, const Instr *instr) {
    const Segments *s = segments;
    if (instr == s->update || instr == s->loop) return false;
    const Value *target = s->update->blocks[0]->params.items[0],
                *made = s->update->results.items[0];
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (yield == s->tensor || yield == made) return true;
    VEC_EACH (operand, instr->operands) {
        if (operand == made) return true;
        if (operand == s->tensor || operand == target)
            return (instr->kind != IR_READ && instr->kind != IR_WRITE) ||
                   !lies_in_segment(s, instr);
    }
    return false;
}

static bool find_segments(Algebra *a, const Instr *loop, Segments *s) {
    if (!loop_runs_to_limit(loop) || loop->results.count != 1 || outermost_nest(loop) ||
        loop->traits & (HAS_WRITES | HAS_EFFECTS) || nest_steps(loop) < FEWEST_STEPS ||
        !index_is_bounded(nest_extent(loop)))
        return false;
    const Block *body = loop->blocks[0];
    *s = (Segments){a, loop, value_def(body->yields.items[1], IR_UPDATE), body->params.items[1],
                    .start = NULL};
    if (!s->update || s->update->parent != body || s->update->operands.items[0] != s->tensor)
        return false;
    const Instr *walk = block_last_writer(s->update->blocks[0]);
    return walk && walk->kind == IR_NEST && find_ends(s, nest_extent(walk)) &&
           !instr_any(loop, leaves_segment, s);
}

// A slice does, and a `range` does not.
static bool checks_length(const Segments *s) {
    VEC_EACH (instr, s->loop->blocks[0]->instrs) {
        const Instr *bound =
            instr->kind == IR_CHECK ? value_def(instr->operands.items[0], IR_NONNEG) : NULL;
        if (bound && bound->indices.items[0] == s->length) return true;
    }
    return false;
}

// Whether no check stands between a step's beginning and its reads of the ends.
static bool may_read_ends_early(const Segments *s) {
    int unread = 2;
    VEC_EACH (instr, s->loop->blocks[0]->instrs) {
        if (instr->traits & MAY_FAIL) break;
        unread -= instr == read_behind(s->start) || instr == read_behind(s->stop);
    }
    return !unread;
}

static bool sets_segments(const void *algebra, const Instr *loop) {
    Segments s;
    return find_segments((Algebra *)algebra, loop, &s) &&
           (checks_length(&s) || may_read_ends_early(&s));
}

static Value *never_falls(Rewriter *r, const Segments *s) {
    Builder *b = &r->b;
    rewrite_forget(r, s->loop);
    Instr *nest = rewrite_open_steps(r, s->loop);
    Value *start = rewrite_slice(r, s->loop, s->start), *stop = rewrite_slice(r, s->loop, s->stop);
    ir_yield(b, nest, ir_binary(b, OP_LE, start, stop), COMBINE_MIN);
    return ir_end_nest(b, nest).items[0];
}

static Value *set_at_once(Rewriter *r, const Segments *s) {
    Builder *b = &r->b;
    Value *base = rewrite_value(r, s->loop->operands.items[0]);
    rewrite_forget(r, s->loop);
    Instr *update = ir_begin_update(b, base), *nest = rewrite_open_steps(r, s->loop);
    nest->writes_apart = nest->runs_whole = true;
    rewrite_bind(r, s->tensor, base);
    rewrite_bind(r, s->update->blocks[0]->params.items[0], update->blocks[0]->params.items[0]);
    VEC_EACH (instr, s->loop->blocks[0]->instrs)
        if (instr == s->update)
            rewrite_block(r, instr->blocks[0]);
        else
            rewrite_instr(r, instr);
    ir_end_nest(b, nest);
    return ir_end_update(b, update);
}

static void share(Rewriter *r, const Instr *loop) {
    Segments s;
    find_segments(r->b.algebra, loop, &s);
    Instr *versions = checks_length(&s) ? NULL : ir_begin_if(&r->b, never_falls(r, &s));
    rewrite_bind(r, loop->results.items[0], set_at_once(r, &s));
    if (versions) rewrite_else_copy(r, versions, loop);
}

Function *share_segments(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_loops_where(f, sets_segments, share, f->algebra);
}

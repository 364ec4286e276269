// The steps of a recurrence, a float total or a scatter must run one after the other, but the
// costly part of a step often needs nothing from the earlier ones. A map then does that part for a
// chunk of steps, with lanes, and the loop only reads it.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"

enum {
    LOOP_CHUNK = 8192,   // Enough for threads to share.
    SCATTER_CHUNK = 512, // A scatter has a thread of its own already.
    FEWEST_STEPS = 64,
    LEAST_CYCLES = 12,
    LEAST_SCATTER_CYCLES = 5,
    MOST_TERMS = 6,
    MOST_SCATTER_TERMS = 16,
};

typedef struct {
    const Instr *loop;
    Map is_free;     // The instructions of its body that need no carried value.
    ValueList terms; // What the others take from those,
    Map is_repeated; // and the plain ones that they need.
} Staging;

static bool is_free_value(const Staging *s, const Value *value) {
    if (value->block != s->loop->blocks[0]) return true;
    return value->def ? map_get(&s->is_free, value->def) != NULL : value == nest_axis(s->loop);
}

static void need(Compiler *c, Staging *s, Value *value) {
    if (value->block != s->loop->blocks[0] || !value->def || !is_free_value(s, value)) return;
    if (instr_is_symbolic(value->def)) {
        map_put(c, &s->is_repeated, value->def, value);
        ValueList parts = instr_free_values(c, value->def);
        VEC_EACH (part, parts) need(c, s, part);
        return;
    }
    VEC_EACH (term, s->terms)
        if (term == value) return;
    VEC_PUSH(c, s->terms, value);
}

// Steps whose loops differ in length would keep one another waiting.
static bool is_uneven_loop(const void *outer, const Instr *loop) {
    return loop->kind == IR_LOOP &&
           (!loop_runs_to_limit(loop) || index_inside(nest_extent(loop), outer) ||
            !block_yields_scalars(loop->blocks[0]));
}

// A read after a loop's check may rely on it, so from there on only what is safe runs early. A
// scatter's checks have no order, and all run early. Gives the cycles.
static double find_free(Compiler *c, Staging *s) {
    double cycles = 0;
    bool is_after_check = false;
    VEC_EACH (instr, s->loop->blocks[0]->instrs) {
        ValueList used = instr_free_values(c, instr);
        is_after_check |=
            instr->traits & MAY_FAIL && (s->loop->kind == IR_LOOP || instr->traits & HAS_WRITES);
        bool is_free = is_after_check ? !instr->traits && instr_is_light(instr)
                                      : !(instr->traits & HAS_WRITES) &&
                                            !instr_any(instr, is_uneven_loop, s->loop);
        VEC_EACH (value, used) is_free &= is_free_value(s, value);
        if (is_free) {
            map_put(c, &s->is_free, instr, instr);
            cycles += instr_cycles(instr);
        } else {
            VEC_EACH (value, used) need(c, s, value);
        }
    }
    VEC_EACH (yield, s->loop->blocks[0]->yields) need(c, s, yield);
    return cycles;
}

// Inside a map it has lanes already. An inner loop of open length may well be short.
static bool is_long_and_alone(const Instr *loop) {
    if (!loop_runs_to_limit(loop) || outermost_nest(loop) ||
        loop->traits & (HAS_WRITES | HAS_EFFECTS))
        return false;
    for (int i = 0; i < loop->results.count; i++)
        if (loop_resizes(loop, i) || loop->results.items[i]->low) return false;
    return nest_steps(loop) >= FEWEST_STEPS &&
           (index_is_known(nest_extent(loop)) || !loop->parent->owner);
}

bool scatter_is_long(const Instr *nest) {
    enum { WORTH_COMPILING = 1 << 12 };
    return nest_steps(nest) >= FEWEST_STEPS &&
           (nest_steps_in_all(nest) >= WORTH_COMPILING || !index_is_known(nest_extent(nest)));
}

// A longer row has lanes of its own.
static bool writes_few(const Instr *writer) {
    if (writer->kind != IR_NEST) return instr_is_light(writer);
    return nest_has_light_body(writer) && nest_has_few_steps(writer);
}

static bool is_long_scatter(Algebra *a, const Instr *nest) {
    if (nest->kind != IR_NEST || nest->results.count || nest->traits & HAS_EFFECTS ||
        !scatter_is_long(nest))
        return false;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr->traits & HAS_WRITES && !writes_few(instr)) return false;
    return !nest_writes_apart(a, nest);
}

// As a bin is found. That takes several branches or choices, for a scalar.
static bool saturates(const Instr *instr) {
    return instr->kind == IR_CAST && dtype_is_float(instr->operands.items[0]->type.dtype) &&
           dtype_is_integer(instr->results.items[0]->type.dtype);
}

static bool finds_bin(const Staging *s) {
    VEC_EACH (instr, s->loop->blocks[0]->instrs)
        if (map_get(&s->is_free, instr) && saturates(instr)) return true;
    return false;
}

// What lanes would save of a scatter's step. Reads and checks hide behind the wait for its write.
static double arithmetic_cycles(const Staging *s) {
    double cycles = 0;
    VEC_EACH (instr, s->loop->blocks[0]->instrs)
        if (map_get(&s->is_free, instr) &&
            (instr->kind == IR_OP || instr->kind == IR_PHILOX || instr->blocks[0]))
            cycles += instr_cycles(instr);
    return cycles;
}

static bool find_staging(Compiler *c, const Instr *loop, Staging *s) {
    *s = (Staging){.loop = loop};
    double cycles = find_free(c, s);
    bool is_scatter = loop->kind == IR_NEST;
    VEC_EACH (term, s->terms)
        if (term->type.rank || term->type.dtype == DT_STR || (term->low && !is_scatter))
            return false;
    if (!s->terms.count || s->terms.count > (is_scatter ? MOST_SCATTER_TERMS : MOST_TERMS))
        return false;
    if (finds_bin(s) && scatter_is_long(loop)) return true;
    if (is_scatter) return arithmetic_cycles(s) >= LEAST_SCATTER_CYCLES;
    return cycles >= LEAST_CYCLES && 2 * cycles >= block_cycles(loop->blocks[0]);
}

static bool loop_has_free_terms(const void *algebra, const Instr *loop) {
    return is_long_and_alone(loop) &&
           find_staging(((const Algebra *)algebra)->c, loop, &(Staging){0});
}

static bool scatter_has_free_terms(const void *algebra, const Instr *nest) {
    Algebra *a = (Algebra *)algebra;
    return is_long_scatter(a, nest) && find_staging(a->c, nest, &(Staging){0});
}

static ValueList map_terms(Rewriter *r, const Staging *s, const Index *first, const Index *count) {
    Builder *b = &r->b;
    Instr *nest = ir_begin_nest(b, count, NULL);
    rewrite_bind_axis(r, s->loop,
                      index_add(b->algebra, first, index_var(b->algebra, nest_axis(nest))));
    VEC_EACH (instr, s->loop->blocks[0]->instrs)
        if (map_get(&s->is_free, instr)) rewrite_instr(r, instr);
    VEC_EACH (term, s->terms) ir_yield(b, nest, rewrite_value(r, term), COMBINE_STACK);
    return ir_end_nest(b, nest);
}

// Fills `steps`, which goes through the chunk, with what the map has left to do.
static void finish_step(Rewriter *r, const Staging *s, const Index *first, const Instr *steps,
                        ValueList terms) {
    Builder *b = &r->b;
    const Index *step = index_var(b->algebra, nest_axis(steps));
    rewrite_bind_axis(r, s->loop, index_add(b->algebra, first, step));
    VEC_EACH (term, s->terms) rewrite_bind(r, term, ir_read(b, terms.items[term_at], &step));
    VEC_EACH (instr, s->loop->blocks[0]->instrs)
        if (map_get(&s->is_repeated, instr) || !map_get(&s->is_free, instr))
            rewrite_instr(r, instr);
}

static ValueList run_chunk(Rewriter *r, const Staging *s, const Index *first, const Index *count,
                           ValueList state) {
    Builder *b = &r->b;
    const Block *body = s->loop->blocks[0];
    ValueList terms = map_terms(r, s, first, count);
    Instr *loop = ir_begin_loop(b, count);
    state = ir_carry_all(b, loop, state);
    VEC_EACH (value, state) rewrite_bind(r, body->params.items[value_at + 1], value);
    finish_step(r, s, first, loop, terms);
    ValueList next = rewrite_values(r, body->yields);
    return ir_end_loop(b, loop, next.items[0], (ValueList){next.items + 1, state.count, 0});
}

static void stage_loop(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Staging s;
    find_staging(b->c, old, &s);
    const Index *total = rewrite_index(r, nest_extent(old));
    const Index *later = index_div(a, index_offset(a, total, -1), index_const(a, LOOP_CHUNK));
    Instr *chunks = ir_begin_loop(b, index_offset(a, later, 1));
    ValueList state = ir_carry_all(b, chunks, rewrite_values(r, old->operands));
    const Index *first = index_scale(a, index_var(a, nest_axis(chunks)), LOOP_CHUNK);
    const Index *count = index_min(a, index_sub(a, total, first), index_const(a, LOOP_CHUNK));
    state = run_chunk(r, &s, first, index_max(a, count, index_const(a, 0)), state);
    rewrite_bind_all(r, old->results, ir_end_loop(b, chunks, ir_bool(b, true), state));
}

Function *stage_terms(const Function *f) {
    if (!function_holds(f, IR_LOOP) || function_uses_gpus(f)) return (Function *)f;
    return rewrite_where(f, loop_has_free_terms, stage_loop, f->algebra);
}

static void stage_scatter(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Staging s;
    find_staging(b->c, old, &s);
    Chunks chunks =
        chunks_begin(b, rewrite_index(r, nest_extent(old)), index_const(b->algebra, SCATTER_CHUNK));
    ValueList terms = map_terms(r, &s, chunks.first, chunks.count);
    Instr *steps = ir_begin_nest(b, chunks.count, NULL);
    finish_step(r, &s, chunks.first, steps, terms);
    ir_end_nest(b, steps);
    ir_end_nest(b, chunks.nest);
}

Function *stage_scatters(const Function *f) {
    return rewrite_cpu_where(f, scatter_has_free_terms, stage_scatter, f->algebra);
}

// Data that decide whether a scatter writes at all, as a histogram's range does, make a branch that
// is hard to predict and has no lanes. Each chunk of steps first lists those that will write, and
// then takes only them, in the same order. So does a loop that appends what passes a test.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/loops/assume.h"
#include "transform/masks/sieve.h"

enum { CHUNK = 512, MOST_KEPT = 6 };

// Adds the values that `user` takes from the rest of the step, and that cost something to make.
static void find_kept(Compiler *c, const Block *step, const Instr *user, ValueList *kept) {
    ValueList used = instr_free_values(c, user);
    VEC_EACH (value, used) {
        bool is_new = value->block == step && value->def;
        VEC_EACH (known, *kept) is_new &= known != value;
        if (is_new && instr_is_symbolic(value->def)) find_kept(c, step, value->def, kept);
        if (is_new && !instr_is_symbolic(value->def)) VEC_PUSH(c, *kept, value);
    }
}

// The first is the branch's condition.
static ValueList kept_values(Compiler *c, const Instr *branch) {
    ValueList kept = VALUES(c, branch->operands.items[0]);
    find_kept(c, branch->parent, branch, &kept);
    return kept;
}

static bool is_scalar_work(const Block *block) {
    VEC_EACH (instr, block->instrs)
        if (!instr_is_light(instr)) return false;
    return true;
}

static bool is_guarded_scatter(const void *algebra, const Instr *nest) {
    Algebra *a = (Algebra *)algebra;
    if (nest->kind != IR_NEST || nest->results.count || nest->traits & HAS_EFFECTS ||
        !scatter_is_long(nest) || !is_scalar_work(nest->blocks[0]))
        return false;
    const Instr *branch = block_last_writer(nest->blocks[0]);
    return branch && branch->kind == IR_IF && !branch->results.count &&
           !branch->blocks[1]->instrs.count && branch_tests_data(a->c, branch) &&
           !nest_writes_apart(a, nest) && kept_values(a->c, branch).count <= MOST_KEPT;
}

// Runs all but the branch for each step of the chunk. Gives a vector for each of `kept`.
static ValueList prepare(Rewriter *r, const Instr *branch, const Chunks *chunks, ValueList kept) {
    Builder *b = &r->b;
    Instr *map = ir_begin_nest(b, chunks->count, NULL);
    const Index *step = index_var(b->algebra, nest_axis(map));
    rewrite_bind_axis(r, branch->parent->owner, index_add(b->algebra, chunks->first, step));
    VEC_EACH (instr, branch->parent->instrs)
        if (instr != branch) rewrite_instr(r, instr);
    VEC_EACH (value, kept) ir_yield(b, map, rewrite_value(r, value), COMBINE_STACK);
    return ir_end_nest(b, map);
}

static const Index *count_chosen(Builder *b, Value *mask) {
    Grid grid = ir_begin_grid(b, 1, mask->type.sizes);
    Value *one = ir_cast(b, ir_read(b, mask, grid.axes), DT_I16);
    return index_var(b->algebra, ir_cast(b, ir_end_grid(b, &grid, one, COMBINE_SUM), DT_I64));
}

// The chosen steps of a chunk.
typedef struct {
    Value *list;
    const Index *count;
} Chosen;

static Chosen list_chosen(Builder *b, const Sieve *sieve, Value *condition) {
    Value *mask = sieve_end(b, sieve, ir_cast(b, condition, DT_U8)), *list = sieve_list(b, mask);
    return (Chosen){list,
                    index_min(b->algebra, count_chosen(b, mask), index_const(b->algebra, CHUNK))};
}

static const Index *chosen_step(Builder *b, const Chosen *chosen, const Instr *steps) {
    const Index *at = index_var(b->algebra, nest_axis(steps));
    return index_var(b->algebra, ir_cast(b, ir_read(b, chosen->list, &at), DT_I64));
}

static void sift(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *branch = block_last_writer(old->blocks[0]);
    ValueList kept = kept_values(b->c, branch);
    Chunks chunks = chunks_begin(b, rewrite_index(r, nest_extent(old)), index_const(a, CHUNK));
    ValueList prepared = prepare(r, branch, &chunks, kept);
    Sieve sieve = sieve_begin(b, chunks.count);
    Chosen chosen = list_chosen(b, &sieve, ir_read(b, prepared.items[0], &sieve.step));
    Instr *steps = ir_begin_nest(b, chosen.count, NULL);
    const Index *step = chosen_step(b, &chosen, steps);
    rewrite_forget(r, old);
    rewrite_bind_axis(r, old, index_add(a, chunks.first, step));
    VEC_EACH (value, kept)
        rewrite_bind(r, value,
                     value_at ? ir_read(b, prepared.items[value_at], &step) : ir_bool(b, true));
    ValueList used = instr_free_values(b->c, branch);
    VEC_EACH (value, used) rewrite_slice(r, old, value);
    rewrite_block(r, branch->blocks[0]);
    ir_end_nest(b, steps);
    ir_end_nest(b, chunks.nest);
}

Function *sift_scatters(const Function *f) {
    return rewrite_cpu_where(f, is_guarded_scatter, sift, f->algebra);
}

// Whether a step changes nothing, and cannot fail, unless it takes the branch's first side.
static bool does_all_work(const Instr *loop, const Instr *branch) {
    const Block *body = loop->blocks[0];
    VEC_EACH (instr, body->instrs)
        if (instr != branch && (!instr_is_light(instr) || instr->traits & ~MAY_MISBEHAVE))
            return false;
    ValueList next = values_after_first(body->yields);
    VEC_EACH (value, next) {
        Fork fork;
        if (!fork_find(value, &fork) || fork.condition != branch->operands.items[0] ||
            fork.sides[1] != body->params.items[value_at + 1])
            return false;
    }
    return !branch->blocks[1]->instrs.count;
}

// An inner loop of open length may well be short.
static bool is_long_loop(const Instr *loop) {
    return loop_runs_to_limit(loop) && !loop_resizes_any(loop) && scatter_is_long(loop) &&
           2 * nest_steps(loop) >= CHUNK &&
           (index_is_known(nest_extent(loop)) || !loop->parent->owner);
}

// The branch under which the loop sets elements, if earlier steps have no say in it; or NULL.
static const Instr *guard_of_loop(Compiler *c, const Instr *loop) {
    if (!is_long_loop(loop)) return NULL;
    ValueList carried = values_after_first(loop->blocks[0]->params);
    VEC_EACH (branch, loop->blocks[0]->instrs)
        if (branch->kind == IR_IF && instr_holds(branch, IR_UPDATE) &&
            !instr_holds(branch, IR_NEST) && !instr_holds(branch, IR_LOOP))
            return branch_tests_data(c, branch) && does_all_work(loop, branch) &&
                           !value_needs(c, loop, branch->operands.items[0], carried, NULL)
                       ? branch
                       : NULL;
    return NULL;
}

bool is_guarded_loop(const void *algebra, const Instr *loop) {
    return guard_of_loop(((const Algebra *)algebra)->c, loop) != NULL;
}

static bool take_as_true(Rewriter *r, const Instr *instr) {
    const Value *condition = r->pass;
    if (instr != condition->def) return false;
    rewrite_copy(r, instr);
    rewrite_bind(r, condition, ir_bool(&r->b, true));
    return true;
}

static ValueList sift_chunk(Rewriter *r, const Instr *old, const Index *first, const Index *count,
                            ValueList state) {
    Builder *b = &r->b;
    Value *condition = guard_of_loop(b->c, old)->operands.items[0];
    Sieve sieve = sieve_begin(b, count);
    rewrite_forget(r, old);
    rewrite_bind_axis(r, old, index_add(b->algebra, first, sieve.step));
    Chosen chosen = list_chosen(b, &sieve, rewrite_slice(r, old, condition));
    Instr *steps = ir_begin_loop(b, chosen.count);
    state = ir_carry_all(b, steps, state);
    const Index *step = index_add(b->algebra, first, chosen_step(b, &chosen, steps));
    Rewriter copier = rewrite_with(r, take_as_true, condition);
    return ir_end_loop(b, steps, ir_bool(b, true), rewrite_loop_step(&copier, old, step, state));
}

static void sift_loop(Rewriter *outer, const Instr *old) {
    Rewriter copier = rewrite_with(outer, NULL, NULL), *r = &copier;
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    r->duplicating = true;
    const Index *total = rewrite_index(r, nest_extent(old));
    total = index_max(a, total, index_const(a, 0));
    Instr *chunks = ir_begin_loop(b, index_ceil_div(a, total, CHUNK));
    chunks->flag = true;
    ValueList state = ir_carry_all(b, chunks, rewrite_values(r, old->operands));
    const Index *first = index_scale(a, index_var(a, nest_axis(chunks)), CHUNK);
    const Index *count = index_min(a, index_sub(a, total, first), index_const(a, CHUNK));
    state = sift_chunk(r, old, first, index_max(a, count, index_const(a, 0)), state);
    rewrite_bind_all(r, old->results, ir_end_loop(b, chunks, ir_bool(b, true), state));
}

Function *sift_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, is_guarded_loop, sift_loop, f->algebra);
}

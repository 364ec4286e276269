// Data that decide whether a scatter writes at all, as a histogram's range does, make a branch that
// is hard to predict and has no lanes. Each chunk of steps first lists those that will write, and
// then takes only them, in the same order.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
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

static void sift(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *branch = block_last_writer(old->blocks[0]);
    ValueList kept = kept_values(b->c, branch);
    Chunks chunks = chunks_begin(b, rewrite_index(r, nest_extent(old)), index_const(a, CHUNK));
    ValueList prepared = prepare(r, branch, &chunks, kept);
    Sieve sieve = sieve_begin(b, chunks.count);
    Value *is_chosen = ir_cast(b, ir_read(b, prepared.items[0], &sieve.step), DT_U8);
    Value *mask = sieve_end(b, &sieve, is_chosen), *list = sieve_list(b, mask);
    const Index *count = index_min(a, count_chosen(b, mask), chunks.rows);
    Grid chosen = ir_begin_grid(b, 1, &count);
    const Index *step = index_var(a, ir_cast(b, ir_read(b, list, chosen.axes), DT_I64));
    rewrite_forget(r, old);
    rewrite_bind_axis(r, old, index_add(a, chunks.first, step));
    VEC_EACH (value, kept)
        rewrite_bind(r, value,
                     value_at ? ir_read(b, prepared.items[value_at], &step) : ir_bool(b, true));
    ValueList used = instr_free_values(b->c, branch);
    VEC_EACH (value, used) rewrite_slice(r, old, value);
    rewrite_block(r, branch->blocks[0]);
    ir_end_grid(b, &chosen, NULL, COMBINE_STACK);
    ir_end_nest(b, chunks.nest);
}

Function *sift_scatters(const Function *f) {
    return rewrite_cpu_where(f, is_guarded_scatter, sift, f->algebra);
}

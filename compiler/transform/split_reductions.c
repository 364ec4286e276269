// Gives a large reduction that nothing encloses a map over chunks, for threads to share. The chunks
// depend on the shape alone, so any number of threads gives the same bits.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"

#include <math.h>

enum { CHUNK_CYCLES = 1 << 15 };

static bool is_large_reduction(const void *unused, const Instr *nest) {
    (void)unused;
    if (nest->kind != IR_NEST || nest_all(nest, combine_collects) || nest_scans(nest)) return false;
    if (nest->indices.count > 1 || nest->traits & (HAS_WRITES | HAS_EFFECTS)) return false;
    if (index_is(nest_extent(nest), 1) || !host_runs_block(nest->parent) || instr_on_gpu(nest))
        return false;
    return !instr_work_is_known(nest) || instr_cycles(nest) > 4 * CHUNK_CYCLES;
}

static const Index *steps_to_fill_chunk(Algebra *a, double cycles) {
    return index_const(a, (int64_t)exp2(fmax(ceil(log2(CHUNK_CYCLES / cycles)), 0)));
}

// A step that is one loop of open length counts for as much as that turns out to be.
static const Index *steps_in_chunk(Rewriter *r, const Instr *old) {
    Algebra *a = r->b.algebra;
    const Index *one = index_const(a, 1), *most = index_const(a, CHUNK_CYCLES), *open = one;
    double guessed = instr_cycles(old) / nest_steps(old), cycles = guessed;
    for (const Instr *row = old; (row = block_only_nest(row->blocks[0]));) {
        if (index_is_known(nest_extent(row)) || index_inside(nest_extent(row), old)) continue;
        if (open != one && row->parent->instrs.count > 1) return steps_to_fill_chunk(a, guessed);
        cycles /= nest_steps(row);
        const Index *length = index_min(a, rewrite_index(r, nest_extent(row)), most);
        open = index_min(a, index_mul(a, open, length), most);
    }
    return index_max(a, index_div(a, steps_to_fill_chunk(a, cycles), index_max(a, open, one)), one);
}

static bool split(Rewriter *r, const Instr *old) {
    if (r->pass || !is_large_reduction(NULL, old)) return false;
    Builder *b = &r->b;
    Chunks chunks = chunks_begin(b, rewrite_index(r, nest_extent(old)), steps_in_chunk(r, old));
    r->pass = &chunks; // What is inside a chunk is one thread's work.
    ValueList partials = chunks_reduce(r, &chunks, old);
    r->pass = NULL;
    chunks_yield(b, &chunks, old, partials);
    partials = ir_end_nest(b, chunks.nest);
    rewrite_bind_all(r, old->results, partials);
    chunks_finish(r, old, partials, &(Grid){0});
    return true;
}

Function *split_reductions(const Function *f) {
    bool any = false;
    VEC_EACH (instr, f->body->instrs) any |= instr_any(instr, is_large_reduction, NULL);
    if (!any) return (Function *)f;
    Rewriter r = rewrite_begin(f, split, NULL);
    return rewrite_end(&r);
}

static bool is_count(const Value *term) {
    const Instr *widening = value_def(term, IR_CAST);
    return term->type.dtype == DT_I64 && widening &&
           dtype_bytes(widening->operands.items[0]->type.dtype) == 1;
}

static bool is_open_count(const void *unused, const Instr *nest) {
    (void)unused;
    if (nest->kind != IR_NEST || !nest_all(nest, combine_sums) ||
        nest->traits & (HAS_WRITES | HAS_EFFECTS))
        return false;
    bool counts = false;
    VEC_EACH (term, nest->blocks[0]->yields) counts |= is_count(term);
    const Index *steps = nest_extent(nest);
    return counts && !index_is_known(steps) && !index_uses_results(steps, outermost_nest(nest));
}

static void count_in_chunks(Rewriter *r, const Instr *old) {
    enum { CHUNK_STEPS = 1 << 14 };
    Builder *b = &r->b;
    Chunks chunks =
        chunks_begin(b, rewrite_index(r, nest_extent(old)), index_const(b->algebra, CHUNK_STEPS));
    ValueList partials = chunks_reduce(r, &chunks, old);
    VEC_EACH (partial, partials) ir_yield(b, chunks.nest, partial, COMBINE_SUM);
    rewrite_bind_all(r, old->results, ir_end_nest(b, chunks.nest));
}

// A count of unknown length needs 64 bits, but each chunk of it is sure to fit in 16 or 32.
Function *split_counts(const Function *f) {
    return rewrite_cpu_where(f, is_open_count, count_in_chunks, NULL);
}

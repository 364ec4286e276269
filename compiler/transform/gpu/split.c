// One block runs a reduction or a scan that nothing encloses. This cuts a large one into chunks for
// many blocks. The chunks depend on the shape alone, so every GPU gives the same bits.
#include "transform/chunks.h"
#include "transform/passes.h"
#include "transform/split_scans.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

#include <math.h>

enum {
    CHUNK_ELEMENTS = 8192,
    MOST_CHUNKS = 1024,
    ENOUGH_ROWS = 256,
};

// How many elements one step covers.
static double elements_in_step(const Instr *nest) {
    double most = 1;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr->kind == IR_NEST || instr->kind == IR_LOOP)
            most = fmax(most, nest_steps(instr) * elements_in_step(instr));
    return most;
}

static bool is_large_kernel(Algebra *a, const Instr *nest) {
    if (nest->kind != IR_NEST || !instr_gets_gpu_grid(nest) || nest->traits & HAS_WRITES)
        return false;
    if (index_is(nest_extent(nest), 1) || !gpu_can_run(a, nest)) return false;
    return !instr_work_is_known(nest) ||
           nest_steps(nest) * elements_in_step(nest) > 2 * CHUNK_ELEMENTS;
}

static bool is_large_reduction(const void *algebra, const Instr *nest) {
    return is_large_kernel((Algebra *)algebra, nest) && !nest_all(nest, combine_collects) &&
           !nest_scans(nest) && nest->indices.count == 1;
}

// The reduction directly inside it, if the two can become one.
static const Instr *inner_alike(const Instr *nest) {
    const Instr *inner = nest_all(nest, combine_folds) ? nest_inner(nest) : NULL;
    if (!inner || index_inside(nest_extent(inner), nest)) return NULL;
    VEC_EACH (yield, nest->blocks[0]->yields)
        if (inner->combines.items[result_position(yield)] != nest->combines.items[yield_at])
            return NULL;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr != inner && instr->traits & MAY_FAIL) return NULL;
    return inner;
}

static bool has_too_few_rows(const void *algebra, const Instr *nest) {
    return is_large_reduction(algebra, nest) && index_is_const(nest_extent(nest)) &&
           nest_steps(nest) < ENOUGH_ROWS && elements_in_step(nest) > CHUNK_ELEMENTS &&
           inner_alike(nest);
}

static void flatten(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *inner = inner_alike(old);
    const Index *length = rewrite_index(r, nest_extent(inner));
    Instr *nest = ir_begin_nest(b, index_mul(a, rewrite_index(r, nest_extent(old)), length), NULL);
    const Index *position = index_var(a, nest_axis(nest));
    rewrite_bind_axis(r, old, index_div(a, position, length));
    VEC_EACH (instr, old->blocks[0]->instrs)
        if (instr != inner) rewrite_instr(r, instr);
    rewrite_bind_axis(r, inner, index_mod(a, position, length));
    rewrite_block(r, inner->blocks[0]);
    VEC_EACH (yield, old->blocks[0]->yields)
        rewrite_yield(r, nest, old, yield_at,
                      rewrite_value(r, inner->blocks[0]->yields.items[result_position(yield)]));
    rewrite_bind_all(r, old->results, ir_end_nest(b, nest));
}

// A multiple of a power of two, which keeps wide loads aligned.
static const Index *rows_in_chunk(Algebra *a, const Index *extent, double step_elements) {
    int64_t unit = (int64_t)exp2(fmax(floor(log2(CHUNK_ELEMENTS / step_elements)), 0));
    const Index *units = index_ceil_div(a, extent, unit * MOST_CHUNKS);
    return index_scale(a, index_max(a, units, index_const(a, 1)), unit);
}

static void split_reduction(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    const Index *extent = rewrite_index(r, nest_extent(old));
    Chunks chunks =
        chunks_begin(b, extent, rows_in_chunk(b->algebra, extent, elements_in_step(old)));
    chunks_yield(b, &chunks, old, chunks_reduce(r, &chunks, old));
    ValueList partials = ir_end_nest(b, chunks.nest);
    rewrite_bind_all(r, old->results, partials);
    chunks_finish(r, old, partials, &(Grid){0});
}

static bool is_long_scan(const void *algebra, const Instr *nest) {
    return is_large_kernel((Algebra *)algebra, nest) && nest->results.count == 1 &&
           nest_scans(nest);
}

Function *split_for_gpus(const Function *f) {
    for (const Function *before = NULL; before != f;) {
        before = f;
        f = rewrite_where(f, has_too_few_rows, flatten, f->algebra);
    }
    f = rewrite_where(f, is_large_reduction, split_reduction, f->algebra);
    return rewrite_where(f, is_long_scan, scan_in_chunks, f->algebra);
}

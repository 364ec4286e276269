// One block runs a reduction or a scan that nothing encloses. This cuts a large one into chunks for
// many blocks. The chunks depend on the shape alone, so every GPU gives the same bits.
#include "transform/chunks.h"
#include "transform/passes.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

#include <math.h>

enum {
    CHUNK_ELEMENTS = 8192,
    MOST_CHUNKS = 1024,
    ENOUGH_ROWS = 256,
    SCAN_CHUNK = 2048,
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
    if (nest->kind != IR_NEST || !instr_is_gpu_kernel(nest) || nest->traits & HAS_WRITES)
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

// Opens a nest over the chunk, and gives its term, widened as a scan holds it.
static Value *open_terms(Rewriter *r, const Instr *old, const Chunks *chunks, Instr **nest) {
    Builder *b = &r->b;
    *nest = ir_begin_nest(b, chunks->count, nest_axis(old)->name);
    (*nest)->stays = true;
    rewrite_bind_axis(
        r, old, index_add(b->algebra, chunks->first, index_var(b->algebra, nest_axis(*nest))));
    rewrite_block(r, old->blocks[0]);
    Value *term = rewrite_value(r, old->blocks[0]->yields.items[0]);
    return dtype_is_float(term->type.dtype) ? ir_cast(b, term, DT_F64) : term;
}

static Value *close_with(Builder *b, Instr *nest, Value *value, Combine how) {
    ir_yield(b, nest, value, how);
    return ir_end_nest_here(b, nest).items[0];
}

// What all the chunks before each come to.
static Value *scan_chunk_totals(Rewriter *r, const Instr *old, const Index *extent) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Combine how = old->combines.items[0];
    Instr *nest;
    Chunks chunks = chunks_begin(b, extent, index_const(a, SCAN_CHUNK));
    Value *term = open_terms(r, old, &chunks, &nest);
    Value *total = close_with(b, nest, term, how == COMBINE_CUMSUM ? COMBINE_SUM : COMBINE_PROD);
    Value *totals = close_with(b, chunks.nest, total, COMBINE_STACK);

    nest = ir_begin_nest(b, totals->type.sizes[0], "chunk");
    const Index *before = index_offset(a, index_var(a, nest_axis(nest)), -1);
    DType t = totals->type.dtype;
    term = ir_read(b, totals, (const Index *[]){index_max(a, before, index_const(a, 0))});
    term = ir_select(b, ir_nonnegative(b, before), term, ir_const(b, t, combine_identity(how, t)));
    return close_with(b, nest, term, how);
}

static void split_scan(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Combine how = old->combines.items[0];
    const Index *extent = rewrite_index(r, nest_extent(old));
    Value *starts = scan_chunk_totals(r, old, extent), *result = old->results.items[0];
    Instr *nest;
    Chunks chunks = chunks_begin(b, extent, index_const(a, SCAN_CHUNK));
    Value *start = ir_read(b, starts, (const Index *[]){index_var(a, nest_axis(chunks.nest))});
    Value *term = open_terms(r, old, &chunks, &nest);
    Value *is_first = ir_index_equal(b, index_var(a, nest_axis(nest)), index_const(a, 0));
    Value *piece = close_with(
        b, nest, ir_select(b, is_first, ir_binary(b, combine_op(how), start, term), term), how);
    if (piece->type.dtype != result->type.dtype) {
        nest = ir_begin_nest(b, chunks.count, NULL);
        nest->stays = true;
        Value *wide = ir_read(b, piece, (const Index *[]){index_var(a, nest_axis(nest))});
        piece = close_with(b, nest, ir_cast(b, wide, result->type.dtype), COMBINE_STACK);
    }
    ir_yield_piece(b, chunks.nest, piece, chunks.rows, chunks.total);
    rewrite_bind(r, result, ir_end_nest(b, chunks.nest).items[0]);
}

Function *split_for_gpus(const Function *f) {
    for (const Function *before = NULL; before != f;) {
        before = f;
        f = rewrite_where(f, has_too_few_rows, flatten, f->algebra);
    }
    f = rewrite_where(f, is_large_reduction, split_reduction, f->algebra);
    return rewrite_where(f, is_long_scan, split_scan, f->algebra);
}

// Cuts a long scan into chunks: one pass finds what each comes to, and a second scans each from the
// total before it. The chunks depend on the shape alone. The nests that read the scan
// step by step run on each chunk while it is in the cache.
#include "transform/split_scans.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/groups.h"
#include "transform/passes.h"

enum { SHORTEST_SHARED = 1 << 16 };

// A chunk is read and then written. Short ones let a processor do both at once.
static const Index *chunk_steps(Algebra *a, const Instr *scan) {
    return index_const(a, instr_on_gpu(scan) ? 2048 : 512);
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
    Chunks chunks = chunks_begin(b, extent, chunk_steps(a, old));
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

static Value *scan_piece(Rewriter *r, const Instr *old, const Chunks *chunks, Value *starts) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Combine how = old->combines.items[0];
    Instr *nest;
    Value *start = ir_read(b, starts, (const Index *[]){index_var(a, nest_axis(chunks->nest))});
    Value *term = open_terms(r, old, chunks, &nest);
    nest->flag = term->type.dtype != old->results.items[0]->type.dtype;
    Value *own = close_with(b, nest, term, how);
    nest = ir_begin_nest(b, chunks->count, NULL);
    nest->stays = true;
    Value *element = ir_read(b, own, (const Index *[]){index_var(a, nest_axis(nest))});
    element = ir_binary(b, combine_op(how), start, element);
    return close_with(b, nest, ir_cast(b, element, old->results.items[0]->type.dtype),
                      COMBINE_STACK);
}

// The first of the nests is the scan.
static void run_in_chunks(Rewriter *r, InstrList nests) {
    Builder *b = &r->b;
    const Instr *scan = nests.items[0];
    const Index *extent = rewrite_index(r, nest_extent(scan));
    Value *starts = scan_chunk_totals(r, scan, extent);
    Chunks chunks = chunks_begin(b, extent, chunk_steps(b->algebra, scan));
    Value *piece = scan_piece(r, scan, &chunks, starts);
    rewrite_bind(r, scan->results.items[0], piece);
    ir_yield_piece(b, chunks.nest, piece, chunks.rows, chunks.total);
    InstrList readers = {nests.items + 1, nests.count - 1, 0};
    rewrite_bind(r, scan->results.items[0], chunks_end_with(r, &chunks, readers).items[0]);
}

void scan_in_chunks(Rewriter *r, const Instr *scan) {
    Instr *only = (Instr *)scan;
    run_in_chunks(r, (InstrList){&only, 1, 0});
}

static void run_group(Rewriter *r, const Group *group) { run_in_chunks(r, group->nests); }

// On a GPU, scans within kernels and those with checks are left to the passes in gpu/.
static bool is_long(const Instr *nest) {
    if (nest->kind != IR_NEST || !host_runs_block(nest->parent)) return false;
    if (instr_on_gpu(nest) && (!instr_is_gpu_kernel(nest) || nest->traits & ~MAY_MISBEHAVE))
        return false;
    return !index_is_known(nest_extent(nest)) || nest_steps(nest) >= SHORTEST_SHARED;
}

static bool may_merge(const Merger *m, const Instr *nest) {
    (void)m;
    return is_long(nest);
}

// Products of chunks could overflow, or underflow, where the running product does not.
static bool is_long_scan(const void *unused, const Instr *nest) {
    (void)unused;
    return is_long(nest) && nest_is(nest, COMBINE_CUMSUM) &&
           !(nest->traits & (HAS_WRITES | HAS_EFFECTS));
}

Function *split_scans(const Function *f) {
    bool any = false;
    VEC_EACH (instr, f->body->instrs) any |= instr_any(instr, is_long_scan, NULL);
    if (!any) return (Function *)f;
    Merger m = groups_find(f, may_merge, GROUP_AFTER_SCANS);
    VEC_EACH (group, m.all)
        if (!is_long_scan(NULL, group->nests.items[0])) group_dissolve(&m, group);
    return rewrite_where(groups_rewrite(&m, run_group, chunks_read), is_long_scan, scan_in_chunks,
                         NULL);
}

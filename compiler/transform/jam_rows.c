// Two ways to take a reduction's rows several at a time.
//
// Long rows of a large matrix are reduced side by side. Memory delivers a few streams faster than
// one, and what the rows share, such as the vector of a product, is loaded once. Short rows are
// reduced one after another, so that costly work on their totals can have lanes.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"

#include <math.h>

enum { ROWS = 4, BATCH = 64, SHORTEST_ROW = 256, CACHED_ELEMENTS = 1 << 19, MOST_TERM_CYCLES = 8 };

typedef struct {
    bool reads_own_row, reads_shared;
} Reads;

static bool classify_reads(Algebra *a, const Instr *rows, const Instr *reduction, Reads *reads) {
    VEC_EACH (instr, reduction->blocks[0]->instrs) {
        if (instr->blocks[0]) return false;
        if (instr->kind != IR_READ) continue;
        const Index *position = access_position(a, instr);
        const Index *along = index_stride(a, position, nest_axis(reduction));
        if (!along || !index_is(along, 1) || index_uses_results(position, rows)) return false;
        const Index *down = index_stride(a, position, nest_axis(rows));
        reads->reads_shared |= down && index_is(down, 0);
        reads->reads_own_row |=
            down && index_estimate(down) >= fmin(nest_steps(reduction), SHORTEST_ROW);
    }
    return reads->reads_own_row;
}

// The one sum in a map of single elements, or NULL.
static const Instr *reduction_of_rows(const Instr *rows) {
    if (!nest_is(rows, COMBINE_STACK) || rows->flag || rows->stays || rows->traits & ~MAY_MISBEHAVE)
        return NULL;
    const Instr *reduction = block_only_nest(rows->blocks[0]);
    if (!reduction || !nest_is(reduction, COMBINE_SUM) || rows->results.items[0]->type.rank != 1)
        return NULL;
    return index_inside(nest_extent(reduction), rows) ? NULL : reduction;
}

static bool reduces_long_rows(const void *algebra, const Instr *rows) {
    const Instr *reduction = reduction_of_rows(rows);
    if (!reduction || block_cycles(reduction->blocks[0]) > MOST_TERM_CYCLES) return false;
    if (nest_steps(rows) < 4 * ROWS || nest_steps(reduction) < SHORTEST_ROW) return false;
    Reads reads = {0};
    if (!classify_reads((Algebra *)algebra, rows, reduction, &reads)) return false;
    if (instr_work_is_known(rows))
        return nest_steps(rows) * nest_steps(reduction) > CACHED_ELEMENTS;
    // The matrices of an open batch are likely small.
    const Instr *batch = outermost_nest(rows);
    return reads.reads_shared && (batch == rows || index_is_known(nest_extent(batch)));
}

// The totals of rows that lie `apart`, from `first` on. Past the end, the last row is reduced
// again.
static Value *reduce_together(Rewriter *r, const Instr *rows, const Index *first,
                              const Index *apart) {
    const Instr *reduction = block_only_nest(rows->blocks[0]);
    const Index *last = index_offset(r->b.algebra, rewrite_index(r, nest_extent(rows)), -1);
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Instr *together = rewrite_open_nest(r, reduction);
    for (int row = 0; row < ROWS; row++) {
        rewrite_forget(r, rows);
        rewrite_bind_axis(r, rows,
                          index_min(a, index_add(a, first, index_scale(a, apart, row)), last));
        rewrite_bind(r, nest_axis(reduction), nest_axis(together));
        ir_yield(b, together, rewrite_slice(r, rows, reduction->blocks[0]->yields.items[0]),
                 COMBINE_SUM);
    }
    return ir_stack(b, ir_end_nest(b, together));
}

// The rest of the rows' work, on the chunk's totals. Those are a vector, or a table in order.
static void finish_rows(Rewriter *r, const Chunks *chunks, const Instr *rows, Value *totals) {
    Builder *b = &r->b;
    Grid grid = ir_begin_grid(b, 1, &chunks->count);
    rewrite_forget(r, rows);
    rewrite_bind_axis(r, rows, index_add(b->algebra, chunks->first, grid.axes[0]));
    const Index *at[2];
    index_unflatten(b->algebra, grid.axes[0], totals->type.sizes, totals->type.rank, at);
    rewrite_bind(r, block_only_nest(rows->blocks[0])->results.items[0], ir_read(b, totals, at));
    Value *piece = ir_end_grid(b, &grid, rewrite_slice(r, rows, rows->blocks[0]->yields.items[0]),
                               COMBINE_STACK);
    ir_yield_piece(b, chunks->nest, piece, chunks->rows, chunks->total);
    rewrite_bind_all(r, rows->results, rewrite_close_nest(r, chunks->nest, rows));
}

// Each stream takes several rows in turn, since a prefetcher needs a few pages to reach full speed.
// How many changes no result.
static void jam(Rewriter *r, const Instr *rows) {
    enum { MOST_IN_TURN = 16, CHUNKS_A_THREAD = 8 };
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    int64_t threads = function_threads(r->from);
    const Index *total = rewrite_index(r, nest_extent(rows)), *one = index_const(a, 1);
    const Index *turns = index_div(a, total, index_const(a, ROWS * CHUNKS_A_THREAD * threads));
    turns = index_max(a, index_min(a, turns, index_const(a, MOST_IN_TURN)), one);
    Chunks chunks = chunks_begin(b, total, index_scale(a, turns, ROWS));
    const Index *apart = index_max(a, index_ceil_div(a, chunks.count, ROWS), one);
    Grid grid = ir_begin_grid(b, 1, &apart);
    grid.nests[0]->flag = grid.nests[0]->stays = true;
    grid.nests[0]->join_axis = 1;
    Value *totals = reduce_together(r, rows, index_add(a, chunks.first, grid.axes[0]), apart);
    finish_rows(r, &chunks, rows, ir_end_grid(b, &grid, totals, COMBINE_STACK));
}

static bool has_costly_epilogue(const void *algebra, const Instr *rows) {
    enum { LEAST_CYCLES = 20, FEWEST_TERMS = 8 };
    const Instr *reduction = reduction_of_rows(rows);
    return reduction && nest_steps(rows) >= 4 * BATCH && nest_steps(reduction) >= FEWEST_TERMS &&
           nest_steps(reduction) < SHORTEST_ROW &&
           block_cycles(rows->blocks[0]) - instr_cycles(reduction) >= LEAST_CYCLES &&
           classify_reads((Algebra *)algebra, rows, reduction, &(Reads){0});
}

static void batch(Rewriter *r, const Instr *rows) {
    Builder *b = &r->b;
    Chunks chunks =
        chunks_begin(b, rewrite_index(r, nest_extent(rows)), index_const(b->algebra, BATCH));
    Grid grid = ir_begin_grid(b, 1, &chunks.count);
    rewrite_forget(r, rows);
    rewrite_bind_axis(r, rows, index_add(b->algebra, chunks.first, grid.axes[0]));
    Value *total = rewrite_slice(r, rows, block_only_nest(rows->blocks[0])->results.items[0]);
    finish_rows(r, &chunks, rows, ir_end_grid(b, &grid, total, COMBINE_STACK));
}

Function *batch_epilogues(const Function *f) {
    return rewrite_cpu_where(f, has_costly_epilogue, batch, f->algebra);
}

Function *jam_rows(const Function *f) {
    return rewrite_cpu_where(f, reduces_long_rows, jam, f->algebra);
}

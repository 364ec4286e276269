// Reduces several rows of a large matrix side by side. Memory delivers a few streams faster than
// one, and what the rows share, such as the vector of a product, is loaded once.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"

enum { ROWS = 4, SHORTEST_ROW = 256, CACHED_ELEMENTS = 1 << 19, MOST_TERM_CYCLES = 8 };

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
        reads->reads_own_row |= down && index_estimate(down) >= SHORTEST_ROW;
    }
    return reads->reads_own_row;
}

static bool reduces_long_rows(const void *algebra, const Instr *rows) {
    if (!nest_is(rows, COMBINE_STACK) || rows->flag || rows->stays || rows->traits & ~MAY_MISBEHAVE)
        return false;
    const Instr *reduction = block_only_nest(rows->blocks[0]);
    if (!reduction || !nest_is(reduction, COMBINE_SUM) || rows->results.items[0]->type.rank != 1)
        return false;
    if (index_inside(nest_extent(reduction), rows) ||
        block_cycles(reduction->blocks[0]) > MOST_TERM_CYCLES)
        return false;
    if (nest_steps(rows) < 4 * ROWS || nest_steps(reduction) < SHORTEST_ROW) return false;
    Reads reads = {0};
    if (!classify_reads((Algebra *)algebra, rows, reduction, &reads)) return false;
    return instr_work_is_known(rows) ? nest_steps(rows) * nest_steps(reduction) > CACHED_ELEMENTS
                                     : reads.reads_shared;
}

// The totals of the chunk's rows. Past the end, the last row is reduced again.
static Value *reduce_together(Rewriter *r, const Chunks *chunks, const Instr *rows,
                              const Instr *reduction) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Instr *together = rewrite_open_nest(r, reduction);
    for (int row = 0; row < ROWS; row++) {
        rewrite_forget(r, rows);
        rewrite_bind_axis(
            r, rows,
            index_min(a, index_offset(a, chunks->first, row), index_offset(a, chunks->total, -1)));
        rewrite_bind(r, nest_axis(reduction), nest_axis(together));
        ir_yield(b, together, rewrite_slice(r, rows, reduction->blocks[0]->yields.items[0]),
                 COMBINE_SUM);
    }
    return ir_stack(b, ir_end_nest(b, together));
}

static void jam(Rewriter *r, const Instr *rows) {
    Builder *b = &r->b;
    const Instr *reduction = block_only_nest(rows->blocks[0]);
    Chunks chunks =
        chunks_begin(b, rewrite_index(r, nest_extent(rows)), index_const(b->algebra, ROWS));
    Value *totals = reduce_together(r, &chunks, rows, reduction);
    Grid grid = ir_begin_grid(b, 1, &chunks.count);
    rewrite_forget(r, rows);
    rewrite_bind_axis(r, rows, index_add(b->algebra, chunks.first, grid.axes[0]));
    rewrite_bind(r, reduction->results.items[0], ir_read(b, totals, grid.axes));
    Value *piece = ir_end_grid(b, &grid, rewrite_slice(r, rows, rows->blocks[0]->yields.items[0]),
                               COMBINE_STACK);
    ir_yield_piece(b, chunks.nest, piece, chunks.rows, chunks.total);
    rewrite_bind_all(r, rows->results, rewrite_close_nest(r, chunks.nest, rows));
}

Function *jam_rows(const Function *f) {
    return rewrite_cpu_where(f, reduces_long_rows, jam, f->algebra);
}

// A reduction down the columns of a large tensor would walk memory a cache line at a time. This
// reduces bands of a few rows first, which reads memory in order and gives threads their own bands.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"

#include <math.h>

enum {
    BAND_ROWS = 32,        // About as many streams as a prefetcher follows.
    BAND_ELEMENTS = 16384, // Narrow tensors get more rows.
    CACHED_ELEMENTS = 1 << 16,
};

typedef struct {
    Algebra *algebra;
    const Instr *columns, *reduction;
} Walk;

static bool is_long_stride(const Index *stride) {
    return !stride || fabs(index_estimate(stride)) > 1;
}

static bool reads_down_columns(const void *data, const Instr *instr) {
    const Walk *w = data;
    if (instr->kind != IR_READ) return false;
    const Index *position = access_position(w->algebra, instr);
    const Index *across = index_stride(w->algebra, position, nest_axis(w->columns));
    const Index *down = index_stride(w->algebra, position, nest_axis(w->reduction));
    return across && index_is(across, 1) && is_long_stride(down);
}

// How many rows one step of the reduction covers.
static double rows_in_step(const Instr *reduction) {
    const Instr *inner = block_only_nest(reduction->blocks[0]);
    return inner ? nest_steps(inner) * rows_in_step(inner) : 1;
}

static int64_t band_steps(const Instr *columns, const Instr *reduction) {
    double rows = fmax(BAND_ROWS, exp2(floor(log2(BAND_ELEMENTS / nest_steps(columns)))));
    return (int64_t)fmax(rows / rows_in_step(reduction), 1);
}

static bool reuses_columns(Compiler *c, const Instr *columns) {
    Contraction found;
    for (const Block *block = columns->parent; block->owner; block = block->parent)
        if (contraction_match(c, block->owner, &found)) return true;
    return false;
}

static bool is_column_reduction(const void *algebra, const Instr *columns) {
    if (!nest_is(columns, COMBINE_STACK) || columns->traits & ~MAY_MISBEHAVE) return false;
    const Instr *reduction = block_only_nest(columns->blocks[0]);
    if (!reduction || !reduction->results.count || !nest_all(reduction, combine_reduces))
        return false;
    if (index_inside(nest_extent(reduction), columns)) return false;
    double rows = nest_steps(reduction) * rows_in_step(reduction);
    if (rows * nest_steps(columns) <= CACHED_ELEMENTS) return false;
    if (nest_steps(reduction) < 2 * (double)band_steps(columns, reduction)) return false;
    Walk walk = {(Algebra *)algebra, columns, reduction};
    return instr_any(reduction, reads_down_columns, &walk) &&
           !reuses_columns(walk.algebra->c, columns);
}

static ValueList reduce_bands(Rewriter *r, const Instr *columns, const Instr *reduction) {
    Builder *b = &r->b;
    const Index *rows = index_const(b->algebra, band_steps(columns, reduction));
    Chunks bands = chunks_begin(b, rewrite_index(r, nest_extent(reduction)), rows);
    Instr *across = rewrite_open_nest(r, columns);
    VEC_EACH (instr, columns->blocks[0]->instrs) {
        if (instr == reduction) break;
        rewrite_instr(r, instr);
    }
    ValueList partials = chunks_reduce(r, &bands, reduction);
    VEC_EACH (partial, partials) ir_yield(b, across, partial, COMBINE_STACK);
    partials = ir_end_nest_here(b, across);
    VEC_EACH (row, partials) ir_yield(b, bands.nest, row, COMBINE_STACK);
    return ir_end_nest(b, bands.nest);
}

static void split(Rewriter *r, const Instr *columns) {
    const Block *body = columns->blocks[0];
    const Instr *reduction = block_only_nest(body);
    ValueList partials = reduce_bands(r, columns, reduction);
    Instr *across = rewrite_open_nest(r, columns);
    VEC_EACH (instr, body->instrs) {
        if (instr == reduction)
            chunks_finish(r, reduction, partials, index_var(r->b.algebra, nest_axis(across)));
        else
            rewrite_instr(r, instr);
    }
    rewrite_yield(r, across, columns, 0, rewrite_value(r, body->yields.items[0]));
    rewrite_bind_all(r, columns->results, rewrite_close_nest(r, across, columns));
}

// The partial results of a known shape may be worth splitting again.
Function *split_columns(const Function *f) {
    bool is_known = true;
    VEC_EACH (instr, f->body->instrs) is_known &= instr_work_is_known(instr);
    const Function *once = rewrite_where(f, is_column_reduction, split, f->algebra);
    return once == f || !is_known ? (Function *)once
                                  : rewrite_where(once, is_column_reduction, split, f->algebra);
}

// A map over short rows would be one long loop, but for what it reads that is the same in every
// row, such as a scale for each channel. This repeats that for a chunk of rows, which then
// collapse.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/rows/needs.h"

enum { LONGEST_ROW = 100, LANES = 16, CHUNK_ELEMENTS = 1024, MOST_REPEATED = 4, FEWEST_CHUNKS = 4 };

typedef enum { READ_UNEVEN, READ_EVEN, READ_REPEATED } ReadKind;

static ReadKind kind_of_read(Algebra *a, const Instr *const nests[2], const Instr *read) {
    const Index *position = access_position(a, read);
    if (index_uses_results(position, nests[0])) return READ_UNEVEN;
    const Index *joint = joint_stride(a, position, nests, 2);
    if (joint && index_is(joint, 1)) return READ_EVEN;
    const Index *down = index_stride(a, position, nest_axis(nests[0]));
    return down && index_is(down, 0) ? READ_REPEATED : READ_UNEVEN;
}

static bool is_plain_arithmetic(const Instr *instr, const Instr *const nests[2]) {
    if (instr->kind != IR_OP && instr->kind != IR_CAST) return false;
    VEC_EACH (operand, instr->operands)
        if (operand == nest_axis(nests[0]) || operand == nest_axis(nests[1]) ||
            value_def(operand, IR_INDEX) || value_def(operand, IR_NONNEG))
            return false;
    return true;
}

static bool is_map_of_short_rows(const Instr *rows, const Instr *row) {
    if (!row || rows->flag || rows->join_axis || row->join_axis || rows->traits & ~MAY_MISBEHAVE ||
        rows->blocks[0]->instrs.count != 1 || !nest_all(rows, combine_stacks) ||
        !nest_all(row, combine_stacks) || rows->stays || row->stays ||
        index_inside(nest_extent(row), rows))
        return false;
    const Index *length = nest_extent(row);
    return !index_is_const(length) || (length->constant > 1 && length->constant % LANES);
}

bool repeat_rows_needs(Algebra *a, const Instr *rows, IndexList *needs) {
    if (rows->kind != IR_NEST || !is_map_of_short_rows(rows, nest_inner(rows))) return false;
    const Instr *nests[] = {rows, nest_inner(rows)};
    int counts[READ_REPEATED + 1] = {0};
    VEC_EACH (instr, nests[1]->blocks[0]->instrs) {
        if (instr->kind == IR_READ)
            counts[kind_of_read(a, nests, instr)]++;
        else if (!is_plain_arithmetic(instr, nests))
            return false;
    }
    VEC_PUSH(a->c, *needs, index_sub(a, index_const(a, LONGEST_ROW), nest_extent(nests[1])));
    VEC_PUSH(a->c, *needs, index_offset(a, nest_extent(rows), -LANES * FEWEST_CHUNKS));
    return !counts[READ_UNEVEN] && counts[READ_EVEN] && counts[READ_REPEATED] &&
           counts[READ_REPEATED] <= MOST_REPEATED;
}

static bool repeats_in_rows(const void *algebra, const Instr *rows) {
    return needs_hold((Algebra *)algebra, rows, repeat_rows_needs);
}

static const Index *rows_in_chunk(Rewriter *r, const Instr *rows) {
    Algebra *a = r->b.algebra;
    const Index *one = index_const(a, 1), *total = rewrite_index(r, nest_extent(rows));
    const Index *length = index_max(a, rewrite_index(r, nest_extent(nest_inner(rows))), one);
    const Index *vectors = index_div(a, index_const(a, CHUNK_ELEMENTS / LANES), length);
    if (!index_inside(nest_extent(rows), outermost_nest(rows)))
        vectors = index_min(a, vectors, index_div(a, total, index_const(a, LANES * FEWEST_CHUNKS)));
    return index_scale(a, index_max(a, vectors, one), LANES);
}

static Value *repeat_read(Rewriter *r, const Instr *rows, const Instr *read, const Index *count) {
    const Index *sizes[] = {count, rewrite_index(r, nest_extent(nest_inner(rows)))};
    Grid grid = ir_begin_grid(&r->b, 2, sizes);
    grid.nests[0]->flag = true;
    rewrite_forget(r, rows);
    rewrite_bind_axis(r, rows, index_const(r->b.algebra, 0));
    rewrite_bind_axis(r, nest_inner(rows), grid.axes[1]);
    Value *element =
        rewrite_slice_out_of(r, rows, read->results.items[0], rewrite_index(r, nest_extent(rows)));
    return ir_end_grid(&r->b, &grid, element, COMBINE_STACK);
}

static void repeat(Rewriter *r, const Instr *rows) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *row = nest_inner(rows), *nests[] = {rows, row};
    const Block *body = row->blocks[0];
    const Index *count = rows_in_chunk(r, rows);
    Value **tables = NEW_ARRAY(b->c, Value *, body->instrs.count);
    VEC_EACH (instr, body->instrs)
        if (instr->kind == IR_READ && kind_of_read(a, nests, instr) == READ_REPEATED)
            tables[instr_at] = repeat_read(r, rows, instr, count);

    Chunks chunks = chunks_begin(b, rewrite_index(r, nest_extent(rows)), count);
    const Index *sizes[] = {chunks.count, rewrite_index(r, nest_extent(row))};
    Grid grid = ir_begin_grid(b, 2, sizes);
    rewrite_forget(r, rows);
    rewrite_bind_axis(r, rows, index_add(a, chunks.first, grid.axes[0]));
    rewrite_bind_axis(r, row, grid.axes[1]);
    VEC_EACH (instr, body->instrs)
        if (tables[instr_at])
            rewrite_bind(r, instr->results.items[0], ir_read(b, tables[instr_at], grid.axes));
    ValueList parts = {0};
    VEC_EACH (yield, body->yields) VEC_PUSH(b->c, parts, rewrite_slice(r, rows, yield));
    for (int axis = 1; axis >= 0; axis--) {
        VEC_EACH (part, parts) ir_yield(b, grid.nests[axis], part, COMBINE_STACK);
        parts = ir_end_nest_here(b, grid.nests[axis]);
    }
    VEC_EACH (yield, rows->blocks[0]->yields)
        ir_yield_piece(b, chunks.nest, parts.items[result_position(yield)], chunks.rows,
                       chunks.total);
    rewrite_bind_all(r, rows->results, rewrite_close_nest(r, chunks.nest, rows));
}

Function *repeat_rows(const Function *f) {
    return rewrite_cpu_where(f, repeats_in_rows, repeat, f->algebra);
}

// In a loop over columns, such as `y[:, t] = f(y[:, t - 1], x[:, t])`, each row often keeps to
// itself. The whole loop then runs for a chunk of rows at a time, so that the copies which
// `lay out loops` makes stay in one thread's cache.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/loops/lay_out_loops.h"

#include <math.h>

enum { FEWEST_ROWS = 32, CHUNK_ELEMENTS = 1 << 16 };

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    const Index *rows;
    ValueList turned;
    Chunks chunk; // While it is being built.
    Map pieces;   // For a turned tensor from outside, the chunk's rows of it.
} Cut;

// Whether a chunk has only its own rows of the tensor.
static bool is_cut(const Cut *cut, const Value *tensor) {
    VEC_EACH (other, cut->turned)
        if (other == tensor) return true;
    const Instr *owner = tensor->block->owner;
    return instr_contains(cut->loop, tensor->block) && !outermost_nest(owner);
}

static bool is_cut_access(const Cut *cut, const Instr *instr) {
    return (instr->kind == IR_READ || instr->kind == IR_WRITE) &&
           is_cut(cut, instr->operands.items[0]);
}

static bool mixes_rows(const void *data, const Instr *instr) {
    const Cut *cut = data;
    const Instr *rows = outermost_nest(instr);
    if (is_cut_access(cut, instr))
        return !rows || index_as_var(instr->indices.items[0]) != nest_axis(rows);
    if (instr == cut->loop || (instr->kind == IR_UPDATE && !rows))
        return instr != cut->loop && !instr_contains(cut->loop, instr->operands.items[0]->block);
    if (!rows) return !instr_is_light(instr);
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (yield->type.rank && is_cut(cut, yield)) return true;
    VEC_EACH (operand, instr->operands)
        if (operand->type.rank && is_cut(cut, operand)) return true;
    return instr == rows &&
           (nest_extent(rows) != cut->rows || !nest_all(rows, combine_stacks) || rows->join_axis);
}

static int64_t chunk_rows(const Cut *cut) {
    double elements = 0;
    VEC_EACH (tensor, cut->turned) elements += type_elements(tensor->type);
    double fitting = CHUNK_ELEMENTS * index_estimate(cut->rows) / elements;
    return FEWEST_ROWS * (int64_t)fmax(fitting / FEWEST_ROWS, 1);
}

static bool find_cut(Algebra *a, const Instr *loop, Cut *cut) {
    *cut = (Cut){.algebra = a, .loop = loop};
    if (!loop_runs_to_limit(loop) || outermost_nest(loop) || loop->traits & ~MAY_MISBEHAVE)
        return false;
    cut->turned = loop_tensors_to_turn(a, loop);
    if (!cut->turned.count) return false;
    cut->rows = cut->turned.items[0]->type.sizes[0];
    VEC_EACH (tensor, cut->turned)
        if (tensor->type.sizes[0] != cut->rows) return false;
    VEC_EACH (result, loop->results) {
        const Value *next = loop->blocks[0]->yields.items[result_at + 1];
        if (!result->type.rank || result->type.sizes[0] != cut->rows || value_on_gpu(result) ||
            !instr_contains(loop, next->block))
            return false;
    }
    return index_estimate(cut->rows) >= 2 * (double)chunk_rows(cut) &&
           !instr_any(loop, mixes_rows, cut);
}

static bool keeps_rows_apart(const void *algebra, const Instr *loop) {
    return find_cut((Algebra *)algebra, loop, &(Cut){0});
}

// A view of the chunk's rows.
static Value *own_rows(Builder *b, const Chunks *chunk, Value *tensor) {
    const Index *sizes[MAX_RANK] = {chunk->count}, *at[MAX_RANK];
    for (int axis = 1; axis < tensor->type.rank; axis++) sizes[axis] = tensor->type.sizes[axis];
    Grid grid = ir_begin_grid(b, tensor->type.rank, sizes);
    for (int axis = 0; axis < grid.rank; axis++) at[axis] = grid.axes[axis];
    at[0] = index_add(b->algebra, at[0], chunk->first);
    return ir_end_grid(b, &grid, ir_read(b, tensor, at), COMBINE_STACK);
}

static bool copy_for_chunk(Rewriter *r, const Instr *instr) {
    const Cut *cut = r->pass;
    if (instr->kind == IR_NEST && outermost_nest(instr) == instr) {
        rewrite_bind_all(r, instr->results, chunks_reduce(r, &cut->chunk, instr));
        return true;
    }
    if (!is_cut_access(cut, instr)) return false;
    const Value *old = instr->operands.items[0];
    Value *tensor = map_get(&cut->pieces, old) ? map_get(&cut->pieces, old) : rewrite_value(r, old);
    IndexList at = rewrite_indices(r, instr->indices);
    at.items[0] = index_sub(r->b.algebra, at.items[0], cut->chunk.first);
    rewrite_access(r, instr, tensor, at.items);
    return true;
}

static void cut_loop(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    const Block *body = old->blocks[0];
    Cut cut;
    find_cut(b->algebra, old, &cut);
    cut.chunk =
        chunks_begin(b, rewrite_index(r, cut.rows), index_const(b->algebra, chunk_rows(&cut)));
    VEC_EACH (tensor, cut.turned)
        if (tensor->block != body)
            map_put(b->c, &cut.pieces, tensor, own_rows(b, &cut.chunk, rewrite_value(r, tensor)));
    ValueList firsts = rewrite_values(r, old->operands);
    VEC_EACH (first, firsts) firsts.items[first_at] = own_rows(b, &cut.chunk, first);
    Instr *loop = ir_begin_loop(b, rewrite_index(r, nest_extent(old)));
    ir_carry_all(b, loop, firsts);
    rewrite_bind_all(r, body->params, loop->blocks[0]->params);
    rewrite_block_with(r, body, copy_for_chunk, &cut);
    ValueList lasts =
        ir_end_loop(b, loop, ir_bool(b, true), rewrite_values(r, values_after_first(body->yields)));
    VEC_EACH (last, lasts) ir_yield_piece(b, cut.chunk.nest, last, cut.chunk.rows, cut.chunk.total);
    rewrite_bind_all(r, old->results, ir_end_nest(b, cut.chunk.nest));
}

Function *cut_loops(const Function *f) {
    return rewrite_cpu_where(f, keeps_rows_apart, cut_loop, f->algebra);
}

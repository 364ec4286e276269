#include "transform/chunks.h"

#include "ir/nest.h"

Chunks chunks_begin(Builder *b, const Index *total, const Index *rows) {
    Algebra *a = b->algebra;
    const Index *count = index_div_up(a, total, rows);
    Chunks chunks = {.nest = ir_begin_nest(b, count, "chunk"), .rows = rows, .total = total};
    chunks.nest->flag = true;
    chunks.first = index_mul(a, index_var(a, nest_axis(chunks.nest)), rows);
    // The algebra might prefer what is left, and a tile's strides would then not be seen to agree.
    chunks.count = index_is(rows, 1) ? rows : index_min(a, index_sub(a, total, chunks.first), rows);
    return chunks;
}

ValueList chunks_reduce(Rewriter *r, const Chunks *chunks, const Instr *old) {
    Builder *b = &r->b;
    if (index_is(chunks->count, 1) && nest_all(old, combine_folds)) {
        rewrite_bind_axis(r, old, chunks->first);
        rewrite_block(r, old->blocks[0]);
        return rewrite_values(r, old->blocks[0]->yields);
    }
    Instr *nest = ir_begin_nest(b, chunks->count, nest_axis(old)->name);
    if (chunks->lies_last) nest->join_axis = MAX_RANK;
    const Index *along = index_var(b->algebra, nest_axis(nest));
    if (chunks->stride) along = index_mul(b->algebra, along, chunks->stride);
    rewrite_bind_axis(r, old, index_add(b->algebra, chunks->first, along));
    rewrite_block(r, old->blocks[0]);
    ValueList terms = rewrite_values(r, old->blocks[0]->yields);
    for (int i = 0; i < terms.count; i++) ir_yield(b, nest, terms.items[i], old->combines.items[i]);
    for (int i = 0; i < terms.count; i++) {
        Combine how = old->combines.items[i];
        if (combine_locates(how))
            ir_yield(b, nest, terms.items[i], how == COMBINE_ARGMIN ? COMBINE_MIN : COMBINE_MAX);
    }
    nest->stays = true;
    ValueList partials = ir_end_nest_here(b, nest);
    for (int i = 0; i < terms.count; i++)
        if (combine_locates(old->combines.items[i]))
            partials.items[i] = ir_binary(b, OP_ADD, partials.items[i], ir_index(b, chunks->first));
    return partials;
}

void chunks_yield(Builder *b, const Chunks *chunks, const Instr *old, ValueList partials) {
    for (int i = 0; i < partials.count; i++) {
        if (i < old->combines.count && combine_collects(old->combines.items[i]))
            ir_yield_piece(b, chunks->nest, partials.items[i], chunks->rows, chunks->total);
        else
            ir_yield(b, chunks->nest, partials.items[i], COMBINE_STACK);
    }
}

// The position that the winning chunk found. With no chunks at all, that is 0.
static Value *winning_position(Builder *b, Value *positions, Value *winner, const Index **at,
                               int axis) {
    const Index *last = index_offset(b->algebra, positions->type.sizes[axis], -1);
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, last));
    at[axis] = ir_as_index(b->algebra, winner);
    Value *found = ir_read(b, positions, at);
    return ir_end_if(b, branch, VALUES(b->c, found), VALUES(b->c, ir_int(b, DT_I64, 0))).items[0];
}

void chunks_finish(Rewriter *r, const Instr *old, ValueList partials, const Grid *columns) {
    const Index *at[MAX_RANK + 1] = {0};
    for (int axis = 0; axis < columns->rank; axis++) at[axis + 1] = columns->axes[axis];
    chunks_finish_along(r, old, partials, at, 0);
}

void chunks_finish_along(Rewriter *r, const Instr *old, ValueList partials, const Index **at,
                         int axis) {
    Builder *b = &r->b;
    int first = 0, extreme = old->combines.count, next = 0;
    while (!combine_reduces(old->combines.items[first])) first++;
    rewrite_locate(r, old);
    Instr *nest = ir_begin_nest(b, partials.items[first]->type.sizes[axis], "chunk");
    at[axis] = index_var(b->algebra, nest_axis(nest));
    for (int i = first; i < old->combines.count; i++) {
        Combine how = old->combines.items[i];
        if (combine_reduces(how))
            ir_yield(b, nest, ir_read(b, partials.items[combine_locates(how) ? extreme++ : i], at),
                     how);
    }
    ValueList totals = ir_end_nest(b, nest);
    for (int i = first; i < old->combines.count; i++) {
        if (!combine_reduces(old->combines.items[i])) continue;
        Value *total = totals.items[next++];
        if (combine_locates(old->combines.items[i]))
            total = winning_position(b, partials.items[i], total, at, axis);
        rewrite_bind(r, old->results.items[i], total);
    }
}

ValueList chunks_end_with(Rewriter *r, const Chunks *chunks, InstrList nests) {
    Builder *b = &r->b;
    int *firsts = NEW_ARRAY(b->c, int, nests.count);
    VEC_EACH (nest, nests) {
        firsts[nest_at] = chunks->nest->combines.count;
        rewrite_locate(r, nest);
        ValueList partials = chunks_reduce(r, chunks, nest);
        rewrite_bind_all(r, nest->results, partials);
        chunks_yield(b, chunks, nest, partials);
    }
    ValueList results = ir_end_nest(b, chunks->nest);
    VEC_EACH (nest, nests) {
        ValueList own = {results.items + firsts[nest_at], results.count - firsts[nest_at], 0};
        rewrite_bind_all(r, nest->results, own);
        if (!nest_all(nest, combine_collects)) chunks_finish(r, nest, own, &(Grid){0});
    }
    return results;
}

// The reader's own nest runs over the same chunk, so its axis is the row. A lone row may have none.
static const Index *own_row(Builder *b, const Value *piece) {
    if (index_is(piece->type.sizes[0], 1)) return index_const(b->algebra, 0);
    const Block *block = b->block;
    while (block->parent != piece->block) block = block->parent;
    return index_var(b->algebra, nest_axis(block->owner));
}

Value *chunks_read(Rewriter *r, const Instr *read) {
    Value *piece = rewrite_value(r, read->operands.items[0]);
    IndexList at = rewrite_indices(r, read->indices);
    at.items[0] = own_row(&r->b, piece);
    return ir_read(&r->b, piece, at.items);
}

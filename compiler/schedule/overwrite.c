// A map may write its result over a tensor that it is the last to read, if it reads each element
// before it writes that place. An optimiser's step then needs no memory of its own, and moves less.
#include "schedule/lower.h"

#include "ir/nest.h"

typedef struct {
    Algebra *algebra;
    const Value *tensor;
    const Index *axes[MAX_RANK];
    int count;          // Of the leading subscripts that must be those.
    const Index *first; // Where the next axis starts, in a chunk; otherwise NULL.
    const Index *rows;  // Of that chunk.
} Reader;

static bool uses_other_rows(const void *data, const Instr *instr) {
    const Reader *reader = data;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (yield == reader->tensor) return true;
    bool is_operand = false;
    VEC_EACH (operand, instr->operands) is_operand |= operand == reader->tensor;
    if (!is_operand) return false;
    if (instr->kind != IR_READ) return true;
    for (int axis = 0; axis < reader->count; axis++)
        if (instr->indices.items[axis] != reader->axes[axis]) return true;
    return false;
}

static bool uses_at_all(const void *tensor, const Instr *instr) {
    VEC_EACH (operand, instr->operands)
        if (operand == tensor) return true;
    return false;
}

static bool is_used_after(const Instr *earlier, const Value *tensor) {
    bool is_after = false;
    VEC_EACH (instr, earlier->parent->instrs) {
        if (is_after && instr_any(instr, uses_at_all, tensor)) return true;
        is_after |= instr == earlier;
    }
    return false;
}

static bool is_one_threads_work(const Block *step) {
    VEC_EACH (instr, step->instrs)
        if (!instr_is_light(instr)) return false;
    return true;
}

static bool reads_first(Reader *reader, const Value *result, bool is_on_gpu);

static bool reads_other_chunks(const void *data, const Instr *instr) {
    const Reader *reader = data;
    Algebra *a = reader->algebra;
    if (!uses_at_all(reader->tensor, instr)) return false;
    const Index *row = index_sub(a, instr->indices.items[reader->count], reader->first);
    return !index_nonnegative(a, row) ||
           !index_nonnegative(a, index_offset(a, index_sub(a, reader->rows, row), -1));
}

// A chunk is nothing but a map, or else it is done with its rows before it makes their part.
static bool chunks_read_first(Reader *reader, const Instr *chunks, const Value *part) {
    const Block *body = chunks->blocks[0];
    Algebra *a = reader->algebra;
    if (reader->first || part->block != body || instr_any(chunks, uses_other_rows, reader))
        return false;
    reader->rows = chunks->indices.items[1];
    reader->first = index_mul(a, index_var(a, nest_axis(chunks)), reader->rows);
    if (body->instrs.count == 1) return reads_first(reader, part, false);
    return value_def(part, IR_NEST) && !reshaped_tensor(a, part->def) &&
           !instr_any(part->def, uses_at_all, reader->tensor) &&
           !is_used_after(part->def, reader->tensor) &&
           !instr_any(chunks, reads_other_chunks, reader);
}

// A step stores a scalar at its end, and a row as the inner nest makes it. On a GPU other threads
// may still be reading the row by then.
static bool reads_first(Reader *reader, const Value *result, bool is_on_gpu) {
    const Instr *nest = value_def(result, IR_NEST);
    int position = nest ? result_position(result) : 0;
    if (!nest || nest->join_axis) return false;
    const Value *part = nest->blocks[0]->yields.items[position];
    Combine how = nest->combines.items[position];
    if (how == COMBINE_CONCAT && !is_on_gpu) return chunks_read_first(reader, nest, part);
    if (how != COMBINE_STACK) return false;
    const Index *axis = index_var(reader->algebra, nest_axis(nest));
    reader->axes[reader->count++] =
        reader->first ? index_add(reader->algebra, reader->first, axis) : axis;
    reader->first = NULL;
    if (instr_any(nest, uses_other_rows, reader)) return false;
    if (!part->type.rank) return !is_on_gpu || is_one_threads_work(nest->blocks[0]);
    // A row that is only reshaped is stored as soon as its source is made.
    if (value_def(part, IR_NEST) && reshaped_tensor(reader->algebra, part->def)) return false;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (is_on_gpu && instr != part->def && instr_any(instr, uses_at_all, reader->tensor))
            return false;
    return part->block == nest->blocks[0] && part->def &&
           !is_used_after(part->def, reader->tensor) && reads_first(reader, part, is_on_gpu);
}

static bool is_alike(const Value *x, const Value *y) {
    if (x->type.dtype != y->type.dtype || x->type.rank != y->type.rank) return false;
    for (int axis = 0; axis < x->type.rank; axis++)
        if (x->type.sizes[axis] != y->type.sizes[axis]) return false;
    return placements_equal(x->placement, y->placement);
}

// The `inout` parameter whose last value the tensor is, or NULL.
static const Value *home_of(const Function *f, const Value *tensor) {
    const Instr *owner = tensor->block->owner;
    if (owner && owner->kind == IR_IF)
        VEC_EACH (yield, tensor->block->yields)
            if (yield == tensor) return home_of(f, owner->results.items[yield_at]);
    for (int i = 0; i < f->last_values.count; i++)
        if (f->body->yields.items[f->last_values.items[i]] == tensor) return f->writable.items[i];
    return NULL;
}

// The host's memory is for its own last value. A transfer may only have borrowed an argument.
static bool suits(const Lowering *l, const Value *result, const Value *old) {
    if (value_def(old, IR_TRANSFER)) return false;
    if (old->block == l->function->body && !old->def) return old == home_of(l->function, result);
    return !map_get(&l->offered, result) || !value_on_gpu(result);
}

// What the host offers is better than any other memory. The old tensor is then freed after all.
static Step *offered_or_else(Lowering *l, Scope *scope, const Value *result, Step *old) {
    Emitter *e = l->e;
    Step *offered = map_get(&l->offered, result);
    if (!offered) return old;
    Step *address = emit_var_from(e, old, 1), *spare = emit_var_from(e, offered, 1);
    Region is_offered = emit_if(e, emit_with(e, OP_NE, emit_cast(e, offered, DT_I64), 0));
    emit_set(e, address, offered);
    emit_set(e, spare, old);
    emit_end(e, is_offered);
    VEC_PUSH(l->c, scope->spare, emit_get(e, spare));
    return emit_get(e, address);
}

bool scope_overwrite(Lowering *l, Scope *scope, const Value *result) {
    if (l->gpu || l->lanes.plan || !scope->owned.count) return false;
    ValueList used = instr_free_values(l->c, result->def);
    VEC_EACH (old, used) {
        if (!is_alike(old, result) || !suits(l, result, old)) continue;
        Reader reader = {.algebra = l->algebra, .tensor = old};
        if (!reads_first(&reader, result, value_on_gpu(result)) || !scope_give_up(l, scope, old))
            continue;
        scope_adopt(l, scope, result, offered_or_else(l, scope, result, place_of(l, old)->address));
        map_put(l->c, &l->overwriters, result->def, result->def);
        return true;
    }
    return false;
}

bool nest_overwrites(const Lowering *l, const Instr *nest) {
    while (nest && !map_get(&l->overwriters, nest)) nest = nest->parent->owner;
    return nest;
}

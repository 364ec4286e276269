#include "transform/own_slices.h"

#include "ir/nest.h"

#include <stdlib.h>

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    Map *versions;
} Finder;

static OwnSlice *slice_of(const Finder *f, const Value *value) {
    return map_get(f->versions, value);
}

static void inherit(const Finder *f, const Value *heir, const Value *value) {
    map_put(f->algebra->c, f->versions, heir, slice_of(f, value));
}

static bool follow_block(const Finder *f, const Block *block);

static bool follow_loop(const Finder *f, const Instr *loop) {
    const Block *body = loop->blocks[0];
    VEC_EACH (first, loop->operands) {
        inherit(f, body->params.items[first_at + 1], first);
        inherit(f, loop->results.items[first_at], first);
    }
    if (!follow_block(f, body) || slice_of(f, body->yields.items[0])) return false;
    VEC_EACH (first, loop->operands)
        if (slice_of(f, body->yields.items[first_at + 1]) != slice_of(f, first)) return false;
    return true;
}

static bool follow_branch(const Finder *f, const Instr *branch) {
    if (!follow_block(f, branch->blocks[0]) || !follow_block(f, branch->blocks[1])) return false;
    VEC_EACH (yield, branch->blocks[0]->yields) {
        if (slice_of(f, branch->blocks[1]->yields.items[yield_at]) != slice_of(f, yield))
            return false;
        inherit(f, branch->results.items[yield_at], yield);
    }
    return true;
}

static bool has_version(const Finder *f, ValueList values) {
    VEC_EACH (value, values)
        if (slice_of(f, value)) return true;
    return false;
}

// Floats would round otherwise if they were added in another order.
static Combine exact_total(const Instr *op) {
    DType t = op->results.items[0]->type.dtype;
    if (dtype_is_half(t) || t == DT_BOOL) return COMBINE_STACK;
    if (op->op == OP_MIN || op->op == OP_MAX) return op->op == OP_MIN ? COMBINE_MIN : COMBINE_MAX;
    return op->op == OP_ADD && dtype_is_integer(t) ? COMBINE_SUM : COMBINE_STACK;
}

// A total may only take in another term, or be chosen.
static bool follow_operation(const Finder *f, const Instr *op) {
    if (!has_version(f, op->operands)) return true;
    Value *const *last = &VEC_LAST(op->operands);
    const Value *total = slice_of(f, last[0]) ? last[0] : op->operands.items[0];
    inherit(f, op->results.items[0], total);
    if (op->op == OP_SELECT)
        return !slice_of(f, op->operands.items[0]) && slice_of(f, last[0]) == slice_of(f, last[-1]);
    OwnSlice *slice = slice_of(f, total);
    Combine how = exact_total(op);
    if (how == COMBINE_STACK || (slice->total != COMBINE_STACK && slice->total != how))
        return false;
    slice->total = how;
    return !slice_of(f, last[0]) || !slice_of(f, last[-1]);
}

static bool is_in_index(const Finder *f, const Instr *instr) {
    VEC_EACH (index, instr->indices)
        for (int i = 0; i < index->value_count; i++)
            if (slice_of(f, index->values[i])) return true;
    return false;
}

// Lists the accesses. False if a version is used as a whole.
static bool follow(const Finder *f, Instr *instr) {
    OwnSlice *slice = instr->operands.count ? slice_of(f, instr->operands.items[0]) : NULL;
    if (is_in_index(f, instr)) return false;
    switch (instr->kind) {
    case IR_OP: return follow_operation(f, instr);
    case IR_READ:
        if (slice) VEC_PUSH(f->algebra->c, slice->reads, instr);
        return true;
    case IR_WRITE:
        if (slice) VEC_PUSH(f->algebra->c, slice->writes, instr);
        return !slice_of(f, instr->operands.items[1]);
    case IR_UPDATE:
        inherit(f, instr->blocks[0]->params.items[0], instr->operands.items[0]);
        inherit(f, instr->results.items[0], instr->operands.items[0]);
        return follow_block(f, instr->blocks[0]);
    case IR_IF: return !slice && follow_branch(f, instr);
    case IR_LOOP: return follow_loop(f, instr);
    case IR_NEST:
        return follow_block(f, instr->blocks[0]) && !has_version(f, instr->blocks[0]->yields);
    default: return !has_version(f, instr->operands);
    }
}

static bool follow_block(const Finder *f, const Block *block) {
    VEC_EACH (instr, block->instrs)
        if (!follow(f, instr)) return false;
    return true;
}

static bool is_positive(const Finder *f, const Index *x, const Block *where) {
    return index_nonnegative_given(f->algebra, index_offset(f->algebra, x, -1), where->facts);
}

static const Index *at_first_step(const Finder *f, const Index *x) {
    return index_substitute(f->algebra, x, nest_axis(f->loop), index_const(f->algebra, 0));
}

// How the subscript that all the writes share moves from step to step, or NULL. The slice is read
// before the step has checked anything, so that must be in range.
static const Index *shared_stride(const Finder *f, const OwnSlice *slice, int axis) {
    Algebra *a = f->algebra;
    const Instr *first = slice->writes.items[0];
    const Index *x = first->indices.items[axis], *stride = index_stride(a, x, nest_axis(f->loop));
    VEC_EACH (write, slice->writes)
        if (write->indices.items[axis] != x) return NULL;
    if (!stride || !index_is_const(stride) || index_inside(at_first_step(f, x), f->loop))
        return NULL;
    const Index *room = index_sub(a, first->operands.items[0]->type.sizes[axis], x);
    const Block *body = f->loop->blocks[0];
    return is_positive(f, index_offset(a, x, 1), body) && is_positive(f, room, body) ? stride
                                                                                     : NULL;
}

// A slice is copied whole, so the step had better write nearly all of it, or have much else to do.
static bool writes_along(const Finder *f, const Instr *write, int axis) {
    enum { COPYING_CYCLES = 16 };
    Algebra *a = f->algebra;
    const Index *size = write->operands.items[0]->type.sizes[axis];
    for (const Block *block = write->parent; block->owner != f->loop; block = block->parent) {
        const Instr *owner = block->owner;
        if (!owner->indices.count || !index_mentions(write->indices.items[axis], nest_axis(owner)))
            continue;
        const Index *steps = nest_extent(owner);
        if (index_is_const(index_sub(a, size, steps)) &&
            2 * index_estimate(steps) >= index_estimate(size))
            return true;
        return index_is_known(size) && index_is_known(steps) &&
               instr_cycles(owner) >= COPYING_CYCLES * index_estimate(size);
    }
    return false;
}

// An element can only be carried as a scalar if its updates simply set it.
static bool sets_plainly(const OwnSlice *slice) {
    VEC_EACH (write, slice->writes)
        if (write->flag || write->parent != write->operands.items[0]->block) return false;
    return true;
}

static bool find_place(const Finder *f, OwnSlice *slice) {
    if (!slice->writes.count) return false;
    const Instr *write = slice->writes.items[0];
    bool is_element = true;
    for (int axis = 0; axis < write->indices.count; axis++) {
        const Index *stride = shared_stride(f, slice, axis);
        if (!stride && !writes_along(f, write, axis)) return false;
        is_element &= stride != NULL;
        if (stride) slice->at[axis] = write->indices.items[axis];
        if (!stride || !stride->constant || slice->stride) continue;
        slice->axis = axis;
        slice->stride = stride->constant;
    }
    return slice->stride && (!is_element || sets_plainly(slice));
}

bool own_slice_holds(const OwnSlice *slice, const Instr *access) {
    VEC_EACH (subscript, access->indices)
        if (slice->at[subscript_at] && subscript != slice->at[subscript_at]) return false;
    return true;
}

static bool reads_elsewhere(const Finder *f, const OwnSlice *slice, const Instr *read, int axis) {
    Algebra *a = f->algebra;
    const Index *own = slice->at[axis], *x = read->indices.items[axis];
    return own && !index_mentions(own, nest_axis(f->loop)) &&
           (is_positive(f, index_sub(a, own, x), read->parent) ||
            is_positive(f, index_sub(a, x, own), read->parent));
}

// Whether no step has written the element by then.
static bool reads_untouched(const Finder *f, const OwnSlice *slice, const Instr *read) {
    Algebra *a = f->algebra;
    for (int axis = 0; axis < read->indices.count; axis++)
        if (reads_elsewhere(f, slice, read, axis)) return true;
    const Index *own = slice->at[slice->axis], *x = read->indices.items[slice->axis];
    int64_t direction = slice->stride > 0 ? 1 : -1;
    const Index *ahead = index_scale(a, index_sub(a, x, own), direction);
    if (index_is(ahead, 0))
        return read->operands.items[0]->block == f->loop->blocks[0] &&
               !read->operands.items[0]->def;
    if (index_is_const(ahead) && ahead->constant % llabs(slice->stride)) return true;
    const Index *before = index_scale(a, index_sub(a, at_first_step(f, own), x), direction);
    return is_positive(f, ahead, read->parent) || is_positive(f, before, read->parent);
}

bool own_slices_find(Algebra *a, const Instr *loop, OwnSlices *found) {
    const Block *body = loop->blocks[0];
    *found = (OwnSlices){.slices = NEW_ARRAY(a->c, OwnSlice, loop->results.count)};
    Finder f = {a, loop, &found->versions};
    for (int i = 0; i < loop->results.count; i++) {
        if (loop->results.items[i]->low || loop_resizes(loop, i)) return false;
        map_put(a->c, f.versions, body->params.items[i + 1], &found->slices[i]);
    }
    if (!follow_block(&f, body)) return false;
    for (int i = 0; i < loop->results.count; i++) {
        OwnSlice *slice = &found->slices[i];
        if (slice_of(&f, body->yields.items[i + 1]) != slice) return false;
        if (loop->results.items[i]->type.rank ? !find_place(&f, slice)
                                              : slice->total == COMBINE_STACK)
            return false;
        VEC_EACH (read, slice->reads)
            if (!own_slice_holds(slice, read) && !reads_untouched(&f, slice, read)) return false;
    }
    return true;
}

#include "transform/loops/own_slices.h"

#include "ir/nest.h"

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
    if (dtype_is_half(t)) return COMBINE_STACK;
    if (t == DT_BOOL)
        return op->op == OP_AND ? COMBINE_MIN : op->op == OP_OR ? COMBINE_MAX : COMBINE_STACK;
    if (op->op == OP_MIN || op->op == OP_MAX) return op->op == OP_MIN ? COMBINE_MIN : COMBINE_MAX;
    return op->op == OP_ADD && dtype_is_integer(t) ? COMBINE_SUM : COMBINE_STACK;
}

static bool lies_in_inner_loop(const Finder *f, const Instr *instr) {
    for (const Instr *owner = instr->parent->owner; owner != f->loop; owner = owner->parent->owner)
        if (owner->kind != IR_IF) return true;
    return false;
}

// If a step adds one float at most, its term can wait and be added in its turn.
static bool takes_term_in_order(const Finder *f, const Instr *op, OwnSlice *slice) {
    DType t = op->results.items[0]->type.dtype;
    if (op->op != OP_ADD || (t != DT_F32 && t != DT_F64) || slice->is_ordered ||
        slice->total != COMBINE_STACK || lies_in_inner_loop(f, op))
        return false;
    return slice->is_ordered = true;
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
    if (how == COMBINE_STACK
            ? !takes_term_in_order(f, op, slice)
            : slice->is_ordered || (slice->total != COMBINE_STACK && slice->total != how))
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

static bool find_slices(Algebra *a, const Instr *loop, const bool *is_left_out, OwnSlices *found) {
    const Block *body = loop->blocks[0];
    *found = (OwnSlices){.slices = NEW_ARRAY(a->c, OwnSlice, loop->results.count)};
    Finder f = {a, loop, &found->versions};
    for (int i = 0; i < loop->results.count; i++) {
        if (loop->results.items[i]->low || loop_resizes(loop, i)) return false;
        if (!is_left_out[i])
            map_put(a->c, f.versions, body->params.items[i + 1], &found->slices[i]);
    }
    if (!follow_block(&f, body)) return false;
    for (int i = 0; i < loop->results.count; i++) {
        OwnSlice *slice = &found->slices[i];
        if (is_left_out[i]) continue;
        if (slice_of(&f, body->yields.items[i + 1]) != slice) return false;
        if (loop->results.items[i]->type.rank ? !own_slice_place(a, loop, slice)
                                              : slice->total == COMBINE_STACK && !slice->is_ordered)
            return false;
    }
    return true;
}

bool own_slices_with_late_reads(Algebra *a, const Instr *loop, OwnSlices *found) {
    return find_slices(a, loop, NEW_ARRAY(a->c, bool, loop->results.count), found);
}

bool own_slices_beside(Algebra *a, const Instr *loop, const bool *is_left_out, OwnSlices *found) {
    if (!find_slices(a, loop, is_left_out, found)) return false;
    for (int i = 0; i < loop->results.count; i++)
        if (found->slices[i].late_reads.count) return false;
    return true;
}

bool own_slices_find(Algebra *a, const Instr *loop, OwnSlices *found) {
    return own_slices_beside(a, loop, NEW_ARRAY(a->c, bool, loop->results.count), found);
}

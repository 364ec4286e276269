// A scan makes its own axis the last. If it runs down columns, or its readers walk another axis
// innermost, the scanned axis is stored where it was or where they expect it. Lanes can then take
// neighbouring columns with whole loads and stores.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

static int deepest_value(const Index *x) {
    int depth = -1;
    for (int i = 0; i < x->value_count; i++)
        if (x->values[i]->block->depth > depth) depth = x->values[i]->block->depth;
    return depth;
}

// Where the scanned axis of the tensor is to lie, or -1 to leave the tensor alone.
static int scan_position(const Uses *uses, const Value *tensor) {
    const Instr *nest = value_def(tensor, IR_NEST);
    const Use *use = uses_of(uses, tensor);
    if (!nest || !use->count || use->count != use->reads.count) return -1;
    int last = tensor->type.rank - 1, position = 0;
    for (int axis = 0; axis < last; axis++)
        if (!nest_is(nest, COMBINE_STACK) || nest->join_axis || !(nest = nest_inner(nest)))
            return -1;
    if (!nest_scans(nest)) return -1;
    const Instr *map = tensor->def;
    for (int axis = 0; axis < last; axis++, map = nest_inner(map))
        if (nest_strides_over(uses->f->algebra, nest, map)) return axis;
    // One that runs along rows would then scatter its results.
    if (last && nest_strides_over(uses->f->algebra, nest->parent->owner, nest)) return -1;
    const Index **subscripts = use->reads.items[0]->indices.items;
    for (int axis = 0; axis < last; axis++)
        position += deepest_value(subscripts[axis]) <= deepest_value(subscripts[last]);
    return position < last && !index_is_const(subscripts[last]) ? position : -1;
}

static bool is_laid_out(const void *uses, const Instr *instr) {
    if (instr->kind == IR_READ) return scan_position(uses, instr->operands.items[0]) >= 0;
    return nest_is(instr, COMBINE_STACK) && scan_position(uses, instr->results.items[0]) >= 0;
}

static void copy_maps(Rewriter *r, const Instr *old, int maps_before_scan) {
    const Instr *inner = nest_inner(old);
    Instr *nest = rewrite_open_nest(r, old);
    nest->join_axis = maps_before_scan <= 0;
    VEC_EACH (instr, old->blocks[0]->instrs) {
        if (instr == inner && !nest_scans(inner))
            copy_maps(r, inner, maps_before_scan - 1);
        else
            rewrite_instr(r, instr);
    }
    rewrite_yield(r, nest, old, 0, rewrite_value(r, old->blocks[0]->yields.items[0]));
    rewrite_bind_all(r, old->results, rewrite_close_nest(r, nest, old));
}

static void lay_out(Rewriter *r, const Instr *instr) {
    if (instr->kind == IR_NEST) {
        copy_maps(r, instr, scan_position(r->pass, instr->results.items[0]));
        return;
    }
    const Value *tensor = instr->operands.items[0];
    IndexList at = rewrite_indices(r, instr->indices);
    const Index *along = VEC_LAST(at);
    int position = scan_position(r->pass, tensor);
    for (int axis = at.count - 1; axis > position; axis--) at.items[axis] = at.items[axis - 1];
    at.items[position] = along;
    rewrite_bind(r, instr->results.items[0], ir_read(&r->b, rewrite_value(r, tensor), at.items));
}

Function *lay_out_scans(const Function *f) {
    Uses uses = uses_find(f);
    return rewrite_where(f, is_laid_out, lay_out, &uses);
}

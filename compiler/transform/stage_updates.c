// An update that reads what it overwrites cannot simply run in place. If it rewrites most of its
// base, as a stencil does, it becomes a map that makes the whole new tensor. Otherwise the new
// elements are stored first, and then written in place.
#include "transform/passes.h"

#include "ir/box.h"
#include "ir/nest.h"

static bool needs_staging(const void *algebra, const Instr *instr) {
    Box box;
    return instr->kind == IR_UPDATE && update_has_hazard((Algebra *)algebra, instr) &&
           box_find(instr, &box);
}

static bool may_become_map(Algebra *a, const Instr *update, const Box *box) {
    return !box->write->flag && box_covers_most(a, update, box) && box_is_light(box);
}

static Value *map_whole(Rewriter *r, const Instr *update, const Box *box, bool reads_all) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *base = rewrite_value(r, update->operands.items[0]), *inside = ir_bool(b, true);
    Grid grid = ir_begin_grid(b, base->type.rank, base->type.sizes);
    for (int axis = 0; axis < box->count; axis++) {
        const Index *step =
            index_sub(a, grid.axes[axis], rewrite_index(r, box_corner(a, update, box, axis)));
        const Index *last = index_offset(a, rewrite_index(r, nest_extent(box->nests[axis])), -1);
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, step));
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, index_sub(a, last, step)));
        rewrite_bind_axis(r, box->nests[axis], step);
    }
    // In a run of `+=`, both sides then share one read, which can be inlined.
    if (reads_all) ir_read(b, base, grid.axes);
    Instr *branch = ir_begin_if(b, inside);
    ValueList written = VALUES(b->c, box_copy_value(r, box));
    b->block = branch->blocks[1];
    ValueList kept = VALUES(b->c, ir_read(b, base, grid.axes));
    return ir_end_grid(b, &grid, ir_end_if(b, branch, written, kept).items[0], COMBINE_STACK);
}

static Value *store_then_write(Rewriter *r, const Instr *old, const Box *box) {
    Builder *b = &r->b;
    Grid grid = box_open(r, box);
    Value *staged =
        ir_end_grid(b, &grid, rewrite_value(r, box->write->operands.items[1]), COMBINE_STACK);
    if (box->count) staged->def->flag = true;
    Instr *update = ir_begin_update(b, rewrite_value(r, old->operands.items[0]));
    grid = box_open(r, box);
    IndexList subscripts = rewrite_indices(r, box->write->indices);
    ir_write(b, update, subscripts.items, ir_read(b, staged, grid.axes), box->write->flag)
        ->is_distinct = box->write->is_distinct;
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

static void stage(Rewriter *r, const Instr *update) {
    Box box;
    box_find(update, &box);
    bool is_whole = may_become_map(r->b.algebra, update, &box);
    rewrite_bind(r, update->results.items[0],
                 is_whole ? map_whole(r, update, &box, false) : store_then_write(r, update, &box));
}

Function *stage_updates(const Function *f) {
    return rewrite_where(f, needs_staging, stage, f->algebra);
}

static bool is_large_and_needs_staging(const void *algebra, const Instr *instr) {
    enum { MANY_ELEMENTS = 1 << 15 };
    return needs_staging(algebra, instr) &&
           (!instr_work_is_known(instr) ||
            type_elements(instr->results.items[0]->type) >= MANY_ELEMENTS);
}

bool stages_large_tensor(const Function *f) {
    VEC_EACH (instr, f->body->instrs)
        if (instr_any(instr, is_large_and_needs_staging, f->algebra)) return true;
    return false;
}

static void map_box(Rewriter *r, const Instr *update) {
    Box box;
    box_find(update, &box);
    rewrite_bind(r, update->results.items[0],
                 map_whole(r, update, &box, value_def(update->operands.items[0], IR_UPDATE)));
}

static bool is_fill_or_copy(const Value *tensor) {
    const Value *element = NULL;
    for (const Instr *nest = value_def(tensor, IR_NEST);
         nest && nest_is(nest, COMBINE_STACK) && !nest->flag; nest = nest_inner(nest))
        element = nest->blocks[0]->yields.items[0];
    return element && (value_def(element, IR_CONST) || value_def(element, IR_READ));
}

static bool covers_all(const Box *box, Type base) {
    for (int axis = 0; axis < box->count; axis++)
        if (nest_extent(box->nests[axis]) != base.sizes[axis]) return false;
    return true;
}

// As the step of a loop does, when it puts back what a map over its elements has made.
static bool copies_new_tensor(const Instr *update, const Box *box) {
    const Instr *read = value_def(box->write->operands.items[1], IR_READ);
    const Instr *source = read ? value_def(read->operands.items[0], IR_NEST) : NULL;
    return source && source->runs_whole && source->parent == update->parent &&
           update->parent->owner;
}

// Making a new tensor and then overwriting most of it is two passes where one will do.
static bool wastes_its_base(const void *function, const Instr *update) {
    const Function *f = function;
    Box box;
    if (update->kind != IR_UPDATE || !box_find(update, &box) ||
        !may_become_map(f->algebra, update, &box))
        return false;
    const Value *base = update->operands.items[0];
    if (function_borrows(f, base)) return true;
    if (value_def(base, IR_UPDATE) && base->block == update->parent &&
        wastes_its_base(f, base->def))
        return true;
    bool is_scratch = value_def(base, IR_NEST) || outermost_nest(update);
    return is_fill_or_copy(base) ||
           ((is_scratch || copies_new_tensor(update, &box)) && covers_all(&box, base->type));
}

Function *map_updates(const Function *f) {
    return rewrite_where(f, wastes_its_base, map_box, (void *)f);
}

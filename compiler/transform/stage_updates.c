// An update that reads what it overwrites cannot simply run in place. If it rewrites most of its
// base, as a stencil does, it becomes a map that makes the whole new tensor. Otherwise the new
// elements are stored first, and then written in place.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

// Nests, one inside the other, around a single write.
typedef struct {
    const Instr *nests[MAX_RANK];
    int count;
    const Instr *write;
} Box;

static bool find_box(const Instr *update, Box *box) {
    *box = (Box){0};
    for (const Block *block = update->blocks[0]; block->instrs.count;) {
        const Instr *last = VEC_LAST(block->instrs);
        VEC_EACH (instr, block->instrs)
            if (instr != last && instr->traits & HAS_WRITES) return false;
        box->write = last;
        if (last->kind != IR_NEST) return last->kind == IR_WRITE;
        if (last->results.count || box->count == MAX_RANK ||
            index_inside(nest_extent(last), update))
            return false;
        box->nests[box->count++] = last;
        block = last->blocks[0];
    }
    return false;
}

static bool needs_staging(const void *algebra, const Instr *instr) {
    Box box;
    return instr->kind == IR_UPDATE && update_has_hazard((Algebra *)algebra, instr) &&
           find_box(instr, &box);
}

static void copy_all_but_last(Rewriter *r, const Block *block) {
    for (int i = 0; i + 1 < block->instrs.count; i++) rewrite_instr(r, block->instrs.items[i]);
}

// Where the box starts along one axis of the base, or NULL unless it runs straight along that.
static const Index *corner(Algebra *a, const Instr *update, const Box *box, int axis) {
    const Index *start =
        index_sub(a, box->write->indices.items[axis], index_var(a, nest_axis(box->nests[axis])));
    return index_inside(start, update) ? NULL : start;
}

static bool covers_most(Algebra *a, const Instr *update, const Box *box) {
    Type base = update->operands.items[0]->type;
    if (box->count != base.rank || box->write->flag) return false;
    double share = 1;
    for (int axis = 0; axis < base.rank; axis++) {
        const Index *spare = index_sub(a, base.sizes[axis], nest_extent(box->nests[axis]));
        if (!corner(a, update, box, axis) || !index_is_const(spare)) return false;
        share *= 1 - index_estimate(spare) / (index_estimate(base.sizes[axis]) + 1e-9);
        // Anything else would be computed again for each element.
        for (int i = 0; i + 1 < box->nests[axis]->parent->instrs.count; i++)
            if (!instr_is_light(box->nests[axis]->parent->instrs.items[i])) return false;
    }
    return share >= 0.5;
}

static Value *map_whole(Rewriter *r, const Instr *update, const Box *box) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *base = rewrite_value(r, update->operands.items[0]), *inside = ir_bool(b, true);
    Grid grid = ir_begin_grid(b, base->type.rank, base->type.sizes);
    for (int axis = 0; axis < box->count; axis++) {
        const Index *step =
            index_sub(a, grid.axes[axis], rewrite_index(r, corner(a, update, box, axis)));
        const Index *last = index_offset(a, rewrite_index(r, nest_extent(box->nests[axis])), -1);
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, step));
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, index_sub(a, last, step)));
        rewrite_bind_axis(r, box->nests[axis], step);
    }
    Instr *branch = ir_begin_if(b, inside);
    for (int axis = 0; axis < box->count; axis++) copy_all_but_last(r, box->nests[axis]->parent);
    copy_all_but_last(r, box->write->parent);
    ValueList written = VALUES(b->c, rewrite_value(r, box->write->operands.items[1]));
    b->block = branch->blocks[1];
    ValueList kept = VALUES(b->c, ir_read(b, base, grid.axes));
    return ir_end_grid(b, &grid, ir_end_if(b, branch, written, kept).items[0], COMBINE_STACK);
}

static Grid open_box(Rewriter *r, const Box *box) {
    Grid grid = {.rank = box->count};
    for (int axis = 0; axis < box->count; axis++) {
        copy_all_but_last(r, box->nests[axis]->parent);
        grid.nests[axis] = rewrite_open_nest(r, box->nests[axis]);
        grid.axes[axis] = index_var(r->b.algebra, nest_axis(grid.nests[axis]));
    }
    copy_all_but_last(r, box->write->parent);
    return grid;
}

static Value *store_then_write(Rewriter *r, const Instr *old, const Box *box) {
    Builder *b = &r->b;
    Grid grid = open_box(r, box);
    Value *staged =
        ir_end_grid(b, &grid, rewrite_value(r, box->write->operands.items[1]), COMBINE_STACK);
    if (box->count) staged->def->flag = true;
    Instr *update = ir_begin_update(b, rewrite_value(r, old->operands.items[0]));
    grid = open_box(r, box);
    IndexList subscripts = rewrite_indices(r, box->write->indices);
    ir_write(b, update, subscripts.items, ir_read(b, staged, grid.axes), box->write->flag)
        ->is_distinct = box->write->is_distinct;
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

static void stage(Rewriter *r, const Instr *update) {
    Box box;
    find_box(update, &box);
    bool is_whole = covers_most(r->b.algebra, update, &box);
    rewrite_bind(r, update->results.items[0],
                 is_whole ? map_whole(r, update, &box) : store_then_write(r, update, &box));
}

Function *stage_updates(const Function *f) {
    return rewrite_where(f, needs_staging, stage, f->algebra);
}

static void map_box(Rewriter *r, const Instr *update) {
    Box box;
    find_box(update, &box);
    rewrite_bind(r, update->results.items[0], map_whole(r, update, &box));
}

// Filling a new tensor and then overwriting most of it is two passes where one will do.
static bool overwrites_a_fill(const void *algebra, const Instr *update) {
    Box box;
    if (update->kind != IR_UPDATE || !find_box(update, &box)) return false;
    const Instr *nest = value_def(update->operands.items[0], IR_NEST);
    const Value *element = NULL;
    for (; nest && nest_is(nest, COMBINE_STACK); nest = nest_inner(nest))
        element = nest->blocks[0]->yields.items[0];
    return element && value_def(element, IR_CONST) && covers_most((Algebra *)algebra, update, &box);
}

Function *map_updates(const Function *f) {
    return rewrite_where(f, overwrites_a_fill, map_box, f->algebra);
}

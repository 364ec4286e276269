#include "ir/box.h"

#include "ir/nest.h"

bool box_find(const Instr *update, Box *box) {
    *box = (Box){0};
    for (const Instr *last = block_last_writer(update->blocks[0]); last;
         last = block_last_writer(last->blocks[0])) {
        box->write = last;
        if (last->kind != IR_NEST) return last->kind == IR_WRITE;
        if (last->results.count || box->count == MAX_RANK ||
            index_inside(nest_extent(last), update))
            return false;
        box->nests[box->count++] = last;
    }
    return false;
}

const Index *box_corner(Algebra *a, const Instr *update, const Box *box, int axis) {
    const Index *start =
        index_sub(a, box->write->indices.items[axis], index_var(a, nest_axis(box->nests[axis])));
    return index_inside(start, update) ? NULL : start;
}

bool box_covers_most(Algebra *a, const Instr *update, const Box *box) {
    enum { WIDEST_RIM = 64 };
    Type base = update->operands.items[0]->type;
    if (box->count != base.rank) return false;
    double share = 1;
    for (int axis = 0; axis < base.rank; axis++) {
        const Index *is_long = index_offset(a, base.sizes[axis], -WIDEST_RIM);
        const Index *steps = nest_extent(box->nests[axis]);
        if (!index_is_const(is_long)) steps = index_given(a, steps, (IndexList){&is_long, 1, 1});
        const Index *spare = index_sub(a, base.sizes[axis], steps);
        if (!box_corner(a, update, box, axis) || !index_is_const(spare)) return false;
        share *= 1 - index_estimate(spare) / (index_estimate(base.sizes[axis]) + 1e-9);
    }
    return share >= 0.5;
}

bool box_writes_apart(Algebra *a, const Box *box) {
    for (int axis = 0; axis < box->count; axis++)
        if (!nest_writes_apart(a, box->nests[axis])) return false;
    return true;
}

void box_copy_level(Rewriter *r, const Block *block) {
    for (int i = 0; i + 1 < block->instrs.count; i++) rewrite_instr(r, block->instrs.items[i]);
}

Grid box_open(Rewriter *r, const Box *box) {
    Grid grid = {.rank = box->count};
    for (int axis = 0; axis < box->count; axis++) {
        box_copy_level(r, box->nests[axis]->parent);
        grid.nests[axis] = rewrite_open_nest(r, box->nests[axis]);
        grid.axes[axis] = index_var(r->b.algebra, nest_axis(grid.nests[axis]));
    }
    box_copy_level(r, box->write->parent);
    return grid;
}

bool box_is_light(const Box *box) {
    for (int axis = 0; axis < box->count; axis++) {
        const Block *level = box->nests[axis]->parent;
        for (int i = 0; i + 1 < level->instrs.count; i++)
            if (!instr_is_light(level->instrs.items[i])) return false;
    }
    return true;
}

Value *box_copy_value(Rewriter *r, const Box *box) {
    for (int axis = 0; axis < box->count; axis++) box_copy_level(r, box->nests[axis]->parent);
    box_copy_level(r, box->write->parent);
    return rewrite_value(r, box->write->operands.items[1]);
}

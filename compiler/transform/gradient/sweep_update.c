// The reverse sweep through an update. The adjoints of the written elements are gathered first, so
// that the result's adjoint can then become the base's in place.
#include "transform/gradient/reverse.h"

#include "ir/box.h"

static const Index *step_number(Reverse *g, const Grid *grid) {
    const Index *extents[MAX_RANK];
    for (int axis = 0; axis < grid->rank; axis++) extents[axis] = nest_extent(grid->nests[axis]);
    return index_flatten(g->b->algebra, grid->axes, extents, grid->rank);
}

// `base` with each written element set to its step's number, counted from 1, or to zero.
static Value *overwrite(Reverse *g, const Box *box, Value *base, bool numbers_steps) {
    Builder *b = g->b;
    Instr *update = ir_begin_update(b, base);
    Grid grid = box_open(g->r, box);
    Value *value = numbers_steps ? ir_index(b, index_offset(b->algebra, step_number(g, &grid), 1))
                                 : ir_int(b, base->type.dtype, 0);
    ir_write(b, update, rewrite_indices(g->r, box->write->indices).items, value, false)
        ->is_distinct = box->write->is_distinct;
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

// Where several steps set one element, only the last has any effect.
static Value *gather_written(Reverse *g, const Box *box, Value *adjoint) {
    Builder *b = g->b;
    Value *winners = NULL;
    if (!box->write->flag && !box_writes_apart(b->algebra, box)) {
        Type type = {DT_I64, adjoint->type.rank, adjoint->type.sizes};
        winners = overwrite(g, box, ir_zeros(b, type), true);
    }
    Grid grid = box_open(g->r, box);
    IndexList subscripts = rewrite_indices(g->r, box->write->indices);
    Value *element = ir_read(b, adjoint, subscripts.items);
    if (winners) {
        Value *own = ir_index(b, index_offset(b->algebra, step_number(g, &grid), 1));
        Value *has_won = ir_binary(b, OP_EQ, ir_read(b, winners, subscripts.items), own);
        element = ir_select(b, has_won, element, ir_int(b, element->type.dtype, 0));
    }
    return ir_end_grid(b, &grid, element, COMBINE_STACK);
}

void sweep_update(Reverse *g, const Instr *update) {
    const Block *body = update->blocks[0];
    const Value *base = update->operands.items[0];
    Value *adjoint = adjoint_take(g, update->results.items[0]);
    Box box;
    if (!adjoint) return;
    if (!box_find(update, &box)) diag_internal(g->b->c, "an update with a gradient is not a box");
    g->replayed = body;
    bool writes_active = is_active(&g->activity, box.write->operands.items[1]);
    Part outer = g->written, written = {0};
    if (writes_active) written.whole = gather_written(g, &box, adjoint);
    if (is_active(&g->activity, base))
        adjoint_add(g, base, box.write->flag ? adjoint : overwrite(g, &box, adjoint, false));
    if (!writes_active) return;
    g->written = written;
    make_home(g, body);
    replay_block(g, body);
    sweep_block(g, body);
    g->written = outer;
}

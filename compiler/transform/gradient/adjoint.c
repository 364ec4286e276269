// What has reached each old value so far. Amounts that arrive whole, in the value's own home, are
// simply added; all others go into a tally.
#include "transform/gradient/reverse.h"

#include "ir/nest.h"

typedef struct {
    Part sum;
    Value *tally;
} Adjoint;

Part part_at(Reverse *g, Part part, const Index *subscript) {
    part.at.capacity = part.at.count;
    VEC_PUSH(g->b->c, part.at, subscript);
    return part;
}

Value *part_value(Reverse *g, Part part) {
    if (!part.whole || !part.at.count) return part.whole;
    Type type = part.whole->type;
    Grid grid = ir_begin_grid(g->b, type.rank - part.at.count, type.sizes + part.at.count);
    for (int axis = 0; axis < grid.rank; axis++) part = part_at(g, part, grid.axes[axis]);
    return ir_end_grid(g->b, &grid, ir_read(g->b, part.whole, part.at.items), COMBINE_STACK);
}

static Adjoint *adjoint_of(Reverse *g, const Value *old) {
    Adjoint *adjoint = map_get(&g->adjoints, old);
    if (!adjoint) map_put(g->b->c, &g->adjoints, old, adjoint = NEW(g->b->c, Adjoint));
    return adjoint;
}

static Block *home_of(const Reverse *g, const Value *old) { return map_get(&g->homes, old->block); }

// An instruction joins its block when it ends, so the tally comes before any that are open.
static Value *tally_of(Reverse *g, const Value *old) {
    Adjoint *adjoint = adjoint_of(g, old);
    if (adjoint->tally) return adjoint->tally;
    Builder inner = *g->b;
    g->b->block = home_of(g, old);
    g->b->placement = old->placement;
    adjoint->tally = ir_tally(g->b, derivative_type(g->r, old));
    if (adjoint->sum.whole) ir_add_to(g->b, adjoint->tally, NULL, part_value(g, adjoint->sum));
    adjoint->sum = (Part){0};
    *g->b = inner;
    return adjoint->tally;
}

static void add_to_tally(Reverse *g, Value *tally, Value *amount) {
    if (nests_around(g->b->block) == nests_around(tally->block)) {
        ir_add_to(g->b, tally, NULL, amount);
        return;
    }
    Grid grid = ir_begin_grid(g->b, tally->type.rank, tally->type.sizes);
    ir_add_to(g->b, tally, grid.axes, ir_read(g->b, amount, grid.axes));
    ir_end_grid(g->b, &grid, NULL, COMBINE_STACK);
}

void adjoint_add_part(Reverse *g, const Value *old, Part amount) {
    if (!amount.whole || !is_active(&g->activity, old)) return;
    Adjoint *adjoint = adjoint_of(g, old);
    bool is_plain = !adjoint->tally && g->b->block == home_of(g, old);
    if (is_plain && !adjoint->sum.whole) {
        adjoint->sum = amount;
    } else if (is_plain && !old->type.rank) {
        Value *sum = part_value(g, adjoint->sum);
        adjoint->sum = (Part){.whole = ir_binary(g->b, OP_ADD, sum, part_value(g, amount))};
    } else {
        Value *tally = tally_of(g, old);
        add_to_tally(g, tally, part_value(g, amount));
    }
}

void adjoint_add(Reverse *g, const Value *old, Value *amount) {
    adjoint_add_part(g, old, (Part){.whole = amount});
}

void adjoint_add_at(Reverse *g, const Value *old, IndexList subscripts, Value *amount) {
    ir_add_to(g->b, tally_of(g, old), subscripts.items, amount);
}

Part adjoint_take_part(Reverse *g, const Value *old) {
    Adjoint *adjoint = map_get(&g->adjoints, old);
    if (!adjoint) return (Part){0};
    map_put(g->b->c, &g->adjoints, old, NULL);
    return adjoint->tally ? (Part){.whole = ir_total(g->b, adjoint->tally)} : adjoint->sum;
}

Value *adjoint_take(Reverse *g, const Value *old) {
    return part_value(g, adjoint_take_part(g, old));
}

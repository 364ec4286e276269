// Opens nests and branches one inside the other, and closes them all around what is built there.
#include "transform/gradient/contribution.h"

const Index *open_axis(Settler *s, OpenList *open, const Index *extent, Combine how) {
    VEC_PUSH(s->c, *open, ((Opened){ir_begin_nest(&s->r.b, extent, NULL), how, 0}));
    return index_var(s->r.b.algebra, nest_axis(VEC_LAST(*open).instr));
}

void open_old_nest(Settler *s, OpenList *open, const Instr *root, const Instr *old, Combine how) {
    rewrite_bind_axis(&s->r, old, open_axis(s, open, slice_index(s, root, nest_extent(old)), how));
}

void open_guard(Settler *s, OpenList *open, Value *condition, int side) {
    Scalar known;
    if (value_constant(condition, &known) && known.i == !side) return;
    Instr *branch = ir_begin_if(&s->r.b, condition);
    s->r.b.block = branch->blocks[side];
    VEC_PUSH(s->c, *open, ((Opened){branch, COMBINE_SUM, side}));
}

void open_old_branch(Settler *s, OpenList *open, const Instr *root, const Block *taken) {
    const Instr *old = taken->owner;
    open_guard(s, open, slice(s, root, old->operands.items[0]), taken == old->blocks[1]);
}

static ValueList close_branch(Builder *b, Opened branch, ValueList values) {
    ValueList sides[2] = {{0}, {0}};
    sides[branch.side] = values;
    b->block = branch.instr->blocks[!branch.side];
    VEC_EACH (value, values) VEC_PUSH(b->c, sides[!branch.side], ir_zeros(b, value->type));
    return ir_end_if(b, branch.instr, sides[0], sides[1]);
}

ValueList close_around(Settler *s, OpenList *open, ValueList values) {
    Builder *b = &s->r.b;
    while (open->count) {
        Opened last = open->items[--open->count];
        if (last.instr->kind == IR_IF) {
            values = close_branch(b, last, values);
            continue;
        }
        VEC_EACH (value, values) ir_yield(b, last.instr, value, last.how);
        bool is_row = open->count && last.how == COMBINE_STACK;
        values = (is_row ? ir_end_nest_here : ir_end_nest)(b, last.instr);
    }
    return values;
}

Value *close_all(Settler *s, OpenList *open, Value *value) {
    ValueList values = close_around(s, open, ir_values(s->c, &value, value != NULL));
    return value ? values.items[0] : NULL;
}

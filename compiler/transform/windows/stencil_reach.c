// Follows a stage along one axis: once for its interior, and once for each step of its borders.
// Each time it takes only the sides of branches that can run there.
#include "transform/windows/stencil_reach.h"

#include "ir/nest.h"

#include <stdlib.h>

const Index *stencil_offset(Algebra *a, const Index *apart, const Index *size) {
    const Index *ways[] = {apart, index_sub(a, apart, size), index_add(a, apart, size)};
    for (int i = 0; i < COUNT_OF(ways); i++)
        if (index_is_const(ways[i]) && llabs(ways[i]->constant) <= WIDEST_REACH) return ways[i];
    return NULL;
}

typedef struct {
    Algebra *algebra;
    const Stencil *stencil;
    const StageAxis *along;
    int axis;
    const Index *step; // NULL for the interior.
    IndexList facts;
    Reach reach;
    bool wraps, strays;
    int dependents; // How often the step matters otherwise than as the place of a neighbour.
} Walk;

static const Index *settled(const Walk *w, const Index *x) {
    if (w->step) x = index_substitute(w->algebra, x, nest_axis(w->along->nest), w->step);
    return index_given(w->algebra, x, w->facts);
}

typedef enum { FAILS, HOLDS, UNDECIDED } Truth;

static Truth truth_of(const Walk *w, const Value *condition) {
    Algebra *a = w->algebra;
    if (value_def(condition, IR_NONNEG)) {
        const Index *x = settled(w, condition->def->indices.items[0]);
        if (index_nonnegative_given(a, x, w->facts)) return HOLDS;
        const Index *opposite = index_offset(a, index_scale(a, x, -1), -1);
        return index_nonnegative_given(a, opposite, w->facts) ? FAILS : UNDECIDED;
    }
    bool is_not = value_op(condition, OP_NOT), is_or = value_op(condition, OP_OR);
    if (!is_not && !is_or && !value_op(condition, OP_AND)) return UNDECIDED;
    Truth first = truth_of(w, condition->def->operands.items[0]);
    if (is_not) return first == UNDECIDED ? first : (Truth)!first;
    Truth second = truth_of(w, condition->def->operands.items[1]);
    if (first == (Truth)is_or || second == (Truth)is_or) return (Truth)is_or;
    return first == second ? first : UNDECIDED;
}

static void note_neighbour(Walk *w, const Instr *read) {
    Algebra *a = w->algebra;
    if (w->axis == ROWS && read->indices.count == 1) return;
    const Index *own = w->along->first;
    if (w->along->nest) own = index_add(a, own, index_var(a, nest_axis(w->along->nest)));
    const Index *subscript = w->axis == ROWS ? read->indices.items[0] : VEC_LAST(read->indices);
    const Index *apart = index_sub(a, settled(w, subscript), settled(w, own));
    const Index *offset = stencil_offset(a, apart, w->stencil->sizes[w->axis]);
    w->strays |= !offset;
    if (!offset) return;
    w->wraps |= offset != apart;
    if (offset->constant > w->reach.after) w->reach.after = offset->constant;
    if (-offset->constant > w->reach.before) w->reach.before = -offset->constant;
}

static void note_dependents(Walk *w, const Instr *instr) {
    if (!w->along->nest) return;
    const Value *axis = nest_axis(w->along->nest);
    VEC_EACH (index, instr->indices) w->dependents += index_mentions(index, axis);
    VEC_EACH (operand, instr->operands) w->dependents += operand == axis;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields) w->dependents += yield == axis;
}

static void follow(Walk *w, const Instr *instr) {
    if (instr->kind == IR_READ && stencil_grid(w->stencil, instr->operands.items[0]) >= 0)
        note_neighbour(w, instr);
    else if (instr->kind == IR_WRITE)
        w->dependents += w->along->nest && instr->operands.items[1] == nest_axis(w->along->nest);
    else if (instr->kind != IR_NONNEG || truth_of(w, instr->results.items[0]) == UNDECIDED)
        note_dependents(w, instr);
    Truth truth = instr->kind == IR_IF ? truth_of(w, instr->operands.items[0]) : UNDECIDED;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        if (truth != (side ? HOLDS : FAILS))
            VEC_EACH (inner, instr->blocks[side]->instrs) follow(w, inner);
}

static void follow_stage(Walk *w, const Stage *stage) {
    VEC_EACH (instr, stage->own) follow(w, instr);
    follow(w, stage->instr);
}

static Walk begin_walk(Algebra *a, const Stencil *s, const Stage *stage, int axis) {
    Walk w = {.algebra = a, .stencil = s, .along = &stage->axes[axis], .axis = axis};
    for (int i = 0; i < 2; i++)
        VEC_PUSH(a->c, w.facts, index_offset(a, s->sizes[i], -SHORTEST_GRID_SIDE));
    return w;
}

static Walk follow_interior(Algebra *a, const Stencil *s, const Stage *stage, int axis,
                            int64_t border) {
    Walk w = begin_walk(a, s, stage, axis);
    if (w.along->nest) {
        const Index *step = index_var(a, nest_axis(w.along->nest));
        VEC_PUSH(a->c, w.facts, index_offset(a, step, -border));
        VEC_PUSH(a->c, w.facts, index_offset(a, index_sub(a, w.along->extent, step), -1 - border));
    }
    follow_stage(&w, stage);
    return w;
}

static bool find_along(Algebra *a, Stencil *s, Stage *stage, int axis) {
    StageAxis *along = &stage->axes[axis];
    Walk w = follow_interior(a, s, stage, axis, 0);
    for (int border = 1; along->nest && border <= WIDEST_REACH; border++) {
        if (!w.strays && !w.dependents) break;
        Walk narrower = follow_interior(a, s, stage, axis, border);
        if (narrower.strays || (!w.strays && narrower.dependents >= w.dependents)) continue;
        w = narrower;
        along->border = border;
    }
    if (axis == COLUMNS && w.dependents) return false;
    w.facts = begin_walk(a, s, stage, axis).facts;
    for (int64_t step = -along->border; step < along->border; step++) {
        w.step = step < 0 ? index_offset(a, along->extent, step) : index_const(a, step);
        follow_stage(&w, stage);
    }
    along->reach = w.reach;
    s->reach[axis].before += w.reach.before;
    s->reach[axis].after += w.reach.after;
    s->wraps[axis] |= w.wraps;
    return !w.strays;
}

typedef struct {
    Compiler *c;
    Stencil *stencil;
    const Stage *stage;
} Search;

// Makes a grid of a tensor from outside that is read along the columns. True of a read that cannot
// be allowed: a grid's unused elements may be anything, so none may become a subscript.
static bool adopt_or_refuse(const void *data, const Instr *read) {
    const Search *q = data;
    if (read->kind != IR_READ) return false;
    Value *tensor = read->operands.items[0];
    const Instr *columns = q->stage->axes[COLUMNS].nest;
    VEC_EACH (subscript, read->indices)
        if (index_uses_results(subscript, q->stencil->loop)) return true;
    if (!columns || stencil_grid(q->stencil, tensor) >= 0 ||
        !index_mentions(VEC_LAST(read->indices), nest_axis(columns)))
        return false;
    VEC_PUSH(q->c, q->stencil->grids, tensor);
    return instr_contains(q->stencil->loop, tensor->block);
}

bool stage_adopt_grids(Compiler *c, Stencil *s, const Stage *stage) {
    return !stage_any(stage, adopt_or_refuse, &(Search){c, s, stage});
}

bool stage_find_reach(Algebra *a, Stencil *s, Stage *stage) {
    return find_along(a, s, stage, ROWS) && find_along(a, s, stage, COLUMNS);
}

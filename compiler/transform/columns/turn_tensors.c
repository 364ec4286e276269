// In `f(x.T).T` the tensors between the two transpositions would be made by reading across rows,
// and then be read across theirs. Here they keep the order of their source, and both transpositions
// go.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/columns/turn_tensors.h"
#include "transform/maps.h"

#include <math.h>

enum { LONG = 16, LARGE = 1 << 15, DEEPEST = 4 };

typedef struct {
    Algebra *algebra;
    const Instr *along, *across;
} Order;

static bool prefers(const void *order, const Instr *read) {
    const Order *o = order;
    if (read->kind != IR_READ) return false;
    const Index *position = access_position(o->algebra, read);
    const Index *near = index_stride(o->algebra, position, nest_axis(o->along));
    const Index *far = index_stride(o->algebra, position, nest_axis(o->across));
    return near && far && index_is(near, 1) && fabs(index_estimate(far)) >= LONG;
}

// The axis that should come last for the sake of what the maps read, or -1.
static int better_axis(Algebra *a, const Maps *maps) {
    const Instr *root = maps->nests[0], *last = maps->nests[maps->count - 1];
    for (int axis = 0; axis < maps->count - 1; axis++) {
        const Instr *nest = maps->nests[axis];
        if (nest_steps(nest) >= LONG && instr_any(root, prefers, &(Order){a, nest, last}) &&
            !instr_any(root, prefers, &(Order){a, last, nest}))
            return axis;
    }
    return -1;
}

static bool is_plain_map(Compiler *c, const Instr *root, Maps *maps) {
    if (!nest_is(root, COMBINE_STACK) || outermost_nest(root) != root || root->flag ||
        root->traits & ~MAY_MISBEHAVE)
        return false;
    *maps = maps_from(root);
    Type type = root->results.items[0]->type;
    return maps->count > 1 && maps->count == type.rank &&
           (type_elements(type) >= LARGE || !instr_work_is_known(root)) &&
           !contraction_within(c, root);
}

// The innermost long nest that moves the read along `axis` or along the last one; or NULL.
static const Instr *fastest_nest(const Instr *read, int axis) {
    for (const Instr *nest = read->parent->owner; nest; nest = nest->parent->owner)
        if (nest->kind == IR_NEST && nest_steps(nest) >= LONG &&
            (index_mentions(read->indices.items[axis], nest_axis(nest)) ||
             index_mentions(VEC_LAST(read->indices), nest_axis(nest))))
            return nest;
    return NULL;
}

typedef enum { LOSES, IS_LEVEL, GAINS } Outcome;

static Outcome outcome_for_readers(const Uses *uses, const Value *tensor, int axis, int depth);

// Columns are reduced as well as rows are. A map that runs along the last axis must turn too.
static Outcome outcome_for_read(const Uses *uses, const Instr *read, int axis, int depth) {
    Compiler *c = uses->f->algebra->c;
    const Instr *nest = fastest_nest(read, axis), *root = outermost_nest(read);
    if (!nest) return IS_LEVEL;
    if (contraction_within(c, root)) return LOSES;
    if (!index_mentions(VEC_LAST(read->indices), nest_axis(nest))) return GAINS;
    if (nest_all(nest, combine_reduces)) return IS_LEVEL;
    Maps maps;
    if (!depth || !is_plain_map(c, root, &maps)) return LOSES;
    for (int own = 0; own < maps.count - 1; own++)
        if (index_mentions(read->indices.items[axis], nest_axis(maps.nests[own])))
            return outcome_for_readers(uses, root->results.items[0], own, depth - 1);
    return LOSES;
}

static Outcome outcome_for_readers(const Uses *uses, const Value *tensor, int axis, int depth) {
    const Use *use = uses_of(uses, tensor);
    Outcome best = use->count == use->reads.count ? IS_LEVEL : LOSES;
    for (int i = 0; i < use->reads.count && best != LOSES; i++) {
        Outcome own = outcome_for_read(uses, use->reads.items[i], axis, depth);
        if (own != IS_LEVEL) best = own;
    }
    return best;
}

bool tensor_is_read_turned(const Uses *uses, const Value *tensor, int axis) {
    return outcome_for_readers(uses, tensor, axis, DEEPEST) == GAINS;
}

typedef struct {
    Uses uses;
    Map axes; // For each tensor that turns, the axis that goes last.
} Turning;

static void choose(Turning *t, const Block *block) {
    Algebra *a = t->uses.f->algebra;
    VEC_EACH (root, block->instrs) {
        for (int side = 0;
             root->kind != IR_NEST && side < COUNT_OF(root->blocks) && root->blocks[side]; side++)
            choose(t, root->blocks[side]);
        Maps maps;
        int axis = is_plain_map(a->c, root, &maps) ? better_axis(a, &maps) : -1;
        if (axis >= 0 &&
            outcome_for_readers(&t->uses, root->results.items[0], axis, DEEPEST) != LOSES)
            map_put(a->c, &t->axes, root->results.items[0],
                    compiler_copy(a->c, &axis, sizeof axis));
    }
}

static const int *turned_axis(const Turning *t, const Instr *instr) {
    if (instr->kind == IR_READ) return map_get(&t->axes, instr->operands.items[0]);
    return nest_is(instr, COMBINE_STACK) ? map_get(&t->axes, instr->results.items[0]) : NULL;
}

static bool is_turned(const void *turning, const Instr *instr) {
    return turned_axis(turning, instr);
}

static void turn(Rewriter *r, const Instr *instr) {
    int axis = *turned_axis(r->pass, instr);
    if (instr->kind == IR_READ) {
        IndexList at = rewrite_indices(r, instr->indices);
        indices_move(at.items, axis, at.count - 1);
        Value *tensor = rewrite_value(r, instr->operands.items[0]);
        rewrite_bind(r, instr->results.items[0], ir_read(&r->b, tensor, at.items));
        return;
    }
    Maps maps = maps_from(instr), turned = maps;
    for (int i = axis; i < maps.count; i++)
        turned.nests[i] = maps.nests[i + 1 < maps.count ? i + 1 : axis];
    Grid grid = {.rank = maps.count};
    for (int i = 0; i < maps.count; i++) grid.nests[i] = rewrite_open_nest(r, turned.nests[i]);
    // Each instruction is offered in turn, since it may read another tensor that turns.
    for (int level = 0; level < maps.count; level++)
        VEC_EACH (inner, maps.nests[level]->blocks[0]->instrs)
            if (level + 1 == maps.count || inner != maps.nests[level + 1]) rewrite_instr(r, inner);
    Value *element = rewrite_value(r, maps_body(&maps)->yields.items[0]);
    rewrite_bind(r, instr->results.items[0], ir_end_grid(&r->b, &grid, element, COMBINE_STACK));
}

Function *turn_tensors(const Function *f) {
    Turning t = {.uses = uses_find(f)};
    choose(&t, f->body);
    return t.axes.count ? rewrite_where(f, is_turned, turn, &t) : (Function *)f;
}

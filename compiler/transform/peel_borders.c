// A subscript that is clamped or wraps around, as at a stencil's border, would make every read a
// gather. This branches on whether a step lies in the interior. There the builder's facts reduce
// such subscripts to plain ones, and scheduling cuts the loop where the branch changes.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { SHORTEST = 80, MOST_CONDITIONS = 8, LARGEST_BODY = 300 };

// Each condition is >= 0 in the interior.
typedef struct {
    Algebra *algebra;
    const Instr *nest;
    IndexList conditions;
} Interior;

static bool is_plain(const Interior *in, const Index *x) {
    const Index *stride = index_stride(in->algebra, x, nest_axis(in->nest));
    for (int i = 0; i < x->value_count; i++)
        if (!x->values[i]->low) return false;
    return stride && index_is_const(stride) && !index_uses_results(x, in->nest);
}

// Of conditions that differ by a constant, the strictest is enough.
static void require(Interior *in, const Index *x) {
    if (index_nonnegative(in->algebra, x)) return;
    for (int i = 0; i < in->conditions.count; i++) {
        const Index *slack = index_sub(in->algebra, x, in->conditions.items[i]);
        if (!index_is_const(slack)) continue;
        if (slack->constant < 0) in->conditions.items[i] = x;
        return;
    }
    VEC_PUSH(in->algebra->c, in->conditions, x);
}

static const Index *in_interior(Interior *in, const Index *x);

// What the atom is in the interior, or NULL if that is no simpler.
static const Index *atom_in_interior(void *data, const Atom *atom) {
    Interior *in = data;
    Algebra *a = in->algebra;
    if (atom->kind == ATOM_VALUE || atom->kind == ATOM_DIV) return NULL;
    const Index *x = in_interior(in, atom->left), *y = in_interior(in, atom->right);
    bool swaps = atom->kind != ATOM_MOD && index_mentions(y, nest_axis(in->nest));
    const Index *moving = swaps ? y : x, *fixed = swaps ? x : y;
    if (!index_mentions(moving, nest_axis(in->nest)) || index_mentions(fixed, nest_axis(in->nest)))
        return NULL;
    if (!is_plain(in, moving) || !is_plain(in, fixed)) return NULL;
    if (atom->kind != ATOM_MOD) {
        require(in,
                atom->kind == ATOM_MIN ? index_sub(a, fixed, moving) : index_sub(a, moving, fixed));
        return moving;
    }
    if (index_estimate(fixed) < nest_steps(in->nest) / 2) return NULL;
    if (index_estimate(moving) >= index_estimate(fixed)) moving = index_sub(a, moving, fixed);
    require(in, moving);
    require(in, index_offset(a, index_sub(a, fixed, moving), -1));
    return moving;
}

static const Index *in_interior(Interior *in, const Index *x) {
    return index_is_polynomial(x) ? x : index_rewrite_atoms(in->algebra, x, atom_in_interior, in);
}

static IndexList find_interior(Algebra *a, const Instr *nest) {
    Interior in = {a, nest, {0}};
    if (nest->kind != IR_NEST || nest->traits & ~MAY_MISBEHAVE || nest_steps(nest) < SHORTEST)
        return in.conditions;
    VEC_EACH (yield, nest->blocks[0]->yields)
        if (yield->type.rank) return in.conditions;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (!instr_is_light(instr)) return in.conditions;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr->kind == IR_READ)
            VEC_EACH (subscript, instr->indices) in_interior(&in, subscript);
    return in.conditions;
}

// A tile's bare product must keep its form. The divisions in it only undo a reshape.
static bool has_borders(const void *algebra, const Instr *nest) {
    int count = find_interior((Algebra *)algebra, nest).count;
    return count && count <= MOST_CONDITIONS && instr_size(nest) <= LARGEST_BODY &&
           !contraction_around(((const Algebra *)algebra)->c, nest);
}

static void peel(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    const Block *body = old->blocks[0];
    IndexList conditions = find_interior(b->algebra, old);
    Instr *nest = rewrite_open_nest(r, old);
    Instr *branch = ir_begin_if(b, rewrite_bounds(r, conditions));
    ValueList sides[2];
    for (int side = 0; side < 2; side++) {
        b->block = branch->blocks[side];
        rewrite_block(r, body);
        sides[side] = rewrite_values(r, body->yields);
    }
    ValueList yields = ir_end_if(b, branch, sides[0], sides[1]);
    for (int i = 0; i < yields.count; i++) rewrite_yield(r, nest, old, i, yields.items[i]);
    rewrite_bind_all(r, old->results, rewrite_close_nest(r, nest, old));
}

Function *peel_borders(const Function *f) {
    return rewrite_cpu_where(f, has_borders, peel, f->algebra);
}

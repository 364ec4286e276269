// In `sum(if inside { x[i + k - 1] * w[k] } else { 0 } for k)` the branch hides a contraction's
// terms. It moves on to one factor, where it is mere padding. Zero times infinity is not zero, so
// that version runs only if the other factor proves to be finite.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/guards/sampling.h"

// A branch around the product that is a sum's term.
typedef struct {
    Algebra *algebra;
    const Instr *root, *branch;
    const Value *guarded; // The factor that keeps the branch.
    const Instr *other;   // The read that leaves it.
} GuardedTerm;

// Whether each factor is used again along some map, so that they would make a contraction. The
// weights of a large window will also do, since `pad windows` then takes it.
static bool factors_are_reused(const GuardedTerm *t) {
    enum { MANY = 8, LARGE_WINDOW = 25, MANY_WINDOWS = 256 };
    Compiler *c = t->algebra->c;
    double uses[2] = {1, 1}, terms = 1;
    for (const Instr *nest = t->branch->parent->owner; nest != t->root->parent->owner;
         nest = nest->parent->owner) {
        if (nest->kind != IR_NEST || index_inside(nest_extent(nest), t->root)) return false;
        bool in_guarded = value_varies_with(c, t->guarded, nest) ||
                          value_varies_with(c, t->branch->operands.items[0], nest);
        bool in_other = value_varies_with(c, t->other->results.items[0], nest);
        if (nest_is(nest, COMBINE_SUM))
            terms *= nest_steps(nest);
        else if (in_guarded != in_other)
            uses[in_guarded] *= nest_steps(nest);
    }
    const Instr *outer = t->branch->parent->owner->parent->owner;
    if (outer && nest_is(outer, COMBINE_SUM) && !instr_on_gpu(outer) && terms >= LARGE_WINDOW &&
        uses[1] >= MANY_WINDOWS)
        return true;
    return uses[0] >= MANY && uses[1] >= MANY && terms >= MANY;
}

static bool is_guarded_term(const void *term, const Instr *branch) {
    GuardedTerm *t = (GuardedTerm *)term;
    const Instr *sum = branch->parent->owner;
    if (branch->kind != IR_IF || branch->results.count != 1 || !instr_is_light(branch) ||
        !nest_is(sum, COMBINE_SUM) || branch->parent->yields.items[0] != branch->results.items[0] ||
        !value_is_float_zero(branch->blocks[1]->yields.items[0]))
        return false;
    const Instr *product = value_op(branch->blocks[0]->yields.items[0], OP_MUL);
    for (int side = 0; product && side < 2; side++) {
        t->branch = branch;
        t->guarded = product->operands.items[side];
        t->other = value_def(product->operands.items[!side], IR_READ);
        if (t->other && !t->other->traits &&
            !instr_contains(t->root, t->other->operands.items[0]->block) &&
            !index_uses_results(access_position(t->algebra, t->other), t->root) &&
            factors_are_reused(t))
            return branch_is_often_taken(t->algebra, branch, 0);
    }
    return false;
}

static bool find_guarded_term(Algebra *a, const Instr *root, GuardedTerm *t) {
    *t = (GuardedTerm){.algebra = a, .root = root};
    return root->kind == IR_NEST && outermost_nest(root) == root &&
           !(root->traits & ~MAY_MISBEHAVE) && nest_all(root, combine_stacks) &&
           instr_any(root, is_guarded_term, t);
}

static bool guard_factor(Rewriter *r, const Instr *instr) {
    const GuardedTerm *t = r->pass;
    if (instr != t->branch) return false;
    Builder *b = &r->b;
    Instr *branch = ir_begin_if(b, rewrite_value(r, instr->operands.items[0]));
    rewrite_block(r, instr->blocks[0]);
    Value *factor = rewrite_value(r, t->guarded);
    factor =
        ir_end_if(b, branch, VALUES(b->c, factor), VALUES(b->c, ir_int(b, factor->type.dtype, 0)))
            .items[0];
    Value *other = ir_read(b, rewrite_value(r, t->other->operands.items[0]),
                           rewrite_indices(r, t->other->indices).items);
    rewrite_bind(r, instr->results.items[0], ir_binary(b, OP_MUL, factor, other));
    return true;
}

static void copy_both_ways(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    GuardedTerm t;
    find_guarded_term(b->algebra, root, &t);
    Instr *branch = ir_begin_if(b, ir_is_finite(b, rewrite_value(r, t.other->operands.items[0])));
    Rewriter inside = rewrite_with(r, guard_factor, &t);
    rewrite_copy(&inside, root);
    rewrite_else_copy(r, branch, root);
}

static bool hides_terms(const void *algebra, const Instr *root) {
    return find_guarded_term((Algebra *)algebra, root, &(GuardedTerm){0});
}

Function *unguard_terms(const Function *f) {
    return rewrite_cpu_where(f, hides_terms, copy_both_ways, f->algebra);
}

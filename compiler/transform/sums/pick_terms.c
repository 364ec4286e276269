// `sum(if label[n] == k { m[k] } else { 0 } for k)`, which is the gradient of a total for each
// group, has one term that counts. Here only that is made.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/sums/keys.h"

static Site site_of(const Instr *sum) {
    return (Site){.nests = {sum}, .count = 1, .how = COMBINE_SUM};
}

static bool has_one_term(const void *algebra, const Instr *sum) {
    enum { FEWEST_STEPS = 12 };
    if (!nest_is(sum, COMBINE_SUM) || sum->traits & ~MAY_MISBEHAVE || !nest_has_light_body(sum) ||
        nest_steps(sum) < FEWEST_STEPS)
        return false;
    Site site = site_of(sum);
    Keys keys = keys_find((Algebra *)algebra, &site, 1);
    VEC_EACH (need, keys.needs)
        if (!index_nonnegative((Algebra *)algebra, need)) return false;
    // The key is read even if there are no steps.
    return keys.count && !keys.multiplied &&
           (!sum->traits || !instr_contains(sum, keys.items[0].value->block));
}

static void pick(Rewriter *r, const Instr *sum) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Site site = site_of(sum);
    Keys keys = keys_find(a, &site, 1);
    rewrite_forget(r, sum);
    const Index *at = key_enter(r, &site, &keys.items[0]);
    const Index *later = index_offset(a, index_sub(a, rewrite_index(r, nest_extent(sum)), at), -1);
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, later));
    Value *term = rewrite_slice(r, sum, site_term(&site));
    ValueList zero = VALUES(b->c, ir_int(b, term->type.dtype, 0));
    rewrite_bind_all(r, sum->results, ir_end_if(b, branch, VALUES(b->c, term), zero));
}

Function *pick_terms(const Function *f) { return rewrite_where(f, has_one_term, pick, f->algebra); }

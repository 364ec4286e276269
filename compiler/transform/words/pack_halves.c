// Some processors multiply two pairs of bf16s as fast as one pair of f32s, but take subnormal
// numbers for zero and give none. So a large product first finds each operand's least magnitude,
// and runs as it was written unless those show that nothing can be subnormal.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/symmetry.h"
#include "transform/words/words.h"

#include <float.h>
#include <math.h>

// The bits of a bf16 after its first. A sum of products is a multiple of its factors' last places.
enum { FRACTION_BITS = 7 };

// Whether it is a widened bf16, or a map of such.
static bool holds_halves(const Value *x) {
    while (x->def && nest_is(x->def, COMBINE_STACK)) x = x->def->blocks[0]->yields.items[0];
    if (!value_def(x, IR_CAST)) return false;
    const Value *narrow = x->def->operands.items[0];
    return value_def(narrow, IR_READ) && narrow->type.dtype == DT_BF16;
}

static bool is_stored_half(const Value *x) {
    return holds_halves(value_def(x, IR_READ) ? x->def->operands.items[0] : x);
}

static bool multiplies_halves(const void *algebra, const Instr *nest) {
    enum { SHORTEST_SIDE = 24, LEAST_WORK = 1 << 22 };
    Algebra *a = (Algebra *)algebra;
    Contraction found;
    return nest->kind == IR_NEST && host_runs_block(nest->parent) && !nest->stays &&
           contraction_match(a->c, nest, &found) && found.sum_count == 1 &&
           found.term->type.dtype == DT_F32 && contraction_sums_float_products(&found) &&
           is_stored_half(found.left) && is_stored_half(found.right) &&
           fmin(fmin(found.m, found.n), found.k) >= SHORTEST_SIDE &&
           found.m * found.n * found.k >= LEAST_WORK && !symmetry_pays(a, &found);
}

// Of those that are not zero. It is NaN if one is.
static Value *least_magnitude(const Words *w, bool is_right) {
    const Contraction *found = &w->found;
    Builder *b = &w->r->b;
    Grid grid = {0};
    const Index *term = words_open_operand(w, &grid, is_right, w->terms, NULL);
    Value *x = words_term(w, is_right ? found->right : found->left, term);
    Value *is_zero = ir_binary(b, OP_EQ, x, ir_float(b, DT_F32, 0));
    x = ir_select(b, is_zero, ir_float(b, DT_F32, INFINITY), ir_unary(b, OP_ABS, x));
    return ir_end_grid(b, &grid, x, COMBINE_MIN);
}

static Value *all_is_normal(const Words *w) {
    Builder *b = &w->r->b;
    Value *left = least_magnitude(w, false), *right = least_magnitude(w, true);
    Value *least_term = ir_float(b, DT_F32, ldexp(FLT_MIN, 2 * (FRACTION_BITS + 1)));
    return ir_binary(
        b, OP_AND,
        ir_binary(b, OP_LE, ir_float(b, DT_F32, FLT_MIN), ir_binary(b, OP_MIN, left, right)),
        ir_binary(b, OP_LE, least_term, ir_binary(b, OP_MUL, left, right)));
}

static Value *join_halves(const Words *w, const Value *operand, Value *const *parts) {
    (void)operand;
    return ir_binary(&w->r->b, OP_PAIR_HALVES, parts[0], parts[1]);
}

// An operand that meets few of the other's rows or columns is packed a tile at a time.
static Value *store_if_reused(const Words *w, bool is_right) {
    enum { FEW = 512 };
    double own = is_right ? w->found.n : w->found.m, other = is_right ? w->found.m : w->found.n;
    return other <= FEW && own > other ? NULL : words_store(w, is_right);
}

static void multiply_pairs(const Words *w) {
    Builder *b = &w->r->b;
    Value *stored[2], *operands[3] = {[2] = ir_float(b, DT_F32, 0)};
    for (int side = 0; side < 2; side++) stored[side] = store_if_reused(w, side);
    Grid maps = {0}, sum = {0};
    rewrite_forget(w->r, w->found.maps[0]);
    words_open_maps(w, &maps, 0, w->found.map_count);
    const Index *at = words_open(w, &sum);
    for (int side = 0; side < 2; side++)
        operands[side] = stored[side] ? words_read(w, stored[side], side, &maps, at)
                                      : words_pack(w, side ? w->found.right : w->found.left, at);
    words_finish(w, &maps, ir_end_grid(b, &sum, ir_op(b, OP_DOT_HALVES, operands), COMBINE_SUM));
}

static void copy_both_ways(Rewriter *r, const Instr *nest) {
    Words w = {.r = r, .in_word = 2, .join = join_halves};
    contraction_match(r->b.c, nest, &w.found);
    words_count(&w);
    Instr *branch = ir_begin_if(&r->b, all_is_normal(&w));
    multiply_pairs(&w);
    rewrite_else_copy(r, branch, nest);
}

Function *pack_halves(const Function *f) {
    if (!f->has_half_dots) return (Function *)f;
    return rewrite_cpu_where(f, multiplies_halves, copy_both_ways, f->algebra);
}

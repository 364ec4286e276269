// A product of small integers takes its terms two at a time. Neighbouring elements share a 32-bit
// word, and one instruction multiplies both pairs and adds the products.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

static bool fits_in_i16(const Value *x) {
    if (value_def(x, IR_CAST)) {
        DType from = x->def->operands.items[0]->type.dtype;
        return dtype_bytes(from) == 1 || from == DT_I16;
    }
    const Value *part = value_def(x, IR_READ) ? x->def->operands.items[0] : NULL;
    while (part && part->type.rank)
        part = part->def && nest_is(part->def, COMBINE_STACK)
                   ? part->def->blocks[0]->yields.items[0]
                   : NULL;
    return part && fits_in_i16(part);
}

static bool multiplies_small_integers(const void *compiler, const Instr *nest) {
    Contraction found;
    if (!contraction_match((Compiler *)compiler, nest, &found) || found.sum_count != 1)
        return false;
    const Instr *product = value_op(found.term, OP_MUL);
    if (!product || found.term->type.dtype != DT_I32 || !nest_is(found.sums[0], COMBINE_SUM))
        return false;
    VEC_EACH (factor, product->operands)
        if ((factor != found.left && factor != found.right) || !fits_in_i16(factor)) return false;
    return true;
}

typedef struct {
    Rewriter *r;
    Contraction found;
    const Index *terms, *pairs;
} Pairing;

static void open_maps(const Pairing *p, Grid *grid, int first, int end) {
    for (int i = first; i < end; i++) {
        Instr *nest = grid->nests[grid->rank] = rewrite_open_nest(p->r, p->found.maps[i]);
        grid->axes[grid->rank++] = index_var(p->r->b.algebra, nest_axis(nest));
    }
}

static const Index *open_pairs(const Pairing *p, Grid *grid) {
    Instr *nest = grid->nests[grid->rank] = ir_begin_nest(&p->r->b, p->pairs, "pair");
    return grid->axes[grid->rank++] = index_var(p->r->b.algebra, nest_axis(nest));
}

static Value *operand_at(const Pairing *p, const Value *operand, const Index *term) {
    const Contraction *found = &p->found;
    const Index *others = operand == found->right
                              ? nests_extent(p->r->b.algebra, found->maps, found->m_count)
                              : nests_extent(p->r->b.algebra, found->maps + found->m_count,
                                             found->map_count - found->m_count);
    // Only the maps' axes stay bound.
    ValueList axes = {0};
    for (int i = 0; i < found->map_count; i++) {
        const Value *axis = nest_axis(found->maps[i]);
        VEC_PUSH(p->r->b.c, axes, rewrite_is_bound(p->r, axis) ? rewrite_value(p->r, axis) : NULL);
    }
    rewrite_forget(p->r, found->maps[0]);
    VEC_EACH (axis, axes) rewrite_bind(p->r, nest_axis(found->maps[axis_at]), axis);
    rewrite_bind_axis(p->r, found->sums[0], term);
    return rewrite_slice_out_of(p->r, found->maps[0], operand, rewrite_index(p->r, others));
}

// An odd last term is paired with zero.
static Value *pack_pair(const Pairing *p, const Value *operand, const Index *pair) {
    Builder *b = &p->r->b;
    Algebra *a = b->algebra;
    const Index *even = index_scale(a, pair, 2), *odd = index_offset(a, even, 1);
    const Index *last = index_offset(a, p->terms, -1);
    Value *low = ir_binary(b, OP_AND, operand_at(p, operand, even), ir_int(b, DT_I32, 0xffff));
    Value *high = ir_select(b, ir_nonnegative(b, index_sub(a, last, odd)),
                            operand_at(p, operand, index_min(a, odd, last)), ir_int(b, DT_I32, 0));
    return ir_binary(b, OP_OR, low, ir_binary(b, OP_SHL, high, ir_int(b, DT_I32, 16)));
}

// The left operand as M by pairs, or the right one as pairs by N.
static Value *pack_operand(const Pairing *p, bool is_right) {
    const Contraction *found = &p->found;
    Grid grid = {0};
    rewrite_forget(p->r, found->maps[0]);
    if (!is_right) open_maps(p, &grid, 0, found->m_count);
    const Index *pair = open_pairs(p, &grid);
    if (is_right) open_maps(p, &grid, found->m_count, found->map_count);
    Value *word = pack_pair(p, is_right ? found->right : found->left, pair);
    return ir_end_grid(&p->r->b, &grid, word, COMBINE_STACK);
}

static void pair(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Pairing p = {.r = r};
    const Contraction *found = &p.found;
    contraction_match(b->c, nest, &p.found);
    p.terms = rewrite_index(r, nest_extent(found->sums[0]));
    p.pairs = index_ceil_div(b->algebra, p.terms, 2);
    Value *left = pack_operand(&p, false), *right = pack_operand(&p, true);
    Grid maps = {0}, sum = {0};
    rewrite_forget(r, nest);
    open_maps(&p, &maps, 0, found->map_count);
    const Index *in_left[MAX_RANK], *in_right[MAX_RANK];
    for (int i = 0; i < found->map_count; i++)
        *(i < found->m_count ? &in_left[i] : &in_right[i - found->m_count + 1]) = maps.axes[i];
    in_left[found->m_count] = in_right[0] = open_pairs(&p, &sum);
    Value *word = ir_read(b, left, in_left);
    Value *term = ir_binary(b, OP_DOT_PAIRS, word, ir_read(b, right, in_right));
    rewrite_bind(r, found->total, ir_end_grid(b, &sum, term, COMBINE_SUM));
    Value *element = rewrite_slice(r, nest, found->element);
    rewrite_bind(r, nest->results.items[0], ir_end_grid(b, &maps, element, COMBINE_STACK));
}

Function *pair_terms(const Function *f) {
    return rewrite_cpu_where(f, multiplies_small_integers, pair, f->algebra->c);
}

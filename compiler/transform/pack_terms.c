// A product of small integers takes its terms several at a time. Neighbouring elements share a
// 32-bit word, and one instruction multiplies them all and adds the products: two i16s on any
// processor, and four bytes on some.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

typedef struct {
    int64_t low, high;
} Range;

static bool is_within(Range range, int64_t low, int64_t high) {
    return range.low >= low && range.high <= high;
}

// Of an i32, or of the elements of a tensor of them. It sees through a zero point.
static Range range_of(const Value *x, int depth) {
    enum { DEEPEST = 8 };
    const Range any = {INT32_MIN, INT32_MAX};
    if (!x->def || depth > DEEPEST) return any;
    if (nest_is(x->def, COMBINE_STACK) && x->def->results.count == 1)
        return range_of(x->def->blocks[0]->yields.items[0], depth + 1);
    if (value_def(x, IR_READ)) return range_of(x->def->operands.items[0], depth);
    if (value_def(x, IR_CONST) && !x->type.rank)
        return (Range){x->def->constant.i, x->def->constant.i};
    if (value_def(x, IR_CAST)) {
        DType from = x->def->operands.items[0]->type.dtype;
        if (from == DT_I16) return (Range){INT16_MIN, INT16_MAX};
        if (from == DT_I8) return (Range){INT8_MIN, INT8_MAX};
        if (from == DT_BOOL) return (Range){0, 1};
        return from == DT_U8 ? (Range){0, UINT8_MAX} : any;
    }
    if (!value_op(x, OP_ADD) && !value_op(x, OP_SUB)) return any;
    Range a = range_of(x->def->operands.items[0], depth + 1);
    Range b = range_of(x->def->operands.items[1], depth + 1);
    Range both = value_op(x, OP_ADD) ? (Range){a.low + b.low, a.high + b.high}
                                     : (Range){a.low - b.high, a.high - b.low};
    return is_within(both, any.low, any.high) ? both : any;
}

static bool fits(const Value *x, int64_t low, int64_t high) {
    return is_within(range_of(x, 0), low, high);
}

static bool multiplies_small_integers(const void *compiler, const Instr *nest) {
    Contraction found;
    if (!contraction_match((Compiler *)compiler, nest, &found) || found.sum_count != 1)
        return false;
    const Instr *product = value_op(found.term, OP_MUL);
    if (!product || found.term->type.dtype != DT_I32 || !nest_is(found.sums[0], COMBINE_SUM))
        return false;
    VEC_EACH (factor, product->operands)
        if ((factor != found.left && factor != found.right) || !fits(factor, INT16_MIN, INT16_MAX))
            return false;
    return true;
}

// Flipping each byte's top bit adds 128 to an i8, which makes it a u8, and takes 128 from a u8.
enum { TOP_BITS = (int32_t)0x80808080 };

typedef struct {
    Rewriter *r;
    Contraction found;
    const Index *terms, *words;
    int in_word;
    bool is_left_signed;
    bool right_follows_k; // As a layer's weights do. Its words then keep that layout.
    bool flips_right;     // The instruction wants one side's bytes signed and the other's not.
} Packing;

// Whether it is made from memory that lies along K.
static bool follows_k(Algebra *a, const Value *x, const Value *k) {
    if (value_def(x, IR_READ)) {
        const Index *stride = index_stride(a, access_position(a, x->def), (Value *)k);
        return stride && index_is(stride, 1);
    }
    if (!value_def(x, IR_CAST) && !value_def(x, IR_OP)) return false;
    VEC_EACH (operand, x->def->operands)
        if (follows_k(a, operand, k)) return true;
    return false;
}

static void choose_words(Packing *p) {
    const Value *sides[] = {p->found.left, p->found.right};
    bool is_signed[2], are_bytes = p->r->from->has_byte_dots;
    for (int i = 0; i < 2; i++) {
        is_signed[i] = fits(sides[i], INT8_MIN, INT8_MAX);
        are_bytes &= is_signed[i] || fits(sides[i], 0, UINT8_MAX);
    }
    p->in_word = are_bytes ? 4 : 2;
    p->right_follows_k = follows_k(p->r->b.algebra, p->found.right, nest_axis(p->found.sums[0]));
    p->is_left_signed = is_signed[0];
    p->flips_right = are_bytes && is_signed[0] == is_signed[1];
    p->terms = rewrite_index(p->r, nest_extent(p->found.sums[0]));
    p->words = index_ceil_div(p->r->b.algebra, p->terms, p->in_word);
}

static void open_maps(const Packing *p, Grid *grid, int first, int end) {
    for (int i = first; i < end; i++)
        ir_grid_add(grid, p->r->b.algebra, rewrite_open_nest(p->r, p->found.maps[i]));
}

static const Index *open_words(const Packing *p, Grid *grid) {
    return ir_grid_add(grid, p->r->b.algebra, ir_begin_nest(&p->r->b, p->words, "word"));
}

static Value *operand_at(const Packing *p, const Value *operand, const Index *term) {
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

// Terms past the last are zero.
static Value *pack_word(const Packing *p, const Value *operand, const Index *word) {
    Builder *b = &p->r->b;
    Algebra *a = b->algebra;
    const Index *last = index_offset(a, p->terms, -1);
    int bits = 32 / p->in_word;
    Value *packed = NULL;
    for (int i = 0; i < p->in_word; i++) {
        const Index *term = index_offset(a, index_scale(a, word, p->in_word), i);
        Value *part = operand_at(p, operand, i ? index_min(a, term, last) : term);
        if (i)
            part = ir_select(b, ir_nonnegative(b, index_sub(a, last, term)), part,
                             ir_int(b, DT_I32, 0));
        part = ir_binary(b, OP_AND, part, ir_int(b, DT_I32, (1 << bits) - 1));
        if (i) part = ir_binary(b, OP_SHL, part, ir_int(b, DT_I32, (int64_t)i * bits));
        packed = i ? ir_binary(b, OP_OR, packed, part) : part;
    }
    return packed;
}

// The left operand as M by words, or the right one as words by N or N by words.
static Value *pack_operand(const Packing *p, bool is_right) {
    const Contraction *found = &p->found;
    Builder *b = &p->r->b;
    Grid grid = {0};
    bool has_words_first = is_right && !p->right_follows_k;
    rewrite_forget(p->r, found->maps[0]);
    const Index *at = has_words_first ? open_words(p, &grid) : NULL;
    open_maps(p, &grid, is_right ? found->m_count : 0,
              is_right ? found->map_count : found->m_count);
    if (!has_words_first) at = open_words(p, &grid);
    Value *word = pack_word(p, is_right ? found->right : found->left, at);
    if (is_right && p->flips_right) word = ir_binary(b, OP_XOR, word, ir_int(b, DT_I32, TOP_BITS));
    return ir_end_grid(b, &grid, word, COMBINE_STACK);
}

static Value *multiply_words(const Packing *p, Value *left, Value *right) {
    Builder *b = &p->r->b;
    if (p->in_word == 2) return ir_binary(b, OP_DOT_PAIRS, left, right);
    Value *operands[] = {p->is_left_signed ? right : left, p->is_left_signed ? left : right,
                         ir_int(b, DT_I32, 0)};
    return ir_op(b, OP_DOT_BYTES, operands);
}

// For each row, what flipping the right operand adds to its totals. Sums wrap, so this is exact.
static Value *find_excess(const Packing *p, Value *left) {
    Builder *b = &p->r->b;
    Grid rows = ir_begin_grid(b, p->found.m_count, left->type.sizes), sum = {0};
    const Index *at[MAX_RANK];
    for (int i = 0; i < rows.rank; i++) at[i] = rows.axes[i];
    at[rows.rank] = open_words(p, &sum);
    Value *term = multiply_words(p, ir_read(b, left, at), ir_int(b, DT_I32, TOP_BITS));
    return ir_end_grid(b, &rows, ir_end_grid(b, &sum, term, COMBINE_SUM), COMBINE_STACK);
}

static void pack(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Packing p = {.r = r};
    const Contraction *found = &p.found;
    contraction_match(b->c, nest, &p.found);
    choose_words(&p);
    Value *left = pack_operand(&p, false), *right = pack_operand(&p, true);
    Value *excess = p.flips_right ? find_excess(&p, left) : NULL;
    Grid maps = {0}, sum = {0};
    rewrite_forget(r, nest);
    open_maps(&p, &maps, 0, found->map_count);
    const Index *in_left[MAX_RANK], *in_right[MAX_RANK];
    int n_count = found->map_count - found->m_count;
    for (int i = 0; i < found->m_count; i++) in_left[i] = maps.axes[i];
    for (int i = 0; i < n_count; i++)
        in_right[i + !p.right_follows_k] = maps.axes[found->m_count + i];
    in_left[found->m_count] = in_right[p.right_follows_k ? n_count : 0] = open_words(&p, &sum);
    Value *word = ir_read(b, left, in_left);
    Value *term = multiply_words(&p, word, ir_read(b, right, in_right));
    Value *total = ir_end_grid(b, &sum, term, COMBINE_SUM);
    if (excess) total = ir_binary(b, OP_SUB, total, ir_read(b, excess, in_left));
    rewrite_bind(r, found->total, total);
    Value *element = rewrite_slice(r, nest, found->element);
    rewrite_bind(r, nest->results.items[0], ir_end_grid(b, &maps, element, COMBINE_STACK));
}

Function *pack_terms(const Function *f) {
    return rewrite_cpu_where(f, multiplies_small_integers, pack, f->algebra->c);
}

// A product of small integers takes its terms several at a time: two i16s on any processor, and
// four bytes on some.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/words/words.h"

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
    Words words; // First, so that join_integers can find the rest.
    bool is_left_signed;
    bool flips_right; // The instruction wants one side's bytes signed and the other's not.
} Packing;

static Value *join_integers(const Words *w, const Value *operand, Value *const *parts) {
    Builder *b = &w->r->b;
    int bits = 32 / w->in_word;
    Value *word = NULL;
    for (int i = 0; i < w->in_word; i++) {
        Value *part = ir_binary(b, OP_AND, parts[i], ir_int(b, DT_I32, (1 << bits) - 1));
        if (i) part = ir_binary(b, OP_SHL, part, ir_int(b, DT_I32, (int64_t)i * bits));
        word = i ? ir_binary(b, OP_OR, word, part) : part;
    }
    bool is_flipped = operand == w->found.right && ((const Packing *)w)->flips_right;
    return is_flipped ? ir_binary(b, OP_XOR, word, ir_int(b, DT_I32, TOP_BITS)) : word;
}

static void choose_words(Packing *p) {
    Words *w = &p->words;
    const Value *sides[] = {w->found.left, w->found.right};
    bool is_signed[2], are_bytes = w->r->from->has_byte_dots;
    for (int i = 0; i < 2; i++) {
        is_signed[i] = fits(sides[i], INT8_MIN, INT8_MAX);
        are_bytes &= is_signed[i] || fits(sides[i], 0, UINT8_MAX);
    }
    w->in_word = are_bytes ? 4 : 2;
    p->is_left_signed = is_signed[0];
    p->flips_right = are_bytes && is_signed[0] == is_signed[1];
    words_count(w);
}

static Value *multiply_words(const Packing *p, Value *left, Value *right) {
    Builder *b = &p->words.r->b;
    if (p->words.in_word == 2) return ir_binary(b, OP_DOT_PAIRS, left, right);
    Value *operands[] = {p->is_left_signed ? right : left, p->is_left_signed ? left : right,
                         ir_int(b, DT_I32, 0)};
    return ir_op(b, OP_DOT_BYTES, operands);
}

// For each row, what flipping the right operand adds to its totals. Sums wrap, so this is exact.
static Value *find_excess(const Packing *p, Value *left) {
    const Words *w = &p->words;
    Builder *b = &w->r->b;
    Grid rows = ir_begin_grid(b, w->found.m_count, left->type.sizes), sum = {0};
    Value *word = words_read(w, left, false, &rows, words_open(w, &sum));
    Value *term = multiply_words(p, word, ir_int(b, DT_I32, TOP_BITS));
    return ir_end_grid(b, &rows, ir_end_grid(b, &sum, term, COMBINE_SUM), COMBINE_STACK);
}

static void pack(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Packing p = {.words = {.r = r, .join = join_integers}};
    const Words *w = &p.words;
    contraction_match(b->c, nest, &p.words.found);
    choose_words(&p);
    Value *left = words_store(w, false), *right = words_store(w, true);
    Value *excess = p.flips_right ? find_excess(&p, left) : NULL;
    Grid maps = {0}, sum = {0};
    rewrite_forget(r, nest);
    words_open_maps(w, &maps, 0, w->found.map_count);
    const Index *at = words_open(w, &sum);
    Value *word = words_read(w, left, false, &maps, at);
    Value *term = multiply_words(&p, word, words_read(w, right, true, &maps, at));
    Value *total = ir_end_grid(b, &sum, term, COMBINE_SUM);
    if (excess) total = ir_binary(b, OP_SUB, total, ir_read(b, excess, maps.axes));
    words_finish(w, &maps, total);
}

Function *pack_terms(const Function *f) {
    return rewrite_cpu_where(f, multiplies_small_integers, pack, f->algebra->c);
}

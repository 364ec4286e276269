// Arithmetic on pixels, samples and counts is written in i32 or i64, so that it cannot overflow.
// Where 8, 16 or 32 bits give the same answer it is done in those, of which a vector holds more.
//
// Every value that can have a twin gets one beside it. Some are then replaced by their twins, and
// whichever of the two nobody uses is dropped.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/twins.h"

#include <math.h>

typedef struct {
    const Function *f;
    Width w;
    Twin *twins;
    Rewriter *r; // NULL during the survey.
    Slot *slot;  // Takes a twin out of the branch that is being copied.
} Narrowing;

static Twin *twin_of(const Narrowing *n, const Value *value) {
    return &n->twins[value_slot(n->f, value)];
}

static bool is_wide(const Narrowing *n, const Value *value) {
    DType t = value->type.dtype;
    return !value->type.rank && dtype_is_integer(t) && dtype_bytes(t) > n->w.bytes;
}

static Value *new_value(const Narrowing *n, const Value *old) {
    return n->r ? rewrite_value(n->r, old) : NULL;
}

// Whether the bool comes from comparing numbers that stay wider than the twins.
static bool is_wide_mask(const Narrowing *n, const Value *mask) {
    const Instr *def = value_def(mask, IR_OP) ? mask->def : value_def(mask, IR_CAST);
    if (!def || mask->type.dtype != DT_BOOL) return false;
    if (twin_of(n, mask)->exists) return twin_of(n, mask)->packs_masks;
    const Value *operand = VEC_LAST(def->operands);
    return dtype_bytes(operand->type.dtype) > n->w.bytes || is_wide_mask(n, operand);
}

static Twin index_twin(const Narrowing *n, const Index *x);

static Twin atom_twin(const Narrowing *n, const Atom *atom) {
    if (atom->kind == ATOM_VALUE) return *twin_of(n, atom->value);
    return twin_op(n->w, atom_op(atom), index_twin(n, atom->left), index_twin(n, atom->right));
}

static Twin index_twin(const Narrowing *n, const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (!twin_of(n, x->values[i])->exists) return (Twin){0};
    Twin sum = twin_constant(n->w, x->constant);
    for (const Term *term = x->terms; term != x->terms + x->term_count; term++) {
        Twin product = atom_twin(n, term->atoms[0]);
        for (int i = 1; i < term->degree; i++)
            product = twin_op(n->w, OP_MUL, product, atom_twin(n, term->atoms[i]));
        if (term->coefficient != 1 && term->coefficient != -1)
            product = twin_op(n->w, OP_MUL, product, twin_constant(n->w, term->coefficient));
        sum = twin_op(n->w, term->coefficient == -1 ? OP_SUB : OP_ADD, sum, product);
    }
    return sum;
}

// In x m + y (c - m) the two weights add up to c, so it is no larger than c times x or y.
static Twin as_blend(const Narrowing *n, const Instr *sum, Twin twin) {
    for (int way = 0; way < 8; way++) {
        const Instr *first = value_op(sum->operands.items[way & 1], OP_MUL),
                    *second = value_op(sum->operands.items[!(way & 1)], OP_MUL);
        if (!first || !second) break;
        const Value *weight = first->operands.items[!(way & 2)];
        const Instr *rest = value_op(second->operands.items[!(way & 4)], OP_SUB);
        if (!rest || rest->operands.items[1] != weight) continue;
        Twin whole = *twin_of(n, rest->operands.items[0]);
        if (twin_of(n, weight)->low < 0 || twin_of(n, rest->results.items[0])->low < 0) continue;
        Twin either = twin_either(*twin_of(n, first->operands.items[!!(way & 2)]),
                                  *twin_of(n, second->operands.items[!!(way & 4)]));
        Twin most = twin_op((Width){NULL, n->w.bytes}, OP_MUL, either, whole);
        twin.low = fmax(twin.low, most.low);
        twin.high = fmin(twin.high, most.high);
    }
    return twin;
}

static Twin op_twin(const Narrowing *n, const Instr *instr) {
    ValueList operands = instr->operands;
    if (!is_wide(n, VEC_LAST(operands))) return (Twin){0};
    Twin y = *twin_of(n, VEC_LAST(operands));
    if (instr->op != OP_SELECT) {
        Twin result = twin_op(n->w, instr->op, *twin_of(n, operands.items[0]), y);
        return result.exists && instr->op == OP_ADD ? as_blend(n, instr, result) : result;
    }
    Twin x = *twin_of(n, operands.items[1]), either = twin_either(x, y);
    either.packs_masks |= is_wide_mask(n, operands.items[0]);
    if (either.exists && n->r)
        either.value = ir_select(n->w.b, new_value(n, operands.items[0]), x.value, y.value);
    return either;
}

// A narrow result's `value` is the result itself.
static Twin cast_twin(const Narrowing *n, const Value *source, const Value *result) {
    DType from = source->type.dtype, to = result->type.dtype;
    if (!is_wide(n, source)) {
        if (!is_wide(n, result) || (from != DT_BOOL && !dtype_is_integer(from))) return (Twin){0};
        Twin x = twin_source(n->w, from, new_value(n, source));
        x.packs_masks = is_wide_mask(n, source);
        return x;
    }
    Twin x = *twin_of(n, source);
    if (!x.exists || is_wide(n, result)) return x;
    // Only an i32 becomes a float as cheaply as the wide value would.
    bool needs_range = !dtype_is_integer(to);
    if (needs_range && (!twin_is_exact(n->w, x) || (to != DT_BOOL && n->w.bytes < 4)))
        return (Twin){0};
    if (n->r) x.value = ir_cast(n->w.b, needs_range ? twin_exact_value(n->w, x) : x.value, to);
    return x;
}

// For an instruction that holds no block.
static Twin plain_twin(const Narrowing *n, const Instr *instr) {
    const Value *result = instr->results.items[0];
    switch (instr->kind) {
    case IR_CONST: return is_wide(n, result) ? twin_constant(n->w, instr->constant.i) : (Twin){0};
    case IR_INDEX: return index_twin(n, instr->indices.items[0]);
    case IR_NONNEG:
        return twin_op(n->w, OP_LE, twin_constant(n->w, 0), index_twin(n, instr->indices.items[0]));
    case IR_OP: return op_twin(n, instr);
    case IR_CAST: return cast_twin(n, instr->operands.items[0], result);
    default: return (Twin){0};
    }
}

// A bound on the steps, or -1. Failing a tight one, it is as many terms as a twin can hold.
static int64_t most_steps(const Narrowing *n, const Instr *nest, Twin term) {
    Algebra *a = n->f->algebra;
    const Index *tight = index_ceiling(a, nest_extent(nest));
    if (tight) return tight->constant;
    double largest = fmax(fmax(-term.low, term.high), 1);
    const Index *held = index_const(a, (int64_t)((ldexp(1, 8 * n->w.bytes - 1) - 1) / largest));
    return index_nonnegative(a, index_sub(a, held, nest_extent(nest))) ? held->constant : -1;
}

// A sum is taken only once, so its twin must be exact.
static Twin sum_twin(const Narrowing *n, const Instr *nest, int position) {
    const Value *result = nest->results.items[position];
    if (nest->combines.items[position] != COMBINE_SUM || !is_wide(n, result)) return (Twin){0};
    Twin term = *twin_of(n, nest->blocks[0]->yields.items[position]);
    int64_t steps = term.exists ? most_steps(n, nest, term) : -1;
    if (steps < 0) return (Twin){0};
    Twin total = twin_within(twin_total(term, steps), result->type.dtype);
    bool gains = !total.packs_masks || n->w.bytes == 4;
    return gains && twin_is_exact(n->w, total) ? total : (Twin){0};
}

static Twin branch_twin(const Narrowing *n, const Instr *branch) {
    if (branch->results.count != 1 || !is_wide(n, branch->results.items[0])) return (Twin){0};
    return twin_either(*twin_of(n, branch->blocks[0]->yields.items[0]),
                       *twin_of(n, branch->blocks[1]->yields.items[0]));
}

// Whether the result is to come from its twin. Widening that again costs about as much as one
// narrow step saves, but any step is worth taking out of 64 bits, for which vectors lack much.
static bool is_replaced(const Narrowing *n, const Value *result) {
    Twin x = *twin_of(n, result);
    if (!x.exists || !outermost_nest(result->def)) return false;
    if (!is_wide(n, result)) return true;
    if (!twin_is_exact(n->w, x)) return false;
    if (n->w.bytes == 4) return x.steps > 0;
    return !x.packs_masks && x.steps > (value_op(result, OP_MUL) ? 2 : 1); // That widens for free.
}

// The routines of contractions have their own ways with small integers.
static bool is_left_alone(const Narrowing *n, const Instr *instr) {
    Contraction found;
    return instr->kind == IR_NEST && contraction_match(n->f->algebra->c, instr, &found);
}

// Finds each value's twin, and tells whether any is replaced.
static bool survey(Narrowing *n, const Block *block) {
    bool gains = false;
    VEC_EACH (instr, block->instrs) {
        if (is_left_alone(n, instr)) continue;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            gains |= survey(n, instr->blocks[side]);
        VEC_EACH (result, instr->results) {
            Twin x = instr->kind == IR_NEST ? sum_twin(n, instr, result_at)
                     : instr->kind == IR_IF ? branch_twin(n, instr)
                                            : plain_twin(n, instr);
            *twin_of(n, result) = is_wide(n, result) ? twin_within(x, result->type.dtype) : x;
            gains |= is_replaced(n, result);
        }
    }
    return gains;
}

static void bind_to_twin(const Narrowing *n, const Value *old) {
    Builder *b = n->w.b;
    Twin x = *twin_of(n, old);
    Value *value = x.value;
    if (is_wide(n, old)) value = ir_cast(b, twin_exact_value(n->w, x), old->type.dtype);
    // As a subscript it then still fits in 32 bits.
    if (value->type.dtype == DT_I64 && value_def(value, IR_CAST) && !value->low) {
        value->low = index_const(b->algebra, (int64_t)x.low);
        value->high = index_const(b->algebra, (int64_t)x.high);
    }
    rewrite_bind(n->r, old, value);
}

static void narrow_sums(Narrowing *n, const Instr *old) {
    Rewriter *r = n->r;
    Instr *nest = rewrite_open_nest(r, old);
    rewrite_block(r, old->blocks[0]);
    rewrite_locate(r, old);
    VEC_EACH (yield, old->blocks[0]->yields) {
        bool is_narrow = twin_of(n, old->results.items[yield_at])->exists;
        rewrite_yield(r, nest, old, yield_at,
                      is_narrow ? twin_of(n, yield)->value : rewrite_value(r, yield));
    }
    ValueList totals = rewrite_close_nest(r, nest, old);
    rewrite_bind_all(r, old->results, totals);
    VEC_EACH (result, old->results) {
        twin_of(n, result)->value = totals.items[result_at];
        if (twin_of(n, result)->exists) bind_to_twin(n, result);
    }
}

static void copy_side(Rewriter *r, const Block *side) {
    Narrowing *n = r->pass;
    Slot *slot = n->slot;
    rewrite_block(r, side);
    slot->value = twin_of(n, side->yields.items[0])->value;
    n->slot = slot;
}

static Value *copy_branch(Narrowing *n, const Instr *old) {
    Slots slots = {0};
    n->slot = NEW(n->w.b->c, Slot);
    VEC_PUSH(n->w.b->c, slots, n->slot);
    rewrite_with_slots(n->r, old, slots, copy_side);
    return slots.items[0]->value;
}

static bool narrow(Rewriter *r, const Instr *old) {
    Narrowing *n = r->pass;
    bool has_twin = false;
    VEC_EACH (result, old->results) has_twin |= twin_of(n, result)->exists;
    if (!has_twin) return false;
    if (old->kind == IR_NEST) {
        narrow_sums(n, old);
        return true;
    }
    const Value *result = old->results.items[0];
    if (old->kind != IR_IF) rewrite_copy(r, old);
    twin_of(n, result)->value = old->kind == IR_IF ? copy_branch(n, old) : plain_twin(n, old).value;
    if (is_replaced(n, result)) bind_to_twin(n, result);
    return true;
}

Function *narrow_integers(const Function *f) {
    if (function_uses_gpus(f)) return (Function *)f; // Their registers hold one number each.
    for (int bytes = 1; bytes <= 4; bytes *= 2) {
        Narrowing n = {.f = f, .w = {NULL, bytes}, .twins = VALUE_TABLE(f, Twin)};
        if (!survey(&n, f->body)) continue;
        Rewriter r = rewrite_begin(f, narrow, &n);
        n.r = &r;
        n.w.b = &r.b;
        f = rewrite_end(&r);
    }
    return (Function *)f;
}

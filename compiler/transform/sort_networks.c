// Sorts a short vector of fixed length with a network of exchanges. That is only scalars, so whole
// vectors sort many rows at once, and a median keeps only the exchanges that it needs.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { FEW_FLOATS = 12, MOST_KEYS = 32, MANY_ROWS = 1024 };

typedef struct {
    Builder *b;
    Value **keys;
    int count;
    bool descending;
} Network;

// NaN counts as the largest.
static Value *is_less(Builder *b, Value *x, Value *y) {
    Value *less = ir_unary(b, OP_NOT, ir_binary(b, OP_LE, y, x));
    return ir_binary(b, OP_AND, less, ir_binary(b, OP_EQ, x, x));
}

static void exchange(const Network *n, int early, int late) {
    Value **low = &n->keys[n->descending ? late : early],
          **high = &n->keys[n->descending ? early : late];
    Value *x = *low, *y = *high;
    Value *swaps = dtype_is_float(x->type.dtype) ? is_less(n->b, y, x) : NULL;
    *low = swaps ? ir_select(n->b, swaps, y, x) : ir_binary(n->b, OP_MIN, x, y);
    *high = swaps ? ir_select(n->b, swaps, x, y) : ir_binary(n->b, OP_MAX, x, y);
}

// Only neighbours change places, so 0 and -0 keep theirs.
static void sort_stably(const Network *n) {
    for (int sweep = 0; sweep < n->count; sweep++)
        for (int at = sweep % 2; at + 1 < n->count; at += 2) exchange(n, at, at + 1);
}

// Batcher's odd-even merges, of ever longer runs.
static void sort_by_merging(const Network *n) {
    for (int run = 1; run < n->count; run *= 2)
        for (int gap = run; gap; gap /= 2)
            for (int at = gap % run; at + gap < n->count; at++) {
                bool leads = (at - gap % run) / gap % 2 == 0;
                if (leads && at / (2 * run) == (at + gap) / (2 * run)) exchange(n, at, at + gap);
            }
}

static bool is_known_order(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_SORTED;
}

// The network for floats grows with the square of their number. Only lanes repay a large one, and
// its derivative would take long to compile.
static int most_floats(const Function *f, const Instr *sorted) {
    double rows = 1;
    for (const Instr *outer = sorted; outer; outer = outer->parent->owner)
        if (outer->kind == IR_NEST) rows *= nest_steps(outer);
    bool has_lanes =
        rows >= MANY_ROWS && !value_on_gpu(sorted->operands.items[0]) && !instr_on_gpu(sorted);
    return has_lanes && !function_holds(f, IR_DERIVE) ? MOST_KEYS : FEW_FLOATS;
}

static void choose_way(Rewriter *r, const Instr *sorted) {
    Builder *b = &r->b;
    Value *keys = rewrite_value(r, sorted->operands.items[1]),
          *result = rewrite_value(r, sorted->operands.items[0]);
    const Index *count = keys->type.sizes[0];
    bool is_float = dtype_is_float(keys->type.dtype);
    if (index_is_const(count) && count->constant > 0 &&
        count->constant <= (is_float ? most_floats(r->from, sorted) : MOST_KEYS)) {
        ValueList elements = {0};
        b->placement = result->placement;
        for (int i = 0; i < count->constant; i++)
            VEC_PUSH(b->c, elements,
                     ir_read(b, keys, (const Index *[]){index_const(b->algebra, i)}));
        Network network = {b, elements.items, elements.count, sorted->flag};
        (is_float ? sort_stably : sort_by_merging)(&network);
        result = ir_stack(b, elements);
    }
    rewrite_bind(r, sorted->results.items[0], result);
}

Function *sort_by_networks(const Function *f) {
    return rewrite_where(f, is_known_order, choose_way, NULL);
}

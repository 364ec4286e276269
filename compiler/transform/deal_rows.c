// A scatter of rows into a large tensor, as in an embedding's gradient, may write one row twice. To
// share it, the tensor's rows are dealt out to the threads. Each goes through the whole scatter,
// and skips what is not its own, so every row still takes its writes in order.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum {
    SHORTEST_ROW = 32, // For each hand, to pay for the skipping.
    LEAST_ELEMENTS = 1 << 16,
    MOST_HANDS = 16,
    USUAL_THREADS = 4,
};

typedef struct {
    const Instr *write, *row; // The second is the outermost nest that keeps to one row.
    const Index *length;      // Its elements.
    const Index *hands, *hand;
} Deal;

// The write at the bottom of nests that hold nothing else but light work; or NULL.
static const Instr *only_write(const Instr *nest) {
    const Instr *found = NULL;
    VEC_EACH (instr, nest->blocks[0]->instrs) {
        bool writes = instr->traits & HAS_WRITES;
        if (writes ? found != NULL : !instr_is_light(instr)) return NULL;
        if (writes) found = instr;
    }
    if (!found || found->kind == IR_WRITE) return found;
    return found->kind == IR_NEST && !found->results.count ? only_write(found) : NULL;
}

static bool find_deal(Algebra *a, const Instr *scatter, Deal *d) {
    const Instr *update = scatter->parent->owner;
    if (scatter->kind != IR_NEST || !update || update->kind != IR_UPDATE ||
        outermost_nest(scatter) != scatter || scatter->results.count ||
        scatter->traits & HAS_EFFECTS)
        return false;
    *d = (Deal){.write = only_write(scatter)};
    if (!d->write || d->write->indices.count < 2 || nest_writes_apart(a, scatter)) return false;
    const Index *elements = index_const(a, 1);
    for (const Instr *nest = d->write; nest != scatter;) {
        nest = nest->parent->owner;
        elements = index_mul(a, elements, nest_extent(nest));
        if (index_inside(d->write->indices.items[0], nest)) continue;
        d->row = nest;
        d->length = elements;
    }
    // Which check fails first must not depend on the hands.
    return d->row && d->row != scatter && !(d->row->traits & MAY_FAIL) &&
           !index_inside(d->length, scatter) && index_estimate(d->length) >= 2 * SHORTEST_ROW &&
           index_estimate(elements) >= LEAST_ELEMENTS;
}

static bool scatters_rows(const void *algebra, const Instr *scatter) {
    return find_deal((Algebra *)algebra, scatter, &(Deal){0});
}

// A hand's rows are neighbours, and so are likely those that its thread has just filled.
static bool guard_row(Rewriter *r, const Instr *instr) {
    const Deal *d = r->pass;
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    if (instr != d->row) return false;
    const Index *rows = rewrite_index(r, d->write->operands.items[0]->type.sizes[0]);
    const Index *share = index_div_up(a, rows, d->hands);
    const Index *within =
        index_sub(a, rewrite_index(r, d->write->indices.items[0]), index_mul(a, d->hand, share));
    Instr *branch = ir_begin_if(b, ir_binary(b, OP_LT, ir_cast(b, ir_index(b, within), DT_U64),
                                             ir_cast(b, ir_index(b, share), DT_U64)));
    rewrite_copy(r, instr);
    ir_end_if(b, branch, (ValueList){0}, (ValueList){0});
    return true;
}

static void deal(Rewriter *r, const Instr *scatter) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Deal d;
    find_deal(a, scatter, &d);
    int threads = r->from->threads ? r->from->threads : USUAL_THREADS;
    d.hands = index_div(a, rewrite_index(r, d.length), index_const(a, SHORTEST_ROW));
    d.hands = index_min(a, d.hands, index_const(a, threads < MOST_HANDS ? threads : MOST_HANDS));
    d.hands = index_max(a, d.hands, index_const(a, 1));
    Instr *hands = ir_begin_nest(b, d.hands, "hand");
    hands->flag = hands->writes_apart = true;
    d.hand = index_var(a, nest_axis(hands));
    Instr *steps = rewrite_open_nest(r, scatter);
    rewrite_block_with(r, scatter->blocks[0], guard_row, &d);
    ir_end_nest_here(b, steps);
    ir_end_nest_here(b, hands);
}

Function *deal_rows(const Function *f) {
    if (f->threads == 1) return (Function *)f;
    return rewrite_cpu_where(f, scatters_rows, deal, f->algebra);
}

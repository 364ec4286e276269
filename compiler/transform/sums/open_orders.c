// An order for open sizes was chosen by guesses. This builds the test that the real ones bear it
// out.
#include "transform/sums/network.h"

// As an f64, which cannot overflow.
static Value *steps_of(Rewriter *r, const Site *s, Axes axes) {
    Builder *b = &r->b;
    Value *steps = ir_float(b, DT_F64, 1);
    for (int i = 0; i < s->count; i++) {
        if (!(axes >> i & 1)) continue;
        Value *extent = ir_index(b, rewrite_index(r, nest_extent(s->nests[i])));
        steps = ir_binary(b, OP_MUL, steps, ir_cast(b, extent, DT_F64));
    }
    return steps;
}

typedef struct {
    Value *steps, *largest_stored, *largest_view;
} Measures;

static void measure(Rewriter *r, const Site *s, const Part *p, Measures *so_far) {
    if (!p) return;
    Builder *b = &r->b;
    Value **most =
        p->factor && p->factor->is_view ? &so_far->largest_view : &so_far->largest_stored;
    *most = ir_binary(b, OP_MAX, *most, steps_of(r, s, p->axes));
    if (p->factor) return;
    so_far->steps = ir_binary(b, OP_ADD, so_far->steps, steps_of(r, s, part_step_axes(p)));
    measure(r, s, p->left, so_far);
    measure(r, s, p->right, so_far);
}

static Measures measures_of(Rewriter *r, const Site *s, const Part *last) {
    Builder *b = &r->b;
    Value *zero = ir_float(b, DT_F64, 0);
    Measures all = {zero, zero, ir_float(b, DT_F64, (double)ROOM_FOR_PART / VIEWS_IN_PART)};
    measure(r, s, last, &all);
    return all;
}

static Value *suits_sizes(Rewriter *r, const Site *s, Measures order) {
    Builder *b = &r->b;
    Value *room = ir_binary(b, OP_MUL, order.largest_view, ir_float(b, DT_F64, VIEWS_IN_PART));
    Value *fewest = ir_binary(b, OP_MAX, ir_float(b, DT_F64, network_fewest_terms(s)),
                              ir_binary(b, OP_MUL, order.steps, ir_float(b, DT_F64, 0.5)));
    return ir_binary(b, OP_AND, ir_binary(b, OP_LE, fewest, steps_of(r, s, site_all_axes(s))),
                     ir_binary(b, OP_LE, order.largest_stored, room));
}

Value *orders_favour(Rewriter *r, const Site *s, const Orders *orders, int which) {
    Builder *b = &r->b;
    Measures own = measures_of(r, s, orders->last[which]);
    Value *suits = suits_sizes(r, s, own);
    if (which + 1 == orders->count) return suits;
    Value *rival = measures_of(r, s, orders->last[which + 1]).steps;
    return ir_binary(b, OP_AND, suits, ir_binary(b, OP_LE, own.steps, rival));
}

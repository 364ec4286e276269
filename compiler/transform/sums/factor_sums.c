// `sum(a[i, j] * b[j, k] * c[k, l] for j, k)` takes n^4 steps as it is written, and 2 n^3 as two
// matrix products. Here each factor is taken out of the sums that it ignores, and those that would
// hide a matrix product, as `w` does in `sum(a[i, k] * b[k, j] * w[k] for k)`, join an operand.
//
// Both orders have the same bound on their rounding error, but not the same infinities, nor the
// same underflows. So the sum is made again as written unless the result is finite, and unless what
// multiplied a partial sum was too small to make anything of its underflow.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/sums/network.h"

#include <math.h>

typedef struct {
    Network network;
    Orders orders;
} Factoring;

// Positions in a network's `nests`.
typedef struct {
    int at[MAX_RANK], count;
    Axes axes;
} Layout;

typedef struct {
    Value *tensor;
    Layout layout;
} Made;

typedef struct {
    Rewriter *r;
    const Network *n;
    DType dtype;
    Value *gain; // The most by which an underflow has been multiplied, as an f64.
} Maker;

// Those of `axes` that it lacks go at the end, in the order of the nests.
static void lay_out(Layout *layout, Axes axes) {
    for (int i = 0; i < MAX_RANK; i++)
        if ((axes & ~layout->axes) >> i & 1) layout->at[layout->count++] = i;
    layout->axes |= axes;
}

static void lay_out_like(Layout *layout, const Layout *model, Axes axes) {
    for (int i = 0; i < model->count; i++) lay_out(layout, axes & 1U << model->at[i]);
}

static Layout in_nest_order(Axes axes) {
    Layout layout = {0};
    lay_out(&layout, axes);
    return layout;
}

// A view keeps the order of its tensor.
static Layout layout_of_factor(const Network *n, const Factor *f) {
    Layout layout = {0};
    if (f->is_view)
        VEC_EACH (subscript, f->value->def->indices)
            for (int i = 0; i < n->site.count; i++)
                if (index_mentions(subscript, nest_axis(n->site.nests[i])))
                    lay_out(&layout, 1U << i);
    lay_out(&layout, f->axes);
    return layout;
}

// The right part's own axes take the place of what is summed, so that neither part is transposed.
// The result's first axis stays first, so that all steps can share its bands.
static Layout layout_of_sum(const Network *n, Axes axes, const Layout *left, const Layout *right) {
    if (axes == site_outer_axes(&n->site)) return in_nest_order(axes);
    if (axes == left->axes) return *left;
    Layout layout = in_nest_order(axes & site_outer_axes(&n->site) & 1);
    int last_summed = left->count;
    for (int i = 0; i < left->count; i++)
        if (!(axes >> left->at[i] & 1)) last_summed = i;
    for (int i = 0; i < last_summed; i++) lay_out(&layout, axes & 1U << left->at[i]);
    lay_out_like(&layout, right, axes & ~left->axes);
    lay_out_like(&layout, left, axes);
    return layout;
}

static Grid open_axes(const Maker *m, const Layout *layout) {
    Grid grid = {0};
    for (int i = 0; i < layout->count; i++) site_open_axis(m->r, &m->n->site, layout->at[i], &grid);
    return grid;
}

static Value *element_of(const Maker *m, const Made *made) {
    const Index *at[MAX_RANK];
    for (int i = 0; i < made->layout.count; i++)
        at[i] = rewrite_axis(m->r, m->n->site.nests[made->layout.at[i]]);
    return ir_read(&m->r->b, made->tensor, at);
}

static Made make_factor(const Maker *m, const Factor *f) {
    Builder *b = &m->r->b;
    const Instr *root = m->n->site.nests[0];
    Layout layout = layout_of_factor(m->n, f);
    rewrite_forget(m->r, root);
    Grid grid = open_axes(m, &layout);
    Value *element = ir_cast(b, rewrite_slice(m->r, root, f->value), m->dtype);
    if (f->divides) element = ir_binary(b, OP_DIV, ir_float(b, m->dtype, 1), element);
    return (Made){ir_end_grid(b, &grid, element, COMBINE_STACK), layout};
}

// As an f64. It is NaN if an element is.
static Value *largest_magnitude(const Maker *m, const Made *made) {
    Builder *b = &m->r->b;
    Grid grid = open_axes(m, &made->layout);
    Value *magnitude = ir_unary(b, OP_ABS, element_of(m, made));
    return ir_cast(b, ir_end_grid(b, &grid, magnitude, COMBINE_MAX), DT_F64);
}

static void note_multiplier(Maker *m, const Made *multiplier, const Part *multiplied) {
    if (!multiplied->right || !dtype_is_float(m->dtype)) return;
    Builder *b = &m->r->b;
    Value *most = ir_binary(b, OP_MAX, largest_magnitude(m, multiplier), ir_float(b, DT_F64, 1));
    m->gain = ir_binary(b, OP_MUL, m->gain, most);
}

static Made make_part(Maker *m, const Part *p) {
    if (p->factor) return make_factor(m, p->factor);
    Builder *b = &m->r->b;
    Made left = make_part(m, p->left), right = p->right ? make_part(m, p->right) : (Made){0};
    Layout own = layout_of_sum(m->n, p->axes, &left.layout, &right.layout), summed = {0};
    lay_out_like(&summed, &left.layout, ~p->axes);
    Grid maps = open_axes(m, &own), sums = open_axes(m, &summed);
    Value *term = element_of(m, &left);
    if (p->right) term = ir_binary(b, OP_MUL, term, element_of(m, &right));
    Value *tensor = ir_end_grid(b, &maps, ir_end_grid(b, &sums, term, COMBINE_SUM), COMBINE_STACK);
    if (p->right) {
        note_multiplier(m, &left, p->right);
        note_multiplier(m, &right, p->left);
    }
    return (Made){tensor, own};
}

// An underflow may come to no more than the smallest normal number, or else to a tiny part of the
// largest result. Even then it may grow only so far, since some results can be much smaller.
static Value *can_be_trusted(const Maker *m, const Made *result) {
    Builder *b = &m->r->b;
    bool is_single = m->dtype == DT_F32;
    Value *largest = largest_magnitude(m, result);
    Value *most =
        ir_binary(b, OP_MUL, largest, ir_float(b, DT_F64, is_single ? 0x1p100 : 0x1p1000));
    most = ir_binary(b, OP_MAX, most, ir_float(b, DT_F64, 0x1p16));
    most = ir_binary(b, OP_MIN, most, ir_float(b, DT_F64, is_single ? 0x1p40 : 0x1p300));
    return ir_binary(b, OP_AND, ir_binary(b, OP_LT, largest, ir_float(b, DT_F64, INFINITY)),
                     ir_binary(b, OP_LE, m->gain, most));
}

// Gives an attempt.
static ValueList make_factored(Maker *m, const Part *last) {
    Builder *b = &m->r->b;
    m->gain = ir_float(b, DT_F64, 1);
    Made made = make_part(m, last);
    Value *is_sound = dtype_is_float(m->dtype) ? can_be_trusted(m, &made) : ir_bool(b, true);
    if (m->n->is_negated) {
        Grid grid = open_axes(m, &made.layout);
        Value *element = ir_binary(b, OP_SUB, ir_int(b, m->dtype, 0), element_of(m, &made));
        made.tensor = ir_end_grid(b, &grid, element, COMBINE_STACK);
    }
    return VALUES(b->c, made.tensor, is_sound);
}

// As make_factored, by the best of the orders from `first` on.
static ValueList try_orders(Maker *m, const Orders *orders, int first) {
    Builder *b = &m->r->b;
    Instr *branch = ir_begin_if(b, orders_favour(m->r, &m->n->site, orders, first));
    ValueList made = make_factored(m, orders->last[first]);
    if (first + 1 == orders->count) return attempt_end(b, branch, made);
    b->block = branch->blocks[1];
    return ir_end_if(b, branch, made, try_orders(m, orders, first + 1));
}

static Value *make_table(Rewriter *r, const void *plan) {
    const Factoring *f = plan;
    const Site *s = &f->network.site;
    Maker m = {.r = r, .n = &f->network, .dtype = site_term(s)->type.dtype};
    return site_table_or_as_written(r, s, try_orders(&m, &f->orders, 0));
}

static const void *plan_table(Algebra *a, const Site *s) {
    Network network;
    if (!network_find(a, s, &network)) return NULL;
    Factoring *f = NEW(a->c, Factoring);
    f->network = network;
    f->orders = network_orders(a->c, &f->network);
    return f->orders.count ? f : NULL;
}

Function *factor_sums(const Function *f) {
    return make_tables_ahead(f, (TableMaker){plan_table, make_table});
}

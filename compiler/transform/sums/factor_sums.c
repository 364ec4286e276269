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

// Gives an attempt.
static ValueList make_factored(Maker *m, const Part *last) {
    Builder *b = &m->r->b;
    m->gain = ir_float(b, DT_F64, 1);
    Made made = make_part(m, last);
    Value *is_sound = ir_bool(b, true);
    if (dtype_is_float(m->dtype)) {
        Value *most_gain = ir_float(b, DT_F64, m->dtype == DT_F32 ? 0x1p40 : 0x1p300);
        is_sound = ir_binary(b, OP_AND, ir_is_finite(b, made.tensor),
                             ir_binary(b, OP_LT, m->gain, most_gain));
    }
    if (m->n->is_negated) {
        Grid grid = open_axes(m, &made.layout);
        Value *element = ir_binary(b, OP_SUB, ir_int(b, m->dtype, 0), element_of(m, &made));
        made.tensor = ir_end_grid(b, &grid, element, COMBINE_STACK);
    }
    return VALUES(b->c, made.tensor, is_sound);
}

// As an f64, which cannot overflow.
static Value *steps_of(const Maker *m, Axes axes) {
    Builder *b = &m->r->b;
    Value *steps = ir_float(b, DT_F64, 1);
    for (int i = 0; i < m->n->site.count; i++) {
        if (!(axes >> i & 1)) continue;
        Value *extent = ir_index(b, rewrite_index(m->r, nest_extent(m->n->site.nests[i])));
        steps = ir_binary(b, OP_MUL, steps, ir_cast(b, extent, DT_F64));
    }
    return steps;
}

typedef struct {
    Value *steps, *largest_stored, *largest_view;
} Measures;

static void measure(const Maker *m, const Part *p, Measures *so_far) {
    if (!p) return;
    Builder *b = &m->r->b;
    Value **most =
        p->factor && p->factor->is_view ? &so_far->largest_view : &so_far->largest_stored;
    *most = ir_binary(b, OP_MAX, *most, steps_of(m, p->axes));
    if (p->factor) return;
    so_far->steps = ir_binary(b, OP_ADD, so_far->steps, steps_of(m, part_step_axes(p)));
    measure(m, p->left, so_far);
    measure(m, p->right, so_far);
}

static Measures measures_of(const Maker *m, const Part *last) {
    Builder *b = &m->r->b;
    Value *zero = ir_float(b, DT_F64, 0);
    Measures all = {zero, zero, ir_float(b, DT_F64, (double)ROOM_FOR_PART / VIEWS_IN_PART)};
    measure(m, last, &all);
    return all;
}

// The order of open sizes was chosen by guesses. No extent is 0 where this is true.
static Value *suits_sizes(const Maker *m, Measures order) {
    Builder *b = &m->r->b;
    Value *room = ir_binary(b, OP_MUL, order.largest_view, ir_float(b, DT_F64, VIEWS_IN_PART));
    Value *fewest = ir_binary(b, OP_MAX, ir_float(b, DT_F64, network_fewest_terms(m->n)),
                              ir_binary(b, OP_MUL, order.steps, ir_float(b, DT_F64, 0.5)));
    return ir_binary(b, OP_AND,
                     ir_binary(b, OP_LE, fewest, steps_of(m, site_all_axes(&m->n->site))),
                     ir_binary(b, OP_LE, order.largest_stored, room));
}

// As make_factored, by the best of the orders from `first` on.
static ValueList try_orders(Maker *m, const Orders *orders, int first) {
    Builder *b = &m->r->b;
    Measures own = measures_of(m, orders->last[first]);
    Value *is_best = suits_sizes(m, own);
    bool has_rival = first + 1 < orders->count;
    if (has_rival) {
        Value *rival = measures_of(m, orders->last[first + 1]).steps;
        is_best = ir_binary(b, OP_AND, is_best, ir_binary(b, OP_LE, own.steps, rival));
    }
    Instr *branch = ir_begin_if(b, is_best);
    ValueList made = make_factored(m, orders->last[first]);
    if (!has_rival) return attempt_end(b, branch, made);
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

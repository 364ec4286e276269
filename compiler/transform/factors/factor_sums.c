// `sum(a[i, j] * b[j, k] * c[k, l] for j, k)` takes n^4 steps as it is written, and 2 n^3 as two
// matrix products. Here each factor is taken out of the sums that it ignores.
//
// Both orders have the same bound on their rounding error, but not the same infinities, nor the
// same underflows. So the sum is made again as written unless the result is finite, and unless what
// multiplied a partial sum was too small to make anything of its underflow.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/factors/network.h"

#include <math.h>

typedef struct {
    Network network;
    Orders orders;
    Value *table; // The sum for each step of the nests around it.
} Factoring;
typedef VEC(Factoring *) Factorings;

typedef struct {
    Algebra *algebra;
    Map by_root, by_sum;
    bool any;
} Finder;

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
            for (int i = 0; i < n->count; i++)
                if (index_mentions(subscript, nest_axis(n->nests[i]))) lay_out(&layout, 1U << i);
    lay_out(&layout, f->axes);
    return layout;
}

// The right part's own axes take the place of what is summed, so that neither part is transposed.
// The result's first axis stays first, so that all steps can share its bands.
static Layout layout_of_sum(const Network *n, Axes axes, const Layout *left, const Layout *right) {
    if (axes == network_outer_axes(n)) return in_nest_order(axes);
    Layout layout = in_nest_order(axes & network_outer_axes(n) & 1);
    int last_summed = left->count;
    for (int i = 0; i < left->count; i++)
        if (!(axes >> left->at[i] & 1)) last_summed = i;
    for (int i = 0; i < last_summed; i++) lay_out(&layout, axes & 1U << left->at[i]);
    lay_out_like(&layout, right, axes & ~left->axes);
    lay_out_like(&layout, left, axes);
    return layout;
}

static Grid open_axes(const Maker *m, const Layout *layout) {
    Builder *b = &m->r->b;
    Grid grid = {0};
    for (int i = 0; i < layout->count; i++) {
        const Instr *old = m->n->nests[layout->at[i]];
        Instr *nest = ir_begin_nest(b, rewrite_index(m->r, nest_extent(old)), nest_axis(old)->name);
        rewrite_bind_axis(m->r, old, ir_grid_add(&grid, b->algebra, nest));
    }
    return grid;
}

static Value *element_of(const Maker *m, const Made *made) {
    const Index *at[MAX_RANK];
    for (int i = 0; i < made->layout.count; i++)
        at[i] = rewrite_axis(m->r, m->n->nests[made->layout.at[i]]);
    return ir_read(&m->r->b, made->tensor, at);
}

static Made tabulate(const Maker *m, const Value *old, Layout layout) {
    const Instr *root = m->n->nests[0];
    rewrite_forget(m->r, root);
    Grid grid = open_axes(m, &layout);
    Value *element = rewrite_slice(m->r, root, old);
    return (Made){ir_end_grid(&m->r->b, &grid, element, COMBINE_STACK), layout};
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
    if (p->factor) return tabulate(m, p->factor->value, layout_of_factor(m->n, p->factor));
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

// Gives the table, and whether it can be trusted.
static ValueList make_factored(Maker *m, const Part *last) {
    Builder *b = &m->r->b;
    m->gain = ir_float(b, DT_F64, 1);
    Made made = make_part(m, last);
    Value *is_sound = ir_bool(b, true);
    if (dtype_is_float(m->dtype)) {
        Value *most_gain = ir_float(b, DT_F64, m->dtype == DT_F32 ? 0x1p40 : 0x1p300);
        Value *is_finite =
            ir_binary(b, OP_LT, largest_magnitude(m, &made), ir_float(b, DT_F64, INFINITY));
        is_sound = ir_binary(b, OP_AND, is_finite, ir_binary(b, OP_LT, m->gain, most_gain));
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
    for (int i = 0; i < m->n->count; i++) {
        if (!(axes >> i & 1)) continue;
        Value *extent = ir_index(b, rewrite_index(m->r, nest_extent(m->n->nests[i])));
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
    return ir_binary(b, OP_AND, ir_binary(b, OP_LE, fewest, steps_of(m, network_all_axes(m->n))),
                     ir_binary(b, OP_LE, order.largest_stored, room));
}

// As make_factored, by the best of the orders from `first` on. With none, nothing can be trusted.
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
    b->block = branch->blocks[1];
    if (has_rival) return ir_end_if(b, branch, made, try_orders(m, orders, first + 1));
    Type type = made.items[0]->type;
    Value *nothing = type.rank ? ir_blank(b, type) : ir_zeros(b, type);
    return ir_end_if(b, branch, made, VALUES(b->c, nothing, ir_bool(b, false)));
}

static Value *make_table(Rewriter *r, const Factoring *f) {
    Builder *b = &r->b;
    const Network *n = &f->network;
    const Value *sum = network_sum(n)->results.items[0];
    Maker m = {.r = r, .n = n, .dtype = sum->type.dtype};
    ValueList tried = try_orders(&m, &f->orders, 0);
    Instr *branch = ir_begin_if(b, tried.items[1]);
    b->block = branch->blocks[1];
    if (!n->outer_count) rewrite_copy(r, network_sum(n));
    Value *as_written = tabulate(&m, sum, in_nest_order(network_outer_axes(n))).tensor;
    return ir_end_if(b, branch, VALUES(b->c, tried.items[0]), VALUES(b->c, as_written)).items[0];
}

static bool factor(Rewriter *r, const Instr *instr) {
    const Finder *s = r->pass;
    const Factorings *inside = map_get(&s->by_root, instr);
    if (inside) {
        Rewriter copier = *r;
        copier.duplicating = true;
        VEC_EACH (f, *inside) f->table = make_table(&copier, f);
    }
    const Factoring *f = map_get(&s->by_sum, instr);
    if (!f || !f->table) return false;
    Made table = {f->table, in_nest_order(network_outer_axes(&f->network))};
    rewrite_bind(r, instr->results.items[0], element_of(&(Maker){r, &f->network, 0, NULL}, &table));
    return true;
}

// It takes in as many of the nests around the sum as there is room for.
static bool note_sum(Finder *s, const Instr *sum) {
    Compiler *c = s->algebra->c;
    for (int depth = nests_around(sum->parent); depth >= 0; depth--) {
        Network network;
        if (!network_find(s->algebra, sum, depth, &network)) continue;
        Factoring *f = NEW(c, Factoring);
        f->network = network;
        f->orders = network_orders(c, &f->network);
        if (!f->orders.count) continue;
        const Instr *root = network.nests[0];
        if (!map_get(&s->by_root, root)) map_put(c, &s->by_root, root, NEW(c, Factorings));
        VEC_PUSH(c, *(Factorings *)map_get(&s->by_root, root), f);
        map_put(c, &s->by_sum, sum, f);
        return s->any = true;
    }
    return false;
}

static void find_sums(Finder *s, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (nest_is(instr, COMBINE_SUM) && note_sum(s, instr)) continue;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_sums(s, instr->blocks[side]);
    }
}

Function *factor_sums(const Function *f) {
    Finder s = {.algebra = f->algebra};
    find_sums(&s, f->body);
    if (!s.any) return (Function *)f;
    Rewriter r = rewrite_begin(f, factor, &s);
    return rewrite_end(&r);
}

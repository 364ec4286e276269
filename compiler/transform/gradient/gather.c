// Makes one contribution into plain IR.
//
// The axes that its subscripts ignore are summed first, which is where the gradient of a
// contraction becomes a contraction. What is left is gathered by each element of the tally if the
// subscripts can be solved and reach most of it, and is otherwise scattered into it in place.
#include "transform/gradient/inverse.h"

#include "ir/nest.h"

typedef struct {
    Settler *s;
    const Contribution *c;
    Inverse v;
    int order[MAX_RANK], kept_count; // The kept axes, as they lie in `presummed`.
    Value *presummed; // The sums over the free axes, or a convolution's kernel; or NULL.
    OpenList open;
} Gather;

Value *add_whole(Builder *b, Value *sum, Value *amount) {
    if (!sum) return amount;
    Grid grid = ir_begin_grid(b, sum->type.rank, sum->type.sizes);
    Value *element =
        ir_binary(b, OP_ADD, ir_read(b, sum, grid.axes), ir_read(b, amount, grid.axes));
    return ir_end_grid(b, &grid, element, COMBINE_STACK);
}

static void keep(Gather *g, Axes axes) {
    for (int axis = 0; axis < g->v.count; axis++)
        if (axes >> axis & 1) g->order[g->kept_count++] = axis;
}

// As the frames of a spectrogram do.
static bool takes_long_strides(const Equation *e) {
    enum { LONG_STRIDE = 8 };
    return e->digit_count && index_estimate(e->digits[0].stride) >= LONG_STRIDE &&
           index_is_known(e->digits[0].stride);
}

// As the tally lies in memory, with the windows' axes outside those that they slide along in short
// strides.
static void order_kept_axes(Gather *g) {
    const Inverse *v = &g->v;
    Axes windows = v->is_solved ? v->kept & ~v->solved : v->kept;
    for (int axis = 0; v->is_solved && axis < g->c->tally->type.rank; axis++) {
        for (const Equation *e = v->equations; e != v->equations + v->equation_count; e++) {
            if (e->first != axis) continue;
            if (e->overlaps && !takes_long_strides(e)) {
                keep(g, windows);
                windows = 0;
            }
            for (int i = e->digit_count - 1; i >= 0; i--) keep(g, 1U << e->digits[i].axis);
        }
    }
    keep(g, windows);
}

static void begin(Gather *g) {
    Rewriter *r = &g->s->r;
    rewrite_forget(r, g->c->root);
    for (int i = 0; i < g->v.count; i++)
        if (g->v.single >> i & 1) rewrite_bind_axis(r, g->v.nests[i], index_const(r->b.algebra, 0));
}

// Opens the path's nests that have no value yet, if they are among `axes`, and its branches.
static void open_path(Gather *g, Axes axes, bool with_branches) {
    int axis = 0;
    VEC_EACH (block, g->c->path) {
        const Instr *owner = block->owner;
        if (owner->kind == IR_IF && with_branches)
            open_old_branch(g->s, &g->open, g->c->root, block);
        if (owner->kind != IR_NEST) continue;
        if ((axis >= MAX_RANK || axes >> axis & 1) && !rewrite_is_bound(&g->s->r, nest_axis(owner)))
            open_old_nest(g->s, &g->open, g->c->root, owner, COMBINE_SUM);
        axis++;
    }
}

static void open_kept(Gather *g) {
    for (int i = 0; i < g->kept_count; i++)
        open_old_nest(g->s, &g->open, g->c->root, g->v.nests[g->order[i]], COMBINE_STACK);
}

static const Index *place_of(Gather *g, int axis) {
    Rewriter *r = &g->s->r;
    return rewrite_axis(r, g->v.nests[axis]);
}

static Value *amount(Gather *g) {
    if (!g->presummed) return slice(g->s, g->c->root, g->c->add->operands.items[1]);
    const Index *at[MAX_RANK];
    for (int i = 0; i < g->kept_count; i++) at[i] = place_of(g, g->order[i]);
    return ir_read(&g->s->r.b, g->presummed, at);
}

static void presum(Gather *g) {
    begin(g);
    open_kept(g);
    open_path(g, g->v.free, true);
    g->presummed = close_all(g->s, &g->open, amount(g));
}

static void open_tally(Gather *g, const Index **at) {
    Type type = rewrite_type(&g->s->r, g->c->tally->type);
    for (int axis = 0; axis < type.rank; axis++)
        at[axis] = open_axis(g->s, &g->open, type.sizes[axis], COMBINE_STACK);
}

static Value *gather(Gather *g) {
    const Index *at[MAX_RANK];
    begin(g);
    open_tally(g, at);
    open_path(g, (g->presummed ? g->v.kept : ~0U) & ~g->v.solved, false);
    open_guard(g->s, &g->open, inverse_bind(g->s, &g->v, at), 0);
    open_path(g, 0, !g->presummed);
    return close_all(g->s, &g->open, amount(g));
}

static Value *scatter(Gather *g, Value *sum, bool is_known) {
    Settler *s = g->s;
    Builder *b = &s->r.b;
    const Inverse *v = &g->v;
    Instr *update =
        ir_begin_update(b, sum ? sum : ir_zeros(b, rewrite_type(&s->r, g->c->tally->type)));
    bool is_reordered = is_known && v->is_box && (g->presummed || !v->free);
    begin(g);
    if (is_reordered) open_kept(g);
    open_path(g, is_reordered ? 0 : ~0U, true);
    const Index *at[MAX_RANK];
    for (int axis = 0; axis < g->c->add->indices.count; axis++)
        at[axis] = slice_index(s, g->c->root, g->c->add->indices.items[axis]);
    ir_write(b, update, at, amount(g), true)->is_distinct =
        is_reordered && v->is_solved && v->solved == v->kept;
    close_all(s, &g->open, NULL);
    return ir_end_update(b, update);
}

// Where an axis that was summed away has no steps, nothing says that the subscripts are in range.
static Value *scatter_presummed(Gather *g, Value *sum) {
    Rewriter *r = &g->s->r;
    Builder *b = &r->b;
    const Index *fewest = index_const(b->algebra, 1);
    for (int i = 0; i < g->v.count; i++)
        if (g->v.free >> i & 1)
            fewest = index_min(b->algebra, fewest,
                               slice_index(g->s, g->c->root, nest_extent(g->v.nests[i])));
    const Index *spare = index_offset(b->algebra, fewest, -1);
    if (ir_proves(b, spare)) return scatter(g, sum, true);
    if (!sum) sum = ir_zeros(b, rewrite_type(r, g->c->tally->type));
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, spare));
    return ir_end_if(b, branch, VALUES(b->c, scatter(g, sum, true)), VALUES(b->c, sum)).items[0];
}

static bool is_in_loop(const Instr *instr) {
    for (const Block *block = instr->parent; block->owner; block = block->parent)
        if (block->owner->kind == IR_LOOP) return true;
    return false;
}

// Gathering visits each element of the tally for each place of the windows, used or not. A GPU
// scatters colliding writes so slowly that this nearly always pays there.
static bool is_worth_gathering(const Gather *g) {
    const Inverse *v = &g->v;
    if (!v->is_solved) return false;
    double reach = 1;
    for (const Equation *e = v->equations; e != v->equations + v->equation_count; e++) {
        if (e->covers) continue;
        const Index *size = index_product(v->algebra, g->c->tally->type.sizes + e->first, e->count);
        const Index *steps = index_const(v->algebra, 1);
        for (int i = 0; i < e->digit_count; i++)
            steps = index_mul(v->algebra, steps, nest_extent(v->nests[e->digits[i].axis]));
        // A loop may take a small part of the tally at each step.
        bool is_vague =
            !index_is_known(size) && !index_is_const(index_sub(v->algebra, size, steps));
        if (is_vague && !e->overlaps && is_in_loop(g->c->root)) return false;
        reach *= index_estimate(steps) / (index_estimate(size) + 1e-9);
    }
    bool collides = v->solved != v->kept;
    return reach >= (collides && instr_on_gpu(g->c->root) ? 0.05 : 0.4);
}

// How far the window's axes move a position, at the least and at the most. False if not constant.
static bool window_reach(Gather *g, const Equation *e, const Index *range[2]) {
    Algebra *a = g->v.algebra;
    range[0] = range[1] = equation_origin(&g->v, e);
    for (int i = 0; i < g->v.count; i++) {
        Value *axis = nest_axis(g->v.nests[i]);
        const Index *stride = index_stride(a, range[0], axis);
        if (index_is(stride, 0)) continue;
        if (!index_is_const(stride) || g->v.solved >> i & 1) return false;
        const Index *ends[] = {index_const(a, 0), index_offset(a, nest_extent(g->v.nests[i]), -1)};
        for (int end = 0; end < 2; end++)
            range[end] = index_substitute(a, range[end], axis, ends[end != (stride->constant < 0)]);
    }
    return true;
}

// A factor of a convolution's gradient, with zeros around it.
typedef struct {
    const Value *factor, *kernel; // The second is the other factor.
    Axes axes;
    const Index *before[MAX_RANK], *sizes[MAX_RANK]; // By axis, for those that slide; old indices.
} Padding;

// Whether it is a product whose windows slide by one element, and only over one of the factors.
static bool find_padding(Gather *g, Padding *p) {
    Inverse *v = &g->v;
    Algebra *a = v->algebra;
    const Instr *product = value_op(g->c->add->operands.items[1], OP_MUL);
    if (!product || !v->is_solved || !v->is_box || !v->free || v->has_branches) return false;
    *p = (Padding){0};
    Axes sliding = 0;
    for (const Equation *e = v->equations; e != v->equations + v->equation_count; e++) {
        const Index *range[2];
        if (e->covers) continue;
        if (!e->overlaps || e->digit_count != 1 || e->count != 1 || e->digits[0].runs_back ||
            !index_is(e->digits[0].stride, 1) || !window_reach(g, e, range))
            return false;
        int axis = e->digits[0].axis;
        sliding |= 1U << axis;
        p->before[axis] = range[1];
        p->sizes[axis] =
            index_add(a, g->c->tally->type.sizes[e->first], index_sub(a, range[1], range[0]));
    }
    for (int i = 0; i < v->count; i++)
        if (index_inside(nest_extent(v->nests[i]), g->c->root)) return false;
    int side = (axes_of(v, product->operands.items[1]) & sliding) != 0;
    p->factor = product->operands.items[side];
    p->kernel = product->operands.items[!side];
    p->axes = axes_of(v, p->factor);
    return sliding && (p->axes & sliding) == sliding && !(p->axes & v->kept & ~v->solved) &&
           !(axes_of(v, p->kernel) & sliding);
}

static Value *pad_factor(Gather *g, const Padding *p) {
    Settler *s = g->s;
    Builder *b = &s->r.b;
    Algebra *a = b->algebra;
    Value *inside = ir_bool(b, true);
    begin(g);
    for (int i = 0; i < g->v.count; i++) {
        const Instr *nest = g->v.nests[i];
        if (p->axes >> i & 1 && !p->sizes[i])
            open_old_nest(s, &g->open, g->c->root, nest, COMBINE_STACK);
        if (!p->sizes[i]) continue;
        const Index *size = index_max(a, rewrite_index(&s->r, p->sizes[i]), index_const(a, 0));
        const Index *place = open_axis(s, &g->open, size, COMBINE_STACK);
        place = index_sub(a, place, rewrite_index(&s->r, p->before[i]));
        const Index *last = index_offset(a, rewrite_index(&s->r, nest_extent(nest)), -1);
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, place));
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, index_sub(a, last, place)));
        rewrite_bind_axis(&s->r, nest, place);
    }
    open_guard(s, &g->open, inside, 0);
    return close_all(s, &g->open, slice(s, g->c->root, p->factor));
}

// The kernel with its summed axes last, which is how a contraction reads it best. It is stored.
static void turn_kernel(Gather *g, const Padding *p) {
    Axes axes = axes_of(&g->v, p->kernel);
    g->kept_count = 0;
    keep(g, axes & g->v.solved);
    keep(g, axes & ~g->v.solved);
    begin(g);
    open_kept(g);
    if (g->kept_count) g->open.items[0].instr->flag = true;
    g->presummed = close_all(g->s, &g->open, slice(g->s, g->c->root, p->kernel));
}

// With the padding there are no guards, so this is itself a convolution.
static Value *gather_padded(Gather *g, const Padding *p) {
    Rewriter *r = &g->s->r;
    Value *padded = pad_factor(g, p);
    turn_kernel(g, p);
    const Index *at[MAX_RANK];
    begin(g);
    open_tally(g, at);
    open_path(g, ~g->v.solved, false);
    inverse_bind(g->s, &g->v, at);
    for (int i = 0, count = 0; i < g->v.count; i++) {
        if (!(p->axes >> i & 1)) continue;
        at[count] = place_of(g, i);
        if (p->sizes[i])
            at[count] = index_add(r->b.algebra, at[count], rewrite_index(r, p->before[i]));
        count++;
    }
    return close_all(g->s, &g->open,
                     ir_binary(&r->b, OP_MUL, amount(g), ir_read(&r->b, padded, at)));
}

Value *add_contribution(Settler *s, const Contribution *c, Value *sum) {
    Gather g = {.s = s, .c = c};
    Builder *b = &s->r.b;
    Padding padding;
    rewrite_locate(&s->r, c->add);
    bool is_known = inverse_find(b->algebra, c, &g.v);
    if (!is_known && !c->tally->type.rank) {
        g.v = (Inverse){.free = ~0U};
        presum(&g);
        return add_whole(b, sum, g.presummed);
    }
    if (!is_known) return scatter(&g, sum, false);
    order_kept_axes(&g);
    bool gathers = is_worth_gathering(&g);
    if (gathers && find_padding(&g, &padding))
        return add_whole(b, sum, gather_padded(&g, &padding));
    if (g.v.is_box && g.v.free && (gathers || !(g.v.conditions & g.v.free))) presum(&g);
    if (gathers) return add_whole(b, sum, gather(&g));
    return g.presummed ? scatter_presummed(&g, sum) : scatter(&g, sum, true);
}

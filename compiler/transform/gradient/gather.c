// Makes one contribution into plain IR.
//
// The axes that its subscripts ignore are summed first, which is where the gradient of a
// contraction becomes a contraction. What is left is gathered by each element of the tally if the
// subscripts can be solved and reach most of it, and is otherwise scattered into it in place.
#include "transform/gradient/gather.h"

#include "ir/nest.h"

Value *add_whole(Builder *b, Value *sum, Value *amount) {
    if (!sum) return amount;
    Grid grid = ir_begin_grid(b, sum->type.rank, sum->type.sizes);
    Value *element =
        ir_binary(b, OP_ADD, ir_read(b, sum, grid.axes), ir_read(b, amount, grid.axes));
    return ir_end_grid(b, &grid, element, COMBINE_STACK);
}

void gather_keep(Gather *g, Axes axes) {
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
                gather_keep(g, windows);
                windows = 0;
            }
            for (int i = e->digit_count - 1; i >= 0; i--) gather_keep(g, 1U << e->digits[i].axis);
        }
    }
    gather_keep(g, windows);
}

void gather_begin(Gather *g) {
    Rewriter *r = &g->s->r;
    rewrite_forget(r, g->c->root);
    for (int i = 0; i < g->v.count; i++)
        if (g->v.single >> i & 1) rewrite_bind_axis(r, g->v.nests[i], index_const(r->b.algebra, 0));
}

void gather_open_path(Gather *g, Axes axes, bool with_branches) {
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

void gather_open_kept(Gather *g) {
    for (int i = 0; i < g->kept_count; i++)
        open_old_nest(g->s, &g->open, g->c->root, g->v.nests[g->order[i]], COMBINE_STACK);
}

const Index *gather_place(Gather *g, int axis) {
    Rewriter *r = &g->s->r;
    return rewrite_axis(r, g->v.nests[axis]);
}

Value *gather_amount(Gather *g) {
    if (!g->presummed) return slice(g->s, g->c->root, g->c->add->operands.items[1]);
    const Index *at[MAX_RANK];
    for (int i = 0; i < g->kept_count; i++) at[i] = gather_place(g, g->order[i]);
    return ir_read(&g->s->r.b, g->presummed, at);
}

static void presum(Gather *g) {
    gather_begin(g);
    gather_open_kept(g);
    gather_open_path(g, g->v.free, true);
    g->presummed = close_all(g->s, &g->open, gather_amount(g));
}

void gather_open_tally(Gather *g, const Index **at) {
    Type type = rewrite_type(&g->s->r, g->c->tally->type);
    for (int axis = 0; axis < type.rank; axis++)
        at[axis] = open_axis(g->s, &g->open, type.sizes[axis], COMBINE_STACK);
}

Value *gather_element(Gather *g, const Index **at) {
    gather_begin(g);
    gather_open_path(g, (g->presummed ? g->v.kept : ~0U) & ~g->v.solved, false);
    open_guard(g->s, &g->open, inverse_bind(g->s, &g->v, at), 0);
    gather_open_path(g, 0, !g->presummed);
    return close_all(g->s, &g->open, gather_amount(g));
}

static Value *gather(Gather *g) {
    const Index *at[MAX_RANK];
    gather_open_tally(g, at);
    return gather_element(g, at);
}

Value *scatter_contribution(Gather *g, Value *sum, bool is_known) {
    Settler *s = g->s;
    Builder *b = &s->r.b;
    const Inverse *v = &g->v;
    Instr *update =
        ir_begin_update(b, sum ? sum : ir_zeros(b, rewrite_type(&s->r, g->c->tally->type)));
    bool is_reordered = is_known && v->is_box && (g->presummed || !v->free);
    gather_begin(g);
    if (is_reordered) gather_open_kept(g);
    gather_open_path(g, is_reordered ? 0 : ~0U, true);
    const Index *at[MAX_RANK];
    for (int axis = 0; axis < g->c->add->indices.count; axis++)
        at[axis] = slice_index(s, g->c->root, g->c->add->indices.items[axis]);
    ir_write(b, update, at, gather_amount(g), true)->is_distinct =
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
    if (ir_proves(b, spare)) return scatter_contribution(g, sum, true);
    if (!sum) sum = ir_zeros(b, rewrite_type(r, g->c->tally->type));
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, spare));
    return ir_end_if(b, branch, VALUES(b->c, scatter_contribution(g, sum, true)), VALUES(b->c, sum))
        .items[0];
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

Value *add_contribution(Settler *s, const Contribution *c, Value *sum) {
    Gather g = {.s = s, .c = c};
    Builder *b = &s->r.b;
    rewrite_locate(&s->r, c->add);
    bool is_known = inverse_find(b->algebra, c, &g.v);
    if (!is_known && !c->tally->type.rank) {
        g.v = (Inverse){.free = ~0U};
        presum(&g);
        return add_whole(b, sum, g.presummed);
    }
    if (!is_known) return scatter_contribution(&g, sum, false);
    order_kept_axes(&g);
    bool gathers = is_worth_gathering(&g);
    Value *convolution = gathers ? gather_convolution(&g) : NULL;
    if (convolution) return add_whole(b, sum, convolution);
    if (g.v.is_box && g.v.free && (gathers || !(g.v.conditions & g.v.free))) presum(&g);
    if (gathers) return add_whole(b, sum, gather(&g));
    return g.presummed ? scatter_presummed(&g, sum) : scatter_contribution(&g, sum, true);
}

// The gradient of a convolution by its input is another convolution, of the padded cotangent.
#include "transform/gradient/gather.h"

#include "ir/nest.h"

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
    gather_begin(g);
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
    gather_keep(g, axes & g->v.solved);
    gather_keep(g, axes & ~g->v.solved);
    gather_begin(g);
    gather_open_kept(g);
    if (g->kept_count) g->open.items[0].instr->flag = true;
    g->presummed = close_all(g->s, &g->open, slice(g->s, g->c->root, p->kernel));
}

// With the padding there are no guards, so this is itself a convolution.
static Value *gather_padded(Gather *g, const Padding *p) {
    Rewriter *r = &g->s->r;
    Value *padded = pad_factor(g, p);
    turn_kernel(g, p);
    const Index *at[MAX_RANK];
    gather_begin(g);
    gather_open_tally(g, at);
    gather_open_path(g, ~g->v.solved, false);
    inverse_bind(g->s, &g->v, at);
    for (int i = 0, count = 0; i < g->v.count; i++) {
        if (!(p->axes >> i & 1)) continue;
        at[count] = gather_place(g, i);
        if (p->sizes[i])
            at[count] = index_add(r->b.algebra, at[count], rewrite_index(r, p->before[i]));
        count++;
    }
    return close_all(g->s, &g->open,
                     ir_binary(&r->b, OP_MUL, gather_amount(g), ir_read(&r->b, padded, at)));
}

// The contribution as it was written, unless `is_unwanted`: then it has no elements at all.
static Value *scatter_unless(Gather *g, Value *is_unwanted) {
    Builder *b = &g->s->r.b;
    Type type = rewrite_type(&g->s->r, g->c->tally->type);
    Type row = {type.dtype, type.rank - 1, type.sizes + 1};
    Instr *branch = ir_begin_if(b, is_unwanted);
    Value *nothing = ir_blank(b, ir_stacked_type(b->c, index_const(b->algebra, 0), row));
    b->block = branch->blocks[1];
    return ir_end_if(b, branch, VALUES(b->c, nothing),
                     VALUES(b->c, scatter_contribution(g, NULL, false)))
        .items[0];
}

// Zero times an infinite weight is NaN, which the padding would put where that weight never comes.
// So a kernel that is not finite takes the plain way. Each element chooses, which leaves the
// convolution free to fuse with what reads it.
Value *gather_convolution(Gather *g) {
    Builder *b = &g->s->r.b;
    Padding p;
    if (!find_padding(g, &p)) return NULL;
    Value *padded = gather_padded(g, &p), *is_finite = ir_is_finite(b, g->presummed);
    g->presummed = NULL;
    // The host would have to wait for a GPU to tell it which way to go.
    Value *plain = instr_on_gpu(g->c->root) ? NULL : scatter_unless(g, is_finite);
    Grid grid = ir_begin_grid(b, padded->type.rank, padded->type.sizes);
    Value *quick = ir_read(b, padded, grid.axes);
    Instr *branch = ir_begin_if(b, is_finite);
    b->block = branch->blocks[1];
    Value *slow = plain ? ir_read(b, plain, grid.axes) : gather_element(g, grid.axes);
    Value *element = ir_end_if(b, branch, VALUES(b->c, quick), VALUES(b->c, slow)).items[0];
    return ir_end_grid(b, &grid, element, COMBINE_STACK);
}

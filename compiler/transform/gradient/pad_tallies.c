// The gradient of `x[(i + 1) % N]`, or of a subscript that is clamped or mirrored, could only be
// scattered. It goes to a padded tally at plain `i + 1` instead, which can be gathered. Then only
// the thin margins of that are scattered, to where they belong.
#include "transform/gradient/contribution.h"

#include "ir/nest.h"

#include <stdlib.h>

enum { WIDEST_MARGIN = 64, SHORTEST_ROW = 32 };

// One axis of the tally. All are old indices.
typedef struct {
    const Index *plain;      // The subscript, were there no borders.
    const Index *low, *high; // What that comes to, if it is not the subscript itself; or NULL.
    Value *axis;             // One that moves it by 1.
} Reach;

typedef struct {
    const Contribution *contribution;
    Reach reaches[MAX_RANK];
    Value *padded, *total;
} Padding;

typedef struct {
    Algebra *algebra;
    const Instr *root;
} Root;

// A typical step is far from the borders, and so tells the sign of a magnitude.
static const Index *without_border(void *data, const Atom *atom) {
    const Root *r = data;
    if (atom->kind == ATOM_VALUE || atom->kind == ATOM_DIV) return NULL;
    bool in_left = index_inside(atom->left, r->root), in_right = index_inside(atom->right, r->root);
    if (!in_left && !in_right) return NULL;
    if (in_left && in_right) in_left = index_estimate(atom->left) > index_estimate(atom->right);
    const Index *inner = in_left ? atom->left : atom->right;
    // The algebra writes (i - 1) % 8 as (i + 7) % 8.
    if (atom->kind == ATOM_MOD && index_is_const(atom->right) &&
        inner->constant > atom->right->constant / 2)
        inner = index_sub(r->algebra, inner, atom->right);
    return index_rewrite_atoms(r->algebra, inner, without_border, data);
}

static bool find_ends(Algebra *a, const Contribution *c, Reach *reach) {
    reach->low = reach->high = reach->plain;
    VEC_EACH (block, c->path) {
        const Instr *nest = block->owner;
        if (nest->kind != IR_NEST || !index_mentions(reach->plain, nest_axis(nest))) continue;
        const Index *stride = index_stride(a, reach->plain, nest_axis(nest));
        if (!stride || !index_is_const(stride) || index_inside(nest_extent(nest), c->root))
            return false;
        const Index *ends[] = {index_const(a, 0), index_offset(a, nest_extent(nest), -1)};
        reach->low = index_substitute(a, reach->low, nest_axis(nest), ends[stride->constant < 0]);
        reach->high = index_substitute(a, reach->high, nest_axis(nest), ends[stride->constant > 0]);
        if (stride->constant == 1) reach->axis = nest_axis(nest);
    }
    return reach->axis;
}

// The subscript where the plain one is `place`.
static const Index *subscript_at(Algebra *a, const Index *subscript, const Reach *reach,
                                 const Index *place) {
    const Index *rest = index_sub(a, reach->plain, index_var(a, reach->axis));
    return index_substitute(a, subscript, reach->axis, index_sub(a, place, rest));
}

static bool is_near(const Index *x) {
    return index_is_const(x) && llabs(x->constant) <= WIDEST_MARGIN;
}

static bool find_reach(Algebra *a, const Contribution *c, int axis, Reach *reach) {
    const Index *subscript = c->add->indices.items[axis], *size = c->tally->type.sizes[axis];
    *reach =
        (Reach){.plain = index_rewrite_atoms(a, subscript, without_border, &(Root){a, c->root})};
    // A remainder beside a quotient only undoes a reshape.
    if (index_uses_results(subscript, c->root) || !index_is_polynomial(reach->plain)) return false;
    if (reach->plain == subscript) return true;
    if (!find_ends(a, c, reach) || !is_near(reach->low) ||
        !is_near(index_sub(a, reach->high, size)))
        return false;
    if (subscript == index_mod(a, reach->plain, size)) return true;
    IndexList inside = {0};
    VEC_PUSH(a->c, inside, reach->plain);
    VEC_PUSH(a->c, inside, index_sub(a, index_offset(a, size, -1), reach->plain));
    const Index *anywhere = index_unknown(a, c->root->parent);
    return index_given(a, subscript, inside) == reach->plain &&
           !index_inside(subscript_at(a, subscript, reach, anywhere), c->root);
}

static bool find_padding(Algebra *a, const Instr *add, Padding *p) {
    if (add->kind != IR_ADD_TO || !add->indices.count) return false;
    *p = (Padding){.contribution = contribution_find(a->c, add)};
    if (!p->contribution) return false;
    VEC_EACH (block, p->contribution->path)
        if (block->owner->kind == IR_LOOP) return false;
    bool has_border = false;
    for (int axis = 0; axis < add->indices.count; axis++) {
        Reach *reach = &p->reaches[axis];
        // Each step of a loop around it may take just one slice of a large tally.
        if (!find_reach(a, p->contribution, axis, reach) ||
            (!index_inside(reach->plain, p->contribution->root) &&
             !index_is(p->contribution->tally->type.sizes[axis], 1)))
            return false;
        has_border |= reach->low != NULL;
    }
    int last = add->indices.count - 1;
    bool is_mostly_border = p->reaches[last].low &&
                            index_estimate(add->operands.items[0]->type.sizes[last]) < SHORTEST_ROW;
    return has_border && !is_mostly_border;
}

typedef VEC(Padding *) Paddings;

typedef struct {
    Algebra *algebra;
    Map by_add, by_root;
} Padder;

static bool note_padding(const void *data, const Instr *add) {
    Padder *padder = (Padder *)data;
    Compiler *c = padder->algebra->c;
    Padding found;
    if (!find_padding(padder->algebra, add, &found)) return false;
    const Instr *root = found.contribution->root;
    if (!map_get(&padder->by_root, root)) map_put(c, &padder->by_root, root, NEW(c, Paddings));
    Padding *kept = compiler_copy(c, &found, sizeof found);
    VEC_PUSH(c, *(Paddings *)map_get(&padder->by_root, root), kept);
    map_put(c, &padder->by_add, add, kept);
    return false;
}

// The padded tally takes in all of the true one. These give the widths of its margins.
static int64_t before(const Reach *reach) {
    return reach->low && reach->low->constant < 0 ? -reach->low->constant : 0;
}

static int64_t after(Algebra *a, const Padding *p, int axis) {
    const Index *high = p->reaches[axis].high;
    int64_t beyond =
        high ? index_sub(a, high, p->contribution->tally->type.sizes[axis])->constant : -1;
    return beyond >= 0 ? beyond + 1 : 0;
}

static void begin_padded(Rewriter *r, Padding *p) {
    Type type = rewrite_type(r, p->contribution->tally->type);
    const Index *sizes[MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++)
        sizes[axis] = index_offset(r->b.algebra, type.sizes[axis],
                                   before(&p->reaches[axis]) + after(r->b.algebra, p, axis));
    p->padded = ir_tally(&r->b, ir_type(r->b.c, type.dtype, type.rank, sizes));
}

static void add_to_padded(Rewriter *r, const Padding *p) {
    const Instr *add = p->contribution->add;
    const Index *at[MAX_RANK];
    for (int axis = 0; axis < add->indices.count; axis++)
        at[axis] = index_offset(r->b.algebra, rewrite_index(r, p->reaches[axis].plain),
                                before(&p->reaches[axis]));
    ir_add_to(&r->b, p->padded, at, rewrite_value(r, add->operands.items[1]));
}

// Where a place in a margin belongs. Nothing was added at one that the program never reaches, so
// any element will do for that.
static const Index *home_of(Rewriter *r, const Padding *p, int axis, const Index *place) {
    Algebra *a = r->b.algebra;
    const Contribution *c = p->contribution;
    const Reach *reach = &p->reaches[axis];
    VEC_EACH (block, c->path)
        if (block->owner->kind == IR_NEST) rewrite_bind_axis(r, block->owner, index_const(a, 0));
    const Index *own = index_sub(a, place, rewrite_index(r, reach->plain));
    rewrite_bind(r, reach->axis, ir_index(&r->b, own));
    const Index *last = index_offset(a, rewrite_index(r, c->tally->type.sizes[axis]), -1);
    const Index *home = rewrite_index(r, c->add->indices.items[axis]);
    return index_max(a, index_min(a, home, last), index_const(a, 0));
}

// Adds a box of the padded total to the true tally. Along the axes before `margin` it is the true
// tally's own, along that one it is `width` from `first`, and along the later ones it is
// everything.
static void fold_box(Rewriter *r, const Padding *p, int margin, const Index *first, int64_t width) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *tally = rewrite_value(r, p->contribution->tally), *total = p->total;
    const Index *sizes[MAX_RANK], *from[MAX_RANK], *to[MAX_RANK];
    for (int axis = 0; axis < total->type.rank; axis++)
        sizes[axis] = axis == margin ? index_const(a, width)
                                     : (axis < margin ? tally : total)->type.sizes[axis];
    Grid grid = ir_begin_grid(b, total->type.rank, sizes);
    for (int axis = 0; axis < grid.rank; axis++) {
        int64_t shift = before(&p->reaches[axis]);
        const Index *place = axis == margin
                                 ? index_add(a, grid.axes[axis], first)
                                 : index_offset(a, grid.axes[axis], axis > margin ? -shift : 0);
        from[axis] = index_offset(a, place, shift);
        to[axis] = axis >= margin && p->reaches[axis].low ? home_of(r, p, axis, place) : place;
    }
    ir_add_to(b, tally, to, ir_read(b, total, from));
    ir_end_grid(b, &grid, NULL, COMBINE_SUM);
}

static void fold_margins(Rewriter *r, const Padding *p) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *has_elements = ir_bool(b, true);
    Type type = rewrite_type(r, p->contribution->tally->type);
    for (int axis = 0; axis < type.rank; axis++)
        has_elements = ir_binary(b, OP_AND, has_elements,
                                 ir_nonnegative(b, index_offset(a, type.sizes[axis], -1)));
    Instr *branch = value_def(has_elements, IR_CONST) && has_elements->def->constant.i
                        ? NULL
                        : ir_begin_if(b, has_elements);
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t early = before(&p->reaches[axis]), late = after(a, p, axis);
        if (early) fold_box(r, p, axis, index_const(a, -early), early);
        if (late) fold_box(r, p, axis, type.sizes[axis], late);
    }
    if (branch) ir_end_if(b, branch, (ValueList){0}, (ValueList){0});
}

static bool pad(Rewriter *r, const Instr *instr) {
    const Padder *padder = r->pass;
    const Padding *own = map_get(&padder->by_add, instr);
    const Paddings *inside = map_get(&padder->by_root, instr);
    if (own) add_to_padded(r, own);
    if (!inside) return own;
    VEC_EACH (p, *inside) begin_padded(r, p);
    rewrite_copy(r, instr);
    rewrite_locate(r, instr);
    // The interiors come first, so that they can be fused.
    VEC_EACH (p, *inside) {
        p->total = ir_total(&r->b, p->padded);
        fold_box(r, p, p->total->type.rank, NULL, 0);
    }
    VEC_EACH (p, *inside) fold_margins(r, p);
    return true;
}

Function *pad_tallies(const Function *f) {
    Padder padder = {.algebra = f->algebra};
    VEC_EACH (instr, f->body->instrs) instr_any(instr, note_padding, &padder);
    if (!padder.by_root.count) return (Function *)f;
    Rewriter r = rewrite_begin(f, pad, &padder);
    return rewrite_end(&r);
}

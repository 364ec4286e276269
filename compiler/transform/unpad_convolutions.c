// A convolution with its filters in the lanes reads its input where it lies, and leaves out the
// terms in the margins. So it needs no padded copy.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"
#include "transform/filter_lanes.h"

// A tensor with a map for each axis, which is zero outside a box.
typedef struct {
    int rank;
    const Instr *maps[MAX_RANK];
    const Value *element, *inside; // The second is what the first is in the box.
    IndexList bounds;
    const Index *first[MAX_RANK], *end[MAX_RANK];
} Padding;

static bool narrow_box(Algebra *a, Padding *p, const Index *bound) {
    for (int axis = 0; axis < p->rank; axis++) {
        const Index *at = index_var(a, nest_axis(p->maps[axis]));
        const Index *low = index_sub(a, at, bound), *high = index_add(a, at, bound);
        if (!index_mentions(bound, nest_axis(p->maps[axis]))) continue;
        if (!index_inside(low, p->maps[0]))
            p->first[axis] = index_max(a, p->first[axis], low);
        else if (!index_inside(high, p->maps[0]))
            p->end[axis] = index_min(a, p->end[axis], index_offset(a, high, 1));
        else
            return false;
        return true;
    }
    return false;
}

static bool find_padding(Algebra *a, const Value *tensor, Padding *p) {
    *p = (Padding){.rank = tensor->type.rank, .element = tensor};
    for (int axis = 0; axis < p->rank; axis++) {
        const Instr *map = p->maps[axis] = value_def(p->element, IR_NEST);
        if (!map || !nest_is(map, COMBINE_STACK) || map->flag || map->join_axis ||
            map->traits & ~MAY_MISBEHAVE || (axis && map->parent->owner != p->maps[axis - 1]))
            return false;
        p->element = map->blocks[0]->yields.items[0];
        p->first[axis] = index_const(a, 0);
        p->end[axis] = tensor->type.sizes[axis];
    }
    p->inside = value_within_bounds(a->c, p->element, &p->bounds);
    VEC_EACH (bound, p->bounds)
        if (!narrow_box(a, p, bound)) return false;
    return p->bounds.count && !instr_on_gpu(p->maps[0]);
}

// Whether the box holds a view of another tensor.
static bool only_copies(Algebra *a, const Padding *p) {
    const Instr *source = value_def(p->inside, IR_READ);
    if (!source || instr_contains(p->maps[0], source->operands.items[0]->block)) return false;
    return has_own_strides(a, access_position(a, source), p->maps, p->rank, p->maps[0]);
}

// A bound of the box, at the element that is read.
static const Index *at_read(Algebra *a, const Padding *p, const Index *bound, const Instr *read) {
    VEC_EACH (subscript, read->indices)
        bound = index_substitute(a, bound, nest_axis(p->maps[subscript_at]), subscript);
    return bound;
}

// The pixels of the convolution whose input this is, if the box could be its margins; or else 0.
static double pixels_reading(const Function *f, const Padding *p, const Instr *read) {
    Algebra *a = f->algebra;
    for (const Instr *nest = read->parent->owner; nest && nest->kind == IR_NEST;
         nest = nest->parent->owner) {
        Contraction found;
        Convolution conv;
        if (!contraction_match(a->c, nest, &found) || !filter_lanes_suit(f, &found, &conv) ||
            conv.input != read || instr_contains(nest, p->maps[0]->parent))
            continue;
        VEC_EACH (bound, p->bounds)
            if (!convolution_add_margin(a, &found, &conv, at_read(a, p, bound, read))) return 0;
        return conv.pixel_count;
    }
    return 0;
}

static bool reads_product(const void *compiler, const Instr *read) {
    const Instr *maker = read->kind == IR_READ ? read->operands.items[0]->def : NULL;
    return maker && contraction_within((Compiler *)compiler, maker);
}

// What a padding computes is better stored without it if that can be a product's epilogue, or if
// the margins are much of the work. Otherwise each tile pads its own part, which stays in the
// cache.
static bool computes_its_box(const void *data, const Instr *nest) {
    enum { FEW_PIXELS = 1000 };
    const Uses *uses = data;
    Algebra *a = uses->f->algebra;
    Padding p;
    if (!nest_is(nest, COMBINE_STACK) || !find_padding(a, nest->results.items[0], &p) ||
        only_copies(a, &p))
        return false;
    const Use *use = uses_of(uses, nest->results.items[0]);
    bool pays = instr_any(nest, reads_product, a->c);
    VEC_EACH (read, use->reads) {
        double pixels = pixels_reading(uses->f, &p, read);
        if (!pixels) return false;
        pays |= pixels <= FEW_PIXELS;
    }
    return pays && use->count == use->reads.count;
}

static Value *store_box(Rewriter *r, const Padding *p) {
    Algebra *a = r->b.algebra;
    const Index *sizes[MAX_RANK];
    for (int axis = 0; axis < p->rank; axis++)
        sizes[axis] = index_max(a, rewrite_index(r, index_sub(a, p->end[axis], p->first[axis])),
                                index_const(a, 0));
    Grid grid = ir_begin_grid(&r->b, p->rank, sizes);
    rewrite_forget(r, p->maps[0]);
    for (int axis = 0; axis < p->rank; axis++)
        rewrite_bind_axis(r, p->maps[axis],
                          index_add(a, grid.axes[axis], rewrite_index(r, p->first[axis])));
    return ir_end_grid(&r->b, &grid, rewrite_slice(r, p->maps[0], p->element), COMBINE_STACK);
}

static void store_box_first(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Padding p;
    find_padding(b->algebra, nest->results.items[0], &p);
    rewrite_locate(r, nest);
    Value *box = store_box(r, &p);
    Grid grid = {.rank = p.rank};
    const Index *at[MAX_RANK];
    rewrite_forget(r, nest);
    for (int axis = 0; axis < p.rank; axis++) {
        grid.nests[axis] = rewrite_open_nest(r, p.maps[axis]);
        at[axis] =
            index_sub(b->algebra, rewrite_axis(r, p.maps[axis]), rewrite_index(r, p.first[axis]));
    }
    Instr *branch = ir_begin_if(b, rewrite_bounds(r, p.bounds));
    ValueList inside = VALUES(b->c, ir_read(b, box, at));
    Value *element =
        ir_end_if(b, branch, inside, VALUES(b->c, ir_int(b, box->type.dtype, 0))).items[0];
    rewrite_bind(r, nest->results.items[0], ir_end_grid(b, &grid, element, COMBINE_STACK));
}

static bool is_padded_input(const void *data, const Instr *read) {
    const Uses *uses = data;
    Algebra *a = uses->f->algebra;
    Padding p;
    return read->kind == IR_READ && read->parent->owner &&
           nest_is(read->parent->owner, COMBINE_SUM) &&
           find_padding(a, read->operands.items[0], &p) && only_copies(a, &p) &&
           uses_position(uses, read) < uses_deadline(uses, p.maps[0]) &&
           pixels_reading(uses->f, &p, read);
}

static void read_in_place(Rewriter *r, const Instr *read) {
    Padding p;
    find_padding(r->b.algebra, read->operands.items[0], &p);
    IndexList at = rewrite_indices(r, read->indices);
    rewrite_forget(r, p.maps[0]);
    VEC_EACH (subscript, at) rewrite_bind_axis(r, p.maps[subscript_at], subscript);
    rewrite_bind(r, read->results.items[0], rewrite_slice(r, p.maps[0], p.element));
}

Function *unpad_convolutions(const Function *f) {
    Uses uses = uses_find(f);
    Function *split = rewrite_cpu_where(f, computes_its_box, store_box_first, &uses);
    if (split != f) uses = uses_find(split);
    return rewrite_cpu_where(split, is_padded_input, read_in_place, &uses);
}

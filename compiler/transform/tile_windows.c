#include "transform/tile_windows.h"

#include "ir/nest.h"

enum { CACHED_ELEMENTS = 1 << 16, MOST_CYCLES = 24 };

static const Instr *nest_at(const Contraction *found, int i) {
    return i < found->map_count ? found->maps[i] : found->sums[i - found->map_count];
}

// Whether the subscript's least and greatest values lie at the corners of a tile.
static bool never_falls(Algebra *a, const Contraction *found, const Index *subscript) {
    for (int i = 0; i < found->map_count + found->sum_count; i++) {
        const Index *stride = index_stride(a, subscript, nest_axis(nest_at(found, i)));
        if (!stride || !index_is_const(stride) || stride->constant < 0) return false;
    }
    return !index_uses_results(subscript, found->maps[0]);
}

// Whether it has a map for each axis, around a little light work.
static bool is_cheap_map(const Value *tensor) {
    const Instr *nest = value_def(tensor, IR_NEST);
    if (!nest || nest->traits & ~MAY_MISBEHAVE) return false;
    for (int axis = 0; axis < tensor->type.rank; axis++) {
        if (axis) nest = nest_inner(nest);
        if (!nest || !nest_is(nest, COMBINE_STACK) || nest->flag || nest->join_axis) return false;
    }
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    return block_cycles(nest->blocks[0]) <= MOST_CYCLES;
}

// Whether the windows overlap, and the tiles of all steps around them cover the tensor only once.
static bool slides(Algebra *a, const Contraction *found, const Instr *read) {
    const Block *home = read->operands.items[0]->block;
    for (const Block *block = found->maps[0]->parent; block != home; block = block->parent) {
        const Instr *outer = block->owner;
        if (outer->kind != IR_NEST || !(index_is(nest_extent(outer), 1) ||
                                        index_mentions(access_position(a, read), nest_axis(outer))))
            return false;
    }
    VEC_EACH (subscript, read->indices)
        if (index_mentions(subscript, nest_axis(found->maps[found->map_count - 1])) &&
            index_inside(subscript, found->sums[0]))
            return true;
    return false;
}

bool windows_make_own_input(const Uses *uses, const Contraction *found) {
    Algebra *a = uses->f->algebra;
    const Instr *read = value_def(found->right, IR_READ);
    if (!read) return false;
    const Value *tensor = read->operands.items[0];
    VEC_EACH (subscript, read->indices)
        if (!never_falls(a, found, subscript)) return false;
    return uses_of(uses, tensor)->count == 1 && type_elements(tensor->type) > CACHED_ELEMENTS &&
           is_cheap_map(tensor) && !instr_on_gpu(tensor->def) && slides(a, found, read) &&
           uses_position(uses, read) < uses_deadline(uses, tensor->def);
}

// The read's subscripts at the tile's first element and term, or at its last.
static IndexList corner(Tiles *t, const Contraction *found, bool is_last) {
    Algebra *a = t->r->b.algebra;
    for (int i = 0; i < found->map_count + found->sum_count; i++) {
        const Instr *nest = nest_at(found, i);
        Chunks steps = {.first = index_const(a, 0),
                        .count = rewrite_index(t->r, nest_extent(nest))};
        if (i < found->map_count && t->chunks[i].nest) steps = t->chunks[i];
        rewrite_bind_axis(t->r, nest,
                          is_last ? index_add(a, steps.first, index_offset(a, steps.count, -1))
                                  : steps.first);
    }
    return rewrite_indices(t->r, found->right->def->indices);
}

Covered windows_cover(Tiles *t, const Contraction *found, bool keeps_rows) {
    Rewriter *r = t->r;
    Algebra *a = r->b.algebra;
    const Value *whole = found->right->def->operands.items[0];
    IndexList first = corner(t, found, false), last = corner(t, found, true);
    Type type = rewrite_type(r, whole->type);
    const Index *zero = index_const(a, 0);
    Covered covered;
    Instr *nests[MAX_RANK];
    rewrite_forget(r, whole->def);
    const Value *part = whole;
    for (int axis = 0; axis < type.rank; axis++) {
        // With no terms at all, the corners may lie outside the tensor.
        const Index *start = index_max(a, first.items[axis], zero);
        const Index *end = index_min(a, index_offset(a, last.items[axis], 1), type.sizes[axis]);
        if (keeps_rows && axis == type.rank - 1) {
            start = zero;
            end = type.sizes[axis];
        }
        nests[axis] = ir_begin_nest(&r->b, index_max(a, index_sub(a, end, start), zero), NULL);
        nests[axis]->flag = nests[axis]->stays = true;
        covered.corner[axis] = start;
        rewrite_bind_axis(r, part->def, index_add(a, start, index_var(a, nest_axis(nests[axis]))));
        part = part->def->blocks[0]->yields.items[0];
    }
    covered.tensor =
        tiles_close(t, nests, type.rank, rewrite_slice(r, whole->def, part), COMBINE_STACK);
    return covered;
}

Value *windows_read(Rewriter *r, const Contraction *found, const Covered *covered) {
    IndexList at = rewrite_indices(r, found->right->def->indices);
    for (int axis = 0; axis < at.count; axis++)
        at.items[axis] = index_sub(r->b.algebra, at.items[axis], covered->corner[axis]);
    return ir_read(&r->b, covered->tensor, at.items);
}

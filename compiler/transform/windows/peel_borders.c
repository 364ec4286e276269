// A subscript that is clamped or wraps around, as at a stencil's border, would make every read a
// gather, and a window that is cut short there would leave no room for lanes at all. This branches
// on whether a step lies in the interior. There the builder's facts reduce such subscripts to plain
// ones, and scheduling cuts the loop where the branch changes.
#include "transform/passes.h"

#include "ir/box.h"
#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/windows/interior.h"

enum {
    SHORTEST = 80,        // `turn rows` does better with the windows of a shorter row.
    SHORTEST_LIGHT = 48,  // Scheduling cuts one as short as this, if its borders are fixed.
    SHORTEST_RAGGED = 24, // A row whose windows are cut short has no other way to lanes.
    MOST_CHANNELS = 12,
    MOST_CONDITIONS = 8,
    LARGEST_BODY = 300,
};

static bool has_windows(const Instr *nest) {
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (!instr_is_light(instr)) return true;
    return false;
}

// The nest that makes a few elements at each step, such as a pixel's colours; or NULL.
static const Instr *channels_of(const Instr *nest) {
    const Instr *inner = nest_inner(nest);
    if (!inner || nest->flag || nest->join_axis || inner->join_axis ||
        !nest_all(inner, combine_stacks) || !block_yields_scalars(inner->blocks[0]))
        return NULL;
    const Index *count = nest_extent(inner);
    return index_is_const(count) && count->constant > 0 && count->constant <= MOST_CHANNELS ? inner
                                                                                            : NULL;
}

// A tile's bare product must keep its form. The divisions in it only undo a reshape.
static bool has_borders(Algebra *a, const Instr *nest, bool must_be_fixed) {
    if (instr_size(nest) > LARGEST_BODY) return false;
    IndexList conditions = interior_find(a, nest);
    VEC_EACH (condition, conditions)
        if (must_be_fixed && condition->value_count > 1) return false;
    return conditions.count && conditions.count <= MOST_CONDITIONS &&
           !contraction_around(a->c, nest);
}

// The write with which each step of a slice assignment ends, or NULL.
static const Instr *final_write(const Instr *nest) {
    const Instr *write = block_last_writer(nest->blocks[0]);
    if (nest->results.count || !write || write->kind != IR_WRITE) return NULL;
    VEC_EACH (subscript, write->indices)
        if (index_uses_results(subscript, nest)) return NULL;
    return write;
}

static bool only_gives_elements(const Instr *nest) {
    return nest->kind == IR_NEST && !(nest->traits & HAS_EFFECTS) &&
           (!(nest->traits & HAS_WRITES) || final_write(nest));
}

// The nest itself if its steps make single elements, or else that of their channels; or NULL.
static const Instr *elements_of(const Instr *nest) {
    if (block_yields_scalars(nest->blocks[0])) return nest;
    return nest_all(nest, combine_stacks) ? channels_of(nest) : NULL;
}

static double elements_in_row(const Instr *nest, const Instr *innermost) {
    return nest_steps(nest) * (innermost == nest ? 1 : nest_steps(innermost));
}

typedef struct {
    Algebra *algebra;
    const Instr *pixels, *channels;
} Row;

// Whether it would still be a gather with the pixels and their channels as one axis.
static bool reads_apart(const void *data, const Instr *read) {
    const Row *row = data;
    if (read->kind != IR_READ) return false;
    const Index *position = access_position(row->algebra, read);
    if (!index_inside(position, row->pixels)) return false;
    const Type *type = &read->operands.items[0]->type;
    return !index_mentions(position, nest_axis(row->pixels)) ||
           index_as_var(VEC_LAST(read->indices)) != nest_axis(row->channels) ||
           type->sizes[type->rank - 1] != nest_extent(row->channels);
}

static bool has_elements_with_borders(const void *algebra, const Instr *nest) {
    const Instr *innermost = only_gives_elements(nest) ? elements_of(nest) : NULL;
    if (!innermost || nest->traits & MAY_FAIL || has_windows(innermost)) return false;
    if (innermost != nest &&
        instr_any(nest, reads_apart, &(Row){(Algebra *)algebra, nest, innermost}))
        return false;
    double elements = elements_in_row(nest, innermost);
    return elements >= SHORTEST_LIGHT && has_borders((Algebra *)algebra, nest, elements < SHORTEST);
}

// Then the lanes go to that, and the border is no trouble.
static bool is_long_map(const void *outer, const Instr *instr) {
    return instr != outer && instr->kind == IR_NEST && !nest_all(instr, combine_reduces) &&
           nest_steps(instr) >= SHORTEST;
}

static bool is_cut_short(const void *nest, const Instr *window) {
    return window->kind == IR_NEST && index_mentions(nest_extent(window), nest_axis(nest));
}

bool has_windows_with_borders(const void *algebra, const Instr *nest) {
    if (!only_gives_elements(nest) || !nest_all(nest, combine_stacks) ||
        nest_steps(nest) < SHORTEST_RAGGED)
        return false;
    const Instr *innermost = elements_of(nest);
    if (!innermost || !has_windows(innermost) || instr_any(nest, is_long_map, nest)) return false;
    return (elements_in_row(nest, innermost) >= SHORTEST || instr_any(nest, is_cut_short, nest)) &&
           has_borders((Algebra *)algebra, nest, false);
}

// One element of each of the nest's results, or the one that it writes, made in one way where the
// condition holds and in another where not. The axes are bound.
static ValueList copy_twice(Rewriter *r, const Instr *old, const Instr *channels,
                            Value *is_interior) {
    const Block *body = (channels ? channels : old)->blocks[0];
    const Instr *write = final_write(old);
    Instr *branch = ir_begin_if(&r->b, is_interior);
    ValueList sides[2];
    for (int side = 0; side < 2; side++) {
        r->b.block = branch->blocks[side];
        r->settles = !side;
        if (channels) box_copy_level(r, old->blocks[0]);
        (write ? box_copy_level : rewrite_block)(r, body);
        sides[side] = write ? VALUES(r->b.c, rewrite_value(r, write->operands.items[1]))
                            : rewrite_values(r, body->yields);
    }
    return ir_end_if(&r->b, branch, sides[0], sides[1]);
}

// The steps and their channels become one axis, so that the lanes lie side by side in memory.
static void peel_with_channels(Rewriter *r, const Instr *old, const Instr *channels,
                               IndexList conditions) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *sizes[] = {rewrite_index(r, nest_extent(old)), nest_extent(channels)}, *at[2];
    Instr *all = ir_begin_nest(b, index_product(a, sizes, 2), NULL);
    all->flag = true;
    const Index *position = index_var(a, nest_axis(all));
    index_unflatten(a, position, sizes, 2, at);
    rewrite_bind_axis(r, old, at[0]);
    rewrite_bind_axis(r, channels, at[1]);
    Value *is_interior = ir_bool(b, true);
    VEC_EACH (condition, conditions) {
        const Index *bound = condition_on_channels(r, old, condition, position, sizes[1]->constant);
        is_interior = ir_binary(b, OP_AND, is_interior, ir_nonnegative(b, bound));
    }
    ValueList elements = copy_twice(r, old, channels, is_interior);
    VEC_EACH (row, old->blocks[0]->yields)
        ir_yield(b, all, elements.items[result_position(row)], COMBINE_STACK);
    ValueList flat = ir_end_nest_here(b, all);
    VEC_EACH (result, old->results)
        rewrite_bind(r, result,
                     ir_reshape(b, flat.items[result_at], rewrite_type(r, result->type)));
}

static void peel(Rewriter *r, const Instr *old) {
    IndexList conditions = interior_find(r->b.algebra, old);
    if (!block_yields_scalars(old->blocks[0])) {
        peel_with_channels(r, old, channels_of(old), conditions);
        return;
    }
    Instr *nest = rewrite_open_nest(r, old);
    ValueList yields = copy_twice(r, old, NULL, rewrite_bounds(r, conditions));
    const Instr *write = final_write(old);
    if (write) {
        if (instr_contains(old, write->operands.items[1]->block) && write->operands.items[1]->def)
            rewrite_bind(r, write->operands.items[1], yields.items[0]);
        rewrite_copy(r, write);
    }
    for (int i = 0; i < old->results.count; i++) rewrite_yield(r, nest, old, i, yields.items[i]);
    rewrite_bind_all(r, old->results, rewrite_close_nest(r, nest, old));
}

Function *peel_windows(const Function *f) {
    return rewrite_cpu_where(f, has_windows_with_borders, peel, f->algebra);
}

Function *peel_borders(const Function *f) {
    return rewrite_cpu_where(f, has_elements_with_borders, peel, f->algebra);
}

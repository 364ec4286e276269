// An axis of one step, as in `[B, 1, C]` or an image of one channel, changes nothing in memory, but
// it stands between nests that other passes need to see side by side. Tensors go without such axes,
// and the results get them back at the end. A first axis is left to `unwrap steps`.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

typedef struct {
    Value *value;
    unsigned dropped; // A bit for each axis that it lacks.
} Squeezed;

typedef struct {
    Uses uses;
    Map squeezed; // By old value.
} Squeezer;

// Whether its only use is as a row of the map around it.
static bool is_row(const Uses *uses, const Value *value) {
    const Instr *map = value->block->owner;
    if (!map || map->kind != IR_NEST || uses_of(uses, value)->count != 1) return false;
    VEC_EACH (yield, value->block->yields)
        if (yield == value)
            return map->combines.items[yield_at] == COMBINE_STACK && !map->join_axis;
    return false;
}

static bool is_unit_axis(const void *uses, const Instr *nest) {
    return nest_is(nest, COMBINE_STACK) && index_is(nest_extent(nest), 1) && !nest->flag &&
           !nest->join_axis && !(nest->traits & ~MAY_MISBEHAVE) &&
           is_row(uses, nest->results.items[0]);
}

static Value *read_without(Builder *b, Squeezed tensor, const Index *const *subscripts, int rank) {
    const Index *at[MAX_RANK];
    for (int axis = 0, next = 0; axis < rank; axis++)
        if (!(tensor.dropped >> axis & 1)) at[next++] = subscripts[axis];
    return ir_read(b, tensor.value, at);
}

static Value *with_all_axes(Builder *b, Squeezed tensor) {
    if (!tensor.dropped) return tensor.value;
    const Index *sizes[MAX_RANK];
    int rank = 0;
    for (int next = 0; next < tensor.value->type.rank || tensor.dropped >> rank; rank++)
        sizes[rank] = tensor.dropped >> rank & 1 ? index_const(b->algebra, 1)
                                                 : tensor.value->type.sizes[next++];
    Grid grid = ir_begin_grid(b, rank, sizes);
    return ir_end_grid(b, &grid, read_without(b, tensor, grid.axes, rank), COMBINE_STACK);
}

static unsigned dropped_from_row(const Squeezer *s, const Value *row) {
    const Squeezed *known = map_get(&s->squeezed, row);
    return known && is_row(&s->uses, row) ? known->dropped : 0;
}

// Whatever uses it whole gets a view that has all the axes.
static void bind_squeezed(Rewriter *r, const Value *old, Squeezed made) {
    Squeezer *s = r->pass;
    map_put(r->b.c, &s->squeezed, old, compiler_copy(r->b.c, &made, sizeof made));
    rewrite_bind(r, old, is_row(&s->uses, old) ? made.value : with_all_axes(&r->b, made));
}

static bool squeeze(Rewriter *r, const Instr *instr) {
    const Squeezer *s = r->pass;
    const Squeezed *source =
        instr->kind == IR_READ ? map_get(&s->squeezed, instr->operands.items[0]) : NULL;
    if (source) {
        IndexList at = rewrite_indices(r, instr->indices);
        rewrite_bind(r, instr->results.items[0], read_without(&r->b, *source, at.items, at.count));
        return true;
    }
    if (instr->kind != IR_NEST) return false;
    const Block *body = instr->blocks[0];
    if (is_unit_axis(&s->uses, instr)) {
        rewrite_bind_axis(r, instr, index_const(r->b.algebra, 0));
        rewrite_block(r, body);
        const Value *row = body->yields.items[0];
        bind_squeezed(r, instr->results.items[0],
                      (Squeezed){rewrite_value(r, row), dropped_from_row(s, row) << 1 | 1});
        return true;
    }
    rewrite_copy(r, instr);
    VEC_EACH (result, instr->results) {
        unsigned dropped = dropped_from_row(s, body->yields.items[result_at]) << 1;
        if (dropped) bind_squeezed(r, result, (Squeezed){rewrite_value(r, result), dropped});
    }
    return true;
}

static bool is_written_back(const Function *f, int position) {
    VEC_EACH (last, f->last_values)
        if (last == position) return true;
    return false;
}

Function *drop_unit_axes(const Function *f) {
    if (function_uses_gpus(f)) return (Function *)f;
    Squeezer s = {.uses = uses_find(f)};
    bool any = false;
    VEC_EACH (instr, f->body->instrs) any |= instr_any(instr, is_unit_axis, &s.uses);
    if (!any) return (Function *)f;
    Rewriter r = rewrite_begin(f, squeeze, &s);
    rewrite_body(&r);
    ValueList results = rewrite_values(&r, f->body->yields);
    unsigned *dropped = NEW_ARRAY(r.b.c, unsigned, results.count);
    VEC_EACH (old, f->body->yields) {
        const Squeezed *made = map_get(&s.squeezed, old);
        if (!made || is_written_back(f, old_at)) continue;
        results.items[old_at] = made->value;
        dropped[old_at] = made->dropped;
    }
    r.b.function->dropped_axes = dropped;
    return rewrite_finish(&r, results);
}

Function *restore_unit_axes(const Function *f) {
    if (!f->dropped_axes) return (Function *)f;
    Rewriter r = rewrite_begin(f, NULL, NULL);
    rewrite_body(&r);
    ValueList results = rewrite_values(&r, f->body->yields);
    VEC_EACH (result, results)
        results.items[result_at] =
            with_all_axes(&r.b, (Squeezed){result, f->dropped_axes[result_at]});
    r.b.function->dropped_axes = NULL;
    return rewrite_finish(&r, results);
}

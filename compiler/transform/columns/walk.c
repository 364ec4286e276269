#include "transform/columns/walk.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/maps.h"

#include <math.h>

static bool is_long_stride(const Index *stride) {
    return !stride || fabs(index_estimate(stride)) > 1;
}

bool reads_down_columns(const void *data, const Instr *instr) {
    const Walk *w = data;
    if (instr->kind != IR_READ) return false;
    const Index *position = access_position(w->algebra, instr);
    const Index *across = index_stride(w->algebra, position, nest_axis(w->columns));
    const Index *down = index_stride(w->algebra, position, nest_axis(w->reduction));
    return across && index_is(across, 1) && is_long_stride(down);
}

bool reads_own_columns(const void *data, const Instr *instr) {
    const Walk *w = data;
    if (!reads_down_columns(data, instr)) return false;
    const Instr *outer = w->columns->parent->owner;
    while (index_is(nest_extent(outer), 1) && outermost_nest(outer) != outer &&
           outer->parent->owner->kind == IR_NEST)
        outer = outer->parent->owner;
    const Index *apart =
        index_stride(w->algebra, access_position(w->algebra, instr), nest_axis(outer));
    if (apart && nest_all(outer, combine_collects) && outer->indices.count > 1 &&
        apart == outer->indices.items[1])
        return true; // They are blocks of the columns.
    return apart && index_estimate(apart) >= nest_steps(w->reduction) * nest_steps(w->columns);
}

double rows_in_step(const Instr *reduction) {
    const Instr *inner = block_only_nest(reduction->blocks[0]);
    return inner ? nest_steps(inner) * rows_in_step(inner) : 1;
}

double steps_with_batch(const Instr *nest) {
    const Instr *batch = nest->parent->owner;
    bool has_batch = batch && batch->kind == IR_NEST && index_is_const(nest_extent(batch));
    return nest_steps(nest) * (has_batch ? steps_with_batch(batch) : 1);
}

Grid walk_open_maps(Rewriter *r, const Instr *root, const Instr *reduction) {
    Grid grid = {0};
    for (const Instr *old = root; old != reduction; grid.rank++) {
        const Block *body = old->blocks[0];
        grid.nests[grid.rank] = rewrite_open_nest(r, old);
        grid.axes[grid.rank] = index_var(r->b.algebra, nest_axis(grid.nests[grid.rank]));
        old = block_only_nest(body);
        for (int i = 0; body->instrs.items[i] != old; i++) rewrite_instr(r, body->instrs.items[i]);
    }
    return grid;
}

void walk_finish_maps(Rewriter *r, const Instr *root, const Instr *reduction, Grid grid) {
    bool is_after = false;
    VEC_EACH (instr, reduction->parent->instrs) {
        if (is_after) rewrite_instr(r, instr);
        is_after |= instr == reduction;
    }
    ValueList parts = rewrite_values(r, reduction->parent->yields);
    for (const Instr *old = reduction; grid.rank--;) {
        old = old->parent->owner;
        VEC_EACH (part, parts) ir_yield(&r->b, grid.nests[grid.rank], part, COMBINE_STACK);
        parts = rewrite_close_nest(r, grid.nests[grid.rank], old);
    }
    rewrite_bind_all(r, root->results, parts);
}

const Index *walk_band_rows(Algebra *a, const Index *rows) {
    const Index *times = index_div(a, rows, index_const(a, (int64_t)AMPLE_BANDS * BAND_ROWS));
    times = index_min(a, times, index_const(a, TALLEST_BAND / BAND_ROWS));
    return index_scale(a, index_max(a, times, index_const(a, 1)), BAND_ROWS);
}

bool walk_find_columns(Algebra *a, const Instr *root, Columns *c) {
    *c = (Columns){.algebra = a, .width = 1};
    for (const Instr *nest = root; nest && nest_is(nest, COMBINE_STACK); nest = nest_inner(nest)) {
        if (index_inside(nest_extent(nest), root)) return false;
        c->maps[c->count++] = nest;
        c->width *= nest_steps(nest);
    }
    if (!c->count || root->traits & ~MAY_MISBEHAVE) return false;
    c->reduction = block_only_nest(c->maps[c->count - 1]->blocks[0]);
    return c->reduction && c->reduction->results.count && nest_all(c->reduction, combine_reduces) &&
           !index_inside(nest_extent(c->reduction), root);
}

void walk_split(Rewriter *r, const Instr *root, const Instr *reduction, const Index *steps) {
    Builder *b = &r->b;
    Chunks bands = chunks_begin(b, rewrite_index(r, nest_extent(reduction)), steps);
    Grid grid = walk_open_maps(r, root, reduction);
    ValueList rows = maps_close(b, &grid, chunks_reduce(r, &bands, reduction));
    VEC_EACH (row, rows) ir_yield(b, bands.nest, row, COMBINE_STACK);
    ValueList partials = ir_end_nest(b, bands.nest);
    grid = walk_open_maps(r, root, reduction);
    chunks_finish(r, reduction, partials, &grid);
    walk_finish_maps(r, root, reduction, grid);
}

// A reduction whose operands lie different ways, as in `sum(a * b.T)`, would gather one of them
// from a new cache line for every term. This reduces square tiles, each row in a lane, with a
// transposed copy of what lies along the rows.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/tiles.h"

#include <math.h>

enum { SIDE = 64, SHORTEST_SIDE = 32, FEWEST_TERMS = 1 << 16, FAR = 16 };

typedef struct {
    const Instr *rows, *reduction;
    InstrList reads;  // Those that are contiguous along the reduction.
    ValueList turned; // The current tile of each.
    Chunks down, along;
} Crossing;

// Whether the read is contiguous along one nest, and jumps along the other.
static bool runs_along(Algebra *a, const Instr *read, const Instr *near, const Instr *far) {
    const Index *position = access_position(a, read);
    const Index *step = index_stride(a, position, nest_axis(near));
    const Index *jump = index_stride(a, position, nest_axis(far));
    return step && jump && index_is(step, 1) && fabs(index_estimate(jump)) >= FAR;
}

// `copy transposed` then turns the whole tensor once.
static bool is_repeated(Algebra *a, const Instr *read, const Instr *rows) {
    const Block *outside = outermost_nest(rows)->parent;
    for (const Block *block = rows->parent; block != outside; block = block->parent)
        if (block->owner->kind != IR_NEST ||
            !index_mentions(access_position(a, read), nest_axis(block->owner)))
            return true;
    return false;
}

static bool has_large_box(const Instr *rows, const Instr *reduction) {
    return !index_inside(nest_extent(reduction), rows) &&
           fmin(nest_steps(rows), nest_steps(reduction)) >= SHORTEST_SIDE &&
           nest_steps_in_all(reduction) >= FEWEST_TERMS;
}

static bool find_crossing(Algebra *a, const Instr *rows, Crossing *x) {
    if (rows->kind != IR_NEST || rows->flag || rows->traits & ~MAY_MISBEHAVE) return false;
    *x = (Crossing){.rows = rows, .reduction = block_only_nest(rows->blocks[0])};
    const Instr *reduction = x->reduction;
    if (!reduction || !nest_all(reduction, combine_reduces) || !nest_has_light_body(reduction) ||
        !has_large_box(rows, reduction))
        return false;
    bool is_crossed = false;
    VEC_EACH (read, reduction->blocks[0]->instrs) {
        if (read->kind != IR_READ || index_uses_results(access_position(a, read), rows) ||
            is_repeated(a, read, rows))
            continue;
        is_crossed |= runs_along(a, read, rows, reduction);
        if (runs_along(a, read, reduction, rows)) VEC_PUSH(a->c, x->reads, read);
    }
    return is_crossed && x->reads.count && !contraction_around(a->c, reduction);
}

bool has_crossed_operands(const void *algebra, const Instr *rows) {
    return find_crossing((Algebra *)algebra, rows, &(Crossing){0});
}

bool map_has_crossed_operands(Algebra *a, const Instr *root) {
    Maps maps = maps_of_tensor(root);
    if (!maps.count || instr_on_gpu(root)) return false;
    const Instr *last = maps.nests[maps.count - 1];
    double elements = nest_steps_in_all(last);
    bool lies[2] = {false, false}; // Along the rows, and across them.
    VEC_EACH (read, last->blocks[0]->instrs) {
        if (read->kind != IR_READ || 2 * type_elements(read->operands.items[0]->type) < elements)
            continue;
        for (const Instr *outer = last; (outer = nest_around_branches(outer));) {
            lies[0] |= runs_along(a, read, last, outer);
            lies[1] |= runs_along(a, read, outer, last);
        }
    }
    return lies[0] && lies[1] && elements >= FEWEST_TERMS;
}

static Value *turn_tile(Tiles *tile, const Instr *rows, const Instr *read) {
    Instr *nests[2];
    const Index *axes[2];
    rewrite_forget(tile->r, rows);
    tiles_open(tile, tile->maps, 2, nests, axes);
    Value *element = rewrite_slice(tile->r, rows, read->results.items[0]);
    return tiles_close(tile, nests, 2, element, COMBINE_STACK);
}

static bool read_turned(Rewriter *r, const Instr *instr) {
    const Crossing *x = r->pass;
    Algebra *a = r->b.algebra;
    VEC_EACH (read, x->reads) {
        if (read != instr) continue;
        const Index *at[] = {index_sub(a, rewrite_axis(r, x->reduction), x->along.first),
                             index_sub(a, rewrite_axis(r, x->rows), x->down.first)};
        rewrite_bind(r, read->results.items[0], ir_read(&r->b, x->turned.items[read_at], at));
        return true;
    }
    return false;
}

// Copies what precedes the reduction in a row, or what follows it.
static void copy_beside(Rewriter *r, const Crossing *x, bool is_after) {
    bool has_passed = false;
    VEC_EACH (instr, x->rows->blocks[0]->instrs) {
        if (instr != x->reduction && has_passed == is_after) rewrite_instr(r, instr);
        has_passed |= instr == x->reduction;
    }
}

// Gives the partial results of each chunk of terms, for each row.
static ValueList reduce_tiles(Rewriter *r, Crossing *x) {
    Builder *b = &r->b;
    const Index *side = index_const(b->algebra, SIDE);
    x->along = chunks_begin(b, rewrite_index(r, nest_extent(x->reduction)), side);
    x->down = chunks_begin(b, rewrite_index(r, nest_extent(x->rows)), side);
    const Instr *turned_order[] = {x->reduction, x->rows};
    Tiles tile = {r, turned_order, 2, {x->along, x->down}};
    VEC_EACH (read, x->reads) VEC_PUSH(b->c, x->turned, turn_tile(&tile, x->rows, read));
    rewrite_forget(r, x->rows);
    Instr *rows;
    const Index *row_axis;
    tiles_open(&tile, &x->rows, 1, &rows, &row_axis);
    copy_beside(r, x, false);
    Rewriter reader = rewrite_with(r, read_turned, x);
    ValueList partials = chunks_reduce(&reader, &x->along, x->reduction);
    VEC_EACH (partial, partials) ir_yield(b, rows, partial, COMBINE_STACK);
    partials = ir_end_nest_here(b, rows);
    VEC_EACH (piece, partials) ir_yield_piece(b, x->down.nest, piece, side, x->down.total);
    partials = ir_end_nest_here(b, x->down.nest);
    VEC_EACH (row, partials) ir_yield(b, x->along.nest, row, COMBINE_STACK);
    return ir_end_nest_here(b, x->along.nest);
}

static void tile(Rewriter *r, const Instr *old) {
    Crossing x;
    find_crossing(r->b.algebra, old, &x);
    ValueList partials = reduce_tiles(r, &x);
    Instr *rows = rewrite_open_nest(r, old);
    Grid row = {0};
    ir_grid_add(&row, r->b.algebra, rows);
    copy_beside(r, &x, false);
    chunks_finish(r, x.reduction, partials, &row);
    copy_beside(r, &x, true);
    VEC_EACH (yield, old->blocks[0]->yields)
        rewrite_yield(r, rows, old, yield_at, rewrite_value(r, yield));
    rewrite_bind_all(r, old->results, rewrite_close_nest(r, rows, old));
}

Function *tile_crossed_reductions(const Function *f) {
    return rewrite_cpu_where(f, has_crossed_operands, tile, f->algebra);
}

// The ring in which a strip keeps the rows that are under way.
#include "transform/windows/wavefront.h"

const Index *strip_width(const Strip *s) {
    return index_scale(s->r->b.algebra, s->cuts.vectors, s->plan->lanes);
}

const Index *strip_true_row(const Strip *s, const Index *row) {
    if (!s->stencil->wraps[ROWS]) return row;
    return ir_opaque(&s->r->b, index_mod(s->r->b.algebra, row, s->cuts.sizes[ROWS]));
}

Value *interval_holds(Builder *b, Interval interval, const Index *at) {
    Algebra *a = b->algebra;
    Value *has_begun = ir_nonnegative(b, index_sub(a, at, interval.first));
    const Index *left = index_offset(a, index_sub(a, interval.end, at), -1);
    return ir_binary(b, OP_AND, has_begun, ir_nonnegative(b, left));
}

// Rows that are an odd number of lines long do not compete for the same sets of the cache.
Value *ring_new(const Strip *s) {
    Builder *b = &s->r->b;
    const Wavefront *w = s->plan;
    Algebra *a = b->algebra;
    int64_t line = CACHE_LINE / dtype_bytes(s->stencil->dtype);
    const Index *lines =
        index_ceil_div(a, index_offset(a, strip_width(s), 2 * w->halo * w->lanes), line);
    const Index *pairs = ir_opaque(b, index_div(a, lines, index_const(a, 2)));
    const Index *sizes[] = {index_const(a, RING_ROWS), index_const(a, s->stencil->grids.count),
                            index_offset(a, index_scale(a, pairs, 2 * line), line)};
    return ir_blank(b, ir_type(b->c, s->stencil->dtype, COUNT_OF(sizes), sizes));
}

typedef struct {
    const Index *at[3];
} Subscripts;

static Subscripts in_ring(const Strip *s, const Index *row, int grid, const Index *place) {
    Algebra *a = s->r->b.algebra;
    return (Subscripts){{index_mod(a, row, index_const(a, RING_ROWS)), s->slots[grid],
                         index_offset(a, place, s->plan->halo * s->plan->lanes)}};
}

Value *ring_read(const Strip *s, const Index *row, int grid, const Index *place) {
    return ir_read(&s->r->b, s->ring, in_ring(s, row, grid, place).at);
}

Instr *ring_begin_update(const Strip *s) {
    Instr *update = ir_begin_update(&s->r->b, s->ring);
    update->flag = true;
    return update;
}

void ring_write(const Strip *s, Instr *update, const Index *row, int grid, const Index *place,
                Value *element) {
    ir_write(&s->r->b, update, in_ring(s, row, grid, place).at, element, false)->is_distinct = true;
}

void ring_end_update(Strip *s, Instr *update) { s->ring = ir_end_update(&s->r->b, update); }

Instr *ring_begin_loop(Strip *s, const Index *steps) {
    Instr *loop = ir_begin_loop(&s->r->b, steps);
    s->ring = ir_carry(&s->r->b, loop, s->ring, s->ring->type);
    return loop;
}

void ring_end_loop(Strip *s, Instr *loop) {
    Builder *b = &s->r->b;
    s->ring = ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, s->ring)).items[0];
}

RingBranch ring_begin_if(const Strip *s, Value *condition) {
    return (RingBranch){ir_begin_if(&s->r->b, condition), s->ring};
}

void ring_else(Strip *s, RingBranch *branch) {
    Value *first_side = s->ring;
    s->ring = branch->other_ring;
    branch->other_ring = first_side;
    s->r->b.block = branch->instr->blocks[1];
}

void ring_end_if(Strip *s, RingBranch branch) {
    Builder *b = &s->r->b;
    if (b->block == branch.instr->blocks[0]) ring_else(s, &branch);
    ValueList first_side = VALUES(b->c, branch.other_ring);
    s->ring = ir_end_if(b, branch.instr, first_side, VALUES(b->c, s->ring)).items[0];
}

// A step of one element is a step of one lane. The first and last lanes get what happens to lie
// there, since what lies beyond the strip does not matter.
void ring_fill_halos(Strip *s, const Index *first_row, int64_t rows, int grid) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    int64_t lanes = s->plan->lanes, halo = s->plan->halo;
    Instr *update = ring_begin_update(s), *each = ir_begin_nest(b, index_const(a, lanes), NULL);
    each->writes_apart = true;
    for (int64_t i = 0; i < rows; i++) {
        const Index *row = index_offset(a, first_row, i);
        for (int64_t vector = -halo; vector < halo; vector++) {
            const Index *near = index_offset(a, index_var(a, nest_axis(each)), vector * lanes);
            const Index *far = index_add(a, near, strip_width(s));
            const Index *from = vector < 0 ? index_offset(a, far, -1) : index_offset(a, near, 1);
            ring_write(s, update, row, grid, vector < 0 ? near : far,
                       ring_read(s, row, grid, from));
        }
    }
    ir_end_nest(b, each);
    ring_end_update(s, update);
}

// A red-black sweep's `for j in range((i + c) % 2, N, 2)` becomes a loop over the whole row, which
// tests each element's colour. The sweep is then a plain stencil, whose lanes need no shuffles.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/colours.h"

typedef struct {
    Algebra *algebra;
    const Instr *loop, *write;
    const Index *first; // The last subscript of the first step's write.
} Sweep;

static bool is_write(const void *sweep, const Instr *instr) {
    if (instr->kind == IR_WRITE) ((Sweep *)sweep)->write = instr;
    return instr->kind == IR_WRITE;
}

static bool is_scalar_step(const Sweep *s, const Instr *instr) {
    return instr->kind == IR_UPDATE ? instr->operands.items[0]->type.rank == s->write->indices.count
                                    : instr->kind != IR_NEST && instr->kind != IR_LOOP;
}

// Whether it would keep the sweep from becoming a map.
static bool spoils(const void *sweep, const Instr *instr) {
    const Sweep *s = sweep;
    if (instr == s->loop) return false;
    if (!is_scalar_step(s, instr) || (instr->kind == IR_WRITE && instr != s->write)) return true;
    if (instr->kind != IR_READ || !instr_contains(s->loop, instr->operands.items[0]->block))
        return false;
    return access_position(s->algebra, instr) != access_position(s->algebra, s->write) &&
           (instr->indices.count != s->write->indices.count ||
            !colours_differ(s->algebra, s->loop->parent->owner, s->write, instr));
}

static const Index *row_length(const Sweep *s) {
    Type type = s->write->operands.items[0]->type;
    return type.sizes[type.rank - 1];
}

static bool find_sweep(Algebra *a, const Instr *loop, Sweep *s) {
    enum { SHORTEST_ROW = 16 };
    *s = (Sweep){.algebra = a, .loop = loop};
    const Instr *rows = loop->parent->owner;
    if (!loop_runs_to_limit(loop) || loop->traits & ~MAY_MISBEHAVE || loop_resizes_any(loop) ||
        !rows || !loop_runs_to_limit(rows) || !instr_any(loop, is_write, s))
        return false;
    const Index *column = VEC_LAST(s->write->indices);
    const Index *stride = index_stride(a, column, nest_axis(loop));
    if (!stride || !index_is(stride, 2)) return false;
    s->first = index_substitute(a, column, nest_axis(loop), index_const(a, 0));
    double length = index_estimate(row_length(s));
    return !index_inside(s->first, loop) && !index_inside(row_length(s), loop) &&
           index_inside(index_parity(a, s->first), rows) && length >= SHORTEST_ROW &&
           3 * nest_steps(loop) >= length && !instr_any(loop, spoils, s) &&
           !sweep_adds_floats(loop);
}

// The old step's number is half of `distance`, and subscripts mostly double it again.
typedef struct {
    Value *half;
    const Index *distance;
} Halving;

static bool use_distance(Rewriter *r, const Instr *instr) {
    const Halving *h = r->pass;
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    if (!instr->indices.count || instr->kind == IR_PHILOX) return false;
    IndexList at = rewrite_indices(r, instr->indices);
    VEC_EACH (x, at)
        at.items[x_at] = index_substitute(a, index_substitute_double(a, x, h->half, h->distance),
                                          h->half, index_div(a, h->distance, index_const(a, 2)));
    if (instr->kind == IR_READ || instr->kind == IR_WRITE)
        rewrite_access(r, instr, rewrite_value(r, instr->operands.items[0]), at.items);
    else if (instr->kind == IR_INDEX || instr->kind == IR_NONNEG)
        rewrite_bind(r, instr->results.items[0],
                     (instr->kind == IR_INDEX ? ir_index : ir_nonnegative)(b, at.items[0]));
    else
        return false;
    return true;
}

// An even margin is not -1, so one more makes no difference. The bounds are then every row's.
static Value *was_visited(Rewriter *r, const Instr *old, const Index *distance) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *last = index_scale(a, index_offset(a, rewrite_index(r, nest_extent(old)), -1), 2);
    const Index *margins[] = {distance, index_sub(a, last, distance)};
    Value *is_inside = ir_bool(b, true);
    for (int i = 0; i < COUNT_OF(margins); i++)
        is_inside = ir_binary(b, OP_AND, is_inside,
                              ir_nonnegative(b, index_without_rounding(a, margins[i])));
    const Index *is_odd = index_mod(a, index_parity(a, distance), index_const(a, 2));
    return ir_binary(b, OP_AND, is_inside, ir_nonnegative(b, index_scale(a, is_odd, -1)));
}

static void fill(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Sweep s;
    find_sweep(a, old, &s);
    Instr *loop = ir_begin_loop(b, rewrite_index(r, row_length(&s)));
    ValueList carried = ir_carry_all(b, loop, rewrite_values(r, old->operands));
    Halving h = {.distance =
                     index_sub(a, index_var(a, nest_axis(loop)), rewrite_index(r, s.first))};
    Instr *branch = ir_begin_if(b, was_visited(r, old, h.distance));
    const Index *step = ir_opaque(b, index_div(a, h.distance, index_const(a, 2)));
    h.half = index_as_var(step);
    Rewriter inside = rewrite_with(r, use_distance, &h);
    ValueList next = ir_end_if(b, branch, rewrite_loop_step(&inside, old, step, carried), carried);
    rewrite_bind_all(r, old->results, ir_end_loop(b, loop, ir_bool(b, true), next));
}

static bool leaves_gaps(const void *algebra, const Instr *loop) {
    return find_sweep((Algebra *)algebra, loop, &(Sweep){0});
}

Function *fill_gaps(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_loops_where(f, leaves_gaps, fill, f->algebra);
}

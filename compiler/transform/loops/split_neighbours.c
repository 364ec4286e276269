// A loop over springs or faces adds to both neighbours, as in `r[i] -= f; r[i + 1] += f`, so its
// steps overlap. Here each offset gets a loop of its own, which can become a map. The farthest goes
// first, so every element takes its terms in the order written. The offset may also be an inner
// loop's step, as in `y[i + k] += x[i] * h[k]`.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/additions.h"
#include "transform/loops/own_slices.h"

#include <stdlib.h>

enum { FEWEST_STEPS = 32, LONGEST_STRIDE = 2, WIDEST_SPREAD = 4 };

// Along one axis, each write is at `stride * step + offset`, or that plus a multiple of a tap.
typedef struct {
    Additions additions;
    int from_last; // The axis, which is counted so since the tensors may differ in rank.
    const Index *first_place;
    int64_t stride, least, most;
    const Instr *taps;
    bool taps_oppose_steps;
    // While building:
    int64_t offset;
    const Index *tap;
} Neighbours;

static const Index *place_of(const Neighbours *n, const Instr *write) {
    int axis = write->indices.count - 1 - n->from_last;
    return axis < 0 ? NULL : write->indices.items[axis];
}

// In the direction of the steps.
static int64_t offset_of(Algebra *a, const Neighbours *n, const Instr *write) {
    return index_sub(a, place_of(n, write), n->first_place)->constant * (n->stride > 0 ? 1 : -1);
}

static int64_t short_stride(Algebra *a, const Index *x, const Instr *loop) {
    const Index *stride = index_stride(a, x, nest_axis(loop));
    return stride && index_is_const(stride) && stride->constant >= -LONGEST_STRIDE &&
                   stride->constant <= LONGEST_STRIDE
               ? stride->constant
               : 0;
}

// With no taps, the checks that lie around them would not be made.
static bool may_go_outside(Algebra *a, const Additions *additions, const Instr *taps) {
    const Instr *loop = additions->loop;
    VEC_EACH (result, taps->results)
        if (!additions_have(additions, result)) return false;
    return !index_inside(nest_extent(taps), loop) && nest_steps(taps) <= nest_steps(loop) &&
           (!(loop->traits & MAY_FAIL) ||
            index_nonnegative(a, index_offset(a, nest_extent(taps), -1)));
}

// Nothing else in the loop may move the place.
static bool find_taps(Algebra *a, Neighbours *n) {
    const Instr *loop = n->additions.loop;
    const Index *zero = index_const(a, 0);
    const Index *rest = index_substitute(a, n->first_place, nest_axis(loop), zero);
    for (const Instr *inner = n->additions.writes.items[0]->parent->owner;
         inner != loop && !n->taps; inner = inner->parent->owner) {
        if (!loop_runs_to_limit(inner) || !short_stride(a, rest, inner)) continue;
        if (!may_go_outside(a, &n->additions, inner)) return false;
        n->taps = inner;
        n->taps_oppose_steps = short_stride(a, rest, inner) * n->stride < 0;
        rest = index_substitute(a, rest, nest_axis(inner), zero);
    }
    return !index_inside(rest, loop);
}

static bool overlap_along(Algebra *a, Neighbours *n) {
    n->first_place = place_of(n, n->additions.writes.items[0]);
    n->stride = n->first_place ? short_stride(a, n->first_place, n->additions.loop) : 0;
    if (!n->stride || !find_taps(a, n)) return false;
    VEC_EACH (write, n->additions.writes) {
        const Index *apart =
            place_of(n, write) ? index_sub(a, place_of(n, write), n->first_place) : NULL;
        if (!apart || !index_is_const(apart) || apart->constant < -WIDEST_SPREAD ||
            apart->constant > WIDEST_SPREAD)
            return false;
        int64_t offset = offset_of(a, n, write);
        if (offset < n->least) n->least = offset;
        if (offset > n->most) n->most = offset;
    }
    return (n->least < n->most) != (n->taps != NULL);
}

static bool find_neighbours(const Uses *uses, const Instr *loop, Neighbours *n) {
    Algebra *a = uses->f->algebra;
    Additions additions;
    if (nest_steps(loop) < FEWEST_STEPS || !additions_find(uses, loop, &additions) ||
        !additions.writes.count || instr_size(loop) > LARGEST_CODE / WIDEST_SPREAD)
        return false;
    for (int from_last = 0; from_last < additions.writes.items[0]->indices.count; from_last++) {
        *n = (Neighbours){.additions = additions, .from_last = from_last};
        if (overlap_along(a, n)) return !own_slices_find(a, loop, &(OwnSlices){0});
    }
    return false;
}

static bool adds_to_neighbours(const void *uses, const Instr *loop) {
    return find_neighbours(uses, loop, &(Neighbours){0});
}

static bool keep_one_offset(Rewriter *r, const Instr *instr) {
    const Neighbours *n = r->pass;
    if (instr == n->taps) {
        rewrite_bind_all(r, instr->results,
                         rewrite_loop_step(r, instr, n->tap, rewrite_values(r, instr->operands)));
        return true;
    }
    VEC_EACH (write, n->additions.writes) {
        if (instr != write_update(write) || offset_of(r->b.algebra, n, write) == n->offset)
            continue;
        rewrite_bind_all(r, instr->results, rewrite_values(r, instr->operands));
        return true;
    }
    return false;
}

// The whole loop, for one offset or tap.
static ValueList run_loop(Rewriter *r, const Neighbours *n, ValueList sums) {
    const Instr *loop = n->additions.loop;
    return rewrite_loop_from(r, loop, index_const(r->b.algebra, 0),
                             rewrite_index(r, nest_extent(loop)), sums);
}

static ValueList run_taps(Rewriter *r, Neighbours *n, ValueList sums) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *count = rewrite_index(r, nest_extent(n->taps));
    Instr *taps = ir_begin_loop(b, count);
    VEC_EACH (sum, sums) sums.items[sum_at] = ir_carry(b, taps, sum, sum->type);
    n->tap = index_var(a, nest_axis(taps));
    if (!n->taps_oppose_steps) n->tap = index_offset(a, index_sub(a, count, n->tap), -1);
    return ir_end_loop(b, taps, ir_bool(b, true), run_loop(r, n, sums));
}

static void split(Rewriter *outer, const Instr *loop) {
    Neighbours n = {0};
    find_neighbours(outer->pass, loop, &n);
    Rewriter copier = rewrite_with(outer, keep_one_offset, &n), *r = &copier;
    r->duplicating |= !n.taps;
    ValueList sums = rewrite_values(r, loop->operands);
    if (n.taps) sums = run_taps(r, &n, sums);
    for (n.offset = n.most; !n.taps && n.offset >= n.least; n.offset--)
        sums = run_loop(r, &n, sums);
    rewrite_bind_all(r, loop->results, sums);
}

Function *split_neighbours(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_loops_where(f, adds_to_neighbours, split, &uses);
}

// Works out which part of a carried tensor one step of a loop writes, and whether the other steps
// leave that part alone. Along each axis it is one element, a window or everything.
#include "transform/loops/own_slices.h"

#include "ir/nest.h"
#include "transform/loops/colours.h"

#include <stdlib.h>

enum {
    FEW_ELEMENTS = 16,   // So many are copied in no time.
    COPYING_CYCLES = 16, // Beside so much work for each element, so are any.
};

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    OwnSlice *slice;
} Placer;

static bool is_at_least(Algebra *a, const Index *x, const Index *y, const Block *where) {
    return index_nonnegative_given(a, index_sub(a, x, y), where->facts);
}

static bool is_above(Algebra *a, const Index *x, const Index *y, const Block *where) {
    return is_at_least(a, x, index_offset(a, y, 1), where);
}

static const Index *at_first_step(const Placer *p, const Index *x) {
    return index_substitute(p->algebra, x, nest_axis(p->loop), index_const(p->algebra, 0));
}

static const Index *size_along(const Placer *p, int axis) {
    return p->slice->writes.items[0]->operands.items[0]->type.sizes[axis];
}

// How it moves from step to step, or NULL unless that is even and nothing else in the loop moves
// it.
static const Index *even_stride(const Placer *p, const Index *x) {
    const Index *stride = index_stride(p->algebra, x, nest_axis(p->loop));
    if (!stride || index_inside(stride, p->loop)) return NULL;
    return index_inside(at_first_step(p, x), p->loop) ? NULL : stride;
}

// The least or the greatest that a write's subscript comes to within a step, or NULL.
static const Index *extreme_in_step(const Placer *p, const Instr *write, int axis, bool greatest) {
    Algebra *a = p->algebra;
    const Index *x = write->indices.items[axis];
    for (const Instr *inner = write->parent->owner; inner != p->loop;
         inner = inner->parent->owner) {
        if (!inner->indices.count || !index_mentions(x, nest_axis(inner))) continue;
        const Index *stride = index_stride(a, x, nest_axis(inner));
        if (!stride || !index_is_const(stride)) return NULL;
        bool is_last = (stride->constant > 0) == greatest;
        x = index_substitute(a, x, nest_axis(inner),
                             is_last ? index_offset(a, nest_extent(inner), -1) : index_const(a, 0));
    }
    return x;
}

// The same for all the writes, of which `*by` is the one that comes to it.
static const Index *edge(const Placer *p, int axis, bool greatest, const Instr **by) {
    const Block *body = p->loop->blocks[0];
    const Index *best = NULL;
    VEC_EACH (write, p->slice->writes) {
        const Index *x = extreme_in_step(p, write, axis, greatest);
        if (!x) return NULL;
        if (best && is_at_least(p->algebra, greatest ? best : x, greatest ? x : best, body))
            continue;
        if (best && !is_at_least(p->algebra, greatest ? x : best, greatest ? best : x, body))
            return NULL;
        best = x;
        *by = write;
    }
    return best;
}

static bool may_check_subscript(const void *loop, const Instr *check) {
    if (check->kind != IR_CHECK) return false;
    const Instr *bound = value_def(check->operands.items[0], IR_NONNEG);
    return !bound || !index_uses_results(bound->indices.items[0], loop);
}

// Whether every step is sure to make the write whole, with its subscripts checked before the loop.
static bool is_checked_ahead(const Placer *p, const Instr *write) {
    Algebra *a = p->algebra;
    for (const Instr *inner = write->parent->owner; inner != p->loop;
         inner = inner->parent->owner) {
        if (inner->kind == IR_UPDATE) continue;
        if (inner->kind != IR_NEST && !loop_runs_to_limit(inner)) return false;
        if (!is_above(a, nest_extent(inner), index_const(a, 0), inner->parent)) return false;
    }
    return !instr_any(p->loop, may_check_subscript, p->loop);
}

typedef struct {
    const Index *first, *last;
} Window;

// The slice is read before the step has checked anything, so the window must be in range.
static bool find_window(const Placer *p, int axis, Window *w) {
    Algebra *a = p->algebra;
    const Block *body = p->loop->blocks[0];
    const Instr *lowest = NULL, *highest = NULL;
    *w = (Window){edge(p, axis, false, &lowest), edge(p, axis, true, &highest)};
    if (!w->first || !w->last || !even_stride(p, w->first) ||
        index_inside(index_sub(a, w->last, w->first), p->loop))
        return false;
    return (is_at_least(a, w->first, index_const(a, 0), body) || is_checked_ahead(p, lowest)) &&
           (is_above(a, size_along(p, axis), w->last, body) || is_checked_ahead(p, highest));
}

// The loop or nest inside the step that takes the write along that axis, or NULL.
static const Instr *walker(const Placer *p, const Instr *write, int axis) {
    for (const Instr *inner = write->parent->owner; inner != p->loop; inner = inner->parent->owner)
        if (inner->indices.count && index_mentions(write->indices.items[axis], nest_axis(inner)))
            return inner;
    return NULL;
}

static bool is_few(const Index *x) { return index_is_const(x) && x->constant <= FEW_ELEMENTS; }

// As the rows of a triangle do, over all the steps.
static bool averages_half(const Placer *p, const Index *steps, const Index *width) {
    const Index *growth = even_stride(p, steps);
    return growth && (index_is(growth, 1) || index_is(growth, -1)) &&
           is_few(index_sub(p->algebra, width, nest_extent(p->loop)));
}

// A slice is copied whole, so the step had better write much of it, or have much else to do.
static bool is_worth_copying(const Placer *p, int axis, const Index *width) {
    if (is_few(width)) return true;
    VEC_EACH (write, p->slice->writes) {
        const Instr *inner = walker(p, write, axis);
        if (!inner) continue;
        const Index *steps = nest_extent(inner);
        if (index_is_const(index_sub(p->algebra, width, steps)) &&
            2 * index_estimate(steps) >= index_estimate(width))
            return true;
        if (averages_half(p, steps, width)) return true;
        while (inner->parent->owner != p->loop && inner->parent->owner->kind != IR_IF)
            inner = inner->parent->owner;
        if (index_is_known(width) && instr_work_is_known(inner) &&
            instr_cycles(inner) >= COPYING_CYCLES * index_estimate(width))
            return true;
    }
    return false;
}

// Takes the axis as the one that keeps the steps apart, if it does.
static void try_stepping(const Placer *p, int axis) {
    Algebra *a = p->algebra;
    OwnSlice *slice = p->slice;
    const Index *stride = even_stride(p, slice->at[axis]);
    const Index *width = slice->width[axis] ? slice->width[axis] : index_const(a, 1);
    for (int direction = 1; direction >= -1 && !slice->direction; direction -= 2) {
        const Index *length = index_scale(a, stride, direction);
        if (index_is(stride, 0) || !is_at_least(a, length, width, p->loop->blocks[0])) continue;
        slice->axis = axis;
        slice->stride = length;
        slice->direction = direction;
    }
}

// A window that stays put is widened to the whole axis where that is little more, since it then
// holds every read too.
static bool place_along(const Placer *p, int axis) {
    Algebra *a = p->algebra;
    OwnSlice *slice = p->slice;
    Window w;
    bool has_window = find_window(p, axis, &w);
    if (has_window && w.first == w.last) {
        slice->at[axis] = w.first;
        return true;
    }
    bool moves = has_window && index_mentions(w.first, nest_axis(p->loop));
    if (!moves && is_worth_copying(p, axis, size_along(p, axis))) {
        slice->at[axis] = index_const(a, 0);
        slice->width[axis] = size_along(p, axis);
        return true;
    }
    if (!has_window) return false;
    const Index *width = index_offset(a, index_sub(a, w.last, w.first), 1);
    slice->at[axis] = w.first;
    slice->width[axis] = index_max(a, width, index_const(a, 0));
    return is_worth_copying(p, axis, width);
}

// An element can only be carried as a scalar if its updates simply set it.
static bool sets_plainly(const OwnSlice *slice) {
    VEC_EACH (write, slice->writes)
        if (write->flag || write->parent != write->operands.items[0]->block) return false;
    return true;
}

// One past the last place along that axis.
static const Index *slice_end(Algebra *a, const OwnSlice *slice, int axis) {
    return slice->width[axis] ? index_add(a, slice->at[axis], slice->width[axis])
                              : index_offset(a, slice->at[axis], 1);
}

bool own_slice_holds(Algebra *a, const OwnSlice *slice, const Instr *access) {
    VEC_EACH (x, access->indices) {
        const Index *first = slice->at[x_at], *width = slice->width[x_at];
        if (!width && x != first) return false;
        if (!width || (width == access->operands.items[0]->type.sizes[x_at] && index_is(first, 0)))
            continue;
        if (!is_at_least(a, x, first, access->parent) ||
            !is_above(a, slice_end(a, slice, x_at), x, access->parent))
            return false;
    }
    return true;
}

static bool reads_elsewhere(const Placer *p, const Instr *read, int axis) {
    Algebra *a = p->algebra;
    const Index *first = p->slice->at[axis], *x = read->indices.items[axis];
    return !index_mentions(first, nest_axis(p->loop)) &&
           (is_above(a, first, x, read->parent) ||
            (!p->slice->width[axis] && indices_take_turns(a, first, x)) ||
            is_at_least(a, x, slice_end(a, p->slice, axis), read->parent));
}

static bool reads_other_colour(const Placer *p, const Instr *read) {
    VEC_EACH (write, p->slice->writes)
        if (!colours_differ(p->algebra, p->loop, write, read)) return false;
    return !sweep_adds_floats(p->loop);
}

// Whether no step has written the element by then.
static bool reads_untouched(const Placer *p, const Instr *read) {
    Algebra *a = p->algebra;
    const OwnSlice *slice = p->slice;
    for (int axis = 0; axis < read->indices.count; axis++)
        if (reads_elsewhere(p, read, axis)) return true;
    const Index *first = slice->at[slice->axis], *end = slice_end(a, slice, slice->axis);
    const Index *x = read->indices.items[slice->axis], *apart = index_sub(a, x, first);
    const Value *version = read->operands.items[0];
    if (index_is(apart, 0)) return version->block == p->loop->blocks[0] && !version->def;
    if (!slice->width[slice->axis] && index_is_const(apart) && index_is_const(slice->stride) &&
        apart->constant % slice->stride->constant)
        return true;
    // Ahead of this step's slice, or behind the first one's.
    return is_at_least(a, x, slice->direction > 0 ? end : at_first_step(p, end), read->parent) ||
           is_above(a, slice->direction > 0 ? at_first_step(p, first) : first, x, read->parent);
}

// Then the loops inside the step had better work in place, without copies of a long window.
static bool only_touches_up(const Placer *p, const Instr *read) {
    const OwnSlice *slice = p->slice;
    double elements = 1;
    bool has_window = false;
    for (int axis = 0; axis < read->indices.count; axis++) {
        if (!slice->width[axis]) continue;
        elements *= index_estimate(slice->width[axis]);
        has_window |= slice->width[axis] != size_along(p, axis);
    }
    return has_window && elements > FEW_ELEMENTS &&
           block_cycles(p->loop->blocks[0]) < COPYING_CYCLES * elements;
}

bool own_slice_place(Algebra *a, const Instr *loop, OwnSlice *slice) {
    if (!slice->writes.count) return false;
    Placer p = {a, loop, slice};
    int rank = slice->writes.items[0]->indices.count, kept = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (!place_along(&p, axis)) return false;
        try_stepping(&p, axis);
        kept += slice->width[axis] != NULL;
    }
    if (!slice->direction || kept == MAX_RANK || (!kept && !sets_plainly(slice))) return false;
    VEC_EACH (read, slice->reads) {
        bool is_own = own_slice_holds(a, slice, read);
        if (is_own && only_touches_up(&p, read)) return false;
        if (!is_own && !reads_untouched(&p, read) && !reads_other_colour(&p, read))
            VEC_PUSH(a->c, slice->late_reads, read);
    }
    return true;
}

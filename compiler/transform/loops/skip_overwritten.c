// A loop that writes a tensor slice by slice, as a recurrence or a trajectory does, has no use for
// what those slices held before. It starts from a blank tensor, which gets only the other slices of
// the copy or the fill. And where nothing reads the slices once they are set, as in the gradient of
// such a loop, the tensor is left as it was.
#include "transform/passes.h"

#include "ir/box.h"
#include "ir/nest.h"
#include "ir/uses.h"

enum { FEWEST_ELEMENTS = 1 << 12 };

// A carried tensor of which each step sets the next whole slice.
typedef struct {
    int axis;
    const Index *place; // Of a step's slice along that.
    int64_t direction;
} Sweep;

static bool spans(Algebra *a, const Box *box, const Index *subscript, const Index *size) {
    for (int i = 0; i < box->count; i++)
        if (subscript == index_var(a, nest_axis(box->nests[i])))
            return nest_extent(box->nests[i]) == size;
    return false;
}

static bool sets_slices(Algebra *a, const Instr *loop, const Instr *update, Sweep *s) {
    Box box;
    if (!box_find(update, &box) || box.write->flag) return false;
    IndexList at = box.write->indices;
    s->place = NULL;
    for (int axis = 0; axis < at.count; axis++) {
        for (int earlier = 0; earlier < axis; earlier++)
            if (at.items[earlier] == at.items[axis]) return false;
        if (spans(a, &box, at.items[axis], update->results.items[0]->type.sizes[axis])) continue;
        const Index *stride = index_stride(a, at.items[axis], nest_axis(loop));
        if (s->place || !stride || !(index_is(stride, 1) || index_is(stride, -1))) return false;
        *s = (Sweep){axis, at.items[axis], stride->constant};
    }
    return s->place && box.count == at.count - 1 &&
           !index_inside(index_substitute(a, s->place, nest_axis(loop), index_const(a, 0)), loop);
}

// Whether it has one other use, and its reads stay `lag` or more behind the step's slice.
static bool is_read_behind(const Uses *uses, const Value *tensor, const Sweep *s, int lag) {
    Algebra *a = uses->f->algebra;
    const Use *use = uses_of(uses, tensor);
    VEC_EACH (read, use->reads) {
        const Index *behind =
            index_scale(a, index_sub(a, s->place, read->indices.items[s->axis]), s->direction);
        if (!index_nonnegative_given(a, index_offset(a, behind, -lag), read->parent->facts))
            return false;
    }
    return use->count == use->reads.count + 1;
}

// What the tensor was before any updates that only the loop sees, as `y[0] = start` is.
static const Value *origin_of(const Uses *uses, const Instr *loop, const Value *tensor) {
    while (value_def(tensor, IR_UPDATE) && uses_of(uses, tensor)->count == 1 &&
           tensor->block == loop->parent && !(tensor->def->traits & HAS_EFFECTS))
        tensor = tensor->def->operands.items[0];
    return tensor;
}

// Otherwise the loop may well take over its memory, at no cost.
static bool would_be_made(const Uses *uses, const Value *origin) {
    if (origin->def) return nest_is(origin->def, COMBINE_STACK) && !origin->def->traits;
    return function_borrows(uses->f, origin);
}

static bool is_swept(Algebra *a, const Instr *loop, int position, Sweep *s) {
    const Block *body = loop->blocks[0];
    const Instr *update = value_def(body->yields.items[position + 1], IR_UPDATE);
    return update && update->operands.items[0] == body->params.items[position + 1] &&
           !loop_resizes(loop, position) && sets_slices(a, loop, update, s);
}

static bool find_sweep(const Uses *uses, const Instr *loop, int position, Sweep *s) {
    Algebra *a = uses->f->algebra;
    const Block *body = loop->blocks[0];
    const Value *carried = body->params.items[position + 1],
                *next = body->yields.items[position + 1];
    if (!is_swept(a, loop, position, s)) return false;
    const Index *elements = index_product(a, carried->type.sizes, carried->type.rank);
    if (index_is_const(elements) && elements->constant < FEWEST_ELEMENTS) return false;
    return 2 * nest_steps(loop) >= index_estimate(carried->type.sizes[s->axis]) &&
           is_read_behind(uses, carried, s, 1) && is_read_behind(uses, next, s, 0) &&
           would_be_made(uses, origin_of(uses, loop, loop->operands.items[position]));
}

static bool has_sweep(const void *uses, const Instr *loop) {
    if (!loop_runs_to_limit(loop)) return false;
    for (int i = 0; i < loop->results.count; i++)
        if (find_sweep(uses, loop, i, &(Sweep){0})) return true;
    return false;
}

static Value *copy_slices(Builder *b, Value *to, Value *from, int axis, const Index *first,
                          const Index *end) {
    if (first == end) return to;
    const Index *sizes[MAX_RANK];
    for (int i = 0; i < from->type.rank; i++)
        sizes[i] = i == axis ? index_sub(b->algebra, end, first) : from->type.sizes[i];
    Instr *update = ir_begin_update(b, to);
    Grid grid = ir_begin_grid(b, from->type.rank, sizes);
    grid.axes[axis] = index_add(b->algebra, grid.axes[axis], first);
    ir_write(b, update, grid.axes, ir_read(b, from, grid.axes), false);
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

// The loop may take no steps, or fail at a slice that is out of range.
static Value *keep_other_slices(Rewriter *r, const Instr *loop, const Sweep *s, Value *origin) {
    Algebra *a = r->b.algebra;
    const Index *zero = index_const(a, 0), *size = origin->type.sizes[s->axis];
    const Index *steps = index_max(a, rewrite_index(r, nest_extent(loop)), zero);
    const Index *first = rewrite_index(r, index_substitute(a, s->place, nest_axis(loop), zero));
    if (s->direction < 0) first = index_sub(a, index_offset(a, first, 1), steps);
    const Index *end = index_min(a, index_max(a, index_add(a, first, steps), zero), size);
    first = index_min(a, index_max(a, first, zero), size);
    Value *kept = copy_slices(&r->b, ir_blank(&r->b, origin->type), origin, s->axis, zero, first);
    return copy_slices(&r->b, kept, origin, s->axis, end, size);
}

// Makes the updates between the origin and `tensor` again, on `base`.
static Value *update_again(Rewriter *r, const Value *tensor, const Value *origin, Value *base) {
    if (tensor == origin) return base;
    const Instr *old = tensor->def;
    Instr *update = ir_begin_update(&r->b, update_again(r, old->operands.items[0], origin, base));
    rewrite_bind_all(r, old->blocks[0]->params, update->blocks[0]->params);
    rewrite_block(r, old->blocks[0]);
    return ir_end_update(&r->b, update);
}

static void start_blank(Rewriter *r, const Instr *loop) {
    // A parameter is free to stand for its new first value, until the copy binds it again.
    Instr copy = *loop;
    copy.operands = ir_values(r->b.c, loop->operands.items, loop->operands.count);
    VEC_EACH (first, loop->operands) {
        Sweep s;
        if (!find_sweep(r->pass, loop, first_at, &s)) continue;
        const Value *origin = origin_of(r->pass, loop, first);
        Value *param = copy.operands.items[first_at] = loop->blocks[0]->params.items[first_at + 1];
        Value *kept = keep_other_slices(r, loop, &s, rewrite_value(r, origin));
        rewrite_bind(r, param, update_again(r, first, origin, kept));
    }
    rewrite_copy(r, &copy);
}

static bool is_set_in_vain(const Uses *uses, const Instr *loop, int position) {
    const Block *body = loop->blocks[0];
    Sweep s;
    if (uses_of(uses, loop->results.items[position])->count ||
        uses_of(uses, body->yields.items[position + 1])->count > 1 ||
        !is_swept(uses->f->algebra, loop, position, &s) ||
        body->yields.items[position + 1]->def->traits & (MAY_FAIL | HAS_EFFECTS))
        return false;
    s.direction = -s.direction;
    return is_read_behind(uses, body->params.items[position + 1], &s, 0);
}

static bool sets_in_vain(const void *uses, const Instr *loop) {
    for (int i = 0; loop_runs_to_limit(loop) && i < loop->results.count; i++)
        if (is_set_in_vain(uses, loop, i)) return true;
    return false;
}

static void leave_unset(Rewriter *r, const Instr *loop) {
    Instr copy = *loop;
    Block body = *loop->blocks[0];
    copy.blocks[0] = &body;
    body.yields = ir_values(r->b.c, body.yields.items, body.yields.count);
    for (int i = 0; i < loop->results.count; i++)
        if (is_set_in_vain(r->pass, loop, i)) body.yields.items[i + 1] = body.params.items[i + 1];
    rewrite_copy(r, &copy);
}

Function *skip_overwritten(const Function *f) {
    if (!function_holds(f, IR_LOOP) || function_uses_gpus(f)) return (Function *)f;
    Uses uses = uses_find(f);
    f = rewrite_where(f, sets_in_vain, leave_unset, &uses);
    if (f != uses.f) uses = uses_find(f);
    return rewrite_where(f, has_sweep, start_blank, &uses);
}

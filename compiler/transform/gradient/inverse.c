#include "transform/gradient/inverse.h"

#include "ir/nest.h"

#include <math.h>

static Axes axes_of_index(Inverse *v, const Index *x) {
    Axes axes = 0;
    for (int i = 0; i < x->value_count; i++) axes |= axes_of(v, x->values[i]);
    return axes;
}

Axes axes_of(Inverse *v, const Value *value) {
    if (!instr_contains(v->contribution->root, value->block)) return 0;
    for (int i = 0; i < v->count; i++)
        if (value == nest_axis(v->nests[i])) return 1U << i & ~v->single;
    Axes *known = map_get(&v->axes_by_value, value);
    if (known || !value->def) return known ? *known : 0;
    Compiler *c = v->algebra->c;
    known = NEW(c, Axes);
    ValueList needed = instr_free_values(c, value->def);
    VEC_EACH (other, needed) *known |= axes_of(v, other);
    map_put(c, &v->axes_by_value, value, known);
    return *known;
}

static const Index *extent_of(const Inverse *v, int axis) { return nest_extent(v->nests[axis]); }

static bool divides(const Index *x, const Instr *root) {
    return !index_is_polynomial(x) && index_inside(x, root);
}

// The divisions of a reshape cancel in the position over all the axes that have them.
static void list_equations(Inverse *v) {
    const Contribution *c = v->contribution;
    IndexList subscripts = c->add->indices;
    int first = subscripts.count, last = -1;
    for (int axis = 0; axis < subscripts.count; axis++) {
        if (!divides(subscripts.items[axis], c->root)) continue;
        if (axis < first) first = axis;
        last = axis;
    }
    for (int axis = 0; axis < subscripts.count;) {
        int count = axis == first ? last - first + 1 : 1;
        const Index *position =
            index_flatten(v->algebra, subscripts.items + axis, c->tally->type.sizes + axis, count);
        v->equations[v->equation_count++] = (Equation){axis, count, position, .digit_count = 0};
        axis += count;
    }
}

// NULL unless the stride is a whole multiple of the one before.
static const Index *radix_of(Algebra *a, const Digit *digit) {
    const Index *radix = index_div(a, digit[1].stride, digit->stride);
    return index_mul(a, radix, digit->stride) == digit[1].stride ? radix : NULL;
}

static bool digits_are_apart(const Inverse *v, const Equation *e) {
    Algebra *a = v->algebra;
    if (!index_nonnegative(a, index_offset(a, e->digits[0].stride, -1))) return false;
    for (int i = 0; i < e->digit_count; i++) {
        const Index *extent = extent_of(v, e->digits[i].axis);
        bool is_top = i + 1 == e->digit_count;
        if (index_inside(extent, v->contribution->root) && (!is_top || e->digits[i].runs_back))
            return false;
        const Index *radix = is_top ? extent : radix_of(a, &e->digits[i]);
        if (!radix || !index_nonnegative(a, index_sub(a, radix, extent))) return false;
    }
    return true;
}

// Of two axes that slide over one another, the window's is summed: the shorter, or else the inner.
static void drop_window(const Inverse *v, Equation *e) {
    int window = 0;
    for (int i = 1; i < e->digit_count; i++) {
        const Index *x = extent_of(v, e->digits[i].axis), *y = extent_of(v, e->digits[window].axis);
        bool are_comparable = index_is_const(x) && index_is_const(y) && x != y;
        if (are_comparable ? x->constant < y->constant : e->digits[i].axis > e->digits[window].axis)
            window = i;
    }
    for (e->digit_count--; window < e->digit_count; window++)
        e->digits[window] = e->digits[window + 1];
    e->overlaps = true;
}

static bool add_digit(Inverse *v, Equation *e, int axis) {
    Algebra *a = v->algebra;
    Digit digit = {axis, index_stride(a, e->position, nest_axis(v->nests[axis])), false};
    if (!digit.stride || index_inside(digit.stride, v->contribution->root)) return false;
    digit.runs_back = index_estimate(digit.stride) < 0;
    if (digit.runs_back) digit.stride = index_scale(a, digit.stride, -1);
    int place = e->digit_count++;
    for (; place && index_estimate(e->digits[place - 1].stride) >= index_estimate(digit.stride);
         place--)
        e->digits[place] = e->digits[place - 1];
    e->digits[place] = digit;
    return true;
}

const Index *equation_origin(const Inverse *v, const Equation *e) {
    Algebra *a = v->algebra;
    const Index *origin = e->position, *zero = index_const(a, 0);
    for (int i = 0; i < e->digit_count; i++) {
        const Instr *nest = v->nests[e->digits[i].axis];
        origin = index_substitute(a, origin, nest_axis(nest),
                                  e->digits[i].runs_back ? index_offset(a, nest_extent(nest), -1)
                                                         : zero);
    }
    for (int i = 0; i < v->count; i++)
        if (v->single >> i & 1) origin = index_substitute(a, origin, nest_axis(v->nests[i]), zero);
    return origin;
}

static bool covers(const Inverse *v, const Equation *e) {
    Algebra *a = v->algebra;
    const Index *span = index_const(a, 1);
    for (int i = 0; i < e->digit_count; i++) {
        if (e->digits[i].stride != span) return false;
        span = index_mul(a, span, extent_of(v, e->digits[i].axis));
    }
    return index_is(equation_origin(v, e), 0) &&
           span == index_product(a, v->contribution->tally->type.sizes + e->first, e->count);
}

// Brings the equation with the fewest open axes to `next`, and solves it for those that it can.
static bool solve_next(Inverse *v, int next, Axes *known) {
    for (int i = next + 1; i < v->equation_count; i++) {
        Equation first = v->equations[next];
        if (__builtin_popcount(axes_of_index(v, v->equations[i].position) & ~*known) >=
            __builtin_popcount(axes_of_index(v, first.position) & ~*known))
            continue;
        v->equations[next] = v->equations[i];
        v->equations[i] = first;
    }
    Equation *e = &v->equations[next];
    if (index_uses_results(e->position, v->contribution->root)) return false;
    Axes open = axes_of_index(v, e->position) & ~*known;
    for (int axis = 0; axis < v->count; axis++)
        if (open >> axis & 1 && !add_digit(v, e, axis)) return false;
    while (e->digit_count && !digits_are_apart(v, e)) drop_window(v, e);
    if (open && !e->digit_count) return false;
    for (int i = 0; i < e->digit_count; i++) v->solved |= 1U << e->digits[i].axis;
    e->covers = covers(v, e);
    *known |= open;
    return true;
}

// Unless the kept axes are a box, all that are summed are opened before the others are known.
static bool solve(Inverse *v) {
    Axes known = 0;
    list_equations(v);
    for (int next = 0; next < v->equation_count; next++)
        if (!solve_next(v, next, &known)) return false;
    for (int i = 0; !v->is_box && i < v->count; i++) {
        const Index *extent = extent_of(v, i);
        if (index_uses_results(extent, v->contribution->root)) return false;
        if (!(v->solved >> i & 1) && axes_of_index(v, extent) & v->solved) return false;
    }
    return true;
}

bool inverse_find(Algebra *a, const Contribution *c, Inverse *v) {
    *v = (Inverse){.algebra = a, .contribution = c, .is_box = true};
    VEC_EACH (block, c->path) {
        if (block->owner->kind != IR_NEST) continue;
        if (v->count == MAX_RANK) return false;
        v->single |= (Axes)index_is(nest_extent(block->owner), 1) << v->count;
        v->nests[v->count++] = block->owner;
    }
    VEC_EACH (block, c->path) {
        if (block->owner->kind != IR_IF) continue;
        v->has_branches = true;
        v->conditions |= axes_of(v, block->owner->operands.items[0]);
    }
    VEC_EACH (subscript, c->add->indices) v->kept |= axes_of_index(v, subscript);
    for (int i = v->count - 1; i >= 0; i--) {
        if (!(v->kept >> i & 1)) continue;
        v->kept |= axes_of_index(v, extent_of(v, i));
        v->is_box &= !index_inside(extent_of(v, i), c->root);
    }
    v->free = ((1U << v->count) - 1) & ~v->kept & ~v->single;
    v->is_solved = solve(v);
    return true;
}

static Value *both(Builder *b, Value *condition, const Index *nonnegative) {
    return ir_binary(b, OP_AND, condition, ir_nonnegative(b, nonnegative));
}

static Value *bind_digits(Rewriter *r, const Inverse *v, const Equation *e, const Index *rest) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    if (!e->digit_count) return ir_index_equal(b, rest, index_const(a, 0));
    const Index *unit = rewrite_index(r, e->digits[0].stride);
    Value *holds = ir_nonnegative(b, index_scale(a, index_mod(a, rest, unit), -1));
    rest = index_div(a, rest, unit);
    for (int i = 0; i < e->digit_count; i++) {
        const Digit *digit = &e->digits[i];
        const Index *place = rest;
        if (i + 1 < e->digit_count) {
            const Index *radix = rewrite_index(r, radix_of(a, digit));
            holds = both(b, holds, index_offset(a, radix, -1));
            place = index_mod(a, rest, radix);
            rest = index_div(a, rest, radix);
        }
        if (digit->runs_back)
            place = index_sub(a, index_offset(a, rewrite_index(r, extent_of(v, digit->axis)), -1),
                              place);
        rewrite_bind_axis(r, v->nests[digit->axis], place);
    }
    return holds;
}

Value *inverse_bind(Settler *s, const Inverse *v, const Index *const *at) {
    Rewriter *r = &s->r;
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Type type = rewrite_type(r, v->contribution->tally->type);
    Value *holds = ir_bool(b, true);
    Axes uncertain = 0;
    for (const Equation *e = v->equations; e != v->equations + v->equation_count; e++) {
        const Index *position = index_flatten(a, at + e->first, type.sizes + e->first, e->count);
        Value *fits =
            bind_digits(r, v, e, index_sub(a, position, rewrite_index(r, equation_origin(v, e))));
        if (e->covers) continue;
        holds = ir_binary(b, OP_AND, holds, fits);
        for (int i = 0; i < e->digit_count; i++) uncertain |= 1U << e->digits[i].axis;
    }
    for (int i = 0; i < v->count; i++) {
        if (!(uncertain >> i & 1)) continue;
        const Index *place = rewrite_axis(r, v->nests[i]);
        const Index *last = index_offset(a, rewrite_index(r, extent_of(v, i)), -1);
        holds = both(b, both(b, holds, place), index_sub(a, last, place));
    }
    return holds;
}

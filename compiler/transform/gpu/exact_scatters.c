// Atomic additions of floats would round differently in each run. Those of integers do not, so
// where many f32 terms meet in a tensor, each is added as an integer, in one of several *planes*
// that its exponent chooses. The sums are exact, and are rounded only when the planes are joined.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/gpu/scatter.h"

#include <math.h>

enum {
    LEAST_NORMAL = -126, // The exponents of f32's smallest numbers.
    LEAST_SUBNORMAL = -149,
    EXPONENTS = 256,
    WORDS_A_WRITE = 4, // With more planes' elements than this, sorting the writes costs less.
    FREE_WORDS = 1 << 20,
    MINUS_INFINITIES = 32, // The last plane counts the others in its low bits. NaN is both.
};

typedef struct {
    int span, count;     // How many exponents each has; and their number, but for the last.
    int64_t most_writes; // So that no sum can overflow.
} Planes;

static Planes planes_for(const Index *writes) {
    enum { SUM_BITS = 63, SIGNIFICAND_BITS = 24, WIDE = 16, NARROW = 8 };
    int64_t for_wide = INT64_C(1) << (SUM_BITS - (SIGNIFICAND_BITS + WIDE - 1));
    return !index_is_const(writes) || writes->constant < for_wide
               ? (Planes){WIDE, EXPONENTS / WIDE, for_wide - 1}
               : (Planes){NARROW, EXPONENTS / NARROW, INT32_MAX};
}

static const Index *writes_of(Algebra *a, const Scatter *s) {
    return nests_extent(a, s->maps.nests, s->maps.count);
}

// Each must be >= 0. False if one cannot be.
static bool find_needs(Algebra *a, const Scatter *s, Type target, IndexList *needs) {
    const Index *writes = writes_of(a, s);
    Planes planes = planes_for(writes);
    const Index *few = index_min(a, writes, index_const(a, planes.most_writes));
    const Index *words = index_offset(a, index_scale(a, few, WORDS_A_WRITE), FREE_WORDS);
    const Index *rooms[] = {index_sub(a, index_const(a, planes.most_writes), writes),
                            index_sub(a, index_div(a, words, index_const(a, planes.count + 1)),
                                      index_product(a, target.sizes, target.rank))};
    for (int i = 0; i < COUNT_OF(rooms); i++) {
        if (index_is_const(rooms[i]) && rooms[i]->constant < 0) return false;
        if (!index_is_const(rooms[i])) VEC_PUSH(a->c, *needs, rooms[i]);
    }
    return true;
}

static bool adds_many_floats(const void *algebra, const Instr *update) {
    Algebra *a = (Algebra *)algebra;
    Scatter s;
    if (!scatter_may_collide(a, update, &s)) return false;
    Type target = update->results.items[0]->type;
    return s.write->flag && target.dtype == DT_F32 && target.rank < MAX_RANK &&
           !index_inside(writes_of(a, &s), update) && find_needs(a, &s, target, &(IndexList){0});
}

static Value *power_of_two(Builder *b, DType t, int exponent) {
    return ir_float(b, t, ldexp(1, exponent));
}

static Value *count_if(Builder *b, Value *condition, int bit) {
    return ir_select(b, condition, ir_int(b, DT_I64, INT64_C(1) << bit), ir_int(b, DT_I64, 0));
}

// Gives the integer for `x`, and sets its plane. No step rounds.
static Value *as_integer(Builder *b, Planes planes, Value *x, const Index **plane) {
    Value *scaled = x, *number = ir_int(b, DT_I32, 0), *infinity = ir_float(b, DT_F32, INFINITY);
    for (int step = planes.count / 2; step; step /= 2) {
        Value *least = power_of_two(b, DT_F32, LEAST_NORMAL + step * planes.span);
        Value *is_above = ir_binary(b, OP_LE, least, ir_unary(b, OP_ABS, scaled));
        Value *lower = ir_binary(b, OP_MUL, scaled, power_of_two(b, DT_F32, -step * planes.span));
        scaled = ir_select(b, is_above, lower, scaled);
        number =
            ir_select(b, is_above, ir_binary(b, OP_ADD, number, ir_int(b, DT_I32, step)), number);
    }
    scaled = ir_binary(b, OP_MUL, scaled, power_of_two(b, DT_F32, -LEAST_NORMAL));
    scaled = ir_binary(b, OP_MUL, scaled, power_of_two(b, DT_F32, LEAST_NORMAL - LEAST_SUBNORMAL));
    Value *is_plus = ir_unary(b, OP_NOT, ir_binary(b, OP_LT, x, infinity));
    Value *is_minus = ir_unary(b, OP_NOT, ir_binary(b, OP_LT, ir_unary(b, OP_NEG, infinity), x));
    Value *is_special = ir_binary(b, OP_OR, is_plus, is_minus);
    number = ir_select(b, is_special, ir_int(b, DT_I32, planes.count), number);
    *plane = index_var(b->algebra, ir_within(b, ir_cast(b, number, DT_I64), 0, planes.count));
    Value *counts =
        ir_binary(b, OP_OR, count_if(b, is_plus, 0), count_if(b, is_minus, MINUS_INFINITIES));
    return ir_select(b, is_special, counts, ir_cast(b, scaled, DT_I64));
}

static Value *add_integers(Rewriter *r, const Scatter *s, Planes planes, Type target) {
    Builder *b = &r->b;
    target.dtype = DT_I64;
    const Index *count = index_const(b->algebra, planes.count + 1), *at[MAX_RANK];
    Instr *update = ir_begin_update(b, ir_zeros(b, ir_stacked_type(b->c, count, target)));
    Grid grid = scatter_open(r, s);
    VEC_EACH (subscript, s->write->indices) at[subscript_at + 1] = rewrite_index(r, subscript);
    Value *term = as_integer(b, planes, rewrite_value(r, s->write->operands.items[1]), &at[0]);
    ir_write(b, update, at, term, true);
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

static Value *infinity_if_any(Builder *b, Value *count, double infinity) {
    return ir_select(b, ir_binary(b, OP_EQ, count, ir_int(b, DT_I64, 0)), ir_float(b, DT_F64, 0),
                     ir_float(b, DT_F64, infinity));
}

// The highest planes come first, since it is they that may cancel.
static Value *join_planes(Builder *b, Planes planes, Value *sums, const Grid *element) {
    const Index *at[MAX_RANK] = {index_const(b->algebra, planes.count)};
    for (int axis = 0; axis < element->rank; axis++) at[axis + 1] = element->axes[axis];
    Value *counts = ir_read(b, sums, at);
    Value *pluses = ir_binary(b, OP_AND, counts, ir_int(b, DT_I64, UINT32_MAX));
    Value *total = ir_binary(b, OP_ADD, infinity_if_any(b, pluses, INFINITY),
                             infinity_if_any(b, ir_binary(b, OP_SUB, counts, pluses), -INFINITY));
    for (int plane = planes.count - 1; plane >= 0; plane--) {
        at[0] = index_const(b->algebra, plane);
        Value *unit = power_of_two(b, DT_F64, LEAST_SUBNORMAL + plane * planes.span);
        total =
            ir_op(b, OP_FMA, (Value *[]){ir_cast(b, ir_read(b, sums, at), DT_F64), unit, total});
    }
    return total;
}

static Value *add_exactly(Rewriter *r, const Instr *old, const Scatter *s) {
    Builder *b = &r->b;
    VEC_EACH (instr, old->blocks[0]->instrs)
        if (instr != s->maps.nests[0]) rewrite_instr(r, instr);
    Value *base = rewrite_value(r, old->operands.items[0]);
    Planes planes = planes_for(writes_of(b->algebra, s));
    Value *sums = add_integers(r, s, planes, base->type);
    Grid grid = ir_begin_grid(b, base->type.rank, base->type.sizes);
    Value *total = join_planes(b, planes, sums, &grid), *first = ir_read(b, base, grid.axes);
    Value *last = ir_cast(b, ir_binary(b, OP_ADD, ir_cast(b, first, DT_F64), total), DT_F32);
    // An element that nothing was added to keeps its bits.
    Value *is_unchanged = ir_binary(b, OP_EQ, total, ir_float(b, DT_F64, 0));
    return ir_end_grid(b, &grid, ir_select(b, is_unchanged, first, last), COMBINE_STACK);
}

static void replace(Rewriter *r, const Instr *old) {
    Scatter s;
    IndexList needs = {0};
    scatter_may_collide(r->b.algebra, old, &s);
    find_needs(r->b.algebra, &s, old->results.items[0]->type, &needs);
    Instr *versions = needs.count ? ir_begin_if(&r->b, rewrite_bounds(r, needs)) : NULL;
    rewrite_bind(r, old->results.items[0], add_exactly(r, old, &s));
    if (versions) rewrite_else_copy(r, versions, old);
}

Function *add_scatters_exactly(const Function *f) {
    return rewrite_where(f, adds_many_floats, replace, f->algebra);
}

// In causal attention that is written with whole arrays, a band of rows has -inf in all its later
// columns, and then zeros. Those columns are left out of every nest of the band, but for one that
// stands for them all: any number of zeros, or of NaNs, add up as one does.
//
// Zero times infinity is not zero, nor is infinity less infinity -inf. So the bands keep all their
// columns if a tensor that matters in that way proves to hold a huge number or a NaN. A mask of
// -1e9 is as good as -inf if the scores prove to be far from it, and every row shows one.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/uses.h"
#include "transform/chunks.h"
#include "transform/guards/triangle.h"

#include <math.h>

enum { MODEST = 1 << 16 };
static const double LARGEST_PRODUCT =
    0x1p90; // Scaled twice by a modest number, it is still finite.

// What a value is in the hidden columns.
typedef enum {
    TAIL_VARIES,
    TAIL_SAME,
    TAIL_LOWEST, // -inf or NaN, and the same in all.
    TAIL_ZERO,   // Zero or NaN, likewise.
    TAIL_ADDS_NOTHING,
    TAIL_FAR,   // It is far below the first column, and neither is NaN.
    TAIL_BELOW, // The same, less the largest of its row. Its `exp` is zero.
} Tail;

// The product of two of the tensor's elements, times `terms`, must be less than `limit`.
typedef struct {
    Value *tensor;
    const Index *terms;
    double limit;
} Factor;

typedef struct {
    Algebra *algebra;
    const Uses *uses;
    const Instr *band;
    const Index *width; // Of the whole table.
    const Index *first; // The first column that all the rows hide.
    Map tails;          // For the values in `columns`, and for the tensors that are cut.
    Map columns;        // The nests that are cut.
    ValueList cut;
    VEC(Factor) factors;
    const Value *far_row; // What the last nest to find the largest of a TAIL_FAR read,
    const Value *peak;    // and what it found.
} Triangle;

static Tail tail_of(const Triangle *t, const Value *value) {
    const Tail *known = map_get(&t->tails, value);
    return known ? *known : TAIL_VARIES;
}

static void set_tail(Triangle *t, const Value *value, Tail tail) {
    Compiler *c = t->algebra->c;
    map_put(c, &t->tails, value, compiler_copy(c, &tail, sizeof tail));
    if (value->type.rank) VEC_PUSH(c, t->cut, (Value *)value);
}

static Tail tail_in(const Triangle *t, const Value *value, const Instr *columns) {
    Scalar known;
    if (dtype_is_float(value->type.dtype) && value_constant(value, &known))
        return known.f == 0 ? TAIL_ZERO : known.f == -INFINITY ? TAIL_LOWEST : TAIL_SAME;
    return instr_contains(columns, value->block) ? tail_of(t, value) : TAIL_SAME;
}

static bool is_same(Tail tail) { return tail >= TAIL_SAME && tail <= TAIL_ZERO; }

static bool is_positive(const Value *value) {
    Scalar known;
    return dtype_is_float(value->type.dtype) && value_constant(value, &known) && known.f > 0;
}

static bool is_modest(const Value *value) {
    Scalar known;
    return is_positive(value) && value_constant(value, &known) && known.f > 1.0 / MODEST &&
           known.f < MODEST;
}

// Notes the tensor whose element `factor` is, if it can be checked ahead of the bands.
static bool note_factor(Triangle *t, const Value *factor, const Index *terms, double limit) {
    const Instr *cast = value_def(factor, IR_CAST);
    const Instr *read = value_def(cast ? cast->operands.items[0] : factor, IR_READ);
    Value *tensor = read ? read->operands.items[0] : NULL;
    if (!tensor || instr_contains(t->band, tensor->block) || !dtype_is_float(tensor->type.dtype) ||
        dtype_bytes(tensor->type.dtype) > dtype_bytes(factor->type.dtype))
        return false;
    VEC_PUSH(t->algebra->c, t->factors, ((Factor){tensor, terms, fmin(limit, LARGEST_PRODUCT)}));
    return true;
}

// Whether it is a sum of products of two factors, scaled a little, which can be kept within
// `limit`.
static bool note_score(Triangle *t, const Value *score, double limit) {
    const Instr *def = score->def;
    if ((value_op(score, OP_MUL) || value_op(score, OP_DIV)) && is_modest(def->operands.items[1])) {
        double scale = def->operands.items[1]->def->constant.f;
        limit = def->op == OP_MUL ? limit / scale : limit * scale;
        def = def->operands.items[0]->def;
    }
    const Instr *term =
        def && nest_is(def, COMBINE_SUM) ? value_op(def->blocks[0]->yields.items[0], OP_MUL) : NULL;
    return term && !index_inside(nest_extent(def), t->band) &&
           note_factor(t, term->operands.items[0], nest_extent(def), limit) &&
           note_factor(t, term->operands.items[1], nest_extent(def), limit);
}

// How large scores may be beside a finite filler, or 0 if it is no such thing.
static double room_above(const Hidden *hidden) {
    Scalar known;
    bool is_far = hidden->shown && dtype_is_float(hidden->filler->type.dtype) &&
                  value_constant(hidden->filler, &known) && known.f <= FAR_BELOW;
    return is_far && isfinite(known.f) ? -known.f / 4 : 0;
}

// Where a mask is added to the scores.
static Tail tail_of_masked(Triangle *t, const Instr *op, const Instr *columns) {
    Value *const *operands = op->operands.items;
    if (op->op != OP_ADD && !(op->op == OP_FMA && is_modest(operands[1]))) return TAIL_VARIES;
    const Value *mask = VEC_LAST(op->operands);
    if (tail_in(t, mask, columns) == TAIL_LOWEST)
        return note_score(t, operands[0], INFINITY) ? TAIL_LOWEST : TAIL_VARIES;
    Hidden hidden;
    if (tail_in(t, mask, columns) != TAIL_SAME || !mask->def ||
        !hidden_columns_find(t->algebra, mask->def, columns, &hidden) ||
        mask->block != columns->blocks[0] || !room_above(&hidden) ||
        tail_in(t, hidden.shown, columns) != TAIL_ZERO || !value_def(hidden.shown, IR_CONST))
        return TAIL_VARIES;
    double scale = op->op == OP_FMA ? operands[1]->def->constant.f : 1;
    return note_score(t, operands[0], room_above(&hidden) / scale) ? TAIL_FAR : TAIL_VARIES;
}

// Whether the two read one row, each at its own nest's column.
static bool read_one_row(const Value *x, const Value *y) {
    const Instr *reads[] = {value_def(x, IR_READ), value_def(y, IR_READ)};
    if (!reads[0] || !reads[1] || reads[0]->operands.items[0] != reads[1]->operands.items[0])
        return false;
    for (int axis = 0; axis + 1 < reads[0]->indices.count; axis++)
        if (reads[0]->indices.items[axis] != reads[1]->indices.items[axis]) return false;
    return true;
}

static Tail tail_of_op(Triangle *t, const Instr *op, const Instr *columns) {
    Value *const *operands = op->operands.items;
    Tail x = tail_in(t, operands[0], columns), y = tail_in(t, VEC_LAST(op->operands), columns);
    if (op->op == OP_MUL &&
        ((x == TAIL_ZERO && y == TAIL_VARIES) || (x == TAIL_VARIES && y == TAIL_ZERO))) {
        bool is_finite =
            note_factor(t, operands[x == TAIL_ZERO], index_const(t->algebra, 1), INFINITY);
        return is_finite ? TAIL_ADDS_NOTHING : TAIL_VARIES;
    }
    if (x == TAIL_VARIES) return tail_of_masked(t, op, columns);
    if (x == TAIL_FAR && op->op == OP_SUB && operands[1] == t->peak &&
        read_one_row(operands[0], t->far_row))
        return TAIL_BELOW;
    if (x == TAIL_BELOW && (op->op == OP_EXP || op->op == OP_EXP2)) return TAIL_ZERO;
    VEC_EACH (operand, op->operands)
        if (!is_same(tail_in(t, operand, columns))) return TAIL_VARIES;
    switch (op->op) {
    case OP_ADD: return x == TAIL_LOWEST || y == TAIL_LOWEST ? TAIL_LOWEST : TAIL_SAME;
    case OP_SUB: return x == TAIL_LOWEST ? TAIL_LOWEST : TAIL_SAME;
    case OP_FMA: return x == TAIL_LOWEST && is_positive(operands[1]) ? TAIL_LOWEST : TAIL_SAME;
    case OP_EXP:
    case OP_EXP2: return x == TAIL_LOWEST ? TAIL_ZERO : TAIL_SAME;
    case OP_MUL:
    case OP_DIV:
        if (x == TAIL_ZERO || (y == TAIL_ZERO && op->op == OP_MUL)) return TAIL_ZERO;
        return x == TAIL_LOWEST && is_positive(operands[1]) ? TAIL_LOWEST : TAIL_SAME;
    default: return TAIL_SAME;
    }
}

// The same for every row of the band, or NULL.
static const Index *first_hidden(const Triangle *t, const Instr *columns, const Index *first) {
    Algebra *a = t->algebra;
    const Instr *rows = columns->parent->owner;
    if (rows->kind != IR_NEST || rows->parent->owner != t->band) return NULL;
    const Index *growth = index_stride(a, first, nest_axis(rows));
    if (!growth || !index_is_const(growth) || growth->constant <= 0) return NULL;
    first = index_substitute(a, first, nest_axis(rows), nest_axis(rows)->high);
    return index_uses_results(first, t->band) ? NULL : first;
}

static Tail tail_of_instr(Triangle *t, const Instr *instr, const Instr *columns) {
    Hidden hidden;
    if (hidden_columns_find(t->algebra, instr, columns, &hidden)) {
        const Index *first = first_hidden(t, columns, hidden.first);
        if (!t->first) t->first = first;
        if (!first || first != t->first) return TAIL_VARIES;
        bool is_far = room_above(&hidden) && note_score(t, hidden.shown, room_above(&hidden));
        return is_far ? TAIL_FAR : tail_in(t, hidden.filler, columns);
    }
    const Value *source = instr->operands.count ? instr->operands.items[0] : NULL;
    switch (instr->kind) {
    case IR_OP: return tail_of_op(t, instr, columns);
    case IR_CAST:
    case IR_NARROW:
        return dtype_is_float(instr->results.items[0]->type.dtype) ? tail_in(t, source, columns)
                                                                   : TAIL_VARIES;
    case IR_READ: return tail_of(t, source);
    default: return TAIL_VARIES;
    }
}

static bool survives_cut(Combine how, Tail tail) {
    if (how == COMBINE_SUM) return tail == TAIL_ZERO || tail == TAIL_ADDS_NOTHING;
    if (how == COMBINE_STACK) return is_same(tail) || tail == TAIL_FAR || tail == TAIL_BELOW;
    return (how == COMBINE_MAX && tail == TAIL_FAR) ||
           ((how == COMBINE_MIN || how == COMBINE_MAX) && is_same(tail));
}

// Whether one hidden column does for them all. If so, notes what the nest's tensors hold there.
static bool follow_columns(Triangle *t, const Instr *columns) {
    if (columns->traits & ~MAY_MISBEHAVE || columns->indices.count > 1) return false;
    VEC_EACH (instr, columns->blocks[0]->instrs)
        if (instr->results.count == 1 && !instr->results.items[0]->type.rank)
            set_tail(t, instr->results.items[0], tail_of_instr(t, instr, columns));
    VEC_EACH (yield, columns->blocks[0]->yields) {
        Tail tail = yield->type.rank ? TAIL_VARIES : tail_in(t, yield, columns);
        Combine how = columns->combines.items[yield_at];
        if (!survives_cut(how, tail)) return false;
        if (how != COMBINE_MAX || tail != TAIL_FAR) continue;
        t->far_row = yield;
        t->peak = columns->results.items[yield_at];
    }
    VEC_EACH (yield, columns->blocks[0]->yields)
        if (columns->combines.items[yield_at] == COMBINE_STACK)
            set_tail(t, columns->results.items[yield_at], tail_in(t, yield, columns));
    map_put(t->algebra->c, &t->columns, columns, columns);
    return true;
}

static bool reads_cut_tensor(const Triangle *t, const Instr *nest) {
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr->kind == IR_READ && tail_of(t, instr->operands.items[0]) != TAIL_VARIES)
            return true;
    return false;
}

static bool follow_nest(Triangle *t, const Instr *nest) {
    if (reads_cut_tensor(t, nest)) return nest_extent(nest) == t->width && follow_columns(t, nest);
    bool starts =
        !t->width && nest->parent->owner == t->band && nest_makes_triangle(t->algebra, nest);
    VEC_EACH (inner, nest->blocks[0]->instrs) {
        if (inner->kind != IR_NEST) continue;
        if (starts && !t->width && follow_columns(t, inner))
            t->width = nest_extent(inner);
        else if (!follow_nest(t, inner))
            return false;
    }
    VEC_EACH (yield, nest->blocks[0]->yields) {
        if (!yield->type.rank || tail_of(t, yield) == TAIL_VARIES) continue;
        if (!combine_stacks(nest->combines.items[yield_at]) || nest->join_axis) return false;
        set_tail(t, nest->results.items[yield_at], tail_of(t, yield));
    }
    return true;
}

// Whether it is only read a column at a time by the nests that are cut, or stacked into another.
static bool stays_with_columns(const Triangle *t, const Value *tensor) {
    const Use *use = uses_of(t->uses, tensor);
    int known = 0;
    VEC_EACH (yield, tensor->block->yields)
        known += yield == tensor && tensor->block->owner != t->band;
    VEC_EACH (read, use->reads) {
        const Instr *columns = read->parent->owner;
        if (!map_get(&t->columns, columns)) return false;
        VEC_EACH (subscript, read->indices) {
            bool is_last = subscript_at == read->indices.count - 1;
            if (is_last ? index_as_var(subscript) != nest_axis(columns)
                        : index_inside(subscript, columns))
                return false;
        }
    }
    return known + use->reads.count == use->count;
}

static bool find_triangle(const Uses *uses, const Instr *band, Triangle *t) {
    *t = (Triangle){.algebra = uses->f->algebra, .uses = uses, .band = band};
    if (band->kind != IR_NEST || !band->flag || !nest_all(band, combine_collects)) return false;
    VEC_EACH (nest, band->blocks[0]->instrs)
        if (nest->kind == IR_NEST && !follow_nest(t, nest)) return false;
    if (!t->width || !t->first || index_inside(t->width, band)) return false;
    VEC_EACH (tensor, t->cut)
        if (!stays_with_columns(t, tensor)) return false;
    return true;
}

static bool is_band_of_triangle(const void *uses, const Instr *band) {
    return find_triangle(uses, band, &(Triangle){0});
}

typedef struct {
    const Triangle *t;
    const Index *kept;
} Cutting;

static bool cut_columns(Rewriter *r, const Instr *nest) {
    const Cutting *cutting = r->pass;
    if (!map_get(&cutting->t->columns, nest)) return false;
    Chunks kept = {.first = index_const(r->b.algebra, 0), .count = cutting->kept};
    rewrite_bind_all(r, nest->results, chunks_reduce(r, &kept, nest));
    return true;
}

static Value *is_within_limit(Rewriter *r, Factor factor) {
    Builder *b = &r->b;
    Value *tensor = rewrite_value(r, factor.tensor);
    DType t = dtype_is_half(tensor->type.dtype) ? DT_F32 : tensor->type.dtype;
    Grid grid = ir_begin_grid(b, tensor->type.rank, tensor->type.sizes);
    Value *x = ir_cast(b, ir_read(b, tensor, grid.axes), t);
    Value *square = ir_end_grid(b, &grid, ir_binary(b, OP_MUL, x, x), COMBINE_MAX);
    Value *terms = ir_cast(b, ir_index(b, rewrite_index(r, factor.terms)), t);
    return ir_binary(b, OP_LT, ir_binary(b, OP_MUL, square, terms), ir_float(b, t, factor.limit));
}

// 1 if some factor is too large, and otherwise 0.
static const Index *needs_all_columns(Rewriter *r, const Triangle *t) {
    Builder *b = &r->b;
    Value *are_modest = ir_bool(b, true);
    VEC_EACH (factor, t->factors)
        are_modest = ir_binary(b, OP_AND, are_modest, is_within_limit(r, factor));
    Value *byte = ir_cast(b, ir_unary(b, OP_NOT, are_modest), DT_U8);
    return ir_as_index(b->algebra, ir_cast(b, byte, DT_I64));
}

static void cut_band(Rewriter *r, const Instr *band) {
    enum { VECTOR = 8 };
    Algebra *a = r->b.algebra;
    Triangle t;
    find_triangle(r->pass, band, &t);
    const Index *width = rewrite_index(r, t.width);
    const Index *more = index_mul(a, needs_all_columns(r, &t), width);
    Instr *nest = rewrite_open_nest(r, band);
    const Index *wanted =
        index_offset(a, index_max(a, rewrite_index(r, t.first), index_const(a, 0)), 1);
    wanted = index_add(a, index_scale(a, index_ceil_div(a, wanted, VECTOR), VECTOR), more);
    rewrite_block_with(r, band->blocks[0], cut_columns,
                       &(Cutting){&t, index_min(a, wanted, width)});
    VEC_EACH (yield, band->blocks[0]->yields)
        rewrite_yield(r, nest, band, yield_at, rewrite_value(r, yield));
    rewrite_bind_all(r, band->results, rewrite_close_nest(r, nest, band));
}

Function *cut_triangles(const Function *f) {
    Uses uses = uses_find(f);
    return rewrite_cpu_where(f, is_band_of_triangle, cut_band, &uses);
}

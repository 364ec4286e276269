// The sum or the extreme of a box is that of its columns', and neighbouring boxes share all but one
// column. So a row of boxes first reduces each column once: 9 x 9 takes 18 terms and not 81.
// Boxes that lie side by side, as a pool's do, share nothing, but their columns fill whole vectors.
#include "transform/passes.h"

#include "ir/box.h"
#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

typedef struct {
    Algebra *algebra;
    const Instr *row;             // The map along which the box slides.
    const Instr *channels;        // A map in that, each of whose steps has a box; or NULL.
    const Instr *folds[MAX_RANK]; // The box's reductions. The last goes the way that it slides.
    int count;
    const Index *start;       // The first column of the row's current box.
    const Index *first, *end; // The columns of all its boxes.
    bool has_own_axes;        // A box and the place in it are two axes of the tensor.
} Boxes;

static const Instr *across(const Boxes *s) { return s->folds[s->count - 1]; }

static const Index *at_box(const Boxes *s, const Index *x, const Index *box) {
    return index_substitute(s->algebra, x, nest_axis(s->row), box);
}

// Whether it depends on the box and the step across it only by way of the column.
static bool follows_column(const Boxes *s, const Index *x) {
    Algebra *a = s->algebra;
    const Index *step = index_sub(a, index_unknown(a, s->row->parent), s->start);
    const Index *shifted = index_substitute(a, x, nest_axis(across(s)), step);
    return !index_mentions(shifted, nest_axis(s->row));
}

static const Instr *innermost_map(const Boxes *s) { return s->channels ? s->channels : s->row; }

static bool is_of_box(const Boxes *s, const Value *value) {
    return value == nest_axis(across(s)) || value->block == s->row->blocks[0] ||
           value->block == innermost_map(s)->blocks[0];
}

static bool needs_its_box(const void *boxes, const Instr *instr) {
    const Boxes *s = boxes;
    VEC_EACH (operand, instr->operands)
        if (is_of_box(s, operand)) return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (is_of_box(s, yield)) return true;
    VEC_EACH (index, instr->indices)
        if (index_uses_results(index, s->row) || (instr != across(s) && !follows_column(s, index)))
            return true;
    return false;
}

// Takes the start from a subscript in which the box's last axis stands by itself.
static bool finds_start(const void *boxes, const Instr *read) {
    Boxes *s = (Boxes *)boxes;
    int axis = read->indices.count - (s->channels ? 2 : 1);
    if (read->kind != IR_READ || axis < 0) return false;
    Algebra *a = s->algebra;
    s->start = index_sub(a, read->indices.items[axis], index_var(a, nest_axis(across(s))));
    return index_mentions(s->start, nest_axis(s->row)) &&
           !index_inside(s->start, s->channels ? s->channels : s->folds[0]);
}

static bool tells_axes_apart(const void *boxes, const Instr *instr) {
    const Boxes *s = boxes;
    VEC_EACH (operand, instr->operands)
        if (is_of_box(s, operand)) return true;
    if (instr->kind != IR_READ)
        return instr->kind != IR_NEST && (instr->blocks[0] || instr->indices.count);
    const Index *position = access_position(s->algebra, instr);
    const Index *stride =
        joint_stride(s->algebra, position, (const Instr *[]){s->row, across(s)}, 2);
    return index_uses_results(position, s->row) || !stride ||
           !(index_is(stride, 0) || index_is(stride, 1));
}

// As in `sum(x, axis=(1, 3))`.
static bool have_own_axes(Boxes *s) {
    const Index *width = nest_extent(across(s));
    if (s->channels || !index_is_const(width) || width->constant < 2 ||
        instr_any(s->folds[0], tells_axes_apart, s))
        return false;
    for (int i = 0; i < s->count; i++)
        if (index_inside(nest_extent(s->folds[i]), s->row)) return false;
    VEC_EACH (yield, across(s)->blocks[0]->yields)
        if (is_of_box(s, yield)) return false;
    s->start = index_mul(s->algebra, index_var(s->algebra, nest_axis(s->row)), width);
    return s->has_own_axes = true;
}

static bool find_folds(Boxes *s, const Instr *nest) {
    for (; nest && s->count < MAX_RANK; nest = nest_inner(nest)) {
        if (!nest->results.count || nest->traits & ~MAY_MISBEHAVE ||
            nest->results.count != s->folds[0]->results.count)
            return false;
        VEC_EACH (how, nest->combines) {
            if (!combine_folds(how) || how != s->folds[0]->combines.items[how_at]) return false;
            if (nest != s->folds[0] &&
                nest->parent->yields.items[how_at] != nest->results.items[how_at])
                return false;
        }
        s->folds[s->count++] = nest;
    }
    if (s->count < 2 ||
        index_inside(nest_extent(across(s)), s->channels ? s->channels : s->folds[0]))
        return false;
    VEC_EACH (instr, across(s)->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    return true;
}

// Whether every box lies among the columns, and none of those is left out.
static bool find_columns(Boxes *s) {
    Algebra *a = s->algebra;
    IndexList facts = {0};
    VEC_EACH (fact, s->row->blocks[0]->facts) VEC_PUSH(a->c, facts, fact);
    const Index *width = nest_extent(across(s));
    // Boxes with no width at all take no columns.
    if (!index_inside(width, s->row)) VEC_PUSH(a->c, facts, index_offset(a, width, -1));
    const Index *end = index_add(a, s->start, nest_extent(across(s)));
    const Index *next = at_box(s, s->start, index_offset(a, index_var(a, nest_axis(s->row)), 1));
    s->first = at_box(s, s->start, index_const(a, 0));
    s->end = at_box(s, end, index_offset(a, nest_extent(s->row), -1));
    const Index *bounds[] = {index_sub(a, s->start, s->first), index_sub(a, s->end, end),
                             index_sub(a, end, next)};
    for (int i = 0; i < COUNT_OF(bounds); i++)
        if (!index_nonnegative_given(a, bounds[i], facts)) return false;
    return true;
}

static bool reads_narrow_elements(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_READ && dtype_bytes(instr->results.items[0]->type.dtype) < 4;
}

// Boxes that start so many columns apart leave lanes idle, unless they are wide. Shuffles serve the
// closest.
static bool waste_lanes(const Boxes *s, double columns) {
    enum { FOR_WORDS = 3, FOR_NARROW = SHUFFLED_STRIDE + 1, WIDE = 32 };
    bool is_narrow = instr_any(across(s), reads_narrow_elements, NULL);
    return !s->channels && columns >= (is_narrow ? FOR_NARROW : FOR_WORDS) &&
           nest_steps(across(s)) < WIDE;
}

static bool saves_much(const Boxes *s) {
    enum { FEWEST_BOXES = 16, FEWEST_COLUMNS = 16, FEWEST_ROWS = 3 };
    double height = 1, width = nest_steps(across(s)), boxes = nest_steps(s->row);
    for (int i = 0; i + 1 < s->count; i++) height *= nest_steps(s->folds[i]);
    double columns = index_estimate(index_sub(s->algebra, s->end, s->first)) / boxes;
    if (waste_lanes(s, columns)) return height >= FEWEST_ROWS && columns * boxes >= FEWEST_COLUMNS;
    return boxes >= FEWEST_BOXES && height * width >= 1.8 * (height * columns + width);
}

static bool find_boxes(Algebra *a, const Instr *row, Boxes *s) {
    *s = (Boxes){.algebra = a, .row = row};
    if (row->kind != IR_NEST || !row->results.count || !nest_all(row, combine_stacks) ||
        row->traits & ~MAY_MISBEHAVE)
        return false;
    const Instr *inner = nest_inner(row);
    if (inner && nest_is(inner, COMBINE_STACK) && nest_is(row, COMBINE_STACK) &&
        !inner->join_axis && !index_inside(nest_extent(inner), row))
        s->channels = inner;
    s->folds[0] = block_only_nest(innermost_map(s)->blocks[0]);
    if (!s->folds[0] || !find_folds(s, s->folds[0])) return false;
    bool slide = instr_any(across(s), finds_start, s) && !instr_any(s->folds[0], needs_its_box, s);
    return (slide || have_own_axes(s)) && find_columns(s) && saves_much(s) &&
           !contraction_around(a->c, row);
}

static bool has_boxes(const void *algebra, const Instr *row) {
    return find_boxes((Algebra *)algebra, row, &(Boxes){0});
}

// The totals of the current column, from the fold at `level` inwards.
static ValueList reduce_column(Rewriter *r, const Boxes *s, int level) {
    const Instr *old = s->folds[level];
    if (old == across(s)) {
        rewrite_block(r, old->blocks[0]);
        return rewrite_values(r, old->blocks[0]->yields);
    }
    Instr *nest = rewrite_open_nest(r, old);
    box_copy_level(r, old->blocks[0]);
    ValueList terms = reduce_column(r, s, level + 1);
    VEC_EACH (term, terms) rewrite_yield(r, nest, old, term_at, term);
    return rewrite_close_nest(r, nest, old);
}

static ValueList reduce_columns(Rewriter *r, const Boxes *s) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *zero = index_const(a, 0),
                *count = index_max(a, rewrite_index(r, index_sub(a, s->end, s->first)), zero);
    // With no boxes, nothing says that any column is in range.
    count =
        index_mul(a, count, index_min(a, rewrite_index(r, nest_extent(s->row)), index_const(a, 1)));
    const Index *width = nest_extent(across(s));
    if (!index_inside(width, s->row))
        count = index_mul(a, count, index_min(a, rewrite_index(r, width), index_const(a, 1)));
    Instr *columns = ir_begin_nest(b, count, NULL);
    columns->flag = true;
    const Index *column = index_var(a, nest_axis(columns));
    rewrite_bind_axis(r, s->row, s->has_own_axes ? index_div(a, column, width) : zero);
    rewrite_bind_axis(r, across(s), s->has_own_axes ? index_mod(a, column, width) : column);
    Instr *channels = s->channels ? rewrite_open_nest(r, s->channels) : NULL;
    ValueList totals = reduce_column(r, s, 0);
    if (channels) {
        VEC_EACH (total, totals) ir_yield(b, channels, total, COMBINE_STACK);
        totals = ir_end_nest(b, channels);
    }
    VEC_EACH (total, totals) ir_yield(b, columns, total, COMBINE_STACK);
    return ir_end_nest(b, columns);
}

static void reduce_across(Rewriter *r, const Boxes *s, ValueList columns) {
    Algebra *a = r->b.algebra;
    Instr *nest = rewrite_open_nest(r, across(s));
    const Index *at[] = {index_add(a, rewrite_index(r, index_sub(a, s->start, s->first)),
                                   index_var(a, nest_axis(nest))),
                         rewrite_index(r, index_var(a, nest_axis(innermost_map(s))))};
    VEC_EACH (totals, columns)
        rewrite_yield(r, nest, across(s), totals_at, ir_read(&r->b, totals, at));
    rewrite_bind_all(r, s->folds[0]->results, rewrite_close_nest(r, nest, across(s)));
}

static void copy_map(Rewriter *r, const Boxes *s, const Instr *map, ValueList columns) {
    Instr *nest = rewrite_open_nest(r, map);
    VEC_EACH (instr, map->blocks[0]->instrs) {
        if (instr == s->folds[0])
            reduce_across(r, s, columns);
        else if (instr == s->channels)
            copy_map(r, s, instr, columns);
        else
            rewrite_instr(r, instr);
    }
    VEC_EACH (yield, map->blocks[0]->yields)
        rewrite_yield(r, nest, map, yield_at, rewrite_value(r, yield));
    rewrite_bind_all(r, map->results, rewrite_close_nest(r, nest, map));
}

static void separate(Rewriter *r, const Instr *row) {
    Boxes s;
    find_boxes(r->b.algebra, row, &s);
    copy_map(r, &s, row, reduce_columns(r, &s));
}

Function *separate_windows(const Function *f) {
    return rewrite_cpu_where(f, has_boxes, separate, f->algebra);
}

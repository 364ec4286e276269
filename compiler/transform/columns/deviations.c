// A band is measured from the mean of its first rows, which are at least a 32nd of it, so at most
// five bits can cancel. The spread of the bands' means is then added.
#include "transform/columns/deviations.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/columns/walk.h"
#include "transform/maps.h"

#include <float.h>

// Looks through the tensors that maps have made. Their axes then stand for the reader's subscripts.
typedef struct {
    Algebra *algebra;
    Map axes;
} Trace;

static const Index *standing_of(void *trace, Value *axis) {
    return map_get(&((Trace *)trace)->axes, axis);
}

static const Index *traced(Trace *t, const Index *x) {
    return index_rewrite(t->algebra, x, standing_of, t);
}

static const Value *origin_of(Trace *t, const Value *x) {
    const Instr *read = value_def(x, IR_READ);
    const Instr *maker = read ? value_def(read->operands.items[0], IR_NEST) : NULL;
    Maps maps = maker ? maps_of_tensor(maker) : (Maps){0};
    if (!maps.count) return x;
    for (int i = 0; i < maps.count; i++)
        map_put(t->algebra->c, &t->axes, nest_axis(maps.nests[i]),
                traced(t, read->indices.items[i]));
    return origin_of(t, maps_body(&maps)->yields.items[0]);
}

// An element that is read, and perhaps converted. Its subscripts are in the reduction's terms.
typedef struct {
    const Value *tensor;
    const Index *at[MAX_RANK];
} Element;

static bool find_term(Trace *t, const Value *x, Element *term) {
    const Instr *read = value_def(value_def(x, IR_CAST) ? x->def->operands.items[0] : x, IR_READ);
    if (!read) return false;
    term->tensor = read->operands.items[0];
    VEC_EACH (subscript, read->indices) term->at[subscript_at] = traced(t, subscript);
    return true;
}

static bool divides_by(const Instr *op, const Index *count, Algebra *a) {
    Value *factor = op->operands.items[1];
    if (value_def(factor, IR_CAST))
        return op->op == OP_DIV && ir_as_index(a, factor->def->operands.items[0]) == count;
    if (!value_def(factor, IR_CONST) || !index_is_const(count)) return false;
    double n = (double)count->constant, given = factor->def->constant.f;
    return op->op == OP_DIV ? given == n : op->op == OP_MUL && given * n == 1;
}

// The sum of these terms, if `centre` is their mean; or else NULL.
static const Instr *sum_behind(Trace *t, const Value *centre, const Element *term,
                               const Instr *reduction) {
    const Instr *quotient = value_def(origin_of(t, centre), IR_OP);
    if (!quotient || quotient->operands.count != 2 ||
        !divides_by(quotient, nest_extent(reduction), t->algebra))
        return NULL;
    const Instr *sum = value_def(origin_of(t, quotient->operands.items[0]), IR_NEST);
    if (!sum || !nest_is(sum, COMBINE_SUM) || nest_extent(sum) != nest_extent(reduction))
        return NULL;
    map_put(t->algebra->c, &t->axes, nest_axis(sum), index_var(t->algebra, nest_axis(reduction)));
    Element added;
    if (!find_term(t, sum->blocks[0]->yields.items[0], &added) || added.tensor != term->tensor)
        return NULL;
    for (int axis = 0; axis < term->tensor->type.rank; axis++)
        if (added.at[axis] != term->at[axis]) return NULL;
    return sum;
}

// Whether it needs only the axes in `root`, and what is known ahead of that.
static bool can_be_read_in(const Element *term, const Instr *root) {
    for (int axis = 0; axis < term->tensor->type.rank; axis++)
        for (int i = 0; i < term->at[axis]->value_count; i++) {
            const Value *value = term->at[axis]->values[i];
            bool is_axis = !value->def && instr_contains(root, value->block);
            if (!is_axis && !block_contains(value->block, root->parent)) return false;
        }
    return block_contains(term->tensor->block, root->parent);
}

static const Instr *find_deviations(Algebra *a, const Instr *root, const Instr *reduction,
                                    Element *term) {
    if (!nest_is(reduction, COMBINE_SUM) || root->results.count != 1) return NULL;
    const Instr *square = value_op(reduction->blocks[0]->yields.items[0], OP_MUL);
    if (!square || square->operands.items[0] != square->operands.items[1] ||
        !dtype_is_float(square->results.items[0]->type.dtype))
        return NULL;
    Trace t = {a, {0}};
    const Instr *deviation = value_op(origin_of(&t, square->operands.items[0]), OP_SUB);
    if (!deviation || !find_term(&t, deviation->operands.items[0], term) ||
        !can_be_read_in(term, root))
        return NULL;
    return sum_behind(&t, deviation->operands.items[1], term, reduction);
}

const Instr *first_pass_of_variance(Algebra *a, const Instr *root, const Instr *reduction) {
    return find_deviations(a, root, reduction, &(Element){0});
}

typedef struct {
    Rewriter *r;
    const Instr *reduction;
    Element term;
    DType dtype;
    const Index *rows, *height;
    Value *means, *squares; // For each band. The means are measured from the very first row.
} Bands;

static Value *term_in_row(const Bands *s, const Index *row) {
    const Index *at[MAX_RANK];
    rewrite_bind_axis(s->r, s->reduction, row);
    for (int axis = 0; axis < s->term.tensor->type.rank; axis++)
        at[axis] = rewrite_index(s->r, s->term.at[axis]);
    return ir_cast(&s->r->b, ir_read(&s->r->b, rewrite_value(s->r, s->term.tensor), at), s->dtype);
}

static Value *as_float(const Bands *s, const Index *count) {
    return ir_cast(&s->r->b, ir_index(&s->r->b, count), s->dtype);
}

// Equal terms give exactly their own value.
static Value *early_mean(const Bands *s, const Index *first) {
    enum { SHARE = 32 };
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    int64_t tallest = index_is_const(s->height) ? s->height->constant : 0;
    int64_t count = (tallest > TALLEST_BAND ? tallest : TALLEST_BAND) / SHARE;
    Value *start = term_in_row(s, first);
    ValueList steps = {0};
    for (int64_t i = 1; i < count; i++) {
        const Index *row = index_min(a, index_offset(a, first, i), index_offset(a, s->rows, -1));
        VEC_PUSH(b->c, steps, ir_binary(b, OP_SUB, term_in_row(s, row), start));
    }
    Value *ahead = ir_fold(b, COMBINE_SUM, steps);
    return ir_binary(b, OP_ADD, start, ir_binary(b, OP_DIV, ahead, ir_int(b, s->dtype, count)));
}

static ValueList measure_band(const Bands *s, const Chunks *band) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    Value *centre = early_mean(s, band->first);
    Instr *nest = ir_begin_nest(b, band->count, NULL);
    Value *term = term_in_row(s, index_add(a, band->first, index_var(a, nest_axis(nest))));
    Value *step = ir_binary(b, OP_SUB, term, centre);
    ir_yield(b, nest, step, COMBINE_SUM);
    ir_yield(b, nest, ir_binary(b, OP_MUL, step, step), COMBINE_SUM);
    nest->stays = true;
    ValueList sums = ir_end_nest_here(b, nest);
    Value *drift = ir_binary(b, OP_DIV, sums.items[0], as_float(s, band->count));
    Value *offset = ir_binary(b, OP_SUB, centre, term_in_row(s, index_const(a, 0)));
    // Squares that have overflowed stay infinite.
    Value *largest = ir_float(b, s->dtype, s->dtype == DT_F32 ? FLT_MAX : DBL_MAX);
    Value *excess = ir_binary(b, OP_MIN, ir_binary(b, OP_MUL, drift, sums.items[0]), largest);
    return VALUES(b->c, ir_binary(b, OP_ADD, offset, drift),
                  ir_binary(b, OP_SUB, sums.items[1], excess));
}

// The sum over the bands, for one column, of their terms' offsets from the first row. With a
// `centre`, it is that of their squared deviations from it.
static Value *over_bands(const Bands *s, const Grid *column, Value *centre) {
    Builder *b = &s->r->b;
    Chunks band = chunks_begin(b, s->rows, s->height);
    band.nest->flag = false;
    const Index *at[MAX_RANK] = {index_var(b->algebra, nest_axis(band.nest))};
    for (int axis = 0; axis < column->rank; axis++) at[axis + 1] = column->axes[axis];
    Value *term = ir_read(b, s->means, at);
    if (centre) {
        term = ir_binary(b, OP_SUB, term, centre);
        term = ir_binary(b, OP_MUL, term, term);
    }
    term = ir_binary(b, OP_MUL, term, as_float(s, band.count));
    if (centre) term = ir_binary(b, OP_ADD, term, ir_read(b, s->squares, at));
    ir_yield(b, band.nest, term, COMBINE_SUM);
    return ir_end_nest(b, band.nest).items[0];
}

void measure_bands(Rewriter *r, const Instr *root, const Instr *reduction, const Index *height) {
    Builder *b = &r->b;
    Bands s = {r, reduction, .dtype = reduction->results.items[0]->type.dtype,
               .rows = rewrite_index(r, nest_extent(reduction)), .height = height};
    find_deviations(b->algebra, root, reduction, &s.term);
    Chunks band = chunks_begin(b, s.rows, height);
    Grid grid = walk_open_maps(r, root, reduction);
    ValueList rows = maps_close(b, &grid, measure_band(&s, &band));
    VEC_EACH (row, rows) ir_yield(b, band.nest, row, COMBINE_STACK);
    ValueList measures = ir_end_nest(b, band.nest);
    s.means = measures.items[0];
    s.squares = measures.items[1];

    grid = walk_open_maps(r, root, reduction);
    Value *centre = ir_binary(b, OP_DIV, over_bands(&s, &grid, NULL), as_float(&s, s.rows));
    Value *centres = maps_close(b, &grid, VALUES(b->c, centre)).items[0];
    grid = walk_open_maps(r, root, reduction);
    rewrite_bind(r, reduction->results.items[0],
                 over_bands(&s, &grid, ir_read(b, centres, grid.axes)));
    walk_finish_maps(r, root, reduction, grid);
}

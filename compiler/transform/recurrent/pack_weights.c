// A few rows meet the same weights at each step of a loop. Those are packed once, ahead of it, into
// narrow panels with the columns last. The rows' sums then run side by side with their lanes along
// a panel, which is read from end to end.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/folds.h"
#include "transform/maps.h"
#include "transform/recurrent/weights.h"

#include <math.h>

enum {
    MOST_ROWS = 64,
    GROUP_ROWS = 4, // So many are summed side by side, at most.
    FEWEST_TERMS = 8,
    LEAST_WEIGHTS = 1 << 6,
    CACHES = 2, // Larger weights come from afar, however they lie, and a copy costs much memory.
};

typedef struct {
    const Instr *loop;
    Maps maps;
    const Instr *rows; // NULL for a vector.
    const Instr *columns, *terms, *weights;
    const Index *height; // How many rows there are.
    int64_t group;       // How many go together.
} Layer;

// The one read that moves with the columns, if it is of weights and nothing else moves with them.
static const Instr *only_read_along(Compiler *c, const Layer *l) {
    const Instr *found = NULL;
    if (l->terms->blocks[0]->yields.items[0]->block != l->terms->blocks[0]) return NULL;
    VEC_EACH (instr, l->terms->blocks[0]->instrs) {
        ValueList used = instr_free_values(c, instr);
        bool moves = false;
        VEC_EACH (value, used) moves |= value->block == l->columns->blocks[0];
        if (moves && (found || instr->traits || !reads_weights(l->loop, instr))) return NULL;
        if (moves) found = instr;
    }
    return found;
}

static bool reads_same_weights(const void *weights, const Instr *read) {
    const Instr *own = weights;
    return read != own && read->kind == IR_READ &&
           read->operands.items[0] == own->operands.items[0];
}

// Long rows of weights serve a vector as they lie, and may then serve several at once.
static bool suits_inner_products(Algebra *a, const Layer *l) {
    enum { LONG_ROW = 320, LONG_IF_SHARED = 128 };
    const Index *stride = index_stride(a, access_position(a, l->weights), nest_axis(l->terms));
    bool is_shared = instr_any(l->loop, reads_same_weights, l->weights);
    return stride && index_is(stride, 1) &&
           nest_steps(l->terms) >= (is_shared ? LONG_IF_SHARED : LONG_ROW);
}

// The steps of any other loop may yet run side by side.
static bool carries_vectors(const Instr *loop) {
    VEC_EACH (next, loop->blocks[0]->yields)
        if (next->type.rank && (value_def(next, IR_NEST) || outermost_nest(loop))) return true;
    return false;
}

// Those of one item of a batch serve too few steps to repay a copy.
static bool are_one_items(const Layer *l) {
    const Instr *items = outermost_nest(l->loop);
    if (!items) return false;
    return access_uses_axis(l->weights, items) ||
           instr_contains(items, l->weights->operands.items[0]->block);
}

static bool find_layer(const Function *f, const Instr *nest, Layer *l) {
    *l = (Layer){nest->parent->owner, .maps = maps_of_tensor(nest)};
    Folds folds;
    if (!l->loop || l->loop->kind != IR_LOOP || !l->maps.count || l->maps.count > 2 ||
        loop_is_short(l->loop) || !folds_find(maps_body(&l->maps), &folds) || folds.count != 1 ||
        folds.terms < FEWEST_TERMS)
        return false;
    l->rows = l->maps.count == 2 ? nest : NULL;
    l->columns = l->maps.nests[l->maps.count - 1];
    l->terms = folds.nests[0];
    l->height = l->rows ? nest_extent(nest) : index_const(f->algebra, 1);
    const Index *most = index_ceiling(f->algebra, l->height);
    if (!most || most->constant < 1 || most->constant > MOST_ROWS) return false;
    int64_t groups = (most->constant + GROUP_ROWS - 1) / GROUP_ROWS;
    l->group = (most->constant + groups - 1) / groups;
    l->weights = only_read_along(f->algebra->c, l);
    if (!l->weights || are_one_items(l) || !carries_vectors(l->loop)) return false;
    VEC_EACH (subscript, l->weights->indices)
        if (l->rows && index_mentions(subscript, nest_axis(l->rows))) return false;
    if (l->group == 1 && suits_inner_products(f->algebra, l)) return false;
    const Index *bytes = weights_bytes(f->algebra, l->loop, l->weights);
    int64_t most_bytes = (index_is_const(bytes) ? CACHES : 1) * function_l2_bytes(f);
    const Index *room = index_sub(f->algebra, index_const(f->algebra, most_bytes), bytes);
    return index_nonnegative_given(f->algebra, room, nest->parent->facts) &&
           folds.terms * nest_steps(l->columns) >= LEAST_WEIGHTS &&
           nest_steps(l->columns) >= FEWEST_TERMS;
}

static bool is_small_layer(const void *f, const Instr *nest) {
    return nest->kind == IR_NEST && find_layer(f, nest, &(Layer){0});
}

// As many vectors as keep the sums in registers, unless they would add many idle columns.
static int64_t panel_width(const Function *f, const Layer *l) {
    enum { MOST_VECTORS = 4, IDLE_SHARE = 8 };
    int64_t lanes = function_lanes(f, l->terms->results.items[0]->type.dtype);
    int64_t columns = (int64_t)nest_steps(l->columns), vectors = MOST_VECTORS;
    int registers = f->machine.vector_registers ? f->machine.vector_registers : 32;
    while (2 * vectors * l->group > registers) vectors /= 2;
    while (vectors > 1 && (columns + lanes - 1) / lanes % vectors &&
           IDLE_SHARE * (vectors - (columns + lanes - 1) / lanes % vectors) * lanes > 2 * columns)
        vectors /= 2;
    return vectors * lanes;
}

static int depth_of(Rewriter *r, const Index *x, const Layer *l) {
    int depth = 0;
    for (int i = 0; i < x->value_count; i++)
        if (!instr_contains(l->loop, x->values[i]->block))
            depth = (int)fmax(depth, rewrite_value(r, x->values[i])->block->depth);
    return depth;
}

// Outside all the loops and nests that the weights do not change in.
static Block *packing_place(Rewriter *r, const Layer *l) {
    double depth = rewrite_value(r, l->weights->operands.items[0])->block->depth;
    depth = fmax(depth, depth_of(r, nest_extent(l->columns), l));
    depth = fmax(depth, depth_of(r, nest_extent(l->terms), l));
    VEC_EACH (subscript, l->weights->indices) depth = fmax(depth, depth_of(r, subscript, l));
    Block *block = r->b.block;
    while (block->depth > depth && (block->owner->kind == IR_LOOP || block->owner->kind == IR_NEST))
        block = block->parent;
    return block;
}

// Past the last column, a panel repeats it.
static Value *pack(Rewriter *r, const Layer *l, int64_t width) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *columns = rewrite_index(r, nest_extent(l->columns));
    const Index *sizes[] = {index_ceil_div(a, columns, width),
                            rewrite_index(r, nest_extent(l->terms)), index_const(a, width)};
    Block *step = b->block;
    b->block = packing_place(r, l);
    Grid grid = ir_begin_grid(b, 3, sizes);
    grid.nests[0]->flag = true;
    const Index *column = index_add(a, index_scale(a, grid.axes[0], width), grid.axes[2]);
    rewrite_forget(r, l->maps.nests[0]);
    rewrite_bind_axis(r, l->terms, grid.axes[1]);
    rewrite_bind_axis(r, l->columns, index_min(a, column, index_offset(a, columns, -1)));
    Value *weight = rewrite_slice(r, l->maps.nests[0], l->weights->results.items[0]);
    Value *packed = ir_end_grid(b, &grid, weight, COMBINE_STACK);
    b->block = step;
    return packed;
}

static Value *term_at(Rewriter *r, const Layer *l, Value *packed, const Index *const *at,
                      const Index *row) {
    rewrite_forget(r, l->maps.nests[0]);
    if (l->rows) rewrite_bind_axis(r, l->rows, row);
    rewrite_bind_axis(r, l->terms, at[1]);
    rewrite_bind(r, l->weights->results.items[0], ir_read(&r->b, packed, at));
    return rewrite_slice(r, l->maps.nests[0], l->terms->blocks[0]->yields.items[0]);
}

// `place` is over the panels, the groups of rows and a panel's columns. The last group is filled up
// with copies of its last row. A lone row would wait for its few totals, so it gets two sets.
static ValueList sum_rows(Rewriter *r, const Layer *l, Value *packed, const Grid *place) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Combine how = l->terms->combines.items[0];
    const Index *count = packed->type.sizes[1];
    int64_t sets = l->group == 1 && index_is_multiple(a, count, 2) ? 2 : 1;
    Instr *terms =
        ir_begin_nest(b, index_div(a, count, index_const(a, sets)), nest_axis(l->terms)->name);
    const Index *term = index_scale(a, index_var(a, nest_axis(terms)), sets);
    const Index *first = index_scale(a, place->axes[1], l->group);
    const Index *last = index_offset(a, rewrite_index(r, l->height), -1);
    for (int64_t i = 0; i < l->group * sets; i++) {
        const Index *at[] = {place->axes[0], index_offset(a, term, i % sets), place->axes[2]};
        const Index *row = index_min(a, index_offset(a, first, i / sets), last);
        ir_yield(b, terms, term_at(r, l, packed, at, row), how);
    }
    ValueList sums = ir_end_nest(b, terms);
    return sets == 1 ? sums : VALUES(b->c, ir_fold(b, how, sums));
}

// Gives the sums, in whole groups and whole panels.
static Value *multiply(Rewriter *r, const Layer *l, Value *packed) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *panels = packed->type.sizes[0], *width = packed->type.sizes[2];
    const Index *groups = index_ceil_div(a, rewrite_index(r, l->height), l->group);
    const Index *sizes[] = {index_scale(a, groups, l->group), index_mul(a, panels, width)};
    DType t = l->terms->results.items[0]->type.dtype;
    Instr *update = ir_begin_update(b, ir_blank(b, ir_type(b->c, t, 2, sizes)));
    // Threads that can each hold all the weights had better share the rows, as the next map will.
    int rows_first = type_elements(packed->type) * dtype_bytes(packed->type.dtype) <=
                         (double)function_l2_bytes(r->from) &&
                     !index_is(groups, 1) && !outermost_nest(l->loop);
    const Index *extents[] = {panels, groups, width};
    indices_move(extents, rows_first, 0);
    Grid grid = ir_begin_grid(b, 3, extents);
    indices_move(grid.axes, 0, rows_first);
    for (int i = 0; i < grid.rank; i++) grid.nests[i]->writes_apart = true;
    ValueList sums = sum_rows(r, l, packed, &grid);
    VEC_EACH (sum, sums) {
        const Index *at[] = {index_offset(a, index_scale(a, grid.axes[1], l->group), sum_at),
                             index_add(a, index_mul(a, grid.axes[0], width), grid.axes[2])};
        ir_write(b, update, at, sum, false)->is_distinct = true;
    }
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

static void run_on_panels(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Layer l;
    find_layer(r->from, nest, &l);
    Value *sums = multiply(r, &l, pack(r, &l, panel_width(r->from, &l)));
    Grid grid = maps_open(r, &l.maps);
    const Index *at[] = {l.rows ? rewrite_axis(r, l.rows) : index_const(b->algebra, 0),
                         rewrite_axis(r, l.columns)};
    rewrite_bind(r, l.terms->results.items[0], ir_read(b, sums, at));
    r->duplicating = true;
    Value *element = rewrite_slice(r, nest, maps_body(&l.maps)->yields.items[0]);
    r->duplicating = false;
    rewrite_bind(r, nest->results.items[0], ir_end_grid(b, &grid, element, COMBINE_STACK));
}

Function *pack_weights(const Function *f) {
    if (!function_holds(f, IR_LOOP) || function_uses_gpus(f)) return (Function *)f;
    return rewrite_where(f, is_small_layer, run_on_panels, (void *)f);
}

// Where the rows of a batch keep to themselves through a loop of products or other reductions, each
// band of rows runs the whole loop. The threads then never wait for one another, nor fetch one
// another's results.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/recurrent/rows_apart.h"
#include "transform/recurrent/weights.h"

// Cycles are counted before lanes divide them.
enum {
    GROUP_ROWS = 4,              // So many share each load of the weights.
    MOST_GROUPS = 16,            // In a band.
    AMPLE_BANDS = 8,             // For the threads, where the steps are short.
    MANY_BANDS = 32,             // Likewise, where they are longer than
    MOST_STEP_CYCLES = 1 << 25,  // this, and so hide their launches.
    LEAST_ROW_CYCLES = 1 << 8,   // Smaller rows are better run side by side in lanes.
    LARGE_ROW_CYCLES = 1 << 14,  // Such a row is a band by itself, unless it shares weights.
    LEAST_LOOP_CYCLES = 1 << 21, // For the threads to be worth waking.
    CYCLES_FOR_A_COPY = 32,      // What the loop must do for each element that it carries.
};

typedef struct {
    RowsApart apart;              // First, so that what is given this can find the rest.
    IndexList needs;              // Each must be >= 0, or else the loop runs as it did.
    const Index *height;          // Of a band.
    const Index *first, *own_row; // While it is being built: its first row, and the current one.
} Banding;

// A step reads a short piece of each input, far from the last step's. Memory delivers those slowly,
// so bands grow taller once there are enough for the threads.
static const Index *band_height(Algebra *a, const Index *rows) {
    if (index_is_const(rows) && rows->constant < 2 * GROUP_ROWS) return index_ceil_div(a, rows, 2);
    const Index *groups = index_div(a, rows, index_const(a, (int64_t)AMPLE_BANDS * GROUP_ROWS));
    groups = index_min(a, index_max(a, groups, index_const(a, 1)), index_const(a, MOST_GROUPS));
    return index_scale(a, groups, GROUP_ROWS);
}

// A chunk of steps would copy all of a long sequence, to change a little of it.
static bool updates_outer_sequence(const Instr *loop) {
    VEC_EACH (first, loop->operands)
        if (loop->parent->owner && !value_def(first, IR_BLANK) &&
            value_def(loop->blocks[0]->yields.items[first_at + 1], IR_UPDATE))
            return true;
    return false;
}

static bool choose_for_open_sizes(Banding *s, const Index *weights) {
    Algebra *a = s->apart.uses->f->algebra;
    s->height = band_height(a, s->apart.rows);
    VEC_PUSH(a->c, s->needs,
             index_sub(a, index_const(a, function_l2_bytes(s->apart.uses->f)), weights));
    return !index_is(weights, 0) && !rows_outgrow_weights(&s->apart) &&
           !updates_outer_sequence(s->apart.loop);
}

static bool has_wide_rows(const Banding *s) {
    enum { FEWEST_ELEMENTS = 16 };
    VEC_EACH (next, s->apart.loop->blocks[0]->yields)
        if (value_def(next, IR_NEST) &&
            type_elements(next->type) >= FEWEST_ELEMENTS * index_estimate(s->apart.rows))
            return true;
    return false;
}

static bool multiplies_rows(const void *banding, const Instr *nest) {
    const RowsApart *apart = banding;
    Contraction found;
    return contraction_match(apart->uses->f->algebra->c, nest, &found) &&
           nest_extent(nest) == apart->rows;
}

// False if bands would not pay. Each reads all the weights at each step, so those must stay in the
// cache.
static bool choose_height(Banding *s) {
    const Function *f = s->apart.uses->f;
    const Index *weights = shared_weights_bytes(f->algebra, s->apart.loop, s->apart.rows);
    double rows = index_estimate(s->apart.rows),
           row = block_cycles(s->apart.loop->blocks[0]) / rows, copied = 0;
    VEC_EACH (result, s->apart.loop->results) copied += type_elements(result->type);
    if (rows_have_open_sizes(&s->apart)) return choose_for_open_sizes(s, weights);
    if (!index_is_const(weights) || weights->constant > function_l2_bytes(f) ||
        instr_cycles(s->apart.loop) < LEAST_LOOP_CYCLES + CYCLES_FOR_A_COPY * copied)
        return false;
    if (!weights->constant &&
        (row < LEAST_ROW_CYCLES || !has_wide_rows(s) || !instr_reduces(s->apart.loop)))
        return false;
    // Such rows share a matrix whose size is not known.
    if (!weights->constant && instr_any(s->apart.loop, multiplies_rows, s)) return false;
    bool is_alone = !weights->constant && row >= LARGE_ROW_CYCLES;
    s->height = is_alone ? index_const(f->algebra, 1) : band_height(f->algebra, s->apart.rows);
    if (!index_is_const(s->apart.rows)) return row * GROUP_ROWS * AMPLE_BANDS <= MOST_STEP_CYCLES;
    return row * rows <= MOST_STEP_CYCLES || rows >= MANY_BANDS * index_estimate(s->height);
}

static bool find_banding(const Uses *uses, const Instr *loop, Banding *s) {
    *s = (Banding){0};
    return rows_apart_find(uses, loop, &s->apart) && choose_height(s);
}

static bool keeps_rows_apart(const void *uses, const Instr *loop) {
    return find_banding(uses, loop, &(Banding){0});
}

// The last band is filled up with copies of its last row.
static const Index *whole_row(Rewriter *r, const Banding *s, const Index *own) {
    Algebra *a = r->b.algebra;
    return index_min(a, index_add(a, s->first, own),
                     index_offset(a, rewrite_index(r, s->apart.rows), -1));
}

static Value *own_rows(Rewriter *r, const RowsApart *apart, const Value *old, int axis) {
    const Banding *s = (const Banding *)apart;
    Builder *b = &r->b;
    Value *whole = rewrite_value(r, old);
    const Index *sizes[MAX_RANK];
    for (int i = 0; i < whole->type.rank; i++)
        sizes[i] = i == axis ? s->height : whole->type.sizes[i];
    Type type = ir_type(b->c, whole->type.dtype, whole->type.rank, sizes);
    if (value_def(whole, IR_BLANK)) return ir_blank(b, type);
    Grid grid = ir_begin_grid(b, type.rank, sizes);
    grid.axes[axis] = whole_row(r, s, grid.axes[axis]);
    return ir_end_grid(b, &grid, ir_read(b, whole, grid.axes), COMBINE_STACK);
}

static void copy_rows(Rewriter *r, Banding *s, const Instr *old) {
    Builder *b = &r->b;
    Instr *nest = ir_begin_nest(b, s->height, nest_axis(old)->name);
    nest->flag = old->flag;
    nest->runs_whole = old->runs_whole;
    s->own_row = index_var(b->algebra, nest_axis(nest));
    rewrite_bind_axis(r, old, whole_row(r, s, s->own_row));
    rewrite_block(r, old->blocks[0]);
    VEC_EACH (yield, old->blocks[0]->yields)
        ir_yield(b, nest, rewrite_value(r, yield), COMBINE_STACK);
    rewrite_bind_all(r, old->results, ir_end_nest(b, nest));
}

static bool copy_for_band(Rewriter *r, const Instr *instr) {
    Banding *s = r->pass;
    if (instr->kind == IR_NEST && rows_around(&s->apart, instr) == instr) {
        copy_rows(r, s, instr);
    } else if (instr->kind == IR_UPDATE && instr->parent == s->apart.loop->blocks[0]) {
        rows_copy_update(r, &s->apart, own_rows, instr);
    } else if (instr->operands.count && row_axis(&s->apart, instr->operands.items[0]) >= 0) {
        IndexList at = rewrite_indices(r, instr->indices);
        at.items[row_axis(&s->apart, instr->operands.items[0])] = s->own_row;
        rewrite_access(r, instr, rewrite_value(r, instr->operands.items[0]), at.items);
    } else {
        return false;
    }
    return true;
}

// All of a nest's pieces are joined along one axis, so some get first axes of one step.
static void yield_rows(Builder *b, const Chunks *bands, Value *last, int axis) {
    int extra = bands->nest->join_axis - axis;
    const Index *sizes[MAX_RANK];
    for (int i = 0; i < extra + last->type.rank; i++)
        sizes[i] = i < extra ? index_const(b->algebra, 1) : last->type.sizes[i - extra];
    sizes[extra + axis] = bands->count;
    Grid grid = ir_begin_grid(b, extra + last->type.rank, sizes);
    Value *piece = ir_end_grid(b, &grid, ir_read(b, last, grid.axes + extra), COMBINE_STACK);
    ir_yield_piece(b, bands->nest, piece, bands->rows, bands->total);
}

static void run_bands(Rewriter *r, Banding s) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *old = s.apart.loop;
    ValueList params = values_after_first(old->blocks[0]->params);
    s.height = rewrite_index(r, s.height);
    Chunks bands = chunks_begin(b, rewrite_index(r, s.apart.rows), s.height);
    s.first = bands.first;
    VEC_EACH (param, params)
        if (row_axis(&s.apart, param) > 0) bands.nest->join_axis = 1;
    ValueList lasts = rows_copy_loop(r, &s.apart, own_rows, copy_for_band);
    VEC_EACH (param, params)
        if (param->type.rank)
            yield_rows(b, &bands, lasts.items[param_at], row_axis(&s.apart, param));
    Value **joined = ir_end_nest(b, bands.nest).items;
    VEC_EACH (result, old->results) {
        rewrite_bind(r, result, rewrite_value(r, old->operands.items[result_at]));
        if (!result->type.rank) continue; // Nothing uses it.
        Value *whole = *joined++;
        rewrite_bind(r, result,
                     whole->type.rank > result->type.rank ? ir_row(b, whole, index_const(a, 0))
                                                          : whole);
    }
}

static void band(Rewriter *r, const Instr *loop) {
    Banding s;
    find_banding(r->pass, loop, &s);
    Instr *versions = s.needs.count ? ir_begin_if(&r->b, rewrite_bounds(r, s.needs)) : NULL;
    run_bands(r, s);
    if (versions) rewrite_else_copy(r, versions, loop);
}

Function *band_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP) || function_uses_gpus(f)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_where(f, keeps_rows_apart, band, &uses);
}

// A band of a column reduction has more rows than a prefetcher can follow. This takes them a strip
// at a time, along their whole length, into rows of totals that stay in the first cache.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/columns/walk.h"
#include "transform/maps.h"
#include "transform/rows/needs.h"

enum {
    UNCACHED_ELEMENTS = 1 << 19,
    LONG_ROW = 512,
    BLOCK_COLUMNS =
        4096, // Longer rows are cut, so that their totals fit and threads can share them.
};

static bool streams_columns(const void *walk, const Instr *read) {
    return reads_own_columns(walk, read) &&
           type_elements(read->operands.items[0]->type) >= UNCACHED_ELEMENTS;
}

// The reduction in a map across columns, if it has too many rows for one strip, but not for a band.
static const Instr *reduction_of_band(Algebra *a, const Instr *columns) {
    if (columns->kind != IR_NEST || !columns->results.count || !nest_all(columns, combine_stacks) ||
        columns->traits & ~MAY_MISBEHAVE || has_crossed_operands(a, columns))
        return NULL;
    const Instr *reduction = block_only_nest(columns->blocks[0]);
    if (!reduction || !reduction->results.count || !nest_all(reduction, combine_reduces) ||
        index_inside(nest_extent(reduction), columns) || rows_in_step(reduction) > 1)
        return NULL;
    double rows = nest_steps(reduction);
    bool has_long_rows = nest_steps(columns) >= LONG_ROW;
    return rows > (has_long_rows ? MOST_WRITTEN_OUT : 2 * STRIP_ROWS) && rows <= TALLEST_BAND
               ? reduction
               : NULL;
}

// A band whose long rows come from memory.
bool split_bands_needs(Algebra *a, const Instr *columns, IndexList *needs) {
    enum { FEWEST_BANDS = 8 };
    const Instr *bands = columns->parent->owner, *reduction = reduction_of_band(a, columns);
    if (!reduction || !bands || bands->kind != IR_NEST) return false;
    double rows = nest_steps(reduction), width = nest_steps(columns);
    Walk walk = {a, columns, reduction};
    VEC_PUSH(a->c, *needs, index_offset(a, nest_extent(columns), -NARROWEST_STRIP));
    // Threads can share the columns of a whole band, but not those of its strips.
    if (!index_is_known(nest_extent(bands)))
        VEC_PUSH(a->c, *needs, index_offset(a, nest_extent(bands), -FEWEST_BANDS));
    return steps_with_batch(bands) * rows * width >= UNCACHED_ELEMENTS &&
           instr_any(reduction, streams_columns, &walk);
}

static bool is_tall_band(const void *algebra, const Instr *columns) {
    return needs_hold((Algebra *)algebra, columns, split_bands_needs);
}

// Rows are dealt to the strips in turn, so that each stream runs on from one strip into the next.
// But the first of equal extremes is only easy to tell if the rows come in order.
static Chunks strip_of(Algebra *a, const Instr *strips, const Index *rows, bool is_in_order) {
    Chunks strip = {.first = index_var(a, nest_axis(strips))};
    if (is_in_order) {
        strip.first = index_scale(a, strip.first, STRIP_ROWS);
        strip.count = index_sub(a, rows, strip.first);
    } else {
        strip.stride = nest_extent(strips);
        const Index *later = index_offset(a, index_sub(a, rows, strip.first), -1);
        strip.count = index_offset(a, index_div(a, later, strip.stride), 1);
    }
    strip.count = index_min(a, strip.count, index_const(a, STRIP_ROWS));
    return strip;
}

static Value *row_of_identities(Builder *b, Combine how, DType t, const Index *width) {
    Grid grid = ir_begin_grid(b, 1, &width);
    ValueList identity = VALUES(b->c, ir_const(b, t, combine_identity(how, t)));
    return maps_close(b, &grid, identity).items[0];
}

static Combine extreme_behind(Combine how) {
    return how == COMBINE_ARGMIN ? COMBINE_MIN : COMBINE_MAX;
}

// In the order of chunks_reduce's values.
static ValueList first_totals(Builder *b, const Instr *reduction, const Index *width) {
    ValueList totals = {0};
    VEC_EACH (how, reduction->combines) {
        DType t = reduction->results.items[how_at]->type.dtype;
        VEC_PUSH(b->c, totals,
                 row_of_identities(b, combine_locates(how) ? COMBINE_SUM : how, t, width));
    }
    VEC_EACH (how, reduction->combines) {
        DType t = reduction->blocks[0]->yields.items[how_at]->type.dtype;
        if (combine_locates(how))
            VEC_PUSH(b->c, totals, row_of_identities(b, extreme_behind(how), t, width));
    }
    return totals;
}

// NaN beats everything but an earlier NaN.
static Value *beats(Builder *b, Combine how, Value *later, Value *best) {
    Value *yields =
        how == COMBINE_ARGMIN ? ir_binary(b, OP_LE, best, later) : ir_binary(b, OP_LE, later, best);
    return ir_binary(b, OP_AND, ir_unary(b, OP_NOT, yields), ir_binary(b, OP_EQ, best, best));
}

static ValueList join_strip(Builder *b, const Instr *reduction, ValueList totals, ValueList strip) {
    ValueList next = ir_values(b->c, totals.items, totals.count);
    int extreme = reduction->combines.count;
    VEC_EACH (how, reduction->combines) {
        Value *total = totals.items[how_at], *part = strip.items[how_at];
        if (!combine_locates(how)) {
            next.items[how_at] = ir_binary(b, combine_op(how), total, part);
            continue;
        }
        Value *best = totals.items[extreme], *rival = strip.items[extreme];
        Value *wins = beats(b, how, rival, best);
        next.items[how_at] = ir_select(b, wins, part, total);
        next.items[extreme++] = ir_select(b, wins, rival, best);
    }
    return next;
}

static bool is_costlier_than_load(Algebra *a, const Value *value) {
    if (value_def(value, IR_READ)) return !index_is_polynomial(access_position(a, value->def));
    return value_def(value, IR_OP) && dtype_is_float(value->type.dtype);
}

// What the reduction takes from the work that precedes it. That is done once for all the strips.
static ValueList computed_ahead(Algebra *a, const Instr *reduction) {
    ValueList used = instr_free_values(a->c, reduction), computed = {0};
    VEC_EACH (value, used)
        if (value->block == reduction->parent && is_costlier_than_load(a, value))
            VEC_PUSH(a->c, computed, value);
    return computed;
}

static ValueList read_all(Builder *b, ValueList rows, const Grid *grid) {
    ValueList elements = {0};
    VEC_EACH (row, rows) VEC_PUSH(b->c, elements, ir_read(b, row, grid->axes));
    return elements;
}

static void split_in_strips(Rewriter *r, const Instr *columns) {
    Builder *b = &r->b;
    const Instr *reduction = block_only_nest(columns->blocks[0]);
    const Index *rows = rewrite_index(r, nest_extent(reduction));
    ValueList totals = first_totals(b, reduction, rewrite_index(r, nest_extent(columns)));
    ValueList ahead = computed_ahead(b->algebra, reduction);
    Grid grid = walk_open_maps(r, columns, reduction);
    ValueList stored = maps_close(b, &grid, rewrite_values(r, ahead));

    Instr *strips = ir_begin_loop(b, index_ceil_div(b->algebra, rows, STRIP_ROWS));
    VEC_EACH (first, totals) totals.items[first_at] = ir_carry(b, strips, first, first->type);
    Chunks strip = strip_of(b->algebra, strips, rows, !nest_all(reduction, combine_folds));
    grid = walk_open_maps(r, columns, reduction);
    rewrite_bind_all(r, ahead, read_all(b, stored, &grid));
    ValueList parts = chunks_reduce(r, &strip, reduction);
    ValueList next = join_strip(b, reduction, read_all(b, totals, &grid), parts);
    totals = ir_end_loop(b, strips, ir_bool(b, true), maps_close(b, &grid, next));

    grid = walk_open_maps(r, columns, reduction);
    rewrite_bind_all(r, ahead, read_all(b, stored, &grid));
    rewrite_bind_all(r, reduction->results, read_all(b, totals, &grid));
    walk_finish_maps(r, columns, reduction, grid);
}

// Whether maps that end with `columns`, and are `width` steps together, fold long rows that come
// from memory.
static bool folds_long_rows(Algebra *a, const Instr *root, const Instr *columns, double width) {
    const Instr *reduction = reduction_of_band(a, columns), *bands = root->parent->owner;
    if (!reduction || !nest_all(reduction, combine_folds) || !instr_work_is_known(root) ||
        (outermost_nest(root) == root ? width <= 2 * BLOCK_COLUMNS
                                      : bands->kind != IR_NEST || width < NARROWEST_STRIP))
        return false;
    double count = outermost_nest(root) == root ? 1 : steps_with_batch(bands);
    return count * nest_steps(reduction) * width >= UNCACHED_ELEMENTS &&
           instr_any(reduction, reads_down_columns, &(Walk){a, columns, reduction});
}

// A whole tensor of a few dozen rows.
static bool is_lone_band(Algebra *a, const Instr *columns) {
    return outermost_nest(columns) == columns &&
           folds_long_rows(a, columns, columns, nest_steps(columns));
}

// As in a mean over a batch of images.
static bool has_rows_of_several_axes(const void *algebra, const Instr *root) {

    Algebra *a = (Algebra *)algebra;
    Maps maps = root->kind == IR_NEST ? maps_from(root) : (Maps){0};
    const Instr *columns = maps.count > 1 ? maps_body(&maps)->owner : NULL;
    return columns && nest_steps(columns) < LONG_ROW &&
           folds_long_rows(a, root, columns,
                           index_estimate(nests_extent(a, maps.nests, maps.count))) &&
           maps_can_join(a, &maps) && !contraction_within(a->c, root);
}

static void join_axes(Rewriter *r, const Instr *root) {
    Maps maps = maps_from(root);
    maps_join(r, &maps);
}

static bool is_wide_band(const void *algebra, const Instr *columns) {
    return (is_tall_band(algebra, columns) || is_lone_band((Algebra *)algebra, columns)) &&
           nest_steps(columns) > 2 * BLOCK_COLUMNS;
}

static void cut_in_blocks(Rewriter *r, const Instr *columns) {
    Chunks blocks = chunks_begin(&r->b, rewrite_index(r, nest_extent(columns)),
                                 index_const(r->b.algebra, BLOCK_COLUMNS));
    chunks_yield(&r->b, &blocks, columns, chunks_reduce(r, &blocks, columns));
    rewrite_bind_all(r, columns->results, ir_end_nest_here(&r->b, blocks.nest));
}

Function *split_bands(const Function *f) {
    f = rewrite_cpu_where(f, has_rows_of_several_axes, join_axes, f->algebra);
    f = rewrite_cpu_where(f, is_wide_band, cut_in_blocks, f->algebra);
    return rewrite_cpu_where(f, is_tall_band, split_in_strips, f->algebra);
}

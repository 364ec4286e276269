// Moves rows between the grids and a strip's ring, and turns them on the way.
#include "transform/windows/wavefront.h"

// A row of a tensor. A vector stands for all rows.
typedef struct {
    Value *tensor;
    const Index *row;
} Row;

static const Index *row_length(Row from) {
    return from.tensor->type.sizes[from.tensor->type.rank - 1];
}

static Value *row_read(Builder *b, Row from, const Index *column) {
    const Index *at[] = {from.row, column};
    return ir_read(b, from.tensor, at + 2 - from.tensor->type.rank);
}

static bool is_carried(const Strip *s, int grid) { return grid < s->stencil->loop->results.count; }

const Index *stacked_row(const Strip *s, int grid, const Index *row) {
    Algebra *a = s->r->b.algebra;
    return index_add(a, index_scale(a, s->cuts.sizes[ROWS], grid), row);
}

// Where a pass finds it, unless that is `borrowed`. There is no tensor for a grid that a step
// makes.
static Row source_of(const Strip *s, int grid, const Index *row) {
    if (is_carried(s, grid)) return (Row){s->stacked, stacked_row(s, grid, row)};
    if (grid < s->stencil->changing) return (Row){0};
    return (Row){rewrite_value(s->r, s->stencil->grids.items[grid]), row};
}

// A bare transposition, which scheduling does with whole vectors.
static Grid begin_turning(Builder *b, const Index *rows, const Index *columns) {
    Grid grid = ir_begin_grid(b, 2, (const Index *[]){rows, columns});
    grid.nests[0]->stays = grid.nests[1]->stays = true;
    return grid;
}

static const Index *position_in(Algebra *a, const Index *row, const Index *width,
                                const Index *column) {
    return index_add(a, index_mul(a, row, width), column);
}

// From a row that has all the strip's columns; or if that is NULL, from the ring's next row.
static void turn_into_ring(Strip *s, const Index *row, int grid, const Row *from) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    const Index *lanes = index_const(a, s->plan->lanes);
    Instr *update = ring_begin_update(s);
    Grid g = begin_turning(b, s->cuts.vectors, lanes);
    const Index *column = position_in(a, g.axes[1], s->cuts.vectors, g.axes[0]);
    Value *element = from ? row_read(b, *from, index_add(a, s->first_column, column))
                          : ring_read(s, index_offset(a, row, 1), grid, column);
    ring_write(s, update, row, grid, position_in(a, g.axes[0], lanes, g.axes[1]), element);
    ir_end_grid(b, &g, NULL, COMBINE_STACK);
    ring_end_update(s, update);
}

// Copies the columns that both have to a row of the ring, in order. If they wrap, they come from up
// to three laps.
static void gather_columns(Strip *s, const Index *row, int grid, Row from) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    const Index *zero = index_const(a, 0), *first = s->first_column;
    Instr *laps = s->stencil->wraps[COLUMNS] ? ring_begin_loop(s, index_const(a, 3)) : NULL;
    if (laps) {
        const Index *lap = index_offset(a, index_var(a, nest_axis(laps)), -1);
        first = index_sub(a, first, index_mul(a, lap, s->cuts.sizes[COLUMNS]));
    }
    const Index *start = ir_opaque(b, index_max(a, first, zero));
    const Index *end = index_min(a, row_length(from), index_add(a, first, strip_width(s)));
    Instr *update = ring_begin_update(s);
    Instr *each =
        ir_begin_nest(b, ir_opaque(b, index_max(a, index_sub(a, end, start), zero)), NULL);
    const Index *column = index_add(a, start, index_var(a, nest_axis(each)));
    Value *element = ir_cast(b, row_read(b, from, column), s->stencil->dtype);
    ring_write(s, update, row, grid, index_sub(a, column, first), element);
    ir_end_nest(b, each);
    ring_end_update(s, update);
    if (laps) ring_end_loop(s, laps);
}

// Unless the columns wrap, a strip lies within the grid if it is no wider.
static Value *has_all_columns(const Strip *s, Row from) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    const Index *end = row_length(from);
    const Index *room = index_sub(a, end, strip_width(s));
    if (from.tensor->type.dtype != s->stencil->dtype) return ir_bool(b, false);
    if (!s->stencil->wraps[COLUMNS] && end == s->cuts.sizes[COLUMNS])
        return ir_nonnegative(b, room);
    return interval_holds(b, (Interval){index_const(a, 0), index_offset(a, room, 1)},
                          s->first_column);
}

static void load_from(Strip *s, const Index *row, int grid, Row from) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    Value *exists = ir_bool(b, true);
    if (from.tensor->type.rank == 2) {
        Interval rows = {index_const(a, 0), from.tensor->type.sizes[ROWS]};
        exists = interval_holds(b, rows, from.row);
    }
    RingBranch has_row = ring_begin_if(s, exists);
    RingBranch is_plain = ring_begin_if(s, has_all_columns(s, from));
    if (from.tensor->type.dtype == s->stencil->dtype) turn_into_ring(s, row, grid, &from);
    ring_else(s, &is_plain);
    gather_columns(s, index_offset(a, row, 1), grid, from);
    turn_into_ring(s, row, grid, NULL);
    ring_end_if(s, is_plain);
    ring_end_if(s, has_row);
}

void strip_load_row(Strip *s, const Index *row) {
    const Index *true_row = strip_true_row(s, row);
    for (int grid = 0; grid < s->stencil->grids.count; grid++) {
        Row from = source_of(s, grid, true_row);
        if (!from.tensor) continue;
        if (s->borrowed && is_carried(s, grid)) {
            RingBranch is_first = ring_begin_if(s, s->is_first);
            load_from(s, row, grid, (Row){s->borrowed, true_row});
            ring_else(s, &is_first);
            load_from(s, row, grid, from);
            ring_end_if(s, is_first);
        } else {
            load_from(s, row, grid, from);
        }
        ring_fill_halos(s, row, 1, grid);
    }
}

static void store_to(const Strip *s, const Index *row, int grid) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    const Index *lanes = index_const(a, s->plan->lanes), *at[2];
    Grid g = begin_turning(b, lanes, s->cuts.vectors);
    Value *element = ring_read(s, row, grid, position_in(a, g.axes[1], lanes, g.axes[0]));
    Value *turned = ir_end_grid(b, &g, element, COMBINE_STACK);
    Interval owned = s->owned[COLUMNS];
    const Index *count = index_max(a, index_sub(a, owned.end, owned.first), index_const(a, 0));
    Instr *each = ir_begin_nest(b, ir_opaque(b, count), NULL);
    const Index *to[] = {stacked_row(s, grid, row),
                         index_add(a, owned.first, index_var(a, nest_axis(each)))};
    index_unflatten(a, index_sub(a, to[COLUMNS], s->first_column), turned->type.sizes, 2, at);
    ir_write(b, s->next_stacked, to, ir_read(b, turned, at), false)->is_distinct = true;
    ir_end_nest(b, each);
}

void strip_store_row(const Strip *s, const Index *row) {
    for (int grid = 0; is_carried(s, grid); grid++) store_to(s, row, grid);
}

static void prefetch_front(Builder *b, Row top, const Index *column) {
    for (int i = 0; top.tensor && top.tensor->type.rank == 2 && i < FRONT_ROWS; i++)
        ir_prefetch(b, top.tensor, (const Index *[]){index_offset(b->algebra, top.row, i), column});
}

// No line of another strip is asked for, since its thread may be writing it.
static void prefetch_line(const Strip *s, const Index *offset, const Index *loaded,
                          const Index *stored) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    Interval owned = s->owned[COLUMNS];
    const Index *from = index_add(a, s->first_column, offset);
    const Index *to =
        index_min(a, index_add(a, owned.first, offset), index_offset(a, owned.end, -1));
    Value *next = s->next_stacked->blocks[0]->params.items[0];
    for (int grid = 0; grid < s->stencil->grids.count; grid++) {
        if (is_carried(s, grid)) prefetch_front(b, (Row){next, stacked_row(s, grid, stored)}, to);
        Instr *is_first = s->borrowed && is_carried(s, grid) ? ir_begin_if(b, s->is_first) : NULL;
        if (is_first) {
            prefetch_front(b, (Row){s->borrowed, loaded}, from);
            b->block = is_first->blocks[1];
        }
        prefetch_front(b, source_of(s, grid, loaded), from);
        if (is_first) ir_end_if(b, is_first, (ValueList){0}, (ValueList){0});
    }
}

void strip_prefetch(Strip *s, const Index *step, const Index *loaded, const Index *stored) {
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    int64_t line = CACHE_LINE / dtype_bytes(s->stencil->dtype);
    const Index *lines = index_ceil_div(a, strip_width(s), line);
    const Index *share = ir_opaque(b, index_div_up(a, lines, s->steps));
    const Index *first = index_mul(a, step, share);
    Instr *update = ring_begin_update(s);
    Instr *each = ir_begin_loop(b, index_min(a, share, index_sub(a, lines, first)));
    const Index *at = index_add(a, first, index_var(a, nest_axis(each)));
    prefetch_line(s, index_scale(a, at, line), loaded, stored);
    ir_end_loop(b, each, ir_bool(b, true), (ValueList){0});
    ring_end_update(s, update);
}

// A table of sums with three or more operands, such as `sum((x[i, k] - c[j, k]) ** 2 * p[j, k])`,
// is no contraction. One sum at a time, each term would load all its operands. This reduces a small
// tile of the table side by side, so that what a row or a column brings serves several sums.
// The lanes run along long sums. Short ones would take as long to fold, so there the lanes run
// across the columns, whose operands are packed first. So they do where each sum is a loop, whose
// order must be kept.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/folds.h"
#include "transform/rows/needs.h"

#include <math.h>

enum {
    FEWEST_ROWS = 2,
    FEWEST_COLUMNS = 4,
    FEWEST_SHARED_ROWS = 64, // Where the threads can only share out rows.
    FEWEST_TERMS = 48,
    SHORTEST_RUN = 16,
    MOST_TERM_CYCLES = 14,
    LEAST_WORK = 1 << 18,
};

typedef struct {
    const Instr *rows, *columns;
    Folds sums;
    InstrList of_columns; // The reads that differ from column to column.
    bool runs_across;
    double column_bytes; // That each column reads for itself.
    bool is_plain;       // The two nests are maps, with nothing else in the outer one.
    int height, width;   // Of a tile.
} Table;

static bool is_ordered(const Table *t) { return t->sums.nests[0]->kind == IR_LOOP; }

// A loop that carries one float through plain arithmetic stands in for a sum.
static bool find_ordered_total(Table *t) {
    const Instr *loop = NULL;
    VEC_EACH (instr, t->columns->blocks[0]->instrs) {
        if (instr_is_light(instr)) continue;
        if (loop || !loop_runs_to_limit(instr) || instr->results.count != 1) return false;
        loop = instr;
    }
    if (!loop || loop->results.items[0]->type.rank ||
        !dtype_is_float(loop->results.items[0]->type.dtype) ||
        instr_any(loop, instr_gathers, t->rows))
        return false;
    VEC_EACH (instr, loop->blocks[0]->instrs)
        if (instr->blocks[0]) return false;
    t->sums = (Folds){{loop}, 1, .term = loop->blocks[0], .terms = nest_steps(loop)};
    return true;
}

static bool find_sums(Table *t) {
    return (folds_find_floats(t->columns->blocks[0], &t->sums) || find_ordered_total(t)) &&
           folds_form_box(&t->sums, t->rows) && block_cycles(t->sums.term) <= MOST_TERM_CYCLES;
}

// Whether every read belongs to a row or to a column, but not to both.
static bool reads_have_sides(Algebra *a, Table *t) {
    bool has_row = false;
    VEC_EACH (read, t->sums.term->instrs) {
        if (read->kind != IR_READ) continue;
        const Value *element = read->results.items[0];
        bool of_row = value_varies_with(a->c, element, t->rows);
        has_row |= of_row;
        if (!value_varies_with(a->c, element, t->columns)) continue;
        if (of_row) return false;
        VEC_PUSH(a->c, t->of_columns, read);
        t->column_bytes += t->sums.terms * dtype_bytes(element->type.dtype);
    }
    return has_row && t->column_bytes > 0;
}

// Sums within sums are taken as one, whose vectors must not straddle two runs of the innermost.
static bool can_run_along(Algebra *a, const Table *t) {
    enum { LANES = 8 };
    const Instr *run = t->sums.term->owner;
    if (is_ordered(t)) return false;
    for (int i = 1; i < t->sums.count; i++)
        if (!index_is_const(nest_extent(t->sums.nests[i]))) return false;
    VEC_EACH (read, t->sums.term->instrs) {
        if (read->kind != IR_READ) continue;
        const Index *along = index_stride(a, access_position(a, read), nest_axis(run));
        if (!along || !index_is(along, 1)) return false;
    }
    return t->sums.terms >= FEWEST_TERMS && nest_steps(run) >= SHORTEST_RUN &&
           (t->sums.count == 1 || index_is_multiple(a, nest_extent(run), LANES));
}

// Bounds on the sizes. The packing must serve many rows, and the more the less there is to gain.
static IndexList needs_of_across(Algebra *a, const Table *t) {
    enum { LONGEST_SUM = 256, ROWS_FOR_TERM = 2, WIDE_ROW = 16 };
    const Index *rows = nest_extent(t->rows), *terms = nest_extent(t->sums.nests[0]);
    const Index *needs[] = {index_offset(a, rows, -FEWEST_SHARED_ROWS),
                            index_offset(a, nest_extent(t->columns), -WIDE_ROW),
                            index_sub(a, index_const(a, LONGEST_SUM), terms),
                            index_sub(a, index_div(a, rows, index_const(a, ROWS_FOR_TERM)), terms)};
    int count = is_ordered(t) ? 2 : COUNT_OF(needs); // A loop has no other way to run.
    return (IndexList){compiler_copy(a->c, (void *)needs, sizeof needs), count, 0};
}

static bool can_run_across(Algebra *a, const Table *t) {
    VEC_EACH (read, t->of_columns)
        if (instr_contains(t->rows, read->operands.items[0]->block) ||
            !index_is_polynomial(access_position(a, read)))
            return false;
    IndexList needs = needs_of_across(a, t);
    VEC_EACH (need, needs)
        if (index_nonnegative(a, index_offset(a, index_scale(a, need, -1), -1))) return false;
    return t->sums.count == 1;
}

// The columns come first in a row, so that the tiles need nothing else that is made there.
static const Instr *first_nest(const Block *block) {
    VEC_EACH (instr, block->instrs)
        if (!instr_is_light(instr)) return instr->kind == IR_NEST ? instr : NULL;
    return NULL;
}

static int64_t fewest_rows(const Table *t) {
    return t->is_plain ? FEWEST_ROWS : FEWEST_SHARED_ROWS;
}

static bool find_table(Algebra *a, const Instr *rows, Table *t) {
    if (rows->kind != IR_NEST || rows->flag || rows->stays || rows->join_axis ||
        rows->traits & ~MAY_MISBEHAVE || !nest_all(rows, combine_stacks_or_folds))
        return false;
    *t = (Table){.rows = rows, .columns = first_nest(rows->blocks[0])};
    if (!t->columns || index_inside(nest_extent(t->columns), rows) || !find_sums(t)) return false;
    t->is_plain = nest_is(rows, COMBINE_STACK) && nest_inner(rows) == t->columns &&
                  nest_is(t->columns, COMBINE_STACK) && !t->columns->join_axis;
    if (nest_steps(rows) < (double)fewest_rows(t) || nest_steps(t->columns) < FEWEST_COLUMNS ||
        nest_steps(rows) * nest_steps(t->columns) * t->sums.terms < LEAST_WORK ||
        !reads_have_sides(a, t))
        return false;
    return (can_run_across(a, t) || can_run_along(a, t)) && !contraction_around(a->c, t->columns);
}

static bool is_table(const void *algebra, const Instr *rows) {
    Table t;
    return find_table((Algebra *)algebra, rows, &t) && !is_ordered(&t);
}

bool columns_will_be_packed(Algebra *a, const Instr *columns) {
    const Instr *rows = columns->parent->owner;
    Table t;
    return rows && find_table(a, rows, &t) && t.columns == columns && can_run_across(a, &t);
}

// What it costs to leave so many steps of the last tile empty.
static double padding(const Instr *nest, int steps) {
    return index_is_const(nest_extent(nest))
               ? ceil(nest_steps(nest) / steps) * steps / nest_steps(nest)
               : 1;
}

// Each sum needs a register for its total, and one for its term.
static void choose_tile(const Function *f, Table *t) {
    double cycles[2][2] = {{0}}; // By whether the work differs from row to row, and by column.
    VEC_EACH (instr, t->sums.term->instrs) {
        Compiler *c = f->algebra->c;
        const Value *value = instr->results.items[0];
        cycles[value_varies_with(c, value, t->rows)][value_varies_with(c, value, t->columns)] +=
            instr->kind == IR_READ ? 0.5 : instr_cycles(instr);
    }
    int most = f->machine.vector_registers >= 32 ? 12 : 6;
    if (t->runs_across) {
        t->height = most / 2 + is_ordered(t); // Each row takes two vectors.
        t->width = 1;
        return;
    }
    double least = INFINITY;
    for (int height = FEWEST_ROWS; height <= most; height++) {
        int width = most / height;
        double each = cycles[1][1] + cycles[1][0] / width + cycles[0][1] / height +
                      cycles[0][0] / (height * width);
        each *= padding(t->rows, height) * padding(t->columns, width);
        if (each > least) continue;
        least = each;
        t->height = height;
        t->width = width;
    }
}

// The part of the table that is being built.
typedef struct {
    const Table *t;
    Chunks rows, columns;
    Value *totals;
    ValueList packed; // For each read of a column, if the lanes run across: [block, term, column].
} Part;

// The last block repeats its last column.
static void pack_columns(Rewriter *r, Part *p, const Index *blocks, const Index *width) {
    const Table *t = p->t;
    Algebra *a = r->b.algebra;
    const Index *last = index_offset(a, rewrite_index(r, nest_extent(t->columns)), -1);
    const Index *terms = rewrite_index(r, nest_extent(t->sums.nests[0]));
    const Index *sizes[] = {blocks, index_max(a, terms, index_const(a, 0)), width};
    VEC_EACH (read, t->of_columns) {
        Grid grid = ir_begin_grid(&r->b, COUNT_OF(sizes), sizes);
        grid.nests[0]->flag = true;
        rewrite_forget(r, t->rows);
        const Index *column = index_add(a, index_mul(a, grid.axes[0], width), grid.axes[2]);
        rewrite_bind_axis(r, t->columns, index_min(a, column, last));
        rewrite_bind_axis(r, t->sums.nests[0], grid.axes[1]);
        Value *element = rewrite_slice(r, t->rows, read->results.items[0]);
        VEC_PUSH(r->b.c, p->packed, ir_end_grid(&r->b, &grid, element, COMBINE_STACK));
    }
}

static void bind_packed(Rewriter *r, const Part *p, const Index *term, const Index *column) {
    Algebra *a = r->b.algebra;
    const Index *block =
        p->columns.nest ? index_var(a, nest_axis(p->columns.nest)) : index_const(a, 0);
    VEC_EACH (tensor, p->packed)
        rewrite_bind(r, p->t->of_columns.items[tensor_at]->results.items[0],
                     ir_read(&r->b, tensor, (const Index *[]){block, term, column}));
}

// Past its end, a chunk repeats its last step.
static const Index *step_in(Algebra *a, const Chunks *chunks, const Index *step) {
    return index_add(a, chunks->first, index_min(a, step, index_offset(a, chunks->count, -1)));
}

static void enter_cell(Rewriter *r, const Part *p, int row, const Index *column) {
    Algebra *a = r->b.algebra;
    rewrite_forget(r, p->t->rows);
    rewrite_bind_axis(r, p->t->rows, step_in(a, &p->rows, index_const(a, row)));
    rewrite_bind_axis(r, p->t->columns, step_in(a, &p->columns, column));
}

// The totals of all the part's rows in one column.
static ValueList run_loops_together(Rewriter *r, const Part *p, const Index *column) {
    Builder *b = &r->b;
    const Instr *rows = p->t->rows, *old = p->t->sums.nests[0];
    ValueList totals = {0};
    for (int row = 0; row < p->t->height; row++) {
        enter_cell(r, p, row, column);
        VEC_PUSH(b->c, totals, rewrite_slice(r, rows, old->operands.items[0]));
    }
    Instr *loop = ir_begin_loop(b, rewrite_index(r, nest_extent(old)));
    VEC_EACH (first, totals) totals.items[first_at] = ir_carry(b, loop, first, first->type);
    VEC_EACH (total, totals) {
        enter_cell(r, p, total_at, column);
        rewrite_bind_all(r, old->blocks[0]->params, VALUES(b->c, nest_axis(loop), total));
        bind_packed(r, p, index_var(b->algebra, nest_axis(loop)), column);
        totals.items[total_at] = rewrite_slice(r, rows, old->blocks[0]->yields.items[1]);
    }
    return ir_end_loop(b, loop, ir_bool(b, true), totals);
}

// The totals of all the part's rows, for some columns from `first` on.
static ValueList reduce_tile(Rewriter *r, const Part *p, const Index *first) {
    const Table *t = p->t;
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *sizes[MAX_RANK], *term[MAX_RANK];
    for (int i = 0; i < t->sums.count; i++)
        sizes[i] = rewrite_index(r, nest_extent(t->sums.nests[i]));
    Instr *together = ir_begin_nest(b, index_product(a, sizes, t->sums.count), NULL);
    index_unflatten(a, index_var(a, nest_axis(together)), sizes, t->sums.count, term);
    for (int at = 0; at < t->height * t->width; at++) {
        enter_cell(r, p, at % t->height, index_offset(a, first, at / t->height));
        for (int i = 0; i < t->sums.count; i++) rewrite_bind_axis(r, t->sums.nests[i], term[i]);
        bind_packed(r, p, term[0], first);
        ir_yield(b, together, rewrite_slice(r, t->rows, t->sums.term->yields.items[0]),
                 t->sums.how);
    }
    return ir_end_nest(b, together);
}

static Value *reduce_part(Rewriter *r, const Part *p) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *tiles = index_ceil_div(a, p->columns.count, p->t->width);
    const Index *sizes[] = {index_const(a, p->t->height), index_scale(a, tiles, p->t->width)};
    DType dtype = p->t->sums.nests[0]->results.items[0]->type.dtype;
    Instr *update = ir_begin_update(b, ir_blank(b, ir_type(b->c, dtype, 2, sizes)));
    Instr *nest = ir_begin_nest(b, tiles, NULL);
    const Index *first = index_scale(a, index_var(a, nest_axis(nest)), p->t->width);
    ValueList totals = (is_ordered(p->t) ? run_loops_together : reduce_tile)(r, p, first);
    VEC_EACH (total, totals) {
        const Index *at[] = {index_const(a, total_at % p->t->height),
                             index_offset(a, first, total_at / p->t->height)};
        ir_write(b, update, at, total, false);
    }
    ir_end_nest(b, nest);
    return ir_end_update(b, update);
}

static const Index *place_in(Rewriter *r, const Chunks *chunks, const Instr *nest) {
    Algebra *a = r->b.algebra;
    return index_sub(a, rewrite_axis(r, nest), chunks->first);
}

static bool read_totals(Rewriter *r, const Instr *instr) {
    const Part *p = r->pass;
    if (instr == p->t->columns && p->columns.nest) {
        rewrite_bind_all(r, instr->results, chunks_reduce(r, &p->columns, instr));
        return true;
    }
    if (instr != p->t->sums.nests[0]) return false;
    const Index *at[] = {place_in(r, &p->rows, p->t->rows),
                         place_in(r, &p->columns, p->t->columns)};
    rewrite_bind(r, instr->results.items[0], ir_read(&r->b, p->totals, at));
    return true;
}

static void jam_rows_of(Rewriter *r, Part *p) {
    const Instr *rows = p->t->rows;
    p->rows = chunks_begin(&r->b, rewrite_index(r, nest_extent(rows)),
                           index_const(r->b.algebra, p->t->height));
    p->totals = reduce_part(r, p);
    rewrite_forget(r, rows);
    Rewriter reader = rewrite_with(r, read_totals, p);
    chunks_end_with(&reader, &p->rows, (InstrList){(Instr **)&rows, 1, 0});
    r->b = reader.b;
}

// Packed columns stay in the first cache, and are whole steps of two vectors.
static int64_t block_width(const Function *f, const Table *t) {
    enum { MOST_TILES = 64, MOST_STEPS = 16, LIKELY_TERMS = 64 };
    double block_bytes = (double)function_l2_bytes(f) / 4;
    double packed_bytes = (double)function_l1_bytes(f) / 2;
    if (!t->runs_across)
        return t->width *
               (int64_t)fmin(fmax(block_bytes / t->column_bytes / t->width, 4), MOST_TILES);
    int step = 2 * function_lanes(f, t->sums.nests[0]->results.items[0]->type.dtype);
    double bytes = t->column_bytes;
    if (!index_is_const(nest_extent(t->sums.nests[0]))) bytes *= LIKELY_TERMS / t->sums.terms;
    double steps = fmin(packed_bytes / bytes / step, ceil(nest_steps(t->columns) / step));
    return step * (int64_t)fmin(fmax(steps, 1), MOST_STEPS);
}

// All the rows meet a block of columns while that is in the cache.
static void jam_in_blocks(Rewriter *r, Part *p, const Index *columns) {
    Builder *b = &r->b;
    const Index *width = index_const(b->algebra, block_width(r->from, p->t));
    if (p->t->runs_across)
        pack_columns(r, p, index_ceil_div(b->algebra, columns, width->constant), width);
    p->columns = chunks_begin(b, columns, width);
    p->columns.nest->join_axis = 1;
    jam_rows_of(r, p);
    const Value *result = p->t->rows->results.items[0];
    ir_yield_piece(b, p->columns.nest, rewrite_value(r, result), p->columns.rows, columns);
    rewrite_bind(r, result, ir_end_nest_here(b, p->columns.nest).items[0]);
}

static void jam_one_way(Rewriter *r, Table t, bool runs_across) {
    Algebra *a = r->b.algebra;
    t.runs_across = runs_across;
    choose_tile(r->from, &t);
    const Index *columns = rewrite_index(r, nest_extent(t.columns));
    Part p = {&t, .columns = {.first = index_const(a, 0), .count = columns}};
    if (t.is_plain) {
        jam_in_blocks(r, &p, columns);
    } else {
        if (runs_across) pack_columns(r, &p, index_const(a, 1), columns);
        jam_rows_of(r, &p);
    }
    rewrite_forget(r, t.rows);
}

static void jam_along(Rewriter *r, const Table *t) {
    Builder *b = &r->b;
    if (!can_run_along(b->algebra, t)) {
        rewrite_copy(r, t->rows);
        return;
    }
    const Index *spare =
        index_offset(b->algebra, rewrite_index(r, nest_extent(t->rows)), -fewest_rows(t));
    Instr *branch = ir_proves(b, spare) ? NULL : ir_begin_if(b, ir_nonnegative(b, spare));
    jam_one_way(r, *t, false);
    if (branch) rewrite_else_copy(r, branch, t->rows);
}

static void jam(Rewriter *r, const Instr *rows) {
    Builder *b = &r->b;
    Table t;
    find_table(b->algebra, rows, &t);
    if (!can_run_across(b->algebra, &t)) {
        jam_along(r, &t);
        return;
    }
    Value *suits = rewrite_bounds(r, needs_of_across(b->algebra, &t));
    Instr *branch =
        value_def(suits, IR_CONST) && suits->def->constant.i ? NULL : ir_begin_if(b, suits);
    jam_one_way(r, t, true);
    if (!branch) return;
    ValueList across = rewrite_values(r, rows->results);
    b->block = branch->blocks[1];
    jam_along(r, &t);
    rewrite_bind_all(r, rows->results,
                     ir_end_if(b, branch, across, rewrite_values(r, rows->results)));
}

static bool is_table_of_loops(const void *algebra, const Instr *rows) {
    Table t;
    return find_table((Algebra *)algebra, rows, &t) && is_ordered(&t);
}

Function *jam_looped_tables(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, is_table_of_loops, jam, f->algebra);
}

Function *jam_tables(const Function *f) { return rewrite_cpu_where(f, is_table, jam, f->algebra); }

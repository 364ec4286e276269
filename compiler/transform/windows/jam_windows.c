// The windows of neighbouring rows overlap, as in a blur or a depthwise convolution. One row at a
// time, each term would need a load of its own. This reduces several rows side by side, so that a
// load serves all the windows that hold it, and a weight all the rows.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/folds.h"
#include "transform/tiles.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_ROWS = 4, MOST_ROWS = 10, TALLEST = 24, FEWEST_TERMS = 20, MOST_TERMS = 512 };
enum { FEWEST_IN_COLUMN = MOST_WRITTEN_OUT + 1 };
enum { LONGEST_SIDE = 128 }; // Of a large window: no more terms are added in a row than elsewhere.

typedef struct {
    const Instr *maps[2]; // The rows and the columns.
    Folds folds;
    const Instr *down; // The fold that moves with the rows.
    int64_t height;    // Its steps, if they are to be written out; or else 0.
    int64_t stride;    // How many of those make one step of the rows.
    bool is_flipped;   // It goes up the input, as in a true convolution.
    bool is_open;      // Whether the number of terms is.
    bool is_large;     // It has over MOST_TERMS, so each column is reduced by itself first.
    int rows;          // That go side by side.
} Windows;

static bool find_folds(Windows *w) {
    enum { MOST_CYCLES = 6 };
    if (!folds_find_floats(w->maps[1]->blocks[0], &w->folds)) return false;
    if (!folds_form_box(&w->folds, w->maps[0]) || block_cycles(w->folds.term) > MOST_CYCLES)
        return false;
    double longest = 0;
    for (int i = 0; i < w->folds.count; i++) {
        w->is_open |= !index_is_const(nest_extent(w->folds.nests[i]));
        longest = fmax(longest, nest_steps(w->folds.nests[i]));
    }
    if (w->is_open) return w->folds.count > 1;
    w->is_large = w->folds.terms > MOST_TERMS;
    if (w->is_large) return longest <= LONGEST_SIDE;
    // A window that is a single column shares all its loads, so fewer terms repay the rows.
    return w->folds.terms >= (w->folds.count == 1 ? FEWEST_IN_COLUMN : FEWEST_TERMS);
}

// How many steps of the fold, or steps back, move the read as far as one row does; or else 0.
static int64_t steps_in_row(Algebra *a, const Windows *w, const Index *position,
                            const Instr *fold) {
    enum { LONGEST_STRIDE = 2 };
    const Index *row = index_stride(a, position, nest_axis(w->maps[0]));
    const Index *step = index_stride(a, position, nest_axis(fold));
    if (!row || !step || index_is(row, 0)) return 0;
    for (int64_t n = -LONGEST_STRIDE; n <= LONGEST_STRIDE; n++)
        if (row == index_scale(a, step, n)) return n;
    return 0;
}

static bool find_overlap(Algebra *a, Windows *w) {
    VEC_EACH (read, w->folds.term->instrs) {
        if (read->kind != IR_READ) continue;
        const Index *position = access_position(a, read);
        const Index *across = index_stride(a, position, nest_axis(w->maps[1]));
        if (!across || !index_is_const(across) || across->constant < 0 || across->constant > 2 ||
            index_uses_results(position, w->maps[0]))
            return false;
        for (int i = 0; i < w->folds.count && across->constant && !w->down; i++) {
            int64_t steps = steps_in_row(a, w, position, w->folds.nests[i]);
            w->stride = llabs(steps);
            w->is_flipped = steps < 0;
            const Index *height = nest_extent(w->folds.nests[i]);
            bool is_low = index_is_const(height) && height->constant <= TALLEST;
            w->height = is_low ? height->constant : 0;
            if (is_low ? w->stride && w->height >= w->stride + 2
                       : w->stride == 1 && w->folds.count > 1)
                w->down = w->folds.nests[i];
        }
    }
    return w->down;
}

// The totals and the weights in use stay in registers. The last block may repeat some rows.
static int choose_rows(const Function *f, const Windows *w) {
    const Index *total = nest_extent(w->maps[0]);
    double least = INFINITY;
    int best = FEWEST_ROWS;
    for (int rows = FEWEST_ROWS; w->height && rows <= MOST_ROWS; rows++) {
        if (rows + (int)fmin(rows, (double)w->height) + 2 >
            (f->machine.vector_registers ? f->machine.vector_registers : 16))
            break;
        if (index_is_const(total) && rows > total->constant) break;
        double blocks = index_is_const(total) ? ceil((double)total->constant / rows) : 1.0 / rows;
        double cycles = blocks * (rows + 2); // Fewer totals wait longer for one another.
        if (cycles < least) best = rows;
        least = fmin(least, cycles);
    }
    return best;
}

static bool find_windows(Algebra *a, const Instr *rows, Windows *w) {
    enum { FEWEST_COLUMNS = 5, LEAST_WORK = 200 };
    *w = (Windows){.maps = {rows}};
    if (!nest_is(rows, COMBINE_STACK) || rows->flag || rows->stays || rows->join_axis ||
        rows->traits & ~MAY_MISBEHAVE || rows->results.items[0]->type.rank != 2)
        return false;
    const Instr *columns = w->maps[1] = nest_inner(rows);
    if (!columns || !nest_is(columns, COMBINE_STACK) || index_inside(nest_extent(columns), rows) ||
        nest_steps(columns) < FEWEST_COLUMNS || !find_folds(w) || !find_overlap(a, w))
        return false;
    return nest_steps(rows) >= FEWEST_ROWS && w->folds.terms * nest_steps(columns) >= LEAST_WORK &&
           !contraction_around(a->c, columns);
}

bool has_windows_to_jam(const void *algebra, const Instr *rows) {
    return find_windows((Algebra *)algebra, rows, &(Windows){0});
}

// Where the building has got to. `axes` has those of the open loops.
typedef struct {
    Rewriter *r;
    const Windows *w;
    const Index *first_row, *column, *axes[MAX_RANK];
} Jam;

static const Index *height_of(Rewriter *r, const Windows *w) {
    return rewrite_index(r, nest_extent(w->down));
}

static Value *term_at(const Jam *j, int row, const Index *step) {
    Rewriter *r = j->r;
    const Windows *w = j->w;
    Algebra *a = r->b.algebra;
    if (w->is_flipped) step = index_offset(a, index_sub(a, height_of(r, w), step), -1);
    rewrite_forget(r, w->maps[0]);
    rewrite_bind_axis(r, w->maps[0], index_offset(r->b.algebra, j->first_row, row));
    rewrite_bind_axis(r, w->maps[1], j->column);
    for (int i = 0; i < w->folds.count; i++)
        rewrite_bind_axis(r, w->folds.nests[i], w->folds.nests[i] == w->down ? step : j->axes[i]);
    return rewrite_slice(r, w->maps[0], w->folds.term->yields.items[0]);
}

// Gives one row of the input to the windows of the rows from `first` up to `end`.
static void add_input(const Jam *j, ValueList totals, const Index *input, int64_t first,
                      int64_t end) {
    Builder *b = &j->r->b;
    for (int row = first < 0 ? 0 : (int)first; row < end && row < j->w->rows; row++)
        totals.items[row] =
            ir_binary(b, combine_op(j->w->folds.how), totals.items[row],
                      term_at(j, row, index_offset(b->algebra, input, -j->w->stride * row)));
}

// Goes down the rows of the input, so that each is done with before the next is loaded.
static ValueList add_terms(const Jam *j, ValueList totals) {
    const Windows *w = j->w;
    for (int64_t input = 0; input < w->stride * (w->rows - 1) + w->height; input++)
        add_input(j, totals, index_const(j->r->b.algebra, input),
                  input < w->height ? 0 : (input - w->height) / w->stride + 1,
                  input / w->stride + 1);
    return totals;
}

// The same for an open height. The rows of the input that all the windows hold make a loop.
static ValueList add_open_terms(const Jam *j, ValueList totals) {
    Builder *b = &j->r->b;
    Algebra *a = b->algebra;
    int rows = j->w->rows;
    const Index *height = height_of(j->r, j->w);
    for (int input = 0; input < rows - 1; input++)
        add_input(j, totals, index_const(a, input), 0, input + 1);
    Instr *loop = ir_begin_loop(b, index_offset(a, height, 1 - rows));
    totals = ir_carry_all(b, loop, totals);
    add_input(j, totals, index_offset(a, index_var(a, nest_axis(loop)), rows - 1), 0, rows);
    totals = ir_end_loop(b, loop, ir_bool(b, true), totals);
    for (int input = 0; input < rows - 1; input++)
        add_input(j, totals, index_offset(a, height, input), input + 1, rows);
    return totals;
}

static ValueList empty_totals(const Jam *j) {
    Builder *b = &j->r->b;
    DType t = j->w->folds.nests[0]->results.items[0]->type.dtype;
    ValueList totals = {0};
    for (int row = 0; row < j->w->rows; row++)
        VEC_PUSH(b->c, totals, ir_const(b, t, combine_identity(j->w->folds.how, t)));
    return totals;
}

// The other folds, from that one on, become loops that carry the totals.
static ValueList run_folds(Jam *j, int fold, ValueList totals) {
    Builder *b = &j->r->b;
    const Windows *w = j->w;
    if (fold == w->folds.count) return (w->height ? add_terms : add_open_terms)(j, totals);
    if (w->folds.nests[fold] == w->down) return run_folds(j, fold + 1, totals);
    Instr *loop = ir_begin_loop(b, rewrite_index(j->r, nest_extent(w->folds.nests[fold])));
    j->axes[fold] = index_var(b->algebra, nest_axis(loop));
    totals = ir_carry_all(b, loop, totals);
    if (!w->is_large) return ir_end_loop(b, loop, ir_bool(b, true), run_folds(j, fold + 1, totals));
    ValueList parts = run_folds(j, fold + 1, empty_totals(j));
    VEC_EACH (part, parts)
        parts.items[part_at] = ir_binary(b, combine_op(w->folds.how), totals.items[part_at], part);
    return ir_end_loop(b, loop, ir_bool(b, true), parts);
}

static Value *reduce_block(Rewriter *r, const Windows *w, const Index *first_row) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    DType t = w->folds.nests[0]->results.items[0]->type.dtype;
    const Index *sizes[] = {index_const(a, w->rows), rewrite_index(r, nest_extent(w->maps[1]))};
    Instr *update = ir_begin_update(b, ir_blank(b, ir_type(b->c, t, 2, sizes)));
    Instr *columns = ir_begin_nest(b, sizes[1], NULL);
    Jam j = {r, w, first_row, .column = index_var(a, nest_axis(columns))};
    ValueList totals = run_folds(&j, 0, empty_totals(&j));
    VEC_EACH (total, totals)
        ir_write(b, update, (const Index *[]){index_const(a, total_at), j.column}, total, false);
    ir_end_nest(b, columns);
    return ir_end_update(b, update);
}

// There are rows enough for one block. The last one moves back to end with them.
static void jam_blocks(Rewriter *r, const Windows *w) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Tiles tiles = {.r = r, .maps = w->maps, .count = 2};
    tiles_cut(&tiles, 0, index_const(a, w->rows));
    const Chunks *block = &tiles.chunks[0];
    const Index *first = index_min(a, block->first, index_offset(a, block->total, -w->rows));
    Value *totals = reduce_block(r, w, first);
    Instr *nests[2];
    const Index *at[2];
    rewrite_forget(r, w->maps[0]);
    tiles_open(&tiles, w->maps, 2, nests, at);
    at[0] = index_add(a, at[0], index_sub(a, block->first, first));
    rewrite_bind(r, w->folds.nests[0]->results.items[0], ir_read(b, totals, at));
    Value *element = rewrite_slice(r, w->maps[0], w->maps[1]->blocks[0]->yields.items[0]);
    tiles_end(&tiles, tiles_close(&tiles, nests, 2, element, COMBINE_STACK));
}

// A window that turns out to be low or large runs as it was.
static void jam_open(Rewriter *r, const Windows *w, const Index *spare) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *suits = ir_nonnegative(b, spare), *terms = ir_int(b, DT_F64, 1);
    for (int i = 0; i < w->folds.count; i++) {
        Value *steps = ir_index(b, rewrite_index(r, nest_extent(w->folds.nests[i])));
        terms = ir_binary(b, OP_MUL, terms, ir_cast(b, steps, DT_F64));
    }
    suits = ir_binary(b, OP_AND, suits, ir_binary(b, OP_LE, terms, ir_int(b, DT_F64, MOST_TERMS)));
    if (!w->height)
        suits = ir_binary(b, OP_AND, suits,
                          ir_nonnegative(b, index_offset(a, height_of(r, w), 1 - w->rows)));
    Instr *branch = ir_begin_if(b, suits);
    jam_blocks(r, w);
    rewrite_else_copy(r, branch, w->maps[0]);
}

static void jam(Rewriter *r, const Instr *rows) {
    Builder *b = &r->b;
    Windows w;
    find_windows(b->algebra, rows, &w);
    w.rows = choose_rows(r->from, &w);
    const Index *spare = index_offset(b->algebra, rewrite_index(r, nest_extent(rows)), -w.rows);
    if (w.is_open) {
        jam_open(r, &w, spare);
        return;
    }
    if (ir_proves(b, spare)) {
        jam_blocks(r, &w);
        return;
    }
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, spare));
    jam_blocks(r, &w);
    ValueList jammed = rewrite_values(r, rows->results);
    b->block = branch->blocks[1];
    w.rows = 1;
    jam_blocks(r, &w);
    rewrite_bind_all(r, rows->results,
                     ir_end_if(b, branch, jammed, rewrite_values(r, rows->results)));
}

Function *jam_windows(const Function *f) {
    return rewrite_cpu_where(f, has_windows_to_jam, jam, f->algebra);
}

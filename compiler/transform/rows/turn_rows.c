// A short row leaves lanes idle, and its passes spend most of their time starting, ending and
// folding. This transposes a chunk of rows into scratch, runs each row in a lane of its own, and
// transposes the results back.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/folds.h"
#include "transform/rows/needs.h"
#include "transform/rows/tables.h"

#include <math.h>

enum {
    LANES = 16,
    LONGEST_ROW = 64,
    SHUFFLED_ROW = SHUFFLED_STRIDE, // Up to this fixed length, rows take a lane each as they lie.
    FEWEST_ROWS = 3 * LANES,
    MOST_MOVES = 6,
};

typedef struct {
    Algebra *algebra;
    const Instr *rows;
    Tables tables;
    IndexList lengths; // Of the tables, and of what the rows make.
    int moves;
    double move_cycles;   // For each element of a row.
    const Index *longest; // The length at which moving a row costs as much as it saves.
} Turning;

static void add_move(Turning *t, const Index *length, DType dtype, double cycles) {
    VEC_PUSH(t->algebra->c, t->lengths, length);
    t->move_cycles += cycles * fmax(dtype_bytes(dtype) / 4.0, 1);
    t->moves++;
}

static bool survey_moves(Turning *t) {
    VEC_EACH (table, t->tables.list) add_move(t, table.length, table.tensor->type.dtype, 0.25);
    VEC_EACH (yield, t->rows->blocks[0]->yields) {
        Combine how = t->rows->combines.items[yield_at];
        Type row = yield->type;
        if (how == COMBINE_CONCAT || combine_scans(how) || (row.rank && !value_def(yield, IR_NEST)))
            return false;
        if (row.rank) add_move(t, index_product(t->algebra, row.sizes, row.rank), row.dtype, 0.4);
    }
    return t->moves <= MOST_MOVES;
}

// Rows that a band leaves out would be turned for nothing.
static bool skips_rows(const Turning *t, const Instr *branch) {
    if (branch->kind != IR_IF || branch->parent->owner != t->rows) return false;
    const Instr *both = value_op(branch->operands.items[0], OP_AND);
    return both && value_def(both->operands.items[0], IR_NONNEG) &&
           value_def(both->operands.items[1], IR_NONNEG) && block_cycles(branch->blocks[1]) == 0 &&
           instr_holds(branch, IR_NEST);
}

// Whether each row could run in a lane.
static bool survey_passes(Turning *t, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST) {
            if (instr->indices.count > 1 || instr->join_axis ||
                index_inside(nest_extent(instr), t->rows))
                return false;
            VEC_EACH (result, instr->results)
                if (instr_work_is_known(instr) &&
                    type_elements(result->type) > LARGEST_TURNED_SCRATCH)
                    return false;
            if (!nest_all(instr, combine_reduces))
                VEC_PUSH(t->algebra->c, t->lengths, nest_extent(instr));
        } else {
            if (skips_rows(t, instr)) return false;
            VEC_EACH (result, instr->results)
                if (result->type.rank || result->type.dtype == DT_STR) return false;
        }
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            if (!survey_passes(t, instr->blocks[side])) return false;
    }
    return true;
}

// Whether scheduling makes a single loop of the rows.
static bool is_one_long_row(const Turning *t) {
    const Instr *nests[MAX_RANK] = {t->rows};
    int count = 1;
    for (const Instr *inner; count < MAX_RANK && (inner = nest_inner(nests[count - 1]));) {
        if (inner->parent->instrs.count > 1) return false;
        VEC_EACH (how, t->rows->combines)
            if (how != inner->combines.items[how_at] || combine_locates(how)) return false;
        nests[count++] = inner;
    }
    VEC_EACH (instr, nests[count - 1]->blocks[0]->instrs) {
        if (instr->kind == IR_NEST) return false;
        if (instr->kind == IR_READ &&
            !joint_stride(t->algebra, access_position(t->algebra, instr), nests, count))
            return false;
    }
    return count > 1;
}

static bool is_length(const Turning *t, const Index *extent) {
    VEC_EACH (length, t->lengths)
        if (length == extent) return true;
    return false;
}

static double likely_steps(const Turning *t, const Instr *pass) {
    enum { LIKELY_LENGTH = 8 };
    const Index *extent = nest_extent(pass);
    return !index_is_known(extent) && is_length(t, extent) ? LIKELY_LENGTH : nest_steps(pass);
}

static double closing_cycles(Combine how, DType t) {
    if (combine_collects(how)) return 0;
    if (combine_scans(how)) return dtype_is_float(t) ? 40 : 10;
    return combine_locates(how) ? 20 : how == COMBINE_SUM ? 4 : 9;
}

// One of open length ends under a mask, and a later pass must wait for a masked store.
static double pass_overhead(const Instr *pass) {
    const Instr *rows = pass->parent->owner;
    bool is_alone = rows->kind == IR_NEST && nest_inner(rows) == pass;
    double cycles = nest_all(pass, combine_reduces) ? 4 : is_alone ? 5 : 12;
    if (index_is_const(nest_extent(pass))) cycles = 0;
    VEC_EACH (result, pass->results)
        cycles += closing_cycles(pass->combines.items[result_at], result->type.dtype);
    return cycles;
}

static bool is_within(const Index *length, int64_t most) {
    return index_is_const(length) && length->constant <= most;
}

typedef struct {
    Algebra *algebra;
    Folds folds;
} Run;

static bool walks_unevenly(const void *data, const Instr *read) {
    const Run *run = data;
    return read->kind == IR_READ && !joint_stride(run->algebra, access_position(run->algebra, read),
                                                  run->folds.nests, run->folds.count);
}

// The folds from `pass` inwards, if scheduling makes a single loop of several, as over a small
// plane.
static bool find_run(Algebra *a, const Instr *pass, Run *run) {
    *run = (Run){a, folds_from(pass)};
    return run->folds.count > 1 && nest_has_light_body(folds_last(&run->folds)) &&
           !instr_any(pass, walks_unevenly, run);
}

// What a row loses as it lies: on its passes' overheads, and in their idle lanes.
static double wasted_cycles(const Turning *t, const Block *block) {
    double cycles = 0;
    VEC_EACH (instr, block->instrs) {
        if (instr->kind != IR_NEST) {
            bool is_strided = instr->kind == IR_READ && block->owner == t->rows;
            cycles += is_strided ? 0.5 : 0.2 * instr_cycles(instr);
            continue;
        }
        Run run;
        if (find_run(t->algebra, instr, &run)) {
            cycles += wasted_cycles(t, run.folds.term) + pass_overhead(instr);
            continue;
        }
        bool has_lanes = true;
        VEC_EACH (inner, instr->blocks[0]->instrs)
            has_lanes &= inner->kind != IR_NEST || is_within(nest_extent(inner), SHUFFLED_ROW);
        double steps = likely_steps(t, instr), inside = wasted_cycles(t, instr->blocks[0]);
        if (!has_lanes) cycles += steps * inside;
        if (has_lanes && steps <= LONGEST_ROW) cycles += inside + pass_overhead(instr);
    }
    return cycles;
}

// Shuffles serve for longer rows if those are only read, and more so if their elements are narrow.
static int longest_shuffled(const Turning *t) {
    int bytes = dtype_bytes(t->tables.list.items[0].tensor->type.dtype);
    return t->moves > t->tables.list.count ? SHUFFLED_ROW : bytes == 1 ? 15 : 7;
}

static bool lengths_suit(const Turning *t) {
    bool is_shuffled = true;
    VEC_EACH (length, t->lengths) {
        // Rows are seldom short if several open sizes make them, or if they are as many as long.
        if (length->value_count > 1 || length == nest_extent(t->rows)) return false;
        is_shuffled &= is_within(length, longest_shuffled(t));
    }
    return !is_shuffled;
}

// Of those that `merge bands` cuts. Other tiles depend on the threads, which must not decide the
// order of a sum.
static bool is_band(Algebra *a, const Instr *rows) {
    const Instr *bands = rows->parent->owner;
    return bands && bands == outermost_nest(rows) && contraction_within(a->c, bands) &&
           index_is_known(nest_extent(rows)) && instr_work_is_known(rows);
}

static bool walks_along_pixels(const void *data, const Instr *read) {
    const Turning *t = data;
    if (read->kind != IR_READ) return false;
    const Index *stride = index_stride(t->algebra, access_position(t->algebra, read),
                                       nest_axis(t->rows->parent->owner));
    return stride && (index_is(stride, 1) || index_is(stride, 2));
}

// As the channels of a convolution with one filter are: the pixels around them suit lanes better.
static bool is_sum_for_each_pixel(const Turning *t) {
    const Instr *pixels = t->rows->parent->owner;
    return pixels && nest_is(pixels, COMBINE_STACK) && nest_all(t->rows, combine_folds) &&
           nest_steps(pixels) > SHUFFLED_ROW && instr_any(t->rows, walks_along_pixels, t);
}

static bool find_turning(Algebra *a, const Instr *rows, Turning *t) {
    *t = (Turning){.algebra = a, .rows = rows};
    if (rows->kind != IR_NEST || rows->flag || (rows->stays && !is_band(a, rows)) ||
        rows->join_axis || rows->traits & (HAS_WRITES | HAS_EFFECTS) || instr_on_gpu(rows) ||
        !survey_passes(t, rows->blocks[0]) || !tables_find(a, rows, &t->tables) ||
        !survey_moves(t) || !lengths_suit(t) || is_one_long_row(t) || is_sum_for_each_pixel(t))
        return false;
    double wasted = wasted_cycles(t, rows->blocks[0]);
    if (index_is_multiple(a, t->lengths.items[0], LANES)) wasted *= 0.7; // They need no masks.
    t->longest = index_const(a, (int64_t)fmin(wasted / t->move_cycles, LONGEST_ROW));
    return t->longest->constant > SHUFFLED_ROW && !contraction_within(a->c, rows) &&
           !contraction_around(a->c, rows) && !columns_will_be_packed(a, rows);
}

bool rows_could_turn(Algebra *a, const Instr *rows) {
    Turning t;
    if (!find_turning(a, rows, &t)) return false;
    VEC_EACH (length, t.lengths)
        if (!is_within(length, t.longest->constant)) return false;
    return true;
}

bool turn_rows_needs(Algebra *a, const Instr *rows, IndexList *needs) {
    Turning t;
    if (!find_turning(a, rows, &t)) return false;
    VEC_EACH (length, t.lengths) VEC_PUSH(a->c, *needs, index_sub(a, t.longest, length));
    if (!rows->stays) VEC_PUSH(a->c, *needs, index_offset(a, nest_extent(rows), -FEWEST_ROWS));
    return nest_steps(rows) >= FEWEST_ROWS;
}

// Its extent shows how short it is, so that what it keeps has room in each lane.
static void copy_pass(Rewriter *r, const Turning *t, const Instr *old) {
    Builder *b = &r->b;
    const Index *extent = rewrite_index(r, nest_extent(old));
    if (is_length(t, nest_extent(old))) extent = index_min(b->algebra, extent, t->longest);
    Instr *pass = ir_begin_nest(b, extent, nest_axis(old)->name);
    pass->flag = old->flag;
    rewrite_bind_axis(r, old, index_var(b->algebra, nest_axis(pass)));
    rewrite_block(r, old->blocks[0]);
    VEC_EACH (yield, old->blocks[0]->yields)
        rewrite_yield(r, pass, old, yield_at, rewrite_value(r, yield));
    rewrite_bind_all(r, old->results, rewrite_close_nest(r, pass, old));
}

static bool copy_in_lane(Rewriter *r, const Instr *instr) {
    const Turning *t = r->pass;
    if (instr->kind == IR_READ) return tables_read(r, &t->tables, instr);
    if (instr->kind == IR_NEST) copy_pass(r, t, instr);
    return instr->kind == IR_NEST;
}

static ValueList run_in_lanes(Rewriter *r, Turning *t, const Chunks *chunks) {
    Rewriter in_lanes = rewrite_with(r, copy_in_lane, t);
    ValueList partials = chunks_reduce(&in_lanes, chunks, t->rows);
    VEC_EACH (yield, t->rows->blocks[0]->yields) {
        Value **made = &partials.items[yield_at];
        if (yield->type.rank) *made = rows_of_columns(&r->b, *made, rewrite_type(r, yield->type));
    }
    return partials;
}

static double likely_cycles(const Turning *t, const Block *block) {
    double cycles = 0;
    VEC_EACH (instr, block->instrs)
        cycles += instr->kind == IR_NEST
                      ? likely_steps(t, instr) * (1 + likely_cycles(t, instr->blocks[0]))
                      : instr_cycles(instr);
    return cycles;
}

// The scratch stays in the first cache, and long work leaves chunks enough for the threads.
static const Index *rows_in_chunk(Rewriter *r, const Turning *t) {
    enum { ROWS_A_STEP = 2 * LANES, CHUNK_ELEMENTS = 2048, CHUNK_CYCLES = 16384 };
    Algebra *a = t->algebra;
    const Index *one = index_const(a, 1), *longest = one;
    VEC_EACH (length, t->lengths) longest = index_max(a, longest, rewrite_index(r, length));
    const Index *steps = index_div(a, index_const(a, CHUNK_ELEMENTS / ROWS_A_STEP), longest);
    double most = CHUNK_CYCLES / (1 + 2 * likely_cycles(t, t->rows->blocks[0]));
    steps = index_min(a, steps, index_const(a, (int64_t)most));
    return index_scale(a, index_max(a, steps, one), ROWS_A_STEP);
}

static void turn(Rewriter *r, const Instr *rows) {
    Builder *b = &r->b;
    Turning t;
    find_turning(b->algebra, rows, &t);
    Chunks chunks = chunks_begin(b, rewrite_index(r, nest_extent(rows)), rows_in_chunk(r, &t));
    chunks.nest->stays = rows->stays;
    chunks.lies_last = true;
    tables_turn(r, &t.tables, chunks.first, chunks.count);
    chunks_yield(b, &chunks, rows, run_in_lanes(r, &t, &chunks));
    ValueList partials = rewrite_close_nest(r, chunks.nest, rows);
    rewrite_bind_all(r, rows->results, partials);
    if (!nest_all(rows, combine_collects)) chunks_finish(r, rows, partials, &(Grid){0});
}

static bool has_short_rows(const void *algebra, const Instr *rows) {
    return needs_hold((Algebra *)algebra, rows, turn_rows_needs);
}

Function *turn_rows(const Function *f) {
    return rewrite_where(f, has_short_rows, turn, f->algebra);
}

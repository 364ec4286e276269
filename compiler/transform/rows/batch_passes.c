// Each pass over a short row waits for the total of the pass before it, and the row is over before
// the processor has found other work. So each pass takes a batch of rows, which overlap freely.
// What is computed from the totals then has lanes too, and so has a loop that adds in order.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/rows/needs.h"

#include <math.h>

// Shorter rows are better off in a lane each, and longer ones prefetch as they go.
enum { SHORTEST_ROW = 12, LONGEST_ROW = 128, MOST_PASSES = 6, FEWEST_ROWS = 16 };

static bool is_pass(const Instr *instr) {
    if ((instr->kind != IR_NEST && !loop_runs_to_limit(instr)) || instr->indices.count != 1 ||
        nest_scans(instr) || instr->traits & MAY_FAIL ||
        index_inside(nest_extent(instr), instr->parent->owner))
        return false;
    VEC_EACH (inner, instr->blocks[0]->instrs)
        if (!instr_is_light(inner)) return false;
    VEC_EACH (result, instr->results)
        if (result->type.rank > (instr->kind == IR_NEST) || (instr->kind == IR_LOOP && result->low))
            return false;
    return true;
}

// The longest pass, or 0 unless two have totals, or one has and the work is costly: cheap work
// waits for memory anyway. Checks must follow them all, so that the first row to fail is still the
// one that is reported.
static double row_length(Algebra *a, const Instr *rows, IndexList *needs) {
    enum { COSTLY = 15 };
    int passes = 0, with_totals = 0;
    bool has_checks = false;
    double length = 0, cycles = 0;
    VEC_EACH (instr, rows->blocks[0]->instrs) {
        has_checks |= instr->traits & MAY_FAIL;
        if (instr_is_light(instr)) continue;
        if (!is_pass(instr) || has_checks || ++passes > MOST_PASSES) return 0;
        if (instr->kind != IR_NEST) return 0;
        const Index *room = index_sub(a, index_const(a, LONGEST_ROW), nest_extent(instr));
        if (index_is_const(room) && room->constant < 0) return 0;
        if (!index_is_const(room)) VEC_PUSH(a->c, *needs, room);
        with_totals += !nest_all(instr, combine_collects);
        length = fmax(length, nest_steps(instr));
        cycles += block_cycles(instr->blocks[0]);
    }
    return with_totals >= (passes > 1 && cycles >= COSTLY ? 1 : 2) ? length : 0;
}

// Whether a long loop has no lanes, since the nests beside it keep the rows from taking them.
static bool has_serial_pass(const Instr *rows) {
    enum { LONG = 64 };
    int long_loops = 0, long_nests = 0, passes = 0;
    VEC_EACH (instr, rows->blocks[0]->instrs) {
        if (instr->traits & MAY_FAIL) return false;
        if (instr_is_light(instr)) continue;
        if (!is_pass(instr) || ++passes > MOST_PASSES) return false;
        *(instr->kind == IR_LOOP ? &long_loops : &long_nests) += nest_steps(instr) >= LONG;
    }
    return long_loops && long_nests;
}

typedef struct {
    Algebra *algebra;
    const Instr *rows;
} Walk;

// Then the rows are columns in memory, and take the lanes themselves.
static bool goes_down_column(const void *data, const Instr *read) {
    const Walk *w = data;
    if (read->kind != IR_READ || read->parent == w->rows->blocks[0] ||
        read->parent->owner->kind != IR_NEST)
        return false;
    const Index *position = access_position(w->algebra, read);
    const Index *across = index_stride(w->algebra, position, nest_axis(w->rows));
    const Index *down = index_stride(w->algebra, position, nest_axis(read->parent->owner));
    return across && down && index_is(across, 1) && index_estimate(down) >= FEWEST_ROWS;
}

bool batch_passes_needs(Algebra *a, const Instr *rows, IndexList *needs) {
    if (rows->kind != IR_NEST || rows->flag || rows->join_axis ||
        rows->traits & (HAS_WRITES | HAS_EFFECTS))
        return false;
    if (!nest_all(rows, combine_stacks_or_folds)) return false;
    if (row_length(a, rows, needs) < SHORTEST_ROW) {
        needs->count = 0;
        if (!has_serial_pass(rows)) return false;
        // A few rows would leave lanes and threads idle.
        if (!index_is_known(nest_extent(rows)))
            VEC_PUSH(a->c, *needs, index_offset(a, nest_extent(rows), -FEWEST_ROWS));
    }
    return nest_steps(rows) >= FEWEST_ROWS && !instr_any(rows, goes_down_column, &(Walk){a, rows});
}

static bool has_short_passes(const void *algebra, const Instr *rows) {
    return needs_hold((Algebra *)algebra, rows, batch_passes_needs);
}

typedef struct {
    Rewriter *r;
    const Instr *rows;
    Chunks chunks;
    ValueList old, tables; // Values of one row, and the tensors that hold them for the batch.
} Batch;

static Value *table_of(const Batch *batch, const Value *old) {
    VEC_EACH (value, batch->old)
        if (value == old) return batch->tables.items[value_at];
    return NULL;
}

static Value *row_of(Builder *b, Value *table, const Index *row) {
    Grid grid = ir_begin_grid(b, table->type.rank - 1, table->type.sizes + 1);
    const Index *at[] = {row, grid.axes[0]};
    return ir_end_grid(b, &grid, ir_read(b, table, at), COMBINE_STACK);
}

// A nest over the batch's rows, in which all that has a table is read from that.
static Instr *open_rows(const Batch *batch) {
    Rewriter *r = batch->r;
    Builder *b = &r->b;
    Instr *nest = ir_begin_nest(b, batch->chunks.count, NULL);
    nest->flag = nest->stays = true;
    const Index *row = index_var(b->algebra, nest_axis(nest));
    rewrite_forget(r, batch->rows);
    rewrite_bind_axis(r, batch->rows, index_add(b->algebra, batch->chunks.first, row));
    VEC_EACH (old, batch->old) rewrite_bind(r, old, row_of(b, batch->tables.items[old_at], row));
    return nest;
}

static void tabulate(Batch *batch, ValueList values) {
    Builder *b = &batch->r->b;
    if (!values.count) return;
    Instr *nest = open_rows(batch);
    VEC_EACH (value, values)
        ir_yield(b, nest, rewrite_slice(batch->r, batch->rows, value), COMBINE_STACK);
    ValueList tables = ir_end_nest(b, nest);
    VEC_EACH (value, values) {
        VEC_PUSH(b->c, batch->old, value);
        VEC_PUSH(b->c, batch->tables, tables.items[value_at]);
    }
}

// The numbers that the pass needs, that are computed once a row, and that have no table yet.
static ValueList numbers_for(const Batch *batch, const Instr *pass) {
    Compiler *c = batch->r->b.c;
    ValueList numbers = {0}, needed = instr_free_values(c, pass);
    VEC_EACH (value, needed)
        if (value_def(value, IR_OP) && value->block == pass->parent &&
            dtype_is_float(value->type.dtype) && !table_of(batch, value))
            VEC_PUSH(c, numbers, value);
    return numbers;
}

static void copy_checks(const Batch *batch) {
    VEC_EACH (instr, batch->rows->blocks[0]->instrs) {
        if (!(instr->traits & MAY_FAIL)) continue;
        ValueList needed = instr_free_values(batch->r->b.c, instr);
        VEC_EACH (value, needed) rewrite_slice(batch->r, batch->rows, value);
        rewrite_copy(batch->r, instr);
    }
}

static Value *finished_piece(const Batch *batch, int position) {
    const Instr *rows = batch->rows;
    if (rows->combines.items[position] != COMBINE_STACK) return NULL;
    return table_of(batch, rows->blocks[0]->yields.items[position]);
}

// The checks, and the results that no pass has made.
static void finish_batch(const Batch *batch) {
    Builder *b = &batch->r->b;
    const Instr *rows = batch->rows;
    Instr *last = open_rows(batch);
    copy_checks(batch);
    VEC_EACH (yield, rows->blocks[0]->yields)
        if (!finished_piece(batch, yield_at))
            ir_yield(b, last, rewrite_slice(batch->r, rows, yield), rows->combines.items[yield_at]);
    Value **made = ir_end_nest_here(b, last).items;
    VEC_EACH (how, rows->combines) {
        Value *piece = finished_piece(batch, how_at);
        if (!piece) piece = *made++;
        if (how == COMBINE_STACK)
            ir_yield_piece(b, batch->chunks.nest, piece, batch->chunks.rows, batch->chunks.total);
        else
            ir_yield(b, batch->chunks.nest, piece, how);
    }
}

static void batch_rows(Rewriter *r, const Instr *rows) {
    // The processor's own prefetcher keeps ahead only of small batches.
    enum { SHORT_ROW = 32, FEW = 8, MANY = 16 };
    Builder *b = &r->b;
    // Loops need two vectors of rows to keep busy, if the threads can spare them.
    bool takes_many = has_serial_pass(rows)
                          ? nest_steps(rows) >= FEW * MANY
                          : row_length(b->algebra, rows, &(IndexList){0}) <= SHORT_ROW;
    const Index *count = index_const(b->algebra, takes_many ? MANY : FEW);
    Batch batch = {r, rows, .chunks = chunks_begin(b, rewrite_index(r, nest_extent(rows)), count)};
    batch.chunks.nest->stays = rows->stays;
    VEC_EACH (pass, rows->blocks[0]->instrs) {
        if (instr_is_light(pass)) continue;
        tabulate(&batch, numbers_for(&batch, pass));
        tabulate(&batch, pass->results);
    }
    finish_batch(&batch);
    rewrite_bind_all(r, rows->results, rewrite_close_nest(r, batch.chunks.nest, rows));
}

Function *batch_passes(const Function *f) {
    Function *batched = rewrite_cpu_where(f, has_short_passes, batch_rows, f->algebra);
    return batched == f ? batched : inline_producers(batched, INLINE_VIEWS);
}

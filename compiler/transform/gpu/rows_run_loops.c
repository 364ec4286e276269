// A loop on the host launches every nest of every step. Where the rows of a batch keep to
// themselves through it, it becomes one kernel, in which each row runs the whole loop.
#include "transform/passes.h"

#include "ir/devices.h"
#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/recurrent/rows_apart.h"
#include "transform/recurrent/weights.h"

enum {
    MOST_STEP_CYCLES = 1 << 24, // A step of more hides its launches.
    // Each row fetches all the weights at every step. With more than these, for one row and for
    // all, that takes longer than launching products which share them.
    MOST_WEIGHT_BYTES = 1 << 20,
    MOST_FETCHED_BYTES = 48 << 20,
};

static const Index *room_for_weights(Algebra *a, const RowsApart *s, const Index *weights) {
    const Index *share =
        index_div(a, index_const(a, MOST_FETCHED_BYTES), index_max(a, s->rows, index_const(a, 1)));
    return index_sub(a, index_min(a, share, index_const(a, MOST_WEIGHT_BYTES)), weights);
}

// What must be >= 0 for the kernel to be the quicker, or NULL if it never is.
static const Index *find_room(const RowsApart *s) {
    Algebra *a = s->uses->f->algebra;
    const Index *weights = shared_weights_bytes(a, s->loop, s->rows);
    bool has_weights = !index_is(weights, 0);
    if (rows_have_open_sizes(s))
        return has_weights && !rows_outgrow_weights(s) ? room_for_weights(a, s, weights) : NULL;
    double row = block_cycles(s->loop->blocks[0]) / index_estimate(s->rows);
    if (row > 2 * GPU_BLOCK_CYCLES) return NULL;
    return has_weights ? room_for_weights(a, s, weights)
                       : index_sub(a, index_const(a, (int64_t)(MOST_STEP_CYCLES / row)), s->rows);
}

static bool may_pay(const RowsApart *s) {
    const Index *room = find_room(s);
    return room && (!index_is_const(room) || room->constant >= 0);
}

// A row's part of a vector would be a scalar, which cannot be updated.
static bool updates_vector(const Instr *loop) {
    VEC_EACH (instr, loop->blocks[0]->instrs)
        if (instr->kind == IR_UPDATE && instr->results.items[0]->type.rank == 1) return true;
    return false;
}

static bool suits_rows(const void *uses, const Instr *loop) {
    RowsApart s;
    return instr_keeps_to_gpu(loop) && !updates_vector(loop) && rows_apart_find(uses, loop, &s) &&
           may_pay(&s) && gpu_can_run(s.uses->f->algebra, loop);
}

typedef struct {
    RowsApart apart; // First, so that what is given this can find the rest.
    const Index *row;
} Row;

static Value *own_part(Rewriter *r, const RowsApart *apart, const Value *old, int axis) {
    const Row *own = (const Row *)apart;
    Value *whole = rewrite_value(r, old);
    const Index *sizes[MAX_RANK], *at[MAX_RANK];
    int rank = 0;
    for (int i = 0; i < whole->type.rank; i++)
        if (i != axis) sizes[rank++] = whole->type.sizes[i];
    if (value_def(whole, IR_BLANK))
        return ir_blank(&r->b, ir_type(r->b.c, whole->type.dtype, rank, sizes));
    Grid grid = ir_begin_grid(&r->b, rank, sizes);
    for (int i = 0; i < whole->type.rank; i++)
        at[i] = i == axis ? own->row : grid.axes[i - (i > axis)];
    return ir_end_grid(&r->b, &grid, ir_read(&r->b, whole, at), COMBINE_STACK);
}

static bool copy_for_row(Rewriter *r, const Instr *instr) {
    const Row *own = r->pass;
    int axis = instr->operands.count ? row_axis(&own->apart, instr->operands.items[0]) : -1;
    if (instr->kind == IR_NEST && rows_around(&own->apart, instr) == instr) {
        rewrite_bind_axis(r, instr, own->row);
        rewrite_block(r, instr->blocks[0]);
        rewrite_bind_all(r, instr->results, rewrite_values(r, instr->blocks[0]->yields));
    } else if (instr->kind == IR_UPDATE && instr->parent == own->apart.loop->blocks[0]) {
        rows_copy_update(r, &own->apart, own_part, instr);
    } else if (axis >= 0) {
        IndexList at = rewrite_indices(r, instr->indices);
        indices_move(at.items, axis, 0);
        rewrite_access(r, instr, rewrite_value(r, instr->operands.items[0]), at.items + 1);
    } else {
        return false;
    }
    return true;
}

static void run_rows(Rewriter *r, Row own) {
    Builder *b = &r->b;
    const Instr *old = own.apart.loop;
    Instr *rows = ir_begin_nest(b, rewrite_index(r, own.apart.rows), "row");
    rows->runs_whole = rows->flag = true;
    own.row = index_var(b->algebra, nest_axis(rows));
    ValueList lasts = rows_copy_loop(r, &own.apart, own_part, copy_for_row);
    VEC_EACH (result, old->results)
        if (result->type.rank) ir_yield(b, rows, lasts.items[result_at], COMBINE_STACK);
    Value **stacked = ir_end_nest(b, rows).items;
    VEC_EACH (result, old->results) {
        int axis = row_axis(&own.apart, old->blocks[0]->params.items[result_at + 1]);
        // Nothing uses a scalar.
        Value *last = axis < 0 ? rewrite_value(r, old->operands.items[result_at]) : *stacked++;
        rewrite_bind(r, result, axis > 0 ? ir_move_axis(b, last, 0, axis) : last);
    }
}

static void run_loop_in_rows(Rewriter *r, const Instr *loop) {
    Row own = {0};
    rows_apart_find(r->pass, loop, &own.apart);
    const Index *room = rewrite_index(r, find_room(&own.apart));
    Instr *versions = index_is_const(room) ? NULL : ir_begin_if(&r->b, ir_nonnegative(&r->b, room));
    run_rows(r, own);
    if (versions) rewrite_else_copy(r, versions, loop);
}

Function *rows_run_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP) || !function_uses_gpus(f)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_loops_where(f, suits_rows, run_loop_in_rows, &uses);
}

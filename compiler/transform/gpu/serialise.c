// A nest that one kernel cannot run, because it prints or makes tensors of unbounded size, becomes
// a loop on the host. The nests in it are then kernels of their own.
#include "transform/passes.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

// What the loop carries for one result. Each is NULL unless it is needed.
typedef struct {
    Value *tensor, *running, *position;
} Carried;
enum { CARRIED_PARTS = 3 };

static Carried first_values(Rewriter *r, const Instr *old, int position) {
    Builder *b = &r->b;
    Combine how = old->combines.items[position];
    Type type = rewrite_type(r, old->results.items[position]->type);
    DType t = old->blocks[0]->yields.items[position]->type.dtype;
    Carried first = {0};
    if (type.rank) {
        Grid grid = ir_begin_grid(b, type.rank, type.sizes);
        first.tensor = ir_end_grid(b, &grid, ir_int(b, t, 0), COMBINE_STACK);
    }
    bool adds_floats = dtype_is_float(t) && (how == COMBINE_SUM || combine_scans(how));
    if (adds_floats) t = DT_F64;
    if (!combine_collects(how)) first.running = ir_const(b, t, combine_identity(how, t));
    if (combine_locates(how)) first.position = ir_int(b, DT_I64, 0);
    return first;
}

static Value *with_row(Builder *b, Value *tensor, Value *row, int join_axis, const Index *step) {
    Instr *update = ir_begin_update(b, tensor);
    Grid grid = ir_begin_grid(b, row->type.rank, row->type.sizes);
    const Index *at[MAX_RANK];
    at[join_axis] = step;
    for (int axis = 0; axis < grid.rank; axis++) at[axis + (axis >= join_axis)] = grid.axes[axis];
    ir_write(b, update, at, ir_read(b, row, grid.axes), false);
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

// NaN beats everything but an earlier NaN.
static Value *beats(Builder *b, Combine how, Value *x, Value *best) {
    Value *not_better =
        how == COMBINE_ARGMIN ? ir_binary(b, OP_LE, best, x) : ir_binary(b, OP_LE, x, best);
    return ir_binary(b, OP_AND, ir_unary(b, OP_NOT, not_better), ir_binary(b, OP_EQ, best, best));
}

static Carried next_values(Builder *b, const Instr *old, Combine how, Carried now, Value *term,
                           Value *step) {
    if (now.position)
        now.position = ir_select(b, beats(b, how, term, now.running), step, now.position);
    if (now.running) {
        now.running =
            ir_binary(b, combine_op(how), now.running, ir_cast(b, term, now.running->type.dtype));
        term = ir_cast(b, now.running, term->type.dtype);
    }
    if (now.tensor)
        now.tensor = with_row(b, now.tensor, term, old->join_axis, index_var(b->algebra, step));
    return now;
}

static void push_parts(Compiler *c, ValueList *list, Carried parts) {
    Value *all[CARRIED_PARTS] = {parts.tensor, parts.running, parts.position};
    for (int i = 0; i < CARRIED_PARTS; i++)
        if (all[i]) VEC_PUSH(c, *list, all[i]);
}

// Replaces the parts by the values that `*next` points to.
static void take_parts(Carried *parts, Value ***next) {
    Value **all[CARRIED_PARTS] = {&parts->tensor, &parts->running, &parts->position};
    for (int i = 0; i < CARRIED_PARTS; i++)
        if (*all[i]) *all[i] = *(*next)++;
}

static void run_in_turn(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Carried *carried = NEW_ARRAY(b->c, Carried, old->results.count + 1);
    ValueList firsts = {0}, nexts = {0};
    for (int i = 0; i < old->results.count; i++)
        push_parts(b->c, &firsts, carried[i] = first_values(r, old, i));
    Instr *loop = ir_begin_loop(b, rewrite_index(r, nest_extent(old)));
    ir_carry_all(b, loop, firsts);
    rewrite_bind(r, nest_axis(old), nest_axis(loop));
    rewrite_block(r, old->blocks[0]);
    Value **next = loop->blocks[0]->params.items + 1;
    VEC_EACH (how, old->combines) {
        take_parts(&carried[how_at], &next);
        Value *term = rewrite_value(r, old->blocks[0]->yields.items[how_at]);
        push_parts(b->c, &nexts, next_values(b, old, how, carried[how_at], term, nest_axis(loop)));
    }
    next = ir_end_loop(b, loop, ir_bool(b, true), nexts).items;
    VEC_EACH (result, old->results) {
        Carried *last = &carried[result_at];
        take_parts(last, &next);
        rewrite_bind(r, result,
                     last->tensor     ? last->tensor
                     : last->position ? last->position
                                      : ir_cast(b, last->running, result->type.dtype));
    }
}

static bool is_beyond_kernels(const void *algebra, const Instr *instr) {
    return instr->kind == IR_NEST && instr_is_gpu_kernel(instr) &&
           !gpu_can_run((Algebra *)algebra, instr);
}

Function *serialise_for_gpus(const Function *f) {
    for (const Function *before = NULL; before != f;) {
        before = f;
        f = rewrite_where(f, is_beyond_kernels, run_in_turn, f->algebra);
    }
    return (Function *)f;
}

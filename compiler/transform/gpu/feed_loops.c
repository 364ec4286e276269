// Prepares what a loop inside a kernel takes from outside it. A fill that it starts from is made in
// the kernel, which saves a launch. Weights are transposed if each sum would walk down their
// columns, since a team reads a row far better.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/recurrent/weights.h"

// The constant that all of the tensor holds, or NULL.
static const Value *fill_of(const Value *tensor) {
    while (value_def(tensor, IR_NEST) && nest_is(tensor->def, COMBINE_STACK) &&
           !tensor->def->traits)
        tensor = tensor->def->blocks[0]->yields.items[0];
    return value_def(tensor, IR_CONST) ? tensor : NULL;
}

static bool is_outer_fill(const Instr *user, const Value *tensor) {
    return tensor->type.rank && !instr_contains(outermost_nest(user), tensor->block) &&
           fill_of(tensor);
}

static bool starts_from_fill(const Instr *instr) {
    if (instr->kind != IR_LOOP && instr->kind != IR_UPDATE) return false;
    if (!outermost_nest(instr) || !instr_on_gpu(instr)) return false;
    VEC_EACH (first, instr->operands)
        if (is_outer_fill(instr, first)) return true;
    return false;
}

static void fill_here(Rewriter *r, const Instr *user) {
    Builder *b = &r->b;
    ValueList outer = rewrite_values(r, user->operands);
    VEC_EACH (first, user->operands) {
        if (!is_outer_fill(user, first)) continue;
        Grid grid = ir_begin_grid(b, first->type.rank, rewrite_type(r, first->type).sizes);
        for (int axis = 0; axis < grid.rank; axis++) grid.nests[axis]->stays = true;
        Value *element = ir_const(b, first->type.dtype, fill_of(first)->def->constant);
        rewrite_bind(r, first, maps_close(b, &grid, VALUES(b->c, element)).items[0]);
    }
    rewrite_copy(r, user);
    rewrite_bind_all(r, user->operands, outer);
}

// The outermost loop around it that runs inside one kernel.
static const Instr *kernel_loop_around(const Instr *instr) {
    const Instr *loop = NULL;
    for (; instr; instr = instr->parent->owner)
        if (instr->kind == IR_LOOP && (instr->flag || outermost_nest(instr))) loop = instr;
    return loop;
}

static bool walks_down_weights(Compiler *c, const Instr *read) {
    enum { FEWEST_TERMS = 32 };
    if (read->kind != IR_READ || read->indices.count != 2 || !instr_on_gpu(read)) return false;
    const Instr *loop = kernel_loop_around(read), *sum = read->parent->owner;
    if (!loop || loop_is_short(loop) || !reads_weights(loop, read) || sum->kind != IR_NEST)
        return false;
    const Instr *columns = sum->parent->owner;
    return !read->operands.items[0]->block->owner && nest_all(sum, combine_folds) &&
           nest_steps(sum) >= FEWEST_TERMS &&
           index_as_var(read->indices.items[0]) == nest_axis(sum) && columns->kind == IR_NEST &&
           index_mentions(read->indices.items[1], nest_axis(columns)) &&
           !contraction_around(c, sum);
}

static void read_transposed(Rewriter *r, const Instr *read) {
    IndexList at = rewrite_indices(r, read->indices);
    indices_move(at.items, 0, 1);
    Value *turned = ir_move_axis(&r->b, rewrite_value(r, read->operands.items[0]), 0, 1);
    rewrite_bind(r, read->results.items[0], ir_read(&r->b, turned, at.items));
}

static bool needs_feeding(const void *compiler, const Instr *instr) {
    return starts_from_fill(instr) || walks_down_weights((Compiler *)compiler, instr);
}

static void feed(Rewriter *r, const Instr *instr) {
    (instr->kind == IR_READ ? read_transposed : fill_here)(r, instr);
}

Function *feed_gpu_loops(const Function *f) {
    if (!function_uses_gpus(f)) return (Function *)f;
    Function *fed = rewrite_where(f, needs_feeding, feed, f->algebra->c);
    return fed == f ? fed : share_nests(fed);
}

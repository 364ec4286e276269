// Many additions to a small tensor may collide, and so would run on one thread. Here each chunk of
// them goes to a copy of its own, and the copies are summed. The chunks depend on the shape alone.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"

enum {
    MOST_COPIES = 16,
    WRITES_PER_ELEMENT = 8, // Of each copy, to pay for clearing and summing it.
    FEWEST_WRITES = 1 << 14,
};

static bool does_more_than_add(const void *target, const Instr *instr) {
    return instr->kind == IR_WRITE && (instr->operands.items[0] != target || !instr->flag);
}

// About how many elements one step writes. Of the rows of a triangle, it takes the middle one.
static const Index *writes_in_step(Algebra *a, const Instr *root, const Instr *nest) {
    const Instr *inner = block_only_nest(nest->blocks[0]);
    if (!inner || !(inner->traits & HAS_WRITES)) return index_const(a, 1);
    const Index *middle = index_div(a, nest_extent(nest), index_const(a, 2));
    const Index *steps = index_substitute(a, nest_extent(inner), nest_axis(nest), middle);
    if (index_inside(steps, root)) return index_const(a, 1);
    return index_mul(a, steps, writes_in_step(a, root, inner));
}

// An even number, which is 0 if copies would not pay.
static const Index *copy_count(Algebra *a, const Instr *update, const Instr *nest) {
    Type type = update->results.items[0]->type;
    const Index *writes = index_mul(a, nest_extent(nest), writes_in_step(a, update, nest));
    const Index *least =
        index_scale(a, index_product(a, type.sizes, type.rank), WRITES_PER_ELEMENT);
    least = index_max(a, least, index_const(a, FEWEST_WRITES));
    const Index *pairs = index_div(a, writes, index_scale(a, least, 2));
    // Each pair after the first needs twice the writes, so that the copies stay small beside the
    // data.
    pairs = index_div(a, index_offset(a, pairs, 1), index_const(a, 2));
    return index_scale(a, index_min(a, pairs, index_const(a, MOST_COPIES / 2)), 2);
}

static bool is_crowded(const void *algebra, const Instr *update) {
    Algebra *a = (Algebra *)algebra;
    if (update->kind != IR_UPDATE || !host_runs_block(update->parent)) return false;
    const Block *body = update->blocks[0];
    const Instr *nest = body->instrs.count == 1 ? block_only_nest(body) : NULL;
    const Value *target = body->params.items[0];
    DType t = target->type.dtype;
    if (!nest || nest->results.count || nest->traits & HAS_EFFECTS ||
        value_on_gpu(update->results.items[0]))
        return false;
    // A half float is rounded after each addition.
    if (t == DT_BOOL || dtype_is_half(t) || target->type.rank == MAX_RANK ||
        instr_any(nest, does_more_than_add, target))
        return false;
    return !nest_writes_apart(a, nest) && !index_is(copy_count(a, update, nest), 0);
}

bool scatter_will_be_shared(Algebra *a, const Instr *nest) {
    const Instr *update = nest->parent->owner;
    return update && is_crowded(a, update) && index_is_const(copy_count(a, update, nest));
}

static Value *add_in_copies(Rewriter *r, const Instr *old, const Instr *nest, const Index *count) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *base = rewrite_value(r, old->operands.items[0]);
    Type type = base->type;
    const Index *steps = rewrite_index(r, nest_extent(nest)), *one = index_const(a, 1);
    const Index *rows =
        index_div(a, index_offset(a, index_add(a, steps, count), -1), index_max(a, count, one));
    Chunks chunks = chunks_begin(b, steps, index_max(a, rows, one));
    // -0 is the number that changes no sum.
    Grid grid = ir_begin_grid(b, type.rank, type.sizes);
    Value *nothing = ir_end_grid(b, &grid, ir_float(b, type.dtype, -0.0), COMBINE_STACK);
    Instr *update = ir_begin_update(b, nothing);
    rewrite_bind(r, old->blocks[0]->params.items[0], update->blocks[0]->params.items[0]);
    chunks_reduce(r, &chunks, nest);
    ir_yield(b, chunks.nest, ir_end_update(b, update), COMBINE_STACK);
    Value *copies = ir_end_nest(b, chunks.nest).items[0];

    grid = ir_begin_grid(b, type.rank, type.sizes);
    Instr *loop = ir_begin_loop(b, copies->type.sizes[0]);
    Value *sum = ir_carry(b, loop, ir_read(b, base, grid.axes), ir_scalar_type(type.dtype));
    const Index *at[MAX_RANK + 1] = {index_var(a, nest_axis(loop))};
    for (int axis = 0; axis < type.rank; axis++) at[axis + 1] = grid.axes[axis];
    sum = ir_binary(b, OP_ADD, sum, ir_read(b, copies, at));
    sum = ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, sum)).items[0];
    return ir_end_grid(b, &grid, sum, COMBINE_STACK);
}

static void share(Rewriter *r, const Instr *update) {
    Builder *b = &r->b;
    const Instr *nest = update->blocks[0]->instrs.items[0];
    const Index *count = rewrite_index(r, copy_count(b->algebra, update, nest));
    Value *result = update->results.items[0];
    if (index_is_const(count)) {
        rewrite_bind(r, result, add_in_copies(r, update, nest, count));
        return;
    }
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, index_offset(b->algebra, count, -1)));
    ValueList shared = VALUES(b->c, add_in_copies(r, update, nest, count));
    b->block = branch->blocks[1];
    rewrite_copy(r, update);
    rewrite_bind(r, result,
                 ir_end_if(b, branch, shared, VALUES(b->c, rewrite_value(r, result))).items[0]);
}

Function *share_scatters(const Function *f) {
    return rewrite_where(f, is_crowded, share, f->algebra);
}

// Builds the instructions that hold blocks. Each joins its parent only when it ends, so whatever
// leaves it on the way lands before it.
#include "ir/build_internal.h"

#include "ir/nest.h"

Block *build_block(Builder *b, Instr *owner, int position) {
    Block *block = NEW(b->c, Block);
    *block = (Block){.owner = owner, .parent = b->block, .depth = b->block->depth + 1};
    // With no spare capacity, the first push copies the parent's facts.
    block->facts = b->block->facts;
    block->facts.capacity = block->facts.count;
    owner->blocks[position] = block;
    owner->parent = b->block;
    return block;
}

Value *build_param(Builder *b, Block *block, Type type) {
    Value *param = build_value(b, type, block);
    VEC_PUSH(b->c, block->params, param);
    return param;
}

static void add_fact(Builder *b, Block *block, const Index *fact) {
    if (!index_is_const(fact)) VEC_PUSH(b->c, block->facts, fact);
}

static void leave(Builder *b, Instr *instr) {
    b->block = instr->blocks[0]->parent;
    for (int i = 0; i < COUNT_OF(instr->blocks) && instr->blocks[i]; i++)
        instr->traits |= instr->blocks[i]->traits;
}

static Instr *begin_counting(Builder *b, InstrKind kind, const Index *extent, const char *name) {
    Instr *instr = build_instr(b, kind);
    b->block = build_block(b, instr, 0);
    Value *axis = build_param(b, b->block, ir_scalar_type(DT_I64));
    axis->name = name;
    axis->low = index_const(b->algebra, 0);
    if (!extent) return instr;
    VEC_PUSH(b->c, instr->indices, extent);
    axis->high = index_offset(b->algebra, extent, -1);
    add_fact(b, b->block, axis->high);
    return instr;
}

Instr *ir_begin_nest(Builder *b, const Index *extent, const char *axis_name) {
    return begin_counting(b, IR_NEST, extent, axis_name);
}

static Type combined_type(Builder *b, const Instr *nest, Type step, Combine how) {
    if (combine_locates(how)) return ir_scalar_type(DT_I64);
    if (combine_reduces(how)) return step;
    if (step.rank == MAX_RANK) diag_fail(b->c, b->at, "a tensor has at most %d axes", MAX_RANK);
    const Index *sizes[MAX_RANK];
    int joined = nest_join_axis(nest, step.rank + 1);
    sizes[joined] = nest_extent(nest);
    for (int axis = 0; axis < step.rank; axis++) sizes[axis + (axis >= joined)] = step.sizes[axis];
    return ir_type(b->c, step.dtype, step.rank + 1, sizes);
}

static Value *add_yield(Builder *b, Instr *nest, Value *value, Combine how, Type type) {
    VEC_PUSH(b->c, nest->blocks[0]->yields, value);
    VEC_PUSH(b->c, nest->combines, how);
    return build_result(b, nest, type);
}

// A row that was made outside the nest is read into it, which keeps maps whole for fusion.
static Value *own_row(Builder *b, const Instr *nest, Value *row) {
    if (!row->type.rank || row->block == nest->blocks[0]) return row;
    Grid grid = ir_begin_grid(b, row->type.rank, row->type.sizes);
    Value *element = ir_read(b, row, grid.axes);
    for (int axis = grid.rank - 1; axis >= 0; axis--) {
        ir_yield(b, grid.nests[axis], element, COMBINE_STACK);
        element = ir_end_nest_here(b, grid.nests[axis]).items[0];
    }
    return element;
}

// A count of true conditions may become a size, for which a GPU must set memory aside beforehand.
static void bound_count(Builder *b, const Instr *nest, const Value *term, Value *sum) {
    const Instr *cast = value_def(term, IR_CAST);
    const Index *most = value_def(term, IR_NEST) ? term->high : NULL;
    if (cast && cast->operands.items[0]->type.dtype == DT_BOOL) most = index_const(b->algebra, 1);
    if (!most || index_inside(most, nest)) return;
    sum->low = index_const(b->algebra, 0);
    sum->high = index_mul(b->algebra, most, nest_extent(nest));
}

void ir_yield(Builder *b, Instr *nest, Value *value, Combine how) {
    value = own_row(b, nest, value);
    Value *result = add_yield(b, nest, value, how, combined_type(b, nest, value->type, how));
    if (how == COMBINE_SUM && value->type.dtype == DT_I64) bound_count(b, nest, value, result);
}

void ir_yield_piece(Builder *b, Instr *nest, Value *piece, const Index *rows, const Index *total) {
    const Index *sizes[MAX_RANK];
    for (int axis = 0; axis < piece->type.rank; axis++)
        sizes[axis] = axis == nest->join_axis ? total : piece->type.sizes[axis];
    if (nest->indices.count == 1) VEC_PUSH(b->c, nest->indices, rows);
    add_yield(b, nest, piece, COMBINE_CONCAT,
              ir_type(b->c, piece->type.dtype, piece->type.rank, sizes));
}

// Equal yields share one result, which is how equal nests become one when they merge.
static ValueList share_results(Builder *b, Instr *nest) {
    ValueList *yields = &nest->blocks[0]->yields, given = {0};
    int kept = 0;
    for (int i = 0; i < yields->count; i++) {
        int same = 0;
        while (same < kept && (yields->items[same] != yields->items[i] ||
                               nest->combines.items[same] != nest->combines.items[i]))
            same++;
        if (same == kept) {
            yields->items[kept] = yields->items[i];
            nest->combines.items[kept] = nest->combines.items[i];
            nest->results.items[kept++] = nest->results.items[i];
        }
        VEC_PUSH(b->c, given, nest->results.items[same]);
    }
    yields->count = nest->combines.count = nest->results.count = kept;
    return given;
}

static ValueList end_nest(Builder *b, Instr *nest, void (*place)(Builder *, Instr *)) {
    ValueList results = share_results(b, nest);
    leave(b, nest);
    VEC_EACH (result, nest->results) result->block = b->block;
    if (!index_nonnegative(b->algebra, nest_extent(nest))) nest->traits |= MAY_MISBEHAVE;
    if (results.count || nest->traits & (MAY_FAIL | HAS_WRITES | HAS_EFFECTS)) place(b, nest);
    return results;
}

ValueList ir_end_nest(Builder *b, Instr *nest) { return end_nest(b, nest, build_place); }
ValueList ir_end_nest_here(Builder *b, Instr *nest) { return end_nest(b, nest, build_place_here); }

const Index *ir_grid_add(Grid *grid, Algebra *a, Instr *nest) {
    grid->nests[grid->rank] = nest;
    return grid->axes[grid->rank++] = index_var(a, nest_axis(nest));
}

Grid ir_begin_grid(Builder *b, int rank, const Index *const *extents) {
    Grid grid = {0};
    for (int axis = 0; axis < rank; axis++)
        ir_grid_add(&grid, b->algebra, ir_begin_nest(b, extents[axis], NULL));
    return grid;
}

Value *ir_end_grid(Builder *b, Grid *grid, Value *element, Combine how) {
    for (int axis = grid->rank - 1; axis >= 0; axis--) {
        if (element) ir_yield(b, grid->nests[axis], element, how);
        bool is_row = axis > 0 && element && how == COMBINE_STACK;
        ValueList results = end_nest(b, grid->nests[axis], is_row ? build_place_here : build_place);
        if (element) element = results.items[0];
    }
    return element;
}

Instr *ir_begin_update(Builder *b, Value *base) {
    Instr *update = build_instr(b, IR_UPDATE);
    VEC_PUSH(b->c, update->operands, base);
    b->block = build_block(b, update, 0);
    update->placement = build_param(b, b->block, base->type)->placement = base->placement;
    return update;
}

Instr *ir_write(Builder *b, Instr *update, const Index *const *subscripts, Value *value, bool add) {
    Value *target = update->blocks[0]->params.items[0];
    Instr *write = build_instr(b, IR_WRITE);
    write->operands = VALUES(b->c, target, value);
    for (int axis = 0; axis < target->type.rank; axis++)
        VEC_PUSH(b->c, write->indices, subscripts[axis]);
    write->flag = add;
    write->traits = HAS_WRITES | MAY_MISBEHAVE;
    build_place(b, write);
    return write;
}

void ir_prefetch(Builder *b, Value *tensor, const Index *const *subscripts) {
    Instr *prefetch = build_instr(b, IR_PREFETCH);
    prefetch->operands = VALUES(b->c, tensor);
    for (int axis = 0; axis < tensor->type.rank; axis++)
        VEC_PUSH(b->c, prefetch->indices, subscripts[axis]);
    prefetch->traits = HAS_WRITES;
    build_place_here(b, prefetch);
}

Value *ir_end_update(Builder *b, Instr *update) {
    leave(b, update);
    Value *base = update->operands.items[0];
    if (!update->blocks[0]->instrs.count) return base;
    update->traits &= ~HAS_WRITES;
    Value *result = build_result(b, update, base->type);
    build_place(b, update);
    return result;
}

// Records what follows from the condition being `truth`.
static void learn(Builder *b, Block *block, const Value *condition, bool truth) {
    const Instr *def = condition->def;
    if (value_def(condition, IR_NONNEG)) {
        const Index *x = def->indices.items[0];
        add_fact(b, block,
                 truth ? x : index_offset(b->algebra, index_scale(b->algebra, x, -1), -1));
    } else if (value_op(condition, OP_NOT)) {
        learn(b, block, def->operands.items[0], !truth);
    } else if (value_op(condition, truth ? OP_AND : OP_OR) && block->facts.count < 64) {
        VEC_EACH (part, def->operands) learn(b, block, part, truth);
    }
}

Instr *ir_begin_if(Builder *b, Value *condition) {
    Instr *branch = build_instr(b, IR_IF);
    VEC_PUSH(b->c, branch->operands, condition);
    for (int side = 0; side < 2; side++) learn(b, build_block(b, branch, side), condition, !side);
    b->block = branch->blocks[0];
    return branch;
}

static Value *add_branch_result(Builder *b, Instr *branch, Value *then_value, Value *else_value,
                                Type type) {
    ValueList *thens = &branch->blocks[0]->yields, *elses = &branch->blocks[1]->yields;
    for (int i = 0; i < thens->count; i++)
        if (thens->items[i] == then_value && elses->items[i] == else_value)
            return branch->results.items[i];
    VEC_PUSH(b->c, *thens, then_value);
    VEC_PUSH(b->c, *elses, else_value);
    Value *result = build_result(b, branch, type);
    result->placement = then_value->placement;
    return result;
}

static const Index *joined_size(Builder *b, Instr *branch, const Index *x, const Index *y) {
    if (x == y) return x;
    Block *outside = b->block;
    b->block = branch->blocks[0];
    Value *then_size = ir_index(b, x);
    b->block = branch->blocks[1];
    Value *else_size = ir_index(b, y);
    b->block = outside;
    Value *size = add_branch_result(b, branch, then_size, else_size, ir_scalar_type(DT_I64));
    size->low = index_const(b->algebra, 0);
    return index_var(b->algebra, size);
}

static Value *join(Builder *b, Instr *branch, Value *x, Value *y) {
    if (x == y) return x;
    bool computed_outside = x->block != branch->blocks[0] && y->block != branch->blocks[1];
    DType t = x->type.dtype;
    // An i64 may be the size of a later result, and must then be a result too.
    bool may_be_size = t == DT_I64 && branch->flag;
    if (!x->type.rank && computed_outside && t != DT_STR && !may_be_size)
        return ir_select(b, branch->operands.items[0], x, y);
    const Index *sizes[MAX_RANK];
    for (int axis = 0; axis < x->type.rank; axis++)
        sizes[axis] = joined_size(b, branch, x->type.sizes[axis], y->type.sizes[axis]);
    return add_branch_result(b, branch, x, y, ir_type(b->c, t, x->type.rank, sizes));
}

ValueList ir_end_if(Builder *b, Instr *branch, ValueList then_yields, ValueList else_yields) {
    leave(b, branch);
    ValueList joined = {0};
    VEC_EACH (x, then_yields) branch->flag |= x->type.rank > 0;
    for (int i = 0; i < then_yields.count; i++)
        VEC_PUSH(b->c, joined, join(b, branch, then_yields.items[i], else_yields.items[i]));
    branch->flag = false;
    if (branch->results.count || branch->traits & (MAY_FAIL | HAS_WRITES | HAS_EFFECTS))
        build_place(b, branch);
    return joined;
}

Instr *ir_begin_loop(Builder *b, const Index *limit) {
    Instr *loop = begin_counting(b, IR_LOOP, limit, NULL);
    if (!limit) loop->traits = MAY_MISBEHAVE;
    return loop;
}

Value *ir_carry(Builder *b, Instr *loop, Value *first, Type type) {
    for (int axis = 0; axis < type.rank; axis++) {
        Value *size = index_as_var(type.sizes[axis]);
        if (size && size->block == loop->blocks[0]) size->low = index_const(b->algebra, 0);
    }
    VEC_PUSH(b->c, loop->operands, first);
    Value *param = build_param(b, loop->blocks[0], type);
    param->placement = first->placement;
    return param;
}

typedef struct {
    Algebra *algebra;
    const Instr *loop;
} LoopExit;

static const Index *size_after_loop(void *data, Value *size) {
    const LoopExit *after = data;
    for (int i = 0; i < after->loop->results.count; i++)
        if (after->loop->blocks[0]->params.items[i + 1] == size)
            return index_var(after->algebra, after->loop->results.items[i]);
    return NULL;
}

ValueList ir_carry_all(Builder *b, Instr *loop, ValueList firsts) {
    ValueList carried = {0};
    VEC_EACH (first, firsts) VEC_PUSH(b->c, carried, ir_carry(b, loop, first, first->type));
    return carried;
}

ValueList ir_end_loop(Builder *b, Instr *loop, Value *again, ValueList next) {
    Block *body = loop->blocks[0];
    leave(b, loop);
    VEC_PUSH(b->c, body->yields, again);
    for (int i = 0; i < next.count; i++) {
        const Value *param = body->params.items[i + 1];
        const Index *sizes[MAX_RANK];
        for (int axis = 0; axis < param->type.rank; axis++)
            sizes[axis] = index_rewrite(b->algebra, param->type.sizes[axis], size_after_loop,
                                        &(LoopExit){b->algebra, loop});
        Value *result =
            build_result(b, loop, ir_type(b->c, param->type.dtype, param->type.rank, sizes));
        result->low = param->low;
        result->placement = param->placement;
        VEC_PUSH(b->c, body->yields, next.items[i]);
    }
    build_place(b, loop);
    return ir_values(b->c, loop->results.items, loop->results.count);
}

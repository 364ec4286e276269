#include "transform/loops/scalars.h"

#include "ir/nest.h"

enum { MOST_ELEMENTS = 64, MOST_VISITS = 6000 };

// The elements of an old tensor, in row-major order.
typedef struct {
    ValueList elements;
    Type type;
    const Block *writer; // For an update's target, the new block in which its writes are certain.
} Parts;

typedef struct {
    const Instr *root;
    Map parts;
    int visits, most_loop_code;
    bool has_failed;
} Attempt;

static void fail(Rewriter *r) { ((Attempt *)r->pass)->has_failed = true; }
static bool has_failed(const Rewriter *r) { return ((const Attempt *)r->pass)->has_failed; }

int64_t small_element_count(Type type) {
    int64_t count = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        const Index *size = type.sizes[axis];
        if (!index_is_const(size) || size->constant > MOST_ELEMENTS) return -1;
        count *= size->constant > 0 ? size->constant : 0;
        if (count > MOST_ELEMENTS) return -1;
    }
    return count;
}

static const Instr *root_of(const Rewriter *r) { return ((const Attempt *)r->pass)->root; }

// A loop may carry large tensors beside the small ones. Each counts as one element.
static bool stays_whole(const Rewriter *r, const Value *old) {
    return root_of(r)->kind == IR_LOOP && small_element_count(old->type) < 0;
}

static bool is_local(const Rewriter *r, const Value *old) {
    return old->type.rank && instr_contains(root_of(r), old->block) && !value_def(old, IR_TABLE) &&
           !stays_whole(r, old);
}

// A scalar is its own only element.
static ValueList elements_of(Rewriter *r, const Value *old) {
    Builder *b = &r->b;
    ValueList elements = {0};
    if (has_failed(r)) return elements;
    if (is_local(r, old)) return ((Parts *)map_get(&((Attempt *)r->pass)->parts, old))->elements;
    Value *tensor = rewrite_value(r, old);
    if (stays_whole(r, old)) return VALUES(b->c, tensor);
    int64_t count = small_element_count(tensor->type);
    if (count < 0) fail(r);
    for (int64_t position = 0; position < count; position++) {
        const Index *at[MAX_RANK];
        index_unflatten(b->algebra, index_const(b->algebra, position), tensor->type.sizes,
                        tensor->type.rank, at);
        VEC_PUSH(b->c, elements, ir_read(b, tensor, at));
    }
    return elements;
}

static void append(Rewriter *r, ValueList *list, const Value *old) {
    ValueList elements = elements_of(r, old);
    VEC_EACH (element, elements) VEC_PUSH(r->b.c, *list, element);
}

static ValueList elements_of_all(Rewriter *r, ValueList old) {
    ValueList all = {0};
    VEC_EACH (value, old) append(r, &all, value);
    return all;
}

// A size that is carried, or that a branch chooses, cannot be a constant.
static void fail_at_sizes(Rewriter *r, ValueList old) {
    VEC_EACH (value, old)
        if (value->low) fail(r);
}

// Shares the elements out among the old values.
static void bind_elements(Rewriter *r, ValueList old, ValueList elements) {
    fail_at_sizes(r, old);
    Value **next = elements.items;
    VEC_EACH (value, old) {
        if (has_failed(r)) return;
        if (stays_whole(r, value)) {
            rewrite_bind(r, value, *next++);
            elements.count--;
            continue;
        }
        Parts parts = {.type = rewrite_type(r, value->type)};
        int count = (int)small_element_count(parts.type);
        if (count < 0 || count > elements.count) {
            fail(r);
            return;
        }
        parts.elements = ir_values(r->b.c, next, count);
        if (!value->type.rank) rewrite_bind(r, value, *next);
        map_put(r->b.c, &((Attempt *)r->pass)->parts, value,
                compiler_copy(r->b.c, &parts, sizeof parts));
        if (count) next += count;
        elements.count -= count;
    }
}

static ValueList one(Value *const *value) { return (ValueList){(Value **)value, 1, 1}; }
// NULL if the subscripts are out of range, in which case a check has failed before.
static Value **find_element(Rewriter *r, const Instr *access) {
    const Parts *parts = map_get(&((Attempt *)r->pass)->parts, access->operands.items[0]);
    int64_t position = 0;
    VEC_EACH (old, access->indices) {
        const Index *x = rewrite_index(r, old);
        int64_t size = parts->type.sizes[old_at]->constant;
        if (!index_is_const(x)) fail(r);
        if (has_failed(r) || x->constant < 0 || x->constant >= size) return NULL;
        position = position * size + x->constant;
    }
    if (access->kind == IR_WRITE && parts->writer != r->b.block) fail(r);
    return parts->elements.items + position;
}

static void read_element(Rewriter *r, const Instr *read) {
    Value **element = find_element(r, read), *result = read->results.items[0];
    rewrite_bind(r, result, element ? *element : ir_int(&r->b, result->type.dtype, 0));
}

static void write_element(Rewriter *r, const Instr *write) {
    Value **element = find_element(r, write), *value = rewrite_value(r, write->operands.items[1]);
    if (write->flag && (dtype_is_half(value->type.dtype) || value->type.dtype == DT_BOOL)) fail(r);
    if (element && !has_failed(r))
        *element = write->flag ? ir_binary(&r->b, OP_ADD, *element, value) : value;
}

static void copy_update(Rewriter *r, const Instr *update) {
    const Block *body = update->blocks[0];
    bind_elements(r, body->params, elements_of(r, update->operands.items[0]));
    if (has_failed(r)) return;
    ((Parts *)map_get(&((Attempt *)r->pass)->parts, body->params.items[0]))->writer = r->b.block;
    rewrite_block(r, body);
    bind_elements(r, update->results, elements_of(r, body->params.items[0]));
}

static Value *folded(Builder *b, ValueList terms, Combine how, DType t) {
    if (!terms.count) return ir_const(b, t, combine_identity(how, t));
    return ir_fold(b, how, terms);
}

static void write_out_nest(Rewriter *r, const Instr *nest, int64_t steps) {
    const Block *body = nest->blocks[0];
    ValueList *made = NEW_ARRAY(r->b.c, ValueList, nest->results.count + 1);
    for (int64_t step = 0; step < steps; step++) {
        rewrite_bind_axis(r, nest, index_const(r->b.algebra, step));
        rewrite_block(r, body);
        VEC_EACH (yield, body->yields) append(r, &made[yield_at], yield);
    }
    VEC_EACH (result, nest->results) {
        Combine how = nest->combines.items[result_at];
        if (stays_whole(r, result)) fail(r);
        if (has_failed(r)) return;
        if (how == COMBINE_STACK)
            bind_elements(r, one(&result), made[result_at]);
        else
            rewrite_bind(r, result, folded(&r->b, made[result_at], how, result->type.dtype));
    }
}

static void write_out_loop(Rewriter *r, const Instr *loop, int64_t steps) {
    const Block *body = loop->blocks[0];
    ValueList state = elements_of_all(r, loop->operands);
    for (int64_t step = 0; step < steps; step++) {
        rewrite_bind_axis(r, loop, index_const(r->b.algebra, step));
        bind_elements(r, values_after_first(body->params), state);
        rewrite_block(r, body);
        state = elements_of_all(r, values_after_first(body->yields));
    }
    bind_elements(r, loop->results, state);
}

static bool is_larger(const Block *block, int most_code) {
    int size = 0;
    VEC_EACH (instr, block->instrs) size += instr_code_size(instr);
    return size > most_code;
}

static void copy_loop(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    const Block *body = old->blocks[0];
    ValueList firsts = elements_of_all(r, old->operands);
    Instr *loop = ir_begin_loop(b, old->indices.count ? rewrite_index(r, nest_extent(old)) : NULL);
    rewrite_bind(r, nest_axis(old), nest_axis(loop));
    ir_carry_all(b, loop, firsts);
    bind_elements(r, values_after_first(body->params), values_after_first(loop->blocks[0]->params));
    rewrite_block(r, body);
    ValueList next = elements_of_all(r, body->yields);
    if (old == root_of(r) && is_larger(b->block, ((Attempt *)r->pass)->most_loop_code)) fail(r);
    if (!has_failed(r))
        bind_elements(r, old->results,
                      ir_end_loop(b, loop, next.items[0], values_after_first(next)));
}

static ValueList copy_side(Rewriter *r, const Block *side) {
    rewrite_block(r, side);
    return elements_of_all(r, side->yields);
}

static void copy_branch(Rewriter *r, const Instr *old) {
    Value *condition = rewrite_value(r, old->operands.items[0]);
    Scalar known;
    if (value_constant(condition, &known)) {
        bind_elements(r, old->results, copy_side(r, old->blocks[!known.i]));
        return;
    }
    Instr *branch = ir_begin_if(&r->b, condition);
    ValueList first = copy_side(r, old->blocks[0]);
    r->b.block = branch->blocks[1];
    ValueList second = copy_side(r, old->blocks[1]);
    fail_at_sizes(r, old->results);
    if (first.count != second.count) fail(r);
    if (!has_failed(r)) bind_elements(r, old->results, ir_end_if(&r->b, branch, first, second));
}

// One that gives scalars may stay a nest, as long as it reads none of the small tensors.
static void copy_reduction(Rewriter *r, const Instr *old) {
    if (!nest_all(old, combine_reduces)) {
        fail(r);
        return;
    }
    Instr *nest = rewrite_open_nest(r, old);
    ValueList terms = copy_side(r, old->blocks[0]);
    if (has_failed(r)) return;
    VEC_EACH (term, terms) rewrite_yield(r, nest, old, term_at, term);
    rewrite_bind_all(r, old->results, rewrite_close_nest(r, nest, old));
}

static const Instr *outermost_loop(const Instr *loop) {
    for (const Block *block = loop->parent; block->owner; block = block->parent)
        if (block->owner->kind == IR_LOOP) loop = block->owner;
    return loop;
}

static bool needs_step_number(const void *loop, const Instr *instr) {
    const Instr *outer = outermost_nest(loop);
    if (!outer) outer = outermost_loop(loop);
    if (instr == loop || instr->kind == IR_INDEX || instr->kind == IR_NONNEG ||
        (instr->kind == IR_READ && !instr_contains(outer, instr->operands.items[0]->block)))
        return false;
    VEC_EACH (index, instr->indices)
        if (index_mentions(index, nest_axis(loop))) return true;
    return false;
}

static void copy_repeated(Rewriter *r, const Instr *old) {
    const Index *steps = old->indices.count ? rewrite_index(r, nest_extent(old)) : NULL;
    bool is_short = steps && index_is_const(steps) && steps->constant <= MOST_STEPS_AS_SCALARS;
    if (old->kind == IR_NEST && is_short && !old->join_axis &&
        nest_all(old, combine_stacks_or_folds))
        write_out_nest(r, old, steps->constant);
    else if (old->kind == IR_NEST)
        copy_reduction(r, old);
    else if (is_short && loop_runs_to_limit(old) && instr_any(old, needs_step_number, old))
        write_out_loop(r, old, steps->constant);
    else
        copy_loop(r, old);
}

static bool touches_local(const Rewriter *r, const Instr *instr) {
    VEC_EACH (operand, instr->operands)
        if (is_local(r, operand)) return true;
    VEC_EACH (result, instr->results)
        if (is_local(r, result)) return true;
    return false;
}

static bool copy_as_scalars(Rewriter *r, const Instr *instr) {
    if (((Attempt *)r->pass)->visits++ > MOST_VISITS) fail(r);
    if (has_failed(r)) return true;
    if (instr->kind == IR_NEST || instr->kind == IR_LOOP)
        copy_repeated(r, instr);
    else if (instr->kind == IR_IF)
        copy_branch(r, instr);
    else if (instr->kind >= IR_MARK)
        fail(r); // Its rule or its derivative is for the tensors as they are.
    else if (!touches_local(r, instr))
        return false;
    else if (instr->kind == IR_UPDATE)
        copy_update(r, instr);
    else if (instr->kind == IR_READ)
        read_element(r, instr);
    else if (instr->kind == IR_WRITE)
        write_element(r, instr);
    else
        fail(r);
    return true;
}

static ValueList put_together(Rewriter *r, ValueList old) {
    ValueList values = {0};
    VEC_EACH (value, old) {
        const Parts *parts = value->type.rank ? map_get(&((Attempt *)r->pass)->parts, value) : NULL;
        if (parts && !parts->elements.count) return (ValueList){0};
        VEC_PUSH(r->b.c, values,
                 parts ? ir_from_elements(&r->b, parts->elements, parts->type)
                       : rewrite_value(r, value));
    }
    return values;
}

ValueList nest_step_as_scalars(Rewriter *r, const Instr *nest, int most_code) {
    Attempt attempt = {.root = nest};
    Rewriter inside = rewrite_with(r, copy_as_scalars, &attempt);
    rewrite_block(&inside, nest->blocks[0]);
    if (attempt.has_failed || is_larger(inside.b.block, most_code)) return (ValueList){0};
    return put_together(&inside, nest->blocks[0]->yields);
}

ValueList loop_as_scalars(Rewriter *r, const Instr *loop, int most_code) {
    Attempt attempt = {.root = loop, .most_loop_code = most_code};
    Rewriter inside = rewrite_with(r, copy_as_scalars, &attempt);
    copy_loop(&inside, loop);
    return attempt.has_failed ? (ValueList){0} : put_together(&inside, loop->results);
}

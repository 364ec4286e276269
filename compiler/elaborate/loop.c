// Loops. One over a list, tuple or struct is unrolled; any other becomes an IR loop, which carries
// the variables that its body may assign. Those are found beforehand, by looking through the body.
#include "elaborate/flow.h"
#include "elaborate/walk.h"

typedef struct {
    Walker walker;
    bool *assigned; // For each variable.
} Assignments;

static void note_place(Walker *w, const Expr *place, const Local *locals) {
    if (place->kind == EXPR_TUPLE) {
        VEC_EACH (item, place->items) note_place(w, item, locals);
        return;
    }
    const Expr *root = place_root(place);
    if (!root || is_local(locals, root->name.text)) return;
    const Binding *binding = find_binding(w->e, root->name.text);
    if (binding && binding->slot >= 0) ((Assignments *)w)->assigned[binding->slot] = true;
}

// The function that a call reaches, or NULL if that cannot be told yet.
static const Val *find_callee(Elab *e, const Expr *callee, const Local *locals, bool *is_method) {
    *is_method = callee->kind == EXPR_FIELD;
    if (callee->kind != EXPR_NAME && callee->kind != EXPR_FIELD) return NULL;
    const Expr *base = *is_method ? callee->base : NULL;
    if (base && base->kind == EXPR_NAME && !is_local(locals, base->name.text)) {
        const Val *owner = find_name(e, base->name.text);
        if (owner && owner->kind == VAL_MODULE) {
            Global *g = owner->module ? module_global(owner->module, callee->name.text) : NULL;
            *is_method = false;
            return g ? global_value(e, g) : &none_val;
        }
    }
    return is_local(locals, callee->name.text) ? NULL : find_function(e, callee->name.text);
}

static bool may_be_inout(const Val *callee, int position, const char *name) {
    if (!callee) return true;
    callee = unwrapped(callee);
    if (callee->kind != VAL_FUNCTION) return false;
    for (int i = 0; i < callee->item->members.count; i++) {
        const Member *parameter = &callee->item->members.items[i];
        if (name ? same_name(parameter->name.text, name) : i == position)
            return parameter->is_inout;
    }
    return false;
}

static bool note_call(Walker *w, const Expr *expr, const Local *locals) {
    if (expr->kind != EXPR_CALL) return expr->kind != EXPR_LAMBDA;
    bool is_method;
    const Val *callee = find_callee(w->e, expr->base, locals, &is_method);
    if (is_method && may_be_inout(callee, 0, NULL)) note_place(w, expr->base->base, locals);
    for (int i = 0; i < expr->arguments.count; i++) {
        Argument argument = expr->arguments.items[i];
        if (may_be_inout(callee, i + is_method, argument.name.text))
            note_place(w, argument.value, locals);
    }
    return true;
}

static const bool *find_assigned(Elab *e, const Stmt *s) {
    Assignments found = {{e, note_call, note_place}, NEW_ARRAY(e->c, bool, e->variables.count + 1)};
    if (s->kind == STMT_WHILE) walk(&found.walker, s->value, NULL);
    walk(&found.walker, s->body, s->kind == STMT_FOR ? with_pattern(e, NULL, s->target) : NULL);
    return found.assigned;
}

// An IR loop being built. Each carried leaf takes its loose sizes and then its value.
typedef struct {
    Instr *instr;
    ValueList next, results;
    int results_used;
} Loop;

static bool is_loose(const Val *leaf, int axis) { return leaf->loose_axes >> axis & 1; }

static const Val *carry_leaf(Elab *e, const Val *leaf, void *data) {
    if (!has_contents(leaf)) return leaf;
    Loop *loop = data;
    Block *body = e->b->block;
    Shape shape = shape_of(leaf);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!is_loose(leaf, axis)) continue;
        e->b->block = body->parent;
        Value *first = ir_index(e->b, shape.sizes[axis]);
        e->b->block = body;
        Value *size = ir_carry(e->b, loop->instr, first, ir_scalar_type(DT_I64));
        size->low = index_const(e->algebra, 0);
        shape.sizes[axis] = index_var(e->algebra, size);
    }
    Type type = ir_type(e->c, dtype_of(leaf), shape.rank, shape.sizes);
    Val *carried = val_holding(e, leaf, ir_carry(e->b, loop->instr, leaf->ir, type));
    if (is_scalar(leaf) && !leaf->is_weak) {
        carried->device = device_of_carried_scalar(e, leaf->device);
        device_use_scalar(e, leaf, carried->device);
    }
    if (leaf->kind != VAL_GENERATOR) return carried;
    VEC_PUSH(e->c, e->carried_generators, carried->ir);
    return any_generator(e, carried->ir);
}

static void pass_on(Elab *e, Loop *loop, const Val *carried, const Val *next) {
    ValList before = tree_leaves(e, carried), after = tree_leaves(e, next);
    for (int i = 0; i < before.count; i++) {
        const Val *leaf = after.items[i];
        if (!has_contents(leaf)) continue;
        for (int axis = 0; axis < rank_of(leaf); axis++)
            if (is_loose(before.items[i], axis))
                VEC_PUSH(e->c, loop->next, ir_index(e->b, size_of(leaf, axis)));
        if (is_scalar(leaf)) device_use_scalar(e, leaf, before.items[i]->device);
        VEC_PUSH(e->c, loop->next, leaf->ir);
    }
}

static const Val *last_leaf(Elab *e, const Val *leaf, void *data) {
    if (!has_contents(leaf)) return leaf;
    Loop *loop = data;
    for (int axis = 0; axis < rank_of(leaf); axis++) loop->results_used += is_loose(leaf, axis);
    return val_holding(e, leaf, loop->results.items[loop->results_used++]);
}

// Outside the loop: marks the sizes that only its body knows.
static const Val *loosen_leaf(Elab *e, const Val *leaf, void *data) {
    (void)data;
    if (leaf->kind != VAL_TENSOR) return leaf;
    Val *loose = val_copy(e, leaf);
    loose->loose_axes = 0;
    for (int axis = 0; axis < rank_of(leaf); axis++)
        if (!ir_index_visible(e->b, size_of(leaf, axis)) || !ir_proves(e->b, size_of(leaf, axis)))
            loose->loose_axes |= 1U << axis;
    return loose;
}

// Carries a pair: whether the body returned, and what. Its type is known only now.
static const Val *carry_result(Elab *e, Loop *loop, const Outcome *step) {
    Block *body = e->b->block;
    const Val *next = val_pair(e, val_tensor(e, step->exits[EXIT_RETURN], NULL), step->result);
    e->b->block = body->parent;
    const Val *first = val_pair(e, val_tensor(e, ir_bool(e->b, false), NULL),
                                placeholder(e, tree_map(e, step->result, loosen_leaf, NULL)));
    e->b->block = body;
    const Val *carried = tree_map(e, first, carry_leaf, loop);
    pass_on(e, loop, carried, next);
    return carried;
}

static Value *goes_on(Elab *e, const Outcome *step) {
    Value *again = ir_bool(e->b, true);
    for (int exit = EXIT_BREAK; exit < EXIT_COUNT; exit++)
        if (step->exits[exit])
            again = ir_binary(e->b, OP_AND, again, ir_unary(e->b, OP_NOT, step->exits[exit]));
    return again;
}

typedef struct {
    const Stmt *stmt;
    const Val *sequence; // NULL for a `while`.
    const Index *position;
} Step;

static const Val *run_body(Elab *e, const void *data) {
    return eval_for_effect(e, ((const Step *)data)->stmt->body);
}

static const Val *stop(Elab *e, const void *data) {
    (void)data;
    jump(e, EXIT_BREAK, NULL);
}

static const Val *run_step(Elab *e, const void *data) {
    const Step *step = data;
    if (step->sequence) {
        bind_pattern(e, step->stmt->target, sequence_item(e, step->sequence, step->position),
                     false);
        return run_body(e, step);
    }
    return branch(e, eval_condition(e, step->stmt->value), run_body, stop, step);
}

static void run_loop(Elab *e, const Stmt *s, const Val *sequence) {
    const bool *assigned = find_assigned(e, s);
    const Index *limit = sequence ? sequence_steps(e, sequence) : NULL;
    device_run_on(e, NULL);
    Loop loop = {.instr = ir_begin_loop(e->b, limit)};
    ValList variables = e->variables;
    for (int i = 0; i < variables.count; i++)
        if (assigned[i]) variables.items[i] = tree_map(e, variables.items[i], carry_leaf, &loop);
    Step step = {s, sequence, index_var(e->algebra, nest_axis(loop.instr))};
    Outcome ended = run_region(e, run_step, &step);
    for (int i = 0; i < variables.count; i++) {
        if (assigned[i])
            pass_on(e, &loop, variables.items[i], ended.variables.items[i]);
        else if (ended.variables.items[i] != variables.items[i])
            fail(e, "this loop passes a variable as `inout` to a function that is a field\nbind "
                    "the function to a name with `let` first");
    }
    const Val *returned = ended.result ? carry_result(e, &loop, &ended) : NULL;
    device_run_on(e, NULL);
    loop.results = ir_end_loop(e->b, loop.instr, goes_on(e, &ended), loop.next);
    for (int i = 0; i < variables.count; i++)
        if (assigned[i]) variables.items[i] = tree_map(e, variables.items[i], last_leaf, &loop);
    if (!returned) return;
    returned = tree_map(e, returned, last_leaf, &loop);
    Outcome after = {.result = returned->items.items[1], .variables = variables};
    after.exits[EXIT_RETURN] = returned->items.items[0]->ir;
    if (sequence || ended.exits[EXIT_BREAK]) after.value = &none_val;
    resume(e, after);
}

static const Val *run_unrolled(Elab *e, const void *data) {
    Step step = *(const Step *)data;
    for (int i = 0; i < step.sequence->items.count; i++) {
        step.position = index_const(e->algebra, i);
        Outcome ended = run_region(e, run_step, &step);
        absorb(&ended, EXIT_CONTINUE);
        resume(e, ended);
    }
    return &none_val;
}

void run_for(Elab *e, const Stmt *loop) {
    const Val *sequence = eval(e, loop->value);
    point_at(e, loop->value->at);
    if (!is_tree(sequence)) {
        run_loop(e, loop, sequence);
        return;
    }
    Outcome ended = run_region(e, run_unrolled, &(Step){loop, sequence, NULL});
    absorb(&ended, EXIT_BREAK);
    resume(e, ended);
}

void run_while(Elab *e, const Stmt *loop) {
    point_at(e, loop->value->at);
    run_loop(e, loop, NULL);
}

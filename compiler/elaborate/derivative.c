// Takes the floats out of a tree and puts others in their place, and refuses a derivative that
// would pass through something that has none.
#include "elaborate/derivative.h"

#include "ir/activity.h"

static bool is_float(const Val *leaf) {
    return leaf->kind == VAL_TENSOR && !leaf->is_weak && dtype_is_float(dtype_of(leaf));
}

static bool is_left_out(const Val *tree, int position, Floats which) {
    return which == PARAMETERS && is_buffer(tree, position);
}

static void gather(Elab *e, const Val *tree, Floats which, ValList *found) {
    if (is_float(tree)) VEC_PUSH(e->c, *found, tree);
    for (int i = 0; is_tree(tree) && i < tree->items.count; i++)
        if (!is_left_out(tree, i, which)) gather(e, tree->items.items[i], which, found);
}

ValList float_leaves(Elab *e, const Val *tree, Floats which) {
    ValList found = {0};
    gather(e, tree, which, &found);
    return found;
}

ValueList floats_of(Elab *e, const Val *tree, Floats which) {
    ValList leaves = float_leaves(e, tree, which);
    ValueList contents = {0};
    VEC_EACH (leaf, leaves) VEC_PUSH(e->c, contents, leaf->ir);
    return contents;
}

static const Val *zeroed(Elab *e, const Val *leaf) {
    if (leaf->kind != VAL_TENSOR) return leaf;
    device_run_on(e, leaf->device);
    Value *zeros = ir_zeros(e->b, leaf->ir->type);
    if (rank_of(leaf) && !e->kernel.device)
        zeros = moved_to_chosen_gpu(e, zeros, device_of(e, leaf));
    return val_holding(e, leaf, zeros);
}

typedef struct {
    Floats which;
    Value **next;
    bool clears_rest;
} Refill;

static const Val *refill(Elab *e, const Val *tree, Refill *r, bool counts) {
    if (counts && is_float(tree)) return val_holding(e, tree, *r->next++);
    if (!is_tree(tree)) return r->clears_rest ? zeroed(e, tree) : tree;
    ValList items = {0};
    for (int i = 0; i < tree->items.count; i++)
        VEC_PUSH(e->c, items,
                 refill(e, tree->items.items[i], r, counts && !is_left_out(tree, i, r->which)));
    return val_tree(e, tree->kind, tree->layout, items);
}

const Val *with_floats(Elab *e, const Val *tree, Floats which, ValueList contents) {
    return refill(e, tree, &(Refill){which, contents.items, false}, true);
}

const Val *as_derivative(Elab *e, const Val *tree, Floats which, ValueList contents) {
    return refill(e, tree, &(Refill){which, contents.items, true}, true);
}

static _Noreturn void fail_unlike(Elab *e, const Val *given, const Val *model, const char *what) {
    fail(e, "%s has %t where %t belongs", what, given, model);
}

static Value *tensor_like(Elab *e, const Val *given, const Val *model, const char *what) {
    if (!is_numeric(given)) fail_unlike(e, given, model, what);
    given = convert(e, given, dtype_of(model));
    if (rank_of(given) != rank_of(model)) fail_unlike(e, given, model, what);
    Shape shape = shape_of(model);
    for (int axis = 0; axis < shape.rank; axis++)
        agree(e, size_of(given, axis), shape.sizes[axis], ": %s has %t where %t belongs", what,
              given, model);
    // A scalar that has mixed with another device's tensors has its derivative there.
    if (shape.rank) device_require(e, given, model->device, "what it belongs to");
    return with_shape(e, given, &shape)->ir;
}

static void pair_up(Elab *e, const Val *given, const Val *model, Floats which, const char *what,
                    ValueList *found) {
    bool is_zero = given->kind == VAL_NONE;
    if (is_float(model))
        VEC_PUSH(e->c, *found, is_zero ? zeroed(e, model)->ir : tensor_like(e, given, model, what));
    if (!is_tree(model) || !floats_of(e, model, which).count) return;
    // A struct is a named tuple, so a plain one may stand for it.
    bool fits = is_sequence(given) ? given->items.count == model->items.count
                                   : is_zero || same_branching(given, model);
    if (!fits) fail_unlike(e, given, model, what);
    for (int i = 0; i < model->items.count; i++)
        if (!is_left_out(model, i, which))
            pair_up(e, is_zero ? given : given->items.items[i], model->items.items[i], which, what,
                    found);
}

ValueList floats_like(Elab *e, const Val *given, const Val *model, Floats which, const char *what) {
    ValueList found = {0};
    pair_up(e, given, model, which, what, &found);
    return found;
}

ValueList mark_all(Elab *e, ValueList values, bool stops) {
    ValueList marks = {0};
    VEC_EACH (value, values) VEC_PUSH(e->c, marks, ir_mark(e->b, value, stops));
    return marks;
}

static _Noreturn void fail_at_obstacle(Elab *e, const Instr *obstacle) {
    Span asked_at = e->b->at;
    e->b->at = obstacle->at;
    const char *text = "this has no derivative";
    if (obstacle->kind == IR_CALL)
        text = "this draw has no derivative by its parameters\ndraw standard numbers, and then "
               "scale and shift them, or use `stop_gradient`";
    if (obstacle->kind == IR_CALL && same_name(obstacle->text, "td_rt_collective"))
        text = "a collective has no derivative\ndifferentiate each rank's own part, and then use "
               "`dist.mean_gradient`; or use `stop_gradient`";
    if (obstacle->kind == IR_RULE)
        text = "a function with a custom rule has no derivative by what it captures\npass that as "
               "an argument, or use `stop_gradient`";
    if (obstacle->kind == IR_LOOP)
        text = "a loop that both changes and compares strings has no derivative\nkeep a number or "
               "a bool for its state";
    Diagnostic *d = error_new(e, text);
    diag_note(e->c, d, asked_at, "the derivative is asked for here");
    error_raise(e, d);
}

ValueList derive(Elab *e, Derivative d) {
    if (!d.inputs.count || !d.outputs.count) {
        ValueList zeros = {0}, models = d.is_forward ? d.outputs : d.inputs;
        VEC_EACH (model, models) {
            e->b->placement = model->placement;
            VEC_PUSH(e->c, zeros, ir_zeros(e->b, model->type));
        }
        return zeros;
    }
    ValueList results = ir_derive(e->b, d);
    InstrList range = derivative_range(results.items[0]->def);
    InstrList obstacles = activity_find(e->c, d.inputs, range).obstacles;
    VEC_EACH (obstacle, obstacles) {
        Activity beyond = activity_find(e->c, obstacle->results, range);
        VEC_EACH (output, d.outputs)
            if (is_active(&beyond, output)) fail_at_obstacle(e, obstacle);
    }
    return results;
}

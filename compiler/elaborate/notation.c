// Index notation. Each index is one nest, which stacks every tensor of the element; everything in
// it runs on one device.
#include "elaborate/internal.h"

void check_may_have_effects(Elab *e, const char *what) {
    if (e->kernel.device)
        fail(e,
             "index notation cannot %s\nits elements are computed in any order; use a `for` loop",
             what);
    if (e->kernel.is_constant) fail(e, "a constant cannot %s", what);
}

static void check_stackable(Elab *e, const Val *leaf, const Instr *nest) {
    if (leaf->kind != VAL_TENSOR)
        fail(e, "an element must be a number, a tensor or a tree of them, but this is %v", leaf);
    for (int axis = 0; axis < rank_of(leaf); axis++) {
        const Index *size = size_of(leaf, axis);
        for (int i = 0; i < size->value_count; i++)
            if (size->values[i]->block == nest->blocks[0])
                fail(e,
                     "the shape of this element, %t, changes from one index to the next\nreduce "
                     "it inside the notation, or give it a fixed shape with `let y: f32[N] = ...`",
                     leaf);
    }
    check_rank(e, rank_of(leaf) + 1);
}

const Val *stack_elements(Elab *e, const Index *extent, const char *name, ElementMaker make,
                          void *data) {
    Kernel outer = e->kernel;
    DeviceVar *device = outer.device ? outer.device : device_open(e);
    e->kernel =
        (Kernel){.device = device, .outer_variables = e->variables.count, .frame = e->frame};
    device_run_on(e, device);
    Instr *nest = ir_begin_nest(e->b, extent, name);
    const Val *element = strengthen(e, make(e, index_var(e->algebra, nest_axis(nest)), data));
    ValList leaves = tree_leaves(e, element);
    VEC_EACH (leaf, leaves) {
        if (leaf->kind == VAL_NONE) continue;
        check_stackable(e, leaf, nest);
        device_of_operation(e, &leaf, 1);
        ir_yield(e->b, nest, leaf->ir, COMBINE_STACK);
    }
    ValueList results = ir_end_nest(e->b, nest);
    e->kernel = outer;
    for (int i = 0, used = 0; i < leaves.count; i++)
        if (leaves.items[i]->kind != VAL_NONE)
            leaves.items[i] = val_tensor(e, results.items[used++], device);
    return tree_with_leaves(e, element, leaves);
}

typedef struct {
    const Expr *expr;
    const Index *extents[MAX_RANK]; // Those that are not written.
    int open;                       // How many of the indices have their nests.
} Notation;

static const Val *eval_from_next_index(Elab *e, Notation *n);

static const Val *eval_at(Elab *e, const Index *axis, void *data) {
    Notation *n = data;
    Scope scope = e->scope;
    bind_name(e, n->expr->indices.items[n->open++].name, val_index(e, axis));
    const Val *element = eval_from_next_index(e, n);
    e->scope = scope;
    return element;
}

static const Val *eval_from_next_index(Elab *e, Notation *n) {
    if (n->open == n->expr->indices.count) return eval(e, n->expr->body);
    IndexDecl index = n->expr->indices.items[n->open];
    const Index *extent = n->extents[n->open];
    if (index.extent) {
        Span before = point_at(e, index.extent->at);
        extent = checked_size(e, as_index(e, eval(e, index.extent), "an extent"), "an extent");
        e->b->at = before;
    }
    enter(e);
    const Val *stacked = stack_elements(e, extent, index.name.text, eval_at, n);
    leave(e);
    return stacked;
}

const Val *eval_notation(Elab *e, const Expr *expr) {
    check_rank(e, expr->indices.count);
    Notation *n = NEW(e->c, Notation);
    n->expr = expr;
    for (int i = 0; i < expr->indices.count; i++)
        if (!expr->indices.items[i].extent) n->extents[i] = infer_extent(e, expr, i);
    return eval_from_next_index(e, n);
}

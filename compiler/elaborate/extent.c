// Finds the extent of an index from the subscripts where it stands alone.
//
// The nest needs its extent before its body is compiled, so the body is searched first. What is
// subscripted there may be any expression over outer names, such as `layer.weight.T`; to learn its
// shape it is compiled into a block that is thrown away, so that its checks stay under their
// guards.
#include "elaborate/subscript.h"
#include "elaborate/walk.h"

typedef struct {
    Walker walker;
    const Local *index; // The binding of the index among the locals.
    const Index *extent;
    const Val *source;   // The tensor that gave `extent`.
    const Val *overfull; // One that would have, but for too many subscripts.
} Search;

typedef struct {
    Walker walker;
    const Local *locals;
    bool is_outer;
} OuterTest;

static bool test_name(Walker *w, const Expr *expr, const Local *inner) {
    OuterTest *test = (OuterTest *)w;
    if (expr->kind == EXPR_BLOCK) test->is_outer = false; // It might jump or assign.
    if (expr->kind == EXPR_NAME && !is_local(inner, expr->name.text))
        test->is_outer &=
            !is_local(test->locals, expr->name.text) && find_name(w->e, expr->name.text);
    if (expr->kind == EXPR_CALL && expr->base->kind == EXPR_FIELD)
        test->is_outer &= !is_local(test->locals, expr->base->name.text);
    return test->is_outer;
}

// Whether `expr` can be computed before the notation.
static bool is_outer(Elab *e, const Expr *expr, const Local *locals) {
    OuterTest test = {{e, test_name, NULL}, locals, true};
    walk(&test.walker, expr, NULL);
    return test.is_outer;
}

static const Val *eval_aside(Elab *e, const Expr *expr) {
    if (expr->kind == EXPR_NAME) return eval(e, expr);
    Block *block = e->b->block;
    Kernel kernel = e->kernel;
    if (!kernel.device) e->kernel.device = device_open(e);
    e->kernel.outer_variables = e->variables.count;
    ir_begin_if(e->b, ir_bool(e->b, false));
    const Val *value = eval(e, expr);
    e->b->block = block;
    e->kernel = kernel;
    return value;
}

// The axis that the item at `position` subscripts, or -1.
static int axis_of_item(ExprList items, int position, int first_axis, int rank) {
    int before = 0, after = 0;
    bool follows_ellipsis = false;
    for (int i = 0; i < items.count; i++) {
        ExprKind kind = items.items[i]->kind;
        follows_ellipsis |= kind == EXPR_ELLIPSIS && i < position;
        if (kind != EXPR_ELLIPSIS && kind != EXPR_NONE) ++*(i < position ? &before : &after);
    }
    if (first_axis + before + after > rank) return -1;
    return follows_ellipsis ? rank - after : first_axis + before;
}

static void note_axis(Search *s, const Val *tensor, const Index *size, Span at) {
    Elab *e = s->walker.e;
    Span before = point_at(e, at);
    if (s->extent) {
        agree(e, s->extent, size, ": `%s` runs over both %v and %v", s->index->name, s->source,
              tensor);
        size = plainer_size(e, s->extent, size);
    }
    s->extent = size;
    s->source = tensor;
    e->b->at = before;
}

static bool picks_one(const Expr *subscripted) {
    VEC_EACH (item, subscripted->items)
        if (!is_value_item(item) || item->kind == EXPR_NONE) return false;
    return true;
}

static void note_subscript(Search *s, const Expr *expr, int position, const Local *locals) {
    Elab *e = s->walker.e;
    // In `x[i][j]`, j runs over the second axis of x.
    const Expr *base = expr->base;
    int first_axis = 0;
    for (; !is_outer(e, base, locals); base = base->base) {
        if (base->kind != EXPR_INDEX || !picks_one(base)) return;
        first_axis += base->items.count;
    }
    const Val *tensor = eval_aside(e, base);
    if (!is_numeric(tensor)) return;
    Shape shape = literal_shape(e, tensor);
    int axis = axis_of_item(expr->items, position, first_axis, shape.rank);
    if (axis < 0) {
        s->overfull = s->overfull ? s->overfull : tensor;
        return;
    }
    if (!ir_index_visible(e->b, shape.sizes[axis])) {
        // The size comes from data, so it takes the real thing.
        tensor = eval(e, base);
        shape = literal_shape(e, tensor);
    }
    const Index *size = shape.sizes[axis];
    note_axis(s, tensor, base->kind == EXPR_NAME ? size : checked_size(e, size, "an extent"),
              expr->at);
}

static bool is_the_index(const Search *s, const Expr *item, const Local *locals) {
    if (item->kind != EXPR_NAME || !same_name(item->name.text, s->index->name)) return false;
    while (!same_name(locals->name, s->index->name)) locals = locals->outer;
    return locals == s->index;
}

static bool is_decided(Elab *e, const Expr *condition, const Local *locals, bool *truth) {
    const Val *value = is_outer(e, condition, locals) ? eval_aside(e, condition) : &none_val;
    if (!is_scalar(value) || !value->is_constant) return false;
    *truth = constant_of(value).i;
    return true;
}

// Code that will not be compiled is not searched.
static bool search(Walker *w, const Expr *expr, const Local *locals) {
    Search *s = (Search *)w;
    bool truth;
    if (expr->kind == EXPR_IF && is_decided(w->e, expr->condition, locals, &truth)) {
        walk(w, truth ? expr->body : expr->otherwise, locals);
        return false;
    }
    bool is_logic =
        expr->kind == EXPR_BINARY && (expr->op == OPERATOR_AND || expr->op == OPERATOR_OR);
    if (is_logic && is_decided(w->e, expr->left, locals, &truth))
        return truth == (expr->op == OPERATOR_AND);
    for (int i = 0; expr->kind == EXPR_INDEX && i < expr->items.count; i++)
        if (is_the_index(s, expr->items.items[i], locals)) note_subscript(s, expr, i, locals);
    return true;
}

const Index *infer_extent(Elab *e, const Expr *notation, int position) {
    Search s = {.walker = {e, search, NULL}};
    const Local *locals = NULL;
    for (int i = 0; i < notation->indices.count; i++) {
        locals = with_local(e, locals, notation->indices.items[i].name.text);
        if (i == position) s.index = locals;
    }
    VEC_EACH (index, notation->indices) walk(&s.walker, index.extent, locals);
    walk(&s.walker, notation->body, locals);
    if (s.extent) return s.extent;
    if (s.overfull) fail(e, "too many subscripts for %v", s.overfull);
    Name name = notation->indices.items[position].name;
    point_at(e, name.at);
    fail(e,
         "the extent of `%s` is unknown: it stands alone in no subscript of an outer tensor\nwrite "
         "it out, as in `%s < N`",
         name.text, name.text);
}

// Visits every expression under another, keeping track of which names are bound inside it.
#include "elaborate/walk.h"

const Local *with_local(Elab *e, const Local *locals, const char *name) {
    Local *local = NEW(e->c, Local);
    *local = (Local){name, locals};
    return local;
}

const Local *with_pattern(Elab *e, const Local *locals, const Expr *pattern) {
    if (pattern->kind == EXPR_NAME) return with_local(e, locals, pattern->name.text);
    if (pattern->kind != EXPR_TUPLE) return locals;
    VEC_EACH (item, pattern->items) locals = with_pattern(e, locals, item);
    return locals;
}

bool is_local(const Local *locals, const char *name) {
    while (locals && !same_name(locals->name, name)) locals = locals->outer;
    return locals != NULL;
}

const Expr *place_root(const Expr *expr) {
    while (expr->kind == EXPR_FIELD || expr->kind == EXPR_INDEX) expr = expr->base;
    return expr->kind == EXPR_NAME ? expr : NULL;
}

static void walk_statements(Walker *w, StmtList statements, const Local *locals) {
    VEC_EACH (s, statements) {
        walk(w, s->value, locals);
        if (s->kind == STMT_ASSIGN) {
            walk(w, s->target, locals);
            if (w->assign) w->assign(w, s->target, locals);
        }
        if (s->kind == STMT_LET) locals = with_pattern(w->e, locals, s->target);
        walk(w, s->body, s->kind == STMT_FOR ? with_pattern(w->e, locals, s->target) : locals);
    }
}

static void walk_parts(Walker *w, const Expr *expr, const Local *locals) {
    switch (expr->kind) {
    case EXPR_UNARY:
    case EXPR_FIELD: walk(w, expr->base, locals); break;
    case EXPR_BINARY:
        walk(w, expr->left, locals);
        walk(w, expr->right, locals);
        break;
    case EXPR_CALL:
        walk(w, expr->base, locals);
        VEC_EACH (argument, expr->arguments) walk(w, argument.value, locals);
        break;
    case EXPR_INDEX:
    case EXPR_TUPLE:
    case EXPR_LIST:
        if (expr->kind == EXPR_INDEX) walk(w, expr->base, locals);
        VEC_EACH (item, expr->items) walk(w, item, locals);
        break;
    case EXPR_SLICE:
        walk(w, expr->start, locals);
        walk(w, expr->stop, locals);
        walk(w, expr->step, locals);
        break;
    case EXPR_LIST_FOR:
        walk(w, expr->sequence, locals);
        walk(w, expr->body, with_pattern(w->e, locals, expr->pattern));
        break;
    case EXPR_TENSOR_FOR:
        VEC_EACH (index, expr->indices) {
            walk(w, index.extent, locals);
            locals = with_local(w->e, locals, index.name.text);
        }
        walk(w, expr->body, locals);
        break;
    case EXPR_LAMBDA:
        VEC_EACH (pattern, expr->items) locals = with_pattern(w->e, locals, pattern);
        walk(w, expr->body, locals);
        break;
    case EXPR_BLOCK: walk_statements(w, expr->statements, locals); break;
    case EXPR_IF:
        walk(w, expr->condition, locals);
        walk(w, expr->body, locals);
        walk(w, expr->otherwise, locals);
        break;
    default: break;
    }
}

void walk(Walker *w, const Expr *expr, const Local *locals) {
    if (expr && w->visit(w, expr, locals)) walk_parts(w, expr, locals);
}

typedef struct {
    Walker walker;
    const Expr *found;
} NameSearch;

static bool find_unknown(Walker *w, const Expr *expr, const Local *locals) {
    NameSearch *search = (NameSearch *)w;
    bool is_name = expr->kind == EXPR_NAME || expr->kind == EXPR_AXES;
    if (!search->found && is_name && !is_local(locals, expr->name.text) &&
        !find_name(w->e, expr->name.text))
        search->found = expr;
    return !search->found;
}

const Expr *first_unknown_name(Elab *e, const Expr *expr) {
    NameSearch search = {{e, find_unknown, NULL}, NULL};
    walk(&search.walker, expr, NULL);
    return search.found;
}

// The restricted forms of expression: patterns, places and types. A place is only known to be one
// at its `=`, and an item in a type's brackets may be a size or a type, so both are read as
// ordinary expressions and checked afterwards.
#include "syntax/literal.h"
#include "syntax/parser.h"

// pattern = NAME | "_" | "(" pattern,+ ")"
Expr *parse_pattern(Parser *p) {
    if (peek(p) == TOKEN_OPEN_PAREN) return parse_tuple(p, parse_pattern);
    if (peek(p) == TOKEN_WILDCARD) return new_expr(p, EXPR_WILDCARD, advance(p).at);
    return parse_name(p, "a name");
}

Expr *new_restricted(Parser *p, ExprKind kind, Span start) {
    Expr *e = new_expr(p, kind, start);
    VEC_PUSH(p->c, p->restricted, e);
    return e;
}

static void allow(Parser *p, const Expr *e) { map_put(p->c, &p->allowed, e, e); }

void check_restricted(Parser *p) {
    VEC_EACH (e, p->restricted) {
        if (map_get(&p->allowed, e)) continue;
        if (e->kind == EXPR_WILDCARD)
            fail_with_hint(p, e->at, "`_` has no value", "give the value a name to use it");
        if (e->kind == EXPR_AXES)
            fail_with_hint(p, e->at, "`..` and a name can stand only in a type's brackets",
                           "in a subscript, `...` stands for any number of axes");
        if (e->kind == EXPR_ON)
            fail_with_hint(p, e->at, "`on` can follow only a type",
                           "a value is moved with `x.to(device)`");
        diag_fail(p->c, e->at, "this subscript is empty");
    }
    p->restricted.count = 0;
}

// place = NAME | "_" | place "." NAME | place "[" slot,+ "]" | "(" place,+ ")"
void check_place(Parser *p, const Expr *e) {
    if (e->kind == EXPR_WILDCARD) {
        allow(p, e);
    } else if (e->kind == EXPR_TUPLE) {
        VEC_EACH (item, e->items) check_place(p, item);
    } else {
        const Expr *root = e;
        while (root->kind == EXPR_FIELD || root->kind == EXPR_INDEX) root = root->base;
        if (root->kind != EXPR_NAME)
            fail_with_hint(p, e->at, "this cannot be assigned to",
                           "the left side is a variable, a field or subscript of one, or a tuple "
                           "of those");
    }
}

// device = "cuda" ":" INT | NAME
Expr *parse_device(Parser *p) {
    bool is_cuda = at_word(p, "cuda");
    Expr *name = parse_name(p, "a device, such as `cpu`, `cuda` or a variable");
    if (!is_cuda || !accept_token(p, TOKEN_COLON)) return name;
    if (peek(p) != TOKEN_INT) {
        Diagnostic *d = expected(p, "the number of a GPU");
        diag_hint(p->c, d, "for an index that is not a literal, write `device(\"cuda\", i)`");
        diag_raise(p->c, d);
    }
    Expr *e = new_expr(p, EXPR_CUDA, name->at);
    e->integer = literal_integer(p->c, advance(p).at);
    return finish(p, e);
}

// type ["on" device]
Expr *parse_placement(Parser *p, Expr *type) {
    if (!at_word(p, "on")) return type;
    advance(p);
    Expr *e = new_restricted(p, EXPR_ON, type->at);
    e->base = adopt(p, e, type);
    e->device = adopt(p, e, parse_device(p));
    return finish(p, e);
}

static bool is_type_name(const Expr *e) {
    return e->kind == EXPR_NAME || (e->kind == EXPR_FIELD && e->base->kind == EXPR_NAME);
}

// Allows the restricted forms wherever they fit if `e` is a type, and gives whether it can be one.
static bool allow_as_type(Parser *p, const Expr *e) {
    bool fits = true;
    switch (e->kind) {
    case EXPR_NONE: return true;
    case EXPR_ON:
        fits = allow_as_type(p, e->base);
        if (fits) allow(p, e);
        return fits;
    case EXPR_TUPLE:
        VEC_EACH (item, e->items) fits &= allow_as_type(p, item);
        return fits;
    case EXPR_INDEX:
        if (!is_type_name(e->base)) return false;
        if (e->items.count == 0) allow(p, e);
        VEC_EACH (item, e->items) {
            if (item->kind == EXPR_SLICE || item->kind == EXPR_ELLIPSIS)
                fail_with_hint(p, item->at, "expected a size or a type",
                               "in a type, `_` is any one size and `..B` any number of axes");
            if (item->kind == EXPR_WILDCARD || item->kind == EXPR_AXES) allow(p, item);
            allow_as_type(p, item);
        }
        return true;
    default: return is_type_name(e);
    }
}

static Expr *parse_named_type(Parser *p) {
    Expr *e = parse_name(p, "a type, such as `f32[M, N]`");
    if (peek(p) == TOKEN_DOT) e = parse_field(p, e);
    if (at_operator(p, OPERATOR_LT))
        fail_with_hint(p, p->token.at, "a type's sizes are written in square brackets",
                       "as in `f32[M, N]` or `list[f32[N]]`");
    return peek(p) == TOKEN_OPEN_BRACKET ? parse_subscripts(p, e) : e;
}

static Expr *parse_unchecked_type(Parser *p) {
    if (peek(p) == TOKEN_NONE) return parse_placement(p, new_expr(p, EXPR_NONE, advance(p).at));
    bool is_tuple = peek(p) == TOKEN_OPEN_PAREN;
    Expr *e = is_tuple ? parse_tuple(p, parse_unchecked_type) : parse_named_type(p);
    return parse_placement(p, e);
}

// type = (NAME ["." NAME] ["[" (size | type),* "]"] | "(" type,+ ")" | "none") ["on" device]
Expr *parse_type(Parser *p) {
    Expr *e = parse_unchecked_type(p);
    allow_as_type(p, e);
    return e;
}

// Expressions, by precedence climbing. Each function sits under the rule that it reads.
#include "syntax/literal.h"
#include "syntax/parser.h"

static Expr *parse_binary(Parser *p, Precedence loosest);

Expr *parse_expr(Parser *p) { return parse_binary(p, BINDS_OR); }

Expr *parse_name(Parser *p, const char *what) {
    Expr *e = new_expr(p, EXPR_NAME, p->token.at);
    e->name = expect_name(p, what);
    return e;
}

// A comprehension's body has been read by the time that its `for` shows what it is.
void forbid_jump(Parser *p, const Expr *body) {
    if (p->jump && p->jump->at.start >= body->at.start)
        diag_fail(p->c, p->jump->at, "`%s` cannot leave a lambda or a comprehension",
                  span_text(p->c, p->jump->at));
}

// index = (NAME | "_") ["<" expr]
void parse_indices(Parser *p, Expr *comprehension) {
    Map seen = {0};
    do {
        if (comprehension->indices.count > 0 && p->next.kind == TOKEN_EQUALS)
            fail_with_hint(p, p->token.at, "index notation must be a call's only argument",
                           "give it parentheses of its own: `f((e for i), axis=0)`");
        bool unnamed = peek(p) == TOKEN_WILDCARD;
        IndexDecl index = {.name = unnamed ? take_name(p) : expect_name(p, "an index name")};
        require_unique(p, &seen, index.name, "index");
        if (at_operator(p, OPERATOR_LT)) {
            advance(p);
            index.extent = adopt(p, comprehension, parse_expr(p));
        }
        if (peek(p) == TOKEN_IN)
            fail_with_hint(p, p->token.at, "an index is given an extent, and not a sequence",
                           "write `for i < n`; for a list, write `[e for x in items]`");
        if (peek(p) == TOKEN_FOR)
            fail_with_hint(p, p->token.at, "index notation has only one `for`",
                           "separate the indices with commas: `for i, j`");
        VEC_PUSH(p->c, comprehension->indices, index);
    } while (more_items(p, comprehension->indices.count));
}

// expr "for" index,+
static Expr *parse_tensor_for(Parser *p, Expr *body) {
    forbid_jump(p, body);
    advance(p);
    Expr *e = new_expr(p, EXPR_TENSOR_FOR, body->at);
    e->body = adopt(p, e, body);
    parse_indices(p, e);
    return finish(p, e);
}

// "(" item ")" | "(" item "," item,* ")"
Expr *parse_tuple(Parser *p, Expr *(*parse_item)(Parser *p)) {
    Expr *e = new_expr(p, EXPR_TUPLE, p->token.at);
    Group outer = open_group(p, TOKEN_OPEN_PAREN, "");
    if (peek(p) == TOKEN_CLOSE_PAREN)
        fail_with_hint(p, (Span){e->at.source, e->at.start, p->token.at.end},
                       "a tuple cannot be empty",
                       "the absence of a value is `none`, and the empty shape is `[]`");
    descend(p);
    while (more_items(p, e->items.count)) VEC_PUSH(p->c, e->items, parse_item(p));
    ascend(p);
    bool only_groups = e->items.count == 1 && p->previous.kind != TOKEN_COMMA;
    const Expr *first = e->items.items[0];
    only_groups |= first->kind == EXPR_TENSOR_FOR && !first->parenthesised;
    close_group(p, outer);
    if (only_groups) return parenthesised(p, e->items.items[0], e->at);
    VEC_EACH (item, e->items) adopt(p, e, item);
    return finish(p, e);
}

// The first item in parentheses may be the body of index notation, which then fills them.
static Expr *parse_item_in_parentheses(Parser *p) {
    bool is_first = p->previous.kind == TOKEN_OPEN_PAREN;
    Expr *e = parse_placement(p, parse_expr(p));
    if (peek(p) != TOKEN_FOR) return e;
    if (!is_first)
        fail_with_hint(p, p->token.at, "index notation needs parentheses of its own here",
                       "write `f(a, (e for i))`; for a tuple of tensors, `((a, b) for i)`");
    return parse_tensor_for(p, e);
}

// "[" expr "for" pattern "in" expr "]", from the `for`
static Expr *parse_list_for(Parser *p, Span start, Expr *body) {
    forbid_jump(p, body);
    Expr *e = new_expr(p, EXPR_LIST_FOR, start);
    e->body = adopt(p, e, body);
    e->pattern = adopt(p, e, parse_pattern(p));
    if (peek(p) != TOKEN_IN) {
        Diagnostic *d = expected(p, "`in`");
        diag_hint(p->c, d, "a list is `[e for (a, b) in items]`; a tensor is `(e for i < n, j)`");
        diag_raise(p->c, d);
    }
    advance(p);
    e->sequence = adopt(p, e, parse_expr(p));
    if (peek(p) == TOKEN_IF || peek(p) == TOKEN_FOR)
        diag_fail(p->c, p->token.at, "a list comprehension has one `for` and no filter");
    return e;
}

// "[" expr,* "]"
static Expr *parse_list(Parser *p) {
    Expr *e = new_expr(p, EXPR_LIST, p->token.at);
    Group outer = open_group(p, TOKEN_OPEN_BRACKET, "");
    while (more_items(p, e->items.count)) {
        Expr *item = parse_expr(p);
        if (e->items.count == 0 && accept_token(p, TOKEN_FOR)) {
            e = parse_list_for(p, e->at, item);
            break;
        }
        VEC_PUSH(p->c, e->items, adopt(p, e, item));
    }
    close_group(p, outer);
    return finish(p, e);
}

// "|" pattern,* "|" expr
static Expr *parse_lambda(Parser *p) {
    Expr *e = new_expr(p, EXPR_LAMBDA, p->token.at);
    if (advance(p).kind != TOKEN_TWO_BARS) {
        while (!at_operator(p, OPERATOR_BIT_OR)) {
            VEC_PUSH(p->c, e->items, adopt(p, e, parse_pattern(p)));
            if (peek(p) == TOKEN_COLON)
                fail_with_hint(p, p->token.at, "a lambda's parameters have no types",
                               "leave the type out, or define a function with `fn`");
            if (!accept_token(p, TOKEN_COMMA)) break;
            skip_line_end(p);
        }
        if (!at_operator(p, OPERATOR_BIT_OR)) fail_expected(p, "`|` after a lambda's parameters");
        advance(p);
    }
    skip_line_end(p);
    e->body = adopt(p, e, parse_expr(p));
    forbid_jump(p, e->body);
    return finish(p, e);
}

// "if" expr block ["else" (block | if)]
static Expr *parse_if(Parser *p) {
    Expr *e = new_expr(p, EXPR_IF, advance(p).at);
    descend(p);
    e->condition = adopt(p, e, parse_expr(p));
    e->body = adopt(p, e, parse_block(p, "after the condition"));
    if (accept_token(p, TOKEN_ELSE)) {
        Expr *otherwise = peek(p) == TOKEN_IF ? parse_if(p) : parse_block(p, "after `else`");
        e->otherwise = adopt(p, e, otherwise);
    }
    ascend(p);
    return finish(p, e);
}

static Expr *parse_literal(Parser *p, ExprKind kind) {
    Expr *e = new_expr(p, kind, p->token.at);
    if (kind == EXPR_INT) e->integer = literal_integer(p->c, e->at);
    if (kind == EXPR_FLOAT) e->real = literal_float(p->c, e->at);
    if (kind == EXPR_STRING) e->string = literal_string(p->c, e->at);
    if (kind == EXPR_BOOL) e->truth = p->token.kind == TOKEN_TRUE;
    advance(p);
    return e;
}

static Expr *parse_primary(Parser *p) {
    switch (peek(p)) {
    case TOKEN_INT: return parse_literal(p, EXPR_INT);
    case TOKEN_FLOAT: return parse_literal(p, EXPR_FLOAT);
    case TOKEN_STRING: return parse_literal(p, EXPR_STRING);
    case TOKEN_TRUE:
    case TOKEN_FALSE: return parse_literal(p, EXPR_BOOL);
    case TOKEN_NONE: return parse_literal(p, EXPR_NONE);
    case TOKEN_WILDCARD: return new_restricted(p, EXPR_WILDCARD, advance(p).at);
    case TOKEN_OPEN_PAREN: return parse_tuple(p, parse_item_in_parentheses);
    case TOKEN_OPEN_BRACKET: return parse_list(p);
    case TOKEN_OPEN_BRACE: return parse_block(p, "");
    case TOKEN_IF: return parse_if(p);
    case TOKEN_NAME:
        if (at_word(p, "cuda") && !p->group.is_subscript) return parse_device(p);
        return parse_name(p, "a name");
    case TOKEN_VAR:
        if (p->next.kind == TOKEN_OPEN_PAREN)
            fail_with_hint(p, p->token.at, "`var` is a reserved word", "did you mean `variance`?");
        break;
    default: break;
    }
    fail_expected(p, "an expression");
}

// argument = [WORD "="] expr
static Argument parse_argument(Parser *p) {
    if (!token_is_word(p->token) || p->next.kind != TOKEN_EQUALS)
        return (Argument){.value = parse_item_in_parentheses(p)};
    Name name = take_name(p);
    advance(p);
    return (Argument){name, parse_item_in_parentheses(p)};
}

// postfix "(" argument,* ")" | postfix "(" expr "for" index,+ ")"
static Expr *parse_call(Parser *p, Expr *base) {
    Expr *e = new_expr(p, EXPR_CALL, base->at);
    e->base = adopt(p, e, base);
    Group outer = open_group(p, TOKEN_OPEN_PAREN, "");
    Map seen = {0};
    while (more_items(p, e->arguments.count)) {
        Argument argument = parse_argument(p);
        if (argument.name.text)
            require_unique(p, &seen, argument.name, "argument");
        else if (seen.count > 0)
            fail_with_hint(p, argument.value->at, "an argument without a name follows a named one",
                           "name this one too, or move it before the named ones");
        adopt(p, e, argument.value);
        VEC_PUSH(p->c, e->arguments, argument);
    }
    close_group(p, outer);
    return finish(p, e);
}

static Expr *parse_slice_bound(Parser *p) {
    TokenKind kind = peek(p);
    bool omitted = kind == TOKEN_COLON || kind == TOKEN_COMMA || kind == TOKEN_CLOSE_BRACKET;
    return omitted ? NULL : parse_expr(p);
}

// slot = expr | [expr] ":" [expr] [":" [expr]] | "...", and a type's `..B`
static Expr *parse_slot(Parser *p) {
    Span start = p->token.at;
    if (accept_token(p, TOKEN_ELLIPSIS)) return new_expr(p, EXPR_ELLIPSIS, start);
    if (accept_token(p, TOKEN_TWO_DOTS)) {
        Expr *axes = new_restricted(p, EXPR_AXES, start);
        axes->name = expect_name(p, "a name for these axes, as in `..B`");
        return finish(p, axes);
    }
    Expr *first = peek(p) == TOKEN_COLON ? NULL : parse_placement(p, parse_expr(p));
    if (!accept_token(p, TOKEN_COLON)) return first;
    Expr *e = new_expr(p, EXPR_SLICE, start);
    e->start = adopt(p, e, first);
    e->stop = adopt(p, e, parse_slice_bound(p));
    if (accept_token(p, TOKEN_COLON)) e->step = adopt(p, e, parse_slice_bound(p));
    return finish(p, e);
}

// "[" slot,* "]"
Expr *parse_subscripts(Parser *p, Expr *base) {
    Expr *e = new_expr(p, EXPR_INDEX, base->at);
    e->base = adopt(p, e, base);
    Group outer = open_group(p, TOKEN_OPEN_BRACKET, "");
    p->group.is_subscript = true;
    bool has_ellipsis = false;
    while (more_items(p, e->items.count)) {
        Expr *slot = adopt(p, e, parse_slot(p));
        if (slot->kind == EXPR_ELLIPSIS && has_ellipsis)
            diag_fail(p->c, slot->at, "a subscript can have only one `...`");
        has_ellipsis |= slot->kind == EXPR_ELLIPSIS;
        VEC_PUSH(p->c, e->items, slot);
    }
    close_group(p, outer);
    if (e->items.count == 0) VEC_PUSH(p->c, p->restricted, e); // Only a type can be `f32[]`.
    return finish(p, e);
}

// postfix "." WORD
Expr *parse_field(Parser *p, Expr *base) {
    advance(p);
    Expr *e = new_expr(p, EXPR_FIELD, base->at);
    e->base = adopt(p, e, base);
    e->name = expect_word(p, "a name after `.`");
    return finish(p, e);
}

static Expr *parse_postfix(Parser *p) {
    for (Expr *e = parse_primary(p);;) {
        switch (peek(p)) {
        case TOKEN_OPEN_PAREN: e = parse_call(p, e); break;
        case TOKEN_OPEN_BRACKET: e = parse_subscripts(p, e); break;
        case TOKEN_DOT: e = parse_field(p, e); break;
        default: return e;
        }
    }
}

// "not" comparison | ("-" | "~") power | lambda | postfix
static Expr *parse_prefix(Parser *p, Precedence loosest) {
    if (peek(p) == TOKEN_TWO_BARS || at_operator(p, OPERATOR_BIT_OR)) return parse_lambda(p);
    bool is_minus = at_operator(p, OPERATOR_SUB), is_not = at_operator(p, OPERATOR_NOT);
    if (!is_minus && !is_not && !at_operator(p, OPERATOR_INVERT)) return parse_postfix(p);
    if (is_not && loosest > BINDS_NOT)
        fail_with_hint(p, p->token.at, "`not` binds too loosely to stand here",
                       "put it in parentheses with its operand: `(not x)`");
    Expr *e = new_expr(p, EXPR_UNARY, p->token.at);
    e->op = is_minus ? OPERATOR_NEG : p->token.op;
    e->op_at = advance(p).at;
    e->base = adopt(p, e, parse_binary(p, operator_precedence(e->op)));
    return finish(p, e);
}

static bool at_binary_operator(const Parser *p, Precedence loosest) {
    Operator op = p->token.op;
    return peek(p) == TOKEN_OPERATOR && op != OPERATOR_NOT && op != OPERATOR_INVERT &&
           operator_precedence(op) >= loosest;
}

static bool is_bare_comparison(const Expr *e) {
    return e->kind == EXPR_BINARY && !e->parenthesised &&
           operator_precedence(e->op) == BINDS_COMPARISON;
}

// An expression whose operators all bind at least as tightly as `loosest`.
static Expr *parse_binary(Parser *p, Precedence loosest) {
    descend(p);
    Expr *left = parse_prefix(p, loosest);
    while (at_binary_operator(p, loosest)) {
        Precedence precedence = operator_precedence(p->token.op);
        if (precedence == BINDS_COMPARISON && is_bare_comparison(left))
            fail_with_hint(p, p->token.at, "comparisons do not chain",
                           "write `a < b and b < c`, or `(a < b) & (b < c)` element by element");
        Expr *e = new_expr(p, EXPR_BINARY, left->at);
        e->op = p->token.op;
        e->op_at = advance(p).at;
        skip_line_end(p);
        e->left = adopt(p, e, left);
        // `**` alone groups from the right.
        Precedence right = precedence == BINDS_POWER ? BINDS_POWER : precedence + 1;
        e->right = adopt(p, e, parse_binary(p, right));
        left = finish(p, e);
    }
    ascend(p);
    return left;
}

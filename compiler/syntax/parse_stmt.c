// Blocks and statements. Each function sits under the rule that it reads.
#include "syntax/parser.h"

// "let" NAME "[" index,+ "]" "=" expr, from the bracket
static void parse_indexed_let(Parser *p, Stmt *s) {
    if (s->is_var || s->target->kind != EXPR_NAME)
        fail_with_hint(p, p->token.at, "only `let` and one name can be followed by indices",
                       "write the indices on the right: `var y = (e for i, j)`");
    Expr *e = new_expr(p, EXPR_TENSOR_FOR, s->target->at);
    Group outer = open_group(p, TOKEN_OPEN_BRACKET, "");
    parse_indices(p, e);
    close_group(p, outer);
    expect(p, TOKEN_EQUALS, "and the value of an element");
    skip_line_end(p);
    e->body = adopt(p, e, parse_expr(p));
    forbid_jump(p, e->body);
    s->is_indexed = true;
    s->value = finish(p, e);
}

// ("let" | "var") pattern [":" type] "=" expr
static void parse_let(Parser *p, Stmt *s) {
    s->kind = STMT_LET;
    s->is_var = advance(p).kind == TOKEN_VAR;
    if (at_word(p, "mut") && p->next.kind == TOKEN_NAME)
        fail_with_hint(p, p->token.at, "td has no `mut`", "an assignable name is `var x = ...`");
    s->target = parse_pattern(p);
    if (peek(p) == TOKEN_OPEN_BRACKET) {
        parse_indexed_let(p, s);
        return;
    }
    if (accept_token(p, TOKEN_COLON)) s->type = parse_type(p);
    expect(p, TOKEN_EQUALS, "and a value");
    skip_line_end(p);
    s->value = parse_expr(p);
}

// "for" pattern "in" expr block | "while" expr block
static void parse_loop(Parser *p, Stmt *s) {
    bool outer_in_loop = p->in_loop;
    const Stmt *outer_jump = p->jump;
    s->kind = advance(p).kind == TOKEN_FOR ? STMT_FOR : STMT_WHILE;
    if (s->kind == STMT_FOR) {
        s->target = parse_pattern(p);
        if (at_operator(p, OPERATOR_LT))
            fail_with_hint(p, p->token.at, "a loop runs over a sequence",
                           "write `for i in range(n)`");
        expect(p, TOKEN_IN, "after the loop's variable");
    }
    p->in_loop = false;
    s->value = parse_expr(p);
    p->in_loop = true;
    s->body = parse_block(p, "to start the loop's body");
    p->in_loop = outer_in_loop;
    p->jump = outer_jump;
}

// "break" | "continue"
static void parse_jump(Parser *p, Stmt *s) {
    s->kind = advance(p).kind == TOKEN_BREAK ? STMT_BREAK : STMT_CONTINUE;
    if (!p->in_loop)
        diag_fail(p->c, s->at, "`%s` is not in the body of a loop", span_text(p->c, s->at));
    p->jump = s;
}

// "return" [expr]
static void parse_return(Parser *p, Stmt *s) {
    s->kind = STMT_RETURN;
    advance(p);
    TokenKind next = peek(p);
    if (next != TOKEN_LINE_END && next != TOKEN_SEMICOLON && next != TOKEN_CLOSE_BRACE)
        s->value = parse_expr(p);
}

// place ("=" | OPERATOR "=") expr | expr
static void parse_assignment_or_expr(Parser *p, Stmt *s) {
    s->kind = STMT_EXPR;
    s->value = parse_expr(p);
    if (peek(p) != TOKEN_EQUALS && peek(p) != TOKEN_COMPOUND) return;
    s->kind = STMT_ASSIGN;
    s->target = s->value;
    check_place(p, s->target);
    s->is_compound = p->token.kind == TOKEN_COMPOUND;
    s->op = p->token.op;
    s->op_at = advance(p).at;
    skip_line_end(p);
    s->value = parse_expr(p);
}

static Stmt *parse_stmt(Parser *p) {
    Stmt *s = NEW(p->c, Stmt);
    s->at = p->token.at;
    p->line_opener = p->token;
    switch (peek(p)) {
    case TOKEN_LET:
    case TOKEN_VAR: parse_let(p, s); break;
    case TOKEN_FOR:
    case TOKEN_WHILE: parse_loop(p, s); break;
    case TOKEN_BREAK:
    case TOKEN_CONTINUE: parse_jump(p, s); break;
    case TOKEN_RETURN: parse_return(p, s); break;
    default: parse_assignment_or_expr(p, s);
    }
    s->at = span_since(p, s->at);
    expect_terminator(p);
    return s;
}

// block = "{" stmt* "}"
Expr *parse_block(Parser *p, const char *where) {
    Expr *e = new_expr(p, EXPR_BLOCK, p->token.at);
    Group outer = open_group(p, TOKEN_OPEN_BRACE, where);
    p->group.joins_lines = false;
    descend(p);
    for (skip_separators(p); peek(p) != TOKEN_CLOSE_BRACE && peek(p) != TOKEN_END;
         skip_separators(p)) {
        Stmt *s = parse_stmt(p);
        Expr *parts[] = {s->target, s->type, s->value, s->body};
        for (int i = 0; i < COUNT_OF(parts); i++) adopt(p, e, parts[i]);
        VEC_PUSH(p->c, e->statements, s);
    }
    ascend(p);
    close_group(p, outer);
    return finish(p, e);
}

// The parser's cursor. A line end is not a token but a mark on the token after it: `peek` shows it
// unless the innermost group joins lines, and skip_line_end erases it where the grammar ignores
// one.
#include "syntax/parser.h"

#include <string.h>

#include "base/text.h"

#define TOKEN_AS_DESCRIPTION(tag, description) [TOKEN_##tag] = (description),
static const char *const descriptions[] = {TOKENS(TOKEN_AS_DESCRIPTION)};

void parser_start(Parser *p, Compiler *c, SyntaxTree *tree, uint32_t position) {
    *p = (Parser){.c = c, .scanner = {c, tree, position}, .token.at.source = tree->source};
    p->next = scan_token(&p->scanner);
    advance(p);
    skip_line_end(p);
}

TokenKind peek(const Parser *p) {
    const Token *token = &p->token;
    bool continues = token->kind == TOKEN_DOT || token->kind == TOKEN_ELSE;
    bool ends_line = token->starts_line && !p->group.joins_lines && !continues;
    return ends_line && token->kind != TOKEN_END ? TOKEN_LINE_END : token->kind;
}

Token advance(Parser *p) {
    if (++p->tokens > MAX_TOKENS)
        fail_with_hint(
            p, p->token.at,
            string_format(p->c, "this file is too large: the limit is %d tokens", MAX_TOKENS),
            "keep data in a file of its own, and `load` it");
    p->previous = p->token;
    p->token = p->next;
    p->next = scan_token(&p->scanner);
    return p->previous;
}

void skip_line_end(Parser *p) { p->token.starts_line = false; }

void skip_separators(Parser *p) {
    while (p->token.kind == TOKEN_SEMICOLON) advance(p);
    skip_line_end(p);
}

bool at_operator(const Parser *p, Operator op) {
    return peek(p) == TOKEN_OPERATOR && p->token.op == op;
}

bool token_is(Token token, const char *spelling) {
    size_t length = token.at.end - token.at.start;
    return strlen(spelling) == length &&
           memcmp(token.at.source->text + token.at.start, spelling, length) == 0;
}

bool token_is_word(Token token) {
    char first = token.at.source->text[token.at.start];
    return token.kind == TOKEN_NAME || (first >= 'a' && first <= 'z');
}

bool at_word(const Parser *p, const char *word) {
    return peek(p) == TOKEN_NAME && token_is(p->token, word);
}

bool accept_token(Parser *p, TokenKind kind) {
    if (peek(p) != kind) return false;
    advance(p);
    return true;
}

Token expect(Parser *p, TokenKind kind, const char *where) {
    if (peek(p) != kind) fail_expected(p, string_format(p->c, "%s %s", descriptions[kind], where));
    return advance(p);
}

Name take_name(Parser *p) {
    Span at = advance(p).at;
    return (Name){span_text(p->c, at), at};
}

Name expect_word(Parser *p, const char *what) {
    if (peek(p) == TOKEN_LINE_END || !token_is_word(p->token)) fail_expected(p, what);
    return take_name(p);
}

Name expect_name(Parser *p, const char *what) {
    if (peek(p) == TOKEN_NAME) return take_name(p);
    if (peek(p) == TOKEN_LINE_END || !token_is_word(p->token)) fail_expected(p, what);
    Diagnostic *d = expected(p, what);
    diag_hint(p->c, d, "`%s` is a reserved word", span_text(p->c, p->token.at));
    diag_raise(p->c, d);
}

void expect_terminator(Parser *p) {
    TokenKind kind = peek(p);
    if (kind == TOKEN_LINE_END || kind == TOKEN_SEMICOLON || kind == TOKEN_END ||
        kind == TOKEN_CLOSE_BRACE || p->previous.kind == TOKEN_CLOSE_BRACE)
        return;
    fail_expected(p, descriptions[TOKEN_LINE_END]);
}

Span span_since(const Parser *p, Span start) {
    return (Span){start.source, start.start, p->previous.at.end};
}

static TokenKind closer(const Parser *p) {
    if (p->group.opener.kind == TOKEN_OPEN_PAREN) return TOKEN_CLOSE_PAREN;
    return p->group.opener.kind == TOKEN_OPEN_BRACKET ? TOKEN_CLOSE_BRACKET : TOKEN_CLOSE_BRACE;
}

Group open_group(Parser *p, TokenKind opener, const char *where) {
    Group outer = p->group;
    p->group = (Group){.opener = expect(p, opener, where), .joins_lines = true};
    return outer;
}

void close_group(Parser *p, Group outer) {
    if (!accept_token(p, closer(p))) fail_expected(p, descriptions[closer(p)]);
    p->group = outer;
}

bool more_items(Parser *p, int count) {
    if (count > 0 && peek(p) != closer(p) && !accept_token(p, TOKEN_COMMA))
        fail_expected(p, string_format(p->c, "`,` or %s", descriptions[closer(p)]));
    return peek(p) != closer(p);
}

static _Noreturn void fail_too_deep(Parser *p) {
    fail_with_hint(p, p->previous.at,
                   string_format(p->c, "this is nested more than %d levels deep", MAX_NESTING),
                   "name some of its parts with `let`");
}

void descend(Parser *p) {
    if (++p->depth > MAX_NESTING) fail_too_deep(p);
}

void ascend(Parser *p) { p->depth--; }

Expr *new_expr(Parser *p, ExprKind kind, Span start) {
    Expr *e = NEW(p->c, Expr);
    e->kind = kind;
    e->at = start;
    e->height = 1;
    return e;
}

// A chain such as `a + b + c` grows tall without any recursion, so heights have their own check.
Expr *adopt(Parser *p, Expr *parent, Expr *child) {
    if (child && child->height >= parent->height) parent->height = child->height + 1;
    if (parent->height > MAX_NESTING) fail_too_deep(p);
    return child;
}

Expr *finish(Parser *p, Expr *e) {
    e->at = span_since(p, e->at);
    return e;
}

Expr *parenthesised(Parser *p, Expr *e, Span start) {
    e->parenthesised = true;
    e->at = span_since(p, start);
    return e;
}

static bool same_name(const void *item, const void *probe) {
    return strcmp(((const Name *)item)->text, probe) == 0;
}

void require_unique(Parser *p, Map *seen, Name name, const char *what) {
    if (strcmp(name.text, "_") == 0) return;
    uint64_t hash = hash_bytes(name.text, strlen(name.text));
    const Name *first = map_find(seen, hash, same_name, name.text);
    if (first) {
        Diagnostic *d = diag_new(p->c, name.at, "the %s `%s` appears twice", what, name.text);
        diag_note(p->c, d, first->at, "it first appears here");
        diag_raise(p->c, d);
    }
    map_add(p->c, seen, hash, compiler_copy(p->c, &name, sizeof name));
}

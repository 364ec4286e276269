// The inside of the recursive-descent parser, for the files of this folder only.
#ifndef TD_SYNTAX_PARSER_H
#define TD_SYNTAX_PARSER_H

#include "base/map.h"
#include "syntax/token.h"

// The innermost open bracket or brace; zeroed at the top of a file.
typedef struct {
    Token opener;
    bool joins_lines;
    bool is_subscript; // Directly inside `x[ ]`, `cuda:1` is a slice.
} Group;

typedef struct {
    Compiler *c;
    Scanner scanner;
    Token previous, token, next;
    Token line_opener; // The first token of the statement or item being read.
    Group group;
    int depth;  // Of the recursion.
    int tokens; // How many have been read.

    bool in_loop;
    const Stmt *jump; // The last `break` or `continue` of the innermost loop.

    // `_`, `..B` and `on` are read wherever a place or type might turn out to be. Those that
    // nothing has `allowed` by the end of the item are errors.
    ExprList restricted;
    Map allowed;
} Parser;

// parser.c: the cursor.
void parser_start(Parser *p, Compiler *c, SyntaxTree *tree, uint32_t position);
TokenKind peek(const Parser *p); // TOKEN_LINE_END where one counts.
Token advance(Parser *p);
void skip_line_end(Parser *p);
void skip_separators(Parser *p); // Line ends and semicolons.
bool at_operator(const Parser *p, Operator op);
bool at_word(const Parser *p, const char *word);
bool token_is(Token token, const char *spelling);
bool token_is_word(Token token); // A name, or a reserved word.
bool accept_token(Parser *p, TokenKind kind);
Token expect(Parser *p, TokenKind kind, const char *where);
Name take_name(Parser *p);
Name expect_name(Parser *p, const char *what);
Name expect_word(Parser *p, const char *what); // Reserved words too.
void expect_terminator(Parser *p);
Span span_since(const Parser *p, Span start);

// Reads an opening bracket, and gives the outer group for close_group to go back to.
Group open_group(Parser *p, TokenKind opener, const char *where);
void close_group(Parser *p, Group outer);
// For `while (more_items(p, count))`: reads the comma before any item but the first.
bool more_items(Parser *p, int count);

// parser.c: nodes and limits.
void descend(Parser *p);
void ascend(Parser *p);
Expr *new_expr(Parser *p, ExprKind kind, Span start);
Expr *adopt(Parser *p, Expr *parent, Expr *child); // Gives `child`, which may be NULL.
Expr *finish(Parser *p, Expr *e);                  // Extends its span to the last token read.
Expr *parenthesised(Parser *p, Expr *e, Span start);
void require_unique(Parser *p, Map *seen, Name name, const char *what);

// syntax_error.c
_Noreturn void fail_with_hint(Parser *p, Span at, const char *message, const char *hint);
Diagnostic *expected(Parser *p, const char *what);
_Noreturn void fail_expected(Parser *p, const char *what); // With the likeliest hint.

// parse_expr.c
Expr *parse_expr(Parser *p);
Expr *parse_subscripts(Parser *p, Expr *base);
Expr *parse_tuple(Parser *p, Expr *(*parse_item)(Parser *p));
Expr *parse_name(Parser *p, const char *what);
Expr *parse_field(Parser *p, Expr *base);
void parse_indices(Parser *p, Expr *comprehension);
void forbid_jump(Parser *p, const Expr *body);

// parse_type.c
Expr *parse_pattern(Parser *p);
Expr *parse_type(Parser *p);
Expr *parse_placement(Parser *p, Expr *type);
Expr *parse_device(Parser *p);
Expr *new_restricted(Parser *p, ExprKind kind, Span start);
void check_place(Parser *p, const Expr *e);
void check_restricted(Parser *p);

// parse_stmt.c
Expr *parse_block(Parser *p, const char *where);

#endif

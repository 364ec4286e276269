// Tokens, and the scanner that grammar/tokens.re generates.
#ifndef TD_SYNTAX_TOKEN_H
#define TD_SYNTAX_TOKEN_H

#include "syntax/ast.h"

#define TOKENS(X) /* tag, what a message calls it */                                               \
    X(END, "the end of the file")                                                                  \
    X(LINE_END, "the end of the line") /* Made by the parser, where a line end counts. */          \
    X(NAME, "a name")                                                                              \
    X(INT, "an integer")                                                                           \
    X(FLOAT, "a number")                                                                           \
    X(STRING, "a string")                                                                          \
    X(OPERATOR, "an operator")                                                                     \
    X(COMPOUND, "an assignment")                                                                   \
    X(FOREIGN, "a symbol") /* Of another language, such as `&&`. Never valid. */                   \
    X(OPEN_PAREN, "`(`")                                                                           \
    X(CLOSE_PAREN, "`)`")                                                                          \
    X(OPEN_BRACKET, "`[`")                                                                         \
    X(CLOSE_BRACKET, "`]`")                                                                        \
    X(OPEN_BRACE, "`{`")                                                                           \
    X(CLOSE_BRACE, "`}`")                                                                          \
    X(COMMA, "`,`")                                                                                \
    X(COLON, "`:`")                                                                                \
    X(SEMICOLON, "`;`")                                                                            \
    X(DOT, "`.`")                                                                                  \
    X(TWO_DOTS, "`..`")                                                                            \
    X(ELLIPSIS, "`...`")                                                                           \
    X(TWO_BARS, "`||`")                                                                            \
    X(ARROW, "`->`")                                                                               \
    X(EQUALS, "`=`")                                                                               \
    X(WILDCARD, "`_`")                                                                             \
    X(BREAK, "`break`")                                                                            \
    X(CONST, "`const`")                                                                            \
    X(CONTINUE, "`continue`")                                                                      \
    X(ELSE, "`else`")                                                                              \
    X(EXPORT, "`export`")                                                                          \
    X(FALSE, "`false`")                                                                            \
    X(FN, "`fn`")                                                                                  \
    X(FOR, "`for`")                                                                                \
    X(IF, "`if`")                                                                                  \
    X(IMPORT, "`import`")                                                                          \
    X(IN, "`in`")                                                                                  \
    X(INOUT, "`inout`")                                                                            \
    X(LET, "`let`")                                                                                \
    X(NONE, "`none`")                                                                              \
    X(RETURN, "`return`")                                                                          \
    X(STRUCT, "`struct`")                                                                          \
    X(TRUE, "`true`")                                                                              \
    X(VAR, "`var`")                                                                                \
    X(WHILE, "`while`")

#define TOKEN_AS_ENUM(tag, description) TOKEN_##tag,
typedef enum { TOKENS(TOKEN_AS_ENUM) } TokenKind;

typedef struct {
    TokenKind kind;
    Span at;
    Operator op;      // Of an OPERATOR or COMPOUND. `-` is always OPERATOR_SUB.
    bool starts_line; // A line end lies between the previous token and this one.
} Token;

typedef struct {
    Compiler *c;
    SyntaxTree *tree; // Names the source, and receives the comments.
    uint32_t position;
} Scanner;

// The next token, and TOKEN_END for ever after the last. Raises an error at text that is no token.
Token scan_token(Scanner *scanner);

#endif

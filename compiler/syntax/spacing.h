// A file's tokens as the formatter sees them, each with the part that it plays.
#ifndef TD_SYNTAX_SPACING_H
#define TD_SYNTAX_SPACING_H

#include "syntax/token.h"

typedef struct {
    Token token;
    bool has_space;    // Before it, unless it starts a line.
    bool breaks;       // It starts a line.
    bool continues;    // That line goes on with a statement.
    bool is_dropped;   // A semicolon that a line end makes needless.
    bool is_tall;      // A brace whose contents have lines of their own.
    bool ends_operand; // An operator after it is a binary one.
    bool ends_lambda;  // The second bar of `|x|`.
    bool holds_next;   // No space follows it.
} Piece;
typedef VEC(Piece) PieceList;

static inline bool token_opens(TokenKind kind) {
    return kind == TOKEN_OPEN_PAREN || kind == TOKEN_OPEN_BRACKET || kind == TOKEN_OPEN_BRACE;
}

static inline bool token_closes(TokenKind kind) {
    return kind == TOKEN_CLOSE_PAREN || kind == TOKEN_CLOSE_BRACKET || kind == TOKEN_CLOSE_BRACE;
}

// The pieces of a file that parses. The last is its end.
PieceList spaced_pieces(Compiler *c, const SyntaxTree *tree);

#endif

// Decides the space or the line break before each token. The author's line breaks stay, and more
// are added so that each item, and each statement of a block of several lines, starts a line.
#include "syntax/spacing.h"

#include "syntax/parser.h"

// An open bracket or brace, or the file itself.
typedef struct {
    TokenKind kind;
    int opener;
    bool has_type; // The current item of a parenthesis has had a colon.
    bool in_lambda_head;
} Nesting;

typedef struct {
    Compiler *c;
    PieceList pieces;
    VEC(Nesting) open;
} Spacer;

static bool is_value(TokenKind kind) {
    return kind == TOKEN_NAME || kind == TOKEN_INT || kind == TOKEN_FLOAT || kind == TOKEN_STRING ||
           kind == TOKEN_TRUE || kind == TOKEN_FALSE || kind == TOKEN_NONE ||
           kind == TOKEN_WILDCARD || kind == TOKEN_ELLIPSIS || token_closes(kind);
}

static bool expects_more(const Piece *piece) {
    TokenKind kind = piece->token.kind;
    return !piece->ends_operand &&
           (kind == TOKEN_OPERATOR || kind == TOKEN_COMPOUND || kind == TOKEN_EQUALS ||
            kind == TOKEN_COMMA || kind == TOKEN_TWO_BARS);
}

static void space_operator(Nesting *in, Piece *piece, bool follows_operand) {
    bool is_bar = piece->token.op == OPERATOR_BIT_OR;
    if (is_bar && in->in_lambda_head) {
        in->in_lambda_head = false;
        piece->has_space = piece[-1].token.kind == TOKEN_OPERATOR; // `||` is another token.
        piece->ends_lambda = true;
    } else if (!follows_operand && piece->token.op != OPERATOR_NOT) {
        in->in_lambda_head |= is_bar;
        piece->holds_next = true;
    }
}

static void space_piece(Nesting *in, Piece *piece, const Piece *before) {
    TokenKind kind = piece->token.kind;
    bool holds_statements = in->kind == TOKEN_OPEN_BRACE;
    piece->continues = expects_more(before) || kind == TOKEN_DOT || kind == TOKEN_ELSE;
    bool follows_operand = before->ends_operand && !(holds_statements && piece->breaks);
    piece->has_space = !before->holds_next;
    piece->ends_operand = is_value(kind) || before->token.kind == TOKEN_DOT;
    if (before->token.kind == TOKEN_DOT) return;
    switch (kind) {
    case TOKEN_OPERATOR: space_operator(in, piece, follows_operand); break;
    case TOKEN_TWO_BARS: piece->ends_lambda = true; break;
    case TOKEN_OPEN_PAREN:
    case TOKEN_OPEN_BRACKET:
        piece->has_space &= !follows_operand || before->token.kind == TOKEN_CLOSE_BRACE;
        piece->holds_next = true;
        break;
    case TOKEN_CLOSE_BRACE: piece->has_space = before->token.kind != TOKEN_OPEN_BRACE; break;
    case TOKEN_COMMA: in->has_type = piece->has_space = false; break;
    case TOKEN_SEMICOLON:
    case TOKEN_CLOSE_PAREN:
    case TOKEN_CLOSE_BRACKET: piece->has_space = false; break;
    case TOKEN_DOT:
        piece->has_space = before->token.kind == TOKEN_INT; // Or it would read as a decimal point.
        piece->holds_next = true;
        break;
    case TOKEN_TWO_DOTS: piece->holds_next = true; break;
    case TOKEN_COLON:
        piece->has_space = before->token.kind == TOKEN_COMMA;
        piece->holds_next = in->kind == TOKEN_OPEN_BRACKET ||
                            (token_is(before->token, "cuda") && piece[1].token.kind == TOKEN_INT);
        in->has_type |= !piece->holds_next;
        break;
    case TOKEN_EQUALS:
        piece->has_space = holds_statements || in->has_type;
        piece->holds_next = !piece->has_space;
        break;
    default: break;
    }
}

static void space_all(Spacer *s) {
    static const Piece nothing = {.token.kind = TOKEN_END};
    VEC_PUSH(s->c, s->open, ((Nesting){.kind = TOKEN_OPEN_BRACE, .opener = -1}));
    for (int i = 0; i < s->pieces.count; i++) {
        Piece *piece = &s->pieces.items[i];
        Nesting *in = &VEC_LAST(s->open);
        space_piece(in, piece, i ? piece - 1 : &nothing);
        Piece *brace =
            in->kind == TOKEN_OPEN_BRACE && in->opener >= 0 ? &s->pieces.items[in->opener] : NULL;
        if (brace && piece->breaks && (!piece->continues || piece[-1].token.kind == TOKEN_COMMA))
            brace->is_tall = true;
        if (token_opens(piece->token.kind))
            VEC_PUSH(s->c, s->open, ((Nesting){.kind = piece->token.kind, .opener = i}));
        if (!token_closes(piece->token.kind)) continue;
        s->open.count--;
        if (!brace || !brace->is_tall) continue;
        piece->is_tall = piece->breaks = brace[1].breaks = true;
        Nesting *outer = &VEC_LAST(s->open);
        if (outer->kind == TOKEN_OPEN_BRACE && outer->opener >= 0)
            s->pieces.items[outer->opener].is_tall = true;
    }
}

// A semicolon stays only between the statements of a block of one line, or where the next line
// would otherwise go on with its statement.
static void drop_semicolons(Spacer *s) {
    VEC(bool) is_tall = {0};
    VEC_PUSH(s->c, is_tall, true);
    bool is_first = true; // No statement of this block has come yet.
    for (Piece *piece = s->pieces.items; piece->token.kind != TOKEN_END; piece++) {
        if (token_opens(piece->token.kind)) VEC_PUSH(s->c, is_tall, piece->is_tall);
        is_tall.count -= token_closes(piece->token.kind);
        if (piece->token.kind != TOKEN_SEMICOLON) {
            is_first = piece->token.kind == TOKEN_OPEN_BRACE;
            continue;
        }
        TokenKind next = piece[1].token.kind;
        if (piece > s->pieces.items && piece[-1].token.kind == TOKEN_COMMA) continue;
        piece->is_dropped =
            VEC_LAST(is_tall) || is_first || next == TOKEN_CLOSE_BRACE || next == TOKEN_SEMICOLON;
        if (is_first && next == TOKEN_CLOSE_BRACE) piece[1].has_space = false;
        piece[1].breaks |= VEC_LAST(is_tall);
    }
}

PieceList spaced_pieces(Compiler *c, const SyntaxTree *tree) {
    Spacer s = {.c = c};
    Scanner scanner = {c, &(SyntaxTree){.source = tree->source}, 0};
    for (int item = 0; !s.pieces.count || VEC_LAST(s.pieces).token.kind != TOKEN_END;) {
        Token token = scan_token(&scanner);
        bool starts_item =
            item < tree->items.count && tree->items.items[item]->at.start == token.at.start;
        item += starts_item;
        VEC_PUSH(c, s.pieces,
                 ((Piece){.token = token, .breaks = token.starts_line || starts_item}));
    }
    space_all(&s);
    drop_semicolons(&s);
    return s.pieces;
}

// Lays spaced tokens out in lines: indentation, blank lines and comments.
//
// What follows a bracket on its line sets the column of the lines inside it. After a bracket that
// ends its line, and in a block, they are indented instead.
#include "syntax/format.h"

#include "base/source.h"
#include "base/text.h"
#include "syntax/parse.h"
#include "syntax/spacing.h"

#include <string.h>

enum { INDENT = 2, COMMENT_GAP = 2, LINE_WIDTH = 100 };

typedef struct {
    Text code;
    int width;
    Span comment;
} Line;

typedef struct {
    int inner, outer; // The columns of the lines inside it, and of its closer.
    int anchor;       // That of the line that a block or a bracket which opens here hangs from.
    int if_column;
    bool holds_statements;
} Level;

typedef struct {
    Compiler *c;
    const SyntaxTree *tree;
    VEC(Line) lines;
    VEC(Level) levels;
    int comments_done;
    uint32_t position;        // In the source, after what has been written.
    bool may_skip, must_skip; // Whether a blank line may, or must, come next.
} Layout;

static int characters(const char *text, size_t length) {
    int count = 0;
    for (size_t i = 0; i < length; i++) count += (text[i] & 0xc0) != 0x80;
    return count;
}

static void put(Layout *l, const char *text, size_t length) {
    text_append(l->c, &VEC_LAST(l->lines).code, text, length);
    VEC_LAST(l->lines).width += characters(text, length);
}

static int line_ends_before(const Layout *l, Span at) {
    int count = 0;
    for (uint32_t i = l->position; i < at.start; i++) count += at.source->text[i] == '\n';
    return count;
}

static void start_line(Layout *l, int column, bool follows_blank) {
    if (l->must_skip || (follows_blank && l->may_skip)) VEC_PUSH(l->c, l->lines, (Line){0});
    l->must_skip = false;
    l->may_skip = true;
    VEC_PUSH(l->c, l->lines, (Line){0});
    for (int i = 0; i < column; i++) put(l, " ", 1);
}

static void put_comments_before(Layout *l, Span next, int column) {
    for (; l->comments_done < l->tree->comments.count; l->comments_done++) {
        Span at = l->tree->comments.items[l->comments_done];
        if (at.start > next.start) return;
        while (strchr(" \t\r", at.source->text[at.end - 1])) at.end--;
        int line_ends = line_ends_before(l, at);
        if (l->lines.count && !line_ends) {
            VEC_LAST(l->lines).comment = at;
        } else {
            start_line(l, column, line_ends > 1);
            put(l, at.source->text + at.start, at.end - at.start);
        }
        l->position = at.end;
    }
}

static int column_for(Level *level, const Piece *piece) {
    TokenKind kind = piece->token.kind;
    if (token_closes(kind)) return level->outer;
    if (kind == TOKEN_ELSE) return level->anchor = level->if_column;
    if (!piece->continues ||
        (piece[-1].token.kind == TOKEN_COMMA && level->holds_statements == (level->inner > 0)))
        return level->anchor = level->inner;
    if (piece[-1].ends_lambda || piece[-1].token.kind == TOKEN_EQUALS ||
        piece[-1].token.kind == TOKEN_COMPOUND)
        return level->anchor += INDENT;
    if (!level->holds_statements) return level->anchor = level->inner;
    return (level->anchor > level->inner ? level->anchor : level->inner) +
           (kind == TOKEN_DOT ? INDENT : 2 * INDENT);
}

static void open_level(Layout *l, const Piece *piece) {
    bool is_brace = piece->token.kind == TOKEN_OPEN_BRACE;
    int anchor = VEC_LAST(l->levels).anchor;
    int inner = piece[1].breaks ? anchor + INDENT : VEC_LAST(l->lines).width + is_brace;
    VEC_PUSH(l->c, l->levels, ((Level){inner, anchor, anchor, inner, is_brace}));
    l->may_skip = !piece[1].breaks;
}

static void put_piece(Layout *l, const Piece *piece) {
    Level *level = &VEC_LAST(l->levels);
    Span at = piece->token.at;
    TokenKind kind = piece->token.kind;
    if (piece->breaks || !l->lines.count) {
        int column = column_for(level, piece);
        put_comments_before(l, at, token_closes(kind) ? level->inner : column);
        start_line(l, column, line_ends_before(l, at) > 1 && !token_closes(kind));
    } else if (piece->has_space) {
        put(l, " ", 1);
    }
    if (kind == TOKEN_IF && piece[-1].token.kind != TOKEN_ELSE)
        level->if_column = VEC_LAST(l->lines).width;
    put(l, at.source->text + at.start, at.end - at.start);
    l->position = at.end;
    if (token_opens(kind)) open_level(l, piece);
    l->levels.count -= token_closes(kind);
    l->must_skip = l->levels.count == 1 && piece->is_tall && piece[1].breaks && !piece[1].continues;
}

static int comment_width(const Line *line) {
    return characters(line->comment.source->text + line->comment.start,
                      line->comment.end - line->comment.start);
}

// Comments that end neighbouring lines share a column, if they all fit there. Otherwise this gives
// 0.
static int comment_column(const Line *first, const Line *end) {
    int column = 0, widest = 0;
    for (const Line *line = first; line != end && line->comment.source; line++) {
        if (line->width > column) column = line->width;
        if (comment_width(line) > widest) widest = comment_width(line);
    }
    return column + COMMENT_GAP + widest <= LINE_WIDTH ? column : 0;
}

static const char *joined(const Layout *l) {
    Text text = {0};
    int column = 0;
    for (int i = 0; i < l->lines.count; i++) {
        const Line *line = &l->lines.items[i];
        if (!i || !line[-1].comment.source)
            column = comment_column(line, l->lines.items + l->lines.count);
        int gap = line->comment.source ? COMMENT_GAP + (column ? column - line->width : 0) : 0;
        text_printf(l->c, &text, "%s%*s%s\n", text_string(&line->code), gap, "",
                    span_text(l->c, line->comment));
    }
    return text_string(&text);
}

// A fault here must never cost the user any of their file.
static void check_same_tokens(Compiler *c, const SyntaxTree *tree, PieceList before,
                              const char *text) {
    const SyntaxTree *again =
        parse_file(c, source_from_text(c, tree->source->name, text, strlen(text)));
    const Piece *next = spaced_pieces(c, again).items;
    bool is_same =
        again->comments.count == tree->comments.count && again->items.count == tree->items.count;
    VEC_EACH (piece, before)
        if (is_same && !piece.is_dropped)
            is_same = !strcmp(span_text(c, piece.token.at), span_text(c, next++->token.at));
    if (!is_same) diag_internal(c, "formatting would change the meaning of %s", tree->source->name);
}

const char *format_file(Compiler *c, const SyntaxTree *tree) {
    Layout l = {.c = c, .tree = tree};
    VEC_PUSH(c, l.levels, (Level){.holds_statements = true});
    PieceList all = spaced_pieces(c, tree), kept = {0};
    VEC_EACH (piece, all)
        if (!piece.is_dropped) VEC_PUSH(c, kept, piece);
    for (int i = 0; i + 1 < kept.count; i++) put_piece(&l, &kept.items[i]);
    put_comments_before(&l, VEC_LAST(kept).token.at, 0);
    const char *text = joined(&l);
    check_same_tokens(c, tree, all, text);
    return text;
}

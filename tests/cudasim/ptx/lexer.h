// PTX's tokens. A mistake is reported with its line, and leaves through `escape`.
#pragma once

#include <setjmp.h>

#include "base.h"

typedef struct {
    const char *at;
    u32 length;
} Text;

#define TEXT(text) (int)(text).length, (text).at

static inline bool same_text(Text a, Text b) {
    return a.length == b.length && !memcmp(a.at, b.at, a.length);
}
static inline bool text_is(Text text, const char *word) {
    return text.length && text.at[0] == word[0] && !strncmp(text.at, word, text.length) &&
           !word[text.length];
}

typedef enum { TOKEN_END, TOKEN_WORD, TOKEN_DIRECTIVE, TOKEN_NUMBER, TOKEN_OTHER } TokenKind;

// A copy of a lexer is a bookmark.
typedef struct {
    const char *source, *next;
    Text token;
    TokenKind kind;
    u32 line;
    jmp_buf *escape;
} Lexer;

typedef enum {
    NO_TYPE,
    PRED,
    B8,
    B16,
    B32,
    B64,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    F16,
    BF16,
    F16X2,
    BF16X2,
    TF32,
    F32,
    F64,
    TYPE_COUNT
} Type;

Type type_named(Text name); // Without the dot.
u32 size_of(Type type);
static inline bool is_signed(Type type) { return type >= S8 && type <= S64; }
static inline bool is_float(Type type) { return type >= F16; }
static inline bool is_half(Type type) { return type >= F16 && type <= BF16X2; }

Lexer start_lexer(const char *source, jmp_buf *escape);
Text advance(Lexer *lexer); // Gives the token that it passes.
bool accept(Lexer *lexer, const char *token);
void expect(Lexer *lexer, const char *token);
Text expect_word(Lexer *lexer);
u64 expect_literal(Lexer *lexer, Type type); // The bits of a number, as that type.
void skip_line(Lexer *lexer);
void skip_past(Lexer *lexer, const char *token);
void skip_braces(Lexer *lexer);
Text source_line(const char *source, u32 line);
_Noreturn void reject(const Lexer *lexer, const char *format, ...) PRINTF(2, 3);

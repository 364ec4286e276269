#include "ptx/lexer.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *name;
    u8 size;
} types[TYPE_COUNT] = {
    {"", 0},    {"pred", 0}, {"b8", 1},    {"b16", 2},    {"b32", 4},  {"b64", 8}, {"u8", 1},
    {"u16", 2}, {"u32", 4},  {"u64", 8},   {"s8", 1},     {"s16", 2},  {"s32", 4}, {"s64", 8},
    {"f16", 2}, {"bf16", 2}, {"f16x2", 4}, {"bf16x2", 4}, {"tf32", 4}, {"f32", 4}, {"f64", 8},
};

Type type_named(Text name) {
    for (Type type = PRED; type < TYPE_COUNT; type++)
        if (text_is(name, types[type].name)) return type;
    return NO_TYPE;
}

u32 size_of(Type type) { return types[type].size; }

Text source_line(const char *source, u32 line) {
    for (const char *end; line > 1 && (end = strchr(source, '\n')); line--) source = end + 1;
    source += strspn(source, " \t");
    return (Text){source, MIN(strcspn(source, "\n"), 200)};
}

void reject(const Lexer *lexer, const char *format, ...) {
    char why[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    Text line = source_line(lexer->source, lexer->line);
    report("invalid or unsupported PTX: %s\n  at PTX line %u: %.*s", why, lexer->line, TEXT(line));
    longjmp(*lexer->escape, 1);
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool in_name(char c) {
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || is_digit(c) || c == '_' || c == '$' || c == '%';
}

static const char *skip_space(Lexer *lexer, const char *p) {
    for (;;) {
        if (*p == ' ' || *p == '\t' || *p == '\r' || *p == '\n') {
            lexer->line += *p++ == '\n';
        } else if (p[0] == '/' && p[1] == '/') {
            p += strcspn(p, "\n");
        } else if (p[0] == '/' && p[1] == '*') {
            for (p += 2; *p && !(p[0] == '*' && p[1] == '/'); p++) lexer->line += *p == '\n';
            if (*p) p += 2;
        } else {
            return p;
        }
    }
}

// An opcode with its modifiers is one word, as is `%tid.x`; `.reg.b16` is two directives.
static const char *scan(const char *p, TokenKind *kind) {
    if (*p == '.') {
        *kind = TOKEN_DIRECTIVE;
        for (p++; in_name(*p);) p++;
    } else if (is_digit(*p)) {
        *kind = TOKEN_NUMBER;
        bool decimal = false;
        for (; in_name(*p) || *p == '.' || (decimal && (*p == '-' || *p == '+')); p++)
            decimal |= *p == '.';
    } else if (in_name(*p)) {
        *kind = TOKEN_WORD;
        while (in_name(*p) || *p == '.' || (p[0] == ':' && p[1] == ':')) p += *p == ':' ? 2 : 1;
    } else {
        *kind = *p ? TOKEN_OTHER : TOKEN_END;
        if (*p == '"') p += 1 + strcspn(p + 1, "\"\n");
        if (*p && *p != '\n') p++;
    }
    return p;
}

Text advance(Lexer *lexer) {
    Text passed = lexer->token;
    const char *start = skip_space(lexer, lexer->next);
    lexer->next = scan(start, &lexer->kind);
    lexer->token = (Text){start, lexer->next - start};
    return passed;
}

Lexer start_lexer(const char *source, jmp_buf *escape) {
    Lexer lexer = {.source = source, .next = source, .line = 1, .escape = escape};
    advance(&lexer);
    return lexer;
}

bool accept(Lexer *lexer, const char *token) {
    if (!text_is(lexer->token, token)) return false;
    advance(lexer);
    return true;
}

void expect(Lexer *lexer, const char *token) {
    if (!accept(lexer, token)) reject(lexer, "expected `%s` at `%.*s`", token, TEXT(lexer->token));
}

Text expect_word(Lexer *lexer) {
    if (lexer->kind != TOKEN_WORD) reject(lexer, "expected a name at `%.*s`", TEXT(lexer->token));
    return advance(lexer);
}

static u64 float_literal(const Lexer *lexer, double value, Type type) {
    union {
        double f64;
        float f32;
        u64 b64;
        u32 b32;
    } bits = {value};
    if (size_of(type) == 8) return bits.b64;
    if (size_of(type) != 4) reject(lexer, "a floating-point literal cannot have this type");
    bits.f32 = (float)value;
    return bits.b32;
}

u64 expect_literal(Lexer *lexer, Type type) {
    bool negative = accept(lexer, "-");
    Text text = lexer->token;
    if (lexer->kind != TOKEN_NUMBER) reject(lexer, "expected a number at `%.*s`", TEXT(text));
    char form = text.at[0] == '0' && text.length > 2 ? text.at[1] | 32 : 0, *end;
    union {
        u64 b64;
        double f64;
        float f32;
    } bits;
    if (form == 'f' || form == 'd') {
        u32 size = form == 'f' ? 4 : 8;
        bits.b64 = strtoull(text.at + 2, &end, 16) ^ (u64)negative << (size * 8 - 1);
        if (size != size_of(type))
            bits.b64 = float_literal(lexer, size == 4 ? bits.f32 : bits.f64, type);
    } else if (memchr(text.at, '.', text.length)) {
        bits.b64 = float_literal(lexer, strtod(text.at, &end) * (negative ? -1 : 1), type);
    } else {
        bits.b64 = form == 'b' ? strtoull(text.at + 2, &end, 2) : strtoull(text.at, &end, 0);
        if (negative) bits.b64 = -bits.b64;
        if (is_float(type)) bits.b64 = float_literal(lexer, (double)(s64)bits.b64, type);
        end += *end == 'U';
    }
    if (end != text.at + text.length) reject(lexer, "`%.*s` is not a number", TEXT(text));
    advance(lexer);
    return bits.b64;
}

void skip_line(Lexer *lexer) {
    lexer->next += strcspn(lexer->next, "\n");
    advance(lexer);
}

void skip_past(Lexer *lexer, const char *token) {
    while (lexer->kind != TOKEN_END && !text_is(lexer->token, token)) advance(lexer);
    expect(lexer, token);
}

// Loading a module passes over every body, so this looks at as little as it can.
void skip_braces(Lexer *lexer) {
    if (!text_is(lexer->token, "{")) expect(lexer, "{");
    for (int depth = 1; depth;) {
        lexer->next += strcspn(lexer->next, "{}/\"\n");
        advance(lexer);
        if (lexer->kind == TOKEN_END) reject(lexer, "a brace is not closed");
        depth += (lexer->token.at[0] == '{') - (lexer->token.at[0] == '}');
    }
    advance(lexer);
}

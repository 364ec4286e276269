// The scanner of td source, for re2c. A source ends in NUL, and no rule reads past one, so the
// scanner needs no other bounds check. Literals are only delimited here: literal.c decodes them.
#include "base/text.h"
#include "syntax/token.h"

#include <string.h>

typedef const unsigned char *Cursor;

static Span span_between(const Scanner *scanner, Cursor start, Cursor end) {
    const Source *source = scanner->tree->source;
    Cursor text = (Cursor)source->text;
    return (Span){source, (uint32_t)(start - text), (uint32_t)(end - text)};
}

static _Noreturn void fail(Compiler *c, Span at, const char *message, const char *hint) {
    Diagnostic *d = diag_new(c, at, "%s", message);
    diag_hint(c, d, "%s", hint);
    diag_raise(c, d);
}

// Word processors and web pages put these in place of ASCII.
static const char *lookalike_hint(unsigned code) {
    if (code >= 0x2018 && code <= 0x201f) return "this is a curly quote; write a straight `\"`";
    if (code == 0xa0 || code == 0x202f) return "this is a no-break space; write a plain space";
    if ((code >= 0x2000 && code <= 0x200a) || code == 0x3000) return "this is a special space; write a plain one";
    if ((code >= 0x200b && code <= 0x200f) || code == 0xfeff) return "it is invisible; delete it";
    if ((code >= 0x2010 && code <= 0x2015) || code == 0x2212) return "this is a dash; write `-`";
    return "only strings and comments may hold characters outside ASCII";
}

// `at` is the first byte of something that no rule matches.
static _Noreturn void fail_at_character(Compiler *c, Span at) {
    const char *chars = at.source->text + at.start;
    unsigned char first = (unsigned char)*chars;
    int length = utf8_length(chars);
    if (first == 0 || length == 0)
        fail(c, at, string_format(c, "this is not UTF-8 text: it holds the byte 0x%02x", first),
             "a program must be a text file, saved as UTF-8");
    if (first < ' ' || first == 0x7f)
        diag_fail(c, at, "unexpected control character 0x%02x", first);
    if (length == 1) diag_fail(c, at, "unexpected character `%c`", first);

    unsigned code = first & (0xffU >> (length + 1));
    for (int i = 1; i < length; i++) code = code << 6 | (chars[i] & 0x3fU);
    at.end = at.start + (uint32_t)length;
    fail(c, at, string_format(c, "unexpected character `%.*s` (U+%04X)", length, chars, code),
         lookalike_hint(code));
}

static void keep_comment(Scanner *scanner, Span at) {
    const char *text = at.source->text;
    for (uint32_t i = at.start; i < at.end;) {
        // An editor shows what follows as more lines, but the comment would take them all.
        if (text[i] == '\r' && at.end == at.source->length && text[i + strspn(text + i, " \t\r")])
            fail(scanner->c, (Span){at.source, i, i + 1}, "this line ends in a carriage return alone",
                 "save the file with LF or CRLF line ends");
        int length = (unsigned char)text[i] < 0x80 ? 1 : utf8_length(text + i);
        if (length == 0) fail_at_character(scanner->c, (Span){at.source, i, i + 1});
        i += (uint32_t)length;
    }
    if (text[at.end - 1] == '\r') at.end--;
    VEC_PUSH(scanner->c, scanner->tree->comments, at);
}

#define HERE span_between(scanner, start, cursor)
#define GIVE(token_kind, token_op)                                                                 \
    return scanner->position = HERE.end, (Token){token_kind, HERE, token_op, starts_line}
#define PLAIN(tag) GIVE(TOKEN_##tag, OPERATOR_OR)
#define OPERATOR(tag) GIVE(TOKEN_OPERATOR, OPERATOR_##tag)
#define COMPOUND(tag) GIVE(TOKEN_COMPOUND, OPERATOR_##tag)

Token scan_token(Scanner *scanner) {
    Compiler *c = scanner->c;
    const Source *source = scanner->tree->source;
    Cursor cursor = (Cursor)source->text + scanner->position, marker = cursor, context = cursor;
    bool starts_line = false;
    for (;;) {
        Cursor start = cursor;
        /*!re2c
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = cursor;
        re2c:define:YYMARKER = marker;
        re2c:define:YYCTXMARKER = context;
        re2c:yyfill:enable = 0;

        letter   = [a-zA-Z_];
        digits   = [0-9] ("_"? [0-9])*;
        hex      = '0x' ("_"? [0-9a-fA-F])+;
        exponent = 'e' [+-]? digits;
        float    = digits "." digits exponent? | digits exponent;
        in_line  = [^\n\x00];
        unclosed = ["] (in_line \ ["\\] | "\\" in_line)*;

        [ \t\r]+     { continue; }
        "\n"         { starts_line = true; continue; }
        "#" in_line* { keep_comment(scanner, HERE); continue; }
        "\x00" {
            if (HERE.start < source->length) fail_at_character(c, HERE);
            cursor = start;
            PLAIN(END);
        }

        digits | hex  { PLAIN(INT); }
        float         { PLAIN(FLOAT); }
        unclosed ["]  { PLAIN(STRING); }

        "break"    { PLAIN(BREAK); }
        "const"    { PLAIN(CONST); }
        "continue" { PLAIN(CONTINUE); }
        "else"     { PLAIN(ELSE); }
        "export"   { PLAIN(EXPORT); }
        "false"    { PLAIN(FALSE); }
        "fn"       { PLAIN(FN); }
        "for"      { PLAIN(FOR); }
        "if"       { PLAIN(IF); }
        "import"   { PLAIN(IMPORT); }
        "in"       { PLAIN(IN); }
        "inout"    { PLAIN(INOUT); }
        "let"      { PLAIN(LET); }
        "none"     { PLAIN(NONE); }
        "return"   { PLAIN(RETURN); }
        "struct"   { PLAIN(STRUCT); }
        "true"     { PLAIN(TRUE); }
        "var"      { PLAIN(VAR); }
        "while"    { PLAIN(WHILE); }
        "_"        { PLAIN(WILDCARD); }
        "and"      { OPERATOR(AND); }
        "not"      { OPERATOR(NOT); }
        "or"       { OPERATOR(OR); }
        letter (letter | [0-9])* { PLAIN(NAME); }

        "("   { PLAIN(OPEN_PAREN); }
        ")"   { PLAIN(CLOSE_PAREN); }
        "["   { PLAIN(OPEN_BRACKET); }
        "]"   { PLAIN(CLOSE_BRACKET); }
        "{"   { PLAIN(OPEN_BRACE); }
        "}"   { PLAIN(CLOSE_BRACE); }
        ","   { PLAIN(COMMA); }
        ":"   { PLAIN(COLON); }
        ";"   { PLAIN(SEMICOLON); }
        "."   { PLAIN(DOT); }
        ".."  { PLAIN(TWO_DOTS); }
        "..." { PLAIN(ELLIPSIS); }
        "||"  { PLAIN(TWO_BARS); }
        "->"  { PLAIN(ARROW); }
        "="   { PLAIN(EQUALS); }

        "==" { OPERATOR(EQ); }
        "!=" { OPERATOR(NE); }
        "<"  { OPERATOR(LT); }
        "<=" { OPERATOR(LE); }
        ">"  { OPERATOR(GT); }
        ">=" { OPERATOR(GE); }
        "~"  { OPERATOR(INVERT); }
        "|"  { OPERATOR(BIT_OR); }    "|="  { COMPOUND(BIT_OR); }
        "^"  { OPERATOR(BIT_XOR); }   "^="  { COMPOUND(BIT_XOR); }
        "&"  { OPERATOR(BIT_AND); }   "&="  { COMPOUND(BIT_AND); }
        "<<" { OPERATOR(SHL); }       "<<=" { COMPOUND(SHL); }
        ">>" { OPERATOR(SHR); }       ">>=" { COMPOUND(SHR); }
        "+"  { OPERATOR(ADD); }       "+="  { COMPOUND(ADD); }
        "-"  { OPERATOR(SUB); }       "-="  { COMPOUND(SUB); }
        "*"  { OPERATOR(MUL); }       "*="  { COMPOUND(MUL); }
        "/"  { OPERATOR(DIV); }       "/="  { COMPOUND(DIV); }
        "//" { OPERATOR(FLOORDIV); }  "//=" { COMPOUND(FLOORDIV); }
        "%"  { OPERATOR(MOD); }       "%="  { COMPOUND(MOD); }
        "@"  { OPERATOR(MATMUL); }    "@="  { COMPOUND(MATMUL); }
        "**" { OPERATOR(POW); }       "**=" { COMPOUND(POW); }

        // The parser rejects these, with a hint from syntax_error.c.
        "&&" | "!" | "++" | "=>" | "/*" | "'" | "?" | "\\" | ":=" { PLAIN(FOREIGN); }

        // Near misses. A longer or earlier rule above wins.
        (digits | hex | float) letter (letter | [0-9])* {
            fail(c, HERE, string_format(c, "`%s` is not a number", span_text(c, HERE)),
                 "numbers look like 12, 1_000, 0xff, 0.5 or 1e-5, and take no suffix");
        }
        "." digits {
            fail(c, HERE, "a number needs a digit before its point",
                 string_format(c, "write `0%s`; a tuple's items are `t[0]`, `t[1]` and so on",
                               span_text(c, HERE)));
        }
        digits "." / ([^a-zA-Z0-9_.] | exponent) {
            fail(c, HERE, "a number needs a digit after its point",
                 string_format(c, "write `%s0`", span_text(c, HERE)));
        }
        unclosed {
            fail(c, HERE, "this string is never closed",
                 "a string ends with `\"` on the same line; write a line end in it as `\\n`");
        }
        * { fail_at_character(c, HERE); }
        */
    }
}

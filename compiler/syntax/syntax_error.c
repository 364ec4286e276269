// Words the error at a token that the grammar does not allow. Most such slips are habits from
// Python, C or Rust, so the hint comes from tables of those: by the word that opened the statement,
// or by the token itself.
#include <string.h>

#include "base/text.h"
#include "syntax/parser.h"

typedef struct {
    const char *spelling, *hint;
} Habit;

static const char function_hint[] = "a function is written `fn name(x: f32[N]) -> f32[N] { ... }`";
static const char comment_hint[] = "a comment starts with `#`";
static const char lambda_hint[] = "a lambda is written `|x| x + 1`";
static const char choice_hint[] =
    "a choice is written `if c { a } else { b }`, or `where(c, a, b)`";
static const char range_hint[] = "a range is written `range(a, b)`, and a slice `a:b`";
static const char top_level_hint[] = "this belongs at the top level of the file, outside functions";

static const Habit openers[] = {
    {"def", function_hint},
    {"func", function_hint},
    {"function", function_hint},
    {"pub", "write `export fn` for a function that the host calls; importers see every item"},
    {"class", "a record is written `struct Name { field: f32[N] }`"},
    {"use", "a module is loaded with `import name`"},
    {"elif", "write `else if`"},
    {"loop", "write `while true { ... }`"},
    {"print", "`print` is a function: write `print(...)`"},
    {"assert", "`assert` is a function: write `assert(...)`"},
};

static const Habit tokens[] = {
    {"&&", "write `and`, or `&` element by element"},
    {"||", "write `or`, or `|` element by element"},
    {"!", "write `not`, or `~` element by element"},
    {"++", "write `x += 1`"},
    {"=>", lambda_hint},
    {":=", "a new name is written `let x = ...` or `var x = ...`"},
    {"/*", comment_hint},
    {"//", comment_hint},
    {"'", "a string is written in double quotes"},
    {"?", choice_hint},
    {"if", choice_hint},
    {"\\", "a line goes on by itself after an operator or a comma, and inside brackets"},
    {"..", range_hint},
    {"else", "`else` must follow the `}` of an `if`"},
    {"is", "write `==` or `!=`, as in `x == none`"},
    {"as", "a conversion is written `f32(x)` or `x.to(f32)`"},
    {"on", "`on` belongs in a type; a value is moved with `x.to(device)`"},
    {"=", "`=` is a statement; to compare, write `==`"},
    {"fn", "functions are defined at the top level; inside one, write `let f = |x| ...`"},
    {"const", "`const` belongs at the top level; inside a function, write `let`"},
    {"struct", top_level_hint},
    {"import", top_level_hint},
    {"export", top_level_hint},
    {"inout", "`inout` is written on the parameter only, and not at the call"},
};

static const char *find_habit(const Habit *habits, int count, Token token) {
    for (int i = 0; i < count; i++)
        if (token.at.source && token_is(token, habits[i].spelling)) return habits[i].hint;
    return NULL;
}

static bool on_later_line(Token token, Token earlier) {
    return span_line(token.at) > span_line(earlier.at);
}

static const char *likeliest_hint(const Parser *p) {
    Token token = p->token, previous = p->previous;
    if (peek(p) == TOKEN_LINE_END)
        return token.kind == TOKEN_OPEN_BRACE ? "move the `{` up to the end of this line" : NULL;
    bool opens_line = token.at.start == p->line_opener.at.start;
    if (opens_line || previous.at.start == p->line_opener.at.start) {
        const char *hint = find_habit(openers, COUNT_OF(openers), p->line_opener);
        if (hint) return hint;
    }
    if (token_is(previous, "lambda")) return lambda_hint;
    if (token_is(previous, "//") && on_later_line(token, previous)) return comment_hint;
    if (token.kind == TOKEN_COLON && p->next.starts_line)
        return "a block is written in braces: `{ ... }`";
    if (token.kind == TOKEN_OPERATOR && opens_line && !token_is(token, "//"))
        return "to continue a line, end it with the operator, or wrap the whole in parentheses";
    if (token.kind == TOKEN_OPEN_BRACE && previous.kind == TOKEN_NAME)
        return "a struct is built like a call: `Name(field=value)`";
    if (token.kind == TOKEN_COMMA && !p->group.joins_lines)
        return "a tuple needs its parentheses: `(a, b)`";
    if (token.kind == TOKEN_STRING && token_is(previous, "f"))
        return "strings are joined with `+`, as in `\"step \" + str(i)`";
    return find_habit(tokens, COUNT_OF(tokens), token);
}

static const char *describe(Compiler *c, Token token) {
    enum { LONGEST_SHOWN = 40 };
    if (token.kind == TOKEN_END) return "the end of the file";
    if (token.kind == TOKEN_STRING) return "a string";
    const char *text = span_text(c, token.at);
    return string_format(c, "`%.*s%s`", LONGEST_SHOWN, text,
                         strlen(text) > LONGEST_SHOWN ? "..." : "");
}

// Whether the real fault may well be that the innermost bracket was never closed.
static bool group_looks_unclosed(const Parser *p) {
    TokenKind kind = p->token.kind;
    if (!p->group.opener.at.source || peek(p) == TOKEN_LINE_END) return false;
    if (kind == TOKEN_END) return true;
    if (p->group.joins_lines) return on_later_line(p->token, p->group.opener);
    bool is_item = kind == TOKEN_FN || kind == TOKEN_EXPORT || kind == TOKEN_STRUCT;
    return is_item && span_column(p->token.at) == 1;
}

Diagnostic *expected(Parser *p, const char *what) {
    Span at = p->token.at;
    bool at_line_end = peek(p) == TOKEN_LINE_END;
    if (at_line_end || p->token.kind == TOKEN_END) at.start = at.end = p->previous.at.end;
    Diagnostic *d = diag_new(p->c, at, "expected %s, found %s", what,
                             at_line_end ? "the end of the line" : describe(p->c, p->token));
    if (group_looks_unclosed(p))
        diag_note(p->c, d, p->group.opener.at, "this %s is still open",
                  describe(p->c, p->group.opener));
    return d;
}

void fail_expected(Parser *p, const char *what) {
    Diagnostic *d = expected(p, what);
    const char *hint = likeliest_hint(p);
    if (hint) diag_hint(p->c, d, "%s", hint);
    diag_raise(p->c, d);
}

void fail_with_hint(Parser *p, Span at, const char *message, const char *hint) {
    Diagnostic *d = diag_new(p->c, at, "%s", message);
    diag_hint(p->c, d, "%s", hint);
    diag_raise(p->c, d);
}

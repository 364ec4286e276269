// Files and their items. Each function sits under the rule that it reads.
#include "syntax/parse.h"

#include "syntax/literal.h"
#include "syntax/parser.h"

#include <string.h>

static Name parse_string(Parser *p, const char *where) {
    Span at = expect(p, TOKEN_STRING, where).at;
    return (Name){literal_string(p->c, at), at};
}

// NAME | STRING
static void parse_module(Parser *p, Item *item) {
    item->is_path = peek(p) == TOKEN_STRING;
    item->module = item->is_path ? parse_string(p, "")
                                 : expect_name(p, "a module's name, or a path in quotes");
    if (peek(p) == TOKEN_DOT)
        fail_with_hint(p, p->token.at, "a module's name has no dots",
                       "write `import name` for name.td, or `import \"folder/name.td\" as name`");
}

// "import" NAME | "import" STRING "as" NAME
static void parse_import(Parser *p, Item *item) {
    item->kind = ITEM_IMPORT;
    parse_module(p, item);
    item->name = item->module;
    if (item->is_path) {
        if (!at_word(p, "as")) fail_expected(p, "`as` and a name for the module");
        advance(p);
        item->name = expect_name(p, "a name for the module");
    } else if (at_word(p, "as") && !strcmp(item->module.text, "numpy")) {
        fail_with_hint(
            p, item->module.at, "td has no module `numpy`",
            "its functions need no import and no prefix: write `exp(x)`, not `np.exp(x)`");
    } else if (at_word(p, "as")) {
        fail_with_hint(p, p->token.at, "only a path can be imported under another name",
                       "write `import \"name.td\" as other`, or `from name import a, b`");
    }
}

// `from` and `test` are not reserved, but no expression has a name or a string right after a name.
static bool is_used_as_keyword(const Parser *p) {
    return (p->next.kind == TOKEN_NAME || p->next.kind == TOKEN_STRING) && !p->next.starts_line;
}

// After a trailing comma, the next line may open an item instead.
static bool at_imported_name(const Parser *p) {
    return p->token.kind == TOKEN_NAME && !(p->token.starts_line && is_used_as_keyword(p));
}

// "from" (NAME | STRING) "import" NAME,+
static void parse_from(Parser *p, Item *item) {
    item->kind = ITEM_FROM;
    parse_module(p, item);
    expect(p, TOKEN_IMPORT, "after the module");
    Map seen = {0};
    for (;;) {
        VEC_PUSH(p->c, item->names, expect_name(p, "a name to import"));
        require_unique(p, &seen, VEC_LAST(item->names), "name");
        if (!accept_token(p, TOKEN_COMMA) || !at_imported_name(p)) return;
        skip_line_end(p);
    }
}

// "const" NAME "=" expr
static void parse_const(Parser *p, Item *item) {
    item->kind = ITEM_CONST;
    item->name = expect_name(p, "the constant's name");
    if (peek(p) == TOKEN_COLON)
        fail_with_hint(p, p->token.at, "a constant is written without a type",
                       "to fix its type, convert the value: `const X = f64(0.1)`");
    expect(p, TOKEN_EQUALS, "and a value");
    skip_line_end(p);
    item->body = parse_expr(p);
}

// field = ["buffer"] WORD ":" type
static Member parse_struct_field(Parser *p) {
    Member field = {.at = p->token.at};
    field.is_buffer = at_word(p, "buffer") && p->next.kind != TOKEN_COLON;
    if (field.is_buffer) advance(p);
    field.name = expect_word(p, "a field's name");
    expect(p, TOKEN_COLON, "and the field's type");
    field.type = parse_type(p);
    field.at = span_since(p, field.at);
    if (peek(p) == TOKEN_EQUALS)
        fail_with_hint(p, p->token.at, "a field has no default value",
                       "write a function that builds the struct, with defaults for its parameters");
    return field;
}

// param = ["inout"] NAME [":" type] ["=" expr]
static Member parse_parameter(Parser *p) {
    Member parameter = {.at = p->token.at};
    parameter.is_inout = accept_token(p, TOKEN_INOUT);
    parameter.name = expect_name(p, "a parameter's name");
    if (accept_token(p, TOKEN_COLON)) parameter.type = parse_type(p);
    if (accept_token(p, TOKEN_EQUALS)) parameter.default_value = parse_expr(p);
    parameter.at = span_since(p, parameter.at);
    return parameter;
}

static void parse_members(Parser *p, Item *item) {
    bool are_fields = item->kind == ITEM_STRUCT;
    Group outer = are_fields ? open_group(p, TOKEN_OPEN_BRACE, "and the struct's fields")
                             : open_group(p, TOKEN_OPEN_PAREN, "and the function's parameters");
    Map seen = {0};
    while (more_items(p, item->members.count)) {
        Member member = are_fields ? parse_struct_field(p) : parse_parameter(p);
        require_unique(p, &seen, member.name, are_fields ? "field" : "parameter");
        VEC_PUSH(p->c, item->members, member);
    }
    close_group(p, outer);
}

// "struct" NAME ["[" NAME,+ "]"] "{" field,* "}"
static void parse_struct(Parser *p, Item *item) {
    item->kind = ITEM_STRUCT;
    item->name = expect_name(p, "the struct's name");
    if (peek(p) == TOKEN_OPEN_BRACKET) {
        Group outer = open_group(p, TOKEN_OPEN_BRACKET, "");
        Map seen = {0};
        do {
            VEC_PUSH(p->c, item->names, expect_name(p, "the name of a size or type"));
            require_unique(p, &seen, VEC_LAST(item->names), "parameter");
        } while (more_items(p, item->names.count));
        close_group(p, outer);
    }
    parse_members(p, item);
}

// "fn" NAME "(" param,* ")" ["->" type] block
static void parse_function(Parser *p, Item *item) {
    item->kind = ITEM_FN;
    item->name = expect_name(p, "the function's name");
    if (peek(p) == TOKEN_OPEN_BRACKET || at_operator(p, OPERATOR_LT))
        fail_with_hint(p, p->token.at, "a function does not declare its sizes",
                       "a capitalised name in a parameter's type is a variable: `fn f(x: T[N])`");
    parse_members(p, item);
    if (peek(p) == TOKEN_COLON && !p->next.starts_line)
        fail_with_hint(p, p->token.at, "a result's type follows `->`",
                       "write `fn f(x: f32) -> f32 { ... }`");
    if (accept_token(p, TOKEN_ARROW)) item->result = parse_type(p);
    item->body = parse_block(p, "to start the function's body");
}

// "export" "fn" ...
static void parse_export(Parser *p, Item *item) {
    if (!accept_token(p, TOKEN_FN)) diag_raise(p->c, expected(p, "`fn` after `export`"));
    item->is_exported = true;
    parse_function(p, item);
}

// "test" STRING block
static void parse_test(Parser *p, Item *item) {
    item->kind = ITEM_TEST;
    item->name = parse_string(p, "that names the test");
    item->body = parse_block(p, "to start the test's body");
}

static _Noreturn void fail_not_an_item(Parser *p) {
    static const char items[] = "`fn`, `struct`, `const`, `import` or `test`";
    TokenKind kind = peek(p), next = p->next.kind;
    bool is_statement = kind == TOKEN_LET || kind == TOKEN_VAR || kind == TOKEN_FOR ||
                        kind == TOKEN_WHILE || kind == TOKEN_IF ||
                        (kind == TOKEN_NAME && (next == TOKEN_OPEN_PAREN || next == TOKEN_EQUALS));
    if (!is_statement) fail_expected(p, items);
    Diagnostic *d = expected(p, items);
    diag_hint(p->c, d,
              "statements belong in a function, such as `fn main() { ... }`; a value "
              "outside functions is a `const`");
    diag_raise(p->c, d);
}

typedef struct {
    const char *word;
    void (*parse)(Parser *p, Item *item);
    // After an error, parsing goes on at a line that starts like this. It is text and not tokens,
    // since what is skipped may not scan. Imports have none.
    const char *line_start;
} ItemRule;

static const ItemRule item_rules[] = {
    {"fn", parse_function, "fn "},       {"export", parse_export, "export "},
    {"struct", parse_struct, "struct "}, {"const", parse_const, "const "},
    {"test", parse_test, "test \""},     {"import", parse_import, NULL},
    {"from", parse_from, NULL},
};

// The rule that the current token opens, or NULL.
static const ItemRule *find_item_rule(const Parser *p) {
    for (int i = 0; i < COUNT_OF(item_rules); i++)
        if (token_is(p->token, item_rules[i].word)) return &item_rules[i];
    return NULL;
}

static Item *parse_item(Parser *p) {
    p->line_opener = p->token;
    const ItemRule *rule = find_item_rule(p);
    if (!rule) fail_not_an_item(p);
    Item *item = NEW(p->c, Item);
    item->at = advance(p).at;
    rule->parse(p, item);
    item->at = span_since(p, item->at);
    check_restricted(p);
    expect_terminator(p);
    return item;
}

bool starts_with_item(Compiler *c, const Source *source) {
    Parser p;
    parser_start(&p, c, &(SyntaxTree){.source = source}, 0);
    return find_item_rule(&p) && (p.token.kind != TOKEN_NAME || is_used_as_keyword(&p));
}

typedef struct {
    Compiler *c;
    SyntaxTree *tree;
    uint32_t start;
    Parser parser;
} Parsing;

static void parse_items(void *data) {
    Parsing *parsing = data;
    Parser *p = &parsing->parser;
    parser_start(p, parsing->c, parsing->tree, parsing->start);
    for (skip_separators(p); peek(p) != TOKEN_END; skip_separators(p))
        VEC_PUSH(p->c, parsing->tree->items, parse_item(p));
}

static bool can_resume_at(const char *line) {
    for (int i = 0; i < COUNT_OF(item_rules); i++) {
        const char *start = item_rules[i].line_start;
        if (start && strncmp(line, start, strlen(start)) == 0) return true;
    }
    return false;
}

// Moves to the next line where parsing can go on after an error. False if there is none.
static bool recover(Parsing *parsing) {
    const char *text = parsing->tree->source->text;
    uint32_t read = parsing->parser.previous.at.end;
    for (const char *at = text + (read > parsing->start ? read : parsing->start); *at; at++) {
        if (*at != '\n' || !can_resume_at(at + 1)) continue;
        parsing->start = (uint32_t)(at + 1 - text);
        return true;
    }
    return false;
}

SyntaxTree *parse_file(Compiler *c, const Source *source) {
    enum { MOST_ERRORS = 20 };
    Parsing parsing = {.c = c, .tree = NEW(c, SyntaxTree)};
    parsing.tree->source = source;
    if (compiler_try(c, parse_items, &parsing)) return parsing.tree;
    for (int errors = 1;
         errors < MOST_ERRORS && parsing.parser.tokens < MAX_TOKENS && recover(&parsing); errors++)
        if (compiler_try(c, parse_items, &parsing)) break;
    compiler_unwind(c);
}

Expr *parse_expression(Compiler *c, const Source *source) {
    SyntaxTree tree = {.source = source};
    Parser p;
    parser_start(&p, c, &tree, 0);
    Expr *e = parse_expr(&p);
    check_restricted(&p);
    skip_line_end(&p);
    if (peek(&p) != TOKEN_END) fail_expected(&p, "the end of the expression");
    return e;
}

// The scanner and the parser. Trees are compared as text, with every node in parentheses.
#include <criterion/criterion.h>
#include <string.h>

#include "base/source.h"
#include "base/text.h"
#include "syntax/parse.h"

static Compiler *c;
static Text shown;

static void start(void) { c = compiler_new(); }
static void stop(void) { compiler_free(c); }
TestSuite(parse, .init = start, .fini = stop);

static void put(const char *string) { text_printf(c, &shown, "%s", string); }
static void show(const Expr *e);

static void show_after(const char *before, const Expr *e) {
    put(before);
    show(e);
}

static void show_items(ExprList items) {
    VEC_EACH (item, items) show_after(" ", item);
}

static void show_statement(const Stmt *s) {
    static const char *const words[] = {
        [STMT_LET] = "let",       [STMT_ASSIGN] = "=",    [STMT_FOR] = "for",
        [STMT_WHILE] = "while",   [STMT_BREAK] = "break", [STMT_CONTINUE] = "continue",
        [STMT_RETURN] = "return", [STMT_EXPR] = "do",
    };
    text_printf(c, &shown, " (%s%s", s->is_compound ? operator_spelling(s->op) : "",
                s->is_var ? "var" : words[s->kind]);
    const Expr *parts[] = {s->target, s->type, s->value, s->body};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (parts[i]) show_after(" ", parts[i]);
    put(")");
}

static bool show_leaf(const Expr *e) {
    switch (e->kind) {
    case EXPR_INT: text_printf(c, &shown, "%llu", (unsigned long long)e->integer); return true;
    case EXPR_FLOAT: text_printf(c, &shown, "%.17gf", e->real); return true;
    case EXPR_BOOL: put(e->truth ? "true" : "false"); return true;
    case EXPR_STRING: text_printf(c, &shown, "'%s'", e->string); return true;
    case EXPR_NONE: put("none"); return true;
    case EXPR_NAME: put(e->name.text); return true;
    case EXPR_CUDA: text_printf(c, &shown, "gpu%d", (int)e->integer); return true;
    case EXPR_ELLIPSIS: put("..."); return true;
    case EXPR_WILDCARD: put("_"); return true;
    case EXPR_AXES: text_printf(c, &shown, "..%s", e->name.text); return true;
    default: return false;
    }
}

static void show_parts(const char *word, int count, const Expr *a, const Expr *b, const Expr *d) {
    const Expr *parts[] = {a, b, d};
    put(word);
    for (int i = 0; i < count; i++) show_after(" ", parts[i]);
}

static void show(const Expr *e) {
    if (!e) put("-");
    if (!e || show_leaf(e)) return;
    put("(");
    switch (e->kind) {
    case EXPR_UNARY: show_parts(operator_spelling(e->op), 1, e->base, NULL, NULL); break;
    case EXPR_BINARY: show_parts(operator_spelling(e->op), 2, e->left, e->right, NULL); break;
    case EXPR_SLICE: show_parts(":", 3, e->start, e->stop, e->step); break;
    case EXPR_IF: show_parts("if", 3, e->condition, e->body, e->otherwise); break;
    case EXPR_LIST_FOR: show_parts("list-for", 3, e->body, e->pattern, e->sequence); break;
    case EXPR_ON: show_parts("on", 2, e->base, e->device, NULL); break;
    case EXPR_FIELD: show_after(string_format(c, ".%s ", e->name.text), e->base); break;
    case EXPR_INDEX: show_after("index ", e->base), show_items(e->items); break;
    case EXPR_TUPLE: put("tuple"), show_items(e->items); break;
    case EXPR_LIST: put("list"), show_items(e->items); break;
    case EXPR_LAMBDA: put("lambda"), show_items(e->items), show_after(" ", e->body); break;
    case EXPR_CALL:
        show_after("call ", e->base);
        VEC_EACH (a, e->arguments)
            show_after(a.name.text ? string_format(c, " %s=", a.name.text) : " ", a.value);
        break;
    case EXPR_TENSOR_FOR:
        show_after("for ", e->body);
        VEC_EACH (i, e->indices) show_after(string_format(c, " %s<", i.name.text), i.extent);
        break;
    default:
        put("block");
        VEC_EACH (s, e->statements) show_statement(s);
    }
    put(")");
}

typedef struct {
    const char *text;
    size_t length;
    bool is_file;
    SyntaxTree *tree;
} Job;

static void run(void *data) {
    Job *job = data;
    Source *source = source_from_text(c, "t.td", job->text, job->length);
    if (job->is_file)
        job->tree = parse_file(c, source);
    else
        show(parse_expression(c, source));
}

static bool attempt(Job *job) {
    stop();
    start();
    shown = (Text){0};
    return compiler_try(c, run, job);
}

static SyntaxTree *file(const char *text) {
    Job job = {text, strlen(text), true, NULL};
    cr_assert(attempt(&job), "%s", diag_report(c));
    return job.tree;
}

static void reads(const char *text, const char *tree) {
    cr_expect(attempt(&(Job){text, strlen(text), false, NULL}), "%s", diag_report(c));
    cr_expect_str_eq(text_string(&shown), tree, "%s gave %s", text, text_string(&shown));
}

static void rejects_as(bool is_file, const char *text, const char *message) {
    cr_expect(!attempt(&(Job){text, strlen(text), is_file, NULL}), "accepted: %s", text);
    cr_expect(strstr(diag_report(c), message), "wanted \"%s\" in:\n%s", message, diag_report(c));
}

static void rejects(const char *text, const char *message) { rejects_as(false, text, message); }
static void rejects_file(const char *text, const char *message) { rejects_as(true, text, message); }

Test(parse, numbers) {
    reads("[12, 1_000, 0xff, 0XA_b, 0]", "(list 12 1000 255 171 0)");
    reads("18446744073709551615", "18446744073709551615");
    reads("[0.5, 1e-5, 1_0.2_5E+2, 1e-999]", "(list 0.5f 1.0000000000000001e-05f 1025f 0f)");
    reads("1.to(f32)", "(call (.to 1) f32)");
    rejects("18446744073709551616", "does not fit in 64 bits");
    rejects("1e99999999999999999999", "does not fit in an f64");
    rejects("017", "write `17`");
    rejects("1.5f", "`1.5f` is not a number");
    rejects("1__0", "is not a number");
    rejects("0x", "is not a number");
    rejects(".5", "write `0.5`");
    rejects("2. * x", "write `2.0`");
}

Test(parse, strings) {
    reads("\"a\\tb\\\\\\\"#\"", "'a\tb\\\"#'");
    reads("\"\\x41\\101\\u00e9\\u20ac\\U0001F600\xc3\xa9\"",
          "'AA\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\xc3\xa9'");
    rejects("\"abc\nd\"", "never closed");
    rejects("\"abc\\", "never closed");
    rejects("\"\\q\"", "1:2: error: unknown escape");
    rejects("\"\\0\"", "NUL");
    rejects("\"\\u12\"", "4 hexadecimal digits");
    rejects("\"\\ud800\"", "not a Unicode character");
    rejects("\"\\777\"", "more than a byte");
    rejects("\"\\xff\"", "not valid UTF-8");
}

Test(parse, precedence_is_pythons) {
    reads("a or b and not c == d", "(or a (and b (not (== c d))))");
    reads("a < b | c ^ d & e << f + g * h", "(< a (| b (^ c (& d (<< e (+ f (* g h)))))))");
    reads("a - b - c // d % e @ f", "(- (- a b) (@ (% (// c d) e) f))");
    reads("-a ** -b ** c * ~d", "(* (- (** a (- (** b c)))) (~ d))");
    reads("-x.f(a)[0].T", "(- (.T (index (call (.f x) a) 0)))");
    reads("(a < b) == c", "(== (< a b) c)");
    rejects("a < b < c", "do not chain");
    rejects("a == not b", "`(not x)`");
}

Test(parse, tuples_lists_and_calls) {
    reads("((a), (a,), (a, b,), [], [a,])", "(tuple a (tuple a) (tuple a b) (list) (list a))");
    reads("f(a, in=b, none=c,)", "(call f a in=b none=c)");
    reads("x.for.not", "(.not (.for x))");
    reads("[a for (a, _) in b]", "(list-for a (tuple a _) b)");
    rejects("()", "cannot be empty");
    rejects("f(a=1, 2)", "follows a named one");
    rejects("f(a=1, a=2)", "the argument `a` appears twice");
    rejects("[a for a in b if c]", "no filter");
    rejects("f(_)", "`_` has no value");
}

Test(parse, subscripts) {
    reads("x[:, 1:, :-1, ::2, a:b:c, ..., none]",
          "(index x (: - - -) (: 1 - -) (: - (- 1) -) (: - - 2) (: a b c) ... none)");
    reads("f(cuda:1, cuda, x[cuda:1])", "(call f gpu1 cuda (index x (: cuda 1 -)))");
    rejects("x[]", "empty");
    rejects("x[..., ...]", "only one `...`");
    rejects("x[..B]", "only in a type");
    rejects("f(x on cpu)", "x.to(device)");
    rejects("f(cuda:i)", "device(\"cuda\", i)");
}

Test(parse, index_notation) {
    reads("(e for i < M + 1, j,)", "(for e i<(+ M 1) j<-)");
    reads("sum(a[k] for k)", "(call sum (for (index a k) k<-))");
    reads("((0 for _ < 2, _ < 3),)", "(tuple (for 0 _<2 _<3))");
    reads("{ let y[i, j < 2] =\n e }", "(block (let y (for e i<- j<2)))");
    rejects("sum(e for i, axis=0)", "only argument");
    rejects("f(a, e for i)", "parentheses of its own");
    rejects("(e for i in range(3))", "`for i < n`");
    rejects("(e for i, i)", "the index `i` appears twice");
}

Test(parse, lambdas) {
    reads("|a, (b, _),|\n a | b", "(lambda a (tuple b _) (| a b))");
    reads("f(|| 1, |x| |y| x + y)", "(call f (lambda 1) (lambda x (lambda y (+ x y))))");
    rejects("|x: f32| x", "have no types");
}

Test(parse, statements) {
    reads("{ var (a, b): (f32, i64) = t; (a.x[0], _) = u; a **= 2;; return }",
          "(block (var (tuple a b) (tuple f32 i64) t) (= (tuple (index (.x a) 0) _) u) (**= a 2) "
          "(return))");
    reads("{ for i in r { while c { break }; continue } x }",
          "(block (for i r (block (while c (block (break))) (continue))) (do x))");
    rejects("{ f(x) = 1 }", "cannot be assigned to");
    rejects("{ a b }", "expected the end of the line, found `b`");
    rejects("{ break }", "not in the body of a loop");
    rejects("{ while c { f(|| { break }) } }", "cannot leave");
    rejects("{ while c { sum({ continue } for i) } }", "cannot leave");
    reads("{ while c { break; sum({ while d { break } } for i) } }",
          "(block (while c (block (break) (do (call sum (for (block (while d (block (break)))) "
          "i<-))))))");
}

Test(parse, line_ends) {
    reads("{ a\n-b\n(c)\n[d] }", "(block (do a) (do (- b)) (do c) (do (list d)))");
    reads("{ a +\n\n b\n # note\n .f }", "(block (do (+ a (.f b))))");
    reads("(a\n - b\r\n, { c\n d })", "(tuple (- a b) (block (do c) (do d)))");
    reads("{ if a { }\n else if b { }\n else { } }",
          "(block (do (if a (block) (if b (block) (block)))))");
    reads("{ return\n a }", "(block (return) (do a))");
    rejects("{ a\n + b }", "end it with the operator");
    rejects_file("fn f()\n{ }", "move the `{` up");
}

Test(parse, types) {
    reads(
        "{ let a: list[(m.S[..B, _, (N + 1) // 2] on cuda:1, none), 2] on D = b }",
        "(block (let a (on (index list (tuple (on (index (.S m) ..B _ (// (+ N 1) 2)) gpu1) none) "
        "2) D) b))");
    rejects_file("fn f(x: f32[...]) { }", "`..B`");
    rejects_file("fn f(x: f32[_ + 1]) { }", "`_` has no value");
    rejects_file("fn f(x: 3) { }", "expected a type");
}

Test(parse, items) {
    SyntaxTree *tree = file("\xef\xbb\xbfimport nn; import \"a/b.td\" as b # one\r\n"
                            "from nn import relu,\n gelu,\n"
                            "test \"t\" { } const test = 1\n"
                            "struct S[N] {\n buffer: f32,\n buffer in: f32[N],\n}\n"
                            "export fn f(inout x: f32, on=2) -> f32 { x }\n# two");
    cr_assert_eq(tree->items.count, 7);
    Item **items = tree->items.items;
    cr_expect(items[0]->kind == ITEM_IMPORT && !items[0]->is_path);
    cr_expect_str_eq(items[1]->module.text, "a/b.td");
    cr_expect_str_eq(items[1]->name.text, "b");
    cr_expect(items[2]->kind == ITEM_FROM && items[2]->names.count == 2);
    cr_expect(items[3]->kind == ITEM_TEST && items[4]->kind == ITEM_CONST);
    const Member *fields = items[5]->members.items, *parameters = items[6]->members.items;
    cr_expect(!fields[0].is_buffer && fields[1].is_buffer);
    cr_expect_str_eq(fields[1].name.text, "in");
    cr_expect(items[6]->is_exported && items[6]->result && parameters[0].is_inout);
    cr_expect(!parameters[1].type && parameters[1].default_value->integer == 2);
    cr_assert_eq(tree->comments.count, 2);
    cr_expect_str_eq(span_text(c, tree->comments.items[0]), "# one");
    cr_expect_str_eq(span_text(c, tree->comments.items[1]), "# two");
    cr_expect_eq(file("")->items.count, 0);
}

Test(parse, an_error_shows_the_place_and_the_open_bracket) {
    rejects_file("fn f() {\n  g(a,\n  let b = 1\n}",
                 "t.td:3:3: error: expected an expression, found `let`\n"
                 "   3 |   let b = 1\n"
                 "     |   ^~~\n"
                 "t.td:2:4: note: this `(` is still open\n");
    rejects_file("fn f() {\n  a\n\nfn g() { }", "1:8: note: this `{` is still open");
    rejects_file("fn f() {", "found the end of the file");
    rejects_file("fn f(a, a) { }", "the parameter `a` appears twice");
    rejects_file("fn f(in) { }", "`in` is a reserved word");
}

Test(parse, habits_from_other_languages_get_hints) {
    rejects_file("def f(x):\n  return x", "a function is written");
    rejects_file("// note\nfn f() { }", "starts with `#`");
    rejects_file("print(1)", "statements belong in a function");
    rejects_file("fn f<T>(x: T) { }", "does not declare its sizes");
    rejects("a && b", "write `and`");
    rejects("a || b", "write `or`");
    rejects("!a", "write `not`");
    rejects("'a'", "double quotes");
    rejects("a if c else b", "`if c { a } else { b }`");
    rejects("f(lambda x: x)", "`|x| x + 1`");
    rejects("{ let mut x = 1 }", "`var x");
    rejects("{ let a, b = t }", "a tuple needs its parentheses");
    rejects("{ for i in 0..3 { } }", "`range(a, b)`");
    rejects("{ if a:\n b }", "in braces");
    rejects("{ if a { } elif b { } }", "`else if`");
    rejects("f(var(x))", "`variance`");
}

Test(parse, text_must_be_utf8) {
    rejects("a \xe2\x88\x92 b", "U+2212");
    rejects("a # \xff", "1:5: error: this is not UTF-8");
    rejects("a $", "unexpected character `$`");
    cr_expect(!attempt(&(Job){"a\0b", 3, false, NULL}));
    cr_expect(strstr(diag_report(c), "the byte 0x00"));
}

Test(parse, deep_nesting_is_an_error) {
    static const char *const openings[] = {"(",  "[",  "{",   "-",        "not ",       "|x| ",
                                           "a+", "f(", "a**", "{while a", "if a{}else "};
    static char text[100000];
    for (int i = 0; i < COUNT_OF(openings); i++) {
        size_t length = strlen(openings[i]);
        for (size_t k = 0; k + 1 < sizeof text; k++) text[k] = openings[i][k % length];
        rejects(text, "levels deep");
    }
}

Test(parse, every_prefix_of_a_program_is_parsed_or_reported) {
    const char *text = "struct S[N] { a: f32[..B, _] on cuda:1 }\nfn f(x=\"\\u00e9\") {\n"
                       "  let y[i < 0x1f] = |a| [a.b[::2] for a in (1.5e3,)]\n}";
    file(text);
    for (size_t length = 0; length < strlen(text); length++)
        if (!attempt(&(Job){text, length, true, NULL}))
            cr_expect(strncmp(diag_report(c), "t.td:", 5) == 0, "%s", diag_report(c));
}

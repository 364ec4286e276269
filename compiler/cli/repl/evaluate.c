// Checks an item, or runs a statement, and then keeps what it has defined.
#include "cli/repl/repl.h"

#include "base/source.h"
#include "driver/outline.h"
#include "driver/stack.h"
#include "elaborate/inspect.h"
#include "runtime/move.h"
#include "runtime/print.h"
#include "syntax/parse.h"
#include "syntax/scope.h"

#include <string.h>

static const char input_name[] = "<input>", entry_name[] = "_prompted";
static const char parsed_after[] = "fn f() {\n"; // A statement is first parsed in this.

// Whatever it holds is freed with its compiler.
typedef struct {
    Compiler *c;
    Session *session;
    const char *text;
    bool has_failed; // The last error has the reason.

    const Stmt *stmt;
    NameList bound; // By the statement.
    Prelude prelude;
    uint32_t start; // Of the statement, in the last program that was made.
} Turn;

static void require(Turn *t, bool has_worked) {
    t->has_failed = !has_worked;
    if (!has_worked) compiler_unwind(t->c);
}

static void keep(Turn *t, Kept kept) {
    require(t, session_keep(t->session, kept) || td_error_place("", ""));
}

static void free_module(void *module) { module_free(module); }
static void free_executable(void *executable) { executable_free(executable); }
static void free_datum(void *datum) { td_datum_free(datum); }

// Errors count lines from the start of `middle`.
static Source surrounded(Turn *t, const char *before, const char *middle, const char *after) {
    Source source = {.name = input_name,
                     .text = string_format(t->c, "%s%s\n%s", before, middle, after)};
    source.length = strlen(source.text);
    for (const char *at = before; *at; at++) source.hidden_lines += *at == '\n';
    return source;
}

static Module *load(Turn *t, Source source) {
    bool is_sound;
    Module *module =
        module_to_inspect(&source, outline_device_kind(t->session->options->device), &is_sound);
    compiler_defer(t->c, free_module, module);
    require(t, is_sound);
    return module;
}

// Work that uses the memory of a module, and so must run under module_try.
typedef struct {
    Turn *turn;
    Module *module;
    Insight insight;
} Inquiry;

static void note_structs(void *data) {
    const Inquiry *q = data;
    session_note_structs(q->module->c, q->turn->session, q->module->program);
}

static void define(Turn *t, const Item *item) {
    NameList names = item->kind == ITEM_FROM ? item->names : (NameList){0};
    if (item->kind != ITEM_FROM) VEC_PUSH(t->c, names, item->name);
    Module *module = load(t, surrounded(t, "", t->text, session_items(t->c, t->session, names)));
    require(t, module_try(module, note_structs, &(Inquiry){.turn = t, .module = module}));
    VEC_EACH (name, names) {
        const char *text = item->kind != ITEM_FROM
                               ? span_text(t->c, item->at)
                               : string_format(t->c, "from %s import %s",
                                               span_text(t->c, item->module.at), name.text);
        keep(t, (Kept){.kind = KEPT_ITEM, .name = name.text, .text = text});
    }
}

// The statement's function, which gives `results` in a tuple that starts with a mark. An expression
// is `_shown`.
static Module *load_statement(Turn *t, NameList results) {
    const char *before = string_format(
        t->c, "fn %s(%s) {\n%s%s", entry_name, text_string(&t->prelude.parameters),
        text_string(&t->prelude.bindings), t->stmt->kind == STMT_EXPR ? "let _shown =\n" : "");
    Text after = {0};
    text_printf(t->c, &after, "(\"%s\", ", entry_name);
    VEC_EACH (name, results) text_printf(t->c, &after, "%s, ", name.text);
    text_printf(t->c, &after, ")\n}\n%s", session_items(t->c, t->session, (NameList){0}));
    t->start = (uint32_t)strlen(before);
    return load(t, surrounded(t, before, t->text, after.chars));
}

static Insight insight_at(const Inquiry *q, Span at) {
    uint32_t moved = q->turn->start - (uint32_t)strlen(parsed_after);
    return program_insight(q->module->program, at.start + moved, at.end + moved);
}

// About an expression's value, or all that a `let` binds.
static void inspect_value(void *data) {
    Inquiry *q = data;
    const Stmt *stmt = q->turn->stmt;
    q->insight = insight_at(q, stmt->value->at);
    if (stmt->kind != STMT_LET) return;
    q->insight.is_data = q->insight.is_literal = true;
    VEC_EACH (name, q->turn->bound) {
        Insight part = insight_at(q, name.at);
        q->insight.is_data &= part.is_data;
        q->insight.is_literal &= part.is_literal;
    }
}

static Insight inspect_statement(Turn *t, Module *module) {
    Inquiry q = {.turn = t, .module = module};
    if (t->stmt->kind == STMT_LET || t->stmt->kind == STMT_EXPR)
        require(t, module_try(module, inspect_value, &q));
    return q.insight;
}

static Datum *run(Turn *t, Module *module, int result_count) {
    Request request = options_request(t->session->options);
    request.function = module_function(module, entry_name);
    request.arguments = t->prelude.arguments.items;
    request.specialise = true;
    Executable *executable = module_compile(module, &request);
    compiler_defer(t->c, free_executable, executable);
    require(t, executable);
    Datum *result = executable_call(executable, request.arguments, &(Call){.output = stdout});
    compiler_defer(t->c, free_datum, result);
    require(t, result);
    const Datum *mark = result->count == result_count + 1 ? result->children[0] : NULL;
    if (!mark || mark->kind != DATUM_STRING || strcmp(mark->text, entry_name) != 0)
        diag_fail(t->c, (Span){0}, "`return` is not in a function");
    return result;
}

static void describe(Compiler *c, Text *type, const Datum *value) {
    if (value->kind == DATUM_TENSOR) {
        text_printf(c, type, "%s on %s", td_datum_type(value).text,
                    td_device_name(value->device, (char[TD_DEVICE_NAME_SIZE]){0}));
        return;
    }
    static const char *const names[] = {[DATUM_STRING] = "str",          [DATUM_DEVICE] = "device",
                                        [DATUM_DTYPE] = "dtype",         [DATUM_NONE] = "none",
                                        [DATUM_GENERATOR] = "Generator", [DATUM_TUPLE] = "(",
                                        [DATUM_LIST] = "list[",          [DATUM_STRUCT] = "("};
    text_printf(c, type, "%s%s", value->kind == DATUM_STRUCT ? value->text : "",
                names[value->kind]);
    for (int i = 0; i < value->count && (!i || value->kind != DATUM_LIST); i++) {
        if (i) text_printf(c, type, ", ");
        describe(c, type, value->children[i]);
    }
    if (value->kind == DATUM_LIST)
        text_printf(c, type, "%s%d]", value->count ? ", " : "", value->count);
    if (value->kind == DATUM_TUPLE || value->kind == DATUM_STRUCT) text_printf(c, type, ")");
}

static void show(Turn *t, const Datum *value) {
    if (value->kind == DATUM_NONE) return;
    Datum *home = td_datum_move(value, ON_CPU, true);
    compiler_defer(t->c, free_datum, home);
    require(t, home || td_error_place("", ""));
    Text type = {0};
    describe(t->c, &type, value);
    td_print_datum(stdout, home);
    printf("  # %s\n", type.chars);
}

// A constant must stay one, and a function has no form outside the compiler. So their source is
// kept.
static bool is_kept_as_source(Turn *t, Insight insight) {
    bool is_pure = !insight.has_effects && !t->prelude.variables.count;
    if (insight.is_data) return insight.is_literal && is_pure && !t->stmt->is_var;
    if (insight.has_effects || t->stmt->is_var)
        diag_fail(
            t->c, (Span){0},
            "the prompt keeps a function only from a `let` that does not draw, print or use files");
    return true;
}

static NameList variables_that_stay(Turn *t) {
    NameList names = {0};
    VEC_EACH (variable, t->prelude.variables) {
        bool is_hidden = false;
        VEC_EACH (name, t->bound) is_hidden |= !strcmp(name.text, variable.text);
        if (!is_hidden) VEC_PUSH(t->c, names, variable);
    }
    return names;
}

// The statement is checked on the guess that an expression has a value to show and that a `let` has
// none to keep. Only if that is wrong is it checked again.
static void take_statement(Turn *t) {
    bool is_let = t->stmt->kind == STMT_LET, is_expression = t->stmt->kind == STMT_EXPR;
    t->prelude = prelude_for(t->c, t->session, t->text);
    t->bound = (NameList){0};
    if (is_let) add_pattern_names(t->c, t->stmt->target, &t->bound);
    NameList results = variables_that_stay(t);
    int variables = results.count;
    if (is_expression) VEC_PUSH(t->c, results, (Name){.text = "_shown"});
    Module *module = load_statement(t, results);

    Insight insight = inspect_statement(t, module);
    bool keeps_source = is_let && is_kept_as_source(t, insight);
    bool shows = is_expression && insight.is_data;
    int guessed = results.count;
    if (is_expression && !shows) results.count--;
    for (int i = 0; !keeps_source && i < t->bound.count; i++)
        VEC_PUSH(t->c, results, t->bound.items[i]);
    if (results.count != guessed) module = load_statement(t, results);

    Datum **values = run(t, module, results.count)->children + 1;
    for (int i = 0; keeps_source && i < t->bound.count; i++)
        keep(t,
             (Kept){.kind = KEPT_SOURCE, .name = t->bound.items[i].text, .text = i ? "" : t->text});
    for (int i = 0; i < results.count - shows; i++)
        keep(t, (Kept){.kind = KEPT_VALUE,
                       .name = results.items[i].text,
                       .value = values[i],
                       .is_var = i < variables || t->stmt->is_var});
    if (shows) show(t, values[results.count - 1]);
    if (is_expression && !shows) printf("<%s>\n", insight.types.items[0]);
}

static const SyntaxTree *parse(Turn *t, const char *before, const char *after) {
    Source source = surrounded(t, before, t->text, after);
    return parse_file(t->c, compiler_copy(t->c, &source, sizeof source));
}

static void take(void *data) {
    Turn *t = data;
    Source alone = surrounded(t, "", t->text, "");
    if (starts_with_item(t->c, &alone)) {
        const SyntaxTree *tree = parse(t, "", "");
        const Item *item = tree->items.items[0];
        if (tree->items.count > 1)
            diag_fail(t->c, tree->items.items[1]->at, "give each definition a line of its own");
        if (item->kind != ITEM_TEST) {
            define(t, item);
            return;
        }
        t->text = span_text(t->c, item->body->at);
    }
    StmtList statements = parse(t, parsed_after, "}")->items.items[0]->body->statements;
    VEC_EACH (stmt, statements) {
        // Alone, each is read again, so that its places are those of its own text.
        if (statements.count > 1) t->text = span_text(t->c, stmt->at);
        t->stmt = parse(t, parsed_after, "}")->items.items[0]->body->statements.items[0];
        take_statement(t);
    }
}

// Leaves alone a last error that is not this compiler's.
static void take_or_note_failure(void *data) {
    Turn *t = data;
    if (!compiler_try(t->c, take, t) && !t->has_failed) compiler_unwind(t->c);
}

void evaluate(Session *session, const char *text) {
    Turn t = {.c = compiler_new(), .session = session, .text = text};
    if (!stack_try(t.c, take_or_note_failure, &t) || t.has_failed) report_last_error();
    fflush(stdout);
    compiler_free(t.c);
}

// tdc repl: gathers lines until they make something whole, and has that evaluated.
#include "cli/repl/repl.h"

#include "driver/stack.h"
#include "syntax/spacing.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static td_interrupt *interrupt;

static void on_ctrl_c(int number) {
    (void)number;
    // NOLINTNEXTLINE(bugprone-signal-handler): it only sets an atomic flag.
    td_interrupt_request(interrupt);
}

typedef struct {
    Compiler *c;
    const char *text;
    uint32_t end; // Of the first item or statement, or 0 if that needs more lines.
} Cut;

// Text that does not scan is taken as it is, so that its error is shown.
static void find_end(void *data) {
    Cut *cut = data;
    Source source = {.name = "", .text = cut->text, .length = strlen(cut->text)};
    Scanner scanner = {cut->c, &(SyntaxTree){.source = &source}, 0};
    cut->end = (uint32_t)source.length;
    TokenKind last = TOKEN_END;
    int depth = 0;
    for (Token token; depth >= 0 && (token = scan_token(&scanner)).kind != TOKEN_END;
         last = token.kind) {
        depth += token_opens(token.kind) - token_closes(token.kind);
        if (token.kind != TOKEN_SEMICOLON || depth) continue;
        cut->end = token.at.end;
        return;
    }
    if (depth > 0 ||
        (!depth && (last == TOKEN_OPERATOR || last == TOKEN_EQUALS || last == TOKEN_COMPOUND)))
        cut->end = 0;
}

// Evaluates and removes all that is whole.
static void take_whole(Session *session, char *pending, bool is_all) {
    while (*pending) {
        Cut cut = {.c = compiler_new(), .text = pending};
        stack_try(cut.c, find_end, &cut);
        compiler_free(cut.c);
        if (!cut.end && !is_all) return;
        size_t end = cut.end ? cut.end : strlen(pending);
        char after = pending[end];
        pending[end] = '\0';
        td_interrupt_clear(interrupt);
        evaluate(session, pending);
        pending[end] = after;
        memmove(pending, pending + end, strlen(pending + end) + 1);
    }
}

static bool converse(Session *session, Input *input) {
    char *pending = strdup("");
    for (bool goes_on = true; goes_on && pending;) {
        const char *line = input_line(input, *pending ? "... " : "td> ", &goes_on);
        if (goes_on) *pending = '\0';
        if (line && !*pending &&
            (!strcmp(line, "exit\n") || !strcmp(line, "quit\n") || !strcmp(line, ":q\n")))
            break;
        char *longer;
        if (asprintf(&longer, "%s%s", pending, line ? line : "") < 0) longer = NULL;
        free(pending);
        pending = longer;
        if (pending) take_whole(session, pending, !line);
        goes_on |= line != NULL;
    }
    bool had_memory = pending != NULL;
    free(pending);
    return had_memory;
}

Status command_repl(const Options *options) {
    if (require_device(options) != STATUS_OK) return STATUS_ERROR;
    Session session = {.options = options};
    Input *input = input_open();
    bool ok = input && td_interrupt_new(NULL, NULL, &interrupt) == TD_OK;
    td_interrupt_attach(interrupt);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_ctrl_c}, NULL);
    if (ok) evaluate(&session, "import nn");
    if (ok) evaluate(&session, "import optim");
    ok = ok && converse(&session, input);
    signal(SIGINT, SIG_DFL);
    td_interrupt_free(interrupt);
    session_clear(&session);
    if (input) input_close(input);
    if (!ok) td_fail_out_of_memory();
    return ok ? STATUS_OK : report_bare_error();
}

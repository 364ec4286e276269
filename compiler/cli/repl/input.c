// Lines from a terminal, with libedit's editing and a history that lasts, or else from a pipe.
#include "cli/repl/repl.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINES_KEPT = 1000 };

struct Input {
    EditLine *editor; // NULL for a pipe.
    History *past;
    char *past_path, *line;
    size_t room;
};

static const char *current_prompt;

static const char *give_prompt(EditLine *editor) {
    (void)editor;
    return current_prompt;
}

static void start_editing(Input *input) {
    HistEvent event;
    const char *home = getenv("HOME");
    if (!home || asprintf(&input->past_path, "%s/.tdc_history", home) < 0) input->past_path = NULL;
    history(input->past, &event, H_SETSIZE, LINES_KEPT);
    history(input->past, &event, H_SETUNIQUE, 1);
    if (input->past_path) history(input->past, &event, H_LOAD, input->past_path);
    el_set(input->editor, EL_EDITOR, "emacs");
    el_set(input->editor, EL_PROMPT, give_prompt);
    el_set(input->editor, EL_HIST, history, input->past);
    el_set(input->editor, EL_SIGNAL, 1);
    el_source(input->editor, NULL);
}

Input *input_open(void) {
    Input *input = calloc(1, sizeof *input);
    if (!input || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) return input;
    setlocale(LC_CTYPE, "");
    input->past = history_init();
    if (input->past) input->editor = el_init("tdc", stdin, stdout, stderr);
    if (input->editor) start_editing(input);
    if (input->editor) printf("tdc %s. Ctrl-C stops a statement, and Ctrl-D leaves.\n", TD_VERSION);
    return input;
}

void input_close(Input *input) {
    if (input->editor) putchar('\n');
    if (input->editor) el_end(input->editor);
    if (input->past) history_end(input->past);
    free(input->past_path);
    free(input->line);
    free(input);
}

static const char *edit_line(Input *input, const char *prompt) {
    current_prompt = prompt;
    const char *line = el_gets(input->editor, &(int){0});
    if (!line || !line[strspn(line, " \t\n")]) return line;
    history(input->past, &(HistEvent){0}, H_ENTER, line);
    if (input->past_path) history(input->past, &(HistEvent){0}, H_SAVE, input->past_path);
    return line;
}

const char *input_line(Input *input, const char *prompt, bool *was_interrupted) {
    errno = 0;
    const char *line = input->editor                                    ? edit_line(input, prompt)
                       : getline(&input->line, &input->room, stdin) < 0 ? NULL
                                                                        : input->line;
    *was_interrupted = !line && errno == EINTR;
    if (*was_interrupted) clearerr(stdin);
    if (*was_interrupted && input->editor) putchar('\n');
    return line;
}

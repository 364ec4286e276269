// Runs each tests/lang/*.td as a test, in an empty folder: it is checked, then its `main` runs if
// it has one, and then its `test` blocks. With TD_ONLY set, only files whose names contain that
// run.
//
// `# expect: TEXT` is the next line of output. `# error: TEXT` is a diagnostic on that very line
// whose message, notes or hints contain TEXT. Any other output or diagnostic fails the test.
#include "driver/driver.h"
#include "runtime/print.h"
#include "tests/unit/scratch.h"

#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILES = 4096, MAX_ERRORS = 256 };

typedef struct {
    char path[256];
} Case;

typedef struct {
    char *text;
    size_t length;
    FILE *stream;
} Buffer;

static void open_buffer(Buffer *buffer) {
    buffer->stream = open_memstream(&buffer->text, &buffer->length);
    cr_assert_not_null(buffer->stream);
}

typedef struct {
    int line;
    char *text;
    bool was_seen;
} ExpectedError;

typedef struct {
    char path[PATH_MAX];
    Buffer expected_output, output, diagnostics, complaints;
    ExpectedError errors[MAX_ERRORS];
    int error_count;
} Trial;

static void read_expectations(Trial *t) {
    static const char expect[] = "# expect:", error[] = "# error: ";
    FILE *file = fopen(t->path, "r");
    cr_assert_not_null(file);
    char *line = NULL;
    size_t capacity;
    for (int number = 1; getline(&line, &capacity, file) >= 0; number++) {
        line[strcspn(line, "\r\n")] = '\0';
        const char *found = strstr(line, expect);
        if (found) {
            found += strlen(expect);
            fprintf(t->expected_output.stream, "%s\n", found + (*found == ' '));
        } else if ((found = strstr(line, error))) {
            cr_assert_lt(t->error_count, MAX_ERRORS);
            t->errors[t->error_count++] = (ExpectedError){number, strdup(found + strlen(error)), 0};
        }
    }
    free(line);
    fclose(file);
}

static void run(Trial *t, Module *module, Request request) {
    Executable *executable = module_compile(module, &request);
    Call call = {.output = t->output.stream};
    Datum *result = executable ? executable_call(executable, NULL, &call) : NULL;
    if (!result) fputs(td_last_error(), t->diagnostics.stream);
    if (result && result->kind != DATUM_NONE) {
        td_print_datum(call.output, result);
        fputc('\n', call.output);
    }
    td_datum_free(result);
    executable_free(executable);
}

static void run_program(Trial *t) {
    Module *module = module_from_file(t->path, DEVICE_CPU);
    if (!module) {
        fputs(td_last_error(), t->diagnostics.stream);
        return;
    }
    VEC_EACH (function, module->functions) {
        if (strcmp(function->name, "main") == 0) run(t, module, (Request){.function = function});
    }
    for (int i = 0; i < program_test_count(module->program); i++)
        run(t, module, (Request){.test = i});
    module_free(module);
}

// An excerpt shows the comment that holds the expected text, so it must not count as a match.
static bool is_excerpt(const char *line) { return line[strspn(line, " 0123456789")] == '|'; }

static bool starts_error(const char *line) {
    return !is_excerpt(line) && strncmp(line, "hint: ", 6) != 0 && !strstr(line, ": note: ") &&
           (strncmp(line, "error: ", 7) == 0 || strstr(line, ": error: "));
}

static ExpectedError *expected_at(Trial *t, const char *first_line) {
    size_t length = strlen(t->path);
    if (strncmp(first_line, t->path, length) != 0 || first_line[length] != ':') return NULL;
    long line = strtol(first_line + length + 1, NULL, 10);
    for (int i = 0; i < t->error_count; i++) {
        if (t->errors[i].line == line) return &t->errors[i];
    }
    return NULL;
}

// Nor must the file's name, which often says what the error is.
static const char *after_place(const Trial *t, const char *line) {
    return strncmp(line, t->path, strlen(t->path)) == 0 ? line + strlen(t->path) : line;
}

static void match_diagnostics(Trial *t) {
    FILE *complaints = t->complaints.stream;
    char *text = strdup(t->diagnostics.text), *rest = text;
    for (char *line = strsep(&rest, "\n"); rest;) {
        const char *first = line;
        ExpectedError *expected = expected_at(t, first);
        bool matches = false;
        do {
            matches |=
                expected && !is_excerpt(line) && strstr(after_place(t, line), expected->text);
            line = strsep(&rest, "\n");
        } while (rest && !starts_error(line));
        if (matches) {
            expected->was_seen = true;
        } else {
            fprintf(complaints, "unexpected: %s\n", first);
        }
    }
    free(text);
    for (int i = 0; i < t->error_count; i++) {
        if (!t->errors[i].was_seen)
            fprintf(complaints, "line %d has no error with: %s\n", t->errors[i].line,
                    t->errors[i].text);
        free(t->errors[i].text);
    }
}

static void match_output(Trial *t) {
    const char *expected = t->expected_output.text, *actual = t->output.text;
    for (int number = 1; *expected || *actual; number++) {
        int wanted = (int)strcspn(expected, "\n"), got = (int)strcspn(actual, "\n");
        if (strncmp(expected, actual, (size_t)wanted + 1) != 0) {
            fprintf(t->complaints.stream,
                    "output line %d\n  expected: %.*s%s\n       got: %.*s%s\n", number, wanted,
                    expected, *expected ? "" : "(the end)", got, actual,
                    *actual ? "" : "(the end)");
            return;
        }
        expected += wanted + 1;
        actual += got + 1;
    }
}

static const char *running;

static void report_crash(int number) {
    dprintf(STDERR_FILENO, "%s: crashed\n", running);
    raise(number);
}

// Criterion reports a crash without the test's parameter.
static void name_crashes(const char *path) {
    running = path;
#ifndef __SANITIZE_ADDRESS__
    struct sigaction action = {.sa_handler = report_crash, .sa_flags = (int)SA_RESETHAND};
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (int i = 0; i < COUNT_OF(faults); i++) sigaction(faults[i], &action, NULL);
#else
    (void)report_crash;
#endif
}

ParameterizedTestParameters(lang, program) {
    static Case cases[MAX_FILES];
    size_t count = 0;
    const char *only = getenv("TD_ONLY");
    glob_t found = {0};
    glob("tests/lang/*.td", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && found.gl_pathc <= MAX_FILES; i++) {
        if (only && !strstr(strrchr(found.gl_pathv[i], '/'), only)) continue;
        snprintf(cases[count++].path, sizeof cases->path, "%s", found.gl_pathv[i]);
    }
    globfree(&found);
    if (!count) count = 1; // A case without a path, which fails.
    return cr_make_param_array(Case, cases, count);
}

ParameterizedTest(Case *test, lang, program, .timeout = 120, .fini = scratch_leave) {
    static Trial t;
    cr_assert(realpath(test->path, t.path), "expected from 1 to %d files in tests/lang", MAX_FILES);
    setenv("TD_VERIFY", "1", true);
    scratch_enter();
    Buffer *buffers[] = {&t.expected_output, &t.output, &t.diagnostics, &t.complaints};
    for (int i = 0; i < COUNT_OF(buffers); i++) open_buffer(buffers[i]);
    read_expectations(&t);
    name_crashes(test->path);
    run_program(&t);
    for (int i = 0; i < COUNT_OF(buffers); i++) fflush(buffers[i]->stream);
    match_diagnostics(&t);
    match_output(&t);
    for (int i = 0; i < COUNT_OF(buffers); i++) fclose(buffers[i]->stream);
    cr_expect(t.complaints.length == 0, "%s\n%s%s", test->path, t.complaints.text,
              t.diagnostics.text);
    for (int i = 0; i < COUNT_OF(buffers); i++) free(buffers[i]->text);
}

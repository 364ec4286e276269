// Reports failures, in colour on a terminal.
#include "cli/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char bold[] = "\033[1m", red[] = "\033[1;31m", cyan[] = "\033[1;36m",
                  green[] = "\033[1;32m";

static bool uses_colour(void) {
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(refusal && *refusal) &&
           !(terminal && !strcmp(terminal, "dumb"));
}

static void paint(const char *colour, const char *text, size_t length) {
    bool is_painted = length && uses_colour();
    fprintf(stderr, "%s%.*s%s", is_painted ? colour : "", (int)length, text,
            is_painted ? "\033[0m" : "");
}

// Paints the start of a line of a diagnostic, and gives how much that was.
static size_t paint_start(const char *line, size_t length) {
    static const struct {
        const char *label, *colour;
    } labels[] = {{"hint:", green}, {"error:", red}, {"note:", cyan}};
    size_t gutter = strspn(line, " 0123456789");
    if (gutter && line[gutter] == '|') {
        bool has_marks = strspn(line, " ") == gutter;
        paint(cyan, line, gutter + 1);
        if (has_marks) paint(red, line + gutter + 1, length - gutter - 1);
        return has_marks ? length : gutter + 1;
    }
    for (int i = 0; i < COUNT_OF(labels); i++) {
        size_t width = strlen(labels[i].label);
        const char *label = memmem(line, length, labels[i].label, width);
        if (!label) continue;
        paint(bold, line, (size_t)(label - line));
        paint(labels[i].colour, label, width);
        return (size_t)(label - line) + width;
    }
    return 0;
}

Status usage_error(const Command *command, const char *format, ...) {
    va_list values;
    va_start(values, format);
    paint(red, "error: ", strlen("error: "));
    vfprintf(stderr, format, values);
    va_end(values);
    fprintf(stderr, "\nhint: `%s%s --help` shows the usage\n",
            command ? command_prefix(command) : "tdc", command ? command->name : "");
    return STATUS_USAGE;
}

Status report_last_error(void) {
    fflush(stdout); // What the program printed comes first.
    const char *rest = td_last_error();
    for (const char *end; uses_colour() && (end = strchr(rest, '\n')); rest = end + 1) {
        rest += paint_start(rest, (size_t)(end - rest));
        fwrite(rest, 1, (size_t)(end + 1 - rest), stderr);
    }
    fputs(rest, stderr);
    return STATUS_ERROR;
}

Status report_bare_error(void) {
    td_error_place("", "");
    return report_last_error();
}

Status require_device(const Options *options) {
    return td_device_check(options->device) == TD_OK ? STATUS_OK : report_bare_error();
}

Status flush_output(void) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return STATUS_OK;
    td_fail("cannot write the output: %s", strerror(errno));
    return report_bare_error();
}

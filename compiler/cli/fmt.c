// tdc fmt: rewrites files in the one style, or with --check names those that are not in it.
#include "cli/cli.h"

#include "base/source.h"
#include "cli/td_files.h"
#include "driver/stack.h"
#include "runtime/file.h"
#include "syntax/format.h"
#include "syntax/parse.h"

#include <string.h>

typedef struct {
    Compiler *c;
    const char *path, *original, *formatted;
} Formatting;

static void format(void *data) {
    Formatting *f = data;
    const Source *source = source_read(f->c, f->path, (Span){0});
    f->original = source->text;
    f->formatted = format_file(f->c, parse_file(f->c, source));
}

static Status deliver(const Options *options, const Formatting *f, bool is_piped) {
    bool differs = strcmp(f->original, f->formatted) != 0;
    if (options->check_only) {
        if (differs) printf("%s is not formatted\n", f->path);
        return differs ? STATUS_ERROR : STATUS_OK;
    }
    if (is_piped) fputs(f->formatted, stdout);
    return is_piped || !differs || td_file_replace(f->path, td_file_put_text, f->formatted)
               ? STATUS_OK
               : report_bare_error();
}

static Status format_path(const char *path, void *options) {
    bool is_piped = strcmp(path, "-") == 0;
    Formatting f = {.c = compiler_new(), .path = is_piped ? "/dev/stdin" : path};
    Status status =
        stack_try(f.c, format, &f) ? deliver(options, &f, is_piped) : report_last_error();
    compiler_free(f.c);
    return status;
}

Status command_fmt(const Options *options) {
    return visit_td_files(options, format_path, (void *)options);
}

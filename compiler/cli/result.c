// Where a function's result goes: to the file of -o, or else to standard output.
#include "cli/argument.h"

#include "runtime/move.h"
#include "runtime/print.h"

Status result_check_path(const Options *options) {
    if (!options->output) return STATUS_OK;
    if (td_file_format(options->output) <= FILE_REFUSED &&
        !(has_pictures && is_picture(options->output)))
        return usage_error(options->command, "-o takes a %s" FILE_EXTENSIONS " file, not `%s`",
                           has_pictures ? ".png, " : "", options->output);
    return td_file_can_replace(options->output) ? STATUS_OK : report_bare_error();
}

Status result_check_type(const Options *options, const Description *function) {
    const char *path = options->output, *name = td_follow(&function->name);
    const Form *result = td_follow(&function->result);
    if (path && result->kind == TD_KIND_NONE) {
        td_fail("`%s` returns nothing to write to `%s`", name, path);
    } else if (path && result->count && td_file_format(path) != FILE_SAFETENSORS) {
        td_fail("`%s` returns a tree, but `%s` can hold only one tensor\n"
                "write it to a .safetensors file",
                name, path);
    } else {
        return STATUS_OK;
    }
    return report_bare_error();
}

// If what the program printed cannot be written, it has failed, and must leave the file alone.
Status result_write(const Options *options, Datum **result) {
    Datum *home = td_datum_move(*result, ON_CPU, true);
    if (home) {
        td_datum_free(*result);
        *result = home;
    }
    if (!home || !td_gpu_wait_for_all()) return report_bare_error();
    Status status = flush_output();
    if (status != STATUS_OK || !options->output) return status;
    bool is_written = is_picture(options->output) && home->kind == DATUM_TENSOR
                          ? picture_write(options->output, &home->tensor)
                          : td_file_write_datum(options->output, home);
    return is_written ? STATUS_OK : report_bare_error();
}

void result_print(const Options *options, const Datum *result) {
    if (options->output || result->kind == DATUM_NONE) return;
    td_print_datum(stdout, result);
    putchar('\n');
}

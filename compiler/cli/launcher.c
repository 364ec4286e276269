// The `main` of an executable that `tdc compile` makes: `tdc run` for functions that are compiled
// already. It is no part of tdc itself, which carries it as data.
#include "cli/argument.h"

#include "base/text.h"
#include "runtime/library.h"

#include <errno.h>
#include <string.h>

extern const Library *const library __asm__(TD_LIBRARY_SYMBOL);

const bool has_pictures = false;

Datum *picture_read(const char *name, const Form *declared, const char *path) {
    (void)name, (void)declared;
    td_fail("cannot read `%s`: only `tdc run` reads pictures\ngive a .npy file", path);
    return NULL;
}

bool picture_write(const char *path, const Tensor *tensor) {
    (void)tensor;
    return td_fail("cannot write `%s`: only `tdc run` writes pictures", path);
}

static const Description *description_at(int i) { return library->exports[i]->code.description; }

static void print_functions(void) {
    puts("\nFunctions:");
    for (int i = 0; i < library->count; i++)
        printf("  %s%s\n", (const char *)td_follow(&description_at(i)->signature),
               i == library->main && library->count > 1 ? "  (the default)" : "");
}

// NULL after a failure.
static const Export *find_entry(const Options *options) {
    if (!options->entry && library->main >= 0) return library->exports[library->main];
    const char *wanted = options->entry ? options->entry : "main", *names[library->count];
    for (int i = 0; i < library->count; i++) {
        names[i] = td_follow(&description_at(i)->name);
        if (strcmp(names[i], wanted) == 0) return library->exports[i];
    }
    const char *nearest = string_nearest(wanted, names, library->count);
    td_fail("`%s` has no function `%s`", options->command->name, wanted);
    if (nearest) {
        td_fail("%s\ndid you mean `%s`?", td_last_error(), nearest);
    } else {
        td_fail("%s\n--help lists those that --entry can choose", td_last_error());
    }
    return NULL;
}

// The kind of the default device was fixed when this was compiled. Which GPU it is was not.
static bool settle_device(Options *options) {
    bool is_for_gpu = library->device.type == TD_DEVICE_CUDA;
    if (options->has_device && options->device.type != library->device.type)
        return td_fail("the default device is `%s`, but this program was compiled for %s",
                       is_for_gpu ? "cpu" : "cuda", is_for_gpu ? "a GPU" : "the CPU");
    if (!options->has_device || options->device.index < 0) options->device = library->device;
    if (is_for_gpu && options->device.index >= 0) td_set_current_gpu(options->device.index);
    return true;
}

static Status call(const Options *options, const Export *function, Datum **arguments) {
    const Description *description = function->code.description;
    if (!arguments_check_names(options, description, function->place, function->excerpt) ||
        !arguments_check_complete(options, description) ||
        !arguments_read(options, description, arguments))
        return report_last_error();
    Status status = result_check_type(options, description);
    if (status != STATUS_OK) return status;
    Datum *result;
    if (td_export_call(function, arguments, description->parameter_count, NULL, &result) != TD_OK)
        return report_last_error();
    status = result_write(options, &result);
    if (status == STATUS_OK) result_print(options, result);
    td_datum_free(result);
    return status;
}

static Status run(const Options *parsed) {
    Options settled = *parsed, *options = &settled;
    Status status = result_check_path(options);
    if (status != STATUS_OK) return status;
    const Export *function = find_entry(options);
    if (!function || !settle_device(options)) return report_bare_error();
    int count = function->code.description->parameter_count;
    Datum *arguments[count + 1];
    memset(arguments, 0, sizeof arguments);
    status = call(options, function, arguments);
    for (int i = 0; i < count; i++) td_datum_free(arguments[i]);
    return status;
}

int main(int count, char **words) {
    catch_signals();
    const Command command = {program_invocation_short_name, "[NAME=VALUE...]",
                             "Run a function, and print or write its result.", FOR_PROGRAM, run};
    Options options;
    Status status = options_parse(&options, &command, count ? count - 1 : 0, words + 1);
    if (status == STATUS_OK && options.help) {
        options_print_help(&command);
        print_functions();
    } else if (status == STATUS_OK) {
        status = run(&options);
    }
    options_free(&options);
    return (int)(status == STATUS_OK ? flush_output() : status);
}

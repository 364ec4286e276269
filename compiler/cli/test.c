// tdc test: runs the `test` blocks of files, and of the .td files in folders at any depth, in order
// of name. A failure is reported at once, and the other tests still run.
#include "cli/cli.h"

#include "cli/td_files.h"
#include "driver/outline.h"

typedef struct {
    const Options *options;
    int passed, failed; // A file that cannot be loaded counts as one failure.
} Tally;

static void record(Tally *tally, bool passed, const char *path, const char *name) {
    printf("%s %s%s%s\n", passed ? "ok  " : "FAIL", path, name ? ": " : "", name ? name : "");
    if (passed) {
        tally->passed++;
    } else {
        tally->failed++;
        report_last_error();
    }
}

static bool run_test(const Options *options, Module *module, int position) {
    Request request = options_request(options);
    request.test = position;
    Executable *executable = module_compile(module, &request);
    Datum *result =
        executable ? executable_call(executable, NULL, &(Call){.output = stdout}) : NULL;
    bool passed = result != NULL;
    td_datum_free(result);
    executable_free(executable);
    return passed;
}

static Status run_file(const char *path, void *data) {
    Tally *tally = data;
    Module *module = module_from_file(path, outline_device_kind(tally->options->device));
    if (!module) record(tally, false, path, NULL);
    for (int i = 0; module && i < program_test_count(module->program); i++) {
        bool passed = run_test(tally->options, module, i);
        record(tally, passed, path, program_test_name(module->program, i));
    }
    module_free(module);
    return STATUS_OK;
}

Status command_test(const Options *options) {
    Tally tally = {.options = options};
    if (require_device(options) != STATUS_OK) return STATUS_ERROR;
    if (visit_td_files(options, run_file, &tally) != STATUS_OK) tally.failed++;
    if (!tally.passed && !tally.failed) {
        // A mistyped path must not look like success.
        td_fail("no tests were found\na test is written `test \"name\" { ... }` in a .td file");
        return report_bare_error();
    }
    printf("%d passed, %d failed\n", tally.passed, tally.failed);
    return tally.failed ? STATUS_ERROR : STATUS_OK;
}

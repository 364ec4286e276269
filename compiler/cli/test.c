// tdc test: runs the `test` blocks of files, and of the .td files in folders at any depth, in order
// of name. A failure is reported at once, and the other tests still run.
#include "cli/cli.h"

#include "driver/outline.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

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
    Executable *executable = module_compile(module, &(Request){.test = position,
                                                               .cpu = options->cpu,
                                                               .cuda_archs = options->cuda_archs,
                                                               .use_cache = options->use_cache});
    Datum *result =
        executable ? executable_call(executable, NULL, &(Call){.output = stdout}) : NULL;
    bool passed = result != NULL;
    td_datum_free(result);
    executable_free(executable);
    return passed;
}

static void run_file(Tally *tally, const char *path) {
    Module *module = module_from_file(path, outline_device_kind(tally->options->device));
    if (!module) record(tally, false, path, NULL);
    for (int i = 0; module && i < program_test_count(module->program); i++) {
        bool passed = run_test(tally->options, module, i);
        record(tally, passed, path, program_test_name(module->program, i));
    }
    module_free(module);
}

static void record_unreadable(Tally *tally, const char *path, int error) {
    td_fail("cannot read `%s`: %s", path, strerror(error));
    td_error_place("", "");
    record(tally, false, path, NULL);
}

static int compare_names(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void visit(Tally *tally, FTS *walk, FTSENT *entry) {
    bool was_named = entry->fts_level == 0;
    const char *extension = strrchr(entry->fts_name, '.');
    if (!was_named && entry->fts_name[0] == '.') {
        fts_set(walk, entry, FTS_SKIP);
    } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
        record_unreadable(tally, entry->fts_path, entry->fts_errno);
    } else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP) {
        if (was_named || (extension && strcmp(extension, ".td") == 0))
            run_file(tally, entry->fts_path);
    }
}

static void run_path(Tally *tally, const char *path) {
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                         compare_names);
    if (!walk) {
        record_unreadable(tally, path, errno);
        return;
    }
    for (FTSENT *entry; (entry = fts_read(walk));) visit(tally, walk, entry);
    fts_close(walk);
}

Status command_test(const Options *options) {
    Tally tally = {.options = options};
    if (require_device(options) != STATUS_OK) return STATUS_ERROR;
    for (int i = 0; i < options->operand_count; i++) run_path(&tally, options->operands[i]);
    if (!tally.passed && !tally.failed) {
        // A mistyped path must not look like success.
        td_fail("no tests were found\na test is written `test \"name\" { ... }` in a .td file");
        td_error_place("", "");
        report_last_error();
        return STATUS_ERROR;
    }
    printf("%d passed, %d failed\n", tally.passed, tally.failed);
    return tally.failed ? STATUS_ERROR : STATUS_OK;
}

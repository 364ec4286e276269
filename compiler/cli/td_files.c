// Walks folders with fts. A link is followed into a folder only if it is itself an operand.
#include "cli/td_files.h"

#include "runtime/file.h"

#include <errno.h>
#include <fts.h>
#include <string.h>

static Status report_unreadable(const char *path, int error) {
    errno = error;
    td_fail_on_file("read", path);
    return report_bare_error();
}

static int compare_names(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool walk_path(const char *path, Status (*visit)(const char *path, void *data), void *data) {
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                         compare_names);
    if (!walk) return report_unreadable(path, errno) == STATUS_OK;
    bool ok = true;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool was_named = entry->fts_level == 0,
             is_folder = entry->fts_info == FTS_D || entry->fts_info == FTS_DP;
        if (!was_named && entry->fts_name[0] == '.') {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
            ok &= report_unreadable(entry->fts_path, entry->fts_errno) == STATUS_OK;
        } else if (!is_folder && (was_named || td_file_has_extension(entry->fts_name, ".td"))) {
            ok &= visit(entry->fts_path, data) == STATUS_OK;
        }
    }
    fts_close(walk);
    return ok;
}

Status visit_td_files(const Options *options, Status (*visit)(const char *path, void *data),
                      void *data) {
    bool ok = true;
    for (int i = 0; i < options->operand_count; i++)
        ok &= walk_path(options->operands[i], visit, data);
    return ok ? STATUS_OK : STATUS_ERROR;
}

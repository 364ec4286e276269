// An empty working folder for one test, as its `.init` and `.fini`.
#ifndef TD_TESTS_SCRATCH_H
#define TD_TESTS_SCRATCH_H

#include <criterion/criterion.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char scratch_folder[PATH_MAX];

static inline void scratch_enter(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(scratch_folder, sizeof scratch_folder, "%s/td-test-XXXXXX",
             parent && *parent == '/' ? parent : "/tmp");
    cr_assert(mkdtemp(scratch_folder) && chdir(scratch_folder) == 0);
}

static inline int scratch_remove(const char *path, const struct stat *status, int kind,
                                 struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline void scratch_leave(void) {
    if (*scratch_folder) nftw(scratch_folder, scratch_remove, 16, FTW_DEPTH | FTW_PHYS);
}

#endif

// Damage and failure. Agreement with NumPy and safetensors is tested in tests/cli.
#include "runtime/call.h"
#include "runtime/error.h"
#include "runtime/file.h"
#include "tests/unit/scratch.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

TestSuite(files, .init = scratch_enter, .fini = scratch_leave);

static float numbers[] = {1, 2, 3, 4, 5, 6};
static const KeyedTensor sample = {"",
                                   {.dtype = DT_F32, .rank = 2, .sizes = {2, 3}, .data = numbers}};

static size_t get(const char *path, char *bytes, size_t capacity) {
    FILE *file = fopen(path, "r");
    size_t length = fread(bytes, 1, capacity, file);
    fclose(file);
    return length;
}

static bool loads(const char *path, const char *bytes, size_t length) {
    unlink(path);
    FILE *file = fopen(path, "w");
    fwrite(bytes, 1, length, file);
    fclose(file);
    int64_t sizes[2];
    Worker *worker = td_call_begin(&(Call){0});
    bool ok = td_rt_load(worker, NULL, path, "", td_value_tag(DT_F32, 2), sizes) != NULL;
    td_call_end(worker);
    if (ok ? sizes[0] * sizes[1] > 6 : !strstr(td_last_error(), path))
        cr_assert_fail("%s: %s", path, ok ? "it read past the end" : td_last_error());
    return ok;
}

Test(files, damage_gives_an_error_that_names_the_file) {
    const char *paths[] = {"a.npy", "a.safetensors"}, replacements[] = "\0\xff\"'\\{[(,9- ";
    for (int p = 0; p < 2; p++) {
        char bytes[256];
        cr_assert(td_file_write(paths[p], &sample, 1));
        size_t length = get(paths[p], bytes, sizeof bytes);
        for (size_t at = 0; at < length; at++) {
            cr_assert_not(loads(paths[p], bytes, at));
            char original = bytes[at];
            for (size_t r = 0; r < sizeof replacements - 1; r++) {
                bytes[at] = replacements[r];
                loads(paths[p], bytes, length);
            }
            bytes[at] = original;
        }
        cr_assert(loads(paths[p], bytes, length));
    }
}

Test(files, a_load_sees_what_was_just_saved) {
    Worker *worker = td_call_begin(&(Call){0});
    for (int64_t n = 0; n < 5; n++) {
        Scalar values[] = {
            {.i = td_value_tag(DT_STR, 0)}, {.p = ""}, {.i = td_value_tag(DT_I64, 0)}, {.i = n}};
        cr_assert_eq(td_rt_save(worker, NULL, "n.npy", 1, values), 0);
        int64_t *loaded = td_rt_load(worker, NULL, "n.npy", "", td_value_tag(DT_I64, 0), NULL);
        cr_assert_eq(*loaded, n);
    }
    td_call_end(worker);
}

static bool write_text(FILE *out, const void *text) {
    fputs(text, out);
    return strcmp(text, "bad") != 0 || td_fail("it went wrong");
}

static bool holds(const char *path, const char *text) {
    char bytes[16] = {0};
    get(path, bytes, sizeof bytes - 1);
    return strcmp(bytes, text) == 0;
}

Test(files, a_failed_write_leaves_the_old_file_and_nothing_else) {
    cr_assert(td_file_replace("a", write_text, "old"));
    cr_assert_not(td_file_replace("a", write_text, "bad"));
    cr_assert(holds("a", "old"));
    cr_assert_eq(glob(".td*", 0, NULL, &(glob_t){0}), GLOB_NOMATCH);
}

// This takes the place of the C library's, so that a test can watch it and make it fail.
static int sync_error;
static off_t synced_bytes;
int fsync(int descriptor) {
    synced_bytes = lseek(descriptor, 0, SEEK_CUR);
    if (!sync_error) return (int)syscall(SYS_fsync, descriptor);
    errno = sync_error;
    return -1;
}

Test(files, a_file_is_on_the_disk_before_it_replaces_the_old_one) {
    cr_assert(td_file_replace("a", write_text, "old"));
    cr_assert_eq(synced_bytes, 3);
    sync_error = EIO;
    cr_assert_not(td_file_replace("a", write_text, "new"));
    cr_assert(holds("a", "old"));
    sync_error = EINVAL; // The file system cannot do it.
    cr_assert(td_file_replace("a", write_text, "new") && holds("a", "new"));
}

Test(files, replacing_follows_links_and_keeps_permissions) {
    cr_assert(mkdir("sub", 0700) == 0 && symlink("../target", "sub/link") == 0);
    cr_assert(td_file_replace("sub/link", write_text, "one"));
    cr_assert_eq(chmod("target", 0660), 0);
    cr_assert(td_file_replace("sub/link", write_text, "two"));
    struct stat status;
    cr_assert(lstat("sub/link", &status) == 0 && S_ISLNK(status.st_mode));
    cr_assert(stat("target", &status) == 0 && (status.st_mode & 0777) == 0660);
    cr_assert(holds("target", "two"));
}

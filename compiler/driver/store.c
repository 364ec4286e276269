// Each value is a file named by its key: a checksum, the key and then the value. It is written
// under another name and renamed, so nothing needs a lock, and a reader sees all of it or none.
// Nothing waits for the disk, since the checksum exposes what a loss of power has damaged. Reading
// a value renews its date.
//
// To bound the size without listing the folder at every write, a writer appends a byte to the tally
// file for each block that it used. Whoever brings the tally to a quarter of the limit empties it,
// and removes the oldest values until three quarters are left. Files with other names are never
// touched, since the folder may be one that the user keeps other things in.
#include "driver/store.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096, DEFAULT_MEBIBYTES = 256, MOST_MEBIBYTES = 1 << 20 };
enum { OPEN_FLAGS = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK }; // A pipe must not make us wait.

#define SUFFIX ".tdcode"
#define TALLY "tdcode.tally"

typedef struct {
    Digest checksum; // Of all that follows it.
    Digest key;
    char value[];
} Record;

// A set-user-ID host does not take its code from where its caller says.
static const char *setting(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static const char *find_folder(Compiler *c) {
    const char *own = setting("TD_CACHE_DIR"), *shared = setting("XDG_CACHE_HOME");
    const char *home = setting("HOME");
    if (own) return string_format(c, "%s", own);
    if (shared && *shared == '/') return string_format(c, "%s/tdc", shared);
    return home && *home == '/' ? string_format(c, "%s/.cache/tdc", home) : NULL;
}

Store store_from_environment(Compiler *c) {
    const char *text = setting("TD_CACHE_MB");
    bool is_number = text && !text[strspn(text, "0123456789")];
    int64_t mebibytes = is_number ? strtoll(text, NULL, 10) : DEFAULT_MEBIBYTES;
    if (mebibytes > MOST_MEBIBYTES) mebibytes = MOST_MEBIBYTES;
    return (Store){c, mebibytes ? find_folder(c) : NULL, mebibytes << 20};
}

static const char *path_of(const Store *store, Digest key) {
    return string_format(store->c, "%s/%s" SUFFIX, store->folder, digest_text(key).chars);
}

static int64_t blocks_of(int64_t bytes) { return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES; }

static Digest checksum_of(const Record *record, size_t size) {
    return digest_of((const char *)record + sizeof(Digest), size - sizeof(Digest));
}

// A value will be run, so no other user may have been able to write it.
static bool is_trusted(const struct stat *status) {
    return S_ISREG(status->st_mode) && (status->st_uid == geteuid() || status->st_uid == 0) &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static bool read_record(int file, Record *record, size_t size, Digest key) {
    struct stat status;
    if (fstat(file, &status) != 0 || !is_trusted(&status)) return false;
    if (read(file, record, size) != (ssize_t)size) return false;
    Digest checksum = checksum_of(record, size);
    return !memcmp(&record->checksum, &checksum, sizeof checksum) &&
           !memcmp(&record->key, &key, sizeof key);
}

// Allocating may unwind, so in this file it is never done while something is open.
Bytes store_get(const Store *store, Digest key) {
    const char *path = path_of(store, key);
    struct stat status;
    if (stat(path, &status) != 0 || status.st_size > store->limit) return (Bytes){0};
    size_t size = (size_t)status.st_size;
    if (size < sizeof(Record)) return (Bytes){0};
    Record *record = compiler_alloc(store->c, size);
    int file = open(path, O_RDONLY | OPEN_FLAGS);
    if (file < 0) return (Bytes){0};
    bool is_sound = read_record(file, record, size, key);
    if (is_sound) futimens(file, NULL);
    close(file);
    return is_sound ? (Bytes){record->value, size - sizeof(Record)} : (Bytes){0};
}

// Values, and what a writer that was killed has left.
static int is_ours(const struct dirent *entry) {
    size_t digits = strspn(entry->d_name, "0123456789abcdef");
    return digits == 2 * sizeof(Digest) && !strncmp(entry->d_name + digits, SUFFIX, strlen(SUFFIX));
}

typedef struct {
    const char *name;
    struct timespec used;
    int64_t blocks;
} Listed;

static int newest_first(const void *a, const void *b) {
    struct timespec x = ((const Listed *)a)->used, y = ((const Listed *)b)->used;
    if (x.tv_sec != y.tv_sec) return x.tv_sec < y.tv_sec ? 1 : -1;
    return (x.tv_nsec < y.tv_nsec) - (x.tv_nsec > y.tv_nsec);
}

static void keep_newest(int folder, struct dirent **entries, int count, int64_t blocks) {
    Listed *files = calloc((size_t)count, sizeof *files);
    if (!files) return;
    for (int i = 0; i < count; i++) {
        struct stat status = {0};
        fstatat(folder, entries[i]->d_name, &status, AT_SYMLINK_NOFOLLOW);
        files[i] = (Listed){entries[i]->d_name, status.st_mtim, blocks_of(status.st_size)};
    }
    qsort(files, (size_t)count, sizeof *files, newest_first);
    for (int i = 0; i < count; i++) {
        blocks -= files[i].blocks;
        if (blocks < 0) unlinkat(folder, files[i].name, 0);
    }
    free(files);
}

static void sweep(int folder, int64_t blocks) {
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_ours, NULL);
    if (count > 0) keep_newest(folder, entries, count, blocks);
    for (int i = 0; i < count; i++) free(entries[i]);
    free(entries);
}

// Writing past the process's limit on a file's size would end it with a signal.
static bool may_write(int64_t bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes <= limit.rlim_cur;
}

// The tally is removed before the sweep, so a value that the sweep misses is in the next tally.
static void add_to_tally(const Store *store, int64_t blocks) {
    const char *marks = compiler_alloc(store->c, (size_t)blocks);
    int64_t quarter = store->limit / BLOCK_BYTES / 4;
    int folder = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    int tally = openat(folder, TALLY, O_WRONLY | O_CREAT | O_APPEND | OPEN_FLAGS, 0600);
    bool has_room = tally >= 0 && may_write(lseek(tally, 0, SEEK_END) + blocks) &&
                    write(tally, marks, (size_t)blocks) == blocks &&
                    lseek(tally, 0, SEEK_END) < quarter;
    if (tally >= 0) close(tally);
    if (!has_room) {
        unlinkat(folder, TALLY, 0);
        sweep(folder, 3 * quarter);
    }
    close(folder);
}

void store_make_folder(const Store *store) {
    if (mkdir(store->folder, 0700) == 0 || errno != ENOENT) return;
    for (const char *end = store->folder; *end;) {
        end = strchrnul(end + 1, '/');
        mkdir(string_copy(store->c, store->folder, (size_t)(end - store->folder)), 0700);
    }
}

static bool write_file(const Store *store, const char *path, const void *data, size_t size) {
    const char *pattern = string_format(store->c, "%s.XXXXXX", path);
    char *temporary = compiler_copy(store->c, pattern, strlen(pattern) + 1);
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0) return false;
    bool ok = write(file, data, size) == (ssize_t)size;
    ok = close(file) == 0 && ok && rename(temporary, path) == 0;
    if (!ok) unlink(temporary);
    return ok;
}

void store_put(const Store *store, Digest key, Bytes value) {
    size_t size = sizeof(Record) + value.size;
    if ((int64_t)size > store->limit / 2 || !may_write((int64_t)size)) return;
    Record *record = compiler_alloc(store->c, size);
    record->key = key;
    memcpy(record->value, value.data, value.size);
    record->checksum = checksum_of(record, size);
    store_make_folder(store);
    if (write_file(store, path_of(store, key), record, size))
        add_to_tally(store, blocks_of((int64_t)size));
}

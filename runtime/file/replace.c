// Replacing a file atomically: the new one is written beside it, flushed to the disk, and renamed
// over it. So even a loss of power leaves one of the two whole. A symbolic link is followed, and
// permissions are kept. A pipe or a device cannot be replaced, so it is written to.
#include "runtime/file/format.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

typedef struct {
    char path[PATH_MAX]; // With links followed.
    int folder_length;   // Of the part of `path` up to and including its last slash.
    bool exists, is_special;
    mode_t mode;
} Target;

static bool cannot_write(const char *path) { return td_fail_on_file("write", path); }

static bool refuse(int error) {
    errno = error;
    return false;
}

// Puts `name` after the first `kept` characters of the path.
static bool set_name(Target *target, int kept, const char *name) {
    if ((size_t)kept + strlen(name) >= PATH_MAX) return refuse(ENAMETOOLONG);
    stpcpy(target->path + kept, name);
    const char *slash = strrchr(target->path, '/');
    target->folder_length = slash ? (int)(slash + 1 - target->path) : 0;
    return true;
}

// These return false with the reason in errno.
static bool find_target(const char *path, Target *target) {
    struct stat status;
    target->exists = stat(path, &status) == 0;
    if (!target->exists && (errno != ENOENT || !*path)) return false;
    if (target->exists && S_ISDIR(status.st_mode)) return refuse(EISDIR);
    if (target->exists && access(path, W_OK) != 0) return false;
    target->is_special = target->exists && !S_ISREG(status.st_mode);
    target->mode = target->exists ? status.st_mode & 0777 : 0666;
    if (!set_name(target, 0, path)) return false;
    for (int links = 0; !target->is_special && links < MAX_LINKS; links++) {
        char next[PATH_MAX] = {0};
        if (readlink(target->path, next, sizeof next - 1) < 0) break;
        if (!set_name(target, next[0] == '/' ? 0 : target->folder_length, next)) return false;
    }
    return true;
}

static FILE *create_beside(const Target *target, Target *temporary) {
    static atomic_uint serial;
    *temporary = *target;
    int descriptor;
    do {
        char name[64];
        snprintf(name, sizeof name, ".td-%d-%u.tmp", (int)getpid(), atomic_fetch_add(&serial, 1));
        if (!set_name(temporary, target->folder_length, name)) return NULL;
        descriptor = open(temporary->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, target->mode);
    } while (descriptor < 0 && errno == EEXIST);
    if (descriptor < 0) return NULL;
    if (target->exists) fchmod(descriptor, target->mode);
    FILE *out = fdopen(descriptor, "w");
    if (out) return out;
    close(descriptor);
    unlink(temporary->path);
    refuse(ENOMEM);
    return NULL;
}

bool td_file_can_replace(const char *path) {
    Target target;
    bool ok = find_target(path, &target) &&
              (target.is_special || (set_name(&target, target.folder_length, ".") &&
                                     access(target.path, W_OK | X_OK) == 0));
    return ok || cannot_write(path);
}

// Pipes, devices and some file systems cannot be synchronised, which is no failure.
bool td_file_flush(FILE *out, const char *path) {
    if (ferror(out) || fflush(out) != 0) return cannot_write(path);
    while (fsync(fileno(out)) != 0) {
        if (errno == EINVAL || errno == ENOTSUP) break;
        if (errno != EINTR) return cannot_write(path);
    }
    return true;
}

bool td_file_replace(const char *path, bool (*write)(FILE *out, const void *data),
                     const void *data) {
    Target target, temporary;
    if (!find_target(path, &target)) return cannot_write(path);
    FILE *out = target.is_special ? fopen(path, "we") : create_beside(&target, &temporary);
    if (!out) return cannot_write(path);
    bool ok = write(out, data) && td_file_flush(out, path);
    if (fclose(out) != 0 && ok) ok = cannot_write(path);
    if (target.is_special) return ok;
    if (ok && rename(temporary.path, target.path) != 0) ok = cannot_write(path);
    if (!ok) unlink(temporary.path);
    return ok;
}

// Tells what kind of file a path or its first bytes stand for, and names those that are not read.
#include "runtime/file/format.h"

#include <string.h>
#include <unistd.h>

static const char archive[] = "a .npz archive, which td does not read\nsave each array with "
                              "`numpy.save`, or all with `safetensors.numpy.save_file`";
static const char pickle[] =
    "a pickle, which can run code, so td does not read it\nsave the tensors "
    "with `numpy.save` or `safetensors.torch.save_file`";
static const char workbook[] = "a spreadsheet, which td does not read\nsave it as .csv";

static const struct {
    const char *extension;
    FileFormat format;
    const char *refusal;
} kinds[] = {
    {".npy", FILE_NPY, NULL},        {".safetensors", FILE_SAFETENSORS, NULL},
    {".csv", FILE_CSV, NULL},        {".npz", FILE_REFUSED, archive},
    {".pkl", FILE_REFUSED, pickle},  {".pickle", FILE_REFUSED, pickle},
    {".pt", FILE_REFUSED, pickle},   {".pth", FILE_REFUSED, pickle},
    {".ckpt", FILE_REFUSED, pickle}, {".xlsx", FILE_REFUSED, workbook},
};
enum { KIND_COUNT = sizeof kinds / sizeof *kinds };

bool td_file_has_extension(const char *path, const char *extension) {
    const char *own = strrchr(path, '.');
    return own && strcasecmp(own, extension) == 0;
}

static int kind_of(const char *path) {
    int kind = 0;
    while (kind < KIND_COUNT && !td_file_has_extension(path, kinds[kind].extension)) kind++;
    return kind;
}

FileFormat td_file_format(const char *path) {
    int kind = kind_of(path);
    return kind < KIND_COUNT ? kinds[kind].format : FILE_UNKNOWN;
}

bool td_file_refuse(const char *verb, const char *path) {
    int kind = kind_of(path);
    if (kind < KIND_COUNT && strcmp(verb, "read") == 0)
        return td_fail("`%s` is %s", path, kinds[kind].refusal);
    return td_fail("cannot %s `%s`: its name must end in " FILE_EXTENSIONS, verb, path);
}

bool td_file_unlike(const TensorFile *file, const char *why) {
    char start[24] = {0};
    if (pread(file->descriptor, start, sizeof start - 1, 0) < 0) return td_file_corrupt(file, why);
    if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
        return td_fail("`%s` is %s", file->path, pickle);
    if (!strncmp(start, "PK\3\4", 4))
        why = "it is a zip archive, such as a .npz file, a spreadsheet or PyTorch's pickle";
    if (!strncmp(start, "\x93NUMPY", 6) && td_file_format(file->path) != FILE_NPY)
        why = "it is a .npy file";
    if (!strncmp(start, "version https://git-lfs", sizeof start - 1))
        why = "it is a Git LFS pointer\nfetch the file with `git lfs pull`";
    return td_file_corrupt(file, why);
}

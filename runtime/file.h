// Tensors in files. A path's extension gives its format: `.npy` and `.csv` hold one tensor, and
// `.safetensors` any number, each under a key. Failures leave a message in td_last_error().
#ifndef TD_RUNTIME_FILE_H
#define TD_RUNTIME_FILE_H

#include "runtime/datum.h"

#include <stdio.h>

typedef struct TensorFile TensorFile;

typedef struct {
    char *key;          // "" in a format that holds one tensor.
    Tensor type;        // Without data.
    char *foreign_type; // The file's name for an element type that td lacks; otherwise NULL.
    int64_t offset;
    bool is_big_endian, is_column_major, is_text;
} FileEntry;

// FILE_REFUSED is one that people keep tensors in and we do not read, such as a pickle.
typedef enum { FILE_UNKNOWN, FILE_REFUSED, FILE_NPY, FILE_CSV, FILE_SAFETENSORS } FileFormat;
FileFormat td_file_format(const char *path);
static inline bool td_file_holds_one(FileFormat f) { return f == FILE_NPY || f == FILE_CSV; }
#define FILE_EXTENSIONS ".npy, .safetensors or .csv"

// Whether the path ends in `extension`, which is in lower case, in either case.
bool td_file_has_extension(const char *path, const char *extension);

// Reads and checks the header. Closing accepts NULL.
TensorFile *td_file_open(const char *path);
void td_file_close(TensorFile *file);

// Whether `path` still leads to the very file that was opened.
bool td_file_is_current(const TensorFile *file, const char *path);

// Whether there is a tensor under `key`, and whether there is one under a dotted key below it.
bool td_file_has(const TensorFile *file, const char *key);
bool td_file_has_below(const TensorFile *file, const char *key);

// The tensor under `key`, where "" is a file's only tensor.
const FileEntry *td_file_find(const TensorFile *file, const char *key);

// The same, but it must have that rank (any, if negative) and be readable as `dtype` (any, if
// TD_ANY_DTYPE): its own type or, for floats, another width. A table takes the type that is asked
// for.
const FileEntry *td_file_find_as(TensorFile *file, const char *key, int dtype, int rank);

// Whether the entry's bytes are already dense row-major `dtype`.
bool td_file_is_plain(const FileEntry *entry, DType dtype);

// Reads the entry as dense row-major `dtype`.
bool td_file_read(const TensorFile *file, const FileEntry *entry, DType dtype, void *data);

// A tensor that is not part of a tree has the key "".
typedef struct {
    const char *key;
    Tensor tensor;
} KeyedTensor;

// These replace the file atomically. A tree's keys are its dotted field names and positions.
bool td_file_write(const char *path, const KeyedTensor *tensors, int64_t count);
bool td_file_write_datum(const char *path, const Datum *datum);

// Replaces the file at `path` by what `write` writes, or leaves it as it was. `write` need not look
// for the stream's errors.
bool td_file_replace(const char *path, bool (*write)(FILE *out, const void *data),
                     const void *data);

// Waits until what has been written to `out` is on the disk. Messages call it `path`.
bool td_file_flush(FILE *out, const char *path);

bool td_file_put_text(FILE *out, const void *text); // A `write` for a string.

// Fails if td_file_replace would be refused, so that a program can know before it starts.
bool td_file_can_replace(const char *path);

#endif

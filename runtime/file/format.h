// What the file formats share.
#ifndef TD_RUNTIME_FILE_FORMAT_H
#define TD_RUNTIME_FILE_FORMAT_H

#include "runtime/error.h"
#include "runtime/file.h"

#include <sys/stat.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are read in place");

typedef struct CsvTable CsvTable;

struct TensorFile {
    char *path;
    int descriptor;
    struct stat status;
    FileEntry *entries; // In order of key.
    int64_t count, capacity;
    CsvTable *table; // From malloc, or NULL.
};

// Fails with a message that says what is wrong with the file.
bool td_file_corrupt(const TensorFile *file, const char *why);

// The same, unless the file starts as one of another format does, which is then named.
bool td_file_unlike(const TensorFile *file, const char *why);

// Fails for a path that is FILE_UNKNOWN or FILE_REFUSED. `verb` is "read" or "write".
bool td_file_refuse(const char *verb, const char *path);

bool td_file_read_bytes(const TensorFile *file, int64_t offset, void *data, int64_t bytes);

// `length` bytes of text and a NUL, from malloc.
char *td_file_read_header(const TensorFile *file, int64_t offset, uint64_t length);

// Appends a zeroed entry. The second gives it the key "".
FileEntry *td_file_add_entry(TensorFile *file);
FileEntry *td_file_add_lone_entry(TensorFile *file);

// Scanning a header. Each skips space first, and moves `*at` only past what it accepts.
bool td_scan(const char **at, const char *token);
bool td_scan_end(const char **at);

// Sizes between commas, up to `close`. More than MAX_RANK leave a rank of MAX_RANK + 1.
bool td_scan_shape(const char **at, const char *close, Tensor *type);

typedef struct {
    const KeyedTensor *items;
    int64_t count;
} TensorList;

bool td_npy_read_entries(TensorFile *file);
bool td_safetensors_read_entries(TensorFile *file);
bool td_csv_read_entries(TensorFile *file);
void td_csv_fit(const TensorFile *file, FileEntry *entry, DType dtype, int rank);
bool td_csv_read(const TensorFile *file, DType dtype, void *data);
bool td_csv_write(const char *path, TensorList tensors);
bool td_npy_write(const char *path, TensorList tensors);
bool td_safetensors_write(const char *path, TensorList tensors);

void td_file_put_data(FILE *out, const Tensor *t);

#endif

// Opening a file, finding its tensors and reading them. Unless a host asks for a mapping, files are
// read, so one that shrinks meanwhile gives an error and not a signal.
#include "runtime/file/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_HEADER_BYTES = 100 << 20, PIECE_BYTES = 16 << 10, KEYS_LISTED = 8 };

bool td_file_corrupt(const TensorFile *file, const char *why) {
    return td_fail("`%s` is not a valid %s file: %s", file->path, strrchr(file->path, '.'), why);
}

bool td_file_read_bytes(const TensorFile *file, int64_t offset, void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t got =
            pread(file->descriptor, (char *)data + done, (size_t)(bytes - done), offset + done);
        if (got == 0) return td_file_corrupt(file, "it is truncated");
        if (got < 0 && errno != EINTR) return td_fail_on_file("read", file->path);
        if (got > 0) done += got;
    }
    return true;
}

char *td_file_read_header(const TensorFile *file, int64_t offset, uint64_t length) {
    if (length > MAX_HEADER_BYTES || offset + (int64_t)length > file->status.st_size) {
        td_file_unlike(file, "its header is truncated, or longer than the limit of 100 MiB");
        return NULL;
    }
    char *text = calloc(length + 1, 1);
    if (!text) td_fail_out_of_memory();
    if (text && td_file_read_bytes(file, offset, text, (int64_t)length)) return text;
    free(text);
    return NULL;
}

FileEntry *td_file_add_entry(TensorFile *file) {
    if (file->count == file->capacity) {
        int64_t capacity = 2 * file->capacity + 1;
        FileEntry *entries = realloc(file->entries, (size_t)capacity * sizeof *entries);
        if (!entries) {
            td_fail_out_of_memory();
            return NULL;
        }
        file->entries = entries;
        file->capacity = capacity;
    }
    file->entries[file->count] = (FileEntry){0};
    return &file->entries[file->count++];
}

FileEntry *td_file_add_lone_entry(TensorFile *file) {
    FileEntry *entry = td_file_add_entry(file);
    if (entry) entry->key = strdup("");
    return entry && (entry->key || td_fail_out_of_memory()) ? entry : NULL;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const FileEntry *)a)->key, ((const FileEntry *)b)->key);
}

static bool read_entries(TensorFile *file) {
    FileFormat format = td_file_format(file->path);
    if (format <= FILE_REFUSED) return td_file_refuse("read", file->path);
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0 || fstat(file->descriptor, &file->status) != 0)
        return td_fail_on_file("read", file->path);
    if (!S_ISREG(file->status.st_mode))
        return td_fail("cannot read `%s`: it is not a regular file", file->path);
    static bool (*const readers[])(TensorFile *) = {[FILE_NPY] = td_npy_read_entries,
                                                    [FILE_CSV] = td_csv_read_entries,
                                                    [FILE_SAFETENSORS] =
                                                        td_safetensors_read_entries};
    if (!readers[format](file)) return false;
    if (file->count) qsort(file->entries, (size_t)file->count, sizeof(FileEntry), compare_keys);
    for (int64_t i = 1; i < file->count; i++) {
        if (compare_keys(&file->entries[i - 1], &file->entries[i]) == 0)
            return td_file_corrupt(file, "two tensors have the same key");
    }
    return true;
}

TensorFile *td_file_open(const char *path) {
    TensorFile *file = malloc(sizeof *file);
    if (file) *file = (TensorFile){.path = strdup(path), .descriptor = -1};
    if (file && file->path ? read_entries(file) : td_fail_out_of_memory()) return file;
    td_file_close(file);
    return NULL;
}

void td_file_close(TensorFile *file) {
    if (!file) return;
    for (int64_t i = 0; i < file->count; i++) {
        free(file->entries[i].key);
        free(file->entries[i].foreign_type);
    }
    if (file->descriptor >= 0) close(file->descriptor);
    free(file->table);
    free(file->entries);
    free(file->path);
    free(file);
}

bool td_file_is_current(const TensorFile *file, const char *path) {
    const struct stat *then = &file->status;
    struct stat now;
    return strcmp(path, file->path) == 0 && stat(path, &now) == 0 && now.st_dev == then->st_dev &&
           now.st_ino == then->st_ino && now.st_size == then->st_size &&
           now.st_ctim.tv_sec == then->st_ctim.tv_sec &&
           now.st_ctim.tv_nsec == then->st_ctim.tv_nsec;
}

static const FileEntry *look_up(const TensorFile *file, const char *key) {
    if (!*key && file->count == 1) return file->entries;
    if (!file->count) return NULL;
    FileEntry probe = {.key = (char *)key};
    return bsearch(&probe, file->entries, (size_t)file->count, sizeof probe, compare_keys);
}

bool td_file_has(const TensorFile *file, const char *key) { return look_up(file, key) != NULL; }

bool td_file_has_below(const TensorFile *file, const char *key) {
    size_t length = strlen(key);
    for (int64_t i = 0; i < file->count; i++) {
        const char *other = file->entries[i].key;
        if (strncmp(other, key, length) == 0 && other[length] == '.') return true;
    }
    return false;
}

// Adds as a hint the keys that sort nearest to `key`, among which a slip is likely to be.
static void hint_at_keys(const TensorFile *file, const char *key) {
    int64_t first = 0;
    while (first + KEYS_LISTED < file->count &&
           strcmp(file->entries[first + KEYS_LISTED / 2].key, key) < 0)
        first++;
    td_fail("%s\nits keys %s", td_last_error(), file->count > KEYS_LISTED ? "include" : "are");
    for (int64_t i = first; i < first + KEYS_LISTED && i < file->count; i++)
        td_fail("%s%s `%.200s`", td_last_error(), i > first ? "," : "", file->entries[i].key);
}

static bool report_missing(const TensorFile *file, const char *key) {
    if (td_file_holds_one(td_file_format(file->path)))
        return td_fail("`%s` holds one tensor, but a tree is expected\n"
                       "a tree is read from a .safetensors file",
                       file->path);
    if (*key) {
        td_fail("`%s` has no tensor with the key `%s`", file->path, key);
    } else {
        td_fail("`%s` holds %lld tensors, but one is expected", file->path, (long long)file->count);
    }
    if (file->count) hint_at_keys(file, key);
    return false;
}

// Starts the message with the entry's name.
static bool blame_entry(const TensorFile *file, const FileEntry *entry) {
    if (!*entry->key) return td_fail("`%s` %s", file->path, td_last_error());
    return td_fail("`%s` in `%s` %s", entry->key, file->path, td_last_error());
}

const FileEntry *td_file_find(const TensorFile *file, const char *key) {
    const FileEntry *entry = look_up(file, key);
    if (!entry) {
        report_missing(file, key);
        return NULL;
    }
    if (entry->foreign_type) {
        td_fail("has the element type `%.40s`, which td lacks", entry->foreign_type);
    } else if (entry->type.rank > MAX_RANK) {
        td_fail("has more than the %d axes that a tensor may have", MAX_RANK);
    } else {
        return entry;
    }
    blame_entry(file, entry);
    return NULL;
}

static bool check_type(const TensorFile *file, const FileEntry *entry, DType dtype, int rank) {
    const Tensor *found = &entry->type;
    if (rank >= 0 && found->rank != rank) {
        td_fail("holds %s, but a tensor of rank %d is expected", td_tensor_type(found).text, rank);
    } else if (found->dtype != dtype && !(dtype_is_float(found->dtype) && dtype_is_float(dtype))) {
        td_fail(
            "holds %s, but %s elements are expected\n"
            "only floats are converted on reading: declare it as %s, then convert with `%s(...)`",
            td_tensor_type(found).text, dtype_name(dtype), dtype_name(found->dtype),
            dtype_name(dtype));
    } else {
        return true;
    }
    return blame_entry(file, entry);
}

const FileEntry *td_file_find_as(TensorFile *file, const char *key, int dtype, int rank) {
    const FileEntry *entry = td_file_find(file, key);
    if (!entry) return NULL;
    DType wanted = dtype == TD_ANY_DTYPE ? entry->type.dtype : (DType)dtype;
    if (entry->is_text) td_csv_fit(file, file->entries, wanted, rank);
    return check_type(file, entry, wanted, rank) ? entry : NULL;
}

static void swap_bytes(char *data, int64_t count, int width) {
    for (char *element = data; element < data + count * width; element += width) {
        for (int i = 0; i < width / 2; i++) {
            char byte = element[i];
            element[i] = element[width - 1 - i];
            element[width - 1 - i] = byte;
        }
    }
}

// Walks a tensor in the file's order, keeping the row-major position.
typedef struct {
    int rank;
    int64_t position;
    int64_t sizes[MAX_RANK], strides[MAX_RANK], at[MAX_RANK]; // The file's fastest axis first.
} Walk;

static Walk start_walk(const FileEntry *entry) {
    const Tensor *t = &entry->type;
    if (!entry->is_column_major)
        return (Walk){.rank = 1, .sizes = {td_tensor_count(t)}, .strides = {1}};
    Walk walk = {.rank = t->rank};
    int64_t stride = 1;
    for (int axis = t->rank - 1; axis >= 0; stride *= t->sizes[axis--]) {
        walk.sizes[axis] = t->sizes[axis];
        walk.strides[axis] = stride;
    }
    return walk;
}

static int64_t next_position(Walk *walk) {
    int64_t position = walk->position;
    for (int axis = 0; axis < walk->rank; axis++) {
        walk->position += walk->strides[axis];
        if (++walk->at[axis] < walk->sizes[axis]) break;
        walk->position -= walk->strides[axis] * walk->sizes[axis];
        walk->at[axis] = 0;
    }
    return position;
}

static bool read_converting(const TensorFile *file, const FileEntry *entry, DType dtype,
                            void *data) {
    DType stored = entry->type.dtype;
    int width = dtype_bytes(stored);
    int64_t count = td_tensor_count(&entry->type), a_piece = PIECE_BYTES / width;
    char piece[PIECE_BYTES];
    Walk walk = start_walk(entry);
    for (int64_t done = 0; done < count; done += a_piece) {
        int64_t taken = count - done < a_piece ? count - done : a_piece;
        if (!td_file_read_bytes(file, entry->offset + done * width, piece, taken * width))
            return false;
        if (entry->is_big_endian) swap_bytes(piece, taken, width);
        for (int64_t i = 0; i < taken; i++)
            td_element_store(dtype, data, next_position(&walk), td_element_load(stored, piece, i));
    }
    return true;
}

bool td_file_is_plain(const FileEntry *entry, DType dtype) {
    return dtype == entry->type.dtype && !entry->is_big_endian && !entry->is_column_major &&
           !entry->is_text && dtype != DT_BOOL;
}

bool td_file_read(const TensorFile *file, const FileEntry *entry, DType dtype, void *data) {
    if (entry->is_text) return td_csv_read(file, dtype, data);
    if (!td_file_is_plain(entry, dtype)) return read_converting(file, entry, dtype, data);
    return td_file_read_bytes(file, entry->offset, data, td_tensor_bytes(&entry->type));
}

// NumPy's format: a magic string, a version, a header's length, the header, and the data. The
// header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
#include "runtime/file/format.h"

#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, VERSION_END = MAGIC_BYTES + 2, DATA_ALIGNMENT = 64 };

static const char *const codes[ELEMENT_DTYPE_COUNT] = {
    [DT_BOOL] = "b1", [DT_U8] = "u1",  [DT_I8] = "i1",  [DT_I16] = "i2",
    [DT_I32] = "i4",  [DT_I64] = "i8", [DT_U32] = "u4", [DT_U64] = "u8",
    [DT_F16] = "f2",  [DT_F32] = "f4", [DT_F64] = "f8",
};

// A quoted word. It is cut to fit, which leaves it unlike any that we know.
typedef struct {
    char text[24];
} Word;

static bool scan_word(const char **at, Word *word) {
    if (!td_scan(at, "'") && !td_scan(at, "\"")) return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end) return false;
    snprintf(word->text, sizeof word->text, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static bool set_element_type(FileEntry *entry, const char *description) {
    const char *code = description + (*description && strchr("<>|=", *description));
    entry->is_big_endian = *description == '>';
    for (int t = 0; t < ELEMENT_DTYPE_COUNT; t++) {
        entry->type.dtype = (DType)t;
        if (codes[t] && strcmp(codes[t], code) == 0) return true;
    }
    entry->foreign_type = strdup(description);
    return entry->foreign_type || td_fail_out_of_memory();
}

// Returns what is wrong with the header, or NULL.
static const char *parse_header(const char *at, FileEntry *entry, Word *description) {
    static const char malformed[] = "its header is malformed";
    bool has_type = false, has_order = false, has_shape = false;
    if (!td_scan(&at, "{")) return malformed;
    for (bool more = true; !td_scan(&at, "}"); more = td_scan(&at, ",")) {
        Word key;
        if (!more || !scan_word(&at, &key) || !td_scan(&at, ":")) return malformed;
        bool ok = false;
        if (strcmp(key.text, "descr") == 0) {
            if (td_scan(&at, "[")) {
                *description = (Word){"structured"};
                return NULL;
            }
            ok = has_type = scan_word(&at, description);
        } else if (strcmp(key.text, "fortran_order") == 0) {
            entry->is_column_major = td_scan(&at, "True");
            ok = has_order = entry->is_column_major || td_scan(&at, "False");
        } else if (strcmp(key.text, "shape") == 0) {
            ok = has_shape = td_scan(&at, "(") && td_scan_shape(&at, ")", &entry->type);
        }
        if (!ok) return malformed;
    }
    return has_type && has_order && has_shape && td_scan_end(&at) ? NULL : malformed;
}

static char *read_header(const TensorFile *file, int64_t *data_offset) {
    unsigned char start[VERSION_END];
    if (!td_file_read_bytes(file, 0, start, sizeof start)) return NULL;
    int version = start[MAGIC_BYTES];
    if (memcmp(start, magic, MAGIC_BYTES) != 0) {
        td_file_unlike(file, "it does not start as one");
        return NULL;
    }
    if (version < 1 || version > 3) {
        td_file_corrupt(file, "its version is not 1, 2 or 3");
        return NULL;
    }
    uint32_t length = 0;
    int length_bytes = version == 1 ? 2 : 4;
    if (!td_file_read_bytes(file, VERSION_END, &length, length_bytes)) return NULL;
    *data_offset = VERSION_END + length_bytes + (int64_t)length;
    return td_file_read_header(file, VERSION_END + length_bytes, length);
}

bool td_npy_read_entries(TensorFile *file) {
    FileEntry *entry = td_file_add_lone_entry(file);
    if (!entry) return false;
    char *header = read_header(file, &entry->offset);
    if (!header) return false;
    Word description;
    const char *fault = parse_header(header, entry, &description);
    free(header);
    if (fault) return td_file_corrupt(file, fault);
    if (strcmp(description.text, "|O") == 0)
        return td_fail("`%s` holds pickled Python objects, which td does not read\n"
                       "save an array of numbers, with `allow_pickle=False`",
                       file->path);
    if (!set_element_type(entry, description.text)) return false;
    if (entry->foreign_type || entry->type.rank > MAX_RANK) return true; // Refused when asked for.
    int64_t bytes = td_tensor_bytes(&entry->type);
    if (bytes < 0) return td_file_corrupt(file, "its shape is too large");
    if (bytes > file->status.st_size - entry->offset)
        return td_file_corrupt(file, "it is truncated");
    return true;
}

static bool write_file(FILE *out, const void *data) {
    const Tensor *t = data;
    char header[128 + 22 * MAX_RANK], *end = header;
    end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   dtype_bytes(t->dtype) == 1 ? '|' : '<', codes[t->dtype]);
    for (int axis = 0; axis < t->rank; axis++)
        end += sprintf(end, "%s%lld", axis ? ", " : "", (long long)t->sizes[axis]);
    end = stpcpy(end, t->rank == 1 ? ",), }" : "), }");
    int length = (int)(end - header) + 1;
    length += -(VERSION_END + 2 + length) & (DATA_ALIGNMENT - 1);
    fprintf(out, "%s%c%c%c%c%-*s\n", magic, 1, 0, length & 0xff, length >> 8, length - 1, header);
    td_file_put_data(out, t);
    return true;
}

bool td_npy_write(const char *path, TensorList tensors) {
    const Tensor *t = &tensors.items[0].tensor;
    if (!codes[t->dtype])
        return td_fail("cannot write %s to `%s`: NumPy has no such type\n"
                       "convert it with `f32(...)`, or write it to a .safetensors file",
                       dtype_name(t->dtype), path);
    return td_file_replace(path, write_file, t);
}

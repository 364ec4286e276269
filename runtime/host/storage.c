// The public calls that turn values into files and text, and back.
#include "runtime/error.h"
#include "runtime/file/format.h"
#include "runtime/move.h"
#include "runtime/print.h"

#include <stdlib.h>

// For code that reads only the CPU's memory, and does not look at strides.
static Datum *packed(const Datum *datum) { return td_datum_move(datum, ON_CPU, true); }

static Datum *text_of(const Datum *dense) {
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (stream) td_print_datum(stream, dense);
    bool ok = stream && !ferror(stream);
    if (stream && fclose(stream) != 0) ok = false;
    Datum *string = ok || td_fail_out_of_memory() ? td_datum_new(DATUM_STRING, text) : NULL;
    free(text);
    return string;
}

td_status td_value_format(const td_value *value, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(value);
    Datum *dense = packed(value), *string = dense ? text_of(dense) : NULL;
    td_datum_free(dense);
    return td_datum_give(string, out);
}

td_status td_value_save(const char *path, const td_value *value) {
    TD_REQUIRE(path);
    TD_REQUIRE(value);
    Datum *dense = packed(value);
    bool ok = dense && td_file_write_datum(path, dense);
    td_datum_free(dense);
    return ok ? TD_OK : td_failure(TD_ERROR_FILE);
}

static Datum *read_tensor(const TensorFile *file, const FileEntry *entry) {
    const Tensor *type = &entry->type;
    if (!td_file_check(file, entry, type->dtype, -1)) return NULL;
    Datum *tensor = td_datum_tensor(type->dtype, type->rank, type->sizes, NULL);
    if (!tensor || td_file_read(file, entry, type->dtype, tensor->tensor.data)) return tensor;
    td_datum_free(tensor);
    return NULL;
}

static Datum *read_all(const TensorFile *file) {
    if (td_file_format(file->path) == FILE_NPY) return read_tensor(file, &file->entries[0]);
    Datum *tree = td_datum_new(DATUM_STRUCT, NULL);
    for (int64_t i = 0; tree && i < file->count; i++) {
        const FileEntry *entry = &file->entries[i];
        if (td_datum_add(tree, entry->key, read_tensor(file, entry))) continue;
        td_datum_free(tree);
        return NULL;
    }
    return tree;
}

td_status td_value_load(const char *path, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(path);
    TensorFile *file = td_file_open(path);
    *out = file ? read_all(file) : NULL;
    td_file_close(file);
    return *out ? TD_OK : td_failure(TD_ERROR_FILE);
}

// The public calls that turn values into files and text, and back.
#include "runtime/error.h"
#include "runtime/file/format.h"
#include "runtime/move.h"
#include "runtime/print.h"
#include "runtime/text_stream.h"
#include "runtime/unload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// For code that reads only the CPU's memory, and does not look at strides.
static Datum *packed(const Datum *datum) { return td_datum_move(datum, ON_CPU, true); }

static Datum *text_of(const Datum *dense) {
    TextStream stream;
    char *text = NULL;
    if (td_text_open(&stream)) {
        td_print_datum(stream.out, dense);
        text = td_text_close(&stream);
    }
    Datum *string = text || td_fail_out_of_memory() ? td_datum_new(DATUM_STRING, text) : NULL;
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

// A whole file in memory. Each of its tensors holds a reference.
typedef struct {
    char *start;
    size_t bytes;
    atomic_long references;
} Mapping;

static Mapping *map_file(const TensorFile *file) {
    Mapping *mapping = malloc(sizeof *mapping);
    if (!mapping) {
        td_fail_out_of_memory();
        return NULL;
    }
    *mapping = (Mapping){.bytes = (size_t)file->status.st_size, .references = 1};
    mapping->start = mmap(NULL, mapping->bytes, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (mapping->start == MAP_FAILED) {
        td_fail_on_file("map", file->path);
        free(mapping);
        return NULL;
    }
    td_stay_loaded(); // For release_mapping.
    return mapping;
}

static void release_mapping(void *context) {
    Mapping *mapping = context;
    if (!mapping || atomic_fetch_sub(&mapping->references, 1) > 1) return;
    munmap(mapping->start, mapping->bytes);
    free(mapping);
}

static Datum *mapped_tensor(Mapping *mapping, const FileEntry *entry) {
    const Tensor *type = &entry->type;
    Datum *tensor =
        td_datum_view(type->dtype, type->rank, type->sizes, mapping->start + entry->offset);
    if (!tensor) return NULL;
    atomic_fetch_add(&mapping->references, 1);
    tensor->is_read_only = true;
    tensor->release = release_mapping;
    tensor->context = mapping;
    return tensor;
}

// `mapping` is NULL if the file is to be read.
static Datum *read_tensor(const TensorFile *file, const FileEntry *entry, Mapping *mapping) {
    const Tensor *type = &entry->type;
    if (!td_file_find(file, entry->key)) return NULL;
    if (mapping && td_file_is_plain(entry, type->dtype)) return mapped_tensor(mapping, entry);
    Datum *tensor = td_datum_tensor(type->dtype, type->rank, type->sizes, NULL);
    if (!tensor || td_file_read(file, entry, type->dtype, tensor->tensor.data)) return tensor;
    td_datum_free(tensor);
    return NULL;
}

static Datum *read_all(const TensorFile *file, Mapping *mapping) {
    if (td_file_holds_one(td_file_format(file->path)))
        return read_tensor(file, file->entries, mapping);
    Datum *tree = td_datum_new(DATUM_STRUCT, NULL);
    for (int64_t i = 0; tree && i < file->count; i++) {
        const FileEntry *entry = &file->entries[i];
        if (td_datum_add(tree, entry->key, read_tensor(file, entry, mapping))) continue;
        td_datum_free(tree);
        return NULL;
    }
    return tree;
}

static td_status open_value(const char *path, bool maps, td_value **out) {
    TensorFile *file = td_file_open(path);
    maps &= td_file_format(path) != FILE_CSV;
    Mapping *mapping = file && maps ? map_file(file) : NULL;
    *out = file && (mapping || !maps) ? read_all(file, mapping) : NULL;
    release_mapping(mapping);
    td_file_close(file);
    return *out ? TD_OK : td_failure(TD_ERROR_FILE);
}

td_status td_value_load(const char *path, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(path);
    return open_value(path, false, out);
}

td_status td_value_map(const char *path, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(path);
    return open_value(path, true, out);
}

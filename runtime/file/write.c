// Writing tensors and trees, in the format that the path asks for.
#include "runtime/file/format.h"

#include <stdlib.h>
#include <string.h>

void td_file_put_data(FILE *out, const Tensor *t) {
    size_t bytes = (size_t)td_tensor_bytes(t);
    if (bytes) fwrite(t->data, 1, bytes, out);
}

bool td_file_put_text(FILE *out, const void *text) {
    fputs(text, out);
    return true;
}

bool td_file_write(const char *path, const KeyedTensor *tensors, int64_t count) {
    FileFormat format = td_file_format(path);
    if (td_file_holds_one(format) && (count != 1 || *tensors[0].key))
        return td_fail("cannot write a tree to `%s`: a %s file holds one tensor\n"
                       "write it to a .safetensors file",
                       path, strrchr(path, '.'));
    switch (format) {
    case FILE_CSV: return td_csv_write(path, (TensorList){tensors, count});
    case FILE_NPY: return td_npy_write(path, (TensorList){tensors, count});
    case FILE_SAFETENSORS: return td_safetensors_write(path, (TensorList){tensors, count});
    case FILE_REFUSED:
    case FILE_UNKNOWN: break;
    }
    return td_file_refuse("write", path);
}

typedef struct {
    const char *path;
    KeyedTensor *items; // They own their keys, and borrow their tensors.
    int64_t count;
} Leaves;

static size_t count_tensors(const Datum *datum) {
    size_t count = datum->kind == DATUM_TENSOR;
    for (int i = 0; i < datum->count; i++) count += count_tensors(datum->children[i]);
    return count;
}

static bool collect(Leaves *leaves, const Datum *datum, const char *key) {
    if (datum->kind != DATUM_TENSOR && datum->kind != DATUM_NONE &&
        !td_kind_is_tree((int)datum->kind))
        return td_fail("cannot write `%s`: %s%s%s is not a tensor", leaves->path,
                       *key ? "`" : "the value", key, *key ? "`" : "");
    if (datum->kind == DATUM_TENSOR) {
        char *copy = strdup(key);
        leaves->items[leaves->count++] = (KeyedTensor){copy, datum->tensor};
        return copy || td_fail_out_of_memory();
    }
    bool ok = true;
    for (int i = 0; ok && i < datum->count; i++) {
        char position[16], *child_key;
        snprintf(position, sizeof position, "%d", i);
        const char *name = datum->children[i]->field ? datum->children[i]->field : position;
        if (asprintf(&child_key, "%s%s%s", key, *key ? "." : "", name) < 0)
            return td_fail_out_of_memory();
        ok = collect(leaves, datum->children[i], child_key);
        free(child_key);
    }
    return ok;
}

bool td_file_write_datum(const char *path, const Datum *datum) {
    Leaves leaves = {path, calloc(count_tensors(datum) + 1, sizeof(KeyedTensor)), 0};
    if (!leaves.items) return td_fail_out_of_memory();
    bool ok = collect(&leaves, datum, "") && td_file_write(path, leaves.items, leaves.count);
    for (int64_t i = 0; i < leaves.count; i++) free((char *)leaves.items[i].key);
    free(leaves.items);
    return ok;
}

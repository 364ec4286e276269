// An argument from a file, read as `load` would read it. Where the type leaves something open, such
// as a list's length, the file's keys decide.
#include "cli/argument.h"

#include "driver/outline.h"
#include "runtime/file.h"

#include <stdlib.h>

typedef struct {
    const TensorFile *file;
    const char *name, *path;
    bool has_noted; // That floats are narrowed.
} Reading;

const Tree *declared_child(const Tree *declared, int position) {
    static const Tree any = {.kind = TREE_ANY, .any_dtype = true, .rank = -1};
    if (position < declared->children.count) return declared->children.items[position];
    return declared->element ? declared->element : &any;
}

static void note_narrowing(Reading *r, DType from, DType to) {
    if (r->has_noted || from == to || dtype_bytes(to) > dtype_bytes(from)) return;
    r->has_noted = true;
    fprintf(stderr, "note: `%s` holds %s, which is narrowed to %s for `%s`\n", r->path,
            dtype_name(from), dtype_name(to), r->name);
}

static Datum *read_tensor(Reading *r, const Tree *declared, const char *key) {
    const FileEntry *entry = td_file_find(r->file, key);
    if (!entry) return NULL;
    bool is_typed = declared->kind == TREE_TENSOR;
    DType dtype = is_typed && !declared->any_dtype ? declared->dtype : entry->type.dtype;
    if (!td_file_check(r->file, entry, dtype, is_typed ? declared->rank : -1)) return NULL;
    note_narrowing(r, entry->type.dtype, dtype);
    Datum *datum = td_datum_tensor(dtype, entry->type.rank, entry->type.sizes, NULL);
    if (datum && td_file_read(r->file, entry, dtype, datum->tensor.data)) return datum;
    td_datum_free(datum);
    return NULL;
}

// From malloc, or NULL after a failure.
static char *child_key(const char *key, const char *field, int position) {
    char *joined;
    const char *dot = *key ? "." : "";
    if ((field ? asprintf(&joined, "%s%s%s", key, dot, field)
               : asprintf(&joined, "%s%s%d", key, dot, position)) >= 0)
        return joined;
    td_fail_out_of_memory();
    return NULL;
}

// How many positions from 0 up have something under them.
static int count_positions(const Reading *r, const char *key) {
    for (int count = 0;; count++) {
        char *below = child_key(key, NULL, count);
        bool exists = below && (td_file_has(r->file, below) || td_file_has_below(r->file, below));
        free(below);
        if (!exists) return count;
    }
}

static Datum *read_tree(Reading *r, const Tree *declared, const char *key);

static Datum *read_children(Reading *r, const Tree *declared, const char *key, int count) {
    DatumKind kind = declared->kind == TREE_ANY ? DATUM_LIST : outline_datum_kind(declared);
    Datum *tree = td_datum_new(kind, kind == DATUM_STRUCT ? declared->type_text : NULL);
    for (int i = 0; tree && i < count; i++) {
        const Tree *child = declared_child(declared, i);
        const char *field = kind == DATUM_STRUCT ? child->field : NULL;
        char *below = child_key(key, field, i);
        if (!below || !td_datum_add(tree, field, read_tree(r, child, below))) {
            td_datum_free(tree);
            tree = NULL;
        }
        free(below);
    }
    return tree;
}

static Datum *read_tree(Reading *r, const Tree *declared, const char *key) {
    int count = declared->children.count;
    switch (declared->kind) {
    case TREE_ANY:
        count = td_file_has(r->file, key) ? 0 : count_positions(r, key);
        return count ? read_children(r, declared, key, count) : read_tensor(r, declared, key);
    case TREE_TENSOR: return read_tensor(r, declared, key);
    case TREE_LIST:
        if (declared->open_length) count = count_positions(r, key);
        // A list with nothing in it is most likely the wrong file, so ask for its first item.
        if (declared->open_length && !count && !*key) count = 1;
        return read_children(r, declared, key, count);
    case TREE_NONE:
    case TREE_TUPLE:
    case TREE_STRUCT: return read_children(r, declared, key, count);
    case TREE_STRING:
    case TREE_DEVICE:
    case TREE_GENERATOR:
    case TREE_DTYPE: break;
    }
    td_fail("`%s` is not a tensor, so `%s` cannot supply it", *key ? key : r->name, r->path);
    return NULL;
}

Datum *argument_from_file(const char *name, const Tree *declared, const char *path) {
    TensorFile *file = td_file_open(path);
    if (!file) return NULL;
    Datum *datum = read_tree(&(Reading){.file = file, .name = name, .path = path}, declared, "");
    td_file_close(file);
    return datum;
}

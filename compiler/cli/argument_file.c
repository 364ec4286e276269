// An argument from a file, read as `load` would read it. Where the type leaves something open, such
// as a list's length, the file's keys decide.
#include "cli/argument.h"

#include "runtime/file.h"

#include <stdlib.h>

typedef struct {
    TensorFile *file;
    const char *name, *path;
    bool has_noted; // That floats are narrowed.
} Reading;

const Form *declared_child(const Form *declared, int position) {
    static const Form any = {
        .kind = TD_KIND_ANY, .dtype = TD_ANY_DTYPE, .rank = -1, .any_device = true};
    if (declared->count < 0) return td_form_children(declared);
    return position < declared->count ? &td_form_children(declared)[position] : &any;
}

static void note_narrowing(Reading *r, DType from, DType to) {
    if (r->has_noted || from == to || dtype_bytes(to) > dtype_bytes(from)) return;
    r->has_noted = true;
    fprintf(stderr, "note: `%s` holds %s, which is narrowed to %s for `%s`\n", r->path,
            dtype_name(from), dtype_name(to), r->name);
}

static Datum *read_tensor(Reading *r, const Form *declared, const char *key) {
    bool is_typed = declared->kind == TD_KIND_TENSOR;
    int wanted = is_typed ? declared->dtype : TD_ANY_DTYPE;
    const FileEntry *entry = td_file_find_as(r->file, key, wanted, is_typed ? declared->rank : -1);
    if (!entry) return NULL;
    DType dtype = wanted == TD_ANY_DTYPE ? entry->type.dtype : (DType)wanted;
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

static Datum *read_tree(Reading *r, const Form *declared, const char *key);

static Datum *read_children(Reading *r, const Form *declared, const char *key, int count) {
    DatumKind kind = declared->kind == TD_KIND_ANY ? DATUM_LIST : (DatumKind)declared->kind;
    Datum *tree = td_datum_new(kind, kind == DATUM_STRUCT ? td_follow(&declared->text) : NULL);
    for (int i = 0; tree && i < count; i++) {
        const Form *child = declared_child(declared, i);
        const char *field = kind == DATUM_STRUCT ? td_follow(&child->field) : NULL;
        char *below = child_key(key, field, i);
        if (!below || !td_datum_add(tree, field, read_tree(r, child, below))) {
            td_datum_free(tree);
            tree = NULL;
        }
        free(below);
    }
    return tree;
}

static Datum *read_tree(Reading *r, const Form *declared, const char *key) {
    int count = declared->count;
    switch ((td_kind)declared->kind) {
    case TD_KIND_ANY:
        count = td_file_has(r->file, key) ? 0 : count_positions(r, key);
        return count ? read_children(r, declared, key, count) : read_tensor(r, declared, key);
    case TD_KIND_TENSOR: return read_tensor(r, declared, key);
    case TD_KIND_LIST:
        if (declared->count < 0) count = count_positions(r, key);
        // A list with nothing in it is most likely the wrong file, so ask for its first item.
        if (declared->count < 0 && !count && !*key) count = 1;
        return read_children(r, declared, key, count);
    case TD_KIND_NONE:
    case TD_KIND_TUPLE:
    case TD_KIND_STRUCT: return read_children(r, declared, key, count);
    case TD_KIND_STRING:
    case TD_KIND_DEVICE:
    case TD_KIND_GENERATOR:
    case TD_KIND_DTYPE: break;
    }
    td_fail("`%s` is not a tensor, so `%s` cannot supply it", *key ? key : r->name, r->path);
    return NULL;
}

Datum *argument_from_file(const char *name, const Form *declared, const char *path) {
    if (is_picture(path)) return picture_read(name, declared, path);
    TensorFile *file = td_file_open(path);
    if (!file) return NULL;
    Datum *datum = read_tree(&(Reading){.file = file, .name = name, .path = path}, declared, "");
    td_file_close(file);
    return datum;
}

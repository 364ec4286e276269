// The public calls on values other than tensors: numbers, strings, the other leaves, and trees.
#include "runtime/error.h"
#include "runtime/host/names.h"
#include "runtime/move.h"

#include <string.h>

td_kind td_value_kind(const td_value *value) { return value ? (td_kind)value->kind : TD_KIND_NONE; }

td_dtype td_value_dtype(const td_value *value) {
    if (td_value_kind(value) == TD_KIND_TENSOR) return (td_dtype)value->tensor.dtype;
    return td_value_kind(value) == TD_KIND_DTYPE ? (td_dtype)value->dtype : TD_ANY_DTYPE;
}

td_device td_value_device(const td_value *value) { return value ? value->device : td_cpu(); }

static td_status number_new(DType dtype, Scalar number, Datum **out) {
    Datum *datum = td_datum_scalar(dtype, number);
    if (datum) datum->is_number = datum->is_read_only = true;
    return td_datum_give(datum, out);
}

td_status td_int_new(int64_t number, td_value **out) {
    TD_REQUIRE(out);
    return number_new(DT_I64, (Scalar){.i = number}, out);
}

td_status td_float_new(double number, td_value **out) {
    TD_REQUIRE(out);
    return number_new(DT_F64, (Scalar){.f = number}, out);
}

td_status td_bool_new(bool truth, td_value **out) {
    TD_REQUIRE(out);
    return number_new(DT_BOOL, (Scalar){.i = truth}, out);
}

static bool read_element(const Datum *value, Scalar *element) {
    if (value->kind != DATUM_TENSOR || td_tensor_count(&value->tensor) != 1)
        return td_fail("`value` must have one element, but it is %s", td_datum_type(value).text);
    int64_t bits;
    if (!td_datum_pack(value, &bits)) return false;
    *element = td_element_load(value->tensor.dtype, &bits, 0);
    return true;
}

td_status td_value_int(const td_value *value, int64_t *out) {
    TD_REQUIRE(out);
    TD_REQUIRE(value);
    Scalar element = {0};
    if (!read_element(value, &element)) return td_failure(TD_ERROR_ARGUMENT);
    DType dtype = value->tensor.dtype;
    if (dtype_is_float(dtype) || (dtype == DT_U64 && element.i < 0))
        return TD_REFUSE(TD_ERROR_ARGUMENT, "`value` is of type %s, and does not fit in i64",
                         dtype_name(dtype));
    *out = element.i;
    return TD_OK;
}

td_status td_value_float(const td_value *value, double *out) {
    TD_REQUIRE(out);
    TD_REQUIRE(value);
    Scalar element = {0};
    if (!read_element(value, &element)) return td_failure(TD_ERROR_ARGUMENT);
    *out = td_element_convert(element, value->tensor.dtype, DT_F64).f;
    return TD_OK;
}

td_status td_string_new(const char *text, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(text);
    return td_datum_give(td_datum_new(DATUM_STRING, text), out);
}

const char *td_string_text(const td_value *string) {
    return td_value_kind(string) == TD_KIND_STRING ? string->text : NULL;
}

td_status td_none_new(td_value **out) {
    TD_REQUIRE(out);
    return td_datum_give(td_datum_new(DATUM_NONE, NULL), out);
}

td_status td_dtype_new(td_dtype dtype, td_value **out) {
    TD_REQUIRE(out);
    Datum *datum = td_check_dtype(dtype) ? td_datum_new(DATUM_DTYPE, NULL) : NULL;
    if (datum) datum->dtype = (DType)dtype;
    return td_datum_give(datum, out);
}

td_status td_device_new(td_device device, td_value **out) {
    TD_REQUIRE(out);
    Datum *datum = td_check_device(device) ? td_datum_new(DATUM_DEVICE, NULL) : NULL;
    if (datum) datum->device = device;
    return td_datum_give(datum, out);
}

static int depth_of(const Datum *datum) {
    int deepest = 0;
    for (int i = 0; i < datum->count; i++) {
        int depth = depth_of(datum->children[i]);
        if (depth > deepest) deepest = depth;
    }
    return deepest + 1;
}

static bool check_items(Datum *const *items, int count) {
    if (count < 0) return td_fail("the `count` of items is %d", count);
    if (count && !items) return td_fail("`items` is NULL, but `count` is %d", count);
    for (int i = 0; i < count; i++) {
        if (!items[i]) return td_fail("`items[%d]` is NULL", i);
        if (depth_of(items[i]) >= DATUM_MAX_DEPTH)
            return td_fail("`items[%d]` is nested %d deep, which is the most", i, DATUM_MAX_DEPTH);
    }
    return true;
}

static uint32_t hash_of(const char *name) {
    uint32_t hash = 2166136261U;
    for (; *name; name++) hash = (hash ^ (uint8_t)*name) * 16777619U;
    return hash;
}

// A model's weights make a struct of hundreds of fields at every call, so this uses a hash table.
static bool check_fields(const char *const *fields, int count) {
    if (count && !fields) return td_fail("`fields` is NULL, but `count` is %d", count);
    size_t size = 2 * (size_t)count + 1;
    const char **seen = td_memory_take((int64_t)(size * sizeof *seen));
    bool ok = seen != NULL;
    if (ok) memset(seen, 0, size * sizeof *seen);
    for (int i = 0; ok && i < count; i++) {
        if (!fields[i]) {
            ok = td_fail("`fields[%d]` is NULL", i);
            break;
        }
        size_t at = hash_of(fields[i]) % size;
        while (seen[at] && strcmp(seen[at], fields[i]) != 0) at = (at + 1) % size;
        if (seen[at]) ok = td_fail("`fields` has `%s` twice", fields[i]);
        seen[at] = fields[i];
    }
    td_memory_free(seen);
    return ok;
}

static Datum *tree_new(DatumKind kind, const char *name, const char *const *fields,
                       Datum *const *items, int count) {
    if (!check_items(items, count) || (kind == DATUM_STRUCT && !check_fields(fields, count)))
        return NULL;
    Datum *tree = td_datum_new(kind, name);
    for (int i = 0; tree && i < count; i++) {
        if (td_datum_add(tree, fields ? fields[i] : NULL, td_datum_share(items[i]))) continue;
        td_datum_free(tree);
        return NULL;
    }
    return tree;
}

td_status td_tuple_new(td_value *const *items, int count, td_value **out) {
    TD_REQUIRE(out);
    return td_datum_give(tree_new(DATUM_TUPLE, NULL, NULL, items, count), out);
}

td_status td_list_new(td_value *const *items, int count, td_value **out) {
    TD_REQUIRE(out);
    return td_datum_give(tree_new(DATUM_LIST, NULL, NULL, items, count), out);
}

td_status td_struct_new(const char *name, const char *const *fields, td_value *const *items,
                        int count, td_value **out) {
    TD_REQUIRE(out);
    return td_datum_give(tree_new(DATUM_STRUCT, name, fields, items, count), out);
}

int td_tree_count(const td_value *tree) { return tree ? tree->count : 0; }

td_value *td_tree_item(const td_value *tree, int position) {
    return position >= 0 && position < td_tree_count(tree) ? tree->children[position] : NULL;
}

const char *td_struct_name(const td_value *tree) {
    return td_value_kind(tree) == TD_KIND_STRUCT ? tree->text : NULL;
}

const char *td_struct_field(const td_value *tree, int position) {
    const Datum *item = td_tree_item(tree, position);
    return item ? item->field : NULL;
}

td_value *td_struct_find(const td_value *tree, const char *field) {
    for (int i = 0; field && td_value_kind(tree) == TD_KIND_STRUCT && i < tree->count; i++) {
        if (strcmp(tree->children[i]->field, field) == 0) return tree->children[i];
    }
    return NULL;
}

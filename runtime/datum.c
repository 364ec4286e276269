// Making, sharing and freeing data. Nothing here calls malloc once the thread's heap is warm.
#include "runtime/datum.h"

#include "runtime/error.h"

#include <stdio.h>
#include <string.h>

static char *copy_text(const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = td_memory_take((int64_t)bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

Datum *td_datum_new(DatumKind kind, const char *text) {
    Datum *datum = td_memory_take(sizeof *datum);
    if (!datum) return NULL;
    // In two halves, since a compiler clears more at once with an instruction that is slow to
    // start.
    enum { CLEARED = offsetof(Datum, tensor.sizes), HALF = CLEARED / 16 * 8 };
    memset(datum, 0, HALF);
    memset((char *)datum + HALF, 0, CLEARED - HALF);
    datum->tensor.data = datum->tensor.block = NULL;
    datum->kind = kind;
    datum->text = text ? copy_text(text) : NULL;
    if (!text || datum->text) return datum;
    td_memory_free(datum);
    return NULL;
}

Datum *td_datum_view(DType dtype, int rank, const int64_t *sizes, void *data) {
    Datum *datum = td_datum_new(DATUM_TENSOR, NULL);
    if (!datum) return NULL;
    datum->tensor.dtype = dtype;
    datum->tensor.rank = rank;
    datum->tensor.data = data;
    uint64_t stride = 1; // Unsigned, since sizes that overflow are refused only later.
    for (int axis = rank - 1; axis >= 0; axis--) {
        datum->tensor.sizes[axis] = sizes[axis];
        datum->strides[axis] = (int64_t)stride;
        if (sizes[axis]) stride *= (uint64_t)sizes[axis];
    }
    return datum;
}

Datum *td_datum_tensor(DType dtype, int rank, const int64_t *sizes, const void *data) {
    Datum *datum = td_datum_view(dtype, rank, sizes, (void *)data);
    if (!datum || (data ? td_tensor_own : td_tensor_allocate)(&datum->tensor)) return datum;
    td_datum_free(datum);
    return NULL;
}

Datum *td_datum_scalar(DType dtype, Scalar value) {
    Datum *datum = td_datum_view(dtype, 0, NULL, NULL);
    if (!datum) return NULL;
    datum->tensor.data = &datum->element;
    td_element_store(dtype, datum->tensor.data, 0, value);
    return datum;
}

Datum *td_datum_generator(GeneratorHandle handle) {
    Datum *datum = td_datum_new(DATUM_GENERATOR, NULL);
    if (!datum) return NULL;
    td_generator_retain(handle);
    datum->generator = handle;
    datum->device = td_generator_device(handle);
    return datum;
}

static Datum *share_tensor(const Datum *datum) {
    const Tensor *t = &datum->tensor;
    Datum *copy = td_datum_view(t->dtype, t->rank, t->sizes, t->data);
    if (!copy) return NULL;
    memcpy(copy->strides, datum->strides, (size_t)t->rank * sizeof *copy->strides);
    copy->is_strided = datum->is_strided;
    copy->is_read_only = datum->is_read_only;
    copy->is_number = datum->is_number;
    copy->original = td_value_retain(datum->original ? datum->original : datum);
    return copy;
}

Datum *td_datum_share(const Datum *datum) {
    if (datum->kind == DATUM_GENERATOR) return td_datum_generator(datum->generator);
    Datum *copy =
        datum->kind == DATUM_TENSOR ? share_tensor(datum) : td_datum_new(datum->kind, datum->text);
    if (!copy) return NULL;
    copy->device = datum->device;
    copy->dtype = datum->dtype;
    if (datum->kind == DATUM_STRING) copy->original = td_value_retain(datum);
    for (int i = 0; i < datum->count; i++) {
        const Datum *child = datum->children[i];
        if (td_datum_add(copy, child->field, td_datum_share(child))) continue;
        td_datum_free(copy);
        return NULL;
    }
    return copy;
}

bool td_datum_reserve(Datum *parent, int capacity) {
    if (capacity <= parent->capacity) return true;
    Datum **children = td_memory_take(capacity * (int64_t)sizeof(Datum *));
    if (!children) return false;
    if (parent->count) memcpy(children, parent->children, (size_t)parent->count * sizeof(Datum *));
    td_memory_free(parent->children);
    parent->children = children;
    parent->capacity = capacity;
    return true;
}

bool td_datum_add(Datum *parent, const char *field, Datum *child) {
    if (!child) return false;
    if (field) child->field = copy_text(field);
    bool has_room =
        parent->count < parent->capacity || td_datum_reserve(parent, 2 * parent->count + 8);
    if (!has_room || (field && !child->field)) {
        td_datum_free(child);
        return false;
    }
    parent->children[parent->count++] = child;
    return true;
}

bool td_datum_set_text(Datum *string, const char *text) {
    for (; string; string = string->original) {
        if (strcmp(string->text, text) == 0) continue;
        char *copy = copy_text(text);
        if (!copy) return false;
        td_memory_free(string->text);
        string->text = copy;
    }
    return true;
}

td_value *td_value_retain(const td_value *value) {
    Datum *datum = (Datum *)value;
    if (datum) atomic_fetch_add_explicit(&datum->more_references, 1, memory_order_relaxed);
    return datum;
}

// A sole owner races with nobody, and so can skip the locked instruction.
static bool drop_reference(Datum *datum) {
    return atomic_load_explicit(&datum->more_references, memory_order_acquire) == 0 ||
           atomic_fetch_sub_explicit(&datum->more_references, 1, memory_order_acq_rel) == 0;
}

void td_datum_free(Datum *datum) {
    if (!datum || !drop_reference(datum)) return;
    for (int i = 0; i < datum->count; i++) td_datum_free(datum->children[i]);
    if (datum->original) td_datum_free(datum->original);
    if (datum->generator) td_generator_release(datum->generator);
    if (datum->release) datum->release(datum->context);
    if (datum->tensor.block) td_tensor_release(&datum->tensor);
    if (datum->children) td_memory_free(datum->children);
    if (datum->field) td_memory_free(datum->field);
    if (datum->text) td_memory_free(datum->text);
    td_memory_free(datum);
}

void td_value_release(td_value *value) { td_datum_free(value); }

td_status td_datum_give(Datum *datum, Datum **out) {
    *out = datum;
    return datum ? TD_OK : td_failure(TD_ERROR_ARGUMENT);
}

TypeText td_datum_type(const Datum *datum) {
    static const char *const kinds[] = {
        [DATUM_STRING] = "a string", [DATUM_DEVICE] = "a device",      [DATUM_DTYPE] = "a dtype",
        [DATUM_NONE] = "none",       [DATUM_TUPLE] = "a tuple",        [DATUM_STRUCT] = "a struct",
        [DATUM_LIST] = "a list",     [DATUM_GENERATOR] = "a generator"};
    TypeText type;
    if (datum->is_number) {
        DType dtype = datum->tensor.dtype;
        stpcpy(type.text, dtype == DT_F64 ? "a float" : dtype == DT_I64 ? "an integer" : "a bool");
    } else if (datum->kind == DATUM_TENSOR) {
        type = td_tensor_type(&datum->tensor);
    } else if (datum->kind == DATUM_TUPLE || datum->kind == DATUM_LIST) {
        sprintf(type.text, "%s of %d item%s", kinds[datum->kind], datum->count,
                datum->count == 1 ? "" : "s");
    } else {
        stpcpy(type.text, kinds[datum->kind]);
    }
    return type;
}

PathText td_path_child(const char *path, const char *field, int position) {
    PathText child;
    if (field) {
        snprintf(child.text, sizeof child.text, "%.130s.%.60s", path, field);
    } else {
        snprintf(child.text, sizeof child.text, "%.130s.%d", path, position);
    }
    return child;
}

// Making and freeing data.
#include "runtime/datum.h"

#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>

Datum *td_datum_new(DatumKind kind, const char *text) {
    Datum *datum = malloc(sizeof *datum);
    if (datum) *datum = (Datum){.kind = kind, .text = text ? strdup(text) : NULL};
    if (datum && (!text || datum->text)) return datum;
    free(datum);
    td_fail_out_of_memory();
    return NULL;
}

Datum *td_datum_tensor(DType dtype, int rank, const int64_t *sizes, const void *data) {
    Datum *datum = td_datum_new(DATUM_TENSOR, NULL);
    if (!datum) return NULL;
    Tensor *t = &datum->tensor;
    *t = (Tensor){.dtype = dtype, .rank = rank, .data = (void *)data};
    for (int axis = 0; axis < rank; axis++) t->sizes[axis] = sizes[axis];
    if (data ? td_tensor_own(t) : td_tensor_allocate(t)) return datum;
    td_datum_free(datum);
    return NULL;
}

bool td_datum_add(Datum *parent, const char *field, Datum *child) {
    if (!child) return false;
    Datum **children = realloc(parent->children, ((size_t)parent->count + 1) * sizeof(Datum *));
    if (children) parent->children = children;
    if (field) child->field = strdup(field);
    if (!children || (field && !child->field)) {
        td_datum_free(child);
        return td_fail_out_of_memory();
    }
    parent->children[parent->count++] = child;
    return true;
}

void td_datum_free(Datum *datum) {
    if (!datum) return;
    for (int i = 0; i < datum->count; i++) td_datum_free(datum->children[i]);
    td_tensor_release(&datum->tensor);
    free(datum->children);
    free(datum->field);
    free(datum->text);
    free(datum);
}

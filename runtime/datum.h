// A value as a host holds it: a tensor, another leaf, or a tree of them.
//
// A datum owns its children and its strings. Every function that returns one returns NULL after a
// failure, with a message in td_last_error().
#ifndef TD_RUNTIME_DATUM_H
#define TD_RUNTIME_DATUM_H

#include "runtime/device.h"
#include "runtime/tensor.h"

typedef enum {
    DATUM_TENSOR,
    DATUM_STRING,
    DATUM_DEVICE,
    DATUM_DTYPE,
    DATUM_NONE,
    DATUM_TUPLE,
    DATUM_STRUCT,
    DATUM_LIST,
} DatumKind;

typedef struct Datum Datum;
struct Datum {
    DatumKind kind;
    char *field; // Its name in a struct; otherwise NULL.
    char *text;  // A string's value, or a struct's name.
    Tensor tensor;
    Device device;
    DType dtype;
    int count;
    Datum **children;
};

// `text` is copied, and may be NULL.
Datum *td_datum_new(DatumKind kind, const char *text);

// A tensor with memory of its own: a copy of `data`, or unspecified contents if that is NULL.
Datum *td_datum_tensor(DType dtype, int rank, const int64_t *sizes, const void *data);

// Appends `child` under a copy of `field`, which may be NULL. A failure frees `child`, and a NULL
// child is a failure that has been recorded already.
bool td_datum_add(Datum *parent, const char *field, Datum *child);

// Accepts NULL.
void td_datum_free(Datum *datum);

#endif

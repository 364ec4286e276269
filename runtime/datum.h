// A value as a host holds it, the inside of td_value: a tensor, another leaf, or a tree of them.
//
// A datum owns its children and its strings, all in memory from the threads' heaps. Every function
// that returns one returns NULL after a failure, with a message in td_last_error().
#ifndef TD_RUNTIME_DATUM_H
#define TD_RUNTIME_DATUM_H

#include "runtime/device.h"
#include "runtime/random/generator.h"
#include "runtime/tensor.h"

#include <stdatomic.h>

typedef enum {
    DATUM_TENSOR = TD_KIND_TENSOR,
    DATUM_STRING = TD_KIND_STRING,
    DATUM_DEVICE = TD_KIND_DEVICE,
    DATUM_DTYPE = TD_KIND_DTYPE,
    DATUM_NONE = TD_KIND_NONE,
    DATUM_TUPLE = TD_KIND_TUPLE,
    DATUM_STRUCT = TD_KIND_STRUCT,
    DATUM_LIST = TD_KIND_LIST,
    DATUM_GENERATOR = TD_KIND_GENERATOR,
} DatumKind;

static inline bool td_kind_is_tree(int kind) { return kind >= DATUM_TUPLE && kind <= DATUM_LIST; }

// Trees are walked by recursion, on the host's stack.
enum { DATUM_MAX_DEPTH = 64 };

typedef struct td_value Datum;
struct td_value {
    DatumKind kind;
    atomic_int more_references; // Beyond the first.
    char *field;                // Its name in a struct; otherwise NULL.
    char *text;                 // A string's value, or a struct's name.
    Device device;
    DType dtype;
    GeneratorHandle generator; // One reference.
    int count, capacity;
    Datum **children;

    bool is_strided; // Its elements are not in dense row-major order.
    bool is_read_only;
    bool is_number;                 // A scalar that adapts to the type that it meets.
    bool owns_gpu_block;            // That is its `context`.
    Datum *original;                // What a shared leaf holds a reference to.
    void (*release)(void *context); // For the host's memory.
    void *context;
    Scalar element; // Room for a scalar.

    // These come last, since only their first `rank` items are ever set.
    Tensor tensor; // On a GPU its address is tagged, as runtime/cuda/abi.h says.
    int64_t strides[MAX_RANK];
};

// `text` is copied, and may be NULL.
Datum *td_datum_new(DatumKind kind, const char *text);

// A dense tensor over `data`, which it borrows.
Datum *td_datum_view(DType dtype, int rank, const int64_t *sizes, void *data);

// A tensor with memory of its own: a copy of `data`, or unspecified contents if that is NULL.
Datum *td_datum_tensor(DType dtype, int rank, const int64_t *sizes, const void *data);
Datum *td_datum_scalar(DType dtype, Scalar value);
Datum *td_datum_generator(GeneratorHandle handle); // Adds a reference.

// A new tree over the same tensors' memory. A node has one name, so each parent needs its own.
Datum *td_datum_share(const Datum *datum);

// Appends `child` under a copy of `field`, which may be NULL. A failure frees `child`, and a NULL
// child is a failure that has been recorded already.
bool td_datum_add(Datum *parent, const char *field, Datum *child);

// Makes room for `capacity` children in all.
bool td_datum_reserve(Datum *parent, int capacity);

// Gives a string, and those that it was shared from, a copy of `text`.
bool td_datum_set_text(Datum *string, const char *text);

// Drops a reference. Accepts NULL.
void td_datum_free(Datum *datum);

// For messages: "f32[2, 3]", "a string", "a list of 3 items".
TypeText td_datum_type(const Datum *datum);

// For messages: the dotted way to a part of a tree. A long one is cut short.
typedef struct {
    char text[200];
} PathText;
PathText td_path_child(const char *path, const char *field, int position);

// Ends a public function that makes `datum`.
td_status td_datum_give(Datum *datum, Datum **out);

#endif

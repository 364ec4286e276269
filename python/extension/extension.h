// tdc._core: the part of the Python package that must be quick or must call C. It uses only the
// public C API and Python's stable ABI. Rare cases go to the hooks, which are written in Python.
//
// As in Python's own API, NULL or false means that an exception is set, and objects and values that
// are returned are new references.
#ifndef TD_PYTHON_EXTENSION_H
#define TD_PYTHON_EXTENSION_H

#define Py_LIMITED_API 0x030B0000 // The first with the buffer protocol.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>

#include "td/jit.h"

// What the package gives to `bind`, by the same names. See tdc/_hooks.py.
#define HOOKS(X)                                                                                   \
    X(Tensor) /* The classes whose instances the extension makes. */                               \
    X(Generator)                                                                                   \
    X(Function)                                                                                    \
    X(Device)                                                                                      \
    X(DType)                                                                                       \
    X(ArgumentError)                                                                               \
    X(device) /* From any spelling to a Device or a DType. */                                      \
    X(dtype)                                                                                       \
    X(make_error)     /* The exception for a status. */                                            \
    X(blame)          /* The exception for an argument that cannot be read. */                     \
    X(simplify)       /* From any other container to a plain one. */                               \
    X(export_capsule) /* Calls `__dlpack__`. */                                                    \
    X(make_record)    /* A named tuple for a struct. */

#define HOOK_AS_FIELD(name) PyObject *name;
typedef struct {
    HOOKS(HOOK_AS_FIELD)
} Hooks;
extern Hooks hooks;

// Attribute names that every call may look up.
typedef struct {
    PyObject *array_struct, *requires_grad, *is_neg;
} Names;
extern Names names;

// errors.c. Raises the last error, unless the status is TD_OK.
bool succeeded(td_status status);

static inline PyObject *none_if(bool ok) { return ok ? Py_NewRef(Py_None) : NULL; }

// Declares `status`, which a call gives while other threads run. It does not answer Ctrl-C.
#define WITHOUT_GIL(status, call)                                                                  \
    PyThreadState *thread = PyEval_SaveThread();                                                   \
    td_status status = (call);                                                                     \
    PyEval_RestoreThread(thread)

// arrays.c. Another library's array as a tensor over the same memory. Gives NULL with no exception
// if `object` is not an array. Only with `may_write` is the read-only flag sure to be right.
td_value *array_import(PyObject *object, bool may_write);

// capsules.c. Importing takes the capsule's tensor over.
td_value *capsule_import(PyObject *capsule);
PyObject *capsule_export(const td_value *tensor, bool is_versioned);

// The table of DLPack's C exchange protocol that a class offers, or NULL with no exception.
typedef struct Exchange Exchange;
const Exchange *exchange_of(PyObject *type);
td_value *exchange_import(const Exchange *exchange, PyObject *object);
bool exchange_has_our_stream(const Exchange *exchange, td_device gpu);

// tensor.c.
extern PyType_Spec tensor_spec;
PyObject *tensor_object(const td_value *tensor);
td_value *tensor_value(PyObject *object); // Borrowed; NULL with no exception for another class.

// The same memory under another element type of that size, or other flags.
td_value *tensor_view(const td_value *tensor, td_dtype dtype, unsigned flags);

// generator.c.
extern PyType_Spec generator_spec;
extern PyMethodDef generator_functions[], gpu_functions[], rank_functions[];
PyObject *generator_object(const td_value *generator);
td_value *generator_value(PyObject *object); // As tensor_value.

// arguments.c. `declared` may be NULL.
td_value *argument_import(PyObject *object, const char *name, const td_type *declared, bool inout);
const char *text_import(PyObject *string); // Borrowed from the string.
bool device_import(PyObject *name, td_device *out);

// results.c.
PyObject *result_export(const td_value *value);
PyObject *result_give(td_value *value); // Takes the value over; it may be NULL after a failure.
PyObject *device_export(td_device device);
PyObject *dtype_export(td_dtype dtype);

// function.c. The list of a module's functions, which take it over; it is freed after a failure.
extern PyType_Spec function_spec;
PyObject *functions_of(td_module *module);

// signals.c. Between the two, the GIL is released, and the main thread's calls run Python's signal
// handlers. Ending returns false if one of those raised.
typedef struct {
    PyThreadState *thread;
    td_interrupt *outer;
    bool is_main;
} Unlocked;
bool signals_start(void);
Unlocked unlocked_begin(void);
bool unlocked_end(Unlocked unlocked);

// Ends the life of an instance of one of our classes, which holds a reference to its class.
static inline void instance_free(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

// A Tensor or a Generator, which holds one reference to its value.
typedef struct {
    PyObject base;
    td_value *value;
} ValueObject;

static inline td_value *value_of(PyObject *self) { return ((ValueObject *)self)->value; }

static inline PyObject *value_object_new(PyTypeObject *type, const td_value *value) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self) ((ValueObject *)self)->value = td_value_retain(value);
    return self;
}

static inline void value_object_dealloc(PyObject *self) {
    td_value_release(value_of(self));
    instance_free(self);
}

static inline PyObject *value_object_device(PyObject *self, void *Py_UNUSED(closure)) {
    return device_export(td_value_device(value_of(self)));
}

#endif

// DLPack as Python libraries pass it: in capsules, or through a class's table of C functions.
//
// A capsule owns its tensor until a consumer renames it. The C API reads and fills the structures,
// so only the way to their deleters is declared here.
#include "extension.h"

#define VERSIONED "dltensor_versioned"
#define UNVERSIONED "dltensor"

struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
};

struct DLManagedTensor {
    uint64_t description[6];
    void *context;
    void (*deleter)(struct DLManagedTensor *self);
};

struct Exchange {
    uint32_t major, minor;
    const Exchange *older;
    void (*allocate)(void);
    int (*from_object)(void *object, struct DLManagedTensorVersioned **out);
    void (*to_object)(void);
    void (*describe)(void);
    int (*current_stream)(int device_type, int32_t index, void **out);
};

td_value *capsule_import(PyObject *capsule) {
    td_value *tensor = NULL;
    if (PyCapsule_IsValid(capsule, VERSIONED)) {
        if (succeeded(td_tensor_from_dlpack(PyCapsule_GetPointer(capsule, VERSIONED), &tensor)))
            PyCapsule_SetName(capsule, "used_" VERSIONED);
    } else if (PyCapsule_IsValid(capsule, UNVERSIONED)) {
        void *managed = PyCapsule_GetPointer(capsule, UNVERSIONED);
        if (succeeded(td_tensor_from_dlpack_unversioned(managed, &tensor)))
            PyCapsule_SetName(capsule, "used_" UNVERSIONED);
    } else {
        PyErr_SetString(hooks.ArgumentError, "__dlpack__ did not give an unused DLPack capsule");
    }
    return tensor;
}

static void delete_managed(void *managed, bool is_versioned) {
    struct DLManagedTensorVersioned *versioned = managed;
    struct DLManagedTensor *unversioned = managed;
    if (is_versioned && versioned->deleter) versioned->deleter(versioned);
    if (!is_versioned && unversioned->deleter) unversioned->deleter(unversioned);
}

static void delete_if_unused(PyObject *capsule) {
    bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (is_versioned || PyCapsule_IsValid(capsule, UNVERSIONED))
        delete_managed(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)), is_versioned);
}

PyObject *capsule_export(const td_value *tensor, bool is_versioned) {
    struct DLManagedTensorVersioned *versioned = NULL;
    struct DLManagedTensor *unversioned = NULL;
    td_status status = is_versioned ? td_tensor_to_dlpack(tensor, &versioned)
                                    : td_tensor_to_dlpack_unversioned(tensor, &unversioned);
    if (status != TD_OK) return PyErr_Format(PyExc_BufferError, "%s", td_last_error());
    void *managed = is_versioned ? (void *)versioned : unversioned;
    PyObject *capsule =
        PyCapsule_New(managed, is_versioned ? VERSIONED : UNVERSIONED, delete_if_unused);
    if (!capsule) delete_managed(managed, is_versioned);
    return capsule;
}

// The protocol has the table last as long as the process.
const Exchange *exchange_of(PyObject *type) {
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const Exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    while (exchange && exchange->major != 1) exchange = exchange->older;
    return exchange;
}

bool exchange_has_our_stream(const Exchange *exchange, td_device gpu) {
    enum { DLPACK_CUDA = 2 };
    void *stream;
    if (exchange->current_stream(DLPACK_CUDA, gpu.index, &stream) == 0)
        return stream == td_stream(gpu);
    PyErr_Clear();
    return false;
}

td_value *exchange_import(const Exchange *exchange, PyObject *object) {
    struct DLManagedTensorVersioned *managed;
    td_value *tensor;
    if (exchange->from_object(object, &managed) != 0) return NULL;
    td_status status = td_tensor_from_dlpack(managed, &tensor);
    if (status != TD_OK) delete_managed(managed, true);
    return succeeded(status) ? tensor : NULL;
}

// Other libraries' arrays as tensors, by the cheapest protocol that each class offers.
//
// NumPy's `__array_struct__` is the quickest, and the only one that passes its bfloat16. PyTorch
// has DLPack's table of C functions. JAX has buffers, which say that they are read-only. A call to
// `__dlpack__` serves the rest, and costs more than a small td function does.
#include "extension.h"

// How the instances of a class are read. The last few classes are remembered.
typedef struct {
    PyObject *type;
    const Exchange *exchange;
    bool has_struct, has_buffer, has_dlpack, has_autograd;
} Route;

enum { ROUTE_COUNT = 16 };
static Route routes[ROUTE_COUNT];
static unsigned next_route;

static Route route_of(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    for (int i = 0; i < ROUTE_COUNT; i++)
        if (routes[i].type == type) return routes[i];
    Route route = {
        .type = Py_NewRef(type),
        .exchange = exchange_of(type),
        .has_struct = PyObject_HasAttr(type, names.array_struct),
        .has_buffer = PyObject_CheckBuffer(object),
        .has_dlpack = PyObject_HasAttrString(type, "__dlpack__"),
        .has_autograd =
            PyObject_HasAttr(type, names.requires_grad) && PyObject_HasAttr(type, names.is_neg),
    };
    Route *slot = &routes[next_route++ % ROUTE_COUNT];
    PyObject *forgotten = slot->type;
    *slot = route;
    Py_XDECREF(forgotten);
    return route;
}

// Memory as both NumPy and buffers describe it.
typedef struct {
    const void *data;
    td_dtype dtype;
    int rank;
    const Py_ssize_t *shape, *byte_strides; // No strides means dense.
    bool is_read_only;
} Layout;

// A consumer of DLPack may drop the last reference on any thread, even after Python has ended.
static void release_owner(void *owner) {
    if (!Py_IsInitialized()) return;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(owner);
    PyGILState_Release(state);
}

static td_value *refuse(const char *reason) {
    PyErr_SetString(hooks.ArgumentError, reason);
    return NULL;
}

static td_value *wrap(const Layout *layout, PyObject *owner) {
    if (layout->rank > TD_MAX_RANK) return refuse("it has more axes than a tensor may");
    int64_t shape[TD_MAX_RANK], strides[TD_MAX_RANK], size = (int64_t)td_dtype_size(layout->dtype);
    int shift = __builtin_ctzll((uint64_t)size);
    for (int axis = 0; axis < layout->rank; axis++) {
        int64_t bytes = layout->byte_strides ? layout->byte_strides[axis] : 0;
        shape[axis] = layout->shape[axis];
        strides[axis] = bytes >> shift;
        if (shape[axis] > 1 && bytes & (size - 1))
            return refuse("its strides are not whole numbers of elements; pass a copy");
    }
    td_value *tensor;
    if (!succeeded(td_tensor_adopt(
            layout->data, layout->dtype, layout->rank, shape, layout->byte_strides ? strides : NULL,
            td_cpu(), layout->is_read_only ? TD_READ_ONLY : 0, release_owner, owner, &tensor)))
        return NULL;
    Py_INCREF(owner);
    return tensor;
}

// `kind` is one of NumPy's letters. Gives TD_ANY_DTYPE for a type that td lacks.
static td_dtype dtype_of(char kind, Py_ssize_t size) {
    static const struct {
        char kind, size;
        td_dtype dtype;
    } table[] = {{'f', 4, TD_F32}, {'f', 8, TD_F64}, {'i', 8, TD_I64},  {'i', 4, TD_I32},
                 {'u', 1, TD_U8},  {'i', 1, TD_I8},  {'b', 1, TD_BOOL}, {'i', 2, TD_I16},
                 {'u', 4, TD_U32}, {'u', 8, TD_U64}, {'f', 2, TD_F16}};
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (table[i].kind == kind && table[i].size == size) return table[i].dtype;
    return TD_ANY_DTYPE;
}

// What NumPy's capsule points to.
typedef struct {
    int two, rank;
    char kind;
    int size, flags;
    Py_ssize_t *shape, *byte_strides;
    void *data;
} ArrayStruct;
enum { ARRAY_IN_NATIVE_ORDER = 0x200, ARRAY_WRITABLE = 0x400 };

// NumPy's letters do not tell bfloat16 from other added types, but its name does.
static bool find_dtype_by_name(PyObject *array, td_dtype *out) {
    PyObject *foreign = PyObject_GetAttrString(array, "dtype");
    PyObject *own = foreign ? PyObject_CallFunctionObjArgs(hooks.dtype, foreign, NULL) : NULL;
    const char *name = own ? text_import(own) : NULL;
    bool ok = name && succeeded(td_dtype_from_name(name, out));
    Py_XDECREF(own);
    Py_XDECREF(foreign);
    return ok;
}

static td_value *read_struct(PyObject *object, PyObject *capsule) {
    const ArrayStruct *a = PyCapsule_GetPointer(capsule, NULL);
    if (!a) return NULL;
    Layout layout = {a->data,         dtype_of(a->kind, a->size),  a->rank, a->shape,
                     a->byte_strides, !(a->flags & ARRAY_WRITABLE)};
    if (layout.dtype == TD_ANY_DTYPE && !find_dtype_by_name(object, &layout.dtype)) return NULL;
    if (!(a->flags & ARRAY_IN_NATIVE_ORDER))
        return refuse("its bytes are not in this machine's order; convert it with `astype`");
    // A NumPy scalar lends a temporary array, so writing to that would change nothing.
    if (a->rank == 0 && PyCapsule_GetContext(capsule) != object) layout.is_read_only = true;
    return wrap(&layout, capsule);
}

static td_value *import_struct(PyObject *object) {
    PyObject *capsule = PyObject_GetAttr(object, names.array_struct);
    td_value *tensor = capsule ? read_struct(object, capsule) : NULL;
    Py_XDECREF(capsule);
    return tensor;
}

// From a format of the `struct` module to NumPy's letter, or 0.
static char kind_of_format(const char *format) {
    if (*format && strchr("@=<", *format)) format++;
    if (!*format || format[1]) return 0;
    if (strchr("efd", *format)) return 'f';
    if (strchr("bhilqn", *format)) return 'i';
    if (strchr("BHILQN", *format)) return 'u';
    return *format == '?' ? 'b' : 0;
}

// The memoryview keeps the memory where it is, and itself lends the description.
static td_value *import_buffer(PyObject *object) {
    PyObject *view = PyMemoryView_FromObject(object);
    Py_buffer b;
    td_value *tensor = NULL;
    if (view && PyObject_GetBuffer(view, &b, PyBUF_RECORDS_RO) == 0) {
        td_dtype dtype = dtype_of(kind_of_format(b.format), b.itemsize);
        if (dtype == TD_ANY_DTYPE)
            PyErr_Format(hooks.ArgumentError, "td has no element type of format `%s`", b.format);
        else
            tensor = wrap(&(Layout){b.buf, dtype, b.ndim, b.shape, b.strides, b.readonly}, view);
        PyBuffer_Release(&b);
    }
    Py_XDECREF(view);
    return tensor;
}

// These two take over their first argument, which may be NULL after a failure.
static td_value *made_read_only(td_value *tensor) {
    td_value *view = tensor ? tensor_view(tensor, td_value_dtype(tensor), TD_READ_ONLY) : NULL;
    td_value_release(tensor);
    return view;
}

static int truth_of(PyObject *object) {
    int truth = object ? PyObject_IsTrue(object) : -1;
    Py_XDECREF(object);
    return truth;
}

static void release_when_done(void *tensor) {
    td_synchronize(td_value_device(tensor));
    td_value_release(tensor);
}

// A library with a stream of its own may reuse the memory at once, so ours must be done with it.
static td_value *held_until_done(td_value *t) {
    td_value *view;
    if (!t || td_value_device(t).type == TD_DEVICE_CPU) return t;
    if (succeeded(td_tensor_adopt(td_tensor_data(t), td_value_dtype(t), td_tensor_rank(t),
                                  td_tensor_shape(t), td_tensor_strides(t), td_value_device(t),
                                  td_tensor_flags(t), release_when_done, t, &view)))
        return view;
    td_value_release(t);
    return NULL;
}

// A capsule with no version cannot say whether it may be written, and only PyTorch's is known to.
static td_value *import_dlpack(PyObject *object, Route route) {
    PyObject *capsule = PyObject_CallFunctionObjArgs(hooks.export_capsule, object, NULL);
    if (!capsule) return NULL;
    bool is_unsure = PyCapsule_IsValid(capsule, "dltensor") && !route.has_autograd;
    td_value *tensor = held_until_done(capsule_import(capsule));
    Py_DECREF(capsule);
    return is_unsure ? made_read_only(tensor) : tensor;
}

// Whether it could be the imaginary parts of a complex tensor, which are never next to each other.
static bool could_be_imaginary(const td_value *tensor) {
    bool has_several = false;
    for (int axis = 0; axis < td_tensor_rank(tensor); axis++)
        has_several |= td_tensor_shape(tensor)[axis] > 1;
    return !has_several || !td_tensor_is_dense(tensor);
}

// PyTorch keeps two facts that DLPack drops: that autograd must see every write, and that the
// imaginary part of a conjugate is still to be negated. Each is asked for only if it could matter.
static td_value *heed_torch(td_value *tensor, PyObject *object, bool may_write) {
    int is_negated = 0, is_watched = 0;
    if (could_be_imaginary(tensor))
        is_negated = truth_of(PyObject_CallMethodObjArgs(object, names.is_neg, NULL));
    if (is_negated > 0) refuse("it is yet to be negated; pass its `resolve_neg()`");
    if (may_write && !is_negated)
        is_watched = truth_of(PyObject_GetAttr(object, names.requires_grad));
    if (!is_negated && is_watched >= 0) return is_watched ? made_read_only(tensor) : tensor;
    td_value_release(tensor);
    return NULL;
}

td_value *array_import(PyObject *object, bool may_write) {
    Route route = route_of(object);
    if (route.has_struct) return import_struct(object);
    td_value *tensor = NULL;
    if (route.exchange)
        tensor = exchange_import(route.exchange, object);
    else if (route.has_buffer)
        tensor = import_buffer(object);
    td_device device = td_value_device(tensor);
    if (device.type != TD_DEVICE_CPU && !exchange_has_our_stream(route.exchange, device)) {
        td_value_release(tensor); // Only `__dlpack__` makes our stream wait for the other.
        tensor = NULL;
    }
    // The quick ways leave out some types and devices, and give worse reasons.
    if (!tensor && route.has_dlpack &&
        (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception))) {
        PyErr_Clear();
        tensor = import_dlpack(object, route);
    }
    return tensor && route.has_autograd ? heed_torch(tensor, object, may_write) : tensor;
}

// The base class of tdc.Tensor, which holds one reference to a tensor.
#include "extension.h"

PyObject *tensor_object(const td_value *tensor) {
    return value_object_new((PyTypeObject *)hooks.Tensor, tensor);
}

td_value *tensor_value(PyObject *object) {
    return PyObject_TypeCheck(object, (PyTypeObject *)hooks.Tensor) ? value_of(object) : NULL;
}

static void release_value(void *value) { td_value_release(value); }

td_value *tensor_view(const td_value *t, td_dtype dtype, unsigned flags) {
    td_value *view;
    if (!succeeded(td_tensor_adopt(td_tensor_data(t), dtype, td_tensor_rank(t), td_tensor_shape(t),
                                   td_tensor_strides(t), td_value_device(t), flags, release_value,
                                   (td_value *)t, &view)))
        return NULL;
    td_value_retain(t);
    return view;
}

static PyObject *tensor_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *array;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O:Tensor", (char *[]){"", NULL}, &array))
        return NULL;
    if (tensor_value(array)) return value_object_new(type, tensor_value(array));
    td_value *value = array_import(array, true);
    if (!value && !PyErr_Occurred())
        PyErr_Format(hooks.ArgumentError, "expected an array, not %R", Py_TYPE(array));
    PyObject *self = value ? value_object_new(type, value) : NULL;
    td_value_release(value);
    return self;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    int rank = td_tensor_rank(value_of(self));
    PyObject *shape = PyTuple_New(rank);
    for (int axis = 0; shape && axis < rank; axis++) {
        PyObject *size = PyLong_FromLongLong(td_tensor_shape(value_of(self))[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0) Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return dtype_export(td_value_dtype(value_of(self)));
}

static PyObject *tensor_str(PyObject *self) {
    td_value *text;
    return succeeded(td_value_format(value_of(self), &text)) ? result_give(text) : NULL;
}

static PyObject *unsigned_item(const td_value *t) {
    td_value *bits = tensor_view(t, TD_I64, TD_READ_ONLY);
    int64_t whole;
    bool ok = bits && succeeded(td_value_int(bits, &whole));
    td_value_release(bits);
    return ok ? PyLong_FromUnsignedLongLong((uint64_t)whole) : NULL;
}

static PyObject *tensor_item(PyObject *self, PyObject *Py_UNUSED(none)) {
    const td_value *t = value_of(self);
    td_dtype dtype = td_value_dtype(t);
    double real;
    int64_t whole;
    if (!succeeded(td_value_float(t, &real))) return NULL;
    switch (dtype) {
    case TD_F16:
    case TD_BF16:
    case TD_F32:
    case TD_F64: return PyFloat_FromDouble(real);
    case TD_BOOL: return PyBool_FromLong(real != 0);
    case TD_U64: return unsigned_item(t);
    default: return succeeded(td_value_int(t, &whole)) ? PyLong_FromLongLong(whole) : NULL;
    }
}

static PyObject *tensor_move(PyObject *self, PyObject *name) {
    td_device device;
    td_value *moved;
    if (!device_import(name, &device)) return NULL;
    WITHOUT_GIL(status, td_value_to(value_of(self), device, &moved));
    return succeeded(status) ? result_give(moved) : NULL;
}

static PyObject *tensor_pin(PyObject *self, PyObject *Py_UNUSED(none)) {
    td_value *pinned;
    WITHOUT_GIL(status, td_value_pin(value_of(self), &pinned));
    return succeeded(status) ? result_give(pinned) : NULL;
}

static PyObject *tensor_use_on(PyObject *self, PyObject *handle) {
    void *stream = PyLong_AsVoidPtr(handle);
    return none_if(!PyErr_Occurred() && succeeded(td_tensor_use_on_stream(value_of(self), stream)));
}

static PyObject *tensor_copy(PyObject *self, PyObject *Py_UNUSED(none)) {
    const td_value *t = value_of(self);
    td_value *copy;
    PyThreadState *thread = PyEval_SaveThread();
    td_status status = td_tensor_new(td_value_dtype(t), td_tensor_rank(t), td_tensor_shape(t),
                                     td_value_device(t), &copy);
    if (status == TD_OK) status = td_tensor_copy(copy, t);
    PyEval_RestoreThread(thread);
    if (succeeded(status)) return result_give(copy);
    td_value_release(copy);
    return NULL;
}

static PyObject *tensor_bits(PyObject *self, PyObject *Py_UNUSED(none)) {
    const td_value *t = value_of(self);
    if (td_value_dtype(t) != TD_BF16) return Py_NewRef(self);
    return result_give(tensor_view(t, TD_I16, td_tensor_flags(t)));
}

static PyObject *tensor_capsule(PyObject *self, PyObject *is_versioned) {
    return capsule_export(value_of(self), is_versioned == Py_True);
}

static PyGetSetDef properties[] = {
    {"shape", get_shape, NULL, "The size of each axis.", NULL},
    {"dtype", get_dtype, NULL, "The element type, such as `f32`.", NULL},
    {"device", value_object_device, NULL, "Where its memory is.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"item", tensor_item, METH_NOARGS, "Its only element, as a Python number."},
    {"copy", tensor_copy, METH_NOARGS, "A dense, writable copy."},
    {"pin_memory", tensor_pin, METH_NOARGS, "The tensor in the CPU's page-locked memory."},
    {"_use_on", tensor_use_on, METH_O, NULL},
    {"_move", tensor_move, METH_O, NULL},
    {"_bits", tensor_bits, METH_NOARGS, NULL},
    {"_capsule", tensor_capsule, METH_O, NULL},
    {0},
};

PyType_Spec tensor_spec = {
    .name = "tdc._core.TensorBase",
    .basicsize = sizeof(ValueObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, tensor_new},
                             {Py_tp_dealloc, value_object_dealloc},
                             {Py_tp_str, tensor_str},
                             {Py_tp_getset, properties},
                             {Py_tp_methods, methods},
                             {0}},
};

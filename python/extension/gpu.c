// The functions on GPUs and their streams. tdc/_gpu.py gives them their public form.
#include "extension.h"

static PyObject *gpu_count(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    return PyLong_FromLong(td_device_count(TD_DEVICE_CUDA));
}

static PyObject *set_stream(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *name, *handle;
    td_device device;
    if (!PyArg_ParseTuple(arguments, "UO", &name, &handle) || !device_import(name, &device))
        return NULL;
    void *stream = PyLong_AsVoidPtr(handle);
    return none_if(!PyErr_Occurred() && succeeded(td_set_stream(device, stream)));
}

static PyObject *get_stream(PyObject *Py_UNUSED(self), PyObject *name) {
    td_device device;
    return device_import(name, &device) ? PyLong_FromVoidPtr(td_stream(device)) : NULL;
}

static PyObject *synchronize(PyObject *Py_UNUSED(self), PyObject *name) {
    td_device device;
    if (!device_import(name, &device)) return NULL;
    WITHOUT_GIL(status, td_synchronize(device));
    return none_if(succeeded(status));
}

static PyObject *empty_cache(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    PyThreadState *thread = PyEval_SaveThread();
    td_empty_cache();
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

PyMethodDef gpu_functions[] = {
    {"gpu_count", gpu_count, METH_NOARGS, "How many GPUs can compute. It starts CUDA."},
    {"set_stream", set_stream, METH_VARARGS, NULL},
    {"stream", get_stream, METH_O, NULL},
    {"synchronize", synchronize, METH_O, NULL},
    {"empty_cache", empty_cache, METH_NOARGS, "Gives freed GPU memory back to the driver."},
    {0},
};

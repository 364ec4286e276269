// The functions on MPI's ranks, which may wait for one another. tdc/dist.py has their public form.
#include "extension.h"

static PyObject *world(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    int rank, size, local_rank;
    PyThreadState *thread = PyEval_SaveThread();
    td_status status = td_world(&rank, &size, &local_rank);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_BuildValue("iii", rank, size, local_rank) : NULL;
}

static PyObject *set_communicator(PyObject *Py_UNUSED(self), PyObject *arguments) {
    int handle;
    if (!PyArg_ParseTuple(arguments, "i", &handle)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    td_status status = td_set_communicator(handle);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef rank_functions[] = {
    {"world", world, METH_NOARGS, NULL},
    {"set_communicator", set_communicator, METH_VARARGS, NULL},
    {0},
};

// The functions on MPI's ranks, which may wait for one another. tdc/dist.py has their public form.
#include "extension.h"

static PyObject *world(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    int rank, size, local_rank;
    WITHOUT_GIL(status, td_world(&rank, &size, &local_rank));
    return succeeded(status) ? Py_BuildValue("iii", rank, size, local_rank) : NULL;
}

static PyObject *set_communicator(PyObject *Py_UNUSED(self), PyObject *arguments) {
    int handle;
    if (!PyArg_ParseTuple(arguments, "i", &handle)) return NULL;
    WITHOUT_GIL(status, td_set_communicator(handle));
    return none_if(succeeded(status));
}

PyMethodDef rank_functions[] = {
    {"world", world, METH_NOARGS, NULL},
    {"set_communicator", set_communicator, METH_VARARGS, NULL},
    {0},
};

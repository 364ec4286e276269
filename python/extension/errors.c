// From a status and this thread's diagnostics to an exception.
#include "extension.h"

// A message may quote a file's name or a source line that is not UTF-8.
static PyObject *decode(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *last_diagnostics(void) {
    PyObject *list = PyList_New(0);
    const td_diagnostic *d;
    for (int i = 0; list && (d = td_last_diagnostic(i)); i++) {
        PyObject *row =
            Py_BuildValue("(NiiiNNN)", decode(d->file), d->line, d->column, d->length,
                          PyBool_FromLong(d->is_note), decode(d->message), decode(d->hint));
        if (!row || PyList_Append(list, row) < 0) Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

bool succeeded(td_status status) {
    if (status == TD_OK) return true;
    PyObject *error = PyObject_CallFunction(
        hooks.make_error, "NNNN", PyBool_FromLong(status == TD_ERROR_COMPILE),
        PyBool_FromLong(status == TD_ERROR_ARGUMENT), decode(td_last_error()), last_diagnostics());
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return false;
}

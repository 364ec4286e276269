// The base class of tdc.Function: matching Python's arguments to parameters, and calling.
#include "extension.h"

typedef struct {
    PyObject base;
    td_function *function;
    PyObject *owner; // A capsule that frees the module after its last function.
} FunctionObject;

static td_function *function_of(PyObject *self) { return ((FunctionObject *)self)->function; }

static void free_module(PyObject *capsule) {
    td_module *module = PyCapsule_GetPointer(capsule, NULL);
    td_module_free(module);
}

PyObject *functions_of(td_module *module) {
    PyObject *owner = PyCapsule_New(module, NULL, free_module);
    if (!owner) {
        td_module_free(module);
        return NULL;
    }
    int count = td_module_function_count(module);
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        FunctionObject *f = (void *)PyType_GenericAlloc((PyTypeObject *)hooks.Function, 0);
        if (f) {
            f->function = td_module_function(module, i);
            f->owner = Py_NewRef(owner);
        }
        if (!f || PyList_SetItem(list, i, &f->base) < 0) Py_CLEAR(list);
    }
    Py_DECREF(owner);
    return list;
}

static void function_dealloc(PyObject *self) {
    Py_XDECREF(((FunctionObject *)self)->owner);
    instance_free(self);
}

enum { FEW_ARGUMENTS = 12 };

// A value for each parameter, or NULL for its default.
typedef struct {
    td_function *function;
    int count;
    td_value **values, *few[FEW_ARGUMENTS];
} Arguments;

static bool set_argument(Arguments *a, int position, PyObject *object) {
    const char *name = td_function_parameter_name(a->function, position);
    if (a->values[position])
        return PyErr_Format(hooks.ArgumentError, "`%s` is given twice in this call of `%s`", name,
                            td_function_name(a->function));
    a->values[position] =
        argument_import(object, name, td_function_parameter_type(a->function, position),
                        td_function_parameter_flags(a->function, position) & TD_PARAMETER_INOUT);
    return a->values[position];
}

static bool set_keyword(Arguments *a, PyObject *key, PyObject *object) {
    const char *name = text_import(key);
    if (!name) return false;
    for (int i = 0; i < a->count; i++)
        if (strcmp(name, td_function_parameter_name(a->function, i)) == 0)
            return set_argument(a, i, object);
    return PyErr_Format(hooks.ArgumentError, "there is no parameter `%s` in `%s`", name,
                        td_function_signature(a->function));
}

// Reads `positional` from `first` on. Whether or not it succeeds, `a` must then be closed.
static bool open_arguments(Arguments *a, PyObject *self, PyObject *positional, int first,
                           PyObject *keywords) {
    *a = (Arguments){.function = function_of(self)};
    int count = td_function_parameter_count(a->function);
    a->values = count <= FEW_ARGUMENTS ? a->few : PyMem_Calloc((size_t)count, sizeof(td_value *));
    if (!a->values) return PyErr_NoMemory();
    a->count = count;
    Py_ssize_t given = PyTuple_Size(positional) - first;
    if (given > count)
        return PyErr_Format(hooks.ArgumentError, "too many arguments (%zd) for `%s`", given,
                            td_function_signature(a->function));
    for (int i = 0; i < given; i++)
        if (!set_argument(a, i, PyTuple_GetItem(positional, first + i))) return false;
    PyObject *key, *object;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &key, &object);)
        if (!set_keyword(a, key, object)) return false;
    return true;
}

static void close_arguments(Arguments *a) {
    for (int i = 0; i < a->count; i++) td_value_release(a->values[i]);
    if (a->values != a->few) PyMem_Free(a->values);
}

static PyObject *function_call(PyObject *self, PyObject *positional, PyObject *keywords) {
    Arguments a;
    PyObject *object = NULL;
    if (open_arguments(&a, self, positional, 0, keywords)) {
        td_value *result;
        Unlocked unlocked = unlocked_begin();
        td_status status = td_call(a.function, a.values, a.count, &result);
        if (unlocked_end(unlocked) && succeeded(status)) object = result_export(result);
        td_value_release(result);
    }
    close_arguments(&a);
    return object;
}

// With a destination this calls the function, and without one it only compiles.
static PyObject *run_for_effect(PyObject *self, td_value *destination, PyObject *positional,
                                PyObject *keywords) {
    Arguments a;
    bool ok = open_arguments(&a, self, positional, destination ? 1 : 0, keywords);
    if (ok) {
        Unlocked unlocked = unlocked_begin();
        td_status status = destination ? td_call_into(a.function, a.values, a.count, destination)
                                       : td_function_prepare(a.function, a.values, a.count);
        ok = unlocked_end(unlocked) && succeeded(status);
    }
    close_arguments(&a);
    return none_if(ok);
}

static PyObject *function_prepare(PyObject *self, PyObject *positional, PyObject *keywords) {
    return run_for_effect(self, NULL, positional, keywords);
}

static PyObject *function_into(PyObject *self, PyObject *positional, PyObject *keywords) {
    if (PyTuple_Size(positional) == 0)
        return PyErr_Format(hooks.ArgumentError, "`into` takes the destination first");
    td_value *destination =
        argument_import(PyTuple_GetItem(positional, 0), "destination", NULL, true);
    PyObject *none = destination ? run_for_effect(self, destination, positional, keywords) : NULL;
    td_value_release(destination);
    return none;
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_BuildValue("s", td_function_name(function_of(self)));
}

static PyObject *get_signature(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_BuildValue("s", td_function_signature(function_of(self)));
}

static PyObject *get_compile_count(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(td_function_compile_count(function_of(self)));
}

static PyObject *get_parameters(PyObject *self, void *Py_UNUSED(closure)) {
    const td_function *f = function_of(self);
    int count = td_function_parameter_count(f);
    PyObject *rows = PyTuple_New(count);
    for (int i = 0; rows && i < count; i++) {
        unsigned flags = td_function_parameter_flags(f, i);
        PyObject *row = Py_BuildValue("(ssNN)", td_function_parameter_name(f, i),
                                      td_type_text(td_function_parameter_type(f, i)),
                                      PyBool_FromLong(flags & TD_PARAMETER_INOUT),
                                      PyBool_FromLong(flags & TD_PARAMETER_OPTIONAL));
        if (!row || PyTuple_SetItem(rows, i, row) < 0) Py_CLEAR(rows);
    }
    return rows;
}

static PyGetSetDef properties[] = {
    {"__name__", get_name, NULL, NULL, NULL},
    {"signature", get_signature, NULL, "Its signature, as in the source.", NULL},
    {"compile_count", get_compile_count, NULL, "How many versions of it have been made.", NULL},
    {"_parameters", get_parameters, NULL, NULL, NULL},
    {0},
};

#define WITH_KEYWORDS(function)                                                                    \
    (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS

static PyMethodDef methods[] = {
    {"prepare", WITH_KEYWORDS(function_prepare), "Compiles for these arguments, and runs nothing."},
    {"into", WITH_KEYWORDS(function_into),
     "Calls it, and writes the result to the first argument."},
    {0},
};

PyType_Spec function_spec = {
    .name = "tdc._core.FunctionBase",
    .basicsize = sizeof(FunctionObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_call, function_call},
                             {Py_tp_dealloc, function_dealloc},
                             {Py_tp_getset, properties},
                             {Py_tp_methods, methods},
                             {0}},
};

// The extension module itself, and its functions. tdc/_core.pyi declares them.
#include "extension.h"

Hooks hooks;
Names names;

static bool bind_hook(PyObject *namespace, const char *name, PyObject **hook) {
    PyObject *old = *hook, *found = PyObject_GetAttrString(namespace, name);
    if (!found) return false;
    *hook = found;
    Py_XDECREF(old);
    return true;
}

static PyObject *core_bind(PyObject *Py_UNUSED(self), PyObject *namespace) {
#define BIND_HOOK(name) bind_hook(namespace, #name, &hooks.name) &&
    return HOOKS(BIND_HOOK) true ? Py_NewRef(Py_None) : NULL;
}

static bool set_sizes(td_options *options, PyObject *sizes) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(sizes); i++) {
        const char *name;
        long long value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(sizes, i), "sL", &name, &value) ||
            !succeeded(td_options_set_size(options, name, value)))
            return false;
    }
    return true;
}

static bool read_options(td_options *options, PyObject *settings) {
    PyObject *device_name, *sizes;
    const char *cpu;
    int specialize, cache;
    td_device device;
    return PyArg_ParseTuple(settings, "UzO!pp", &device_name, &cpu, &PyTuple_Type, &sizes,
                            &specialize, &cache) &&
           device_import(device_name, &device) &&
           succeeded(td_options_set_device(options, device)) &&
           succeeded(td_options_set_cpu(options, cpu)) && set_sizes(options, sizes) &&
           succeeded(td_options_set_specialize(options, specialize)) &&
           succeeded(td_options_set_cache(options, cache));
}

// With no source, the path is read.
static PyObject *core_compile(PyObject *Py_UNUSED(self), PyObject *arguments) {
    const char *path, *source;
    Py_ssize_t length;
    PyObject *settings, *functions = NULL;
    td_options *options;
    if (!PyArg_ParseTuple(arguments, "yz#O!", &path, &source, &length, &PyTuple_Type, &settings) ||
        !succeeded(td_options_new(&options)))
        return NULL;
    if (read_options(options, settings)) {
        td_module *module;
        PyThreadState *thread = PyEval_SaveThread();
        td_status status = source
                               ? td_compile_string(path, source, (size_t)length, options, &module)
                               : td_compile_file(path, options, &module);
        PyEval_RestoreThread(thread);
        if (succeeded(status)) functions = functions_of(module);
    }
    td_options_free(options);
    return functions;
}

static PyObject *core_open_library(PyObject *Py_UNUSED(self), PyObject *arguments) {
    const char *path;
    td_module *module;
    if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
    return succeeded(td_module_open(path, &module)) ? functions_of(module) : NULL;
}

static PyObject *core_map_file(PyObject *Py_UNUSED(self), PyObject *arguments) {
    const char *path;
    td_value *value;
    if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
    return succeeded(td_value_map(path, &value)) ? result_give(value) : NULL;
}

static PyObject *core_device(PyObject *Py_UNUSED(self), PyObject *name) {
    td_device device;
    return device_import(name, &device) ? device_export(device) : NULL;
}

static PyObject *core_set_threads(PyObject *Py_UNUSED(self), PyObject *arguments) {
    int count;
    if (!PyArg_ParseTuple(arguments, "i:set_threads", &count)) return NULL;
    if (count < 0) return PyErr_Format(hooks.ArgumentError, "there cannot be %d threads", count);
    td_set_threads(count);
    return Py_NewRef(Py_None);
}

static PyObject *core_threads(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    return PyLong_FromLong(td_threads());
}

static PyMethodDef functions[] = {
    {"bind", core_bind, METH_O, NULL},
    {"compile", core_compile, METH_VARARGS, NULL},
    {"open_library", core_open_library, METH_VARARGS, NULL},
    {"map_file", core_map_file, METH_VARARGS, NULL},
    {"device", core_device, METH_O, NULL},
    {"set_threads", core_set_threads, METH_VARARGS,
     "Sets how many threads a call may use. 0 restores the default."},
    {"threads", core_threads, METH_NOARGS, "How many threads a call may use."},
    {0},
};

static bool add_class(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromSpec(spec);
    bool ok = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return ok;
}

static bool intern_names(void) {
    return (names.array_struct = PyUnicode_InternFromString("__array_struct__")) &&
           (names.requires_grad = PyUnicode_InternFromString("requires_grad")) &&
           (names.is_neg = PyUnicode_InternFromString("is_neg"));
}

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tdc._core", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && intern_names() && signals_start() && add_class(module, &tensor_spec) &&
        add_class(module, &function_spec) && add_class(module, &generator_spec) &&
        PyModule_AddFunctions(module, generator_functions) == 0 &&
        PyModule_AddFunctions(module, gpu_functions) == 0 &&
        PyModule_AddFunctions(module, rank_functions) == 0 &&
        PyModule_AddStringConstant(module, "version", td_version()) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}

// From Python objects to values. Arrays, numbers, strings and the plain containers are read here,
// and the `simplify` hook turns anything else into one of those.
#include "extension.h"

enum { MAX_DEPTH = 64 }; // Stops at a container that holds itself.

// Where an object is within an argument, and what the function declares there.
typedef struct Place {
    const struct Place *parent;
    const char *name; // If NULL, it is at `position`.
    int position, depth;
    const td_type *declared; // NULL if unknown.
    bool inout;
} Place;

static td_value *import(PyObject *object, const Place *place, bool may_simplify);

static PyObject *place_text(const Place *place) {
    if (!place->parent) return PyUnicode_FromString(place->name);
    PyObject *outer = place_text(place->parent);
    if (!outer) return NULL;
    PyObject *text = place->name ? PyUnicode_FromFormat("%U.%s", outer, place->name)
                                 : PyUnicode_FromFormat("%U[%d]", outer, place->position);
    Py_DECREF(outer);
    return text;
}

// Replaces the exception by one that names the place.
static td_value *blame(const Place *place) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
    PyObject *type, *cause, *traceback;
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    if (traceback) PyException_SetTraceback(cause, traceback);
    PyObject *error = PyObject_CallFunction(hooks.blame, "NN", cause, place_text(place));
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return NULL;
}

const char *text_import(PyObject *string) {
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(string, &size);
    if (!text || strlen(text) == (size_t)size) return text;
    PyErr_SetString(hooks.ArgumentError, "a string must not hold a NUL character");
    return NULL;
}

bool device_import(PyObject *name, td_device *out) {
    const char *text = text_import(name);
    if (!text) return false;
    return td_device_from_name(text, out) == TD_OK || succeeded(TD_ERROR_ARGUMENT);
}

static td_value *import_int(PyObject *object) {
    td_value *value = NULL;
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) return succeeded(td_int_new(number, &value)) ? value : NULL;
    uint64_t large = PyLong_AsUnsignedLongLong(object);
    if (PyErr_Occurred())
        PyErr_SetString(hooks.ArgumentError, "the integer does not fit in 64 bits");
    else if (succeeded(td_tensor_new(TD_U64, 0, NULL, td_cpu(), &value)))
        *(uint64_t *)td_tensor_data(value) = large;
    return value;
}

// In any spelling that `tdc.device` or `tdc.dtype` takes.
static td_value *import_named(PyObject *object, td_kind kind) {
    bool is_device = kind == TD_KIND_DEVICE;
    PyObject *own =
        PyObject_CallFunctionObjArgs(is_device ? hooks.device : hooks.dtype, object, NULL);
    const char *name = own ? text_import(own) : NULL;
    td_value *value = NULL;
    td_device device;
    td_dtype dtype;
    if (name && is_device && device_import(own, &device)) succeeded(td_device_new(device, &value));
    if (name && !is_device && succeeded(td_dtype_from_name(name, &dtype)))
        succeeded(td_dtype_new(dtype, &value));
    Py_XDECREF(own);
    return value;
}

// Gives NULL with no exception if it is not a leaf.
static td_value *import_leaf(PyObject *object, const Place *place) {
    td_value *value = NULL;
    td_kind kind = place->declared ? td_type_kind(place->declared) : TD_KIND_ANY;
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (type == hooks.Tensor) return td_value_retain(tensor_value(object));
    if (type == hooks.Generator || (kind == TD_KIND_GENERATOR && generator_value(object)))
        return td_value_retain(generator_value(object));
    if (object == Py_None) return succeeded(td_none_new(&value)) ? value : NULL;
    if (kind == TD_KIND_ANY && type == hooks.Device) kind = TD_KIND_DEVICE;
    if (kind == TD_KIND_ANY && type == hooks.DType) kind = TD_KIND_DTYPE;
    if (kind == TD_KIND_DEVICE || kind == TD_KIND_DTYPE) return import_named(object, kind);

    if (PyBool_Check(object)) {
        succeeded(td_bool_new(object == Py_True, &value));
    } else if (PyLong_Check(object)) {
        value = import_int(object);
    } else if (PyFloat_Check(object)) {
        succeeded(td_float_new(PyFloat_AsDouble(object), &value));
    } else if (PyUnicode_Check(object)) {
        const char *text = text_import(object);
        if (text) succeeded(td_string_new(text, &value));
    } else {
        value = array_import(object, place->inout);
    }
    return value;
}

static Place place_within(const Place *place, const char *field, int position) {
    Place inner = {place, field, position, place->depth + 1, NULL, place->inout};
    const td_type *declared = place->declared;
    if (declared && !field) inner.declared = td_type_item(declared, position);
    for (int i = 0; declared && field && i < td_type_count(declared) && !inner.declared; i++) {
        const char *name = td_type_field(declared, i);
        if (name && strcmp(name, field) == 0) inner.declared = td_type_item(declared, i);
    }
    return inner;
}

// A container's items, copied out because reading them runs code that could change it.
typedef struct {
    td_kind kind;
    PyObject *keys, *objects; // Lists. Only a struct has keys.
    int count;
    const char **fields;
    td_value **items;
} Branch;

static bool open_branch(Branch *b, PyObject *object, const Place *place) {
    if (place->depth == MAX_DEPTH) {
        PyErr_SetString(hooks.ArgumentError, "it is nested too deeply, or holds itself");
        return false;
    }
    if (b->kind == TD_KIND_STRUCT && !(b->keys = PyDict_Keys(object))) return false;
    b->objects = b->keys ? PyDict_Values(object) : PySequence_List(object);
    if (!b->objects) return false;
    Py_ssize_t count = PyList_Size(b->objects);
    b->fields = PyMem_Calloc((size_t)count, sizeof(char *));
    b->items = PyMem_Calloc((size_t)count, sizeof(td_value *));
    if (count > INT_MAX || !b->fields || !b->items) return PyErr_NoMemory();
    b->count = (int)count;
    for (int i = 0; b->keys && i < b->count; i++) {
        PyObject *key = PyList_GetItem(b->keys, i);
        if (key && !PyUnicode_Check(key))
            PyErr_Format(hooks.ArgumentError, "its keys must be strings, but one is %R", key);
        if (PyErr_Occurred() || !(b->fields[i] = text_import(key))) return false;
    }
    return true;
}

static void close_branch(Branch *b) {
    for (int i = 0; i < b->count; i++) td_value_release(b->items[i]);
    PyMem_Free(b->items);
    PyMem_Free(b->fields);
    Py_XDECREF(b->objects);
    Py_XDECREF(b->keys);
}

static td_value *fill_branch(const Branch *b, const Place *place) {
    for (int i = 0; i < b->count; i++) {
        Place inner = place_within(place, b->fields[i], i);
        b->items[i] = import(PyList_GetItem(b->objects, i), &inner, true);
        if (!b->items[i]) return NULL;
    }
    td_value *tree;
    td_status status = b->keys ? td_struct_new(NULL, b->fields, b->items, b->count, &tree)
                       : b->kind == TD_KIND_LIST ? td_list_new(b->items, b->count, &tree)
                                                 : td_tuple_new(b->items, b->count, &tree);
    return succeeded(status) ? tree : blame(place);
}

static td_value *import_tree(PyObject *object, td_kind kind, const Place *place) {
    Branch branch = {.kind = kind};
    td_value *tree =
        open_branch(&branch, object, place) ? fill_branch(&branch, place) : blame(place);
    close_branch(&branch);
    return tree;
}

static td_value *import(PyObject *object, const Place *place, bool may_simplify) {
    if (PyTuple_CheckExact(object)) return import_tree(object, TD_KIND_TUPLE, place);
    if (PyList_CheckExact(object)) return import_tree(object, TD_KIND_LIST, place);
    if (PyDict_CheckExact(object)) return import_tree(object, TD_KIND_STRUCT, place);
    td_value *value = import_leaf(object, place);
    if (value) return value;
    if (!may_simplify && !PyErr_Occurred()) PyErr_BadArgument();
    if (PyErr_Occurred()) return blame(place);
    PyObject *simpler = PyObject_CallFunctionObjArgs(hooks.simplify, object, NULL);
    if (!simpler) return blame(place);
    value = import(simpler, place, false);
    Py_DECREF(simpler);
    return value;
}

td_value *argument_import(PyObject *object, const char *name, const td_type *declared, bool inout) {
    return import(object, &(Place){.name = name, .declared = declared, .inout = inout}, true);
}

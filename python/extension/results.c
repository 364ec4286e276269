// From values to Python objects.
#include "extension.h"

PyObject *device_export(td_device device) {
    char name[TD_DEVICE_NAME_SIZE];
    return PyObject_CallFunction(hooks.Device, "s", td_device_name(device, name));
}

PyObject *dtype_export(td_dtype dtype) {
    return PyObject_CallFunction(hooks.DType, "s", td_dtype_name(dtype));
}

static PyObject *item_of(const td_value *tree, int position) {
    return result_export(td_tree_item(tree, position));
}

static PyObject *field_of(const td_value *tree, int position) {
    return PyUnicode_FromString(td_struct_field(tree, position));
}

static PyObject *tuple_of(const td_value *tree, PyObject *(*part)(const td_value *, int)) {
    int count = td_tree_count(tree);
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = part(tree, i);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *export_tree(const td_value *tree) {
    PyObject *items = tuple_of(tree, item_of), *result;
    if (!items || td_value_kind(tree) == TD_KIND_TUPLE) return items;
    if (td_value_kind(tree) == TD_KIND_LIST)
        result = PySequence_List(items);
    else
        result = PyObject_CallFunction(hooks.make_record, "zNO", td_struct_name(tree),
                                       tuple_of(tree, field_of), items);
    Py_DECREF(items);
    return result;
}

PyObject *result_export(const td_value *value) {
    const char *text;
    switch (td_value_kind(value)) {
    case TD_KIND_TENSOR: return tensor_object(value);
    case TD_KIND_STRING:
        text = td_string_text(value);
        return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    case TD_KIND_DEVICE: return device_export(td_value_device(value));
    case TD_KIND_DTYPE: return dtype_export(td_value_dtype(value));
    case TD_KIND_GENERATOR: return generator_object(value);
    case TD_KIND_NONE: return Py_NewRef(Py_None);
    case TD_KIND_TUPLE:
    case TD_KIND_STRUCT:
    case TD_KIND_LIST: return export_tree(value);
    default: return PyErr_Format(PyExc_TypeError, "the result has no form in Python");
    }
}

PyObject *result_give(td_value *value) {
    PyObject *object = value ? result_export(value) : NULL;
    td_value_release(value);
    return object;
}

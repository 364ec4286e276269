// The base class of tdc.Generator, and the C calls behind tdc/_random.py, which reads the
// arguments. Those that may wait for another thread's draw release the GIL.
#include "extension.h"

PyObject *generator_object(const td_value *generator) {
    return value_object_new((PyTypeObject *)hooks.Generator, generator);
}

td_value *generator_value(PyObject *object) {
    return PyObject_TypeCheck(object, (PyTypeObject *)hooks.Generator) ? value_of(object) : NULL;
}

static PyObject *generator_new(PyTypeObject *type, PyObject *arguments,
                               PyObject *Py_UNUSED(keywords)) {
    unsigned long long seed;
    PyObject *name;
    int is_philox;
    td_device device;
    td_value *value;
    if (!PyArg_ParseTuple(arguments, "KUp", &seed, &name, &is_philox) ||
        !device_import(name, &device) ||
        !succeeded(td_generator_new(seed, device,
                                    is_philox ? TD_ALGORITHM_PHILOX : TD_ALGORITHM_TORCH, &value)))
        return NULL;
    PyObject *self = value_object_new(type, value);
    td_value_release(value);
    return self;
}

static PyObject *get_algorithm(PyObject *self, void *Py_UNUSED(closure)) {
    bool is_philox = td_generator_algorithm(value_of(self)) == TD_ALGORITHM_PHILOX;
    return PyUnicode_FromString(is_philox ? "philox" : "torch");
}

static PyGetSetDef properties[] = {
    {"device", value_object_device, NULL, "The device that it was made for.", NULL},
    {"algorithm", get_algorithm, NULL, "`torch` or `philox`.", NULL},
    {0},
};

PyType_Spec generator_spec = {
    .name = "tdc._core.GeneratorBase",
    .basicsize = sizeof(ValueObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_new, generator_new},
                             {Py_tp_dealloc, value_object_dealloc},
                             {Py_tp_getset, properties},
                             {0}},
};

static PyObject *core_default_generator(PyObject *Py_UNUSED(self), PyObject *name) {
    td_device device;
    td_value *value;
    bool ok = device_import(name, &device) && succeeded(td_default_generator(device, &value));
    return ok ? result_give(value) : NULL;
}

// In the calls below, a generator that is None comes to NULL.
static PyObject *core_manual_seed(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *object;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "OK", &object, &seed)) return NULL;
    td_value *generator = generator_value(object);
    WITHOUT_GIL(status, td_manual_seed(generator, seed));
    return none_if(succeeded(status));
}

static PyObject *core_manual_seed_all(PyObject *Py_UNUSED(self), PyObject *arguments) {
    unsigned long long seed;
    return none_if(PyArg_ParseTuple(arguments, "K", &seed) && succeeded(td_manual_seed_all(seed)));
}

static PyObject *core_initial_seed(PyObject *Py_UNUSED(self), PyObject *object) {
    td_value *generator = generator_value(object);
    uint64_t seed;
    WITHOUT_GIL(status, td_initial_seed(generator, &seed));
    return succeeded(status) ? PyLong_FromUnsignedLongLong(seed) : NULL;
}

static PyObject *core_get_rng_state(PyObject *Py_UNUSED(self), PyObject *object) {
    td_value *generator = generator_value(object), *state;
    WITHOUT_GIL(status, td_get_rng_state(generator, &state));
    return succeeded(status) ? result_give(state) : NULL;
}

static PyObject *core_set_rng_state(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *object, *tensor;
    if (!PyArg_ParseTuple(arguments, "OO", &object, &tensor)) return NULL;
    td_value *generator = generator_value(object), *state = tensor_value(tensor);
    WITHOUT_GIL(status, td_set_rng_state(generator, state));
    return none_if(succeeded(status));
}

static PyObject *core_get_rng_state_all(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    td_value *states;
    WITHOUT_GIL(status, td_get_rng_state_all(&states));
    return succeeded(status) ? result_give(states) : NULL;
}

static PyObject *core_set_rng_state_all(PyObject *Py_UNUSED(self), PyObject *tensor) {
    return none_if(succeeded(td_set_rng_state_all(tensor_value(tensor))));
}

PyMethodDef generator_functions[] = {
    {"default_generator", core_default_generator, METH_O, NULL},
    {"manual_seed", core_manual_seed, METH_VARARGS, NULL},
    {"manual_seed_all", core_manual_seed_all, METH_VARARGS, NULL},
    {"initial_seed", core_initial_seed, METH_O, NULL},
    {"get_rng_state", core_get_rng_state, METH_O, NULL},
    {"set_rng_state", core_set_rng_state, METH_VARARGS, NULL},
    {"get_rng_state_all", core_get_rng_state_all, METH_NOARGS, NULL},
    {"set_rng_state_all", core_set_rng_state_all, METH_O, NULL},
    {0},
};

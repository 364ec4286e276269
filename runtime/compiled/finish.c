// From the entry's result slots back to the host.
//
// The last value of an `inout` tensor usually comes back in the memory that was passed. It can also
// come back in another argument's, as after a swap, so nothing is written home until all are safe.
#include "runtime/compiled/frame.h"

#include "runtime/error.h"
#include "runtime/worker.h"

#include <string.h>

static Tensor returned_tensor(const Frame *f, const Form *form) {
    const Scalar *slots = &f->results[form->slot];
    Tensor t;
    t.dtype = (DType)form->dtype;
    t.rank = form->rank;
    t.data = slots[0].p;
    for (int axis = 0; axis < t.rank; axis++) t.sizes[axis] = slots[1 + axis].i;
    return t;
}

static GeneratorHandle returned_generator(const Frame *f, const Form *form) {
    return (GeneratorHandle)f->results[form->slot].i;
}

// Whether its slot holds an address. On a GPU a scalar's does too.
static bool is_in_memory(const Form *form) {
    return form->kind == TD_KIND_TENSOR && (form->rank || form->device.type == TD_DEVICE_CUDA);
}

// As td_call_keep, for any device and for page-locked memory.
static bool keep(const Frame *f, Datum *result) {
    Tensor *t = &result->tensor;
    int gpu = td_address_gpu(t->data);
    GpuBlock *block = f->worker->gpu ? td_gpu_work_detach(f->worker->gpu, t->data) : NULL;
    if (!block && gpu < 0) return td_call_keep(f->worker, t);
    const void *borrowed = block ? NULL : t->data;
    if (!block) block = td_gpu_take(gpu, td_tensor_bytes(t));
    if (block) td_datum_own_block(result, block);
    return block && (!borrowed || td_gpu_copy(t->data, borrowed, block->bytes));
}

static Datum *collect_tensor(const Frame *f, const Form *form) {
    const Scalar *slots = &f->results[form->slot];
    if (!is_in_memory(form)) return td_datum_scalar((DType)form->dtype, *slots);
    Datum *datum = td_datum_view((DType)form->dtype, form->rank, &slots[1].i, slots[0].p);
    if (!datum || keep(f, datum)) return datum;
    td_datum_free(datum);
    return NULL;
}

static Datum *collect(const Frame *f, const Form *form) {
    if (form->kind == TD_KIND_TENSOR) return collect_tensor(f, form);
    if (form->kind == TD_KIND_GENERATOR) return td_datum_generator(returned_generator(f, form));
    bool is_struct = form->kind == TD_KIND_STRUCT;
    const char *text = is_struct ? td_follow(&form->text) : NULL;
    if (form->kind == TD_KIND_STRING) text = f->results[form->slot].p;
    Datum *datum = td_datum_new((DatumKind)form->kind, text);
    if (!datum) return NULL;
    if (form->kind == TD_KIND_DTYPE) datum->dtype = (DType)form->dtype;
    if (form->kind == TD_KIND_DEVICE && form->device.type == TD_DEVICE_CUDA)
        datum->device = (Device){TD_DEVICE_CUDA, (int)f->results[form->slot].i};
    for (int i = 0; i < form->count; i++) {
        const Form *child = &td_form_children(form)[i];
        if (td_datum_add(datum, is_struct ? td_follow(&child->field) : NULL, collect(f, child)))
            continue;
        td_datum_free(datum);
        return NULL;
    }
    return datum;
}

// A destination's struct may have its fields in any order; an argument's are in order already.
static Datum *home_of(const Form *form, const Datum *home, int position) {
    const char *field = td_follow(&td_form_children(form)[position].field);
    Datum *child = home->children[position];
    if (form->kind != TD_KIND_STRUCT || !child->field || strcmp(child->field, field) == 0)
        return child;
    return td_struct_find(home, field);
}

// The code trusts the memory that it is offered, so only what is known to fit is.
static void offer(Frame *f, const Form *form, const Datum *home) {
    for (int i = 0; form->count == home->count && i < form->count; i++) {
        const Datum *child = home_of(form, home, i);
        if (child) offer(f, &td_form_children(form)[i], child);
    }
    const ResultSize *sizes = td_follow(&form->sizes);
    const Tensor *t = &home->tensor;
    if (!sizes || t->rank != form->rank || (int)t->dtype != form->dtype) return;
    if (!td_is_usable_in_place(home) || home->device.type != form->device.type) return;
    td_gpu_note_use(td_datum_block(home));
    for (int axis = 0; axis < t->rank; axis++) {
        ResultSize size = sizes[axis];
        if (t->sizes[axis] != (size.slot < 0 ? size.constant : f->slots[size.slot].i)) return;
    }
    f->results[form->slot].p = t->data;
}

void td_frame_offer_destination(Frame *f) {
    offer(f, td_follow(&f->description->result), f->destination);
}

static bool check_tensor_home(const Frame *f, const Form *form, const Datum *home,
                              const char *name) {
    Tensor t = returned_tensor(f, form);
    if (home->kind != DATUM_TENSOR || !td_tensor_same_type(&home->tensor, &t))
        return td_fail("`%s` has %s where it must receive %s", name, td_datum_type(home).text,
                       td_tensor_type(&t).text);
    if (!is_in_memory(form) || td_address_gpu(t.data) == td_device_gpu(home->device)) return true;
    char names[2][TD_DEVICE_NAME_SIZE];
    return td_fail_as(CAUSE_DEVICES_DIFFER,
                      "devices differ: `%s` is on %s, but must receive a tensor on %s", name,
                      td_device_name(home->device, names[0]),
                      td_device_name(td_address_device(t.data), names[1]));
}

// Checks that `home` can take the value.
static bool check_home(const Frame *f, const Form *form, const Datum *home, const char *name) {
    if (form->kind == TD_KIND_TENSOR) return check_tensor_home(f, form, home, name);
    if (form->kind == TD_KIND_GENERATOR && home->generator != returned_generator(f, form))
        return td_fail("`%s` cannot receive a generator other than its own\n"
                       "reseed that one, or return the new one as a result",
                       name);
    bool are_trees = td_kind_is_tree(form->kind) && td_kind_is_tree((int)home->kind);
    bool fits = (are_trees || form->kind == (int)home->kind) && form->count == home->count;
    for (int i = 0; fits && i < form->count; i++) {
        const Datum *child = home_of(form, home, i);
        if (child && !check_home(f, &td_form_children(form)[i], child, name)) return false;
        fits = child != NULL;
    }
    return fits || td_fail("`%s` has %s, which is not the form of what it must receive", name,
                           td_datum_type(home).text);
}

// Moves whatever came back in another argument's memory to scratch.
static bool make_safe(Frame *f, const Form *form, const Datum *home) {
    for (int i = 0; i < form->count; i++) {
        if (!make_safe(f, &td_form_children(form)[i], home_of(form, home, i))) return false;
    }
    bool is_string = form->kind == TD_KIND_STRING;
    if (!is_string && !is_in_memory(form)) return true;
    void **data = &f->results[form->slot].p;
    if (!is_string && *data == home->tensor.data && !home->is_strided) return true;
    if (td_heap_owns(&f->worker->heap, *data) || td_gpu_work_owns(f->worker->gpu, *data))
        return true;
    int64_t bytes = is_string ? (int64_t)strlen(*data) + 1 : td_tensor_bytes(&home->tensor);
    const void *original = *data;
    *data = td_frame_scratch_on(f, td_address_gpu(original), bytes);
    return *data && td_gpu_copy(*data, original, bytes);
}

static bool write_home(const Frame *f, const Form *form, Datum *home) {
    for (int i = 0; i < form->count; i++) {
        if (!write_home(f, &td_form_children(form)[i], home_of(form, home, i))) return false;
    }
    if (form->kind == TD_KIND_STRING) return td_datum_set_text(home, f->results[form->slot].p);
    if (form->kind != TD_KIND_TENSOR) return true;
    Scalar value = f->results[form->slot];
    if (is_in_memory(form)) return value.p == home->tensor.data || td_datum_unpack(home, value.p);
    int64_t element;
    td_element_store((DType)form->dtype, &element, 0, value);
    return td_datum_unpack(home, &element);
}

static const Form *last_value(const Frame *f, int position) {
    if (!f->arguments.items[position]) return NULL;
    return td_follow(&td_parameter(f->description, position)->last);
}

static bool update_arguments(Frame *f) {
    for (int i = 0; i < f->arguments.count; i++) {
        const Form *last = last_value(f, i);
        if (!last) continue;
        const ParameterForm *parameter = td_parameter(f->description, i);
        const Datum *home = f->arguments.items[i];
        if (!check_home(f, last, home, td_parameter_name(parameter)) || !make_safe(f, last, home))
            return td_parameter_blame(parameter);
    }
    for (int i = 0; i < f->arguments.count; i++) {
        const Form *last = last_value(f, i);
        if (last && !write_home(f, last, f->arguments.items[i])) return false;
    }
    return true;
}

bool td_frame_finish(Frame *f, Datum **out) {
    const Form *form = td_follow(&f->description->result);
    if (f->destination && !(check_home(f, form, f->destination, "destination") &&
                            write_home(f, form, f->destination)))
        return false;
    Datum *result = out ? collect(f, form) : NULL;
    if ((out && !result) || (f->has_inout && !update_arguments(f))) {
        td_datum_free(result);
        return false;
    }
    if (out) *out = result;
    return true;
}

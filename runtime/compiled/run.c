// A call from arguments to slots, and into the code. Generated code sees only dense tensors, so a
// strided one is packed first.
#include "runtime/compiled/frame.h"

#include "runtime/error.h"
#include "runtime/heap.h"
#include "runtime/module.h"
#include "runtime/strided.h"

#include <string.h>

enum { SLOTS_ON_STACK = 128 };

bool td_parameter_blame(const ParameterForm *parameter) {
    return td_error_place(td_follow(&parameter->place), td_follow(&parameter->excerpt));
}

td_status td_blamed_status(const Description *description, td_status otherwise) {
    const char *message = td_last_error();
    for (int i = 0; i < description->parameter_count; i++) {
        const char *place = td_follow(&td_parameter(description, i)->place);
        size_t length = strlen(place);
        if (strncmp(message, place, length) == 0 && message[length] == ':')
            return td_failure(TD_ERROR_ARGUMENT);
    }
    return td_failure(otherwise);
}

// Each block starts with the address of the one before.
void *td_frame_scratch(Frame *f, int64_t bytes) {
    void **block = td_memory_take(bytes > INT64_MAX - HEAP_ALIGNMENT ? -1 : bytes + HEAP_ALIGNMENT);
    if (!block) return NULL;
    *block = f->scratch;
    f->scratch = block;
    return (char *)block + HEAP_ALIGNMENT;
}

void *td_frame_scratch_on(Frame *f, int gpu, int64_t bytes) {
    if (gpu < 0) return td_frame_scratch(f, bytes);
    GpuBlock *block = td_gpu_take(gpu, bytes);
    if (!block) return NULL;
    block->next = f->gpu_scratch;
    f->gpu_scratch = block;
    return block->address;
}

static void free_scratch(Frame *f) {
    while (f->gpu_scratch) {
        GpuBlock *block = f->gpu_scratch;
        f->gpu_scratch = block->next;
        td_gpu_free(block);
    }
    while (f->scratch) {
        void **block = f->scratch;
        f->scratch = *block;
        td_memory_free(block);
    }
}

// A scalar has the shape [1] here, and the GPU's index follows the address.
static bool pass_gpu_tensor(Frame *f, Scalar *slots, const Datum *datum) {
    const Tensor *t = &datum->tensor;
    int gpu = datum->device.index;
    for (int axis = 0; axis < t->rank; axis++) slots++->i = t->sizes[axis];
    if (!t->rank) slots++->i = 1;
    slots[0].p = t->data;
    slots[1].i = gpu;
    td_gpu_note_use(td_datum_block(datum));
    if (td_is_usable_in_place(datum)) return true;
    slots[0].p = td_frame_scratch_on(f, gpu, td_tensor_bytes(t));
    return slots[0].p && td_datum_pack(datum, slots[0].p);
}

// A scalar, a strided tensor or a GPU's.
static bool pass_tensor(Frame *f, const Form *form, const Datum *datum) {
    const Tensor *t = &datum->tensor;
    Scalar *slots = &f->slots[form->slot];
    if (datum->device.type == TD_DEVICE_CUDA) return pass_gpu_tensor(f, slots, datum);
    if (!t->rank) {
        *slots = td_element_load(t->dtype, t->data, 0);
        if (datum->is_number) *slots = td_element_convert(*slots, t->dtype, (DType)form->dtype);
        return true;
    }
    for (int axis = 0; axis < t->rank; axis++) slots[axis].i = t->sizes[axis];
    void *dense = slots[t->rank].p = td_frame_scratch(f, td_tensor_bytes(t));
    if (dense) td_strided_pack(datum, dense);
    return dense != NULL;
}

static bool pass_other(Frame *f, const Form *form, const Datum *datum);

// Most arguments are dense tensors, which this inlines without the cost of recursion.
static inline bool pass_value(Frame *f, const Form *form, const Datum *datum) {
    if (datum->kind != DATUM_TENSOR || !form->rank || datum->is_strided ||
        datum->device.type != TD_DEVICE_CPU)
        return pass_other(f, form, datum);
    Scalar *slots = &f->slots[form->slot];
    for (int axis = 0; axis < form->rank; axis++) slots[axis].i = datum->tensor.sizes[axis];
    slots[form->rank].p = datum->tensor.data;
    return true;
}

static bool pass_other(Frame *f, const Form *form, const Datum *datum) {
    if (datum->kind == DATUM_TENSOR) return pass_tensor(f, form, datum);
    if (datum->kind == DATUM_GENERATOR) f->slots[form->slot].i = (int64_t)datum->generator;
    if (datum->kind == DATUM_STRING) f->slots[form->slot].p = datum->text;
    if (datum->kind == DATUM_DEVICE && datum->device.type == TD_DEVICE_CUDA)
        f->slots[form->slot].i = datum->device.index;
    for (int i = 0; i < datum->count; i++) {
        if (!pass_value(f, &td_form_children(form)[i], datum->children[i])) return false;
    }
    return true;
}

static bool pass_arguments(Frame *f) {
    for (int i = 0; i < f->arguments.count; i++) {
        const ParameterForm *parameter = td_parameter(f->description, i);
        const Datum *argument = f->arguments.items[i];
        if (!argument) continue;
        f->has_inout |= parameter->flags & TD_PARAMETER_INOUT;
        if (!pass_value(f, td_follow(&parameter->given), argument))
            return td_parameter_blame(parameter);
    }
    if (f->destination) td_frame_offer_destination(f);
    return !(f->has_inout || f->destination) || td_frame_check_writes(f);
}

static td_status enter(Frame *f, EntryFunction entry, Datum **out, Call *call) {
    const Description *d = f->description;
    int64_t count = (int64_t)d->argument_slots + d->result_slots;
    if (count > SLOTS_ON_STACK) f->slots = td_frame_scratch(f, count * (int64_t)sizeof(Scalar));
    if (!f->slots) return TD_ERROR_MEMORY;
    f->results = f->slots + d->argument_slots;
    memset(f->results, 0, (size_t)d->result_slots * sizeof(Scalar));
    if (!pass_arguments(f)) return td_failure(TD_ERROR_ARGUMENT);
    f->worker = td_call_begin(call);
    if (!f->worker) return TD_ERROR_MEMORY;
    td_status status = TD_OK;
    if (!td_call_run(f->worker, d, entry, f->slots, f->results)) {
        status = td_with_devices(d, f->arguments, td_run_status(d));
    } else if (!td_frame_finish(f, out)) {
        status = td_failure(TD_ERROR_ARGUMENT);
    }
    td_call_end(f->worker);
    return status;
}

td_status td_compiled_run(const Description *description, EntryFunction entry, Arguments arguments,
                          Datum *destination, Datum **out, Call *call) {
    Scalar slots[SLOTS_ON_STACK];
    Frame f = {description, arguments, destination, .slots = slots};
    td_status status = enter(&f, entry, out, call);
    free_scratch(&f);
    return status;
}

bool td_fail_fixed_size(const FixedSlot *fixed, const char *parameter, int64_t size) {
    return td_fail("the size `%s` is fixed at %lld, but `%s` makes it %lld",
                   (const char *)td_follow(&fixed->name), (long long)fixed->value, parameter,
                   (long long)size);
}

static td_status explain(const Description *description, Match match) {
    const ParameterForm *parameter = td_parameter(description, match.parameter);
    const char *name = td_parameter_name(parameter);
    if (match.is_misplaced) {
        td_fail_as(
            CAUSE_DEVICES_DIFFER,
            "devices differ: `%s` is not on the kind of device that this code was compiled for\n"
            "`--device` decides that for a tensor without `on`, and a scalar is the CPU's",
            name);
    } else if (match.kind == MATCH_NONE) {
        td_fail("the argument for `%s` is not of the type that this code was compiled for", name);
    } else {
        td_fail_fixed_size(match.differing, name, match.size);
    }
    td_parameter_blame(parameter);
    return td_failure(TD_ERROR_ARGUMENT);
}

td_status td_compiled_conform_and_run(const Description *description, EntryFunction entry,
                                      Arguments arguments, Datum *destination, Datum **out,
                                      Call *call) {
    Match match = td_match(description, arguments);
    Datum *conformed = NULL;
    if (match.kind == MATCH_NONE) {
        conformed = td_conform(description, arguments);
        if (!conformed)
            return td_with_devices(description, arguments, td_failure(TD_ERROR_ARGUMENT));
        arguments = (Arguments){conformed->children, conformed->count};
        match = td_match(description, arguments);
    }
    td_status status = match.kind == MATCH_EXACT
                           ? td_compiled_run(description, entry, arguments, destination, out, call)
                           : td_with_devices(description, arguments, explain(description, match));
    td_datum_free(conformed);
    return status;
}

td_status td_compiled_call(const Description *description, EntryFunction entry,
                           td_value *const *arguments, int count, td_value *destination,
                           td_value **out) {
    if (out) *out = NULL;
    td_status status = td_check_argument_list(arguments, count);
    if (status != TD_OK) return status;
    return td_compiled_conform_and_run(description, entry, (Arguments){arguments, count},
                                       destination, out, &(Call){.output = stdout});
}

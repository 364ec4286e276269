// Calling an executable: from data to the entry's slots, and from its slots back to data.
//
// An `inout` tensor is passed as the host's own memory. Its last value usually comes back in that
// memory; if it comes back elsewhere, it is copied home once all the results are safe.
#include "driver/driver.h"

#include "driver/outline.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const Executable *e;
    Datum *const *arguments;
    int count;
    Scalar *slots, *results;
    Worker *worker;
} Frame;

static const Parameter *parameter_at(const Frame *f, int i) {
    return &f->e->function->parameters.items[i];
}

static const Datum *argument_at(const Frame *f, int i) {
    return f->arguments ? f->arguments[i] : NULL;
}

static bool blame_parameter(const Frame *f, int i) {
    return td_error_place(f->e->places[i].text, f->e->places[i].excerpt);
}

static bool set_slot(const Frame *f, int position, Scalar value) {
    f->slots[position] = value;
    int64_t fixed = f->e->fixed[position];
    if (fixed < 0 || fixed == value.i) return true;
    const char *name = f->e->entry.function->body->params.items[position]->name;
    return td_fail("the size `%s` is fixed at %lld, but this argument makes it %lld",
                   name ? name : "_", (long long)fixed, (long long)value.i);
}

static bool set_slots(const Frame *f, const Tree *outline, const Datum *datum) {
    if (datum->kind == DATUM_STRING)
        return set_slot(f, outline->position, (Scalar){.p = datum->text});
    if (datum->kind == DATUM_TENSOR) {
        const Tensor *t = &datum->tensor;
        for (int axis = 0; axis < t->rank; axis++) {
            if (!set_slot(f, outline->position + axis, (Scalar){.i = t->sizes[axis]})) return false;
        }
        Scalar value = t->rank ? (Scalar){.p = t->data} : td_element_load(t->dtype, t->data, 0);
        return set_slot(f, outline->position + t->rank, value);
    }
    for (int i = 0; i < datum->count; i++) {
        if (!set_slots(f, outline->children.items[i], datum->children[i])) return false;
    }
    return true;
}

static bool tensors_overlap(const Tensor *a, const Tensor *b) {
    uintptr_t a_start = (uintptr_t)a->data, a_end = a_start + (uintptr_t)td_tensor_bytes(a);
    uintptr_t b_start = (uintptr_t)b->data, b_end = b_start + (uintptr_t)td_tensor_bytes(b);
    return a_start < a_end && b_start < b_end && a_start < b_end && b_start < a_end;
}

static bool trees_overlap(const Datum *a, const Datum *b) {
    if (a->kind == DATUM_TENSOR && b->kind == DATUM_TENSOR)
        return tensors_overlap(&a->tensor, &b->tensor);
    const Datum *tree = a->kind == DATUM_TENSOR ? b : a, *other = tree == a ? b : a;
    for (int i = 0; i < tree->count; i++) {
        if (trees_overlap(tree->children[i], other)) return true;
    }
    return false;
}

static bool overlaps_itself(const Datum *datum) {
    for (int i = 0; i < datum->count; i++) {
        if (overlaps_itself(datum->children[i])) return true;
        for (int j = 0; j < i; j++) {
            if (trees_overlap(datum->children[i], datum->children[j])) return true;
        }
    }
    return false;
}

static bool check_exclusive(const Frame *f, int written) {
    const Datum *datum = argument_at(f, written);
    for (int i = 0; i < f->count; i++) {
        const Datum *other = argument_at(f, i);
        if (!other || !(i == written ? overlaps_itself(datum) : trees_overlap(datum, other)))
            continue;
        return td_fail("`%s` is `inout`, but shares memory with `%s`\npass a copy",
                       parameter_at(f, written)->declared->field,
                       parameter_at(f, i)->declared->field);
    }
    return true;
}

static bool pass_argument(const Frame *f, int i) {
    const Tree *outline = f->e->outlines[i];
    const Datum *datum = argument_at(f, i);
    if (!outline && !datum) return true;
    if (!outline || !datum || !outline_matches(outline, datum))
        return td_fail("the argument for `%s` is not of the type that this code was compiled for",
                       parameter_at(f, i)->declared->field);
    return set_slots(f, outline, datum) && (!parameter_at(f, i)->is_inout || check_exclusive(f, i));
}

static const Scalar *result_slots(const Frame *f, const Tree *tree) {
    return &f->results[f->e->result_slots[tree->position]];
}

static bool keep_tensor(const Frame *f, const Tree *tree, Tensor *t) {
    const Scalar *slots = result_slots(f, tree);
    Type type = f->e->entry.function->body->yields.items[tree->position]->type;
    t->dtype = type.dtype;
    t->rank = type.rank;
    for (int axis = 0; axis < t->rank; axis++) t->sizes[axis] = slots[1 + axis].i;
    if (t->rank) {
        t->data = slots[0].p;
        return td_call_keep(f->worker, t);
    }
    if (!td_tensor_allocate(t)) return false;
    td_element_store(t->dtype, t->data, 0, slots[0]);
    return true;
}

// `home` is the `inout` argument that this is the last value of, or NULL. A tensor that is already
// there is left out, as `none`.
static Datum *collect(const Frame *f, const Tree *tree, const Datum *home) {
    if (home && tree->kind == TREE_TENSOR && home->tensor.rank &&
        result_slots(f, tree)->p == home->tensor.data)
        return td_datum_new(DATUM_NONE, NULL);
    const char *text = tree->kind == TREE_STRUCT ? tree->type_text : NULL;
    if (tree->kind == TREE_STRING) text = result_slots(f, tree)->p;
    Datum *datum = td_datum_new(outline_datum_kind(tree), text);
    if (!datum) return NULL;
    if (tree->kind == TREE_DTYPE) datum->dtype = tree->dtype;
    if (tree->kind == TREE_DEVICE && tree->device == DEVICE_CUDA)
        datum->device = (Device){TD_DEVICE_CUDA, tree->gpu_index};
    bool ok = tree->kind != TREE_TENSOR || keep_tensor(f, tree, &datum->tensor);
    for (int i = 0; ok && i < tree->children.count; i++) {
        const Tree *child = tree->children.items[i];
        Datum *value = collect(f, child, home && i < home->count ? home->children[i] : NULL);
        ok = td_datum_add(datum, tree->kind == TREE_STRUCT ? child->field : NULL, value);
    }
    if (ok) return datum;
    td_datum_free(datum);
    return NULL;
}

static bool write_back(Datum *home, Datum *last) {
    if (last->kind == DATUM_TENSOR) {
        if (!td_tensor_same_type(&home->tensor, &last->tensor))
            return td_fail("an `inout` argument must keep its type, but %s became %s",
                           td_tensor_type(&home->tensor).text, td_tensor_type(&last->tensor).text);
        size_t bytes = (size_t)td_tensor_bytes(&last->tensor);
        if (bytes) memcpy(home->tensor.data, last->tensor.data, bytes);
    } else if (last->kind == DATUM_STRING) {
        char *old = home->text;
        home->text = last->text;
        last->text = old;
    }
    for (int i = 0; i < last->count && i < home->count; i++) {
        if (!write_back(home->children[i], last->children[i])) return false;
    }
    return true;
}

static const Tree *final_value(const Frame *f, int i) {
    return argument_at(f, i) && f->e->entry.final_values ? f->e->entry.final_values[i] : NULL;
}

// All are collected before any is written, since one may have come back in another's memory.
static bool update_arguments(const Frame *f) {
    Datum last = {.kind = DATUM_TUPLE};
    bool ok = true;
    for (int i = 0; ok && i < f->count; i++) {
        if (!final_value(f, i)) continue;
        ok = td_datum_add(&last, NULL, collect(f, final_value(f, i), f->arguments[i])) ||
             blame_parameter(f, i);
    }
    for (int i = 0, next = 0; ok && next < last.count; i++) {
        if (!final_value(f, i)) continue;
        ok = write_back(f->arguments[i], last.children[next++]) || blame_parameter(f, i);
    }
    for (int i = 0; i < last.count; i++) td_datum_free(last.children[i]);
    free(last.children);
    return ok;
}

static Datum *collect_all(const Frame *f) {
    const Tree *outline = f->e->entry.result;
    Datum *result = outline ? collect(f, outline, NULL) : td_datum_new(DATUM_NONE, NULL);
    if (result ? update_arguments(f) : td_error_place("", "")) return result;
    td_datum_free(result);
    return NULL;
}

static Datum *run(Frame *f, Call *call) {
    for (int i = 0; i < f->count; i++) {
        if (pass_argument(f, i)) continue;
        blame_parameter(f, i);
        return NULL;
    }
    f->worker = td_call_begin(call);
    if (!f->worker) {
        td_error_place("", "");
        return NULL;
    }
    int64_t status = cpu_entry(f->e->code)(f->worker, f->slots, f->results);
    Datum *result = status == 0 ? collect_all(f) : NULL;
    td_call_end(f->worker);
    return result;
}

Datum *executable_call(const Executable *executable, Datum *const *arguments, Call *call) {
    const Block *body = executable->entry.function->body;
    size_t inputs = (size_t)body->params.count;
    size_t outputs = (size_t)executable->result_slots[body->yields.count];
    Scalar *slots = calloc(inputs + outputs + 1, sizeof *slots);
    if (!slots) {
        td_fail_out_of_memory();
        td_error_place("", "");
        return NULL;
    }
    Frame f = {.e = executable, .arguments = arguments, .slots = slots, .results = slots + inputs};
    f.count = executable->function ? executable->function->parameters.count : 0;
    Datum *result = run(&f, call);
    free(slots);
    return result;
}

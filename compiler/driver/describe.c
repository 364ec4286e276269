// A description grows in one buffer, which moves, so its parts are known by their offsets.
#include "driver/describe.h"

#include "base/text.h"
#include "driver/outline.h"

#include <string.h>

typedef struct {
    Compiler *c;
    Text bytes;
    // Set while results are written.
    const int *result_slots;
    const Block *body;
} Writer;

#define AT(w, T, offset) ((T *)((w)->bytes.chars + (offset)))

// Appends zeroed room, and points the link at offset `link` to it.
static size_t append(Writer *w, size_t link, size_t bytes, size_t alignment) {
    static const char zero = 0;
    size_t start = (w->bytes.length + alignment - 1) / alignment * alignment;
    if (start + bytes > INT32_MAX)
        diag_fail(w->c, (Span){0}, "this function's types are too large");
    while (w->bytes.length < start + bytes) text_append(w->c, &w->bytes, &zero, 1);
    if (link) *AT(w, Link, link) = (Link)(start - link);
    return start;
}

static void write_string(Writer *w, size_t link, const char *text) {
    if (!text) return;
    size_t start = append(w, link, strlen(text) + 1, 1);
    stpcpy(AT(w, char, start), text);
}

static Form plain_form(const Writer *w, const Tree *tree) {
    bool is_tensor = tree->kind == TREE_TENSOR;
    bool has_slot = is_tensor || tree->kind == TREE_STRING || tree->kind == TREE_GENERATOR;
    has_slot |= tree->kind == TREE_DEVICE && tree->device == DEVICE_CUDA;
    Form form = {.kind = tree->kind == TREE_ANY ? TD_KIND_ANY : (int)outline_datum_kind(tree),
                 .dtype = tree->any_dtype ? TD_ANY_DTYPE : (int)tree->dtype,
                 .rank = is_tensor || tree->kind == TREE_ANY ? tree->rank : 0,
                 .count = tree->open_length ? -1 : tree->children.count,
                 .is_number = tree->is_number,
                 .any_device = tree->any_device || tree->kind == TREE_ANY};
    if (!is_tensor && tree->kind != TREE_DTYPE) form.dtype = TD_ANY_DTYPE;
    if (tree->device == DEVICE_CUDA)
        form.device = (Device){TD_DEVICE_CUDA, tree->has_gpu ? tree->gpu : TD_CURRENT_GPU};
    if (has_slot) form.slot = w->result_slots ? w->result_slots[tree->position] : tree->position;
    return form;
}

static void write_result_sizes(Writer *w, size_t link, Type type) {
    ResultSize sizes[MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++) {
        const Index *size = type.sizes[axis];
        int slot = index_is_const(size) ? -1 : w->body->params.count - 1;
        while (slot >= 0 && w->body->params.items[slot] != index_as_var(size)) slot--;
        if (slot < 0 && !index_is_const(size)) return;
        sizes[axis] = (ResultSize){slot, size->constant};
    }
    size_t bytes = (size_t)type.rank * sizeof *sizes,
           at = append(w, link, bytes, _Alignof(ResultSize));
    memcpy(AT(w, ResultSize, at), sizes, bytes);
}

// `declared` is the type that an argument's outline was made for, or NULL.
static void fill_form(Writer *w, size_t at, const Tree *tree, const Tree *declared) {
    Form form = plain_form(w, tree);
    form.is_declared = declared && declared->kind == tree->kind && !declared->any_dtype;
    if (tree == declared && tree->kind == TREE_DTYPE) form.dtype = TD_ANY_DTYPE;
    *AT(w, Form, at) = form;
    write_string(w, at + offsetof(Form, field), tree->field);
    write_string(w, at + offsetof(Form, text), tree->type_text);
    if (w->body && form.kind == TD_KIND_TENSOR && form.rank)
        write_result_sizes(w, at + offsetof(Form, sizes),
                           w->body->yields.items[tree->position]->type);
    int count = tree->open_length ? 1 : tree->children.count;
    size_t first =
        append(w, at + offsetof(Form, children), (size_t)count * sizeof form, _Alignof(Form));
    for (int i = 0; i < count; i++) {
        const Tree *child = tree->open_length ? tree->element : tree->children.items[i];
        fill_form(w, first + (size_t)i * sizeof form, child, outline_declared_child(declared, i));
    }
}

static void write_form(Writer *w, size_t link, const Tree *tree, const Tree *declared) {
    if (tree) fill_form(w, append(w, link, sizeof(Form), _Alignof(Form)), tree, declared);
}

// Returns where the parameters start.
static size_t write_signature(Writer *w, const Signature *function, Tree *const *outlines) {
    int count = function->parameters.count;
    append(w, 0, sizeof(Description), 1);
    *AT(w, Description, 0) =
        (Description){.is_exported = function->is_exported, .parameter_count = count};
    write_string(w, offsetof(Description, name), function->name);
    write_string(w, offsetof(Description, signature), function->text);
    write_string(w, offsetof(Description, result_text), function->result_text);
    size_t first = append(w, offsetof(Description, parameters),
                          (size_t)count * sizeof(ParameterForm), _Alignof(ParameterForm));
    for (int i = 0; i < count; i++) {
        const Parameter *p = &function->parameters.items[i];
        size_t at = first + (size_t)i * sizeof(ParameterForm);
        AT(w, ParameterForm, at)->flags =
            (p->is_inout ? TD_PARAMETER_INOUT : 0U) | (p->has_default ? TD_PARAMETER_OPTIONAL : 0U);
        write_form(w, at + offsetof(ParameterForm, declared), p->declared, p->declared);
        write_form(w, at + offsetof(ParameterForm, given), outlines ? outlines[i] : NULL,
                   p->declared);
        write_string(w, at + offsetof(ParameterForm, place), span_place(w->c, p->at));
        write_string(w, at + offsetof(ParameterForm, excerpt), span_excerpt(w->c, p->at));
    }
    return first;
}

static const Description *finish(Writer *w) {
    AT(w, Description, 0)->bytes = (int32_t)w->bytes.length;
    return AT(w, Description, 0);
}

const Description *describe_signature(Compiler *c, const Signature *function,
                                      Tree *const *outlines) {
    Writer w = {.c = c};
    write_signature(&w, function, outlines);
    return finish(&w);
}

static void write_fixed_sizes(Writer *w, const Executable *e) {
    ValueList params = e->entry.function->body->params;
    int count = 0;
    for (int slot = 0; slot < params.count; slot++) count += e->fixed[slot] >= 0;
    AT(w, Description, 0)->fixed_count = count;
    size_t at = append(w, offsetof(Description, fixed), (size_t)count * sizeof(FixedSlot),
                       _Alignof(FixedSlot));
    for (int slot = 0; slot < params.count; slot++) {
        if (e->fixed[slot] < 0) continue;
        FixedSlot *fixed = AT(w, FixedSlot, at);
        fixed->value = e->fixed[slot];
        fixed->slot = slot;
        fixed->is_required = e->is_required[slot];
        const char *name = params.items[slot]->name;
        write_string(w, at + offsetof(FixedSlot, name), name ? name : "_");
        at += sizeof(FixedSlot);
    }
}

const Description *describe_executable(Compiler *c, const Executable *executable) {
    static const Signature test = {.name = "test", .text = "", .result_text = ""};
    static const Tree nothing = {.kind = TREE_NONE};
    const Signature *function = executable->function ? executable->function : &test;
    const Entry *entry = &executable->entry;
    Writer w = {.c = c};
    size_t parameters = write_signature(&w, function, executable->outlines);
    write_fixed_sizes(&w, executable);
    AT(&w, Description, 0)->gpu = executable->gpu;

    ValueList results = entry->function->body->yields;
    int *slots = NEW_ARRAY(c, int, results.count + 1);
    for (int i = 0; i < results.count; i++)
        slots[i + 1] = slots[i] + 1 + results.items[i]->type.rank;
    AT(&w, Description, 0)->argument_slots = entry->function->body->params.count;
    AT(&w, Description, 0)->result_slots = slots[results.count];
    w.result_slots = slots;
    w.body = executable->sized->body;
    write_form(&w, offsetof(Description, result), entry->result ? entry->result : &nothing, NULL);
    for (int i = 0; i < function->parameters.count; i++) {
        size_t at = parameters + (size_t)i * sizeof(ParameterForm);
        write_form(&w, at + offsetof(ParameterForm, last), entry->final_values[i], NULL);
    }
    return finish(&w);
}

// An outline is a datum without its sizes and contents: what the compiler must know beforehand.
#include "driver/outline.h"

#include "base/text.h"

#include <string.h>

static const TreeKind tree_kinds[] = {
    [DATUM_TENSOR] = TREE_TENSOR, [DATUM_STRING] = TREE_STRING, [DATUM_DEVICE] = TREE_DEVICE,
    [DATUM_DTYPE] = TREE_DTYPE,   [DATUM_NONE] = TREE_NONE,     [DATUM_TUPLE] = TREE_TUPLE,
    [DATUM_STRUCT] = TREE_STRUCT, [DATUM_LIST] = TREE_LIST,     [DATUM_GENERATOR] = TREE_GENERATOR,
};

DatumKind outline_datum_kind(const Tree *outline) {
    for (int kind = 0; kind < COUNT_OF(tree_kinds); kind++) {
        if (tree_kinds[kind] == outline->kind) return (DatumKind)kind;
    }
    return DATUM_NONE;
}

DeviceKind outline_device_kind(Device device) {
    return device.type == TD_DEVICE_CUDA ? DEVICE_CUDA : DEVICE_CPU;
}

static const char *copy_of(Compiler *c, const char *text) {
    return text ? string_copy(c, text, strlen(text)) : NULL;
}

const Tree *outline_declared_child(const Tree *declared, int position) {
    if (!declared) return NULL;
    return position < declared->children.count ? declared->children.items[position]
                                               : declared->element;
}

static Tree *from_datum(Compiler *c, const Datum *datum, const Tree *declared) {
    Tree *tree = NEW(c, Tree);
    tree->kind = tree_kinds[datum->kind];
    tree->field = copy_of(c, datum->field);
    if (datum->kind == DATUM_STRUCT) tree->type_text = copy_of(c, datum->text);
    tree->dtype = datum->kind == DATUM_TENSOR ? datum->tensor.dtype : datum->dtype;
    if (datum->is_number) {
        tree->is_number = !declared || declared->kind != TREE_TENSOR || declared->any_dtype;
        if (!tree->is_number) tree->dtype = declared->dtype;
    }
    tree->rank = datum->tensor.rank;
    tree->device = outline_device_kind(datum->device);
    for (int i = 0; i < datum->count; i++)
        VEC_PUSH(c, tree->children,
                 from_datum(c, datum->children[i], outline_declared_child(declared, i)));
    return tree;
}

static bool is_open_node(const Tree *declared) {
    if (declared->kind == TREE_TENSOR) return declared->any_dtype || declared->rank < 0;
    return declared->kind == TREE_ANY || declared->kind == TREE_DTYPE ||
           declared->kind == TREE_DEVICE || declared->open_length;
}

bool outline_is_open(const Tree *declared) {
    VEC_EACH (child, declared->children)
        if (outline_is_open(child)) return true;
    return is_open_node(declared);
}

static Tree *from_type(Compiler *c, const Parameter *parameter, const Tree *declared) {
    if (is_open_node(declared)) {
        const char *name = parameter->declared->field;
        Diagnostic *d =
            diag_new(c, parameter->at, "the type of `%s` depends on its argument", name);
        diag_hint(c, d, "give an example of one, as `%s=VALUE`", name);
        diag_raise(c, d);
    }
    Tree *tree = compiler_copy(c, declared, sizeof *tree);
    memset(&tree->children, 0, sizeof tree->children);
    VEC_EACH (child, declared->children)
        VEC_PUSH(c, tree->children, from_type(c, parameter, child));
    return tree;
}

Tree *outline_argument(Compiler *c, const Parameter *parameter, const Datum *argument) {
    if (!argument && parameter->has_default) return NULL;
    Tree *outline = argument ? from_datum(c, argument, parameter->declared)
                             : from_type(c, parameter, parameter->declared);
    outline->field = parameter->declared->field;
    return outline;
}

Tree **outline_arguments(Compiler *c, const Signature *function, Datum *const *arguments) {
    Tree **outlines = NEW_ARRAY(c, Tree *, function->parameters.count);
    VEC_EACH (parameter, function->parameters)
        outlines[parameter_at] =
            outline_argument(c, &parameter, arguments ? arguments[parameter_at] : NULL);
    return outlines;
}

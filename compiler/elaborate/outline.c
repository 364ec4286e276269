// Converts between types, values and the outlines that a host sees. An outline has everything but
// the sizes.
#include "elaborate/call.h"
#include "elaborate/type.h"
#include "elaborate/walk.h"
#include "runtime/device.h"

#include <ctype.h>

static Tree *new_outline(Elab *e, TreeKind kind, const StructType *layout) {
    Outline *outline = NEW(e->c, Outline);
    outline->tree = (Tree){.kind = kind, .rank = -1};
    outline->layout = layout;
    return &outline->tree;
}

static TreeKind tree_kind(ValKind kind) {
    static const TreeKind kinds[] = {
        [VAL_NONE] = TREE_NONE,   [VAL_TENSOR] = TREE_TENSOR, [VAL_STRING] = TREE_STRING,
        [VAL_DTYPE] = TREE_DTYPE, [VAL_DEVICE] = TREE_DEVICE, [VAL_TUPLE] = TREE_TUPLE,
        [VAL_LIST] = TREE_LIST,   [VAL_STRUCT] = TREE_STRUCT, [VAL_GENERATOR] = TREE_GENERATOR};
    return kind <= VAL_STRUCT ? kinds[kind] : TREE_ANY;
}

static Tree *tensor_outline(Elab *e, const TypeForm *form) {
    Tree *tree = new_outline(e, TREE_TENSOR, NULL);
    tree->any_dtype = !form->head;
    tree->any_device = true;
    if (form->head) tree->dtype = form->head->dtype;
    tree->rank = form->arguments.count;
    VEC_EACH (size, form->arguments) {
        if (size->kind != EXPR_AXES || tree->rank < 0) continue;
        const Val *axes = find_name(e, size->name.text);
        tree->rank = axes && is_sequence(axes) ? tree->rank + axes->items.count - 1 : -1;
    }
    return tree;
}

// A list's length where the type fixes it, else NULL.
static const Val *written_length(Elab *e, const Expr *length) {
    if (length->kind == EXPR_WILDCARD || length->kind == EXPR_AXES || first_unknown_name(e, length))
        return NULL;
    const Val *value = eval(e, length);
    return is_integer(value) && value->is_constant ? value : NULL;
}

static Tree *list_outline(Elab *e, ExprList arguments) {
    Tree *tree = new_outline(e, TREE_LIST, NULL);
    const Expr *item = arguments.count ? arguments.items[0] : NULL;
    const Val *length = arguments.count > 1 ? written_length(e, arguments.items[1]) : NULL;
    tree->element = outline_of_type(e, item);
    tree->open_length = !length;
    if (arguments.count > 1 && arguments.items[1]->kind == EXPR_NAME)
        tree->length_name = arguments.items[1]->name.text;
    if (length && constant_of(length).i < 0) fail(e, "a list's length cannot be negative");
    for (int64_t i = 0; length && i < constant_of(length).i; i++)
        VEC_PUSH(e->c, tree->children, outline_of_type(e, item));
    return tree;
}

static Tree *struct_outline(Elab *e, const StructType *layout, ExprList arguments) {
    Scope outer = e->scope, inner = struct_scope(e, layout);
    for (int i = 0; i < arguments.count; i++) {
        const Val *value = type_argument(e, arguments.items[i]);
        struct_parameter(inner, layout, i)->value =
            value ? value : written_length(e, arguments.items[i]);
    }
    Tree *tree = new_outline(e, TREE_STRUCT, layout);
    e->scope = inner;
    VEC_EACH (member, layout->item->members) {
        VEC_PUSH(e->c, tree->children, outline_of_type(e, member.type));
        VEC_LAST(tree->children)->field = member.name.text;
    }
    e->scope = outer;
    return tree;
}

static void mark_on(Tree *tree, DeviceKind kind, const Expr *written) {
    tree->device = kind;
    tree->any_device = false;
    tree->has_gpu = written->kind == EXPR_CUDA && written->integer <= TD_MAX_GPU_INDEX;
    if (tree->has_gpu) tree->gpu = (int)written->integer;
    if (tree->element) mark_on(tree->element, kind, written);
    VEC_EACH (child, tree->children) mark_on(child, kind, written);
}

static Tree *bound_outline(Elab *e, const Val *type) {
    if (type->example) return outline_of_value(e, type->example, &(ValueList){0});
    Scope scope = e->scope;
    e->scope = type->scope;
    Tree *tree = outline_of_type(e, type->expr);
    e->scope = scope;
    return tree;
}

static Tree *outline_of_form(Elab *e, const Expr *type) {
    TypeForm form = type_form(e, type);
    Tree *tree = NULL;
    switch (form.kind) {
    case TYPE_OPEN: return new_outline(e, TREE_ANY, NULL);
    case TYPE_BOUND: return bound_outline(e, form.head);
    case TYPE_PLAIN: return new_outline(e, tree_kind(form.plain), NULL);
    case TYPE_TENSOR: return tensor_outline(e, &form);
    case TYPE_STRUCT: return struct_outline(e, form.head->layout, form.arguments);
    case TYPE_LIST: return list_outline(e, form.arguments);
    case TYPE_TUPLE:
        tree = new_outline(e, TREE_TUPLE, NULL);
        VEC_EACH (item, form.arguments) VEC_PUSH(e->c, tree->children, outline_of_type(e, item));
        break;
    case TYPE_ON:
        tree = outline_of_type(e, type->base);
        if (type->device->kind == EXPR_CUDA || same_name(type->device->name.text, "cuda"))
            mark_on(tree, DEVICE_CUDA, type->device);
        else if (same_name(type->device->name.text, "cpu"))
            mark_on(tree, DEVICE_CPU, type->device);
        break;
    }
    return tree;
}

Tree *outline_of_type(Elab *e, const Expr *type) {
    if (!type) return new_outline(e, TREE_ANY, NULL);
    Span before = point_at(e, type->at);
    if (++e->type_depth > MAX_TREE_DEPTH)
        fail(e, "this type is nested more than %d deep\na struct cannot hold itself",
             MAX_TREE_DEPTH);
    enter(e);
    Tree *tree = outline_of_form(e, type);
    tree->type_text = span_text(e->c, type->at);
    leave(e);
    e->type_depth--;
    e->b->at = before;
    return tree;
}

Tree *outline_of_value(Elab *e, const Val *v, ValueList *results) {
    Tree *tree = new_outline(e, tree_kind(v->kind), v->kind == VAL_STRUCT ? v->layout : NULL);
    if (tree->kind == TREE_ANY)
        fail(e, "a %t exists only at compile time, so it cannot be given here", v);
    if (v->kind == VAL_STRUCT) tree->type_text = v->layout->name;
    if (v->kind == VAL_DTYPE) tree->dtype = v->dtype;
    if (has_contents(v)) {
        tree->dtype = dtype_of(v);
        tree->rank = rank_of(v);
        tree->position = results->count;
        VEC_PUSH(e->c, *results, v->ir);
    }
    if (v->device) tree->device = device_so_far(e, v->device).kind;
    for (int i = 0; i < v->items.count; i++) {
        VEC_PUSH(e->c, tree->children, outline_of_value(e, v->items.items[i], results));
        if (v->kind == VAL_STRUCT) VEC_LAST(tree->children)->field = item_name(e, v, i);
    }
    return tree;
}

bool outline_is_complete(const Tree *outline) {
    if (outline->kind == TREE_ANY || outline->kind == TREE_DTYPE || outline->open_length)
        return false;
    if (outline->kind == TREE_TENSOR) return !outline->any_dtype && outline->rank >= 0;
    VEC_EACH (child, outline->children)
        if (!outline_is_complete(child)) return false;
    return true;
}

// A struct that the host made, for a parameter that does not say which.
static const StructType *host_struct(Elab *e, const Tree *given) {
    StructType *layout = NEW(e->c, StructType);
    layout->name = given->type_text ? given->type_text : "struct";
    VEC_EACH (child, given->children)
        VEC_PUSH(e->c, layout->fields, child->field ? child->field : "");
    return layout;
}

const Val *value_of_outline(Elab *e, Tree *given, const Tree *declared, const char *path,
                            LeafMaker make, void *data) {
    if (given->kind == TREE_NONE) return &none_val;
    if (given->kind < TREE_TUPLE) return make(e, given, path, data);
    bool pairs_up = declared && declared->children.count == given->children.count;
    const StructType *layout = pairs_up ? ((const Outline *)declared)->layout : NULL;
    if (!layout && given->kind == TREE_STRUCT) layout = host_struct(e, given);
    ValList items = {0};
    enter(e);
    for (int i = 0; i < given->children.count; i++) {
        const Tree *part = pairs_up   ? declared->children.items[i]
                           : declared ? declared->element
                                      : NULL;
        const char *name = layout ? layout->fields.items[i] : words(e, "%d", i);
        const char *inner = words(e, "%s%s%s", path, *path ? "." : "", name);
        VEC_PUSH(e->c, items,
                 value_of_outline(e, given->children.items[i], part, inner, make, data));
    }
    leave(e);
    return val_tree(e,
                    layout                     ? VAL_STRUCT
                    : given->kind == TREE_LIST ? VAL_LIST
                                               : VAL_TUPLE,
                    layout, items);
}

static const char *signature_text(Elab *e, const Item *item) {
    Span at = {item->at.source, item->name.at.start, item->body->at.start};
    while (isspace((unsigned char)at.source->text[at.end - 1])) at.end--;
    return words(e, "fn %s", span_text(e->c, at));
}

const Signature *signature_of(Elab *e, const Val *function) {
    const Item *item = function->item;
    Signature *signature = map_get(&e->program->signatures, item);
    if (signature) return signature;
    signature = NEW(e->c, Signature);
    *signature =
        (Signature){.name = item->name.text, .at = item->name.at, .is_exported = item->is_exported};
    signature->text = signature_text(e, item);
    signature->result_text = item->result ? span_text(e->c, item->result->at) : "";
    signature->item = item;
    Scope scope = e->scope;
    e->scope = function->scope;
    // A parameter may serve as a size or an element type, whose value is not known yet.
    VEC_EACH (member, item->members) bind_name(e, member.name, NULL);
    VEC_EACH (member, item->members) {
        Parameter parameter = {outline_of_type(e, member.type), member.at, member.is_inout,
                               member.default_value != NULL};
        parameter.declared->field = member.name.text;
        VEC_PUSH(e->c, signature->parameters, parameter);
    }
    outline_of_type(e, item->result);
    e->scope = scope;
    map_put(e->c, &e->program->signatures, item, signature);
    return signature;
}

bool stands_alone(Elab *e, const Val *function) {
    VEC_EACH (member, function->item->members)
        if (!member.type) return false;
    const Signature *signature = signature_of(e, function);
    VEC_EACH (parameter, signature->parameters)
        if (!outline_is_complete(parameter.declared)) return false;
    return true;
}

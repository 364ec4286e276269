// Reads written types, and converts between types, values and the outlines that a host sees. An
// outline has everything but the sizes.
#include "elaborate/call.h"
#include "elaborate/type.h"
#include "elaborate/walk.h"
#include "runtime/device.h"

#include <ctype.h>

static bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }

static bool may_bind(Elab *e, const char *name) {
    const Binding *binding = find_binding(e, name);
    if (binding) return !binding->value;
    return !e->scope.is_struct && is_capital(name[0]) && !find_name(e, name);
}

bool is_unbound(Elab *e, const Expr *expr) {
    return (expr->kind == EXPR_NAME || expr->kind == EXPR_AXES) && may_bind(e, expr->name.text);
}

// The types whose names are not values, and so cannot be shadowed by a parameter.
static bool find_keyword_type(const char *name, TypeForm *form) {
    static const struct {
        const char *name;
        TypeKind kind;
        ValKind plain;
    } keywords[] = {{"str", TYPE_PLAIN, VAL_STRING},
                    {"device", TYPE_PLAIN, VAL_DEVICE},
                    {"dtype", TYPE_PLAIN, VAL_DTYPE},
                    {"list", TYPE_LIST, VAL_LIST}};
    for (int i = 0; i < COUNT_OF(keywords); i++) {
        if (!same_name(keywords[i].name, name)) continue;
        form->kind = keywords[i].kind;
        form->plain = keywords[i].plain;
        return true;
    }
    return false;
}

static void classify_head(Elab *e, const Expr *head, bool has_brackets, TypeForm *form) {
    bool is_name = head->kind == EXPR_NAME;
    if (is_name && find_keyword_type(head->name.text, form)) return;
    if (is_unbound(e, head)) {
        if (has_brackets && head->name.text[1] && !find_binding(e, head->name.text))
            fail_unknown_name(e, head->name, NULL);
        form->kind = has_brackets ? TYPE_TENSOR : TYPE_OPEN;
        return;
    }
    form->head = eval(e, head);
    if (is_generator_type(form->head)) {
        form->kind = TYPE_PLAIN;
        form->plain = VAL_GENERATOR;
        return;
    }
    ValKind kind = form->head->kind;
    if (kind != VAL_DTYPE && kind != VAL_STRUCT_TYPE && kind != VAL_TYPE)
        fail(e, "`%s` is not a type", span_text(e->c, head->at));
    form->kind = kind == VAL_DTYPE ? TYPE_TENSOR : kind == VAL_TYPE ? TYPE_BOUND : TYPE_STRUCT;
}

static void check_argument_count(Elab *e, const TypeForm *form) {
    int count = form->arguments.count;
    if (form->kind == TYPE_TENSOR) check_rank(e, count);
    if (form->kind == TYPE_LIST && count > 2)
        fail(e, "`list` takes the type of its items and at most a length");
    if (count && (form->kind == TYPE_PLAIN || form->kind == TYPE_BOUND))
        fail(e, "`%s` is not an element type, so it takes no sizes", form->name.text);
    int wanted = form->kind == TYPE_STRUCT ? form->head->layout->item->names.count : count;
    if (count && count != wanted)
        fail(e, "`%s` has %d parameter%s, but this gives it %d", form->name.text, wanted,
             plural(wanted), count);
}

TypeForm type_form(Elab *e, const Expr *type) {
    if (type->kind == EXPR_WILDCARD) return (TypeForm){.kind = TYPE_OPEN};
    if (type->kind == EXPR_NONE) return (TypeForm){.kind = TYPE_PLAIN, .plain = VAL_NONE};
    if (type->kind == EXPR_TUPLE) return (TypeForm){.kind = TYPE_TUPLE, .arguments = type->items};
    if (type->kind == EXPR_ON) return (TypeForm){.kind = TYPE_ON};
    Span before = point_at(e, type->at);
    const Expr *head = type->kind == EXPR_INDEX ? type->base : type;
    if (head->kind != EXPR_NAME && head->kind != EXPR_FIELD)
        fail(e, "`%s` is not a type", span_text(e->c, type->at));
    TypeForm form = {.name = head->name};
    if (head != type) form.arguments = type->items;
    classify_head(e, head, head != type, &form);
    check_argument_count(e, &form);
    e->b->at = before;
    return form;
}

Scope struct_scope(Elab *e, const StructType *layout) {
    Scope outer = e->scope;
    e->scope = (Scope){.module = layout->module, .is_struct = true};
    VEC_EACH (name, layout->item->names) bind_name(e, name, NULL);
    Scope inner = e->scope;
    e->scope = outer;
    return inner;
}

Binding *struct_parameter(Scope scope, const StructType *layout, int position) {
    Binding *binding = scope.bindings;
    for (int i = layout->item->names.count - 1; i > position; i--) binding = binding->outer;
    return binding;
}

static bool is_written_type(Elab *e, const Expr *expr) {
    const Expr *head = expr->kind == EXPR_INDEX ? expr->base : expr;
    if (head->kind == EXPR_FIELD) {
        const Val *owner =
            head->base->kind == EXPR_NAME ? find_name(e, head->base->name.text) : NULL;
        return owner && owner->kind == VAL_MODULE && eval(e, head)->kind == VAL_STRUCT_TYPE;
    }
    if (head->kind != EXPR_NAME)
        return expr->kind == EXPR_TUPLE || expr->kind == EXPR_ON || expr->kind == EXPR_NONE;
    if (find_keyword_type(head->name.text, &(TypeForm){0})) return true;
    const Val *value = find_name(e, head->name.text);
    if (value && (value->kind == VAL_STRUCT_TYPE || is_generator_type(value))) return true;
    return head != expr && (!value || value->kind == VAL_DTYPE);
}

const Val *type_argument(Elab *e, const Expr *argument) {
    if (is_written_type(e, argument)) {
        Val *type = val_new(e, VAL_TYPE);
        type->expr = argument;
        type->scope = e->scope;
        return type;
    }
    if (argument->kind != EXPR_NAME && argument->kind != EXPR_AXES) return NULL;
    const Val *value = find_name(e, argument->name.text);
    if (!value && !is_unbound(e, argument)) fail_unknown_name(e, argument->name, NULL);
    return value;
}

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

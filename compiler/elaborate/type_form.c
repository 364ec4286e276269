// Reads a written type: tells what its head is, and which of its names are new variables.
#include "elaborate/type.h"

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

// Walks down to a position, and collects what is declared on the way.
#include "syntax/scope.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    Compiler *c;
    uint32_t position;
    NameList names;
} Search;

static bool holds(const Search *s, Span at) {
    return at.start <= s->position && s->position < at.end;
}
static bool is_inside(const Search *s, const Expr *e) { return e && holds(s, e->at); }

void add_pattern_names(Compiler *c, const Expr *pattern, NameList *names) {
    if (pattern->kind == EXPR_NAME) VEC_PUSH(c, *names, pattern->name);
    if (pattern->kind != EXPR_TUPLE) return;
    VEC_EACH (item, pattern->items) add_pattern_names(c, item, names);
}

// In a type, a capitalised name that is new, and is not that of a struct, declares a variable.
static void add_type_variables(Search *s, const Expr *type, bool is_in_brackets) {
    if (!type) return;
    if (type->kind == EXPR_ON || type->kind == EXPR_INDEX) add_type_variables(s, type->base, false);
    if (type->kind == EXPR_ON) add_type_variables(s, type->device, true);
    for (int i = 0; (type->kind == EXPR_INDEX || type->kind == EXPR_TUPLE) && i < type->items.count;
         i++)
        add_type_variables(s, type->items.items[i], type->kind == EXPR_INDEX);
    if (type->kind != EXPR_NAME && type->kind != EXPR_AXES) return;
    if (!isupper((unsigned char)type->name.text[0]) || (!is_in_brackets && type->name.text[1]))
        return;
    VEC_EACH (name, s->names)
        if (!strcmp(name.text, type->name.text)) return;
    VEC_PUSH(s->c, s->names, type->name);
}

static void search(Search *s, const Expr *e);

static void search_block(Search *s, const Expr *block) {
    VEC_EACH (stmt, block->statements) {
        if (stmt->at.start > s->position) return;
        bool declares = stmt->kind == STMT_LET || (stmt->kind == STMT_FOR && holds(s, stmt->at));
        if (declares && (is_inside(s, stmt->target) || !is_inside(s, stmt->value)))
            add_pattern_names(s->c, stmt->target, &s->names);
        add_type_variables(s, stmt->type, false);
        const Expr *parts[] = {stmt->target, stmt->value, stmt->body};
        for (int i = 0; i < COUNT_OF(parts); i++) search(s, parts[i]);
    }
}

static void search_notation(Search *s, const Expr *e) {
    VEC_EACH (index, e->indices) {
        VEC_PUSH(s->c, s->names, index.name);
        search(s, index.extent);
    }
    search(s, e->body);
}

static void search(Search *s, const Expr *e) {
    if (!is_inside(s, e)) return;
    switch (e->kind) {
    case EXPR_BLOCK: search_block(s, e); return;
    case EXPR_TENSOR_FOR: search_notation(s, e); return;
    case EXPR_SLICE:
        search(s, e->start);
        search(s, e->stop);
        search(s, e->step);
        return;
    case EXPR_LAMBDA:
        VEC_EACH (pattern, e->items) add_pattern_names(s->c, pattern, &s->names);
        break;
    case EXPR_LIST_FOR:
        if (!is_inside(s, e->sequence)) add_pattern_names(s->c, e->pattern, &s->names);
        search(s, e->sequence);
        break;
    case EXPR_BINARY:
        search(s, e->left);
        search(s, e->right);
        break;
    case EXPR_IF:
        search(s, e->condition);
        search(s, e->otherwise);
        break;
    case EXPR_CALL:
        VEC_EACH (argument, e->arguments) search(s, argument.value);
        break;
    case EXPR_INDEX:
    case EXPR_TUPLE:
    case EXPR_LIST:
        VEC_EACH (item, e->items) search(s, item);
        break;
    case EXPR_UNARY:
    case EXPR_FIELD: break;
    default: return;
    }
    search(s, e->base);
    search(s, e->body);
}

NameList names_in_scope(Compiler *c, const SyntaxTree *tree, uint32_t position) {
    Search s = {.c = c, .position = position};
    // Those of the file go first, so that none is taken for a variable.
    VEC_EACH (item, tree->items)
        if (item->kind == ITEM_CONST || item->kind == ITEM_STRUCT) VEC_PUSH(c, s.names, item->name);
    int globals = s.names.count;
    VEC_EACH (item, tree->items) {
        if (!holds(&s, item->at) || item->kind == ITEM_FROM) continue;
        VEC_EACH (name, item->names) VEC_PUSH(c, s.names, name);
        for (int i = 0; item->kind == ITEM_FN && i < item->members.count; i++) {
            VEC_PUSH(c, s.names, item->members.items[i].name);
            add_type_variables(&s, item->members.items[i].type, false);
        }
        search(&s, item->body);
    }
    NameList locals = {0};
    for (int i = globals; i < s.names.count; i++) VEC_PUSH(c, locals, s.names.items[i]);
    return locals;
}

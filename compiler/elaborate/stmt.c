// Blocks, statements and patterns.
#include "elaborate/flow.h"
#include "elaborate/subscript.h"

void check_unpacks(Elab *e, const Expr *tuple, const Val *value) {
    if (is_tree(value) && value->items.count == tuple->items.count) return;
    point_at(e, tuple->at);
    fail(e, "cannot unpack %v into %d name%s", value, tuple->items.count,
         plural(tuple->items.count));
}

void bind_pattern(Elab *e, const Expr *pattern, const Val *value, bool is_var) {
    if (pattern->kind == EXPR_TUPLE) {
        check_unpacks(e, pattern, value);
        for (int i = 0; i < pattern->items.count; i++)
            bind_pattern(e, pattern->items.items[i], value->items.items[i], is_var);
    } else if (pattern->kind == EXPR_NAME && is_var) {
        bind_variable(e, pattern->name, value);
    } else if (pattern->kind == EXPR_NAME) {
        bind_name(e, pattern->name, value);
    }
}

const Val *with_fixed_sizes(Elab *e, const Val *v, bool in_structs_too) {
    if (v->loose_axes) {
        Val *fixed = val_copy(e, v);
        fixed->loose_axes = 0;
        return fixed;
    }
    if (!is_tree(v) || (v->kind == VAL_STRUCT && !in_structs_too)) return v;
    ValList items = {0};
    VEC_EACH (item, v->items) VEC_PUSH(e->c, items, with_fixed_sizes(e, item, in_structs_too));
    return val_tree(e, v->kind, v->layout, items);
}

static void run_let(Elab *e, const Stmt *s) {
    const Val *value = eval(e, s->value);
    point_at(e, s->value->at);
    if (s->is_var) value = with_fixed_sizes(e, value, false);
    if (s->type) {
        const char *name = span_text(e->c, s->target->at);
        value = fit_type(e, FIT_CAST, (Fitting){.type = s->type, .value = value, .name = name});
    }
    if (value->kind == VAL_FILE)
        fail(e, "`load` needs a type, which says what to read\nwrite `let x: f32[N] = load(path)`");
    bind_pattern(e, s->target, value, s->is_var);
}

static void run_statement(Elab *e, const Stmt *s) {
    Span before = point_at(e, s->at);
    switch (s->kind) {
    case STMT_LET: run_let(e, s); break;
    case STMT_ASSIGN: run_assignment(e, s); break;
    case STMT_FOR: run_for(e, s); break;
    case STMT_WHILE: run_while(e, s); break;
    case STMT_BREAK: jump(e, EXIT_BREAK, NULL);
    case STMT_CONTINUE: jump(e, EXIT_CONTINUE, NULL);
    case STMT_RETURN:
        if (!e->frame || (e->kernel.device && e->kernel.frame == e->frame))
            fail(e, "`return` cannot leave %s", e->frame ? "index notation" : "this place");
        return_value(e, s->value ? eval(e, s->value) : &none_val);
    case STMT_EXPR: eval_for_effect(e, s->value); break;
    }
    e->b->at = before;
}

const Val *eval_block(Elab *e, const Expr *block, bool is_used) {
    Scope scope = e->scope;
    int variables = e->variables.count;
    const Val *value = &none_val;
    for (int i = 0; i < block->statements.count; i++) {
        const Stmt *s = block->statements.items[i];
        if (is_used && s->kind == STMT_EXPR && i + 1 == block->statements.count)
            value = eval(e, s->value);
        else
            run_statement(e, s);
    }
    e->scope = scope;
    e->variables.count = variables;
    return value;
}

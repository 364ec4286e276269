// One format serves a compile error and a run-time check: where the first writes a size's name, the
// second writes `{}` and keeps the value for the check to print.
#include "elaborate/internal.h"
#include "runtime/print.h"

enum { LONGEST_QUOTE = 40, MOST_ITEMS_SHOWN = 8, MOST_CALLS_SHOWN = 3 };

static void add_text(Elab *e, Message *m, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        text_append(e->c, &m->text, &text[i], 1);
        if (m->is_for_run_time && (text[i] == '{' || text[i] == '}'))
            text_append(e->c, &m->text, &text[i], 1);
    }
}

static void add_string(Elab *e, Message *m, const char *text) {
    add_text(e, m, text, strlen(text));
}

static void add_placeholder(Elab *e, Message *m, Value *value) {
    text_append(e->c, &m->text, "{}", 2);
    VEC_PUSH(e->c, m->values, value);
}

// The IR numbers the values that have no name, as in `%7`, which would mean nothing to the user.
static const char *size_text(Elab *e, const Index *x) {
    const char *text = index_text(e->c, x);
    for (const char *mark = strchr(text, '%'); mark; mark = strchr(mark + 1, '%'))
        if (mark[1] != ' ') return "_";
    return text;
}

static void add_index(Elab *e, Message *m, const Index *x) {
    if (m->is_for_run_time && !index_is_const(x))
        add_placeholder(e, m, ir_index(e->b, x));
    else
        add_string(e, m, size_text(e, x));
}

const char *user_words(Elab *e, const Val *v) {
    if (!v->written || v->written->at.end - v->written->at.start > LONGEST_QUOTE) return NULL;
    const char *text = span_text(e->c, v->written->at);
    return strchr(text, '\n') ? NULL : text;
}

static void add_contents(Elab *e, Message *m, const Val *v) {
    bool is_float = dtype_is_float(dtype_of(v));
    if (v->kind == VAL_STRING && v->is_constant)
        add_string(e, m, v->text);
    else if (v->is_constant && !(is_float && m->is_for_run_time))
        add_string(e, m, td_number_text(dtype_of(v), constant_of(v)).text);
    else if (m->is_for_run_time)
        add_placeholder(e, m, v->ir);
    else if (is_scalar(v) && dtype_of(v) == DT_I64 && (v->is_weak || !user_words(e, v)))
        add_index(e, m, ir_to_index(e->b, v->ir));
    else
        add_string(e, m, user_words(e, v) ? user_words(e, v) : "a run-time value");
}

static const char *opaque_name(const Val *v) {
    switch (v->kind) {
    case VAL_NONE: return "none";
    case VAL_STRING: return "str";
    case VAL_DTYPE: return "dtype";
    case VAL_DEVICE: return "device";
    case VAL_GENERATOR: return "Generator";
    case VAL_RANGE:
    case VAL_ZIP: return "range";
    case VAL_STRUCT_TYPE:
    case VAL_TYPE: return "type";
    case VAL_MODULE: return "module";
    case VAL_FILE: return "a `load` without a type";
    default: return "function";
    }
}

static void add_type(Elab *e, Message *m, const Val *v) {
    if (v->kind == VAL_TENSOR) {
        add_string(e, m, dtype_name(stored_dtype(element_of(e, v))));
        for (int axis = 0; axis < rank_of(v); axis++)
            message_add(e, m, "%s%i", axis ? ", " : "[", size_of(v, axis));
        if (rank_of(v)) add_string(e, m, "]");
    } else if (v->kind == VAL_TUPLE) {
        for (int i = 0; i < v->items.count && i < MOST_ITEMS_SHOWN; i++)
            message_add(e, m, "%s%t", i ? ", " : "(", v->items.items[i]);
        add_string(e, m, v->items.count > MOST_ITEMS_SHOWN ? ", ...)" : ")");
    } else if (v->kind == VAL_LIST && v->items.count) {
        message_add(e, m, "list[%t, %d]", v->items.items[0], v->items.count);
    } else if (v->kind == VAL_LIST) {
        add_string(e, m, "an empty list");
    } else {
        add_string(e, m, v->kind == VAL_STRUCT ? v->layout->name : opaque_name(v));
    }
}

static void add_tree(Elab *e, Message *m, const Val *tree) {
    if (tree->kind == VAL_STRUCT) add_string(e, m, tree->layout->name);
    add_string(e, m, tree->kind == VAL_LIST ? "[" : "(");
    for (int i = 0; i < tree->items.count; i++) {
        const Val *item = tree->items.items[i];
        if (i) add_string(e, m, ", ");
        if (tree->kind == VAL_STRUCT) message_add(e, m, "%s=", item_name(e, tree, i));
        if (item->kind == VAL_STRING)
            message_add(e, m, "\"%n\"", item);
        else
            message_add_value(e, m, item);
    }
    if (tree->kind == VAL_TUPLE && tree->items.count == 1) add_string(e, m, ",");
    add_string(e, m, tree->kind == VAL_LIST ? "]" : ")");
}

static void add_device(Elab *e, Message *m, const Val *device) {
    Placement where = device_observe(e, device->device);
    if (where.kind == DEVICE_CUDA && m->is_for_run_time)
        message_add(e, m, "cuda:%i", ir_to_index(e->b, gpu_index(e, device)));
    else
        add_string(e, m, device_name_text(e, where));
}

void message_add_value(Elab *e, Message *m, const Val *v) {
    if (v->kind == VAL_TENSOR || v->kind == VAL_STRING)
        add_contents(e, m, v);
    else if (is_tree(v))
        add_tree(e, m, v);
    else if (v->kind == VAL_DTYPE)
        add_string(e, m, dtype_name(v->dtype));
    else if (v->kind == VAL_DEVICE)
        add_device(e, m, v);
    else if (v->kind == VAL_FILE)
        fail(e, "`load` needs a type\nwrite `let x: f32[N] = load(path)`");
    else
        message_add(e, m, v->kind == VAL_NONE ? "%t" : "<%t>", v);
}

static bool is_shape(const Val *v) {
    if (v->kind != VAL_LIST || v->items.count > MAX_RANK) return false;
    VEC_EACH (item, v->items)
        if (!is_integer(item)) return false;
    return true;
}

static void add_description(Elab *e, Message *m, const Val *v) {
    if (is_shape(v) || (v->kind == VAL_TENSOR && v->is_weak && v->is_constant))
        message_add_value(e, m, v);
    else if (user_words(e, v))
        message_add(e, m, "`%s` (%t)", user_words(e, v), v);
    else
        add_type(e, m, v);
}

void message_add_list(Elab *e, Message *m, const char *format, va_list values) {
    for (const char *mark = strchr(format, '%'); mark; mark = strchr(format, '%')) {
        add_text(e, m, format, (size_t)(mark - format));
        format = mark + 2;
        switch (mark[1]) {
        case 's': add_string(e, m, va_arg(values, const char *)); break;
        case 'd': text_printf(e->c, &m->text, "%d", va_arg(values, int)); break;
        case 'i': add_index(e, m, va_arg(values, const Index *)); break;
        case 't': add_type(e, m, va_arg(values, const Val *)); break;
        case 'v': add_description(e, m, va_arg(values, const Val *)); break;
        case 'n': message_add_value(e, m, va_arg(values, const Val *)); break;
        default: diag_internal(e->c, "a message has an unknown directive");
        }
    }
    add_string(e, m, format);
}

void message_add(Elab *e, Message *m, const char *format, ...) { MESSAGE_ADD_REST(e, m, format); }

const char *words(Elab *e, const char *format, ...) {
    Message m = {0};
    MESSAGE_ADD_REST(e, &m, format);
    return text_string(&m.text);
}

Diagnostic *error_new(Elab *e, const char *text) {
    const char *hint = strchr(text, '\n');
    int length = (int)(hint ? (size_t)(hint - text) : strlen(text));
    Diagnostic *d = diag_new(e->c, e->b->at, "%.*s", length, text);
    if (hint) diag_hint(e->c, d, "%s", hint + 1);
    return d;
}

static bool same_span(Span a, Span b) { return a.source == b.source && a.start == b.start; }

void error_raise(Elab *e, Diagnostic *d) {
    // The check reaches a faulty function by itself, and again through each of its callers.
    const char *place = e->b->at.source->text + e->b->at.start;
    if (e->is_checking && map_get(&e->program->reported, place)) compiler_unwind(e->c);
    map_put(e->c, &e->program->reported, place, d);
    // A function that stands alone is wrong whoever calls it.
    Span last = e->b->at;
    int shown = 0;
    for (const Frame *f = e->frame; f && !f->stands_alone; f = f->caller) {
        if (!f->item || is_library(f->parameters.module) || !f->caller) continue;
        if (same_span(f->called_at, last) || shown++ >= MOST_CALLS_SHOWN) continue;
        diag_note(e->c, d, f->called_at, "in this call of `%s`", f->item->name.text);
        last = f->called_at;
    }
    diag_raise(e->c, d);
}

void fail(Elab *e, const char *format, ...) {
    Message m = {0};
    MESSAGE_ADD_REST(e, &m, format);
    error_raise(e, error_new(e, text_string(&m.text)));
}

void message_check(Elab *e, const Message *m, Value *condition) {
    if (!m->is_for_run_time) error_raise(e, error_new(e, text_string(&m->text)));
    ir_check(e->b, condition, text_string(&m->text), m->values);
}

void require(Elab *e, Value *condition, const char *format, ...) {
    Scalar truth;
    bool is_known = value_constant(condition, &truth);
    if (is_known && truth.i) return;
    Message m = {.is_for_run_time = !is_known || e->b->block->parent};
    MESSAGE_ADD_REST(e, &m, format);
    message_check(e, &m, condition);
}

const char *suggestion(Elab *e, const char *name, const char *const *candidates, int count) {
    const char *nearest = string_nearest(name, candidates, count);
    return nearest ? string_format(e->c, "\ndid you mean `%s`?", nearest) : "";
}

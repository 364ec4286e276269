// Evaluates a sketch's sizes, and writes it out as a td program.
#include "sketch.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *const data_kind_names[3] = {"plain", "rough", "wild"};

uint64_t random_next(uint64_t *state) {
    uint64_t x = *state += 0x9e3779b97f4a7c15U;
    for (int round = 0; round < 2; round++) x = (x ^ x >> 32) * 0xd6e8feb86659fd93U;
    return x ^ x >> 32;
}

static int64_t read_sum(const Sketch *sketch, const char **at);

// factor = INTEGER | NAME | "(" sum ")"
static int64_t read_factor(const Sketch *sketch, const char **at) {
    if (isdigit(**at)) return strtoll(*at, (char **)at, 10);
    char first = *(*at)++;
    if (first != '(') return sketch->sizes[strchr(SIZE_NAMES, first) - SIZE_NAMES];
    int64_t value = read_sum(sketch, at);
    ++*at;
    return value;
}

// product = factor (("*" | "//") factor)*
static int64_t read_product(const Sketch *sketch, const char **at) {
    int64_t value = read_factor(sketch, at);
    while (**at == '*' || **at == '/') {
        bool divides = **at == '/';
        *at += 1 + divides;
        int64_t factor = read_factor(sketch, at);
        value = divides ? value / factor - (value % factor < 0) : value * factor;
    }
    return value;
}

// sum = product (("+" | "-") product)*
static int64_t read_sum(const Sketch *sketch, const char **at) {
    int64_t value = read_product(sketch, at);
    while (**at == '+' || **at == '-') {
        int sign = *(*at)++ == '+' ? 1 : -1;
        value += sign * read_product(sketch, at);
    }
    return value;
}

int64_t sketch_size(const Sketch *sketch, const char *size) { return read_sum(sketch, &size); }

static bool is_stored(const Node *node) { return node->is_returned && node->is_stored; }

static bool is_inout(const Sketch *sketch, int position) {
    for (int i = position; i < sketch->count; i++)
        if (is_stored(&sketch->nodes[i]) && sketch->nodes[i].target == position) return true;
    return false;
}

void sketch_find_needed(const Sketch *sketch, bool needed[MAX_NODES]) {
    for (int i = 0; i < sketch->count; i++) needed[i] = sketch->nodes[i].is_returned;
    for (int i = sketch->count - 1; i >= 0; i--) {
        if (is_stored(&sketch->nodes[i])) needed[sketch->nodes[i].target] = true;
        const char *text = sketch->nodes[i].expression;
        for (const char *at = text; needed[i] && at && *at; at++)
            if (*at == 'v' && isdigit(at[1]) && (at == text || !isalpha(at[-1])))
                needed[atoi(at + 1)] = true;
    }
}

typedef struct {
    Compiler *c;
    const Sketch *sketch;
    Text inputs, parameters, body, stores, results;
    bool is_declared[SIZE_COUNT];
    bool has_negative_size;
} Writer;

static void write_parameter(Writer *w, const char *name, const Node *node, bool inout) {
    const Shape *shape = &node->shape;
    const char *dtype = dtype_name(shape->dtype);
    text_printf(w->c, &w->inputs, "# input: %s %s %s", name, data_kind_names[node->data], dtype);
    text_printf(w->c, &w->parameters, "%s%s%s: %s", w->parameters.length ? ", " : "",
                inout ? "inout " : "", name, dtype);
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *size = shape->sizes[axis];
        int64_t value = sketch_size(w->sketch, size);
        w->has_negative_size |= value < 0;
        if (isupper(size[0]) && !size[1])
            w->is_declared[strchr(SIZE_NAMES, size[0]) - SIZE_NAMES] = true;
        text_printf(w->c, &w->inputs, " %" PRId64, value);
        text_printf(w->c, &w->parameters, "%s%s", axis ? ", " : "[", size);
    }
    text_printf(w->c, &w->inputs, "\n");
    if (shape->rank) text_printf(w->c, &w->parameters, "]");
}

// A size variable must stand alone in some parameter's type.
static void declare_missing_sizes(Writer *w) {
    for (int i = 0; i < SIZE_COUNT; i++) {
        const char *name = string_copy(w->c, &SIZE_NAMES[i], 1);
        bool is_used = strstr(text_string(&w->parameters), name) != NULL ||
                       strstr(text_string(&w->body), name) != NULL;
        if (w->is_declared[i] || !is_used) continue;
        Node node = {.shape = {DT_BOOL, 1, {name}}};
        write_parameter(w, string_format(w->c, "size%s", name), &node, false);
    }
}

const char *sketch_text(Compiler *c, const Sketch *sketch) {
    Writer w = {.c = c, .sketch = sketch};
    bool needed[MAX_NODES];
    sketch_find_needed(sketch, needed);
    if (sketch->target) text_printf(c, &w.inputs, "%s\n", sketch->target);
    for (int i = 0; i < sketch->count; i++) {
        const Node *node = &sketch->nodes[i];
        if (!needed[i]) continue;
        if (node->expression)
            text_printf(c, &w.body, "  let v%d = %s\n", i, node->expression);
        else
            write_parameter(&w, string_format(c, "v%d", i), node, is_inout(sketch, i));
        if (is_stored(node)) text_printf(c, &w.stores, "  v%d = v%d\n", node->target, i);
        if ((node->is_returned && !node->is_stored) || node->may_fail)
            text_printf(c, &w.results, "%sv%d", w.results.length ? ", " : "", i);
    }
    declare_missing_sizes(&w);
    if (w.has_negative_size || !(w.results.length + w.stores.length)) return NULL;
    text_printf(c, &w.body, "%s", text_string(&w.stores));
    if (w.results.length) text_printf(c, &w.body, "  (%s)\n", w.results.chars);
    return string_format(c, "%simport nn\n\nexport fn main(%s) {\n%s}\n", text_string(&w.inputs),
                         text_string(&w.parameters), text_string(&w.body));
}

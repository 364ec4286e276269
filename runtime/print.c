// Tensors as nested lists, and trees as td writes them.
#include "runtime/print.h"

#include <string.h>

enum { LINE_WIDTH = 100, SHOWN_IN_FULL = 1000, SHOWN_AT_EDGES = 3 };

typedef struct {
    FILE *out; // NULL to only measure.
    const Tensor *tensor;
    bool edges_only, row_a_line;
    int64_t width;     // Of all that has been written.
    int before, after; // The most characters of any number before its point, and from there on.
} Layout;

static void put(Layout *layout, const char *text) {
    layout->width += (int64_t)strlen(text);
    if (layout->out) fputs(text, layout->out);
}

static void put_separator(Layout *layout, int axis) {
    int axes_inside = layout->tensor->rank - 1 - axis;
    if (!layout->row_a_line || axes_inside == 0) {
        put(layout, ", ");
        return;
    }
    put(layout, axes_inside > 1 ? ",\n\n" : ",\n");
    for (int i = 0; i <= axis; i++) put(layout, " ");
}

// Rows that have a line each are aligned on their decimal points.
static void put_number(Layout *layout, const char *text) {
    int before = (int)strcspn(text, ".e"), after = (int)strlen(text) - before;
    if (before > layout->before) layout->before = before;
    if (after > layout->after) layout->after = after;
    if (layout->row_a_line) {
        fprintf(layout->out, "%*s%s%*s", layout->before - before, "", text, layout->after - after,
                "");
    } else {
        put(layout, text);
    }
}

// `position` numbers the part among those of its depth.
static void put_part(Layout *layout, int axis, int64_t position) {
    const Tensor *t = layout->tensor;
    if (axis == t->rank) {
        put_number(layout,
                   td_number_text(t->dtype, td_element_load(t->dtype, t->data, position)).text);
        return;
    }
    int64_t size = t->sizes[axis];
    put(layout, "[");
    for (int64_t i = 0; i < size; i++) {
        if (i) put_separator(layout, axis);
        if (layout->edges_only && i == SHOWN_AT_EDGES && size > 2 * SHOWN_AT_EDGES) {
            put(layout, "...");
            i = size - SHOWN_AT_EDGES - 1;
        } else {
            put_part(layout, axis + 1, position * size + i);
        }
    }
    put(layout, "]");
}

void td_print_tensor(FILE *out, const Tensor *t) {
    int64_t count = td_tensor_count(t);
    if (count == 0) {
        fputs("[]", out);
        return;
    }
    Layout layout = {.tensor = t, .edges_only = count > SHOWN_IN_FULL};
    if (t->rank > 1) put_part(&layout, 0, 0);
    layout.row_a_line = layout.width > LINE_WIDTH || (t->rank > 1 && layout.edges_only);
    layout.out = out;
    put_part(&layout, 0, 0);
}

void td_print_quoted(FILE *out, const char *text) {
    static const char special[] = "\"\\\n\r\t", escapes[] = "\"\\nrt";
    fputc('"', out);
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found) {
            fprintf(out, "\\%c", escapes[found - special]);
        } else if ((unsigned char)*text < ' ') {
            fprintf(out, "\\u%04x", *text);
        } else {
            fputc(*text, out);
        }
    }
    fputc('"', out);
}

static void print_children(FILE *out, const Datum *tree, const char *open, const char *close) {
    fputs(open, out);
    for (int i = 0; i < tree->count; i++) {
        const Datum *child = tree->children[i];
        if (i) fputs(", ", out);
        if (child->field) fprintf(out, "%s=", child->field);
        if (child->kind == DATUM_STRING) {
            td_print_quoted(out, child->text);
        } else {
            td_print_datum(out, child);
        }
    }
    fputs(close, out);
}

void td_print_datum(FILE *out, const Datum *datum) {
    switch (datum->kind) {
    case DATUM_TENSOR: td_print_tensor(out, &datum->tensor); break;
    case DATUM_STRING: fputs(datum->text, out); break;
    case DATUM_DEVICE:
        fputs(td_device_name(datum->device, (char[TD_DEVICE_NAME_SIZE]){0}), out);
        break;
    case DATUM_DTYPE: fputs(dtype_name(datum->dtype), out); break;
    case DATUM_GENERATOR: fputs("<Generator>", out); break;
    case DATUM_NONE: fputs("none", out); break;
    case DATUM_TUPLE: print_children(out, datum, "(", datum->count == 1 ? ",)" : ")"); break;
    case DATUM_LIST: print_children(out, datum, "[", "]"); break;
    case DATUM_STRUCT:
        fputs(datum->text ? datum->text : "", out);
        print_children(out, datum, "(", ")");
        break;
    }
}

// Numbers are spelled as Python spells them, and tensors as nested lists.
#include "runtime/print.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 100, SHOWN_IN_FULL = 1000, SHOWN_AT_EDGES = 3 };

// A positive number: `digits` times ten to the `exponent`.
typedef struct {
    long long digits;
    int exponent;
} Decimal;

// Neither this nor the next depends on the locale's decimal point.
static Decimal round_to_digits(double x, int count) {
    char text[48], *at = text;
    snprintf(text, sizeof text, "%.*e", count - 1, x);
    Decimal d = {0};
    for (; *at != 'e'; at++) {
        if (*at >= '0' && *at <= '9') d.digits = 10 * d.digits + (*at - '0');
    }
    d.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
    return d;
}

static bool reads_as(Decimal d, DType dtype, double x) {
    char text[48];
    snprintf(text, sizeof text, "%llde%d", d.digits, d.exponent);
    return td_element_convert((Scalar){.f = strtod(text, NULL)}, DT_F64, dtype).f == x;
}

// A normal float keeps any decimal of this many digits, so a shorter one shows as trailing zeros.
static int digits_kept(DType dtype, double x) {
    if (dtype == DT_F64 && x >= DBL_MIN) return DBL_DIG;
    return dtype == DT_F32 && x >= FLT_MIN ? FLT_DIG : 1;
}

static Decimal shortest_decimal(DType dtype, double x) {
    for (int count = digits_kept(dtype, x); count < 17; count++) {
        Decimal d = round_to_digits(x, count);
        if (reads_as(d, dtype, x)) return d;
        // Floats are farther apart above a power of two, so the next decimal up may still be it.
        d.digits++;
        if (reads_as(d, dtype, x)) return d;
    }
    return round_to_digits(x, 17);
}

static void write_float(char *out, DType dtype, double x) {
    if (signbit(x) && !isnan(x)) *out++ = '-';
    if (!isfinite(x) || x == 0) {
        stpcpy(out, x == 0 ? "0.0" : isnan(x) ? "nan" : "inf");
        return;
    }
    Decimal d = shortest_decimal(dtype, fabs(x));
    for (; d.digits % 10 == 0; d.digits /= 10) d.exponent++;
    char digits[20];
    int count = snprintf(digits, sizeof digits, "%lld", d.digits), point = count + d.exponent;
    static const char zeros[] = "0000000000000000";
    if (point < -3 || point > 16) {
        sprintf(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, point - 1);
    } else if (point <= 0) {
        sprintf(out, "0.%.*s%s", -point, zeros, digits);
    } else if (point >= count) {
        sprintf(out, "%s%.*s.0", digits, point - count, zeros);
    } else {
        sprintf(out, "%.*s.%s", point, digits, digits + point);
    }
}

NumberText td_number_text(DType dtype, Scalar value) {
    NumberText number;
    if (dtype == DT_BOOL) {
        stpcpy(number.text, value.i ? "true" : "false");
    } else if (dtype_is_float(dtype)) {
        write_float(number.text, dtype, td_element_convert(value, DT_F64, dtype).f);
    } else if (dtype == DT_U64) {
        sprintf(number.text, "%llu", (unsigned long long)value.i);
    } else {
        sprintf(number.text, "%lld", (long long)value.i);
    }
    return number;
}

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

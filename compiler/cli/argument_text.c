// An argument written out. The text is parsed as a td expression, of which only literals are taken:
// numbers, strings, names such as `inf` and `f16`, lists, tuples and `Name(field=...)`. Inside a
// tree, a quoted path stands for that file.
#include "cli/argument.h"

#include "base/source.h"
#include "runtime/file.h"
#include "syntax/parse.h"

#include <math.h>
#include <string.h>

static bool names_a_file(const char *text) {
    return td_file_format(text) != FILE_UNKNOWN || is_picture(text);
}

typedef struct {
    Compiler *c;
    const char *name, *text;
    const Expr *expr;
} Literal;

// `dtype` is bool, i64, u64 (only above what i64 holds) or f64.
typedef struct {
    DType dtype;
    Scalar value;
} Number;

static bool is_name(const Expr *e, const char *name) {
    return e->kind == EXPR_NAME && strcmp(e->name.text, name) == 0;
}

static bool negate(Number *n) {
    if (n->dtype == DT_F64) {
        n->value.f = -n->value.f;
    } else if (n->value.i == INT64_MIN) {
        n->dtype = n->dtype == DT_U64 ? DT_I64 : DT_U64;
    } else if (n->dtype == DT_U64) {
        *n = (Number){DT_F64, {.f = -(double)(uint64_t)n->value.i}};
    } else {
        n->value.i = -n->value.i;
    }
    return n->dtype != DT_BOOL;
}

static bool read_number(const Expr *e, Number *n) {
    if (e->kind == EXPR_UNARY) return e->op == OPERATOR_NEG && read_number(e->base, n) && negate(n);
    if (e->kind == EXPR_INT) {
        *n = (Number){e->integer > INT64_MAX ? DT_U64 : DT_I64, {.i = (int64_t)e->integer}};
    } else if (e->kind == EXPR_BOOL) {
        *n = (Number){DT_BOOL, {.i = e->truth}};
    } else if (e->kind == EXPR_FLOAT) {
        *n = (Number){DT_F64, {.f = e->real}};
    } else if (is_name(e, "inf") || is_name(e, "nan")) {
        *n = (Number){DT_F64, {.f = is_name(e, "inf") ? INFINITY : NAN}};
    } else {
        return false;
    }
    return true;
}

static bool fits(Number n, DType dtype) {
    Scalar converted = td_element_convert(n.value, n.dtype, dtype);
    if (dtype_is_float(dtype))
        return isfinite(converted.f) || (n.dtype == DT_F64 && !isfinite(n.value.f));
    if (dtype == DT_BOOL || n.dtype == DT_BOOL) return n.dtype == DT_BOOL;
    if (n.dtype == DT_F64 || converted.i != n.value.i) return false;
    return n.value.i >= 0 || (n.dtype == DT_U64) == (dtype == DT_U64);
}

// Shows at most the start of a long literal.
static bool refuse(const Literal *l, const Expr *e, const char *why, const char *type) {
    const char *text = e ? e->at.source->text + e->at.start : l->text;
    int length = e ? (int)(e->at.end - e->at.start) : (int)strlen(text), shown = 60;
    return td_fail("in the value of `%s`, `%.*s%s` %s%s", l->name, length > shown ? shown : length,
                   text, length > shown ? "..." : "", why, type ? type : "");
}

static Datum *mismatch(const Literal *l, const Expr *e, const Form *declared) {
    refuse(l, e, td_follow(&declared->text) ? "is not a literal of type " : "is not a literal",
           td_follow(&declared->text));
    return NULL;
}

// Whether `e` is numbers in nested lists. Raises `*dtype` to the default type that holds them all.
static bool is_numeric(const Expr *e, DType *dtype) {
    if (e->kind == EXPR_LIST) {
        VEC_EACH (item, e->items) {
            if (!is_numeric(item, dtype)) return false;
        }
        if (!e->items.count) *dtype = DT_F32;
        return true;
    }
    Number n;
    if (!read_number(e, &n)) return false;
    if (n.dtype != DT_BOOL && *dtype != DT_F32) *dtype = n.dtype == DT_F64 ? DT_F32 : DT_I64;
    return true;
}

// Checks the part of a literal at depth `axis`, and stores it if the tensor has memory yet.
static bool fill(const Literal *l, const Expr *e, const Tensor *t, int axis, int64_t *position) {
    if ((e->kind == EXPR_LIST) != (axis < t->rank) ||
        (axis < t->rank && e->items.count != t->sizes[axis]))
        return refuse(l, e, "is not shaped like the items before it", NULL);
    if (axis < t->rank) {
        VEC_EACH (item, e->items) {
            if (!fill(l, item, t, axis + 1, position)) return false;
        }
        return true;
    }
    Number n;
    if (!read_number(e, &n) || !fits(n, t->dtype))
        return refuse(l, e, "does not fit in ", dtype_name(t->dtype));
    if (t->data)
        td_element_store(t->dtype, t->data, (*position)++,
                         td_element_convert(n.value, n.dtype, t->dtype));
    return true;
}

static Datum *read_tensor(const Literal *l, const Expr *e, const Form *declared) {
    Tensor type = {.dtype = DT_BOOL};
    if (!is_numeric(e, &type.dtype)) return mismatch(l, e, declared);
    bool is_typed = declared->kind == TD_KIND_TENSOR;
    if (is_typed && declared->dtype != TD_ANY_DTYPE) type.dtype = declared->dtype;
    for (const Expr *first = e; first && first->kind == EXPR_LIST; type.rank++) {
        if (type.rank == MAX_RANK) return mismatch(l, e, declared);
        type.sizes[type.rank] = first->items.count;
        first = first->items.count ? first->items.items[0] : NULL;
    }
    if (is_typed && declared->rank >= 0 && declared->rank != type.rank)
        return mismatch(l, e, declared);
    if (!fill(l, e, &type, 0, NULL)) return NULL;
    Datum *datum = td_datum_tensor(type.dtype, type.rank, type.sizes, NULL);
    if (datum) fill(l, e, &datum->tensor, 0, &(int64_t){0});
    return datum;
}

static Datum *read_device(const char *name) {
    Device device;
    const char *fault = td_device_parse(name, &device);
    if (fault) td_fail("`%s` is not a device: %s", name, fault);
    Datum *datum = fault ? NULL : td_datum_new(DATUM_DEVICE, NULL);
    if (datum) datum->device = device;
    return datum;
}

static int dtype_named(const Expr *e) {
    for (int t = 0; t < ELEMENT_DTYPE_COUNT; t++) {
        if (is_name(e, dtype_name((DType)t))) return t;
    }
    return -1;
}

static Datum *read_dtype(const Literal *l, const Expr *e, const Form *declared) {
    if (dtype_named(e) < 0) return mismatch(l, e, declared);
    Datum *datum = td_datum_new(DATUM_DTYPE, NULL);
    if (datum) datum->dtype = (DType)dtype_named(e);
    return datum;
}

// The expression for a child of a tuple, list or `Name(...)`; NULL if a field is not given.
static const Expr *child_of(const Expr *e, int position, const char *field) {
    if (e->kind != EXPR_CALL) return e->items.items[position];
    if (!e->arguments.items[position].name.text) return e->arguments.items[position].value;
    VEC_EACH (argument, e->arguments) {
        if (argument.name.text && strcmp(argument.name.text, field) == 0) return argument.value;
    }
    return NULL;
}

static Datum *read_value(const Literal *l, const Expr *e, const Form *declared);

static Datum *read_tree(const Literal *l, const Expr *e, const Form *declared, DatumKind kind) {
    bool is_call = e->kind == EXPR_CALL && kind == DATUM_STRUCT;
    if (!is_call && e->kind != (kind == DATUM_LIST ? EXPR_LIST : EXPR_TUPLE))
        return mismatch(l, e, declared);
    int count = is_call ? e->arguments.count : e->items.count;
    if (declared->kind != TD_KIND_ANY && declared->count >= 0 && count != declared->count)
        return mismatch(l, e, declared);
    Datum *tree = td_datum_new(kind, kind == DATUM_STRUCT ? td_follow(&declared->text) : NULL);
    for (int i = 0; tree && i < count; i++) {
        const Form *child = declared_child(declared, i);
        const char *field = kind == DATUM_STRUCT ? td_follow(&child->field) : NULL;
        const Expr *item = child_of(e, i, field);
        if (!item) refuse(l, e, "lacks the field ", field);
        if (item && td_datum_add(tree, field, read_value(l, item, child))) continue;
        td_datum_free(tree);
        tree = NULL;
    }
    return tree;
}

// What a literal is when no type says; TD_KIND_ANY if it is not a literal at all.
static td_kind natural_kind(const Expr *e) {
    if (is_numeric(e, &(DType){DT_BOOL})) return TD_KIND_TENSOR;
    if (e->kind == EXPR_STRING) return TD_KIND_STRING;
    if (e->kind == EXPR_NONE) return TD_KIND_NONE;
    if (e->kind == EXPR_TUPLE) return TD_KIND_TUPLE;
    if (e->kind == EXPR_LIST) return TD_KIND_LIST;
    return dtype_named(e) >= 0 ? TD_KIND_DTYPE : TD_KIND_ANY;
}

static Datum *read_value(const Literal *l, const Expr *e, const Form *declared) {
    bool is_string = e->kind == EXPR_STRING;
    if (is_string && declared->kind != TD_KIND_STRING && names_a_file(e->string))
        return argument_from_file(l->name, declared, e->string);
    switch (declared->kind == TD_KIND_ANY ? natural_kind(e) : (td_kind)declared->kind) {
    case TD_KIND_TENSOR: return read_tensor(l, e, declared);
    case TD_KIND_DTYPE: return read_dtype(l, e, declared);
    case TD_KIND_TUPLE: return read_tree(l, e, declared, DATUM_TUPLE);
    case TD_KIND_STRUCT: return read_tree(l, e, declared, DATUM_STRUCT);
    case TD_KIND_LIST: return read_tree(l, e, declared, DATUM_LIST);
    case TD_KIND_STRING:
        return is_string ? td_datum_new(DATUM_STRING, e->string) : mismatch(l, e, declared);
    case TD_KIND_DEVICE: return is_string ? read_device(e->string) : mismatch(l, e, declared);
    case TD_KIND_NONE:
        return e->kind == EXPR_NONE ? td_datum_new(DATUM_NONE, NULL) : mismatch(l, e, declared);
    case TD_KIND_GENERATOR:
    case TD_KIND_ANY: break;
    }
    return mismatch(l, e, declared);
}

static void parse(void *data) {
    Literal *l = data;
    l->expr = parse_expression(l->c, source_from_text(l->c, l->name, l->text, strlen(l->text)));
}

static Datum *read_literal(Literal *l, const Form *declared) {
    bool is_expression = compiler_try(l->c, parse, l);
    bool is_literal = is_expression && natural_kind(l->expr) != TD_KIND_ANY;
    if (!is_literal && declared->kind == TD_KIND_ANY) return td_datum_new(DATUM_STRING, l->text);
    Datum *datum = is_expression ? read_value(l, l->expr, declared) : mismatch(l, NULL, declared);
    if (!datum && !is_literal)
        td_fail("%s\na value is a literal, such as 0.5 or [1,2,3], or a " FILE_EXTENSIONS " file",
                td_last_error());
    return datum;
}

Datum *argument_from_text(const char *name, const Form *declared, const char *text) {
    if (declared->kind == TD_KIND_STRING) return td_datum_new(DATUM_STRING, text);
    if (declared->kind == TD_KIND_DEVICE) return read_device(text);
    if (names_a_file(text)) return argument_from_file(name, declared, text);
    // A compiler of its own, since a syntax error here is not the program's.
    Literal l = {.c = compiler_new(), .name = name, .text = text};
    if (!l.c) td_fail_out_of_memory();
    Datum *datum = l.c ? read_literal(&l, declared) : NULL;
    compiler_free(l.c);
    return datum;
}

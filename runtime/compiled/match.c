// Whether arguments are what some code was compiled for. This runs at every call, and says nothing:
// td_conform explains a mismatch.
#include "runtime/compiled.h"

#include <string.h>

typedef struct {
    const FixedSlot *next, *end; // Slots are met in order.
    int parameter;
    Match match;
} Matcher;

static inline void match_sizes(Matcher *m, const Form *form, const Tensor *t) {
    for (; m->next < m->end && m->next->slot <= form->slot + t->rank; m->next++) {
        // The slot after the sizes is the value itself, which is fixed only in a scalar.
        int axis = m->next->slot - form->slot;
        int64_t size = axis < t->rank ? t->sizes[axis] : td_element_load(t->dtype, t->data, 0).i;
        if (size == m->next->value || m->match.kind == MATCH_REFUSED) continue;
        MatchKind kind = m->next->is_required ? MATCH_REFUSED : MATCH_OUTLINES;
        m->match = (Match){kind, m->next, size, m->parameter, false};
    }
}

static inline bool match_tensor(Matcher *m, const Form *form, const Datum *datum) {
    const Tensor *t = &datum->tensor;
    if (t->rank != form->rank) return false;
    if (datum->device.type != form->device.type) return !(m->match.is_misplaced = true);
    bool has_type = datum->is_number && form->is_declared
                        ? td_number_fits(datum, (DType)form->dtype)
                        : (int)t->dtype == form->dtype && datum->is_number == form->is_number;
    if (has_type) match_sizes(m, form, t);
    return has_type;
}

static bool same_name(const Link *link, const char *name) {
    const char *known = td_follow(link);
    return known && name ? strcmp(known, name) == 0 : known == name;
}

static bool match_other(Matcher *m, const Form *form, const Datum *datum);

static inline bool match_value(Matcher *m, const Form *form, const Datum *datum) {
    if (datum->kind != DATUM_TENSOR) return match_other(m, form, datum);
    return form->kind == TD_KIND_TENSOR && match_tensor(m, form, datum);
}

static bool match_other(Matcher *m, const Form *form, const Datum *datum) {
    if ((int)datum->kind != form->kind) {
        bool stands_in = form->is_declared && td_kind_is_tree(form->kind) &&
                         (datum->kind == DATUM_TUPLE ||
                          (datum->kind == DATUM_LIST && form->kind == TD_KIND_TUPLE));
        if (!stands_in) return false;
    }
    if (datum->kind == DATUM_DTYPE) return (int)datum->dtype == form->dtype;
    if (datum->kind == DATUM_DEVICE) return datum->device.type == form->device.type;
    bool is_struct = datum->kind == DATUM_STRUCT;
    if (datum->count != form->count) return false;
    if (is_struct && !form->is_declared && !same_name(&form->text, datum->text)) return false;
    const Form *children = td_form_children(form);
    for (int i = 0; i < datum->count; i++) {
        if (is_struct && !same_name(&children[i].field, datum->children[i]->field)) return false;
        if (!match_value(m, &children[i], datum->children[i])) return false;
    }
    return true;
}

Match td_match(const Description *description, Arguments arguments) {
    if (arguments.count > description->parameter_count) return (Match){MATCH_NONE};
    const FixedSlot *fixed = td_follow(&description->fixed);
    Matcher m = {fixed, fixed ? fixed + description->fixed_count : NULL, 0, {.kind = MATCH_EXACT}};
    for (; m.parameter < description->parameter_count; m.parameter++) {
        const Form *given = td_follow(&td_parameter(description, m.parameter)->given);
        const Datum *datum = td_argument(arguments, m.parameter);
        if (given ? !datum || !match_value(&m, given, datum) : datum != NULL)
            return (Match){MATCH_NONE, .parameter = m.parameter,
                           .is_misplaced = m.match.is_misplaced};
    }
    return m.match;
}

bool td_number_fits(const Datum *number, DType dtype) {
    DType from = number->tensor.dtype;
    if (from == DT_BOOL || dtype_is_float(dtype)) return true;
    if (from == DT_F64 || dtype == DT_BOOL) return false;
    Scalar value = td_element_load(from, number->tensor.data, 0);
    return td_element_convert(value, from, dtype).i == value.i && (value.i >= 0 || dtype != DT_U64);
}

#include "transform/sums/keys.h"

#include "transform/sums/choices.h"

typedef struct {
    Algebra *algebra;
    const Site *site;
    Axes candidates;
    Keys found;
    int conditions; // How many have been looked at. Shared ones can be countless.
} Search;

const Value *value_without_casts(const Value *x) {
    while (value_def(x, IR_CAST)) x = x->def->operands.items[0];
    return x;
}

// A narrower type must hold every value of the axis.
static bool find_key(Search *q, const Instr *test, int side) {
    Algebra *a = q->algebra;
    const Site *s = q->site;
    Value *group = test->operands.items[side];
    DType t = group->type.dtype;
    if (t != DT_I64 && value_def(group, IR_CAST)) group = group->def->operands.items[0];
    if (group->type.dtype != DT_I64 || !dtype_is_integer(t) || t == DT_U64) return false;
    Key key = {.test = test->results.items[0], .value = test->operands.items[!side]};
    Axes choosers = site_axes_of(a->c, s, key.value);
    for (; key.position < s->count; key.position++) {
        const Instr *nest = s->nests[key.position];
        const Index *offset = index_sub(a, ir_as_index(a, group), index_var(a, nest_axis(nest)));
        Axes key_axes = q->found.axes | 1U << key.position;
        if (!index_is_const(offset) || offset->constant < 0 || offset->constant > INT32_MAX ||
            key_axes == q->found.axes || key_axes & (choosers | q->found.choosers) ||
            !(q->candidates >> key.position & 1))
            continue;
        key.offset = offset->constant;
        if (t != DT_I64)
            VEC_PUSH(a->c, q->found.needs,
                     index_sub(a,
                               index_const(a, combine_identity(COMBINE_MIN, t).i + 1 - key.offset),
                               nest_extent(nest)));
        q->found.items[q->found.count++] = key;
        q->found.axes = key_axes;
        q->found.choosers |= choosers;
        return true;
    }
    return false;
}

// Among the tests that are always made, and that must all hold.
static void find_keys(Search *q, const Value *condition) {
    enum { MOST_CONDITIONS = 32 };
    if (q->found.count == MOST_KEYS || ++q->conditions > MOST_CONDITIONS ||
        !instr_contains(q->site->nests[0], condition->block))
        return;
    Choice choice;
    if (value_op(condition, OP_AND)) {
        VEC_EACH (part, condition->def->operands) find_keys(q, part);
    } else if (choice_find(condition, COMBINE_SUM, &choice)) {
        find_keys(q, choice.condition);
        if (choice_is_safe(&choice)) find_keys(q, choice.chosen);
    } else if (value_op(condition, OP_EQ) && !find_key(q, condition->def, 0)) {
        find_key(q, condition->def, 1);
    }
}

static void find_keys_of_factor(Search *q, const Value *factor) {
    if (value_without_casts(factor)->type.dtype == DT_BOOL)
        find_keys(q, value_without_casts(factor));
}

static void find_keys_of_term(Search *q) {
    const Value *term = site_term(q->site);
    Choice choice;
    if (choice_find(term, q->site->how, &choice)) find_keys(q, choice.condition);
    if (q->site->how != COMBINE_SUM || q->found.count) return;
    find_keys_of_factor(q, term);
    for (int side = 0; value_op(term, OP_MUL) && side < 2 && !q->found.count; side++) {
        find_keys_of_factor(q, term->def->operands.items[side]);
        if (q->found.count && dtype_is_float(term->type.dtype))
            q->found.multiplied = term->def->operands.items[!side];
    }
}

Keys keys_find(Algebra *a, const Site *s, Axes candidates) {
    Search search = {.algebra = a, .site = s, .candidates = candidates};
    find_keys_of_term(&search);
    VEC_EACH (need, search.found.needs)
        if (index_is_const(need) && need->constant < 0) return (Keys){0};
    return search.found;
}

const Index *key_enter(Rewriter *r, const Site *s, const Key *key) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *nest = s->nests[key->position];
    const Index *steps = rewrite_index(r, nest_extent(nest));
    Value *place = ir_cast(b, rewrite_slice(r, s->nests[0], key->value), DT_U64);
    place = ir_binary(b, OP_SUB, place, ir_int(b, DT_U64, key->offset));
    place = ir_binary(b, OP_MIN, place, ir_cast(b, ir_index(b, steps), DT_U64));
    const Index *at = ir_as_index(a, ir_cast(b, place, DT_I64));
    rewrite_bind_axis(r, nest, index_min(a, at, index_offset(a, steps, -1)));
    rewrite_bind(r, key->test, ir_bool(b, true));
    return at;
}

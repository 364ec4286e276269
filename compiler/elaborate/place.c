// Assignment. A place is a variable and a path into it; writing there rebuilds the value along the
// path, and the variable then holds the new one. Nothing is changed in place at this level.
#include "elaborate/subscript.h"
#include "elaborate/walk.h"

// A value of the same kind as the part of a variable that `expr` names, or NULL if it names none.
// No subscript is computed, so one item of a tree may have to stand for another.
static const Val *named_part(Elab *e, const Expr *expr) {
    if (expr->kind == EXPR_NAME) {
        const Binding *binding = find_binding(e, expr->name.text);
        return binding && binding->slot >= 0 ? binding->value : NULL;
    }
    const Val *whole =
        expr->kind == EXPR_FIELD || expr->kind == EXPR_INDEX ? named_part(e, expr->base) : NULL;
    if (!whole) return NULL;
    if (expr->kind == EXPR_FIELD) {
        int position =
            whole->kind == VAL_STRUCT ? field_position(whole->layout, expr->name.text) : -1;
        return position < 0 ? NULL : whole->items.items[position];
    }
    if (whole->kind == VAL_TENSOR) return whole;
    const Expr *item = expr->items.items[0];
    if (!is_tree(whole) || !whole->items.count || expr->items.count > 1 || !is_value_item(item))
        return NULL;
    if (item->kind == EXPR_INT && item->integer < (uint64_t)whole->items.count)
        return whole->items.items[item->integer];
    // A run-time subscript reads a list of numbers as a new tensor.
    return whole->kind == VAL_LIST && !is_numeric(whole) ? whole->items.items[0] : NULL;
}

bool is_place(Elab *e, const Expr *expr) { return named_part(e, expr) != NULL; }

static _Noreturn void fail_not_assignable(Elab *e, const Binding *binding, const char *name) {
    const char *why = "it is not a `var`\ndeclare it with `var`";
    if (!binding) why = "it is not a variable";
    if (binding && binding->is_captured) why = "a lambda captures it by value";
    if (binding && binding->is_parameter)
        why = words(e,
                    "it is a parameter\nmark it `inout` to change the caller's value, or copy it "
                    "with `var %s = %s`",
                    name, name);
    Diagnostic *d = error_new(e, words(e, "cannot assign to `%s`: %s", name, why));
    if (binding) diag_note(e->c, d, binding->at, "`%s` is declared here", name);
    error_raise(e, d);
}

static const Binding *assignable(Elab *e, Name name) {
    const Binding *binding = find_binding(e, name.text);
    if (!binding && !find_name(e, name.text))
        fail_unknown_name(e, name,
                          words(e,
                                "\ndeclare it with `let %s = ...`, or with `var` if it will change",
                                name.text));
    if (!binding || binding->slot < 0) fail_not_assignable(e, binding, name.text);
    return binding;
}

static const Val *follow(Elab *e, const Val *value, PlaceStep step) {
    return step.selection ? read_selection(e, step.selection, value)
                          : value->items.items[step.item];
}

const Val *read_place(Elab *e, const Place *place) {
    const Val *value = e->variables.items[place->variable->slot];
    VEC_EACH (step, place->steps) value = follow(e, value, step);
    return labelled(e, value, place->expr);
}

// `subscript` is the value of the place's only subscript, if the caller has computed it.
static Place extend_place(Elab *e, Place place, const Expr *expr, const Val *subscript) {
    const Val *whole = read_place(e, &place);
    PlaceStep step = {.at = expr->at};
    if (expr->kind == EXPR_FIELD) {
        get_field(e, whole, expr->name);
        if (whole->kind != VAL_STRUCT)
            fail(e, "cannot assign to `%s` of %v", expr->name.text, whole);
        step.item = field_position(whole->layout, expr->name.text);
    } else if (whole->kind == VAL_TENSOR) {
        step.selection = select_part(e, whole, expr->items, subscript ? &subscript : NULL);
    } else {
        const Expr *item = expr->items.items[0];
        if (!is_tree(whole) || expr->items.count > 1 || !is_value_item(item))
            fail(e, "cannot assign to this part of %v%s", whole,
                 is_numeric(whole) ? "\n`tensor(list)` makes a tensor" : "");
        step.item = item_position(e, whole, item, subscript ? subscript : eval_position(e, item));
    }
    place.expr = expr;
    VEC_PUSH(e->c, place.steps, step);
    return place;
}

Place resolve_place(Elab *e, const Expr *expr) {
    if (expr->kind == EXPR_NAME)
        return (Place){.expr = expr, .variable = assignable(e, expr->name)};
    return extend_place(e, resolve_place(e, expr->base), expr, NULL);
}

static const Val *as_elements_of(Elab *e, const Val *tensor, const Val *value, const Expr *place) {
    if (!is_numeric(value)) as_tensor(e, value);
    if (!widens_to(element_of(e, value), dtype_of(tensor)))
        fail(e, "`%s` holds %s, and %v would be narrowed\nconvert it with `%s(...)`",
             span_text(e->c, place->at), dtype_name(dtype_of(tensor)), value,
             dtype_name(dtype_of(tensor)));
    return convert(e, value, dtype_of(tensor));
}

// `whole` with `value` at the steps from `depth` on. `declared` is the value that fixed its type.
static const Val *with_part(Elab *e, const Place *place, int depth, const Val *whole,
                            const Val *declared, const Val *value, bool add) {
    if (depth == place->steps.count)
        return fit_variable(e, declared, value, span_text(e->c, place->expr->at));
    PlaceStep step = place->steps.items[depth];
    if (!step.selection) {
        const Val *part = with_part(e, place, depth + 1, whole->items.items[step.item],
                                    declared->items.items[step.item], value, add);
        return tree_with_item(e, whole, step.item, part);
    }
    bool is_last = depth + 1 == place->steps.count;
    const Val *part =
        is_last ? as_elements_of(e, whole, value, place->expr)
                : with_part(e, place, depth + 1, follow(e, whole, step), NULL, value, add);
    return write_selection(e, step.selection, whole, part, add && is_last);
}

static void store(Elab *e, const Place *place, const Val *value, bool add) {
    const Binding *variable = place->variable;
    if (e->kernel.device && variable->slot < e->kernel.outer_variables)
        fail(e,
             "index notation cannot assign to `%s`, which is declared outside it\nits elements "
             "are computed in any order; use a `for` loop",
             variable->name);
    const Val *whole = e->variables.items[variable->slot];
    set_variable(e, variable->slot, with_part(e, place, 0, whole, variable->value, value, add));
}

void write_place(Elab *e, const Place *place, const Val *value) { store(e, place, value, false); }

void check_places_apart(Elab *e, const Place *written, const Place *other) {
    if (written->variable != other->variable) return;
    Value *apart = ir_bool(e->b, false);
    for (int i = 0; i < written->steps.count && i < other->steps.count; i++) {
        PlaceStep a = written->steps.items[i], b = other->steps.items[i];
        if (!a.selection && a.item != b.item) return;
        if (!a.selection) continue;
        apart = ir_binary(e->b, OP_OR, apart, selections_are_apart(e, a.selection, b.selection));
        // Later subscripts are comparable only if these select alike.
        if (!same_name(span_text(e->c, a.at), span_text(e->c, b.at))) break;
    }
    require(e, apart,
            "the `inout` argument `%s` overlaps the argument `%s`\ncopy one with `let` first",
            span_text(e->c, written->expr->at), span_text(e->c, other->expr->at));
}

// `x[mask] = number` needs no list of positions: it is a choice for each element.
static void assign_subscripted(Elab *e, const Expr *target, const Val *value) {
    Place place = resolve_place(e, target->base);
    const Val *subscript = eval_position(e, target->items.items[0]), *whole = read_place(e, &place);
    bool fills_mask = whole->kind == VAL_TENSOR && subscript->kind == VAL_TENSOR &&
                      dtype_of(subscript) == DT_BOOL && rank_of(subscript) == rank_of(whole);
    for (int axis = 0; fills_mask && axis < rank_of(whole); axis++)
        fills_mask = size_of(subscript, axis) == size_of(whole, axis);
    if (fills_mask)
        value = apply_select(e, subscript, as_elements_of(e, whole, value, target), whole);
    else
        place = extend_place(e, place, target, subscript);
    write_place(e, &place, value);
}

static void assign(Elab *e, const Expr *target, const Val *value) {
    point_at(e, target->at);
    if (target->kind == EXPR_WILDCARD) return;
    if (target->kind == EXPR_TUPLE) {
        check_unpacks(e, target, value);
        for (int i = 0; i < target->items.count; i++)
            assign(e, target->items.items[i], value->items.items[i]);
    } else if (target->kind == EXPR_INDEX && target->items.count == 1 && is_scalar(value) &&
               is_value_item(target->items.items[0])) {
        assign_subscripted(e, target, value);
    } else {
        Place place = resolve_place(e, target);
        write_place(e, &place, value);
    }
}

// Whether the place may name one element several times, so that each must add its own share.
static bool accumulates(const Place *place, Operator op) {
    const Selection *last = place->steps.count ? VEC_LAST(place->steps).selection : NULL;
    return last && last->gather_rank && dtype_of(last->base) != DT_BOOL &&
           (op == OPERATOR_ADD || op == OPERATOR_SUB);
}

void run_assignment(Elab *e, const Stmt *assignment) {
    const Expr *target = assignment->target;
    const Val *value = eval(e, assignment->value);
    if (!assignment->is_compound) {
        assign(e, target, value);
        return;
    }
    if (!place_root(target))
        fail(e, "`%s=` needs one variable on its left", operator_spelling(assignment->op));
    Place place = resolve_place(e, target);
    if (!accumulates(&place, assignment->op)) {
        write_place(e, &place, apply_binary(e, assignment->op, read_place(e, &place), value));
        return;
    }
    value = as_elements_of(e, VEC_LAST(place.steps).selection->base, value, target);
    if (assignment->op == OPERATOR_SUB) value = apply_unary(e, OPERATOR_NEG, value);
    store(e, &place, value, true);
}

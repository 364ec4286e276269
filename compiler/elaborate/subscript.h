// Subscripts, and the places that assignments and `inout` arguments write.
#ifndef TD_ELABORATE_SUBSCRIPT_H
#define TD_ELABORATE_SUBSCRIPT_H

#include "elaborate/internal.h"

// How one axis of a tensor is read: at `start`, plus `step` times the result's axis `result_axis`
// for a slice, or plus an element of `positions` for an integer tensor.
typedef struct {
    const Index *start;
    int64_t step; // 0 unless it is a slice.
    int result_axis;
    const Val *positions;
    bool from_end, is_checked, is_masked;
} AxisSelection;

// Part of a tensor. The integer tensors among the subscripts are broadcast together, and take the
// result's axes from `gather_axis` on.
typedef struct {
    const Val *base;
    AxisSelection axes[MAX_RANK];
    Shape shape;
    int gather_axis, gather_rank;
} Selection;

static inline bool is_value_item(const Expr *item) {
    return item->kind != EXPR_SLICE && item->kind != EXPR_ELLIPSIS;
}

const Val *eval_position(Elab *e, const Expr *item); // A subscript, or a slice's bound.

// `known` has a value for each item that is neither a slice nor `...`, or is NULL to compute them.
Selection *select_part(Elab *e, const Val *tensor, ExprList items, const Val *const *known);
Selection *select_leading(Elab *e, const Val *tensor, ValList subscripts, bool is_checked);
const Val *read_selection(Elab *e, const Selection *s, const Val *tensor);
const Val *write_selection(Elab *e, const Selection *s, const Val *tensor, const Val *value,
                           bool add);
Value *selections_are_apart(Elab *e, const Selection *a, const Selection *b);

const Val *eval_subscript(Elab *e, const Expr *expr);

// Which item of a tuple, list or struct the constant `value`, written as `item`, stands for.
int item_position(Elab *e, const Val *tree, const Expr *item, const Val *value);

// place.c. A step is into a tree's item, or into part of a tensor.
typedef struct {
    int item;
    const Selection *selection;
    Span at;
} PlaceStep;

typedef struct {
    const Expr *expr;
    const Binding *variable;
    VEC(PlaceStep) steps;
} Place;

bool is_place(Elab *e, const Expr *expr); // Whether it is part of a variable.
Place resolve_place(Elab *e, const Expr *expr);
const Val *read_place(Elab *e, const Place *place);
void write_place(Elab *e, const Place *place, const Val *value);
void check_places_apart(Elab *e, const Place *written, const Place *other);
void run_assignment(Elab *e, const Stmt *assignment);

#endif

#include "transform/guards/triangle.h"

#include "ir/nest.h"

static const Value *alternative(const Instr *choice, int side) {
    return choice->kind == IR_IF ? choice->blocks[side]->yields.items[0]
                                 : choice->operands.items[1 + side];
}

// A column from which on the condition is sure to be `truth`, or NULL.
static const Index *settles_at(Algebra *a, const Value *condition, bool truth,
                               const Instr *columns) {
    const Instr *def = condition->def;
    if (value_op(condition, OP_NOT)) return settles_at(a, def->operands.items[0], !truth, columns);
    if (value_op(condition, truth ? OP_OR : OP_AND)) {
        const Index *first = settles_at(a, def->operands.items[0], truth, columns);
        return first ? first : settles_at(a, def->operands.items[1], truth, columns);
    }
    if (!value_def(condition, IR_NONNEG)) return NULL;
    const Index *stride = index_stride(a, def->indices.items[0], nest_axis(columns));
    const Index *start =
        index_substitute(a, def->indices.items[0], nest_axis(columns), index_const(a, 0));
    if (!stride || !index_is(stride, truth ? 1 : -1) || !index_is_bounded(start) ||
        index_inside(start, columns))
        return NULL;
    return truth ? index_scale(a, start, -1) : index_offset(a, start, 1);
}

// Whether the condition is sure not to be `truth` in the first column.
static bool spares_first(Algebra *a, const Value *condition, bool truth, const Instr *columns) {
    if (value_op(condition, OP_NOT))
        return spares_first(a, condition->def->operands.items[0], !truth, columns);
    const Index *first = settles_at(a, condition, truth, columns);
    return value_def(condition, IR_NONNEG) && first &&
           index_nonnegative_given(a, index_offset(a, first, -1), columns->blocks[0]->facts);
}

bool hidden_columns_find(Algebra *a, const Instr *choice, const Instr *columns, Hidden *hidden) {
    bool is_choice = choice->kind == IR_IF || (choice->kind == IR_OP && choice->op == OP_SELECT);
    for (int side = 0; is_choice && choice->results.count == 1 && side < 2; side++) {
        *hidden = (Hidden){settles_at(a, choice->operands.items[0], !side, columns),
                           alternative(choice, side), NULL};
        if (spares_first(a, choice->operands.items[0], !side, columns))
            hidden->shown = alternative(choice, !side);
        if (hidden->first) return true;
    }
    return false;
}

static bool hides_triangle(Algebra *a, const Instr *choice, const Instr *columns,
                           const Instr *rows) {
    Hidden hidden;
    Scalar known;
    if (!hidden_columns_find(a, choice, columns, &hidden)) return false;
    const Index *growth = index_stride(a, hidden.first, nest_axis(rows));
    return growth && index_is_const(growth) && growth->constant > 0 &&
           dtype_is_float(hidden.filler->type.dtype) && value_constant(hidden.filler, &known) &&
           (known.f == 0 || known.f <= FAR_BELOW);
}

bool nest_makes_triangle(Algebra *a, const Instr *rows) {
    VEC_EACH (columns, rows->blocks[0]->instrs) {
        if (columns->kind != IR_NEST) continue;
        VEC_EACH (choice, columns->blocks[0]->instrs)
            if (hides_triangle(a, choice, columns, rows)) return true;
    }
    return false;
}

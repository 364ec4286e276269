#include "transform/guards/triangle.h"

#include "ir/nest.h"

#include <math.h>

static const Value *alternative(const Instr *choice, int side) {
    return choice->kind == IR_IF ? choice->blocks[side]->yields.items[0]
                                 : choice->operands.items[1 + side];
}

bool hidden_columns_find(Algebra *a, const Instr *choice, const Instr *columns, Hidden *hidden) {
    bool is_choice = choice->kind == IR_IF || (choice->kind == IR_OP && choice->op == OP_SELECT);
    if (!is_choice || choice->results.count != 1) return false;
    const Instr *test = value_def(choice->operands.items[0], IR_NONNEG);
    const Index *stride = test ? index_stride(a, test->indices.items[0], nest_axis(columns)) : NULL;
    if (!stride || !(index_is(stride, 1) || index_is(stride, -1))) return false;
    const Index *start =
        index_substitute(a, test->indices.items[0], nest_axis(columns), index_const(a, 0));
    bool holds_early = stride->constant < 0;
    hidden->first = holds_early ? index_offset(a, start, 1) : index_scale(a, start, -1);
    hidden->filler = alternative(choice, holds_early);
    return index_is_bounded(start) && !index_inside(start, columns);
}

typedef struct {
    Algebra *algebra;
    const Instr *rows;
} Question;

static bool hides_triangle(const void *question, const Instr *choice) {
    const Question *q = question;
    const Instr *columns = choice->parent->owner;
    Hidden hidden;
    Scalar known;
    if (columns->kind != IR_NEST || columns->parent->owner != q->rows ||
        !hidden_columns_find(q->algebra, choice, columns, &hidden))
        return false;
    const Index *growth = index_stride(q->algebra, hidden.first, nest_axis(q->rows));
    return growth && index_is_const(growth) && growth->constant > 0 &&
           dtype_is_float(hidden.filler->type.dtype) && value_constant(hidden.filler, &known) &&
           (known.f == 0 || known.f == -INFINITY);
}

bool nest_makes_triangle(Algebra *a, const Instr *rows) {
    VEC_EACH (instr, rows->blocks[0]->instrs)
        if (instr->kind == IR_NEST && instr->blocks[0]->instrs.count) {
            VEC_EACH (inner, instr->blocks[0]->instrs)
                if (hides_triangle(&(Question){a, rows}, inner)) return true;
        }
    return false;
}

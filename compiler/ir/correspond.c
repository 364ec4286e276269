#include "ir/correspond.h"

#include "ir/nest.h"

typedef struct {
    Algebra *algebra;
    const Instr *first, *second;
    int budget;
} Pair;

static bool same_index(const Pair *p, const Index *x, const Index *y) {
    const Index *axis = index_var(p->algebra, nest_axis(p->first));
    return !index_uses_results(x, p->first) &&
           x == index_substitute(p->algebra, y, nest_axis(p->second), axis);
}

static bool same_value(Pair *p, const Value *x, const Value *y) {
    if (x == y || (x == nest_axis(p->first) && y == nest_axis(p->second))) return true;
    const Instr *a = x->def, *b = y->def;
    if (!a || !b || !instr_contains(p->first, a->parent) || !instr_contains(p->second, b->parent) ||
        p->budget-- <= 0)
        return false;
    if (a->kind != b->kind || a->op != b->op || x->type.dtype != y->type.dtype ||
        (a->kind != IR_OP && a->kind != IR_CAST && a->kind != IR_READ && a->kind != IR_INDEX))
        return false;
    VEC_EACH (operand, a->operands)
        if (!same_value(p, operand, b->operands.items[operand_at])) return false;
    VEC_EACH (index, a->indices)
        if (!same_index(p, index, b->indices.items[index_at])) return false;
    return true;
}

bool values_correspond(Algebra *a, const Instr *first, const Value *x, const Instr *second,
                       const Value *y, int most) {
    return same_value(&(Pair){a, first, second, most}, x, y);
}

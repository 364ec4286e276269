#include "ir/correspond.h"

#include "ir/nest.h"

typedef struct {
    Algebra *algebra;
    const Instr *first, *second;
    Value *from; // In the second, it stands for `to` in the first.
    const Index *to;
    int budget;
} Pair;

static bool same_index(const Pair *p, const Index *x, const Index *y) {
    return (p->first == p->second || !index_uses_results(x, p->first)) &&
           x == index_substitute(p->algebra, y, p->from, p->to);
}

static bool same_value(Pair *p, const Value *x, const Value *y) {
    if (x == y || (y == p->from && x == index_as_var(p->to))) return true;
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
    const Index *axis = index_var(a, nest_axis(first));
    return same_value(&(Pair){a, first, second, nest_axis(second), axis, most}, x, y);
}

bool value_corresponds_at(Algebra *a, const Instr *loop, const Value *x, const Value *y,
                          Value *from, const Index *to, int most) {
    return same_value(&(Pair){a, loop, loop, from, to, most}, x, y);
}

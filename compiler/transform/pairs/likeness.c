#include "transform/pairs/likeness.h"

#include "ir/nest.h"

static bool is_at_least(const Pairs *p, const Value *test, const Instr *more, const Instr *less) {
    Algebra *a = p->algebra;
    return value_def(test, IR_NONNEG) &&
           test->def->indices.items[0] ==
               index_sub(a, index_var(a, nest_axis(more)), index_var(a, nest_axis(less)));
}

// Whether the condition is `i == j` or `i != j`, and then whether it holds where they differ.
static bool tests_diagonal(const Pairs *p, const Value *condition, bool *holds) {
    if (value_op(condition, OP_NOT)) {
        if (!tests_diagonal(p, condition->def->operands.items[0], holds)) return false;
        *holds = !*holds;
        return true;
    }
    if (!value_op(condition, OP_AND)) return false;
    Value *const *both = condition->def->operands.items;
    *holds = false;
    for (int first = 0; first < 2; first++)
        if (is_at_least(p, both[first], p->outer, p->inner) &&
            is_at_least(p, both[!first], p->inner, p->outer))
            return true;
    return false;
}

const Value *pairs_apart(const Pairs *p, const Value *value) {
    const Instr *def = value->def;
    bool holds;
    if ((!value_def(value, IR_IF) && !value_op(value, OP_SELECT)) ||
        !tests_diagonal(p, def->operands.items[0], &holds))
        return value;
    if (def->kind == IR_OP) return pairs_apart(p, def->operands.items[1 + !holds]);
    return pairs_apart(p, def->blocks[!holds]->yields.items[result_position(value)]);
}

static const Index *other_axis(void *pairs, Value *value) {
    const Pairs *p = pairs;
    if (value == nest_axis(p->outer)) return index_var(p->algebra, nest_axis(p->inner));
    return value == nest_axis(p->inner) ? index_var(p->algebra, nest_axis(p->outer)) : NULL;
}

static bool indices_match(Pairs *p, const Instr *x, const Instr *y) {
    VEC_EACH (index, x->indices)
        if (index_uses_results(index, p->outer) ||
            index_rewrite(p->algebra, index, other_axis, p) != y->indices.items[index_at])
            return false;
    return true;
}

static Likeness compare(Pairs *p, const Value *x, const Value *y);

static Likeness both(Likeness x, Likeness y) { return x == y ? x : UNLIKE; }

static Likeness negated(Likeness x) { return x == SAME ? NEGATED : UNLIKE; }

// Of the first two operands, as they stand or else crossed.
typedef Likeness Joiner(Likeness first, Likeness second);
static Likeness either_way(Pairs *p, Value *const *x, Value *const *y, Joiner *join) {
    Likeness straight = join(compare(p, x[0], y[0]), compare(p, x[1], y[1]));
    return straight ? straight : join(compare(p, x[0], y[1]), compare(p, x[1], y[0]));
}

// Two negated factors could still give zeros of different signs.
static Likeness times(Likeness x, Likeness y) { return x == SAME ? y : y == SAME ? x : UNLIKE; }

static Likeness compare_products(Pairs *p, Value *const *x, Value *const *y) {
    if (x[0] == x[1] && y[0] == y[1]) return compare(p, x[0], y[0]) ? SAME : UNLIKE;
    return either_way(p, x, y, times);
}

static Likeness compare_differences(Pairs *p, Value *const *x, Value *const *y) {
    Likeness straight = both(compare(p, x[0], y[0]), compare(p, x[1], y[1]));
    if (straight || !dtype_is_float(x[0]->type.dtype)) return straight;
    return negated(both(compare(p, x[0], y[1]), compare(p, x[1], y[0])));
}

static Likeness compare_operands(Pairs *p, const Instr *x, const Instr *y) {
    VEC_EACH (operand, x->operands)
        if (compare(p, operand, y->operands.items[operand_at]) != SAME) return UNLIKE;
    return SAME;
}

static Likeness both_same(Likeness x, Likeness y) { return both(both(x, y), SAME); }

static Likeness compare_operations(Pairs *p, const Instr *first, const Instr *second) {
    Value *const *x = first->operands.items, *const *y = second->operands.items;
    switch (first->op) {
    case OP_ADD: return either_way(p, x, y, both);
    case OP_SUB: return compare_differences(p, x, y);
    case OP_MUL: return compare_products(p, x, y);
    case OP_FMA: return both(compare_products(p, x, y), compare(p, x[2], y[2]));
    case OP_DIV: return compare(p, x[1], y[1]) == SAME ? compare(p, x[0], y[0]) : UNLIKE;
    case OP_AND:
    case OP_OR:
    case OP_EQ:
    case OP_NE: return either_way(p, x, y, both_same);
    case OP_ABS:
    case OP_COS: return compare(p, x[0], y[0]) ? SAME : UNLIKE;
    case OP_NEG:
    case OP_ROUND:
    case OP_SIN:
    case OP_TANH: return compare(p, x[0], y[0]);
    default: return compare_operands(p, first, second);
    }
}

static Likeness compare_branches(Pairs *p, const Value *x, const Value *y) {
    Likeness sides[2];
    for (int side = 0; side < 2; side++)
        sides[side] = compare(p, x->def->blocks[side]->yields.items[result_position(x)],
                              y->def->blocks[side]->yields.items[result_position(y)]);
    return compare_operands(p, x->def, y->def) ? both(sides[0], sides[1]) : UNLIKE;
}

static Likeness compare_definitions(Pairs *p, const Value *x, const Value *y) {
    const Instr *a = x->def, *b = y->def;
    if (!a || !b) return !a && !b && x != y ? SAME : UNLIKE; // They are the two axes.
    if (a->kind != b->kind || a->op != b->op || x->type.dtype != y->type.dtype) return UNLIKE;
    switch (a->kind) {
    case IR_OP: return compare_operations(p, a, b);
    case IR_IF: return compare_branches(p, x, y);
    case IR_CAST:
    case IR_INDEX:
    case IR_NONNEG:
    case IR_READ: return indices_match(p, a, b) ? compare_operands(p, a, b) : UNLIKE;
    default: return UNLIKE;
    }
}

typedef struct Comparison {
    const Value *with;
    Likeness likeness;
    const struct Comparison *next;
} Comparison;

// `x` at (i, j) with `y` at (j, i).
static Likeness compare(Pairs *p, const Value *x, const Value *y) {
    x = pairs_apart(p, x), y = pairs_apart(p, y);
    if (!instr_contains(p->outer, x->block) || !instr_contains(p->outer, y->block))
        return x == y ? SAME : UNLIKE;
    for (const Comparison *made = map_get(&p->compared, x); made; made = made->next)
        if (made->with == y) return made->likeness;
    Likeness likeness = compare_definitions(p, x, y);
    Comparison *made = NEW(p->algebra->c, Comparison);
    *made = (Comparison){y, likeness, map_get(&p->compared, x)};
    map_put(p->algebra->c, &p->compared, x, made);
    return likeness;
}

Likeness pairs_likeness(Pairs *pairs, const Value *value) { return compare(pairs, value, value); }

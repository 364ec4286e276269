#include "transform/guards/sampling.h"

#include "ir/nest.h"

enum { SAMPLES = 64 };

// One place among the steps of the nests around a branch, at the sizes that are likely.
typedef struct {
    Algebra *algebra;
    const Instr *branch;
    int number;
    bool is_guess; // The condition rests on more than where the step lies.
} Sample;

static const Index *sample_value(void *data, Value *value) {
    Sample *s = data;
    double likely = index_estimate(index_var(s->algebra, value));
    const Instr *nest = s->branch->parent->owner;
    for (int depth = 1; nest && nest->kind == IR_NEST; nest = nest->parent->owner, depth++) {
        if (value == nest_axis(nest)) {
            uint64_t bits = hash_mix(hash_mix(1, (uint64_t)s->number), (uint64_t)depth) % 1009;
            return index_const(s->algebra, (int64_t)(2 * likely * (double)bits / 1009));
        }
    }
    for (nest = s->branch->parent->owner; nest && nest->kind == IR_NEST; nest = nest->parent->owner)
        if (value->low && index_mentions(nest_extent(nest), value))
            return index_const(s->algebra, (int64_t)likely);
    s->is_guess = true;
    return index_const(s->algebra, 0);
}

static bool holds_at(Sample *s, const Value *condition) {
    const Instr *def = condition->def;
    if (value_def(condition, IR_NONNEG))
        return index_rewrite(s->algebra, def->indices.items[0], sample_value, s)->constant >= 0;
    if (value_op(condition, OP_NOT)) return !holds_at(s, def->operands.items[0]);
    if (value_op(condition, OP_AND) || value_op(condition, OP_OR)) {
        bool first = holds_at(s, def->operands.items[0]),
             second = holds_at(s, def->operands.items[1]);
        return def->op == OP_AND ? first && second : first || second;
    }
    s->is_guess = true;
    return false;
}

bool branch_is_often_taken(Algebra *a, const Instr *branch, int side) {
    Sample s = {.algebra = a, .branch = branch};
    int taken = 0;
    for (; s.number < SAMPLES && !s.is_guess; s.number++)
        taken += holds_at(&s, branch->operands.items[0]) != side;
    return !s.is_guess && 3 * taken >= SAMPLES;
}

#include "transform/loops/assume.h"

bool is_assumed(const Assumptions *s, const Value *condition, bool truth) {
    Scalar known;
    if (value_constant(condition, &known)) return (known.i != 0) == truth;
    return map_get(&s->known[truth], condition);
}

void assume(Assumptions *s, const Value *condition, bool truth) {
    if (is_assumed(s, condition, truth)) return;
    map_put(s->c, &s->known[truth], condition, condition);
    Fork fork;
    if (value_op(condition, OP_NOT)) {
        assume(s, condition->def->operands.items[0], !truth);
    } else if (value_op(condition, truth ? OP_AND : OP_OR)) {
        VEC_EACH (part, condition->def->operands) assume(s, part, truth);
    } else if (fork_find(condition, &fork)) {
        for (int side = 0; side < 2; side++) {
            if (!is_assumed(s, fork.sides[!side], !truth)) continue;
            assume(s, fork.condition, !side);
            assume(s, fork.sides[side], truth);
        }
    }
}

const Value *value_assuming(const Assumptions *s, const Value *x) {
    Fork fork;
    if (fork_find(x, &fork)) {
        for (int side = 0; side < 2; side++)
            if (is_assumed(s, fork.condition, !side)) return value_assuming(s, fork.sides[side]);
    } else if (x->type.dtype == DT_BOOL && (value_op(x, OP_AND) || value_op(x, OP_OR))) {
        VEC_EACH (part, x->def->operands)
            if (is_assumed(s, part, x->def->op == OP_AND))
                return value_assuming(s, x->def->operands.items[!part_at]);
    }
    return x;
}

typedef struct {
    Compiler *c;
    const Instr *loop;
    ValueList sources;
    Map seen;
} Trace;

static bool reaches_source(Trace *t, const Value *x) {
    if (!instr_contains(t->loop, x->block) || map_get(&t->seen, x)) return false;
    map_put(t->c, &t->seen, x, x);
    VEC_EACH (source, t->sources)
        if (x == source) return true;
    Fork fork;
    if (fork_find(x, &fork))
        return reaches_source(t, fork.condition) || reaches_source(t, fork.sides[0]) ||
               reaches_source(t, fork.sides[1]);
    ValueList used = x->def ? instr_free_values(t->c, x->def) : (ValueList){0};
    VEC_EACH (value, used)
        if (reaches_source(t, value)) return true;
    return false;
}

bool value_needs(Compiler *c, const Instr *loop, const Value *x, ValueList sources,
                 const Value *bypassed) {
    Trace t = {.c = c, .loop = loop, .sources = sources};
    if (bypassed) map_put(c, &t.seen, bypassed, bypassed);
    return reaches_source(&t, x);
}

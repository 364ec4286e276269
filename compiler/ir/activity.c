// Activity only spreads, so the instructions are walked until it stops: a loop may take several
// walks to reach all that it carries.
#include "ir/activity.h"

#include "ir/build_gradient.h"
#include "ir/nest.h"

InstrList derivative_range(const Instr *derive) {
    InstrList all = derive->parent->instrs;
    const Instr *first_mark = derive->operands.items[0]->def;
    int end = all.count - 1;
    while (all.items[end] != derive) end--;
    int start = end;
    while (all.items[start] != first_mark) start--;
    return (InstrList){all.items + start, end - start, end - start};
}

static void activate(Activity *a, const Value *value) {
    if (!dtype_is_float(value->type.dtype) || is_active(a, value)) return;
    map_put(a->c, &a->active, value, value);
    a->has_grown = true;
}

static bool any_active(const Activity *a, Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (is_active(a, values[i])) return true;
    return false;
}

static void pass_on(Activity *a, Value *const *from, Value *const *to, int count) {
    for (int i = 0; i < count; i++)
        if (is_active(a, from[i])) activate(a, to[i]);
}

static void note_obstacle(Activity *a, const Instr *instr) {
    VEC_EACH (known, a->obstacles)
        if (known == instr) return;
    VEC_PUSH(a->c, a->obstacles, (Instr *)instr);
}

static bool is_flat(Op op) {
    return op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND || op == OP_FLOORDIV;
}

static void spread(Activity *a, InstrList instrs);

static void spread_through_loop(Activity *a, const Instr *loop) {
    const Block *body = loop->blocks[0];
    int count = loop->results.count;
    pass_on(a, loop->operands.items, body->params.items + 1, count);
    spread(a, body->instrs);
    pass_on(a, body->yields.items + 1, body->params.items + 1, count);
    pass_on(a, body->params.items + 1, loop->results.items, count);
    // Strings cannot be saved for the way back.
    VEC_EACH (result, loop->results)
        if (result->type.dtype == DT_STR && instr_holds(loop, IR_SAME_TEXT) &&
            instr_is_active(a, loop))
            note_obstacle(a, loop);
}

static void spread_through_blocks(Activity *a, const Instr *instr) {
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
        spread(a, instr->blocks[side]->instrs);
        pass_on(a, instr->blocks[side]->yields.items, instr->results.items, instr->results.count);
    }
    // The library has rules for the other reductions and for scans.
    for (int i = 0; i < instr->combines.count; i++) {
        Combine how = instr->combines.items[i];
        if (how != COMBINE_STACK && how != COMBINE_SUM && is_active(a, instr->results.items[i]))
            note_obstacle(a, instr);
    }
}

static void spread_through(Activity *a, const Instr *instr) {
    ValueList operands = instr->operands, results = instr->results;
    switch (instr->kind) {
    case IR_NEST:
    case IR_IF: spread_through_blocks(a, instr); return;
    case IR_LOOP: spread_through_loop(a, instr); return;
    case IR_UPDATE:
        pass_on(a, operands.items, instr->blocks[0]->params.items, 1);
        spread(a, instr->blocks[0]->instrs);
        pass_on(a, instr->blocks[0]->params.items, results.items, 1);
        return;
    case IR_WRITE:
    case IR_ADD_TO: pass_on(a, operands.items + 1, operands.items, 1); return;
    case IR_TRANSFER: pass_on(a, operands.items, results.items, 1); return;
    case IR_CALL:
        if (any_active(a, operands.items, operands.count)) note_obstacle(a, instr);
        return;
    case IR_RULE:
        if (any_active(a, operands.items, results.count)) note_obstacle(a, instr);
        operands = rule_arguments(instr);
        break;
    case IR_MARK:
        if (instr->flag) return;
        break;
    case IR_OP:
        if (is_flat(instr->op)) return;
        break;
    default: break;
    }
    if (any_active(a, operands.items, operands.count))
        VEC_EACH (result, results) activate(a, result);
}

static void spread(Activity *a, InstrList instrs) {
    VEC_EACH (instr, instrs) spread_through(a, instr);
}

Activity activity_find(Compiler *c, ValueList sources, InstrList range) {
    Activity a = {.c = c};
    VEC_EACH (source, sources) activate(&a, source);
    while (a.has_grown) {
        a.has_grown = false;
        spread(&a, range);
    }
    return a;
}

typedef struct {
    const Activity *activity;
    const Instr *root;
} Search;

static bool reaches_outside(const void *data, const Instr *instr) {
    const Search *search = data;
    if (instr->kind != IR_WRITE && instr->kind != IR_ADD_TO) return false;
    const Value *target = instr->operands.items[0];
    return is_active(search->activity, target) && !instr_contains(search->root, target->block);
}

bool instr_contributes(const Activity *a, const Instr *instr) {
    return instr->traits & HAS_WRITES && instr_any(instr, reaches_outside, &(Search){a, instr});
}

bool instr_is_active(const Activity *a, const Instr *instr) {
    return any_active(a, instr->results.items, instr->results.count) || instr_contributes(a, instr);
}

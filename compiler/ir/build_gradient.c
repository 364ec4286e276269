#include "ir/build_gradient.h"

#include "ir/build_internal.h"

static ValueList part_of(ValueList values, int first, int count) {
    return (ValueList){values.items + first, count, count};
}

static Value *result_like(Builder *b, Instr *instr, const Value *model) {
    Value *result = build_result(b, instr, model->type);
    result->placement = model->placement;
    return result;
}

Value *ir_mark(Builder *b, Value *x, bool stops) {
    if (stops && value_def(x, IR_CONST)) return x;
    Instr *mark = build_instr(b, IR_MARK);
    mark->operands = VALUES(b->c, x);
    mark->flag = stops;
    Value *result = result_like(b, mark, x);
    (stops ? build_place : build_place_here)(b, mark);
    return result;
}

ValueList ir_derive(Builder *b, Derivative d) {
    Instr *derive = build_instr(b, IR_DERIVE);
    derive->flag = d.is_forward;
    const ValueList parts[] = {d.inputs, d.outputs, d.seeds};
    for (int i = 0; i < COUNT_OF(parts); i++)
        VEC_EACH (value, parts[i]) VEC_PUSH(b->c, derive->operands, value);
    ValueList models = d.is_forward ? d.outputs : d.inputs;
    VEC_EACH (model, models) result_like(b, derive, model);
    build_place_here(b, derive);
    return ir_values(b->c, derive->results.items, derive->results.count);
}

Derivative derivative_of(const Instr *derive) {
    ValueList all = derive->operands;
    int seeds = (all.count - derive->results.count) / 2;
    int inputs = derive->flag ? seeds : derive->results.count;
    return (Derivative){part_of(all, 0, inputs), part_of(all, inputs, all.count - inputs - seeds),
                        part_of(all, all.count - seeds, seeds), derive->flag};
}

ValueList rule_arguments(const Instr *rule) {
    int count = rule->results.count;
    return part_of(rule->operands, count, rule->operands.count - count);
}

static void add_params(Builder *b, Block *block, ValueList models) {
    VEC_EACH (model, models) build_param(b, block, model->type)->placement = model->placement;
}

Instr *ir_begin_rule(Builder *b, ValueList operands, int count) {
    Instr *rule = build_instr(b, IR_RULE);
    rule->operands = ir_values(b->c, operands.items, operands.count);
    for (int i = 0; i < count; i++) result_like(b, rule, operands.items[i]);
    for (int side = 0; side < 2; side++) {
        Block *block = build_block(b, rule, side);
        add_params(b, block, rule->results);
        add_params(b, block, side ? rule_arguments(rule) : rule->results);
    }
    return rule;
}

// Its blocks do not run here, so it takes on none of their traits.
ValueList ir_end_rule(Builder *b, Instr *rule) {
    b->block = rule->blocks[0]->parent;
    build_place(b, rule);
    return ir_values(b->c, rule->results.items, rule->results.count);
}

Value *ir_tally(Builder *b, Type type) {
    Instr *tally = build_instr(b, IR_TALLY);
    Value *result = build_result(b, tally, type);
    build_place_here(b, tally);
    return result;
}

void ir_add_to(Builder *b, Value *tally, const Index *const *subscripts, Value *amount) {
    Instr *add = build_instr(b, IR_ADD_TO);
    add->operands = VALUES(b->c, tally, amount);
    for (int axis = 0; subscripts && axis < tally->type.rank; axis++)
        VEC_PUSH(b->c, add->indices, subscripts[axis]);
    add->traits = HAS_WRITES | MAY_MISBEHAVE;
    build_place_here(b, add);
}

Value *ir_total(Builder *b, Value *tally) {
    Instr *total = build_instr(b, IR_TOTAL);
    total->operands = VALUES(b->c, tally);
    Value *result = result_like(b, total, tally);
    build_place_here(b, total);
    return result;
}

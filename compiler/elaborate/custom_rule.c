// A call of what `custom_vjp` gives. Under a derivative, the function runs on arguments that pass
// no gradient, and the rule is compiled into blocks that the derivative will copy.
//
// A rule may call its own function. That ends, because the rule's code is differentiated only by
// the derivatives outside the one that copies it.
#include "elaborate/derivative.h"

typedef struct {
    const Val *rule, *arguments, *value;
    Instr *instr;
} Custom;

static ValueList params_of(const Block *block, int first, int count) {
    return (ValueList){block->params.items + first, count, count};
}

static bool only_first_has_floats(Elab *e, const Val *arguments) {
    return floats_of(e, arguments, ALL_FLOATS).count ==
           floats_of(e, arguments->items.items[0], ALL_FLOATS).count;
}

// A rule gives a tuple with an item for each argument. If only the first has floats, its gradient
// alone will do.
static ValueList as_gradients(Elab *e, const Val *given, const Val *arguments) {
    const Val *first = arguments->items.items[0];
    int count = arguments->items.count;
    bool is_one_each = given->kind == VAL_TUPLE && given->items.count == count &&
                       (count > 1 || first->kind == VAL_TENSOR);
    if (is_one_each) return floats_like(e, given, arguments, ALL_FLOATS, "the rule's result");
    if (!only_first_has_floats(e, arguments))
        fail(e,
             "the rule must give a tuple of %d gradients, one for each argument, but gives %t\n"
             "`none` stands for zeros",
             count, given);
    return floats_like(e, given, first, ALL_FLOATS, "the rule's result");
}

// Calls the rule in one of the instruction's blocks, and gives the arguments' cotangents.
static ValueList apply_rule(Elab *e, const Custom *custom, ValueList cotangents) {
    ValList all = {0};
    VEC_EACH (argument, custom->arguments->items) VEC_PUSH(e->c, all, argument);
    ValueList results = params_of(e->b->block, 0, cotangents.count);
    VEC_PUSH(e->c, all, with_floats(e, custom->value, ALL_FLOATS, results));
    VEC_PUSH(e->c, all, as_derivative(e, custom->value, ALL_FLOATS, cotangents));
    const Val *given = call_value(e, custom->rule, all.items, all.count);
    e->b->at = custom->instr->at;
    return as_gradients(e, given, custom->arguments);
}

static void add_reverse_block(Elab *e, const Custom *custom) {
    Block *block = e->b->block = custom->instr->blocks[0];
    int count = custom->instr->results.count;
    e->derivatives.reverse--;
    block->yields = apply_rule(e, custom, params_of(block, count, count));
    e->derivatives.reverse++;
}

// The rule is linear in the cotangent, so its own gradient by that is the forward derivative.
static void add_forward_block(Elab *e, const Custom *custom) {
    Block *block = e->b->block = custom->instr->blocks[1];
    int count = custom->instr->results.count;
    Derivatives outer = e->derivatives;
    e->derivatives.forward--;
    e->derivatives.reverse++;
    ValueList zeros = floats_like(e, &none_val, custom->value, ALL_FLOATS, "");
    Derivative d = {.inputs = mark_all(e, zeros, false),
                    .seeds = params_of(block, count, block->params.count - count)};
    d.outputs = apply_rule(e, custom, d.inputs);
    block->yields = derive(e, d);
    e->derivatives = outer;
}

static const Val *run_stopped(Elab *e, const Val *function, const Val *arguments,
                              const Span *written_at) {
    ValueList stopped = mark_all(e, floats_of(e, arguments, ALL_FLOATS), true);
    ValList given = with_floats(e, arguments, ALL_FLOATS, stopped)->items;
    Derivatives outer = e->derivatives;
    Span at = e->b->at;
    e->derivatives.reverse = e->derivatives.forward = 0;
    const Val *value = call_paired(e, function, given, written_at);
    e->derivatives = outer;
    e->b->at = at;
    return value;
}

static void check_no_inout(Elab *e, const Val *function) {
    if (function->kind != VAL_FUNCTION) return;
    VEC_EACH (member, function->item->members)
        if (member.is_inout)
            fail(e, "`%s` has an `inout` parameter, so it cannot have a custom rule",
                 function->item->name.text);
}

const Val *call_with_rule(Elab *e, const Val *wrapper, ValList arguments, const Span *written_at) {
    const Val *function = wrapper->items.items[0];
    check_no_inout(e, unwrapped(function));
    if (!e->derivatives.reverse && !e->derivatives.forward)
        return call_paired(e, function, arguments, written_at);
    arguments = fitted_arguments(e, function, arguments, written_at);
    for (int i = 0; i < arguments.count; i++)
        if (!arguments.items[i]) arguments.items[i] = &none_val;
    Custom custom = {wrapper->items.items[1], val_tree(e, VAL_TUPLE, NULL, arguments), NULL, NULL};
    ValueList inputs = floats_of(e, custom.arguments, ALL_FLOATS);
    if (!inputs.count) return call_paired(e, function, arguments, written_at);
    custom.value = strengthen(e, run_stopped(e, function, custom.arguments, written_at));
    ValueList operands = floats_of(e, custom.value, ALL_FLOATS);
    int count = operands.count;
    if (!count) return custom.value;
    VEC_EACH (input, inputs) VEC_PUSH(e->c, operands, input);
    custom.instr = ir_begin_rule(e->b, operands, count);
    if (e->derivatives.reverse) add_reverse_block(e, &custom);
    if (e->derivatives.forward) add_forward_block(e, &custom);
    return with_floats(e, custom.value, ALL_FLOATS, ir_end_rule(e->b, custom.instr));
}

// The reverse sweep through everything but updates and loops.
#include "transform/gradient/reverse.h"

#include "ir/nest.h"

void make_home(Reverse *g, const Block *block) { map_put(g->b->c, &g->homes, block, g->b->block); }

static void sweep_op(Reverse *g, const Instr *op, Value *adjoint) {
    for (int i = 0; i < op->operands.count; i++)
        if (is_active(&g->activity, op->operands.items[i]))
            adjoint_add(g, op->operands.items[i], times_partial(g->r, op, i, adjoint));
}

static Value *moved_back(Reverse *g, const Value *source, Value *adjoint) {
    if (!source->type.rank) return adjoint;
    Value *gpu = value_on_gpu(source) ? ir_gpu_index(g->b, rewrite_value(g->r, source)) : NULL;
    g->b->placement = source->placement;
    return ir_transfer(g->b, adjoint, gpu);
}

static void sweep_plain(Reverse *g, const Instr *instr) {
    Value *adjoint = adjoint_take(g, instr->results.items[0]);
    const Value *operand = instr->operands.items[0];
    if (!adjoint) return;
    switch (instr->kind) {
    case IR_OP: sweep_op(g, instr, adjoint); break;
    case IR_READ: adjoint_add_at(g, operand, rewrite_indices(g->r, instr->indices), adjoint); break;
    case IR_TRANSFER: adjoint_add(g, operand, moved_back(g, operand, adjoint)); break;
    case IR_TOTAL: map_put(g->b->c, &g->totals, operand, adjoint); break;
    default:
        adjoint_add(g, operand, ir_convert(g->b, adjoint, derivative_dtype(operand->type.dtype)));
    }
}

// What is added to a tally has the adjoint of its total.
static void sweep_add_to(Reverse *g, const Instr *add) {
    Value *adjoint = map_get(&g->totals, add->operands.items[0]);
    adjoint_add_part(g, add->operands.items[1],
                     (Part){adjoint, rewrite_indices(g->r, add->indices)});
}

static void sweep_write(Reverse *g, const Instr *write) {
    adjoint_add_part(g, write->operands.items[1], g->written);
}

// The adjoints of the results, or NULL if no gradient passes through the instruction.
static Part *take_results(Reverse *g, const Instr *instr) {
    Part *parts = NEW_ARRAY(g->b->c, Part, instr->results.count + 1);
    bool any = instr_contributes(&g->activity, instr);
    for (int i = 0; i < instr->results.count; i++) {
        parts[i] = adjoint_take_part(g, instr->results.items[i]);
        any |= parts[i].whole != NULL;
    }
    return any ? parts : NULL;
}

static void sweep_rule(Reverse *g, const Instr *rule) {
    const Part *parts = take_results(g, rule);
    if (!parts) return;
    ValueList given = {0}, arguments = rule_arguments(rule);
    for (int i = 0; i < rule->results.count; i++) VEC_PUSH(g->b->c, given, part_value(g, parts[i]));
    ValueList adjoints = apply_rule(g->r, rule, false, given);
    for (int i = 0; i < arguments.count; i++) adjoint_add(g, arguments.items[i], adjoints.items[i]);
}

// An element that the first run has stored is read back, and not computed again. The result of a
// rule is not: it must be what the replayed arguments give, to the last bit.
static void reuse_element(Reverse *g, const Instr *nest, int position, const Index *axis) {
    const Value *result = nest->results.items[position];
    const Value *yield = nest->blocks[0]->yields.items[position];
    if (yield->block != nest->blocks[0] || !(value_def(yield, IR_NEST) || value_def(yield, IR_OP)))
        return;
    const Part *outer = map_get(&g->primals, result);
    Part stored = part_at(g, outer ? *outer : (Part){.whole = rewrite_value(g->r, result)}, axis);
    if (yield->type.rank)
        map_put(g->b->c, &g->primals, yield, compiler_copy(g->b->c, &stored, sizeof stored));
    else
        rewrite_bind(g->r, yield, part_value(g, stored));
}

static void sweep_nest(Reverse *g, const Instr *old) {
    Part *adjoints = take_results(g, old), written = g->written;
    if (!adjoints) return;
    const Block *body = old->blocks[0];
    // A sum's adjoint is read once, and not at each step.
    for (int i = 0; i < old->results.count; i++)
        if (!old->results.items[i]->type.rank)
            adjoints[i] = (Part){.whole = part_value(g, adjoints[i])};
    Instr *nest = rewrite_open_nest(g->r, old);
    const Index *axis = index_var(g->b->algebra, nest_axis(nest));
    make_home(g, body);
    replay_block(g, body);
    rewrite_locate(g->r, old);
    for (int i = 0; i < old->results.count; i++) {
        bool stacks = old->combines.items[i] == COMBINE_STACK;
        if (stacks) reuse_element(g, old, i, axis);
        adjoint_add_part(g, body->yields.items[i],
                         stacks ? part_at(g, adjoints[i], axis) : adjoints[i]);
    }
    if (!old->results.count) g->written = part_at(g, written, axis);
    sweep_block(g, body);
    g->written = written;
    ir_end_nest_here(g->b, nest);
}

static void sweep_if(Reverse *g, const Instr *old) {
    const Part *adjoints = take_results(g, old);
    if (!adjoints) return;
    Slots slots = {0};
    chains_through(g, old, &slots);
    ValueList before = slots_after(g->b->c, (ValueList){0}, slots), sides[2];
    Instr *branch = ir_begin_if(g->b, rewrite_value(g->r, old->operands.items[0]));
    for (int side = 0; side < 2; side++) {
        const Block *block = old->blocks[side];
        g->b->block = branch->blocks[side];
        slots_set(slots, before);
        chains_bind_before(g, old);
        restore_cursors(g, old);
        make_home(g, block);
        replay_block(g, block);
        rewrite_locate(g->r, old);
        for (int i = 0; i < old->results.count; i++) {
            if (block->yields.items[i]->type.rank)
                g->b->placement = block->yields.items[i]->placement;
            adjoint_add_part(g, block->yields.items[i], adjoints[i]);
        }
        sweep_block(g, block);
        sides[side] = slots_after(g->b->c, (ValueList){0}, slots);
    }
    slots_set(slots, ir_end_if(g->b, branch, sides[0], sides[1]));
    chains_bind_before(g, old);
}

static void sweep_instr(Reverse *g, const Instr *instr) {
    rewrite_locate(g->r, instr);
    bool is_swept = instr_is_active(&g->activity, instr);
    if (instr->kind == IR_LOOP && is_swept && sweep_loop(g, instr)) return;
    chains_rewind_before(g, instr);
    if (!is_swept) return;
    switch (instr->kind) {
    case IR_NEST: sweep_nest(g, instr); break;
    case IR_IF: sweep_if(g, instr); break;
    case IR_UPDATE: sweep_update(g, instr); break;
    case IR_RULE: sweep_rule(g, instr); break;
    case IR_WRITE: sweep_write(g, instr); break;
    case IR_ADD_TO: sweep_add_to(g, instr); break;
    case IR_LOOP:
    case IR_TALLY: break;
    default: sweep_plain(g, instr);
    }
}

void sweep_block(Reverse *g, const Block *block) {
    for (int i = block->instrs.count - 1; i >= 0; i--) sweep_instr(g, block->instrs.items[i]);
}

void derive_in_reverse(Rewriter *r, const Instr *derive, const Uses *uses) {
    Derivative d = derivative_of(derive);
    InstrList range = derivative_range(derive);
    Reverse reverse = {.r = r, .b = &r->b, .uses = uses, .top = derive->parent}, *g = &reverse;
    g->activity = activity_find(r->b.c, d.inputs, range);
    run_first(g, range);
    make_home(g, g->top);
    rewrite_locate(r, derive);
    for (int i = 0; i < d.outputs.count; i++)
        adjoint_add(g, d.outputs.items[i], derivative_widened(r, d.seeds.items[i]));
    Map inputs = {0};
    for (int i = 0; i < d.inputs.count; i++)
        map_put(r->b.c, &inputs, d.inputs.items[i]->def, derive->results.items[i]);
    for (int i = range.count - 1; i >= 0; i--) {
        const Value *result = map_get(&inputs, range.items[i]);
        if (!result) {
            sweep_instr(g, range.items[i]);
            continue;
        }
        rewrite_locate(r, derive);
        const Value *input = range.items[i]->results.items[0];
        rewrite_bind(r, result, derivative_narrowed(r, input, adjoint_take(g, input)));
    }
}

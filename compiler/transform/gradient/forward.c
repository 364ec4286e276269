// Forward derivatives: each active value gets a tangent beside it.
#include "transform/gradient/derivative.h"

#include "ir/nest.h"

typedef struct {
    Rewriter *r;
    Builder *b;
    Activity activity;
    Map tangents;       // By old value. None stands for zeros.
    const Value *muted; // An operand of the current sum's term, whose share is made apart.
    const Instr *term;
    Slots slots; // Of the branch or loop that is being copied, for its active results.
} Forward;

static Value *tangent_of(const Forward *f, const Value *old) { return map_get(&f->tangents, old); }

static void set_tangent(Forward *f, const Value *old, Value *tangent) {
    map_put(f->b->c, &f->tangents, old, tangent);
}

static Value *tangent_or_zeros(Forward *f, const Value *old) {
    return tangent_of(f, old) ? tangent_of(f, old) : derivative_zeros(f->r, old);
}

static void forward_block(Forward *f, const Block *block);

static Value *through_op(Forward *f, const Instr *op) {
    Value *sum = NULL;
    for (int i = 0; i < op->operands.count; i++) {
        Value *tangent = tangent_of(f, op->operands.items[i]);
        if (!tangent || (op == f->term && op->operands.items[i] == f->muted)) continue;
        Value *share = times_partial(f->r, op, i, tangent);
        sum = sum ? ir_binary(f->b, OP_ADD, sum, share) : share;
    }
    return sum;
}

// For an instruction that has been copied, and does to a tangent what it does to its operand.
static Value *through_linear(Forward *f, const Instr *instr) {
    Value *tangent = tangent_of(f, instr->operands.items[0]);
    const Value *result = instr->results.items[0];
    if (!tangent) return NULL;
    switch (instr->kind) {
    case IR_READ: return ir_read(f->b, tangent, rewrite_indices(f->r, instr->indices).items);
    case IR_TOTAL: return ir_total(f->b, tangent);
    case IR_TRANSFER: {
        bool has_gpu = instr->operands.count > 1;
        return ir_transfer(f->b, tangent,
                           has_gpu ? rewrite_value(f->r, instr->operands.items[1]) : NULL);
    }
    default: return ir_convert(f->b, tangent, derivative_dtype(result->type.dtype));
    }
}

// The tangents of a nest's active results. With `gives_values`, it is the nest's own copy too.
static void copy_nest(Forward *f, const Instr *old, bool gives_values) {
    const Block *body = old->blocks[0];
    Instr *nest = rewrite_open_nest(f->r, old);
    forward_block(f, body);
    rewrite_locate(f->r, old);
    for (int i = 0; gives_values && i < body->yields.count; i++)
        rewrite_yield(f->r, nest, old, i, rewrite_value(f->r, body->yields.items[i]));
    for (int i = 0; i < body->yields.count; i++)
        if (is_active(&f->activity, old->results.items[i]))
            rewrite_yield(f->r, nest, old, i, tangent_or_zeros(f, body->yields.items[i]));
    Value **next = rewrite_close_nest(f->r, nest, old).items;
    for (int i = 0; gives_values && i < body->yields.count; i++)
        rewrite_bind(f->r, old->results.items[i], *next++);
    VEC_EACH (result, old->results)
        if (is_active(&f->activity, result)) set_tangent(f, result, *next++);
}

// The product that a sum adds up, if both its factors are active; otherwise NULL.
static const Instr *active_product(const Forward *f, const Instr *nest) {
    if (f->term || !nest_is(nest, COMBINE_SUM)) return NULL;
    while (nest_inner(nest) && nest_is(nest_inner(nest), COMBINE_SUM)) nest = nest_inner(nest);
    const Instr *term = value_op(nest->blocks[0]->yields.items[0], OP_MUL);
    if (!term || term->parent != nest->blocks[0]) return NULL;
    const Value *x = term->operands.items[0], *y = term->operands.items[1];
    return x != y && is_active(&f->activity, x) && is_active(&f->activity, y) ? term : NULL;
}

// Each factor gets a sum of its own, so that a contraction gives two contractions.
static void sum_each_factor(Forward *f, const Instr *nest, const Instr *term) {
    const Value *result = nest->results.items[0];
    Value *sums[2];
    f->term = term;
    for (int side = 0; side < 2; side++) {
        f->muted = term->operands.items[!side];
        copy_nest(f, nest, false);
        sums[side] = tangent_of(f, result);
    }
    f->term = NULL;
    set_tangent(f, result, ir_binary(f->b, OP_ADD, sums[0], sums[1]));
}

// Nests with one result fuse best, so only long work is shared between values and tangents.
static void through_nest(Forward *f, const Instr *nest) {
    if (nest->traits & HAS_WRITES || instr_holds(nest, IR_LOOP)) {
        copy_nest(f, nest, true);
        return;
    }
    rewrite_copy(f->r, nest);
    const Instr *term = active_product(f, nest);
    if (term)
        sum_each_factor(f, nest, term);
    else
        copy_nest(f, nest, false);
}

// `values` pairs up with the instruction's results, and the slots with its active ones.
static void load_slots(Forward *f, const Instr *instr, Slots slots, Value *const *values) {
    for (int i = 0, slot = 0; i < instr->results.count; i++)
        if (is_active(&f->activity, instr->results.items[i]))
            slots.items[slot++]->value = tangent_or_zeros(f, values[i]);
}

static void unload_slots(Forward *f, const Instr *instr, Slots slots, Value *const *values) {
    for (int i = 0, slot = 0; i < instr->results.count; i++)
        if (is_active(&f->activity, instr->results.items[i]))
            set_tangent(f, values[i], slots.items[slot++]->value);
}

static void copy_with_tangents(Rewriter *r, const Block *block) {
    Forward *f = r->pass;
    Slots slots = f->slots;
    bool is_loop = block->owner->kind == IR_LOOP;
    if (is_loop) unload_slots(f, block->owner, slots, block->params.items + 1);
    forward_block(f, block);
    load_slots(f, block->owner, slots, block->yields.items + is_loop);
    f->slots = slots;
}

static void through_branch_or_loop(Forward *f, const Instr *instr) {
    Slots slots = {0};
    for (int i = 0; i < instr->results.count; i++) {
        if (!is_active(&f->activity, instr->results.items[i])) continue;
        VEC_PUSH(f->b->c, slots, NEW(f->b->c, Slot));
        VEC_LAST(slots)->changes_size = instr->kind == IR_LOOP && loop_resizes(instr, i);
    }
    if (instr->kind == IR_LOOP) load_slots(f, instr, slots, instr->operands.items);
    f->slots = slots;
    rewrite_with_slots(f->r, instr, slots, copy_with_tangents);
    unload_slots(f, instr, slots, instr->results.items);
}

// The tangent comes first, since it may read what the update overwrites.
static void through_update(Forward *f, const Instr *old) {
    Instr *update = ir_begin_update(f->b, tangent_or_zeros(f, old->operands.items[0]));
    rewrite_bind_all(f->r, old->blocks[0]->params, update->blocks[0]->params);
    forward_block(f, old->blocks[0]);
    set_tangent(f, old->results.items[0], ir_end_update(f->b, update));
    rewrite_copy(f->r, old);
}

static void write_tangent(Forward *f, const Instr *write) {
    Instr *update = rewrite_value(f->r, write->operands.items[0])->block->owner;
    Value *tangent = tangent_or_zeros(f, write->operands.items[1]);
    ir_write(f->b, update, rewrite_indices(f->r, write->indices).items, tangent, write->flag)
        ->is_distinct = write->is_distinct;
}

static void through_rule(Forward *f, const Instr *rule) {
    ValueList given = {0}, arguments = rule_arguments(rule);
    VEC_EACH (argument, arguments) VEC_PUSH(f->b->c, given, tangent_of(f, argument));
    ValueList tangents = apply_rule(f->r, rule, true, given);
    for (int i = 0; i < tangents.count; i++)
        set_tangent(f, rule->results.items[i], tangents.items[i]);
}

static void through_plain(Forward *f, const Instr *instr) {
    rewrite_copy(f->r, instr);
    if (instr->kind == IR_RULE) {
        through_rule(f, instr);
    } else if (instr->kind == IR_ADD_TO) {
        Value *amount = tangent_of(f, instr->operands.items[1]);
        if (amount)
            ir_add_to(f->b, tangent_of(f, instr->operands.items[0]),
                      rewrite_indices(f->r, instr->indices).items, amount);
    } else {
        const Value *result = instr->results.items[0];
        set_tangent(f, result,
                    instr->kind == IR_TALLY ? ir_tally(f->b, derivative_type(f->r, result))
                    : instr->kind == IR_OP  ? through_op(f, instr)
                                            : through_linear(f, instr));
    }
}

static void forward_instr(Forward *f, const Instr *instr) {
    rewrite_locate(f->r, instr);
    if (!instr_is_active(&f->activity, instr))
        rewrite_copy(f->r, instr);
    else if (instr->kind == IR_NEST)
        through_nest(f, instr);
    else if (instr->kind == IR_IF || instr->kind == IR_LOOP)
        through_branch_or_loop(f, instr);
    else if (instr->kind == IR_UPDATE)
        through_update(f, instr);
    else if (instr->kind == IR_WRITE)
        write_tangent(f, instr);
    else
        through_plain(f, instr);
}

static void forward_block(Forward *f, const Block *block) {
    VEC_EACH (instr, block->instrs) forward_instr(f, instr);
}

void derive_forward(Rewriter *r, const Instr *derive) {
    Derivative d = derivative_of(derive);
    InstrList range = derivative_range(derive);
    Forward f = {.r = r, .b = &r->b, .activity = activity_find(r->b.c, d.inputs, range)};
    r->visit = NULL;
    r->pass = &f;
    Map seeds = {0};
    for (int i = 0; i < d.inputs.count; i++)
        map_put(r->b.c, &seeds, d.inputs.items[i]->def, d.seeds.items[i]);
    VEC_EACH (instr, range) {
        forward_instr(&f, instr);
        const Value *seed = map_get(&seeds, instr);
        if (seed) set_tangent(&f, instr->results.items[0], derivative_widened(r, seed));
    }
    rewrite_locate(r, derive);
    for (int i = 0; i < d.outputs.count; i++) {
        const Value *output = d.outputs.items[i];
        rewrite_bind(r, derive->results.items[i],
                     derivative_narrowed(r, output, tangent_of(&f, output)));
    }
}

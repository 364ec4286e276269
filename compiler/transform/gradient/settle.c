// Makes tallies into plain IR, the innermost first, so that no root holds a tally of its own.
// Outside the roots, what a tally has come to is an ordinary value, which branches and loops pass
// on.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/gradient/contribution.h"
#include "transform/gradient/partials.h"

static bool is_due(const Settler *s, const Value *tally) {
    return nests_around(tally->block) == s->depth;
}

static int deepest_tally(const Block *block, int depth) {
    int deepest = -1;
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_TALLY && depth > deepest) deepest = depth;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
            int inner = deepest_tally(instr->blocks[side], depth + (instr->kind == IR_NEST));
            if (inner > deepest) deepest = inner;
        }
    }
    return deepest;
}

static void note_carried(Settler *s, const Instr *owner, Value *tally) {
    ValueList *tallies = map_get(&s->carried, owner);
    if (!tallies) map_put(s->c, &s->carried, owner, tallies = NEW(s->c, ValueList));
    VEC_EACH (known, *tallies)
        if (known == tally) return;
    VEC_PUSH(s->c, *tallies, tally);
}

static void note_addition(Settler *s, const Instr *add, InstrList *roots) {
    Value *tally = add->operands.items[0];
    Contribution *contribution = contribution_find(s->c, add);
    const Instr *outer = contribution ? contribution->root : add;
    for (const Block *block = outer->parent; block != tally->block; block = block->parent)
        note_carried(s, block->owner, tally);
    if (!contribution) return;
    Contributions *all = map_get(&s->roots, outer);
    if (!all) VEC_PUSH(s->c, *roots, (Instr *)outer);
    if (!all) map_put(s->c, &s->roots, outer, all = NEW(s->c, Contributions));
    VEC_PUSH(s->c, *all, contribution);
}

static void find_additions(Settler *s, const Block *block, InstrList *roots) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_ADD_TO && is_due(s, instr->operands.items[0]))
            note_addition(s, instr, roots);
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            if (instr->traits & HAS_WRITES) find_additions(s, instr->blocks[side], roots);
    }
}

static Slot *sum_of(Settler *s, const Value *tally) { return map_get(&s->sums, tally); }

static Value *sum_or_zeros(Settler *s, const Value *tally) {
    Slot *sum = sum_of(s, tally);
    return sum->value ? sum->value : derivative_zeros(&s->r, tally);
}

static void add_outside_nests(Settler *s, const Instr *add) {
    Builder *b = &s->r.b;
    const Value *tally = add->operands.items[0];
    Value *amount = rewrite_value(&s->r, add->operands.items[1]);
    Slot *sum = sum_of(s, tally);
    if (tally->type.rank) b->placement = tally->placement;
    if (!add->indices.count) {
        sum->value = add_whole(b, sum->value, amount);
        return;
    }
    Instr *update = ir_begin_update(b, sum_or_zeros(s, tally));
    ir_write(b, update, rewrite_indices(&s->r, add->indices).items, amount, true);
    sum->value = ir_end_update(b, update);
}

// What is left of the root comes first, since it has the checks that make the rest safe.
static void settle_root(Settler *s, const Instr *root, Contributions contributions) {
    rewrite_copy(&s->r, root);
    stack_heavy_work(s, contributions);
    VEC_EACH (contribution, contributions) {
        Slot *sum = sum_of(s, contribution->tally);
        sum->value = add_contribution(s, contribution, sum->value);
    }
}

static void pass_sums_through(Settler *s, const Instr *instr, ValueList tallies) {
    Slots slots = {0};
    VEC_EACH (tally, tallies) {
        sum_of(s, tally)->value = sum_or_zeros(s, tally);
        VEC_PUSH(s->c, slots, sum_of(s, tally));
    }
    rewrite_with_slots(&s->r, instr, slots, rewrite_block);
}

static bool settle_instr(Rewriter *r, const Instr *instr) {
    Settler *s = (Settler *)r;
    const Contributions *contributions = map_get(&s->roots, instr);
    const ValueList *tallies = map_get(&s->carried, instr);
    if (instr->kind == IR_TALLY) {
        map_put(s->c, &s->sums, instr->results.items[0], NEW(s->c, Slot));
        return false;
    }
    if (instr->kind == IR_ADD_TO) {
        bool is_own = is_due(s, instr->operands.items[0]);
        if (is_own && nests_around(instr->parent) == s->depth) add_outside_nests(s, instr);
        return is_own || s->is_slicing;
    }
    if (instr->kind == IR_TOTAL && is_due(s, instr->operands.items[0]))
        rewrite_bind(r, instr->results.items[0], sum_or_zeros(s, instr->operands.items[0]));
    else if (contributions)
        settle_root(s, instr, *contributions);
    else if (tallies)
        pass_sums_through(s, instr, *tallies);
    else
        return read_stacked(s, instr);
    return true;
}

static bool localise_instr(Rewriter *r, const Instr *instr) {
    Settler *s = (Settler *)r;
    const Contributions *contributions = map_get(&s->roots, instr);
    if (!contributions || !wants_local_tallies(s->c, *contributions)) return add_locally(s, instr);
    localise(s, *contributions);
    return true;
}

// Settles the tallies at one depth, unless some root must first get deeper ones of its own.
static Function *settle_depth(const Function *f, int depth) {
    Settler s = {.r = rewrite_begin(f, settle_instr, NULL), .c = f->algebra->c, .depth = depth};
    InstrList roots = {0};
    find_additions(&s, f->body, &roots);
    VEC_EACH (root, roots)
        if (wants_local_tallies(s.c, *(Contributions *)map_get(&s.roots, root)))
            s.r.visit = localise_instr;
    return rewrite_end(&s.r);
}

Function *settle_tallies(const Function *f) {
    f = pad_tallies(split_repeats(f));
    while (function_holds(f, IR_TALLY)) {
        f = inline_scratch(f);
        f = settle_depth(f, deepest_tally(f->body, 0));
    }
    return (Function *)f;
}

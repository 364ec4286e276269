// Runs the differentiated code, for the first time or again. A replay prints nothing, writes to
// nothing outside itself, and takes what was drawn or loaded from journals.
#include "transform/gradient/reverse.h"

#include "ir/nest.h"

Slots journal_slots(Reverse *g, const Instr *instr, bool cursors_only) {
    Slots slots = {0};
    VEC_EACH (log, g->logs) {
        bool moves = false;
        VEC_EACH (site, log.sites) moves |= site == instr || instr_contains(instr, site->parent);
        if (!moves || log.journal->state == JOURNAL_IS_IDLE) continue;
        VEC_PUSH(g->b->c, slots, log.journal->cursor);
        if (!cursors_only && log.journal->state == JOURNAL_RECORDS)
            VEC_PUSH(g->b->c, slots, log.journal->tape);
    }
    return slots;
}

typedef struct {
    Slots slots;
    ValueList values;
} Cursors;

static void note_cursors(Reverse *g, const Instr *instr) {
    Cursors *cursors = NEW(g->b->c, Cursors);
    cursors->slots = journal_slots(g, instr, true);
    cursors->values = slots_after(g->b->c, (ValueList){0}, cursors->slots);
    map_put(g->b->c, &g->cursors, instr, cursors);
}

void restore_cursors(Reverse *g, const Instr *instr) {
    const Cursors *cursors = map_get(&g->cursors, instr);
    slots_set(cursors->slots, cursors->values);
}

Value *restored(Reverse *g, const Value *old, Value *loaded) {
    if (!old->low || !index_is_const(old->low)) return loaded;
    Algebra *a = g->b->algebra;
    return ir_index(g->b, index_max(a, ir_as_index(a, loaded), old->low));
}

static bool is_effect(const Instr *instr) {
    return !instr->blocks[0] && instr->traits & HAS_EFFECTS;
}

static void run_effect(Reverse *g, const Instr *instr) {
    if (!g->replayed) rewrite_copy(g->r, instr);
    VEC_EACH (result, instr->results) {
        Journal *journal = map_get(&g->draws, result);
        if (!journal) continue;
        if (!g->replayed) {
            journal_append(g->b, journal, rewrite_value(g->r, result));
            continue;
        }
        Value *loaded = journal_next(g->b, journal, rewrite_type(g->r, result->type));
        rewrite_bind(g->r, result, restored(g, result, loaded));
    }
}

// A check in a nest goes with the elements that need it, so it may not have run yet.
static bool is_done_with(const Reverse *g, const Instr *instr) {
    if (!g->replayed) return false;
    if (instr->kind == IR_CHECK) return nests_around(instr->parent) == nests_around(g->top);
    if (instr->kind != IR_WRITE && instr->kind != IR_ADD_TO) return false;
    const Block *target = instr->operands.items[0]->block;
    return !block_contains(g->replayed, instr->kind == IR_WRITE ? target->parent : target);
}

static bool run_instr(Rewriter *r, const Instr *instr) {
    Reverse *g = r->pass;
    if (is_done_with(g, instr)) return true;
    if (is_effect(instr)) {
        run_effect(g, instr);
    } else if (instr->kind == IR_RULE) {
        r->visit = NULL;
        rewrite_copy(r, instr);
        r->visit = run_instr;
    } else if (instr->kind == IR_IF || instr->kind == IR_LOOP) {
        rewrite_with_slots(r, instr, journal_slots(g, instr, false), rewrite_block);
    } else {
        if (instr->kind == IR_UPDATE) chain_note_update(g, instr);
        return false;
    }
    return true;
}

// These are the instructions that will be swept next, so their loops are taped.
static void run_for_sweep(Reverse *g, InstrList instrs) {
    VEC_EACH (instr, instrs) {
        if (instr->blocks[0]) note_cursors(g, instr);
        if (instr->kind == IR_LOOP && instr_is_active(&g->activity, instr))
            tape_loop(g, instr);
        else if (map_get(&g->loaded, instr))
            rewrite_bind(g->r, instr->results.items[0], map_get(&g->loaded, instr));
        else
            rewrite_instr(g->r, instr);
        chain_follow(g, instr);
    }
}

static void open_journals(Reverse *g, const Instr *instr) {
    for (int i = 0; is_effect(instr) && i < instr->results.count; i++) {
        const Value *result = instr->results.items[i];
        Log log = {0};
        g->b->at = instr->at;
        g->b->placement = result->placement;
        log.journal = journal_new(g->b, result->type.dtype);
        VEC_PUSH(g->b->c, log.sites, (Instr *)instr);
        VEC_PUSH(g->b->c, g->logs, log);
        map_put(g->b->c, &g->draws, result, log.journal);
    }
    for (int side = 0; (instr->kind == IR_IF || instr->kind == IR_LOOP) && side < 2; side++)
        if (instr->blocks[side])
            VEC_EACH (inner, instr->blocks[side]->instrs) open_journals(g, inner);
}

void run_first(Reverse *g, InstrList range) {
    g->r->visit = run_instr;
    g->r->pass = g;
    VEC_EACH (instr, range)
        if (instr->blocks[0] && instr_is_active(&g->activity, instr)) open_journals(g, instr);
    run_for_sweep(g, range);
    VEC_EACH (log, g->logs)
        if (log.journal->state == JOURNAL_RECORDS) log.journal->state = JOURNAL_REPLAYS;
}

void replay_block(Reverse *g, const Block *block) {
    g->replayed = block;
    run_for_sweep(g, block->instrs);
}

// A loop that fills a table a row at a time would save the whole table at each step. Such a table
// is a chain: each version is made from the one before by a small update, or by a branch or a loop
// of those. It notes what it overwrites, and the sweep puts that back, in place.
#include "transform/gradient/reverse.h"

#include "ir/box.h"
#include "ir/nest.h"

typedef struct {
    Chain *chain;
    const Value *before;
} Link;

typedef struct {
    Algebra *algebra;
    ValueList versions, befores; // Those that the loop's sweep meets: none inside an inner loop.
    InstrList updates;
    bool may_repeat; // One step may write an element twice.
} Tracer;

static const Value *trace_block(Tracer *t, const Value *version, const Block *block);

// The version that a link starts from, or NULL if `version` is not the result of a link.
static const Value *trace_link(Tracer *t, const Value *version) {
    const Instr *def = version->def;
    Box box;
    if (def->kind == IR_UPDATE) {
        if (!box_find(def, &box) || box_covers_most(t->algebra, def, &box)) return NULL;
        t->may_repeat |= t->updates.count || !box_writes_apart(t->algebra, &box);
        VEC_PUSH(t->algebra->c, t->updates, (Instr *)def);
        return def->operands.items[0];
    }
    int position = result_position(version);
    const Block *first = def->blocks[0], *second = def->blocks[1];
    if (def->kind == IR_IF) {
        const Value *before = trace_block(t, first->yields.items[position], first);
        return before == trace_block(t, second->yields.items[position], second) ? before : NULL;
    }
    if (def->kind != IR_LOOP) return NULL;
    t->may_repeat = true;
    int outer_versions = t->versions.count;
    const Value *start = trace_block(t, first->yields.items[position + 1], first);
    t->versions.count = t->befores.count = outer_versions;
    return start == first->params.items[position + 1] ? def->operands.items[position] : NULL;
}

// Follows links back to a version that no instruction of the block makes. NULL if it cannot.
static const Value *trace_block(Tracer *t, const Value *version, const Block *block) {
    while (version && version->def && version->block == block) {
        const Value *before = trace_link(t, version);
        VEC_PUSH(t->algebra->c, t->versions, (Value *)version);
        VEC_PUSH(t->algebra->c, t->befores, (Value *)before);
        version = before;
    }
    return version;
}

static Journal *open_log(Reverse *g, DType dtype, InstrList updates) {
    VEC_PUSH(g->b->c, g->logs, ((Log){journal_new(g->b, dtype), updates}));
    return VEC_LAST(g->logs).journal;
}

Chain *chain_begin(Reverse *g, const Instr *loop, int position) {
    enum { FEWEST_ELEMENTS = 64 };
    const Block *body = loop->blocks[0];
    const Value *param = body->params.items[position + 1];
    if (type_elements(param->type) < FEWEST_ELEMENTS || loop_resizes(loop, position)) return NULL;
    Tracer t = {.algebra = g->b->algebra};
    if (trace_block(&t, body->yields.items[position + 1], body) != param) return NULL;
    Chain *chain = NEW(g->b->c, Chain);
    g->b->placement = param->placement;
    chain->updates = t.updates;
    chain->is_distinct = !t.may_repeat;
    chain->positions = open_log(g, DT_I64, t.updates);
    chain->elements = open_log(g, param->type.dtype, t.updates);
    VEC_PUSH(g->b->c, g->chains, chain);
    for (int i = 0; i < t.versions.count; i++)
        map_put(g->b->c, &g->links, t.versions.items[i],
                compiler_copy(g->b->c, &(Link){chain, t.befores.items[i]}, sizeof(Link)));
    return chain;
}

static void record(Reverse *g, Chain *chain, const Instr *update, const Box *box) {
    Builder *b = g->b;
    Value *base = rewrite_value(g->r, update->operands.items[0]);
    for (int side = 0; side < 2; side++) {
        Grid grid = box_open(g->r, box);
        IndexList at = rewrite_indices(g->r, box->write->indices);
        Value *item =
            side ? ir_read(b, base, at.items)
                 : ir_index(b, index_flatten(b->algebra, at.items, base->type.sizes, at.count));
        journal_append(b, side ? chain->elements : chain->positions,
                       ir_end_grid(b, &grid, item, COMBINE_STACK));
    }
}

void chain_note_update(Reverse *g, const Instr *update) {
    VEC_EACH (chain, g->chains) {
        bool is_own = false;
        VEC_EACH (own, chain->updates) is_own |= own == update;
        if (!is_own || chain->positions->state == JOURNAL_IS_IDLE) continue;
        Box box;
        box_find(update, &box);
        if (chain->positions->state == JOURNAL_RECORDS) {
            record(g, chain, update, &box);
            continue;
        }
        const Index *count = rewrite_index(g->r, nests_extent(g->b->algebra, box.nests, box.count));
        journal_skip(g->b, chain->positions, count);
        journal_skip(g->b, chain->elements, count);
    }
}

static bool is_only_yielded(const Reverse *g, const Value *version) {
    if (uses_of(g->uses, version)->count != 1) return false;
    VEC_EACH (yield, version->block->yields)
        if (yield == version) return true;
    return false;
}

// The last version need not be made again, unless it is read or a loop's taping makes it anyway.
void chain_follow(Reverse *g, const Instr *instr) {
    bool is_taped = instr->kind == IR_LOOP && instr_is_active(&g->activity, instr);
    VEC_EACH (result, instr->results) {
        const Link *link = map_get(&g->links, result);
        if (!link || (!is_taped && is_only_yielded(g, result))) continue;
        link->chain->state.value = rewrite_value(g->r, result);
        link->chain->at.value = link->chain->positions->cursor->value;
        link->chain->version = result;
    }
}

void chain_rewind(Reverse *g, Chain *chain, const Value *version) {
    Builder *b = g->b;
    Algebra *a = b->algebra;
    Type type = chain->state.value->type;
    const Index *end = ir_as_index(a, chain->at.value);
    const Index *count = index_sub(a, end, ir_as_index(a, chain->positions->cursor->value));
    count = index_max(a, count, index_const(a, 0));
    const Placement *placement = b->placement;
    b->placement = chain->state.value->placement;
    Instr *update = ir_begin_update(b, chain->state.value);
    Grid grid = ir_begin_grid(b, 1, &count);
    const Index *entry = index_sub(a, index_offset(a, end, -1), grid.axes[0]), *at[MAX_RANK];
    index_unflatten(a, ir_as_index(a, ir_read(b, chain->positions->tape->value, &entry)),
                    type.sizes, type.rank, at);
    ir_write(b, update, at, ir_read(b, chain->elements->tape->value, &entry), false)->is_distinct =
        chain->is_distinct;
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    b->placement = placement;
    chain->state.value = ir_end_update(b, update);
    chain->at.value = chain->positions->cursor->value;
    chain->version = version;
    rewrite_bind(g->r, version, chain->state.value);
}

void chains_rewind_before(Reverse *g, const Instr *instr) {
    VEC_EACH (result, instr->results) {
        const Link *link = map_get(&g->links, result);
        if (!link || link->chain->version != result) continue;
        restore_cursors(g, instr);
        chain_rewind(g, link->chain, link->before);
    }
}

void chains_through(Reverse *g, const Instr *instr, Slots *slots) {
    VEC_EACH (result, instr->results) {
        const Link *link = map_get(&g->links, result);
        if (!link || link->chain->version != link->before) continue;
        VEC_PUSH(g->b->c, *slots, &link->chain->state);
        VEC_PUSH(g->b->c, *slots, &link->chain->at);
    }
}

void chains_bind_before(Reverse *g, const Instr *instr) {
    VEC_EACH (result, instr->results) {
        const Link *link = map_get(&g->links, result);
        if (link && link->chain->version == link->before)
            rewrite_bind(g->r, link->before, link->chain->state.value);
    }
}

void chain_hand_back(Reverse *g, const Chain *inner, const Value *result) {
    const Link *link = map_get(&g->links, result);
    if (!link) return;
    restore_cursors(g, result->def);
    link->chain->state.value = inner->state.value;
    link->chain->at.value = link->chain->positions->cursor->value;
    link->chain->version = link->before;
    rewrite_bind(g->r, link->before, inner->state.value);
}

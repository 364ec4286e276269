// Marks backwards from the results and the effects, then sweeps.
#include "ir/prune.h"

#include "ir/nest.h"

typedef struct {
    const Function *f;
    bool *live;
} Pruner;

static bool is_live(const Pruner *p, const Value *value) {
    return p->live[value_slot(p->f, value)];
}

static void mark(Pruner *p, const Value *value);

static void mark_index(Pruner *p, const Index *x) {
    for (int i = 0; i < x->value_count; i++) mark(p, x->values[i]);
}

static void mark(Pruner *p, const Value *value) {
    if (is_live(p, value)) return;
    p->live[value_slot(p->f, value)] = true;
    for (int axis = 0; axis < value->type.rank; axis++) mark_index(p, value->type.sizes[axis]);
}

static bool is_needed(const Pruner *p, const Instr *instr) {
    VEC_EACH (result, instr->results)
        if (is_live(p, result)) return true;
    return instr->traits & (HAS_WRITES | HAS_EFFECTS) || instr_must_run(instr);
}

static void mark_block(Pruner *p, const Block *block);

// A carried value lives if it is used after the loop, or in it by something that lives.
static void mark_loop(Pruner *p, const Instr *loop) {
    const Block *body = loop->blocks[0];
    mark(p, body->yields.items[0]);
    for (bool again = true; again;) {
        for (int i = 0; i < loop->results.count; i++) {
            if (!is_live(p, loop->results.items[i])) continue;
            mark(p, loop->operands.items[i]);
            mark(p, body->params.items[i + 1]);
            mark(p, body->yields.items[i + 1]);
        }
        mark_block(p, body);
        again = false;
        for (int i = 0; i < loop->results.count; i++) {
            if (is_live(p, loop->results.items[i]) || !is_live(p, body->params.items[i + 1]))
                continue;
            mark(p, loop->results.items[i]);
            again = true;
        }
        for (int i = 0; i < loop->results.count; i++)
            again |= is_live(p, loop->results.items[i]) && !is_live(p, body->params.items[i + 1]);
    }
}

static void mark_instr(Pruner *p, const Instr *instr) {
    VEC_EACH (index, instr->indices) mark_index(p, index);
    if (instr->kind == IR_LOOP) {
        mark_loop(p, instr);
        return;
    }
    VEC_EACH (operand, instr->operands) mark(p, operand);
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
        const Block *block = instr->blocks[side];
        for (int i = 0; i < block->yields.count; i++)
            if (instr->kind == IR_RULE || is_live(p, instr->results.items[i]))
                mark(p, block->yields.items[i]);
        mark_block(p, block);
    }
}

static void mark_block(Pruner *p, const Block *block) {
    for (int i = block->instrs.count - 1; i >= 0; i--)
        if (is_needed(p, block->instrs.items[i])) mark_instr(p, block->instrs.items[i]);
}

// Keeps the values from `first` on that pair up with a live result.
static void keep_paired(const Pruner *p, const Instr *instr, ValueList *values, int first) {
    int kept = first;
    for (int i = 0; i < instr->results.count; i++)
        if (is_live(p, instr->results.items[i])) values->items[kept++] = values->items[first + i];
    values->count = kept;
}

static void sweep_results(const Pruner *p, Instr *instr) {
    bool is_loop = instr->kind == IR_LOOP;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        keep_paired(p, instr, &instr->blocks[side]->yields, is_loop);
    if (is_loop) {
        keep_paired(p, instr, &instr->operands, 0);
        keep_paired(p, instr, &instr->blocks[0]->params, 1);
    }
    int kept = 0;
    for (int i = 0; i < instr->combines.count; i++)
        if (is_live(p, instr->results.items[i]))
            instr->combines.items[kept++] = instr->combines.items[i];
    instr->combines.count = kept;
    keep_paired(p, instr, &instr->results, 0);
}

static void sweep_block(const Pruner *p, Block *block) {
    int kept = 0;
    VEC_EACH (instr, block->instrs) {
        if (!is_needed(p, instr)) continue;
        block->instrs.items[kept++] = instr;
        if (instr->blocks[0] && instr->kind != IR_UPDATE && instr->kind != IR_RULE)
            sweep_results(p, instr);
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            sweep_block(p, instr->blocks[side]);
    }
    block->instrs.count = kept;
}

void ir_prune(Function *f) {
    Pruner p = {f, VALUE_TABLE(f, bool)};
    VEC_EACH (result, f->body->yields) mark(&p, result);
    mark_block(&p, f->body);
    sweep_block(&p, f->body);
}

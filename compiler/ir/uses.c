#include "ir/uses.h"

#include <limits.h>

static Use *use_of(Uses *uses, const Value *value) { return (Use *)uses_of(uses, value); }

static void visit_block(Uses *uses, const Block *block, int *position) {
    VEC_EACH (instr, block->instrs) {
        ++*position;
        VEC_EACH (result, instr->results) use_of(uses, result)->position = *position;
        VEC_EACH (operand, instr->operands) {
            Use *use = use_of(uses, operand);
            use->count++;
            if (instr->kind == IR_READ) VEC_PUSH(uses->f->algebra->c, use->reads, instr);
            bool consumes = instr->kind == IR_UPDATE || instr->kind == IR_LOOP;
            if (consumes && operand->type.rank && !use->consumer) use->consumer = instr;
        }
        VEC_EACH (index, instr->indices)
            for (int i = 0; i < index->value_count; i++) use_of(uses, index->values[i])->count++;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            visit_block(uses, instr->blocks[side], position);
    }
    VEC_EACH (yield, block->yields) use_of(uses, yield)->count++;
}

Uses uses_find(const Function *f) {
    Uses uses = {f, VALUE_TABLE(f, Use)};
    int position = 0;
    visit_block(&uses, f->body, &position);
    return uses;
}

typedef struct {
    const Uses *uses;
    const Instr *instr;
    int deadline;
} Deadline;

static void note_consumer(void *data, Value *used) {
    Deadline *d = data;
    const Instr *consumer = uses_of(d->uses, used)->consumer;
    if (!consumer || instr_contains(d->instr, consumer->parent)) return;
    int position = uses_position(d->uses, consumer);
    if (position <= uses_position(d->uses, d->instr)) return;
    // An update may still read what it overwrites: staging sees to that.
    if (consumer->kind == IR_UPDATE) position += instr_size(consumer);
    if (position < d->deadline) d->deadline = position;
}

int uses_deadline(const Uses *uses, const Instr *instr) {
    Deadline d = {uses, instr, INT_MAX};
    instr_visit_uses(instr, note_consumer, &d);
    return d.deadline;
}

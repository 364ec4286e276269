// Computes equal nests once, or equal branches. Each is spelled out as a list of words, in which
// the values inside it are numbered in order, and looked up among the nests that are still in
// scope.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

#include <string.h>

typedef struct {
    VEC(uint64_t) words;
    const Instr *nest;
} Spelling;

typedef struct {
    Compiler *c;
    const Function *f;
    bool (*is_worth_sharing)(const Instr *instr);
    Map spellings;
    const Value **same; // For each value, an earlier one that equals it, or NULL.
    int *numbers;       // Of the values inside the nest being spelled.
    int next_number;
    Spelling *spelling;
} Sharer;

static void put(Sharer *s, uint64_t word) { VEC_PUSH(s->c, s->spelling->words, word); }

static void put_value(Sharer *s, const Value *value) {
    int slot = value_slot(s->f, value);
    if (instr_contains(s->spelling->nest, value->block))
        put(s, ~(uint64_t)s->numbers[slot]);
    else
        put(s, (uint64_t)(s->same[slot] ? s->same[slot] : value)->id);
}

static void put_index(Sharer *s, const Index *x) {
    put(s, (uint64_t)x->constant);
    put(s, (uint64_t)x->term_count);
    for (int t = 0; t < x->term_count; t++) {
        put(s, (uint64_t)x->terms[t].coefficient);
        put(s, (uint64_t)x->terms[t].degree);
        for (int i = 0; i < x->terms[t].degree; i++) {
            const Atom *atom = x->terms[t].atoms[i];
            put(s, atom->kind);
            if (atom->kind == ATOM_VALUE) {
                put_value(s, atom->value);
                continue;
            }
            put_index(s, atom->left);
            put_index(s, atom->right);
        }
    }
}

static void put_values(Sharer *s, ValueList values) {
    put(s, (uint64_t)values.count);
    VEC_EACH (value, values) put_value(s, value);
}

static void number(Sharer *s, ValueList values) {
    VEC_EACH (value, values) {
        s->numbers[value_slot(s->f, value)] = s->next_number++;
        put(s, value->type.dtype);
    }
}

static void put_instr(Sharer *s, const Instr *instr) {
    put(s, instr->kind | instr->op << 8 | (unsigned)instr->flag << 16);
    put(s, instr->kind == IR_CHECK ? 0 : (uintptr_t)instr->text);
    put_values(s, instr->operands);
    put(s, (uint64_t)instr->indices.count);
    VEC_EACH (index, instr->indices) put_index(s, index);
    VEC_EACH (how, instr->combines) put(s, how);
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
        const Block *block = instr->blocks[side];
        number(s, block->params);
        put(s, (uint64_t)block->instrs.count);
        VEC_EACH (inner, block->instrs) put_instr(s, inner);
        put_values(s, block->yields);
    }
    number(s, instr->results);
}

static bool can_stand_for(const void *item, const void *probe) {
    const Spelling *x = item, *y = probe;
    return placements_equal(x->nest->placement, y->nest->placement) &&
           x->words.count == y->words.count && block_contains(x->nest->parent, y->nest->parent) &&
           !memcmp(x->words.items, y->words.items, sizeof(uint64_t) * (size_t)x->words.count);
}

static bool look_up(Sharer *s, const Instr *nest) {
    Spelling *spelling = s->spelling = NEW(s->c, Spelling);
    spelling->nest = nest;
    s->next_number = 0;
    put_instr(s, nest);
    uint64_t hash =
        hash_bytes(spelling->words.items, sizeof(uint64_t) * (size_t)spelling->words.count);
    const Spelling *earlier = map_find(&s->spellings, hash, can_stand_for, spelling);
    if (!earlier) map_add(s->c, &s->spellings, hash, spelling);
    for (int i = 0; earlier && i < nest->results.count; i++)
        s->same[value_slot(s->f, nest->results.items[i])] = earlier->nest->results.items[i];
    return earlier;
}

// A nest that reads nothing is cheaper to make again than to copy, and so is the row of another.
static bool is_costly_nest(const Instr *instr) {
    if (instr->kind != IR_NEST || !instr->results.count) return false;
    if (instr->traits & (HAS_WRITES | HAS_EFFECTS)) return false;
    VEC_EACH (yield, instr->parent->yields)
        if (yield->def == instr && instr->parent->owner) return false;
    return instr_size(instr) > instr->results.items[0]->type.rank;
}

static bool is_costly_branch(const Instr *instr) {
    return instr->kind == IR_IF && instr->results.count &&
           !(instr->traits & (HAS_WRITES | HAS_EFFECTS)) && instr_is_light(instr) &&
           outermost_nest(instr);
}

static void find_equal(Sharer *s, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (s->is_worth_sharing(instr) && look_up(s, instr)) continue;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_equal(s, instr->blocks[side]);
    }
}

static bool is_repeated(const void *pass, const Instr *instr) {
    const Sharer *s = pass;
    return instr->results.count && s->same[value_slot(s->f, instr->results.items[0])];
}

static void reuse(Rewriter *r, const Instr *nest) {
    const Sharer *s = r->pass;
    VEC_EACH (result, nest->results)
        rewrite_bind(r, result, rewrite_value(r, s->same[value_slot(s->f, result)]));
}

static Function *share(const Function *f, bool (*is_worth_sharing)(const Instr *instr)) {
    Sharer s = {.c = f->algebra->c,
                .f = f,
                .is_worth_sharing = is_worth_sharing,
                .same = VALUE_TABLE(f, const Value *),
                .numbers = VALUE_TABLE(f, int)};
    find_equal(&s, f->body);
    return rewrite_where(f, is_repeated, reuse, &s);
}

Function *share_nests(const Function *f) { return share(f, is_costly_nest); }

Function *share_branches(const Function *f) { return share(f, is_costly_branch); }

// Index notation often spells a costly term twice, as a softmax does with its exponential: once in
// a sum and once in the result. The first pass over the row keeps it, and the second reads it.
#include "transform/passes.h"

#include "ir/correspond.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { LEAST_STEPS = 64, MOST_STEPS = 1 << 16, MOST_COMPARED = 32, NESTS_SEARCHED = 4 };

static bool is_costly(const Instr *instr) { return instr->kind == IR_OP && op_is_long(instr->op); }

static bool is_pass_over_row(const Instr *nest) {
    const Instr *rows = nest->parent->owner;
    return nest->kind == IR_NEST && rows && rows->kind == IR_NEST && !instr_on_gpu(nest) &&
           !(outermost_nest(nest)->traits & HAS_WRITES) && nest_steps(nest) >= LEAST_STEPS &&
           nest_steps(nest) <= MOST_STEPS;
}

typedef struct {
    Algebra *algebra;
    Map twins; // For a term of a later nest, the earlier term that equals it.
    Map kept;  // For each such earlier nest, its one term that is kept.
    Map rows;  // For that term, the new tensor.
} Keeper;

static void match_terms(Keeper *k, const Instr *first, const Instr *second) {
    VEC_EACH (later, second->blocks[0]->instrs) {
        if (!is_costly(later) || map_get(&k->twins, later)) continue;
        VEC_EACH (term, first->blocks[0]->instrs) {
            const Instr *kept = map_get(&k->kept, first);
            if (!is_costly(term) || (kept && kept != term) ||
                !values_correspond(k->algebra, first, term->results.items[0], second,
                                   later->results.items[0], MOST_COMPARED))
                continue;
            map_put(k->algebra->c, &k->kept, first, term);
            map_put(k->algebra->c, &k->twins, later, term);
        }
    }
}

static void find_twins(Keeper *k, const Block *block) {
    InstrList sums = {0};
    VEC_EACH (instr, block->instrs) {
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_twins(k, instr->blocks[side]);
        if (!is_pass_over_row(instr)) continue;
        VEC_EACH (sum, sums)
            if (sums.count - sum_at <= NESTS_SEARCHED && nest_extent(sum) == nest_extent(instr))
                match_terms(k, sum, instr);
        if (nest_all(instr, combine_reduces)) VEC_PUSH(k->algebra->c, sums, instr);
    }
}

static bool keeps_or_reads(const void *keeper, const Instr *instr) {
    const Keeper *k = keeper;
    return map_get(&k->kept, instr) || map_get(&k->twins, instr);
}

static void keep_or_read(Rewriter *r, const Instr *old) {
    Keeper *k = r->pass;
    if (old->kind == IR_OP) {
        const Index *at = rewrite_index(r, index_var(k->algebra, nest_axis(old->parent->owner)));
        Value *row = map_get(&k->rows, map_get(&k->twins, old));
        rewrite_bind(r, old->results.items[0], ir_read(&r->b, row, &at));
        return;
    }
    const Instr *term = map_get(&k->kept, old);
    Instr *nest = rewrite_open_nest(r, old);
    rewrite_block(r, old->blocks[0]);
    VEC_EACH (yield, old->blocks[0]->yields)
        rewrite_yield(r, nest, old, yield_at, rewrite_value(r, yield));
    ir_yield(&r->b, nest, rewrite_value(r, term->results.items[0]), COMBINE_STACK);
    ValueList results = ir_end_nest_here(&r->b, nest);
    map_put(r->b.c, &k->rows, term, results.items[--results.count]);
    rewrite_bind_all(r, old->results, results);
}

Function *keep_terms(const Function *f) {
    Keeper k = {.algebra = f->algebra};
    find_twins(&k, f->body);
    return rewrite_where(f, keeps_or_reads, keep_or_read, &k);
}

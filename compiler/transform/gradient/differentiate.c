// Replaces each `derive` by the code of its derivative, the innermost first, so that an outer one
// meets only ordinary code and tallies. Marks and rules are dropped once none is left.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/gradient/derivative.h"

ValueList apply_rule(Rewriter *r, const Instr *rule, bool is_forward, ValueList given) {
    const Block *block = rule->blocks[is_forward];
    int count = rule->results.count;
    for (int i = 0; i < count; i++)
        rewrite_bind(r, block->params.items[i], rewrite_value(r, rule->results.items[i]));
    for (int i = 0; i < given.count; i++) {
        const Value *param = block->params.items[count + i];
        rewrite_bind(r, param, derivative_narrowed(r, param, given.items[i]));
    }
    RewriteVisit visit = r->visit;
    r->visit = NULL;
    rewrite_block(r, block);
    r->visit = visit;
    ValueList made = {0};
    VEC_EACH (yield, block->yields) VEC_PUSH(r->b.c, made, derivative_widened(r, yield));
    return made;
}

typedef struct {
    Compiler *c;
    Uses uses;
    Map owners; // For each instruction in the range of a derivative that is ready, its `derive`.
} Round;

static void find_ready(Round *round, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_ready(round, instr->blocks[side]);
        if (instr->kind != IR_DERIVE) continue;
        InstrList range = derivative_range(instr);
        bool is_ready = true;
        VEC_EACH (inner, range) is_ready &= !instr_holds(inner, IR_DERIVE);
        if (!is_ready) continue;
        VEC_EACH (inner, range) map_put(round->c, &round->owners, inner, instr);
        map_put(round->c, &round->owners, instr, instr);
    }
}

static bool expand(Rewriter *r, const Instr *instr) {
    Round *round = r->pass;
    const Instr *derive = map_get(&round->owners, instr);
    if (derive != instr) return derive != NULL;
    if (derive->flag)
        derive_forward(r, derive);
    else
        derive_in_reverse(r, derive, &round->uses);
    r->visit = expand;
    r->pass = round;
    return true;
}

static bool is_annotation(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_MARK || instr->kind == IR_RULE;
}

static void see_through(Rewriter *r, const Instr *instr) {
    for (int i = 0; i < instr->results.count; i++)
        rewrite_bind(r, instr->results.items[i], rewrite_value(r, instr->operands.items[i]));
}

Function *differentiate(const Function *f) {
    while (function_holds(f, IR_DERIVE)) {
        // A sum over a row that was only made for it should not have a row of derivatives.
        f = isolate_triples(factor_sums(inline_scratch(f)));
        Round round = {.c = f->algebra->c, .uses = uses_find(f)};
        find_ready(&round, f->body);
        Rewriter r = rewrite_begin(f, expand, &round);
        r.b.function->derivative_order++;
        f = rewrite_end(&r);
    }
    return rewrite_where(f, is_annotation, see_through, NULL);
}

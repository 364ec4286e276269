// `f[i] += g` and then `f[j] -= g` become one scatter, as do the corners of a cell that a particle
// is spread over. What they share is then computed once, and need not be stored.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

typedef struct {
    Uses uses;
    Map earlier; // For the later update of a pair, the earlier; and for that, itself.
} Joiner;

static const Instr *only_steps(const Block *block) {
    const Instr *nest = block->instrs.count == 1 ? block->instrs.items[0] : NULL;
    return nest && nest->kind == IR_NEST && !nest->results.count ? nest : NULL;
}

static const Instr *innermost_steps(const Instr *nest) {
    while (only_steps(nest->blocks[0])) nest = only_steps(nest->blocks[0]);
    return nest;
}

static bool only_adds_few(const Block *step) {
    VEC_EACH (instr, step->instrs) {
        if (instr->kind == IR_WRITE && (!instr->flag || instr->is_distinct)) return false;
        if (instr->blocks[0] && instr->traits & HAS_WRITES &&
            (instr->kind != IR_NEST || !nest_has_few_steps(instr) ||
             !only_adds_few(instr->blocks[0])))
            return false;
    }
    return true;
}

// The nest of an update that adds elements or short rows, at places that may collide; or NULL.
static const Instr *scatter_steps(Algebra *a, const Instr *update) {
    if (!update || update->kind != IR_UPDATE || instr_on_gpu(update) ||
        update->traits & (HAS_WRITES | HAS_EFFECTS))
        return NULL;
    const Instr *nest = only_steps(update->blocks[0]);
    const Instr *last = nest ? innermost_steps(nest) : NULL;
    return last && scatter_is_long(last) && !nest_writes_apart(a, last) &&
                   only_adds_few(last->blocks[0])
               ? nest
               : NULL;
}

static bool have_same_steps(const Instr *one, const Instr *other) {
    if (!one || !other) return one == other;
    return nest_extent(one) == nest_extent(other) &&
           have_same_steps(only_steps(one->blocks[0]), only_steps(other->blocks[0]));
}

static bool may_join(const Joiner *s, const Instr *first, const Instr *second) {
    Algebra *a = s->uses.f->algebra;
    const Instr *steps = scatter_steps(a, second);
    return steps && first == second->operands.items[0]->def && !map_get(&s->earlier, first) &&
           uses_of(&s->uses, first->results.items[0])->count == 1 &&
           have_same_steps(scatter_steps(a, first), steps) &&
           uses_position(&s->uses, second) <= uses_deadline(&s->uses, first);
}

static void find_pairs(Joiner *s, const Block *block) {
    Compiler *c = s->uses.f->algebra->c;
    Instr *last = NULL;
    VEC_EACH (instr, block->instrs) {
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_pairs(s, instr->blocks[side]);
        // A scatter that fails must do so before the next thing that is printed.
        if (instr->traits & HAS_EFFECTS) last = NULL;
        if (instr->kind != IR_UPDATE) continue;
        if (last && may_join(s, last, instr)) {
            map_put(c, &s->earlier, instr, last);
            map_put(c, &s->earlier, last, last);
        }
        last = instr;
    }
}

static void run_together(Rewriter *r, const Instr *one, const Instr *other) {
    Instr *nest = rewrite_open_nest(r, one);
    rewrite_bind_axis(r, other, rewrite_axis(r, one));
    if (only_steps(one->blocks[0])) {
        run_together(r, only_steps(one->blocks[0]), only_steps(other->blocks[0]));
    } else {
        rewrite_block(r, one->blocks[0]);
        rewrite_block(r, other->blocks[0]);
    }
    rewrite_close_nest(r, nest, one);
}

static bool is_paired(const void *joiner, const Instr *instr) {
    return map_get(&((const Joiner *)joiner)->earlier, instr) != NULL;
}

static void join(Rewriter *r, const Instr *second) {
    const Instr *first = map_get(&((Joiner *)r->pass)->earlier, second);
    if (first == second) return;
    Instr *update = ir_begin_update(&r->b, rewrite_value(r, first->operands.items[0]));
    rewrite_bind(r, first->blocks[0]->params.items[0], update->blocks[0]->params.items[0]);
    rewrite_bind(r, second->blocks[0]->params.items[0], update->blocks[0]->params.items[0]);
    run_together(r, only_steps(first->blocks[0]), only_steps(second->blocks[0]));
    rewrite_bind(r, second->results.items[0], ir_end_update(&r->b, update));
}

Function *join_scatters(const Function *f) {
    if (!function_holds(f, IR_UPDATE)) return (Function *)f;
    Joiner s = {.uses = uses_find(f)};
    find_pairs(&s, f->body);
    return rewrite_where(f, is_paired, join, &s);
}

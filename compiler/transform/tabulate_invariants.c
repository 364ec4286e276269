// The builder lifts a reduction out of the innermost nests that it ignores. One that ignores only
// an outer nest, as the norm of `b[j]` does inside maps over `i` and `j`, is made into a table
// here.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

typedef struct {
    const Instr *reduction;
    InstrList axes; // The nests between the ignored one and it, innermost first.
    Value *table;
} Invariant;
typedef VEC(Invariant *) Invariants;

typedef struct {
    Compiler *c;
    Map by_ignored, by_reduction;
    bool any;
} Tabulator;

static bool is_plain_nest(const Instr *instr) {
    return instr && instr->kind == IR_NEST && instr->indices.count == 1 &&
           !(instr->traits & ~MAY_MISBEHAVE);
}

// Gives the nearest nest with many steps that the reduction ignores, and the nests inside that.
static const Instr *find_ignored(Compiler *c, const Instr *reduction, InstrList *axes) {
    for (Instr *nest = reduction->parent->owner; is_plain_nest(nest); nest = nest->parent->owner) {
        if (axes->count && !nest_has_few_steps(nest) &&
            !value_varies_with(c, reduction->results.items[0], nest)) {
            VEC_EACH (inner, *axes)
                if (index_inside(nest_extent(inner), nest)) return NULL;
            return nest;
        }
        if (axes->count == MAX_RANK) break;
        VEC_PUSH(c, *axes, nest);
    }
    return NULL;
}

static void find_invariants(Tabulator *t, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        Invariant found = {.reduction = instr};
        bool is_reduction =
            is_plain_nest(instr) && instr->results.count == 1 && nest_all(instr, combine_reduces);
        const Instr *ignored = is_reduction && !nest_has_few_steps(instr)
                                   ? find_ignored(t->c, instr, &found.axes)
                                   : NULL;
        if (!ignored) {
            for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
                find_invariants(t, instr->blocks[side]);
            continue;
        }
        if (!map_get(&t->by_ignored, ignored))
            map_put(t->c, &t->by_ignored, ignored, NEW(t->c, Invariants));
        Invariant *kept = compiler_copy(t->c, &found, sizeof found);
        VEC_PUSH(t->c, *(Invariants *)map_get(&t->by_ignored, ignored), kept);
        map_put(t->c, &t->by_reduction, instr, kept);
        t->any = true;
    }
}

static void make_table(Rewriter *r, const Instr *ignored, Invariant *invariant) {
    Builder *b = &r->b;
    const Value *old = invariant->reduction->results.items[0];
    Grid grid = {0};
    rewrite_forget(r, ignored);
    for (int i = invariant->axes.count - 1; i >= 0; i--)
        grid.nests[grid.rank++] = rewrite_open_nest(r, invariant->axes.items[i]);
    Value *element = rewrite_slice_out_of(r, ignored, old, rewrite_index(r, nest_extent(ignored)));
    invariant->table = ir_end_grid(b, &grid, element, COMBINE_STACK);
}

static bool tabulate(Rewriter *r, const Instr *instr) {
    const Tabulator *t = r->pass;
    const Invariants *inside = map_get(&t->by_ignored, instr);
    if (inside) {
        rewrite_locate(r, instr);
        VEC_EACH (invariant, *inside) make_table(r, instr, invariant);
    }
    const Invariant *invariant = map_get(&t->by_reduction, instr);
    if (!invariant || !invariant->table) return false;
    const Index *at[MAX_RANK];
    VEC_EACH (nest, invariant->axes)
        at[invariant->axes.count - 1 - nest_at] =
            ir_as_index(r->b.algebra, rewrite_value(r, nest_axis(nest)));
    rewrite_bind(r, instr->results.items[0], ir_read(&r->b, invariant->table, at));
    return true;
}

Function *tabulate_invariants(const Function *f) {
    Tabulator t = {.c = f->algebra->c};
    find_invariants(&t, f->body);
    if (!t.any) return (Function *)f;
    Rewriter r = rewrite_begin(f, tabulate, &t);
    return rewrite_end(&r);
}

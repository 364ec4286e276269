// A product of a few rows wants other code than a product of many, and a model whose batch is left
// open is often called with a few. This finds the open sizes that make the rows of most products.
// Or else it finds a batch of large items, of which a single one would have a single thread.
// The driver then compiles the function again for small values of them.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/gpu_limits.h"
#include "ir/nest.h"

#include <string.h>

typedef struct {
    const Function *f;
    int products;
    int *votes; // For each parameter, how many products' rows it makes.
} Census;

static const Index *most_steps(Algebra *a, const Instr *const *nests, int count) {
    return index_upper_bound(a, nests_extent(a, nests, count), outermost_nest(nests[0]));
}

// The columns count if the rows are fixed, as in `weights @ x`. A convolution has many of both.
static void count_product(Census *census, const Contraction *found) {
    Algebra *a = census->f->algebra;
    const Index *rows = most_steps(a, found->maps, found->m_count);
    if (rows && index_is_const(rows))
        rows = most_steps(a, found->maps + found->m_count, found->map_count - found->m_count);
    census->products++;
    if (!rows || found->sum_count > 1) return;
    VEC_EACH (param, census->f->body->params)
        census->votes[param_at] += index_mentions(rows, param);
}

static void count_products(Census *census, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        Contraction found;
        if (contraction_match(census->f->algebra->c, instr, &found)) {
            count_product(census, &found);
            continue;
        }
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            count_products(census, instr->blocks[side]);
    }
}

// Each argument has its own parameter for a size that they share.
static bool is_same_size(const Value *x, const Value *y) {
    return x->low && y->low && x->name && y->name && strcmp(x->name, y->name) == 0;
}

// Whether each step is much work, and the maps that it starts with are too few to share that out.
static bool has_large_items(const Instr *nest) {
    enum { LARGE_CYCLES = 1 << 18 };
    double tasks = 1;
    for (const Instr *map = nest_inner(nest); map && nest_all(map, combine_stacks);
         map = nest_inner(map))
        tasks *= nest_steps(map);
    return nest_all(nest, combine_stacks) && tasks < FEW_STEPS &&
           block_cycles(nest->blocks[0]) >= LARGE_CYCLES;
}

static bool count_items(const void *census, const Instr *nest) {
    const Census *counts = census;
    if (nest->kind != IR_NEST || outermost_nest(nest) != nest || !has_large_items(nest))
        return false;
    VEC_EACH (param, counts->f->body->params)
        counts->votes[param_at] += index_as_var(nest_extent(nest)) == param;
    return false;
}

static int most_votes(const Census *census) {
    int most = 0;
    VEC_EACH (param, census->f->body->params)
        if (param->low && census->votes[param_at] > most) most = census->votes[param_at];
    return most;
}

static Function *mark_winners(const Census *census, bool of_items) {
    Compiler *c = census->f->algebra->c;
    ValueList params = census->f->body->params;
    int most = most_votes(census);
    bool *is_batch = NEW_ARRAY(c, bool, params.count);
    VEC_EACH (param, params)
        VEC_EACH (other, params)
            is_batch[param_at] |= census->votes[other_at] == most && is_same_size(param, other);
    Function *marked = compiler_copy(c, census->f, sizeof *marked);
    marked->is_batch = is_batch;
    marked->has_large_items = of_items;
    return marked;
}

// Each order of derivative multiplies the code, which from the second on is too much to repeat.
static bool can_have_versions(const Function *f) {
    return !function_uses_gpus(f) && f->derivative_order < 2;
}

Function *find_batch(const Function *f) {
    if (!can_have_versions(f)) return (Function *)f;
    Census rows = {f, .votes = NEW_ARRAY(f->algebra->c, int, f->body->params.count)};
    count_products(&rows, f->body);
    if (!most_votes(&rows) || 2 * most_votes(&rows) < rows.products) return (Function *)f;
    return mark_winners(&rows, false);
}

// This waits for fusion, which decides how many maps a kernel starts with.
Function *find_large_items(const Function *f) {
    if (f->is_batch || !can_have_versions(f)) return (Function *)f;
    Census items = {f, .votes = NEW_ARRAY(f->algebra->c, int, f->body->params.count)};
    VEC_EACH (instr, f->body->instrs) instr_any(instr, count_items, &items);
    return most_votes(&items) ? mark_winners(&items, true) : (Function *)f;
}

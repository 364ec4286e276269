// A map over a few lags or thresholds passes over the same data at each of its steps, as in an
// autocorrelation or a cost volume. This writes out a group of steps as sibling nests, which then
// merge and share their loads.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

#include <math.h>

enum { FEWEST_STEPS = 5, MOST_STEPS = 512, LARGEST = 40, USUAL_GROUP = 8, MANY_THRESHOLDS = 64 };
enum { FEWEST_TERMS = 512, TERMS_A_STEP = 8, LEAST_WORK = 1 << 20, MOST_TERM_CYCLES = 12 };

typedef struct {
    Algebra *algebra;
    const Instr *map;
    bool shares;  // Whether all steps read one run of many terms.
    bool has_lag; // Whether a read moves from step to step.
} Lags;

static const Index *stride_of(const Lags *s, const Instr *read, const Instr *nest) {
    return index_stride(s->algebra, access_position(s->algebra, read), nest_axis(nest));
}

// Whether the next step reads what a nest inside would come to next, or has just left.
static bool slides(const Lags *s, const Instr *read, const Index *lag) {
    for (const Instr *nest = read->parent->owner; nest != s->map; nest = nest->parent->owner) {
        const Index *step = stride_of(s, read, nest);
        if (step && (step == lag || step == index_scale(s->algebra, lag, -1))) return true;
    }
    return false;
}

// Whether a light reduction reads a new element for each of many terms, and not a filter's weights.
static bool is_long_pass(const Lags *s, const Instr *read) {
    enum { SHORTEST_RUN = 256 };
    const Instr *fold = read->parent->owner;
    if (!nest_all(fold, combine_folds) || block_cycles(fold->blocks[0]) > MOST_TERM_CYCLES)
        return false;
    double terms = 1, elements = 1;
    for (const Instr *nest = fold; nest != s->map; nest = nest->parent->owner) {
        if (!index_mentions(access_position(s->algebra, read), nest_axis(nest))) return false;
        bool is_map = nest_all(nest, combine_stacks);
        if (is_map && nest_has_few_steps(nest)) return false;
        terms *= nest_steps(nest);
        if (is_map) elements *= nest_steps(nest);
    }
    // Otherwise the lanes had better go along the steps, as they do for a window.
    return (elements > 1 ? terms / elements >= FEW_STEPS : nest_steps(fold) >= SHORTEST_RUN) &&
           terms >= fmax(FEWEST_TERMS, TERMS_A_STEP * nest_steps(s->map));
}

// Whether it keeps the steps from going side by side, or gives each of them data of its own.
static bool stands_alone(const void *lags, const Instr *instr) {
    Lags *s = (Lags *)lags;
    if (instr->blocks[0])
        return instr->kind != IR_NEST || index_inside(nest_extent(instr), s->map) ||
               nest_scans(instr);
    if (instr->kind != IR_READ || instr->parent->owner == s->map ||
        instr_contains(s->map, instr->operands.items[0]->block))
        return false;
    const Index *lag = stride_of(s, instr, s->map);
    if (!lag || index_uses_results(access_position(s->algebra, instr), s->map)) return true;
    s->has_lag |= !index_is(lag, 0);
    if (!index_is(lag, 0)) return !slides(s, instr, lag);
    s->shares |= is_long_pass(s, instr);
    return false;
}

static bool repeats_pass(const void *algebra, const Instr *map) {
    if (!nest_is(map, COMBINE_STACK) || map->flag || map->traits & ~MAY_MISBEHAVE ||
        !index_is_const(nest_extent(map)) || nest_steps(map) < FEWEST_STEPS ||
        nest_steps(map) > MOST_STEPS)
        return false;
    Lags s = {(Algebra *)algebra, map, false, false};
    if (instr_size(map) > LARGEST || instr_any(map, stands_alone, &s) || !s.shares) return false;
    // So many thresholds fill several vectors, which then share each term.
    if (!s.has_lag && nest_steps(map) >= MANY_THRESHOLDS &&
        !map->blocks[0]->yields.items[0]->type.rank)
        return false;
    return instr_cycles(map) * nest_steps_in_all(map) >= LEAST_WORK * nest_steps(map) &&
           !contraction_within(s.algebra->c, map) && !contraction_around(s.algebra->c, map);
}

// Of a lag in two directions, the inner one is taken.
static bool is_map_over_lags(const void *algebra, const Instr *map) {
    if (!repeats_pass(algebra, map)) return false;
    VEC_EACH (instr, map->blocks[0]->instrs)
        if (instr_any(instr, repeats_pass, algebra)) return false;
    return true;
}

// The size that repeats the fewest steps in the last group, and then the nearest to the usual.
static int64_t group_size(int64_t steps) {
    static const int64_t sizes[] = {USUAL_GROUP, 7, 9, 6, 10, 5, 4};
    int64_t best = USUAL_GROUP;
    for (int i = 0; i < COUNT_OF(sizes); i++)
        if ((sizes[i] - steps % sizes[i]) % sizes[i] < (best - steps % best) % best)
            best = sizes[i];
    return best;
}

static void group(Rewriter *r, const Instr *map) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    int64_t steps = nest_extent(map)->constant, size = group_size(steps);
    if (size == steps) {
        rewrite_write_out(r, map);
        return;
    }
    Grid groups = ir_begin_grid(b, 1, (const Index *[]){index_ceil_div(a, nest_extent(map), size)});
    ValueList members = {0};
    for (int64_t i = 0; i < size; i++) {
        const Index *step = index_offset(a, index_scale(a, groups.axes[0], size), i);
        rewrite_bind_axis(r, map, index_min(a, step, index_const(a, steps - 1)));
        rewrite_block(r, map->blocks[0]);
        VEC_PUSH(b->c, members, rewrite_value(r, map->blocks[0]->yields.items[0]));
    }
    groups.nests[0]->flag = true;
    Value *grouped = ir_end_grid(b, &groups, ir_stack(b, members), COMBINE_STACK);
    const Value *result = map->results.items[0];
    rewrite_bind(r, result, ir_reshape(b, grouped, rewrite_type(r, result->type)));
}

Function *group_lags(const Function *f) {
    return rewrite_cpu_where(f, is_map_over_lags, group, f->algebra);
}

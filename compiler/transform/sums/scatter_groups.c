// `(sum(if label[n] == k { x[n] } else { 0 } for n) for k)` passes over all the data for each
// group. Here one pass adds each term to the total of the only group that wants it.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/sums/ahead.h"
#include "transform/sums/choices.h"

enum { FEWEST_GROUPS = 12, FEWEST_TERMS = 256, MOST_KEYS = 4 };

// A test that some value equals the axis of an outer nest, plus an offset.
typedef struct {
    const Value *test, *value;
    int position;
    int64_t offset;
} Key;

typedef struct {
    Site site;
    Key keys[MOST_KEYS];
    int key_count;
    Axes key_axes, chooser_axes; // The second are those that the keys' values vary with.
    const Value *multiplied;     // If set, the term is this times 0 or 1.
    IndexList needs;             // Each must be >= 0.
} Groups;

static const Value *without_casts(const Value *x) {
    while (value_def(x, IR_CAST)) x = x->def->operands.items[0];
    return x;
}

// A narrower type must hold every value of the axis.
static bool find_key(Algebra *a, Groups *g, const Instr *test, int side) {
    const Site *s = &g->site;
    Value *group = test->operands.items[side];
    DType t = group->type.dtype;
    if (t != DT_I64 && value_def(group, IR_CAST)) group = group->def->operands.items[0];
    if (group->type.dtype != DT_I64 || !dtype_is_integer(t) || t == DT_U64) return false;
    Key key = {.test = test->results.items[0], .value = test->operands.items[!side]};
    Axes choosers = site_axes_of(a->c, s, key.value);
    for (; key.position < s->outer_count; key.position++) {
        const Instr *nest = s->nests[key.position];
        const Index *offset = index_sub(a, ir_as_index(a, group), index_var(a, nest_axis(nest)));
        Axes key_axes = g->key_axes | 1U << key.position;
        if (!index_is_const(offset) || offset->constant < 0 || offset->constant > INT32_MAX ||
            key_axes == g->key_axes || key_axes & (choosers | g->chooser_axes) ||
            !(choosers & ~site_outer_axes(s)))
            continue;
        key.offset = offset->constant;
        if (t != DT_I64)
            VEC_PUSH(a->c, g->needs,
                     index_sub(a,
                               index_const(a, combine_identity(COMBINE_MIN, t).i + 1 - key.offset),
                               nest_extent(nest)));
        g->keys[g->key_count++] = key;
        g->key_axes = key_axes;
        g->chooser_axes |= choosers;
        return true;
    }
    return false;
}

// Among the tests that are always made, and that must all hold.
static void find_keys(Algebra *a, Groups *g, const Value *condition) {
    if (g->key_count == MOST_KEYS || !instr_contains(g->site.nests[0], condition->block)) return;
    Choice choice;
    if (value_op(condition, OP_AND)) {
        VEC_EACH (part, condition->def->operands) find_keys(a, g, part);
    } else if (choice_find(condition, COMBINE_SUM, &choice)) {
        find_keys(a, g, choice.condition);
        if (choice_is_safe(&choice)) find_keys(a, g, choice.chosen);
    } else if (value_op(condition, OP_EQ) && !find_key(a, g, condition->def, 0)) {
        find_key(a, g, condition->def, 1);
    }
}

static void find_keys_of_factor(Algebra *a, Groups *g, const Value *factor) {
    if (without_casts(factor)->type.dtype == DT_BOOL) find_keys(a, g, without_casts(factor));
}

static void find_keys_of_term(Algebra *a, Groups *g) {
    const Value *term = site_term(&g->site);
    Choice choice;
    if (choice_find(term, g->site.how, &choice)) find_keys(a, g, choice.condition);
    if (g->site.how != COMBINE_SUM || g->key_count) return;
    find_keys_of_factor(a, g, term);
    for (int side = 0; value_op(term, OP_MUL) && side < 2 && !g->key_count; side++) {
        find_keys_of_factor(a, g, term->def->operands.items[side]);
        if (g->key_count && dtype_is_float(term->type.dtype))
            g->multiplied = term->def->operands.items[!side];
    }
}

static const void *plan_groups(Algebra *a, const Site *s) {
    Axes summed = site_all_axes(s) & ~site_outer_axes(s);
    if (!s->outer_count || s->how == COMBINE_PROD || instr_on_gpu(s->nests[0]) || !site_is_box(s) ||
        site_steps(s, summed) < FEWEST_TERMS)
        return NULL;
    Groups g = {.site = *s};
    find_keys_of_term(a, &g);
    if (!(g.key_axes & 1) || site_steps(s, g.key_axes) < FEWEST_GROUPS) return NULL;
    if (g.multiplied && site_axes_of(a->c, s, g.multiplied) & g.key_axes) return NULL;
    // With no steps of the others, a key need not be in its tensor's range.
    for (int i = 0; i < s->outer_count; i++)
        VEC_PUSH(a->c, g.needs, index_offset(a, nest_extent(s->nests[i]), -1));
    VEC_EACH (need, g.needs)
        if (index_is_const(need) && need->constant < 0) return NULL;
    return compiler_copy(a->c, &g, sizeof g);
}

// Sets each key's subscript in `at`. One that names no group goes to a spare place at the end, and
// has its term made as for the last group.
static void enter_group(Rewriter *r, const Groups *g, const Index **at) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    for (const Key *key = g->keys; key < g->keys + g->key_count; key++) {
        const Instr *nest = g->site.nests[key->position];
        const Index *groups = rewrite_index(r, nest_extent(nest));
        Value *place = ir_cast(b, rewrite_slice(r, g->site.nests[0], key->value), DT_U64);
        place = ir_binary(b, OP_SUB, place, ir_int(b, DT_U64, key->offset));
        place = ir_binary(b, OP_MIN, place, ir_cast(b, ir_index(b, groups), DT_U64));
        at[key->position] = ir_as_index(a, ir_cast(b, place, DT_I64));
        rewrite_bind_axis(r, nest, index_min(a, at[key->position], index_offset(a, groups, -1)));
        rewrite_bind(r, key->test, ir_bool(b, true));
    }
}

// Takes in the terms along `steps`, where the other axes now stand.
static Value *update_groups(Rewriter *r, const Groups *g, Axes steps, Value *totals) {
    Builder *b = &r->b;
    const Site *s = &g->site;
    Instr *update = ir_begin_update(b, totals);
    Grid terms = site_open(r, s, steps);
    const Index *at[MAX_RANK] = {0};
    enter_group(r, g, at);
    Grid row = site_open(r, s, site_outer_axes(s) & ~g->key_axes & ~g->chooser_axes);
    for (int i = 0; i < s->outer_count; i++)
        if (!at[i]) at[i] = rewrite_axis(r, s->nests[i]);
    Value *term = ir_cast(b, rewrite_slice(r, s->nests[0], site_term(s)), totals->type.dtype);
    if (s->how != COMBINE_SUM)
        term = ir_binary(b, combine_op(s->how), ir_read(b, totals, at), term);
    ir_write(b, update, at, term, s->how == COMBINE_SUM);
    ir_end_grid(b, &row, NULL, COMBINE_STACK);
    ir_end_grid(b, &terms, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

// An update cannot read its own writes, so an extreme needs a loop for each of `steps`.
static Value *take_terms(Rewriter *r, const Groups *g, Axes steps, Value *totals) {
    if (!steps || g->site.how == COMBINE_SUM) return update_groups(r, g, steps, totals);
    Builder *b = &r->b;
    const Instr *old = g->site.nests[__builtin_ctz(steps)];
    Instr *loop = ir_begin_loop(b, rewrite_index(r, nest_extent(old)));
    totals = ir_carry(b, loop, totals, totals->type);
    rewrite_bind_axis(r, old, index_var(b->algebra, nest_axis(loop)));
    totals = take_terms(r, g, steps & (steps - 1), totals);
    return ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, totals)).items[0];
}

// A scatter's totals are running sums, so only wider ones are as accurate as `sum`.
static Value *empty_totals(Rewriter *r, const Groups *g) {
    Builder *b = &r->b;
    const Site *s = &g->site;
    DType t = site_term(s)->type.dtype, wide = t == DT_F32 && s->how == COMBINE_SUM ? DT_F64 : t;
    const Index *sizes[MAX_RANK];
    for (int i = 0; i < s->outer_count; i++)
        sizes[i] = index_offset(b->algebra, rewrite_index(r, nest_extent(s->nests[i])),
                                g->key_axes >> i & 1);
    Grid grid = ir_begin_grid(b, s->outer_count, sizes);
    return ir_end_grid(b, &grid, ir_const(b, wide, combine_identity(s->how, wide)), COMBINE_STACK);
}

// Every term is in some total. Zero times one that is not finite would have spoilt all the others.
static ValueList try_scatter(Rewriter *r, const Groups *g) {
    Builder *b = &r->b;
    const Site *s = &g->site;
    Axes summed = site_all_axes(s) & ~site_outer_axes(s);
    Value *totals = take_terms(r, g, summed | g->chooser_axes, empty_totals(r, g));
    Grid grid = site_open(r, s, site_outer_axes(s));
    Value *total = ir_cast(b, ir_read(b, totals, grid.axes), site_term(s)->type.dtype);
    Value *table = ir_end_grid(b, &grid, total, COMBINE_STACK);
    return VALUES(b->c, table, g->multiplied ? ir_is_finite(b, totals) : ir_bool(b, true));
}

static Value *make_groups(Rewriter *r, const void *plan) {
    const Groups *g = plan;
    Instr *branch = ir_begin_if(&r->b, rewrite_bounds(r, g->needs));
    return site_table_or_as_written(r, &g->site, attempt_end(&r->b, branch, try_scatter(r, g)));
}

// Whether it reads a stored mask such as `label == k`, or its numbers.
static bool reads_membership(const void *unused, const Instr *read) {
    (void)unused;
    const Instr *maker = read->kind == IR_READ ? read->operands.items[0]->def : NULL;
    Maps maps = maker ? maps_of_tensor(maker) : (Maps){0};
    if (!maps.count || !nest_has_light_body(maps.nests[maps.count - 1])) return false;
    const Instr *test = value_op(without_casts(maps_body(&maps)->yields.items[0]), OP_EQ);
    return test && dtype_is_integer(test->operands.items[0]->type.dtype);
}

static void test_again(Rewriter *r, const Instr *read) {
    const Instr *maker = read->operands.items[0]->def;
    Maps maps = maps_of_tensor(maker);
    IndexList at = rewrite_indices(r, read->indices);
    rewrite_forget(r, maker);
    for (int i = 0; i < maps.count; i++) rewrite_bind_axis(r, maps.nests[i], at.items[i]);
    rewrite_bind(r, read->results.items[0],
                 rewrite_slice(r, maker, maps_body(&maps)->yields.items[0]));
}

Function *scatter_groups(const Function *f) {
    Function *tested = rewrite_cpu_where(f, reads_membership, test_again, NULL);
    Function *scattered = make_tables_ahead(tested, (TableMaker){plan_groups, make_groups});
    return scattered == tested ? (Function *)f : scattered;
}

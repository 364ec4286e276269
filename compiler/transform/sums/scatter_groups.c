// `(sum(if label[n] == k { x[n] } else { 0 } for n) for k)` passes over all the data for each
// group. Here one pass adds each term to the total of the only group that wants it.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/sums/keys.h"

enum { FEWEST_GROUPS = 12, FEWEST_TERMS = 256 };

typedef struct {
    Site site;
    Keys keys;
} Groups;

static const void *plan_groups(Algebra *a, const Site *s) {
    Axes summed = site_all_axes(s) & ~site_outer_axes(s);
    if (!s->outer_count || s->how == COMBINE_PROD || instr_on_gpu(s->nests[0]) || !site_is_box(s) ||
        site_steps(s, summed) < FEWEST_TERMS)
        return NULL;
    Keys keys = keys_find(a, s, site_outer_axes(s));
    if (!(keys.axes & 1) || !(keys.choosers & summed) || site_steps(s, keys.axes) < FEWEST_GROUPS ||
        (keys.multiplied && site_axes_of(a->c, s, keys.multiplied) & keys.axes))
        return NULL;
    // With no steps of the others, a key need not be in its tensor's range.
    for (int i = 0; i < s->outer_count; i++) {
        if (index_is(nest_extent(s->nests[i]), 0)) return NULL;
        VEC_PUSH(a->c, keys.needs, index_offset(a, nest_extent(s->nests[i]), -1));
    }
    return compiler_copy(a->c, &(Groups){*s, keys}, sizeof(Groups));
}

// Takes in the terms along `steps`, where the other axes now stand.
static Value *update_groups(Rewriter *r, const Groups *g, Axes steps, Value *totals) {
    Builder *b = &r->b;
    const Site *s = &g->site;
    Instr *update = ir_begin_update(b, totals);
    Grid terms = site_open(r, s, steps);
    const Index *at[MAX_RANK] = {0};
    VEC_EACH (key, g->keys) at[key.position] = key_enter(r, s, &key);
    Grid row = site_open(r, s, site_outer_axes(s) & ~g->keys.axes & ~g->keys.choosers);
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

// A scatter's totals are running sums, so only wider ones are as accurate as `sum`. The terms of no
// group have a spare place at the end.
static Value *empty_totals(Rewriter *r, const Groups *g) {
    Builder *b = &r->b;
    const Site *s = &g->site;
    DType t = site_term(s)->type.dtype, wide = t == DT_F32 && s->how == COMBINE_SUM ? DT_F64 : t;
    const Index *sizes[MAX_RANK];
    for (int i = 0; i < s->outer_count; i++)
        sizes[i] = index_offset(b->algebra, rewrite_index(r, nest_extent(s->nests[i])),
                                g->keys.axes >> i & 1);
    Grid grid = ir_begin_grid(b, s->outer_count, sizes);
    return ir_end_grid(b, &grid, ir_const(b, wide, combine_identity(s->how, wide)), COMBINE_STACK);
}

// Every term is in some total. Zero times one that is not finite would have spoilt all the others.
static ValueList try_scatter(Rewriter *r, const Groups *g) {
    Builder *b = &r->b;
    const Site *s = &g->site;
    Axes summed = site_all_axes(s) & ~site_outer_axes(s);
    Value *totals = take_terms(r, g, summed | g->keys.choosers, empty_totals(r, g));
    Grid grid = site_open(r, s, site_outer_axes(s));
    Value *total = ir_cast(b, ir_read(b, totals, grid.axes), site_term(s)->type.dtype);
    Value *table = ir_end_grid(b, &grid, total, COMBINE_STACK);
    return VALUES(b->c, table, g->keys.multiplied ? ir_is_finite(b, totals) : ir_bool(b, true));
}

static Value *make_groups(Rewriter *r, const void *plan) {
    const Groups *g = plan;
    Instr *branch = ir_begin_if(&r->b, rewrite_bounds(r, g->keys.needs));
    return site_table_or_as_written(r, &g->site, attempt_end(&r->b, branch, try_scatter(r, g)));
}

// Whether it reads a stored mask such as `label == k`, or its numbers.
static bool reads_membership(const void *unused, const Instr *read) {
    (void)unused;
    const Instr *maker = read->kind == IR_READ ? read->operands.items[0]->def : NULL;
    Maps maps = maker ? maps_of_tensor(maker) : (Maps){0};
    if (!maps.count || !nest_has_light_body(maps.nests[maps.count - 1])) return false;
    const Instr *test = value_op(value_without_casts(maps_body(&maps)->yields.items[0]), OP_EQ);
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

// `(max(x[:i + 1]) for i)` and `(sum(x[i:]) for i)` take n^2 steps as they are written. Each total
// only adds terms to its neighbour's, so here they are all read from one scan.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/sums/ahead.h"
#include "transform/sums/choices.h"
#include "transform/sums/sliding.h"

enum { FEWEST_STEPS = 48 };

// Each step of the site's first nest reduces more or fewer of one run of terms.
typedef struct {
    Site site;
    const Value *term;
    const Index *count; // How many.
    bool grows;
    bool is_backward; // The last terms are the same at all steps, and not the first.
} Prefixes;

static bool term_slides(Algebra *a, const Prefixes *p, int64_t shift) {
    return value_slides(a, p->term, p->site.nests[0], site_reduction(&p->site), shift);
}

// Its constant stride along the nest, if nothing else inside that has a part in it; or else 0.
static int64_t growth_along(Algebra *a, const Index *x, const Instr *nest) {
    const Index *stride = index_stride(a, x, nest_axis(nest));
    if (!stride || !index_is_const(stride)) return 0;
    return index_inside(index_substitute(a, x, nest_axis(nest), index_const(a, 0)), nest)
               ? 0
               : stride->constant;
}

static bool has_moving_extent(Algebra *a, Prefixes *p) {
    int64_t growth = growth_along(a, p->count, p->site.nests[0]);
    p->grows = growth > 0;
    p->is_backward = growth && !term_slides(a, p, 0);
    return growth && (!p->is_backward || term_slides(a, p, -growth));
}

// As in `sum(if k <= i { x[k] } else { 0 } for k)`.
static bool has_moving_mask(Algebra *a, Prefixes *p) {
    const Instr *reduction = site_reduction(&p->site);
    const Index *all = nest_extent(reduction), *zero = index_const(a, 0);
    Choice choice;
    if (!site_is_box(&p->site) || !choice_find(p->term, p->site.how, &choice) ||
        !value_def(choice.condition, IR_NONNEG) || !choice_is_safe(&choice))
        return false;
    const Index *bound = choice.condition->def->indices.items[0];
    const Index *stride = index_stride(a, bound, nest_axis(reduction));
    if (!stride || !index_is_bounded(bound) || (!index_is(stride, 1) && !index_is(stride, -1)))
        return false;
    p->is_backward = index_is(stride, 1);
    const Index *first = p->is_backward ? index_offset(a, all, -1) : zero;
    const Index *count =
        index_offset(a, index_substitute(a, bound, nest_axis(reduction), first), 1);
    p->count = index_min(a, count, all);
    p->term = choice.chosen;
    return growth_along(a, count, p->site.nests[0]) && term_slides(a, p, 0);
}

static const void *plan_prefixes(Algebra *a, const Site *s) {
    const Instr *root = s->nests[0], *reduction = site_reduction(s);
    if (!s->outer_count || instr_on_gpu(root) || nest_steps(root) < FEWEST_STEPS) return NULL;
    Prefixes p = {*s, reduction->blocks[0]->yields.items[0], nest_extent(reduction), false, false};
    if (!has_moving_extent(a, &p) && !has_moving_mask(a, &p)) return NULL;
    // The scans are then hardly larger than the table of totals.
    const Index *most = index_offset(a, nest_extent(root), FEWEST_STEPS);
    if (!index_nonnegative(a, index_sub(a, most, nest_extent(reduction)))) return NULL;
    return compiler_copy(a->c, &p, sizeof p);
}

static Value *term_at(Rewriter *r, const Prefixes *p, const Index *step, const Index *length) {
    Algebra *a = r->b.algebra;
    const Instr *reduction = site_reduction(&p->site);
    rewrite_bind_axis(r, reduction,
                      p->is_backward ? index_offset(a, index_sub(a, length, step), -1) : step);
    return rewrite_slice(r, p->site.nests[0], p->term);
}

static Value *running_total(Rewriter *r, const Prefixes *p, const Index *length) {
    Builder *b = &r->b;
    Grid grid = ir_begin_grid(b, 1, &length);
    return ir_end_grid(b, &grid, term_at(r, p, grid.axes[0], length),
                       p->site.how == COMBINE_SUM ? COMBINE_CUMSUM : COMBINE_CUMPROD);
}

static Value *running_extreme(Rewriter *r, const Prefixes *p, const Index *length) {
    Builder *b = &r->b;
    DType t = site_term(&p->site)->type.dtype;
    Value *row = ir_zeros(b, ir_type(b->c, t, 1, &length));
    Value *best = ir_const(b, t, combine_identity(p->site.how, t));
    Instr *loop = ir_begin_loop(b, length);
    row = ir_carry(b, loop, row, row->type);
    best = ir_carry(b, loop, best, best->type);
    const Index *step = index_var(b->algebra, nest_axis(loop));
    best = ir_binary(b, combine_op(p->site.how), best, term_at(r, p, step, length));
    Instr *update = ir_begin_update(b, row);
    ir_write(b, update, &step, best, false);
    row = ir_end_update(b, update);
    return ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, row, best)).items[0];
}

// Over the terms of the longest reduction. Its last axis is the scan's.
static Value *make_scans(Rewriter *r, const Prefixes *p) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Site *s = &p->site;
    const Index *steps = rewrite_index(r, nest_extent(s->nests[0])), *zero = index_const(a, 0);
    rewrite_bind_axis(r, s->nests[0], p->grows ? index_offset(a, steps, -1) : zero);
    const Index *length = index_max(a, rewrite_index(r, nest_extent(site_reduction(s))), zero);
    if (!ir_proves(b, index_offset(a, steps, -1)))
        length = index_mul(a, length, index_min(a, steps, index_const(a, 1)));
    Grid others = site_open(r, s, site_outer_axes(s) & ~1U);
    bool is_extreme = s->how == COMBINE_MIN || s->how == COMBINE_MAX;
    Value *scan = is_extreme ? running_extreme(r, p, length) : running_total(r, p, length);
    return ir_end_grid(b, &others, scan, COMBINE_STACK);
}

static Value *make_prefixes(Rewriter *r, const void *plan) {
    const Prefixes *p = plan;
    const Site *s = &p->site;
    Builder *b = &r->b;
    Value *scans = make_scans(r, p);
    Grid grid = site_open(r, s, site_outer_axes(s));
    const Index *at[MAX_RANK];
    for (int i = 1; i < grid.rank; i++) at[i - 1] = grid.axes[i];
    const Index *last = index_offset(b->algebra, rewrite_index(r, p->count), -1);
    at[grid.rank - 1] = last;
    DType t = scans->type.dtype;
    Value *total = ir_const(b, t, combine_identity(s->how, t));
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, last));
    total = ir_end_if(b, branch, VALUES(b->c, ir_read(b, scans, at)), VALUES(b->c, total)).items[0];
    return ir_end_grid(b, &grid, total, COMBINE_STACK);
}

Function *scan_prefixes(const Function *f) {
    return make_tables_ahead(f, (TableMaker){plan_prefixes, make_prefixes});
}

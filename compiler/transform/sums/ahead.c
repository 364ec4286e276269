#include "transform/sums/ahead.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/folds.h"

static bool extents_ignore_steps(const Site *s, int count) {
    for (int i = 0; i < count; i++)
        if (index_inside(nest_extent(s->nests[i]), s->nests[0])) return false;
    return true;
}

bool site_is_box(const Site *s) { return extents_ignore_steps(s, s->count); }

bool site_is_open(const Site *s) {
    for (int i = 0; i < s->count; i++)
        if (!index_is_known(nest_extent(s->nests[i]))) return true;
    return false;
}

double site_steps(const Site *s, Axes axes) {
    double steps = 1;
    for (int i = 0; i < s->count; i++)
        if (axes >> i & 1) steps *= nest_steps(s->nests[i]);
    return steps;
}

Axes site_axes_of(Compiler *c, const Site *s, const Value *value) {
    Axes axes = 0;
    for (int i = 0; i < s->count; i++)
        if (value_varies_with(c, value, s->nests[i])) axes |= 1U << i;
    return axes;
}

void site_open_axis(Rewriter *r, const Site *s, int position, Grid *grid) {
    const Instr *old = s->nests[position];
    Instr *nest = ir_begin_nest(&r->b, rewrite_index(r, nest_extent(old)), nest_axis(old)->name);
    rewrite_bind_axis(r, old, ir_grid_add(grid, r->b.algebra, nest));
}

Grid site_open(Rewriter *r, const Site *s, Axes axes) {
    Grid grid = {0};
    for (int i = 0; i < s->count; i++)
        if (axes >> i & 1) site_open_axis(r, s, i, &grid);
    return grid;
}

ValueList attempt_end(Builder *b, Instr *branch, ValueList attempt) {
    b->block = branch->blocks[1];
    Type type = attempt.items[0]->type;
    Value *nothing = type.rank ? ir_blank(b, type) : ir_zeros(b, type);
    return ir_end_if(b, branch, attempt, VALUES(b->c, nothing, ir_bool(b, false)));
}

Value *site_table_or_as_written(Rewriter *r, const Site *s, ValueList attempt) {
    Builder *b = &r->b;
    Instr *branch = ir_begin_if(b, attempt.items[1]);
    b->block = branch->blocks[1];
    rewrite_forget(r, s->nests[0]);
    Grid grid = site_open(r, s, site_outer_axes(s));
    if (!s->outer_count) rewrite_copy(r, site_reduction(s));
    Value *total = rewrite_slice(r, s->nests[0], site_reduction(s)->results.items[0]);
    ValueList as_written = VALUES(b->c, ir_end_grid(b, &grid, total, COMBINE_STACK));
    return ir_end_if(b, branch, VALUES(b->c, attempt.items[0]), as_written).items[0];
}

typedef struct {
    Site site;
    const void *plan;
    Value *table;
} Planned;
typedef VEC(Planned *) PlannedList;

typedef struct {
    Algebra *algebra;
    TableMaker maker;
    Map by_root, by_reduction;
    bool any;
} Planner;

static bool find_site(const Folds *folds, int depth, Site *s) {
    if (depth + folds->count > MAX_RANK) return false;
    *s = (Site){.count = depth + folds->count, .outer_count = depth, .how = folds->how};
    for (int i = 0; i < folds->count; i++) s->nests[depth + i] = folds->nests[i];
    for (int i = depth - 1; i >= 0; i--) {
        s->nests[i] = s->nests[i + 1]->parent->owner;
        if (!s->nests[i] || s->nests[i]->kind != IR_NEST) return false;
    }
    return extents_ignore_steps(s, depth) && !(s->nests[0]->traits & ~MAY_MISBEHAVE);
}

static bool plan_table(Planner *p, const Instr *instr) {
    Compiler *c = p->algebra->c;
    Folds folds = folds_from(instr);
    const Instr *around = instr->parent->owner;
    if (!folds.count || (around && nest_is(around, folds.how) && nest_inner(around) == instr))
        return false;
    for (int depth = nests_around(instr->parent); depth >= 0; depth--) {
        Planned found = {0};
        if (find_site(&folds, depth, &found.site))
            found.plan = p->maker.plan(p->algebra, &found.site);
        if (!found.plan) continue;
        Planned *kept = compiler_copy(c, &found, sizeof found);
        const Instr *root = found.site.nests[0];
        if (!map_get(&p->by_root, root)) map_put(c, &p->by_root, root, NEW(c, PlannedList));
        VEC_PUSH(c, *(PlannedList *)map_get(&p->by_root, root), kept);
        map_put(c, &p->by_reduction, instr, kept);
        return p->any = true;
    }
    return false;
}

static void plan_tables(Planner *p, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (plan_table(p, instr)) continue;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            plan_tables(p, instr->blocks[side]);
    }
}

static void make_tables(const Rewriter *r, const Instr *root, PlannedList tables) {
    const Planner *p = r->pass;
    // What a term is made from may be used beside it too, and must round alike in both places.
    Rewriter copier = *r;
    copier.duplicating = true;
    VEC_EACH (planned, tables) {
        rewrite_forget(&copier, root);
        planned->table = p->maker.make(&copier, planned->plan);
    }
}

static bool use_tables(Rewriter *r, const Instr *instr) {
    const Planner *p = r->pass;
    const PlannedList *inside = map_get(&p->by_root, instr);
    if (inside) make_tables(r, instr, *inside);
    const Planned *planned = map_get(&p->by_reduction, instr);
    if (!planned || !planned->table) return false;
    const Index *at[MAX_RANK];
    for (int i = 0; i < planned->site.outer_count; i++)
        at[i] = rewrite_axis(r, planned->site.nests[i]);
    rewrite_bind(r, instr->results.items[0], ir_read(&r->b, planned->table, at));
    return true;
}

Function *make_tables_ahead(const Function *f, TableMaker maker) {
    Planner p = {.algebra = f->algebra, .maker = maker};
    plan_tables(&p, f->body);
    if (!p.any) return (Function *)f;
    Rewriter r = rewrite_begin(f, use_tables, &p);
    // A second copy drops the branches that fixed sizes have settled.
    r = rewrite_begin(rewrite_end(&r), NULL, NULL);
    return rewrite_end(&r);
}

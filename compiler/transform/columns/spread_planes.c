// A batch norm over small planes reduces, for each channel, a short run from every item of the
// batch. This first reduces the batch alone, with all the channels' planes as one long row, and
// then folds each plane of that row.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/folds.h"

enum { LARGEST_PLANE = 127, FEWEST_ITEMS = 32 };

// The map over the channels, and then the reductions, one inside the other.
typedef struct {
    const Instr *nests[MAX_RANK];
    int count;
    int plane; // The first of those that cover a plane.
} Planes;

static const Block *terms_of(const Planes *p) { return p->nests[p->count - 1]->blocks[0]; }

// Whether the planes from that nest on lie end to end, in all that the terms read.
static bool lie_in_rows(Algebra *a, const Planes *p, int first) {
    const Instr *row[MAX_RANK] = {p->nests[0]};
    int count = 1, reads = 0;
    for (int i = first; i < p->count; i++) row[count++] = p->nests[i];
    VEC_EACH (instr, terms_of(p)->instrs) {
        if (instr->kind != IR_READ) continue;
        const Index *position = access_position(a, instr),
                    *stride = joint_stride(a, position, row, count);
        if (!stride || !index_is(stride, 1) || index_uses_results(position, row[0])) return false;
        reads++;
    }
    return reads;
}

static const Index *plane_size(Algebra *a, const Planes *p) {
    return nests_extent(a, p->nests + p->plane, p->count - p->plane);
}

static bool find_planes(Algebra *a, const Instr *channels, Planes *p) {
    *p = (Planes){.nests = {channels}, .count = 1};
    if (!nest_is(channels, COMBINE_STACK) || channels->traits || channels->flag ||
        channels->results.items[0]->type.rank != 1)
        return false;
    Folds folds;
    if (!folds_find(channels->blocks[0], &folds) || folds.count == MAX_RANK ||
        !folds_form_box(&folds, channels))
        return false;
    for (int i = 0; i < folds.count; i++) {
        // What a whole plane shares would be read for each of its elements.
        if (i + 1 < folds.count && folds.nests[i]->blocks[0]->instrs.count > 1) return false;
        p->nests[p->count++] = folds.nests[i];
    }
    for (p->plane = 2; p->plane < p->count && !lie_in_rows(a, p, p->plane);) p->plane++;
    if (p->plane >= p->count) return false;
    const Index *size = plane_size(a, p);
    return index_is_const(size) && size->constant > 1 && size->constant <= LARGEST_PLANE &&
           index_estimate(nests_extent(a, p->nests + 1, p->plane - 1)) >= FEWEST_ITEMS &&
           nest_steps(channels) > 1 && !contraction_around(a->c, channels);
}

static bool has_small_planes(const void *algebra, const Instr *channels) {
    return find_planes((Algebra *)algebra, channels, &(Planes){0});
}

static Value *reduce_batch(Rewriter *r, const Planes *p, Combine how) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *sizes[MAX_RANK] = {rewrite_index(r, nest_extent(p->nests[0]))}, *at[MAX_RANK];
    int rank = 1;
    for (int i = p->plane; i < p->count; i++) sizes[rank++] = nest_extent(p->nests[i]);
    Grid row = ir_begin_grid(b, 1, (const Index *[]){index_product(a, sizes, rank)});
    row.nests[0]->flag = true;
    index_unflatten(a, row.axes[0], sizes, rank, at);
    rewrite_forget(r, p->nests[0]);
    for (int i = 0; i < rank; i++) rewrite_bind_axis(r, p->nests[i ? p->plane + i - 1 : 0], at[i]);
    Grid batch = {.rank = p->plane - 1};
    for (int i = 0; i < batch.rank; i++) batch.nests[i] = rewrite_open_nest(r, p->nests[i + 1]);
    Value *term = rewrite_slice(r, p->nests[0], terms_of(p)->yields.items[0]);
    return ir_end_grid(b, &row, ir_end_grid(b, &batch, term, how), COMBINE_STACK);
}

static void spread(Rewriter *r, const Instr *channels) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Planes p;
    find_planes(a, channels, &p);
    Combine how = p.nests[1]->combines.items[0];
    Value *row = reduce_batch(r, &p, how);
    rewrite_forget(r, channels);
    Instr *map = rewrite_open_nest(r, channels);
    const Index *size = plane_size(a, &p);
    Grid plane = ir_begin_grid(b, 1, &size);
    const Index *at = index_add(a, index_mul(a, index_var(a, nest_axis(map)), size), plane.axes[0]);
    rewrite_bind(r, p.nests[1]->results.items[0],
                 ir_end_grid(b, &plane, ir_read(b, row, &at), how));
    rewrite_yield(r, map, channels, 0,
                  rewrite_slice(r, channels, channels->blocks[0]->yields.items[0]));
    rewrite_bind_all(r, channels->results, rewrite_close_nest(r, map, channels));
}

Function *spread_planes(const Function *f) {
    return rewrite_cpu_where(f, has_small_planes, spread, f->algebra);
}

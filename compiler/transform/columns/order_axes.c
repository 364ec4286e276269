// A reduction of a transposed view walks memory out of order. This puts reductions that lie one
// inside the other in the order of what they read. It does the same for the maps around them, and
// then transposes the result, which is the smaller tensor.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/folds.h"
#include "transform/maps.h"

#include <math.h>

enum { MUCH_WORK = 1 << 14, FEWEST_TERMS = 8, FEWEST_RESULTS = 8, COMPARABLE = 4 };

// Nests of one kind, each directly inside the last.
typedef struct {
    Algebra *algebra;
    const Instr *nests[MAX_RANK];
    int count;
    int order[MAX_RANK];  // The positions of the nests as they should be, the outermost first.
    const Instr *largest; // The read that decides.
} Axes;

static double elements_read(const Instr *read) {
    return type_elements(read->operands.items[0]->type);
}

// How far a step of one of the nests moves the read, or NaN if that varies.
static double distance(const Axes *x, const Instr *read, int position) {
    if (index_is(nest_extent(x->nests[position]), 1)) return 0;
    const Index *stride =
        index_stride(x->algebra, access_position(x->algebra, read), nest_axis(x->nests[position]));
    return stride && !index_inside(stride, x->nests[0]) ? fabs(index_estimate(stride)) : NAN;
}

static bool note_read(const void *axes, const Instr *read) {
    Axes *x = (Axes *)axes;
    if (read->kind == IR_READ && (!x->largest || elements_read(read) > elements_read(x->largest)))
        x->largest = read;
    return false;
}

static bool disagrees(const void *axes, const Instr *read) {
    const Axes *x = axes;
    if (read->kind != IR_READ || COMPARABLE * elements_read(read) < elements_read(x->largest))
        return false;
    double last = INFINITY;
    for (int i = 0; i < x->count; i++) {
        double own = distance(x, read, x->order[i]);
        if (!(own <= last)) return true;
        if (own > 0) last = own;
    }
    return false;
}

// Whether another order suits all the large reads. A nest that does not move them keeps its place.
static bool find_order(Axes *x) {
    if (x->count < 2) return false;
    instr_any(x->nests[0], note_read, x);
    if (!x->largest) return false;
    for (int i = 0; i < x->count; i++) x->order[i] = i;
    bool differs = false;
    for (int i = 0; i < x->count; i++)
        for (int j = i + 1; j < x->count; j++) {
            int outer = x->order[i], inner = x->order[j];
            double near = distance(x, x->largest, outer);
            if (!(near > 0 && near < distance(x, x->largest, inner))) continue;
            x->order[i] = inner;
            x->order[j] = outer;
            differs = true;
        }
    return differs && !instr_any(x->nests[0], disagrees, x);
}

static bool may_reorder(Algebra *a, const Instr *root) {
    const Instr *kernel = outermost_nest(root);
    return !(root->traits & ~MAY_MISBEHAVE) &&
           (!instr_work_is_known(kernel) || instr_cycles(kernel) >= MUCH_WORK) &&
           !contraction_within(a->c, root) && !contraction_around(a->c, root);
}

static bool find_folds(Algebra *a, const Instr *root, Axes *x) {
    Folds folds = folds_from(root);
    *x = (Axes){.algebra = a, .count = folds.count};
    for (int i = 0; i < folds.count; i++) {
        if (folds.nests[i]->flag || folds.nests[i]->stays) return false;
        x->nests[i] = folds.nests[i];
    }
    return folds_form_box(&folds, root) && find_order(x) && may_reorder(a, root);
}

static bool find_maps(Algebra *a, const Instr *root, Axes *x) {
    Maps maps = outermost_nest(root) == root ? maps_of_tensor(root) : (Maps){0};
    *x = (Axes){.algebra = a, .count = maps.count};
    for (int i = 0; i < maps.count; i++) x->nests[i] = maps.nests[i];
    const Instr *reduction = maps.count ? block_only_nest(maps_body(&maps)) : NULL;
    if (!reduction || !nest_all(reduction, combine_reduces) || !find_order(x)) return false;
    // Rows that are each reduced whole may come in any order.
    double results = type_elements(root->results.items[0]->type);
    return distance(x, x->largest, x->order[x->count - 1]) == 1 && results >= FEWEST_RESULTS &&
           elements_read(x->largest) >= FEWEST_TERMS * results && may_reorder(a, root);
}

static Value *copy_in_order(Rewriter *r, const Axes *x, bool is_stored) {
    Grid grid = {.rank = x->count};
    rewrite_forget(r, x->nests[0]);
    for (int i = 0; i < x->count; i++) {
        grid.nests[i] = rewrite_open_nest(r, x->nests[x->order[i]]);
        grid.nests[i]->flag = is_stored;
    }
    Value *element =
        rewrite_slice(r, x->nests[0], x->nests[x->count - 1]->blocks[0]->yields.items[0]);
    return ir_end_grid(&r->b, &grid, element, x->nests[0]->combines.items[0]);
}

static bool folds_out_of_order(const void *algebra, const Instr *root) {
    return find_folds((Algebra *)algebra, root, &(Axes){0});
}

static void order_folds(Rewriter *r, const Instr *root) {
    Axes x;
    find_folds(r->b.algebra, root, &x);
    rewrite_bind(r, root->results.items[0], copy_in_order(r, &x, false));
}

static bool maps_out_of_order(const void *algebra, const Instr *root) {
    return find_maps((Algebra *)algebra, root, &(Axes){0});
}

static void order_maps(Rewriter *r, const Instr *root) {
    Axes x;
    find_maps(r->b.algebra, root, &x);
    Value *in_order = copy_in_order(r, &x, true);
    Type type = rewrite_type(r, root->results.items[0]->type);
    Grid grid = ir_begin_grid(&r->b, type.rank, type.sizes);
    const Index *at[MAX_RANK];
    for (int i = 0; i < x.count; i++) at[i] = grid.axes[x.order[i]];
    rewrite_bind(r, root->results.items[0],
                 ir_end_grid(&r->b, &grid, ir_read(&r->b, in_order, at), COMBINE_STACK));
}

Function *order_axes(const Function *f) {
    f = rewrite_cpu_where(f, folds_out_of_order, order_folds, f->algebra);
    return rewrite_cpu_where(f, maps_out_of_order, order_maps, f->algebra);
}

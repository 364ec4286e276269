// The rows of `x[b, t] @ w` lie along two axes, as do the columns of a 1 by 1 convolution, and a
// tile is cut along only one. With open sizes that may leave a single tile, or tiny ones. So such
// rows or columns are numbered as one axis.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/maps.h"

typedef struct {
    Algebra *algebra;
    const Instr *const *nests;
    int count;
} Side;

typedef struct {
    Maps maps;
    int joined[MAX_RANK]; // For each of the maps, how many from there on become one.
} Flattening;

static bool tells_axes_apart(const void *data, const Instr *read) {
    const Side *side = data;
    return read->kind == IR_READ &&
           !joint_stride(side->algebra, access_position(side->algebra, read), side->nests,
                         side->count);
}

static bool is_open_plane(const Side *side, const Contraction *found) {
    return side->count > 1 &&
           !index_is_const(nests_extent(side->algebra, side->nests, side->count)) &&
           !instr_any(found->sums[0], tells_axes_apart, side);
}

static bool find_flattening(Algebra *a, const Instr *root, Flattening *f) {
    if (!nest_is(root, COMBINE_STACK) || outermost_nest(root) != root ||
        root->traits & ~MAY_MISBEHAVE)
        return false;
    *f = (Flattening){.maps = maps_from(root)};
    Contraction found;
    int batch = 0;
    while (batch < f->maps.count && !contraction_match(a->c, f->maps.nests[batch], &found)) batch++;
    if (batch == f->maps.count || batch + found.map_count != f->maps.count ||
        root->results.items[0]->type.rank != f->maps.count)
        return false;
    Side rows = {a, found.maps, found.m_count};
    Side columns = {a, found.maps + rows.count, found.map_count - rows.count};
    for (int i = 0; i < f->maps.count; i++) f->joined[i] = 1;
    if (is_open_plane(&rows, &found)) f->joined[batch] = rows.count;
    if (is_open_plane(&columns, &found)) f->joined[batch + rows.count] = columns.count;
    return f->joined[batch] > 1 || f->joined[batch + rows.count] > 1;
}

static bool has_open_planes(const void *algebra, const Instr *root) {
    return find_flattening((Algebra *)algebra, root, &(Flattening){0});
}

static void flatten(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Flattening f;
    find_flattening(a, root, &f);
    const Value *result = root->results.items[0];
    Type type = rewrite_type(r, result->type);
    Grid grid = {0};
    const Index *at[MAX_RANK];
    for (int i = 0; i < f.maps.count; i += f.joined[i]) {
        Instr *map = ir_begin_nest(b, index_product(a, type.sizes + i, f.joined[i]), NULL);
        index_unflatten(a, ir_grid_add(&grid, a, map), type.sizes + i, f.joined[i], at + i);
    }
    grid.nests[0]->flag = root->flag;
    rewrite_forget(r, root);
    for (int i = 0; i < f.maps.count; i++) rewrite_bind_axis(r, f.maps.nests[i], at[i]);
    Value *element = rewrite_slice(r, root, maps_body(&f.maps)->yields.items[0]);
    rewrite_bind(r, result,
                 ir_reshape(b, maps_close(b, &grid, VALUES(b->c, element)).items[0], type));
}

Function *flatten_planes(const Function *f) {
    return rewrite_cpu_where(f, has_open_planes, flatten, f->algebra);
}

// The rows of `x[b, t] @ w` lie along two axes, as do the columns of a 1 by 1 convolution, and a
// tile is cut along only one. With open sizes that may leave a single tile, or tiny ones. So such
// rows or columns are numbered as one axis.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/maps.h"

typedef struct {
    Maps maps;
    int joined[MAX_RANK]; // For each of the maps, how many from there on become one.
} Flattening;

static bool is_open_plane(Algebra *a, const Contraction *found, int first, int count) {
    Maps plane = {.count = count};
    for (int i = 0; i < count; i++) plane.nests[i] = found->maps[first + i];
    return count > 1 && !index_is_const(nests_extent(a, plane.nests, count)) &&
           !maps_are_told_apart(a, &plane, found->sums[0]);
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
    int rows = found.m_count, columns = found.map_count - rows;
    for (int i = 0; i < f->maps.count; i++) f->joined[i] = 1;
    if (is_open_plane(a, &found, 0, rows)) f->joined[batch] = rows;
    if (is_open_plane(a, &found, rows, columns)) f->joined[batch + rows] = columns;
    return f->joined[batch] > 1 || f->joined[batch + rows] > 1;
}

static bool has_open_planes(const void *algebra, const Instr *root) {
    return find_flattening((Algebra *)algebra, root, &(Flattening){0});
}

static void flatten(Rewriter *r, const Instr *root) {
    Flattening f;
    find_flattening(r->b.algebra, root, &f);
    maps_join_runs(r, &f.maps, f.joined);
}

Function *flatten_planes(const Function *f) {
    return rewrite_cpu_where(f, has_open_planes, flatten, f->algebra);
}

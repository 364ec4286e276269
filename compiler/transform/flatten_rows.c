// The rows of `x[b, t] @ w` lie along two axes, and a tile is cut along only one. With open sizes
// that may leave a single tile, or tiny ones. So such rows are numbered as one axis.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/maps.h"

typedef struct {
    Algebra *algebra;
    const Contraction *found;
} Rows;

static bool tells_axes_apart(const void *data, const Instr *read) {
    const Rows *rows = data;
    return read->kind == IR_READ &&
           !joint_stride(rows->algebra, access_position(rows->algebra, read), rows->found->maps,
                         rows->found->m_count);
}

static bool has_open_planes(const void *algebra, const Instr *nest) {
    Algebra *a = (Algebra *)algebra;
    Contraction found;
    if (nest->kind != IR_NEST || outermost_nest(nest) != nest ||
        !contraction_match(a->c, nest, &found) || found.m_count < 2)
        return false;
    for (int i = 0; i + 1 < found.m_count; i++)
        if (found.maps[i]->blocks[0]->instrs.count > 1) return false;
    return !index_is_const(nests_extent(a, found.maps, found.m_count)) &&
           !instr_any(found.sums[0], tells_axes_apart, &(Rows){a, &found});
}

static void flatten(Rewriter *r, const Instr *nest) {
    Contraction found;
    contraction_match(r->b.c, nest, &found);
    Maps rows = {.count = found.m_count};
    for (int i = 0; i < rows.count; i++) rows.nests[i] = found.maps[i];
    maps_join(r, &rows);
}

Function *flatten_rows(const Function *f) {
    return rewrite_cpu_where(f, has_open_planes, flatten, f->algebra);
}

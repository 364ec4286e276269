#include "transform/gpu/maps.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

Maps maps_of_kernel(Algebra *a, const Instr *root) {
    Maps maps = {0};
    if (root->kind != IR_NEST || !instr_is_gpu_kernel(root) || !gpu_can_run(a, root)) return maps;
    for (const Instr *nest = root; nest && maps.count < MAX_RANK; nest = nest_inner(nest)) {
        if (!nest_all(nest, combine_stacks) || nest->join_axis ||
            index_inside(nest_extent(nest), root))
            break;
        maps.nests[maps.count++] = nest;
    }
    return maps;
}

Grid maps_open(Rewriter *r, const Maps *maps) {
    Grid grid = {.rank = maps->count};
    rewrite_forget(r, maps->nests[0]);
    for (int i = 0; i < maps->count; i++) {
        grid.nests[i] = rewrite_open_nest(r, maps->nests[i]);
        grid.axes[i] = index_var(r->b.algebra, nest_axis(grid.nests[i]));
    }
    return grid;
}

ValueList maps_close(Builder *b, const Grid *grid, ValueList elements) {
    for (int i = grid->rank - 1; i >= 0; i--) {
        VEC_EACH (element, elements) ir_yield(b, grid->nests[i], element, COMBINE_STACK);
        elements = ir_end_nest_here(b, grid->nests[i]);
    }
    return elements;
}

Value *row_at(Builder *b, Value *tensor, const Grid *grid) {
    Grid row = ir_begin_grid(b, tensor->type.rank - grid->rank, tensor->type.sizes + grid->rank);
    const Index *at[MAX_RANK];
    for (int axis = 0; axis < tensor->type.rank; axis++)
        at[axis] = axis < grid->rank ? grid->axes[axis] : row.axes[axis - grid->rank];
    return maps_close(b, &row, VALUES(b->c, ir_read(b, tensor, at))).items[0];
}

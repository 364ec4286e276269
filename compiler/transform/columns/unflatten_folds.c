// A reduction over a view that has been flattened, as in `reshape(transpose(x, ...), [C, -1])`,
// would need that view stored. Here it becomes one reduction for each of the view's axes.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/maps.h"

// The sizes of the axes that the reduction walks as one.
typedef struct {
    const Index *const *sizes;
    int rank;
} Flattened;

static bool is_view(Algebra *a, const Value *tensor) {
    Maps maps = value_def(tensor, IR_NEST) ? maps_of_tensor(tensor->def) : (Maps){0};
    return maps.count && value_def(maps_body(&maps)->yields.items[0], IR_READ) &&
           !nest_copied_tensor(a, tensor->def);
}

static bool flattens(Algebra *a, const Instr *fold, const Instr *read, Flattened *flat) {
    if (read->kind != IR_READ || instr_contains(fold, read->operands.items[0]->block) ||
        !is_view(a, read->operands.items[0]))
        return false;
    int first = 0, end = read->indices.count;
    while (first < end && !index_mentions(read->indices.items[first], nest_axis(fold))) first++;
    while (first < end && !index_mentions(read->indices.items[end - 1], nest_axis(fold))) end--;
    *flat = (Flattened){read->operands.items[0]->type.sizes + first, end - first};
    return flat->rank > 1 && index_product(a, flat->sizes, flat->rank) == nest_extent(fold) &&
           index_as_var(index_flatten(a, read->indices.items + first, flat->sizes, flat->rank)) ==
               nest_axis(fold);
}

static bool find_flattened(Algebra *a, const Instr *fold, Flattened *flat) {
    if (fold->kind != IR_NEST || fold->results.count != 1 || !nest_all(fold, combine_folds) ||
        fold->traits & ~MAY_MISBEHAVE)
        return false;
    VEC_EACH (instr, fold->blocks[0]->instrs)
        if (flattens(a, fold, instr, flat)) return true;
    return false;
}

static bool is_flattened(const void *algebra, const Instr *fold) {
    return find_flattened((Algebra *)algebra, fold, &(Flattened){0});
}

static void unflatten(Rewriter *r, const Instr *fold) {
    Builder *b = &r->b;
    Flattened flat = {0};
    find_flattened(b->algebra, fold, &flat);
    const Index *sizes[MAX_RANK];
    for (int i = 0; i < flat.rank; i++) sizes[i] = rewrite_index(r, flat.sizes[i]);
    Grid grid = ir_begin_grid(b, flat.rank, sizes);
    rewrite_bind_axis(r, fold, index_flatten(b->algebra, grid.axes, sizes, flat.rank));
    rewrite_block(r, fold->blocks[0]);
    Value *term = rewrite_value(r, fold->blocks[0]->yields.items[0]);
    rewrite_bind(r, fold->results.items[0], ir_end_grid(b, &grid, term, fold->combines.items[0]));
}

Function *unflatten_folds(const Function *f) {
    return rewrite_where(f, is_flattened, unflatten, f->algebra);
}

#include "transform/tables/table.h"

Value *table_make_tile(Tiles *tiles, const Table *t) {
    Instr *nests[2];
    const Index *axes[2];
    rewrite_forget(tiles->r, t->found.maps[0]);
    tiles_open(tiles, t->found.maps, 2, nests, axes);
    Value *total = rewrite_slice(tiles->r, t->found.maps[0], t->found.total);
    return tiles_close(tiles, nests, 2, total, COMBINE_STACK);
}

typedef struct {
    const Table *table;
    const Tiles *tiles;
    Value *totals;
    bool is_transposed;
} TileReader;

static bool read_tile(Rewriter *r, const Instr *instr) {
    const TileReader *s = r->pass;
    const Contraction *found = &s->table->found;
    if (instr->kind != IR_READ || instr->operands.items[0] != table_value(s->table)) return false;
    IndexList place = rewrite_indices(r, instr->indices);
    const Index *at[2];
    rewrite_forget(r, found->maps[0]);
    for (int axis = 0; axis < 2; axis++) {
        rewrite_bind_axis(r, found->maps[axis], place.items[axis]);
        at[axis] = index_sub(r->b.algebra, place.items[axis ^ s->is_transposed],
                             s->tiles->chunks[axis].first);
    }
    rewrite_bind(r, found->total, ir_read(&r->b, s->totals, at));
    r->duplicating = true;
    rewrite_bind(r, instr->results.items[0], rewrite_slice(r, found->maps[0], found->element));
    r->duplicating = false;
    return true;
}

static ValueList fold_line(Rewriter *r, const Fold *fold, const Chunks *along, const Index *line) {
    rewrite_forget(r, fold->outer);
    rewrite_bind_axis(r, fold->outer, line);
    ValueList used = instr_free_values(r->b.c, fold->nest);
    VEC_EACH (value, used) rewrite_slice(r, fold->outer, value);
    return chunks_reduce(r, along, fold->nest);
}

static Value *pad(Builder *b, Value *vector, const Index *length) {
    Algebra *a = b->algebra;
    Grid grid = ir_begin_grid(b, 1, &length);
    const Index *at = index_min(a, grid.axes[0], index_offset(a, vector->type.sizes[0], -1));
    return ir_end_grid(b, &grid, ir_read(b, vector, &at), COMBINE_STACK);
}

ValueList table_fold_tile(Tiles *tiles, Value *totals, const Fold *fold, int axis,
                          const Index *length) {
    Rewriter inside = *tiles->r;
    Builder *b = &inside.b;
    inside.visit = read_tile;
    inside.pass = &(TileReader){fold->table, tiles, totals, axis != fold->axis};
    const Chunks *across = &tiles->chunks[!axis];
    rewrite_constants(&inside, fold->outer);
    rewrite_locate(&inside, fold->nest);
    Instr *map = ir_begin_nest(b, across->count, nest_axis(fold->outer)->name);
    map->flag = length != NULL;
    const Index *line = index_add(b->algebra, across->first, index_var(b->algebra, nest_axis(map)));
    ValueList partials = fold_line(&inside, fold, &tiles->chunks[axis], line);
    VEC_EACH (partial, partials) ir_yield(b, map, partial, COMBINE_STACK);
    partials = ir_end_nest_here(b, map);
    ValueList vectors = {0};
    VEC_EACH (partial, partials)
        VEC_PUSH(b->c, vectors, length ? pad(b, partial, length) : partial);
    return vectors;
}

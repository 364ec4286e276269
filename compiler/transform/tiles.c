#include "transform/tiles.h"

void tiles_cut(Tiles *t, int position, const Index *rows) {
    t->chunks[position] =
        chunks_begin(&t->r->b, rewrite_index(t->r, nest_extent(t->maps[position])), rows);
    t->chunks[position].nest->join_axis = position;
}

void tiles_open(Tiles *t, const Instr *const *old, int count, Instr **nests, const Index **axes) {
    Builder *b = &t->r->b;
    for (int i = 0; i < count; i++) {
        const Chunks *chunks = NULL;
        for (int map = 0; map < t->count; map++)
            if (t->maps[map] == old[i] && t->chunks[map].nest) chunks = &t->chunks[map];
        const Index *extent = chunks ? chunks->count : rewrite_index(t->r, nest_extent(old[i]));
        nests[i] = ir_begin_nest(b, extent, nest_axis(old[i])->name);
        nests[i]->flag = nests[i]->stays = true;
        axes[i] = index_var(b->algebra, nest_axis(nests[i]));
        rewrite_bind_axis(t->r, old[i],
                          chunks ? index_add(b->algebra, chunks->first, axes[i]) : axes[i]);
    }
}

Value *tiles_close(Tiles *t, Instr **nests, int count, Value *value, Combine how) {
    for (int i = count - 1; i >= 0; i--) {
        ir_yield(&t->r->b, nests[i], value, how);
        value = ir_end_nest_here(&t->r->b, nests[i]).items[0];
    }
    return value;
}

Value *tiles_finish(Tiles *t, ValueList replaced, ValueList scratch) {
    Instr *nests[MAX_RANK];
    const Index *axes[MAX_RANK] = {0};
    rewrite_forget(t->r, t->maps[0]);
    tiles_open(t, t->maps, t->count, nests, axes);
    const Index *ends[] = {axes[0], axes[t->count - 1]};
    for (int i = 0; i < replaced.count; i++) {
        Value *tensor = scratch.items[i];
        rewrite_bind(t->r, replaced.items[i],
                     ir_read(&t->r->b, tensor, tensor->type.rank == t->count ? axes : ends));
    }
    Value *element =
        rewrite_slice(t->r, t->maps[0], t->maps[t->count - 1]->blocks[0]->yields.items[0]);
    return tiles_close(t, nests, t->count, element, COMBINE_STACK);
}

void tiles_end(Tiles *t, Value *tile) {
    for (int i = t->count - 1; i >= 0; i--) {
        const Chunks *chunks = &t->chunks[i];
        if (!chunks->nest) continue;
        ir_yield_piece(&t->r->b, chunks->nest, tile, chunks->rows, chunks->total);
        tile = ir_end_nest_here(&t->r->b, chunks->nest).items[0];
    }
    rewrite_bind(t->r, t->maps[0]->results.items[0], tile);
}

// Cuts a permutation of axes into tiles. Each is copied into scratch as the rows of one matrix,
// which is transposed, and read from there in the result's order. Where the source or the result
// lies as that matrix does, a step is left out.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/tiles.h"
#include "transform/transposes/permutation.h"

// A tile of one of the sources. `tensor` is NULL while that is still read where it lies.
typedef struct {
    Value *tensor;
    int maps[MAX_RANK], rank; // The map that each axis stands for.
} Scratch;

static Scratch scratch_for(const Permutation *p, bool is_turned) {
    Scratch s = {0};
    for (int half = 0; half < 2; half++) {
        Order side = permutation_side(p, half != is_turned);
        while (side.count) s.maps[s.rank++] = side.at[--side.count];
    }
    return s;
}

static const Index *tile_start(const Tiles *tiles, int map) {
    const Chunks *chunks = &tiles->chunks[map];
    return chunks->nest ? chunks->first : index_const(tiles->r->b.algebra, 0);
}

static Value *read_tile(Tiles *tiles, const Value *element, const Scratch *s) {
    Rewriter *r = tiles->r;
    if (!s->tensor) return rewrite_slice(r, tiles->maps[0], element);
    const Index *at[MAX_RANK];
    for (int i = 0; i < s->rank; i++)
        at[i] = index_sub(r->b.algebra, rewrite_axis(r, tiles->maps[s->maps[i]]),
                          tile_start(tiles, s->maps[i]));
    return ir_read(&r->b, s->tensor, at);
}

static Scratch move_tile(Tiles *tiles, const Value *element, const Scratch *from, Scratch to) {
    const Instr *maps[MAX_RANK];
    Instr *nests[MAX_RANK];
    const Index *axes[MAX_RANK];
    rewrite_forget(tiles->r, tiles->maps[0]);
    for (int i = 0; i < tiles->count; i++)
        rewrite_bind_axis(tiles->r, tiles->maps[i], tile_start(tiles, i));
    for (int i = 0; i < to.rank; i++) maps[i] = tiles->maps[to.maps[i]];
    tiles_open(tiles, maps, to.rank, nests, axes);
    to.tensor = tiles_close(tiles, nests, to.rank, read_tile(tiles, element, from), COMBINE_STACK);
    return to;
}

static void tile(Rewriter *r, const Instr *root) {
    Permutation p;
    permutation_find(r->b.algebra, root, &p);
    Tiles tiles = {.r = r, .maps = p.maps.nests, .count = p.maps.count};
    for (int i = 0; i < tiles.count; i++)
        if (p.tile[i] < p.extents[i] || !index_is_const(nest_extent(tiles.maps[i])))
            tiles_cut(&tiles, i, index_const(r->b.algebra, p.tile[i]));
    Scratch *scratch = NEW_ARRAY(r->b.c, Scratch, p.reads.count);
    VEC_EACH (element, p.reads) {
        Scratch *s = &scratch[element_at];
        if (p.copies) *s = move_tile(&tiles, element, s, scratch_for(&p, false));
        if (p.turns) *s = move_tile(&tiles, element, s, scratch_for(&p, true));
    }
    Instr *nests[MAX_RANK];
    const Index *axes[MAX_RANK];
    rewrite_forget(r, root);
    tiles_open(&tiles, tiles.maps, tiles.count, nests, axes);
    VEC_EACH (element, p.reads)
        rewrite_bind(r, element, read_tile(&tiles, element, &scratch[element_at]));
    Value *element = rewrite_slice(r, root, maps_body(&p.maps)->yields.items[0]);
    tiles_end(&tiles, tiles_close(&tiles, nests, tiles.count, element, COMBINE_STACK));
}

static bool permutes(const void *algebra, const Instr *root) {
    Permutation p;
    return permutation_find((Algebra *)algebra, root, &p);
}

Function *tile_permutations(const Function *f) {
    return rewrite_cpu_where(f, permutes, tile, f->algebra);
}

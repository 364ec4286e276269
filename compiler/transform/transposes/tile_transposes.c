// A map that reads a tensor across its rows would gather every element from another cache line.
// This cuts the map into tiles, and first copies such a read into scratch, transposed: a bare copy
// that scheduling does with whole vectors and shuffles. A GPU's scratch is shared memory, which it
// fills along the source's rows. On the CPU, `tile permutations` has taken the maps that are
// whole kernels.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/tiles.h"

#include <math.h>

enum {
    TILE_ROWS = 64,
    TILE_COLUMNS = 64,
    GPU_SIDE = 32,
    SHORTEST_SIDE = 8,
    FEWEST_ELEMENTS = 1024
};

typedef struct {
    const Instr *maps[MAX_RANK];
    int count;
    ValueList reads;
} Transposition;

// Whether the read is contiguous along the first map, and far from it along the last.
static bool reads_across(Algebra *a, const Transposition *t, const Instr *instr) {
    if (instr->kind != IR_READ) return false;
    const Index *position = access_position(a, instr);
    if (index_uses_results(position, t->maps[0])) return false;
    const Index *down = index_stride(a, position, nest_axis(t->maps[0]));
    const Index *across = index_stride(a, position, nest_axis(t->maps[t->count - 1]));
    return down && across && index_is(down, 1) && !index_inside(across, t->maps[0]) &&
           fabs(index_estimate(across)) >= SHORTEST_SIDE;
}

static bool find_transposition(Algebra *a, const Instr *root, Transposition *t) {
    *t = (Transposition){0};
    if (!nest_is(root, COMBINE_STACK) || root->stays || root->traits & ~MAY_MISBEHAVE) return false;
    for (const Instr *nest = root; nest && nest_is(nest, COMBINE_STACK); nest = nest_inner(nest)) {
        if (nest->join_axis || index_inside(nest_extent(nest), root)) return false;
        t->maps[t->count++] = nest;
    }
    const Instr *last = t->maps[t->count - 1];
    if (t->count < 2 || last->blocks[0]->yields.items[0]->type.rank) return false;
    if (fmin(nest_steps(root), nest_steps(last)) < SHORTEST_SIDE) return false;
    if (type_elements(root->results.items[0]->type) < FEWEST_ELEMENTS) return false;
    VEC_EACH (instr, last->blocks[0]->instrs) {
        if (!instr_is_light(instr)) return false;
        if (reads_across(a, t, instr)) VEC_PUSH(a->c, t->reads, instr->results.items[0]);
    }
    return t->reads.count;
}

static int depth_in_kernel(const Instr *nest) {
    int depth = nest->parent->depth - outermost_nest(nest)->parent->depth;
    return depth < MAX_RANK ? depth : MAX_RANK - 1;
}

static bool transposes(const void *algebra, const Instr *instr) {
    Transposition t;
    if (!find_transposition((Algebra *)algebra, instr, &t)) return false;
    // On a GPU, only where each tile can have a team of its own.
    return !instr_on_gpu(instr) || maps_of_kernel((Algebra *)algebra, outermost_nest(instr))
                                           .nests[depth_in_kernel(instr)] == instr;
}

static Value *transpose_to_scratch(Tiles *tiles, const Value *element) {
    const Instr *ends[] = {tiles->maps[0], tiles->maps[tiles->count - 1]};
    Instr *nests[2];
    const Index *axes[2];
    rewrite_forget(tiles->r, ends[0]);
    for (int i = 1; i + 1 < tiles->count; i++)
        rewrite_bind_axis(tiles->r, tiles->maps[i], tiles->chunks[i].first);
    tiles_open(tiles, ends, 2, nests, axes);
    return tiles_close(tiles, nests, 2, rewrite_slice(tiles->r, ends[0], element), COMBINE_STACK);
}

// Each row of the scratch is turned by its number, so that a column lies in all banks. Beyond the
// tensor's edge it repeats the last element.
static Value *stage_on_gpu(Tiles *tiles, const Value *element) {
    Builder *b = &tiles->r->b;
    Algebra *a = b->algebra;
    const Index *side = index_const(a, GPU_SIDE);
    const Chunks *down = &tiles->chunks[0], *across = &tiles->chunks[tiles->count - 1];
    Grid grid = ir_begin_grid(b, 2, (const Index *[]){across->count, side});
    const Index *row = index_mod(a, index_add(a, grid.axes[0], grid.axes[1]), side);
    rewrite_forget(tiles->r, tiles->maps[0]);
    for (int i = 0; i < tiles->count; i++) {
        const Index *offset = i == 0 ? index_min(a, row, index_offset(a, down->count, -1))
                              : i == tiles->count - 1 ? grid.axes[0]
                                                      : index_const(a, 0);
        rewrite_bind_axis(tiles->r, tiles->maps[i], index_add(a, tiles->chunks[i].first, offset));
    }
    grid.nests[0]->stays = grid.nests[1]->stays = true;
    return tiles_close(tiles, grid.nests, 2, rewrite_slice(tiles->r, tiles->maps[0], element),
                       COMBINE_STACK);
}

static void tile_on_gpu(Tiles *tiles, ValueList reads) {
    Rewriter *r = tiles->r;
    Algebra *a = r->b.algebra;
    int last = tiles->count - 1;
    for (int i = 0; i <= last; i++)
        tiles_cut(tiles, i, index_const(a, i == 0 || i == last ? GPU_SIDE : 1));
    ValueList scratch = {0};
    VEC_EACH (element, reads) VEC_PUSH(a->c, scratch, stage_on_gpu(tiles, element));
    Instr *nests[MAX_RANK];
    const Index *axes[MAX_RANK] = {0};
    rewrite_forget(r, tiles->maps[0]);
    tiles_open(tiles, tiles->maps, tiles->count, nests, axes);
    const Index *turned = index_offset(a, index_sub(a, axes[0], axes[last]), GPU_SIDE);
    const Index *at[] = {axes[last], index_mod(a, turned, index_const(a, GPU_SIDE))};
    VEC_EACH (element, reads)
        rewrite_bind(r, element, ir_read(&r->b, scratch.items[element_at], at));
    Value *element =
        rewrite_slice(r, tiles->maps[0], tiles->maps[last]->blocks[0]->yields.items[0]);
    tiles_end(tiles, tiles_close(tiles, nests, tiles->count, element, COMBINE_STACK));
}

static void tile(Rewriter *r, const Instr *root) {
    Transposition t;
    find_transposition(r->b.algebra, root, &t);
    Tiles tiles = {.r = r, .maps = t.maps, .count = t.count};
    if (instr_on_gpu(root)) {
        tile_on_gpu(&tiles, t.reads);
        return;
    }
    for (int i = 0; i < t.count; i++)
        tiles_cut(&tiles, i,
                  index_const(r->b.algebra, i == 0             ? TILE_ROWS
                                            : i == t.count - 1 ? TILE_COLUMNS
                                                               : 1));
    ValueList scratch = {0};
    bool is_bare = t.maps[t.count - 1]->blocks[0]->yields.items[0] == t.reads.items[0];
    if (is_bare) t.reads.count = 0;
    VEC_EACH (element, t.reads) VEC_PUSH(r->b.c, scratch, transpose_to_scratch(&tiles, element));
    tiles_end(&tiles, tiles_finish(&tiles, t.reads, scratch));
}

Function *tile_transposes(const Function *f) {
    return rewrite_where(f, transposes, tile, f->algebra);
}

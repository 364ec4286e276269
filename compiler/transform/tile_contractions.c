// Cuts a contraction's result into tiles. Within a tile, an operand that is not already a matrix or
// plain windows in memory (a guarded, strided or converted read) is made into a matrix; the bare
// product follows, which scheduling turns into a blocked routine; and the epilogue runs on the
// finished tile.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/tiles.h"

#include <math.h>

enum {
    TILE_SIDE = 256, // Packing an operand costs about 4 / TILE_SIDE of the time that it is used.
    NARROWEST_TILE = 48,
    LEAST_TILE_WORK = 1 << 18,
    SCRATCH_ELEMENTS = 1 << 16, // What a made operand should fit in, to stay in the cache.
    ROW_MULTIPLE = 12,          // Whole register tiles, on every machine.
    COLUMN_MULTIPLE = 32,
    TYPICAL_THREADS = 8,
};

// The M or the N axes.
typedef struct {
    const Instr *const *nests;
    int count, multiple;
    Value *operand;
    double size, tile, most; // Of the whole group, of a tile, and of the largest good tile.
} Group;

typedef struct {
    Rewriter *r;
    Contraction found;
    Group groups[2];
    Tiles tiles;
    int threads;
    double outer; // Steps of the nests around it.
} Tiling;

static bool is_in_memory(const Tiling *t, const Group *group) {
    int first = 0;
    const Chunks *chunks = &t->tiles.chunks[group->nests - t->found.maps];
    while (first + 1 < group->count && chunks[first].nest && index_is(chunks[first].rows, 1))
        first++;
    const Index *run_stride;
    if (group == &t->groups[1] &&
        contraction_reads_windows(t->r->b.algebra, &t->found, group->nests + first,
                                  group->count - first, &run_stride))
        return true;
    MatrixStrides strides;
    return contraction_operand_strides(t->r->b.algebra, &t->found, group->operand,
                                       group->nests + first, group->count - first, &strides);
}

static double tiles_in(const Group *group) { return ceil(group->size / group->tile); }

static void add_tile(Group *group) { group->tile = ceil(group->size / (tiles_in(group) + 1)); }

// Whether the threads would finish at about the same time.
static bool shares_evenly(double tasks, int threads) {
    return tasks / (ceil(tasks / threads) * threads) > 0.93;
}

static void choose_tiles(Tiling *t) {
    Group *m = &t->groups[0], *n = &t->groups[1];
    for (int side = 0; side < 2; side++) {
        Group *group = &t->groups[side];
        double most = side ? 3 * TILE_SIDE : 1.25 * TILE_SIDE;
        if (!is_in_memory(t, group))
            most = fmin(most, fmax(SCRATCH_ELEMENTS / t->found.k, 2 * NARROWEST_TILE));
        group->most = fmin(most, 2 * TILE_SIDE);
        group->tile = ceil(group->size / ceil(group->size / most));
    }
    double outer = 1;
    for (const Block *block = t->found.maps[0]->parent; block->owner; block = block->parent)
        if (block->owner->kind == IR_NEST) outer *= nest_steps(block->owner);
    int threads = t->r->from->threads ? t->r->from->threads : TYPICAL_THREADS;
    // A few tasks for each thread make up for one that is held back.
    t->threads = threads;
    t->outer = outer;
    while (n->tile > 1.5 * TILE_SIDE && threads > 1 &&
           outer * tiles_in(m) * tiles_in(n) < 4 * threads)
        add_tile(n);
    while (!shares_evenly(outer * tiles_in(m) * tiles_in(n), threads)) {
        Group *wider = m->tile > n->tile ? m : n;
        if (wider->tile < 2 * NARROWEST_TILE ||
            m->tile * n->tile * t->found.k < 2 * LEAST_TILE_WORK)
            break;
        add_tile(wider);
    }
}

// How many steps of an axis make a tile, if each covers `rest` of the group.
static int64_t steps_in_tile(const Group *group, double rest) {
    if (rest == 1) return (int64_t)ceil(group->tile / group->multiple) * group->multiple;
    int64_t most = (int64_t)fmax(round(group->tile / rest), 1), best = most;
    double best_use = 0, half = group->multiple / 2.0;
    for (int64_t steps = most; 2 * steps >= most; steps--) {
        double covered = (double)steps * rest, use = covered / (ceil(covered / half) * half);
        if (use <= best_use + 0.02) continue;
        best = steps;
        best_use = use;
    }
    return best;
}

// For an extent that only the call knows: M is cut evenly, and N so that every thread has a part.
static const Index *rows_of_unknown(const Tiling *t, const Group *group, const Index *extent) {
    Algebra *a = t->r->b.algebra;
    const Index *parts = index_ceil_div(a, extent, (int64_t)group->most);
    if (group == &t->groups[1] && t->threads > 1 && t->outer == 1)
        parts = index_scale(a, index_ceil_div(a, parts, t->threads), t->threads);
    parts = index_max(a, parts, index_const(a, 1));
    const Index *rows = index_div(a, index_offset(a, index_add(a, extent, parts), -1), parts);
    rows = index_scale(a, index_ceil_div(a, rows, group->multiple), group->multiple);
    return index_max(a, rows, index_const(a, 2 * (int64_t)COLUMN_MULTIPLE));
}

static const Index *rows_of_tile(Tiling *t, const Group *group, int axis) {
    Algebra *a = t->r->b.algebra;
    const Index *rest = index_const(a, 1);
    for (int i = axis + 1; i < group->count; i++)
        rest = index_mul(a, rest, rewrite_index(t->r, nest_extent(group->nests[i])));
    const Index *extent = rewrite_index(t->r, nest_extent(group->nests[axis]));
    if (index_is(rest, 1) && !index_is_known(extent)) return rows_of_unknown(t, group, extent);
    // A band whose height is only known to be small must not get a second tile.
    if (index_is(rest, 1) && !index_is_const(extent) && tiles_in(group) == 1)
        return index_const(a, (int64_t)group->most);
    if (index_is_const(rest))
        return index_const(a, steps_in_tile(group, fmax((double)rest->constant, 1)));
    const Index *one = index_const(a, 1);
    return index_max(a, index_div(a, index_const(a, (int64_t)group->tile), index_max(a, rest, one)),
                     one);
}

static void cut_group(Tiling *t, const Group *group) {
    for (int axis = 0; axis < group->count; axis++) {
        const Instr *nest = group->nests[axis];
        if (index_is(nest_extent(nest), 1)) continue;
        int position = (int)(group->nests + axis - t->found.maps);
        const Index *rows = rows_of_tile(t, group, axis);
        tiles_cut(&t->tiles, position, rows);
        if (!index_is(rows, 1)) return;
    }
}

// The left operand as an M by K tensor, or the right one as K by N.
static Value *make_operand(Tiling *t, int side) {
    const Contraction *found = &t->found;
    const Group *group = &t->groups[side];
    Instr *nests[MAX_RANK];
    const Index *axes[MAX_RANK];
    rewrite_forget(t->r, found->maps[0]);
    int before = side ? found->sum_count : group->count,
        after = side ? group->count : found->sum_count;
    tiles_open(&t->tiles, side ? found->sums : group->nests, before, nests, axes);
    tiles_open(&t->tiles, side ? group->nests : found->sums, after, nests + before, axes + before);
    Value *element = rewrite_slice(t->r, found->maps[0], group->operand);
    return tiles_close(&t->tiles, nests, before + after, element, COMBINE_STACK);
}

static Value *multiply(Tiling *t, Value *const *made) {
    const Contraction *found = &t->found;
    Builder *b = &t->r->b;
    Instr *maps[MAX_RANK], *sums[MAX_RANK];
    const Index *axes[MAX_RANK], *k_axes[MAX_RANK], *at[MAX_RANK];
    rewrite_forget(t->r, found->maps[0]);
    tiles_open(&t->tiles, found->maps, found->map_count, maps, axes);
    tiles_open(&t->tiles, found->sums, found->sum_count, sums, k_axes);
    for (int side = 0; side < 2; side++) {
        const Group *group = &t->groups[side];
        if (!made[side]) continue;
        for (int i = 0; i < group->count; i++)
            at[side ? found->sum_count + i : i] = axes[side ? found->m_count + i : i];
        for (int i = 0; i < found->sum_count; i++) at[side ? i : group->count + i] = k_axes[i];
        rewrite_bind(t->r, group->operand, ir_read(b, made[side], at));
    }
    Value *term = rewrite_slice(t->r, found->maps[0], found->term);
    Value *total =
        tiles_close(&t->tiles, sums, found->sum_count, term, found->sums[0]->combines.items[0]);
    return tiles_close(&t->tiles, maps, found->map_count, total, COMBINE_STACK);
}

static bool is_contraction(const void *compiler, const Instr *instr) {
    Contraction found;
    return contraction_match((Compiler *)compiler, instr, &found);
}

static void tile(Rewriter *r, const Instr *nest) {
    Tiling t = {.r = r};
    const Contraction *found = &t.found;
    contraction_match(r->b.c, nest, &t.found);
    t.tiles = (Tiles){.r = r, .maps = found->maps, .count = found->map_count};
    int n_count = found->map_count - found->m_count;
    t.groups[0] = (Group){found->maps, found->m_count, ROW_MULTIPLE, found->left, found->m, 0, 0};
    t.groups[1] = (Group){
        found->maps + found->m_count, n_count, COLUMN_MULTIPLE, found->right, found->n, 0, 0};
    rewrite_locate(r, found->sums[0]);
    choose_tiles(&t);
    Value *made[2];
    for (int side = 0; side < 2; side++) cut_group(&t, &t.groups[side]);
    for (int side = 0; side < 2; side++)
        made[side] = is_in_memory(&t, &t.groups[side]) ? NULL : make_operand(&t, side);
    Value *product = multiply(&t, made);
    if (found->element != found->total)
        product = tiles_finish(&t.tiles, VALUES(r->b.c, found->total), VALUES(r->b.c, product));
    tiles_end(&t.tiles, product);
}

Function *tile_contractions(const Function *f) {
    return rewrite_cpu_where(f, is_contraction, tile, f->algebra->c);
}

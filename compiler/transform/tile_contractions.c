// Cuts a contraction's result into tiles. Within a tile, an operand that is not already a matrix or
// plain windows in memory (a guarded, strided or converted read) is made into a matrix; the bare
// product follows, which scheduling turns into a blocked routine; and the epilogue runs on the
// finished tile.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/tile_windows.h"

#include <math.h>

enum {
    MOST_ROWS = 528,
    MOST_COLUMNS = 768,
    ROW_MULTIPLE = 24, // Whole register tiles, on every machine.
    COLUMN_MULTIPLE = 64,
    SHORTEST_RUN = 4,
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
    double outer;       // Steps of the nests around it.
    const Index *pitch; // See find_pitch.
    Covered covered;    // Its tensor is NULL unless the tile makes its windows' input.
} Tiling;

static bool find_left_strides(const Tiling *t, MatrixStrides *strides) {
    const Group *group = &t->groups[0];
    int first = 0;
    const Chunks *chunks = t->tiles.chunks;
    while (first + 1 < group->count && chunks[first].nest && index_is(chunks[first].rows, 1))
        first++;
    return contraction_operand_strides(t->r->b.algebra, &t->found, group->operand,
                                       group->nests + first, group->count - first, strides);
}

static bool is_in_memory(const Tiling *t, const Group *group) {
    Runs runs;
    if (group == &t->groups[0]) return find_left_strides(t, &(MatrixStrides){0});
    return contraction_find_runs(t->r->b.algebra, &t->found, &runs) &&
           (runs.is_whole || runs.length >= SHORTEST_RUN);
}

// A convolution's windows over a plane come in rows, with a small gap after each. Computing the
// gaps too makes one long run, which needs no packing. Gives the distance between rows if that
// pays.
static const Index *find_pitch(const Tiling *t) {
    enum { GAPS_IN_ROW = 12 };
    Algebra *a = t->r->b.algebra;
    const Group *n = &t->groups[1];
    Runs runs;
    if (n->count != 2 || !contraction_find_runs(a, &t->found, &runs)) return NULL;
    if (runs.follow_k || runs.step != 1 || runs.is_whole) return NULL;
    const Index *pitch =
        index_stride(a, access_position(a, n->operand->def), nest_axis(n->nests[0]));
    const Index *gap = index_sub(a, pitch, nest_extent(n->nests[1]));
    if (!index_is_const(gap) || gap->constant < 0) return NULL;
    return GAPS_IN_ROW * (double)gap->constant <= runs.length ? rewrite_index(t->r, pitch) : NULL;
}

static double tiles_in(const Group *group) { return ceil(group->size / group->tile); }

static void cut_into(Group *group, double parts) {
    group->tile = fmin(ceil(group->size / parts / group->multiple) * group->multiple, group->size);
}

// How long the threads take, in multiply-adds. Each tile reads both its operands again: `preparing`
// is what an element of the left and of the right one costs.
static double time_with_tiles(const Tiling *t, const double preparing[2]) {
    enum { TILE_COST = 1 << 15 };
    const Group *m = &t->groups[0], *n = &t->groups[1];
    double tasks = t->outer * tiles_in(m) * tiles_in(n);
    double task =
        t->found.k * (m->tile * n->tile + preparing[0] * m->tile + preparing[1] * n->tile);
    double total = t->found.k * (m->size * n->size + preparing[0] * m->size * tiles_in(n) +
                                 preparing[1] * n->size * tiles_in(m));
    total = t->outer * total + tasks * TILE_COST;
    if (t->threads == 1) return total;
    // A thread that is held back delays the others by part of a task.
    return fmax(total / tasks * ceil(tasks / t->threads), task) + task / 6;
}

static void choose_tiles(Tiling *t) {
    enum { MOST_TRIALS = 32 };
    Group *m = &t->groups[0], *n = &t->groups[1];
    // A tile of the result takes three eighths of the cache at most, and a made operand a quarter.
    double cached =
        (double)function_cache_bytes(t->r->from) / dtype_bytes(t->found.total->type.dtype);
    MatrixStrides strides;
    bool is_in_place = find_left_strides(t, &strides) && index_is(strides.k, 1);
    const double preparing[] = {is_in_place ? 2 : 16, t->pitch ? 2 : is_in_memory(t, n) ? 8 : 20};
    for (int side = 0; side < 2; side++) {
        Group *group = &t->groups[side];
        group->most = side ? MOST_COLUMNS : MOST_ROWS;
        double fitting = floor(0.25 * cached / t->found.k / group->multiple) * group->multiple;
        if (!is_in_memory(t, group)) group->most = fmin(group->most, fmax(fitting, side ? 64 : 96));
    }
    t->threads = t->r->from->threads ? t->r->from->threads : TYPICAL_THREADS;
    t->outer = 1;
    for (const Block *block = t->found.maps[0]->parent; block->owner; block = block->parent)
        if (block->owner->kind == IR_NEST) t->outer *= nest_steps(block->owner);
    cut_into(m, ceil(m->size / m->most));
    n->most = fmin(n->most, ceil(0.375 * cached / m->tile / n->multiple) * n->multiple);
    double least = INFINITY, best[2] = {0, 0};
    for (int more_rows = 0; more_rows < MOST_TRIALS; more_rows++) {
        for (int more_columns = 0; more_columns < MOST_TRIALS; more_columns++) {
            cut_into(m, ceil(m->size / m->most) + more_rows);
            cut_into(n, ceil(n->size / n->most) + more_columns);
            double time = time_with_tiles(t, preparing);
            if (time >= least) continue;
            least = time;
            best[0] = m->tile;
            best[1] = n->tile;
        }
    }
    m->tile = best[0];
    n->tile = best[1];
}

// How many steps of an axis make a tile, if each covers `rest` of the group.
static int64_t steps_in_tile(const Group *group, double rest) {
    if (rest == 1) return (int64_t)ceil(group->tile / group->multiple) * group->multiple;
    if (group->tile == group->size) return (int64_t)ceil(group->size / rest);
    int64_t most = (int64_t)fmax(round(group->tile / rest), 1), best = most;
    double best_use = 0, part = group->multiple / 4.0;
    for (int64_t steps = most; 2 * steps >= most; steps--) {
        double covered = (double)steps * rest, use = covered / (ceil(covered / part) * part);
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
    return index_max(a, rows, index_const(a, COLUMN_MULTIPLE));
}

static const Index *rows_of_tile(Tiling *t, const Group *group, int axis) {
    Algebra *a = t->r->b.algebra;
    const Index *rest = index_const(a, 1);
    for (int i = axis + 1; i < group->count; i++)
        rest = index_mul(a, rest, rewrite_index(t->r, nest_extent(group->nests[i])));
    if (t->pitch && group == &t->groups[1]) rest = t->pitch;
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
        if (!index_is(rows, 1) || (t->pitch && group == &t->groups[1])) return;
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

// The tile's first row, and how many it has.
static Chunks rows_of_plane(Tiling *t) {
    int position = t->found.m_count;
    if (t->tiles.chunks[position].nest) return t->tiles.chunks[position];
    return (Chunks){.first = index_const(t->r->b.algebra, 0),
                    .count = rewrite_index(t->r, nest_extent(t->found.maps[position]))};
}

// Opens one nest over the tile's rows and the gaps between them. Its subscript runs past the end of
// the operand's last axis and into the next rows, but never out of the operand.
static Instr *open_long_run(Tiling *t) {
    Builder *b = &t->r->b;
    Algebra *a = b->algebra;
    const Instr *const *plane = t->groups[1].nests;
    Chunks rows = rows_of_plane(t);
    const Index *length = index_add(a, index_mul(a, index_offset(a, rows.count, -1), t->pitch),
                                    rewrite_index(t->r, nest_extent(plane[1])));
    Instr *nest = ir_begin_nest(b, index_max(a, length, index_const(a, 0)), NULL);
    nest->flag = nest->stays = true;
    rewrite_bind_axis(t->r, plane[0], rows.first);
    rewrite_bind_axis(t->r, plane[1], index_var(a, nest_axis(nest)));
    return nest;
}

// A view of such a product.
static Value *without_gaps(Tiling *t, Value *product) {
    Builder *b = &t->r->b;
    Algebra *a = b->algebra;
    int m = t->found.m_count;
    const Index *sizes[MAX_RANK], *at[MAX_RANK];
    for (int i = 0; i < m; i++) sizes[i] = product->type.sizes[i];
    sizes[m] = rows_of_plane(t).count;
    sizes[m + 1] = rewrite_index(t->r, nest_extent(t->found.maps[m + 1]));
    Grid grid = ir_begin_grid(b, m + 2, sizes);
    for (int i = 0; i < m; i++) at[i] = grid.axes[i];
    at[m] = index_add(a, index_mul(a, grid.axes[m], t->pitch), grid.axes[m + 1]);
    return ir_end_grid(b, &grid, ir_read(b, product, at), COMBINE_STACK);
}

static Value *multiply(Tiling *t, Value *const *made) {
    const Contraction *found = &t->found;
    Builder *b = &t->r->b;
    Instr *maps[MAX_RANK], *sums[MAX_RANK];
    const Index *axes[MAX_RANK], *k_axes[MAX_RANK], *at[MAX_RANK];
    rewrite_forget(t->r, found->maps[0]);
    int count = t->pitch ? found->m_count : found->map_count;
    tiles_open(&t->tiles, found->maps, count, maps, axes);
    if (t->pitch) maps[count++] = open_long_run(t);
    tiles_open(&t->tiles, found->sums, found->sum_count, sums, k_axes);
    for (int side = 0; side < 2; side++) {
        const Group *group = &t->groups[side];
        if (!made[side]) continue;
        for (int i = 0; i < group->count; i++)
            at[side ? found->sum_count + i : i] = axes[side ? found->m_count + i : i];
        for (int i = 0; i < found->sum_count; i++) at[side ? i : group->count + i] = k_axes[i];
        rewrite_bind(t->r, group->operand, ir_read(b, made[side], at));
    }
    if (t->covered.tensor) rewrite_bind(t->r, found->right, windows_read(t->r, found, &t->covered));
    Value *term = rewrite_slice(t->r, found->maps[0], found->term);
    Value *total =
        tiles_close(&t->tiles, sums, found->sum_count, term, found->sums[0]->combines.items[0]);
    Value *product = tiles_close(&t->tiles, maps, count, total, COMBINE_STACK);
    return t->pitch ? without_gaps(t, product) : product;
}

static bool is_contraction(const void *uses, const Instr *instr) {
    Contraction found;
    return contraction_match(((const Uses *)uses)->f->algebra->c, instr, &found);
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
    t.pitch = is_in_memory(&t, &t.groups[1]) ? find_pitch(&t) : NULL;
    choose_tiles(&t);
    Value *made[2];
    for (int side = 0; side < 2; side++) cut_group(&t, &t.groups[side]);
    for (int side = 0; side < 2; side++)
        made[side] = is_in_memory(&t, &t.groups[side]) ? NULL : make_operand(&t, side);
    if (!made[1] && windows_make_own_input(r->pass, found))
        t.covered = windows_cover(&t.tiles, found, t.pitch != NULL);
    Value *product = multiply(&t, made);
    if (found->element != found->total || t.pitch)
        product = tiles_finish(&t.tiles, VALUES(r->b.c, found->total), VALUES(r->b.c, product));
    tiles_end(&t.tiles, product);
}

Function *tile_contractions(const Function *f) {
    Uses uses = uses_find(f);
    return rewrite_cpu_where(f, is_contraction, tile, &uses);
}

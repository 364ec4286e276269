#include "transform/tiling.h"

#include "ir/nest.h"
#include "transform/filter_lanes.h"

#include <math.h>

enum {
    MOST_COLUMNS = 768,
    ROW_MULTIPLE = 24,      // Whole register tiles, on every machine.
    KNOWN_ROW_MULTIPLE = 8, // An even cut matters more, and the register tile can be chosen for it.
    COLUMN_MULTIPLE = 64,
    SHORTEST_RUN = 4,
};

int tiling_lanes(const Tiling *t) { return function_lanes(t->r->from, t->found.total->type.dtype); }

double tiling_whole_rows(const Contraction *found) {
    double rows = found->m;
    for (const Instr *bands = found->maps[0]->parent->owner; bands && bands->indices.count == 2;
         bands = bands->parent->owner)
        if (bands->join_axis < found->m_count) rows *= fmax(nest_steps(bands), 1);
    return rows;
}

static bool find_left_strides(const Tiling *t, MatrixStrides *strides) {
    const Group *group = &t->groups[0];
    int first = t->has_separate_matrices ? group->count - 1 : 0;
    const Chunks *chunks = t->tiles.chunks;
    while (first + 1 < group->count && chunks[first].nest && index_is(chunks[first].rows, 1))
        first++;
    return contraction_operand_strides(t->r->b.algebra, &t->found, group->operand,
                                       group->nests + first, group->count - first, strides);
}

bool tiling_is_in_memory(const Tiling *t, const Group *group) {
    Runs runs;
    if (t->has_filter_lanes && group == &t->groups[t->conv.side]) return true;
    if (t->has_filter_lanes && group == &t->groups[1])
        return contraction_operand_strides(t->r->b.algebra, &t->found, group->operand, group->nests,
                                           group->count, &(MatrixStrides){0});
    if (group == &t->groups[0]) return find_left_strides(t, &(MatrixStrides){0});
    return contraction_find_runs(t->r->b.algebra, &t->found, &runs) &&
           (runs.is_whole || runs.length >= SHORTEST_RUN);
}

// A convolution's windows over a plane come in rows, with a small gap after each. Computing the
// gaps too makes one long run, which needs no packing. Gives the distance between rows if that
// pays, which it does not if each row is whole vectors.
static const Index *find_pitch(const Tiling *t) {
    enum { GAPS_IN_ROW = 12, PACKING_ROWS = 10 }; // Packing costs about as much as so many rows.
    Algebra *a = t->r->b.algebra;
    const Group *n = &t->groups[1];
    Runs runs;
    if (n->count != 2 || !contraction_find_runs(a, &t->found, &runs)) return NULL;
    if (runs.follow_k || runs.step != 1 || runs.is_whole) return NULL;
    if (runs_hold_vectors(a, &t->found, &runs, tiling_lanes(t))) return NULL;
    const Index *pitch =
        index_stride(a, access_position(a, n->operand->def), nest_axis(n->nests[0]));
    const Index *gap = index_sub(a, pitch, nest_extent(n->nests[1]));
    if (!index_is_const(gap) || gap->constant < 0) return NULL;
    double gaps = fmin(GAPS_IN_ROW, t->found.m / PACKING_ROWS);
    return gaps * (double)gap->constant <= runs.length ? rewrite_index(t->r, pitch) : NULL;
}

// The few columns by which a narrow product overhangs whole vectors. They are summed in another
// order, so such a product is never cut across N: which they are must not depend on the threads.
static int count_odd_columns(const Tiling *t) {
    enum { WIDEST = 200, TERMS_A_COLUMN = 32, FEWEST_ROWS = 32 };
    Algebra *a = t->r->b.algebra;
    const Contraction *found = &t->found;
    const Index *n = nests_extent(a, t->groups[1].nests, t->groups[1].count);
    if (t->pitch || !tiling_is_in_memory(t, &t->groups[1]) || found->m < FEWEST_ROWS ||
        !index_is_const(n) || n->constant < WIDEST_VECTOR || n->constant > WIDEST)
        return 0;
    int odd = (int)(n->constant % WIDEST_VECTOR);
    return odd <= MOST_ODD_COLUMNS && found->k >= odd * TERMS_A_COLUMN ? odd : 0;
}

// Into tiles of about `size / parts`. They hold whole steps of one axis, and one of those before
// it.
static void cut_into(const Tiling *t, Group *group, double parts) {
    double share = group->size / parts, unit = share >= group->row ? group->row : group->multiple;
    group->period = group->size;
    bool is_plain = !(t->pitch && group == &t->groups[1]) &&
                    index_is_const(nests_extent(t->r->b.algebra, group->nests, group->count));
    for (int axis = 0; is_plain && axis < group->count; axis++) {
        double rest = group->period / fmax(nest_steps(group->nests[axis]), 1);
        unit = rest > 1 ? rest : fmin(group->row, group->multiple);
        if (share >= rest) break;
        group->period = rest;
    }
    if (is_plain) share = group->period / ceil(group->period / share - 1e-9);
    group->tile = fmin(ceil(share / unit) * unit, group->period);
}

static double packing_cost(const Tiling *t) {
    Runs runs;
    if (t->pitch) return 2;
    if (!tiling_is_in_memory(t, &t->groups[1])) return 20;
    Algebra *a = t->r->b.algebra;
    if (!contraction_find_runs(a, &t->found, &runs)) return 16;
    return runs.is_whole ? 8 : runs_hold_vectors(a, &t->found, &runs, tiling_lanes(t)) ? 2 : 16;
}

// Whether only the last M axis makes a matrix of the left operand, and is long enough for a tile.
static bool is_batch_of_matrices(const Tiling *t) {
    enum { FEWEST_ROWS = 48 };
    Algebra *a = t->r->b.algebra;
    const Group *m = &t->groups[0];
    const Instr *const *last = m->nests + m->count - 1;
    return index_is_const(nests_extent(a, m->nests, m->count)) &&
           nest_steps(*last) >= FEWEST_ROWS && !tiling_is_in_memory(t, m) &&
           contraction_operand_strides(a, &t->found, m->operand, last, 1, &(MatrixStrides){0});
}

// The steps of the nests around the product, unless the host will take those one by one. An open
// batch may be of one, so tiles that are settled now must do without it.
static double shared_steps_around(const Tiling *t) {
    double steps = 1, known_steps = 1;
    bool is_alone = true, are_few = true;
    for (const Instr *inner = t->found.maps[0]; inner->parent->owner;
         inner = inner->parent->owner) {
        const Instr *outer = inner->parent->owner;
        if (outer->kind != IR_NEST) continue;
        steps *= nest_steps(outer);
        if (index_is_known(nest_extent(outer))) known_steps *= nest_steps(outer);
        is_alone &= nest_inner(outer) == inner;
        are_few &= nest_has_few_steps(outer);
    }
    if (is_alone && !tiling_is_open(&t->groups[0]) && !tiling_is_open(&t->groups[1]))
        steps = known_steps;
    are_few &= steps < FEW_STEPS && !steps_divide_evenly(t->r->from, steps);
    return are_few && !is_alone ? 1 : steps;
}

// Tries ever more parts each way, until the threads have plenty.
static void try_cuts(Tiling *t, double cached) {
    enum { MOST_TRIALS = 32, PLENTY = 16 };
    Group *m = &t->groups[0], *n = &t->groups[1], best[2] = {*m, *n};
    double least = INFINITY, tried_rows = 0;
    for (int more_rows = 0; more_rows < MOST_TRIALS; more_rows++) {
        cut_into(t, m, ceil(m->size / m->most) + more_rows);
        if (m->tile == tried_rows) continue;
        if (more_rows > 2 && t->outer * tiling_count(m) > PLENTY * t->threads) break;
        tried_rows = m->tile;
        double most = fmin(n->most, ceil(cached / m->tile / n->multiple) * n->multiple);
        double fewest = t->odd_columns ? 1 : ceil(n->size / most), tried_columns = 0;
        for (int more = 0; more < (t->odd_columns ? 1 : MOST_TRIALS); more++) {
            cut_into(t, n, fewest + more);
            if (n->tile == tried_columns) continue;
            double tasks = t->outer * tiling_count(m) * tiling_count(n);
            if (more > 2 && tasks > PLENTY * t->threads) break;
            tried_columns = n->tile;
            double time = tiling_time(t);
            if (time >= least) continue;
            least = time;
            best[0] = *m;
            best[1] = *n;
        }
    }
    *m = best[0];
    *n = best[1];
}

// The more rows, the less that saves, and the more terms it takes to repay clearing and moving
// sums.
static bool suits_streaming(const Tiling *t) {
    enum { MOST_ROWS = 16, FEWEST_COLUMNS = 512, CACHES = 2 };
    const Contraction *found = &t->found;
    double rows = tiling_whole_rows(found);
    Runs runs;
    if (found->sum_count != 1 || rows > MOST_ROWS || found->n < FEWEST_COLUMNS ||
        found->k < 1.5 * rows * rows || !contraction_find_runs(t->r->b.algebra, found, &runs) ||
        !runs_are_rows(&runs))
        return false;
    const Value *right = found->right->def->operands.items[0];
    return !instr_contains(outermost_nest(found->maps[0]), right->block) &&
           type_elements(right->type) * dtype_bytes(right->type.dtype) >
               CACHES * (double)function_l2_bytes(t->r->from);
}

// Memory delivers long rows fastest, so each thread takes as few tiles as it can.
static void cut_for_streaming(Tiling *t) {
    enum { NARROWEST = 256, WIDEST = 2048, AMPLE = 8 };
    Group *n = &t->groups[1];
    bool is_shared = fmod(t->outer, t->threads) == 0 || t->outer >= AMPLE * t->threads;
    double shares = is_shared ? 1 : t->threads;
    n->most = WIDEST;
    cut_into(t, &t->groups[0], 1);
    cut_into(t, n, fmin(shares * ceil(n->size / shares / WIDEST), ceil(n->size / NARROWEST)));
}

// An open side may prove too short to share. So a convolution's filters are cut for the threads,
// and so are many columns.
static void cut_beside_open(Tiling *t) {
    enum { WIDE_SHARE = 96 };
    int side = t->has_filter_lanes ? !t->conv.side : 1;
    Group *known = &t->groups[side];
    const Group *other = &t->groups[!side];
    double parts = tiling_count(known);
    if (t->outer != 1 || t->odd_columns || tiling_is_open(known) ||
        index_is_known(nests_extent(t->r->b.algebra, other->nests, other->count)))
        return;
    bool is_wide = parts > 1 || known->size >= WIDE_SHARE * t->threads;
    if (t->has_filter_lanes || (tiling_is_open(other) && is_wide && t->found.k > FEW_TILE_TERMS))
        cut_into(t, known, ceil(parts / t->threads) * t->threads);
}

static void choose_tiles(Tiling *t) {
    Group *m = &t->groups[0], *n = &t->groups[1];
    // A made operand takes a quarter of the cache at most, and a tile that is read again 3 eighths.
    double cached = (double)function_l2_bytes(t->r->from) / dtype_bytes(t->found.total->type.dtype);
    MatrixStrides strides;
    t->has_separate_matrices = is_batch_of_matrices(t);
    m->preparing = find_left_strides(t, &strides) && index_is(strides.k, 1) ? 2 : 16;
    n->preparing = packing_cost(t);
    // If both operands are made, small tiles would make each many times over.
    bool makes_both = !tiling_is_in_memory(t, m) && !tiling_is_in_memory(t, n);
    for (int side = 0; side < 2; side++) {
        Group *group = &t->groups[side];
        group->most = side ? MOST_COLUMNS : MOST_ROWS_IN_TILE;
        double fitting =
            floor((makes_both ? 2 - side : 0.25) * cached / t->found.k / group->multiple) *
            group->multiple;
        if (!tiling_is_in_memory(t, group))
            group->most = fmin(group->most, fmax(fitting, side ? 64 : 96));
    }
    if (t->has_filter_lanes && !index_is_const(nests_extent(t->r->b.algebra, t->conv.filters.nests,
                                                            t->conv.filters.count)))
        t->groups[!t->conv.side].most = COLUMN_MULTIPLE;
    if (t->has_separate_matrices) m->most = fmin(m->most, nest_steps(m->nests[m->count - 1]));
    t->threads = function_threads(t->r->from);
    t->outer = shared_steps_around(t);
    // Tiles then differ in their work, so each thread needs several.
    if (t->is_symmetric && t->threads > 1 && t->outer < 2 * t->threads) t->threads *= 4;
    bool is_read_again = t->found.element != t->found.total || t->pitch || t->has_filter_lanes;
    if (t->is_streamed) {
        cut_for_streaming(t);
        return;
    }
    try_cuts(t, is_read_again ? 0.375 * cached : INFINITY);
    cut_beside_open(t);
}

// Settles the units in which the groups are cut.
static void find_rows(Tiling *t) {
    Algebra *a = t->r->b.algebra;
    Group *m = &t->groups[0], *n = &t->groups[1];
    m->row = index_is_const(nests_extent(a, m->nests, m->count)) ? KNOWN_ROW_MULTIPLE : m->multiple;
    // A narrow tile has too few sums to keep busy an instruction as slow as `dot_halves`.
    if (t->r->from->machine.vector_bytes && index_is_const(nests_extent(a, n->nests, n->count)) &&
        !value_op(t->found.term, OP_DOT_HALVES))
        n->multiple = WIDEST_VECTOR;
    n->row = n->multiple;
    const Index *width = nests_extent(a, n->nests + 1, n->count - 1);
    if (!index_is_const(width) || width->constant < 2) return;
    n->row = t->pitch ? index_estimate(t->pitch) : (double)width->constant;
    n->gap = n->row - (double)width->constant;
    n->size = nest_steps(n->nests[0]) * n->row;
}

// How many steps of an axis make a tile, if each covers `rest` of the group.
static int64_t steps_in_tile(const Group *group, double rest) {
    double unit = fmin(group->row, group->multiple);
    if (rest == 1) return (int64_t)(ceil(group->tile / unit) * unit);
    if (group->tile == group->size) return (int64_t)ceil(group->size / rest);
    return (int64_t)fmax(round(group->tile / rest), 1);
}

// For rows of open length. There are two tiles at least, for the threads' sake.
static const Index *rows_of_unknown_plane(const Tiling *t, const Group *group, const Index *extent,
                                          const Index *length) {
    enum { TILE_ELEMENTS = 512, FEW_PIXELS = 200 };
    Algebra *a = t->r->b.algebra;
    const Index *one = index_const(a, 1);
    double most = tiling_is_in_memory(t, group) ? TILE_ELEMENTS : group->tile;
    const Index *rows = index_div(a, index_const(a, (int64_t)most), index_max(a, length, one));
    const Index *half = index_ceil_div(a, extent, 2);
    // With filters in the lanes the threads share those, and a tile of few pixels packs too often.
    if (t->has_filter_lanes)
        half =
            index_max(a, half, index_div(a, index_const(a, FEW_PIXELS), index_max(a, length, one)));
    if (t->threads > 1) rows = index_min(a, rows, half);
    return index_max(a, rows, one);
}

const Index *tiling_rows(Tiling *t, const Group *group, int axis) {
    Algebra *a = t->r->b.algebra;
    const Index *rest = index_const(a, 1);
    for (int i = axis + 1; i < group->count; i++)
        rest = index_mul(a, rest, rewrite_index(t->r, nest_extent(group->nests[i])));
    if (t->pitch && group == &t->groups[1]) rest = t->pitch;
    const Index *extent = rewrite_index(t->r, nest_extent(group->nests[axis]));
    if (index_is(rest, 1) && !index_is_known(extent)) return tiling_open_rows(t, group, extent);
    // A band whose height is only known to be small must not get a second tile.
    if (index_is(rest, 1) && !index_is_const(extent) && tiling_count(group) == 1)
        return index_const(a, (int64_t)group->most);
    if (index_is_const(rest))
        return index_const(a, steps_in_tile(group, fmax((double)rest->constant, 1)));
    return rows_of_unknown_plane(t, group, extent, rest);
}

void tiling_choose(Tiling *t) {
    const Contraction *found = &t->found;
    int n_count = found->map_count - found->m_count;
    t->groups[0] =
        (Group){found->maps, found->m_count, ROW_MULTIPLE, found->left, .size = found->m};
    t->groups[1] = (Group){found->maps + found->m_count, n_count, COLUMN_MULTIPLE, found->right,
                           .size = found->n};
    t->has_filter_lanes = !t->is_symmetric && filter_lanes_suit(t->r->from, found, &t->conv);
    if (!t->has_filter_lanes) {
        t->pitch = tiling_is_in_memory(t, &t->groups[1]) ? find_pitch(t) : NULL;
        t->odd_columns = count_odd_columns(t);
        t->is_streamed = suits_streaming(t);
    }
    find_rows(t);
    if (t->has_filter_lanes) {
        Group *filters = &t->groups[!t->conv.side];
        filters->row = filters->multiple = filter_lanes_multiple(t->r->from, found, &t->conv);
    }
    choose_tiles(t);
}

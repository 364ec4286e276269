// Cuts a contraction along an axis whose extent only the call knows. The code works out the tiles
// as it runs: they are even, and the threads have as many each.
#include "transform/tiling.h"

#include "ir/nest.h"

#include <math.h>

enum { AMPLE = 4 }; // With so many tasks each, a thread more or less hardly waits.

bool tiling_is_open(const Group *group) {
    for (int i = 0; i + 1 < group->count; i++)
        if (!index_is(nest_extent(group->nests[i]), 1)) return false;
    return !index_is_known(nest_extent(group->nests[group->count - 1]));
}

// The fewest parts that give each thread as many tasks, if each part is so many `tasks`.
static int parts_to_even_out(const Tiling *t, double tasks) {
    int parts = 1;
    while (parts * tasks < AMPLE * t->threads && fmod(parts * ceil(tasks), t->threads) != 0)
        parts++;
    return parts;
}

// What cutting the other group costs for each term: this one's operand is prepared again. A cut
// across the rows is also less even, and two threads then write to one line of each row.
static const Index *weight_of(const Tiling *t, int side, int64_t factor) {
    enum { LONGEST = 1 << 24, UNEVEN_COLUMNS = 10, SHARED_LINE = 1024 };
    Algebra *a = t->r->b.algebra;
    const Group *group = &t->groups[side];
    const Index *extent = rewrite_index(t->r, nest_extent(group->nests[group->count - 1]));
    const Index *cost = index_const(a, (int64_t)group->preparing);
    if (!side) {
        const Index *terms =
            rewrite_index(t->r, nests_extent(a, t->found.sums, t->found.sum_count));
        const Index *sharing =
            index_div(a, index_const(a, SHARED_LINE), index_max(a, terms, index_const(a, 1)));
        cost = index_offset(a, index_add(a, cost, sharing), UNEVEN_COLUMNS);
    }
    return index_scale(a, index_mul(a, index_min(a, extent, index_const(a, LONGEST)), cost),
                       factor);
}

// Of `parts` in all, those along one side: a divisor, which is the larger the longer that side is.
static const Index *share_of_parts(const Tiling *t, int side, int parts) {
    Algebra *a = t->r->b.algebra;
    const Index *zero = index_const(a, 0), *one = index_const(a, 1);
    const Index *share = index_const(a, side ? parts : 1);
    for (int fewer = 1, more = 2; more <= parts; more++) {
        if (parts % more) continue;
        const Index *lead =
            index_sub(a, weight_of(t, 0, parts), weight_of(t, 1, (int64_t)fewer * more));
        const Index *has_more_rows = index_min(a, index_max(a, lead, zero), one);
        share = index_add(
            a, share,
            index_scale(a, has_more_rows, side ? parts / more - parts / fewer : more - fewer));
        fewer = more;
    }
    return index_max(a, share, one);
}

static bool lies_in_open_nest(const Instr *instr) {
    for (const Block *block = instr->parent; block->owner; block = block->parent)
        if (block->owner->kind == IR_NEST && !index_is_const(nest_extent(block->owner)))
            return true;
    return false;
}

// The steps of the new nests around what is being built, but no more than is ample.
static const Index *steps_around(const Tiling *t) {
    Algebra *a = t->r->b.algebra;
    const Index *steps = index_const(a, 1);
    const Index *ample = index_const(a, (int64_t)AMPLE * function_threads(t->r->from));
    for (const Block *block = t->r->b.block; block->owner; block = block->parent) {
        if (block->owner->kind != IR_NEST) continue;
        const Index *own = index_min(a, nest_extent(block->owner), ample);
        steps = index_min(a, index_mul(a, steps, own), ample);
    }
    return steps;
}

// A part for each thread if `need` is positive, and otherwise one.
static const Index *threads_if(const Tiling *t, const Index *need) {
    Algebra *a = t->r->b.algebra;
    const Index *is_needed = index_min(a, need, index_const(a, 1));
    return index_offset(a, index_scale(a, is_needed, function_threads(t->r->from) - 1), 1);
}

// The number of the group's tiles is to be a multiple of this. The rows are cut first.
static const Index *ways_to_share(const Tiling *t, int side) {
    Algebra *a = t->r->b.algebra;
    const Group *other = &t->groups[!side];
    const Index *around = steps_around(t), *one = index_const(a, 1);
    int64_t threads = function_threads(t->r->from);
    if (!tiling_is_open(&t->groups[side])) return side && t->outer == 1 ? threads_if(t, one) : one;
    if (t->outer != 1 && lies_in_open_nest(t->found.maps[0]))
        return side && tiling_is_open(other)
                   ? one
                   : threads_if(t, index_mod(a, around, index_const(a, threads)));
    if (tiling_is_open(other)) return share_of_parts(t, side, parts_to_even_out(t, t->outer));
    // Open planes of rows may have made few tiles, and uneven ones.
    if (side && !index_is_const(around))
        return threads_if(t, index_sub(a, index_const(a, AMPLE * threads), around));
    double across = !side && t->found.k <= FEW_TILE_TERMS ? 1 : tiling_count(other);
    return index_const(a, parts_to_even_out(t, t->outer * across));
}

const Index *tiling_open_rows(const Tiling *t, const Group *group, const Index *extent) {
    enum { ROW_UNIT = 6, PANEL_VECTORS = 2 };
    Algebra *a = t->r->b.algebra;
    int unit = t->has_filter_lanes      ? group->multiple
               : group == &t->groups[1] ? PANEL_VECTORS * tiling_lanes(t)
                                        : ROW_UNIT;
    // The algebra would spend long over these choices, and learn nothing.
    const Index *ways = ir_opaque(&t->r->b, ways_to_share(t, group == &t->groups[1]));
    ways = index_max(a, index_min(a, ways, index_const(a, t->threads)), index_const(a, 1));
    const Index *parts = index_div_up(a, index_ceil_div(a, extent, (int64_t)group->most), ways);
    parts = index_max(a, index_mul(a, parts, ways), index_const(a, 1));
    const Index *rows =
        index_scale(a, index_ceil_div(a, index_div_up(a, extent, parts), unit), unit);
    return index_max(a, rows, index_const(a, unit));
}

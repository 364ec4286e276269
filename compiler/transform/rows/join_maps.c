// Short rows in small groups, as in a tensor of [B, 12, 10], are too few in each group to turn.
// This makes one map of all the groups' rows, and reshapes its results.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/rows/needs.h"

enum { MOST_IN_GROUP = 127, FEWEST_GROUPS = 8 };

static Maps groups_and_rows(const Instr *groups) {
    Maps maps = groups->kind == IR_NEST ? maps_from(groups) : (Maps){0};
    if (maps.count > 2) maps.count = 2;
    return maps;
}

static bool has_small_groups(const void *algebra, const Instr *groups) {
    Algebra *a = (Algebra *)algebra;
    Maps maps = groups_and_rows(groups);
    if (maps.count < 2 || nest_steps(groups) < FEWEST_GROUPS) return false;
    const Index *count = nest_extent(maps.nests[1]);
    return index_is_const(count) && count->constant > 0 && count->constant <= MOST_IN_GROUP &&
           rows_could_turn(a, maps.nests[1]) && !rows_could_turn(a, groups) &&
           maps_can_join(a, &maps);
}

static void join(Rewriter *r, const Instr *groups) {
    Maps maps = groups_and_rows(groups);
    maps_join(r, &maps);
}

Function *join_maps(const Function *f) {
    return rewrite_where(f, has_small_groups, join, f->algebra);
}

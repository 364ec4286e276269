// In `(f(x[:, j]) for j)` each step walks down one column, several times over. Here each of those
// passes gets a map of its own, which `turn tensors` and `split columns` can then take along the
// rows.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/columns/turn_tensors.h"
#include "transform/columns/walk.h"
#include "transform/maps.h"

static bool is_long_pass(const Instr *part, const Instr *columns) {
    return part->kind == IR_NEST && !nest_scans(part) && block_yields_scalars(part->blocks[0]) &&
           !index_inside(nest_extent(part), outermost_nest(part)) &&
           nest_steps(part) >= 2 * BAND_ROWS &&
           (nest_steps(part) * nest_steps(columns) > CACHED_ELEMENTS ||
            !index_is_known(nest_extent(part)));
}

// A result that holds whole columns is best left so, unless it is to be transposed again.
static bool columns_are_turned(const Uses *uses, const Maps *maps) {
    VEC_EACH (result, maps->nests[0]->results)
        if (result->type.rank > maps->count &&
            !tensor_is_read_turned(uses, result, maps->count - 1))
            return false;
    return true;
}

static bool passes_down_columns(const void *data, const Instr *root) {
    const Uses *uses = data;
    Algebra *a = uses->f->algebra;
    if (root->kind != IR_NEST || outermost_nest(root) != root || root->traits & ~MAY_MISBEHAVE)
        return false;
    Maps maps = maps_from(root);
    if (!maps.count) return false;
    const Instr *columns = maps.nests[maps.count - 1];
    int count = 0;
    bool reads_down = false;
    VEC_EACH (part, maps_body(&maps)->instrs) {
        if (instr_is_light(part)) continue;
        if (!is_long_pass(part, columns)) return false;
        reads_down |= instr_any(part, maps.count > 1 ? reads_own_columns : reads_down_columns,
                                &(Walk){a, columns, part});
        count++;
    }
    return count > 1 && reads_down && !contraction_within(a->c, root) &&
           columns_are_turned(uses, &maps);
}

static ValueList lift_pass(Rewriter *r, const Lifted *lifted, const Instr *part) {
    return maps_for_all_steps(r, lifted, part->results);
}

static void separate(Rewriter *r, const Instr *root) {
    Maps maps = maps_from(root);
    maps_take_apart(r, &maps, lift_pass);
}

Function *separate_column_passes(const Function *f) {
    Uses uses = uses_find(f);
    return rewrite_where(f, passes_down_columns, separate, &uses);
}

#include "transform/gpu/scatter.h"

#include "ir/contraction.h"
#include "ir/gpu_limits.h"
#include "ir/nest.h"

enum { FEWEST_WRITES = 128 };

static bool runs_along(Compiler *c, const Scatter *s, const Instr *nest) {
    const Value *axis = nest_axis(nest);
    if (!s->row_rank || index_as_var(s->write->indices.items[s->row_rank - 1]) != axis)
        return false;
    for (int i = 0; i + 1 < s->row_rank; i++) {
        const Index *subscript = s->write->indices.items[i];
        for (int k = 0; k < subscript->value_count; k++)
            if (value_varies_with(c, subscript->values[k], nest)) return false;
    }
    return true;
}

static bool find_scatter(Algebra *a, const Instr *update, Scatter *s) {
    const Instr *root = update->kind == IR_UPDATE ? block_only_nest(update->blocks[0]) : NULL;
    if (!root || root->results.count) return false;
    *s = (Scatter){.maps = maps_of_kernel(a, root)};
    if (!s->maps.count || !maps_body(&s->maps)->instrs.count) return false;
    s->write = VEC_LAST(maps_body(&s->maps)->instrs);
    if (s->write->kind != IR_WRITE || s->write->operands.items[0]->block != update->blocks[0])
        return false;
    VEC_EACH (instr, update->blocks[0]->instrs)
        if (instr != root && instr->traits & HAS_WRITES) return false;
    VEC_EACH (instr, s->write->parent->instrs)
        if (instr != s->write && instr->traits & HAS_WRITES) return false;
    s->picks = s->maps;
    s->row_rank = s->write->indices.count;
    for (; s->picks.count && runs_along(a->c, s, s->picks.nests[s->picks.count - 1]);
         s->picks.count--)
        s->row_rank--;
    return s->picks.count;
}

bool scatter_may_collide(Algebra *a, const Instr *update, Scatter *s) {
    if (!find_scatter(a, update, s)) return false;
    double in_turn = 1;
    for (int i = 0; i < s->picks.count; i++) {
        const Instr *nest = s->picks.nests[i];
        if (!gpu_writes_commute(a, nest))
            in_turn *= index_is_known(nest_extent(nest)) ? nest_steps(nest) : FEWEST_WRITES;
    }
    return in_turn >= FEWEST_WRITES;
}

Grid scatter_open(Rewriter *r, const Scatter *s) {
    Grid grid = {.rank = s->maps.count};
    for (int i = 0; i < grid.rank; i++) {
        const Instr *next = i + 1 < grid.rank ? s->maps.nests[i + 1] : s->write;
        grid.nests[i] = rewrite_open_nest(r, s->maps.nests[i]);
        VEC_EACH (instr, s->maps.nests[i]->blocks[0]->instrs)
            if (instr != next) rewrite_instr(r, instr);
    }
    return grid;
}

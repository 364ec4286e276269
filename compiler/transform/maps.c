#include "transform/maps.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

Maps maps_from(const Instr *root) {
    Maps maps = {0};
    for (const Instr *nest = root; nest && maps.count < MAX_RANK; nest = nest_inner(nest)) {
        if (!nest_all(nest, combine_stacks) || nest->join_axis ||
            index_inside(nest_extent(nest), root))
            break;
        maps.nests[maps.count++] = nest;
    }
    return maps;
}

Maps maps_of_kernel(Algebra *a, const Instr *root) {
    bool runs = root->kind == IR_NEST && instr_gets_gpu_grid(root) && gpu_can_run(a, root);
    return runs ? maps_from(root) : (Maps){0};
}

Maps maps_of_tensor(const Instr *root) {
    if (!nest_is(root, COMBINE_STACK) || root->traits & ~MAY_MISBEHAVE) return (Maps){0};
    Maps maps = maps_from(root);
    if (maps.count != root->results.items[0]->type.rank) return (Maps){0};
    for (int i = 0; i < maps.count; i++)
        if (!nest_is(maps.nests[i], COMBINE_STACK) || maps.nests[i]->flag || maps.nests[i]->stays)
            return (Maps){0};
    return maps;
}

Grid maps_open(Rewriter *r, const Maps *maps) {
    Grid grid = {.rank = maps->count};
    rewrite_forget(r, maps->nests[0]);
    for (int i = 0; i < maps->count; i++) {
        grid.nests[i] = rewrite_open_nest(r, maps->nests[i]);
        grid.axes[i] = index_var(r->b.algebra, nest_axis(grid.nests[i]));
    }
    return grid;
}

ValueList maps_close(Builder *b, const Grid *grid, ValueList elements) {
    for (int i = grid->rank - 1; i >= 0; i--) {
        VEC_EACH (element, elements) ir_yield(b, grid->nests[i], element, COMBINE_STACK);
        elements = ir_end_nest_here(b, grid->nests[i]);
    }
    return elements;
}

typedef struct {
    Algebra *algebra;
    const Maps *maps;
} Joining;

static bool tells_maps_apart(const void *data, const Instr *instr) {
    const Joining *j = data;
    const Maps *maps = j->maps;
    if (instr->kind == IR_READ)
        return !joint_stride(j->algebra, access_position(j->algebra, instr), maps->nests,
                             maps->count);
    for (int i = 0; i < maps->count; i++)
        VEC_EACH (index, instr->indices)
            if (index_mentions(index, nest_axis(maps->nests[i]))) return true;
    return false;
}

bool maps_are_told_apart(Algebra *a, const Maps *maps, const Instr *instr) {
    return instr_any(instr, tells_maps_apart, &(Joining){a, maps});
}

bool maps_can_join(Algebra *a, const Maps *maps) {
    for (int i = 0; i + 1 < maps->count; i++) {
        const Instr *map = maps->nests[i];
        if (map->flag || map->stays || map->blocks[0]->instrs.count > 1) return false;
    }
    return maps->count > 1 && !maps_are_told_apart(a, maps, maps_body(maps)->owner);
}

// Which result of the innermost map becomes that one of the outermost.
static int innermost_position(const Maps *maps, const Value *result) {
    for (int i = 1; i < maps->count; i++)
        result = maps->nests[i - 1]->blocks[0]->yields.items[result_position(result)];
    return result_position(result);
}

ValueList maps_copy_elements(Rewriter *r, const Maps *maps) {
    for (int i = 0; i + 1 < maps->count; i++)
        VEC_EACH (instr, maps->nests[i]->blocks[0]->instrs)
            if (instr != maps->nests[i + 1]) rewrite_instr(r, instr);
    const Block *body = maps_body(maps);
    rewrite_block(r, body);
    ValueList elements = {0};
    VEC_EACH (result, maps->nests[0]->results)
        VEC_PUSH(r->b.c, elements,
                 rewrite_value(r, body->yields.items[innermost_position(maps, result)]));
    return elements;
}

void maps_join_runs(Rewriter *r, const Maps *maps, const int *lengths) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *sizes[MAX_RANK], *at[MAX_RANK];
    for (int i = 0; i < maps->count; i++) sizes[i] = rewrite_index(r, nest_extent(maps->nests[i]));
    Grid grid = {0};
    for (int i = 0; i < maps->count; i += lengths[i]) {
        Instr *map = ir_begin_nest(b, index_product(a, sizes + i, lengths[i]), NULL);
        index_unflatten(a, ir_grid_add(&grid, a, map), sizes + i, lengths[i], at + i);
    }
    grid.nests[0]->flag = maps->nests[0]->flag;
    for (int i = 0; i < maps->count; i++) rewrite_bind_axis(r, maps->nests[i], at[i]);
    ValueList flat = maps_close(b, &grid, maps_copy_elements(r, maps));
    VEC_EACH (result, maps->nests[0]->results)
        rewrite_bind(r, result,
                     ir_reshape(b, flat.items[result_at], rewrite_type(r, result->type)));
}

void maps_join(Rewriter *r, const Maps *maps) { maps_join_runs(r, maps, &maps->count); }

Value *lifted_tensor(const Lifted *lifted, const Value *old) {
    VEC_EACH (value, lifted->old)
        if (value == old) return lifted->stored.items[value_at];
    return NULL;
}

Grid maps_enter(Rewriter *r, const Lifted *lifted) {
    Grid grid = maps_open(r, lifted->maps);
    if (lifted->loop) rewrite_bind(r, nest_axis(lifted->loop), lifted->step);
    VEC_EACH (old, lifted->old)
        rewrite_bind(r, old, ir_part(&r->b, lifted->stored.items[old_at], grid.axes, grid.rank));
    return grid;
}

ValueList maps_for_all_steps(Rewriter *r, const Lifted *lifted, ValueList wanted) {
    Grid grid = maps_enter(r, lifted);
    ValueList elements = {0};
    VEC_EACH (old, wanted)
        VEC_PUSH(r->b.c, elements, rewrite_slice(r, lifted->maps->nests[0], old));
    return maps_close(&r->b, &grid, elements);
}

static void check_all_steps(Rewriter *r, const Lifted *lifted, const Instr *checks) {
    Grid grid = maps_enter(r, lifted);
    grid.nests[0]->runs_whole = true;
    ValueList used = instr_free_values(r->b.c, checks);
    VEC_EACH (value, used) rewrite_slice(r, lifted->maps->nests[0], value);
    rewrite_copy(r, checks);
    ir_end_grid(&r->b, &grid, NULL, COMBINE_STACK);
}

void maps_lift_block(Rewriter *r, Lifted *lifted, const Block *block, Lifter lift) {
    VEC_EACH (part, block->instrs) {
        bool is_stored = !instr_is_light(part) && part->results.count;
        if (!is_stored && part->traits & MAY_FAIL) check_all_steps(r, lifted, part);
        if (!is_stored) continue;
        ValueList stored = lift(r, lifted, part);
        VEC_EACH (result, part->results) {
            VEC_PUSH(r->b.c, lifted->old, result);
            VEC_PUSH(r->b.c, lifted->stored, stored.items[result_at]);
        }
    }
}

void maps_take_apart(Rewriter *r, const Maps *maps, Lifter lift) {
    Lifted lifted = {.maps = maps};
    r->duplicating = true;
    maps_lift_block(r, &lifted, maps_body(maps), lift);
    ValueList results = maps_for_all_steps(r, &lifted, maps_body(maps)->yields);
    r->duplicating = false;
    VEC_EACH (old, maps->nests[0]->results)
        rewrite_bind(r, old, results.items[innermost_position(maps, old)]);
}

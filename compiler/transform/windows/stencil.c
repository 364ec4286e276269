#include "transform/windows/stencil.h"

#include "ir/build.h"
#include "ir/nest.h"
#include "transform/windows/stencil_reach.h"

#include <stdlib.h>

enum { MOST_GRIDS = 12, MOST_STAGES = 16, MOST_INSTRS = 200 };

int stencil_grid(const Stencil *s, const Value *tensor) {
    while (value_def(tensor, IR_UPDATE) && tensor->block == s->loop->blocks[0])
        tensor = tensor->def->operands.items[0];
    if (map_get(&s->heirs, tensor)) tensor = map_get(&s->heirs, tensor);
    VEC_EACH (grid, s->grids)
        if (grid == tensor) return grid_at;
    return -1;
}

bool stage_any(const Stage *stage, bool (*holds)(const void *data, const Instr *instr),
               const void *data) {
    VEC_EACH (instr, stage->own)
        if (instr_any(instr, holds, data)) return true;
    return instr_any(stage->instr, holds, data);
}

static bool find_maps(Compiler *c, const Instr *root, const Index *zero, Stage *stage) {
    const Instr *row = nest_inner(root), *nests[] = {root, row};
    if (!row || !block_yields_scalars(row->blocks[0]) || !root->results.count) return false;
    for (int axis = 0; axis < 2; axis++) {
        if (!nest_all(nests[axis], combine_stacks) || nests[axis]->join_axis) return false;
        stage->axes[axis] = (StageAxis){nests[axis], zero, nest_extent(nests[axis]), 0, {0, 0}};
    }
    VEC_EACH (yield, root->blocks[0]->yields)
        VEC_PUSH(c, stage->elements, row->blocks[0]->yields.items[result_position(yield)]);
    VEC_EACH (instr, row->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    return true;
}

// Gives the nest the one subscript of the write that follows it.
static bool place_nest(Algebra *a, const Instr *nest, Stage *stage) {
    const Index *own = index_var(a, nest_axis(nest));
    for (int axis = 0; axis < 2; axis++) {
        StageAxis *x = &stage->axes[axis];
        if (x->nest || !index_mentions(x->first, nest_axis(nest))) continue;
        *x = (StageAxis){nest, index_sub(a, x->first, own), nest_extent(nest), 0, {0, 0}};
        return !nest->results.count;
    }
    return false;
}

static bool find_write(Algebra *a, const Instr *update, Stage *stage) {
    const Instr *last = update;
    while (last && last->kind != IR_WRITE) {
        if (last != update && last->kind != IR_NEST) return false;
        const Block *block = last->blocks[0];
        last = block_last_writer(block);
        VEC_EACH (instr, block->instrs)
            if (instr != last && !instr_is_light(instr)) return false;
    }
    if (!last || last->indices.count != 2 || update_has_hazard(a, update)) return false;
    stage->write = last;
    VEC_PUSH(a->c, stage->elements, last->operands.items[1]);
    for (int axis = 0; axis < 2; axis++)
        stage->axes[axis] =
            (StageAxis){.first = last->indices.items[axis], .extent = index_const(a, 1)};
    for (const Instr *nest = last->parent->owner; nest != update; nest = nest->parent->owner)
        if (!place_nest(a, nest, stage)) return false;
    return true;
}

// By the instructions that follow in its block, and by the block's yields.
static ValueList used_after(Compiler *c, const Instr *instr) {
    ValueList used = ir_values(c, instr->parent->yields.items, instr->parent->yields.count);
    for (int i = instr->parent->instrs.count - 1; instr->parent->instrs.items[i] != instr; i--) {
        ValueList more = instr_free_values(c, instr->parent->instrs.items[i]);
        VEC_EACH (value, more) VEC_PUSH(c, used, value);
    }
    return used;
}

static bool takes_over_base(Compiler *c, const Instr *update) {
    const Value *base = update->operands.items[0];
    ValueList used = used_after(c, update);
    VEC_EACH (value, used)
        if (value == base) return false;
    return base->block == update->parent;
}

typedef struct {
    const Stencil *stencil;
    const Stage *stage;
    int grid;
} Candidate;

static bool reads_neighbour(const void *data, const Instr *read) {
    const Candidate *q = data;
    if (read->kind != IR_READ || stencil_grid(q->stencil, read->operands.items[0]) != q->grid)
        return false;
    VEC_EACH (subscript, read->indices)
        if (index_as_var(subscript) != nest_axis(q->stage->axes[subscript_at].nest)) return true;
    return false;
}

// Fewer grids leave more of the cache, so a result goes over one that dies in its stage.
static void place_result(Compiler *c, Stencil *s, const Stage *stage, Value *result) {
    ValueList used = used_after(c, stage->instr);
    VEC_EACH (sibling, stage->instr->results) VEC_PUSH(c, used, sibling);
    VEC_EACH (grid, s->grids) {
        bool is_free = grid->type.dtype == result->type.dtype &&
                       grid->type.sizes[ROWS] == result->type.sizes[ROWS] &&
                       grid->type.sizes[COLUMNS] == result->type.sizes[COLUMNS];
        VEC_EACH (value, used) is_free &= stencil_grid(s, value) != grid_at;
        if (!is_free || stage_any(stage, reads_neighbour, &(Candidate){s, stage, grid_at}))
            continue;
        map_put(c, &s->heirs, result, grid);
        return;
    }
    VEC_PUSH(c, s->grids, result);
}

static bool keeps_own_work(Compiler *c, const Stage *stage) {
    ValueList used = used_after(c, stage->instr);
    VEC_EACH (instr, stage->own)
        VEC_EACH (value, used)
            if (value->def == instr) return false;
    return true;
}

static bool add_stage(Algebra *a, Stage stage, Stencil *s) {
    const Instr *instr = stage.instr;
    if (instr->kind == IR_NEST && find_maps(a->c, instr, index_const(a, 0), &stage)) {
        VEC_EACH (result, instr->results) place_result(a->c, s, &stage, result);
    } else if (instr->kind != IR_UPDATE || !find_write(a, instr, &stage) ||
               !takes_over_base(a->c, instr)) {
        return false;
    }
    for (int axis = 0; axis < 2; axis++)
        if (index_inside(stage.axes[axis].first, s->loop) ||
            index_inside(stage.axes[axis].extent, s->loop))
            return false;
    VEC_PUSH(a->c, s->stages, stage);
    return s->stages.count <= MOST_STAGES && keeps_own_work(a->c, &stage);
}

static bool reads_changing(const void *stencil, const Instr *instr) {
    return instr->kind == IR_READ && stencil_grid(stencil, instr->operands.items[0]) >= 0;
}

static bool find_stages(Algebra *a, Stencil *s) {
    Stage stage = {0};
    VEC_EACH (instr, s->loop->blocks[0]->instrs) {
        if (!instr_is_light(instr)) {
            stage.instr = instr;
            if (!add_stage(a, stage, s)) return false;
            stage = (Stage){0};
        } else if (stage.own.count || instr_any(instr, reads_changing, s)) {
            VEC_PUSH(a->c, stage.own, instr);
        } else {
            VEC_PUSH(a->c, stage.shared, instr);
        }
    }
    return s->stages.count;
}

// Each grid that is carried on must have memory of its own.
static bool yields_apart(const Stencil *s) {
    bool is_taken[MOST_GRIDS] = {0};
    ValueList next = values_after_first(s->loop->blocks[0]->yields);
    VEC_EACH (yield, next) {
        int grid = stencil_grid(s, yield);
        if (grid < 0 || grid >= s->changing || is_taken[grid]) return false;
        is_taken[grid] = true;
    }
    return true;
}

static bool is_few(const Index *x) {
    return index_is_const(x) && llabs(x->constant) <= WIDEST_REACH;
}

// A staggered grid is a little smaller than the others.
static bool add_size(Algebra *a, Stencil *s, int axis, const Index *size) {
    if (!is_few(index_sub(a, size, s->grids.items[0]->type.sizes[axis]))) return false;
    if (!s->sizes[axis] || index_sub(a, size, s->sizes[axis])->constant > 0) s->sizes[axis] = size;
    return !index_inside(size, s->loop);
}

static bool grids_are_alike(Algebra *a, Stencil *s) {
    s->dtype = s->grids.items[0]->type.dtype;
    VEC_EACH (grid, s->grids) {
        Type t = grid->type;
        bool is_mask = grid_at >= s->changing && t.dtype == DT_BOOL;
        if (t.rank > 2 || (t.dtype != s->dtype && !is_mask)) return false;
        if (t.rank == 2 && !add_size(a, s, ROWS, t.sizes[0])) return false;
        if (!add_size(a, s, COLUMNS, t.sizes[t.rank - 1])) return false;
    }
    return !dtype_is_half(s->dtype);
}

// Whether it sets a single column, or all but a few.
static bool spans_columns(Algebra *a, const Stencil *s, const StageAxis *columns) {
    const Index *end = index_add(a, columns->first, columns->extent);
    return !columns->nest ||
           (is_few(columns->first) && is_few(index_sub(a, s->sizes[COLUMNS], end)));
}

bool stencil_find(Algebra *a, const Instr *loop, Stencil *s) {
    if (!loop_runs_to_limit(loop) || !loop->results.count || loop->traits & ~MAY_MISBEHAVE ||
        loop->blocks[0]->instrs.count > MOST_INSTRS)
        return false;
    *s = (Stencil){.loop = loop};
    ValueList carried = values_after_first(loop->blocks[0]->params);
    VEC_EACH (grid, carried) {
        if (grid->type.rank != 2) return false;
        VEC_PUSH(a->c, s->grids, grid);
    }
    if (!find_stages(a, s)) return false;
    s->changing = s->grids.count;
    for (int i = 0; i < s->stages.count; i++)
        if (!stage_adopt_grids(a->c, s, &s->stages.items[i])) return false;
    if (s->grids.count > MOST_GRIDS || !yields_apart(s) || !grids_are_alike(a, s)) return false;
    for (int i = 0; i < s->stages.count; i++) {
        Stage *stage = &s->stages.items[i];
        if (!spans_columns(a, s, &stage->axes[COLUMNS]) || !stage_find_reach(a, s, stage))
            return false;
    }
    return true;
}

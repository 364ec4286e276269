// A `for` whose steps each set their own elements becomes a map, which gets lanes, threads and
// fusion. A step works on copies of its slices, and those are put in place afterwards. A count or
// an extreme becomes a reduction, but floats are still added in the order written.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/cells.h"
#include "transform/loops/contests.h"
#include "transform/loops/own_slices.h"

#include <string.h>

// With so few steps, large ones are better off sharing the threads one after the other.
enum { MANY_STEPS = 64, LARGE_STEP_CYCLES = 1 << 20 };

typedef struct {
    const Instr *loop;
    OwnSlices own;
    Contests contests;
    bool is_reversed; // The map takes the last step first, and so walks memory forwards.
} Mapper;

static bool find_mapper(Algebra *a, const Instr *loop, Mapper *m) {
    *m = (Mapper){.loop = loop, .contests = contests_find(a, loop)};
    if (!own_slices_beside(a, loop, m->contests.is_member, &m->own)) return false;
    int direction = 0;
    for (int i = 0; i < loop->results.count; i++) {
        if (m->own.slices[i].is_ordered) return true;
        direction += m->own.slices[i].direction;
    }
    m->is_reversed = direction < 0 && !(loop->traits & MAY_FAIL);
    return true;
}

// Most operations on whole columns are left to `lay out loops`.
static bool is_column(const OwnSlice *slice, int rank) {
    bool spans = false;
    for (int axis = 0; axis < rank; axis++) spans |= slice->width[axis] != NULL;
    return spans && slice->axis == rank - 1 && !slice->width[slice->axis];
}

// Those are later taken along the rows, by `separate column passes` and `turn tensors`.
static bool passes_down_many_columns(const Instr *loop) {
    enum { MANY_COLUMNS = 16 };
    VEC_EACH (instr, loop->blocks[0]->instrs)
        if (instr_holds(instr, IR_LOOP) || (instr->kind == IR_NEST && nest_scans(instr)))
            return false;
    return !loop->parent->owner && nest_steps(loop) >= MANY_COLUMNS;
}

// A step that sets two rows which data or an outer loop choose would copy all of its column.
static bool suits_cells_better(Algebra *a, const Instr *loop, const OwnSlice *slice) {
    const Value *tensor = loop->results.items[0];
    Cells cells;
    if (!is_column(slice, tensor->type.rank) || value_on_gpu(tensor) ||
        !cells_find(a, loop, &cells))
        return false;
    VEC_EACH (cell, cells.all)
        for (int axis = 0; axis < tensor->type.rank; axis++)
            if (slice->width[axis] && !index_is_const(cell->at.items[axis])) return true;
    return false;
}

// A reduction keeps a total for each chunk of its steps, so it cannot be all but endless.
static bool is_bounded(const Instr *loop) {
    const Index *steps = nest_extent(loop);
    VEC_EACH (result, loop->results)
        if (result->type.rank) return true;
    if (!index_is_bounded(steps)) return false;
    return index_estimate(steps) < 0x1p34;
}

// Within a recurrence, a few masked lanes would only keep the next step waiting for their stores.
static bool is_tiny_step(const Instr *loop) {
    enum { FEW_CYCLES = 200 };
    return loop->parent->owner && !outermost_nest(loop) && index_is_known(nest_extent(loop)) &&
           nest_steps(loop) < FEW_STEPS && instr_cycles(loop) < FEW_CYCLES;
}

// Only a tensor's elements are worth storing the terms for. See also `stage terms`.
static bool is_mere_sum(const Instr *loop, const OwnSlices *own) {
    bool adds_in_order = false, sets_elements = false;
    VEC_EACH (result, loop->results) {
        adds_in_order |= own->slices[result_at].is_ordered;
        sets_elements |= result->type.rank > 0;
    }
    return adds_in_order && !sets_elements;
}

static bool has_free_steps(const void *algebra, const Instr *loop);

static bool could_use_threads(const void *algebra, const Instr *instr) {
    return instr->kind == IR_NEST || has_free_steps(algebra, instr);
}

// What one thread must do has no lanes either, so a small share of it takes most of the time.
static bool has_few_large_steps(const void *algebra, const Instr *loop) {
    const double most_serial = 0.2;
    double cycles = block_cycles(loop->blocks[0]), serial = 0;
    if (nest_steps(loop) >= MANY_STEPS || cycles <= LARGE_STEP_CYCLES) return false;
    VEC_EACH (instr, loop->blocks[0]->instrs)
        if (!instr_any(instr, could_use_threads, algebra)) serial += instr_cycles(instr);
    return serial <= most_serial * cycles;
}

static bool has_free_steps(const void *algebra, const Instr *loop) {
    if (!loop_runs_to_limit(loop) || !loop->results.count ||
        loop->traits & (HAS_WRITES | HAS_EFFECTS))
        return false;
    Mapper m;
    if (is_tiny_step(loop) || !is_bounded(loop) || !find_mapper((Algebra *)algebra, loop, &m))
        return false;
    if (is_mere_sum(loop, &m.own) || suits_cells_better((Algebra *)algebra, loop, m.own.slices))
        return false;
    for (int i = 0; i < loop->results.count; i++)
        if (is_column(&m.own.slices[i], loop->results.items[i]->type.rank) &&
            instr_holds(loop, IR_NEST))
            return passes_down_many_columns(loop);
    return !has_few_large_steps(algebra, loop);
}

static IndexList within_slice(Rewriter *r, const OwnSlice *slice, const Instr *access) {
    IndexList at = {0};
    VEC_EACH (subscript, access->indices)
        if (slice->width[subscript_at])
            VEC_PUSH(r->b.c, at,
                     rewrite_index(r, index_sub(r->b.algebra, subscript, slice->at[subscript_at])));
    return at;
}

static Value *read_version(Rewriter *r, const OwnSlice *slice, const Instr *read) {
    const Mapper *m = r->pass;
    if (own_slice_holds(r->b.algebra, slice, read))
        return ir_read(&r->b, rewrite_value(r, read->operands.items[0]),
                       within_slice(r, slice, read).items);
    Value *first = rewrite_value(r, m->loop->operands.items[slice - m->own.slices]);
    return ir_read(&r->b, first, rewrite_indices(r, read->indices).items);
}

static void set_element(Rewriter *r, const Instr *update) {
    const Value *target = update->blocks[0]->params.items[0];
    rewrite_bind(r, update->results.items[0], rewrite_value(r, update->operands.items[0]));
    VEC_EACH (instr, update->blocks[0]->instrs) {
        if (instr->kind == IR_WRITE && instr->operands.items[0] == target)
            rewrite_bind(r, update->results.items[0], rewrite_value(r, instr->operands.items[1]));
        else
            rewrite_instr(r, instr);
    }
}

static bool use_slice(Rewriter *r, const Instr *instr) {
    const Mapper *m = r->pass;
    if (instr->kind != IR_READ && instr->kind != IR_WRITE && instr->kind != IR_UPDATE) return false;
    const OwnSlice *slice = map_get(&m->own.versions, instr->operands.items[0]);
    if (!slice) return false;
    Value *version = rewrite_value(r, instr->operands.items[0]);
    if (instr->kind == IR_READ) {
        rewrite_bind(r, instr->results.items[0], read_version(r, slice, instr));
    } else if (instr->kind == IR_WRITE) {
        Instr *write = ir_write(&r->b, version->block->owner, within_slice(r, slice, instr).items,
                                rewrite_value(r, instr->operands.items[1]), instr->flag);
        write->is_distinct = instr->is_distinct;
    } else if (!version->type.rank) {
        set_element(r, instr);
    } else {
        return false;
    }
    return true;
}

// Fills `at` with the subscripts of the slice's element at `within`.
static void place_in_whole(Rewriter *r, const OwnSlice *slice, int rank, const Index *const *within,
                           const Index **at) {
    for (int axis = 0; axis < rank; axis++) {
        at[axis] = rewrite_index(r, slice->at[axis]);
        if (slice->width[axis]) at[axis] = index_add(r->b.algebra, at[axis], *within++);
    }
}

// A step starts from a copy of its slice, or from an empty total.
static Value *start_step(Rewriter *r, const OwnSlice *slice, Value *whole) {
    DType t = whole->type.dtype;
    if (slice->is_ordered) return ir_float(&r->b, t, -0.0); // The number that changes no sum.
    if (!whole->type.rank) return ir_const(&r->b, t, combine_identity(slice->total, t));
    const Index *sizes[MAX_RANK] = {0}, *at[MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < whole->type.rank; axis++)
        if (slice->width[axis]) sizes[rank++] = rewrite_index(r, slice->width[axis]);
    Grid grid = ir_begin_grid(&r->b, rank, sizes);
    place_in_whole(r, slice, whole->type.rank, grid.axes, at);
    return ir_end_grid(&r->b, &grid, ir_read(&r->b, whole, at), COMBINE_STACK);
}

static ValueList run_step(Rewriter *r, const Index *step, ValueList carried) {
    const Mapper *m = r->pass;
    const Block *body = m->loop->blocks[0];
    rewrite_bind_axis(r, m->loop, step);
    VEC_EACH (first, carried)
        rewrite_bind(r, body->params.items[first_at + 1],
                     m->contests.is_member[first_at]
                         ? first
                         : start_step(r, &m->own.slices[first_at], first));
    r->sliced = &m->own.versions;
    rewrite_block(r, body);
    r->sliced = NULL;
    return rewrite_values(r, values_after_first(body->yields));
}

// The loop's step at that place in the map.
static const Index *step_at(Rewriter *r, const Mapper *m, const Index *place) {
    Algebra *a = r->b.algebra;
    if (!m->is_reversed) return place;
    return index_offset(a, index_sub(a, rewrite_index(r, nest_extent(m->loop)), place), -1);
}

// Gives each tensor's new slices, stacked, and each total of the steps' terms.
static ValueList run_steps(Rewriter *r, const Mapper *m) {
    Instr *nest = rewrite_open_steps(r, m->loop);
    nest->runs_whole = true;
    ValueList next =
        run_step(r, step_at(r, m, rewrite_axis(r, m->loop)), rewrite_values(r, m->loop->operands));
    VEC_EACH (value, next) ir_yield(&r->b, nest, value, m->own.slices[value_at].total);
    return ir_end_nest(&r->b, nest);
}

// The nests go in the order of the axes, as a slice assignment's do: the steps take their own.
static Value *put_back(Rewriter *r, const Mapper *m, const OwnSlice *slice, Value *whole,
                       Value *stacked) {
    Builder *b = &r->b;
    int rank = stacked->type.rank, own = 0;
    for (int axis = 0; axis < slice->axis; axis++) own += slice->width[axis] != NULL;
    const Index *sizes[MAX_RANK], *from[MAX_RANK], *at[MAX_RANK];
    memcpy(sizes, stacked->type.sizes, rank * sizeof *sizes);
    indices_move(sizes, 0, own);
    Instr *update = ir_begin_update(b, whole);
    Grid grid = ir_begin_grid(b, rank, sizes);
    memcpy(from, grid.axes, sizeof from);
    indices_move(from, own, 0);
    rewrite_bind_axis(r, m->loop, step_at(r, m, from[0]));
    place_in_whole(r, slice, whole->type.rank, from + 1, at);
    ir_write(b, update, at, ir_read(b, stacked, from), false)->is_distinct =
        slice->width[slice->axis] != NULL;
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

static Value *finish_total(Builder *b, const OwnSlice *slice, Value *first, Value *terms) {
    if (!slice->is_ordered) return ir_binary(b, combine_op(slice->total), first, terms);
    Instr *loop = ir_begin_loop(b, terms->type.sizes[0]);
    Value *sum = ir_carry(b, loop, first, first->type);
    const Index *step = index_var(b->algebra, nest_axis(loop));
    sum = ir_binary(b, OP_ADD, sum, ir_read(b, terms, &step));
    return ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, sum)).items[0];
}

static void map_loop(Rewriter *outer, const Instr *loop) {
    Mapper m;
    find_mapper(outer->b.algebra, loop, &m);
    Rewriter copier = rewrite_with(outer, use_slice, &m), *r = &copier;
    r->duplicating |= m.contests.all.count > 0;
    ValueList made = run_steps(r, &m);
    for (int i = 0; i < m.contests.all.count; i++)
        contest_decide(r, loop, &m.contests.all.items[i], run_step);
    VEC_EACH (old, loop->operands) {
        if (m.contests.is_member[old_at]) continue;
        const OwnSlice *slice = &m.own.slices[old_at];
        Value *first = rewrite_value(r, old), *steps = made.items[old_at];
        rewrite_bind(r, loop->results.items[old_at],
                     old->type.rank ? put_back(r, &m, slice, first, steps)
                                    : finish_total(&r->b, slice, first, steps));
    }
}

Function *map_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_loops_where(f, has_free_steps, map_loop, f->algebra);
}

// A loop that steps whole tensors element by element, as Horner's rule or an ensemble of equations
// does, would take them through memory at every step. It becomes a map, in which each element runs
// the whole loop in registers. An element may be a few components, such as a particle's position.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/uses.h"
#include "transform/loops/unpack_small.h"
#include "transform/maps.h"

#include <stdlib.h>

typedef struct {
    Algebra *algebra;
    const Instr *loop, *maps[MAX_RANK];
    int rank;
    bool has_components;
} Sweep;

static bool is_carried(const Sweep *s, const Value *value) {
    return !value->def && value->block == s->loop->blocks[0];
}

static bool is_own_element(const Sweep *s, const Instr *read) {
    for (int axis = 0; axis < s->rank; axis++)
        if (index_as_var(read->indices.items[axis]) != nest_axis(s->maps[axis])) return false;
    return instr_contains(s->maps[s->rank - 1], read->parent);
}

static bool differs_by_element(const Sweep *s, const Index *x) {
    for (int axis = 0; axis < s->rank; axis++)
        if (index_mentions(x, nest_axis(s->maps[axis]))) return true;
    return index_uses_results(x, s->maps[0]);
}

// As x[k:k + N] does, so that one step reads almost what the last one did.
static bool slides(const Sweep *s, const Instr *read) {
    enum { SHORT_SHIFT = 8 };
    VEC_EACH (subscript, read->indices) {
        const Index *shift = index_stride(s->algebra, subscript, nest_axis(s->loop));
        if (!shift || !index_is_const(shift) || llabs(shift->constant) > SHORT_SHIFT) return false;
        if (shift->constant && !differs_by_element(s, subscript)) return false;
    }
    return true;
}

// As x[:, t] does. Each element then reads its row in order. Where the rows may lie so far apart
// that those of a vector's lanes evict one another, `lay out loops` does better, if the loop is
// sure to cover them.
static bool walks_own_row(const Sweep *s, const Index *position) {
    enum { SAME_CACHE_SET = 512 };
    const Index *apart = index_stride(s->algebra, position, nest_axis(s->maps[s->rank - 1]));
    if (!apart) return false;
    const Index *steps = nest_extent(s->loop);
    bool may_evict = !index_is_const(apart) || apart->constant % SAME_CACHE_SET == 0;
    bool may_cover_little =
        index_is_const(steps) && (!index_is_const(apart) || steps->constant < apart->constant / 2);
    if (may_evict && !may_cover_little) return false;
    const Index *stride = index_stride(s->algebra, position, nest_axis(s->loop));
    return stride && index_is(stride, 1) && !index_uses_results(position, s->loop);
}

// Whether nothing heavy comes before it in its block, but for a plain map that it starts from.
static bool comes_first(const Instr *loop) {
    const Instr *first = loop->operands.items[0]->def;
    for (int i = 0; loop->parent->instrs.items[i] != loop; i++) {
        const Instr *instr = loop->parent->instrs.items[i];
        if (!instr_is_light(instr) && (instr != first || !nest_is(instr, COMBINE_STACK) ||
                                       instr_reduces(instr) || instr->results.count > 1))
            return false;
    }
    return true;
}

// As `w[k, j]` is in a matrix product that adds a row at a time. `jam looped tables` packs it.
static bool is_shared_by_rows(const Sweep *s, const Index *position) {
    enum { FEWEST_ROWS = 64, FEWEST_COLUMNS = 16, MOST_TERMS = 4096, MOST_TERM_CYCLES = 8 };
    const Instr *columns = s->maps[s->rank - 1];
    const Instr *rows = s->rank > 1 ? s->maps[s->rank - 2] : s->loop->parent->owner;
    if (!rows || !nest_is(rows, COMBINE_STACK) || s->has_components || s->loop->traits ||
        s->loop->results.count != 1 || !dtype_is_float(s->loop->results.items[0]->type.dtype))
        return false;
    return (s->rank > 1 || comes_first(s->loop)) && instr_work_is_known(outermost_nest(rows)) &&
           index_is_const(nest_extent(s->loop)) && nest_steps(rows) >= FEWEST_ROWS &&
           nest_steps(columns) >= FEWEST_COLUMNS && nest_steps(s->loop) <= MOST_TERMS &&
           !index_mentions(position, nest_axis(rows)) && index_is_polynomial(position) &&
           !index_uses_results(position, rows) &&
           block_cycles(columns->blocks[0]) <= MOST_TERM_CYCLES;
}

// On the CPU, a tensor with a new row for each step is best read a whole row at a time.
static bool resists(const void *sweep, const Instr *instr) {
    const Sweep *s = sweep;
    if (instr->kind != IR_READ) return instr->kind == IR_TRANSFER || instr->kind == IR_GPU_INDEX;
    const Value *tensor = instr->operands.items[0];
    if (is_carried(s, tensor)) return !is_own_element(s, instr);
    if (instr_contains(s->maps[s->rank - 1], tensor->block)) return false;
    const Index *position = access_position(s->algebra, instr);
    bool has_rows = index_mentions(position, nest_axis(s->maps[s->rank - 1])) ||
                    index_uses_results(position, s->maps[0]);
    return instr_contains(s->loop, tensor->block) ||
           (!instr_on_gpu(s->maps[0]) && index_mentions(position, nest_axis(s->loop)) && has_rows &&
            !slides(s, instr) && !walks_own_row(s, position) && !is_shared_by_rows(s, position));
}

static bool yields_carried(const Sweep *s, const Block *block) {
    VEC_EACH (yield, block->yields)
        if (yield->type.rank && is_carried(s, yield)) return true;
    return false;
}

static bool needs_more_than_lanes(const void *sweep, const Instr *instr) {
    const Sweep *s = sweep;
    if (instr->kind == IR_NEST)
        return !s->has_components || !index_is_const(nest_extent(instr)) ||
               nest_extent(instr)->constant < 1 || nest_steps(instr) > MOST_COMPONENTS ||
               !nest_all(instr, combine_stacks_or_folds) || instr->join_axis ||
               yields_carried(s, instr->blocks[0]);
    VEC_EACH (result, instr->results)
        if (result->type.rank) return true;
    return instr->kind == IR_LOOP && !loop_runs_to_limit(instr);
}

static double written_out_size(const Block *block) {
    double size = 0;
    VEC_EACH (instr, block->instrs) {
        double inside = 0;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            inside += written_out_size(instr->blocks[side]);
        size += instr->kind == IR_NEST ? nest_steps(instr) * inside
                : instr->blocks[0]     ? inside
                                       : instr_code_size(instr);
    }
    return size;
}

static bool find_maps(Sweep *s) {
    enum { FEWEST_ELEMENTS = 16 };
    const Instr *nest = block_only_nest(s->loop->blocks[0]);
    for (; nest && nest->results.count; nest = nest_inner(nest)) {
        if (s->has_components && s->rank && nest_steps(nest) <= MOST_COMPONENTS) break;
        if (!nest_all(nest, combine_stacks) || nest->join_axis ||
            index_inside(nest_extent(nest), s->loop))
            return false;
        s->maps[s->rank++] = nest;
    }
    if (!s->rank) return false;
    const Instr *innermost = s->maps[s->rank - 1];
    VEC_EACH (instr, innermost->blocks[0]->instrs)
        if (instr_any(instr, needs_more_than_lanes, s)) return false;
    if (!s->has_components) return block_yields_scalars(innermost->blocks[0]);
    return nest_steps(innermost) >= FEWEST_ELEMENTS &&
           written_out_size(innermost->blocks[0]) <= LARGEST_CODE &&
           !yields_carried(s, innermost->blocks[0]);
}

// A scalar, such as the time, is stepped again for each element, and so must not be needed after.
static bool may_carry(const Uses *uses, const Sweep *s, int position) {
    const Value *last = s->loop->results.items[position];
    const Value *next = s->loop->blocks[0]->yields.items[position + 1];
    if (!last->type.rank) return !uses_of(uses, last)->count;
    if (last->type.rank < s->rank || (last->type.rank > s->rank && !s->has_components) ||
        !count_components(last->type, s->rank) || loop_resizes(s->loop, position) ||
        (next->def != s->maps[0] && !is_carried(s, next)))
        return false;
    for (int axis = 0; axis < s->rank; axis++)
        if (last->type.sizes[axis] != nest_extent(s->maps[axis])) return false;
    return true;
}

static bool try_sweep(const Uses *uses, const Instr *loop, bool has_components, Sweep *s) {
    *s = (Sweep){.algebra = uses->f->algebra, .loop = loop, .has_components = has_components};
    if (!loop_runs_to_limit(loop) || loop->traits & ~MAY_MISBEHAVE || !find_maps(s)) return false;
    for (int i = 0; i < loop->results.count; i++)
        if (!may_carry(uses, s, i)) return false;
    return !instr_any(loop, resists, s);
}

static bool find_sweep(const Uses *uses, const Instr *loop, Sweep *s) {
    return try_sweep(uses, loop, false, s) || try_sweep(uses, loop, true, s);
}

static bool is_sweep(const void *uses, const Instr *loop) {
    return find_sweep(uses, loop, &(Sweep){0});
}

// Inside the loop, each carried tensor is bound to its element.
static bool read_element(Rewriter *r, const Instr *instr) {
    const Sweep *s = r->pass;
    if (instr->kind == IR_NEST) {
        // A later read then picks a scalar, with no trip through memory.
        rewrite_write_out(r, instr);
        return true;
    }
    if (instr->kind != IR_READ || !is_carried(s, instr->operands.items[0])) return false;
    Value *element = rewrite_value(r, instr->operands.items[0]);
    rewrite_bind(r, instr->results.items[0],
                 ir_read(&r->b, element, rewrite_indices(r, instr->indices).items + s->rank));
    return true;
}

// Copies one step for the grid's element, and gives what is carried on.
static ValueList step_element(Rewriter *r, const Sweep *s, const Grid *grid) {
    for (int level = 0; level <= s->rank; level++) {
        const Instr *owner = level ? s->maps[level - 1] : s->loop;
        if (level) rewrite_bind_axis(r, owner, grid->axes[level - 1]);
        VEC_EACH (instr, owner->blocks[0]->instrs)
            if (level == s->rank || instr != s->maps[level]) rewrite_instr(r, instr);
    }
    for (int level = s->rank - 1; level >= 0; level--)
        rewrite_bind_all(r, s->maps[level]->results,
                         rewrite_values(r, s->maps[level]->blocks[0]->yields));
    ValueList yields = s->loop->blocks[0]->yields;
    return rewrite_values(r, (ValueList){yields.items + 1, yields.count - 1, 0});
}

static ValueList run_element(Rewriter *r, Sweep *s, const Grid *grid) {
    Builder *b = &r->b;
    ValueList firsts = rewrite_values(r, s->loop->operands);
    VEC_EACH (first, firsts)
        firsts.items[first_at] =
            first->type.rank ? ir_part(b, first, grid->axes, grid->rank) : first;
    Instr *loop = ir_begin_loop(b, rewrite_index(r, nest_extent(s->loop)));
    ir_carry_all(b, loop, firsts);
    rewrite_bind_all(r, s->loop->blocks[0]->params, loop->blocks[0]->params);
    Rewriter inside = rewrite_with(r, read_element, s);
    ValueList next = step_element(&inside, s, grid);
    return ir_end_loop(b, loop, ir_bool(b, true), next);
}

static void sink(Rewriter *r, const Instr *loop) {
    Builder *b = &r->b;
    Sweep s;
    find_sweep(r->pass, loop, &s);
    rewrite_locate(r, s.maps[0]);
    Grid grid = ir_begin_grid(b, s.rank, rewrite_type(r, s.maps[0]->results.items[0]->type).sizes);
    ValueList lasts = run_element(r, &s, &grid), old = {0}, parts = {0};
    VEC_EACH (result, loop->results) {
        if (!result->type.rank) continue;
        VEC_PUSH(b->c, old, result);
        VEC_PUSH(b->c, parts, lasts.items[result_at]);
    }
    for (int axis = s.rank - 1; axis >= 0; axis--) {
        VEC_EACH (part, parts) ir_yield(b, grid.nests[axis], part, COMBINE_STACK);
        parts = ir_end_nest_here(b, grid.nests[axis]);
    }
    rewrite_bind_all(r, old, parts);
}

Function *sink_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_loops_where(f, is_sweep, sink, &uses);
}

// A transposition's tiles need a long side each way. Where a side is short, as the rows of a 7 by 7
// plane are, it often runs on into its neighbour. This takes such axes as one, drops those of a
// single step, and reshapes the result, which costs nothing.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { SHORTEST_SIDE = 8, AMPLE_SIDE = 32, FEWEST_ELEMENTS = 4096 };
enum { TURNED_ROW = 64 }; // `turn rows` does better with these.

typedef struct {
    Algebra *algebra;
    const Instr *maps[MAX_RANK];
    int count;
    int starts[MAX_RANK + 1], runs; // Run `i` is the maps from starts[i] up to starts[i + 1].
} Axes;

typedef struct {
    Algebra *algebra;
    const Instr *const *maps;
    int count;
} Run;

static Run run_of(const Axes *x, int i) {
    return (Run){x->algebra, x->maps + x->starts[i], x->starts[i + 1] - x->starts[i]};
}

static const Index *stride_of(const Run *run, const Instr *read) {
    return joint_stride(run->algebra, access_position(run->algebra, read), run->maps, run->count);
}

static bool tells_apart(const void *run, const Instr *instr) {
    return instr->kind == IR_READ ? !stride_of(run, instr) : instr->kind == IR_INDEX;
}

static bool find_runs(const Instr *root, Axes *x) {
    if (outermost_nest(root) != root || root->traits & ~MAY_MISBEHAVE) return false;
    for (const Instr *nest = root; nest && nest_is(nest, COMBINE_STACK); nest = nest_inner(nest)) {
        if (nest->flag || nest->join_axis || !index_is_const(nest_extent(nest))) return false;
        x->maps[x->count++] = nest;
    }
    if (x->count < 3 || x->count != root->results.items[0]->type.rank) return false;
    VEC_EACH (instr, x->maps[x->count - 1]->blocks[0]->instrs)
        if (instr->blocks[0]) return false;
    for (int end = 1; end <= x->count; end++) {
        Run longer = {x->algebra, x->maps + x->starts[x->runs], end + 1 - x->starts[x->runs]};
        if (end == x->count || instr_any(root, tells_apart, &longer)) x->starts[++x->runs] = end;
    }
    return true;
}

static double run_steps(const Run *run) {
    return index_estimate(nests_extent(run->algebra, run->maps, run->count));
}

static bool was_short(const Run *run) {
    return run->count > 1 && nest_steps(run->maps[run->count - 1]) < AMPLE_SIDE;
}

// Whether the read lies along an early run and across the last, and joining lengthens either.
static bool gains_tiles(const void *axes, const Instr *read) {
    const Axes *x = axes;
    Run last = run_of(x, x->runs - 1);
    const Index *across = read->kind == IR_READ ? stride_of(&last, read) : NULL;
    if (!across || index_estimate(across) < SHORTEST_SIDE || run_steps(&last) < SHORTEST_SIDE)
        return false;
    for (int i = 0; i + 1 < x->runs; i++) {
        Run run = run_of(x, i);
        const Index *down = stride_of(&run, read);
        if (down && index_is(down, 1) && run_steps(&run) >= SHORTEST_SIDE)
            return was_short(&last) || (was_short(&run) && index_estimate(across) > TURNED_ROW);
    }
    return false;
}

static bool has_short_sides(const void *algebra, const Instr *root) {
    Axes x = {.algebra = (Algebra *)algebra};
    return root->kind == IR_NEST && find_runs(root, &x) &&
           type_elements(root->results.items[0]->type) >= FEWEST_ELEMENTS &&
           instr_any(root, gains_tiles, &x);
}

static void join(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Axes x = {.algebra = a};
    find_runs(root, &x);
    Type type = rewrite_type(r, root->results.items[0]->type);
    const Index *sizes[MAX_RANK], *at[MAX_RANK];
    for (int i = 0; i < x.runs; i++)
        sizes[i] = index_product(a, type.sizes + x.starts[i], run_of(&x, i).count);
    Grid grid = ir_begin_grid(b, x.runs, sizes);
    for (int i = 0; i < x.runs; i++)
        index_unflatten(a, grid.axes[i], type.sizes + x.starts[i], run_of(&x, i).count,
                        at + x.starts[i]);
    rewrite_forget(r, root);
    for (int i = 0; i < x.count; i++) rewrite_bind_axis(r, x.maps[i], at[i]);
    Value *element = rewrite_slice(r, root, x.maps[x.count - 1]->blocks[0]->yields.items[0]);
    Value *joined = ir_end_grid(b, &grid, element, COMBINE_STACK);
    grid = ir_begin_grid(b, type.rank, type.sizes);
    for (int i = 0; i < x.runs; i++)
        at[i] = index_flatten(a, grid.axes + x.starts[i], type.sizes + x.starts[i],
                              run_of(&x, i).count);
    rewrite_bind(r, root->results.items[0],
                 ir_end_grid(b, &grid, ir_read(b, joined, at), COMBINE_STACK));
}

Function *join_axes(const Function *f) {
    return rewrite_cpu_where(f, has_short_sides, join, f->algebra);
}

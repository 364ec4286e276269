// A scatter whose places may collide would run on one thread. This sorts its writes by place, and
// gives each place's writes to one thread, in their first order. So the result is that of the CPU.
// Only where many floats are added to each of few elements does a team add them up, in a fixed
// order.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/gpu/scatter.h"

enum { LONG_SUM = 16 };

// What each write writes, with all the checks.
static Value *store_values(Rewriter *r, const Scatter *s) {
    Grid grid = scatter_open(r, s);
    return maps_close(&r->b, &grid, VALUES(r->b.c, rewrite_value(r, s->write->operands.items[1])))
        .items[0];
}

// A narrow key takes fewer passes to sort.
static DType key_type(const Index *rows) {
    if (!index_is_const(rows)) return DT_I64;
    int64_t last = rows->constant - 1;
    return last <= UINT8_MAX   ? DT_U8
           : last <= INT16_MAX ? DT_I16
           : last <= INT32_MAX ? DT_I32
                               : DT_I64;
}

// The row that each pick names, in one vector.
static Value *store_keys(Rewriter *r, const Scatter *s, const Value *values, Type target) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *at[MAX_RANK];
    Grid grid = ir_begin_grid(
        b, 1, (const Index *[]){index_product(a, values->type.sizes, s->picks.count)});
    index_unflatten(a, grid.axes[0], values->type.sizes, s->picks.count, at);
    rewrite_forget(r, s->maps.nests[0]);
    for (int i = 0; i < s->picks.count; i++) rewrite_bind_axis(r, s->picks.nests[i], at[i]);
    for (int i = 0; i < s->row_rank; i++) {
        const Index *subscript = s->write->indices.items[i];
        for (int k = 0; k < subscript->value_count; k++)
            rewrite_slice(r, s->maps.nests[0], subscript->values[k]);
        at[i] = rewrite_index(r, subscript);
    }
    Value *row = ir_index(b, index_flatten(a, at, target.sizes, s->row_rank));
    Value *key = ir_cast(b, row, key_type(index_product(a, target.sizes, s->row_rank)));
    return maps_close(b, &grid, VALUES(b->c, key)).items[0];
}

// The builder can then see that it is not negative.
static const Index *as_position(Builder *b, Value *x) {
    return index_max(b->algebra, ir_to_index(b, ir_cast(b, x, DT_I64)), index_const(b->algebra, 0));
}

typedef struct {
    Value *values, *keys, *order;
} Sorted;

static const Index *pick_at(Builder *b, const Sorted *sorted, const Index *rank) {
    return as_position(b, ir_read(b, sorted->order, &rank));
}

static Value *key_at(Builder *b, const Sorted *sorted, const Index *rank) {
    return ir_read(b, sorted->keys, (const Index *[]){pick_at(b, sorted, rank)});
}

// The grid is over the sorted picks, and then along the row.
static void write_run(Builder *b, const Scatter *s, const Sorted *sorted, Instr *update,
                      const Grid *grid, Value *key) {
    Algebra *a = b->algebra;
    const Index *count = sorted->order->type.sizes[0], *to[MAX_RANK], *from[MAX_RANK];
    Instr *loop = ir_begin_loop(b, index_sub(a, count, grid->axes[0]));
    const Index *rank = index_add(a, grid->axes[0], index_var(a, nest_axis(loop)));
    index_unflatten(a, as_position(b, key), update->operands.items[0]->type.sizes, s->row_rank, to);
    index_unflatten(a, pick_at(b, sorted, rank), sorted->values->type.sizes, s->picks.count, from);
    for (int i = 1; i < grid->rank; i++)
        to[s->row_rank + i - 1] = from[s->picks.count + i - 1] = grid->axes[i];
    ir_write(b, update, to, ir_read(b, sorted->values, from), s->write->flag)->is_distinct = true;
    Value *next =
        key_at(b, sorted, index_min(a, index_offset(a, rank, 1), index_offset(a, count, -1)));
    ir_end_loop(b, loop, ir_binary(b, OP_EQ, next, key), (ValueList){0});
}

static void write_runs(Builder *b, const Scatter *s, const Sorted *sorted, Instr *update) {
    Algebra *a = b->algebra;
    const Index *extents[MAX_RANK] = {sorted->order->type.sizes[0]};
    int rank = 1 + s->maps.count - s->picks.count;
    for (int i = 1; i < rank; i++) extents[i] = sorted->values->type.sizes[s->picks.count + i - 1];
    Grid grid = ir_begin_grid(b, rank, extents);
    const Index *zero = index_const(a, 0),
                *before = index_max(a, index_offset(a, grid.axes[0], -1), zero);
    Value *key = key_at(b, sorted, grid.axes[0]);
    Value *is_new = ir_binary(b, OP_NE, key, key_at(b, sorted, before));
    Instr *starts_run =
        ir_begin_if(b, ir_binary(b, OP_OR, is_new, ir_index_equal(b, grid.axes[0], zero)));
    write_run(b, s, sorted, update, &grid, key);
    ir_end_if(b, starts_run, (ValueList){0}, (ValueList){0});
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
}

// For each element of the target and for the end, the rank of the first write that is not before
// it.
static Value *find_starts(Builder *b, const Sorted *sorted, const Index *elements) {
    enum { MOST_HALVINGS = 64 };
    Algebra *a = b->algebra;
    const Index *count = sorted->order->type.sizes[0];
    Grid grid = ir_begin_grid(b, 1, (const Index *[]){index_offset(a, elements, 1)});
    Value *zero = ir_int(b, DT_I64, 0), *one = ir_int(b, DT_I64, 1), *all = ir_index(b, count);
    Instr *loop = ir_begin_loop(b, index_const(a, MOST_HALVINGS));
    Value *low = ir_carry(b, loop, zero, zero->type), *high = ir_carry(b, loop, all, zero->type);
    Value *middle = ir_binary(b, OP_SHR, ir_binary(b, OP_ADD, low, high), one);
    Value *key = ir_cast(b, key_at(b, sorted, as_position(b, middle)), DT_I64);
    Value *is_before = ir_binary(b, OP_LT, key, ir_index(b, grid.axes[0]));
    low = ir_select(b, is_before, ir_binary(b, OP_ADD, middle, one), low);
    high = ir_select(b, is_before, high, middle);
    ValueList ends = ir_end_loop(b, loop, ir_binary(b, OP_LT, low, high), VALUES(b->c, low, high));
    return ir_end_grid(b, &grid, ends.items[0], COMBINE_STACK);
}

static void add_sums(Builder *b, const Scatter *s, const Sorted *sorted, Instr *update) {
    Algebra *a = b->algebra;
    Type target = update->operands.items[0]->type;
    const Index *elements = index_product(a, target.sizes, target.rank), *at[MAX_RANK];
    Value *starts = find_starts(b, sorted, elements);
    Grid grid = ir_begin_grid(b, 1, &elements);
    const Index *start = as_position(b, ir_read(b, starts, grid.axes));
    const Index *end =
        as_position(b, ir_read(b, starts, (const Index *[]){index_offset(a, grid.axes[0], 1)}));
    const Index *length = index_max(a, index_sub(a, end, start), index_const(a, 0));
    Instr *has_any = ir_begin_if(b, ir_nonnegative(b, index_offset(a, length, -1)));
    Grid run = ir_begin_grid(b, 1, &length);
    index_unflatten(a, pick_at(b, sorted, index_add(a, start, run.axes[0])),
                    sorted->values->type.sizes, s->picks.count, at);
    Value *sum = ir_end_grid(b, &run, ir_read(b, sorted->values, at), COMBINE_SUM);
    index_unflatten(a, grid.axes[0], target.sizes, target.rank, at);
    ir_write(b, update, at, sum, true)->is_distinct = true;
    ir_end_if(b, has_any, (ValueList){0}, (ValueList){0});
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
}

static bool has_long_sums(const Scatter *s, Type target, const Index *writes) {
    DType t = target.dtype;
    if (!s->write->flag || (t != DT_F32 && t != DT_F64) || s->picks.count != s->maps.count)
        return false;
    for (int axis = 0; axis < target.rank; axis++)
        if (!index_is_known(target.sizes[axis])) return !index_is_known(writes);
    return !index_is_known(writes) || index_estimate(writes) >= LONG_SUM * type_elements(target);
}

static void sort_writes(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Scatter s;
    scatter_may_collide(b->algebra, old, &s);
    VEC_EACH (instr, old->blocks[0]->instrs)
        if (instr != s.maps.nests[0]) rewrite_instr(r, instr);
    Value *base = rewrite_value(r, old->operands.items[0]);
    Sorted sorted = {.values = store_values(r, &s)};
    // With nothing to write, the checks that make the keys safe have not run.
    const Index *writes = index_product(b->algebra, sorted.values->type.sizes, s.maps.count);
    const Index *last = index_offset(b->algebra, writes, -1);
    Instr *has_any = ir_proves(b, last) ? NULL : ir_begin_if(b, ir_nonnegative(b, last));
    sorted.keys = store_keys(r, &s, sorted.values, rewrite_type(r, old->operands.items[0]->type));
    sorted.order = ir_argsort(b, sorted.keys, false);
    Instr *update = ir_begin_update(b, base);
    (has_long_sums(&s, base->type, writes) ? add_sums : write_runs)(b, &s, &sorted, update);
    ValueList updated = VALUES(b->c, ir_end_update(b, update));
    if (has_any) updated = ir_end_if(b, has_any, updated, VALUES(b->c, base));
    rewrite_bind_all(r, old->results, updated);
}

static bool may_collide(const void *algebra, const Instr *update) {
    return scatter_may_collide((Algebra *)algebra, update, &(Scatter){0});
}

Function *sort_gpu_scatters(const Function *f) {
    return rewrite_where(f, may_collide, sort_writes, f->algebra);
}

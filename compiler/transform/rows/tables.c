#include "transform/rows/tables.h"

#include "ir/nest.h"

static const Index *zero_if_inside(void *tables, Value *value) {
    const Tables *t = tables;
    bool is_inside = value != nest_axis(t->rows) && instr_contains(t->rows, value->block);
    return is_inside ? index_const(t->algebra, 0) : NULL;
}

static bool is_within(const Tables *t, const Index *x, const Index *room, const Index *size) {
    IndexList facts = t->rows->blocks[0]->facts;
    const Index *spare = index_sub(t->algebra, size, index_add(t->algebra, x, room));
    return index_nonnegative_given(t->algebra, x, facts) &&
           index_nonnegative_given(t->algebra, spare, facts);
}

// Fails unless all of the run is sure to be in range, whatever part of it the row reads.
static bool table_of(const Tables *t, const Instr *read, Table *table) {
    Algebra *a = t->algebra;
    const Value *tensor = read->operands.items[0];
    const Index *const *at = read->indices.items, *const *sizes = tensor->type.sizes;
    const Index *one = index_const(a, 1);
    int axis = 0, rank = tensor->type.rank;
    *table = (Table){.tensor = tensor};
    if (instr_contains(t->rows, tensor->block)) return false;
    for (; axis < rank && !index_inside(at[axis], t->rows); axis++) {
        if (!is_within(t, at[axis], one, sizes[axis])) return false;
        table->start[axis] = at[axis];
    }
    if (axis == rank || !index_is_polynomial(at[axis])) return false;
    const Index *start = index_rewrite(a, at[axis], zero_if_inside, (void *)t);
    const Index *stride = index_stride(a, at[axis], nest_axis(t->rows));
    if (!stride || index_is(stride, 0) || index_inside(stride, t->rows) ||
        !is_within(t, start, stride, sizes[axis]) ||
        !is_within(t, index_sub(a, at[axis], start), one, stride))
        return false;
    table->axis = axis;
    table->start[axis] = start;
    table->stride = stride;
    table->length = index_mul(a, stride, index_product(a, sizes + axis + 1, rank - axis - 1));
    return !index_is(table->length, 1);
}

static const Table *listed_for(const Tables *t, const Value *tensor) {
    for (int i = 0; i < t->list.count; i++)
        if (t->list.items[i].tensor == tensor) return &t->list.items[i];
    return NULL;
}

static bool tables_equal(const Table *x, const Table *y) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (x->start[axis] != y->start[axis]) return false;
    return true;
}

static bool note_read(Tables *t, const Instr *read) {
    Table table;
    if (table_of(t, read, &table)) {
        const Table *listed = listed_for(t, table.tensor);
        if (!listed) VEC_PUSH(t->algebra->c, t->list, table);
        return !listed || tables_equal(listed, &table);
    }
    if (read->parent == t->rows->blocks[0]) return true;
    const Index *position = access_position(t->algebra, read);
    const Index *down = index_stride(t->algebra, position, nest_axis(t->rows));
    return down && (index_is(down, 0) || index_is(down, 1)) &&
           !index_uses_results(position, t->rows);
}

static bool note_reads(Tables *t, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_READ && !note_read(t, instr)) return false;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            if (!note_reads(t, instr->blocks[side])) return false;
    }
    return true;
}

bool tables_find(Algebra *a, const Instr *rows, Tables *tables) {
    *tables = (Tables){.algebra = a, .rows = rows};
    return note_reads(tables, rows->blocks[0]) && tables->list.count;
}

static Value *end_scratch(Builder *b, const Grid *grid, Value *element) {
    for (int axis = grid->rank - 1; axis >= 0; axis--) {
        grid->nests[axis]->flag = grid->nests[axis]->stays = true;
        ir_yield(b, grid->nests[axis], element, COMBINE_STACK);
        element = ir_end_nest_here(b, grid->nests[axis]).items[0];
    }
    return element;
}

static Value *columns_of(Rewriter *r, const Tables *t, const Table *table, const Index *count) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *tensor = rewrite_value(r, table->tensor);
    const Index *at[MAX_RANK], *sizes[MAX_RANK], *within[MAX_RANK];
    int axis = table->axis, rank = tensor->type.rank;
    Grid grid = ir_begin_grid(b, 2, (const Index *[]){rewrite_index(r, table->length), count});
    rewrite_bind_axis(r, t->rows, index_add(a, t->first, grid.axes[1]));
    for (int i = axis; i < rank; i++)
        sizes[i] = i == axis ? rewrite_index(r, table->stride) : tensor->type.sizes[i];
    index_unflatten(a, grid.axes[0], sizes + axis, rank - axis, within + axis);
    for (int i = 0; i < rank; i++) {
        at[i] = i <= axis ? rewrite_index(r, table->start[i]) : index_const(a, 0);
        if (i >= axis) at[i] = index_add(a, at[i], within[i]);
    }
    return end_scratch(b, &grid, ir_read(b, tensor, at));
}

void tables_turn(Rewriter *r, Tables *tables, const Index *first, const Index *count) {
    tables->first = first;
    for (int i = 0; i < tables->list.count; i++)
        tables->list.items[i].columns = columns_of(r, tables, &tables->list.items[i], count);
}

bool tables_read(Rewriter *r, const Tables *tables, const Instr *read) {
    Algebra *a = tables->algebra;
    Table table;
    if (!instr_contains(tables->rows, read->parent) || !table_of(tables, read, &table))
        return false;
    Type type = table.tensor->type;
    for (int i = table.axis + 1; i < type.rank; i++) table.start[i] = index_const(a, 0);
    const Index *start = index_flatten(a, table.start, type.sizes, type.rank);
    const Index *row = rewrite_index(r, index_var(a, nest_axis(tables->rows)));
    const Index *at[] = {rewrite_index(r, index_sub(a, access_position(a, read), start)),
                         index_sub(a, row, tables->first)};
    rewrite_bind(r, read->results.items[0],
                 ir_read(&r->b, listed_for(tables, table.tensor)->columns, at));
    return true;
}

Value *rows_of_columns(Builder *b, Value *columns, Type row) {
    const Index *extents[MAX_RANK] = {columns->type.sizes[row.rank]}, *at[MAX_RANK];
    for (int axis = 0; axis < row.rank; axis++) extents[axis + 1] = row.sizes[axis];
    Grid grid = ir_begin_grid(b, row.rank + 1, extents);
    for (int axis = 0; axis <= row.rank; axis++) at[axis] = grid.axes[(axis + 1) % grid.rank];
    return end_scratch(b, &grid, ir_read(b, columns, at));
}

#include "transform/rows/tables.h"

#include "ir/nest.h"

static bool is_within(const Tables *t, const Index *x, const Index *room, const Index *size) {
    IndexList facts = t->rows->blocks[0]->facts;
    const Index *spare = index_sub(t->algebra, size, index_add(t->algebra, x, room));
    return index_nonnegative_given(t->algebra, x, facts) &&
           index_nonnegative_given(t->algebra, spare, facts);
}

// Whether a nest around the rows moves the subscript, so that each of its steps would turn them
// anew.
static bool picks_column(const Tables *t, const Index *subscript) {
    for (const Instr *outer = t->rows->parent->owner; outer; outer = outer->parent->owner)
        if (outer->kind == IR_NEST && index_mentions(subscript, nest_axis(outer))) return true;
    return false;
}

// Fails unless all of the run is sure to be in range, whatever part of it the row reads.
static bool table_of(const Tables *t, const Instr *read, Table *table) {
    Algebra *a = t->algebra;
    const Value *tensor = read->operands.items[0];
    const Index *const *at = read->indices.items, *const *sizes = tensor->type.sizes;
    const Index *one = index_const(a, 1);
    int axis = 0, rank = tensor->type.rank;
    if (instr_contains(t->rows, tensor->block)) return false;
    for (; axis < rank && !index_inside(at[axis], t->rows); axis++)
        if (!is_within(t, at[axis], one, sizes[axis])) return false;
    if (axis == rank) return false;
    int end = axis + 1; // The divisions of a reshape cancel over several axes.
    while (end < rank &&
           !index_is_polynomial(index_flatten(a, at + axis, sizes + axis, end - axis)))
        end++;
    const Index *joint = index_flatten(a, at + axis, sizes + axis, end - axis);
    if (!index_is_polynomial(joint)) return false;
    const Index *start = index_at_step_start(a, joint, t->rows);
    const Index *stride = index_stride(a, joint, nest_axis(t->rows));
    // A row that has been written out reads each of its elements at a constant distance.
    if (joint == start && stride && index_is_const(stride) && stride->constant > 0)
        start = index_offset(a, start, -(start->constant % stride->constant));
    const Index *span = index_product(a, sizes + axis, end - axis);
    if (!stride || index_is(stride, 0) || index_inside(stride, t->rows) ||
        !is_within(t, start, stride, span) ||
        !is_within(t, index_sub(a, joint, start), one, stride))
        return false;
    for (int later = end; later < rank; later++)
        if (picks_column(t, at[later])) return false;
    const Index *before = index_mul(a, index_flatten(a, at, sizes, axis), span);
    const Index *after = index_product(a, sizes + end, rank - end);
    *table = (Table){tensor, index_mul(a, index_add(a, before, start), after),
                     index_mul(a, stride, after), NULL};
    return !index_is(table->length, 1);
}

static const Table *listed_for(const Tables *t, const Value *tensor) {
    for (int i = 0; i < t->list.count; i++)
        if (t->list.items[i].tensor == tensor) return &t->list.items[i];
    return NULL;
}

static bool note_read(Tables *t, const Instr *read) {
    Table table;
    if (table_of(t, read, &table)) {
        const Table *listed = listed_for(t, table.tensor);
        if (!listed) VEC_PUSH(t->algebra->c, t->list, table);
        return !listed || (listed->origin == table.origin && listed->length == table.length);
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
    Grid grid = ir_begin_grid(b, 2, (const Index *[]){rewrite_index(r, table->length), count});
    rewrite_bind_axis(r, t->rows, index_add(a, t->first, grid.axes[1]));
    const Index *position = index_add(a, rewrite_index(r, table->origin), grid.axes[0]);
    const Index *at[MAX_RANK];
    index_unflatten(a, position, tensor->type.sizes, tensor->type.rank, at);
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
    if (!table_of(tables, read, &table)) return false;
    const Index *row = rewrite_index(r, index_var(a, nest_axis(tables->rows)));
    const Index *at[] = {rewrite_index(r, index_sub(a, access_position(a, read), table.origin)),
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

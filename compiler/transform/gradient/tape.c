#include "transform/gradient/tape.h"

static const Index *element_count(Builder *b, Type type) {
    return index_product(b->algebra, type.sizes, type.rank);
}

static Builder beside(const Builder *b, const Slot *tape) {
    Builder there = *b;
    there.placement = tape->value->placement;
    return there;
}

Slot *tape_new(Builder *b, DType dtype, const Index *capacity) {
    Slot *tape = NEW(b->c, Slot);
    tape->changes_size = !capacity;
    if (!capacity) capacity = index_const(b->algebra, 0);
    tape->value = ir_zeros(b, (Type){dtype, 1, &capacity});
    return tape;
}

static Value *with_room(Builder *b, Value *old, const Index *needed) {
    Algebra *a = b->algebra;
    const Index *size = old->type.sizes[0];
    Instr *is_full =
        ir_begin_if(b, ir_nonnegative(b, index_sub(a, needed, index_offset(a, size, 1))));
    const Index *larger = index_max(a, index_scale(a, size, 2), needed);
    Grid grid = ir_begin_grid(b, 1, &larger);
    Instr *is_old =
        ir_begin_if(b, ir_nonnegative(b, index_sub(a, size, index_offset(a, grid.axes[0], 1))));
    ValueList kept = VALUES(b->c, ir_read(b, old, grid.axes));
    Value *element =
        ir_end_if(b, is_old, kept, VALUES(b->c, ir_int(b, old->type.dtype, 0))).items[0];
    Value *grown = ir_end_grid(b, &grid, element, COMBINE_STACK);
    return ir_end_if(b, is_full, VALUES(b->c, grown), VALUES(b->c, old)).items[0];
}

static const Index *position_in(Builder *b, const Index *offset, const Grid *grid, Type type) {
    return index_add(b->algebra, offset,
                     index_flatten(b->algebra, grid->axes, type.sizes, type.rank));
}

void tape_store(Builder *outer, Slot *tape, const Index *offset, Value *value) {
    Builder there = beside(outer, tape), *b = &there;
    if (tape->changes_size)
        tape->value =
            with_room(b, tape->value, index_add(b->algebra, offset, element_count(b, value->type)));
    Instr *update = ir_begin_update(b, tape->value);
    Grid grid = ir_begin_grid(b, value->type.rank, value->type.sizes);
    const Index *position = position_in(b, offset, &grid, value->type);
    ir_write(b, update, &position, ir_read(b, value, grid.axes), false)->is_distinct = true;
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    tape->value = ir_end_update(b, update);
}

Value *tape_load(Builder *outer, const Slot *tape, const Index *offset, Type type) {
    Builder there = beside(outer, tape), *b = &there;
    Grid grid = ir_begin_grid(b, type.rank, type.sizes);
    const Index *position = position_in(b, offset, &grid, type);
    return ir_end_grid(b, &grid, ir_read(b, tape->value, &position), COMBINE_STACK);
}

Slot *stack_new(Builder *b, const Index *steps, Type type) {
    Slot *stack = NEW(b->c, Slot);
    stack->value = ir_zeros(b, ir_stacked_type(b->c, steps, type));
    return stack;
}

void stack_store(Builder *outer, Slot *stack, const Index *step, Value *value) {
    Builder there = beside(outer, stack);
    stack->value = ir_set_row(&there, stack->value, step, value);
}

Value *stack_load(Builder *outer, const Slot *stack, const Index *step) {
    Builder there = beside(outer, stack);
    return ir_row(&there, stack->value, step);
}

Journal *journal_new(Builder *b, DType dtype) {
    Journal *journal = NEW(b->c, Journal);
    journal->tape = tape_new(b, dtype, NULL);
    journal->cursor = NEW(b->c, Slot);
    journal->cursor->value = ir_int(b, DT_I64, 0);
    return journal;
}

static const Index *cursor_of(Builder *b, const Journal *journal) {
    return index_max(b->algebra, ir_as_index(b->algebra, journal->cursor->value),
                     index_const(b->algebra, 0));
}

void journal_skip(Builder *b, Journal *journal, const Index *count) {
    journal->cursor->value = ir_binary(b, OP_ADD, journal->cursor->value, ir_index(b, count));
}

void journal_append(Builder *b, Journal *journal, Value *value) {
    tape_store(b, journal->tape, cursor_of(b, journal), value);
    journal_skip(b, journal, element_count(b, value->type));
}

Value *journal_next(Builder *b, Journal *journal, Type type) {
    Value *value = tape_load(b, journal->tape, cursor_of(b, journal), type);
    journal_skip(b, journal, element_count(b, type));
    return value;
}

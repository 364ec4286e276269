// Builds functions, tensors that are not nests, checks and effects.
#include "ir/build_internal.h"

#include "ir/range.h"

ValueList ir_values(Compiler *c, Value *const *values, int count) {
    if (!count) return (ValueList){0};
    return (ValueList){compiler_copy(c, values, sizeof(Value *) * (size_t)count), count, count};
}

Builder ir_new_function(Algebra *algebra, const char *name) {
    Function *f = NEW(algebra->c, Function);
    *f = (Function){.algebra = algebra, .name = name, .body = NEW(algebra->c, Block)};
    f->first_id = algebra->value_count;
    return (Builder){.c = algebra->c, .algebra = algebra, .function = f, .block = f->body};
}

Type ir_type(Compiler *c, DType dtype, int rank, const Index *const *sizes) {
    if (!rank) return ir_scalar_type(dtype);
    return (Type){dtype, rank, compiler_copy(c, sizes, sizeof(Index *) * (size_t)rank)};
}

Type ir_stacked_type(Compiler *c, const Index *steps, Type row) {
    const Index *sizes[MAX_RANK] = {steps};
    for (int axis = 0; axis < row.rank; axis++) sizes[axis + 1] = row.sizes[axis];
    return ir_type(c, row.dtype, row.rank + 1, sizes);
}

Value *ir_param(Builder *b, Type type, const char *name) {
    Value *param = build_value(b, type, b->function->body);
    param->name = name;
    VEC_PUSH(b->c, b->function->body->params, param);
    return param;
}

Value *ir_size_param(Builder *b, const char *name) {
    Value *size = ir_param(b, ir_scalar_type(DT_I64), name);
    size->low = index_const(b->algebra, 0);
    return size;
}

void ir_return(Builder *b, ValueList results) {
    b->function->body->yields = ir_values(b->c, results.items, results.count);
}

// NULL unless the tensor is a table, and the subscripts are constants in range.
static Value *read_table(Builder *b, const Value *tensor, const Index *const *subscripts) {
    if (!value_def(tensor, IR_TABLE)) return NULL;
    int64_t position = 0;
    for (int axis = 0; axis < tensor->type.rank; axis++) {
        int64_t at = subscripts[axis]->constant, size = tensor->type.sizes[axis]->constant;
        if (!index_is_const(subscripts[axis]) || at < 0 || at >= size) return NULL;
        position = position * size + at;
    }
    DType t = tensor->type.dtype;
    return ir_const(b, t, td_element_load(t, tensor->def->data, position));
}

Value *ir_read(Builder *b, Value *tensor, const Index *const *subscripts) {
    int rank = tensor->type.rank;
    if (!rank) return tensor;
    Value *known = read_table(b, tensor, subscripts);
    if (known) return known;
    Instr probe = {.kind = IR_READ,
                   .operands = {&tensor, 1, 1},
                   .indices = {(const Index **)subscripts, rank, rank}};
    Value *element = build_shared(b, probe, &(Type){.dtype = tensor->type.dtype})->results.items[0];
    if (value_def(tensor, IR_TABLE)) range_note(b->algebra, element);
    return element;
}

Value *ir_zeros(Builder *b, Type type) {
    Grid grid = ir_begin_grid(b, type.rank, type.sizes);
    return ir_end_grid(b, &grid, ir_int(b, type.dtype, 0), COMBINE_STACK);
}

// Opens nests over the part under the first subscripts, and fills `at` with all of an element's.
static Grid begin_part(Builder *b, Type whole, const Index *const *first, int count,
                       const Index **at) {
    Grid grid = ir_begin_grid(b, whole.rank - count, whole.sizes + count);
    for (int axis = 0; axis < whole.rank; axis++)
        at[axis] = axis < count ? first[axis] : grid.axes[axis - count];
    return grid;
}

Value *ir_part(Builder *b, Value *tensor, const Index *const *first, int count) {
    const Index *at[MAX_RANK];
    Grid grid = begin_part(b, tensor->type, first, count, at);
    return ir_end_grid(b, &grid, ir_read(b, tensor, at), COMBINE_STACK);
}

Value *ir_row(Builder *b, Value *tensor, const Index *step) { return ir_part(b, tensor, &step, 1); }

Value *ir_set_row(Builder *b, Value *tensor, const Index *step, Value *row) {
    const Index *at[MAX_RANK];
    Instr *update = ir_begin_update(b, tensor);
    Grid grid = begin_part(b, tensor->type, &step, 1, at);
    ir_write(b, update, at, ir_read(b, row, grid.axes), false)->is_distinct = true;
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
    return ir_end_update(b, update);
}

Value *ir_move_axis(Builder *b, Value *tensor, int from, int to) {
    const Index *sizes[MAX_RANK];
    for (int axis = 0; axis < tensor->type.rank; axis++) sizes[axis] = tensor->type.sizes[axis];
    indices_move(sizes, from, to);
    Grid grid = ir_begin_grid(b, tensor->type.rank, sizes);
    grid.nests[0]->flag = true;
    indices_move(grid.axes, to, from);
    return ir_end_grid(b, &grid, ir_read(b, tensor, grid.axes), COMBINE_STACK);
}

Value *ir_reshape(Builder *b, Value *tensor, Type type) {
    Type old = tensor->type;
    if (old.rank == type.rank) return tensor;
    Grid grid = ir_begin_grid(b, type.rank, type.sizes);
    const Index *at[MAX_RANK];
    // Last axes that stay as they are need no division.
    while (old.rank > 1 && type.rank > 1 && old.sizes[old.rank - 1] == type.sizes[type.rank - 1])
        at[--old.rank] = grid.axes[--type.rank];
    index_unflatten(b->algebra, index_flatten(b->algebra, grid.axes, type.sizes, type.rank),
                    old.sizes, old.rank, at);
    return ir_end_grid(b, &grid, ir_read(b, tensor, at), COMBINE_STACK);
}

Value *ir_is_finite(Builder *b, Value *tensor) {
    Value *zero = ir_int(b, tensor->type.dtype, 0);
    Grid grid = ir_begin_grid(b, tensor->type.rank, tensor->type.sizes);
    Value *term = ir_binary(b, OP_MUL, ir_read(b, tensor, grid.axes), zero);
    return ir_binary(b, OP_EQ, ir_end_grid(b, &grid, term, COMBINE_SUM), zero);
}

Value *ir_convert(Builder *b, Value *tensor, DType dtype) {
    if (tensor->type.dtype == dtype) return tensor;
    Grid grid = ir_begin_grid(b, tensor->type.rank, tensor->type.sizes);
    return ir_end_grid(b, &grid, ir_cast(b, ir_read(b, tensor, grid.axes), dtype), COMBINE_STACK);
}

Value *ir_table(Builder *b, Type type, const void *data) {
    if (!type.rank) return ir_const(b, type.dtype, td_element_load(type.dtype, data, 0));
    Instr *table = build_instr(b, IR_TABLE);
    table->data = data;
    Value *result = build_result(b, table, type);
    build_place(b, table);
    return result;
}

static bool is_constant(const Value *x) { return value_def(x, IR_CONST) || value_def(x, IR_TABLE); }

static Value *stack_constants(Builder *b, ValueList items, Type type) {
    int64_t each = 1, filled = 0;
    for (int axis = 1; axis < type.rank; axis++) each *= type.sizes[axis]->constant;
    void *data = compiler_alloc(b->c, (size_t)(each * items.count * dtype_bytes(type.dtype)) + 1);
    VEC_EACH (item, items)
        for (int64_t i = 0; i < each; i++)
            td_element_store(type.dtype, data, filled++,
                             item->type.rank ? td_element_load(type.dtype, item->def->data, i)
                                             : item->def->constant);
    return ir_table(b, type, data);
}

// The element of the item that the grid's first axis names, found by halving first..end.
static Value *choose_item(Builder *b, ValueList items, const Grid *grid, int first, int end) {
    if (end - first == 1) return ir_read(b, items.items[first], grid->axes + 1);
    int middle = (first + end) / 2;
    Instr *branch =
        ir_begin_if(b, ir_nonnegative(b, index_offset(b->algebra, grid->axes[0], -middle)));
    Value *late = choose_item(b, items, grid, middle, end);
    b->block = branch->blocks[1];
    Value *early = choose_item(b, items, grid, first, middle);
    return ir_end_if(b, branch, VALUES(b->c, late), VALUES(b->c, early)).items[0];
}

Value *ir_stack(Builder *b, ValueList items) {
    Type item = items.items[0]->type;
    if (item.rank == MAX_RANK) diag_fail(b->c, b->at, "a tensor has at most %d axes", MAX_RANK);
    const Index *sizes[MAX_RANK] = {index_const(b->algebra, items.count)};
    for (int axis = 0; axis < item.rank; axis++) sizes[axis + 1] = item.sizes[axis];
    bool all_constant = true;
    VEC_EACH (x, items) all_constant &= is_constant(x);
    if (all_constant)
        return stack_constants(b, items, ir_type(b->c, item.dtype, item.rank + 1, sizes));
    Grid grid = ir_begin_grid(b, item.rank + 1, sizes);
    return ir_end_grid(b, &grid, choose_item(b, items, &grid, 0, items.count), COMBINE_STACK);
}

Value *ir_from_elements(Builder *b, ValueList elements, Type type) {
    Value *flat = ir_stack(b, elements);
    Grid grid = ir_begin_grid(b, type.rank, type.sizes);
    const Index *position = index_flatten(b->algebra, grid.axes, type.sizes, grid.rank);
    return ir_end_grid(b, &grid, ir_read(b, flat, &position), COMBINE_STACK);
}

// It is there to be updated, so it is neither shared nor moved.
Value *ir_blank(Builder *b, Type type) {
    Instr *blank = build_instr(b, IR_BLANK);
    for (int axis = 0; axis < type.rank; axis++) VEC_PUSH(b->c, blank->indices, type.sizes[axis]);
    Value *tensor = build_result(b, blank, type);
    build_place_here(b, blank);
    return tensor;
}

Value *ir_argsort(Builder *b, Value *keys, bool descending) {
    Instr probe = {.kind = IR_ARGSORT, .operands = {&keys, 1, 1}, .flag = descending};
    Type order = {DT_I64, keys->type.rank, keys->type.sizes};
    return build_shared(b, probe, &order)->results.items[0];
}

Value *ir_argsort_first(Builder *b, Value *keys, bool descending, const Index *count) {
    Instr probe = {.kind = IR_ARGSORT,
                   .operands = {&keys, 1, 1},
                   .indices = {&count, 1, 1},
                   .flag = descending};
    Type order = ir_type(b->c, DT_I64, 1, &count);
    return build_shared(b, probe, &order)->results.items[0];
}

Value *ir_sort(Builder *b, Value *keys, bool descending, const Index *first, const Index *end) {
    const Index *wanted[] = {first, end};
    Instr probe = {
        .kind = IR_SORT, .operands = {&keys, 1, 1}, .indices = {wanted, 2, 2}, .flag = descending};
    return build_shared(b, probe, &keys->type)->results.items[0];
}

Value *ir_sorted(Builder *b, Value *result, Value *keys, bool descending) {
    Instr probe = {.kind = IR_SORTED, .operands = VALUES(b->c, result, keys), .flag = descending};
    return build_shared(b, probe, &keys->type)->results.items[0];
}

Value *ir_transfer(Builder *b, Value *x, Value *where) {
    Instr *transfer = build_instr(b, IR_TRANSFER);
    VEC_PUSH(b->c, transfer->operands, x);
    if (where) VEC_PUSH(b->c, transfer->operands, where);
    Value *result = build_result(b, transfer, x->type);
    build_place(b, transfer);
    return result;
}

Value *ir_pin(Builder *b, Value *tensor) {
    Value *pinned = ir_transfer(b, tensor, NULL);
    pinned->def->flag = true;
    return pinned;
}

Value *ir_gpu_index(Builder *b, Value *tensor) {
    Instr probe = {.kind = IR_GPU_INDEX, .operands = {&tensor, !!tensor, 1}};
    Value *index = build_shared(b, probe, &(Type){.dtype = DT_I64})->results.items[0];
    index->low = index_const(b->algebra, 0);
    return index;
}

static ValueList prepended(Builder *b, Value *first, ValueList rest) {
    ValueList all = VALUES(b->c, first);
    VEC_EACH (value, rest) VEC_PUSH(b->c, all, value);
    return all;
}

// Drops a last alternative that cannot hold here, as "or there are no steps" cannot inside them.
static Value *without_impossible(Builder *b, Value *condition) {
    const Instr *either = value_op(condition, OP_OR);
    const Instr *last = either ? value_def(either->operands.items[1], IR_NONNEG) : NULL;
    if (!last || ir_nonnegative(b, last->indices.items[0]) != ir_bool(b, false)) return condition;
    return without_impossible(b, either->operands.items[0]);
}

void ir_check(Builder *b, Value *condition, const char *template, ValueList values) {
    condition = without_impossible(b, condition);
    Scalar known;
    if (value_constant(condition, &known) && known.i) return;
    Instr probe = {.kind = IR_CHECK, .text = template, .traits = MAY_FAIL};
    probe.operands = prepended(b, condition, values);
    build_shared(b, probe, NULL);
}

static Instr *new_effect(Builder *b, InstrKind kind, const char *text, ValueList operands) {
    Instr *instr = build_instr(b, kind);
    instr->text = text;
    instr->operands = ir_values(b->c, operands.items, operands.count);
    instr->traits = HAS_EFFECTS;
    return instr;
}

void ir_print(Builder *b, const char *template, ValueList values) {
    build_place(b, new_effect(b, IR_PRINT, template, values));
}

Value *ir_format(Builder *b, const char *template, ValueList values) {
    Instr probe = {.kind = IR_FORMAT, .text = template, .operands = values};
    return build_shared(b, probe, &(Type){.dtype = DT_STR})->results.items[0];
}

Value *ir_same_text(Builder *b, Value *x, Value *y) {
    if (x == y || (is_constant(x) && is_constant(y))) return ir_bool(b, x == y);
    Instr probe = {.kind = IR_SAME_TEXT, .operands = VALUES(b->c, x, y)};
    return build_shared(b, probe, &(Type){.dtype = DT_BOOL})->results.items[0];
}

Value *ir_load(Builder *b, Value *path, const char *key, DType dtype, int rank) {
    Instr *load = new_effect(b, IR_LOAD, key, VALUES(b->c, path));
    const Index *sizes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        Value *size = build_result(b, load, ir_scalar_type(DT_I64));
        size->low = index_const(b->algebra, 0);
        sizes[axis] = index_var(b->algebra, size);
    }
    Value *tensor = build_result(b, load, ir_type(b->c, dtype, rank, sizes));
    build_place(b, load);
    return tensor;
}

void ir_save(Builder *b, Value *path, ValueList keys_and_tensors) {
    build_place(b, new_effect(b, IR_SAVE, NULL, prepended(b, path, keys_and_tensors)));
}

Value *ir_exists(Builder *b, Value *path) {
    Instr *exists = new_effect(b, IR_EXISTS, NULL, VALUES(b->c, path));
    Value *result = build_result(b, exists, ir_scalar_type(DT_BOOL));
    build_place(b, exists);
    return result;
}

ValueList ir_call(Builder *b, const char *name, ValueList operands, const Type *results,
                  int count) {
    Instr *call = new_effect(b, IR_CALL, name, operands);
    for (int i = 0; i < count; i++) build_result(b, call, results[i]);
    build_place(b, call);
    return ir_values(b->c, call->results.items, count);
}

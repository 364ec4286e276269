// Copies a whole tensor. One routine does it for every type and shape.
#include "schedule/lower.h"

#include "ir/nest.h"
#include "schedule/gpu/gpu.h"

enum { TASK_BYTES = 1 << 16, BYTES_A_CYCLE = 8 };

static Routine *copy_helper(Lowering *l) {
    Emitter helper = emit_begin(l->c, ROUTINE_HELPER), *e = &helper;
    Step *to = emit_param(e, DT_PTR), *from = emit_param(e, DT_PTR), *bytes = emit_param(e, DT_I64);
    Step *start = emit_int(e, 0);
    const int widths[] = {2 * l->planner.machine->vector_bytes, 4, 1};
    for (int i = 0; i < COUNT_OF(widths); i++) {
        Step *end = emit_with(e, OP_AND, bytes, -widths[i]);
        Region loop = emit_for(e, start, end, widths[i]);
        Step *chunk = emit_load(e, DT_U8, widths[i], emit_offset(e, from, loop.step, DT_U8), NULL);
        emit_store(e, emit_offset(e, to, loop.step, DT_U8), NULL, chunk);
        emit_end(e, loop);
        start = end;
    }
    return module_add(l, helper.routine, "copy");
}

static void copy_on_cpu(Lowering *l, const Value *tensor, Step *destination) {
    Step *source = place_address(l, place_of(l, tensor), tensor->type.dtype);
    Step *bytes = lower_bytes(l, tensor->type);
    Routine *helper = copy_helper(l);
    if (!in_host(l)) {
        emit_call(l->e, helper, STEPS(destination, source, bytes));
        return;
    }
    // Passing the count as data lets all copies share one kernel.
    Step *count = emit_get(l->e, emit_var_from(l->e, bytes, 1));
    Kernel kernel;
    kernel_begin(l, &kernel);
    Emitter *e = l->e;
    Step *start = emit_with(e, OP_MUL, kernel.begin, TASK_BYTES);
    Step *end = emit_binary(e, OP_MIN, emit_with(e, OP_MUL, kernel.end, TASK_BYTES), count);
    Step *to = emit_offset(e, destination, start, DT_U8),
         *from = emit_offset(e, source, start, DT_U8);
    emit_call(e, helper, STEPS(to, from, emit_binary(e, OP_SUB, end, start)));
    kernel_end(l, &kernel);
    e = l->e;
    Launch launch = {.at = tensor->def ? tensor->def->at : (Span){0}};
    launch.bytes = bytes->kind == STEP_CONST ? 2.0 * (double)bytes->constant.i : 0;
    Step *tasks =
        emit_with(e, OP_FLOORDIV, emit_with(e, OP_ADD, bytes, TASK_BYTES - 1), TASK_BYTES);
    kernel_launch(l, &kernel, launch, tasks, emit_int(e, TASK_BYTES / BYTES_A_CYCLE));
}

void lower_copy(Lowering *l, const Value *tensor, Step *destination) {
    if (value_def(tensor, IR_BLANK) && value_on_gpu(tensor)) return;
    if (l->gpu)
        gpu_copy(l, tensor, destination);
    else if (value_on_gpu(tensor))
        lower_device_copy(l, tensor->def, tensor, destination);
    else
        copy_on_cpu(l, tensor, destination);
}

// As `split parities` makes them, under a branch that has tested the row's length.
static bool is_whole_periods(Algebra *a, const Instr *row, Type source) {
    if (source.rank != 2 || row->results.items[0]->type.rank != 1 ||
        !index_is_const(source.sizes[1]) ||
        source.sizes[0] != index_div(a, nest_extent(row), source.sizes[1]))
        return false;
    const Index *rest = index_mod(a, nest_extent(row), source.sizes[1]);
    return index_nonnegative_given(a, index_scale(a, rest, -1), row->parent->facts);
}

const Value *reshaped_tensor(Algebra *a, const Instr *root) {
    const Value *source = nest_copied_tensor(a, root);
    if (!source) return NULL;
    Type type = root->results.items[0]->type;
    const Index *count = index_product(a, type.sizes, type.rank);
    const Index *own = index_product(a, source->type.sizes, source->type.rank);
    return own == count || is_whole_periods(a, root, source->type) ? source : NULL;
}

// The row of an outer nest that is only `tensor` in another shape, if that row lies dense; or NULL.
static const Value *row_made_of(Lowering *l, const Value *tensor) {
    if (l->lanes.plan || l->gpu || value_on_gpu(tensor) || !value_def(tensor, IR_NEST) ||
        uses_of(&l->uses, tensor)->count != 1)
        return NULL;
    if (reshaped_tensor(l->algebra, tensor->def)) return NULL; // It takes over its source's memory.
    VEC_EACH (row, tensor->block->yields)
        if (tensor_destination(row) && !place_of(l, row)->strides &&
            reshaped_tensor(l->algebra, row->def) == tensor)
            return row;
    return NULL;
}

bool place_in_reshaped_row(Lowering *l, const Value *tensor) {
    const Value *row = row_made_of(l, tensor);
    if (row) *place_of(l, tensor) = *place_of(l, row);
    return row;
}

bool lower_reshape(Lowering *l, Scope *scope, const Instr *nest) {
    if (l->gpu || !nest->results.count) return false;
    const Value *result = nest->results.items[0], *source = reshaped_tensor(l->algebra, nest);
    if (l->lanes.plan)
        return source && tensor_destination(result) && !place_of(l, result)->strides &&
               copy_own_rows(l, source, place_of(l, result));
    if (source && row_made_of(l, source)) return true;
    if (!source || tensor_destination(result) || place_of(l, source)->strides) return false;
    scope_reshape(l, scope, source, result);
    return true;
}

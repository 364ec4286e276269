// Turns the host's nests into kernels, and divides their steps into tasks.
//
// The outer loops of a kernel form its task number, the last of them in tiles of several steps.
// Steps of a map do not depend on one another, so no result depends on who runs which task.
#include "schedule/lower.h"

#include "ir/contraction.h"
#include "ir/gpu_limits.h"
#include "ir/nest.h"

#include <math.h>

enum {
    TASK_CYCLES = 2048, // Enough to hide the cost of finding a task's place.
    ENOUGH_TASKS = 256,
    SHARED_CYCLES = 20000, // Less than this is not worth a second thread.
};

void kernel_begin(Lowering *l, Kernel *kernel) {
    *kernel = (Kernel){.emitter = emit_begin(l->c, ROUTINE_KERNEL), .host_worker = l->worker};
    l->e = &kernel->emitter;
    l->worker = emit_param(l->e, DT_PTR);
    kernel->begin = emit_param(l->e, DT_I64);
    kernel->end = emit_param(l->e, DT_I64);
}

void kernel_end(Lowering *l, Kernel *kernel) {
    kernel->emitter.routine = module_add(l, kernel->emitter.routine, "kernel");
    l->e = l->host;
    l->worker = kernel->host_worker;
}

void kernel_launch(Lowering *l, const Kernel *kernel, Launch launch, Step *tasks,
                   Step *task_cycles) {
    StepList operands = {0};
    VEC_PUSH(l->c, operands, l->worker);
    VEC_PUSH(l->c, operands, tasks);
    VEC_PUSH(l->c, operands, task_cycles);
    VEC_EACH (capture, kernel->emitter.captures) VEC_PUSH(l->c, operands, capture);
    Step *status = emit_step(l->e, STEP_LAUNCH, DT_I64, 1, operands.items, operands.count);
    launch.kernel = status->routine = kernel->emitter.routine;
    status->number = l->module->launches.count;
    VEC_PUSH(l->c, l->module->launches, launch);
    emit_fail_if(l->e, emit_with(l->e, OP_NE, status, 0));
}

static double count_flops(const Instr *instr) {
    if (instr->kind == IR_OP)
        return dtype_is_float(VEC_LAST(instr->operands)->type.dtype) *
               (instr->op == OP_FMA ? 2 : 1);
    double flops = 0;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs) flops += count_flops(inner);
    for (int i = 0; i < instr->combines.count; i++) {
        const Value *term = instr->blocks[0]->yields.items[i];
        flops += !combine_collects(instr->combines.items[i]) && dtype_is_float(term->type.dtype);
    }
    if (instr->kind != IR_NEST && instr->kind != IR_LOOP) return flops;
    return flops * nest_steps(instr);
}

static double bytes_in(ValueList values) {
    double bytes = 0;
    VEC_EACH (value, values)
        if (value->type.rank) bytes += type_elements(value->type) * dtype_bytes(value->type.dtype);
    return bytes;
}

Launch launch_of(Lowering *l, const Instr *instr) {
    if (!instr_work_is_known(instr)) return (Launch){.at = instr->at, .flops = NAN, .bytes = NAN};
    double bytes = bytes_in(instr_free_values(l->c, instr)) + bytes_in(instr->results);
    return (Launch){.at = instr->at, .flops = count_flops(instr), .bytes = bytes};
}

// The cycles of a block as the host can compute them, before `root` runs.
static Step *block_work(Lowering *l, const Instr *root, const Block *block) {
    Emitter *e = l->e;
    double fixed = 1;
    Step *work = emit_number(e, DT_F64, 0);
    VEC_EACH (instr, block->instrs) {
        if (instr_work_is_known(instr)) {
            fixed += instr_cycles(instr);
            continue;
        }
        Step *inside = block_work(l, root, instr->blocks[0]);
        if (instr->blocks[1])
            inside = emit_binary(e, OP_MAX, inside, block_work(l, root, instr->blocks[1]));
        if (instr->kind == IR_NEST || instr->kind == IR_LOOP) {
            const Index *most = instr->indices.count
                                    ? index_upper_bound(l->algebra, nest_extent(instr), root)
                                    : NULL;
            Step *steps = most ? emit_with(e, OP_MAX, lower_index(l, most), 0)
                               : emit_int(e, (int64_t)nest_steps(instr));
            inside = emit_binary(e, OP_MUL, inside, emit_cast(e, steps, DT_F64));
        }
        work = emit_binary(e, OP_ADD, work, inside);
    }
    return emit_binary(e, OP_ADD, work, emit_const(e, DT_F64, (Scalar){.f = fixed}));
}

// The loops that threads share.
typedef struct {
    const Plan *loops[MAX_RANK];
    int count;
    int64_t tile; // Steps of the last loop in one task.
    double tasks;
} Sharing;

static bool steps_are_independent(Algebra *a, const Plan *plan) {
    for (int i = 0; i < plan->count; i++)
        if (!nest_all(plan->nests[i], combine_collects) || !nest_writes_apart(a, plan->nests[i]))
            return false;
    return true;
}

static Sharing plan_sharing(Lowering *l, const Instr *root) {
    Sharing sharing = {.tasks = 1};
    bool is_known = true;

    for (const Instr *nest = root; nest && sharing.count < MAX_RANK;) {
        const Plan *plan = plan_nest(&l->planner, nest);
        if (!steps_are_independent(l->algebra, plan) || index_inside(plan->extent, root)) break;
        if (nest->stays) break; // A tile's work is one thread's.
        if (sharing.count && plan->cycles < 2 * TASK_CYCLES && instr_work_is_known(nest)) break;
        sharing.loops[sharing.count++] = plan;
        sharing.tasks *= fmax(index_estimate(plan->extent), 1);
        is_known &= index_is_known(plan->extent);
        if (plan->lanes > 1 || (is_known && sharing.tasks >= ENOUGH_TASKS)) break;
        nest = nest_inner(plan_innermost(plan));
    }
    if (!sharing.count) return sharing;
    const Plan *last = sharing.loops[sharing.count - 1];
    double step_cycles = last->cycles / fmax(index_estimate(last->extent), 1),
           width = last->lanes * last->unroll;
    sharing.tile = (int64_t)(ceil(TASK_CYCLES / step_cycles / width) * width);
    return sharing;
}

static Step *tiles_in_last(Lowering *l, const Sharing *sharing) {
    return lower_index(
        l, index_ceil_div(l->algebra, sharing->loops[sharing->count - 1]->extent, sharing->tile));
}

static void set_tiles(Lowering *l, const Sharing *sharing, Step *first, Step *end) {
    const Plan *plan = sharing->loops[sharing->count - 1];
    Step *start = emit_with(l->e, OP_MUL, first, sharing->tile),
         *stop = emit_with(l->e, OP_MUL, end, sharing->tile);
    stop = emit_binary(l->e, OP_MIN, stop, lower_index(l, plan->extent));
    lower_set_range(l, (Range){.start = start, .end = stop, .plan = plan});
}

// Takes the last digit off a number that is not negative.
static Step *take_digit(Emitter *e, Step **number, Step *base) {
    *number = emit_cast(e, *number, DT_U64);
    Step *digit = emit_take_digit(e, number, emit_cast(e, base, DT_U64));
    *number = emit_cast(e, *number, DT_I64);
    return emit_cast(e, digit, DT_I64);
}

// Runs the task at `number`, and those after it that one pair of loops can take: the rest of its
// row, or else whole rows up to the end of their plane. Gives how many that is.
static Step *run_neighbours(Lowering *l, const Sharing *sharing, const Instr *root, Step *number,
                            Step *left) {
    Emitter *e = l->e;
    const Plan *rows = sharing->loops[sharing->count - 2];
    Step *tiles = tiles_in_last(l, sharing), *height = lower_index(l, rows->extent);
    Step *tile = take_digit(e, &number, tiles);
    Step *row = sharing->count > 2 ? take_digit(e, &number, height) : number;
    for (int i = sharing->count - 3; i >= 0; i--) {
        Step *step = i ? take_digit(e, &number, lower_index(l, sharing->loops[i]->extent)) : number;
        lower_set_range(l, (Range){.start = step, .is_one_step = true, .plan = sharing->loops[i]});
    }
    Step *across = emit_binary(e, OP_MIN, emit_binary(e, OP_SUB, tiles, tile), left);
    take_digit(e, &left, tiles);
    Step *whole_rows = emit_binary(e, OP_MIN, emit_binary(e, OP_SUB, height, row), left);
    Step *down = emit_select(e, emit_binary(e, OP_EQ, across, tiles), whole_rows, emit_int(e, 1));
    lower_set_range(l,
                    (Range){.start = row, .end = emit_binary(e, OP_ADD, row, down), .plan = rows});
    set_tiles(l, sharing, tile, emit_binary(e, OP_ADD, tile, across));
    lower_nest(l, root);
    return emit_binary(e, OP_MUL, down, across);
}

static void run_tasks(Lowering *l, const Kernel *kernel, const Sharing *sharing,
                      const Instr *root) {
    Emitter *e = l->e;
    if (sharing->count == 1) {
        set_tiles(l, sharing, kernel->begin, kernel->end);
        lower_nest(l, root);
        return;
    }
    Step *next = emit_var_from(e, kernel->begin, 1);
    Region runs = emit_for(e, kernel->begin, kernel->end, 1);
    Step *first = emit_get(e, next);
    Step *count =
        run_neighbours(l, sharing, root, first, emit_binary(e, OP_SUB, kernel->end, first));
    Step *end = emit_binary(e, OP_ADD, first, count);
    emit_set(e, next, end);
    emit_break_if(e, emit_binary(e, OP_EQ, end, kernel->end));
    emit_end(e, runs);
}

static void launch_shared(Lowering *l, const Instr *root, const Sharing *sharing) {
    Kernel kernel;
    kernel_begin(l, &kernel);
    run_tasks(l, &kernel, sharing, root);
    kernel_end(l, &kernel);

    Emitter *e = l->e;
    const Plan *last = sharing->loops[sharing->count - 1];
    Step *tasks = tiles_in_last(l, sharing);
    for (int i = 0; i + 1 < sharing->count; i++)
        tasks = emit_binary(e, OP_MUL, tasks, lower_index(l, sharing->loops[i]->extent));
    // The plan knows what lanes save, and the sizes are known only now.
    double speed = plan_plain_cycles(last->nests[0]) / last->cycles;
    if (contraction_within(l->c, root)) speed = l->planner.machine->vector_bytes * 2;
    Step *steps =
        emit_cast(e, emit_with(e, OP_MIN, lower_index(l, last->extent), sharing->tile), DT_F64);
    Step *work =
        emit_binary(e, OP_MUL, steps, block_work(l, root, plan_innermost(last)->blocks[0]));
    work = emit_binary(e, OP_MUL, work, emit_const(e, DT_F64, (Scalar){.f = 1 / fmax(speed, 1)}));
    work = emit_cast(e, emit_with(e, OP_MIN, work, INT32_MAX), DT_I64);
    kernel_launch(l, &kernel, launch_of(l, root), tasks, emit_with(e, OP_ADD, work, 1));
}

// Runs the instruction as one task, on the host's own thread and heap. What it makes comes back in
// slots.
static void launch_alone(Lowering *l, Scope *scope, const Instr *instr) {
    Step *slots = emit_stack(l->e, instr->results.count * (int64_t)sizeof(Scalar));
    bool is_loop = instr->kind == IR_LOOP;
    Kernel kernel;
    kernel_begin(l, &kernel);
    if (is_loop)
        lower_instr(l, scope, instr);
    else
        lower_nest(l, instr);
    for (int i = 0; i < instr->results.count; i++) {
        const Value *result = instr->results.items[i];
        if (!result->type.rank) emit_store_slot(l->e, slots, i, *scalar_of(l, result));
        if (result->type.rank && is_loop)
            emit_store_slot(l->e, slots, i, place_of(l, result)->address);
    }
    kernel_end(l, &kernel);
    kernel_launch(l, &kernel, launch_of(l, instr), emit_int(l->e, 1), emit_int(l->e, 1));
    for (int i = 0; i < instr->results.count; i++) {
        const Value *result = instr->results.items[i];
        if (!result->type.rank)
            *scalar_of(l, result) = emit_load_slot(l->e, slots, i, result->type.dtype);
        if (result->type.rank && is_loop)
            place_of(l, result)->address = emit_load_slot(l->e, slots, i, DT_PTR);
    }
}

static bool is_worth_threads(const void *data, const Instr *instr) {
    if (instr->kind != IR_NEST || instr->stays) return false;
    return !instr_work_is_known(instr) || plan_nest((Planner *)data, instr)->cycles > SHARED_CYCLES;
}

static bool holds_shared_work(Lowering *l, const Block *block) {
    VEC_EACH (instr, block->instrs)
        if (instr_any(instr, is_worth_threads, &l->planner)) return true;
    return false;
}

// Whether threads had better share the nests inside it, while the host takes its own few steps.
static bool stays_with_host(Lowering *l, const Instr *nest, const Sharing *sharing) {
    if (sharing->tasks >= FEW_STEPS || !nest_has_few_steps(nest)) return false;
    if (sharing->count) {
        if (sharing->loops[sharing->count - 1]->nests[0]->flag) return false; // They are tiles.
        if (steps_divide_evenly(l->function, sharing->tasks) && contraction_within(l->c, nest))
            return false;
    }
    return holds_shared_work(l, nest->blocks[0]);
}

bool launch_nest(Lowering *l, const Instr *nest) {
    Sharing sharing = plan_sharing(l, nest);
    if (stays_with_host(l, nest, &sharing)) return false;
    l->reader = nest->traits & HAS_WRITES || nest_overwrites(l, nest) ? NULL : nest;
    if (sharing.count)
        launch_shared(l, nest, &sharing);
    else
        launch_alone(l, NULL, nest);
    l->reader = NULL;
    return true;
}

static bool touches_gpu(const void *unused, const Instr *instr) {
    (void)unused;
    VEC_EACH (value, instr->results)
        if (value_on_gpu(value)) return true;
    VEC_EACH (value, instr->operands)
        if (value_on_gpu(value)) return true;
    return instr->kind == IR_NEST && instr_on_gpu(instr);
}

// The host's code is not optimised, so it keeps only the loops that have work for several threads.
bool launch_loop(Lowering *l, Scope *scope, const Instr *loop) {
    if (instr_any(loop, touches_gpu, NULL) ||
        (!loop->flag && holds_shared_work(l, loop->blocks[0])))
        return false;
    launch_alone(l, scope, loop);
    return true;
}

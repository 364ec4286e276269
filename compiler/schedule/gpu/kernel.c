// Begins a GPU kernel, ends it, and has the host launch it.
#include "schedule/gpu/gpu.h"

#include "ir/nest.h"

#include "runtime/abi.h"
#include "runtime/cuda/abi.h"

static bool may_fail_on_gpu(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_CHECK && outermost_nest(instr) && instr_on_gpu(instr);
}

bool gpu_kernels_may_fail(const Function *f) {
    VEC_EACH (instr, f->body->instrs)
        if (instr_any(instr, may_fail_on_gpu, NULL)) return true;
    return false;
}

// What a failed kernel should have written may be anything, subscripts included. A failure of this
// same launch is ignored, since some threads of a team would see it and others not.
static void stop_after_failure(Lowering *l) {
    Emitter *e = l->e;
    Step *failed = emit_step(e, STEP_PEEK, DT_I64, 1, STEPS(l->gpu->failure));
    Step *is_set = emit_with(e, OP_NE, failed, 0);
    emit_fail_if(e, emit_both(e, is_set, emit_binary(e, OP_NE, failed, l->gpu->serial)));
}

void gpu_kernel_begin(Lowering *l, GpuKernel *kernel, const Instr *root, int threads) {
    *kernel = (GpuKernel){
        .emitter = emit_begin(l->c, ROUTINE_GPU_KERNEL), .root = root, .team = single_thread};
    l->gpu = kernel;
    Emitter *e = l->e = &kernel->emitter;
    e->routine->threads = threads;
    kernel->failure = emit_param(e, DT_PTR);
    kernel->serial = emit_param(e, DT_I64);
    kernel->thread = emit_coordinate(e, GPU_THREAD);
    if (l->gpu_may_fail) stop_after_failure(l);
    e->body = &kernel->body;
}

static bool makes_scratch(const void *root, const Instr *instr) {
    VEC_EACH (result, instr->results)
        if (instr != root && result->type.rank && !tensor_destination(result)) return true;
    return false;
}

// Scratch may need a workspace, and then there are only as many blocks as that has room for.
static bool gets_every_block(const Lowering *l, const Index *blocks) {
    return index_is_const(blocks) && blocks->constant <= INT32_MAX &&
           !instr_any(l->gpu->root, makes_scratch, l->gpu->root);
}

Region gpu_each_block(Lowering *l, const Index *blocks, Step **block) {
    Emitter *e = l->e;
    Step *first = emit_cast(e, emit_coordinate(e, GPU_BLOCK), DT_I64);
    *block = first;
    if (gets_every_block(l, blocks)) return (Region){NULL, e->body};
    Step *stride = emit_cast(e, emit_coordinate(e, GPU_BLOCKS), DT_I64);
    Region region = emit_strided_for(e, first, lower_index(l, blocks), stride);
    *block = region.step;
    return region;
}

static int64_t set_aside(GpuKernel *kernel, int64_t bytes) {
    int64_t start = kernel->shared_bytes;
    kernel->shared_bytes += (bytes + GPU_ALIGNMENT - 1) & -GPU_ALIGNMENT;
    return start;
}

Step *shared_at(Emitter *e, int64_t start) {
    return emit_offset(e, emit_step(e, STEP_SHARED, DT_PTR, 1, NULL, 0), emit_int(e, start), DT_U8);
}

Step *gpu_shared(Lowering *l, int64_t bytes) { return shared_at(l->e, set_aside(l->gpu, bytes)); }

// They get their place when the kernel ends, and the most that they need is known.
Step *gpu_slabs(Lowering *l, int64_t bytes) {
    GpuKernel *kernel = l->gpu;
    Emitter prologue = *l->e;
    prologue.body = &l->e->routine->body;
    if (!kernel->slabs) kernel->slabs = emit_var(&prologue, DT_PTR, 1);
    if (bytes > kernel->slab_bytes) kernel->slab_bytes = bytes;
    return emit_get(l->e, kernel->slabs);
}

void gpu_fail(Lowering *l, const Instr *check, Step *site, Step *lane) {
    Emitter *e = l->e;
    Step *record = l->gpu->failure;
    Step *before = emit_atomic(e, OP_MAX, record, l->gpu->serial);
    Region is_first = emit_if(e, emit_with(e, OP_EQ, before, 0));
    emit_store_slot(e, record, 1, emit_cast(l->host, site, DT_STR));
    lower_values_to(l, check, 1, lane, emit_offset(e, record, emit_int(e, 2), DT_I64));
    emit_end(e, is_first);
}

static Step *describe_launch(Lowering *l, const GpuKernel *kernel, int position) {
    StepList captures = kernel->emitter.captures;
    size_t bytes = sizeof(GpuLaunch) + (size_t)captures.count;
    GpuLaunch *launch = compiler_alloc(l->c, bytes);
    launch->kernel = position;
    launch->threads = kernel->emitter.routine->threads;
    launch->number = l->module->launches.count;
    launch->capture_count = captures.count;
    launch->may_fail = kernel->root->traits & MAY_FAIL;
    VEC_EACH (capture, captures) launch->is_tensor[capture_at] = capture->dtype == DT_PTR;
    return emit_data(l->e, launch, (int64_t)bytes);
}

static Step *store_captures(Lowering *l, StepList captures) {
    Emitter *e = l->e;
    if (captures.count > l->capture_room || !l->captures) {
        l->capture_room = 2 * captures.count + 1;
        l->captures = emit_stack(e, l->capture_room * (int64_t)sizeof(Scalar));
    }
    VEC_EACH (capture, captures)
        emit_store(e, emit_offset(e, l->captures, emit_int(e, capture_at), DT_I64), NULL, capture);
    return l->captures;
}

void gpu_kernel_launch(Lowering *l, GpuKernel *kernel, const Index *blocks) {
    Routine *routine = kernel->emitter.routine;
    l->e = l->host;
    l->gpu = NULL;
    Emitter *e = l->e;
    Step *gpu = lower_gpu_of(l, kernel->root);
    Step *count = emit_with(e, OP_MIN, lower_index(l, blocks), INT32_MAX);
    kernel->emitter.body = &routine->body;
    if (kernel->slabs)
        emit_set(&kernel->emitter, kernel->slabs,
                 shared_at(&kernel->emitter, set_aside(kernel, kernel->slab_bytes)));
    ScratchPlan plan = gpu_scratch_plan(l, kernel, count, gpu);
    VEC_EACH (step, kernel->body) VEC_PUSH(l->c, routine->body, step);

    routine = module_add(l, routine, "kernel");
    int position = 0;
    while (l->module->gpu_kernels.items[position] != routine) position++;
    Step *site = lower_site(l, kernel->root, ""), *image = lower_gpu_image(l);
    Step *launch = describe_launch(l, kernel, position);
    Step *captures = store_captures(l, kernel->emitter.captures);
    lower_runtime(
        l, "td_rt_gpu_launch", DT_I64,
        STEPS(l->worker, site, image, launch, captures, gpu, plan.blocks, plan.shared_bytes));
    Launch listed = launch_of(l, kernel->root);
    listed.kernel = routine;
    VEC_PUSH(l->c, l->module->launches, listed);
    if (plan.workspace) lower_free(l, plan.workspace);
}

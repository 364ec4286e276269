// Launches: the limits, the parameters, and the counts.
#include "machine/launch.h"
#include "driver/module.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    const Module *module;
    Launch launch;
    u8 parameters[];
} Queued;

static void write_counts(const Launch *launch) {
    char counts[1024], *end = counts;
#define PUT_COUNT(name) end += sprintf(end, ", \"" #name "\": %" PRIu64, launch->counts.name);
    LAUNCH_COUNTS(PUT_COUNT)
    const u32 *grid = launch->grid, *block = launch->block;
    journal("launch", launch->device,
            "\"name\": \"%.*s\", \"blocks\": %" PRIu64
            ", \"threads\": %u, \"block_shared_bytes\": %u%s",
            TEXT(launch->kernel->name), (u64)grid[0] * grid[1] * grid[2],
            block[0] * block[1] * block[2], launch->kernel->shared_bytes + launch->dynamic_shared,
            counts);
}

static CUresult run_queued(Context *context, void *data) {
    Queued *queued = data;
    REQUIRE(!queued->module->is_unloaded, LAUNCH_FAILED,
            "a module was unloaded before its kernel ran");
    queued->launch.peers = context->peers;
    CUresult result = run_launch(&queued->launch);
    write_counts(&queued->launch);
    return result;
}

static CUresult check_limits(const Function *function, const Launch *launch) {
    static const u32 grid_limits[] = {INT32_MAX, 65535, 65535}, block_limits[] = {1024, 1024, 64};
    const Kernel *kernel = function->kernel;
    u64 threads = 1;
    for (int axis = 0; axis < 3; axis++) {
        u32 blocks = launch->grid[axis], size = launch->block[axis];
        REQUIRE(blocks && blocks <= grid_limits[axis], INVALID_VALUE,
                "a grid cannot have %u blocks along %c", blocks, "xyz"[axis]);
        REQUIRE(size && size <= block_limits[axis] &&
                    (!kernel->required_block[axis] || size == kernel->required_block[axis]),
                INVALID_VALUE, "this block cannot have %u threads along %c", size, "xyz"[axis]);
        threads *= size;
    }
    REQUIRE(threads <= (kernel->max_threads ?: 1024), INVALID_VALUE,
            "this block cannot have %" PRIu64 " threads", threads);
    REQUIRE(launch->dynamic_shared <= function->most_dynamic_bytes, INVALID_VALUE,
            "%u bytes of dynamic shared memory are more than the function's attribute allows",
            launch->dynamic_shared);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuLaunchKernel(Function *function, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x,
                               u32 block_y, u32 block_z, u32 shared_bytes, void *handle,
                               void **parameters, void **extra) {
    ENTER_CONTEXT();
    REQUIRE(function && !function->module->is_unloaded &&
                function->module->context == current_context(),
            INVALID_HANDLE, "the function is not loaded in the current context");
    const Kernel *kernel = function->kernel;
    REQUIRE(!extra && (parameters || !kernel->parameters.count), INVALID_VALUE,
            "the parameters must come as an array of addresses");
    Launch launch = {kernel,
                     {grid_x, grid_y, grid_z},
                     {block_x, block_y, block_z},
                     shared_bytes,
                     .device = current_context()->index,
                     .finds_races = settings.finds_races,
                     .is_reversed = settings.is_reversed};
    Stream *stream = find_stream(handle);
    CUresult result = stream ? check_limits(function, &launch) : CUDA_ERROR_INVALID_HANDLE;
    if (result) return result;
    Queued *queued = zeroed(sizeof *queued + kernel->parameter_bytes);
    launch.parameters = queued->parameters;
    *queued = (Queued){function->module, launch};
    VEC_EACH (span, kernel->parameters)
        memcpy(queued->parameters + span->offset, *parameters++, span->size);
    enqueue(stream, run_queued, queued);
    return CUDA_SUCCESS;
}

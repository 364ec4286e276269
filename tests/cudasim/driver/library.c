#include "driver/library.h"

#include "driver/driver.h"

typedef struct {
    CUresult (*run)(const void *data);
    _Alignas(16) u8 data[];
} Task;

static CUresult run_task(Context *context UNUSED, void *data) {
    const Task *task = data;
    return task->run(task->data);
}

int cudasimDevice(void) { return current_context() ? current_context()->index : -1; }

CUresult cudasimEnqueue(void *handle, CUresult (*run)(const void *data), const void *data,
                        size_t bytes, const char *fields) {
    ENTER_CONTEXT();
    Stream *stream = find_stream(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    Task *task = zeroed(sizeof *task + bytes);
    task->run = run;
    memcpy(task->data, data, bytes);
    journal("library", current_context()->index, "%s", fields);
    enqueue(stream, run_task, task);
    return CUDA_SUCCESS;
}

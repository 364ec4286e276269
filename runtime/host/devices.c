// The public calls on GPUs: asking for them, their streams, and moving trees to them.
#include "runtime/dist/launcher.h"
#include "runtime/error.h"
#include "runtime/host/names.h"
#include "runtime/move.h"
#include "runtime/shared.h"

static td_status status_of(bool ok) { return ok ? TD_OK : td_failure(TD_ERROR_DEVICE); }

void td_set_current_gpu(int gpu) { td_shared_1.chosen_gpu = gpu + 1; }

// The ranks on a machine take its GPUs in turn.
int td_current_gpu(void) {
    if (!td_shared_1.chosen_gpu) {
        int rank = td_launched_local_rank(), count = rank ? td_gpu_count() : 0;
        td_set_current_gpu(count ? rank % count : 0);
    }
    return td_shared_1.chosen_gpu - 1;
}

int td_device_count(td_device_type type) {
    return type == TD_DEVICE_CUDA ? td_gpu_count() : type == TD_DEVICE_CPU;
}

static int gpu_of(Device device) { return td_device_gpu(td_device_settled(device)); }

td_status td_device_check(td_device device) {
    return status_of(td_check_device(device) &&
                     (device.type == TD_DEVICE_CPU || td_gpu_facts(gpu_of(device))));
}

td_status td_set_stream(td_device device, void *stream) {
    if (!td_check_device(device)) return TD_ERROR_DEVICE;
    if (device.type == TD_DEVICE_CPU) return TD_REFUSE(TD_ERROR_DEVICE, "the CPU has no streams");
    return status_of(td_gpu_set_stream(gpu_of(device), stream));
}

void *td_stream(td_device device) {
    bool is_gpu = device.type == TD_DEVICE_CUDA && device.index >= TD_CURRENT_GPU &&
                  device.index <= TD_MAX_GPU_INDEX;
    return is_gpu ? td_gpu_stream(gpu_of(device)) : NULL;
}

td_status td_synchronize(td_device device) {
    return status_of(td_check_device(device) &&
                     (device.type == TD_DEVICE_CPU || td_gpu_wait(gpu_of(device))));
}

td_status td_tensor_use_on_stream(const td_value *tensor, void *stream) {
    TD_REQUIRE(tensor);
    if (tensor->kind != DATUM_TENSOR)
        return TD_REFUSE(TD_ERROR_ARGUMENT, "`tensor` is %s", td_datum_type(tensor).text);
    int gpu = td_device_gpu(tensor->device);
    return status_of(gpu < 0 || td_gpu_lend(gpu, td_datum_block(tensor), stream));
}

void td_empty_cache(void) { td_gpu_empty_cache(); }

td_status td_value_to(const td_value *value, td_device device, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(value);
    if (!td_check_device(device)) return TD_ERROR_DEVICE;
    return td_datum_give(td_datum_move(value, gpu_of(device), false), out);
}

td_status td_value_pin(const td_value *value, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(value);
    return td_datum_give(td_datum_move(value, PAGE_LOCKED, false), out);
}

// The public names of element types and devices, and the checks of those that a host passes in.
#include "runtime/host/names.h"

#include "runtime/error.h"

#include <stdio.h>
#include <string.h>

#define SAME_NUMBER(tag) ((int)TD_##tag == (int)DT_##tag)
_Static_assert(SAME_NUMBER(BOOL) && SAME_NUMBER(U8) && SAME_NUMBER(I8) && SAME_NUMBER(I16) &&
                   SAME_NUMBER(I32) && SAME_NUMBER(I64) && SAME_NUMBER(U32) && SAME_NUMBER(U64) &&
                   SAME_NUMBER(F16) && SAME_NUMBER(BF16) && SAME_NUMBER(F32) && SAME_NUMBER(F64),
               "a td_dtype converts to a DType by a cast");
_Static_assert((int)TD_MAX_RANK == (int)MAX_RANK, "the header states the limit");

const char *td_version(void) { return TD_VERSION; }

static bool is_dtype(td_dtype dtype) { return (unsigned)dtype < ELEMENT_DTYPE_COUNT; }

bool td_check_dtype(td_dtype dtype) {
    return is_dtype(dtype) ||
           td_fail_as(TD_ERROR_ARGUMENT, "`dtype` is %d, which is no td_dtype", (int)dtype);
}

const char *td_dtype_name(td_dtype dtype) {
    return is_dtype(dtype) ? dtype_name((DType)dtype) : NULL;
}

size_t td_dtype_size(td_dtype dtype) {
    return is_dtype(dtype) ? (size_t)dtype_bytes((DType)dtype) : 0;
}

td_status td_dtype_from_name(const char *name, td_dtype *out) {
    TD_REQUIRE(out);
    TD_REQUIRE(name);
    for (int dtype = 0; dtype < ELEMENT_DTYPE_COUNT; dtype++) {
        if (strcmp(dtype_name((DType)dtype), name) != 0) continue;
        *out = (td_dtype)dtype;
        return TD_OK;
    }
    return TD_REFUSE(TD_ERROR_ARGUMENT, "`%s` is not an element type", name);
}

td_device td_cpu(void) { return (td_device){TD_DEVICE_CPU, 0}; }

td_status td_device_from_name(const char *name, td_device *out) {
    TD_REQUIRE(out);
    TD_REQUIRE(name);
    const char *why = td_device_parse(name, out);
    return why ? TD_REFUSE(TD_ERROR_DEVICE, "`%s` is not a device: %s", name, why) : TD_OK;
}

const char *td_device_name(td_device device, char name[TD_DEVICE_NAME_SIZE]) {
    if (!name) return NULL;
    char *end = stpcpy(name, device.type == TD_DEVICE_CPU ? "cpu" : "cuda");
    if (device.type != TD_DEVICE_CPU && device.index >= 0) sprintf(end, ":%d", device.index);
    return name;
}

bool td_check_device(Device device) {
    bool is_cpu = device.type == TD_DEVICE_CPU && device.index == 0;
    bool is_gpu = device.type == TD_DEVICE_CUDA && device.index >= TD_CURRENT_GPU &&
                  device.index <= TD_MAX_GPU_INDEX;
    return is_cpu || is_gpu ||
           td_fail_as(TD_ERROR_DEVICE, "`device` has type %d and index %d, which is no device",
                      (int)device.type, device.index);
}

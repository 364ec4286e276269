// Device names, in the spellings of PyTorch and TensorFlow. The scanner is grammar/device.re.
#ifndef TD_RUNTIME_DEVICE_H
#define TD_RUNTIME_DEVICE_H

#include "runtime/include/td/runtime.h"

typedef td_device_type DeviceType;
typedef td_device Device;

// What plain `cuda` stands for, throughout the process. Unless it is set, the local rank decides.
int td_current_gpu(void);
void td_set_current_gpu(int gpu);

static inline Device td_device_settled(Device device) {
    if (device.type == TD_DEVICE_CUDA && device.index == TD_CURRENT_GPU)
        device.index = td_current_gpu();
    return device;
}

// Returns NULL and sets `out`, or returns a static phrase that says why `name` is refused, to
// follow "`NAME` is not a device: ". It never asks whether the device exists.
const char *td_device_parse(const char *name, Device *out);

#endif

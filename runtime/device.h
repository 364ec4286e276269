// Device names, in the spellings of PyTorch and TensorFlow. The scanner is grammar/device.re.
#ifndef TD_RUNTIME_DEVICE_H
#define TD_RUNTIME_DEVICE_H

#include "runtime/include/td/runtime.h"

typedef td_device_type DeviceType;
typedef td_device Device;

// Returns NULL and sets `out`, or returns a static phrase that says why `name` is refused, to
// follow
// "`NAME` is not a device: ". It never asks whether the device exists.
const char *td_device_parse(const char *name, Device *out);

#endif

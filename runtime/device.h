// Device names, in the spellings of PyTorch and TensorFlow. The scanner is grammar/device.re.
#ifndef TD_RUNTIME_DEVICE_H
#define TD_RUNTIME_DEVICE_H

typedef enum { TD_DEVICE_CPU, TD_DEVICE_CUDA } DeviceType;
enum { TD_CURRENT_GPU = -1, TD_MAX_GPU_INDEX = 127 };

typedef struct {
    DeviceType type;
    int index; // 0 for the CPU; TD_CURRENT_GPU where the name leaves it open.
} Device;

// Returns NULL and sets `out`, or returns a static phrase that says why `name` is refused, to
// follow
// "`NAME` is not a device: ". It never asks whether the device exists.
const char *td_device_parse(const char *name, Device *out);

#endif

// The layouts and codes of the DLPack specification, as far as they are used here.
#ifndef TD_RUNTIME_HOST_DLPACK_H
#define TD_RUNTIME_HOST_DLPACK_H

#include <stdint.h>

enum { DL_MAJOR = 1, DL_MINOR = 0, DL_READ_ONLY = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6 };

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} PackedType;

typedef struct {
    void *data;
    int32_t device_type, device_index;
    int32_t rank;
    PackedType type;
    int64_t *shape, *strides; // NULL strides stand for dense row-major order.
    uint64_t byte_offset;
} PackedTensor;

typedef struct DLManagedTensor {
    PackedTensor tensor;
    void *context;
    void (*deleter)(struct DLManagedTensor *self);
} Unversioned;

typedef struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    PackedTensor tensor; // Another major version may lay this out differently.
} Versioned;

#endif

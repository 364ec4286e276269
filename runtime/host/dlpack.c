// DLPack in both directions. An import adopts the producer's memory, and an export holds a
// reference to the tensor, whose own sizes and strides it points to.
#include "runtime/host/dlpack.h"

#include "runtime/datum.h"
#include "runtime/error.h"
#include "runtime/unload.h"

static PackedType packed_type(DType dtype) {
    static const uint8_t codes[] = {[KIND_BOOL] = DL_BOOL,
                                    [KIND_SIGNED] = DL_INT,
                                    [KIND_UNSIGNED] = DL_UINT,
                                    [KIND_FLOAT] = DL_FLOAT};
    uint8_t code = dtype == DT_BF16 ? DL_BFLOAT : codes[dtype_kind(dtype)];
    return (PackedType){code, (uint8_t)(8 * dtype_bytes(dtype)), 1};
}

static bool find_dtype(PackedType type, td_dtype *out) {
    for (int dtype = 0; dtype < ELEMENT_DTYPE_COUNT; dtype++) {
        PackedType known = packed_type((DType)dtype);
        *out = (td_dtype)dtype;
        if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return true;
    }
    return td_fail("td has no element type for DLPack's code %d with %d bits and %d lane%s",
                   type.code, type.bits, type.lanes, type.lanes == 1 ? "" : "s");
}

static bool find_device(const PackedTensor *t, Device *out) {
    if (t->device_type == DL_CPU || t->device_type == DL_CUDA_HOST) {
        *out = td_cpu();
    } else if (t->device_type == DL_CUDA || t->device_type == DL_CUDA_MANAGED) {
        *out = (Device){TD_DEVICE_CUDA, t->device_index};
    } else {
        return td_fail_as(TD_ERROR_DEVICE, "DLPack's device type %d is neither the CPU nor CUDA",
                          t->device_type);
    }
    return true;
}

static td_status adopt(const PackedTensor *t, unsigned flags, void (*release)(void *managed),
                       void *managed, Datum **out) {
    td_dtype dtype = TD_ANY_DTYPE;
    Device device = {0};
    if (!find_dtype(t->type, &dtype) || !find_device(t, &device))
        return td_failure(TD_ERROR_ARGUMENT);
    td_stay_loaded(); // For `release`.
    const char *data = t->data ? (char *)t->data + t->byte_offset : NULL;
    return td_tensor_adopt(data, dtype, t->rank, t->shape, t->strides, device, flags, release,
                           managed, out);
}

static void release_versioned(void *data) {
    Versioned *managed = data;
    if (managed->deleter) managed->deleter(managed);
}

static void release_unversioned(void *data) {
    Unversioned *managed = data;
    if (managed->deleter) managed->deleter(managed);
}

td_status td_tensor_from_dlpack(Versioned *managed, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(managed);
    if (managed->major != DL_MAJOR)
        return TD_REFUSE(TD_ERROR_ARGUMENT, "`managed` is of DLPack %u.%u, but td reads only %d.x",
                         managed->major, managed->minor, DL_MAJOR);
    unsigned flags = managed->flags & DL_READ_ONLY ? TD_READ_ONLY : 0;
    return adopt(&managed->tensor, flags, release_versioned, managed, out);
}

td_status td_tensor_from_dlpack_unversioned(Unversioned *managed, td_value **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(managed);
    return adopt(&managed->tensor, 0, release_unversioned, managed, out);
}

static PackedTensor packed_tensor(Datum *datum) {
    td_stay_loaded(); // For the deleter that goes with it.
    Tensor *t = &datum->tensor;
    return (PackedTensor){.data = td_tensor_data(datum),
                          .device_type = datum->device.type == TD_DEVICE_CPU ? DL_CPU : DL_CUDA,
                          .device_index = datum->device.index,
                          .rank = t->rank,
                          .type = packed_type(t->dtype),
                          .shape = t->sizes,
                          .strides = datum->strides};
}

static void delete_versioned(Versioned *self) {
    td_datum_free(self->context);
    td_memory_free(self);
}

static void delete_unversioned(Unversioned *self) {
    td_datum_free(self->context);
    td_memory_free(self);
}

static td_status refuse_kind(const Datum *datum) {
    return TD_REFUSE(TD_ERROR_ARGUMENT, "DLPack carries tensors, but `tensor` is %s",
                     td_datum_type(datum).text);
}

td_status td_tensor_to_dlpack(const td_value *tensor, Versioned **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(tensor);
    if (tensor->kind != DATUM_TENSOR) return refuse_kind(tensor);
    *out = td_memory_take(sizeof **out);
    if (!*out) return TD_ERROR_MEMORY;
    Datum *held = td_value_retain(tensor);
    uint64_t flags = held->is_read_only ? DL_READ_ONLY : 0;
    **out = (Versioned){DL_MAJOR, DL_MINOR, held, delete_versioned, flags, packed_tensor(held)};
    return TD_OK;
}

td_status td_tensor_to_dlpack_unversioned(const td_value *tensor, Unversioned **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(tensor);
    if (tensor->kind != DATUM_TENSOR) return refuse_kind(tensor);
    if (tensor->is_read_only)
        return TD_REFUSE(TD_ERROR_ARGUMENT, "`tensor` is read-only, which only DLPack 1.x can say");
    *out = td_memory_take(sizeof **out);
    if (!*out) return TD_ERROR_MEMORY;
    Datum *held = td_value_retain(tensor);
    **out = (Unversioned){packed_tensor(held), held, delete_unversioned};
    return TD_OK;
}

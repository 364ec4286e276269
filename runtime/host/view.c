// The public calls on tensors. Whatever a host says of its memory is checked once, here, so that no
// later sum of sizes and strides can overflow.
#include "runtime/error.h"
#include "runtime/host/names.h"
#include "runtime/move.h"
#include "runtime/strided.h"

static bool check_type(td_dtype dtype, int rank, const int64_t *shape, Device device) {
    if (!td_check_dtype(dtype) || !td_check_device(device)) return false;
    if (rank < 0 || rank > MAX_RANK)
        return td_fail("`rank` is %d, but must be from 0 to %d", rank, MAX_RANK);
    if (rank && !shape) return td_fail("`shape` is NULL, but `rank` is %d", rank);
    int64_t bytes = dtype_bytes((DType)dtype);
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return td_fail("`shape` has the negative size %lld", (long long)shape[axis]);
        if (shape[axis] && __builtin_mul_overflow(bytes, shape[axis], &bytes))
            return td_fail("`shape` has more elements than memory can hold");
    }
    return true;
}

static bool set_strides(Datum *datum, const int64_t *strides) {
    const Tensor *t = &datum->tensor;
    const double limit = 0x1p60; // In bytes: beyond any memory, and far from overflow.
    bool is_empty = td_tensor_count(t) == 0;
    double reach = 0;
    for (int axis = 0; axis < t->rank && !is_empty; axis++) {
        if (t->sizes[axis] == 1) continue; // Its stride means nothing, and may be anything.
        double step = (double)strides[axis] * dtype_bytes(t->dtype);
        reach += (step < 0 ? -step : step) * (double)t->sizes[axis];
        datum->is_strided |= strides[axis] != datum->strides[axis];
        datum->strides[axis] = strides[axis];
    }
    return reach < limit || td_fail("`strides` reach farther than memory does");
}

static bool check_data(const Tensor *t) {
    bool is_aligned = ((uintptr_t)t->data & (uintptr_t)(dtype_bytes(t->dtype) - 1)) == 0;
    if ((t->data && is_aligned) || td_tensor_count(t) == 0) return true;
    return td_fail(t->data ? "`data` is not aligned for the elements of %s"
                           : "`data` is NULL, but the tensor is %s",
                   td_tensor_type(t).text);
}

td_status td_tensor_adopt(const void *data, td_dtype dtype, int rank, const int64_t *shape,
                          const int64_t *strides, td_device device, unsigned flags,
                          void (*release)(void *context), void *context, td_value **out) {
    TD_REQUIRE_OUT(out);
    if (flags & ~(unsigned)TD_READ_ONLY)
        return TD_REFUSE(TD_ERROR_ARGUMENT, "`flags` is %#x, which has unknown bits", flags);
    if (!check_type(dtype, rank, shape, device)) return td_failure(TD_ERROR_ARGUMENT);
    Datum *datum = td_datum_view((DType)dtype, rank, shape, (void *)data);
    if (!datum || !check_data(&datum->tensor) || (strides && !set_strides(datum, strides))) {
        td_datum_free(datum);
        return td_failure(TD_ERROR_ARGUMENT);
    }
    datum->device = td_device_settled(device);
    if (device.type == TD_DEVICE_CUDA)
        datum->tensor.data = td_gpu_address(td_gpu_pointer(data), datum->device.index);
    datum->is_read_only = flags & TD_READ_ONLY;
    datum->release = release;
    datum->context = context;
    return td_datum_give(datum, out);
}

td_status td_tensor_wrap(const void *data, td_dtype dtype, int rank, const int64_t *shape,
                         const int64_t *strides, td_device device, unsigned flags, td_value **out) {
    TD_REQUIRE(out);
    return td_tensor_adopt(data, dtype, rank, shape, strides, device, flags, NULL, NULL, out);
}

td_status td_tensor_new(td_dtype dtype, int rank, const int64_t *shape, td_device device,
                        td_value **out) {
    TD_REQUIRE_OUT(out);
    if (!check_type(dtype, rank, shape, device)) return td_failure(TD_ERROR_ARGUMENT);
    Tensor type = {.dtype = (DType)dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) type.sizes[axis] = shape[axis];
    Datum *datum = td_datum_like(&type, td_device_gpu(td_device_settled(device)));
    if (datum && !td_gpu_clear(datum->tensor.data, td_tensor_bytes(&type))) {
        td_datum_free(datum);
        datum = NULL;
    }
    return td_datum_give(datum, out);
}

static bool is_tensor(const Datum *datum) { return datum && datum->kind == DATUM_TENSOR; }

static bool check_copy(const Datum *to, const Datum *from) {
    if (!is_tensor(to) || !is_tensor(from) || !td_tensor_same_type(&to->tensor, &from->tensor))
        return td_fail("`to` and `from` must be tensors of one type, but they are %s and %s",
                       td_datum_type(to).text, td_datum_type(from).text);
    return !to->is_read_only || td_fail("`to` is read-only");
}

td_status td_tensor_copy(td_value *to, const td_value *from) {
    TD_REQUIRE(to);
    TD_REQUIRE(from);
    if (!check_copy(to, from)) return td_failure(TD_ERROR_ARGUMENT);
    Extent written = td_strided_extent(to), read = td_strided_extent(from);
    td_gpu_note_use(td_datum_block(to));
    if (!to->is_strided && (written.low >= read.high || read.low >= written.high))
        return td_datum_pack(from, to->tensor.data) ? TD_OK : td_failure(TD_ERROR_DEVICE);
    Datum *copy = td_datum_copy(from, td_device_gpu(to->device));
    bool ok = copy && td_datum_unpack(to, copy->tensor.data);
    td_datum_free(copy);
    return ok ? TD_OK : td_failure(TD_ERROR_DEVICE);
}

void *td_tensor_data(const td_value *tensor) {
    return is_tensor(tensor) ? td_untagged(tensor->tensor.data) : NULL;
}

int td_tensor_rank(const td_value *tensor) { return is_tensor(tensor) ? tensor->tensor.rank : 0; }

const int64_t *td_tensor_shape(const td_value *tensor) {
    return is_tensor(tensor) ? tensor->tensor.sizes : NULL;
}

const int64_t *td_tensor_strides(const td_value *tensor) {
    return is_tensor(tensor) ? tensor->strides : NULL;
}

unsigned td_tensor_flags(const td_value *tensor) {
    return is_tensor(tensor) && tensor->is_read_only ? TD_READ_ONLY : 0;
}

bool td_tensor_is_dense(const td_value *tensor) { return is_tensor(tensor) && !tensor->is_strided; }

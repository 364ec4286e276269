// Allocating, setting and copying memory.
#include "driver/driver.h"
#include "driver/library.h"

#include <inttypes.h>

// Tests find these by name. Once `cudasim_allocations_left` is 0, every allocation fails.
EXPORT long cudasim_allocations_left = -1, cudasim_refusals;
EXPORT u64 cudasim_used_bytes(int device) { return contexts[device].used_bytes; }

static bool is_refused(void) {
    if (cudasim_allocations_left == 0) return ++cudasim_refusals;
    cudasim_allocations_left -= cudasim_allocations_left > 0;
    return false;
}

EXPORT CUresult cuMemAlloc_v2(u64 *address, size_t bytes) {
    ENTER_CONTEXT();
    Context *context = current_context();
    REQUIRE(bytes, INVALID_VALUE, "cuMemAlloc of 0 bytes");
    bool fits = bytes <= settings.memory_bytes - context->used_bytes && !is_refused();
    Allocation *made = fits ? new_device_allocation(bytes, ON_DEVICE, context->index) : NULL;
    if (!made) return CUDA_ERROR_OUT_OF_MEMORY;
    context->used_bytes += bytes;
    *address = made->base;
    journal("allocate", context->index, "\"bytes\": %zu, \"used\": %" PRIu64, bytes,
            context->used_bytes);
    return CUDA_SUCCESS;
}

// The driver only *may* wait for work that uses the memory, so this does not.
static CUresult release(u64 address, Origin origin) {
    Allocation *found = find_allocation(address);
    REQUIRE(found && found->base == address && found->origin == origin, INVALID_VALUE,
            "freeing 0x%" PRIx64 ", which is not an allocation of this kind", address);
    Context *owner = &contexts[found->device];
    if (origin == ON_DEVICE) owner->used_bytes -= found->region.size;
    journal("free", owner->index, "\"used\": %" PRIu64, owner->used_bytes);
    free_allocation(found);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemFree_v2(u64 address) {
    ENTER_CONTEXT();
    return release(address, ON_DEVICE);
}

EXPORT CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags UNUSED) {
    ENTER_CONTEXT();
    REQUIRE(bytes, INVALID_VALUE, "cuMemHostAlloc of 0 bytes");
    Allocation *made = is_refused() ? NULL : new_host_allocation(bytes, current_context()->index);
    if (!made) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = made->region.data;
    journal("pin", made->device, "\"bytes\": %zu", bytes);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemFreeHost(void *address) {
    ENTER_CONTEXT();
    return release((uintptr_t)address, PINNED);
}

EXPORT CUresult cuPointerGetAttribute(void *value, int attribute, u64 address) {
    enum { MEMORY_TYPE = 2, HOST = 1, DEVICE = 2 };
    ENTER();
    REQUIRE(attribute == MEMORY_TYPE, INVALID_VALUE, "pointer attribute %d is not simulated",
            attribute);
    const Allocation *found = find_allocation(address);
    if (found) *(unsigned *)value = on_host(found) ? HOST : DEVICE;
    return found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// False after a report.
static bool view_of(u64 address, u64 bytes, int device, View *view) {
    Reason why;
    Allocation *found = reach(address, bytes, device, 0, why);
    if (!found) return report("%s (%" PRIu64 " bytes for a copy or a library)", why, bytes), false;
    u64 offset = address - found->base;
    *view =
        (View){found->region.data + offset, on_host(found) ? NULL : found->region.state + offset};
    return true;
}

// Either end is an address in an allocation, or else 0 and `pageable`.
typedef struct {
    u64 to, from, bytes;
    u8 *pageable;
} Copy;

// Unwritten bytes stay so between devices. Reaching the host, they are a fault.
static CUresult run_copy(Context *context UNUSED, void *data) {
    const Copy *copy = data;
    View to = {copy->pageable, NULL}, from = to;
    if ((copy->to && !view_of(copy->to, copy->bytes, ANY_DEVICE, &to)) ||
        (copy->from && !view_of(copy->from, copy->bytes, ANY_DEVICE, &from)))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    const u8 *unwritten = from.state ? memchr(from.state, UNWRITTEN, copy->bytes) : NULL;
    REQUIRE(to.state || !unwritten, LAUNCH_FAILED,
            "uninitialised global memory: byte %td of %" PRIu64 " in a copy to the host",
            unwritten - from.state, copy->bytes);
    memmove(to.data, from.data, copy->bytes);
    if (to.state && from.state)
        memmove(to.state, from.state, copy->bytes);
    else if (to.state)
        memset(to.state, WRITTEN, copy->bytes);
    return CUDA_SUCCESS;
}

static bool is_device_range(u64 address, u64 bytes, int device) {
    View view;
    if (!view_of(address, bytes, device, &view)) return false;
    if (!view.state) report("the host's memory is given where a device's is needed");
    return view.state;
}

static CUresult queue_copy(void *handle, const char *kind, Copy copy) {
    Stream *stream = find_stream(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    REQUIRE(copy.to >= copy.from + copy.bytes || copy.from >= copy.to + copy.bytes || copy.pageable,
            INVALID_VALUE, "the two ends of a copy overlap");
    // The driver is done with a pageable source when it returns, so its bytes follow the record.
    Copy *queued = zeroed(sizeof copy + (copy.from ? 0 : copy.bytes));
    *queued = copy;
    if (!copy.from) queued->pageable = memcpy(queued + 1, copy.pageable, copy.bytes);
    journal("copy", current_context()->index, "\"kind\": \"%s\", \"bytes\": %" PRIu64, kind,
            copy.bytes);
    enqueue(stream, run_copy, queued);
    return CUDA_SUCCESS;
}

static u64 if_pinned(const void *host) {
    return find_allocation((uintptr_t)host) ? (uintptr_t)host : 0;
}

EXPORT CUresult cuMemcpyHtoDAsync_v2(u64 to, const void *from, size_t bytes, void *stream) {
    ENTER_CONTEXT();
    if (!is_device_range(to, bytes, current_context()->index)) return CUDA_ERROR_INVALID_VALUE;
    return queue_copy(stream, if_pinned(from) ? "from pinned" : "from host",
                      (Copy){to, if_pinned(from), bytes, (u8 *)from});
}

EXPORT CUresult cuMemcpyDtoHAsync_v2(void *to, u64 from, size_t bytes, void *stream) {
    ENTER_CONTEXT();
    if (!is_device_range(from, bytes, current_context()->index)) return CUDA_ERROR_INVALID_VALUE;
    return queue_copy(stream, "to host", (Copy){if_pinned(to), from, bytes, to});
}

EXPORT CUresult cuMemcpyDtoDAsync_v2(u64 to, u64 from, size_t bytes, void *stream) {
    ENTER_CONTEXT();
    int device = current_context()->index;
    if (!is_device_range(to, bytes, device) || !is_device_range(from, bytes, device))
        return CUDA_ERROR_INVALID_VALUE;
    return queue_copy(stream, "within", (Copy){to, from, bytes, NULL});
}

EXPORT CUresult cuMemcpyPeerAsync(u64 to, Context *receiver, u64 from, Context *sender,
                                  size_t bytes, void *stream) {
    ENTER_CONTEXT();
    REQUIRE(is_context(receiver) && is_context(sender), INVALID_CONTEXT,
            "a peer copy needs two contexts");
    if (!is_device_range(to, bytes, receiver->index) ||
        !is_device_range(from, bytes, sender->index))
        return CUDA_ERROR_INVALID_VALUE;
    bool is_direct = sender->peers >> receiver->index & 1;
    return queue_copy(stream, is_direct ? "peer" : "staged peer", (Copy){to, from, bytes, NULL});
}

typedef struct {
    u64 address, bytes;
    u8 value;
} Fill;

static CUresult run_fill(Context *context, void *data) {
    const Fill *fill = data;
    View view;
    if (!view_of(fill->address, fill->bytes, context->index, &view))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    memset(view.data, fill->value, fill->bytes);
    memset(view.state, WRITTEN, fill->bytes);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemsetD8Async(u64 address, u8 value, size_t bytes, void *handle) {
    ENTER_CONTEXT();
    Stream *stream = find_stream(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    if (!is_device_range(address, bytes, current_context()->index)) return CUDA_ERROR_INVALID_VALUE;
    enqueue(stream, run_fill, duplicate(&(Fill){address, bytes, value}, sizeof(Fill)));
    return CUDA_SUCCESS;
}

bool cudasimView(u64 address, u64 bytes, int device, View *view) {
    return is_device_range(address, bytes, device) && view_of(address, bytes, device, view);
}

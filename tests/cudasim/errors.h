// The driver's result codes.
#pragma once

#define CUDA_ERRORS(X)                                                                             \
    X(INVALID_VALUE, 1, "invalid argument")                                                        \
    X(OUT_OF_MEMORY, 2, "out of memory")                                                           \
    X(NOT_INITIALIZED, 3, "initialization error")                                                  \
    X(NO_DEVICE, 100, "no CUDA-capable device is detected")                                        \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                                               \
    X(INVALID_IMAGE, 200, "device kernel image is invalid")                                        \
    X(INVALID_CONTEXT, 201, "invalid device context")                                              \
    X(NO_BINARY_FOR_GPU, 209, "no kernel image is available for execution on the device")          \
    X(PEER_ACCESS_UNSUPPORTED, 217, "peer access is not supported between these two devices")      \
    X(INVALID_PTX, 218, "a PTX JIT compilation failed")                                            \
    X(UNSUPPORTED_PTX_VERSION, 222, "the provided PTX was compiled with an unsupported toolchain") \
    X(INVALID_HANDLE, 400, "invalid resource handle")                                              \
    X(NOT_FOUND, 500, "named symbol not found")                                                    \
    X(NOT_READY, 600, "device not ready")                                                          \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")                            \
    X(LAUNCH_OUT_OF_RESOURCES, 701, "too many resources requested for launch")                     \
    X(PEER_ACCESS_ALREADY_ENABLED, 704, "peer access is already enabled")                          \
    X(ASSERT, 710, "device-side assert triggered")                                                 \
    X(ILLEGAL_INSTRUCTION, 715, "an illegal instruction was encountered")                          \
    X(MISALIGNED_ADDRESS, 716, "misaligned address")                                               \
    X(INVALID_ADDRESS_SPACE, 717, "operation not supported on global/shared address space")        \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                                            \
    X(NOT_SUPPORTED, 801, "operation not supported")                                               \
    X(UNKNOWN, 999, "unknown error")

#define ERROR_CODE(name, code, text) CUDA_ERROR_##name = code,
typedef enum { CUDA_SUCCESS = 0, CUDA_ERRORS(ERROR_CODE) } CUresult;

"""The simulated driver through ctypes, for scripts that tests run in a process of their own."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np

cuda = ctypes.CDLL("libcuda.so.1")


def ok(status):
    assert status == 0, status


def enter(device=0):
    context = c_void_p()
    ok(cuda.cuInit(0))
    ok(cuda.cuDevicePrimaryCtxRetain(byref(context), device))
    ok(cuda.cuCtxPushCurrent_v2(context))
    return context


def new_stream(is_blocking=False):
    stream = c_void_p()
    ok(cuda.cuStreamCreate(byref(stream), 0 if is_blocking else 1))
    return stream


def allocate(size):
    address = c_uint64()
    ok(cuda.cuMemAlloc_v2(byref(address), c_size_t(size)))
    return address


def write(address, array, stream=None):
    data, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
    return cuda.cuMemcpyHtoDAsync_v2(address, data, size, stream)


def upload(array, stream=None):
    address = allocate(array.nbytes)
    ok(write(address, array, stream))
    return address


def download(address, like, stream=None):
    array = np.empty_like(like)
    data, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
    ok(cuda.cuMemcpyDtoHAsync_v2(data, address, size, stream))
    ok(cuda.cuStreamSynchronize(stream))
    return array


def kernel(code, name):
    module, function = c_void_p(), c_void_p()
    ok(cuda.cuModuleLoadData(byref(module), code))
    ok(cuda.cuModuleGetFunction(byref(function), module, name.encode()))
    return function


def launch(function, *values, grid=(1, 1, 1), threads=64, shared=0, stream=None):
    parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
    return cuda.cuLaunchKernel(function, *grid, threads, 1, 1, shared, stream, parameters, None)

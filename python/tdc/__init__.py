"""Compile td programs, and call them on NumPy, PyTorch and JAX arrays without copying.

>>> module = tdc.compile("fn double(x: f32[N]) -> f32[N] { 2 * x }")
>>> module.double(numpy.ones(3, numpy.float32)).numpy()
array([2., 2., 2.], dtype=float32)
"""

from . import _core, _hooks, dist
from ._core import empty_cache, gpu_count, set_threads, threads
from ._errors import ArgumentError, CompileError, Diagnostic, Error
from ._gpu import set_stream, stream, synchronize
from ._module import Function, Module, Parameter, compile, load
from ._names import Device, DType, device, dtype
from ._random import (
    Generator,
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from ._tensor import Tensor
from ._trees import map_file, to

_core.bind(_hooks)

__version__ = _core.version
__all__ = [
    "ArgumentError",
    "CompileError",
    "DType",
    "Device",
    "Diagnostic",
    "Error",
    "Function",
    "Generator",
    "Module",
    "Parameter",
    "Tensor",
    "compile",
    "device",
    "dist",
    "dtype",
    "empty_cache",
    "get_rng_state",
    "get_rng_state_all",
    "gpu_count",
    "initial_seed",
    "load",
    "manual_seed",
    "manual_seed_all",
    "map_file",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "set_threads",
    "stream",
    "synchronize",
    "threads",
    "to",
]

# Tracebacks and pickles name the classes as users do.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

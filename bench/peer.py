"""Times one peer: `peer.py NAME SECONDS SHRINK`.

It imports the library once and prints its version. Then, for each line `WORKLOAD FOLDER` of its
input, it forks a child that times that workload and prints a cell as JSON. So each cell has a fresh
process, with a heap and a thread pool of its own, and pays for no import.
"""

import ctypes
import functools
import importlib
import inspect
import itertools
import json
import os
import statistics
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from data import Data, as_list
from workloads import Array, workloads

Call = Callable[[], object]
LEAST_SAMPLES = 3
SHORTEST_SAMPLE = 1e-4  # Seconds. Quicker calls are timed in batches.
# With these the C library keeps freed memory, so a peer's temporaries cost it no page faults.
MALLOC_TUNABLES = (
    "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184:glibc.malloc.arena_max=1"
)
# These would hold a peer to an older processor's code, or to another number of threads.
UNFAIR_SETTINGS = (
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "ATEN_CPU_CAPABILITY",
)


def fair_environment() -> dict[str, str]:
    kept = {key: value for key, value in os.environ.items() if key not in UNFAIR_SETTINGS}
    return kept | {"GLIBC_TUNABLES": MALLOC_TUNABLES}


class NoSpellingError(Exception):
    """The peer cannot express the workload, or nobody would use it for that."""


def plain_call(library: str, name: str, inputs: list[Array]) -> Call:
    return functools.partial(spelling(library, name), *inputs)


def torch_tensor(x: Array, device: str) -> Any:
    import torch

    if x.dtype.name == "bfloat16":
        return torch.tensor(x.view(np.int16), device=device).view(torch.bfloat16)
    return torch.tensor(x, device=device)


def torch_call(name: str, inputs: list[Array], compiled: bool = False, device: str = "cpu") -> Call:
    import torch

    torch.set_grad_enabled(False)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    function = spelling("torch", *[f"{name}_for_compile"] * compiled, name)
    if compiled:
        compile_whole = functools.partial(torch.compile, fullgraph=True, dynamic=False)
        if step := inspect.signature(function).parameters.get("step"):
            function = functools.partial(function, step=compile_whole(step.default))
        else:
            function = compile_whole(function)
    return functools.partial(function, *(torch_tensor(x, device) for x in inputs))


def jax_call(name: str, inputs: list[Array]) -> Call:
    import jax

    jax.config.update("jax_enable_x64", any(x.itemsize == 8 for x in inputs))
    function, arrays = jax.jit(spelling("jax", name)), [jax.numpy.array(x) for x in inputs]
    return lambda: jax.block_until_ready(function(*arrays))


# Each peer's library, and how to make a call of a workload.
PEERS: dict[str, tuple[str, Callable[[str, list[Array]], Call]]] = {
    "numpy": ("numpy", functools.partial(plain_call, "numpy")),
    "torch": ("torch", torch_call),
    "torch.compile": ("torch", functools.partial(torch_call, compiled=True)),
    "jax.jit": ("jax", jax_call),
    "numba": ("numba", functools.partial(plain_call, "numba")),
}


def spelling(library: str, *names: str) -> Any:
    """The first of these that its module defines."""
    defined = vars(importlib.import_module(f"spellings.with_{library}"))
    if function := next((defined[name] for name in names if name in defined), None):
        return function
    raise NoSpellingError


def prepare_inductor() -> None:
    """Does once what every first compilation would do, and rules out silent scalar code."""
    from torch._inductor import codecache, compile_fx, cpu_vec_isa  # noqa: F401

    if not cpu_vec_isa.pick_vec_isa():
        sys.exit("Inductor found no SIMD instructions, so its times would be unfair")
    codecache.torch_key()


def sample_times(call: Call, seconds: float, batch: int, least: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
    return times


def blas_bytes(call: Call) -> int:
    """The buffers in which MKL packs a call's operands, outside PyTorch's allocator."""
    import torch

    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
    if not hasattr(library, "mkl_serv_mem_stat"):
        return 0
    library.mkl_serv_mem_stat.restype = ctypes.c_int64
    library.mkl_serv_free_buffers()
    call()
    return int(library.mkl_serv_mem_stat(ctypes.byref(ctypes.c_int())))


def torch_peak_bytes(call: Call) -> int:
    """The most that PyTorch holds during a call, beyond what its allocator held before."""
    import torch

    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (e.nbytes() for e in sorted(events, key=lambda e: e.start_ns()))
    return max(itertools.accumulate(changes), default=0) + blas_bytes(call)


def measure(peer: str, data: Data, seconds: float) -> dict[str, object]:
    inputs = data.inputs()
    try:
        call = PEERS[peer][1](data.workload.name, inputs)
    except NoSpellingError:
        return {}
    start = time.perf_counter()
    results = as_list(call())
    first_ms = 1000 * (time.perf_counter() - start)
    if fault := data.fault_in(results):
        return {"fault": fault}
    must_match = peer == "torch" and data.drawn_path.exists()
    if must_match and not np.array_equal(results[0], np.load(data.drawn_path)):
        return {"fault": "its numbers are not those that tdc drew"}
    quickest = min(sample_times(call, seconds / 4, 1, 1))
    times = sample_times(call, seconds, int(SHORTEST_SAMPLE / quickest) + 1, LEAST_SAMPLES)
    cell = {"ms": 1000 * statistics.median(times), "first_ms": first_ms}
    return cell | {"peak_bytes": torch_peak_bytes(call)} if peer == "torch" else dict(cell)


def main() -> None:
    peer, seconds, shrink = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
    # Whatever a library prints must not mix with the replies.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    # Nothing is computed before a fork, so no thread pool is in use.
    warnings.filterwarnings("ignore", message=r".*fork\(\)")
    library = PEERS[peer][0]
    importlib.import_module(f"spellings.with_{library}")
    if peer == "torch.compile":
        prepare_inductor()
    print(importlib.import_module(library).__version__, file=replies)

    by_name = {workload.name: workload for workload in workloads(shrink)}
    for line in sys.stdin:
        name, folder = line.rstrip("\n").split(" ", 1)
        if not (child := os.fork()):
            try:
                print(
                    json.dumps(measure(peer, Data(by_name[name], Path(folder)), seconds)),
                    file=replies,
                )
                os._exit(0)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(1)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print(json.dumps({"fault": f"its process ended with status {status}"}), file=replies)


if __name__ == "__main__":
    main()

"""Times a compiled library's dense form beside the JIT, with and without --size.

All three run in this process on the same inputs and take turns, so they meet the same machine.
"""

import argparse
import ctypes
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from data import Data, aligned
from workloads import FOLDER, Array, Workload, named, workloads

Runner = Callable[[], int]
DTYPES = {"uint8": 1, "int32": 4, "int64": 5, "float32": 10, "float64": 11}  # As td_dtype.
C_TYPES = {"bool": "?", "float": "f4", "double": "f8"} | {
    f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
CPU = ctypes.c_int64(0)  # A zeroed td_device, which travels in one register.


class Jit:
    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path))
        self.library.td_last_error.restype = ctypes.c_char_p

    def make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        """Calls a function whose last parameter receives a handle."""
        handle = ctypes.c_void_p()
        if getattr(self.library, name)(*arguments, ctypes.byref(handle)):
            sys.exit(self.library.td_last_error().decode())
        return handle

    def wrap(self, arrays: list[Array]) -> ctypes.Array[ctypes.c_void_p]:
        handles = [
            self.make(
                "td_tensor_wrap",
                x.ctypes,
                DTYPES[x.dtype.name],
                x.ndim,
                x.ctypes.shape,
                None,
                CPU,
                0,
            )
            for x in arrays
        ]
        return (ctypes.c_void_p * len(handles))(*handles)

    def runner(self, workload: Workload, inputs: list[Array]) -> Runner:
        module = self.make("td_compile_file", bytes(workload.source), None)
        function = self.make("td_module_find", module, workload.name.encode())
        arguments = self.wrap(inputs)
        return lambda: self.library.td_value_release(
            self.make("td_call", function, arguments, len(inputs))
        )


def build(tdc: Path, workload: Workload, path: Path, *options: str) -> ctypes.CDLL:
    command = [tdc, "compile", workload.source, "--entry", workload.name, "-o", path, *options]
    subprocess.run(list(map(str, command)), check=True)
    return ctypes.CDLL(str(path))


def runners_for(data: Data, jit: Jit, options: argparse.Namespace) -> list[Runner]:
    workload, sizes = data.workload, data.workload.named_sizes()
    cpu = [f"--cpu={options.cpu}"] if options.cpu else []
    fixed = [f"--size={name}={size}" for name, size in sizes.items()]
    libraries = {
        name: build(options.tdc, workload, data.folder / f"lib{name}.so", *cpu, *words)
        for name, words in (("fixed", fixed), ("open", []))
    }
    if not hasattr(libraries["open"], f"open_{workload.name}"):
        sys.exit(f"error: {workload.name} has no dense form")
    result_types = re.findall(r"(\w+) \*out(?:_\d+)?\b", (data.folder / "open.h").read_text())
    expected = data.expected()
    inputs = [aligned(x) for x in data.inputs()]
    outputs = [
        aligned(np.zeros(x.shape, C_TYPES[c_type]))
        for x, c_type in zip(expected, result_types[-len(expected) :], strict=True)
    ]
    arguments = [x.ctypes for x in inputs]
    rest = [*map(ctypes.c_int64, sizes.values()), *(x.ctypes for x in outputs)]

    def dense(name: str) -> Runner:
        function = getattr(libraries[name], f"{name}_{workload.name}")
        return lambda: function(*arguments, *rest)

    runners = [dense("fixed"), dense("open")]
    for run in runners:
        for x in outputs:
            x.fill(0)
        if fault := "the call failed" if run() else data.fault_in(outputs):
            sys.exit(f"error: {workload.name}: {fault}")
    return [jit.runner(workload, inputs), *runners]


def measure(runners: list[Runner], seconds: float) -> list[float]:
    """The first runner's milliseconds, then each other's ratio to it within a turn."""
    # On one processor, the thread's own time leaves out whatever else the machine is doing.
    clock = time.thread_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter
    samples: list[list[float]] = [[] for _ in runners]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(samples[0]) < 15:
        for run, times in zip(runners, samples, strict=True):
            time.sleep(0.002)  # Each has its own threads, which spin for a while after a call.
            run()
            for _ in range(3):
                start = clock()
                run()
                times.append(clock() - start)
    base, *others = np.array(samples)
    return [1000 * float(np.median(base)), *(float(np.median(x / base)) for x in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="WORKLOAD",
        default=["workloads", "kinds"],
        help="a name, pattern or file's stem",
    )
    add("--threads", type=int, default=2, help="processors that everything is pinned to (2)")
    add("--seconds", type=float, default=1, help="time spent sampling each row (1)")
    add("--cpu", help="passed to `tdc compile`")
    add("--tdc", type=Path, default=os.environ.get("TDC", FOLDER.parent / "build" / "tdc"))
    options = parser.parse_args()
    try:
        chosen = named(options.names, workloads())
    except ValueError as error:
        parser.error(str(error))
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    jit = Jit(options.tdc.resolve().parent / "lib" / "libtd.so")

    print("| workload        |  JIT, ms | --size / JIT | open / JIT |")
    print("| --------------- | -------: | -----------: | ---------: |")
    ratios = []
    for workload in chosen:
        # This file builds the arguments of neither structs nor small calls.
        if not workload.comparable or not workload.is_flat:
            continue
        with tempfile.TemporaryDirectory(prefix="tdc-bench-") as folder:
            data = Data(workload, Path(folder))
            data.prepare()
            base, fixed, opened = measure(runners_for(data, jit, options), options.seconds)
        ratios.append((fixed, opened))
        row = f"{workload.name:<15} | {base:8.3g} | {fixed:12.2f} | {opened:10.2f}"
        print(f"| {row} |", flush=True)
    if not ratios:
        parser.error("no workload matches")
    fixed, opened = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"\nGeometric means: {fixed:.2f} with --size, {opened:.2f} without")


if __name__ == "__main__":
    main()

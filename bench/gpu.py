"""Times tdc beside eager PyTorch and torch.compile on a GPU. See README.md for the method."""

import argparse
import functools
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import tdc
from data import Data
from peer import Call, torch_call
from table import Table, figure
from workloads import MEMORY_BOUND, Array, Workload, named, workloads

PEERS = ("torch", "torch.compile")
# Of a memory-bound workload's inputs, so that the L2 cache cannot hold them.
LEAST_BYTES = 64 << 20
BATCH_SECONDS = 0.02
BATCHES = 7


def stretched(workload: Workload, shrink: int) -> Workload:
    """A memory-bound workload with its long axes doubled until it must come from memory."""
    stretch = 1
    while workload.name in MEMORY_BOUND and input_bytes(workload) * shrink**2 < LEAST_BYTES:
        stretch *= 2
        (workload,) = named([workload.name], workloads(shrink / stretch))
    return workload


def input_bytes(workload: Workload) -> int:
    return sum(math.prod(x.shape) * np.dtype(x.dtype).itemsize for x in workload.inputs.values())


@functools.cache
def module(source: Path, device: str) -> tdc.Module:
    return tdc.load(source, device=device)


def make_call(runner: str, data: Data, device: str) -> Call:
    name, inputs = data.workload.name, data.inputs()
    if runner == "tdc":
        return functools.partial(
            module(data.workload.source, device)[name],
            *tdc.to(list(data.arguments().values()), device),
        )
    return torch_call(name, inputs, runner == "torch.compile", device)


def waiter(runner: str, device: str) -> Callable[[], None]:
    if runner == "tdc" or device == "cpu":
        return functools.partial(tdc.synchronize, device)
    import torch

    return functools.partial(torch.cuda.synchronize, device)


def on_host(result: Any) -> list[Array]:
    if not isinstance(result, tuple):
        return [result.cpu().numpy()]
    parts = [getattr(result, name) for name in sorted(getattr(result, "_fields", []))] or result
    return [x for part in parts for x in on_host(part)]


def seconds_a_call(call: Call, wait: Callable[[], None]) -> float:
    """Calls are queued back to back, so this is the slower of the host's and the GPU's time."""

    def batch(count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return (time.perf_counter() - start) / count

    count = int(BATCH_SECONDS / min(batch(1), batch(2))) + 1
    return statistics.median(batch(count) for _ in range(BATCHES))


def measure(data: Data, options: argparse.Namespace, faults: list[str]) -> dict[str, float]:
    """Each runner's seconds, if its result is right."""
    times, results = {}, {}
    for runner in ["tdc", *options.peers]:
        try:
            call = make_call(runner, data, options.device)
            results[runner] = on_host(call())
            fault = data.fault_in(results[runner])
            if not fault:
                times[runner] = seconds_a_call(call, waiter(runner, options.device))
        except Exception as error:  # One cell's failure must not cost the rest of a rare run.
            fault = f"{type(error).__name__}: {error}"
        if fault:
            faults.append(f"{data.workload.name} with {runner}: {fault}")
    both_drew = data.workload.matches_torch and {"tdc", "torch"} <= set(times)
    if both_drew and not np.array_equal(results["tdc"], results["torch"]):
        faults.append(f"{data.workload.name}: tdc's numbers are not those that PyTorch drew")
    return times


def prepare_torch(device: str, shrink: int) -> float:
    """Holds PyTorch to f32, as tdc is, and gives the bytes a second that its copy moves."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    source = torch.ones((1 << 27) // shrink, device=device)
    copy = functools.partial(torch.empty_like(source).copy_, source)
    bandwidth = 2 * source.nbytes / seconds_a_call(copy, waiter("torch", device))
    name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"PyTorch {torch.__version__} on {name}; a copy moves {bandwidth / 1e9:.0f} GB/s")
    return bandwidth


def least_traffic(data: Data) -> int:
    """A memory-bound workload's results have the type of its first input."""
    itemsize = np.dtype(next(iter(data.workload.inputs.values())).dtype).itemsize
    results = itemsize * sum(x.size for x in data.expected())
    return MEMORY_BOUND[data.workload.name] * (input_bytes(data.workload) + results)


def row_of(data: Data, times: dict[str, float], peers: list[str], bandwidth: float) -> list[str]:
    own = times.get("tdc")
    has_share = own and bandwidth and data.workload.name in MEMORY_BOUND
    return [
        data.workload.name,
        *(figure(1e6 * times[name]) if name in times else "FAILED" for name in ["tdc", *peers]),
        *(figure(times[name] / own if own and name in times else None) for name in peers),
        f"{least_traffic(data) / own / bandwidth:.0%}" if own and has_share else "-",
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help="a name, a pattern, `workloads` or `kinds`")
    add("--peers", choices=[*PEERS, "both", "none"], default="both")
    add("--device", default="cuda:0", help="where everything runs (cuda:0)")
    add("--shrink", type=int, default=1, metavar="N", help="divide the long axes by N")
    add("--budget", type=float, default=math.inf, metavar="S", help="start nothing after S seconds")
    options = parser.parse_args()
    options.peers = {"both": list(PEERS), "none": []}.get(options.peers, [options.peers])
    try:
        chosen = named(options.names or ["*"], workloads(options.shrink))
    except ValueError as error:
        parser.error(str(error))
    options.workloads = [stretched(workload, options.shrink) for workload in chosen]
    return options


def main() -> int:
    options = parse_options()
    end = time.monotonic() + options.budget
    faults: list[str] = []
    with tempfile.TemporaryDirectory(prefix="tdc-bench-") as scratch:
        everything = [Data(w, Path(scratch, w.name)) for w in options.workloads]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(Data.prepare, everything))
        bandwidth = prepare_torch(options.device, options.shrink) if options.peers else 0
        print("Median microseconds a call\n")
        ratios = [f"{name} / tdc" for name in options.peers]
        table = Table(["workload", "tdc", *options.peers, *ratios, "of a copy"])
        for data in everything:
            if time.monotonic() > end:
                faults.append(f"{data.workload.name}: skipped, for lack of time")
            else:
                table.add(row_of(data, measure(data, options, faults), options.peers, bandwidth))
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

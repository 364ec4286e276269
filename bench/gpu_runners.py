"""What a worker process of gpu.py does: it compiles and checks workloads, and later times them."""

import collections
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import tdc
from data import Data
from peer import Call, NoSpellingError, spelling, torch_call
from workloads import Array

BATCH_SECONDS = 0.01
BATCHES = 7


@dataclass
class Runner:
    call: Call
    wait: Callable[[Any], object]  # For the call that gave this result, and those before it.
    enter: Callable[[], object] = lambda: None  # Settings that its calls need.


@dataclass
class Cell:
    first_seconds: float = 0
    seconds: float | None = None
    fault: str = ""
    # By name: how often one call launches it, and the seconds that all those launches take.
    kernels: dict[str, tuple[int, float]] = field(default_factory=dict)


ready: dict[tuple[str, str], Runner] = {}


@functools.cache
def module(source: Path, device: str) -> tdc.Module:
    return tdc.load(source, device=device)


def tdc_runner(data: Data, device: str) -> Runner:
    function = module(data.workload.source, device)[data.workload.name]
    arguments = tdc.to(list(data.arguments().values()), device)
    return Runner(functools.partial(function, *arguments), lambda _: tdc.synchronize(device))


def torch_wait(device: str) -> Callable[[Any], object]:
    import torch

    return lambda _: None if device == "cpu" else torch.cuda.synchronize(device)


def torch_runner(data: Data, device: str, compiled: bool) -> Runner:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return Runner(
        torch_call(data.workload.name, data.inputs(), compiled, device), torch_wait(device)
    )


def jax_runner(data: Data, device: str) -> Runner:
    import jax

    inputs = data.inputs()
    is_wide = any(x.itemsize == 8 for x in inputs)
    enter = functools.partial(jax.config.update, "jax_enable_x64", is_wide)
    enter()
    jax.config.update("jax_default_matmul_precision", "highest")
    kind, _, index = device.partition(":")
    arrays = jax.device_put(inputs, jax.devices(kind)[int(index or 0)])
    function = jax.jit(spelling("jax", data.workload.name))
    return Runner(functools.partial(function, *arrays), jax.block_until_ready, enter)


RUNNERS: dict[str, Callable[[Data, str], Runner]] = {
    "tdc": tdc_runner,
    "torch": functools.partial(torch_runner, compiled=False),
    "torch.compile": functools.partial(torch_runner, compiled=True),
    "jax.jit": jax_runner,
}


def on_host(result: Any) -> list[Array]:
    if not isinstance(result, tuple):
        return [result.cpu().numpy() if hasattr(result, "cpu") else np.asarray(result)]
    parts = [getattr(result, name) for name in sorted(getattr(result, "_fields", []))] or result
    return [x for part in parts for x in on_host(part)]


def first_result(runner: Runner, cell: Cell) -> list[Array]:
    start = time.perf_counter()
    runner.wait(result := runner.call())
    cell.first_seconds = time.perf_counter() - start
    return on_host(result)


def prepare(data: Data, names: list[str], device: str) -> dict[str, Cell]:
    """A cell for each runner that can express the workload. Those that are right become ready."""
    data.prepare()
    cells, results = {}, {}
    for name in names:
        cell = Cell()
        try:
            runner = RUNNERS[name](data, device)
            results[name] = first_result(runner, cell)
            cell.fault = data.fault_in(results[name])
        except NoSpellingError:
            continue
        except Exception as error:  # One cell's failure must not cost the rest of a rare run.
            cell.fault = f"{type(error).__name__}: {error}"[:400]
        cells[name] = cell
        if not cell.fault:
            ready[data.workload.name, name] = runner
    both_drew = data.workload.matches_torch and {"tdc", "torch"} <= set(results)
    if both_drew and not np.array_equal(results["tdc"], results["torch"]):
        cells["tdc"].fault = "its numbers are not those that PyTorch drew"
    return cells


def seconds_a_call(runner: Runner) -> float:
    """Calls are queued back to back, so this is the slower of the host's and the GPU's time."""

    def batch(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = runner.call()
        runner.wait(result)
        return (time.perf_counter() - start) / count

    quickest = min(batch(1), batch(2))
    if quickest > BATCHES * BATCH_SECONDS:
        return quickest
    return statistics.median(batch(int(BATCH_SECONDS / quickest) + 1) for _ in range(BATCHES))


def kernels_of(runner: Runner) -> dict[str, tuple[int, float]]:
    """PyTorch's profiler sees every kernel of the process, whoever launched it."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        runner.wait(runner.call())
    times = collections.defaultdict(list)
    for event in profile.profiler.kineto_results.events():
        if event.device_type() == torch.autograd.DeviceType.CUDA:
            times[event.name()].append(event.duration_ns() / 1e9)
    return {name: (len(each), sum(each)) for name, each in times.items()}


def ready_cells(workload: str, cells: dict[str, Cell]) -> Iterator[tuple[Cell, Runner]]:
    """Each runner's settings hold until the next is taken."""
    for name, cell in cells.items():
        if runner := ready.get((workload, name)):
            runner.enter()
            yield cell, runner


def time_cells(workload: str, cells: dict[str, Cell]) -> dict[str, Cell]:
    for cell, runner in ready_cells(workload, cells):
        cell.seconds = seconds_a_call(runner)
    return cells


def list_kernels(workload: str, cells: dict[str, Cell]) -> dict[str, Cell]:
    for cell, runner in ready_cells(workload, cells):
        cell.kernels = kernels_of(runner)
    return cells


def copy_bandwidth(device: str, shrink: int) -> tuple[str, float]:
    """What the device is, and the bytes a second that PyTorch's copy moves there."""
    import torch

    source = torch.ones((1 << 27) // shrink, device=device)
    copy = Runner(functools.partial(torch.empty_like(source).copy_, source), torch_wait(device))
    name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    return f"PyTorch {torch.__version__} on {name}", 2 * source.nbytes / seconds_a_call(copy)

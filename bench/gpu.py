"""Times tdc beside PyTorch, torch.compile and jax.jit on a GPU. See README.md for the method."""

import argparse
import importlib.util
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import gpu_runners
from data import Data
from gpu_runners import Cell
from table import Table, figure
from workloads import MEMORY_BOUND, Workload, named, workloads

PEERS = ("torch", "torch.compile", "jax.jit")
# Of a memory-bound workload's inputs, so that the L2 cache cannot hold them.
LEAST_BYTES = 64 << 20
MOST_WORKERS = 14
PREPARING_SHARE = 0.7  # Of the budget.
# The workers share the cores and the GPU's memory.
WORKER_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


@dataclass
class Row:
    data: Data
    worker: ProcessPoolExecutor | None = None
    cells: dict[str, Cell] = field(default_factory=dict)
    fault: str = "skipped, for lack of time"

    def ask(self, job: Callable[..., dict[str, Cell]], *arguments: object) -> None:
        assert self.worker
        try:
            self.cells, self.fault = self.worker.submit(job, *arguments).result(), ""
        except Exception as error:
            self.fault = f"{type(error).__name__}: {error}"

    def seconds(self, runner: str) -> float | None:
        return self.cells[runner].seconds if runner in self.cells else None

    def lead_over(self, peers: list[str]) -> float | None:
        own, theirs = self.seconds("tdc"), [x for x in map(self.seconds, peers) if x]
        return min(theirs) / own if own and theirs else None


def stretched(workload: Workload, shrink: int) -> Workload:
    """A memory-bound workload with its long axes doubled until it must come from memory."""
    stretch = 1
    while workload.name in MEMORY_BOUND and input_bytes(workload) * shrink**2 < LEAST_BYTES:
        stretch *= 2
        (workload,) = named([workload.name], workloads(shrink / stretch))
    return workload


def input_bytes(workload: Workload) -> int:
    return sum(math.prod(x.shape) * np.dtype(x.dtype).itemsize for x in workload.inputs.values())


def least_traffic(data: Data) -> int:
    """A memory-bound workload's results have the type of its first input."""
    itemsize = np.dtype(next(iter(data.workload.inputs.values())).dtype).itemsize
    results = itemsize * sum(x.size for x in data.expected())
    return MEMORY_BOUND[data.workload.name] * (input_bytes(data.workload) + results)


def new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def prepare_some(rows: Iterator[Row], options: argparse.Namespace, end: float) -> None:
    worker = new_worker()
    for row in rows:
        if time.monotonic() > end:
            return
        row.worker = worker
        row.ask(gpu_runners.prepare, row.data, ["tdc", *options.peers], options.device)
        if row.fault:  # The process may have died.
            worker = new_worker()


def prepare_all(rows: list[Row], options: argparse.Namespace, end: float) -> None:
    """Compiling takes far longer than timing, so many workers do it at once, before any timing."""
    os.environ.update(WORKER_SETTINGS)
    count, waiting = min(len(os.sched_getaffinity(0)), MOST_WORKERS, len(rows)), iter(rows)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda _: prepare_some(waiting, options, end), range(count)))


def measure_copy(rows: list[Row], options: argparse.Namespace) -> float:
    worker = next((row.worker for row in rows if row.worker and not row.fault), None)
    if not worker or not options.peers:
        return 0
    job = worker.submit(gpu_runners.copy_bandwidth, options.device, options.shrink)
    name, bandwidth = job.result()
    print(f"{name}; a copy moves {bandwidth / 1e9:.0f} GB/s")
    return bandwidth


def cells_of(row: Row, peers: list[str], bandwidth: float) -> list[str]:
    def microseconds(runner: str) -> str:
        seconds = row.seconds(runner)
        return figure(1e6 * seconds) if seconds else "FAILED" if runner in row.cells else "-"

    own, name = row.seconds("tdc"), row.data.workload.name
    has_share = bandwidth and name in MEMORY_BOUND
    return [
        name,
        *map(microseconds, ["tdc", *peers]),
        figure(row.lead_over(peers)),
        f"{least_traffic(row.data) / own / bandwidth:.0%}" if own and has_share else "-",
        figure(1e3 * row.cells["tdc"].first_seconds if own else None),
    ]


def print_means(rows: list[Row], peers: list[str]) -> None:
    print("\nGeometric means of a peer's time over tdc's\n")
    table = Table(["file", *peers, "best peer"])
    for source in dict.fromkeys(row.data.workload.source for row in rows):
        some = [r for r in rows if r.data.workload.source == source and r.data.workload.comparable]
        groups = [*([peer] for peer in peers), peers]
        leads = [[x for row in some if (x := row.lead_over(group))] for group in groups]
        means = [statistics.geometric_mean(x) if x else None for x in leads]
        table.add([source.stem, *map(figure, means)])


def write_kernels(rows: list[Row], path: Path, end: float) -> None:
    """This comes last, since launches stay slower once the profiler has been on."""
    with path.open("w") as file:
        for row in rows:
            if not row.fault and time.monotonic() < end:
                row.ask(gpu_runners.list_kernels, row.data.workload.name, row.cells)
            for runner, cell in row.cells.items():
                for name, (count, seconds) in cell.kernels.items():
                    where = f"{row.data.workload.name}\t{runner}"
                    print(f"{where}\t{count}\t{1e6 * seconds:.1f}\t{name[:80]}", file=file)


def faults_in(row: Row) -> list[str]:
    name = row.data.workload.name
    of_cells = [f"{name} with {runner}: {c.fault}" for runner, c in row.cells.items() if c.fault]
    return [f"{name}: {row.fault}"] * bool(row.fault) + of_cells


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help="a name, a pattern, or a file such as `kinds`")
    add("--peers", choices=[*PEERS, "all", "none"], default="all", help="all that are installed")
    add("--device", default="cuda:0", help="where everything runs (cuda:0)")
    add("--shrink", type=int, default=1, metavar="N", help="divide the long axes by N")
    add("--budget", type=float, default=math.inf, metavar="S", help="start nothing after S seconds")
    add("--kernels", type=Path, metavar="FILE", help="list each kernel's launches and microseconds")
    options = parser.parse_args()
    installed = [peer for peer in PEERS if importlib.util.find_spec(peer.partition(".")[0])]
    options.peers = {"all": installed, "none": []}.get(options.peers, [options.peers])
    try:
        chosen = named(options.names or ["*"], workloads(options.shrink))
    except ValueError as error:
        parser.error(str(error))
    options.workloads = [stretched(workload, options.shrink) for workload in chosen]
    return options


def time_all(rows: list[Row], options: argparse.Namespace, end: float) -> None:
    bandwidth = measure_copy(rows, options)
    print("Median microseconds a call\n")
    table = Table(["workload", "tdc", *options.peers, "best / tdc", "of a copy", "first ms"])
    for row in rows:
        if time.monotonic() > end:
            row.fault = Row.fault
        if not row.fault:
            row.ask(gpu_runners.time_cells, row.data.workload.name, row.cells)
            table.add(cells_of(row, options.peers, bandwidth))


def main() -> int:
    options = parse_options()
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="tdc-bench-") as scratch:
        rows = [Row(Data(w, Path(scratch, w.name))) for w in options.workloads]
        prepare_all(rows, options, start + PREPARING_SHARE * options.budget)
        print(f"Compiled and checked in {time.monotonic() - start:.0f} s")
        time_all(rows, options, start + options.budget)
    if options.peers:
        print_means(rows, options.peers)
    faults = [fault for row in rows for fault in faults_in(row)]
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    if options.kernels:
        write_kernels(rows, options.kernels, start + options.budget)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

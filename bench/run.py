"""Times tdc beside NumPy, PyTorch, JAX and Numba. See README.md for the method."""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from data import Data
from peer import PEERS, fair_environment
from table import Table, figure
from workloads import FOLDER, Workload, named, workloads

COSTS = ["tdc MB", "torch MB", "tdc first", "jax first"]
CONTENDING = 2  # A peer that takes more times as long as the best sits out the later rounds.
ONE_LINER = "fn main() { print(sum(arange(1000) * 0.5)) }\n"


@dataclass(frozen=True)
class Cell:
    """A median time, or why there is none. The rest is there if the runner knows it."""

    ms: float | None = None
    fault: str = ""
    kernels: int | None = None
    peak_bytes: int | None = None
    first_ms: float | None = None  # From the source to the first result.


class Peer:
    """A running peer.py, which is idle between requests."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        environment = fair_environment() | {
            "JAX_PLATFORMS": "cpu",
            "KINETO_LOG_LEVEL": "6",  # PyTorch's profiler says nothing.
            "TORCHINDUCTOR_CACHE_DIR": str(options.tdc.parent / "inductor-cache"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        self.process = subprocess.Popen(
            [sys.executable, FOLDER / "peer.py", name, str(options.seconds), str(options.shrink)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )
        self.name, self.version = name, self.reply()

    def reply(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().strip() or sys.exit(
            f"error: {self.name} has stopped; --peers can leave it out"
        )

    def measure(self, data: Data) -> Cell:
        print(data.workload.name, data.folder, file=self.process.stdin, flush=True)
        return Cell(**json.loads(self.reply()))


@dataclass(frozen=True)
class Tdc:
    path: Path
    scratch: Path
    seconds: float

    def run(self, *arguments: str | Path) -> str:
        """Its output, with nothing cached and no verifier."""
        environment = os.environ | {
            "TD_CACHE_DIR": tempfile.mkdtemp(dir=self.scratch),
            "TD_THREADS": str(len(os.sched_getaffinity(0))),
        }
        environment.pop("TD_VERIFY", None)
        command = [self.path, *arguments]
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        ).stdout

    def measure(self, data: Data) -> Cell:
        result = self.scratch / "result.safetensors"
        call = [str(data.workload.source), "--entry", data.workload.name]
        call += [f"{name}={path}" for name, path in data.input_paths().items()]
        try:
            output = self.run(
                "bench", *call, "--json", "--seconds", str(self.seconds), "-o", result
            )
        except subprocess.CalledProcessError as error:
            return Cell(fault=error.stderr.strip() or f"status {error.returncode}")
        results = [tensor for _, tensor in sorted(load_file(result).items())]
        if fault := data.fault_in(results):
            return Cell(fault=fault)
        if data.workload.matches_torch:
            np.save(data.drawn_path, results[0])
        report = json.loads(output)
        first_ms = report["compile_ms"] + report["first_ms"]
        return Cell(report["median_ms"], "", report["kernels"], report["peak_bytes"], first_ms)

    def one_liner_ms(self) -> float:
        source = self.scratch / "one.td"
        source.write_text(ONE_LINER)
        times = []
        for _ in range(15):
            start = time.perf_counter()
            self.run("run", source)
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times)


def ratio(workload: Workload, cells: dict[str, Cell]) -> float | None:
    """The best peer's time over tdc's."""
    times = [cell.ms for name, cell in cells.items() if name in PEERS and cell.ms]
    own = cells["tdc"].ms if "tdc" in cells else None
    return min(times) / own if times and own and workload.comparable else None


def row_of(workload: Workload, cells: dict[str, Cell]) -> list[str]:
    own, torch, jax = (cells.get(name, Cell()) for name in ("tdc", "torch", "jax.jit"))
    return [
        workload.name,
        *("FAILED" if cell.fault else figure(cell.ms) for cell in cells.values()),
        figure(ratio(workload, cells)),
        figure(own.kernels),
        *(figure(cell.peak_bytes and cell.peak_bytes / 1e6) for cell in (own, torch)),
        *(figure(cell.first_ms) for cell in (own, jax)),
    ]


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help="a name, a pattern or a file's stem")
    add("--peers", default=",".join(PEERS), help="some of %(default)s, or `none`")
    add("--no-tdc", action="store_true", help="time only the peers")
    add("--inputs", type=Path, metavar="FOLDER", help="keep the inputs here, and reuse them")
    add("--threads", type=int, default=2, help="processors that everything is pinned to (2)")
    add("--seconds", type=float, default=0.4, help="time spent sampling each cell (0.4)")
    add("--rounds", type=int, default=1, metavar="N", help="take turns N times; keep each best")
    add("--shrink", type=int, default=1, metavar="N", help="divide the long axes by N")
    add("--json", type=Path, metavar="FILE", help="also write every cell here")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios here, as .svg or .png")
    add("--tdc", type=Path, default=os.environ.get("TDC", FOLDER.parent / "build" / "tdc"))
    options = parser.parse_args()

    options.tdc = options.tdc.resolve()
    if not options.no_tdc and not options.tdc.is_file():
        parser.error(f"there is no compiler at {options.tdc}; run make first")
    options.peers = [] if options.peers == "none" else options.peers.split(",")
    if unknown := set(options.peers) - set(PEERS):
        parser.error(f"no peer is called {unknown.pop()}; there are {', '.join(PEERS)}")
    if not 1 <= options.threads <= len(os.sched_getaffinity(0)):
        parser.error(f"--threads must be from 1 to {len(os.sched_getaffinity(0))}")
    if min(options.shrink, options.rounds) < 1:
        parser.error("--shrink and --rounds must be at least 1")
    try:
        options.workloads = named(options.names or ["*"], workloads(options.shrink))
    except ValueError as error:
        parser.error(str(error))
    return options


def best_of(rounds: list[Cell]) -> Cell:
    """A fault, or else the times that were least disturbed."""
    best = min(rounds, key=lambda cell: (not cell.fault, cell.ms or 0))
    return replace(best, first_ms=min((c.first_ms for c in rounds if c.first_ms), default=None))


def contenders(cells: dict[str, Cell]) -> list[str]:
    """tdc, JAX for its first result, and the peers that may yet turn out the quickest."""
    times = {name: cell.ms for name, cell in cells.items() if name in PEERS and cell.ms}
    close = [name for name, ms in times.items() if ms <= CONTENDING * min(times.values())]
    return [name for name in cells if name in ("tdc", "jax.jit", *close)]


def measure_row(runners: dict[str, Tdc | Peer], data: Data, rounds: int) -> dict[str, Cell]:
    cells = {name: runner.measure(data) for name, runner in runners.items()}
    for _ in range(rounds - 1):
        for name in contenders(cells):
            cells[name] = best_of([cells[name], runners[name].measure(data)])
    return cells


def run_table(
    options: argparse.Namespace, runners: dict[str, Tdc | Peer], scratch: Path
) -> dict[str, dict[str, Cell]]:
    printed = Table(["workload", *runners, "best / tdc", "kernels", *COSTS])
    table = {}
    for workload in options.workloads:
        data = Data(workload, (options.inputs or scratch).resolve() / workload.name)
        data.prepare()
        table[workload.name] = measure_row(runners, data, options.rounds)
        printed.add(row_of(workload, table[workload.name]))
        if not options.inputs:
            shutil.rmtree(data.folder)
    return table


def print_means(chosen: list[Workload], table: dict[str, dict[str, Cell]]) -> None:
    for source in dict.fromkeys(w.source for w in chosen):
        rows = [(w, table[w.name]) for w in chosen if w.source == source]
        firsts = (
            [row.get(name, Cell()).first_ms for name in ("jax.jit", "tdc")] for _, row in rows
        )
        means = {
            "best / tdc": [r for w, row in rows if (r := ratio(w, row))],
            "jax first / tdc first": [jax / own for jax, own in firsts if jax and own],
        }
        for title, ratios in means.items():
            if ratios:
                mean = statistics.geometric_mean(ratios)
                print(f"{source.name}: the geometric mean of {title} is {mean:.2f}")


def draw_chart(chosen: list[Workload], table: dict[str, dict[str, Cell]], path: Path) -> None:
    import chart

    panels: dict[str, dict[str, float]] = {}
    for workload in chosen:
        if found := ratio(workload, table[workload.name]):
            panels.setdefault(workload.source.name, {})[workload.name] = found
    if panels:
        chart.draw(panels, path)
        print(f"The chart is in {path}")


def main() -> int:
    options = parse_options()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tdc-bench-")))
        tdc = Tdc(options.tdc, scratch, options.seconds)
        runners: dict[str, Tdc | Peer] = {} if options.no_tdc else {"tdc": tdc}
        setting = [f"{processor_name()}, {options.threads} threads"]
        for name in options.peers:
            runners[name] = peer = Peer(name, options)
            stack.enter_context(peer.process)
            setting.append(f"{name} {peer.version}")
        print(f"Median milliseconds on {'; '.join(setting)}\n")
        table = run_table(options, runners, scratch)
        print()
        print_means(options.workloads, table)
        if not options.no_tdc and not options.names:
            print(f"A one-line program, as a whole process: {tdc.one_liner_ms():.1f} ms")

    if options.json:
        options.json.write_text(json.dumps(table, default=asdict, indent=1) + "\n")
    if options.chart:
        draw_chart(options.workloads, table, options.chart)
    faults = [
        f"error: {name} with {runner}: {cell.fault}"
        for name, cells in table.items()
        for runner, cell in cells.items()
        if cell.fault
    ]
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

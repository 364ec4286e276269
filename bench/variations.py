"""Times tdc against itself: with other sizes, with sizes left open, and written in other ways."""

import argparse
import functools
import os
import statistics
from dataclasses import replace

import numpy as np

import tdc
from data import aligned, as_list
from peer import Call, sample_times
from table import Table, figure
from workloads import FOLDER, Array, Workload, named, workloads

LONG = 48  # Shorter axes, such as a window's, keep their sizes.
# One size is made ten times as large: the first that the work follows. In these it grows
# with its square.
QUADRATIC = ("nbody", "symmetrise")


def inputs_with(workload: Workload, changed: dict[str, int]) -> list[Array]:
    rng, inputs = np.random.default_rng(0), []
    for name, axes in workload.axis_names().items():
        x = workload.inputs[name]
        shape = tuple(changed.get(axis, size) for axis, size in zip(axes, x.shape, strict=True))
        inputs.append(aligned(replace(x, shape=shape).generate(rng)))
    return inputs


def ratios(calls: list[Call], seconds: float) -> list[float]:
    """The first call's milliseconds, and each other's time over it. They take turns."""
    turns = np.array(
        [[min(sample_times(call, seconds / 10, 1, 3)) for call in calls] for _ in range(10)]
    )
    return [1000 * np.median(turns[:, 0]), *np.median(turns[:, 1:] / turns[:, :1], axis=0)]


def call_of(workload: Workload, inputs: list[Array], specialize: bool = True) -> Call:
    module = tdc.load(workload.source, specialize=specialize)
    return functools.partial(module[workload.name], *inputs)


def most_elements(inputs: list[Array], call: Call) -> int:
    """Those of the largest argument or result."""
    return max(np.size(x) for x in [*inputs, *as_list(call())])


def time_sizes(workload: Workload, seconds: float) -> list[float]:
    sizes, inputs = workload.named_sizes(), inputs_with(workload, {})
    more = 2 if workload.name == "rotary" else 1  # It needs an even size.
    longer = inputs_with(workload, {name: n + more for name, n in sizes.items() if n >= LONG})
    first = "M" if workload.name == "embedding_bag" else next(name for name in sizes if name != "K")
    factor = 10 ** (0.5 if workload.name in QUADRATIC else 1)
    larger = inputs_with(workload, {first: round(sizes[first] * factor)})
    calls = [call_of(workload, x) for x in (inputs, longer, larger)]
    base, odd, large, opened = ratios(
        [*calls, call_of(workload, inputs, specialize=False)], seconds
    )
    growth = most_elements(longer, calls[1]) / most_elements(inputs, calls[0])
    return [base, odd / growth, opened, large / 10]


def time_spellings(chosen: list[Workload], seconds: float) -> None:
    table, module = (
        Table(["written otherwise    ", "over the suite's"]),
        tdc.load(FOLDER / "respelled.td"),
    )
    for workload in chosen:
        for name in (name for name in module if name.rpartition("_")[0] == workload.name):
            inputs = inputs_with(workload, {})
            calls: list[Call] = [
                call_of(workload, inputs),
                functools.partial(module[name], *inputs),
            ]
            for own, other in zip(*(as_list(call()) for call in calls), strict=True):
                if np.mean(np.abs(own - other) > 1e-4 * np.abs(own).max()) > workload.misses:
                    raise SystemExit(f"error: {name} gives other results")
            table.add([name, figure(ratios(calls, seconds)[1])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", default=["workloads"], help="as for run.py")
    add("--seconds", type=float, default=0.4, help="time spent sampling each cell (0.4)")
    add("--threads", type=int, default=2, help="processors that everything is pinned to (2)")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    try:
        chosen = [w for w in named(options.names, workloads()) if w.comparable and w.is_flat]
    except ValueError as error:
        parser.error(str(error))
    table, rows = Table(["workload", "ms", "one longer", "sizes open", "ten times / 10"]), []
    for workload in chosen:
        rows.append(time_sizes(workload, options.seconds))
        table.add([workload.name, *map(figure, rows[-1])])
    table.add(
        ["geometric mean", "", *map(figure, map(statistics.geometric_mean, np.transpose(rows)[1:]))]
    )
    print()
    time_spellings(chosen, options.seconds)


if __name__ == "__main__":
    main()

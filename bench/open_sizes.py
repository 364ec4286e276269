"""Times common layers with open sizes beside fixed ones, at shapes drawn at random."""

import argparse
import functools
import math
import os
import re
import statistics

import numpy as np

import tdc
from data import aligned
from peer import Call
from table import Table, figure
from variations import ratios
from workloads import FOLDER

SOURCE = FOLDER / "families.td"
OF_INPUT = "BMTHW"
RANGES = {"B": (1, 12), "M": (24, 4000), "T": (24, 800), "H": (7, 112), "W": (7, 112)}
RANGES |= {"K": (16, 2000), "N": (16, 2000), "C": (8, 256), "F": (8, 256), "D": (32, 128)}
RANGES |= {"S": (3, 12)}
# Limits on the product of a layer's sizes, and on the elements of its largest argument.
LEAST_WORK, MOST_WORK, MOST_ELEMENTS = 1e5, 5e8, 8e6

Axes = list[list[str]]


def families() -> dict[str, Axes]:
    """For each function, the axes of its parameters."""
    headers = re.findall(r"export fn (\w+)\((.*?)\) \{", SOURCE.read_text())
    return {
        name: [axes.split(", ") for axes in re.findall(r"\[(.*?)\]", parameters)]
        for name, parameters in headers
    }


def shapes_of(axes: Axes, sizes: dict[str, int]) -> list[list[int]]:
    return [[sizes.get(axis) or int(axis) for axis in own] for own in axes]


def draw_sizes(rng: np.random.Generator, axes: Axes) -> dict[str, int]:
    """Evenly in their logarithms."""
    names = sorted({axis for own in axes for axis in own} & RANGES.keys())
    while True:
        sizes = {name: int(np.exp(rng.uniform(*np.log(RANGES[name])))) for name in names}
        largest = max(map(math.prod, shapes_of(axes, sizes)))
        if LEAST_WORK < math.prod(sizes.values()) < MOST_WORK and largest < MOST_ELEMENTS:
            return sizes


def time_shape(name: str, axes: Axes, rng: np.random.Generator, seconds: float) -> list[float]:
    """The times with the input's sizes open and with all open, over that with none."""
    sizes = draw_sizes(rng, axes)
    inputs = [aligned(rng.random(shape, np.float32) / 8) for shape in shapes_of(axes, sizes)]
    of_weights = {axis: size for axis, size in sizes.items() if axis not in OF_INPUT}
    modules = [
        tdc.load(SOURCE),
        tdc.load(SOURCE, sizes=of_weights, specialize=False),
        tdc.load(SOURCE, specialize=False),
    ]
    calls: list[Call] = [functools.partial(module[name], *inputs) for module in modules]
    for call in calls[1:]:
        if not np.allclose(np.asarray(call()), np.asarray(calls[0]()), rtol=1e-4, atol=1e-5):
            raise SystemExit(f"error: {name} gives other results with open sizes, at {sizes}")
    return ratios(calls, seconds)[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--shapes", type=int, default=20, help="how many to draw for each layer (20)")
    add("--seed", type=int, default=0, help="of the shapes (0)")
    add("--seconds", type=float, default=0.05, help="time spent sampling each cell (0.05)")
    add("--threads", type=int, default=2, help="processors that everything is pinned to (2)")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    table = Table(["layer         ", "input open", "worst", "all open", "worst"])
    for name, axes in families().items():
        rng = np.random.default_rng(options.seed)
        times = [time_shape(name, axes, rng, options.seconds) for _ in range(options.shapes)]
        summaries = (
            f(way) for way in np.transpose(times) for f in (statistics.geometric_mean, max)
        )
        table.add([name, *map(figure, summaries)])


if __name__ == "__main__":
    main()

"""Random windows against NumPy: any rank, stride, direction, border and order of terms."""

import os
import random
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 2 or 80

# Each is both td and NumPy, for place P on an axis of size S.
BORDERS = ["clip(P, 0, S - 1)", "(P) % S", "S - 1 - abs(S - 1 - abs(P))", "guard", "none"]
SIZES = {1: [(70, 300)], 2: [(18, 160), (18, 520)], 3: [(17, 40), (17, 40), (17, 70)]}


@dataclass
class Axis:
    size: int
    taps: int
    steps: str
    subscript: str
    guard: str


def draw_axis(rng, number, limits, border, most_taps):
    size, name = rng.randint(*limits), f"S{number}"
    taps, stride = rng.randint(2, most_taps), rng.choice([1, 1, 1, 2, 3])
    start = rng.choice([0, taps // 2, taps - 1]) if border != "none" else 0
    forward = f"{stride} * i{number} + k{number} - {start}"
    backward = f"{stride} * i{number} - k{number} + {taps - 1 - start}"
    place = rng.choice([forward, forward, backward])
    if border == "none":
        return Axis(size, taps, f"({name} - {taps}) // {stride} + 1", place, "")
    steps = f"({name} + {stride - 1}) // {stride}"
    if border == "guard":
        return Axis(size, taps, steps, place, f"({place} >= 0) & ({place} < {name})")
    return Axis(size, taps, steps, border.replace("S", name).replace("P", place), "")


def draw_axes(rng):
    rank, border = rng.choice([1, 2, 2, 2, 3]), rng.choice(BORDERS)
    most_taps = {1: 33, 2: 9, 3: 4}[rank]
    return [
        draw_axis(
            rng, number, limits, border if rng.random() < 0.8 else rng.choice(BORDERS), most_taps
        )
        for number, limits in enumerate(SIZES[rank])
    ]


def terms_by_numpy(axes, x):
    """For each tap, its position and what all the windows read there."""
    names = {f"S{number}": axis.size for number, axis in enumerate(axes)} | {"clip": np.clip}
    grid = np.ix_(*(range(eval(axis.steps, names)) for axis in axes))
    names |= {f"i{number}": steps for number, steps in enumerate(grid)}
    for tap in np.ndindex(*(axis.taps for axis in axes)):
        names |= {f"k{number}": step for number, step in enumerate(tap)}
        read = x[:, *(np.clip(eval(axis.subscript, names), 0, axis.size - 1) for axis in axes)]
        for axis in axes:
            read = read * np.asarray(eval(axis.guard or "1", names))[..., None]
        yield tap, read


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_windows(td, seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    axes, channels = draw_axes(rng), rng.choice([0, 0, 2, 3])
    dtype, fold = rng.choice(["f32", "u8", "f64"]), rng.choice(["weigh", "weigh", "sum", "max"])
    c = ", c" * bool(channels)
    read = f"f32(x[n, {', '.join(axis.subscript for axis in axes)}{c}])"
    guards = " and ".join(axis.guard.replace("&", "and") for axis in axes if axis.guard)
    weight = f"w[{', '.join(f'k{number}' for number in range(len(axes)))}] * " * (fold == "weigh")
    term = rng.choice(
        [f"{weight}(if G {{ R }} else {{ 0 }})", f"(if G {{ {weight}R }} else {{ 0 }})"]
    )
    term = term.replace("G", guards).replace("R", read) if guards else weight + read
    taps = [f"k{number} < {axis.taps}" for number, axis in enumerate(axes)]
    rng.shuffle(taps)
    sizes = ", ".join(f"S{number}" for number in range(len(axes))) + f", {channels}" * bool(c)
    steps = ", ".join(f"i{number} < {axis.steps}" for number, axis in enumerate(axes))
    source = f"""fn main(x: {dtype}[N, {sizes}], w: f32{[axis.taps for axis in axes]}) {{
      ({fold.replace("weigh", "sum")}({term} for {", ".join(taps)}) for n, {steps}{c})
    }}"""

    x = numbers.integers(0, 9, (rng.randint(1, 3), *(axis.size for axis in axes), channels or 1))
    w = np.float32(numbers.integers(-3, 4, [axis.taps for axis in axes]))
    terms = [read * (w[tap] if weight else 1) for tap, read in terms_by_numpy(axes, x)]
    expected = np.float32(np.max(terms, 0) if fold == "max" else np.sum(terms, 0))
    x = x.astype({"f32": np.float32, "u8": np.uint8, "f64": np.float64}[dtype])
    if not channels:
        x, expected = x[..., 0], expected[..., 0]
    options = rng.choice([[], [], ["--dynamic"]])
    assert_array_equal(td.run(source, options=options, x=x, w=w), expected, err_msg=source)

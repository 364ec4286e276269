"""Assignments to some components of every row, which fuse into one map."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 5 or 60
RNG = np.random.default_rng(0)
TYPES = {"u8": np.uint8, "i32": np.int32, "f32": np.float32, "f64": np.float64}


def random_cuts(r, shape):
    """Two subscripts that take as many elements."""
    pairs = []
    for size in shape:
        if size > 6:
            period = r.choice([1, 1, 2, 3, 4])
            period = period if size % period == 0 else 1
            pairs.append([f"{r.randrange(period)}::{period}" for _ in range(2)])
        else:
            count = r.choice([0, 0, size, r.randint(1, size)])
            firsts = [r.randint(0, size - max(count, 1)) for _ in range(2)]
            pairs.append([f"{first}:{first + count}" if count else f"{first}" for first in firsts])
    return [", ".join(cuts) for cuts in zip(*pairs, strict=True)]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_assignments_do_what_numpy_does(td, seed):
    r = random.Random(seed)
    name = r.choice(list(TYPES))
    shape = r.choice([[9001, 2], [6000, 3], [96, 60, 4], [2004, 3, 3], [144, 132], [3, 60, 120]])
    lines = []
    for _ in range(r.randint(1, 5)):
        to, source = random_cuts(r, shape)
        value = r.choice(["7", f"x[{source}]", f"y[{source}] + 1", f"x[{to}] * y[{source}] % 11"])
        lines.append(f"y[{to}] {r.choice(['=', '=', '+='])} {value}")
    start = r.choice(["x", "x * 0", "x + 1"])
    x = RNG.integers(0, 9, shape).astype(TYPES[name])
    names = {"x": x, "y": eval(start).copy()}
    exec("\n".join(lines), names)
    sizes = ", ".join(map(str, ["N", *shape[1:]]))
    source = "\n".join([f"fn main(x: {name}[{sizes}]) {{", f"var y = {start}", *lines, "y }"])
    td.env |= {"TD_GUARD_PAGES": "1"}
    is_open = r.random() < 0.3 and "::" not in "".join(lines)
    assert_array_equal(td.run(source, x=x, options=["--dynamic"] * is_open), names["y"])


@MODES
def test_a_loop_over_channels_is_one_kernel(td, options):
    source = """fn main(x: f32[N, 3], w: f32[3]) {
      var y = zeros([N, 3])
      for c in range(3) { y[:, c] = x[:, 2 - c] * w[c] }
      y
    }"""
    x, w = np.float32(RNG.integers(0, 9, (20_001, 3))), np.float32([2, 3, 5])
    assert_array_equal(td.run(source, options=options, x=x, w=w), x[:, ::-1] * w)
    assert td.placing or td.bench(source, options=options, x=x, w=w)["kernels"] == 1


@MODES
def test_a_channel_sees_those_that_were_set_before_it(td, options):
    source = """fn main(x: f32[N, 4]) {
      var y = x
      for c in range(4) { y[:, c] = y[:, (c + 3) % 4] - max(y[:, c]) }
      y
    }"""
    x = np.float32(RNG.integers(0, 99, (9001, 4)))
    y = x.copy()
    for c in range(4):
        y[:, c] = y[:, (c + 3) % 4] - y[:, c].max()
    assert_array_equal(td.run(source, options=options, x=x), y)


@MODES
@pytest.mark.parametrize(
    "statements",
    [
        "y[m] = 0",
        "y[..., [0, 2]] *= 3",
        "y[..., [2, 0, 1]] = y[..., [1, 1, 0]] + w",
        "y[:, 3, [1, 2]] = 7; y[..., [1, 1]] = x[..., :2]",
        "y[m] = w",
        "y[m] = y[m] * 2 + w",
        "y[m] += x[m][:, ::-1]",
        "y[m] = z[m][:, none] - y[m]",
        "y[m] = y[m][::-1]",
        "y[m] = y[m] - max(y[m], axis=1, keepdims=true)",
        "y[:-1] += x[1:]; y[1:] *= x[:-1]; y[:, 1:] -= y[:, :-1] + 1; y[:, :-1] += x[:, 1:]",
    ],
)
def test_masks_lists_and_runs_of_slices(td, options, statements):
    source = f"""fn main(x: f32[H, W, 3], z: f32[H, W], w: f32[3]) {{
      let m = z > 4
      var y = x + 1
      {statements}
      y
    }}"""
    x, z = np.float32(RNG.integers(0, 9, (90, 71, 3))), np.float32(RNG.integers(0, 9, (90, 71)))
    names = {"x": x, "z": z, "w": np.float32([2, 3, 5]), "m": z > 4, "y": x + 1}
    exec(statements, names | {"none": None, "true": True, "max": np.max})
    td.env |= {"TD_GUARD_PAGES": "1"}
    assert_array_equal(td.run(source, options=options, x=x, z=z, w=names["w"]), names["y"])


def test_masked_pixels_need_no_list(td):
    source = "fn main(x: u8[H, W, 3], m: bool[H, W]) { var y = x; y[m] = 0; y }"
    report = td.bench(source, x=np.ones((90, 71, 3), np.uint8), m=RNG.random((90, 71)) < 0.5)
    assert td.placing or report["kernels"] == 1


@MODES
def test_loops_over_the_phases_of_a_grid(td, options):
    source = """fn main(x: f32[H, W], w: f32[2, 3]) {
      var y = zeros([2 * H, 3 * W])
      for p in range(2) { for q in range(3) { y[p::2, q::3] = x * w[p, q] } }
      y
    }"""
    x, w = (np.float32(np.arange(m * n).reshape(m, n)) for m, n in [(70, 51), (2, 3)])
    assert_array_equal(td.run(source, options=options, x=x, w=w), np.kron(x, w))
    assert td.bench(source, options=options, x=x, w=w)["kernels"] == 1

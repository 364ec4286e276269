"""Loops that walk along each of many rows, with a row in each lane."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)
SHAPES = [(16, 32), (37, 47), (70, 1024), (133, 100), (19, 3), (50, 16), (9, 0)]


def for_each_row(start, steps, step, result):
    return f"""fn main(x: T[M, N]) {{
      var y = zeros({result}, x.dtype)
      for i in range(M) {{
        var s = T({start})
        for j in range({steps}) {{ {step} }}
        {"y[i] = s" if result == "[M]" else ""}
      }}
      y
    }}"""


def alternating(x):
    """Each element less the result before it, which shows any step that is out of order."""
    y = x.copy()
    for j in range(1, x.shape[1]):
        y[:, j] -= y[:, j - 1]
    return y


CASES = {
    "forward": (
        for_each_row(0, "N", "s = x[i, j] - s", "[M]"),
        lambda x: alternating(x)[:, -1:].sum(1),
    ),
    "backward": (
        for_each_row(0, "N - 1, -1, -1", "s = x[i, j] - s; y[i, j] = s", "[M, N]"),
        lambda x: alternating(x[:, ::-1])[:, ::-1],
    ),
    "neighbours": (
        for_each_row(0, "1, N", "s = x[i, j] * x[M - 1 - i, j - 1] - s", "[M]"),
        lambda x: alternating(x[:, 1:] * x[::-1, :-1])[:, -1:].sum(1),
    ),
}


@MODES
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", CASES)
def test_each_row_keeps_its_order(td, options, case, shape):
    source, compute = CASES[case]
    name, dtype = [("f32", np.float32), ("f64", np.float64), ("i32", np.int32)][sum(shape) % 3]
    x = RNG.integers(0, 99, shape).astype(dtype)
    td.env |= {"TD_GUARD_PAGES": "1"}
    assert_array_equal(td.run(source.replace("T", name), options=options, x=x), compute(x))


@MODES
def test_rows_that_start_as_a_copy(td, options):
    source = """fn main(x: f32[M, N]) {
      var y = x
      for i in range(M) { for j in range(1, N) { y[i, j] -= y[i, j - 1] } }
      y
    }"""
    x = np.float32(RNG.integers(0, 99, (77, 201)))
    td.env |= {"TD_GUARD_PAGES": "1"}
    assert_array_equal(td.run(source, options=options, x=x), alternating(x))


def test_a_loop_reads_nothing_beyond_the_check_that_stops_it(td):
    source = for_each_row(0, "4000", "s += x[i, j + k[0]]", "[M]").replace("T", "f32")
    source = source.replace("[M, N])", "[M, N], k: i64[1])")
    td.env |= {"TD_GUARD_PAGES": "1"}
    error = td.error(source, x=np.ones((64, 40), np.float32), k=np.array([3]))
    assert "index 40 is out of range" in error


def test_rows_a_power_of_two_apart_get_lanes(td):
    options = ["--emit", "kernels", "--size", "M=512", "--size", "N=1024"]
    listing = td.command("compile", CASES["forward"][0].replace("T", "f32"), options=options).stdout
    assert td.placing or "shuffle" in listing

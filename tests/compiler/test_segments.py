"""Loops over ragged rows, which lie end to end in one tensor."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES, with_any_threads

RNG = np.random.default_rng(0)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def ragged(count, dtype=np.int64):
    """Where each row starts, and the last ends. The first elements are in none."""
    lengths = RNG.integers(1, 20, count)
    lengths[count // 2] = 300
    return np.cumsum([3, *lengths]).astype(dtype)


ROWS = {
    "nn.softmax(x, axis=0)": lambda x: softmax(x, 0),
    "nn.softmax(x @ x.T) @ x": lambda x: softmax(x @ x.T) @ x,
    "x @ (x.T @ x) / len(x)": lambda x: x @ (x.T @ x) / len(x),
    "cumsum(x, axis=0)": lambda x: x.cumsum(0),
    "sort(x, axis=0)": lambda x: np.sort(x, 0),
    "x[::-1] - mean(x, axis=0)": lambda x: x[::-1] - x.mean(0),
    "roll(x, 1, axis=0) * variance(x)": lambda x: np.roll(x, 1, 0) * x.var(),
    "x[argsort(x[:, 0])]": lambda x: x[x[:, 0].argsort()],
    "f32(i)": lambda x: None,
}


@MODES
@pytest.mark.parametrize("formula", ROWS)
@pytest.mark.parametrize("source_name", ["v", "y"])
def test_each_segment_is_set(td, options, formula, source_name):
    source = f"""import nn
    fn main(s: i32[R], v: f32[N, 9]) {{
      var y = v
      for i in range(R - 1) {{
        let x = {source_name}[s[i]:s[i + 1]]
        y[s[i]:s[i + 1]] = {formula}
      }}
      (y, v)
    }}"""
    s = ragged(200, np.int32)
    v = np.float32(RNG.normal(0, 1, (s[-1] + 2, 9)))
    expected = np.float64(v)
    for i, (start, stop) in enumerate(pairwise(s)):
        row = ROWS[formula](expected[start:stop])
        expected[start:stop] = i if row is None else row
    y, untouched = with_any_threads(td, source, options, s=s, v=v)
    assert_allclose(y, expected, rtol=1e-4, atol=1e-4)
    assert_array_equal(untouched, v)


# All are Python too. The later ones need what an earlier step has set.
STEPS = [
    "y[k] = 2 * y[k] + i",
    "y[k] = y[k] + y[s[i] - 1] % 5",
    "y[k - 1] = y[k] + i",
    "y[k] = y[k - 2] % 7 + i",
]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("falls", [False, True])
def test_ranges_that_overlap_take_turns(td, step, falls):
    source = f"""fn main(s: i64[R], x: i64[N]) {{
      var y = x
      for i in range(R - 1) {{ for k in range(s[i], s[i + 1]) {{ {step} }} }}
      y
    }}"""
    s = ragged(5000)
    s[2000] = 10 if falls else s[2000]
    x = RNG.integers(0, 9, s[-1])
    state = {"y": x.copy(), "s": s}
    exec(f"for i in range(len(s) - 1):\n for k in range(s[i], s[i + 1]): {step}", state)
    assert_array_equal(td.run(source, s=s, x=x), state["y"])


def test_a_slice_that_falls_is_an_error(td):
    source = """fn main(s: i64[R], x: f32[N]) {
      var y = x
      for i in range(R - 1) { y[s[i]:s[i + 1]] = f32(i) }
      y
    }"""
    s = ragged(500)
    s[200] = 1
    x = np.zeros(s[-1], np.float32)
    assert f"the slice {s[199]}:1 is out of range" in td.error(source, s=s, x=x)


@pytest.mark.parametrize(
    "step",
    [
        "y[s[i]:s[i + 1]] = nn.softmax(x[s[i]:s[i + 1]])",
        "let end = at + s[i + 1] - s[i]; y[at:end] = nn.softmax(x[at:end]); at = end",
    ],
)
def test_short_segments_launch_no_kernels_of_their_own(td, step):
    source = f"""import nn
    fn main(s: i64[R], x: f32[N]) {{
      var (y, at) = (x, s[0])
      for i in range(R - 1) {{ {step} }}
      y
    }}"""
    s = ragged(2000)
    x = np.float32(RNG.normal(0, 1, s[-1]))
    expected = np.concatenate([x[:3], *map(softmax, np.split(x, s)[1:-1])])
    assert_allclose(td.run(source, s=s, x=x), expected, rtol=1e-5)
    assert td.bench(source, s=s, x=x)["kernels"] < 5

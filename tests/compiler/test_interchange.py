"""Recurrences down columns that are written with the columns outermost."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES, assert_all_equal, whole_numbers, with_any_threads

draw = whole_numbers(np.random.default_rng(0), 3)

WITH_STATE = """fn main(x: f32[T, C], a: f32[C]) {
  var (y, last, rises) = (zeros([T, C]), zeros([C]), zeros([C], dtype=i64))
  for c in range(C) {
    var (s, count) = (x[0, c], 0)
    y[0, c] = -s
    let k = sign(a[c])
    for t in range(1, T) {
      if x[t, c] > x[t - 1, c] { count += 1 }
      s = k * s + x[t, c]
      y[t, c] = s - y[t - 1, c]
    }
    last[c] = s + k + y[T - 1, c]
    rises[c] = count
  }
  (y, last, rises)
}"""


@MODES
@pytest.mark.parametrize("shape", [(40, 37), (1, 50), (300, 1), (17, 0), (20, 3000)])
def test_scalars_before_within_and_after(td, options, shape):
    x, a = draw(*shape), draw(shape[1])
    s, k, y = x[0], np.sign(a), -x
    for t in range(1, len(x)):
        s = k * s + x[t]
        y[t] = s - y[t - 1]
    expected = [y, s + k + y[-1], (x[1:] > x[:-1]).sum(0)]
    assert_all_equal(with_any_threads(td, WITH_STATE, options, x=x, a=a), expected)


def test_no_transposed_copy_is_made(td):
    x = draw(500, 400)
    assert td.bench(WITH_STATE, x=x, a=draw(400))["peak_bytes"] < 1.1 * x.nbytes


# Each body is Python too, but for the braces. Only the first may change places.
BODIES = {
    "own column": "y[t, c] = y[t - 1, c] + x[t, c]",
    "next column": "y[t, c] = y[t - 1, c] + y[t - 1, c + 1]",
    "last column": "y[t, c] = maximum(y[t - 1, c], y[t + 1, c - 1])",
    "old values": "y[t, c] = old[t - 1, c] + y[t - 1, c]",
}


@MODES
@pytest.mark.parametrize("name", BODIES)
def test_what_a_step_reads(td, options, name):
    source = f"""fn main(x: f32[T, C]) {{
      var y = x
      for c in range(1, C - 1) {{
        let old = y
        for t in range(1, T - 1) {{ {BODIES[name]} }}
      }}
      y
    }}"""
    x = draw(30, 35)
    y = x.copy()
    for c in range(1, 34):
        names = {"x": x, "y": y, "old": y.copy(), "c": c, "maximum": max}
        for t in range(1, 29):
            exec(BODIES[name], names | {"t": t})
    assert_array_equal(td.run(source, options=options, x=x), y)


def test_a_subscript_out_of_range_is_named(td):
    source = """fn main(x: f32[T, C]) {
      var y = x
      for c in range(C) { for t in range(T) { y[t + 1, c] = y[t, c] } }
      y
    }"""
    assert "index 30 is out of range" in td.command("run", source, status=1, x=draw(30, 40)).stderr

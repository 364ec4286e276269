"""Loops whose steps share elements: echoes, tables by weight, and sums over neighbours."""

import os
import random

import numpy as np
import pytest
from as_written import assert_runs_as_written, listing

from support import MODES

RNG = np.random.default_rng(0)
PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 30

DELAYS = {
    "echo": """
        var y = x
        for t in range(100, len(x) - 100):
          y[t] += y[t - d[0]]
        (y,)""",
    "two taps": """
        var y = x
        var peak = i32(0)
        for t in range(100, len(x) - 100):
          y[t] = y[t - 40] - y[t - d[0]] + y[t + 1]
          peak = maximum(peak, y[t])
        (y, peak)""",
    "knapsack": """
        var y = x
        for t in range(len(x) - 101, 99, -1):
          y[t] = maximum(y[t], y[t - d[0]] + 3)
        (y,)""",
    "guarded": """
        var y = x
        for t in range(len(x)):
          if t >= d[0]:
            y[t] += y[t - d[0]]
        (y,)""",
    "after its own write": """
        var y = x
        for t in range(100, len(x) - 100):
          y[t] += 1
          y[t] += y[t + d[0]]
        (y,)""",
}


@MODES
@pytest.mark.parametrize("name", DELAYS)
def test_a_delay_of_any_length(td, options, name):
    x = RNG.integers(-9, 9, 517).astype(np.int32)
    for delay in [0, 1, 11, 12, 33, 100, 101, -1, -50, 2**62]:
        assert_runs_as_written(td, DELAYS[name], options, x=x, d=np.array([delay]))


@pytest.mark.parametrize("name", list(DELAYS)[:3])
def test_the_steps_between_delays_become_a_map(td, name):
    x, d = np.zeros(900, np.int32), np.array([20])
    assert "= nest" not in listing(td, DELAYS[name], "map loops", x=x, d=d)
    assert "= nest" in listing(td, DELAYS[name], "cut at delays", x=x, d=d)


# Nothing is multiplied, so any other order of the additions would show in the bits.
NEIGHBOURS = {
    "springs": """
        var r = v
        for i in range(len(v) - 1):
          let f = v[i + 1] - v[i]
          r[i] -= f
          r[i + 1] += f
        (r,)""",
    "faces": """
        var r = x
        for i in range(len(x) - 2, 0, -1):
          for j in range(1, len(v) - 1):
            r[i, j] += v[j]
            r[i - 1, j] -= x[i, j]
            if x[i, j] > 0:
              r[i + 1, j + 1] += x[i, j]
            r[i, j - 1] -= v[j]
        (r,)""",
    "taps": """
        var r = v
        for i in range(len(v) // 2 - 2):
          for k in range(5):
            r[2 * i + k] += v[i] - x[k, 0]
        (r,)""",
    "window": """
        var r = x
        for i in range(len(x) - 3):
          for j in range(3, len(v)):
            for p in range(4):
              for q in range(4):
                r[i + p, j - q] += x[i, j] + x[p, q]
        (r,)""",
}


def grid(rows, columns):
    x = RNG.normal(size=(rows, columns)).astype(np.float32)
    return {"x": x, "v": x[0] / 3}


@MODES
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_neighbours_take_their_terms_in_order(td, options, name):
    for shape in [(41, 77), (5, 4)]:
        assert_runs_as_written(td, NEIGHBOURS[name], options, **grid(*shape))


@pytest.mark.parametrize("name", ["springs", "faces"])
def test_no_loop_over_neighbours_is_left(td, name):
    assert "= loop" not in listing(td, NEIGHBOURS[name], "map loops", **grid(50, 90))


def test_a_neighbour_past_the_end_is_an_error(td):
    assert_runs_as_written(td, NEIGHBOURS["springs"].replace(" - 1):", "):"), **grid(2, 90))


def random_loop(seed):
    pick = random.Random(seed).choice
    span = pick(["45, len(v) // 2 - 45", "len(v) // 2 - 45, 45, -1"])
    step, indent = pick(["i", "i", "2 * i", "150 - i"]), pick(["  ", "  ", "    "])
    lines = ["var a = v", "var b = v", f"for i in range({span}):", "  var s = v[i]"]
    lines += [f"  for k in range({pick([0, 3, 20])}):"] * (len(indent) > 2)
    offsets = pick([["0", "1", "2"], ["0"], ["0"], ["k", "(0 - k)"] if len(indent) > 2 else ["1"]])
    terms = pick([["s", "v[i + 1]"], ["s", *(f"a[{step} + ({d})]" for d in (-30, -13, 1, 40))]])
    for _ in range(pick([1, 1, 2, 3])):
        update = f"{pick('aab')}[{step} + {pick(offsets)}] {pick(['+=', '-=', '+=', '='])}"
        lines.append(f"{indent}{update} {pick(terms)}")
    lines += [f"{indent}s += v[i]"] * pick([0, 0, 0, 1])
    return "\n".join([*lines, "(a, b)"])


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_loops_set_what_python_does(td, seed):
    v = np.random.default_rng(seed).normal(size=321).astype(np.float32)
    assert_runs_as_written(td, random_loop(seed), ["--dynamic"] * (seed % 3 == 0), v=v)

"""Updates of a row that read its neighbours. Those that read only to one side are made in place."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)
CPUS = ["native", *["x86-64-v3"] * (os.uname().machine == "x86_64")]

# Each is a step in td and in NumPy alike, for a length `n` that shrinks.
STEPS = [
    "v[:n] = v[:n] - 3 * v[1:n + 1]",
    "v[2:n] = v[2:n] + v[3:n + 1] - v[4:n + 2]",
    "v[1:n + 1] = v[:n] - v[1:n + 1]",
    "v[1:n] = v[:n - 1] + v[2:n + 1]",
    "v[:n] = v[1:n + 1] + v[3]",
    "v[:n] = v[:n][::-1] + v[1:n + 1]",
    "v[:n] += v[1:n + 1]",
    "v[2:n] = v[:n - 2] - v[1:n - 1]",
    "v[1:n] -= 3 * v[:n - 1]",
]


def program(step):
    return f"""fn main(start: T[N]) {{
      var v = start
      for t in range(N - 4) {{ let n = N - 2 - t; {step} }}
      v
    }}"""


@MODES
@pytest.mark.parametrize("step", STEPS)
def test_slices(td, step, options):
    number = STEPS.index(step)
    start = RNG.integers(-99, 99, 203).astype([np.int32, np.int64, np.int16][number % 3])
    v = start.copy()
    for n in range(len(v) - 2, 2, -1):
        exec(step, {"v": v, "n": n})
    td.env |= {"TD_GUARD_PAGES": "1"}
    options = [*options, "--cpu", CPUS[number % len(CPUS)]]
    assert_array_equal(td.run(program(step), start=start, options=options), v)


@MODES
@pytest.mark.parametrize("cpu", CPUS)
def test_a_loop_that_runs_backwards(td, cpu, options):
    source = """fn main(start: T[N]) {
      var v = start
      for t in range(1, N) { for j in range(t, 0, -1) { v[j] = v[j] + v[j - 1] } }
      v
    }"""
    start = RNG.integers(-99, 99, 150).astype(np.int32)
    v = start.copy()
    for t in range(1, len(v)):
        v[1 : t + 1] += v[:t].copy()
    assert_array_equal(td.run(source, start=start, options=[*options, "--cpu", cpu]), v)


def test_the_row_is_not_stored_on_the_way(td):
    start = RNG.integers(-99, 99, 5000)
    if not td.placing:
        assert td.bench(program(STEPS[0]), start=start)["peak_bytes"] < 1.1 * start.nbytes


@MODES
@pytest.mark.parametrize("step", STEPS)
def test_a_batch_has_a_row_in_each_lane(td, step, options):
    """Some rows skip some steps."""
    number = STEPS.index(step)
    guard = ["true", "(b + t) % 3 != 0", "v[0] > 0"][number % 3]
    source = f"""fn main(start: T[B, N]) {{
      let last = |b| {{
        var v = start[b]
        for t in range(N - 4) {{ let n = N - 2 - t; if {guard} {{ {step} }} }}
        v
      }}
      (last(b) for b < B)
    }}"""
    start = RNG.integers(-99, 99, (83, 41)).astype([np.int32, np.int64][number % 2])
    wanted = start.copy()
    for b, v in enumerate(wanted):
        for t, n in enumerate(range(len(v) - 2, 2, -1)):
            exec(f"if {guard}: {step}", {"v": v, "n": n, "b": b, "t": t, "true": True})
    td.env |= {"TD_GUARD_PAGES": "1"}
    assert_array_equal(td.run(source, start=start, options=options), wanted)

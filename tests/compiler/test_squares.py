"""Light maps whose reads lie different ways, which are made a square at a time."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import assert_all_equal, whole_numbers

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 5 or 40
RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 5)

FORMS = {
    "b.T": lambda a, b: [b.T],
    "a - b.T": lambda a, b: [a - b.T],
    "a * b.T, a < b.T, f64(b.T)": lambda a, b: [a * b.T, a < b.T, b.T],
    "b.T * a[:, :1] + a[0]": lambda a, b: [b.T * a[:, :1] + a[0]],
    "b.T[1:, :-1] - b.T[:-1, 1:]": lambda a, b: [b.T[1:, :-1] - b.T[:-1, 1:]],
    "b.T[:, ::-1] + a[::-1]": lambda a, b: [b.T[:, ::-1] + a[::-1]],
    "(if i < j { a[i, j] } else { b[j, i] } for i, j)": lambda a, b: [np.triu(a, 1) + np.tril(b.T)],
    # This one may not be loaded where its branch is not taken.
    "(if j > 0 { b[j - 1, i] } else { a[i, j] } for i, j)": lambda a, b: [
        np.concatenate([a[:, :1], b.T[:, :-1]], 1)
    ],
}
SIDES = [16, 31, 32, 46, 48, 64, 79, 100, 129, 163, 256, 300, 512]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_maps_do_what_numpy_does(td, seed):
    r = random.Random(seed)
    form = list(FORMS)[seed % len(FORMS)]
    rows, columns = r.choices(SIDES, k=2)
    dtype = r.choice([np.float32, np.float32, np.float64, np.int16, np.int8])
    a, b = whole(rows, columns, dtype=dtype), whole(columns, rows, dtype=dtype)
    td.env |= {"TD_GUARD_PAGES": "1"}
    options = ["--threads", r.choice([1, 2, 5])]
    if os.uname().machine == "x86_64" and r.random() < 0.3:
        options += ["--cpu", "x86-64-v3"]
    source = f"fn main(a: T[M, N], b: T[N, M]) {{ ({form}, 0) }}"
    assert_all_equal(td.run(source, a=a, b=b, options=options)[:-1], FORMS[form](a, b))


@pytest.mark.parametrize("order", [[0, 2, 3, 1], [0, 3, 1, 2]])
def test_a_planes_axes_are_taken_as_one(td, order):
    x = whole(3, 32, 30, 48)
    source = f"fn main(x: f32[B, C, H, W]) {{ transpose(x, {order}) + 1 }}"
    assert_array_equal(td.run(source, x=x), x.transpose(order) + 1)


@pytest.mark.parametrize("shape", [(46, 63), (300, 100), (48, 31)])
def test_a_result_that_is_made_in_place_takes_no_step_twice(td, shape):
    source = """fn main(a: f32[M, N], b: f32[N, M]) {
      var s = a
      for _ in range(3) { s = s + b.T; s[0, 0] = s[1, 1] }
      s
    }"""
    a, b = whole(*shape), whole(*shape[::-1])
    wanted = a + 3 * b.T
    wanted[0, 0] = wanted[1, 1]
    assert_array_equal(td.run(source, a=a, b=b), wanted)


@pytest.mark.parametrize("shape", [(30, 8200), (3077, 1024)], ids=["few rows", "streamed"])
def test_large_results(td, shape):
    a, b = whole(*shape), whole(*shape[::-1])
    assert_array_equal(td.run("fn main(a, b) { a + b.T }", a=a, b=b), a + b.T)


@pytest.mark.parametrize(
    "source",
    [
        "fn main(a: f32[400, 400]) { (a + a.T, a - a.T) }",
        "fn main(a: f64[64, 16, 20, 48]) { transpose(a, [1, 2, 3, 0]) + 1 }",
    ],
)
def test_squares_need_no_gather_and_no_other_transposition(td, source):
    listing = td.command("compile", source, options=["--emit", "kernels"]).stdout
    assert td.placing or ("gather" not in listing and "transpose_matrix" not in listing)

"""Light maps whose reads lie different ways, which are made a square at a time."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES, assert_all_equal, whole_numbers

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
SIDES = [0, 1, 7, 16, 17, 31, 32, 33, 48, 50, 64, 65, 100, 129, 256, 300, 512]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_maps_do_what_numpy_does(td, seed):
    r = random.Random(seed)
    form = list(FORMS)[seed % len(FORMS)]
    is_open = r.random() < 0.3
    rows, columns = r.choices(SIDES[3:] if ":" in form or not is_open else SIDES, k=2)
    dtype = r.choice([np.float32, np.float32, np.float64, np.int16, np.int8])
    a, b = whole(rows, columns, dtype=dtype), whole(columns, rows, dtype=dtype)
    td.env |= {"TD_GUARD_PAGES": "1"}
    options = ["--threads", r.choice([1, 2, 5]), *["--dynamic"] * is_open]
    if os.uname().machine == "x86_64" and r.random() < 0.3:
        options += ["--cpu", "x86-64-v3"]
    source = f"fn main(a: T[M, N], b: T[N, M]) {{ ({form}, 0) }}"
    assert_all_equal(td.run(source, a=a, b=b, options=options)[:-1], FORMS[form](a, b))


@MODES
@pytest.mark.parametrize("order", [[0, 2, 3, 1], [0, 3, 1, 2]])
def test_a_planes_axes_are_taken_as_one(td, order, options):
    x = whole(3, 19, 5, 21)
    source = f"fn main(x: f32[B, C, H, W]) {{ transpose(x, {order}) + 1 }}"
    assert_array_equal(td.run(source, x=x, options=options), x.transpose(order) + 1)


@MODES
@pytest.mark.parametrize("shape", [(37, 50), (300, 100), (48, 17)])
def test_a_result_that_is_made_in_place_takes_no_step_twice(td, shape, options):
    source = """fn main(a: f32[M, N], b: f32[N, M]) {
      var s = a
      for _ in range(3) { s = s + b.T; s[0, 0] = s[1, 1] }
      s
    }"""
    a, b = whole(*shape), whole(*shape[::-1])
    wanted = a + 3 * b.T
    wanted[0, 0] = wanted[1, 1]
    assert_array_equal(td.run(source, a=a, b=b, options=options), wanted)


@pytest.mark.parametrize("shape", [(20, 8200), (3077, 1024)], ids=["few rows", "streamed"])
def test_large_results(td, shape):
    a, b = whole(*shape), whole(*shape[::-1])
    assert_array_equal(td.run("fn main(a, b) { a + b.T }", a=a, b=b), a + b.T)


def test_no_element_is_gathered_or_stored_on_the_way(td):
    source = "fn main(a: f32[200, 200]) { (a + a.T, a - a.T) }"
    if not td.placing:
        assert "gather" not in td.command("compile", source, options=["--emit", "kernels"]).stdout
        a = whole(200, 200)
        assert td.bench(source, a=a)["peak_bytes"] < 2.1 * a.nbytes

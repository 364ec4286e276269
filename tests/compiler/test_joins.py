"""Stacks and concatenations whose parts are made where the result wants them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)
NUMPY = vars(np) | {"none": None, "concat": np.concatenate}


def set_first_row(x):
    x = x.copy()
    x[0] = 7
    return x


@MODES
@pytest.mark.parametrize("rows", [0, 1, 301])
@pytest.mark.parametrize(
    "body",
    [
        "stack([x + y, x - y, x * y])",
        "concat([x, 2 * y, x[::2] + 1, y])",
        "concat([x @ (y.T @ y), cumsum(x, axis=1), sort(y, axis=1)])",
        "concat([(x + 1)[none], (y + 2)[none]], axis=1)",
        "stack([reshape(x * y, [-1]), reshape(x.T + 1, [-1])])",
        "stack([stack([x + 1, y + 1]), stack([x * x, y * y])])",
        "concat([x.T * 2, y.T * 3])",
        "concat([x[x > 4], y[y > 2] + 1])",
    ],
)
def test_parts_of_every_kind(td, options, body, rows):
    x, y = np.float32(RNG.integers(0, 9, (2, rows, 70)))
    td.env |= {"TD_GUARD_PAGES": "1"}
    result = td.run(f"fn main(x: f32[M, N], y: f32[M, N]) {{ {body} }}", options=options, x=x, y=y)
    assert_array_equal(result, eval(body, NUMPY | {"x": x, "y": y}))


@MODES
@pytest.mark.parametrize("is_doubled", [False, True])
@pytest.mark.parametrize("shape", [(3, 5), (200, 100)])
def test_parts_from_branches_updates_and_loops(td, options, is_doubled, shape):
    source = """fn main(x: f32[M, N], flag: bool[1]) {
      let chosen = if flag[0] { 2 * x } else { x }
      var updated = x + 1
      updated[0] = 7
      var stepped = x
      for _ in range(3) { stepped = roll(stepped, 1, axis=0) }
      let shared = x * x
      (stack([chosen, updated, stepped, shared, shared]), shared)
    }"""
    x = np.float32(RNG.integers(0, 9, shape))
    td.env |= {"TD_GUARD_PAGES": "1"}
    joined, shared = td.run(source, options=options, x=x, flag=np.array([is_doubled]))
    parts = [x * (1 + is_doubled), set_first_row(x + 1), np.roll(x, 3, 0), x * x, x * x]
    assert_array_equal(joined, np.stack(parts))
    assert_array_equal(shared, x * x)


@MODES
def test_each_step_of_a_loop_stacks_the_next(td, options):
    source = """fn main(x: f32[2, M, N]) {
      var s = x
      for _ in range(3) { s = stack([s[1] + roll(s[0], 1, axis=1), s[0] - s[1]]) }
      s
    }"""
    wanted = x = np.float32(RNG.integers(0, 9, (2, 200, 100)))
    for _ in range(3):
        wanted = np.stack([wanted[1] + np.roll(wanted[0], 1, 1), wanted[0] - wanted[1]])
    assert_array_equal(td.run(source, options=options, x=x), wanted)


def test_planes_that_share_their_work_are_one_kernel(td):
    source = """fn main(x: f32[H, W, 3]) {
      let grey = x[..., 0] + 2 * x[..., 1] + x[..., 2]
      stack([grey, x[..., 2] - grey, x[..., 0] - grey])
    }"""
    x = np.float32(RNG.integers(0, 9, (200, 300, 3)))
    report = td.bench(source, x=x)
    assert td.placing or (report["kernels"] == 1 and report["peak_bytes"] == x.nbytes)


def test_small_parts_are_not_copied(td):
    source = "fn main(x: f32[M, N]) { stack([sum(x * x, axis=1), max(x, axis=1)]) }"
    report = td.bench(source, x=np.float32(RNG.integers(0, 9, (64, 16))))
    assert td.placing or report["kernels"] == 1


@pytest.mark.parametrize("fold", ["sum", "max"])
@pytest.mark.parametrize(("axis", "axes"), [(2, 2), (1, 1), (1, (1, 2)), (2, (0, 2)), (1, None)])
def test_reductions_over_joined_tensors(td, fold, axis, axes):
    body = f"{fold}(concat([x, 2 * y, x - y], axis={axis}) + 1, axis={axes or 'none'})"
    x, y = np.float32(RNG.integers(-9, 9, (2, 301, 6, 17)))
    td.env |= {"TD_GUARD_PAGES": "1"}
    assert_array_equal(
        td.run(f"fn main(x, y) {{ {body} }}", x=x, y=y), eval(body, NUMPY | {"x": x, "y": y})
    )

"""A large product that is only reduced, or only feeds the next layer, is never stored whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import assert_all_equal, whole_numbers, with_any_threads

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 3)

# Wide, tall and square, each with short last tiles. The first has only one row of tiles.
SHAPES = pytest.mark.parametrize("shape", [(37, 30011), (530, 2113), (9001, 131), (2051, 1030)])


def peak_bytes(td, source, **arguments):
    return td.bench(source, options=["--threads", 2], **arguments)["peak_bytes"]


@SHAPES
@pytest.mark.parametrize("dtype", ["f32", "f64", "i32"])
def test_reductions_both_ways(td, shape, dtype):
    source = f"""fn main(q: {dtype}[M, K], x: {dtype}[N, K]) {{
      let s = q @ x.T
      (argmax(s, axis=1), argmin(s, axis=0), min(s, axis=1), sum(s, axis=0), sum(s > 2))
    }}"""
    numpy_type = {"f32": np.float32, "f64": np.float64, "i32": np.int32}[dtype]
    q, x = (whole(rows, 16, dtype=numpy_type) for rows in shape)
    s = q @ x.T
    expected = [s.argmax(1), s.argmin(0), s.min(1), s.sum(0), (s > 2).sum()]
    assert_all_equal(with_any_threads(td, source, [], q=q, x=x), expected)


@SHAPES
def test_terms_use_positions_and_other_tensors(td, shape):
    source = """fn main(q: f32[M, K], x: f32[N, K], u: f32[M], v: f32[N]) {
      let d[i, j] = sum((q[i, k] - x[j, k]) ** 2 for k)
      let other[i] = argmin(if i == j { inf } else { d[i, j] * (u[i] + 4) - v[j] } for j)
      (other, exp(-d / 50) @ v, u @ exp(-d / 50))
    }"""
    q, x = (whole(rows, 16) for rows in shape)
    u, v = (whole(rows) for rows in shape)
    d = np.float64((q * q).sum(1)[:, None] - 2 * q @ x.T + (x * x).sum(1))
    scaled = np.where(np.eye(*shape, dtype=bool), np.inf, d * (u[:, None] + 4) - v)
    other, across, down = with_any_threads(td, source, [], q=q, x=x, u=u, v=v)
    assert_array_equal(other, scaled.argmin(1))
    assert_allclose(across, np.exp(-d / 50) @ v, atol=1e-3)
    assert_allclose(down, u @ np.exp(-d / 50), atol=1e-3)


@pytest.mark.parametrize("rows", [1030, 1200, 2001])
def test_a_symmetric_table_is_reduced_both_ways(td, rows):
    source = """fn main(x: f32[N, K], u: f32[N]) {
      let d[i, j] = sum((x[i, k] - x[j, k]) ** 2 for k) + u[j] + 2 * u[i]
      let other[i] = argmin(if i == j { inf } else { d[i, j] } for j)
      (other, argmax(d, axis=0), sum(d * u, axis=1))
    }"""
    x, u = whole(rows, 32), whole(rows)
    d = (x * x).sum(1)[:, None] - 2 * x @ x.T + (x * x).sum(1) + u + 2 * u[:, None]
    other = np.where(np.eye(rows, dtype=bool), np.inf, d).argmin(1)
    assert_all_equal(with_any_threads(td, source, [], x=x, u=u), [other, d.argmax(0), d @ u])
    assert peak_bytes(td, source, x=x, u=u) < d.nbytes / 2


def test_the_first_nan_wins_across_tiles(td):
    source = """fn main(q: f32[M, K], x: f32[N, K]) {
      let s = q @ x.T
      (argmax(s, axis=1), max(s, axis=0))
    }"""
    q, x = whole(300, 9), whole(5000, 9)
    x[[1234, 4321], 0] = np.nan
    s = q @ x.T
    assert_all_equal(td.run(source, q=q, x=x), [np.full(300, 1234), s.max(0)])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("sum(s - max(s, axis=1, keepdims=true), axis=1)", lambda s: (s.T - s.max(1)).sum(0)),
        ("max(s - min(s, axis=0), axis=1)", lambda s: (s - s.min(0)).max(1)),
        ("max(s, axis=1) + s[:, 7]", lambda s: s.max(1) + s[:, 7]),
        ("argmax(s[:, ::-1], axis=1)", lambda s: s[:, ::-1].argmax(1)),
        ("max(s[:, 1:], axis=1)", lambda s: s[:, 1:].max(1)),
        ("max(s + s.T, axis=1)", lambda s: (s + s.T).max(1)),
        ("max(s * (x @ q.T), axis=1)", lambda s: (s * s.T).max(1)),
    ],
)
def test_readers_that_need_more_than_a_tile(td, body, expected):
    source = f"fn main(q: f32[N, K], x: f32[N, K]) {{ let s = q @ x.T\n {body} }}"
    q, x = whole(1100, 9), whole(1100, 9)
    assert_array_equal(td.run(source, q=q, x=x), expected(q @ x.T))


def test_a_loop_may_overwrite_an_operand(td):
    source = """fn main(q: f32[M, K], x: f32[N, K]) {
      var y = q
      for step in range(3) {
        let s = y @ x.T
        y[:, 1] = 0
        y[:, 0] = f32(argmax(s, axis=1) % 5)
      }
      y
    }"""
    q, x = whole(300, 9), whole(5000, 9)
    y = q.copy()
    for _ in range(3):
        y[:, 0], y[:, 1] = (y @ x.T).argmax(1) % 5, 0
    assert_array_equal(td.run(source, q=q, x=x), y)


@pytest.mark.parametrize(
    "body", ["argmax(s, axis=1)", "mean(min(s, axis=0)) + mean(min(s, axis=1))", "sum(s * s)"]
)
def test_a_reduced_table_is_not_stored(td, body):
    source = f"fn main(q: f32[M, K], x: f32[N, K]) {{ let s = q @ x.T\n {body} }}"
    assert peak_bytes(td, source, q=whole(500, 16), x=whole(20000, 16)) < 500 * 20000 * 4 / 10


@pytest.mark.parametrize("shape", [(16, 260), (64, 70), (131, 61)])
def test_layers_take_a_batch_in_bands(td, shape):
    source = """fn main(x: f32[B, T, C], w: f32[C, H], v: f32[H, C]) {
      let h = maximum(x @ w, 0)
      (x + h @ v, max(h, axis=1), argmax(h, axis=2), sum(h > 0))
    }"""
    x, w, v = whole(*shape, 32), whole(32, 1024), whole(1024, 32)
    h = np.maximum(x @ w, 0)
    expected = [x + h @ v, h.max(1), h.argmax(2), (h > 0).sum()]
    assert_all_equal(with_any_threads(td, source, [], x=x, w=w, v=v), expected)
    alone = source.replace("(x + h @ v, max(h, axis=1), argmax(h, axis=2), sum(h > 0))", "h @ v")
    assert peak_bytes(td, alone, x=x, w=w, v=v) < h.nbytes / 2


def test_a_total_over_bands_of_one_item(td):
    source = "fn main(x: f32[B, T, C], w: f32[C, H], y: f32[B, T, H]) { sum(x @ w > y) }"
    x, w, y = whole(8, 260, 32), whole(32, 1024), whole(8, 260, 1024)
    assert td.run(source, x=x, w=w, y=y) == (x @ w > y).sum()
    assert peak_bytes(td, source, x=x, w=w, y=y) < y.nbytes / 2


def test_images_are_convolved_and_pooled_one_by_one(td):
    source = """import nn
    fn main(x: f32[B, C, H, W], w: f32[F, C, 3, 3]) { nn.max_pool2d(nn.conv2d(x, w), 2) }"""
    x, w = whole(33, 4, 50, 50), whole(32, 4, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    y = np.einsum("bchwij,fcij->bfhw", windows, w, optimize=True)
    assert_array_equal(td.run(source, x=x, w=w), y.reshape(33, 32, 24, 2, 24, 2).max((3, 5)))
    assert peak_bytes(td, source, x=x, w=w) < y.nbytes / 2

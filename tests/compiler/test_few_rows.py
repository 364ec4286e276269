"""Layers that meet a small batch, with their weights lying either way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import DTYPES, MODES, with_any_threads

RNG = np.random.default_rng(0)


@MODES
@pytest.mark.parametrize("rows", [5, 7, 12, 15, 17, 32, 61])
@pytest.mark.parametrize(("terms", "columns"), [(1027, 1301), (600, 4099)])
def test_both_layouts(td, options, rows, terms, columns):
    source = """fn main(x: f32[M, K], w: f32[K, N], turned: f32[N, K], b: f32[N]) {
      (maximum(x @ w + b, 0), maximum(x @ turned.T + b, 0))
    }"""
    x, w, b = (np.float32(RNG.normal(0, 1, s)) for s in [(rows, terms), (terms, columns), columns])
    results = with_any_threads(td, source, options, x=x, w=w, turned=w.T.copy(), b=b)
    for result in results:
        assert_allclose(result, np.maximum(np.float64(x) @ w + b, 0), atol=3e-4)


@pytest.mark.parametrize("dtype", ["f64", "i32", "f16"])
@pytest.mark.parametrize("batch", [(2, 3), (4, 8)])
def test_other_types_and_terms(td, dtype, batch):
    source = f"""fn main(x: {dtype}[B, T, K], w: {dtype}[K, N], turned: {dtype}[N, K]) {{
      let columns = transpose(x[0]) * 2
      (x @ w, x @ turned.T, columns.T @ w, x[..., 3:] @ w[3:, 5:],
       (min(x[b, t, k] + w[k, j] for k) for b, t, j),
       (max(abs(x[b, t, k] - turned[j, k]) for k) for b, t, j))
    }}"""
    x, w = RNG.integers(-2, 3, (*batch, 515)), RNG.integers(-2, 3, (515, 2100))
    x[0, 0], w[:, 7] = 2, 2
    x[0, 0, 9] = 1
    expected = [x @ w, x @ w, 2 * x[0] @ w, x[..., 3:] @ w[3:, 5:]]
    expected += [(x[..., None] + w).min(2), np.abs(x[..., None] - w).max(2)]
    x, w = x.astype(DTYPES[dtype]), w.astype(DTYPES[dtype])
    results = with_any_threads(td, source, [], x=x, w=w, turned=w.T.copy())
    for result, right in zip(results, expected, strict=True):
        assert_array_equal(result, right.astype(DTYPES[dtype]))


def test_a_long_sum_keeps_its_accuracy(td):
    source = "fn main(x: f32[M, K], w: f32[K, N]) { x @ w }"
    x, w = np.full((6, 8000), 0.1, np.float32), np.ones((8000, 600), np.float32)
    assert_allclose(td.run(source, x=x, w=w), 8000 * np.float64(x[0, 0]), rtol=1e-5)

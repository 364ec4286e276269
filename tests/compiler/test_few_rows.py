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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "columns"), [(2, 3), (5, 5), (8, 8), (13, 7), (30, 15), (6, 16)])
def test_few_columns_are_read_no_farther_than_their_end(td, dtype, rows, columns):
    td.env = {"TD_GUARD_PAGES": "1"}
    rng = np.random.default_rng(rows)
    x, y = (rng.integers(-4, 5, (3001, n)).astype(dtype) for n in (rows, columns))
    source = "fn main(x: T[K, M], y: T[K, N], z: T[M, K]) { (x.T @ y, z @ y) }"
    for product in td.run(source, x=x, y=y, z=x.T.copy()):
        np.testing.assert_array_equal(product, x.T @ y)


@pytest.mark.parametrize("groups", [(41, 37), (300, 5), (7, 11, 19)])
def test_few_rows_meet_weights_that_lie_in_groups(td, groups):
    rng = np.random.default_rng(0)
    q, w = (np.float32(rng.integers(-4, 5, (*shape, 96))) for shape in ([16], groups))
    axes = ", ".join("abc"[: len(groups)])
    source = f"""fn main(q: f32[M, K], w: f32[{axes.upper()}, K]) {{
      (sum(q[i, k] * w[{axes}, k] for k) + f32(a) for i, {axes})
    }}"""
    first = np.arange(groups[0]).reshape(-1, *[1] * (len(groups) - 1))
    np.testing.assert_array_equal(td.run(source, q=q, w=w), np.inner(q, w) + first)
    before, after = (
        td.command("compile", source, options=["--emit", "ir", "--after", turn], q=q, w=w).stdout
        for turn in ("share scatters", "swap layers")
    )
    assert after.count("nest") > before.count("nest")


@pytest.mark.parametrize(("options", "cpu"), [([], ""), (["--dynamic"], ""), ([], "x86-64-v3")])
@pytest.mark.parametrize(
    ("rows", "columns", "terms"), [(5, 5, 30_011), (7, 13, 300), (24, 9, 2500), (23, 24, 9001)]
)
def test_a_few_long_rows_on_both_sides(td, rows, columns, terms, options, cpu):
    source = f"""fn main(a: f32[B, {rows}, K], b: f32[B, {columns}, K]) {{
      (a[0] @ b[0].T + 1, a @ a.T, (min(a[1, i, k] - b[1, j, k] for k) for i, j))
    }}"""
    a, b = (np.float32(RNG.integers(-4, 5, (2, n, terms))) for n in (rows, columns))
    td.env |= {"TD_GUARD_PAGES": "1", "TD_MAX_CPU": cpu}
    product, grams, least = td.run(source, a=a, b=b, options=options)
    np.testing.assert_array_equal(product, a[0] @ b[0].T + 1)
    np.testing.assert_array_equal(grams, a @ a.swapaxes(1, 2))
    np.testing.assert_array_equal(least, (a[1, :, None] - b[1]).min(2))


def test_a_covariance_of_a_few_long_rows_packs_nothing(td):
    source = "fn main(a: f32[6, 100000]) { a @ a.T }"
    listing = td.command("compile", source, options=["--emit", "ir"]).stdout
    assert td.placing or any(line.count("sum %") >= 6 for line in listing.splitlines())

"""Work that is cut up for threads and caches, at sizes where that starts, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)


def in_every_mode(td, source, **arrays):
    """The results with sizes fixed and open. Any number of threads must give the same bits."""
    for options in [[], ["--dynamic"]]:
        one, three = (td.run(source, options=[*options, "--threads", n], **arrays) for n in (1, 3))
        for x, y in zip(*(r if isinstance(r, tuple) else [r] for r in (one, three)), strict=True):
            assert x.tobytes() == y.tobytes()
        yield one


@pytest.mark.parametrize("count", [0, 37, 2048, 70_001])
def test_scans(td, count):
    source = """
        fn main(n: i32[N], x: f32[N]) {
          let totals = cumsum(n)
          (totals - n, sum(totals * n), totals[::-1], cumsum(x), cumsum(f64(x)), x[n > 0])
        }"""
    n, x = RNG.integers(-9, 9, count, np.int32), RNG.random(count, np.float32)
    totals, sums = np.cumsum(n), np.cumsum(np.float64(x))
    for results in in_every_mode(td, source, n=n, x=x):
        for got, wanted in zip(results[:3], [totals - n, totals @ n, totals[::-1]], strict=True):
            assert_array_equal(got, wanted)
        assert_allclose(results[3], sums, 1e-7)
        assert_allclose(results[4], sums, 1e-13)
        assert_array_equal(results[5], x[n > 0])


SCATTER = """
    fn main(base: f32[K, C], at: i64[N], x: f32[N, C]) {
      var sums = base
      sums[at] += x
      (sums, bincount(at))
    }"""


@pytest.mark.parametrize("count", [5, 11_000, 100_003])
def test_crowded_scatters(td, count):
    base, x = (np.float32(RNG.integers(-4, 5, (rows, 3))) for rows in (41, count))
    at, base[40] = RNG.integers(0, 40, count), -0.0
    wanted = base.copy()
    np.add.at(wanted, at, x)
    for sums, counts in in_every_mode(td, SCATTER, base=base, at=at, x=x):
        assert sums.tobytes() == wanted.tobytes()
        assert_array_equal(counts, np.bincount(at))
    at[[count // 2, -1]] = 77, 88
    assert "index 77 is out of range" in td.error(SCATTER, base=base, at=at, x=x)


@pytest.mark.parametrize("steps", [0, 2, 45])
def test_a_large_stencil_is_tiled_in_time(td, steps):
    source = """
        fn main(start: i64[H, W], steps: i64) {
          var u = start
          for t in range(steps) { u[2:-1, 1:] = u[:-3, 1:] - 3 * u[3:, :-1] + t * start[2:-1, 1:] }
          u
        }"""
    start = RNG.integers(0, 9, (7001, 233))
    u = start.copy()
    for t in range(steps):
        u[2:-1, 1:] = u[:-3, 1:] - 3 * u[3:, :-1] + t * start[2:-1, 1:]
    assert_array_equal(td.run(source, start=start, steps=steps), u)
    if steps > 9 and not td.placing:
        assert td.bench(source, start=start, steps=steps)["kernels"] < steps / 2


@pytest.mark.parametrize("rows", [4000, 4007])
def test_the_variance_of_many_columns_does_not_cancel(td, rows):
    x = np.float32(1e4 + RNG.standard_normal((rows, 300)))
    x[:, 0], x[::32, 1], x[0, 2], x[:, 3] = 0.1, 0, -1e9, np.arange(rows)
    source = "fn main(x: f32[M, N]) { variance(x, axis=0, ddof=1, keepdims=true) }"
    for result in in_every_mode(td, source, x=x):
        assert_allclose(result, np.var(np.float64(x), 0, ddof=1, keepdims=True), 3e-5, 1e-15)


def test_a_streamed_result_at_every_alignment(td):
    source = """
        fn main() {
          let y[i < 13001, j < 1001] = i32(i + 7 * j)
          save("y.npy", y)
        }"""
    td.command("run", source)
    assert_array_equal(
        np.load(td.folder / "y.npy"), np.add.outer(np.arange(13001), 7 * np.arange(1001))
    )


@pytest.mark.parametrize("rows", [0, 3, 50])
def test_a_reduction_that_ignores_an_outer_axis(td, rows):
    source = """
        fn main(a: f32[M, K], b: f32[N, K]) {
          (a[i, 0] * sum(b[j, k] ** 2 for k) + max(b[j, k] for k) for i, j)
        }"""
    a, b = (np.float32(RNG.integers(-4, 5, (n, 20))) for n in (rows, 33))
    for result in in_every_mode(td, source, a=a, b=b):
        assert_array_equal(result, a[:, :1] * (b * b).sum(1) + b.max(1))


@pytest.mark.parametrize(("k", "largest"), [(0, True), (5, True), (20, False), (20, True)])
def test_topk_skips_no_block_that_matters(td, k, largest):
    x = np.float32(RNG.integers(0, 900, (3, 5000)))
    x[1], x[2, [70, 4999]] = np.sort(x[1]), np.nan
    source = f"fn main(x: f32[M, N]) {{ topk(x, {k}, largest={str(largest).lower()})[1] }}"
    keys = np.nan_to_num(x, nan=1e9) * (-1 if largest else 1)
    assert_array_equal(td.run(source, x=x), np.argsort(keys, kind="stable")[:, :k])


@pytest.mark.parametrize(("height", "width", "padding"), [(30, 61, 1), (3, 200, 0), (70, 26, 1)])
def test_windows_are_read_where_they_lie(td, height, width, padding):
    x, w = (np.float32(RNG.integers(-4, 5, s)) for s in [(2, 70, height, width), (19, 70, 3, 3)])
    source = f"""
        import nn
        fn main(x: f32[B, C, H, W], w: f32[F, C, 3, 3]) {{ nn.conv2d(x, w, padding={padding}) }}"""
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    for result in in_every_mode(td, source, x=x, w=w):
        assert_array_equal(result, np.einsum("bchwij,fcij->bfhw", windows, w, optimize=True))


def test_sums_of_sums_are_one_contraction(td):
    source = """fn main(x: f32[C, N], w: f32[F, C, 3]) {
      (sum(sum(x[c, i + k] * w[f, c, k] for c) for k) for f, i < N - 2)
    }"""
    x, w = np.float32(RNG.normal(0, 1, (32, 5000))), np.float32(RNG.normal(0, 1, (40, 32, 3)))
    expected = sum(w[:, :, k] @ x[:, k : 4998 + k] for k in range(3))
    assert_allclose(td.run(source, x=x, w=w), expected, atol=1e-4)
    assert td.bench(source, x=x, w=w)["peak_bytes"] < 2 * expected.nbytes


@pytest.mark.parametrize("rows", [1024, 1059])
def test_bands_of_a_large_matrix_are_reduced_in_strips(td, rows):
    source = """fn main(x: f32[M, N], w: f32[M]) {
      (mean(x, axis=0), variance(x, axis=0), max(x, axis=0), w @ x, sum(i32(x), axis=0))
    }"""
    x, w = np.float32(RNG.normal(5, 2, (rows, 1101))), np.float32(RNG.random(rows))
    x[-1, 7] = 99
    wide = np.float64(x)
    wanted = wide.mean(0), wide.var(0), x.max(0), w @ wide, np.int32(x).sum(0)
    for results in in_every_mode(td, source, x=x, w=w):
        for got, right in zip(results, wanted, strict=True):
            assert_allclose(got, right, rtol=3e-6)
    listings = [
        td.command("compile", source, x=x, w=w, options=["--emit", "ir", "--after", step]).stdout
        for step in ("tile contractions", "split bands")
    ]
    assert ["= loop" in listing for listing in listings] == [False, True]


@pytest.mark.parametrize(("rows", "width"), [(1001, 100), (3001, 64), (2, 20_000), (999, 3)])
def test_rows_of_a_scatter_are_dealt_out(td, rows, width):
    source = """
        fn main(table: f32[V, C], to: i64[B, S], picks: i64[B, S], w: f32[B, S]) {
          var (sums, last) = (table, table)
          sums[to] += table[picks] * w[:, :, none]
          last[to] = table[picks]
          (sums, last)
        }"""
    table = RNG.integers(-9, 9, (rows, width)).astype(np.float32)
    count = min(700, 100_000 // width)
    to, picks = (RNG.integers(0, rows, (3, count)) for _ in range(2))
    to[0, :2] = 0, rows - 1
    w = RNG.integers(-3, 3, to.shape).astype(np.float32)
    sums, last = table.copy(), table.copy()
    np.add.at(sums, to, table[picks] * w[..., None])
    last[to] = table[picks]
    for results in in_every_mode(td, source, table=table, to=to, picks=picks, w=w):
        assert_array_equal(results, [sums, last])


def test_gathered_rows_go_straight_into_a_scatter(td):
    source = """
        fn main(h: f32[V, C], to: i64[E], picks: i64[E]) {
          var sums = zeros_like(h)
          sums[to] += h[picks] * 2
          sums
        }"""
    h, to = np.ones((5000, 64), np.float32), RNG.integers(0, 5000, 20_000)
    report = td.bench(source, h=h, to=to, picks=to[::-1].copy())
    assert td.placing or report["peak_bytes"] < 1.1 * h.nbytes


FORCES = """fn main(p: f32[N, K], m: f32[N]) {
  let d = p - p[:, none]
  let squares = sum(d * d, axis=2)
  let pull = m * rsqrt(squares + 0.1) ** 3
  (sum(d * pull[:, :, none], axis=1), min(squares + 99 * eye(N), axis=0), sum(squares < K, axis=1))
}"""


@pytest.mark.parametrize("axes", [5, 8, 12, 13, 24])
def test_forces_in_many_dimensions(td, axes):
    rng = np.random.default_rng(axes)
    p, m = np.float32(rng.integers(-8, 9, (403, axes)) / 8), np.float32(rng.uniform(1, 2, 403))
    d = np.float64(p - p[:, None])
    squares = (d * d).sum(2)
    force, nearest, near = td.run(FORCES, p=p, m=m)
    expected = (d * (m * (squares + 0.1) ** -1.5)[..., None]).sum(1)
    np.testing.assert_allclose(force, expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(nearest, (squares + 99 * np.eye(403)).min(0))
    np.testing.assert_array_equal(near, (squares < axes).sum(1))


def test_a_pair_is_weighed_once_for_all_its_axes(td):
    source = """fn main(p: f32[2000, 8]) {
      let d = p - p[:, none]
      sum(d * (rsqrt(sum(d * d, axis=2) + 0.1) ** 3)[:, :, none], axis=1)
    }"""
    listing = td.command("compile", source, options=["--emit", "ir", "--after", "merge"]).stdout
    assert "rsqrt" in listing
    assert "rsqrt" not in listing.rsplit(" < 8 {", 1)[1]

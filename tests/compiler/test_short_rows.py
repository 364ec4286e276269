"""Rows so short that several are taken together."""

import re

import numpy as np
import pytest

from support import DTYPES, MODES

RNG = np.random.default_rng(0)

PASSES = """
    import nn
    fn main(x: f32[M, N], labels: i64[M]) {
      let top = max(x, axis=1, keepdims=true)
      let weights = exp(x - top)
      let total = sum(weights, axis=1, keepdims=true)
      let loss[i] = log(total[i, 0]) + top[i, 0] - x[i, labels[i]]
      (weights, weights / total, argmin(x, axis=1), sum(loss), max(loss), std(x, axis=1))
    }"""


@MODES
@pytest.mark.parametrize(
    ("m", "n"),
    [(47, 9), (16, 12), (700, 3), (131, 33), (4099, 20), (49, 64), (50, 65), (250, 128), (9, 129)],
)
def test_passes_over_a_batch_of_rows(td, m, n, options):
    x, labels = RNG.normal(size=(m, n)).astype(np.float32), RNG.integers(0, n, m)
    top = np.float64(x.max(1, keepdims=True))
    weights = np.exp(x - top)
    total = weights.sum(1, keepdims=True)
    loss = (np.log(total) + top)[:, 0] - x[np.arange(m), labels]
    expected = [weights, weights / total, x.argmin(1), loss.sum(), loss.max(), x.std(1, ddof=0)]
    alone, shared = (
        td.run(PASSES, x=x, labels=labels, options=[*options, "--threads", k]) for k in (1, 5)
    )
    for one, other, right in zip(alone, shared, expected, strict=True):
        assert one.tobytes() == other.tobytes()
        np.testing.assert_allclose(one, right, rtol=2e-5)


LOSSES = """
    fn main(x: f32[M, N], labels: i64[M]) {
      (logsumexp(x[i]) - x[i, labels[i]] for i)
    }"""


@pytest.mark.parametrize(("n", "chunks"), [(20, "by 96"), (100, "by 8")])
def test_a_batch_reports_its_first_row_that_fails(td, n, chunks):
    x, labels = RNG.normal(size=(50, n)).astype(np.float32), np.zeros(50, np.int64)
    labels[[19, 21]] = 2**40, 777
    assert f"index {2**40} is out of range" in td.error(LOSSES, x=x, labels=labels)
    if not td.placing:
        listing = td.command("compile", LOSSES, x=x, labels=labels, options=["--emit", "ir"])
        assert chunks in listing.stdout


@pytest.mark.parametrize("dtype", ["bool", "u8", "i16", "bf16", "f32", "i64"])
def test_rows_of_every_open_length_are_turned_and_back(td, dtype):
    source = """
        fn main(x: T[M, N]) {
          let best[i] = argmax(f32(x[i, j]) for j)
          (where(j == best[i], x[i, 0], x[i, j]) for i, j)
        }"""
    for m, n in [(48, 1), (2051, 2), (55, 3), (49, 4), (401, 5), (257, 8), (99, 31)]:
        x = RNG.integers(0, 2 if dtype == "bool" else 100, (m, n)).astype(DTYPES[dtype])
        expected = x.copy()
        expected[np.arange(m), np.float32(x).argmax(1)] = x[:, 0]
        np.testing.assert_array_equal(td.run(source, x=x, options=["--dynamic"]), expected)
    if not td.placing:
        listing = td.command("compile", source, x=x, options=["--dynamic", "--emit", "kernels"])
        assert "split_rows" in listing.stdout
        assert "join_rows" in listing.stdout


@MODES
@pytest.mark.parametrize("d", [2, 3, 5])
def test_rows_may_be_matrices_or_groups(td, d, options):
    source = """
        fn main(a: f32[B, M, 3, D], v: f32[B, M, D]) {
          let moved[b, i, r] = sum(a[b, i, r, k] * v[b, i, k] for k)
          let groups = reshape(a, (B, M * 3 * D))
          let sums = (sum(groups[b, g * D + k] for k < D) for b, g < M * 3)
          (moved, sums, cumsum(a, axis=2), max(a[:, 1:, 1], axis=2))
        }"""
    a = RNG.integers(-9, 9, (2, 301, 3, d)).astype(np.float32)
    v = RNG.integers(-9, 9, (2, 301, d)).astype(np.float32)
    expected = (
        np.einsum("birk,bik->bir", a, v),
        a.sum(3).reshape(2, -1),
        a.cumsum(2),
        a[:, 1:, 1].max(2),
    )
    for got, right in zip(td.run(source, a=a, v=v, options=options), expected, strict=True):
        np.testing.assert_array_equal(got, right)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [16, 20, 50])
def test_an_extreme_passes_on_a_nan_from_any_place(td, dtype, n):
    x = RNG.normal(size=(n + 3, n)).astype(dtype)
    x[np.arange(n), np.arange(n)] = np.nan
    x[-1, :2], x[-2] = (np.inf, -np.inf), -np.inf
    low, high = td.run("fn main(x: T[M, N]) { (min(x, axis=1), max(x, axis=1)) }", x=x)
    np.testing.assert_array_equal(low, x.min(1))
    np.testing.assert_array_equal(high, x.max(1))


@pytest.mark.parametrize(("k", "n"), [(10, 3), (32, 3), (48, 4), (64, 10), (128, 8)])
def test_products_of_many_short_rows(td, k, n):
    a = RNG.integers(-4, 5, (1_200_000 // k + 1, k)).astype(np.float32)
    b = RNG.integers(-4, 5, (k, n)).astype(np.float32)
    product, gram = td.run("fn main(a: f32[M, K], b: f32[K, N]) { (a @ b, a.T @ a) }", a=a, b=b)
    np.testing.assert_array_equal(product, a @ b)
    np.testing.assert_array_equal(gram, a.T @ a)


@pytest.mark.parametrize("n", [2**15 - 1, 2**15, 2**16 + 1, 2**17])
def test_a_sum_of_small_integers_never_wraps(td, n):
    x = np.repeat(np.int16([[-32768], [32767], [1]]), n, axis=1)
    totals, counts = td.run("fn main(x: i16[M, N]) { (sum(x, axis=1), sum(x > 0, axis=1)) }", x=x)
    assert totals.dtype == counts.dtype == np.int64
    assert (totals.tolist(), counts.tolist()) == ([-32768 * n, 32767 * n, n], [0, n, n])


@MODES
@pytest.mark.parametrize(
    "shape", [(64, 2), (1001, 3), (3, 70, 5), (2, 333, 99), (70, 0), (99, 101)]
)
def test_what_all_rows_share_is_repeated(td, shape, options):
    source = """
        fn main(x: u8[..S, C], mean: f32[C], scale: f32[C]) {
          let centred = f32(x) - flip(mean, axis=0)
          (centred * scale, centred > 0)
        }"""
    x = RNG.integers(0, 256, shape, np.uint8)
    mean, scale = RNG.integers(1, 256, (2, shape[-1])).astype(np.float32)
    scaled, is_above = td.run(source, x=x, mean=mean, scale=scale, options=options)
    np.testing.assert_array_equal(scaled, (x - mean[::-1]) * scale)
    np.testing.assert_array_equal(is_above, x > mean[::-1])


def test_a_map_over_short_rows_works_in_place(td):
    source = """
        fn main(start: f32[M, 5], w: f32[5]) {
          var x = start
          while x[0, 0] < 100 { x = x * w + 1 }
          x
        }"""
    start, w = np.ones((20_001, 5), np.float32), np.float32([2, 1, 0, -1, 3])
    expected = np.tile(np.float32([127, 7, 1, 1, 1093]), (len(start), 1))
    np.testing.assert_array_equal(td.run(source, start=start, w=w), expected)
    if not td.placing:
        assert td.bench(source, start=start, w=w)["peak_bytes"] < 1.1 * start.nbytes


@MODES
def test_turned_rows_work_in_place(td, options):
    source = """
        fn main(start: f32[M, N]) {
          var x = start
          while x[0, 0] < 100 { x = x + max(x, axis=1, keepdims=true) }
          x
        }"""
    start = np.tile(np.float32([1, 0, -1, 0, 1, -2, 1]), (40_001, 1))
    np.testing.assert_array_equal(td.run(source, start=start, options=options), start + 127)
    if not td.placing:
        assert td.bench(source, start=start, options=options)["peak_bytes"] < 1.1 * start.nbytes


@pytest.mark.parametrize("m", [2048, 2113, 5000])
def test_the_bands_of_a_narrow_product_are_turned(td, m):
    source = """
        fn main(x: f32[M, K], w: f32[K, N]) {
          let scores = x @ w
          (scores - max(scores, axis=1, keepdims=true), sum(argmin(scores, axis=1)))
        }"""
    x, w = (RNG.integers(-4, 5, shape).astype(np.float32) for shape in [(m, 20), (20, 11)])
    shifted, total = td.run(source, x=x, w=w)
    np.testing.assert_array_equal(shifted, x @ w - (x @ w).max(1, keepdims=True))
    assert total == (x @ w).argmin(1).sum()
    if not td.placing:
        listing = td.command("compile", source, x=x, w=w, options=["--emit", "kernels"])
        assert "split_rows" in listing.stdout


@pytest.mark.parametrize("shape", [(9, 7, 11), (203, 12, 10), (3, 9, 127, 9)])
def test_small_groups_of_short_rows_are_joined(td, shape):
    source = """
        fn main(x: f32[..S, N], w: f32[N]) {
          let top = max(x * w, axis=-1, keepdims=true)
          (x - top, argmin(x, axis=-1))
        }"""
    x, w = (RNG.integers(-9, 9, sizes).astype(np.float32) for sizes in (shape, shape[-1]))
    shifted, places = td.run(source, x=x, w=w)
    np.testing.assert_array_equal(shifted, x - (x * w).max(-1, keepdims=True))
    np.testing.assert_array_equal(places, x.argmin(-1))
    if not td.placing:
        assert (
            "split_rows"
            in td.command("compile", source, x=x, w=w, options=["--emit", "kernels"]).stdout
        )


@pytest.mark.parametrize(("side", "window"), [(7, 3), (7, 7), (8, 9), (7, 13)])
def test_small_planes_are_padded_in_their_lanes(td, side, window):
    source = f"""
        import nn
        fn main(x: f32[B, C, H, H], w: f32[C, 1, K, K]) {{
          nn.conv2d(x, w, padding={window // 2}, groups=C)
        }}"""
    x = np.float32(RNG.integers(-3, 4, (2, 75, side, side)))
    w = np.float32(RNG.integers(-3, 4, (75, 1, window, window)))
    padded = np.pad(x, [(0, 0), (0, 0), *[(window // 2, window // 2)] * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (window, window), axis=(2, 3))
    expected = np.einsum("bchwij,cij->bchw", windows, w[:, 0])
    np.testing.assert_array_equal(td.run(source, x=x, w=w), expected)


@pytest.mark.parametrize("dtype", ["f32", "f64", "i16"])
@pytest.mark.parametrize("side", [3, 5, 7])
def test_small_matrices_whose_lanes_lie_apart(td, dtype, side):
    source = f"fn main(a: {dtype}[N, K, K], b: {dtype}[N, K, K]) {{ (a.T, a @ b.T, a.T @ b) }}"
    a, b = RNG.integers(-9, 10, (2, 70, side, side)).astype(DTYPES[dtype])
    expected = [a.swapaxes(1, 2), a @ b.swapaxes(1, 2), a.swapaxes(1, 2) @ b]
    for result, right in zip(td.run(source, a=a, b=b), expected, strict=True):
        np.testing.assert_array_equal(result, right)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("width", [3, 5, 6, 7, 11])
def test_each_short_row_follows_from_the_last(td, dtype, width):
    source = f"""fn main(x: {dtype}[M, N]) {{
      var y = x
      for t in range(1, M) {{ y[t] = y[t - 1] + x[t] }}
      y
    }}"""
    x = RNG.integers(-9, 10, (200, width)).astype(DTYPES[dtype])
    np.testing.assert_array_equal(td.run(source, x=x), x.cumsum(0))


@pytest.mark.parametrize("shape", [(196608, 8), (100003, 12), (99999, 2, 2)])
def test_the_total_of_many_short_rows_reads_whole_vectors(td, shape):
    source, x = "fn main(x) { sum(x) }", (np.arange(np.prod(shape)) % 7).reshape(shape)
    assert td.run(source, x=np.float32(x)) == x.sum()
    if not td.placing:
        kernels = td.command("compile", source, x=np.float32(x), options=["--emit", "kernels"])
        assert re.search(r"f32x\d+ = load", kernels.stdout)
        assert "stride" not in kernels.stdout


def test_rows_are_not_turned_again_for_each_of_their_columns(td):
    source = "import nn\nfn main(x: f32[49, 7, 13, 49, 9]) { nn.softmax(x, axis=3) }"
    listing = td.command("compile", source, options=["--emit", "ir"]).stdout
    assert "f32[9, 49]" not in listing


@MODES
@pytest.mark.parametrize("block", [24, 32, 128])
def test_quantising_in_blocks(td, block, options):
    source = """fn main(x: f32[M, N]) {
      let scale = max(abs(x), axis=1, keepdims=true) / 128
      (i8(round(x / scale)), u8(x / scale), scale)
    }"""
    x = RNG.normal(size=(1001, block)).astype(np.float32)
    x[5], x[6, 3] = 0, np.nan
    signed, unsigned, scale = td.run(source, x=x, options=options)
    np.testing.assert_array_equal(scale, abs(x).max(1, keepdims=True) / 128)
    with np.errstate(invalid="ignore"):
        steps = np.nan_to_num(x / scale)
    np.testing.assert_array_equal(signed, steps.round().clip(-128, 127))
    np.testing.assert_array_equal(unsigned, np.trunc(steps.clip(0, 255)))


@pytest.mark.parametrize("start", [0, 3, 10])
def test_written_out_rows_of_a_vector_are_turned_whole(td, start):
    source = f"""fn main(x: f32[{start + 5000}]) {{
      (sum(x[{start} + 10 * j + k] for k < 10) for j < 500)
    }}"""
    x = np.float32(RNG.integers(-9, 9, start + 5000))
    td.env |= {"TD_GUARD_PAGES": "1"}
    np.testing.assert_array_equal(td.run(source, x=x), x[start:].reshape(500, 10).sum(1))
    listing = td.command("compile", source, options=["--emit", "ir"]).stdout
    assert td.placing or start % 10 or listing.count("= x[") == 1

"""Long windows that slide by one, which are put together from the totals of short ones."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES, assert_all_equal, whole_numbers, with_any_threads

RNG = np.random.default_rng(0)
draw = whole_numbers(RNG, 9)

ALONG = """fn main(x: f32[B, N], k: f32[K]) {
  let n = N - K + 1
  ((sum(x[b, i:i + K]) - x[b, i] for b, i < n),
   (max(x[b, i + K - 1 - j] for j < K) for b, i < n),
   (sum(if i >= j { i64(x[b, i - j]) } else { 0 } for j < K) for b, i < N))
}"""


@MODES
@pytest.mark.parametrize(
    ("length", "width"), [(5000, 200), (300, 25), (9000, 1001), (130, 37), (80, 24), (40, 40)]
)
def test_windows_along_rows(td, options, length, width):
    x = draw(2, length)
    each, padded = windows(x, width, 1), np.pad(x, [(0, 0), (width - 1, 0)])
    expected = [each.sum(2) - each[..., 0], each.max(2), windows(padded, width, 1).sum(2)]
    assert_all_equal(with_any_threads(td, ALONG, options, x=x, k=draw(width)), expected)


@MODES
def test_windows_down_columns_and_boxes(td, options):
    source = """fn main(x: f32[M, N], y: f32[M, N]) {
      ((sum(x[i + k, j] * y[i + k, j] - abs(y[0, j]) for k < 61) for i < M - 60, j),
       (min(x[i:i + 31, j:j + 27]) for i < M - 30, j < N - 26))
    }"""
    for shape in [(700, 101), (60, 26), (150, 300)]:
        x, y = RNG.permutation(np.prod(shape)).reshape(shape).astype(np.float32), draw(*shape) // 8
        sums, least = td.run(source, options=options, x=x, y=y)
        running = np.pad(np.cumsum(x * y - abs(y[0]), 0, float), [(1, 0), (0, 0)])
        assert_array_equal(sums, running[61:] - running[:-61])
        if least.size:
            assert_array_equal(least, windows(windows(x, 31, 0).min(2), 27, 1).min(2))


def test_a_large_or_missing_value_touches_only_its_own_windows(td):
    source = "fn main(x: f32[N]) { (mean(x[i:i + 500]) for i < N - 499) }"
    x = RNG.uniform(1, 2, 20000).astype(np.float32)
    x[[700, 5000, 12000]] = 1e20, np.nan, np.inf
    assert_allclose(td.run(source, x=x), windows(x, 500).mean(1, dtype=float), rtol=3e-7)


def test_little_is_stored(td):
    source = "fn main(x: f32[N]) { (max(x[i:i + 500]) for i < N - 499) }"
    x = draw(500_000)
    assert "< 500" not in td.command("compile", source, x=x, options=["--emit", "ir"]).stdout
    assert td.bench(source, x=x)["peak_bytes"] < 1.05 * x.nbytes

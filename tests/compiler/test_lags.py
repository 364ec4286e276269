"""Maps whose steps all pass over the same data, and so run in groups."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import whole_numbers, with_any_threads

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 3)


@pytest.fixture(autouse=True)
def guarded(td):
    td.env |= {"TD_GUARD_PAGES": "1"}


def is_grouped(td, source, **arguments):
    options = ["--emit", "ir", "--after", "merge"]
    listing = td.command("compile", source, options=options, **arguments).stdout
    return any(line.count("sum %") >= 4 for line in listing.splitlines())


@pytest.mark.parametrize("lags", [5, 9, 11, 16, 23, 37])
def test_an_autocorrelation(td, lags):
    source = f"""fn main(x: f32[B, T]) {{
      (sum(x[b, t] * x[b, t + k] for t < T - {lags - 1}) + k for b, k < {lags})
    }}"""
    x = whole(70, 3000 + lags - 1)
    columns = [(x[:, :3000] * x[:, k : k + 3000]).sum(1) + k for k in range(lags)]
    assert_array_equal(td.run(source, x=x), np.stack(columns, 1))
    assert td.placing or is_grouped(td, source, x=x)


@pytest.mark.parametrize("lags", [8, 13, 24])
def test_a_cost_volume(td, lags):
    source = f"""fn main(x: f32[C, H, W], y: f32[C, H, W]) {{
      (sum(x[c, i, j + {lags - 1}] * y[c, i + p, j + {lags - 1} - q] for c)
       for p < 2, q < {lags}, i < H - 1, j < W - {lags - 1})
    }}"""
    x, y = whole(20, 41, 49 + lags), whole(20, 41, 49 + lags)
    expected = [
        [(x[:, :40, -50:] * y[:, p : p + 40, lags - 1 - q :][..., :50]).sum(0) for q in range(lags)]
        for p in range(2)
    ]
    assert_array_equal(td.run(source, x=x, y=y), expected)
    assert td.placing or is_grouped(td, source, x=x, y=y)


def test_thresholds_and_moments_have_the_same_bits_with_any_threads(td):
    source = """fn main(x: f32[N], limits: f32[K]) {
      ((sum(x > limits[k]) for k), (mean(x ** k) for k < 6), (max(x * limits[k]) for k))
    }"""
    x, limits = RNG.standard_normal(300_001, np.float32), np.linspace(-2, 2, 19, dtype=np.float32)
    counts, moments, peaks = with_any_threads(td, source, [], x=x, limits=limits)
    assert_array_equal(counts, (x > limits[:, None]).sum(1))
    np.testing.assert_allclose(moments, [(np.float64(x) ** k).mean() for k in range(6)], atol=1e-5)
    assert_array_equal(peaks, (x * limits[:, None]).max(1))


def test_the_pixels_of_a_large_filter_are_no_lags(td):
    source = """fn main(x: f32[C, H, W], w: f32[C, 5, 5]) {
      (sum(x[c, i + p, j + q] * w[c, p, q] for c, p, q) for i < H - 4, j < W - 4)
    }"""
    assert not is_grouped(td, source, x=whole(64, 40, 28), w=whole(64, 5, 5))

"""Reductions and running sums down the columns of large tensors, which go a band at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES, with_any_threads

RNG = np.random.default_rng(0)

# Bands of each height, with a last one of few rows; and rows that are cut in blocks.
SHAPES = pytest.mark.parametrize(
    "shape", [(385, 1400), (771, 701), (1153, 463), (5507, 97), (1665, 333), (67, 8301)]
)


@MODES
@SHAPES
def test_totals(td, options, shape):
    source = """fn main(x: f32[M, N], u: f32[M]) {
      (mean(x, axis=0), variance(x, axis=0), u @ x, min(x, axis=0))
    }"""
    x, u = np.float32(RNG.normal(1000, 1, shape)), np.float32(RNG.uniform(0, 1, shape[0]))
    wide = np.float64(x)
    expected = [wide.mean(0), wide.var(0), u @ wide, x.min(0)]
    for result, right in zip(
        with_any_threads(td, source, options, x=x, u=u), expected, strict=True
    ):
        assert_allclose(result, right, rtol=2e-6)


def test_an_outlier_at_the_top_of_a_band_costs_the_variance_little(td):
    x = np.float32(RNG.normal(0, 1, (2048, 600)))
    x[np.arange(600) * 128 % 2048 + np.arange(600) // 150, np.arange(600)] = RNG.uniform(
        1e5, 1e6, 600
    )
    x[:, 0] = 3e38
    result = td.run("fn main(x: f32[M, N]) { variance(x, axis=0) }", x=x)
    assert result[0] == 0
    assert_allclose(result[1:], np.float64(x).var(0)[1:], rtol=4e-6)


@MODES
def test_mean_and_variance_share_a_pass(td, options):
    source = "fn main(x: f32[M, N]) { (mean(x, axis=0), variance(x, axis=0)) }"
    x = np.zeros((2000, 600), np.float32)
    options = [*options, "--emit", "ir", "--after", "merge"]
    listing = td.command("compile", source, options=options, x=x).stdout
    assert sum("x[" in kernel for kernel in listing.split("\n  }")) == 1


@MODES
@SHAPES
@pytest.mark.parametrize("dtype", ["f32", "i16"])
def test_the_first_extreme_is_found(td, options, shape, dtype):
    source = (
        f"fn main(x: {dtype}[M, N]) {{ (argmax(x, axis=0), max(x, axis=0), argmin(x, axis=0)) }}"
    )
    x = RNG.integers(-100, 100, shape).astype(np.float32 if dtype == "f32" else np.int16)
    if dtype == "f32":
        x[RNG.random(shape) < 0.7 / shape[0]] = np.nan
        x[:, :2] = [np.inf, -np.inf]
    else:
        x[:, :2] = [32767, -32768]
    expected = [x.argmax(0), x.max(0), x.argmin(0)]
    for result, right in zip(with_any_threads(td, source, options, x=x), expected, strict=True):
        assert_array_equal(result, right)


@MODES
@pytest.mark.parametrize("shape", [(90001, 1, 3), (9001, 5, 7), (1153, 3, 311), (257, 64, 65)])
def test_running_sums(td, options, shape):
    source = """fn main(x: f32[M, H, W]) {
      (cumsum(x * x, axis=0), cumsum(x[:, 0] > 0, axis=0), cumsum(cumsum(x, axis=0), axis=0)[::-2])
    }"""
    x = np.float32(RNG.integers(-9, 10, shape) / 8)
    squares, counts, twice = with_any_threads(td, source, options, x=x)
    wide = np.float64(x)
    assert_array_equal(squares, np.float32((wide * wide).cumsum(0)))
    assert_array_equal(counts, (x[:, 0] > 0).cumsum(0))
    assert_array_equal(twice, np.float32(wide.cumsum(0).cumsum(0)[::-2]))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (33, 2)])
def test_running_sums_of_small_open_sizes(td, shape):
    x = np.float32(RNG.integers(0, 10, shape))
    result = td.run("fn main(x: f32[M, N]) { cumsum(x, axis=0) }", options=["--dynamic"], x=x)
    assert_array_equal(result, x.cumsum(0))


def test_an_infinity_stays_in_its_own_running_sum(td):
    x = np.ones((3000, 400), np.float32)
    x[200, 1], x[900, 1], x[2999, 2] = np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        assert_array_equal(td.run("fn main(x: f32[M, N]) { cumsum(x, axis=0) }", x=x), x.cumsum(0))


@pytest.mark.parametrize(
    "shape", [(33, 2, 1, 2), (700, 90, 3, 3), (301, 70, 7, 7), (4000, 25, 4, 1)]
)
def test_statistics_of_small_planes(td, shape):
    source = """fn main(x: f32[B, C, H, W]) {
      let axes = (0, 2, 3)
      let normal = (x - mean(x, axis=axes, keepdims=true)) / std(x, axis=axes, keepdims=true)
      (normal, max(x, axis=axes), sum(x[:, :, :, :1] > 5, axis=axes), sum(x[:, 0], axis=(0, 2)))
    }"""
    x = np.float32(RNG.normal(5, 1, shape) + np.arange(shape[1])[:, None, None] % 3)
    wide, axes = np.float64(x), (0, 2, 3)
    normal = (wide - wide.mean(axes, keepdims=True)) / wide.std(axes, keepdims=True)
    expected = [normal, x.max(axes), (x[..., :1] > 5).sum(axes), wide[:, 0].sum((0, 2))]
    for result, right in zip(with_any_threads(td, source, [], x=x), expected, strict=True):
        assert_allclose(result, right, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("shape", [(20000, 128), (30011, 97)])
def test_a_covariance_does_not_store_its_centred_rows(td, shape):
    source = f"""fn main(x: f32{list(shape)}) {{
      let centred = x - mean(x, axis=0)
      (centred.T @ centred, x.T @ tanh(x))
    }}"""
    x = np.float32(RNG.normal(1, 1, shape))
    wide = np.float64(x)
    centred = wide - wide.mean(0)
    expected = [centred.T @ centred, wide.T @ np.tanh(wide)]
    for result, right in zip(with_any_threads(td, source, [], x=x), expected, strict=True):
        assert_allclose(result, right, atol=1e-5 * len(x))
    alone = source.replace("(centred.T @ centred, x.T @ tanh(x))", "centred.T @ centred")
    assert td.bench(alone, options=["--threads", 2], x=x)["peak_bytes"] < 0.75 * x.nbytes


@MODES
def test_strips_are_written_out_where_the_last_band_is_short(td, options):
    source = "fn main(x: f32[M, N]) { sum(x, axis=0) }"
    x = np.float32(RNG.integers(-9, 9, (1501, 700)))
    assert_array_equal(td.run(source, x=x, options=options), x.sum(0))
    listing = td.command("compile", source, options=[*options, "--emit", "ir"], x=x).stdout
    assert td.placing or listing.count("= x[") > 8

"""Reductions, running sums, sorting and counting."""

import numpy as np
import pytest
from cases import SIZES, check, sample
from core_reference import FLOATS

OF_ANYTHING = ["sum", "prod", "mean", "variance", "std", "any", "all", "logsumexp"]
OF_SOMETHING = ["min", "max", "argmin", "argmax"]
ALONG_ONE_AXIS = ["cumsum", "cumprod", "sort", "argsort"]


def test_axes(td):
    one = ["", "axis=0", "axis=1, keepdims=true", "axis=-1", "keepdims=true"]
    several = ["axis=(0, 2)", "axis=(-1, 1), keepdims=true"]
    cases = [f"{name}(x, {axis})" for name in OF_ANYTHING + OF_SOMETHING for axis in one]
    cases += [f"{name}(x, {axis})" for name in [*OF_ANYTHING, "min", "max"] for axis in several]
    cases += [f"{name}(x, axis={axis})" for name in ALONG_ONE_AXIS for axis in ["none", 0, 1, -1]]
    check(td, cases, x=sample("f32", 3, 2, 9))


@pytest.mark.parametrize("dtype", ["bool", "u8", "i32", "u64", "f16", "bf16", "f64"])
def test_dtypes(td, dtype):
    cases = [f"{name}(x, axis=1)" for name in OF_ANYTHING + OF_SOMETHING + ALONG_ONE_AXIS]
    check(td, cases, floats=dtype if dtype in FLOATS else "f32", x=sample(dtype, 3, 11))


@pytest.mark.parametrize("size", SIZES)
def test_lengths(td, size):
    names = ["sum", "variance", "all", "logsumexp", "cumsum", "sort"]
    cases = [f"{name}(x, axis={axis})" for name in names for axis in [0, 1]]
    cases += [f"{name}(x, axis={a})" for name in ["min", "argmax"] for a in [0, 1] if size or not a]
    check(td, cases, x=sample("f32", 3, size))


def test_nan_and_infinity(td):
    x = sample("f32", 6, 19)
    x[0, [3, 11]] = x[1, 18] = np.nan
    x[2, 5], x[3], x[4] = np.inf, -np.inf, x[4] + 1000
    names = [*OF_SOMETHING, "logsumexp", "any", "sort", "argsort"]
    others = ["sort(x, descending=true)", "(topk(x, 3), topk(x, 16, largest=false), topk(x, 17))"]
    check(td, [f"{name}(x, axis=1)" for name in names] + others, x=x)


def test_options(td):
    check(
        td,
        """
        (variance(x, ddof=1), std(x, axis=0, ddof=1), variance(x, axis=0, ddof=5))
        (variance([10000, 10001, 10002]), mean(3), sum(2.5), max([1, 2]), all(true), any([0, 0]))
        (sum(k, dtype=i8), prod(k[0], dtype=f32), mean(k, dtype=f32), cumsum(k, dtype=i16))
        (argsort(k), argsort(k, descending=true), sort(k, axis=0, descending=true))
        (topk(x, 2), topk(k, 3, axis=0), topk(k, n, largest=false), topk(x, 0), topk(x, 9))
        (nonzero(k), nonzero(x[0] > 0), nonzero(x > 99), nonzero(reshape(k, (2, 2, 9)) > 3))
        (nonzero(x[:, :0]), bincount(abs(k[0])), bincount(k[0, :0]), bincount(k[0] > 0))
        (bincount([1, 1], minlength=n), bincount(abs(k[0]), weights=x[0], minlength=2))
        """,
        x=sample("f32", 4, 9),
        k=sample("i32", 4, 9),
        n=np.array(5),
    )


def test_half_floats_accumulate_in_f32(td):
    x = np.full(5000, 300, np.float16)
    check(td, "(mean(x), std(x), norm(x), logsumexp(x), dot(x / 512, x / 512))", floats="f16", x=x)


def test_inputs_large_enough_for_threads(td):
    names = ["mean", "std", "argmax", "all", "logsumexp", "argsort"]
    cases = [f"{name}(x, axis={axis})" for name in names for axis in ["none", 0, 1]]
    cases += ["(cumsum(k), cumsum(k, axis=0), bincount(flatten(k)), nonzero(k), topk(x, 3))"]
    check(td, cases, x=sample("f32", 301, 517), k=sample("u8", 301, 517))

"""Reductions over all that comes before or after each position, which are read from one scan."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

# The element at `i`, in td and in Python.
ELEMENTS = {
    "sum(x[:i + 1])": lambda x, i: x[: i + 1].sum(),
    "sum(x[k] * k for k < i)": lambda x, i: x[:i] @ np.arange(i),
    "sum(x[i:])": lambda x, i: x[i:].sum(),
    "sum(x[i - k] for k < i + 1)": lambda x, i: x[: i + 1].sum(),
    "sum(x[:N - i])": lambda x, i: x[: len(x) - i].sum(),
    "max(x[:i + 1]) - x[i]": lambda x, i: x[: i + 1].max() - x[i],
    "min(x[i:])": lambda x, i: x[i:].min(),
    "prod(where(x[:i] < 0, -1, 1))": lambda x, i: (-1) ** (x[:i] < 0).sum(),
    "sum(x[:i] > 0)": lambda x, i: (x[:i] > 0).sum(),
    "sum(if k <= i { x[k] } else { 0 } for k)": lambda x, i: x[: i + 1].sum(),
    "sum(if k < i - 3 { x[k] } else { 0 } for k)": lambda x, i: x[: max(i - 3, 0)].sum(),
    "sum(where(arange(N) > 2 * i - 5, x, 0))": lambda x, i: x[max(2 * i - 4, 0) :].sum(),
    "max(if k >= i { x[k] } else { -inf } for k)": lambda x, i: x[i:].max(),
    "(sum(x[k] * x[c] for k < i) for c < N)": lambda x, i: x[:i].sum() * x,
    # The terms of these differ from one position to the next.
    "sum(x[k] * x[i - k] for k < i + 1)": lambda x, i: x[: i + 1] @ x[: i + 1][::-1],
    "sum(x[i + k] * k for k < N - i)": lambda x, i: x[i:] @ np.arange(len(x) - i),
    "sum(x[i + k] * i64(9 * sin(k)) for k < N - i)": lambda x, i: (
        x[i:] @ np.trunc(9 * np.sin(np.arange(len(x) - i)))
    ),
    "sum(x[i - k] * i64(3 * exp(x[k] / 50)) for k < i)": lambda x, i: (
        x[i:0:-1] @ np.trunc(3 * np.exp(x[:i] / 50))
    ),
    "sum(x[:i] > x[i])": lambda x, i: (x[:i] > x[i]).sum(),
    "sum(if k < i { x[k] - i } else { 0 } for k)": lambda x, i: (x[:i] - i).sum(),
    "sum(if k < i { x[k + 1] } else { 0 } for k < N)": lambda x, i: x[1 : i + 1].sum(),
}


@MODES
@pytest.mark.parametrize("element", ELEMENTS)
def test_elements(td, element, options):
    source = f"fn main(x: f32[N]) {{ ({element} for i < N) }}"
    for size in [0, 1, 131] if options else [131]:
        x = np.float32(RNG.integers(-50, 51, size))
        expected = [ELEMENTS[element](x, i) for i in range(size)]
        assert_array_equal(td.run(source, x=x, options=options).ravel(), np.ravel(expected))


@MODES
def test_the_work_is_linear(td, options):
    source = "fn main(x: f32[N]) { (max(x[:i + 1]) + sum(x[i:]) for i < N) }"
    x = np.float32(RNG.integers(-50, 51, 6_000_000))
    expected = np.maximum.accumulate(x) + np.cumsum(x[::-1])[::-1]
    assert_array_equal(td.run(source, x=x, options=options), expected)


@MODES
def test_rows_and_columns_pass_nan_on(td, options):
    source = """fn main(x: f32[M, N]) {
      ((max(x[b, :i + 1]) for b, i < N), (min(x[i:], axis=0) for i < M))
    }"""
    x = np.float32(RNG.normal(size=(70, 90)))
    x[20, 30] = np.nan
    along, down = td.run(source, x=x, options=options)
    assert_array_equal(along, np.maximum.accumulate(x, 1))
    assert_array_equal(down, np.minimum.accumulate(x[::-1])[::-1])

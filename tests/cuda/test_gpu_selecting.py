"""Masks and the top k on a GPU."""

import numpy as np
import pytest
from arrays import assert_equal, launches, normal, whole

from support import MODES


@MODES
@pytest.mark.parametrize("size", [0, 5, 2048, 9001])
def test_masks(gpu, size, options):
    source = """fn main(x: f32[N]) {
      var y = x
      y[x > 1] = 2 * x[x > 1]
      (x[x > 1], nonzero(x < 0)[0], x[x > 9], y, sum(x[x > 0]))
    }"""
    x = whole(size)
    expected = x[x > 1], np.flatnonzero(x < 0), x[:0], np.where(x > 1, 2 * x, x), x[x > 0].sum()
    assert_equal(gpu.run(source, x=x, options=options), expected)


def test_an_assignment_under_a_mask_is_one_kernel(gpu):
    x = normal(10_000)
    source = "fn main(x: f32[N]) { var y = x * x; y[x > 1] = x[x > 1] - 1; y }"
    np.testing.assert_array_equal(gpu.run(source, x=x), np.where(x > 1, x - 1, x * x))
    assert len(launches(gpu)) == 1


def rows_with_ties(dtype, size):
    """The best of one row come last, and other rows are all alike, or all but a few NaN."""
    x = whole(6, size, dtype=dtype, limit=100)
    x[1], x[2], x[3] = np.sort(x[1]), np.sort(x[2])[::-1], 7
    if dtype == "f4":
        x[4, 3:], x[5, ::500], x[5, 1::500], x[5, 2::500] = np.nan, np.nan, np.inf, -np.inf
    return x


@MODES
@pytest.mark.parametrize("dtype", ["f4", "i4"])
@pytest.mark.parametrize(("size", "k"), [(70, 10), (3001, 1), (3001, 10), (5003, 40), (2100, 2100)])
def test_the_top_k_are_the_first_of_a_stable_sort(gpu, dtype, size, k, options):
    x = rows_with_ties(dtype, size)
    source = f"fn main(x) {{ (topk(x, {k})[1], topk(x, {k}, largest=false)[1]) }}"
    falling = np.lexsort((-x, ~np.isnan(x)))
    expected = falling[:, :k], np.argsort(x, kind="stable")[:, :k]
    assert_equal(gpu.run(source, x=x, options=options), expected)
    assert len(launches(gpu)) <= 20

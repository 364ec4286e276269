"""Writes that collide on a GPU give the right sums, the same in every run."""

import math

import numpy as np
import pytest
from arrays import assert_equal, launches, normal, whole

from support import MODES

ADD = "fn main(base, ids: i64[N], x) { var y = base; y[ids] += x; y }"


@MODES
@pytest.mark.parametrize("count", [0, 50, 3000])
def test_scatters_that_collide(gpu, count, options):
    source = """fn main(ids: i64[N], x: f32[N], rows: f32[N, C]) {
      var (few, many, last) = (zeros([10]), zeros([900]), zeros([900]))
      var (table, counts) = (zeros([900, C]), zeros([10], i32))
      few[ids % 10] += x
      many[ids] += x
      last[ids] = x
      table[ids] += rows
      counts[ids % 10] += 1
      (few, many, last, table, counts)
    }"""
    ids, x, rows = np.abs(whole(count, dtype="i8", limit=800)), whole(count), whole(count, 5)
    few, many, last, table = (np.zeros(shape, "f4") for shape in (10, 900, 900, (900, 5)))
    for target, at, amounts in (few, ids % 10, x), (many, ids, x), (table, ids, rows):
        np.add.at(target, at, amounts)
    last[ids] = x
    expected = few, many, last, table, np.bincount(ids % 10, minlength=10)
    assert_equal(gpu.run(source, ids=ids, x=x, rows=rows, options=options), expected)


def exact_sums(base, ids, x):
    return np.float32([math.fsum([first, *x[ids == i]]) for i, first in enumerate(base)])


@MODES
def test_f32_terms_are_added_exactly(gpu, options):
    """Each place has terms of a size of its own, from subnormal to nearly the largest."""
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 270, 20_000)
    x = np.ldexp(normal(len(ids)), ids - 149 + rng.integers(-9, 1, len(ids)))
    base = np.ldexp(normal(270), np.arange(270) - 149)
    result = gpu.run(ADD, base=base, ids=ids, x=x, options=options)
    np.testing.assert_array_equal(result, exact_sums(base, ids, x))


@MODES
def test_terms_that_cancel_or_are_not_finite(gpu, options):
    most = np.finfo("f4").max
    groups = [[1e30, 1e-30, -1e30], [np.inf, 1], [-np.inf, 1], [np.inf, -np.inf], [np.nan, 1]]
    groups += [[most, most, -most], [most, most], [np.inf] * 200, []]
    ids, x = np.repeat(range(9), list(map(len, groups))), np.float32(np.concatenate(groups))
    result = gpu.run(ADD, base=np.full(9, -0.0, "f4"), ids=ids, x=x, options=options)
    expected = [1e-30, np.inf, -np.inf, np.nan, np.nan, most, np.inf, np.inf, 0]
    np.testing.assert_array_equal(result, np.float32(expected))
    assert np.signbit(result[-1])


@pytest.mark.parametrize(("dtype", "size"), [("f4", 10), ("f4", 200_000), ("f8", 10)])
def test_a_scatter_of_floats_is_parallel_and_repeats(gpu, dtype, size):
    ids, x = np.abs(whole(20_000, dtype="i8", limit=9)), normal(20_000).astype(dtype)
    arguments = {"base": np.zeros(size, dtype), "ids": ids, "x": x}
    first = gpu.run(ADD, **arguments)
    np.testing.assert_allclose(first[:10], np.bincount(ids, x), rtol=1e-4)
    assert all(launch["blocks"] * launch["threads"] > 1 for launch in launches(gpu))
    gpu.env["CUDASIM_REVERSED"] = "1"
    np.testing.assert_array_equal(gpu.run(ADD, **arguments), first)


@MODES
@pytest.mark.parametrize(("dtype", "size"), [("i4", 50), ("i8", 50), ("u8", 50), ("i8", 6000)])
def test_counts_that_blocks_keep_for_themselves(gpu, dtype, size, options):
    rng = np.random.default_rng(size)
    limits = np.iinfo(dtype)
    ids, x = rng.integers(0, size, 70_001), rng.integers(limits.min, limits.max, 70_001, dtype)
    expected = np.arange(size, dtype=dtype)
    result = gpu.run(ADD, base=expected, ids=ids, x=x, options=options)
    np.add.at(expected, ids, x)
    np.testing.assert_array_equal(result, expected)
    assert (launches(gpu)[-1]["shared_bytes"] > 0) == (size == 50)


@MODES
def test_a_bad_bin_is_named_while_blocks_count(gpu, options):
    ids = np.zeros(70_000, "i8")
    ids[40_000] = 50
    error = gpu.error(ADD, base=np.zeros(50, "f4"), ids=ids, x=normal(70_000), options=options)
    assert "index 50 is out of range" in error

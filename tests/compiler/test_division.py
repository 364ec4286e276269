"""Division by one number throughout a loop, which partly multiplies and must still be exact."""

import numpy as np
import pytest

from support import DTYPES, MODES

SOURCE = "fn main(x: T[M, N], d: T[M]) { x / d[:, none] }"
ROW = 320


def assert_exact(td, options, x, d):
    with np.errstate(all="ignore"):
        expected = x / d[:, None]
    result = td.run(SOURCE, options=options, x=x, d=d)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(result), ~numbers)
    assert result[numbers].tobytes() == expected[numbers].tobytes()


def near_ties(divisor, bits):
    """Numerators whose quotients are as near to halfway between two floats as any can be."""
    found = [1]
    for shift in bits, bits + 1:
        for gap in range(-7, 8, 2):
            halfway = gap * pow(divisor, -1, 1 << shift) % (1 << shift) | 1 << bits
            found.append((halfway * divisor - gap) >> shift)
    return np.resize(found, ROW)


@MODES
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_quotients_near_ties_round_correctly(td, options, dtype):
    bits = np.finfo(DTYPES[dtype]).nmant + 1
    d = np.random.default_rng(0).integers(1 << bits - 1, 1 << bits, 2000) | 1
    d[:500] = (1 << bits) - 1 - 2 * np.arange(500)
    x = np.array([near_ties(int(divisor), bits) for divisor in d])
    assert_exact(td, options, x.astype(DTYPES[dtype]), (d / 2**bits).astype(DTYPES[dtype]))


@MODES
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_extremes_divide_as_ever(td, options, dtype):
    rng, dtype = np.random.default_rng(1), DTYPES[dtype]
    info = np.finfo(dtype)
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal, info.tiny]

    def anything(count):
        powers = rng.integers(info.minexp - info.nmant, info.maxexp - 1, count)
        numbers = np.ldexp(rng.uniform(-2, 2, count), powers)
        return np.where(rng.random(count) < 0.2, rng.choice(special, count), numbers).astype(dtype)

    rows = 6000
    d = np.ldexp(rng.uniform(1, 2, rows), rng.integers(-info.maxexp // 3, info.maxexp // 3, rows))
    d = np.where(rng.random(rows) < 0.3, anything(rows), d).astype(dtype)
    # One unusual number in a step takes all of it to the divider, so they must be few.
    x = rng.choice([0.0, -0.0, 1.7, -3.1], (rows, ROW)).astype(dtype)
    x[::7] *= 0
    unusual = rng.random(x.shape) < 0.03
    x[unusual] = anything(unusual.sum())
    assert_exact(td, options, x, d)

"""Powers that are taken by roots and products."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support import DTYPES

SPECIAL = [-np.inf, -1, -0.0, 0, 1, 1e-30, -1e30, np.inf, np.nan]


def test_half_powers_keep_the_special_values_of_pow(td):
    x = np.float32([-np.inf, -1, -0.0, 0, 1e-40, 1e-20, 0.3, 7, 1e25, np.inf, np.nan])
    exponents = (-0.5, -1.5, 0.25, 1.5, 2.5)
    results = td.run(f"fn main(x: f32[N]) {{ [x ** p for p in {exponents}] }}", x=x)
    for result, exponent in zip(results, exponents, strict=True):
        with np.errstate(all="ignore"):
            assert_allclose(result, np.float32(np.float64(x) ** exponent), 3e-7)


def test_half_powers_have_a_derivative_at_zero(td):
    source = "fn main(x: f32[N]) { grad(|x| sum(x ** 1.5 + x ** 2.5))(x) }"
    assert td.run(source, x=np.float32([0, 4])).tolist() == [0, 23]


def assert_is_power(result, x, exponent, ulps):
    with np.errstate(all="ignore"):
        exact = np.longdouble(x) ** exponent
        rounded = exact.astype(x.dtype)
    is_plain = np.isfinite(rounded) & (rounded != 0)
    np.testing.assert_array_equal(result[~is_plain], rounded[~is_plain])
    assert (np.signbit(result) == np.signbit(rounded))[~np.isnan(rounded)].all()
    assert (
        abs(result[is_plain] - exact[is_plain]) <= ulps * np.spacing(abs(rounded[is_plain]))
    ).all()


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_whole_exponents(td, dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([SPECIAL, rng.uniform(0.5, 2, 5000) * rng.choice([-1, 1], 5000)])
    x, exponents = x.astype(DTYPES[dtype]), (9, 12, 31, 64, -9, -13)
    source = f"""fn main(x: T[N]) {{
      (stack([x ** p for p in {exponents}]), (x ** (8 - k) for k < 9), x[:, none] ** arange(40))
    }}"""
    constant, few, many = td.run(source, x=x)
    for result, exponent in zip(constant, exponents, strict=True):
        assert_is_power(result, x, exponent, 1)
    for exponent in range(9):
        assert_is_power(few[8 - exponent], x, exponent, 7)
    for exponent in range(40):
        assert_is_power(many[:, exponent], x, exponent, 1.2)

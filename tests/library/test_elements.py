"""Constructors, and the functions that work element by element."""

import numpy as np
import pytest
from cases import SIZES, check, sample
from core_reference import FLOAT_FUNCTIONS, FLOATS

from support import DTYPES

MATHS = [name for name in FLOAT_FUNCTIONS if name != "atan2"] + ["rsqrt", "erf", "sigmoid"]
OF_ANY_TYPE = ["abs", "sign", "floor", "ceil", "round", "isnan", "isinf"]
SPECIAL = [0.0, -0.0, 1, -1, 0.5, 1.5, -2.5, 50, -50, np.inf, -np.inf, np.nan]


def test_constructors(td):
    check(
        td,
        """
        (zeros([2, 3]), zeros(3), zeros([]), zeros([0, 2]), ones((2, 1), dtype=u8), ones(2, bool))
        (full([2], 7), full([2], 0.5), full([2], true), full([2], 2.9, dtype=i32))
        (full([2, 3], [1, 2, 3]), full([2], x[0, 0]))
        (zeros_like(x), ones_like(x, dtype=i16), full_like(x, 2), full_like([1, 2], 2.9))
        (arange(5), arange(2, 11, 3), arange(5, 0, -2), arange(3, 1))
        (arange(0), arange(4, dtype=u8))
        (arange(0, 1, 0.1), arange(2.5), arange(1, -1, -0.75), arange(n), arange(n, 9), arange(-n))
        (linspace(0, 1, 5), linspace(2, 3, 4, endpoint=false), linspace(1, 2, 1), linspace(0, 1, 0))
        (linspace(-1, 1), linspace(-5, 5, 4, dtype=i32), linspace(0, x[0, 0], n))
        (eye(3), eye(2, 4, 1), eye(4, 2, k=-1, dtype=i8), eye(0), eye(n))
        (pi, inf, -inf, nan)
        """,
        x=sample("f32", 2, 3),
        n=np.array(4),
    )


def test_literals_reach_f64_unrounded(td):
    check(
        td,
        """
        (full([2], 0.1, dtype=f64), full([2], [0.1, 0.2], dtype=f64), full_like(x, 0.1))
        (arange(0, 1, 0.1, dtype=f64), linspace(0.1, 0.7, 7, dtype=f64), pi * x, clip(x, -0.1, 0.1))
        (pad(x, 1, constant_values=0.1), sum([0.1, 0.2], dtype=f64), sigmoid(0.1) * x)
        """,
        floats="f64",
        x=sample("f64", 3),
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_maths(td, dtype):
    special = np.array(SPECIAL, DTYPES[dtype])
    x = np.concatenate([special, sample(dtype, 43), special])
    cases = [f"{name}(x)" for name in MATHS + OF_ANY_TYPE]
    cases += ["atan2(x, y)", "minimum(x, y)", "maximum(x, y)", "clip(x, -0.5, y)", "where(x, y, 2)"]
    check(td, cases, floats=dtype, x=x, y=np.roll(x, 5))


@pytest.mark.parametrize("dtype", ["bool", "u8", "i32", "u64"])
def test_maths_of_integers(td, dtype):
    cases = [f"{name}(x)" for name in ["sqrt", "sigmoid", *OF_ANY_TYPE] if name != "round"]
    check(
        td, [*cases, "minimum(x, y)", "where(y, x, y)"], x=sample(dtype, 19), y=sample(dtype, 2, 19)
    )


def test_every_length(td):
    arrays = {f"x{size}": sample("f32", size) for size in SIZES}
    check(td, [f"(sigmoid({x}), sign({x}), isinf({x}))" for x in arrays], **arrays)


def test_options(td):
    check(
        td,
        """
        (round(x * 100, 1), round(x * 100, decimals=-1), round(k), round(k * 5, -1), round(k, 2))
        (clip(x, min=0), clip(x, max=0), clip(x, 1, -1), clip(k, -2, 3), clip(x, none, none))
        (where(x > 0, 1, 0), where(x > 0, x, -inf), where([true, false], [[1], [2]], 0))
        (sign(-2), sign(0.5), abs([-1, 2]), isnan([nan, 1]), isinf(-inf), sigmoid([0, 1]))
        """,
        x=sample("f32", 11),
        k=sample("i32", 11),
    )

"""A variance down columns reads its data once, however it is written."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

SPELLINGS = [
    "variance(x, axis=0)",
    "(variance(x[:, j]) for j)",
    "mean((x - mean(x, axis=0)) ** 2, axis=0)",
    "let d = x - sum(x, axis=0, keepdims=true) / M; sum(d * d, axis=0) / M",
    "let c[j] = mean(x[i, j] for i); (mean((x[i, j] - c[j]) ** 2 for i) for j)",
    "variance(x[:, :, none], axis=0)[:, 0]",
    "variance(x.T, axis=1)",
]


def program(body, dtype="f32"):
    return f"fn main(x: {dtype}[M, N]) {{ {body} }}"


@MODES
@pytest.mark.parametrize("body", SPELLINGS)
def test_every_spelling_has_one_pass(td, body, options):
    source = program(f"(mean(x, axis=0), {{ {body} }})")
    x = np.float32(RNG.normal(50, 1, (1700, 130)))
    assert_allclose(td.run(source, x=x, options=options)[1], np.float64(x).var(0), 2e-6)
    options = [*options, "--emit", "ir", "--after", "merge"]
    listing = td.command("compile", source, options=options, x=x).stdout
    assert td.placing or sum("x[" in kernel for kernel in listing.split("\n  }")) == 1


@MODES
@pytest.mark.parametrize("shape", [(0, 40), (1, 40), (3, 40), (65, 1100), (4099, 17), (5000, 33)])
def test_any_height(td, shape, options):
    x = RNG.integers(-999, 999, shape).astype(np.int16)
    result = td.run(program("sum((x - mean(x, axis=0)) ** 2, axis=0)", "i16"), x=x, options=options)
    assert_allclose(result, x.var(0) * len(x) if len(x) else np.zeros(40), 3e-6)


@pytest.mark.parametrize(
    ("centre", "compute"),
    [
        ("mean(x[1:], axis=0)", lambda x: x[1:].mean(0)),
        ("mean(flip(x, axis=1), axis=0)", lambda x: x.mean(0)[::-1]),
        ("flip(mean(x, axis=0), axis=0)", lambda x: x.mean(0)[::-1]),
        ("sum(x, axis=0) / (M - 100)", lambda x: x.sum(0) / (len(x) - 100)),
        ("sum(x, axis=0) * 0.001", lambda x: x.sum(0) * 0.001),
        ("mean(x * x, axis=0)", lambda x: (x * x).mean(0)),
        ("max(x, axis=0) / M", lambda x: x.max(0) / len(x)),
        ("mean(x, axis=1, keepdims=true)", lambda x: x.mean(1, keepdims=True)),
        ("mean(x, axis=1)", lambda x: x.mean(1)),
    ],
)
def test_deviations_from_anything_else_are_as_written(td, centre, compute):
    x = np.float32(RNG.normal(np.arange(512) / 100, 1, (512, 512)))
    result = td.run(f"fn main(x: f32[M, M]) {{ sum((x - {centre}) ** 2, axis=0) }}", x=x)
    assert_allclose(result, ((x - compute(np.float64(x))) ** 2).sum(0), 1e-5)


@MODES
def test_numbers_that_are_not_finite(td, options):
    x = np.float32(RNG.normal(0, 1, (700, 120)))
    x[0, 0], x[699, 1], x[300, 2], x[5::2, 3] = np.inf, -np.inf, np.nan, 1e25
    result = td.run(program(SPELLINGS[2]), x=x, options=options)
    assert_array_equal(result[:4], [np.nan, np.nan, np.nan, np.inf])
    assert np.isfinite(result[4:]).all()


def test_each_item_of_a_batch_and_its_gradient(td):
    source = """fn main(x: f64[B, M, N]) {
      value_and_grad(|x| sum(variance(x, axis=1) ** 2))(x)
    }"""
    x = RNG.normal(3, 2, (2, 600, 200))
    value, gradient = td.run(source, x=x)
    spread = x.var(1, keepdims=True)
    assert_allclose(value, (spread**2).sum(), 1e-12)
    assert_allclose(gradient, 4 * spread * (x - x.mean(1, keepdims=True)) / 600, 1e-9, 1e-12)

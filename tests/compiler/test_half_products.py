"""Large products of bf16s. Some processors take their terms in pairs, if nothing is subnormal."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import DTYPES, MODES, whole_numbers, with_any_threads

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 3)
BF16 = DTYPES["bf16"]

FORMS = {
    "a @ b": lambda a, b: a @ b,
    "a.T @ b": lambda a, b: a.T @ b,
    "a @ b.T": lambda a, b: a @ b.T,
}


def program(form):
    """Its result is not rounded."""
    return f"fn main(x: bf16[_, _], y: bf16[_, _]) {{ let (a, b) = (f32(x), f32(y)); {form} }}"


def operands(form, m, k, n):
    a, b = whole(m, k), whole(k, n)
    return a.T.copy() if "a.T" in form else a, b.T.copy() if "b.T" in form else b


def run(td, form, a, b, options=()):
    td.env |= {"TD_GUARD_PAGES": "1"}
    return td.run(program(form), x=a.astype(BF16), y=b.astype(BF16), options=options)


@pytest.mark.parametrize(
    ("form", "sizes", "options"),
    [
        ("a @ b", (130, 257, 131), []),
        ("a @ b", (1100, 162, 25), []),
        ("a @ b.T", (33, 201, 700), []),
        ("a.T @ b", (600, 25, 590), []),
        ("a @ b.T", (50, 77, 65), ["--dynamic"]),
        ("a @ b", (50, 0, 65), ["--dynamic"]),
    ],
)
def test_shapes(td, form, sizes, options):
    a, b = operands(form, *sizes)
    assert_array_equal(run(td, form, a, b, options), FORMS[form](a, b))


@pytest.mark.parametrize(("left", "right"), [(-130, 100), (100, -130), (-70, -70), (-55, -55)])
def test_subnormal_factors_and_products_count(td, left, right):
    a, b = operands("a @ b", 170, 170, 170)
    a, b = np.ldexp(a, left), np.ldexp(b, right)
    assert_array_equal(run(td, "a @ b", a, b), np.float32(np.float64(a) @ b))


def test_a_difference_that_is_subnormal_counts(td):
    a, b = np.zeros((2, 170, 170), np.float32)
    a[:, :2] = np.ldexp([129, -130], -66)
    b[:2] = np.ldexp([[129], [128]], -66)  # 129 * 129 - 130 * 128 is 1.
    assert_array_equal(run(td, "a @ b", a, b), np.full(a.shape, 2.0**-132))


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_term_that_is_not_finite_spoils_only_its_row(td, value):
    a, b = operands("a @ b", 170, 171, 170)
    a[5, 7] = a[9, 170] = value
    with np.errstate(invalid="ignore"):
        assert_array_equal(run(td, "a @ b", a, b), a @ b)


@MODES
def test_a_layer_has_the_same_bits_on_any_threads(td, options):
    source = "fn main(x: bf16[B, T, K], w: bf16[N, K]) { (maximum(x @ w.T + 1, 0), 0) }"
    x, w = (RNG.standard_normal(shape).astype(BF16) for shape in [(3, 70, 300), (140, 300)])
    y, _ = with_any_threads(td, source, options, x=x, w=w)
    wanted = np.maximum(np.float64(x) @ np.float64(w).T + 1, 0)
    np.testing.assert_allclose(np.float64(y), wanted, rtol=0.01, atol=0.01)


def test_the_instruction_is_used(td):
    processor = Path("/proc/cpuinfo").read_text()
    if "avx512_bf16" not in processor or "AMD" not in processor or os.environ.get("TD_MAX_CPU"):
        pytest.skip("it needs an AMD processor with AVX-512's bf16 instructions")
    a, b = (x.astype(BF16) for x in operands("a @ b", 170, 170, 170))
    listing = td.command("compile", program("a @ b"), x=a, y=b, options=["--emit", "asm"])
    assert td.placing or "vdpbf16ps" in listing.stdout

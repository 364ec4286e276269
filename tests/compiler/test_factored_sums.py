"""Sums of several factors over several axes, which are taken two factors at a time."""

import math
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)
NAMES = "ABCDEFGHIJ"


def whole(*shape, dtype=np.float32):
    return RNG.integers(-2, 3, shape).astype(dtype)


def spelled(formula):
    """The program for an einsum formula."""
    operands, result = formula.split("->")
    operands = operands.split(",")
    term = " * ".join(f"{NAMES[i]}[{', '.join(axes)}]" for i, axes in enumerate(operands))
    body = f"sum({term} for {', '.join(sorted(set(''.join(operands)) - set(result)))})"
    body = f"({body} for {', '.join(result)})" if result else body
    return f"fn main({', '.join(NAMES[: len(operands)])}) {{ {body} }}"


def check(td, formula, sizes, options=(), dtype=np.float32):
    shapes = [[sizes[axis] for axis in axes] for axes in formula.split("->")[0].split(",")]
    operands = [whole(*shape, dtype=dtype) for shape in shapes]
    result = td.run(spelled(formula), options=options, **dict(zip(NAMES, operands, strict=False)))
    expected = np.einsum(formula, *(x.astype(np.float64) for x in operands), optimize=True)
    assert_allclose(result, expected, atol=1e-6 * np.abs(expected).max(initial=0), rtol=0)


# As written, each has 10^13 terms or more, and would outlast the test.
ENDLESS = {
    "ij,jk,kl,lm->im": 400,
    "ij,jk,kl,lm,m->i": 500,
    "ijk,ia,jb,kc->abc": 150,
    "pqrs,pi,qj,rk,sl->ijkl": 45,
    "ab,bc,cd,de,ef,fa->": 200,
    "ijm,kln->": 200,
}


@MODES
@pytest.mark.parametrize("formula", ENDLESS)
def test_the_work_is_that_of_the_pairs(td, formula, options):
    check(td, formula, dict.fromkeys(formula, ENDLESS[formula]), options, np.float64)


@pytest.mark.parametrize("thin", "il")
def test_open_sizes_choose_their_order_as_they_run(td, thin):
    sizes = dict.fromkeys("ijkl", 600) | {thin: 20}
    a, b, c = (whole(sizes[rows], sizes[columns]) for rows, columns in ["ij", "jk", "kl"])
    report = td.bench(spelled("ij,jk,kl->il"), A=a, B=b, C=c, options=["--dynamic"])
    assert report["peak_bytes"] < b.nbytes


def random_formula(r):
    axes = "ijklmn"[: r.randint(3, 6)]
    operands = ["".join(r.sample(axes, r.randint(1, 3))) for _ in range(r.randint(2, 5))]
    used = sorted(set("".join(operands)))
    if len(used) < 3:
        return random_formula(r)
    result = r.sample(used, r.randint(0, len(used) - 2))
    sizes = {axis: r.choice([1, 2, 3, 8, 13, 32]) for axis in used}
    while math.prod(sizes.values()) < 1 << 19:
        sizes[r.choice(used)] *= r.choice([2, 3])
    return f"{','.join(operands)}->{''.join(result)}", sizes


@pytest.mark.parametrize("seed", range(int(os.environ.get("TD_RANDOM_PROGRAMS", "24"))))
def test_random_formulas(td, seed):
    r = random.Random(seed)
    dtype = r.choice([np.float32, np.float32, np.float64, np.int64])
    check(td, *random_formula(r), r.choice([[], ["--dynamic"]]), dtype)


def test_more_factors_than_are_taken_apart(td):
    check(td, "ij,jk,kl,i,j,k,l,ij,jk,kl->il", dict.fromkeys("ijkl", 30), dtype=np.int64)


@pytest.mark.parametrize("empty", "ijkl")
def test_an_open_size_may_be_empty(td, empty):
    check(td, "ij,jk,kl->il", dict.fromkeys("ijkl", 70) | {empty: 0}, ["--dynamic"])


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


SPELLINGS = {
    "whole arrays": (
        "sum(a[:, :, none, none] * b[:, :, none] * c, axis=[1, 2])",
        lambda a, b, c: a @ b @ c,
    ),
    "negated and scaled": (
        "(sum(-a[i, j] * 0.5 * b[j, k] * c[k, l] for j, k) for i, l)",
        lambda a, b, c: -0.5 * a @ b @ c,
    ),
    "computed factors": (
        "(sum((a[i, j] - 1) * exp(b[k, j]) * c[k, l] for j, k) for i, l)",
        lambda a, b, c: (a - 1) @ np.exp(b.T) @ c,
    ),
    "a weight after the product": (
        "(sum(a[i, k] * b[k, j] * c[0, k] / (3 + c[1, k] ** 2) for k) for i, j)",
        lambda a, b, c: a * (c[0] / (3 + c[1] ** 2)) @ b,
    ),
    "a scale for each result": (
        "(sum(c[i, j] * a[i, k] * b[k, j] / 8 for k) for i, j)",
        lambda a, b, c: c * (a @ b) / 8,
    ),
    "a mask": (
        "(sum(if c[0, n] > 0 { a[n, i] * b[n, j] } else { 0 } for n) for i, j)",
        lambda a, b, c: a.T * (c[0] > 0) @ b,
    ),
    "a mask that guards a read": (
        "(sum(if c[0, n] > 9 { a[n + 1, i] * b[n, j] } else { 0 } for n) for i, j) + 1",
        lambda a, b, c: np.ones_like(a),
    ),
    "products added and subtracted": (
        "(sum(a[i, k] * b[k, j] - (c[i, k] * a[k, j] - b[i, k] * c[j, k]) for k) for i, j)",
        lambda a, b, c: a @ b - c @ a + b @ c.T,
    ),
    "rows of a mapped function": (
        "let f = |p| (sum(p[j] * b[j, k] * c[k, l] for j, k) for l)\n(f(nn.softmax(a[i])) for i)",
        lambda a, b, c: softmax(a) @ b @ c,
    ),
    "two in one nest, and reduced": (
        "(max(sum(a[i, j] * b[j, k] * c[k, l] for j, k)"
        " - sum(c[i, j] * a[k, j] * b[l, k] for j, k) for l) for i)",
        lambda a, b, c: (a @ b @ c - c @ a.T @ b.T).max(1),
    ),
    "in a loop": (
        "var x = b\n"
        "for _ in range(3) { x = (sum(a[i, j] * x[j, k] * c[k, l] for j, k) for i, l) / 64 }\nx",
        lambda a, b, c: a @ a @ a @ b @ c @ c @ c / 64**3,
    ),
    "a sum for a divisor": (
        "(sum(a[i, k] * b[i, j] / sum(c[i, r] ** 2 * c[r, j] ** 2 for r) for i) for k, j)",
        lambda a, b, c: a.T @ (b / (c**2 @ c**2)),
    ),
    "a tangent": (
        "jvp(|b| (sum(a[i, j] * b[j, k] * b[k, l] for j, k) for i, l), b, c)[1]",
        lambda a, b, c: a @ (b @ c + c @ b),
    ),
    "a second derivative": (
        "let f = |b| sum(a[i, j] * b[j, k] * b[k, i] for i, j, k)\n"
        "grad(|b| sum(grad(f)(b) * c))(b)",
        lambda a, b, c: (a @ c + c @ a).T,
    ),
    "a gradient": (
        "grad(|b| sum((sum(a[i, j] * b[j, k] * c[k, l] for j, k) for i, l) ** 2))(b)",
        lambda a, b, c: 2 * a.T @ (a @ b @ c) @ c.T,
    ),
}


@MODES
@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(td, name, options):
    body, meaning = SPELLINGS[name]
    a, b, c = RNG.standard_normal((3, 70, 70))
    source = f"import nn\nfn main(a: f64[N, N], b: f64[N, N], c: f64[N, N]) {{\n{body}\n}}"
    expected = meaning(a, b, c)
    result = td.run(source, a=a, b=b, c=c, options=options)
    assert_allclose(result, expected, atol=1e-13 * np.abs(expected).max(), rtol=0)


# Its best order takes the last two factors first.
CHAIN = spelled("ij,jk,k->i")


def as_written(a, b, c):
    with np.errstate(all="ignore"):
        return (a[:, :, None] * b * c).sum((1, 2))


@MODES
@pytest.mark.parametrize(
    ("a", "b", "c"),
    [(1e30, 1e-25, 1e-25), (1e11, 1e-22, 1e-22), (1e-30, 1e25, 1e25)],
    ids=["underflow", "subnormal", "overflow"],
)
def test_no_new_product_leaves_the_range(td, a, b, c, options):
    a, b, c = (
        np.full(shape, x, np.float32) for x, shape in [(a, (80, 80)), (b, (80, 80)), (c, 80)]
    )
    assert_allclose(td.run(CHAIN, A=a, B=b, C=c, options=options), as_written(a, b, c), rtol=1e-5)


@MODES
def test_infinity_meets_each_term(td, options):
    a, b, c = (np.ones(shape, np.float32) for shape in [(80, 80), (80, 80), 80])
    a[3, 5], a[4, 6], b[5, 7] = np.inf, np.inf, 0
    result = td.run(CHAIN, A=a, B=b, C=c, options=options)
    assert_array_equal(result[2:5], [6399, np.nan, np.inf])


@MODES
def test_a_mask_hides_nan(td, options):
    source = """fn main(x: f32[N, C]) {
      (sum(if not isnan(x[n, 0]) { x[n, i] * x[n, j] } else { 0 } for n) for i, j)
    }"""
    x = whole(500, 40)
    x[7] = np.nan
    kept = np.delete(x, 7, 0)
    assert_array_equal(td.run(source, x=x, options=options), kept.T @ kept)


@pytest.mark.parametrize(
    "term", ["a[i, k] * b[k, j] * a[0, k]", "a[i, k] * b[k, j] - b[i, k] * a[k, j]"]
)
def test_they_become_matrix_products(gpu, term):
    gpu.require_simulator()
    source = f"fn main(a: f32[N, N], b: f32[N, N]) {{ (sum({term} for k) for i, j) }}"
    gpu.run(source, a=whole(410, 410), b=whole(410, 410))
    assert gpu.journal()["library"]


@MODES
def test_a_partial_sum_is_never_far_larger_than_the_operands(td, options):
    a, b, c = whole(200_000, 12), whole(12, 12, 12), whole(200_000, 12)
    report = td.bench(spelled("ni,oij,nj->no"), A=a, B=b, C=c, options=options)
    assert report["peak_bytes"] < 2 * a.nbytes


@MODES
def test_a_gradient_stores_no_product_of_two_factors(td, options):
    source = """fn main(x: f32[N, I], a: f32[I, R], b: f32[R, O]) {
      grad(|a| sum((sum(x[n, i] * a[i, r] * b[r, o] for i, r) for n, o) ** 2))(a)
    }"""
    x, a, b = whole(300, 300), whole(300, 40), whole(40, 300)
    assert td.bench(source, x=x, a=a, b=b, options=options)["peak_bytes"] < 8 * x.nbytes


def test_on_a_gpu(gpu):
    check(gpu, "ij,jk,kl,lm->im", dict.fromkeys("ijklm", 40))

"""Sums over all pairs, in which (i, j) and (j, i) share the costly part of their terms."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

HEAD = """fn main(p: f32[N, 3], m: f32[N]) {
  let d[i, j, c] = p[j, c] - p[i, c]
  let r2 = sum(d * d, axis=2)
"""


def wrapped(d):
    return d - 4 * np.round(d / 4)


def apart(r2):
    return np.where(np.eye(len(r2)), np.inf, r2)


# Each is the rest of the program, and its meaning.
SHARING = {
    "force": (
        "sum(d * (m * rsqrt(r2 + 0.1) ** 3)[:, :, none], axis=1)",
        lambda d, r2, m: (d * (m * (r2 + 0.1) ** -1.5)[..., None]).sum(1),
    ),
    "energy without the diagonal": (
        "sum(if i != j { m[i] * m[j] / sqrt(r2[i, j]) } else { 0.0 } for i, j)",
        lambda d, r2, m: (m[:, None] * m / np.sqrt(apart(r2))).sum(),
    ),
    "a diagonal of its own": (
        "(sum(if i == j { 100 * m[i] } else { m[j] * exp(-r2[i, j]) } for j) for i)",
        lambda d, r2, m: np.exp(-apart(r2)) @ m + 100 * m,
    ),
    "periodic": (
        """let e = d - 4 * round(d / 4)
        sum(e * exp(-sum(e * e, axis=2))[:, :, none], axis=1)""",
        lambda d, r2, m: (wrapped(d) * np.exp(-(wrapped(d) ** 2).sum(2))[..., None]).sum(1),
    ),
    "odd": (
        "(sum(m[j] * sin(m[j] - m[i]) for j) for i)",
        lambda d, r2, m: np.sin(m - m[:, None]) @ m,
    ),
    "a weighted mean": (
        "(exp(-r2) @ m) / sum(exp(-r2), axis=1)",
        lambda d, r2, m: np.exp(-r2) @ m / np.exp(-r2).sum(1),
    ),
    "a cut-off": (
        "(sum(if r2[i, j] < 1.01 { log(1 + r2[i, j]) } else { 0.0 } for j) for i)",
        lambda d, r2, m: np.where(r2 < 1.01, np.log(1 + r2), 0).sum(1),
    ),
    "a triangle": (
        "(sum(where(j < i, exp(-r2)[i, j], 0.0) for j) for i)",
        lambda d, r2, m: np.tril(np.exp(-r2), -1).sum(1),
    ),
    "a count": ("sum(sqrt(r2) < 1.01, axis=1)", lambda d, r2, m: (r2 < 1.01**2).sum(1)),
}

# These only look as if they were symmetric.
LOOKALIKES = {
    "shifted": (
        "(sum(exp(-(m[j] - m[i] + 0.5) ** 2) for j) for i)",
        lambda d, r2, m: np.exp(-((m - m[:, None] + 0.5) ** 2)).sum(1),
    ),
    "not even": (
        "(sum(exp(m[j] - m[i]) for j) for i)",
        lambda d, r2, m: np.exp(m - m[:, None]).sum(1),
    ),
    "a width for each": (
        "sum(exp(-r2 / m), axis=1)",
        lambda d, r2, m: np.exp(-r2 / m).sum(1),
    ),
    "reversed": (
        "(sum(exp(-(m[N - 1 - j] - m[i]) ** 2) * m[j] for j) for i)",
        lambda d, r2, m: np.exp(-((m[::-1] - m[:, None]) ** 2)) @ m,
    ),
    "two columns": (
        "(sum(cos(m[j] - p[i, 0]) for j) for i)",
        lambda d, r2, m: np.cos(m + d[:, :1, 0]).sum(1),
    ),
    "the sign of a zero": (
        "(sum(atan2(sin(m[j] - m[i]), -1.0) for j) for i)",
        lambda d, r2, m: np.arctan2(np.sin(m - m[:, None]), -1).sum(1),
    ),
}


def points(n):
    """Distinct ones on a grid, so that no rounding decides a comparison. Masses repeat."""
    cells = np.append(0, RNG.choice(32**3 - 1, n - 1, replace=False) + 1)
    p = np.stack(np.unravel_index(cells, (32, 32, 32)), axis=1) / 8
    return np.float32(p), np.float32(RNG.integers(4, 20, n) / 8)


def check(td, case, n, options=()):
    rest, meaning = case
    p, m = points(n)
    d = np.float64(p)[None] - p[:, None]
    right = meaning(d, (d * d).sum(2), np.float64(m))
    result = td.run(HEAD + rest + "\n}", options=list(options), p=p, m=m)
    assert_allclose(result, right, rtol=0, atol=3e-6 * np.abs(right).max())


def has_rounds(td, rest, n, options=()):
    p, m = points(n)
    options = [*options, "--emit", "ir"]
    return "loop" in td.command("compile", HEAD + rest + "\n}", options=options, p=p, m=m).stdout


@MODES
@pytest.mark.parametrize("name", SHARING)
def test_shared_terms(td, options, name):
    assert has_rounds(td, SHARING[name][0], 1101, options)
    check(td, SHARING[name], 1101, options)


@pytest.mark.parametrize("name", LOOKALIKES)
def test_terms_that_differ(td, name):
    check(td, LOOKALIKES[name], 1100)


@MODES
@pytest.mark.parametrize("n", [1, 999, 1000, 1024, 1025, 1280, 1283])
def test_any_number_of_blocks(td, options, n):
    check(td, SHARING["force"], n, options)


@MODES
def test_threads_change_no_bit(td, options):
    p, m = points(1500)
    source = HEAD + SHARING["force"][0] + "\n}"
    alone, shared = (td.run(source, options=[*options, "--threads", k], p=p, m=m) for k in (1, 5))
    assert alone.tobytes() == shared.tobytes()


def test_an_infinite_mass_reaches_all_the_others(td):
    p, m = points(1100)
    m[300] = np.inf
    rest = "(sum(if i != j { m[j] * rsqrt(r2[i, j]) } else { 0.0 } for j) for i)"
    assert has_rounds(td, rest, 1100)
    assert_array_equal(np.isinf(td.run(HEAD + rest + "\n}", p=p, m=m)), np.arange(1100) != 300)


def test_many_equal_terms_keep_their_accuracy(td):
    source = "fn main(x: f32[N]) { (sum(0.1 * exp((x[i] - x[j]) ** 2) for j) for i) }"
    assert_allclose(td.run(source, x=np.zeros(40000, np.float32)), 4000, rtol=5e-7)


def random_term(choose, depth):
    """Valid in td and in NumPy. Most are made of symmetric and antisymmetric parts."""
    if not depth:
        a, b = choose(["xx", "yy", "xx", "yy", "xy"])
        forms = ["A - B", "B - A", "A - B", "A + B", "A * B", "A", "maximum(A, B)", "A - 0.5 * B"]
        return "(" + choose(forms).replace("A", f"{a}[i]").replace("B", f"{b}[j]") + ")"
    forms = ["sin(A)", "cos(A)", "tanh(A)", "abs(A)", "-A", "A ** 2", "A - round(A)", "atan(A)"]
    forms += ["A + B", "A - B", "A * B", "A / (1 + B ** 2)", "exp(-(A ** 2)) * B"]
    forms += ["where(i == j, A, B)", "where(i < j, A, B)", "where(A < 0.3, B, 1.0)"]
    first, second = random_term(choose, depth - 1), random_term(choose, depth - 1)
    return "(" + choose(forms).replace("A", first).replace("B", second) + ")"


@pytest.mark.parametrize("seed", range(6))
def test_random_terms(td, seed):
    terms = [random_term(random.Random(8 * seed + k).choice, 2 + k % 2) for k in range(8)]
    x, y = np.random.default_rng(seed).normal(size=(2, 1011))
    i, j = np.indices((1011, 1011), sparse=True)
    # Each has an extent of its own, so that they do not merge.
    sums = ", ".join(
        f"(sum({term} for j < N - {k}) for i < N - {k})" for k, term in enumerate(terms)
    )
    results = td.run(f"fn main(x: f64[N], y: f64[N]) {{ ({sums}) }}", x=x, y=y)
    for k, (term, result) in enumerate(zip(terms, results, strict=True)):
        table = eval(term, {**vars(np), "x": x, "y": y, "i": i, "j": j})
        table = np.broadcast_to(table, (1011, 1011))[: 1011 - k, : 1011 - k]
        assert_allclose(result, table.sum(1), rtol=0, atol=1e-11 * np.abs(table).sum(1).max())

"""Reductions whose operands lie different ways, which run in tiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import DTYPES, MODES, whole_numbers, with_any_threads

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 5)

CASES = {
    "sum(a * b.T)": lambda a, b: (a * b.T).sum(),
    "sum(a * b.T, axis=1) - a[:, 0]": lambda a, b: (a * b.T).sum(1) - a[:, 0],
    "max(abs(a - b.T), axis=0)": lambda a, b: abs(a - b.T).max(0),
    "argmin(a + b.T, axis=1)": lambda a, b: (a + b.T).argmin(1),
    "cumsum((sum(a[i] * b[:, i] * a[i, 0]) for i), axis=0)": (
        lambda a, b: (a * b.T * a[:, :1]).sum(1).cumsum()
    ),
    "sum(a[1:, 1:] * b.T[:-1, :-1] + a[:-1, :-1], axis=1)": (
        lambda a, b: (a[1:, 1:] * b.T[:-1, :-1] + a[:-1, :-1]).sum(1)
    ),
}


def program(body, dtype="f32"):
    return f"fn main(a: {dtype}[M, N], b: {dtype}[N, M]) {{ {body} }}"


@pytest.fixture(autouse=True)
def guarded(td):
    td.env |= {"TD_GUARD_PAGES": "1"}


@MODES
@pytest.mark.parametrize("body", CASES)
def test_each_kind(td, body, options):
    a, b = whole(259, 321), whole(321, 259)
    assert_array_equal(td.run(program(body), a=a, b=b, options=options), CASES[body](a, b))


@MODES
@pytest.mark.parametrize("shape", [(0, 70), (70, 0), (1, 1), (3, 130), (2049, 33), (65, 1024)])
@pytest.mark.parametrize("dtype", ["f64", "i8"])
def test_each_shape(td, shape, dtype, options):
    a, b = whole(*shape, dtype=DTYPES[dtype]), whole(*shape[::-1], dtype=DTYPES[dtype])
    source = program("(sum(a * b.T, axis=1), sum(a == b.T))", dtype)
    rows, equal = td.run(source, a=a, b=b, options=options)
    assert_array_equal(rows, (a * b.T).sum(1))
    assert equal == (a == b.T).sum()


def test_a_batch_gives_the_same_bits_with_any_threads(td):
    source = "fn main(a: f32[B, N, N]) { (sum(a * a.T, axis=2), min(a - a.T, axis=2)) }"
    a = RNG.standard_normal((3, 300, 300), np.float32)
    sums, least = with_any_threads(td, source, [], a=a)
    assert_allclose(sums, (np.float64(a) * a.swapaxes(1, 2)).sum(2), atol=1e-4)
    assert_array_equal(least, (a - a.swapaxes(1, 2)).min(2))


@pytest.mark.parametrize(
    "body", ["sum(a * b.T)", "sum(a * b.T, axis=1)", "argmax(a - b.T, axis=0)"]
)
def test_an_operand_is_transposed_a_tile_at_a_time(td, body):
    arguments = {"a": whole(1024, 1024), "b": whole(1024, 1024)}
    kernels = td.command("compile", program(body), options=["--emit", "kernels"], **arguments)
    assert td.placing or "transpose" in kernels.stdout
    assert td.placing or td.bench(program(body), **arguments)["peak_bytes"] < 1 << 19


def logsumexp(x, axis):
    return np.log(np.exp(np.float64(x)).sum(axis))


OTHERS = {
    "logsumexp(a + b.T, axis=1)": lambda a, b: logsumexp(a + b.T, 1),
    "logsumexp(a + b.T, axis=0)": lambda a, b: logsumexp(a + b.T, 0),
    "(variance(a[i] + b[:, i]) for i)": lambda a, b: (a + b.T).var(1),
    "cumsum(a * b.T, axis=1)": lambda a, b: (a * b.T).cumsum(1),
    "let (p, q) = (a + b.T, a - b.T); (p, q, sum(p * q))": (
        lambda a, b: (a + b.T, a - b.T, (a * a - (b * b).T).sum())
    ),
    "stack([a, b.T], axis=2)": lambda a, b: np.stack([a, b.T], 2),
    "b.T[i64(abs(a[:, 0]) * 50)]": lambda a, b: b.T[np.int64(abs(a[:, 0]) * 50)],
    "a[:, :16] @ a[:16] + b.T": lambda a, b: a[:, :16] @ a[:16] + b.T,
}


@MODES
@pytest.mark.parametrize("body", OTHERS)
def test_other_readers_of_a_transposed_operand(td, body, options):
    a, b = whole(300, 520), whole(520, 300)
    results, expected = td.run(program(body), a=a, b=b, options=options), OTHERS[body](a, b)
    if not isinstance(expected, tuple):
        results, expected = [results], [expected]
    for result, right in zip(results, expected, strict=True):
        assert_allclose(result, right, 1e-5)
    kernels = td.command(
        "compile", program(body), options=[*options, "--emit", "kernels"], a=a, b=b
    )
    # With open sizes, neither a pick nor a tile is sure to read all of the operand.
    may_read_little = options and body.startswith(("b.T[", "a[:, :16] @"))
    assert td.placing or may_read_little or "transpose" in kernels.stdout


def test_a_slice_of_open_width_is_not_worth_a_whole_copy(td):
    source = "fn main(a: f32[M, K], b: f32[K, N]) { nn.softmax(a + b[:, :M].T) }"
    listing = td.command("compile", "import nn\n" + source, options=["--emit", "ir"]).stdout
    assert "f32[N, K]" not in listing


@pytest.mark.parametrize(("rows", "columns"), [(16, 3001), (3001, 21)])
def test_a_product_with_few_terms_turns_its_right_operand_once(td, rows, columns):
    source = "fn main(a: f32[M, 6], b: f32[N, 6]) { a @ b.T }"
    a, b = whole(rows, 6), whole(columns, 6)
    assert_array_equal(td.run(source, a=a, b=b), a @ b.T)
    listing = td.command("compile", source, options=["--emit", "ir"], a=a, b=b).stdout
    assert td.placing or f"f32[6, {columns}]" in listing

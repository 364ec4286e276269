"""Work on columns that is written one column at a time, or between two transpositions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support import DTYPES, MODES, assert_all_equal, whole_numbers

RNG = np.random.default_rng(0)


def test_each_column_is_reduced_several_times(td):
    source = """fn main(x: f32[B, M, N]) {
      ((variance(x[b, :, j]) + argmax(x[b, :, j]) for b, j), (logsumexp(x[0, :, j]) for j))
    }"""
    x = np.float32(RNG.normal(0, 1, (2, 300, 271)))
    mixed, level = td.run(source, x=x)
    assert_allclose(mixed, x.var(axis=1) + x.argmax(axis=1), 1e-5)
    assert_allclose(level, np.log(np.exp(x[0]).sum(axis=0)), 1e-5)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standard(x, axis):
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


@MODES
@pytest.mark.parametrize(
    ("body", "compute"),
    [
        ("nn.softmax(x[0].T).T", lambda x: softmax(x[0], 0)),
        ("nn.softmax(x.T)", lambda x: softmax(x, 1).swapaxes(1, 2)),
        ("(nn.softmax(x[1, :, j]) for j).T", lambda x: softmax(x[1], 0)),
        ("(nn.softmax(x[b, :, j]) for b, j).T", lambda x: softmax(x, 1)),
        ("(nn.softmax(x[1, :, j]) for j)", lambda x: softmax(x[1], 0).T),
        (
            "var y = x[0]\nfor j in range(1, N) { y[:, j] = nn.softmax(y[:, j]) }\n"
            "y[:, 1:] + y[:, :1]",
            lambda x: softmax(x[0], 0)[:, 1:] + x[0, :, :1],
        ),
        ("(x[0, i, j] / norm(x[1, :, j]) for i, j)", lambda x: x[0] / np.linalg.norm(x[1], axis=0)),
        ("nn.layer_norm(x.T, eps=0).T + x", lambda x: standard(x, 1) + x),
        (
            "transpose(nn.softmax(transpose(x, [2, 0, 1]), axis=1), [1, 2, 0])",
            lambda x: softmax(x, 0),
        ),
        (
            "let e = exp(x[0].T)\n(e[1:] - e[:-1]).T + e[0, 5] + max(e, axis=0)[:, none]",
            lambda x: np.diff(np.exp(x[0])) + np.exp(x[0, 5, 0]) + np.exp(x[0]).max(1)[:, None],
        ),
    ],
)
def test_transposed_passes(td, options, body, compute):
    x = np.float32(RNG.normal(0, 1, (2, 310, 277)))
    result = td.run(f"import nn\nfn main(x: f32[B, M, N]) {{\n{body}\n}}", options=options, x=x)
    assert_allclose(result, compute(np.float64(x)), 1e-4, 1e-5)


@pytest.mark.parametrize("body", ["nn.softmax(x.T).T", "(nn.softmax(x[:, j]) for j).T"])
def test_two_transpositions_cancel(td, body):
    source = f"import nn\nfn main(x: f32[310, 277]) {{ {body} }}"
    assert "[277, 310]" not in td.command("compile", source, options=["--emit", "ir"]).stdout


def test_checks_of_sizes_do_not_part_sibling_reductions(td):
    source = "fn main(x: f32[M, N]) { (mean(x, axis=0), sum(x * x, axis=0) / (M * M)) }"
    listing = td.command("compile", source, options=["--emit", "ir"]).stdout
    assert listing.rindex("overflows 64 bits") < listing.index(" nest ")


@pytest.mark.parametrize(
    "shape", [(17, 40_001), (33, 9, 50, 37), (200, 60, 7, 7), (40, 30, 3, 14, 14)]
)
def test_a_few_dozen_rows_of_several_axes(td, shape):
    axis = len(shape) // 5
    source = f"""fn main(x, y) {{
      let least = min(x, axis={axis}, keepdims=true)
      (sum(x, axis={axis}), max(abs(x - y), axis={axis}) + 1, x - least)
    }}"""
    x, y = np.float32(RNG.integers(-99, 99, (2, *shape)))
    td.env |= {"TD_GUARD_PAGES": "1"}
    total, farthest, above = td.run(source, x=x, y=y)
    assert_allclose(total, x.sum(axis), 0)
    assert_allclose(farthest, abs(x - y).max(axis) + 1, 0)
    assert_allclose(above, x - x.min(axis, keepdims=True), 0)


@MODES
def test_a_running_sum_along_the_rows_of_one_down_the_columns(td, options):
    source = "fn main(x: i32[M, N]) { cumsum(cumsum(x, axis=0), axis=1) }"
    x = np.int32(RNG.integers(0, 9, (1100, 1024)))
    assert np.array_equal(td.run(source, options=options, x=x), x.cumsum(0).cumsum(1))


@pytest.mark.parametrize("scan", ["cumsum", "cumprod"])
def test_a_scan_down_columns_is_not_copied(td, scan):
    source = f"fn main(x: f32[M, N]) {{ {scan}(x, axis=0) }}"
    x = np.float32(np.random.default_rng(0).choice([-1, 1], (200, 320)))
    np.testing.assert_array_equal(td.run(source, x=x), getattr(np, scan)(x, axis=0))
    assert td.bench(source, x=x)["peak_bytes"] < 1.1 * x.nbytes


@pytest.mark.parametrize("dtype", ["f32", "f64", "i32"])
@pytest.mark.parametrize("columns", [5, 9, 15, 17, 30, 50])
def test_weighted_totals_of_a_few_columns(td, columns, dtype):
    source = f"fn main(x: {dtype}[M, N], w: {dtype}[M]) {{ (w @ x, max(x * w[:, none], axis=0)) }}"
    numbers = whole_numbers(np.random.default_rng(0), 9)
    x, w = numbers(3001, columns, dtype=DTYPES[dtype]), numbers(3001, dtype=DTYPES[dtype])
    assert_all_equal(td.run(source, x=x, w=w), [w @ x, (x * w[:, None]).max(0)])

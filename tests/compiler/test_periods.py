"""Subscripts that hold a `//` or a `%` of an axis."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import DTYPES, MODES

RNG = np.random.default_rng(0)


@MODES
@pytest.mark.parametrize(("group", "length"), [(32, 640), (16, 205), (100, 1000), (4, 96), (3, 99)])
def test_weights_with_a_scale_for_each_group(td, group, length, options):
    source = f"""
        fn main(x: f32[K], q: u8[N, K], scales: f32[N, G]) {{
          (sum(x[k] * scales[n, k // {group}] * (f32(q[n, k]) - 128) for k) for n)
        }}"""
    x, q = RNG.integers(-4, 5, length).astype(np.float32), RNG.integers(0, 256, (9, length))
    scales = RNG.integers(1, 4, (9, -(-length // group))).astype(np.float32)
    expected = (np.repeat(scales, group, axis=1)[:, :length] * (q - 128)) @ x
    assert_array_equal(td.run(source, x=x, q=np.uint8(q), scales=scales, options=options), expected)


SUBSCRIPTS = [
    "j // 2",
    "(j + i) // 2 + (j + i) % 2 * 50",
    "minimum(j // 2 + 1, 40)",
    "j // 4 + j % 2",
    "j % 3 * 7 + j // 3",
    "(j + 5 * i) % 128",
    "(j - 70) % W",
    "(j + i) // 32",
    "(j + 3) // W",
    "(j // 128) * (j % 128)",
]


@MODES
@pytest.mark.parametrize(("dtype", "length"), [("f32", 396), ("u8", 396), ("f64", 301)])
def test_maps_and_reductions_over_periods(td, dtype, length, options):
    maps = [f"(x[i, {at}] for i, j < N)" for at in SUBSCRIPTS]
    totals = [f"(sum(x[i, {at}] for j < N) for i)" for at in SUBSCRIPTS[:5]]
    source = f"fn main(x: T[M, N], w: f32[W]) {{ ({', '.join(maps + totals)}) }}"
    x = RNG.integers(0, 100, (5, length)).astype(DTYPES[dtype])
    i, j = np.indices(x.shape)
    expected = [
        x[i, eval(at, {"i": i, "j": j, "W": 150, "minimum": np.minimum})] for at in SUBSCRIPTS
    ]
    expected += [table.sum(axis=1) for table in expected[:5]]
    results = td.run(source, x=x, w=np.zeros(150, np.float32), options=options)
    for result, wanted, text in zip(results, expected, maps + totals, strict=True):
        assert_array_equal(result, wanted, text)


def test_a_step_takes_both_parities(td):
    source = """
        fn main(x: f32[M, N], q: u8[H]) {
          let turned[i, j] = if j % 2 == 0 { x[i, j] + 1 } else { -x[i, j - 1] }
          (turned, sum(x[0, k] * f32((q[k // 2] >> u8(4 * (k % 2))) & 15) for k))
        }"""
    x, q = RNG.integers(0, 9, (3, 200)).astype(np.float32), np.uint8(RNG.integers(0, 256, 100))
    turned, total = td.run(source, x=x, q=q)
    assert_array_equal(turned, np.stack([x[:, ::2] + 1, -x[:, ::2]], axis=2).reshape(x.shape))
    assert total == x[0] @ np.stack([q & 15, q >> 4], axis=1).ravel()
    assert "= if" not in td.command("compile", source, x=x, q=q, options=["--emit", "ir"]).stdout


@pytest.mark.parametrize("length", [1, 2, 3, 70])
def test_remainders_by_an_open_size(td, length):
    shifts = [-2, -1, 1, 2, 3]
    rolls = ", ".join(f"(x[(i + {shift}) % N] for i < N)" for shift in shifts)
    source = f"fn main(x: i32[N]) {{ ({rolls}, (x[(i - j) % N] for i < N, j < N)) }}"
    x, i = np.arange(length, dtype=np.int32), np.arange(length)
    expected = [np.roll(x, -shift) for shift in shifts] + [(i[:, None] - i) % length]
    for result, wanted in zip(td.run(source, x=x, options=["--dynamic"]), expected, strict=True):
        assert_array_equal(result, wanted)


@pytest.mark.parametrize("options", [[], ["--dynamic"]])
@pytest.mark.parametrize("shift", [0, -3, 5_000_000_001])
def test_checkerboards(td, options, shift):
    source = """
        fn main(x: f32[M, N], shift: i64) {
          let board[i, j] = where((i + j) % 2 == 0, x[i, j], -x[i, j])
          (board, (x[i, j] * f32((3 * j - i + shift) % 8) for i, j))
        }"""
    x = RNG.integers(1, 9, (5, 100)).astype(np.float32)
    i, j = np.indices(x.shape)
    board, stripes = td.run(source, x=x, shift=shift, options=options)
    assert_array_equal(board, np.where((i + j) % 2 == 0, x, -x))
    assert_array_equal(stripes, x * ((3 * j - i + shift) % 8))


@MODES
@pytest.mark.parametrize("cpu", ["", "x86-64-v3"], ids=["native", "avx2"])
@pytest.mark.parametrize("period", [3, 5, 7, 12, 23, 47, 100, 191])
def test_elements_that_repeat_with_any_period(td, period, cpu, options):
    source = f"""fn main(x: i32[M, N], y: i32[K]) {{
      ((x[i, j // {period}] for i, j < {period} * N),
       (y[(j + 2) // {period}] + j for j < {period} * K - 2),
       sum(y[j // {period}] * j for j < {period} * K))
    }}"""
    x, y = (RNG.integers(0, 99, shape, np.int32) for shape in [(3, 64), 300])
    td.env |= {"TD_GUARD_PAGES": "1", "TD_MAX_CPU": cpu}
    rows, shifted, total = td.run(source, x=x, y=y, options=options)
    steps = np.arange(period * 300)
    assert_array_equal(rows, x.repeat(period, axis=1))
    assert_array_equal(shifted, y.repeat(period)[2:] + steps[:-2])
    assert total == y.repeat(period) @ steps

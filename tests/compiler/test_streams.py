"""Large tensors, which are walked in the order that suits memory. The sums here are exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)


def small_numbers(*shape):
    return RNG.integers(-3, 4, shape).astype(np.float32)


@MODES
@pytest.mark.parametrize("rows", [1, 1025, 1026, 1029, 1087])
def test_a_last_chunk_of_any_height(td, rows, options):
    source = "fn main(a: f32[M, N], x: f32[N], y: f32[M]) { (a @ x + y, y @ a) }"
    a, x, y = small_numbers(rows, 601), small_numbers(601), small_numbers(rows)
    across, down = td.run(source, a=a, x=x, y=y, options=options)
    assert_array_equal(across, a @ x + y)
    assert_array_equal(down, y @ a)


@pytest.mark.parametrize("shape", [(4_200_001,), (2100, 2001), (9, 501, 1000)])
@pytest.mark.parametrize("place", [0, -1])
def test_totals_of_two_halves(td, shape, place):
    x = small_numbers(*shape)
    x.flat[place] = 9
    sizes = ", ".join(map(str, shape))
    assert td.run(f"fn main(x: f32[{sizes}]) {{ sum(x) }}", x=x) == x.sum()
    assert td.run(f"fn main(x: f32[{sizes}]) {{ min(-x) }}", x=x) == -9


@MODES
@pytest.mark.parametrize("shape", [(701, 11, 10), (67, 400, 3), (3000, 7, 7)])
def test_rows_of_several_axes(td, shape, options):
    source = "fn main(x: f32[A, B, C]) { (sum(x, axis=0), argmax(x, axis=0), sum(x, axis=(1, 2))) }"
    x = small_numbers(*shape)
    wanted = x.sum(0), x.argmax(0), x.sum((1, 2))
    for result, right in zip(td.run(source, x=x, options=options), wanted, strict=True):
        assert_array_equal(result, right)


@MODES
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_transposition_to_rows_that_collide_in_the_cache(td, dtype, options):
    x = RNG.integers(0, 256, (2048, 75)).astype(dtype)
    assert_array_equal(td.run("fn main(x: T[M, N]) { x.T }", x=x, options=options), x.T)


@MODES
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
@pytest.mark.parametrize(
    ("rows", "columns"), [(5, 3), (128, 2), (143, 3), (600, 10), (30_001, 7), (9001, 31)]
)
def test_reductions_down_a_few_columns(td, rows, columns, dtype, options):
    source = f"""
        fn main(x: T[B, N, {columns}], centre: T[{columns}]) {{
          (sum(x, axis=1), max(x, axis=(0, 1)), sum(x[0] * centre, axis=0) + centre)
        }}"""
    x, centre = (RNG.integers(0, 9, shape).astype(dtype) for shape in [(3, rows, columns), columns])
    x[1, -1, 0], x[2, 0, -1] = 20, 21
    wanted = x.sum(1), x.max((0, 1)), (x[0] * centre).sum(0) + centre
    for result, right in zip(
        td.run(source, x=x, centre=centre, options=options), wanted, strict=True
    ):
        assert_array_equal(result, right)


@MODES
def test_a_reshaped_row_is_made_in_place_but_not_over_its_source(td, options):
    source = """
        fn main(x: f32[B, 60, N]) {
          var y = x
          for _ in range(3) {
            y = reshape(transpose(reshape(y + 1, [B, 6, 10, N]), [0, 2, 1, 3]), [B, 60, N])
          }
          y
        }"""
    y = x = small_numbers(20, 60, 33)
    for _ in range(3):
        y = (y + 1).reshape(20, 6, 10, 33).transpose(0, 2, 1, 3).reshape(20, 60, 33)
    assert_array_equal(td.run(source, x=x, options=options), y)


@pytest.mark.parametrize("rows", [8, 21, 63, 100])
def test_a_reduction_down_a_few_long_rows(td, rows):
    source = "fn main(x: i16[T, N], gains: f32[T]) { (gains @ f32(x), max(x, axis=0)) }"
    rng = np.random.default_rng(0)
    x = rng.integers(-1000, 1000, (rows, 2**20 // rows + 3), np.int16)
    gains = rng.integers(-4, 5, rows).astype(np.float32)
    mixed, peaks = td.run(source, x=x, gains=gains)
    np.testing.assert_array_equal(mixed, gains @ x)
    np.testing.assert_array_equal(peaks, x.max(0))


@MODES
@pytest.mark.parametrize(("count", "dtype"), [(1, np.int64), (1024, np.int32), (5000, np.uint8)])
def test_looking_ahead_in_a_list_stays_inside_it(td, count, dtype, options):
    source = """
        fn main(table: f32[V, C], ids: T[N]) {
          let picks = flip(ids, axis=0)
          var added = table
          added[ids] += table[0]
          (table[ids], table[picks] @ table[1], added)
        }"""
    table, ids = small_numbers(30_000, 40), RNG.integers(0, 250, count).astype(dtype)
    td.env |= {"TD_GUARD_PAGES": "1"}
    rows, scores, added = td.run(source, table=table, ids=ids, options=options)
    assert_array_equal(rows, table[ids])
    assert_array_equal(scores, table[ids[::-1]] @ table[1])
    assert_array_equal(added, table + np.bincount(ids, minlength=len(table))[:, None] * table[0])


@pytest.mark.parametrize("width", [2048, 2001])
def test_a_result_that_is_stored_past_the_caches(td, width):
    source = "fn main(x: f32[M, 1], y: f32[N]) { x * y }"
    x, y = small_numbers(6400, 1), small_numbers(width)
    for options in [], ["--dynamic"]:
        assert_array_equal(td.run(source, x=x, y=y, options=options), x * y)


@pytest.mark.parametrize("shape", [(1024, 600), (1031, 777), (20_001, 40)])
def test_columns_are_reduced_in_the_pass_over_the_rows(td, shape):
    source = """
        fn main(x: f32[M, N], w: f32[N]) {
          let scores = clip(x @ w, -2, 2)
          let below = x - max(x, axis=1, keepdims=true)
          (scores, sum(scores), scores @ x, min(below, axis=0), flip(scores, axis=0) @ x)
        }"""
    x, w = small_numbers(*shape), small_numbers(shape[1])
    scores = np.clip(x @ w, -2, 2)
    below = x - x.max(1, keepdims=True)
    expected = scores, scores.sum(), scores @ x, below.min(0), scores[::-1] @ x
    for result, wanted in zip(td.run(source, x=x, w=w), expected, strict=True):
        assert_array_equal(result, wanted)


def test_what_passes_from_rows_to_columns_is_not_stored(td):
    source = "import nn\nfn main(x: f32[M, N]) { sum(nn.softmax(x), axis=0) }"
    x = small_numbers(4003, 500)
    weights = np.exp(np.float64(x))
    expected = (weights / weights.sum(1, keepdims=True)).sum(0)
    np.testing.assert_allclose(td.run(source, x=x), expected, rtol=1e-6)
    if not td.placing:
        assert td.bench(source, x=x, options=["--threads", 2])["peak_bytes"] < x.nbytes / 8

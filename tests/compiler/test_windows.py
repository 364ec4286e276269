"""Sliding windows whose rows are reduced side by side."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from support import MODES, whole_numbers

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 4)


@pytest.fixture(autouse=True)
def guarded(td):
    td.env |= {"TD_GUARD_PAGES": "1"}


@MODES
@pytest.mark.parametrize(("rows", "columns"), [(1, 30), (3, 9), (4, 17), (11, 8), (23, 70), (0, 9)])
def test_every_height_of_the_result(td, rows, columns, options):
    source = """
        fn main(x: f32[H, W], w: f32[5, 6]) {
          (sum(x[i + a, j + b] * w[a, b] for a, b) + i - x[i, j] for i < H - 4, j < W - 5)
        }"""
    x, w = whole(rows + 4, columns + 5), whole(5, 6)
    totals = sum(x[a : a + rows, b : b + columns] * w[a, b] for a, b in np.ndindex(5, 6))
    wanted = totals + np.arange(rows)[:, None] - x[:rows, :columns]
    assert_array_equal(td.run(source, x=x, w=w, options=options), wanted)


@MODES
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_other_terms_and_reductions(td, dtype, options):
    source = """
        fn main(x: T[H, W], w: T[7, 7]) {
          ((max(x[i + a, j + b] - w[a, b] for a, b) for i < H - 6, j < W - 6),
           (sum((x[i + a, j + b] - w[a, b]) ** 2 for b, a) for i < H - 6, j < W - 6),
           (min(x[2 * i + a, 2 * j + b] * a for a < 7, b < 7) for i < H // 2 - 3, j < W // 2 - 3),
           (sum(x[i + a, j] for a < 21) for i < H - 20, j))
        }"""
    x, w = whole(44, 50, dtype=dtype), whole(7, 7, dtype=dtype)
    x[20, 30] = np.nan
    windows = sliding_window_view(x, (7, 7))
    highest, squares, least, rolling = td.run(source, x=x, w=w, options=options)
    assert_array_equal(highest, (windows - w).max((2, 3)))
    assert_array_equal(squares, ((windows - w) ** 2).sum((2, 3)))
    assert_array_equal(least, (windows[::2, ::2] * np.arange(7)[:, None]).min((2, 3)))
    assert_array_equal(rolling, sliding_window_view(x, 21, axis=0).sum(2))


@pytest.mark.parametrize(
    ("kernel", "stride", "depth", "side"),
    [(7, 1, 1, 7), (5, 1, 1, 30), (7, 2, 1, 29), (3, 1, 3, 18), (9, 1, 1, 41)],
)
def test_a_convolution_by_groups(td, kernel, stride, depth, side):
    source = f"""
        import nn
        fn main(x: f32[B, C, H, W], w: f32[4, _, _, _]) {{
          nn.relu(nn.conv2d(x, w, stride={stride}, padding={kernel // 2}, groups=4))
        }}"""
    x, w = whole(2, 4 * depth, side, side), whole(4, depth, kernel, kernel)
    padded = np.pad(x, [(0, 0), (0, 0), *[(kernel // 2, kernel // 2)] * 2])
    groups = padded.reshape(2, 4, depth, *padded.shape[2:])
    windows = sliding_window_view(groups, (kernel, kernel), axis=(3, 4))[
        :, :, :, ::stride, ::stride
    ]
    wanted = np.maximum(np.einsum("bgchwij,gcij->bghw", windows, w), 0)
    assert_array_equal(td.run(source, x=x, w=w), wanted)


BLUR = """
    fn main(x: f32[H, W], w: f32[5, 5]) {
      (sum(x[i + a, j + b] * w[a, b] for a, b) for i < H - 4, j < W - 4)
    }"""


def test_rows_share_their_loads(td):
    arguments = {"x": whole(300, 300), "w": whole(5, 5), "options": ["--emit", "ir"]}
    listing = td.command("compile", BLUR, **arguments).stdout
    assert td.placing or 2 * listing.count("= x[") < listing.count("= fma")


@MODES
def test_any_threads_give_the_same_bits(td, options):
    x, w = (RNG.standard_normal(shape, np.float32) for shape in [(301, 300), (5, 5)])
    alone, shared = (td.run(BLUR, x=x, w=w, options=[*options, "--threads", n]) for n in (1, 5))
    assert alone.tobytes() == shared.tobytes()


def filter_of(element):
    return f"""fn main(x: f32[H, W], w: f32[P, Q]) {{
      ({element} for i < H - P + 1, j < W - Q + 1)
    }}"""


FILTER = filter_of("sum(x[i + a, j + b] * w[a, b] for a, b)")


@MODES
@pytest.mark.parametrize("rows", [3, 10])
@pytest.mark.parametrize("window", [(1, 6), (2, 9), (3, 1), (4, 4), (9, 5), (30, 3), (25, 31)])
def test_a_window_of_any_size(td, window, rows, options):
    x, w = whole(rows + window[0] - 1, 40 + window[1]), whole(*window)
    x[1, 5] = np.nan
    windows = sliding_window_view(x, window)
    cases = {
        "sum(x[i + a, j + b] * w[a, b] for a, b) + i": (windows * w).sum((2, 3)) + np.c_[:rows],
        "sum(x[i + P - 1 - a, j + b] * w[a, b] for b, a)": (windows * w[::-1]).sum((2, 3)),
        "max(x[i + a, j + b] - w[a, b] for a, b)": (windows - w).max((2, 3)),
    }
    for element, expected in cases.items():
        assert_array_equal(td.run(filter_of(element), x=x, w=w, options=options), expected, element)


@pytest.mark.parametrize(("side", "options"), [(31, []), (5, ["--dynamic"])])
def test_the_rows_of_large_and_open_windows_go_side_by_side(td, side, options):
    arguments = {"x": whole(99, 99), "w": whole(side, side), "options": [*options, "--emit", "ir"]}
    assert td.placing or "= update" in td.command("compile", FILTER, **arguments).stdout


def test_a_large_window_is_added_up_accurately(td):
    x, w = np.full((140, 160), 0.1, np.float32), np.ones((127, 127), np.float32)
    np.testing.assert_allclose(td.run(FILTER, x=x, w=w), 127**2 * np.float64(x[0, 0]), rtol=3e-6)


@MODES
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize(("side", "stride"), [(3, 3), (5, 5), (7, 4), (16, 16), (4, 9)])
def test_boxes_that_lie_apart(td, side, stride, dtype, options):
    def each(reduction):
        box = f"x[{stride} * i + a, {stride} * j + b] for a < {side}, b < {side}"
        counts = [f"({size} - {side}) // {stride} + 1" for size in "HW"]
        return f"({reduction}({box}) for i < {counts[0]}, j < {counts[1]})"

    x = RNG.integers(0, 200, (37, 211)).astype(dtype)
    source = f"fn main(x: T[H, W]) {{ ({each('sum')}, {each('min')}) }}"
    totals, least = td.run(source, x=x, options=options)
    boxes = sliding_window_view(x, (side, side))[::stride, ::stride]
    assert_array_equal(totals, boxes.sum((2, 3)))
    assert_array_equal(least, boxes.min((2, 3)))


@pytest.mark.parametrize(
    "body", ["sum(x, axis=(1, 3))", "sum(reshape(reshape(x, [64, 320]), x.shape), axis=(1, 3))"]
)
def test_a_row_of_blocks_is_first_reduced_down_its_columns(td, body):
    source, x = f"fn main(x: f32[8, 8, 40, 8]) {{ {body} }}", whole(8, 8, 40, 8)
    assert_array_equal(td.run(source, x=x), x.sum((1, 3)))
    listing = td.command("compile", source, options=["--emit", "ir"]).stdout
    assert td.placing or "f32[320]" in listing


@MODES
@pytest.mark.parametrize("shape", [(3, 5, 33, 6), (2, 4, 0, 6), (2, 0, 9, 6)])
def test_blocks_with_axes_of_their_own(td, shape, options):
    source = """fn main(x: f32[A, P, B, 6], w: f32[P, 6], m: f32[A, B]) {
      ((sum(x[i, p, j, q] * x[i, p, j, q] + w[p, 0] for p, q) + m[i, j] for i, j),
       (sum(x[i, p, j, q] * w[p, q] for p, q) for i, j),
       (sum(abs(x[i, p, j, q] - m[i, j]) for p, q) for i, j),
       (sum(x[i, p, j, q] * q for p, q) for i, j))
    }"""
    x, w, m = whole(*shape), whole(shape[1], 6), whole(shape[0], shape[2])
    terms = [x * x + w[:, :1, None], x * w[:, None], abs(x - m[:, None, :, None]), x * np.arange(6)]
    results = td.run(source, x=x, w=w, m=m, options=options)
    for result, term, extra in zip(results, terms, [m, 0, 0, 0], strict=True):
        assert_array_equal(result, term.sum((1, 3)) + extra)

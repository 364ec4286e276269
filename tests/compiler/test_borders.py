"""Maps whose first and last steps run apart from the others."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support import DTYPES, MODES

RNG = np.random.default_rng(0)

WINDOW = """
    fn main(u: T[H, W]) {
      let p = pad(u, ((1, 1), (BEFORE, AFTER)), "MODE")
      p[:-2, :W] + p[2:, BEFORE + AFTER:] + 2 * p[1:-1, BEFORE:BEFORE + W]
    }"""


@MODES
@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect"])
@pytest.mark.parametrize(
    ("dtype", "width", "before", "after"),
    [("f32", 128, 1, 1), ("f64", 83, 4, 0), ("u8", 200, 2, 3), ("i32", 96, 0, 5), ("i16", 5, 3, 4)],
)
def test_a_window_over_padding(td, mode, dtype, width, before, after, options):
    u = RNG.integers(0, 50, (7, width)).astype(DTYPES[dtype])
    p = np.pad(u, ((1, 1), (before, after)), mode)
    expected = p[:-2, :width] + p[2:, before + after :] + 2 * p[1:-1, before : before + width]
    source = WINDOW.replace("BEFORE", str(before)).replace("AFTER", str(after))
    result = td.run(source.replace("MODE", mode), u=u, options=options)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 17, 80, 100_003])
def test_borders_may_meet_or_lie_in_different_tasks(td, length):
    source = """
        fn main(x: i32[N]) {
          (if i >= 2 and i < N - 1 { x[i - 2] - x[i + 1] } else { x[i] + i32(i) } for i < N)
        }"""
    x = RNG.integers(0, 1000, length).astype(np.int32)
    expected = x + np.arange(length)
    expected[2:-1] = x[:-3] - x[3:]
    for options in [], ["--dynamic", "--threads", 3]:
        np.testing.assert_array_equal(td.run(source, x=x, options=options), expected)


def test_a_small_stencil_stores_no_padding(td):
    source = WINDOW.replace("BEFORE", "1").replace("AFTER", "1").replace("MODE", "edge")
    u = np.zeros((100, 100), np.float32)
    assert "[102, " not in td.command("compile", source, u=u, options=["--emit", "ir"]).stdout


def trailing(reduce, x, before, after):
    return np.stack([reduce(x[max(i - before, 0) : i + after + 1], axis=0) for i in range(len(x))])


@MODES
@pytest.mark.parametrize(
    ("reduce", "dtype", "shape", "before", "after"),
    [
        ("sum", "f32", (20_003,), 19, 0),
        ("sum", "i16", (300, 3), 2, 5),
        ("max", "u8", (1000, 4), 3, 3),
        ("max", "f64", (25,), 0, 30),
        ("argmax", "f32", (150, 1), 9, 1),
        ("min", "i32", (3, 2), 4, 4),
    ],
)
def test_windows_that_are_cut_short(td, reduce, dtype, shape, before, after, options):
    window = f"x[maximum(i - {before}, 0):minimum(i + {after + 1}, N)"
    source = f"fn main(x: T[N]) {{ ({reduce}({window}]) for i < N) }}"
    if len(shape) == 2:
        source = f"fn main(x: T[N, {shape[1]}]) {{ ({reduce}({window}, c]) for i < N, c) }}"
    x = RNG.integers(0, 100, shape).astype(DTYPES[dtype])
    expected = trailing(getattr(np, reduce), x, before, after)
    for threads in 1, 3:
        result = td.run(source, x=x, options=[*options, "--threads", threads])
        np.testing.assert_array_equal(result, expected)


@MODES
@pytest.mark.parametrize("shape", [(9, 200, 3), (40, 30, 3), (2, 3, 3)])
def test_a_box_that_is_cut_short_on_all_sides(td, shape, options):
    source = """
        fn main(x: f32[H, W, 3]) {
          ({
            let box = x[maximum(i - 1, 0):minimum(i + 2, H), maximum(j - 2, 0):minimum(j + 3, W), c]
            (sum(box), max(box))
          } for i < H, j < W, c < 3)
        }"""
    x = RNG.integers(0, 100, shape).astype(np.float32)
    for reduce, result in zip([np.sum, np.max], td.run(source, x=x, options=options), strict=True):
        expected = trailing(reduce, trailing(reduce, x, 1, 1).swapaxes(0, 1), 2, 2)
        np.testing.assert_array_equal(result, expected.swapaxes(0, 1))


@MODES
@pytest.mark.parametrize("length", [1, 20, 90, 5001])
@pytest.mark.parametrize(
    ("term", "mode"),
    [
        ("x[clip(i + k - 8, 0, N - 1)]", "edge"),
        ("x[(i + k - 8) % N]", "wrap"),
        ("if i + k >= 8 and i + k < N + 8 { x[i + k - 8] } else { 0 }", "constant"),
    ],
)
def test_a_long_filter_with_a_border(td, term, mode, length, options):
    source = f"fn main(x: f32[N], w: f32[K]) {{ (sum(w[k] * ({term}) for k) for i < N) }}"
    x, w = (RNG.integers(0, 100, n).astype(np.float32) for n in (length, 21))
    expected = np.correlate(np.pad(x, (8, 12), mode), w)
    np.testing.assert_array_equal(td.run(source, x=x, w=w, options=options), expected)


@MODES
def test_a_window_that_is_cut_short_has_one_length_in_the_interior(td, options):
    source = "fn main(x: f32[N]) { (max(x[maximum(i - 19, 0):i + 1]) for i < N) }"
    x = np.zeros(5000, np.float32)
    text = td.command("compile", source, x=x, options=[*options, "--emit", "ir"]).stdout
    assert "< 20 {" in text


@MODES
def test_a_power_that_all_windows_share_is_tabulated(td, options):
    source = """
        fn main(x: f32[N]) {
          (sum(0.5 ** k * x[i - k] for k < minimum(i + 1, 12)) for i < N)
        }"""
    x = RNG.integers(0, 100, 3000).astype(np.float32)
    expected = np.convolve(x, 0.5 ** np.arange(12))[:3000]
    np.testing.assert_array_equal(td.run(source, x=x, options=options), expected)
    assert (
        "f32[12]" in td.command("compile", source, x=x, options=[*options, "--emit", "ir"]).stdout
    )


@MODES
def test_distances_and_reflections(td, options):
    source = """
        fn main(x: i32[N]) {
          let reflected = |t| N - 1 - abs(N - 1 - abs(t))
          ((x[abs(i - j)] for i < N, j < N), (sum(x[reflected(i + k - 4)] for k < 9) for i < N),
           (sum((if abs(i - j) > 7 { x[j] } else { 0 }) for j < N) for i < N))
        }"""
    x = RNG.integers(0, 100, 300).astype(np.int32)
    apart = abs(np.arange(300)[:, None] - np.arange(300))
    expected = x[apart], np.convolve(np.pad(x, 4, "reflect"), [1] * 9, "valid"), (apart > 7) @ x
    for result, wanted in zip(td.run(source, x=x, options=options), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


@MODES
def test_an_assignment_whose_windows_are_cut_short(td, options):
    source = """
        fn main(x: f32[H, W]) {
          var cost = x
          for i in range(1, H) {
            cost[i] += (min(cost[i - 1, maximum(j - 1, 0):minimum(j + 2, W)]) for j < W)
            cost[i, 1:] += (x[i, (j + 2) % W] for j < W - 1)
          }
          cost
        }"""
    x = RNG.integers(0, 100, (20, 333)).astype(np.float32)
    cost = x.copy()
    for i in range(1, 20):
        cost[i] += trailing(np.min, cost[i - 1], 1, 1)
        cost[i, 1:] += np.roll(x[i], -2)[:-1]
    np.testing.assert_array_equal(td.run(source, x=x, options=options), cost)


@MODES
@pytest.mark.parametrize("width", [0, 3, 63, 64, 260, 2**40, -(2**63)])
def test_a_width_that_is_known_only_at_run_time(td, width, options):
    source = """
        fn main(x: f32[N], width: i64) {
          ((sum(x[maximum(i - width, 0):i + 1]) for i < N),
           (x[clip(i + width, 0, N - 1)] for i < N))
        }"""
    x = RNG.integers(0, 100, 2000).astype(np.float32)
    totals, shifted = td.run(source, x=x, width=width, options=options)
    np.testing.assert_array_equal(totals, trailing(np.sum, x, width % 2**64, 0))
    np.testing.assert_array_equal(shifted, x[np.clip(np.arange(2000) + width, 0, 1999)])


@MODES
@pytest.mark.parametrize(("size", "stride", "padding"), [(9, 1, 4), (7, 2, 0), (11, 3, 5)])
def test_large_boxes_share_their_columns(td, size, stride, padding, options):
    source = f"""
        import nn
        fn main(x: f32[B, C, H, W]) {{ nn.max_pool2d(x, {size}, {stride}, {padding}) }}"""
    x = RNG.normal(size=(2, 2, 30, 150)).astype(np.float32)
    x[1, 0, 11, 70] = np.nan
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2, constant_values=-np.inf)
    boxes = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
    expected = boxes[:, :, ::stride, ::stride].max(axis=(4, 5))
    np.testing.assert_array_equal(td.run(source, x=x, options=options), expected)
    if not options:
        listing = td.command("compile", source, x=x, options=["--emit", "ir"]).stdout
        assert f"f32[{(expected.shape[3] - 1) * stride + size}] = nest" in listing


@MODES
@pytest.mark.parametrize("width", [1, 2, 83, 301])
def test_borders_under_a_branch_on_data(td, options, width):
    source = """fn main(x: f32[M, N]) {
      (if x[i, j] > 0 { x[i, (j + 1) % N] } else { x[i, maximum(j - 2, 0)] } for i < M, j < N)
    }"""
    x = np.float32(np.random.default_rng(0).normal(size=(7, width)))
    expected = np.where(x > 0, np.roll(x, -1, 1), x[:, np.maximum(np.arange(width) - 2, 0)])
    np.testing.assert_array_equal(td.run(source, options=options, x=x), expected)


WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 18, 20, 31, 32, 33, 35, 48, 49, 66, 129, 1901]


def at_every_width(td, function, rows, dtype, cpu):
    """Pairs of an input and what `f` makes of it. Each input's sizes are open."""
    td.env |= {"TD_GUARD_PAGES": "1", "TD_MAX_CPU": cpu}
    inputs = {f"x{n}": RNG.integers(1, 50, (rows, n)).astype(DTYPES[dtype]) for n in WIDTHS}
    parameters = ", ".join(f"{name}: {dtype}[_, _]" for name in inputs)
    calls = ", ".join(f"f({name})" for name in inputs)
    source = f"import nn\n{function}\nfn main({parameters}) {{ ({calls}) }}"
    return zip(inputs.values(), td.run(source, options=["--dynamic"], **inputs), strict=True)


CPUS = pytest.mark.parametrize("cpu", ["", "x86-64-v3"], ids=["native", "avx2"])


@CPUS
@pytest.mark.parametrize(
    ("dtype", "before", "after"),
    [("f32", 1, 1), ("f32", 4, 4), ("f64", 0, 4), ("f64", 3, 1), ("i32", 2, 0), ("u8", 2, 3)],
)
def test_open_rows_take_their_borders_under_masks(td, dtype, before, after, cpu):
    function = f"""fn f(u: T[H, W]) {{
      let p = pad(u, ((1, 1), ({before}, {after})))
      p[:-2, :W] + p[2:, {before + after}:] + 2 * p[1:-1, {before}:{before} + W]
    }}"""
    for u, result in at_every_width(td, function, 5, dtype, cpu):
        p, width = np.pad(u, ((1, 1), (before, after))), u.shape[1]
        expected = p[:-2, :width] + p[2:, before + after :] + 2 * p[1:-1, before : before + width]
        np.testing.assert_array_equal(result, expected)


@CPUS
@pytest.mark.parametrize(("stride", "rows"), [(1, 1), (2, 6), (2, 7), (3, 8)])
def test_a_pool_of_open_planes(td, stride, rows, cpu):
    function = f"fn f(u: f32[H, W]) {{ nn.max_pool2d(-u[none, none], 3, {stride}, 1)[0, 0] }}"
    for u, result in at_every_width(td, function, rows, "f32", cpu):
        windows = sliding_window_view(np.pad(-u, 1, constant_values=-np.inf), (3, 3))
        np.testing.assert_array_equal(result, windows[::stride, ::stride].max((2, 3)))


def test_ragged_open_rows_that_are_stored_past_the_caches(td):
    source = "fn main(u: f32[H, W]) { let p = pad(u, ((0, 0), (2, 1))); p[:, :W] - p[:, 3:] }"
    u = RNG.integers(0, 50, (3200, 4099)).astype(np.float32)
    p = np.pad(u, ((0, 0), (2, 1)))
    np.testing.assert_array_equal(td.run(source, u=u, options=["--dynamic"]), p[:, :-3] - p[:, 3:])

"""Large windows over images: with borders of every kind, and with the channels first or last."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

# The subscript for place P on an axis of size S, and NumPy's name for such a border.
BORDERS = {
    "edge": "clip(P, 0, S - 1)",
    "wrap": "(P) % S",
    "reflect": "S - 1 - abs(S - 1 - abs(P))",
}


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return RNG.integers(0, 9, shape).astype(dtype)


def bordered(mode, place, size):
    return BORDERS[mode].replace("P", place).replace("S", size)


def windows(x, height, width, mode=None):
    """Its axes are the rows, the columns, any channels, and then the window's two."""
    margins = [(height // 2,) * 2, (width // 2,) * 2] + [(0, 0)] * (x.ndim - 2)
    padded = np.pad(x, margins, mode) if mode else x
    return np.lib.stride_tricks.sliding_window_view(padded, (height, width), axis=(0, 1))


@MODES
@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize(
    ("shape", "sign"), [((151, 467), "+"), ((20, 33), "-"), ((147, 161, 3), "-")]
)
def test_a_filter_with_borders(td, options, mode, shape, sign):
    back = "-" if sign == "+" else "+"
    row = bordered(mode, f"i {sign} a {back} 2", "H")
    column = bordered(mode, f"j {sign} b {back} 3", "W")
    size, c = (", 3", ", c") if len(shape) == 3 else ("", "")
    source = f"""fn main(x: u8[H, W{size}], w: f32[5, 7]) {{
      (sum(w[a, b] * f32(x[{row}, {column}{c}]) for a, b) - x[i, j{c}] for i, j{c})
    }}"""
    x, w = whole(*shape, dtype=np.uint8), whole(5, 7)
    expected = (windows(x, 5, 7, mode) * (w if sign == "+" else w[::-1, ::-1])).sum((-2, -1)) - x
    assert_array_equal(td.run(source, options=options, x=x, w=w), expected)


@MODES
@pytest.mark.parametrize("shape", [(0, 40), (40, 0), (1, 1), (71, 1000)])
def test_a_guarded_filter(td, options, shape):
    source = """fn main(x: f32[H, W], w: f32[5, 5]) {
      let at = |p, q| if p >= 0 and q >= 0 and p < H and q < W { x[p, q] } else { 0 }
      (sum(w[a, b] * at(i + a - 2, j + b - 2) for a, b) for i < H, j < W)
    }"""
    x, w = whole(*shape), whole(5, 5)
    expected = (windows(x, 5, 5, "constant") * w).sum((2, 3)) if x.size else x
    assert_array_equal(td.run(source, options=options, x=x, w=w), expected)


@MODES
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 20])
@pytest.mark.parametrize(("fold", "side"), [("sum", 3), ("max", 9), ("sum", 15)])
def test_boxes_with_channels_last(td, options, channels, fold, side):
    source = f"""fn main(x: f32[H, W, {channels}]) {{
      ({fold}(x[i:i + {side}, j:j + {side}, c]) for i < H - {side - 1}, j < W - {side - 1}, c)
    }}"""
    x = whole(37, 101, channels)
    expected = getattr(np, fold)(windows(x, side, side), axis=(3, 4))
    assert_array_equal(td.run(source, options=options, x=x), expected)


@MODES
@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize("taps", [3, 11])
def test_a_filter_along_the_rows_of_a_colour_image(td, options, mode, taps):
    source = f"""fn main(x: f32[H, W, 3], w: f32[{taps}]) {{
      (sum(w[b] * x[i, {bordered(mode, f"j + b - {taps // 2}", "W")}, c] for b) for i, j < W, c)
    }}"""
    x, w = whole(9, 101, 3), whole(taps)
    expected = (windows(x, 1, taps, mode) * w).sum((3, 4))
    assert_array_equal(td.run(source, options=options, x=x, w=w), expected)


@pytest.mark.parametrize("column", ["j + b", "min(j + b, 55)"])
@pytest.mark.parametrize("plane", ["j * ((j + b) // 20) % 2", "min(min(j, 1), (j + b) // 20)"])
def test_a_subscript_that_only_seems_to_follow_the_window(td, plane, column):
    element = f"x[{plane}, i + a, {column}]"
    source = f"""fn main(x: f32[2, 40, 60]) {{
      (sum({element.replace("min", "minimum")} for a < 9, b < 9) for i < 30, j < 50)
    }}"""
    x = whole(2, 40, 60)
    i, j, a, b = np.ogrid[:30, :50, :9, :9]
    expected = eval(element, {"min": np.minimum, "x": x, "i": i, "j": j, "a": a, "b": b})
    assert_array_equal(td.run(source, x=x), expected.sum((2, 3)))


@MODES
@pytest.mark.parametrize("shape", [(5, 60, 2), (9, 131, 3), (3, 3, 3)])
def test_stencils_on_a_field_of_vectors(td, options, shape):
    source = f"""fn main(x: f32[H, W, {shape[2]}]) {{
      var u = x
      for _ in range(3) {{
        u = roll(u, 1, axis=0) - roll(u, -1, axis=1) + roll(u, 2, axis=1)
        u[1:-1, 1:-1] = u[2:, 1:-1] + u[1:-1, :-2] - u[1:-1, 2:]
      }}
      (if 3 * j > 10 and 2 * j < W + 7 {{ u[i, j] }} else {{ -x[i, j] }} for i, j)
    }}"""
    u = x = whole(*shape)
    for _ in range(3):
        u = np.roll(u, 1, 0) - np.roll(u, -1, 1) + np.roll(u, 2, 1)
        u[1:-1, 1:-1] = u[2:, 1:-1] + u[1:-1, :-2] - u[1:-1, 2:]
    j = np.arange(shape[1])[:, None]
    expected = np.where((3 * j > 10) & (2 * j < shape[1] + 7), u, -x)
    assert_array_equal(td.run(source, options=options, x=x), expected)


@MODES
@pytest.mark.parametrize("corner", [2, np.inf])
def test_the_gradient_of_a_filter(td, options, corner):
    source = """fn main(x: f32[H, W, 3], w: f32[5, 5], g: f32[H - 4, W - 4, 3]) {
      vjp(|u| (sum(w[a, b] * u[i + a, j + b, c] for a, b) for i < H - 4, j < W - 4, c), x, g)[1]
    }"""
    x, w, g = whole(83, 301, 3), whole(5, 5), whole(79, 297, 3) + 1
    w[0, 0] = corner
    expected = np.zeros_like(x)
    for a, b in np.ndindex(5, 5):
        expected[a : a + 79, b : b + 297] += w[a, b] * g
    assert_array_equal(td.run(source, options=options, x=x, w=w, g=g), expected)


@pytest.mark.parametrize(("height", "width"), [(5, 5), (11, 7), (15, 1)])
def test_rows_that_lie_a_page_apart(td, height, width):
    source = """fn main(x: f32[M, N], w: f32[H, W]) {
      (sum(x[i + k, j + l] * w[k, l] for k, l) for i < M - H + 1, j < N - W + 1)
    }"""
    x, w = (
        np.float32(RNG.integers(0, 9, (160, 1024))),
        np.float32(RNG.integers(0, 9, (height, width))),
    )
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape)
    td.env |= {"TD_GUARD_PAGES": "1"}
    assert np.array_equal(td.run(source, x=x, w=w), np.einsum("ijkl,kl->ij", windows, w))

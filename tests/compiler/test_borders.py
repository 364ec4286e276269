"""Maps whose first and last steps run apart from the others."""

import numpy as np
import pytest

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

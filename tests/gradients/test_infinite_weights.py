"""A weight that is not finite reaches only those elements of a gradient that meet it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)
SOURCE = """
import nn
fn main(x: f32[B, C, H, W], w: f32[F, C, 3, 3], g) {{
  vjp(|x| nn.conv2d(x, w, padding={padding}, stride={stride}), x, g)[1] + 1
}}"""


def check(runner, options, *, channels, width, padding, stride, odd):
    x = np.zeros((2, channels, 7, width), np.float32)
    w = np.float32(RNG.integers(-3, 4, (channels, channels, 3, 3)))
    w[0, 0, 0, 0] = w[-1, -1, 2, 1] = odd
    rows, columns = ((size + 2 * padding - 3) // stride + 1 for size in x.shape[2:])
    g = np.float32(RNG.integers(1, 4, (2, channels, rows, columns)))
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    for a, b in np.ndindex(3, 3):
        window = padded[:, :, a::stride, b::stride][:, :, :rows, :columns]
        window += (g[:, :, None] * w[:, :, a, b, None, None]).sum(axis=1)
    expected = padded[:, :, padding : padding + 7, padding : padding + width] + 1
    source = SOURCE.format(padding=padding, stride=stride)
    assert_array_equal(runner.run(source, options=options, x=x, w=w, g=g), expected)


@MODES
@pytest.mark.parametrize("odd", [np.inf, np.nan, 2])
@pytest.mark.parametrize(
    ("channels", "width", "padding", "stride"), [(1, 40, 0, 1), (16, 9, 1, 1), (8, 9, 1, 2)]
)
def test_convolution(td, options, channels, width, padding, stride, odd):
    check(td, options, channels=channels, width=width, padding=padding, stride=stride, odd=odd)


@pytest.mark.parametrize("odd", [np.inf, 2])
def test_convolution_on_a_gpu(gpu, odd):
    check(gpu, [], channels=8, width=9, padding=1, stride=1, odd=odd)


@MODES
def test_filter_for_each_row(td, options):
    source = """fn main(x: f32[C, N], w: f32[C, 5], g: f32[C, M]) {
      (vjp(|row| (sum(row[i + k] * w[c, k] for k) for i < M), x[c], g[c])[1] for c)
    }"""
    x, w, g = (np.ones(shape, np.float32) for shape in [(3, 104), (3, 5), (3, 100)])
    w[1, 1] = np.inf
    expected = [np.convolve(row, taps) for row, taps in zip(g, w, strict=True)]
    assert_array_equal(td.run(source, options=options, x=x, w=w, g=g), expected)

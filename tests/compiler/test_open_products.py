"""Products whose tiles are worked out as the code runs, since their sizes are open."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import whole_numbers, with_any_threads

draw = whole_numbers(np.random.default_rng(0), 3)
PLAIN = "fn main(x: f32[M, K], w: f32[K, N]) { x @ w }"
SEQUENCES = """fn main(x: f32[B, T, K], w: f32[K, N], place: f32[T, N]) {
  maximum(x @ w + place, 0)
}"""


def tiles(td, source, threads, *fixed, **sizes):
    """How many the first product has, by the extents of the nests that cut it."""
    options = ["--entry", "main", "--emit", "ir", "--threads", threads]
    options += [word for name in fixed for word in ("--size", f"{name}={sizes[name]}")]
    listing = td.cli("compile", td.write(source), *options).stdout
    listing = re.sub(r"%(\d+)", r"v\1", listing)
    for name, value in re.findall(r"(v\d+): i64 = mark (.*) stopped", listing.split("\n}\n")[0]):
        sizes[name] = eval(value, {}, sizes)
    extents = re.findall(r"nest chunk\.\d+ < (.*) by ", listing)[:2]
    return math.prod(eval(extent, {}, sizes) for extent in extents)


@pytest.mark.parametrize("threads", [2, 6, 8])
@pytest.mark.parametrize("shape", [(300, 500, 10), (20, 500, 900), (300, 40, 300), (1100, 99, 40)])
def test_every_thread_has_as_many_tiles(td, shape, threads):
    count = tiles(td, PLAIN, threads, **dict(zip("MKN", shape, strict=True)))
    assert -count % threads <= threads // 6  # Whole register tiles may leave none for the last.


def test_one_sequence_is_shared_out(td):
    assert tiles(td, SEQUENCES, 4, "K", "N", B=1, T=240, K=64, N=48) == 4


@pytest.mark.parametrize(
    "shape", [(0, 9, 9), (13, 0, 40), (25, 70, 7), (97, 33, 17), (530, 20, 41), (14, 50, 800)]
)
def test_plain(td, shape):
    m, k, n = shape
    x, w = draw(m, k), draw(k, n)
    assert_array_equal(with_any_threads(td, PLAIN, ["--dynamic"], x=x, w=w), x @ w)


@pytest.mark.parametrize("fixed", [[], ["--size", "K=40", "--size", "N=35"]], ids=["all", "rows"])
@pytest.mark.parametrize("rows", [(1, 200), (3, 45), (70, 2), (20, 0), (0, 20)])
def test_sequences(td, rows, fixed):
    x, w, place = draw(*rows, 40), draw(40, 35), draw(rows[1], 35)
    results = with_any_threads(td, SEQUENCES, ["--dynamic", *fixed], x=x, w=w, place=place)
    assert_array_equal(results, np.maximum(x @ w + place, 0))


@pytest.mark.parametrize("items", [1, 3, 21])
def test_a_batch_of_products(td, items):
    source = "fn main(x: f32[B, M, K], w: f32[B, K, N]) { x @ w }"
    x, w = draw(items, 50, 30), draw(items, 30, 21)
    assert_array_equal(with_any_threads(td, source, ["--dynamic"], x=x, w=w), x @ w)


@pytest.mark.parametrize("shape", [(1, 9, 31), (3, 20, 1), (2, 0, 5), (0, 4, 4), (1, 40, 40)])
def test_a_convolution_of_single_pixels(td, shape):
    source = """fn main(x: f32[B, 12, H, W], w: f32[20, 12], bias: f32[20]) {
      (bias[f] + sum(w[f, c] * x[b, c, i, j] for c) for b, f, i, j)
    }"""
    x, w, bias = draw(shape[0], 12, *shape[1:]), draw(20, 12), draw(20)
    expected = np.einsum("bchw,fc->bfhw", x, w) + bias[:, None, None]
    assert_array_equal(with_any_threads(td, source, ["--dynamic"], x=x, w=w, bias=bias), expected)


def test_planes_with_borders_keep_their_axes(td):
    source = """import nn
    fn main(x: f32[B, 32, H, W], w: f32[32, 32, 3, 3]) { nn.conv2d(x, w, padding=1) }"""
    listing = td.cli("compile", td.write(source), "--entry", "main", "--emit", "ir").stdout
    assert "H * W]" not in listing


def test_one_small_image_is_shared_out(td):
    source = """import nn
    fn main(x: f32[B, 128, 14, 14], w: f32[128, 128, 3, 3]) { nn.conv2d(x, w, padding=1) }"""
    assert tiles(td, source, 4, B=1) >= 4


def test_a_few_rows_of_large_layers_are_shared_out(td):
    source = """import nn
    fn main(x: f32[T, 512], w: f32[512, 1024], v: f32[1024, 512]) {
      nn.softmax(nn.layer_norm(x) @ w) @ v
    }"""
    assert tiles(td, source, 4, T=30) >= 4


def test_odd_columns_beside_open_rows_ignore_the_threads(td):
    source = "fn main(x: f32[M, 232], w: f32[232, 194]) { x @ w }"
    rng = np.random.default_rng(0)
    x, w = (np.float32(rng.normal(size=shape)) for shape in [(50, 232), (232, 194)])
    alone, shared = (
        td.run(source, options=["--dynamic", "--threads", k], x=x, w=w) for k in (1, 2)
    )
    assert_array_equal(alone, shared)

"""Convolutions that have their filters in the lanes, and leave out the terms in their padding."""

import itertools
import math
import os
from dataclasses import dataclass

import numpy as np
import pytest

from support import MODES, whole_numbers

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 4)
PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 2 or 30


@dataclass
class Slide:
    size: int
    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def lost(self):
        return self.dilation * (self.taps - 1) + 1 - self.before - self.after

    def count(self):
        return (self.size - self.lost()) // self.stride + 1

    def tap(self, k):
        start = k * self.dilation
        return slice(start, start + (self.count() - 1) * self.stride + 1, self.stride)


def convolve(x, w, slides):
    """For x[B, C, ...] and w[F, C, ...]. The padding is multiplied like any other element."""
    padded = np.pad(np.float64(x), [(0, 0), (0, 0), *((s.before, s.after) for s in slides)])
    total = 0
    with np.errstate(invalid="ignore"):
        for tap in itertools.product(*(range(s.taps) for s in slides)):
            part = padded[(..., *map(Slide.tap, slides, tap))]
            total = total + np.einsum("bc...,fc->bf...", part, np.float64(w[(..., *tap)]))
    return total


def has_filter_lanes(td, source, options=(), **arguments):
    listing = td.command("compile", source, **arguments, options=[*options, "--emit", "kernels"])
    return "td_rt_plan_windows" in listing.stdout


def layer(filters, taps, stride, padding, dtype="f32"):
    return f"""
        import nn
        fn main(x: {dtype}[B, C, H, W], w: {dtype}[{filters}, C, {taps}, {taps}]) {{
          nn.conv2d(x, w, stride={stride}, padding={padding})
        }}"""


@MODES
@pytest.mark.parametrize(
    ("batch", "channels", "filters", "side", "taps", "stride", "padding"),
    [
        (1, 40, 64, 7, 3, 1, 1),
        (5, 37, 128, 7, 3, 1, 1),
        (2, 19, 250, 30, 3, 1, 1),
        (2, 3, 64, 61, 7, 2, 3),
        (9, 24, 32, 2, 5, 1, 2),
        (1, 16, 96, 13, 3, 2, 4),
        (3, 9, 47, 12, 3, 2, 1),
    ],
)
def test_layers(td, batch, channels, filters, side, taps, stride, padding, options):
    td.env |= {"TD_GUARD_PAGES": "1"}
    source = layer(filters, taps, stride, padding)
    arrays = {"x": whole(batch, channels, side, side), "w": whole(filters, channels, taps, taps)}
    slides = [Slide(side, taps, stride, 1, padding, padding)] * 2
    wanted = convolve(*arrays.values(), slides)
    np.testing.assert_array_equal(td.run(source, **arrays, options=options), wanted)
    assert td.placing or has_filter_lanes(td, source, options, **arrays)


@pytest.mark.parametrize(("channels", "side", "taps", "padding"), [(6, 14, 5, 0), (17, 8, 3, 1)])
def test_filters_that_fill_one_vector(td, channels, side, taps, padding):
    test_layers(td, 7, channels, 16, side, taps, 1, padding, [])


@pytest.mark.parametrize(("filters", "side"), [(17, 7), (33, 20), (48, 7), (113, 20)])
def test_an_open_number_of_filters_ends_with_a_short_panel(td, filters, side):
    td.env |= {"TD_GUARD_PAGES": "1"}
    x, w = whole(2, 37, side, side), whole(filters, 37, 3, 3)
    result = td.run(layer("F", 3, 1, 1), x=x, w=w, options=["--dynamic"])
    np.testing.assert_array_equal(result, convolve(x, w, [Slide(side, 3, 1, 1, 1, 1)] * 2))


@pytest.mark.parametrize("filters", [0, 1, 9, 67])
@pytest.mark.parametrize("shape", [(0, 20, 9, 9), (2, 0, 9, 9), (1, 1, 1, 1), (3, 5, 1, 700)])
def test_open_sizes_that_turn_out_small(td, shape, filters):
    td.env |= {"TD_GUARD_PAGES": "1"}
    x, w = whole(*shape), whole(filters, shape[1], 3, 3)
    wanted = convolve(x, w, [Slide(size, 3, 1, 1, 1, 1) for size in shape[2:]])
    result = td.run(layer("F", 3, 1, 1), x=x, w=w, options=["--dynamic"])
    np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("batch", "side", "taps"), [(1, 7, 3), (2, 40, 3), (16, 1, 3), (6, 2, 5)])
def test_the_padding_still_meets_weights_that_are_not_finite(td, batch, side, taps, dtype):
    x, w = whole(batch, 36, side, side, dtype=dtype), whole(64, 36, taps, taps, dtype=dtype)
    x[x == 0] = 1
    w[3, 35, 0, 0], w[17, 0, -1, 1], w[63, 20, taps // 2, taps // 2] = np.inf, np.nan, -np.inf
    wanted = convolve(x, w, [Slide(side, taps, 1, 1, taps // 2, taps // 2)] * 2)
    assert np.isnan(wanted[0, 3, 0, 0])
    source = layer(64, taps, 1, taps // 2, f"f{8 * x.itemsize}")
    np.testing.assert_array_equal(td.run(source, x=x, w=w), wanted)


def test_an_input_that_is_not_finite_spoils_only_its_windows(td):
    x, w = whole(1, 20, 9, 9), whole(64, 20, 3, 3)
    x[0, 4, 1, 1] = x[0, 19, 8, 0] = np.nan
    wanted = convolve(x, w, [Slide(9, 3, 1, 1, 1, 1)] * 2)
    np.testing.assert_array_equal(td.run(layer(64, 3, 1, 1), x=x, w=w), wanted)


@pytest.mark.parametrize(("batch", "side"), [(1, 7), (3, 7), (1, 14), (2, 33)])
def test_the_bits_are_the_same_on_any_threads(td, batch, side):
    x = RNG.standard_normal((batch, 70, side, side), np.float32)
    w = RNG.standard_normal((200, 70, 3, 3), np.float32)
    alone, *others = (
        td.run(layer(200, 3, 1, 1), x=x, w=w, options=["--threads", n]) for n in (1, 2, 7, 32)
    )
    assert all(other.tobytes() == alone.tobytes() for other in others)
    np.testing.assert_allclose(alone, convolve(x, w, [Slide(side, 3, 1, 1, 1, 1)] * 2), atol=2e-4)


def test_a_layer_is_not_padded_for_the_next(td):
    source = """
        import nn
        fn main(x: f32[B, 64, H, W], w: f32[64, 64, 3, 3]) {
          nn.conv2d(nn.relu(nn.conv2d(x, w, padding=1) + 1), w, padding=1)
        }"""
    x, w, slides = whole(2, 64, 36, 36), whole(64, 64, 3, 3), [Slide(36, 3, 1, 1, 1, 1)] * 2
    wanted = convolve(np.maximum(convolve(x, w, slides) + 1, 0), w, slides)
    np.testing.assert_array_equal(td.run(source, x=x, w=w), wanted)
    assert td.placing or td.bench(source, x=x, w=w)["kernels"] == 2


def draw_slide(rng, rank):
    while True:
        taps = int(rng.choice([1, 2, 3, 3, 3, 5][: 9 - 2 * (rank > 2) - rank]))
        size = int(rng.integers(1, [0, 300, 24, 9][rank]))
        stride, dilation = map(int, rng.choice([1, 1, 1, 2, 3], 2))
        slide = Slide(size, taps, stride, dilation, *map(int, rng.choice([0, 1, 1, 2, 5], 2)))
        if slide.count() > 0:
            return slide


def draw_term(rng, slides, element, weight):
    """A padded tensor, or a guard on the factor or on the whole term."""
    places = [f"i{a} * {s.stride} + k{a} * {s.dilation}" for a, s in enumerate(slides)]
    spelling = rng.choice(["padded", "padded", "factor", "term"])
    if spelling == "padded":
        return f"{element('padded', places)} * {weight}"
    places = [f"{place} - {s.before}" for place, s in zip(places, slides, strict=True)]
    inside = " and ".join(f"{place} >= 0 and {place} < S{a}" for a, place in enumerate(places))
    if spelling == "factor":
        return f"(if {inside} {{ {element('input', places)} }} else {{ 0.0 }}) * {weight}"
    return f"(if {inside} {{ {element('input', places)} * {weight} }} else {{ 0.0 }})"


def draw_case(seed):
    """A convolution in index notation, with its axes in any usual order, and its result."""
    rng = np.random.default_rng(seed)
    rank, dtype = int(rng.choice([1, 2, 2, 2, 3])), rng.choice([np.float32, np.float32, np.float64])
    slides = [draw_slide(rng, rank) for _ in range(rank)]
    taps = [s.taps for s in slides]
    channels = math.ceil(130 / math.prod(taps)) + int(rng.integers(20))
    batch, filters = int(rng.choice([1, 2, 5])), int(rng.choice([13, 24, 32, 40, 64, 72, 125]))
    x = whole(batch, channels, *(s.size for s in slides), dtype=dtype)
    w = whole(filters, channels, *taps, dtype=dtype)
    rectifies, flips, sums_channels_last = rng.integers(2, size=3)
    wanted = convolve(np.maximum(x, 0) if rectifies else x, w[..., ::-1] if flips else w, slides)

    spatial = list(range(2, 2 + rank))
    layout = [[0, 1, *spatial], [0, *spatial, 1]][rng.integers(2)]
    filter_layout = [[0, 1, *spatial], [0, *spatial, 1], [*spatial, 1, 0]][rng.integers(3)]

    def listed(items, order=layout):
        return ", ".join(str(items[axis]) for axis in order)

    steps = [f"k{a}" for a in range(rank)]
    last = f"{taps[-1] - 1} - {steps[-1]}" if flips else steps[-1]
    weight = f"w[{listed(['f', 'c', *steps[:-1], last], filter_layout)}]"
    term = draw_term(rng, slides, lambda x, at: f"{x}[{listed(['n', 'c', *at])}]", weight)
    sums = [f"{k} < {count}" for k, count in zip(steps, taps, strict=True)]
    sums.insert(rank * sums_channels_last, "c < C")
    counts = [f"i{a} < (S{a} - {s.lost()}) // {s.stride} + 1" for a, s in enumerate(slides)]
    sides = [(0, 0), (0, 0), *((s.before, s.after) for s in slides)]
    t = f"f{8 * x.itemsize}"
    source = f"""
        fn main(x: {t}[{listed(["B", "C", *(f"S{a}" for a in range(rank))])}],
                w: {t}[{listed(["F", "C", *taps], filter_layout)}]) {{
          let input = {"maximum(x, 0)" if rectifies else "x"}
          let padded = pad(input, [{listed(sides)}])
          (sum({term} for {", ".join(sums)}) + 1
           for {listed(["n < B", "f < F", *counts])})
        }}"""
    arrays = {"x": x.transpose(layout).copy(), "w": w.transpose(filter_layout).copy()}
    return source, arrays, wanted.transpose(layout) + 1


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_any_layout_and_window(td, seed):
    td.env |= {"TD_GUARD_PAGES": "1"}
    source, arrays, wanted = draw_case(seed)
    options = ["--threads", 1 + seed % 4, *(["--dynamic"] if seed % 3 == 0 else [])]
    np.testing.assert_array_equal(td.run(source, **arrays, options=options), wanted, source)


def test_one_filter_never_turns_its_weights_for_each_pixel(td):
    source = "import nn\nfn main(x: f32[B, C, H, W], w: f32[1, C, 3, 3]) { nn.conv2d(x, w) }"
    given = {"x": np.ones((2, 64, 20, 30), np.float32), "w": np.ones((1, 64, 3, 3), np.float32)}
    np.testing.assert_array_equal(td.run(source, **given), np.full((2, 1, 18, 28), 64 * 9))
    kernels = td.command("compile", source, options=["--emit", "kernels"], **given).stdout
    assert "transpose" not in kernels

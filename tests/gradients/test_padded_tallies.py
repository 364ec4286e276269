"""Gradients through subscripts that are wrapped, clamped or mirrored at a tensor's borders."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

# Each gives the place that stands for `t` on an axis of size `n`.
BORDERS = {
    "wrapped": ("t % n", lambda t, n: t % n),
    "clamped": ("minimum(maximum(t, 0), n - 1)", lambda t, n: np.clip(t, 0, n - 1)),
    "mirrored": (
        "maximum(n - 1 - abs(n - 1 - abs(t)), 0)",
        lambda t, n: np.maximum(n - 1 - abs(n - 1 - abs(t)), 0),
    ),
}

SOURCE = """
fn main(x: f32[H, W], w: f32[3, 5], g: f32[H, W]) {{
  let at = |t, n| {border}
  let window = |x| (sum(w[a, b] * x[at(i + a - 1, H), at(j - b + 3, W)] for a, b) for i < H, j < W)
  let beside = |x| (x[i, at(j + 1, W)] + x[at(i - 2, H), j] for i < H, j < W)
  grad(|x| sum(g * (window(x) + beside(x))))(x)
}}"""


def small_integers(*shape):
    return np.float32(RNG.integers(-9, 10, shape))


# The windows of the smallest go round them several times.
@MODES
@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(37, 101), (1, 40), (2, 1), (0, 50), (3, 0)])
def test_windows(td, options, border, shape):
    text, at = BORDERS[border]
    x, w, g = small_integers(*shape), small_integers(3, 5), small_integers(*shape)
    (i, j), (height, width), expected = np.indices(shape), shape, np.zeros(shape)
    for (a, b), weight in np.ndenumerate(w):
        np.add.at(expected, (at(i + a - 1, height), at(j - b + 3, width)), weight * g)
    np.add.at(expected, (i, at(j + 1, width)), g)
    np.add.at(expected, (at(i - 2, height), j), g)
    assert_array_equal(td.run(SOURCE.format(border=text), options=options, x=x, w=w, g=g), expected)


@MODES
def test_steps_of_a_loop(td, options):
    source = """fn main(x: f32[N], g: f32[N]) {
      grad(|x| {
        var u = x
        for _ in range(3) { u = (u[(i + 1) % N] - 2 * u[maximum(i - 1, 0)] for i < N) }
        sum(u * g)
      })(x)
    }"""
    x, g, places = small_integers(90), small_integers(90), np.arange(90)
    step = np.eye(90)[(places + 1) % 90] - 2 * np.eye(90)[np.maximum(places - 1, 0)]
    assert_array_equal(td.run(source, options=options, x=x, g=g), g @ step @ step @ step)


@pytest.mark.parametrize("border", ["wrapped", "clamped"])
def test_only_the_margins_are_scattered(td, border):
    source = f"""fn main(x: f32[1000], g: f32[1000]) {{
      let at = |t, n| {BORDERS[border][0]}
      grad(|x| sum(g[i] * x[at(i - 1, 1000)] for i))(x)
    }}"""
    listing = td.command("compile", source, options=["--emit", "ir"]).stdout
    assert " < 1000 " not in listing.split(" update ", 1)[1]

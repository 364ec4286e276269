"""Transposed convolutions that test each tap, of which every phase becomes a plain one."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import whole_numbers

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 12
RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 3)


def program(strides, padding, sign="-"):
    """With `+` for a sign, the taps are mirrored."""
    places = [f"({i} + {padding} {sign} {p})" for i, p in ("ip", "jq")]
    tests = [
        f"{place} % {stride} == 0 and {place} >= 0 and {place} < {stride} * {size}"
        for place, stride, size in zip(places, strides, "HW", strict=True)
    ]
    return f"""fn main(x: f32[B, C, H, W], w: f32[C, F, P, Q], bias: f32[F]) {{
      let tap = |b, c, o, i, j, p, q| if {" and ".join(tests)} {{
        x[b, c, {places[0]} // {strides[0]}, {places[1]} // {strides[1]}] * w[c, o, p, q]
      }} else {{ 0 }}
      (bias[o] + sum(tap(b, c, o, i, j, p, q) for c < C, p < P, q < Q)
       for b < B, o < F, i < {strides[0]} * H + 1, j < {strides[1]} * W)
    }}"""


def transposed(x, w, bias, strides, padding, sign="-"):
    shape = (strides[0] * x.shape[2] + 1, strides[1] * x.shape[3])
    y = np.zeros((len(x), len(bias), *shape), np.float32) + bias[:, None, None]
    for p, q in np.ndindex(w.shape[2:]):
        places = [
            stride * np.arange(size) - padding + (tap if sign == "-" else -tap)
            for stride, size, tap in zip(strides, x.shape[2:], (p, q), strict=True)
        ]
        rows, columns = ((at >= 0) & (at < n) for at, n in zip(places, shape, strict=True))
        terms = np.einsum("bchw,co->bohw", x[:, :, rows][..., columns], w[:, :, p, q])
        y[:, :, places[0][rows][:, None], places[1][columns]] += terms
    return y


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_layers(td, seed):
    r = random.Random(seed)
    layer = (
        r.choice([(2, 2), (2, 2), (1, 2), (3, 1), (2, 3), (1, 4)]),
        r.randrange(3),
        "--+"[seed % 3],
    )
    channels = r.choice([16, 19])
    x = whole(r.choice([1, 3]), channels, r.randint(5, 12), r.randint(5, 20))
    w = whole(channels, r.choice([3, 16, 32, 40]), r.randint(1, 4), r.randint(2, 5))
    bias = whole(w.shape[1])
    td.env |= {"TD_GUARD_PAGES": "1"}
    result = td.run(program(*layer), x=x, w=w, bias=bias, options=["--dynamic"] * (seed % 6 == 0))
    assert_array_equal(result, transposed(x, w, bias, *layer))


def test_a_weight_that_is_not_finite_spoils_only_its_own_taps(td):
    x, w, bias = 1 + abs(whole(2, 16, 8, 8)), whole(16, 32, 4, 4), whole(32)
    w[3, 5, 0, 2] = np.inf
    result = td.run(program((2, 2), 1), x=x, w=w, bias=bias)
    assert_array_equal(result, transposed(x, w, bias, (2, 2), 1))


def test_no_tap_is_tested_for_its_phase(td):
    arrays = {"x": whole(2, 16, 8, 8), "w": whole(16, 32, 4, 4), "bias": whole(32)}
    options = ["--emit", "ir", "--after", "split phases"]
    listing = td.command("compile", program((2, 2), 1), options=options, **arrays).stdout
    assert td.placing or listing.count("yield sum") == 4 * 3

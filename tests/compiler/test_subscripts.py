"""Random windows, with subscripts that are clamped, wrapped, divided, guarded or cut short."""

import os
import random

import numpy as np
import pytest

from support import DTYPES

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 50
PYTHON = {"minimum": min, "maximum": max, "clip": lambda x, low, high: min(max(x, low), high)}


def position(r, along):
    """Moves with `j`, and may be out of range."""
    shift = r.choice([0, 1, 2, 5, 19])
    return r.choice(
        [f"j + {along} - {shift}"] * 4
        + [f"j - {along} + {shift}", f"2 * j + {along}", f"N - 1 - j + {along}", f"j + i - {shift}"]
        + [f"(j + {along}) // {r.choice([2, 3, 4, 32, 100])} + j % {r.choice([1, 2, 3, 4, 64])}"]
    )


def term(r, along, channel, rows=("i", "(i + 1) % M", "maximum(i - 1, 0)")):
    """As td and as Python."""
    at = position(r, along)
    kept = r.choice(
        [
            f"clip({at}, 0, N - 1)",
            f"({at}) % N",
            f"minimum(abs({at}), N - 1)",
            at,
            at,
            f"maximum(N - 1 - abs(N - 1 - abs({at})), 0)",
        ]
    )
    value = f"x[{r.choice(rows)}, {kept}, {channel}]"
    guards = [f"{at} >= 0 and {at} < N"] * (kept == at)
    guards += r.choice([[], [], [], ["j % 2 == 0"], [f"abs(j - {along} - 40) <= 30"], ["j > i"]])
    if not guards:
        return value, value
    guard = " and ".join(guards)
    return f"(if {guard} {{ {value} }} else {{ 0 }})", f"({value} if {guard} else 0)"


def element(r, channel):
    if r.random() < 0.3:
        (first, plain_first), (second, plain_second) = (term(r, "1", channel) for _ in range(2))
        return f"maximum({first}, {second})", f"max({plain_first}, {plain_second})"
    width = r.choice([2, 3, 9, 20])
    steps = r.choice(
        [
            width,
            width,
            f"minimum(j + 1, {width})",
            f"minimum(N - j, {width})",
            "K",
            f"minimum(j + {width}, N) - maximum(j - 2, 0)",
        ]
    )
    reduce = r.choice(["sum", "max"])
    if r.random() < 0.4:
        text, plain = term(r, "k", channel, ["(i + a) % M", "minimum(a, i)"])
        height = r.choice([5, 5, "i + 4"])
        return (
            f"{reduce}({reduce}({text} for k < {steps}) for a < {height})",
            f"{reduce}({plain} for a in range({height}) for k in range({steps}))",
        )
    text, plain = term(r, "k", channel)
    return f"{reduce}({text} for k < {steps})", f"{reduce}({plain} for k in range({steps}))"


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_windows_do_what_python_does(td, seed):
    r = random.Random(seed)
    channels, dtype = r.choice([1, 1, 3]), r.choice(["f32", "f32", "f64", "i32", "u8"])
    text, plain = element(r, "c" if channels > 1 else "0")
    is_total = channels == 1 and r.random() < 0.25
    body = f"({text} for i < M, j < N{', c < 3' * (channels > 1)})"
    if is_total:
        body = f"(sum({text} for j < N) for i < M)"
    source = f"fn main(x: T[M, N, {channels}], w: f32[K]) {{ {body} }}"
    compute = eval(f"lambda x, M, N, K, i, j, c: {plain}", PYTHON)
    for length, options in [
        (r.choice([28, 96, 204, 300]), []),
        (r.choice([1, 5, 131]), ["--dynamic"]),
    ]:
        x = np.random.default_rng(seed).integers(0, 200, (3, length, channels))
        expected = np.reshape(
            [compute(x, 3, length, 11, *at) for at in np.ndindex(x.shape)], x.shape
        )
        arguments = {"x": x.astype(DTYPES[dtype]), "w": np.zeros(11, np.float32)}
        result = td.run(source, options=options, **arguments)
        expected = expected.sum(axis=(1, 2)) if is_total else expected.reshape(result.shape)
        np.testing.assert_array_equal(result, expected, source)


CHOICES = {
    "row": ("x[k[j], j]", "x[k[j], j]"),
    "truth": ("x[i32(x[0, j] > 0), j + 1]", "x[int(x[0, j] > 0), j + 1]"),
    "chain": (
        "x[1, j + 1 + (if k[j] == 0 { -1 } else if x[0, j] + x[1, j] > 0 { 0 } else { 1 })]",
        "x[1, j + 1 + (-1 if k[j] == 0 else 0 if x[0, j] + x[1, j] > 0 else 1)]",
    ),
    "largest": ("x[argmax(x[:, j + 2]), j]", "x[x[:, j + 2].argmax(), j]"),
}


@pytest.mark.parametrize("name", CHOICES)
def test_a_subscript_with_few_candidates(td, name):
    text, plain = CHOICES[name]
    source = f"fn main(x: f32[3, N], k: i64[N]) {{ ({text} for j < N - 2) }}"
    rng = np.random.default_rng(0)
    x, k = rng.normal(size=(3, 205)).astype(np.float32), rng.integers(0, 3, 205)
    expected = eval(f"[{plain} for j in range(203)]", {"x": x, "k": k})
    for options in [], ["--dynamic"]:
        np.testing.assert_array_equal(td.run(source, options=options, x=x, k=k), expected)
    options = ["--emit", "llvm", "--cpu", "x86-64-v4"]
    assert "gather" not in td.command("compile", source, options=options, x=x, k=k).stdout


@pytest.mark.parametrize("read", ["x[k[j], j]", "x[0, j + i64(k[j] > 2)]"])
def test_a_candidate_out_of_range_is_an_error_only_if_chosen(td, read):
    source = f"fn main(x: f32[3, N], k: i64[N]) {{ ({read} for j < N) }}"
    x, k = np.ones((3, 99), np.float32), np.zeros(99, np.int64)
    assert td.run(source, x=x, k=k).all()
    k[-1] = 3
    assert "out of range" in td.error(source, x=x, k=k)

"""Subscripts and counters as a C programmer writes them, which the index algebra must take in."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)


def final_ir(td, source, **arguments):
    return td.command("compile", source, options=["--emit", "ir"], **arguments).stdout


# For i < 3 and j < W: each in td, and in Python.
SUBSCRIPTS = [
    ("if j == 0 { W - 1 } else { j - 1 }", "(j - 1) % W"),
    ("if j + 1 < W { j + 1 } else { 0 }", "(j + 1) % W"),
    (
        "if j < 2 { 2 - j } else if j > W - 3 { W - 1 } else { j - 2 }",
        "2 - j if j < 2 else W - 1 if j > W - 3 else j - 2",
    ),
    ("if j == i or j == 7 { 0 } else { j }", "0 if j in (i, 7) else j"),
    ("(j - 1) & 63", "(j - 1) & 63"),
    ("(j >> 2) << 1", "(j >> 2) << 1"),
    ("((j - 9) >> 3) + 2", "((j - 9) >> 3) + 2"),
    ("(j + d[i]) % W", "(j + d[i]) % W"),
    ("clip(j + d[i], 0, W - 1)", "min(max(j + d[i], 0), W - 1)"),
]


@MODES
@pytest.mark.parametrize(("subscript", "meaning"), SUBSCRIPTS)
def test_subscripts(td, subscript, meaning, options):
    source = f"""
        fn main(x: f32[3, W]) {{
          let d = [-3, 0, 2]
          let pick = |x| (x[i, {subscript}] for i < 3, j < W)
          (pick(x), grad(|y| sum(pick(y) * x))(x))
        }}"""
    x = RNG.integers(0, 99, (3, 131)).astype(np.float32)
    names = {"W": 131, "d": (-3, 0, 2)}
    at = [[eval(meaning, names | {"i": i, "j": j}) for j in range(131)] for i in range(3)]
    picked, gradient = td.run(source, x=x, options=options)
    assert_array_equal(picked, np.take_along_axis(x, np.array(at), 1))
    assert_array_equal(gradient, [np.bincount(*row, 131) for row in zip(at, x, strict=True)])


@pytest.mark.parametrize("subscript", [subscript for subscript, _ in SUBSCRIPTS])
def test_those_subscripts_need_no_check(td, subscript):
    source = f"fn main(x: f32[M, W]) {{ let d = [-3, 0, 2]\n(x[i, {subscript}] for i < 3, j < W) }}"
    assert "check" not in final_ir(td, source, x=np.zeros((3, 131), np.float32))


@MODES
@pytest.mark.parametrize(
    ("subscript", "index"),
    [("if j == 5 { W } else { j }", 20), ("if j < 19 { j } else { -1 }", -1), ("d[j % 2] + j", 20)],
)
def test_a_subscript_out_of_range_is_still_found(td, subscript, index, options):
    source = f"fn main(x: f32[W]) {{ let d = [0, 1]\n(x[{subscript}] for j < W) }}"
    error = td.error(source, x=np.zeros(20, np.float32), options=options)
    assert f"index {index} is out of range" in error


@MODES
def test_a_window_of_listed_offsets(td, options):
    source = """
        fn main(x: i32[H, W]) {
          let d = [[0, 3], [1, -2], [-3, 0], [2, 1]]
          (max(x[(i + d[k % 4, 0]) % H, clip(j + d[k // 4, 1], 0, W - 1)] + i32(k) for k < 16)
           for i < H, j < W)
        }"""
    x, d = RNG.integers(0, 99, (5, 100), np.int32), [[0, 3], [1, -2], [-3, 0], [2, 1]]
    i, j = np.indices(x.shape)
    terms = [x[(i + d[k % 4][0]) % 5, np.clip(j + d[k // 4][1], 0, 99)] + k for k in range(16)]
    assert_array_equal(td.run(source, x=x, options=options), np.max(terms, 0))


@MODES
@pytest.mark.parametrize("length", [0, 1, 2, 7, 100])
@pytest.mark.parametrize(
    ("first", "test", "stride"),
    [
        ("0", "i < N", 1),
        ("1", "i < N", 3),
        ("2", "i <= N - 1", 2),
        ("N - 1", "i >= 0", -1),
        ("N - 1", "i > 1", -3),
        ("0", "N > i", 1),
        ("0", "i < n", 1),
        ("0", "i <= n", 1),
        ("0", "i + 2 < N", 2),
        ("N - 1", "i - 3 >= 0", -1),
        ("0", "i != N", 1),
        ("N - 1", "i != -1", -1),
    ],
)
def test_a_while_that_counts(td, first, test, stride, length, options):
    source = f"""
        fn main(x: i64[N], n: i64) {{
          var (y, i, k) = (x, {first}, 5)
          while {test} {{
            y[i] = 2 * x[i] + k
            k -= n
            i {"+" if stride > 0 else "-"}= {abs(stride)}
            k += 1
          }}
          (y, i, k)
        }}"""
    x = RNG.integers(0, 99, length)
    y, names = x.copy(), {"N": length, "n": length - 2}
    i, k = eval(first, names), 5
    while eval(test, names | {"i": i}):
        y[i], i, k = 2 * x[i] + k, i + stride, k + 1 - names["n"]
    found = td.run(source, x=x, n=names["n"], options=options)
    assert_array_equal(found[0], y)
    assert found[1:] == (i, k)


def test_counters_wrap_around(td):
    source = """
        fn main(n: i64, far: i64) {
          var (k, i) = (far, 0)
          for _ in range(n) { k += far }
          while i < far { i += 1 }
          (k, i)
        }"""
    far = -(2**63) + 3
    assert td.run(source, n=6, far=far, options=["--dynamic"]) == (far + 18, 0)
    assert td.run(source, n=-6, far=far, options=["--dynamic"]) == (far, 0)


FLATTEN = """
    fn main(x: f32[H, W]) {
      var (y, k, i) = (zeros([H * W]), 0, 0)
      while i < H {
        for j in range(W) {
          y[k] = x[i, j] * (-1) ** j
          k += 1
        }
        i += 1
      }
      y
    }"""

TAKING_TURNS = """
    fn main(x: f32[W]) {
      var u = stack([x, x, x])
      for t in range(7) {
        for j in range(1, W - 1) { u[(t + 2) % 3, j] = u[(t + 1) % 3, j + 1] - u[OLD, j - 1] }
      }
      u
    }"""


@MODES
def test_loops_with_counters_become_maps(td, options):
    x = RNG.integers(0, 99, (70, 90)).astype(np.float32)
    assert_array_equal(td.run(FLATTEN, x=x, options=options), (x * (-1) ** np.arange(90)).ravel())
    assert "loop" not in final_ir(td, FLATTEN, x=x)


@MODES
@pytest.mark.parametrize("old", ["t % 3", "2 - t % 3", "t % 2"])
def test_buffers_that_take_turns(td, old, options):
    x = RNG.integers(0, 99, 200).astype(np.float32)
    u, source = np.stack([x, x, x]), TAKING_TURNS.replace("OLD", old)
    for t, j in np.ndindex(7, 198):
        u[(t + 2) % 3, j + 1] = u[(t + 1) % 3, j + 2] - u[eval(old), j]
    assert_array_equal(td.run(source, x=x, options=options), u)
    assert final_ir(td, source, x=x).count("loop") == (1 if old == "t % 3" else 2)


@MODES
@pytest.mark.parametrize("shift", [0, 5, -7, 131, -300, 2**24, -(2**24), 2**24 + 1, 2**63 - 20])
def test_shifts_from_data(td, shift, options):
    source = """
        fn main(x: i32[H, W], given: i64[1]) {
          let s = given[0]
          let guarded[i, j] = if j + s >= 0 and j + s < W { x[i, j + s] } else { x[i, j] - 1 }
          ((x[(i - s) % H, (j + s) % W] for i < H, j < W), guarded,
           (sum(x[i, clip(j + k * s, 0, W - 1)] for k < 3) for i < H, j < W),
           (sum(if j < s { x[i, j] } else { 0 } for j) for i))
        }"""
    x, s = RNG.integers(0, 99, (5, 131), np.int32), np.array([shift])
    i, j = np.indices(x.shape)
    rolled, guarded, clamped, before = td.run(source, x=x, given=s, options=options)
    assert_array_equal(rolled, x[(i - s) % 5, (j + s) % 131])
    assert_array_equal(guarded, np.where((j + s >= 0) & (j + s < 131), x[i, (j + s) % 131], x - 1))
    assert_array_equal(clamped, sum(x[i, np.clip(j + k * s, 0, 130)] for k in range(3)))
    assert_array_equal(before, (x * (j < s)).sum(1))


@MODES
def test_data_choose_a_neighbour(td, options):
    source = "fn main(x: f32[N]) { (x[if x[j + 1] > 50 { j } else { j + 2 }] for j < N - 2) }"
    x = RNG.integers(0, 99, 203).astype(np.float32)
    assert_array_equal(td.run(source, x=x, options=options), np.where(x[1:-1] > 50, x[:-2], x[2:]))


@MODES
def test_a_shift_for_each_row(td, options):
    source = """
        fn main(x: i32[H, W], s: i64[H]) {
          ((x[i, (j + s[i]) % W] for i < H, j < W),
           (if j >= s[i] and s[i] >= 0 { x[i, j - s[i]] } else { 0 } for i < H, j < W),
           (sum(if j < s[i] { x[i, j] } else { 0 } for j) for i))
        }"""
    s = np.array([0, 5, -7, 299, 300, 2**24, 2**24 + 1, -(2**40), 2**63 - 20])
    x, by = RNG.integers(0, 99, (len(s), 300), np.int32), s[:, None]
    i, j = np.indices(x.shape)
    rolled, padded, before = td.run(source, x=x, s=s, options=options)
    assert_array_equal(rolled, x[i, (j + by) % 300])
    assert_array_equal(padded, np.where((j >= by) & (by >= 0), x[i, (j - by) % 300], 0))
    assert_array_equal(before, (x * (j < by)).sum(1))


@MODES
def test_a_tensor_of_chosen_positions(td, options):
    source = """
        fn main(x: f32[H, W]) {
          let j = arange(W)
          x[:, where(j == 0, W - 1, j - 1)]
        }"""
    x = RNG.integers(0, 99, (300, 131)).astype(np.float32)
    assert_array_equal(td.run(source, x=x, options=options), np.roll(x, 1, 1))
    assert "check" not in final_ir(td, source, x=x)


@pytest.mark.parametrize("gap", [0, 3, 70, 2**24, 2**25])
def test_multiples_of_a_shift(td, gap):
    source = """
        fn main(x: i32[N], given: i64[1]) {
          let d = given[0] + 1
          (sum(if t - k * d >= 0 { x[t - k * d] } else { 0 } for k < 6) for t < N)
        }"""
    x, t = RNG.integers(0, 99, 300, np.int32), np.arange(300)
    places = t - (gap + 1) * np.arange(6)[:, None]
    assert_array_equal(
        td.run(source, x=x, given=np.array([gap])), (x[places % 300] * (places >= 0)).sum(0)
    )

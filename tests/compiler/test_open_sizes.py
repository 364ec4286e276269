"""Code for open sizes picks among versions as it runs. Each choice is tried on both sides."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)
OPEN = ["--dynamic"]


def normal(*shape):
    return np.float32(RNG.normal(size=shape))


def listing(td, source, stage="ir", **arguments):
    return td.command("compile", source, options=[*OPEN, "--emit", stage], **arguments).stdout


@pytest.mark.parametrize(
    "shape", [(0, 5), (1, 40), (15, 33), (16, 33), (37, 1), (50, 0), (21, 300), (17, 2**18 + 1)]
)
def test_a_recurrence_for_each_row(td, shape):
    source = """fn main(x: f32[B, T]) {
      ({
        var (y, state) = (zeros([T]), 0.0)
        for t in range(T) { state = 0.5 * state + x[b, t]; y[t] = state }
        for t in range(T - 2, -1, -1) { y[t] = maximum(y[t], 0.25 * y[t + 1]) }
        y
      } for b < B)
    }"""
    x = np.float32(RNG.integers(-8, 8, shape))
    y = x.copy()
    for t in range(1, shape[1]):
        y[:, t] += np.float32(0.5) * y[:, t - 1]
    for t in range(shape[1] - 2, -1, -1):
        y[:, t] = np.maximum(y[:, t], np.float32(0.25) * y[:, t + 1])
    assert_array_equal(td.run(source, options=OPEN, x=x), y)


@pytest.mark.parametrize("rows", [1, 15, 16, 43])
def test_the_gradient_of_a_loop_in_each_row(td, rows):
    source = """fn last(x: f32[B, 2]) {
      sum({ var s = x[b]; for _ in range(20) { s = sin(s) }; s[0] * s[1] } for b < B)
    }
    fn main(x: f32[B, 2]) { grad(last)(x) }"""
    x = normal(rows, 2)
    s, slope = np.float64(x), 1
    for _ in range(20):
        s, slope = np.sin(s), slope * np.cos(s)
    assert_allclose(td.run(source, options=OPEN, x=x), slope * s[:, ::-1], rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("rows", [3, 16, 29])
def test_a_total_in_order_for_each_row(td, rows):
    source = """fn main(x: f32[M, N]) {
      ({ var total = 0.0; for j in range(N) { total += x[i, j] }; x[i] - total } for i < M)
    }"""
    x = normal(rows, 203)
    assert_array_equal(td.run(source, options=OPEN, x=x), x - np.cumsum(x, axis=1)[:, -1:])


SMOOTHING = """fn main(x: f32[T, C]) {
  var (state, totals) = (zeros([C]), zeros([T]))
  for t in range(T) { state = 0.5 * state + x[t]; totals[t] = sum(state) }
  (state, totals)
}"""


@pytest.mark.parametrize("shape", [(0, 3), (200, 0), (200, 7), (65, 3000), (40, 70000)])
def test_a_loop_over_small_or_large_tensors(td, shape):
    x = np.float32(RNG.uniform(0, 1, shape))
    state, totals = np.zeros(shape[1]), []
    for row in x:
        state = 0.5 * state + row
        totals.append(state.sum())
    for result, right in zip(td.run(SMOOTHING, options=OPEN, x=x), (state, totals), strict=True):
        assert_allclose(result, right, rtol=2e-6)


def test_a_loop_over_small_tensors_is_one_kernel(td):
    assert td.bench(SMOOTHING, options=OPEN, x=normal(500, 20))["kernels"] < 10
    assert td.bench(SMOOTHING, options=OPEN, x=normal(40, 70000))["kernels"] > 40


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("shape", [(3, 5, 9000), (41, 37, 53), (2, 900, 70), (300, 1, 700)])
def test_tasks_start_and_end_anywhere(td, shape, threads):
    source = "fn main(x: f32[A, B, C]) { x[:, :, 1:] - x[::-1, ::-1, :-1] }"
    x = normal(*shape)
    result = td.run(source, options=[*OPEN, "--threads", threads], x=x)
    assert_array_equal(result, x[:, :, 1:] - x[::-1, ::-1, :-1])


def test_remainders_near_and_far(td):
    source = """fn main(x: i64[N], y: i64[M]) {
      var last = 0
      for i in range(N) { last = (last + x[i]) % 1000 % y[0] }
      (x[:, none] % y, y[:, none] % where(x == 0, 1, x), last)
    }"""
    ends = [-(2**63), 1 - 2**63, -(2**62), 2**62, 2**62 + 1, 2**63 - 1]
    x, y = np.int64([*range(-16, 17), *ends]), np.int64([7, 1, 2, -1, -7, *ends])
    last = 0
    for term in x.tolist():
        last = ((last + term + 2**63) % 2**64 - 2**63) % 1000 % 7
    expected = [[[a % b for b in y.tolist()] for a in x.tolist()]]
    expected += [[[b % (a or 1) for a in x.tolist()] for b in y.tolist()], last]
    for result, right in zip(td.run(source, options=OPEN, x=x, y=y), expected, strict=True):
        assert_array_equal(result, right)


@pytest.mark.parametrize("length", [0, 70, 2**14, 2**14 + 1, 100_000])
def test_counts_beside_other_sums(td, length):
    source = """fn main(x: f32[M, N], u: u8[M, N]) {
      (sum(where(x > -9, x, 0), axis=1), sum(x > -9, axis=1), sum(u, axis=1))
    }"""
    x, u = np.float32(RNG.uniform(0, 1, (3, length))), np.full((3, length), 255, np.uint8)
    total, count, heavy = td.run(source, options=OPEN, x=x, u=u)
    assert_allclose(total, np.float64(x).sum(1), rtol=1e-6)
    assert count.tolist() == [length] * 3 and heavy.tolist() == [255 * length] * 3


@pytest.mark.parametrize("shape", [(1, 70), (95, 70), (96, 63), (96, 64), (701, 90), (130, 0)])
def test_a_symmetric_product(td, shape):
    x = normal(*shape)
    result = td.run("fn main(x: f32[M, K]) { 2 * (x @ x.T) + 1 }", options=OPEN, x=x)
    assert_allclose(result, 2 * np.float64(x) @ x.T + 1, atol=2e-4)


@pytest.mark.parametrize("shape", [(1, 1), (5, 2), (5, 66), (5, 67), (0, 4), (3, 0)])
def test_rows_that_may_end_within_a_period(td, shape):
    source = """fn main(x: f32[M, N]) {
      let y[i, j] = if (i + j) % 2 == 0 { x[i, j] } else { 2 * x[i, j] }
      (y, (sum(if j % 3 == 1 { x[i, j] } else { 0.0 } for j) for i))
    }"""
    x = np.float32(RNG.integers(-9, 9, shape))
    y, totals = td.run(source, options=OPEN, x=x)
    assert_array_equal(y, x * (1 + np.indices(shape).sum(0) % 2))
    assert_array_equal(totals, x[:, 1::3].sum(1))


@pytest.mark.parametrize("length", [3, 16, 17, 500])
def test_a_few_places_of_a_sort(td, length):
    source = """fn main(x: f32[M, N], y: f32[M, N]) {
      (argsort(x)[:, :3], sort(y)[:, N // 2], sort(x[0], descending=true)[1:3])
    }"""
    x, y = np.round(normal(9, length), 1), normal(9, length)
    expected = np.argsort(x, stable=True)[:, :3], np.sort(y)[:, length // 2], -np.sort(-x[0])[1:3]
    for result, right in zip(td.run(source, options=OPEN, x=x, y=y), expected, strict=True):
        assert_array_equal(result, right)


GROUPS = "fn main(x: f32[N], scale: f32[G]) { (x[k] * scale[(k + 1) // 8] for k < N) }"


def test_a_subscript_that_divides(td):
    x, scale = normal(39), normal(5)
    assert_array_equal(td.run(GROUPS, options=OPEN, x=x, scale=scale), x * scale.repeat(8)[1:])
    assert td.run(GROUPS, options=OPEN, x=x[:0], scale=scale[:0]).size == 0
    assert "index 5 is out of range" in td.error(GROUPS, options=OPEN, x=normal(40), scale=scale)
    assert "\n    check" not in listing(td, GROUPS, x=x, scale=scale)


@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (1, 1), (2, 3), (5, 4), (7, 130)])
def test_rolling_by_a_constant(td, shape):
    source = """fn rolled(x) {
      roll(x, 1, axis=0) + roll(x, -4, axis=1) + roll(x, [-2, 3], axis=[0, 1])
    }
    fn main(x: f32[M, N]) { (rolled(x), grad(|y| sum(rolled(y) * x))(x)) }"""
    x = np.float32(RNG.integers(-9, 9, shape))
    for result, way in zip(td.run(source, options=OPEN, x=x), (1, -1), strict=True):
        shifts = [(way, 0), (0, -4 * way), (-2 * way, 3 * way)]
        assert_array_equal(result, sum(np.roll(x, shift, (0, 1)) for shift in shifts))


@pytest.mark.parametrize("sizes", [(0, 9, 9), (2047, 20, 30), (8200, 20, 30), (8200, 260, 260)])
def test_a_product_over_a_long_batch(td, sizes):
    source = "fn main(x: f32[B, M], g: f32[B, N]) { x.T @ g + 1 }"
    x, g = normal(sizes[0], sizes[1]), normal(sizes[0], sizes[2])
    alone, shared = (td.run(source, options=[*OPEN, "--threads", k], x=x, g=g) for k in (1, 3))
    assert alone.tobytes() == shared.tobytes()
    assert_allclose(alone, np.float64(x).T @ g + 1, atol=5e-4)


@pytest.mark.parametrize("items", [0, 1, 3])
def test_a_batch_of_large_items(td, items):
    source = """fn main(x: f32[B, 600, 500], scale: f32[B]) {
      (scale[b] * (x[b] - mean(x[b])) for b < B)
    }"""
    x, scale = normal(items, 600, 500), normal(items)
    expected = scale[:, None, None] * (x - np.float64(x).mean((1, 2), keepdims=True))
    assert_allclose(td.run(source, options=OPEN, x=x, scale=scale), expected, atol=1e-5)
    assert listing(td, source, x=x, scale=scale).count("# For a batch of up to 1:") == 1


def test_a_total_for_each_channel_reads_whole_vectors(td):
    source = "fn main(x: f32[B, H, W, C]) { sum(x, axis=(0, 1, 2)) }"
    x = np.float32(np.arange(5 * 6 * 7 * 40).reshape(5, 6, 7, 40) % 11)
    assert_array_equal(td.run(source, x=x, options=OPEN), x.sum((0, 1, 2)))
    if not td.placing:
        kernels = td.command("compile", source, options=["--emit", "kernels"]).stdout
        assert "gather" not in kernels


@pytest.mark.parametrize("rows", [0, 1, 513, 30_000])
def test_a_total_of_small_matrices_is_one_pass(td, rows):
    source = "fn main(x: f32[N, 4, 4]) { sum(x, axis=0) }"
    x = np.float32(np.arange(rows * 16).reshape(rows, 4, 4) % 11)
    assert_array_equal(td.run(source, x=x, options=OPEN), x.sum(0))
    assert "4, 4] = nest chunk" in td.command("compile", source, options=["--emit", "ir"]).stdout


RESIDUAL = (
    "fn main(x: f32[_, 300], y: f32[_, 300]) {{ {} (sum(x, axis=1), sum(y * x, axis=1), y + 1) }}"
)


def test_unnamed_sizes_that_must_agree_fuse_as_named_ones_do(td):
    x, y = normal(500, 300), normal(500, 300)
    unnamed = RESIDUAL.format("")
    named = unnamed.replace("_, 300", "N, 300")
    kernels = [td.bench(source, x=x, y=y, options=OPEN)["kernels"] for source in (unnamed, named)]
    assert kernels[0] == kernels[1]
    assert_allclose(td.run(unnamed, x=x, y=y, options=OPEN)[1], (x * y).sum(1), atol=1e-4)
    assert "sizes differ: 499 and 500" in td.error(unnamed, x=x, y=y[1:], options=OPEN)


def test_what_is_printed_before_sizes_differ_is_kept(td):
    source = RESIDUAL.format('print("begun");')
    done = td.command("run", source, x=normal(5, 300), y=normal(4, 300), options=OPEN, status=1)
    assert done.stdout == "begun\n"


def test_unnamed_sizes_are_checked_ahead_of_a_product(td):
    source = "fn main(a: f32[_, _], b: f32[_, _]) { (sum(a[i, k] * b[k, j] for k) for i, j) }"
    assert "\n    check" not in listing(td, source).replace("      ", "    ")
    refusal = td.error(source, a=normal(3, 5), b=normal(4, 2), options=OPEN)
    assert "sizes differ: 5 and 4" in refusal
    assert td.run(source, a=normal(0, 5), b=normal(4, 2), options=OPEN).shape == (0, 2)


def test_weighted_products_of_many_rows_are_shared_out_in_bands(td):
    source = """fn main(w: f32[N], x: f32[N, C]) {
      (sum(w[n] * x[n, i] * x[n, j] for n) for i, j)
    }"""
    w, x = normal(60_000), normal(60_000, 24)
    assert_allclose(td.run(source, w=w, x=x, options=OPEN), (x.T * w) @ x, atol=0.02)
    assert td.bench(source, w=w, x=x, options=OPEN)["peak_bytes"] < x.nbytes / 4


@pytest.mark.parametrize("rows", ["L", "minimum(L, 12)"])
def test_a_product_under_an_axis_of_at_most_one_step_ignores_the_threads(td, rows):
    source = f"""fn main(a: f32[G, L, K], b: f32[K, N]) {{
      (sum(abs(a[g, i, k]) * b[k, j] for k) for g < minimum(G, 1), i < {rows}, j)
    }}"""
    a, b = normal(2, 1200, 40), normal(40, 60)
    one, two = (td.run(source, a=a, b=b, options=[*OPEN, "--threads", n]) for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize("length", [7, 8, 9, 16, 31, 39, 40, 65, 101])
def test_what_whole_vectors_leave_of_a_row(td, length):
    source = """fn main(x: f32[M, N], w: f32[M]) {
      var y = x * w[:, none]
      for _ in range(2) { y = 2 * y - w[:, none] }
      (y, x[:, 1:] - x[:, :-1], sum(x, axis=1), argmax(x, axis=1))
    }"""
    x, w = np.round(9 * normal(30, length)), np.round(9 * normal(30, 1))
    expected = [(4 * x - 3) * w, np.diff(x), x.sum(1), x.argmax(1)]
    for result, right in zip(td.run(source, options=OPEN, x=x, w=w[:, 0]), expected, strict=True):
        assert_array_equal(result, right)


@pytest.mark.parametrize("shape", [(9000, 18), (3, 70000), (500, 0), (0, 5)])
def test_a_total_of_rows_of_any_length(td, shape):
    x = np.round(normal(*shape))
    assert td.run("fn main(x: f32[M, N]) { sum(abs(x)) }", options=OPEN, x=x) == abs(x).sum()


def test_the_blocks_of_one_head_are_shared_out(td):
    source = "import nn\nfn main(q: f32[B, S, D]) { nn.attention(q, q, q) + q }"
    code = listing(td, source, q=normal(1, 300, 8)).split("\n}\n")[0]
    # Threads share only the maps that lie directly one inside the other.
    assert re.search(r" f32\[B, \(S \+ 127\) // 128, .* = nest ", code)


def test_a_logarithm_that_rows_share_is_taken_once(td):
    source = (
        "fn main(p: f32[M, K], q: f32[N, K]) { (sum(p[i] * (log(p[i]) - log(q[j]))) for i, j) }"
    )
    p, q = np.exp(normal(70, 65)), np.exp(normal(1100, 65))
    expected = (p[:, None] * np.log(np.float64(p)[:, None] / q)).sum(2)
    assert_allclose(td.run(source, options=OPEN, p=p, q=q), expected, atol=1e-3)
    # A table of them is the only tensor of that shape that is made.
    assert re.search(r"f32\[N, K\] = nest .*\n(.*\n){2}.* = log ", listing(td, source, p=p, q=q))


@pytest.mark.parametrize("window", [(1, 1), (3, 7), (9, 2), (0, 4), (4, 0), (41, 5), (5, 51)])
def test_boxes_of_open_size(td, window):
    source = """fn main(x: f32[M, N], like: f32[P, Q]) {
      (sum(x[i + p, j + q] for p < P, q < Q) for i < M - P + 1, j < N - Q + 1)
    }"""
    x, (p, q) = np.round(9 * normal(40, 50)), window
    expected = np.zeros((41 - p, 51 - q))
    for i, j in np.ndindex(expected.shape):
        expected[i, j] = x[i : i + p, j : j + q].sum()
    assert_array_equal(td.run(source, options=OPEN, x=x, like=normal(p, q)), expected)
    # Each column is added up once, in a nest of its own.
    assert re.search(r"nest .* stored \{\n.* = nest \S+ < P ", listing(td, source, x=x, like=x))


def test_a_window_down_columns_is_not_cut_into_bands(td):
    source = """fn main(x: f32[M, N], k: f32[K]) {
      (sum(x[i + t, j] * k[t] for t) for i < M - K + 1, j)
    }"""
    x, k = np.round(normal(60, 130)), np.round(normal(7))
    expected = np.lib.stride_tricks.sliding_window_view(x, 7, axis=0) @ k
    assert_array_equal(td.run(source, options=OPEN, x=x, k=k), expected)
    assert "chunk" not in listing(td, source, x=x, k=k)

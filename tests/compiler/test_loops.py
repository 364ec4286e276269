"""Loops that are rearranged to keep their state in registers, against NumPy."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

ENSEMBLE = """
    fn main(start: i64[M, N], drift: i64[N], pushes: i64[T]) {
      var (before, now, time) = (start, start + 1, 0)
      for t in range(T) {
        time += pushes[t]
        (before, now) = (now, 3 * now - before + drift + time * t)
      }
      RESULT
    }"""


@MODES
@pytest.mark.parametrize("steps", [0, 1, 30])
@pytest.mark.parametrize("needs_time", [False, True])
def test_each_element_runs_the_whole_loop(td, steps, needs_time, options):
    source = ENSEMBLE.replace("RESULT", "(before, now + time)" if needs_time else "(before, now)")
    shapes = {"start": (301, 203), "drift": 203, "pushes": steps}
    arrays = {name: RNG.integers(-9, 9, shape) for name, shape in shapes.items()}
    before, now, time = arrays["start"], arrays["start"] + 1, 0
    for t, push in enumerate(arrays["pushes"]):
        time += push
        before, now = now, 3 * now - before + arrays["drift"] + time * t
    results = td.run(source, **arrays, options=options)
    assert_array_equal(results, (before, now + time * needs_time))
    if not needs_time and not td.placing:
        assert td.bench(source, **arrays, options=options)["kernels"] <= 3


@MODES
def test_a_step_that_reads_other_elements_stays_a_step(td, options):
    source = """
        fn main(start: i64[N, N]) {
          var (x, y) = (start, start)
          for _ in range(5) { x = x + x.T * 2 }
          for _ in range(5) { y = y + y[0, 1] }
          (x, y)
        }"""
    x = y = start = RNG.integers(-9, 9, (20, 20))
    for _ in range(5):
        x, y = x + x.T * 2, y + y[0, 1]
    assert_array_equal(td.run(source, start=start, options=options), (x, y))


@MODES
@pytest.mark.parametrize("count", [0, 1, 3, 4, 100])
def test_recurrences_over_the_last_few_elements(td, count, options):
    source = """
        fn main(x: i64[B, T]) {
          ({
            var (up, down) = (x[b], x[b])
            for t in range(T) {
              up[t] = up[t] + if t >= 3 { 2 * up[t - 1] - up[t - 3] } else { 1 }
            }
            for t in range(T - 2, -1, -1) { down[t] = down[t] - 3 * down[t + 1] + up[t] }
            (up, down)
          } for b)
        }"""
    x = RNG.integers(-9, 9, (5, count))
    up, down = x.copy(), x.copy()
    for t in range(count):
        up[:, t] += 2 * up[:, t - 1] - up[:, t - 3] if t >= 3 else 1
    for t in range(count - 2, -1, -1):
        down[:, t] += up[:, t] - 3 * down[:, t + 1]
    assert_array_equal(td.run(source, x=x, options=options), (up, down))


def test_a_recurrence_does_not_read_back_what_it_wrote(td):
    source = """
        fn main(x: f32[T]) {
          var y = x
          for t in range(1, T) { y[t] = 0.5 * y[t - 1] + x[t] }
          y
        }"""
    arguments = {"x": np.ones(50, np.float32)}
    assert_array_equal(td.run(source, **arguments), np.float32(2 - 0.5 ** np.arange(50)))
    if not td.placing:
        listing = td.command("compile", source, **arguments, options=["--emit", "ir"]).stdout
        assert listing.partition("loop")[2].count("f32 = %") == 0


@MODES
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_reads_a_few_elements_apart(td, dtype, options):
    source = """
        fn main(x: T[M, N]) {
          var inner = x
          inner[:, 7:-15] = x[:, :-22] - 2 * x[:, 6:-16] + 3 * x[:, 7:-15] + 5 * x[:, 22:]
          (inner, x[:, :-17] + 2 * x[:, 1:-16] + 4 * x[:, 15:-2] + 8 * x[:, 17:])
        }"""
    x = RNG.integers(-99, 99, (5, 333)).astype(dtype)
    inner, shorter = td.run(source, x=x, options=options)
    np.testing.assert_array_equal(
        shorter, x[:, :-17] + 2 * x[:, 1:-16] + 4 * x[:, 15:-2] + 8 * x[:, 17:]
    )
    x[:, 7:-15] = x[:, :-22] - 2 * x[:, 6:-16] + 3 * x[:, 7:-15] + 5 * x[:, 22:]
    np.testing.assert_array_equal(inner, x)


@MODES
def test_a_costly_term_that_is_spelt_twice(td, options):
    source = """
        fn main(x: f32[M, N]) {
          let total[i] = sum(exp(x[i, j] - x[i, 0]) for j)
          ((exp(x[i, j] - x[i, 0]) / total[i] for i, j),
           (exp(x[i, N - 1 - j] - x[i, 0]) / total[i] for i, j < N))
        }"""
    x = RNG.standard_normal((9, 203), np.float32)
    wanted = np.exp(np.float64(x)) / np.exp(np.float64(x)).sum(1, keepdims=True)
    plain, flipped = td.run(source, x=x, options=options)
    np.testing.assert_allclose(plain, wanted, rtol=2e-6)
    np.testing.assert_allclose(flipped, wanted[:, ::-1], rtol=2e-6)
    if not td.placing:
        listing = td.command("compile", source, x=x, options=["--emit", "ir"]).stdout
        assert listing.count("= exp ") == 2


@MODES
@pytest.mark.parametrize("rows", [1057, 1064, 1079])
def test_the_last_strip_of_a_band_may_be_short(td, rows, options):
    source = "fn main(x: f32[M, N]) { (sum(x, axis=0), max(x, axis=0), variance(x, axis=0)) }"
    x = RNG.integers(-99, 99, (rows, 1001)).astype(np.float32)
    total, peak, spread = td.run(source, x=x, options=options)
    np.testing.assert_array_equal(total, x.sum(0))
    np.testing.assert_array_equal(peak, x.max(0))
    np.testing.assert_allclose(spread, np.float64(x).var(0), rtol=1e-5)


# Each is both td and Python, between its start and its result. The flag says whether it needs no
# earlier contents of the slices that it sets.
SWEEPS = {
    "forward": ("x", "range(1, T)", "y[t] = y[t - 1] - x[t]", True),
    "backward": ("x * 2", "range(2, T)", "y[T - 1 - t] = y[T - t] + x[t]", True),
    "columns": ("x", "range(1, C - 1)", "y[:, t] = y[:, t - 1] + y[:, 0]", True),
    "own slice": ("x", "range(1, T)", "y[t] = y[t] + y[t - 1]", False),
    "ahead": ("x", "range(T - 1)", "y[t] = y[t + 1] * 2", False),
    "adds": ("x", "range(T)", "y[t] += 1", False),
    "part of a slice": ("x", "range(T)", "y[t, 1:] = t", False),
    "every other": ("x", "range(T // 2)", "y[2 * t] = t", False),
}


@MODES
@pytest.mark.parametrize("rows", [1, 90])
@pytest.mark.parametrize("name", SWEEPS)
def test_a_loop_that_sets_slices_keeps_the_others(td, name, rows, options):
    start, steps, step, is_blank = SWEEPS[name]
    source = f"""
        export fn main(x: i64[T, C]) {{
          var y = {start}
          y[0, 0] = 77
          for t in {steps} {{ {step} }}
          y
        }}"""
    x = RNG.integers(-9, 9, (rows, 70))
    names = {"x": x, "T": rows, "C": 70}
    exec(f"y = ({start}).copy()\ny[0, 0] = 77\nfor t in {steps}: {step}", names)
    assert_array_equal(td.run(source, x=x, options=options), names["y"])
    if not td.placing:
        assert ("blank" in td.cli("compile", td.write(source), "--emit", "ir").stdout) == is_blank


def count_steps(x, first, stride, goes_on, breaks):
    y, n, total = x, first, 0
    while goes_on(y, n):
        y, total, n = y * 3 // 2, total + n, n + stride
        if breaks and y % 7 == 0:
            break
    return n, total


@MODES
@pytest.mark.parametrize(("first", "stride"), [(0, 1), (-5, 3), (40, 1)])
@pytest.mark.parametrize("breaks", [False, True])
@pytest.mark.parametrize(
    ("start", "goes_on"),
    [
        ("while n < 12 and y < 900 {", lambda y, n: n < 12 and y < 900),
        ("while y < 900 and n <= 12 {", lambda y, n: n <= 12 and y < 900),
        ("while n < 3 or y < 900 {", lambda y, n: n < 3 or y < 900),
        ("for _ in range(99) { if y >= 900 { break }", lambda y, n: y < 900),
    ],
)
def test_each_element_counts_its_own_steps(td, start, goes_on, breaks, first, stride, options):
    source = f"""
        fn count(x) {{
          var (y, n, total) = (x, {first}, 0)
          {start}
            (y, total) = (y * 3 // 2, total + n)
            n += {stride}
            {"if y % 7 == 0 { break }" * breaks}
          }}
          stack([n, total])
        }}
        fn main(x: i32[N]) {{ (count(x[i]) for i) }}"""
    x = RNG.integers(2, 1000, 203, np.int32)
    wanted = [count_steps(int(each), first, stride, goes_on, breaks) for each in x]
    assert_array_equal(td.run(source, x=x, options=options), wanted)


@MODES
@pytest.mark.parametrize(("shape", "axis"), [((70, 45), 0), ((33, 5, 19), 0), ((3, 40, 21), 1)])
def test_scans_down_columns_follow_one_another(td, shape, axis, options):
    source = f"""
        fn main(x) {{
          let once = cumsum(x, axis={axis})
          (cumsum(flip(once, axis={axis}), axis={axis}),
           max(cumsum(x * x, axis={axis}), axis={axis}),
           cumsum(once, axis=-1))
        }}"""
    x = RNG.integers(-4, 5, shape).astype(np.float32)
    once = x.cumsum(axis)
    expected = np.flip(once, axis).cumsum(axis), (x * x).cumsum(axis).max(axis), once.cumsum(-1)
    for got, right in zip(td.run(source, x=x, options=options), expected, strict=True):
        np.testing.assert_array_equal(got, right)


def test_a_matrix_that_is_gathered_often_is_transposed_first(td):
    source = """
        fn main(a: f32[M, K], b: f32[N, K], wide: f32[N, M], places: i64[M]) {
          var totals = zeros([M, N])
          totals[places] += wide.T
          (a @ b.T, totals)
        }"""
    a, b, wide = (
        RNG.integers(-4, 5, shape).astype(np.float32) for shape in [(301, 6), (259, 6), (259, 301)]
    )
    arguments = {"a": a, "b": b, "wide": wide, "places": RNG.permutation(301)}
    product, totals = td.run(source, **arguments)
    np.testing.assert_array_equal(product, a @ b.T)
    np.testing.assert_array_equal(totals[arguments["places"]], wide.T)
    if not td.placing:
        options = ["--emit", "ir", "--after", "copy transposed"]
        assert (
            ": f32[6, 259] = nest"
            in td.command("compile", source, options=options, **arguments).stdout
        )


@MODES
def test_passes_and_guards_over_a_transposed_tensor(td, options):
    source = """
        fn main(x: f32[A, B, C]) {
          let y = transpose(x, (2, 0, 1))
          (y - max(y, axis=2, keepdims=true), concat([y, y * 2], axis=2))
        }"""
    x = RNG.integers(-99, 99, (3, 301, 130)).astype(np.float32)
    y = x.transpose(2, 0, 1)
    shifted, joined = td.run(source, x=x, options=options)
    assert_array_equal(shifted, y - y.max(2, keepdims=True))
    assert_array_equal(joined, np.concatenate([y, y * 2], 2))


@MODES
def test_a_costly_term_that_rows_share_is_computed_once(td, options):
    source = "export fn main(x: f32[M, N], w: f32[N]) { (x[i, j] * exp(w[j] * 2) for i, j) }"
    x, w = RNG.normal(size=(50, 131)).astype(np.float32), RNG.normal(size=131).astype(np.float32)
    np.testing.assert_allclose(
        td.run(source, x=x, w=w, options=options), x * np.exp(w * 2), rtol=1e-6
    )
    assert td.run(source, x=x[:0], w=w, options=options).shape == (0, 131)
    if not td.placing:
        options = [*options, "--emit", "ir", "--after", "tabulate terms"]
        listing = td.command("compile", source, x=x, w=w, options=options).stdout
        assert listing.index("= exp") < listing.index("nest i")


def test_a_single_row_is_cut_where_its_guard_changes(td):
    source = "fn main(x: f32[1, N]) { concat([x, x * 2], axis=1) }"
    x = RNG.normal(size=(1, 1001)).astype(np.float32)
    assert_array_equal(td.run(source, x=x), np.concatenate([x, x * 2], 1))
    if not td.placing:
        listing = td.command("compile", source, x=x, options=["--emit", "kernels"]).stdout
        assert not re.search(r"boolx\d+ = not", listing)


@MODES
@pytest.mark.parametrize("shape", [(70, 131), (3, 11, 300), (1, 9000)])
def test_a_loop_over_the_last_axis(td, shape, options):
    source = """
        fn main(x: i64[..B, T], u: i64[..B, T]) {
          var (y, z, h, total) = (x, zeros_like(x), x[..., 0], x[..., 0])
          for t in range(1, T) {
            y[..., t] += y[..., t - 1] // 2 + x[..., 0]
            h = maximum(h - 1, x[..., t])
            z[..., t] = h + y[..., t]
            var fresh = u
            fresh[..., t] = 0
            total += fresh[..., t] + fresh[..., t - 1]
          }
          (y, z, total)
        }"""
    x, u = RNG.integers(-9, 9, (2, *shape))
    y, z, h = x.copy(), np.zeros_like(x), x[..., 0]
    for t in range(1, shape[-1]):
        y[..., t] += y[..., t - 1] // 2 + x[..., 0]
        h = np.maximum(h - 1, x[..., t])
        z[..., t] = h + y[..., t]
    expected = y, z, x[..., 0] + u[..., :-1].sum(-1)
    for got, right in zip(td.run(source, x=x, u=u, options=options), expected, strict=True):
        assert_array_equal(got, right)
    if shape == (70, 131) and not options and not td.placing:
        assert (
            "i64[131, 70]"
            in td.command("compile", source, x=x, u=u, options=["--emit", "ir"]).stdout
        )


TRIDIAGONAL = """
    fn main(low: T[B, N], middle: T[B, N], high: T[B, N], y: T[B, N]) {
      ({
        var (c, x) = (high[b], y[b])
        c[0] /= middle[b, 0]
        x[0] /= middle[b, 0]
        for i in range(1, N) {
          let pivot = middle[b, i] - low[b, i] * c[i - 1]
          c[i] /= pivot
          x[i] = (x[i] - low[b, i] * x[i - 1]) / pivot
        }
        for i in range(N - 2, -1, -1) { x[i] -= c[i] * x[i + 1] }
        x
      } for b < B)
    }"""


@pytest.mark.parametrize(("rows", "dtype"), [(203, np.float32), (64, np.float64), (5, np.float32)])
def test_each_lane_solves_a_system_in_its_own_scratch(td, rows, dtype):
    low, middle, high, y = RNG.uniform(0, 1, (4, rows, 100)).astype(dtype)
    arguments = {"low": low, "middle": middle + 3, "high": high, "y": y}
    x, again = (td.run(TRIDIAGONAL, options=["--threads", n], **arguments) for n in (1, 3))
    product = (middle + 3) * x
    product[:, 1:] += low[:, 1:] * x[:, :-1]
    product[:, :-1] += high[:, :-1] * x[:, 1:]
    np.testing.assert_allclose(product, y, atol=1e-6)
    np.testing.assert_array_equal(x, again)


def test_lanes_that_leave_a_loop_keep_their_scratch(td):
    source = """
        fn main(start: i32[N], empty: i32[90]) {
          ({
            var (n, path) = (start[i], empty)
            for step in range(90) {
              let before = path
              path[step] = n
              path[i64(n) % 7 + 83] += before[step // 2] % 5
              if n == 1 { break }
              n = if n % 2 == 0 { n // 2 } else { 3 * n + 1 }
            }
            path
          } for i < N)
        }"""
    expected = np.full((131, 90), 7)
    for first, path in enumerate(expected, 1):
        n = first
        for step in range(90):
            earlier, path[step] = path[step // 2], n
            path[n % 7 + 83] += earlier % 5
            if n == 1:
                break
            n = n // 2 if n % 2 == 0 else 3 * n + 1
    result = td.run(source, start=np.arange(1, 132, dtype=np.int32), empty=np.full(90, 7, np.int32))
    np.testing.assert_array_equal(result, expected)


@MODES
@pytest.mark.parametrize("leaves", ["", "if s[0] > 0.8 { break }"])
def test_the_gradient_of_many_small_simulations(td, leaves, options):
    source = f"""
        fn loss(x) {{
          sum({{
            var s = x[i]
            for _ in range(40) {{
              s[1] -= 0.05 * sin(s[0])
              s += 0.05 * tensor([s[1], 0, s[0] * s[1]])
              {leaves}
            }}
            s @ s
          }} for i < x.shape[0])
        }}
        fn main(x: f64[N, 3], v: f64[N, 3]) {{
          (sum(grad(loss)(x) * v), (loss(x + 1e-7 * v) - loss(x - 1e-7 * v)) / 2e-7)
        }}"""
    x, v = RNG.uniform(-1, 1, (2, 101, 3))
    exact, estimate = td.run(source, x=x, v=v, options=options)
    np.testing.assert_allclose(exact, estimate, rtol=1e-5)


def test_updated_scratch_is_not_carried_on_by_the_map_that_reads_it(td):
    """The scratch lies on the stack, where the next step fills it anew."""
    source = """
        fn main(x: f32[M, 100], at: i64[M, 9]) {
          let row = |i| {
            var state = x[i] * 1
            for step in range(9) {
              var marks = zeros([100])
              marks[at[i, step]] = sum(state)
              marks[at[i, 8 - step]] += state[at[i, 0]]
              state = marks * 0.5 + 1
            }
            state
          }
          (row(i) for i < M)
        }"""
    rng = np.random.default_rng(0)
    x, at = np.float32(rng.integers(0, 4, (50, 100))), rng.integers(0, 100, (50, 9))
    state, rows = x, np.arange(50)
    for step in range(9):
        marks = np.zeros_like(x)
        marks[rows, at[:, step]] = state.sum(1)
        marks[rows, at[:, 8 - step]] += state[rows, at[:, 0]]
        state = marks * 0.5 + 1
    np.testing.assert_allclose(td.run(source, x=x, at=at), state, 1e-6)


@pytest.mark.parametrize("columns", [40, 41, 78, 79, 512])
@pytest.mark.parametrize("options", [[], ["--dynamic"]])
def test_a_literal_number_of_columns(td, columns, options):
    source = """
        fn main(x: i32[M, N]) {
          var (y, h) = (x, zeros([M], dtype=i32))
          for t in range(1, 40) { y[:, t] = 3 * y[:, t - 1] + x[:, t] }
          for t in range(40) { h = 5 * h + x[:, t] }
          (y, h)
        }"""
    x = np.random.default_rng(columns).integers(0, 99, (301, columns), np.int32)
    y, h = x.copy(), x[:, 0]
    for t in range(1, 40):
        y[:, t], h = 3 * y[:, t - 1] + x[:, t], 5 * h + x[:, t]
    found = td.run(source, x=x, options=options)
    assert (found[0] == y).all()
    assert (found[1] == h).all()


def test_a_reshaped_work_array_outlives_its_step(td):
    source = """
        fn main() {
          var h = reshape(f32(arange(40)), [4, 10])
          for t in range(50) {
            var flat = flatten(h.T) + f32(t)
            flat[(arange(5) * 7 + t) % 40] = h[0, :5]
            h = reshape(flat, [4, 10])
          }
          h
        }"""
    h = np.arange(40).reshape(4, 10)
    for t in range(50):
        flat = h.T.flatten() + t
        flat[(np.arange(5) * 7 + t) % 40] = h[0, :5]
        h = flat.reshape(4, 10)
    assert (td.run(source) == h).all()


@pytest.mark.parametrize("options", [[], ["--dynamic"]])
@pytest.mark.parametrize("size", [1, 70])
@pytest.mark.parametrize(
    "step",
    [
        "d[i, j] = minimum(d[i, j], d[i, k] + d[k, j])",
        "d[i, j] = (d[i, j] + 2 * d[i, k] + 3 * d[k, j]) % 101",
        "d[i, j] = (d[i, j] + d[k, k] + j) % 101",
    ],
)
def test_a_row_that_overwrites_its_own_pivot(td, options, size, step):
    source = f"""
        fn main(x: i32[N, N]) {{
          var d = i64(x)
          for k in range(N) {{ for i in range(N) {{ for j in range(N) {{ {step} }} }} }}
          d
        }}"""
    x = np.random.default_rng(size).integers(0, 99, (size, size), np.int32)
    d = dict(np.ndenumerate(x.astype(object)))
    exec(
        f"for k, i, j in places: {step}",
        {"d": d, "minimum": min, "places": np.ndindex(*[size] * 3)},
    )
    assert td.run(source, x=x, options=options).ravel().tolist() == list(d.values())


@pytest.mark.parametrize("options", [[], ["--dynamic"]])
@pytest.mark.parametrize("shape", [(9000, 21), (70, 130), (70, 0)])
@pytest.mark.parametrize(
    "step",
    [
        """var t = 0.0
        for j in range(N) { t += a[i, j] * x[j] }
        for j in range(N) { y[j] += a[i, j] * t }
        q[i] = t""",
        """var t = 0.0
        for j in range(N) { t += a[i, j] * x[j] }
        for j in range(N) {
          y[j] += a[i, j] * t
          q[i] += a[i, j] * x[j]
        }""",
    ],
    ids=["in a scalar", "in an element"],
)
def test_totals_inside_steps_that_run_in_order(td, options, shape, step):
    """Each product is exact, and nearly every addition rounds."""
    source = f"""
        fn main(a: f32[M, N], x: f32[N]) {{
          var (y, q) = (zeros([N]), zeros([M]))
          for i in range(M) {{ {step} }}
          (y, q)
        }}"""
    rng = np.random.default_rng(0)
    a, x = np.float32(2.0 ** rng.integers(-3, 3, shape)), rng.standard_normal(shape[1], np.float32)
    q = sum((a * x).T, np.zeros(shape[0], np.float32))
    found = td.run(source, a=a, x=x, options=options)
    assert (found[0] == sum(a * q[:, None])).all()
    assert (found[1] == q).all()

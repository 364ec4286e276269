"""Loops whose steps write windows or a few components, or add at places that their data choose."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)
PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 40


class Strict:
    """An array that, like a tensor, does not count a computed negative subscript from the end."""

    def __init__(self, array):
        self.array = array.copy()

    def checked(self, at):
        if np.min(at) < 0:
            raise IndexError(at)
        return at

    def __getitem__(self, at):
        return self.array[self.checked(at)]

    def __setitem__(self, at, value):
        self.array[self.checked(at)] = value


class Writer:
    """Writes a loop over `i` in td and in Python at once. `d` is known only when it runs."""

    def __init__(self, seed):
        self.random, self.td, self.python, self.depth = random.Random(seed), [], [], 0
        self.stride = self.random.choice([1, 2, 3, 20, 20, "W"])
        self.offset = self.random.choice(["0", "2", "d"])
        self.scatters = self.random.random() < 0.25
        self.tensors = self.random.choice(["a", "a", "b", "ab"])
        span = self.random.choice(["N", "1, N - 1", "N - 1, -1, -1", "d, N", "0, N, 2"])
        self.block(f"for i in range({span})", lambda: self.statements(None))

    def block(self, head, fill):
        self.td.append(head + " {")
        self.python.append(" " * self.depth + head + ":")
        self.depth += 1
        fill()
        self.depth -= 1
        self.td.append("}")

    def element(self, inner, is_stray):
        stray = self.random.choice([1, -1, self.stride]) if is_stray else 0
        if self.random.choice(self.tensors) == "b":
            row = "x[i] % 5" if self.scatters else f"i + {self.offset}"
            column = inner if inner == "c" else self.random.randrange(3)
            return f"b[{row} + {stray if stray in (1, -1) else 0}, {column}]"
        within = inner or self.random.randrange(1 if self.stride == "W" else min(self.stride, 3))
        start = "x[i] % 9" if self.scatters else f"{self.stride} * i + {self.offset}"
        return f"a[{start} + {within} + {stray}]"

    def assignment(self, inner):
        value = f"x[i] * {self.random.randrange(9)} + {inner or 1}"
        if self.random.random() < (0.15 if self.scatters else 0.5):
            value = f"({value} + {self.element(inner, self.random.random() < 0.3)}) % 101"
        sign = "+=" if self.random.random() < (0.9 if self.scatters else 0.4) else "="
        line = f"{self.element(inner, self.random.random() < 0.07)} {sign} {value}"
        self.td.append(line)
        self.python.append(" " * self.depth + line)

    def statements(self, inner):
        for _ in range(self.random.choice([1, 1, 2, 3])):
            kind = self.random.random()
            if kind < 0.35 and not inner:
                spans = [f"j in range({self.stride})", f"j in range(1, {self.stride})"] * 2
                spans += ["c in range(3)", "j in range(d)", f"j in range({self.stride} + 1)"]
                span = self.random.choice(spans)
                self.block(f"for {span}", lambda name=span[0]: self.statements(name))
            elif kind < 0.5:
                self.block("if x[i] % 3 == 0", lambda: self.assignment(inner))
            else:
                self.assignment(inner)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_loops_do_what_python_does(td, seed):
    writer = Writer(seed)
    start = "fn main(x: i64[N], w: i64[W], p: i64[L], q: i64[R, 3], d: i64) { var (a, b) = (p, q)"
    source = "\n".join([start, *writer.td, "(a, b) }"])
    rng = np.random.default_rng(seed)
    for n, options in [(2000, []), (seed % 3 * 9 + 1, ["--dynamic"]), (70, ["--dynamic"])]:
        width, d = int(rng.choice([1, 4, 21])), int(rng.choice([0, 1, 3]))
        spare = rng.choice([0, 50, 50, 50])
        length = n * (width if writer.stride == "W" else writer.stride) + spare
        given = {"x": rng.integers(0, 100, n), "w": np.zeros(width, np.int64), "d": d}
        given |= {"p": rng.integers(0, 100, length), "q": rng.integers(0, 100, (n + spare, 3))}
        names = {"N": n, "W": width, "d": d, "x": given["x"]}
        names |= {"a": Strict(given["p"]), "b": Strict(given["q"])}
        try:
            exec("\n".join(writer.python), names)
        except IndexError:
            assert "is out of range" in td.error(source, options=options, **given), source
            continue
        for name, result in zip("ab", td.run(source, options=options, **given), strict=True):
            assert_array_equal(result, names[name].array, source)


def listing(td, source, options, **arguments):
    return td.command("compile", source, options=[*options, "--emit", "ir"], **arguments).stdout


@MODES
@pytest.mark.parametrize(
    "loop",
    [
        "for i in range(N) { y[i, 0] = x[i]; y[i, 2] += 2 * x[i] }",
        "for i in range(N // 2) { y[2 * i, 0] = x[i]; y[2 * i + 1, 0] = -x[i] }",
        "for i in range(k[0], k[1]) { y[i, 1] = x[i - k[0]] }",
        "for i in range(N) { if x[i] > 0 { y[k[i], 1] += x[i] } }",
    ],
    ids=["components", "pairs", "bounds from data", "scatter"],
)
def test_steps_that_write_apart_or_only_add_leave_no_loop(td, loop, options):
    source = f"fn main(x: f32[N], k: i64[N]) {{ var y = zeros([N, 3]); {loop}; y }}"
    x, k = np.ones(1000, np.float32), np.arange(1000)
    text = listing(td, source, [*options, "--after", "map loops"], x=x, k=k)
    assert "nest" in text
    assert "= loop" not in text


@MODES
def test_a_histogram_of_pairs_is_the_same_on_any_threads(td, options):
    source = """
        fn main(p: f32[N]) {
          var (counts, sums) = (zeros([40], dtype=i64), zeros([40]))
          for i in range(N) {
            for j in range(i) {
              let k = i64(sqrt(abs(p[i] - p[j])))
              if k < 40 { counts[k] += 1; sums[k] += p[j] / 7 }
            }
          }
          (counts, sums)
        }"""
    p = RNG.integers(0, 2000, 700).astype(np.float32)
    i, j = np.tril_indices(700, -1)
    k = np.sqrt(abs(p[i] - p[j])).astype(np.int64)
    runs = [td.run(source, p=p, options=[*options, "--threads", n]) for n in (1, 3)]
    assert_array_equal(runs[0][0], np.bincount(k)[:40])
    np.testing.assert_allclose(runs[0][1], np.bincount(k, p[j] / 7)[:40], rtol=1e-4)
    assert_array_equal(runs[0][1], runs[1][1])


def test_a_sum_that_a_branch_drops_is_not_added(td):
    source = """
        fn main(k: i64[N]) {
          var counts = zeros([20], dtype=i64)
          for i in range(N) {
            var more = counts
            more[k[i]] += 1
            if i % 2 == 0 { counts = more }
          }
          counts
        }"""
    k = RNG.integers(0, 20, 500)
    assert_array_equal(td.run(source, k=k), np.bincount(k[::2], minlength=20))


@MODES
@pytest.mark.parametrize(
    ("loop", "first"),
    [
        ("for i in range(n) { s += x[3 * i + 1] }", 100),
        ("for i in range(n) { s += x[50 - 7 * i] }", -6),
        ("for i in range(n) { for j in range(30) { s += x[30 * i + j] } }", 100),
    ],
)
def test_a_loop_reports_the_first_step_that_is_out_of_range(td, loop, first, options):
    source = f"fn main(x: f32[N], n: i64) {{ var s = 0.0; {loop}; s }}"
    x = np.ones(100, np.float32)
    for n in 1000, 2**62 + 1:
        assert f"index {first} is out of range" in td.error(source, x=x, n=n, options=options)
    for n in 0, -(2**63):
        assert td.run(source, x=x, n=n, options=options) == 0


def test_a_loop_that_prints_or_leaves_is_checked_as_it_goes(td):
    x = np.float32([1, 2, 3])
    source = "fn main(x: f32[N], n: i64) { for i in range(n) { print(x[i]) } }"
    assert td.command("run", source, x=x, n=9, status=1).stdout.split() == ["1.0", "2.0", "3.0"]
    source = """
        fn main(x: f32[N], n: i64) {
          var s = 0.0
          for i in range(n) { s += x[i]; if s > 2 { break } }
          s
        }"""
    assert td.run(source, x=x, n=9) == 3


def test_terms_that_run_ahead_do_not_divide_by_zero(td):
    source = """
        fn main(x: f32[N], k: i64[N]) {
          var total = 0.0
          for i in range(N) { total += f32(1000 // k[i]) * exp(sin(x[i])) }
          total
        }"""
    x, k = np.zeros(500, np.float32), np.full(500, 250)
    assert td.run(source, x=x, k=k) == 2000
    k[321] = 0
    assert "integer division by zero" in td.error(source, x=x, k=k)


COLUMN_LOOPS = {
    "rows apart": "y[:, t] = y[:, t - 1] % 7 + x[:, t] * w + arange(M) % 3",
    "with a state": "h = h % 5 + x[:, t - 1]\ny[:, t] += h + x[::-1, 0]",
    "next row": "y[:, t] = roll(y[:, t - 1], 1) % 7 + x[:, t]",
    "all rows": "y[:, t] = y[:, t - 1] % 7 + max(x[:, t] * w)",
    "one row": "y[:, t] = y[3, t - 1] % 7 + x[:, t]",
    "some rows": "y[1:, t] = y[1:, t - 1] % 7 + x[1:, t]",
}


@pytest.mark.parametrize("options", [[], ["--dynamic"]], ids=["specialised", "dynamic"])
@pytest.mark.parametrize("name", COLUMN_LOOPS)
def test_a_loop_over_the_columns_of_many_rows(td, options, name):
    source = f"""fn main(x: f32[M, N], w: f32[M]) {{
      var (y, h) = (x, w)
      for t in range(1, N) {{\n{COLUMN_LOOPS[name]}\n}}
      (y, h)
    }}"""
    rng = np.random.default_rng(0)
    x, w = np.float32(rng.integers(0, 9, (2011, 70))), np.float32(rng.integers(0, 9, 2011))
    state = {"x": x, "w": w, "y": x.copy(), "h": w, "M": len(x)}
    state |= {"arange": np.arange, "roll": np.roll, "max": np.max}
    for t in range(1, 70):
        exec(COLUMN_LOOPS[name], state | {"t": t}, state)
    y, h = td.run(source, options=options, x=x, w=w)
    np.testing.assert_array_equal(y, state["y"])
    np.testing.assert_array_equal(h, state["h"])


@pytest.mark.parametrize("name", COLUMN_LOOPS)
def test_only_rows_that_keep_to_themselves_go_in_chunks(td, name):
    source = f"""fn main(x: f32[2011, 70], w: f32[2011]) {{
      let M = len(x)
      var (y, h) = (x, w)
      for t in range(1, 70) {{\n{COLUMN_LOOPS[name]}\n}}
      (y, h)
    }}"""
    options = ["--emit", "ir", "--after", "lay out loops"]
    listing = td.command("compile", source, options=options).stdout
    assert (" by " in listing) == (name in ("rows apart", "with a state"))


def test_a_loop_over_columns_for_each_of_a_batch(td):
    source = """fn smooth(x: f32[M, N]) {
      var (y, total) = (x, zeros([M]))
      for t in range(1, N) { y[:, t] = 0.5 * y[:, t - 1] + x[:, t]; total += x[:, t] }
      (y, total)
    }
    fn main(x: f32[B, M, N]) { (smooth(x[b]) for b < B) }"""
    x = np.float32(np.random.default_rng(0).integers(-8, 8, (3, 301, 512)))
    y = x.copy()
    for t in range(1, 512):
        y[..., t] += np.float32(0.5) * y[..., t - 1]
    for result, right in zip(td.run(source, x=x), (y, x[..., 1:].sum(2)), strict=True):
        np.testing.assert_array_equal(result, right)

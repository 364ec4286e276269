"""Loops over elements, which become maps where their steps are independent."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)
PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 40
RANGES = ["N", "1, N - 1", "2, N - 2, 2", "N - 2, 0, -1", "OUTER + 1, N - 1", "1, OUTER"]


class Writer:
    """Writes a random nest of loops, in td and in Python at once."""

    def __init__(self, seed):
        self.random, self.td, self.python = random.Random(seed), [], []
        self.loops = []  # Each one's variable, and whether its neighbours are in range too.
        self.home = None

    def line(self, text, opens=False):
        self.td.append(text + " {" * opens)
        self.python.append(" " * self.depth + text + ":" * opens)

    @property
    def depth(self):
        return len([line for line in self.td[:-1] if line.endswith("{")]) - self.td.count("}")

    def subscript(self):
        name, has_room = self.random.choice(self.loops)
        return self.random.choice([name, name, "0", *[f"{name} + 1", f"{name} - 1"] * has_room])

    def element(self, tensors):
        row, column = (
            self.subscript() if self.random.random() < 0.15 else usual for usual in self.home
        )
        return f"{self.random.choice(tensors)}[{row}, {column}]"

    def statement(self):
        kind = self.random.random()
        if kind < 0.3 and len(self.loops) < 3:
            self.loop()
        elif kind < 0.45:
            self.line(f"if {self.element('xab')} % 3 == 0", opens=True)
            self.statement()
            self.td.append("}")
        elif kind < 0.6:
            term = f"{self.element('xxxab')} * x[{self.subscript()}, 0] % 7 % 5"
            usual = [f"total += {term}", f"peak = maximum(peak, {term})"] * 3
            odd = [f"total = (total * 2 + {term}) % 1009", f"peak += total + {term}", "peak = 1"]
            self.line(self.random.choice(usual + odd))
        else:
            source = f"x[{self.subscript()}, {self.subscript()}]"
            value = f"({self.element('xab')} * 3 + {source} + {self.subscript()}) % 101"
            self.line(f"{self.element('aab')} {self.random.choice(['=', '+='])} {value}")

    def loop(self):
        name, outer_home = "ijk"[len(self.loops)], self.home
        span = self.random.choice(RANGES if self.loops else RANGES[:4])
        self.line(f"for {name} in range({span.replace('OUTER', 'i')})", opens=True)
        self.loops.append((name, span != "N"))
        if name != "k":
            self.home = self.random.choice([("i", name), ("i", name), (name, "i"), ("0", name)])
        if name == "i" and self.random.random() < 0.7:
            self.loop()
        else:
            for _ in range(self.random.choice([1, 1, 2, 3])):
                self.statement()
        self.loops.pop()
        self.home = outer_home
        self.td.append("}")


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_loops_do_what_python_does(td, seed):
    writer = Writer(seed)
    writer.loop()
    start = "fn main(x: i64[N, N]) { var (a, b, total, peak) = (x, x * 2, 5, 2)"
    source = "\n".join([start, *writer.td, "(a, b, total, peak) }"])
    side = 19 if "for k" in source else 70
    for n, options in [(side, []), (seed % 3 * 9 + 1, ["--dynamic"])]:
        x = RNG.integers(0, 100, (n, n))
        state = {"a": x.copy(), "b": x * 2, "total": 5, "peak": 2}
        names = state | {"N": n, "x": x, "maximum": max}
        exec("\n".join(writer.python), names)
        for name, result in zip(state, td.run(source, x=x, options=options), strict=True):
            assert_array_equal(result, names[name], source)


@pytest.mark.parametrize("seed", range(PROGRAMS // 2))
def test_random_loops_over_many_small_tensors(td, seed):
    writer, n = Writer(seed), [3, 4, 9, 5, 10][seed % 5]
    writer.loop()
    start = f"""
        fn main(batch: i64[B, {n}, {n}]) {{ ({{
          let (x, N) = (batch[t], {n})
          var (a, b, total, peak) = (x, x * 2, 5, 2)"""
    source = "\n".join([start, *writer.td, "(a, b, total, peak) } for t < B) }"])
    batch = RNG.integers(0, 100, (67, n, n))
    results = td.run(source, batch=batch, options=["--dynamic"] * (seed % 4 == 1))
    for t, x in enumerate(batch):
        state = {"a": x.copy(), "b": x * 2, "total": 5, "peak": 2}
        names = state | {"N": n, "x": x, "maximum": max}
        exec("\n".join(writer.python), names)
        for name, result in zip(state, results, strict=True):
            assert_array_equal(result[t], names[name], source)


SOLVE = """
    fn main(x: f64[B, 4, 4], v: f64[B, 4]) {
      ({
        var (a, y) = (x[t], v[t])
        for k in range(4) {
          PIVOT
          for i in range(k + 1, 4) {
            let f = a[i, k] / a[k, k]
            a[i] -= f * a[k]
            y[i] -= f * y[k]
          }
        }
        for k in range(3, -1, -1) { y[k] = (y[k] - sum(a[k, k + 1:] * y[k + 1:])) / a[k, k] }
        (y, any(y > 0.1))
      } for t < B)
    }"""
PIVOT = """
    let p = k + argmax(abs(a[k:, k]))
    let (row, term) = (a[p], y[p])
    a[p] = a[k]; y[p] = y[k]; a[k] = row; y[k] = term"""


@MODES
@pytest.mark.parametrize("pivot", ["", PIVOT], ids=["plain", "pivoting"])
def test_many_small_systems(td, pivot, options):
    x, v = RNG.normal(size=(203, 4, 4)) + 9 * np.eye(4), RNG.normal(size=(203, 4))
    source = SOLVE.replace("PIVOT", pivot)
    y, is_large = td.run(source, x=x, v=v, options=options)
    np.testing.assert_allclose(y, np.linalg.solve(x, v[..., None])[..., 0], atol=1e-12)
    assert_array_equal(is_large, (y > 0.1).any(axis=1))
    listing = td.command("compile", source, x=x, v=v, options=[*options, "--emit", "ir"]).stdout
    assert ("update" in listing) == bool(pivot)


def test_a_small_tensor_is_still_checked(td):
    source = """
        fn main(x: f32[N]) {
          ({
            var p = zeros([3])
            for k in range(4) { if x[i] > 3 - k { p[k] = x[i] } }
            p
          } for i < N)
        }"""
    x = np.zeros(100, np.float32)
    assert not td.run(source, x=x).any()
    x[70] = 0.5
    assert "index 3 is out of range" in td.error(source, x=x)


@MODES
def test_a_sum_of_shifted_tensors_takes_one_pass(td, options):
    source = """
        fn main(x: f32[H, W], w: f32[3, 5]) {
          var y = zeros([H - 2, W - 4])
          for a in range(3) { for b in range(5) { y += w[a, b] * x[a:a + H - 2, b:b + W - 4] } }
          y
        }"""
    x, w = (RNG.integers(0, 9, shape).astype(np.float32) for shape in [(200, 301), (3, 5)])
    expected = sum(w[a, b] * x[a : a + 198, b : b + 297] for a in range(3) for b in range(5))
    assert_array_equal(td.run(source, x=x, w=w, options=options), expected)
    if not options:
        assert td.bench(source, x=x, w=w)["kernels"] <= 2


PRODUCT = """
    fn main(a: f32[M, K], b: f32[K, N]) {
      var c = zeros([M, N])
      for i in range(M) { for j in range(N) { for k in range(K) { c[i, j] += a[i, k] * b[k, j] } } }
      c
    }"""


@MODES
def test_a_mapped_loop_still_adds_in_order(td, options):
    a = RNG.choice(np.float32([1e8, -1e8, 1, 3]), (70, 300))
    b = RNG.choice(np.float32([1, 2]), (300, 90))
    expected = np.zeros((70, 90), np.float32)
    for k in range(300):
        expected += a[:, k, None] * b[k]
    assert_array_equal(td.run(PRODUCT, a=a, b=b, options=options), expected)
    options = [*options, "--emit", "ir", "--after", "stage terms"]
    listing = td.command("compile", PRODUCT, a=a, b=b, options=options).stdout
    assert (listing.count("= loop"), listing.count("update")) == (1, 0)


@pytest.mark.parametrize("result", ["y", "y[:2]", "0"])
def test_every_step_is_checked_whatever_is_used(td, result):
    source = f"""
        fn main(x: f32[N], places: i64[N]) {{
          var y = zeros([N])
          for i in range(N) {{ y[i] = x[places[i]] }}
          {result}
        }}"""
    x, places = np.ones(100_000, np.float32), np.zeros(100_000, np.int64)
    places[[70_001, 90_000]] = 123_456, 777_777
    assert "index 123456 is out of range" in td.error(source, x=x, places=places)


def test_a_write_out_of_range_is_still_an_error(td):
    source = "fn main(x: f32[N]) { var y = x; for i in range(N) { y[i + 1] = 1 }; y }"
    assert "index 100 is out of range" in td.error(source, x=np.ones(100, np.float32))


ELIMINATION = """
    fn main(a: f64[N, N]) {
      var m = a
      for k in range(N - 1) {
        m[k + 1:, k] /= m[k, k]
        m[k + 1:, k + 1:] -= m[k + 1:, k][:, none] * m[k, k + 1:]
      }
      m
    }"""


@MODES
def test_an_update_that_reads_beside_what_it_writes_runs_in_place(td, options):
    a = RNG.normal(size=(150, 150)) + 150 * np.eye(150)
    m = td.run(ELIMINATION, a=a, options=options)
    np.testing.assert_allclose((np.tril(m, -1) + np.eye(150)) @ np.triu(m), a, atol=1e-11)
    listing = td.command("compile", ELIMINATION, a=a, options=[*options, "--emit", "ir"]).stdout
    assert "stored" not in listing


@MODES
@pytest.mark.parametrize("length", [0, 1, 8192, 20_001])
def test_costly_terms_run_ahead_of_a_recurrence(td, length, options):
    source = """
        fn main(x: f32[N], bins: i64[N]) {
          var (level, levels, counts) = (0.0, x, zeros([5]))
          for i in range(N) {
            level += floor(exp(x[i]))
            levels[i] = level
            counts[bins[i]] += 1
          }
          (levels, counts)
        }"""
    whole = RNG.choice([1, 3, 100_000], length)
    x, bins = np.float32(np.log(whole + 0.5)), RNG.integers(0, 5, length)
    levels, counts = td.run(source, x=x, bins=bins, options=options)
    assert_array_equal(levels, np.cumsum(np.float32(whole)))
    assert_array_equal(counts, np.bincount(bins, minlength=5))
    if length > 1 and not td.placing:
        listing = td.command("compile", source, x=x, bins=bins, options=[*options, "--emit", "ir"])
        assert listing.stdout.count("= loop") == 2


@pytest.mark.parametrize("rows", [16, 37])
def test_rows_whose_loops_share_lanes_still_add_in_order(td, rows):
    source = """
        fn main(x: f32[M, N]) {
          var y = x
          for i in range(M) {
            var total = 0.0
            for j in range(N) { total += x[i, j] }
            for j in range(N) { y[i, j] -= total }
          }
          y
        }"""
    x = RNG.choice(np.float32([1e8, -1e8, 1, 3]), (rows, 300))
    assert_array_equal(td.run(source, x=x), x - np.cumsum(x, axis=1)[:, -1:])


@MODES
@pytest.mark.parametrize(
    ("adding", "is_mapped"),
    [
        ("total += y[i]", True),
        ("if i % 3 == 0 { total += y[i] }", True),
        ("total += y[i]; total += x[i]", False),
        ("for _ in range(2) { total += y[i] }", False),
        ("total += y[i]; total = maximum(total, 5)", False),
        ("total += total / 1024", False),
    ],
)
def test_a_float_total_beside_a_map_is_added_in_order(td, adding, is_mapped, options):
    source = f"""
        fn main(x: f32[N]) {{
          var (y, total) = (x, 1.0)
          for i in range(N) {{ y[i] = 2 * x[i]; {adding} }}
          (y, total)
        }}"""
    x = RNG.choice(np.float32([1e8, -1e8, 1, 3]), 3000)
    names = {"x": x, "y": 2 * x, "total": np.float32(1), "maximum": np.maximum}
    exec("for i in range(3000):\n " + adding.replace(" {", ":").replace("}", ""), names)
    y, total = td.run(source, x=x, options=options)
    assert_array_equal(y, 2 * x)
    assert total == names["total"]
    listing = td.command("compile", source, x=x, options=[*options, "--emit", "ir"]).stdout
    assert ("update" not in listing) == is_mapped


@MODES
@pytest.mark.parametrize("first", [0.5, 99, np.nan])
@pytest.mark.parametrize("length", [0, 3, 1003])
def test_extremes_kept_with_an_if_pass_over_nan(td, first, length, options):
    source = """
        fn main(x: f32[N], first: f32) {
          var (y, low, high, most) = (x, first, first, -5)
          for i in range(N) {
            y[i] = 2 * x[i]
            if x[i] < low { low = x[i] }
            if high < x[i] { high = x[i] }
            let whole = i64(9 * x[i])
            if whole > most { most = whole }
          }
          (y, low, high, most)
        }"""
    x, first = np.random.default_rng(length).standard_normal(length, np.float32), np.float32(first)
    x[::7] = np.nan
    numbers = [first, *x[~np.isnan(x)]]
    y, low, high, most = td.run(source, x=x, first=first, options=options)
    assert_array_equal(y, 2 * x)
    assert_array_equal([low, high], [np.min(numbers), np.max(numbers)])
    assert most == np.nan_to_num(9 * x).astype(int).max(initial=-5)
    listing = td.command("compile", source, x=x, first=first, options=["--emit", "ir"]).stdout
    assert length < 1000 or "loop" not in listing


@MODES
@pytest.mark.parametrize("length", [0, 1, 2, 300])
@pytest.mark.parametrize("old", ["y[i]", "y[maximum(i - 1, 0)]"])
def test_terms_kept_from_earlier_steps(td, old, length, options):
    source = f"""
        fn main(x: i32[N]) {{
          var (y, last, before, at) = (x, i32(7), i32(-3), 9)
          for i in range(N) {{
            let term = x[i] * x[i] + 1
            y[i] = {old} + term - 2 * last + 5 * before + i32(at)
            (last, before, at) = (term, last, i)
          }}
          (y, last, before, at)
        }}"""
    x = np.random.default_rng(length).integers(0, 99, length, np.int32)
    y, last, before, at = x.copy(), 7, -3, 9
    for i, term in enumerate(x * x + 1):
        y[i] = y[i if old == "y[i]" else max(i - 1, 0)] + term - 2 * last + 5 * before + at
        last, before, at = term, last, i
    found = td.run(source, x=x, options=options)
    assert_array_equal(found[0], y)
    assert found[1:] == (last, before, at)
    listing = td.command("compile", source, x=x, options=["--emit", "ir"]).stdout
    assert length < 300 or ("loop" in listing) == (old != "y[i]")


@MODES
@pytest.mark.parametrize("place", [None, (0, 0), (69, 100)])
def test_flags(td, place, options):
    source = """
        fn main(x: i32[H, W]) {
          var (y, changed, is_clean, last) = (x, false, true, false)
          for i in range(H) {
            for j in range(W) {
              if x[i, j] > 0 {
                y[i, j] = 5
                changed = true
              }
              if x[i, j] == 1 { is_clean = false }
            }
          }
          for j in range(W) { if x[0, j] > 0 { last = true } else { last = false } }
          (y, changed, is_clean, last)
        }"""
    x = np.zeros((70, 101), np.int32)
    if place:
        x[place] = 1
    y, changed, is_clean, last = td.run(source, x=x, options=options)
    assert_array_equal(y, 5 * x)
    assert (changed, is_clean, last) == (bool(place), not place, False)
    listing = td.command("compile", source, x=x, options=["--emit", "ir"]).stdout
    assert listing.count("loop") == 1


@MODES
@pytest.mark.parametrize("fill", ["range(C)", "range(C - 1)", "range(i % C)"])
@pytest.mark.parametrize("sign", ["=", "+="])
@pytest.mark.parametrize("result", ["y", "y + sum(t)"])
def test_a_work_array_from_outside_the_loop(td, fill, sign, result, options):
    source = f"""
        fn main(x: i64[N, C]) {{
          var (t, y) = (7 * x[0], x[:, 0])
          for i in range(N) {{
            for k in {fill} {{ t[k] {sign} x[i, k] + k }}
            t[0] += 1
            y[i] = t[0] * t[1] - t[C - 1]
          }}
          {result}
        }}"""
    x = np.random.default_rng(0).integers(0, 99, (301, 20))
    t, y = 7 * x[0], x[:, 0].copy()
    for i, row in enumerate(x):
        for k in eval(fill, {"C": 20, "i": i}):
            t[k] = row[k] + k + (t[k] if sign == "+=" else 0)
        t[0] += 1
        y[i] = t[0] * t[1] - t[-1]
    assert_array_equal(td.run(source, x=x, options=options), eval(result))
    if (fill, sign, result) == ("range(C)", "=", "y"):
        assert "loop" not in td.command("compile", source, x=x, options=["--emit", "ir"]).stdout

"""Sweeps that set one colour of a checkerboard. Those that read only the other become maps."""

import os
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 5 or 60
RNG = np.random.default_rng(0)

OTHER_COLOUR = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 2), (-2, 1)]
SAME_COLOUR = [(1, 1), (-1, 1), (-1, -1), (0, -2), (-2, 0)]
COLOURS = ["i + c", "i + c", "i + c + t", "i + c + 1", "3 * i - c", "c", "i // 2 + c"]
TESTS = ["(i + j) % 2 == c", "(i + j + c) % 2 == 0", "(i - j) % 2 != c", "(i + j + t) % 2 == 1"]
TESTS += ["j % 2 == c", "i % 2 == c", "(i + j) % 3 == c", "(i + j) % 2 <= c", "(i + j) % 4 == c"]


def random_sweep(r):
    """The lines of a loop nest, as Python."""
    wraps = r.random() < 0.3
    low, rows, columns = (0, "M", "N") if wraps else (2, "M - 2", f"N - {r.choice([2, 3, 4])}")
    offsets = r.sample(OTHER_COLOUR, r.randint(1, 4)) + r.sample(SAME_COLOUR, r.random() < 0.25)
    place = "a[(i + {}) % M, (j + {}) % N]" if wraps else "a[i + {}, j + {}]"
    terms = [place.format(*offset) for offset in offsets]
    terms += r.sample(["a[i, j]", "g[i, j]", "g[i, j // 2]", "j", "g[0, j]"], r.randint(0, 2))
    lines = ["for t in range(2):", "for c in range(2):", f"for i in range({low}, {rows}):"]
    if r.random() < 0.6:
        lines += [f"for j in range({low} + ({r.choice(COLOURS)}) % 2, {columns}, 2):"]
    else:
        lines += [f"for j in range({low}, {columns}):", f"if {r.choice(TESTS)}:"]
    lines += [f"if {terms[0]} > 20:"] * (r.random() < 0.3)
    step = f"a[i, j] = ({' + '.join(terms)}) % 101"
    return [*lines, step + "; total += a[i, j]" * (r.random() < 0.3)]


def in_td(lines):
    body = "\n".join(re.sub(":$", " {", line) for line in lines) + " }" * (len(lines) - 1)
    return f"""fn main(start: i64[M, N], g: i64[M, N]) {{
      var a = start
      var total = 0
      {body}
      (a, total)
    }}"""


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_sweeps_do_what_python_does(td, seed):
    r = random.Random(seed)
    lines, shape = random_sweep(r), (r.choice([5, 8, 21, 34]), r.choice([5, 16, 37, 50, 99]))
    start, g = RNG.integers(0, 101, (2, *shape))
    names = {"a": start.copy(), "g": g, "total": 0, "M": shape[0], "N": shape[1]}
    exec("\n".join(" " * depth + line for depth, line in enumerate(lines)), names)
    td.env |= {"TD_GUARD_PAGES": "1"}
    a, total = td.run(in_td(lines), start=start, g=g, options=["--dynamic"] * (seed % 3 == 0))
    assert_array_equal(a, names["a"])
    assert total == names["total"]


def red_black(columns):
    return f"""fn main(start: f32[M, N]) {{
      var a = start
      for t in range(3) {{ for c in range(2) {{ for i in range(1, M - 1) {{
        {columns} a[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) }}
      }} }} }} {"}" * columns.count("if")}
      a
    }}"""


STRIDED = "for j in range(1 + (i + c + 1) % 2, N - 1, 2) {"
GUARDED = "for j in range(1, N - 1) { if (i + j) % 2 == c {"


@MODES
@pytest.mark.parametrize("columns", [STRIDED, GUARDED], ids=["strided", "guarded"])
def test_only_the_loops_over_time_and_colour_are_left(td, columns, options):
    sizes = options or ["--size", "M=200", "--size", "N=300"]
    listing = ["--emit", "ir", "--after", "map loops", *sizes]
    assert td.command("compile", red_black(columns), options=listing).stdout.count("= loop") == 2


def test_a_large_grid_takes_several_colours_at_once(td):
    a = 4096 * RNG.integers(0, 9, (3300, 1000)).astype(np.float32)  # Its averages are exact.
    result = td.run(red_black(STRIDED), start=a)
    colours = np.indices(a.shape).sum(0)[1:-1, 1:-1] % 2
    for step in range(6):
        mean = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a[1:-1, 1:-1] = np.where(colours == step % 2, mean, a[1:-1, 1:-1])
    assert_array_equal(result, a)

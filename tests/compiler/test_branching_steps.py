"""Scalar loops whose steps set elements under branches on data: alone, and a row in each lane."""

import os
import random
import re

import numpy as np
import pytest

from support import assert_all_equal

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 5 or 50
RNG = np.random.default_rng(0)

PLACES = ["v[b, j]", "v[b, j]", "v[b, j]", "w[b, j]", "v[b, j + 1]", "w[b, j - 1]"]
TERMS = [*PLACES, "v[b, j - 1]", "v[b, j - 1]", "w[b, j + 1]", "x[b, j]", "x[0, j]", "s", "t", "3"]
RANGES = ["1, N - 1", "1, N - 1", "1, N - 1 - t", "N - 2, t, -1"]


def random_block(r, depth):
    """Lines of Python, which are td's too but for their braces."""
    lines = []
    for _ in range(r.choice([1, 1, 2])):
        a, b, c = r.choices(TERMS, k=3)
        if depth and r.random() < 0.7:
            test = r.choice([f"{a} > {b}", f"{a} > {b}", f"{a} % 3 == 0", "(j + t) % 3 == 0"])
            sides = [f"if {test}:", "else:"][: r.choice([1, 2, 2])]
            for side in sides:
                lines += [side, *(" " + line for line in random_block(r, depth - 1))]
        else:
            value = r.choice([a, f"({a} + {b}) % 16", f"maximum({a}, {b}) - {c} % 2"])
            lines.append(f"{r.choice([*PLACES, 's'])} = {value}")
    return lines


def with_braces(lines):
    text, depth = "", 0
    for line in [*lines, ""]:
        own = len(line) - len(line.lstrip())
        text += " }" * (depth - own) + (" " if "else" in line else "\n") + re.sub(":$", " {", line)
        depth = own + line.endswith(":")
    return text


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_steps_do_what_python_does(td, seed):
    r = random.Random(seed)
    lines = ["for b in range(B):", " s = 0", " for t in range(4):"]
    lines += [f"  for j in range({r.choice(RANGES)}):"]
    lines += ["   " + line for line in random_block(r, r.choice([0, 1, 1, 2]))]
    x = RNG.integers(0, 16, (r.choice([1, 2, 37, 64]), r.choice([6, 23, 40])))
    names = {"x": x, "v": x.copy(), "w": x // 2, "B": len(x), "N": x.shape[1], "maximum": max}
    exec("\n".join(lines), names)
    source = f"""fn main(x: i64[B, N]) {{
      var v = x
      var w = x // 2
      {with_braces(lines).replace(" s = 0", " var s = 0", 1)}
      (v, w)
    }}"""
    td.env |= {"TD_GUARD_PAGES": "1"}
    options = ["--dynamic"] * (seed % 4 == 0)
    if os.uname().machine == "x86_64" and seed % 3 == 0:
        options += ["--cpu", "x86-64-v3"]
    assert_all_equal(td.run(source, x=x, options=options), [names["v"], names["w"]])


def test_a_tables_step_makes_one_assignment(td):
    source = """fn main(a: i32[M], b: i32[N]) {
      var t = zeros([M + 1, N + 1], i32)
      for i in range(M) { for j in range(N) {
        if a[i] == b[j] { t[i + 1, j + 1] = t[i, j] + 1 }
        else { t[i + 1, j + 1] = maximum(t[i, j + 1], t[i + 1, j]) }
      } }
      t[M, N]
    }"""
    a, b = (np.array(list(word), np.int32) for word in (b"nematode knowledge", b"empty bottle"))
    assert td.run(source, a=a, b=b) == len("emt ole")
    options = ["--emit", "ir", "--after", "join assignments"]
    assert td.placing or td.command("compile", source, options=options).stdout.count(":=") == 1


def test_steps_that_an_input_chooses_are_still_sifted(td):
    source = """fn main(x: i64[N]) {
      var v = x
      for j in range(1, N) { if x[j] % 4 == 0 { v[j] = v[j - 1] } }
      v
    }"""
    x = RNG.integers(0, 16, 5000)
    kept = np.maximum.accumulate(np.where(x % 4 == 0, 0, np.arange(len(x))))
    assert_all_equal([td.run(source, x=x)], [x[kept]])
    options = ["--emit", "ir", "--size", "N=5000"]
    assert td.placing or "table" in td.command("compile", source, options=options).stdout

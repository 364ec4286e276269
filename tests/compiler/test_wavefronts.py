"""Loops that step grids, which run as wavefronts, against NumPy. The arithmetic is exact."""

import os
import platform
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 5 or 40
DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64, "u8": np.uint8}


def shifted(x, down, across, border):
    """Each element's neighbour. Beyond the grid that wraps around, is clamped, or is zero."""
    padded = np.pad(x, 4, mode=border)
    return padded[4 + down :, 4 + across :][: x.shape[0], : x.shape[1]]


HELPERS = """
fn wrap(x, a, b) {
  let (h, w) = x.shape
  (x[(i + a) % h, (j + b) % w] for i < h, j < w)
}
fn rolled(x, a, b) { roll(roll(x, -a, axis=0), -b, axis=1) }
fn edge(x, a, b) {
  let (h, w) = x.shape
  (x[clip(i + a, 0, h - 1), clip(j + b, 0, w - 1)] for i < h, j < w)
}
fn constant(x, a, b) {
  pad(x, [(4, 4), (4, 4)])[4 + a:4 + a + x.shape[0], 4 + b:4 + b + x.shape[1]]
}
fn fold(x) { x - 16 * floor(x / 16) }
"""
NUMPY = {
    "wrap": lambda x, a, b: shifted(x, a, b, "wrap"),
    "rolled": lambda x, a, b: shifted(x, a, b, "wrap"),
    "edge": lambda x, a, b: shifted(x, a, b, "edge"),
    "constant": lambda x, a, b: shifted(x, a, b, "constant"),
    "fold": lambda x: x - 16 * np.floor(x / 16),
    "where": np.where,
}


def check(td, lines, shape, steps, dtype="i32", options=(), seed=0):
    """Runs statements that are both td and NumPy. Gives a test of whether wavefronts ran."""
    rng = np.random.default_rng(seed)
    given = {name: rng.integers(0, 16, shape).astype(DTYPES[dtype]) for name in "abk"}
    given |= {"row": given["k"][0].copy(), "wall": rng.random(shape) < 0.1}
    given["big"] = rng.integers(0, 16, np.add(shape, 3)).astype(DTYPES[dtype])
    results = [name for name in "uv" if any(line.startswith(name) for line in lines)]
    body = "\n".join(f"let {line}" if line[0] in "pq" else line for line in lines)
    grid = f"{dtype}[H, W]"
    source = f"""{HELPERS}
      fn main(a: {grid}, b: {grid}, k: {grid}, row: {dtype}[W], wall: bool[H, W],
              big: {dtype}[H + 3, W + 3], steps: i64) {{
        var (u, v) = (a, b)
        for t in range({"steps" if "--dynamic" in options else steps}) {{\n{body}\n}}
        ({", ".join(results)},)
      }}"""
    names = NUMPY | given | {"H": shape[0], "W": shape[1], dtype: DTYPES[dtype]}
    names |= {"u": given["a"].copy(), "v": given["b"].copy()}
    # An assignment in td copies.
    step = compile("\n".join(f"{line} + 0" for line in lines), "step", "exec")
    for names["t"] in range(steps):
        exec(step, names)
    found = td.run(source, options=options, steps=steps, **given)
    for name, grid in zip(results, found if len(results) > 1 else [found], strict=True):
        assert_array_equal(grid, names[name], err_msg=f"{name} of {source}")
    return lambda: td.bench(source, options=options, steps=steps, **given)["kernels"] < steps


AROUND = "u[:-2, 1:-1] + u[2:, 1:-1] - u[1:-1, :-2] + 3 * u[1:-1, 2:]"
KINDS = {
    "fixed border": [f"u[1:-1, 1:-1] = {AROUND}"],
    "clamped": ["u = edge(u, -1, 0) + edge(u, 1, 1) - edge(u, 0, -2)"],
    "zeros around": ["u = constant(u, -2, 0) + constant(u, 1, 1) - constant(u, 0, -1)"],
    "periodic": ["u = wrap(u, -1, 0) + wrap(u, 1, 1) - wrap(u, 0, -1)"],
    "rolled": ["u = rolled(u, -1, 0) + rolled(u, 1, 0) - rolled(u, 0, -1) + rolled(u, 0, 1)"],
    "channel": ["u = wrap(u, 0, 1) + wrap(u, 0, -1) + edge(u, 1, 0)", "u[0, :] = row"],
    "coefficients": [f"u[1:-1, 1:-1] = k[:-2, 2:] * ({AROUND}) + row[2:]"],
    "larger coefficients": ["u = big[3:, 3:] * wrap(u, 1, -1) + big[:-3, 1:-2] * u"],
    "walls": [f"u[1:-1, 1:-1] = where(wall[1:-1, 1:-1], 5, {AROUND})"],
    "two times": ["p = edge(u, 1, 0) + edge(u, -1, 1) + k * edge(u, 0, -1) - v", "v = u", "u = p"],
    "in place": [
        "v[:, :-1] -= u[:, 1:] - 2 * u[:, :-1]",
        "u[1:, 1:] += v[1:, 1:] - v[:-1, 1:] + v[1:, :-1]",
    ],
    "staggered": ["p = (u[:, 1:] - u[:, :-1]) ** 3", "u[1:, 1:-1] += p[1:, 1:] - p[:-1, :-1]"],
    "copied border": [
        f"u[1:-1, 1:-1] = {AROUND}",
        "u[0, :] = u[1, :]",
        "u[-1, :] = u[-2, :]",
        "u[:, 0] = u[:, 1]",
        "u[:, -1] = 1",
    ],
    "source": [f"u[1:-1, 1:-1] = {AROUND}", "u[H // 2, W // 2] += i32(t)"],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [[], ["--dynamic"]], ids=["fixed", "open"])
def test_kinds(td, kind, options):
    takes_few_launches = check(td, KINDS[kind], (131, 1101), 61, options=options)
    assert td.placing or takes_few_launches()


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 32])
@pytest.mark.parametrize("kind", ["clamped", "periodic"])
def test_any_number_of_threads(td, kind, threads):
    check(td, KINDS[kind], (257, 769), 70, options=["--threads", threads])


ON_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")


@ON_X86
@pytest.mark.parametrize("kind", ["clamped", "periodic", "staggered"])
def test_the_narrow_strips_of_small_caches(td, kind):
    takes_few_launches = check(td, KINDS[kind], (131, 1101), 61, options=["--cpu", "nehalem"])
    assert td.placing or takes_few_launches()


@ON_X86
def test_larger_caches_get_wider_strips(td):
    program = td.write(f"""export fn f(a: f32[500, 20000]) {{
      var u = a
      for t in range(100) {{ {KINDS["fixed border"][0]} }}
      u
    }}""")

    def ring_width(cpu):
        listing = td.cli("compile", program, "--emit", "ir", "--cpu", cpu).stdout
        return int(re.search(r"f32\[64, \d+, (\d+)\]", listing)[1])

    assert ring_width("haswell") < ring_width("znver3") < ring_width("alderlake")


@pytest.mark.parametrize(
    ("shape", "steps"),
    [
        ((3, 3), 16),
        ((63, 300), 16),
        ((64, 127), 16),
        ((64, 128), 16),
        ((64, 256), 15),
        ((70, 260), 0),
    ],
)
def test_open_sizes_near_the_least(td, shape, steps):
    check(td, KINDS["two times"], shape, steps, options=["--dynamic"])


def test_grids_beyond_the_caches(td):
    lines = ["p = wrap(u, 1, 0) + wrap(v, 0, -1)", "v = u - wrap(v, -1, 1)", "u = p"]
    takes_few_launches = check(td, lines, (1100, 1200), 17, dtype="i64")
    assert td.placing or takes_few_launches()


@pytest.mark.parametrize(
    "line",
    [
        "u[0, :] = u[40, :]",
        "u[:, 100:200] += 1",
        "u[7, :] += u[7, 300]",
        "u[:, 0] = u[0, 0]",
        "u[t, t] += 1",
        "u += u[5, 5]",
        "u += k[0, :] + k[:, :1]",
        "u = u[::-1] + u",
    ],
)
def test_steps_that_reach_far(td, line):
    check(td, [*KINDS["fixed border"], line], (131, 601), 61)


def draw_box(rng, reach):
    """A slice to set, and a function that gives it shifted."""
    first, last = rng.randint(reach, 2), rng.randint(reach, 2)
    return lambda by: f"{first + by}:{by - last or ''}"


def draw_statement(rng, grids, border, fold):
    target, kind = rng.choice(grids), rng.choice(["whole", "whole", "box", "box", "thin"])
    reach, sources = rng.choice([1, 1, 2]), [*grids, *grids, "k"]
    shifts = [(rng.choice(sources), *rng.choices(range(-reach, reach + 1), k=2)) for _ in range(3)]
    if kind == "whole":
        terms = [f"{rng.choice(border)}({x}, {down}, {across})" for x, down, across in shifts]
        return f"{target} = {fold}({target} + {' - '.join(terms)})"
    if kind == "box":
        rows, columns = draw_box(rng, reach), draw_box(rng, reach)
        terms = [f"{x}[{rows(down)}, {columns(across)}]" for x, down, across in shifts]
        return f"{target}[{rows(0)}, {columns(0)}] = {fold}({' + '.join(terms)})"
    place, near = rng.choice([(0, 1), (0, -1), (-1, -2), (-1, 0), (40, 42), (60, 60)])
    form = rng.choice(["{}[{}, :]", "{}[:, {}]", "{}[{}, 1:-1]", "{}[20:50, {}]", "{}[{}, 33]"])
    return f"{form.format(target, place)} = {form.format(rng.choice(grids), near)}"


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_steps(td, seed):
    rng = random.Random(seed)
    dtype, grids = rng.choice(list(DTYPES)), rng.choice(["u", "u", "uv"])
    borders = [["edge"], ["constant"], ["edge", "constant"]]
    if grids == "u":
        borders += [["wrap"], ["rolled"], ["wrap", "edge"]]
    border, fold = rng.choice(borders), "fold" if dtype[0] == "f" else ""
    lines = [draw_statement(rng, grids, border, fold) for _ in range(rng.randint(1, 3))]
    shape = rng.randint(64, 200), rng.choice([rng.randint(128, 600), rng.randint(768, 1300)])
    steps = rng.randint(16, 30) + (1 << 22) // (shape[0] * shape[1])
    options = ["--threads", rng.choice([1, 2, 3, 8]), *rng.choice([[], [], ["--dynamic"]])]
    check(td, lines, shape, steps, dtype, options, seed)

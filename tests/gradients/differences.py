"""Checks derivatives against central differences in f64, along a random direction.

A case is a td expression over named arrays. All the floats that it names are differentiated by.
"""

import re

import nn_cases
import numpy as np
from cases import lines, parameters, sample

from support import IS_FULL

OPEN_CASES = 2

PRELUDE = """
import nn
const STEP = 1e-6
fn pattern(y) { y.dtype(reshape(cos(f64(arange(len(flatten(y)))) * 0.7 + 0.3), y.shape)) }
fn difference(f, x, d) {
  let at = |sign| f(map(|x, d| x + sign * STEP * d, x, d))
  map(|above, below| (f64(above) - f64(below)) / (2 * STEP), at(1), at(-1))
}
fn first(f, x, d) {
  let (y, tangent) = jvp(f, x, d)
  (map(pattern, y), tangent, vjp(f, x, map(pattern, y))[1], difference(f, x, d))
}
fn second(f, x, d) {
  let g = |x| vjp(f, x, map(pattern, f(x)))[1]
  let slope = |x| jvp(f, x, d)[1]
  let back = vjp(slope, x, map(pattern, f(x)))[1]
  (difference(g, x, d), jvp(g, x, d)[1], vjp(g, x, d)[1], back)
}
"""


NN_GROUPS = [name for name in nn_cases.GROUPS if name != "extremes"]


def nn_group(name):
    """The cases of nn that have a derivative in f64, and their inputs."""
    cases, inputs = nn_cases.GROUPS[name]
    # The mean of nothing is NaN, and a layer's struct holds f32.
    kept = [case for case in lines(cases) if "t[:0]" not in case and "BatchNorm" not in case]
    return kept, inputs("f64")


def names_in(case, arrays):
    words = set(re.findall(r"\w+", case))
    return [name for name, array in arrays.items() if name in words and array.dtype == np.float64]


def program(how, cases, arrays, definitions):
    calls = ""
    for case in cases:
        names = names_in(case, arrays)
        x, d = ("(" + "".join(f"{p}{name}, " for name in names) + ")" for p in ("", "d_"))
        calls += f"  {how}(|{x}| {case}, {x}, {d}),\n"
    return f"{PRELUDE}{definitions}\nfn main({parameters(arrays)}) {{(\n{calls})}}\n"


def with_directions(arrays):
    floats = [(name, x) for name, x in arrays.items() if x.dtype == np.float64]
    return arrays | {
        f"d_{name}": sample("f64", *x.shape, seed=100 + i) for i, (name, x) in enumerate(floats)
    }


def run(td, how, cases, arrays, definitions="", options=()):
    """For each case, each of the four results of `how` as a list of its float leaves."""
    source = program(how, cases, arrays, definitions)
    td.command("run", source, options=[*options, "-o", "all.safetensors"], **arrays)
    leaves = td.read_safetensors("all.safetensors")
    ordered = sorted(leaves, key=lambda key: [f"{part:0>4}" for part in key.split(".")])
    return [
        [
            [leaves[key] for key in ordered if f"{key}.".startswith(f"{case}.{part}.")]
            for part in range(4)
        ]
        for case in range(len(cases))
    ]


def assert_near(got, wanted, message):
    scale = np.max(np.abs(wanted), initial=1)
    assert np.isfinite(wanted).all(), message
    np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-7 * scale, err_msg=message)


def check_first(td, cases, arrays, definitions, options):
    results = run(td, "first", cases, arrays, definitions, options)
    for case, (cotangents, tangents, gradient, differences) in zip(cases, results, strict=True):
        along = 0.0
        for cotangent, tangent, wanted in zip(cotangents, tangents, differences, strict=True):
            if tangent.dtype != np.float64:
                assert not tangent.any(), case
                continue
            assert_near(tangent, wanted, f"jvp of {case} {options}")
            along += np.sum(cotangent * tangent)
        directions = [arrays[f"d_{name}"] for name in names_in(case, arrays)]
        got = sum(np.sum(g * d) for g, d in zip(gradient, directions, strict=True))
        np.testing.assert_allclose(got, along, 1e-9, 1e-10, err_msg=f"vjp of {case} {options}")


def check_second(td, cases, arrays, definitions, options):
    ways = ["jvp of vjp", "vjp of vjp", "vjp of jvp"]
    results = run(td, "second", cases, arrays, definitions, options)
    for case, (differences, *products) in zip(cases, results, strict=True):
        for way, product in zip(ways, products, strict=True):
            for got, wanted in zip(product, differences, strict=True):
                assert_near(got, wanted, f"{way} of {case} {options}")


def check(td, cases, arrays, definitions="", second=IS_FULL):
    """First derivatives with sizes fixed and open, and with `second` those of every nesting."""
    arrays = with_directions(arrays)
    cases = [case for case in lines(cases) if names_in(case, arrays)]
    for options in [[], ["--dynamic"]]:
        check_first(td, cases, arrays, definitions, options)
    if second:
        check_second(td, cases, arrays, definitions, [])
    if second and IS_FULL:
        # With open sizes, all the second derivatives of a group can exceed one function's memory.
        for start in range(0, len(cases), OPEN_CASES):
            check_second(td, cases[start : start + OPEN_CASES], arrays, definitions, ["--dynamic"])

"""The order in which a long formula's divisions, roots and maths functions run, and its stages."""

import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES

UNARY = ["exp(-abs({}))", "sqrt(abs({}))", "log1p(abs({}))", "erf({})", "tanh({})", "cos({})"]
BINARY = ["{} / (1 + abs({}))", "maximum({}, {})", "atan2({}, {})"]


def slow_operations(td, source):
    listing = td.command("compile", source, options=["--emit", "ir", *td.placing]).stdout
    return re.findall(r"= (div|sqrt|exp|log|erf) ", listing)


def test_independent_work_comes_between_a_function_and_what_waits_for_it(td):
    source = "fn main(x: f32[N], y: f32[N]) { erf(log(x)) + exp(y) }"
    assert slow_operations(td, source) == (
        ["log", "erf", "exp"] if td.placing else ["log", "exp", "erf"]
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_formula_has_the_bits_of_its_steps(td, seed):
    r = random.Random(seed)
    steps = []
    for count in range(3, 15):
        form = r.choice(UNARY + BINARY)
        steps.append(form.format(*(f"v{r.randrange(count)}" for _ in range(2))))
    names = [f"v{k}" for k in range(15)]
    body = "".join(f"let {name} = {step}\n" for name, step in zip(names[3:], steps, strict=True))
    inputs = np.random.default_rng(seed).normal(size=(3, 1003)).astype(np.float32)
    values = dict(zip(names, inputs, strict=False))
    source = f"fn main(v0: f32[N], v1: f32[N], v2: f32[N]) {{ {body} [{', '.join(names[3:])}] }}"
    together = td.run(source, **values)
    for name, step, result in zip(names[3:], steps, together, strict=True):
        used = sorted(set(re.findall(r"v\d+", step)))
        alone = f"fn main({', '.join(f'{v}: f32[N]' for v in used)}) {{ {step} }}"
        values[name] = td.run(alone, **{v: values[v] for v in used})
        assert_array_equal(result, values[name])


def test_a_read_stays_behind_its_check(td):
    source = """fn main(x: f32[N], at: i64[N]) {
      (erf(log(x[i])) / sqrt(x[i]) + exp(x[at[i]]) / log(x[at[i]]) for i)
    }"""
    at = np.arange(100)
    at[77] = 1 << 40
    assert "1099511627776" in td.error(source, x=np.full(100, 2, np.float32), at=at)


def test_a_read_stays_behind_a_write(td):
    source = """fn main(x: f32[N, 2]) {
      var y = x
      for i in range(N) {
        y[i, 0] = erf(log(y[i, 0]))
        y[i, 1] = exp(y[i, 0]) / sqrt(y[i, 1])
      }
      y
    }"""
    result = td.run(source, x=np.tile(np.float32([1, 4]), (100, 1)))
    assert result.tolist() == [[0, 0.5]] * 100


def softplus(x):
    return np.log1p(np.exp(x.astype(np.float64)))


def loops_of_functions(td, source):
    """The widest functions of the kernels, with a bar wherever a loop begins between two."""
    listing = td.command("compile", source, options=["--emit", "kernels"]).stdout
    found = re.findall(r"(?:x(\d+) = (exp|log1p|tanh)|= for) ", listing)
    widest = max(int(lanes or 0) for lanes, _ in found)
    names = [name or "|" for lanes, name in found if lanes in ("", str(widest))]
    return re.sub(r"\|+", "|", "".join(names)).strip("|")


@pytest.mark.parametrize(
    ("formula", "loops"),
    [
        ("x * tanh(log1p(exp(x)))", "exp|log1p|tanh"),
        ("sum(log1p(exp(x)))", "exp|log1p"),
        ("exp(x) * tanh(x)", "exptanh"),
    ],
)
def test_a_function_that_waits_for_the_last_gets_its_own_loop(td, formula, loops):
    assert loops_of_functions(td, f"fn main(x: f32[65536]) {{ {formula} }}") == loops


@pytest.mark.parametrize("size", [1, 63, 64, 257, 70_001])
@MODES
def test_stages_have_the_bits_of_separate_programs(td, size, options):
    x = np.random.default_rng(size).normal(0, 40, size).astype(np.float32)
    x[::97] = np.nan
    expected = x
    for name in ["exp", "log1p", "sin"]:
        expected = td.run(f"fn main(x: f32[N]) {{ {name}(x) }}", x=expected)
    source = "fn main(x: f32[N]) { sin(log1p(exp(x))) }"
    assert_array_equal(td.run(source, options=options, x=x), expected)


STAGED = {
    "sum(log1p(exp(x)), axis=0)": lambda x: softplus(x).sum(0),
    "sum(log1p(exp(x)), axis=1)": lambda x: softplus(x).sum(1),
    "argmax(log1p(exp(x)), axis=1)": lambda x: x.argmax(1),
    "cumsum(log1p(exp(x)), axis=1)": lambda x: softplus(x).cumsum(1),
    "let e = exp(x); sum(e) + sum(log1p(e))": lambda x: (np.exp(x) + softplus(x)).sum(),
    "let e = exp(x); let m = e > 1; where(m, log1p(e), 2)": lambda x: np.where(
        x > 0, softplus(x), 2
    ),
    "let e = exp(x); let h = i8(x); log1p(e) + h": lambda x: softplus(x) + np.trunc(x),
    "(if x[i, j] > 0 { log1p(exp(x[i, j])) } else { 0 } for i, j)": lambda x: softplus(x) * (x > 0),
    "(log1p(if x[i, j] > 0 { exp(x[i, j]) } else { 0 }) for i, j)": lambda x: softplus(x) * (x > 0),
    "(log1p(exp(x[i, j])) + j for i, j)": lambda x: softplus(x) + np.arange(x.shape[1]),
    "var y = x; for _ in range(40) { y[:, :-1] = log1p(exp(y[:, 1:])) - y[:, :-1] / 9 }; y": (
        lambda x: shifted_softplus(x, 40)
    ),
}


def shifted_softplus(x, steps):
    y = x.astype(np.float64)
    for _ in range(steps):
        y[:, :-1] = softplus(y[:, 1:]) - y[:, :-1] / 9
    return y


@pytest.mark.parametrize("formula", STAGED)
@MODES
def test_totals_masks_and_branches_cross_stages(td, formula, options):
    x = np.random.default_rng(0).normal(size=(37, 2003)).astype(np.float32)
    result = td.run(f"fn main(x: f32[M, N]) {{ {formula} }}", options=options, x=x)
    assert_allclose(result, STAGED[formula](x), rtol=2e-5, atol=1e-6)


def test_a_late_stage_reports_the_first_bad_position(td):
    source = "fn main(x: f32[N], t: f32[4]) { (t[i64(log1p(exp(x[i])))] for i) }"
    x = np.zeros(2000, np.float32)
    x[[100, 140]] = [7.5, 9.5]
    assert "index 7 " in td.error(source, x=x, t=np.ones(4, np.float32))


@pytest.mark.parametrize("formula", ["0.5 * (1 + x)", "(x + 3) * 0.25", "(x + 0.1) * 0.3"])
def test_a_halved_sum_has_the_bits_that_it_is_written_with(td, formula):
    bits = np.random.default_rng(0).integers(0, 1 << 32, 100_000, np.uint32)
    x = np.append(bits.view(np.float32), np.float32([-1, -3, -0.0, np.inf, 1e-45, 3.4e38]))
    with np.errstate(all="ignore"):
        expected = eval(formula, {"x": x})
    assert_array_equal(td.run(f"fn main(x: f32[N]) {{ {formula} }}", x=x), expected)

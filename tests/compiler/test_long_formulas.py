"""The order in which a long formula's divisions, roots and maths functions run."""

import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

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

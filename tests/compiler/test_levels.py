"""Loops whose sizes double or halve at each step, which are written out if those are known."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

X = np.float32(np.random.default_rng(0).integers(0, 9, (600, 64)))
BUTTERFLY = """
  let v = reshape(y, [M, N // (2 * h), 2, h])
  y = reshape(stack([v[:, :, 0] + v[:, :, 1], v[:, :, 0] - v[:, :, 1]], axis=2), [M, N])
"""
BY_INDEX = """
  y = (if j // h % 2 == 0 { y[i, j] + y[i, j + h] } else { y[i, j - h] - y[i, j] } for i, j < N)
"""
LOOPS = [
    "var h = 1\nwhile h < N { STEP\nh *= 2 }",
    "for k in range(6) { let h = 2**k\nSTEP }",
    "for k in range(9) { let h = N >> (k + 1)\nif h == 0 { break }\nSTEP }",
    "var (h, left) = (1, 6.0)\nwhile left > 0 { STEP\nh *= 2\nleft -= 1 }",
]


def hadamard(size):
    return np.kron([[1, 1], [1, -1]], hadamard(size // 2)) if size > 1 else np.ones((1, 1))


def program(loop, step=BUTTERFLY):
    return f"fn main(x: f32[M, N]) {{\nvar y = x\n{loop.replace('STEP', step)}\ny }}"


@MODES
@pytest.mark.parametrize("step", [BUTTERFLY, BY_INDEX], ids=["reshaped", "indexed"])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_hadamard_transform(td, options, loop, step):
    assert_array_equal(td.run(program(loop, step), options=options, x=X), X @ hadamard(64))


def test_its_gradient(td):
    source = program(LOOPS[0]).replace("main", "transform")
    source += "\nfn main(x) { grad(|v| sum(transform(v) * x))(x) }"
    assert_array_equal(td.run(source, x=X), X @ hadamard(64))


def test_known_levels_leave_no_loop(td):
    options = ["--emit", "ir", "--size", "M=600", "--size", "N=64"]
    listing = td.command("compile", program(LOOPS[0]), options=options).stdout
    assert td.placing or " loop " not in listing


@MODES
def test_a_level_that_does_not_fit_fails_in_its_turn(td, options):
    source = program("var h = 1\nwhile h < N { print(h)\nSTEP\nh *= 3 }")
    done = td.command("run", source, options=options, status=1, x=X)
    assert done.stdout.split() == ["1", "3"]
    assert "cannot reshape" in done.stderr


def test_levels_that_are_never_reached_do_not_fail(td):
    source = program("var h = 1\nif x[0, 0] < 0 { while h < N { STEP\nh *= 3 } }")
    assert_array_equal(td.run(source, x=X), X)


@MODES
@pytest.mark.parametrize("side", [2, 3, 4, 7])
def test_elimination_on_many_small_matrices(td, options, side):
    step = "a[:, k + 1:, k + 1:] -= a[:, k + 1:, k, none] * a[:, k, none, k + 1:]"
    step += "; a[:, k + 1:, k] += 1"
    source = f"""fn main(x: i32[B, {side}, {side}]) {{
      var a = x
      for k in range({side - 1}) {{ {step} }}
      a
    }}"""
    x = np.random.default_rng(1).integers(0, 9, (9001, side, side), np.int32)
    a = x.copy()
    for k in range(side - 1):
        exec(step, {"a": a, "k": k, "none": None})
    td.env |= {"TD_GUARD_PAGES": "1"}
    assert_array_equal(td.run(source, options=options, x=x), a)


@MODES
def test_rolls_in_two_short_loops(td, options):
    source = """fn main(x: f32[M, N]) {
      var y = zeros([M, N])
      for a in range(-1, 2) { for b in range(-1, 2) { y += roll(roll(x, a, axis=0), b, axis=1) } }
      y
    }"""
    wanted = sum(np.roll(X, (a, b), (0, 1)) for a in (-1, 0, 1) for b in (-1, 0, 1))
    assert_array_equal(td.run(source, options=options, x=X), wanted)
    assert td.placing or td.bench(source, x=X)["kernels"] == 1

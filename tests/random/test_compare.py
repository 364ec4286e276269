"""A slice of the comparisons of compare.py, and tests that they can fail."""

import pytest

from support import SANITIZERS

if SANITIZERS:
    pytest.skip("Python is not sanitized", allow_module_level=True)

import numpy as np
from compare import WrongError, compare, compare_with_library, compare_with_numpy, judge_step


def test_with_numpy():
    tally = compare(compare_with_numpy, 1, 150)
    assert not tally["faults"]
    assert tally["steps agree"] > 10 * tally["steps not judged"]
    assert tally["derivatives agree"] > 10


def test_with_libraries():
    assert compare(compare_with_library, 1, 20) == {"libraries agree": 20}


X = np.linspace(-2, 2, 50, dtype=np.float32)
DERIVATIVE = "{ let (f, x) = (|d| d * d, v0); let (y, along) = jvp(f, x, x); %s }"


@pytest.mark.parametrize(
    ("step", "right", "wrong"),
    [
        ("exp(v0)", np.exp(X), np.exp(X) * np.float32(1.0001)),
        ("v0 + i32(v0)", X + np.float32(np.int32(X)), X + np.int32(X)),
        ("{ var u = v0; u[1:] = u[:-1]; u }", np.concat([X[:1], X[:-1]]), np.full_like(X, X[0])),
        (DERIVATIVE % "along", 2 * X * X, X * X),
        (DERIVATIVE % "back", 2 * X**3, 3 * X**3),
    ],
)
def test_the_judge(step, right, wrong):
    judge_step(step, right, {"v0": X})
    with pytest.raises(WrongError):
        judge_step(step, wrong, {"v0": X})

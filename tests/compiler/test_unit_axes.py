"""Axes of one step, which the passes do without."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

FORMULAS = {
    "2 * x": lambda x: 2 * x,
    "transpose(x, [3, 1, 2, 0]) + 1": lambda x: x.transpose(3, 1, 2, 0) + 1,
    "sum(x, axis=0)": lambda x: x.sum(0),
    "max(x, axis=[1, 2], keepdims=true)": lambda x: x.max((1, 2), keepdims=True),
    "cumsum(x + 1, axis=2)": lambda x: (x + 1).cumsum(2),
    "sort(x * 2, axis=0)": lambda x: np.sort(x * 2, 0),
    "argsort(-x)": lambda x: np.argsort(-x, kind="stable"),
    "x @ transpose(x, [0, 1, 3, 2])": lambda x: x @ x.transpose(0, 1, 3, 2),
    "concat([x + 1, x], axis=1)": lambda x: np.concatenate([x + 1, x], 1),
    "if sum(x) > 0 { x + 1 } else { x - 1 }": lambda x: x + (1 if x.sum() > 0 else -1),
}


@MODES
@pytest.mark.parametrize("shape", [(70, 1, 1, 90), (70, 90, 1, 1), (1, 70, 1, 9), (5, 1, 1, 1)])
def test_results_keep_their_shapes(td, options, shape):
    source = f"""fn main(x: f32[N, {", ".join(map(str, shape[1:]))}]) {{
      let twice = 2 * x
      var y = twice
      for step in range(3) {{ y = y + sum(y, axis=0) % 3 }}
      y[0] = twice[-1]
      ({", ".join(FORMULAS)}, y, twice)
    }}"""
    x = np.float32(RNG.integers(-5, 6, shape))
    y = 2 * x
    for _ in range(3):
        y = y + y.sum(0) % 3
    y[0] = 2 * x[-1]
    expected = [*(formula(x) for formula in FORMULAS.values()), y, 2 * x]
    for result, right in zip(td.run(source, options=options, x=x), expected, strict=True):
        assert result.shape == right.shape
        assert_array_equal(result, right)


def test_putting_them_back_copies_nothing(td):
    source = "fn main(x: f32[M, N, 1]) { transpose(x, [1, 0, 2]) }"
    x = np.float32(RNG.normal(0, 1, (700, 900, 1)))
    assert td.bench(source, x=x)["peak_bytes"] < 1.1 * x.nbytes

"""Fits a linear model by gradient descent, with td updating NumPy's own arrays in place.

pip install . numpy && python examples/regression.py
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import tdc

SOURCE = """
struct Line[D] { weights: f32[D], bias: f32 }

# One step of descent on the mean squared error, which it returns.
fn step(inout line: Line, x: f32[N, D], y: f32[N], rate: f32 = 0.1) -> f32 {
    let error = x @ line.weights + line.bias - y
    line.weights -= rate * 2 * (error @ x) / N
    line.bias -= rate * 2 * mean(error)
    mean(error * error)
}
"""


class Line(NamedTuple):
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]


x = np.random.default_rng(0).standard_normal((1000, 3), np.float32)
y = x @ np.array([2.0, -1.0, 0.5], np.float32) + 3.0
line = Line(np.zeros(3, np.float32), np.zeros((), np.float32))

module = tdc.compile(SOURCE)
for i in range(100):
    loss = module.step(line, x, y)
    if i % 20 == 0:
        print(f"step {i}: loss {loss:.6f}")

print(f"weights {line.weights.round(3).tolist()}, bias {line.bias.round(3)}")

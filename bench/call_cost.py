"""What one small call from Python costs: `a * b + c` on 16 floats, through tdc and its peers.

make python && PYTHONPATH=build/python build/bench-venv/bin/python bench/call_cost.py
"""

import statistics
import timeit
from typing import Any

import jax
import numpy as np
import torch

import tdc

CALLS, ROUNDS = 100, 1001  # Short rounds, so that few are interrupted.


def main() -> None:
    source = "fn f(a: f32[N], b: f32[N], c: f32[N]) -> f32[N] { a * b + c }"
    scope = {
        "f": tdc.compile(source, cache=False).f,
        "jitted": jax.jit(lambda a, b, c: a * b + c),
    }
    arrays = list(np.random.default_rng(0).standard_normal((3, 16), np.float32))
    rows: list[tuple[str, str, Any]] = [
        ("PyTorch, eager", "a * b + c", torch.from_numpy),
        ("NumPy", "a * b + c", np.asarray),
        ("jax.jit", "jitted(a, b, c).block_until_ready()", jax.numpy.asarray),
        ("tdc on tdc.Tensor", "f(a, b, c)", tdc.Tensor),
        ("tdc on NumPy", "f(a, b, c)", np.asarray),
        ("tdc on NumPy, and back", "f(a, b, c).numpy()", np.asarray),
        ("tdc on PyTorch", "f(a, b, c)", torch.from_numpy),
        ("tdc on JAX", "f(a, b, c)", jax.numpy.asarray),
    ]
    timers = {}
    for name, code, convert in rows:
        names = scope | dict(zip("abc", map(convert, arrays), strict=True))
        expected = arrays[0] * arrays[1] + arrays[2]
        np.testing.assert_allclose(np.asarray(eval(code, names)), expected, atol=1e-6)
        timers[name] = timeit.Timer(code, globals=names)
    # The rows take turns, so that a busy moment slows them all alike.
    rounds = [{name: timer.timeit(CALLS) for name, timer in timers.items()} for _ in range(ROUNDS)]
    for name in timers:
        seconds = statistics.median(times[name] for times in rounds) / CALLS
        print(f"{name:<24}{1e6 * seconds:6.2f} µs")


if __name__ == "__main__":
    main()

"""Loops that step many small systems as whole tensors. Each system runs the loop by itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support import MODES

RNG = np.random.default_rng(0)

# A step in td, the same in NumPy, and whether the systems keep to themselves.
STEPS = {
    "orbit": (
        "v -= 0.1 * p / (1 + sum(p * p, axis=1, keepdims=true)); p += 0.1 * v",
        lambda p, v, t, m: (p + 0.1 * (v := v - 0.1 * p / (1 + (p * p).sum(1)[:, None])), v, t),
        True,
    ),
    "stacked": (
        "p += 0.1 * stack([p[:, 1] - p[:, 0], v[:, 2] * t, -p[:, 2]], axis=1)",
        lambda p, v, t, m: (
            p + 0.1 * np.stack([p[:, 1] - p[:, 0], v[:, 2] * t, -p[:, 2]], 1),
            v,
            t,
        ),
        True,
    ),
    "matrices": (
        "v = tanh(sum(m[i, c, k] * v[i, k] for k) for i, c); t += max(v, axis=1)",
        lambda p, v, t, m: (p, v := np.tanh(np.einsum("ick,ik->ic", m, v)), t + v.max(1)),
        True,
    ),
    "picked": (
        "p = (p[i, c] / 2 + p[i, i64(t[i] > 0) & 1] / 4 for i, c)",
        lambda p, v, t, m: (p / 2 + np.where(t > 0, p[:, 1], p[:, 0])[:, None] / 4, v, t),
        True,
    ),
    "coupled": (
        "p = (p[i, c] / 2 + p[N - 1 - i, 2 - c] / 4 for i, c)",
        lambda p, v, t, m: (p / 2 + p[::-1, ::-1] / 4, v, t),
        False,
    ),
}


@MODES
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("systems", "steps"), [(203, 7), (40, 0), (0, 3)])
def test_an_ensemble(td, options, step, systems, steps):
    text, advance, is_apart = STEPS[step]
    source = f"""fn main(x: f64[N, 3], y: f64[N, 3], z: f64[N], m: f64[N, 3, 3], steps: i64) {{
      var (p, v, t) = (x, y, z)
      for _ in range(steps) {{ {text} }}
      concat([p, v, t[:, none]], axis=1)
    }}"""
    x, y, z, m = (RNG.normal(size=(systems, *shape)) for shape in [(3,), (3,), (), (3, 3)])
    state = x, y, z
    for _ in range(steps):
        state = advance(*state, m)
    arguments = {"x": x, "y": y, "z": z, "m": m, "steps": steps}
    assert_allclose(td.run(source, options=options, **arguments), np.column_stack(state), atol=1e-9)
    if systems > 100:
        listing = td.command("compile", source, options=[*options, "--emit", "ir"], **arguments)
        carried = [line for line in listing.stdout.splitlines() if "= loop" in line]
        assert any("f64[" in line for line in carried) != is_apart

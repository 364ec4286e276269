"""The optimisers against their formulas, and what a step costs."""

import numpy as np
import pytest
from cases import sample

STEPS = 5
OPTIMISERS = [
    ("sgd", {"lr": 0.01}),
    ("sgd", {"lr": 0.01, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("sgd", {"lr": 0.01, "momentum": 0.5, "nesterov": True}),
    ("adam", {}),
    ("adam", {"lr": 0.1, "betas": (0.8, 0.9), "eps": 0.01, "weight_decay": 0.3}),
    ("adamw", {"lr": 0.1}),
]


def trained_inputs():
    return sample("f64", 3, 7), sample("f64", 3, 7, seed=1)


def td_steps(td, name, settings):
    """The parameters after some steps down `sum((p - target) ** 4)`."""
    start, target = trained_inputs()
    words = "".join(f", {key}={value}".lower() for key, value in settings.items())
    source = f"""
        import optim
        fn main(start: f64[M, N], target: f64[M, N]) {{
          var p = start
          var state = optim.init_{name.rstrip("w")}(p)
          for _ in range({STEPS}) {{
            optim.{name}(p, state, grad(|p| sum((p - target) ** 4))(p){words})
          }}
          p
        }}"""
    return td.run(source, start=start, target=target)


def sgd(p, slope, lr, momentum=0, dampening=0, weight_decay=0, nesterov=False):
    velocity = None
    for _ in range(STEPS):
        g = slope(p) + weight_decay * p
        velocity = g if velocity is None else momentum * velocity + (1 - dampening) * g
        p = p - lr * (g + momentum * velocity if nesterov else velocity)
    return p


def adam(p, slope, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, shrink=0):
    m = v = 0
    for step in range(1, STEPS + 1):
        g = slope(p) + weight_decay * p
        m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g * g
        move = m / (1 - betas[0] ** step) / (np.sqrt(v / (1 - betas[1] ** step)) + eps)
        p = p * (1 - lr * shrink) - lr * move
    return p


@pytest.mark.parametrize(("name", "settings"), OPTIMISERS)
def test_steps(td, name, settings):
    start, target = trained_inputs()
    formula, more = {"sgd": (sgd, {}), "adam": (adam, {}), "adamw": (adam, {"shrink": 0.01})}[name]
    wanted = formula(start, lambda p: 4 * (p - target) ** 3, **settings, **more)
    np.testing.assert_allclose(td_steps(td, name, settings), wanted, 1e-12)


@pytest.mark.parametrize(
    ("state", "call"),
    [("Adam", "adamw(model, state, g)"), ("SGD", "sgd(model, state, g, momentum=0.9)")],
)
def test_a_step_is_one_pass_in_place(td, state, call):
    source = f"""
        import optim
        struct Model {{ a: f32[300, 200], b: f32[50000] }}
        fn main(inout model: Model, inout state: optim.{state}[Model], g: Model) {{
          optim.{call}
        }}"""
    model = {"a": sample("f32", 300, 200), "b": sample("f32", 50000)}
    trees = {"m": model, "v": model} if state == "Adam" else {"momentum_buffer": model}
    report = td.bench(source, model=model, state=trees | {"step": np.int64(3)}, g=model)
    assert report["kernels"] == 2
    assert report["peak_bytes"] < 4000

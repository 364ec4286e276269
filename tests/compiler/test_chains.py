"""Random chains of passes along rows and columns, with transpositions and causal masks between.

The tensors are large enough for the passes that turn, separate, band and cut them.
"""

import os
import random

import numpy as np
import pytest

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 30


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def scores(x):
    return x[..., :16] @ x[..., :16].swapaxes(-1, -2) / 99


SCORES = "X[..., :16] @ X[..., :16].T / 99"
ANY_RANK = [("X.T", lambda x: x.swapaxes(-1, -2))] * 4 + [
    ("nn.softmax(X) * 50", lambda x: softmax(x, -1) * 50),
    ("nn.softmax(X, axis=-2) * 50", lambda x: softmax(x, -2) * 50),
    (
        "nn.layer_norm(X, eps=1)",
        lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1),
    ),
    ("X[..., 1:] - X[..., :-1]", np.diff),
    (
        "X / (1 + norm(X, axis=-2, keepdims=true))",
        lambda x: x / (1 + np.linalg.norm(x, axis=-2, keepdims=True)),
    ),
    ("flip(X, axis=-1)", lambda x: x[..., ::-1]),
    ("cumsum(X, axis=-1) / 50", lambda x: x.cumsum(-1) / 50),
    ("tril(X)", np.tril),
    (f"tril({SCORES}, -2) @ X / 20", lambda x: np.tril(scores(x), -2) @ x / 20),
    (
        f"nn.softmax(where(tril(ones([X.shape[-2], X.shape[-2]]), 3) == 0, -inf, {SCORES})) @ X",
        lambda x: softmax(np.where(np.tri(x.shape[-2], k=3), scores(x), -np.inf), -1) @ x,
    ),
]
BY_RANK = {
    2: [
        ("(nn.softmax(X[:, j]) for j) * 50", lambda x: softmax(x, 0).T * 50),
        ("(X[:, j] / (1 + std(X[:, j])) for j).T", lambda x: x / (1 + x.std(0))),
        (
            "{ var y = X\nfor j in range(y.shape[1]) { y[:, j] -= mean(y[:, j]) + max(y[:, j]) }"
            "\ny }",
            lambda x: x - x.mean(0) - x.max(0),
        ),
        (
            "{ var s = X[:, 0]; for j in range(X.shape[1]) { s += X[:, j] }; X + s[:, none] / 50 }",
            lambda x: x + (x[:, :1] + x.sum(1, keepdims=True)) / 50,
        ),
    ],
    3: [
        ("(nn.softmax(X[b, :, j]) for b, j) * 50", lambda x: softmax(x, 1).swapaxes(1, 2) * 50),
        ("transpose(nn.softmax(transpose(X, [2, 1, 0])), [2, 1, 0])", lambda x: softmax(x, 0)),
    ],
}


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_chains_do_what_numpy_does(td, seed):
    r = random.Random(seed)
    shape = r.choice([[], [], [], [1], [3], [17]]) + r.choices([150, 256, 289, 400], k=2)
    x = np.random.default_rng(seed).standard_normal(shape, np.float32)
    lines, expected = [f"fn main(v0: f32[{'A, B, C'[: 3 * len(shape) - 2]}]) {{"], np.float64(x)
    steps = r.choices(ANY_RANK + 3 * BY_RANK[len(shape)], k=r.randint(2, 6))
    for at, (text, compute) in enumerate(steps):
        lines.append(f"let v{at + 1} = {text.replace('X', f'v{at}')}")
        expected = compute(expected)
    source = "\n".join(["import nn", *lines, f"v{len(steps)}", "}"])
    results = [
        td.run(source, options=options, v0=x)
        for options in (["--threads", 2], ["--threads", 5], ["--dynamic"])
    ]
    assert results[0].tobytes() == results[1].tobytes(), source
    for result in results[1:]:
        np.testing.assert_allclose(
            result, expected, 5e-3, 2e-3 * abs(expected).max() + 1e-5, err_msg=source
        )

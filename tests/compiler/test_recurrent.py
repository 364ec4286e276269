"""Loops with products in them, as in a recurrent network: their values, gradients and memory."""

import os
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES, assert_all_equal, whole_numbers, with_any_threads

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 2)
PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "400")) // 10

# These mean the same in td and in NumPy. `h` and `c` have a row for each item of the batch.
INPUTS = [
    "x[t] @ w",
    "x[t] @ w + b",
    "x[t] @ v.T",
    "tanh(x[t] @ w + b) @ u",
    "e[ids[t]] @ w",
    "(x[T - 1 - t] * sin(t)) @ w",
    "x[t, 0] @ w",
    "z[t]",
    "sin(z[t]) * b",
]
FEEDBACKS = [
    *(["h @ u", "h @ u.T", "c @ u"] * 3),
    "tanh(h @ p) @ p.T",
    "sum(h[:, :, none] * own, axis=1)",
    "max(h[:, :, none] + u, axis=1)",
    "h - mean(h, axis=1, keepdims=true)",
    "h[0] @ u",
    "h[::-1] @ u",
    "o[(t + T - 1) % T] @ u",
    "h * 0.5",
    "h @ u * s",
]
STATEMENTS = [
    "c = 0.5 * c + tanh(INPUT + FEEDBACK) * h",
    "h = tanh(FEEDBACK + b) - 0.1 * h",
    "c = h",
    "h[:, 1:4] = tanh(INPUT + c)[:, :3]",
    "o[t] = h",
    "o[T - 1 - t] = FEEDBACK",
    "q[:, t] = c",
    "y[t] = h @ p",
    "y[t] = tanh(h @ u + INPUT) @ p",
    "loss += mean((h @ p - y[t]) ** 2)",
    "loss += sum((h @ p)[:, ids[t, 0] % 9])",
    "loss += (c @ p)[0, ids[t, 0] % 9]",
    "pairs += h.T @ c",
    "s += 0.001",
]
STATE = {
    "h": "z[0]",
    "c": "z[1]",
    "o": "z * 0",
    "q": "transpose(z, [1, 0, 2])",
    "y": "z @ p",
    "pairs": "u",
    "loss": "b[0]",
    "s": "b[1]",
}
AXES = {"x": "TBI", "z": "TBH", "e": "VI", "w": "IH", "v": "HI", "u": "HH", "p": "HO", "b": "H"}
AXES["own"] = "BHH"


class Network:
    def __init__(self, seed):
        choose = random.Random(seed)
        sizes = {"T": [9, 30, 261], "B": [1, 1, 2, 3, 5, 8, 13, 70], "I": [9, 40], "H": [17, 48]}
        self.sizes = {name: choose.choice(some) for name, some in sizes.items()} | {"V": 11, "O": 9}
        lines = [
            "h = tanh(INPUT + FEEDBACK + 0.1 * h)",
            *choose.sample(STATEMENTS, choose.randrange(4)),
        ]
        choose.shuffle(lines)
        pieces = {"INPUT": INPUTS, "FEEDBACK": FEEDBACKS}
        self.lines = [
            re.sub("INPUT|FEEDBACK", lambda m: f"({choose.choice(pieces[m[0]])})", line)
            for line in lines
        ]
        assigned = {re.match(r"\w+", line)[0] for line in lines}
        self.results = [name for name in sorted(assigned) if choose.random() < 0.8] + ["c", "s"]
        rng = np.random.default_rng(seed)
        self.inputs = {
            name: rng.normal(0, 0.08, [self.sizes[axis] for axis in axes])
            for name, axes in AXES.items()
        }
        self.ids = rng.integers(0, 11, [self.sizes["T"], self.sizes["B"]])
        self.options = choose.choice([[], [], ["--dynamic"]])
        self.copies = choose.choice([0, 0, 0, 3, 9]) if self.sizes["B"] < 5 else 0

    def call(self):
        """Some are mapped over copies of their input, each with a scale of its own."""
        call = f"run({', '.join(AXES)}, ids)"
        if not self.copies:
            return call
        return f"({call.replace('x, z', 'x * k, z + 0.01 * k')} for k < {self.copies})"

    def source(self, main):
        typed = ", ".join(f"{name}: f64[{', '.join(axes)}]" for name, axes in AXES.items())
        lines = [f"fn run({typed}, ids: i64[T, B]) {{"]
        lines += [f"var {name} = {first}" for name, first in STATE.items()]
        lines += ["for t in range(T) {", *self.lines, "}", f"({', '.join(self.results)},)", "}"]
        text = "\n".join([*lines, f"fn main({typed}, ids: i64[T, B]) {{ {main} }}"])
        return text.replace("O]", "9]").replace("sin(t)", "sin(f64(t))")

    def reference(self, inputs):
        if not self.copies:
            return self.run(inputs)
        copies = [{"x": inputs["x"] * k, "z": inputs["z"] + 0.01 * k} for k in range(self.copies)]
        return list(map(np.array, zip(*[self.run(inputs | copy) for copy in copies], strict=True)))

    def run(self, inputs):
        names = vars(np) | self.sizes | inputs | {"ids": self.ids, "none": None, "true": True}
        for name, first in STATE.items():
            names[name] = np.array(eval(first, names))
        code = [re.sub(r"^(\w+) = (.*)", r"\1 = array(\2)", line) for line in self.lines]
        step = compile("\n".join(code), "step", "exec")
        for t in range(self.sizes["T"]):
            names["t"] = t
            exec(step, names)
        return [names[name] for name in self.results]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_networks(td, seed):
    net = Network(seed)
    source = net.source(net.call())
    results = with_any_threads(td, source, net.options, **net.inputs, ids=net.ids)
    for result, right in zip(results, net.reference(net.inputs), strict=True):
        assert_allclose(result, right, rtol=1e-9, atol=1e-11, err_msg=source)


@pytest.mark.parametrize("seed", range(PROGRAMS // 2))
def test_gradients_of_random_networks(td, seed):
    """Along a random direction, by a complex step, which has no error of truncation."""
    net, names = Network(10**6 + seed), ", ".join(AXES)
    source = net.source(f"""grad(|all| {{
      let ({names}) = all
      var total = f64(0)
      for result in {net.call()} {{ total += sum(sin(result)) }}
      total
    }})(({names}))""")
    gradients = td.run(source, options=net.options, **net.inputs, ids=net.ids)
    rng = np.random.default_rng(seed)
    ways = {name: rng.normal(0, 1, x.shape) for name, x in net.inputs.items()}
    moved = {name: x + 1e-30j * ways[name] for name, x in net.inputs.items()}
    slope = sum(np.sin(result).sum().imag for result in net.reference(moved)) / 1e-30
    parts = [(g * way).sum() for g, way in zip(gradients, ways.values(), strict=True)]
    assert abs(sum(parts) - slope) <= 1e-8 * np.abs(parts).sum(), source


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float16, np.int8])
@pytest.mark.parametrize(("rows", "columns"), [(1, 75), (3, 64), (18, 33), (300, 20)])
def test_other_types(td, dtype, rows, columns):
    source = """fn main(x: T[S, B, H], w: T[H, H]) {
      var (h, best) = (x[0], x[1])
      for step in x {
        h = (clip(h @ w.T, -2, 2) + step) % 2
        best = min(best[:, :, none] + w, axis=1) % 5 + h
      }
      (h, best)
    }"""
    x, w = whole(40, rows, columns, dtype=np.int64) % 2, whole(columns, columns, dtype=np.int64)
    h, best = x[:2]
    for step in x:
        h = (np.clip(h @ w.T, -2, 2) + step) % 2
        best = (best[:, :, None] + w).min(1) % 5 + h
    results = td.run(source, x=x.astype(dtype), w=w.astype(dtype))
    assert_array_equal(results, [h, best])


@MODES
def test_a_loop_over_layers(td, options):
    source = """fn main(x: f32[T, B, H], w: f32[3, H, H], u: f32[3, H, H]) {
      var h = zeros([3, B, H])
      for step in x {
        var below = step
        for l in range(3) {
          below = (below @ w[l] + h[l] @ u[l].T) % 3
          h[l] = below
        }
      }
      h
    }"""
    x, (w, u), h = whole(70, 10, 50), whole(2, 3, 50, 50), np.zeros((3, 10, 50))
    for below in x:
        for layer in range(3):
            h[layer] = below = (below @ w[layer] + h[layer] @ u[layer].T) % 3
    assert_array_equal(td.run(source, options=options, x=x, w=w, u=u), h)


@pytest.mark.parametrize("rows", [1, 7, 64])
def test_a_loop_that_prints_and_stops_early(td, rows):
    source = """fn main(x: f32[B, H], w: f32[H, H]) {
      var (h, steps) = (x, 0)
      while true {
        h = (h @ w.T + 1) % 7
        steps += 1
        if steps > 20 and h[0, 0] < 3 { break }
        print(steps)
      }
      h
    }"""
    x, w = whole(rows, 45), whole(45, 45)
    h, steps = x, 0
    while steps <= 20 or h[0, 0] >= 3:
        h, steps = (h @ w.T + 1) % 7, steps + 1
    assert_array_equal(td.run(source, x=x, w=w), h)


@pytest.mark.parametrize(("items", "width"), [(37, 16), (40, 90)])
def test_items_with_matrices_of_their_own(td, items, width):
    source = """fn main(a: f32[B, N, N], x: f32[T, B, N]) {
      var (v, tops) = (x[0], zeros([B, T]))
      for t in range(T) {
        v = ((a[i] @ v[i] for i) + x[t]) % 5
        tops[:, t] = max(v + x[t], axis=1)
      }
      (v, tops)
    }"""
    a, x = whole(items, width, width), whole(150, items, width)
    v, tops = x[0], []
    for step in x:
        v = (np.einsum("bij,bj->bi", a, v) + step) % 5
        tops.append((v + step).max(1))
    assert_all_equal(with_any_threads(td, source, [], a=a, x=x), [v, np.transpose(tops)])


EMBEDDED = """fn main(ids: i64[T, B], e: f32[V, 64], w: f32[64, 64], labels: i64[T]) {
  var (h, total) = (zeros([B, 64]), 0.0)
  for t in range(T) {
    h = tanh(e[ids[t]] @ w + h @ w.T)
    total += (h @ w)[0, labels[t]]
  }
  total
}"""


@MODES
@pytest.mark.parametrize("wrong", ["ids", "labels"])
def test_a_wrong_subscript_in_a_late_step_is_reported(td, options, wrong):
    places = {"ids": np.zeros((300, 9), np.int64), "labels": np.zeros(300, np.int64)}
    places[wrong][290] = 10**9
    message = td.error(EMBEDDED, options=options, e=whole(5, 64), w=whole(64, 64), **places)
    assert "index 1000000000 is out of range" in message


@pytest.mark.parametrize(("steps", "rows"), [(0, 3), (1, 3), (50, 0), (50, 1), (50, 131)])
def test_open_steps_and_rows(td, steps, rows):
    source = """fn main(x: f32[T, B, 64], w: f32[64, 64]) {
      var (h, all) = (ones([B, 64]), zeros_like(x))
      for t in range(T) {
        h = (x[t] @ w + h @ w.T) % 3
        all[t] = h
      }
      (h, all)
    }"""
    x, w = whole(steps, rows, 64), whole(64, 64)
    states = [np.ones((rows, 64))]
    for step in x:
        states.append((step @ w + states[-1] @ w.T) % 3)
    last, every = td.run(source, options=["--dynamic"], x=x, w=w)
    assert_array_equal(last, states[-1])
    assert_array_equal(every, np.array(states)[1:])


CELL = """fn last(x, w, u) {
  var h = zeros([x.shape[1], u.shape[0]])
  for step in x { h = tanh(step @ w + h @ u) }
  h
}
fn main(x: f32[T, B, I], w: f32[I, H], u: f32[H, H]) { MAIN }"""


@pytest.mark.parametrize(
    "main",
    [
        "last(x, w, u)",
        "grad(|p| sum(last(x, p[0], p[1])))((w, u))",
    ],
)
def test_steps_are_not_launched_one_by_one(td, main):
    arguments = {"x": whole(500, 16, 40), "w": whole(40, 128), "u": whole(128, 128)}
    assert td.bench(CELL.replace("MAIN", main), **arguments)["kernels"] < 50


@MODES
def test_a_long_sequence_holds_few_of_its_steps(td, options):
    arguments = {"x": whole(20000, 4, 16), "w": whole(16, 256), "u": whole(256, 256)}
    source = CELL.replace("MAIN", "last(x, w, u)")
    assert td.bench(source, options=options, **arguments)["peak_bytes"] < 20000 * 4 * 256 * 4 / 10


@pytest.mark.parametrize("matrix", ["w[l]", "w[l].T", "w[39 - l]", "flat[160 * l:160 * l + 160]"])
def test_all_rows_meet_each_layer_of_a_stack_together(td, matrix):
    """One layer fits any processor's second cache, and all of them fit none."""
    source = f"""fn main(x: f32[M, 160], w: f32[41, 160, 160]) {{
      let flat = reshape(w, [-1, 160])
      var y = x
      for l in range(40) {{ y = tanh(y @ {matrix}) }}
      y
    }}"""
    rng = np.random.default_rng(0)
    x, w = np.float32(rng.normal(size=(64, 160))), np.float32(rng.normal(0, 0.08, (41, 160, 160)))
    y = np.float64(x)
    for layer in range(40):
        y = np.tanh(y @ eval(matrix, {"w": w, "flat": w.reshape(-1, 160), "l": layer}))
    np.testing.assert_allclose(td.run(source, x=x, w=w), y, atol=1e-5)
    assert td.bench(source, x=x, w=w)["kernels"] >= 40

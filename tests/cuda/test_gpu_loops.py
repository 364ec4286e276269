"""Loops on a GPU give the CPU's results, and do not launch a kernel for each step."""

import numpy as np
import pytest
from arrays import launches, normal, whole

from support import MODES

LSTM = """fn lstm(x: f32[T, B, I], u: f32[4 * H, H], w: f32[4 * H, I]) -> f32[T, B, H] {
  var (h, c, all) = (zeros([B, H]), zeros([B, H]), zeros([T, B, H]))
  for t in range(T) {
    let gates = split(x[t] @ w.T + h @ u.T, 4, axis=1)
    c = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2])
    h = sigmoid(gates[3]) * tanh(c)
    all[t] = h
  }
  all
}
"""
WEIGHTS = {"u": normal(128, 32) / 8, "w": normal(128, 20) / 8}
GRID = {"x": normal(70, 90)}

# Each has its arguments, and the most launches that it may take.
PROGRAMS = {
    "elements": (
        """fn main(x: f32[M, N]) {
          var y = zeros([M, N])
          for i in range(M) { for j in range(N) { y[i, j] = x[i, j] * i + j } }
          y
        }""",
        GRID,
        2,
    ),
    "a filter along each row": (
        """fn main(x: f32[M, N]) {
          var y = zeros([M, N])
          for i in range(M) {
            var state = 0.0
            for t in range(N) { y[i, t] = x[i, t] + state; state = 0.5 * y[i, t] }
          }
          y
        }""",
        GRID,
        3,
    ),
    "a filter down the columns": (
        """fn main(x: f32[T, C]) {
          var y = x
          for t in range(1, T) { y[t] = 0.9 * y[t - 1] + 0.1 * x[t] }
          y
        }""",
        GRID,
        2,
    ),
    "columns": (
        """fn main(x: f32[M, N]) {
          var y = x
          for j in range(N) { y[:, j] = (x[:, j] - mean(x[:, j])) / std(x[:, j]) }
          y
        }""",
        GRID,
        6,
    ),
    "a histogram": (
        """fn main(ids: i64[N], x: f32[N]) {
          var y = zeros([5])
          for i in range(N) { y[ids[i]] += x[i] }
          y
        }""",
        {"ids": np.abs(whole(900, dtype="i8")), "x": whole(900)},
        6,
    ),
    "whole tensors": (
        """fn main(x: f32[M, N]) {
          var y = x
          for t in range(M) { y = 0.5 * y + sin(x[t]) }
          y
        }""",
        GRID,
        1,
    ),
    "a table": (
        """fn main(x: f32[M, N]) {
          var d = x
          for i in range(1, M) {
            for j in range(1, N) { d[i, j] += minimum(d[i - 1, j], d[i, j - 1]) }
          }
          d
        }""",
        GRID,
        1,
    ),
    "one sequence": (
        """fn main(x: f32[T, S], moves: f32[S, S]) {
          var best = x[0]
          for t in range(1, T) { best = max(best[:, none] + moves, axis=0) + x[t] }
          best
        }""",
        {"x": normal(70, 48), "moves": normal(48, 48)},
        3,
    ),
    "weights that are read down their columns": (
        """fn main(x: f32[T, B, C], w: f32[C, C]) {
          var h = zeros([B, C])
          for step in x { h = tanh(h @ w + step) }
          h
        }""",
        {"x": normal(40, 5, 48), "w": normal(48, 48) / 8},
        3,
    ),
    "an LSTM": (
        LSTM + "fn main(x, u, w) { lstm(x, u, w) }",
        {"x": normal(60, 3, 20), **WEIGHTS},
        10,
    ),
    "its gradient": (
        LSTM + "fn main(x, u, w) { grad(|u| sum(lstm(x, u, w) ** 2))(u) }",
        {"x": normal(60, 6, 20), **WEIGHTS},
        40,
    ),
}


@MODES
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_loop_takes_few_launches(gpu, name, options):
    source, arguments, most = PROGRAMS[name]
    result = gpu.run(source, options=options, **arguments)
    expected = gpu.run(source, options=["--device", "cpu"], **arguments)
    np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())
    assert len(launches(gpu)) <= most


def test_a_loop_of_small_steps_is_one_kernel(gpu):
    source = (
        "fn main(start: f32[N]) { var x = start; for i in range(1, N) { x[i] += x[i - 1] }; x }"
    )
    x = whole(500)
    np.testing.assert_array_equal(gpu.run(source, start=x), x.cumsum())
    assert len(launches(gpu)) == 1


def test_a_loop_that_uses_two_devices_keeps_each_tensor_on_its_own(gpu):
    source = """fn main(x: f32[N] on cuda, y: f32[N] on cpu) {
      var (a, b) = (x, y)
      for i in range(N) { a[i] = 2 * x[i]; b[i] = 3 * y[i] }
      print(a.device, b.device)
      (a, b)
    }"""
    x = whole(40)
    assert gpu.output(source, x=x, y=x).startswith("cuda:0 cpu")
    np.testing.assert_array_equal(gpu.run(source, x=x, y=x), (2 * x, 3 * x))


@MODES
def test_a_check_in_a_row_of_a_loop_reads_as_on_the_cpu(gpu, options):
    source = """fn main(table: f32[V, C], ids: i64[T, B]) {
      var h = zeros([B, C])
      for t in range(T) { h = h / (1 + sum(h * h, axis=1, keepdims=true)) + table[ids[t]] }
      h
    }"""
    ids = np.zeros((40, 6), "i8")
    ids[30, 4] = 9
    arguments = {"table": normal(9, 20), "ids": ids}
    on_cpu = gpu.error(source, options=[*options, "--device", "cpu"], **arguments)
    assert "index 9 is out of range" in on_cpu
    assert gpu.error(source, options=options, **arguments) == on_cpu


def test_a_loop_takes_subscripts_from_another_gpu(gpu):
    gpu.require_two()
    source = """fn main(ids: i64[N] on cuda:1, x: f32[N] on cuda:0) {
      var y = zeros([5])
      for i in range(N) { y[ids[i]] += x[i] }
      y
    }"""
    ids, x = np.abs(whole(900, dtype="i8")), whole(900)
    np.testing.assert_array_equal(gpu.run(source, ids=ids, x=x), np.bincount(ids, x))
    assert len(launches(gpu)) <= 6


@MODES
def test_a_row_of_a_recurrent_network_has_a_whole_block(gpu, options):
    source, arguments, _ = PROGRAMS["weights that are read down their columns"]
    gpu.run(source, options=options, **arguments)
    longest = max(launches(gpu), key=lambda launch: launch["instructions"])
    assert (longest["blocks"], longest["threads"] >= 256) == (5, True)

"""Inputs that tensor compilers get wrong, on each device, in a vector's body and in its tail.

Offsets beyond 32 bits are in tests/compiler/test_large.py.
"""

import numpy as np
import pytest

nan, inf = np.nan, np.inf
COPIES = 67  # A row is repeated down a tensor, so that it meets every lane, and the tail.


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


ROWS = {
    "maximum": ("maximum(x, x[::-1])", f32([nan, 1]), [nan, nan]),
    "relu": ("nn.relu(x)", f32([nan, -2]), [nan, 0]),
    "max": ("max(x)", f32([1, nan, 3]), nan),
    "argmax": ("argmax(x)", f32([nan, 4.6]), 0),
    "floor division": ("x // -2", i32([1, 3, 4]), [-1, -2, -2]),
    "remainder": ("x % -2", i32([1, 3, 4]), [-1, -1, 0]),
    "smallest over -1": ("stack([x[0] // x[1], x[0] % x[1]])", i32([-(2**31), -1]), [-(2**31), 0]),
    "variance": ("variance(x)", f32([10000, 10001, 10002]), 0.6666667),
    "tanh": ("tanh(x)", f32([50, -50, 100]), [1, -1, 1]),
    "gelu": ('nn.gelu(x, approximate="tanh")', f32([11, 15.5, -13]), [11, 15.5, -0.0]),
    "mask": ("nn.softmax(x)", f32([-inf, 0, 0]), [0, 0.5, 0.5]),
    "whole mask": ("nn.softmax(x)", f32([-inf, -inf]), [nan, nan]),
    "overlap": ("{ var b = x; b[1:] = b[:3]; b }", f32([1, 2, 3, 4]), [1, 1, 2, 3]),
    "scatter": (
        "{ var u = zeros([4]); u[i64(x[4:])] = x[:4]; u }",
        f32([1, 2, 0, 0, 0, 1, 2, 3]),
        [1, 2, 0, 0],
    ),
    "branch gradient": (
        "grad(|x| sum(if x[k] == 0 { 0.0 } else { x[k] * sqrt(x[k]) } for k))(x)",
        f32([0, 4]),
        [0, 3],
    ),
    "norm gradient": ("grad(|x| norm(x) ** 2)(x)", f32([0, 0]), [0, 0]),
    "power gradient": ("grad(|base| base ** x[1])(x[0])", f32([0, 0]), 0),
}


@pytest.mark.parametrize("name", ROWS)
def test_row(device, name):
    expression, row, right = ROWS[name]
    source = f"""import nn
    fn f(x) {{ {expression} }}
    fn main(row, rows, columns) {{ (f(row), (f(rows[i]) for i), (f(columns[:, j]) for j)) }}"""
    rows = np.tile(row, (COPIES, 1))
    for result in device.run(source, row=row, rows=rows, columns=rows.T.copy()):
        np.testing.assert_allclose(result, np.broadcast_to(right, result.shape), rtol=2e-7)
        assert name != "gelu" or np.signbit(result[..., 2]).all()


@pytest.mark.parametrize("at", [0, 37, 200, 202])
def test_one_special_value_in_a_long_vector(device, at):
    source = """import nn
    fn main(x: f32[N], masked: f32[N]) { (max(x), argmax(x), nn.relu(x), nn.softmax(masked)) }"""
    x, masked = np.ones(203, np.float32), np.zeros(203, np.float32)
    x[at], masked[at] = nan, -inf
    largest, position, kept, weights = device.run(source, x=x, masked=masked)
    assert np.isnan(largest)
    assert position == at
    np.testing.assert_array_equal(kept, x)
    np.testing.assert_allclose(weights, (masked == 0) / 202, rtol=1e-6)


def test_nothing(device):
    x = np.zeros((0, 3), np.float32)
    positions, total = device.run("fn main(x: f32[M, N]) { (argmin(x, axis=1), sum(x)) }", x=x)
    assert (positions.shape, total) == ((0,), 0)
    assert "empty" in device.error("fn main(x: f32[M, N]) { max(x) }", x=x)


def test_more_rows_than_a_grid_has(device):
    x = np.arange(65536 * 32, dtype=np.float64).reshape(65536, 2, 16)
    np.testing.assert_array_equal(device.run("fn main(x: f64[A, B, C]) { x.T }", x=x), x.mT)


def test_a_long_sum(device):
    assert device.run("fn main(x: f32[N]) { mean(x) }", x=np.ones(2**25, np.float32)) == 1


@pytest.mark.parametrize("at", [3, 66])
def test_bounds(device, at):
    ids = np.zeros(COPIES, np.int64)
    ids[at] = 13
    message = device.error("fn main(x: f32[N], ids: i64[K]) { x[ids] }", x=f32(range(10)), ids=ids)
    assert "index 13 is out of range for `x`, whose size is 10" in message


@pytest.mark.parametrize(
    ("term", "steps"),
    [
        ("x[k * 2 ** 40]", 2**24 + 1),
        ("if k > 59_999 { x[k * k * k * k] } else { 0 }", 60_010),
        ("if k > 9_000 { x[k * 2 ** 50] } else { 0 }", 9_010),
        ("x[minimum(k * k * k * k, N - 1)]", 60_010),
        ("if k > 9_000 { sum(x[k * 2 ** 50:k * 2 ** 50 + 1]) } else { 0 }", 9_010),
    ],
)
def test_a_subscript_that_overflows_is_out_of_range(device, term, steps):
    source = f"fn main(x: f32[N], n: i64) {{ sum(({term}) for k < n) }}"
    assert "is out of range for `x`" in device.error(source, x=f32([1, 2]), n=steps)


@pytest.mark.parametrize(("factor", "steps"), [("4", 2**14 + 1), ("N", 2**15 + 1)])
def test_a_subscript_whose_offset_overflows_is_far_out_of_range(device, factor, steps):
    term = f"x[maximum(n * 2 ** 47, 0) * {factor} + k % 2]"
    source = f"fn main(x: f32[N], n: i64) {{ sum(({term}) for k < n) }}"
    assert "is far out of range for `x`" in device.error(source, x=f32([1, 2]), n=steps)


@pytest.mark.parametrize("options", [[], ["--dynamic"]])
def test_products_of_indices_wrap(td, options):
    source = """fn main(x: u8[N]) {
      let j = arange(N)
      ((k * k * k * k % 1000 for k < N), (k ** 4 >= 0 for k < N), j * j * j * j // 7)
    }"""
    power = np.arange(100_000) ** 4
    results = td.run(source, options=options, x=np.zeros(100_000, np.uint8))
    for result, expected in zip(results, [power % 1000, power >= 0, power // 7], strict=True):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("options", [[], ["--dynamic"]])
@pytest.mark.parametrize(
    ("body", "size", "words"),
    [
        ("x[minimum(M * M * M * M, 1)]", 60_000, "product of sizes overflows 64 bits"),
        ("sum(x[minimum(k * M * M, 1)] for k < N)", 2**31 + 2**30, "sizes overflows 64 bits"),
        ("sum(x[k + 5 * M] for k < N)", 2**61 - 1, "too large to compute with"),
    ],
)
def test_sizes_that_overflow_are_an_error(td, options, body, size, words):
    source = f"fn main(x: f32[N], empty: i8[0, M]) {{ {body} }}"
    arguments = {"x": f32([1, 2]), "empty": np.zeros((0, size), np.int8)}
    assert words in td.error(source, options=options, **arguments)


def test_large_numbers_that_do_not_overflow_are_no_error(td):
    source = """fn main(empty: i8[0, M], limit: i64) {
      var root = 0
      for k in range(limit) {
        if k * k + k * M > 1000 * M { break }
        root = k
      }
      (root, M * (M - 1) * (2 * M - 1) // 6, if M < 1000 { M ** 5 } else { 0 })
    }"""
    size = 1_500_000
    results = td.run(source, empty=np.zeros((0, size), np.int8), limit=2**63 - 1)
    assert [int(r) for r in results] == [999, size * (size - 1) * (2 * size - 1) // 6, 0]


@pytest.mark.parametrize("algorithm", ["torch", "philox"])
def test_draws_keep_their_order(device, algorithm):
    source = f"""fn main(x: f32[4]) {{
      let g = Generator(1, device=x.device, algorithm="{algorithm}")
      let first = rand([4], generator=g)
      let second = rand([4], generator=g)
      manual_seed(1, generator=g)
      (second + x, first + x, rand([4], generator=g) + x)
    }}"""
    second, first, fresh = device.run(source, x=f32([0] * 4))
    assert first.tolist() == fresh.tolist() != second.tolist()

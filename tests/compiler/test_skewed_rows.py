"""Loops over tables whose steps wait for one another, and whose rows run side by side."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

# Whole bands, rows left over, and rows too short to skew.
SHAPES = pytest.mark.parametrize("shape", [(128, 140), (203, 97), (3, 200), (300, 9)])

COST = "i32(a[i] != b[j])"
STEP = f"cur[j + 1] = minimum(prev[j] + {COST}, minimum(prev[j + 1], cur[j]) + 1)"
EDIT_DISTANCES = {
    "one row": f"""for i in range(M) {{
        var corner = prev[0]
        prev[0] = i32(i + 1)
        for j in range(N) {{
          let above = prev[j + 1]
          prev[j + 1] = minimum(corner + {COST}, minimum(above, prev[j]) + 1)
          corner = above
        }}
        ends[i] = prev[N]
      }}""",
    "a new row": f"""for i in range(M) {{
        var cur = zeros_like(prev)
        cur[0] = i32(i + 1)
        for j in range(N) {{ {STEP} }}
        ends[i] = cur[N]
        prev = cur
      }}""",
    "swapped rows": f"""var cur = zeros_like(prev)
      for i in range(M) {{
        cur[0] = i32(i + 1)
        for j in range(N) {{ {STEP} }}
        ends[i] = cur[N]
        (prev, cur) = (cur, prev)
      }}""",
    "a copied row": f"""for i in range(M) {{
        var cur = prev
        cur[0] = i32(i + 1)
        for j in range(N) {{ {STEP} }}
        ends[i] = cur[N]
        prev = cur
      }}""",
}


@MODES
@SHAPES
@pytest.mark.parametrize("spelling", EDIT_DISTANCES)
def test_edit_distance(td, options, shape, spelling):
    source = f"""fn main(a: u8[M], b: u8[N]) {{
      var (prev, ends) = (i32(arange(N + 1)), zeros([M], dtype=i32))
      {EDIT_DISTANCES[spelling]}
      (prev, ends)
    }}"""
    a, b = (RNG.integers(0, 4, length, np.uint8) for length in shape)
    table = np.add.outer(np.arange(len(a) + 1), np.arange(len(b) + 1))
    for i, j in np.ndindex(shape):
        nearer = min(table[i, j + 1], table[i + 1, j])
        table[i + 1, j + 1] = min(table[i, j] + (a[i] != b[j]), nearer + 1)
    last_row, ends = td.run(source, options=options, a=a, b=b)
    assert_array_equal(last_row, table[-1])
    assert_array_equal(ends, table[1:, -1])


# The statements before a row's loop, in it, and after it. All are Python too. The later ones reach
# too far, or tie a row's start to the end of the last.
SWEEPS = [
    ("", "u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) % 101", ""),
    ("", "u[i, j] = (u[i - 2, j + 3] + 2 * u[i + 2, j - 3] + u[i, j - 2]) % 101", ""),
    ("", "u[i, j + 1] += u[i, j] % 7; u[i + 1, j - 1] += u[i, j] % 5; u[i, j] = u[i, j] % 9", ""),
    ("", "u[0, j] = (u[0, j - 1] + u[0, j + 2] + u[i, j]) % 101", ""),
    ("u[i, 2] = u[i - 1, 5]", "u[i, j] += u[i, j - 1] % 11", "u[i + 1, N - 5] += u[i, N - 4]"),
    ("", "u[i, j] = (u[i, j - 1] + u[i - 1, j]) % 101; t += u[i, j]", ""),
    ("", "u[i, j] = (u[i, j - 1] + u[u[i, j] % M, j + 1]) % 101", ""),
    ("", "t = (3 * t + u[i - 1, j]) % 101; u[i, j] = t", ""),
    ("u[i, 2] = u[i - 1, N - 4]", "u[i, j] = (u[i, j - 1] + u[i - 1, j]) % 101", ""),
    ("", "u[i, j] = (u[i, j - 1] + u[i - 1, j]) % 101", "u[i + 1, 3] = u[i, N - 4]"),
    ("", "u[i, j] = (u[i, j - 1] + u[i - 1, N - 1 - j]) % 101", ""),
    ("", "u[i, j] = (u[i, j - 1] + u[i - 1, (j + 40) % N]) % 101", ""),
]


@MODES
@pytest.mark.parametrize("columns", ["range(3, N - 3)", "range(N - 4, 2, -1)"])
@pytest.mark.parametrize(("before", "step", "after"), SWEEPS)
def test_sweeps_in_place(td, options, columns, before, step, after):
    source = f"""fn main(x: i64[M, N]) {{
      var (u, t) = (x, 1)
      for i in range(2, M - 2) {{
        {before}
        for j in {columns} {{ {step} }}
        {after}
      }}
      (u, t)
    }}"""
    x = RNG.integers(0, 101, (139, 151))
    state = {"u": x.copy(), "t": 1, "M": 139, "N": 151}
    exec(f"for i in range(2, M - 2):\n {before}\n for j in {columns}: {step}\n {after}", state)
    u, t = td.run(source, options=options, x=x)
    assert_array_equal(u, state["u"])
    assert t == state["t"]


def test_a_batch_of_warps_with_their_largest_costs(td):
    source = """fn warp(a, b) {
      var (c, most) = (full([len(a) + 1, len(b) + 1], inf), 0.0)
      c[0, 0] = 0
      for i in range(len(a)) {
        for j in range(len(b)) {
          let cost = sum(abs(a[i] - b[j])) + min([c[i, j], c[i, j + 1], c[i + 1, j]])
          c[i + 1, j + 1] = cost
          most = maximum(most, cost)
        }
      }
      tensor([c[len(a), len(b)], most])
    }
    fn main(a: f32[B, M, K], b: f32[N, K]) { (warp(a[0], b), (warp(a[k], b) for k)) }"""
    a, b = np.float32(RNG.integers(0, 9, (19, 131, 5))), np.float32(RNG.integers(0, 9, (130, 5)))
    c = np.full((132, 131, 19), np.inf)
    c[0, 0] = 0
    for i, j in np.ndindex(131, 130):
        least = np.min([c[i, j], c[i, j + 1], c[i + 1, j]], axis=0)
        c[i + 1, j + 1] = np.abs(a[:, i] - b[j]).sum(1) + least
    expected = np.stack([c[-1, -1], c[1:, 1:].max((0, 1))], axis=1)
    alone, batch = td.run(source, a=a, b=b)
    assert_array_equal(alone, expected[0])
    assert_array_equal(batch, expected)

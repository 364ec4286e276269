"""Small tables, which are read from registers, and subscripts whose ranges need no check."""

import numpy as np
import pytest

from support import DTYPES

GUARDED = {"TD_GUARD_PAGES": "1"}


@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        (2, "i32"),
        (7, "f32"),
        (8, "u32"),
        (13, "f32"),
        (32, "i32"),
        (17, "f32"),
        (49, "u32"),
        (200, "f32"),
        (256, "i32"),
    ],
)
@pytest.mark.parametrize("positions", ["u8", "i64"])
def test_small_tables(td, size, dtype, positions):
    td.env = GUARDED
    rng = np.random.default_rng(size)
    table = rng.integers(0, 2**30, (3, size)).astype(DTYPES[dtype])
    at = rng.integers(0, size, (3, 203)).astype(DTYPES[positions])
    source = """fn main(t: T[R, K], at: I[R, N]) {
      (take_along_axis(t, at), t[2][at], t[at % 3, at], t[2][K - 1 - i64(at)])
    }"""
    expected = np.take_along_axis(table, at, 1), table[2][at], table[at % 3, at], table[2][::-1][at]
    for result, wanted in zip(td.run(source, t=table, at=at), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_each_step_has_its_own_small_table(td):
    t, at = np.arange(450, dtype=np.float32).reshape(50, 3, 3), np.arange(150).reshape(50, 3) % 2
    result = td.run(
        "fn main(t: f32[M, 3, 3], at: i64[M, 3]) { (t[i, j, at[i, j]] for i, j) }", t=t, at=at
    )
    np.testing.assert_array_equal(result, np.take_along_axis(t, at[..., None], 2)[..., 0])


BOUNDED = [
    ("x & 15", lambda x: x & 15),
    ("u8(x) >> 4", lambda x: x.astype(np.uint8) >> 4),
    ("clip(x, 0, 15)", lambda x: np.clip(x, 0, 15)),
    ("x % 16", lambda x: x % 16),
    ("i16(where(x > 3, x & 7, 15))", lambda x: np.where(x > 3, x & 7, 15)),
]


@pytest.mark.parametrize("dtype", ["i8", "i32", "i64"])
@pytest.mark.parametrize(("text", "compute"), BOUNDED)
def test_bounded_subscripts_have_no_check(td, dtype, text, compute):
    source = f"fn main(t: f32[16], x: {dtype}[N]) {{ t[{text}] }}"
    x, t = np.arange(-128, 128).astype(DTYPES[dtype]), np.arange(16, dtype=np.float32) * 3
    np.testing.assert_array_equal(td.run(source, t=t, x=x), t[compute(x)])
    assert "out of range" not in td.command("compile", source, options=["--emit", "ir"]).stdout


@pytest.mark.parametrize(
    "text",
    ["x & 16", "x & -16", "x >> 28", "u8(x) >> 3", "minimum(x, 15)", "x % -16", "i8(x & 255) >> 4"],
)
def test_other_subscripts_keep_theirs(td, text):
    source = f"fn main(t: f32[16], x: i32[N]) {{ t[{text}] }}"
    x = np.arange(-128, 128, dtype=np.int32)
    assert "out of range" in td.error(source, t=np.zeros(16, np.float32), x=x)


@pytest.mark.parametrize("dtype", ["u8", "i16"])
@pytest.mark.parametrize("options", [[], ["--dynamic"]])
def test_idle_lanes_gather_no_narrow_elements(td, dtype, options):
    td.env = GUARDED
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, (9, 50)).astype(DTYPES[dtype])
    at = np.concatenate([rng.integers(0, 50, 30), np.full(70, 2**40), rng.integers(-50, 99, 50)])
    source = """fn main(x: T[M, N], at: i64[K], columns: i64[C]) {
      let some = (if at[k] >= 0 and at[k] < N { x[i, at[k]] * 2 + 1 } else { T(7) } for i, k)
      (some, x[:, columns])
    }"""
    some, picked = td.run(source, options=options, x=x, at=at, columns=at[:27])
    np.testing.assert_array_equal(some, np.where((at >= 0) & (at < 50), x[:, at % 50] * 2 + 1, 7))
    np.testing.assert_array_equal(picked, x[:, at[:27]])

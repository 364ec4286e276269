"""Wide arithmetic on small integers, which runs in fewer bits where that changes nothing."""

import os
import platform
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import DTYPES, MODES

RNG = np.random.default_rng(0)
PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 24
WITHOUT_MASKS = ["--cpu", "x86-64-v2"] if platform.machine() == "x86_64" else []
INPUTS = {"a": "u8", "b": "u8", "s": "i8", "h": "i16", "m": "bool", "w": "i32"}
NUMBERS = [1, 2, 3, 7, 9, 15, 77, 127, 128, 129, 254, 255, 256, 257, 32767, 32768, 65535, 65536]
NAMES = DTYPES | {
    "minimum": np.minimum,
    "maximum": np.maximum,
    "where": np.where,
    "pad": np.pad,
    "sum": np.sum,
}


def extremes(dtype, shape):
    """Mostly numbers at the ends of the type's range, and about zero."""
    if dtype == "bool":
        return RNG.random(shape) < 0.8
    info = np.iinfo(DTYPES[dtype])
    ends = np.array([info.min, info.min + 1, info.max, info.max, info.max - 1, 0, 1])
    anywhere = RNG.integers(info.min, info.max, shape)
    return np.where(RNG.random(shape) < 0.6, RNG.choice(ends, shape), anywhere).astype(info.dtype)


class Writer:
    """Writes random expressions that td and NumPy read alike."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.wide = self.random.choice(["i32", "i32", "i64", "i64", "u32", "u64"])

    def value(self, depth):
        pick = self.random.choice
        if not depth or self.random.random() < 0.15:
            return f"{self.wide}({pick('aaabbbsmmhw')})"
        x, y, z = (self.value(depth - 1) for _ in range(3))
        n, bits = pick(NUMBERS), pick([0, 1, 4, 7, 8, 9, 15, 16, 17])
        return "({})".format(
            pick(
                [
                    f"{x} {pick('+-*&|^')} {y}",
                    f"{x} {pick('+-')} {y}",
                    f"{x} {pick([*'+-*&|^%', '//'])} {n}",
                    f"{n} - {x}",
                    f"{x} {pick(['<<', '>>', '>>'])} {bits}",
                    f"{x} {pick(['//', '%'])} (({y} & 255) + 1)",
                    f"{pick(['-', '~', 'abs'])}({x})",
                    f"{pick(['minimum', 'maximum'])}({x}, {pick([y, n])})",
                    f"where({x} {pick(['<', '<=', '==', '!='])} {pick([y, n])}, {y}, {z})",
                    f"{x} * {z} + ({pick([1, 254, 255, 256, 257, 258])} - {z}) * {y}",
                    f"{self.wide}({pick(['u8', 'i8', 'i16', 'i32', 'u32', 'bool'])}({x}))",
                    f"pad({x}, [(0, 0), (1, 0)])[:, :-1]",
                ]
            )
        )

    def result(self):
        x = self.value(self.random.randint(1, 3))
        narrowed = [f"{dtype}({x})" for dtype in ["u8", "u8", "i8", "i16", "i32", "bool", "f32"]]
        totals = [f"sum({x}, axis={axis})" for axis in (0, 1)]
        return self.random.choice(
            [x, x, f"{x} < {self.random.choice(NUMBERS)}", *narrowed, *totals]
        )


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_expressions_give_what_numpy_does(td, seed):
    writer = Writer(seed)
    results = [writer.result() for _ in range(8)]
    parameters = ", ".join(f"{name}: {dtype}[M, N]" for name, dtype in INPUTS.items())
    source = f"fn main({parameters}) {{ ({', '.join(results)}) }}"
    shape = writer.random.choice([3, 128, 129, 258]), writer.random.choice([2, 11, 37, 127, 257])
    inputs = {name: extremes(dtype, shape) for name, dtype in INPUTS.items()}
    options = ["--dynamic"] * (seed % 4 == 0)
    for text, result in zip(results, td.run(source, options=options, **inputs), strict=True):
        assert_array_equal(result, eval(text, NAMES | inputs), text)


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("u8((i32(a) * 77 + i32(b) * 179) >> 8)", "u16 = shr"),
        ("u8((i32(a) * 77 + i32(b) * 181) >> 8)", "i32 = shr"),
        ("u8((i32(a) * i32(b) + (255 - i32(b)) * 200 * i32(a > 9)) // 255)", "i32 = floordiv"),
        ("u8((i32(a) * i32(b) + (255 - i32(b)) * (i32(a) ^ 9)) // 255)", "u16 = floordiv"),
        ("i64(a > 5) + i64(b > 5) == 2", "i8 = add"),
        ("u8(where(a > 200, 2, 1))", "u8 = select"),
        ("f32(i64(a) * i64(b) * 3)", "i32 = mul"),
    ],
)
def test_the_fewest_bits_are_used(td, text, step):
    source = f"fn main(a: u8[N], b: u8[N]) {{ {text} }}"
    a, b = np.uint8(np.divmod(np.arange(1 << 16), 256))
    assert_array_equal(td.run(source, a=a, b=b), eval(text, NAMES | {"a": a, "b": b}))
    assert step in td.command("compile", source, a=a, b=b, options=["--emit", "ir"]).stdout


@pytest.mark.parametrize("n", [127, 128, 129, 255, 256, 257, 258, 32767, 32768, 65535, 65536])
def test_a_sum_at_the_limit_of_a_narrow_type(td, n):
    source = (
        "fn main(a: u8[M, N], s: i8[M, N]) { (sum(a, axis=1), sum(a > 0, axis=1), sum(s, axis=1)) }"
    )
    results = td.run(source, a=np.full((3, n), 255, np.uint8), s=np.full((3, n), -128, np.int8))
    assert_array_equal(results, np.outer([255 * n, n, -128 * n], [1, 1, 1]))


def test_a_kernel_takes_a_narrow_scalar_from_its_host(td):
    source = "fn main(a: u8[N], k: u8) { u8((i32(a) * 3 + (i32(k) * 251 >> 1)) // 3) }"
    a = extremes("u8", 1000)
    assert_array_equal(td.run(source, a=a, k=255), np.uint8((np.int32(a) * 3 + 32002) // 3))


@MODES
@pytest.mark.parametrize("n", [3, 7, 17, 31, 70, 141])
@pytest.mark.parametrize("dtype", ["u8", "i32"])
def test_a_rows_last_vector_repeats_nothing_that_counts(td, dtype, n, options):
    source = """
        fn main(a: T[M, N]) {
          var x = a
          for i in range(3) { x = x * 3 + a[i] }
          var y = a
          y[:, 1:] += a[:, :-1]
          (x, y, a[:, 1:] - a[:, :-1], sum(a, axis=1), argmax(a, axis=1), cumsum(a, axis=1))
        }"""
    a = RNG.integers(0, 256, (5, n)).astype(DTYPES[dtype])
    x, y = ((a * 3 + a[0]) * 3 + a[1]) * 3 + a[2], a.copy()
    y[:, 1:] += a[:, :-1]
    expected = x, y, np.diff(a), a.sum(1), a.argmax(1), a.cumsum(1)
    results = td.run(source, a=a, options=[*options, *WITHOUT_MASKS])
    for result, right in zip(results, expected, strict=True):
        assert_array_equal(result, right)


@MODES
@pytest.mark.parametrize("n", [5, 16, 1000])
@pytest.mark.parametrize("dtype", ["u8", "i8"])
def test_a_table_of_bytes(td, dtype, n, options):
    source = """
        fn main(tables: T[3, 256], a: u8[3, N]) {
          let first = tables[0]
          let some[c, i] = if a[c, i] > 9 { tables[c, a[c, i]] } else { T(1) }
          (first[a], (tables[c, a[c, i]] for c, i), some, tables.T[a[0]], first[a // 2 + 7])
        }"""
    tables = RNG.integers(0, 256, (3, 256)).astype(DTYPES[dtype])
    a = np.resize(RNG.permutation(256), (3, n)).astype(np.uint8)
    own = np.take_along_axis(tables, a, 1)
    expected = tables[0][a], own, np.where(a > 9, own, 1), tables.T[a[0]], tables[0][a // 2 + 7]
    results = td.run(source, tables=tables, a=a, options=options)
    for result, right in zip(results, expected, strict=True):
        assert_array_equal(result, right)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_a_byte_over_a_constant_is_correctly_rounded(td, dtype):
    divisors = [255, 127.5, 3, 256, 0.1, -255, 1e38, *RNG.uniform(1, 1000, 30).tolist()]
    source = f"fn main(a: u8[N]) {{ ({', '.join(f'{dtype}(a) / {d}' for d in divisors)}) }}"
    a, real = np.arange(256, dtype=np.uint8), DTYPES[dtype]
    for divisor, result in zip(divisors, td.run(source, a=a), strict=True):
        assert result.tobytes() == (real(a) / real(divisor)).tobytes(), divisor


@pytest.mark.parametrize("n", [9, 16, 203])
@pytest.mark.parametrize("dtype", ["u8", "i16", "f32", "f64"])
def test_channels_are_dropped(td, dtype, n):
    slices = ["[:, :3]", "[:, 1:]", "[:, 2::-1]", "[::-1, :3]", "[::-1, -1:0:-1]", "[:, 1:3]"]
    cuts = [name + cut for name in "ab" for cut in slices]
    source = f"fn main(a: T[N, 4], b: T[N, 3]) {{ ({', '.join(cuts)}) }}"
    a, b = (RNG.integers(0, 256, (n, channels)).astype(DTYPES[dtype]) for channels in (4, 3))
    for cut, result in zip(cuts, td.run(source, a=a, b=b), strict=True):
        assert_array_equal(result, eval(cut, {"a": a, "b": b}), cut)


def test_the_strips_of_a_column_sum_are_narrow(td):
    source, a = "fn main(a: u8[M, N]) { sum(a, axis=0) }", np.full((1000, 600), 255, np.uint8)
    assert_array_equal(td.run(source, a=a), a.sum(0))
    assert "i16 = nest" in td.command("compile", source, a=a, options=["--emit", "ir"]).stdout


@pytest.mark.parametrize("length", [0, 77, 2**23 + 2**22 + 5])
def test_a_sum_of_bytes_of_open_length_adds_in_32_bits_without_overflow(td, length):
    source = "fn main(x: u8[M, N]) { sum(x, axis=1) }"
    x = np.full((2, length), 255, np.uint8)
    assert td.run(source, x=x, options=["--dynamic"]).tolist() == [255 * length] * 2
    assert "i32 = nest" in td.command("compile", source, options=["--emit", "ir"]).stdout

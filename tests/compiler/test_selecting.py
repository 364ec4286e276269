"""Masks, sorts and bytes, each of which has a quick way of its own, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import DTYPES, MODES, assert_all_equal

RNG = np.random.default_rng(0)


@MODES
@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (1, 7), (3, 683), (64, 64), (301, 233)])
@pytest.mark.parametrize("share", [0.02, 0.6, 1])
def test_masks(td, shape, share, options):
    source = """
        fn main(x: f32[M, N], keep: bool[M, N]) {
          var y = x
          y[~keep] = -y[~keep]
          (x[keep], x[any(keep, axis=1)], stack(nonzero(keep)), y, (len(x[i][keep[i]]) for i),
           (max(concat([x[i][keep[i]], [-99.0]])) for i))
        }"""
    x, keep = RNG.standard_normal(shape, np.float32), RNG.random(shape) < share
    wanted = [x[keep], x[keep.any(1)], np.nonzero(keep), np.where(keep, x, -x), keep.sum(1)]
    wanted.append(x.max(1, initial=-99, where=keep))
    for result, right in zip(td.run(source, x=x, keep=keep, options=options), wanted, strict=True):
        assert_array_equal(result, right)


def test_a_mask_stores_no_positions(td):
    x = RNG.standard_normal(400_000, np.float32)
    if td.placing:
        pytest.skip("a GPU scans and scatters")
    assert td.bench("fn main(x: f32[N]) { x[x > 0] }", x=x)["peak_bytes"] < 0.6 * x.nbytes


@MODES
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.bool_])
@pytest.mark.parametrize("length", [1, 9, 16, 17])
def test_short_sorts_are_stable(td, dtype, length, options):
    source = "fn main(x: T[M, N]) { (argsort(x), argsort(x, descending=true)) }"
    values = (
        [0, -0.0, 1, 2, -np.inf, np.inf, np.nan] if np.dtype(dtype).kind == "f" else [0, 1, 200]
    )
    x = RNG.choice(values, (101, length)).astype(dtype)
    keys = np.nan_to_num(np.float64(x), nan=2e9, posinf=1e9, neginf=-1e9)
    for result, sign in zip(td.run(source, x=x, options=options), [1, -1], strict=True):
        assert_array_equal(result, np.argsort(sign * keys, kind="stable"))


@MODES
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint32, np.int16])
@pytest.mark.parametrize(("length", "k"), [(40, 0), (40, 40), (3001, 20), (3001, 700)])
def test_sorts_that_are_read_in_part(td, dtype, length, k, options):
    source = """
        fn main(x: T[5, M, N], k: i64) {
          (sort(x[0]), sort(x[1])[:, N // 2], sort(x[2], descending=true)[:, N - k:],
           argsort(x[3])[:, :k], topk(x[4], k)[0], topk(x[4], k)[1])
        }"""
    x = RNG.integers(0, 300, (5, 3, length)).astype(dtype)
    if x.dtype.kind == "f":
        x[:, 1] = RNG.choice([0, -0.0, np.nan, -np.nan, 1, -np.inf], (5, length))
    keys = np.nan_to_num(np.float64(x), nan=1e9)
    rising, falling = (np.argsort(sign * keys, kind="stable") for sign in (1, -1))
    up, down = (np.take_along_axis(x, order, -1) for order in (rising, falling))
    wanted = [up[0], up[1, :, length // 2], down[2, :, length - k :], rising[3, :, :k]]
    wanted += [down[4, :, :k], falling[4, :, :k]]
    for result, right in zip(td.run(source, x=x, k=k, options=options), wanted, strict=True):
        assert (result.shape, result.tobytes()) == (right.shape, right.tobytes())


@pytest.mark.parametrize(("wanted", "copies"), [("sort(x)", 3.1), ("topk(x, 50)", 1.1)])
def test_a_sort_stores_only_the_positions_that_are_read(td, wanted, copies):
    x = RNG.standard_normal(100_000, np.float32)
    if td.placing:
        pytest.skip("a GPU sorts every position")
    assert td.bench(f"fn main(x: f32[N]) {{ {wanted} }}", x=x)["peak_bytes"] < copies * x.nbytes


@MODES
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_interleaved_bytes(td, channels, options):
    source = f"""
        fn main(x: u8[N, {channels}], table: f32[K]) {{
          (i32(x[:, 0]) * 300 - i32(x[:, -1]), f32(x[:, 1]), table[x[:, 1]], sum(x, axis=1) // 3)
        }}"""
    x, table = RNG.integers(0, 256, (1003, channels), np.uint8), RNG.random(256, np.float32)
    wanted = np.int32(x[:, 0]) * 300 - x[:, -1], x[:, 1], table[x[:, 1]], x.sum(1) // 3
    for result, right in zip(
        td.run(source, x=x, table=table, options=options), wanted, strict=True
    ):
        assert_array_equal(result, right)
    x[500, 1] = 255
    assert "255 is out of range" in td.error(source, x=x, table=table[:255], options=options)


@pytest.mark.parametrize("values", [[], [0], [3, 200, 3]])
@pytest.mark.parametrize("least", [0, 100, 300])
def test_counts_of_bytes(td, values, least):
    source = "fn main(x: u8[N], least: i64) { bincount(x, minlength=least) }"
    x = np.uint8(values)
    assert_array_equal(td.run(source, x=x, least=least), np.bincount(x, minlength=least))


def test_large_numbers_among_small_ones(td):
    source = "fn main(n: i64[N], x: f64[N]) { (n // 7, n % 1000, f32(n), f64(n), i64(x)) }"
    n = RNG.integers(0, 1000, 999)
    n[::111] = [2**31 - 1, 2**31, 2**32 - 1, 2**32, -1, -(2**31), -(2**31) - 1, 2**53 + 1, -(2**62)]
    x = n + 0.5
    wanted = n // 7, n % 1000, np.float32(n), np.float64(n), np.int64(x)
    for result, right in zip(td.run(source, n=n, x=x), wanted, strict=True):
        assert_array_equal(result, right)


@MODES
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("times", [2, 3, 4, 16])
def test_repeated_elements(td, times, dtype, options):
    source = f"""
        fn main(x: T[M, N]) {{
          ((x[i, j // {times}] for i, j < {times} * N),
           (x[i, (j + i) // {times}] for i, j < {times} * N - M))
        }}"""
    x = RNG.integers(0, 256, (5, 203)).astype(dtype)
    plain, shifted = td.run(source, x=x, options=options)
    wanted = x.repeat(times, 1)
    np.testing.assert_array_equal(plain, wanted)
    np.testing.assert_array_equal(shifted, [row[i : i - 5] for i, row in enumerate(wanted)])


@MODES
@pytest.mark.parametrize("weight", [3, 126, 127, 300])
def test_sums_of_bytes_around_the_range_of_i16(td, weight, options):
    source = f"""
        fn main(a: u8[N], b: u8[N]) {{
          let x = i64(a) * {weight} - 2 * i64(b)
          (u8(x // 9), i16(x % 7), i16(maximum(-x, -500)), f16(x))
        }}"""
    a, b = RNG.choice(np.uint8([0, 1, 2, 77, 254, 255]), (2, 1003))
    x = np.int64(a) * weight - 2 * np.int64(b)
    with np.errstate(over="ignore"):
        wanted = ((x // 9).astype(np.uint8), x % 7, np.maximum(-x, -500), np.float16(x))
    for result, expected in zip(td.run(source, a=a, b=b, options=options), wanted, strict=True):
        np.testing.assert_array_equal(result, expected)


@MODES
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_channels_are_interleaved(td, channels, dtype, options):
    source = f"""
        fn main(x: T[{channels}, N]) {{
          ((x[c, i] for i, c), stack([x[0], ones([N], T), x[1]], axis=1))
        }}"""
    x = RNG.integers(0, 256, (channels, 203)).astype(dtype)
    turned, stacked = td.run(source, x=x, options=options)
    np.testing.assert_array_equal(turned, x.T)
    np.testing.assert_array_equal(stacked, np.stack([x[0], np.ones_like(x[0]), x[1]], 1))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize("bits", [31, 32, 63, 64])
def test_wide_division_by_constants(td, dtype, bits):
    divisors = [3, 7, 10, 14, 1000, 65537, 2**31 - 1, 2**31 + 1, 2**32 - 1, 2**32 + 1, 2**62 + 5]
    source = f"fn main(x: T[N]) {{ ({', '.join(f'x // {d}, x % {d}' for d in divisors)}) }}"
    # A reciprocal errs first just below the largest multiple.
    edges = [(2**bits - 1) // d * d - less for d in divisors for less in (0, 1) if d < 2**bits]
    x = np.append(np.uint64(edges), RNG.integers(0, 2**bits, 999, np.uint64)).astype(dtype)
    wanted = [part for d in divisors for part in divmod(x, dtype(d))]
    assert_array_equal(td.run(source, x=x), wanted)


@MODES
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float64])
@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("axis", [1, 2, (1, 2)])
def test_pixels_and_channels_are_mirrored(td, axis, channels, dtype, options):
    source = f"fn main(x: T[H, W, {channels}]) {{ flip(x, axis={axis}) }}"
    x = RNG.integers(0, 256, (3, 517, channels)).astype(dtype)
    assert_array_equal(td.run(source, x=x, options=options), np.flip(x, axis))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.bool_])
@pytest.mark.parametrize("length", [7, 17, 100, 4097])
def test_the_best_few_among_ties_and_extremes(td, dtype, length):
    source = "fn main(x: T[M, N]) { (topk(x, 5)[1], topk(x, 5, largest=false)[1]) }"
    x = RNG.integers(-128, 128, (40, length)).astype(dtype)
    odd = [np.nan, np.inf, -np.inf, 0, -0.0] if x.dtype.kind == "f" else [-128, 127, 0]
    for row, share in zip(x, np.linspace(0, 1, len(x)), strict=True):
        kinds = RNG.choice(odd, 2)
        spoilt = RNG.random(length) < share
        row[spoilt] = RNG.choice(kinds, spoilt.sum()).astype(dtype)
    keys = np.nan_to_num(np.float64(x), nan=1e9, posinf=1e8, neginf=-1e8)
    for result, sign in zip(td.run(source, x=x), (-1, 1), strict=True):
        assert_array_equal(result, np.argsort(sign * keys, kind="stable")[:, :5])


UNDER_MASKS = {
    "a[m] = 2 * a[m] + y[m]": True,
    "a[m] += (y * y)[m]": True,
    "a[y > 3] = x[y > 3] // y[y > 3]": True,
    "a += sum(y[m]) + max(x[m] * y[m])": True,
    "a[m] = y[m] - sum(y[m])": True,
    "a[m] = cumsum(y[m])": False,
    "a[m] = a[m][::-1]": False,
    "a[m] = arange(sum(m))": False,
    "a[m] = y[::-1][m[::-1]]": False,
}


@MODES
@pytest.mark.parametrize("shape", [(5000,), (37, 101)])
@pytest.mark.parametrize(("statement", "needs_no_list"), UNDER_MASKS.items())
def test_work_under_a_mask(td, statement, needs_no_list, shape, options):
    source = f"fn main(x: i64[..S], y: i64[..S]) {{ var a = x; let m = y > 3; {statement}; a }}"
    x, y = RNG.integers(0, 8, (2, *shape))
    names = vars(np) | {"x": x, "y": y, "a": x.copy(), "m": y > 3}
    exec(statement, names)
    np.testing.assert_array_equal(td.run(source, x=x, y=y, options=options), names["a"])
    text = td.command("compile", source, x=x, y=y, options=[*options, "--emit", "ir"]).stdout
    assert ("cumsum" not in text) == needs_no_list


@pytest.mark.parametrize("dtype", ["f32", "f64", "i32", "u8"])
@pytest.mark.parametrize("length", [64, 150, 1100])
def test_the_first_of_equal_extremes_is_found(td, dtype, length):
    rng = np.random.default_rng(length)
    x = rng.choice([0, 1, 2], (300, length), p=[0.03, 0.94, 0.03]).astype(DTYPES[dtype])
    if dtype[0] == "f":
        x[::2][rng.random((150, length)) < 0.03] = np.nan
    least, most = td.run("fn main(x: T[M, N]) { (argmin(x, axis=1), argmax(x, axis=1)) }", x=x)
    np.testing.assert_array_equal(least, x.argmin(axis=1))
    np.testing.assert_array_equal(most, x.argmax(axis=1))


@pytest.mark.parametrize(
    ("dtype", "length"),
    [("f32", n) for n in (1, 2, 5, 12)]
    + [("f16", 7), ("bool", 6), ("i64", 13)]
    + [("u8", n) for n in (3, 9, 11, 17, 25, 32)],
)
def test_short_rows_are_sorted_by_networks(td, dtype, length):
    choices = [0.0, -0.0, 1, -2, np.inf, -np.inf, np.nan] if dtype[0] == "f" else range(200)
    x = np.random.default_rng(length).choice(choices, (3000, length))
    x = (x % 2 if dtype == "bool" else x).astype(DTYPES[dtype])
    source = "fn main(x: T[M, N]) { (sort(x), sort(x, descending=true), sort(x)[:, N // 2]) }"
    rising, falling, middle = td.run(source, x=x)
    assert rising.tobytes() == np.sort(x, kind="stable").tobytes()
    assert falling.tobytes() == np.sort(x[:, ::-1], kind="stable")[:, ::-1].tobytes()
    assert_array_equal(middle, rising[:, length // 2])


def test_sorting_a_vector_does_not_copy_its_keys(td):
    source = "fn main(x: f32[N]) { sort(x) }"
    x = np.float32(np.random.default_rng(0).normal(0, 1, 1_000_003))
    assert_array_equal(td.run(source, x=x), np.sort(x))
    assert td.bench(source, x=x)["peak_bytes"] < 2.5 * x.nbytes


@MODES
@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("length", [5, 40, 300, 5000])
def test_integers_that_a_float_could_not_tell_apart(td, options, dtype, length):
    source = """fn main(x: T[M, N]) {
      (topk(x, 3)[1], topk(x, 3, largest=false)[1], argsort(x),
       argmax(x, axis=1), argmin(x, axis=1))
    }"""
    below = np.random.default_rng(length).integers(0, 50, (9, length))
    rising, falling = (np.argsort(keys, kind="stable") for keys in (-below, below))
    results = td.run(source, options=options, x=np.iinfo(dtype).max - below.astype(dtype))
    assert_all_equal(results, [falling[:, :3], rising[:, :3], rising, falling[:, 0], rising[:, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [13, 25, 32, 33, 100, 129])
def test_many_short_rows_are_sorted_stably(td, dtype, length):
    rng = np.random.default_rng(length)
    x = dtype(rng.normal(size=(1100, length)) * 10.0 ** rng.integers(-30, 30, length))
    unusual = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf], x.shape).astype(dtype)
    x[::2] = np.where(rng.random(x.shape) < 0.3, unusual, x)[::2]
    keys, order = td.run("fn main(x: T[M, N]) { (sort(x), argsort(x)) }", x=x)
    np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))
    assert keys.tobytes() == np.take_along_axis(x, order, 1).tobytes()

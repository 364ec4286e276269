"""Short rows that are padded, joined, sliced, reordered or picked from."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 3 or 120
RNG = np.random.default_rng(0)
TYPES = {"u8": np.uint8, "i16": np.int16, "f32": np.float32, "f64": np.float64, "i64": np.int64}
NUMPY = vars(np) | {"none": None, "true": True, "concat": np.concatenate, "f32": np.float32}


def random_move(r, x):
    """An expression in `x`, which td and NumPy both read."""
    axis = r.choice([x.ndim - 1, r.randrange(x.ndim)])
    size, before = x.shape[axis], ":, " * axis
    widths = tuple(r.choice([(0, 0), (1, 1), (0, 2)]) if n > 2 else (0, 0) for n in x.shape)
    swapped = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2] if x.ndim > 2 else [0, 1]
    return r.choice(
        [
            f'pad(x, {widths}, mode="{r.choice(["constant", "edge", "reflect", "wrap"])}")',
            f"concat([x, x[{before}:{r.randint(1, size)}] + 1], axis={axis})",
            f"stack([x, x * 2], axis={r.randint(x.ndim - 1, x.ndim)})",
            f"x[{before}{r.choice(['::-1', '::2', f':{r.randint(1, size)}', f'{size // 2}:'])}]",
            f"x[{before}{r.choices(range(size), k=r.randint(1, 5))}]",
            f"roll(x, 1, axis={axis}) + x",
            f"x + x[{before}:1]",
            f"where(x[{before}::-1] > x, x, 3)",
            f"maximum(x, max(x, axis={x.ndim - 1}, keepdims=true) - 1) - x",
            f"transpose(x, {swapped})",
            f"f32(x) * f32(arange({x.shape[-1]}))",
        ]
    )


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_moves_do_what_numpy_does(td, seed):
    r = random.Random(seed)
    name = r.choice(list(TYPES))
    shape = [
        r.choice([1, 7, 64, 333, 5003]),
        *r.choices([1, 2, 3, 3, 4, 5, 7, 12], k=r.randint(1, 2)),
    ]
    x = first = RNG.integers(1, 20, shape).astype(TYPES[name])
    lines = []
    for _ in range(r.randint(1, 2)):
        lines.append(random_move(r, x))
        x = eval(lines[-1], NUMPY | {"x": x})
    if r.random() < 0.2:
        lines.append("x[..., ::-1] != x")
        x = x[..., ::-1] != x
    body = "".join(f"let x = {line}\n" for line in lines)
    source = f"fn main(x: {name}[N, {str(shape[1:])[1:]}) {{\n{body}x\n}}"
    td.env |= {"TD_GUARD_PAGES": "1"}
    options = ["--threads", r.choice([1, 2, 5]), *r.choice([[], ["--dynamic"]])]
    assert_array_equal(td.run(source, x=first, options=options), x)


@pytest.mark.parametrize("width", [3, 5, 13])
def test_a_map_that_overwrites_its_source(td, width):
    source = f"""fn main(x: f32[N, {width}], w: f32[N]) {{
      var y = x
      for _ in range(3) {{ y = y * w[:, none] + f32(arange({width})) }}
      y
    }}"""
    x, w = np.float32(RNG.integers(0, 9, (40_001, width))), np.float32(RNG.integers(0, 4, 40_001))
    wanted = x
    for _ in range(3):
        wanted = wanted * w[:, None] + np.arange(width)
    assert_array_equal(td.run(source, x=x, w=w), wanted)


def test_joined_rows_need_no_masks(td):
    source = "fn main(x: f32[4000, 4], y: f32[4000, 2]) { concat([x, y], axis=1) }"
    listing = td.command("compile", source, options=["--emit", "kernels"]).stdout
    kernel = listing[: listing.index("host host")]
    assert td.placing or ("shuffle" in kernel and "boolx" not in kernel)


PICKS = "fn main(x: f32[M, 3, N], i: i64[K]) {{ {} }}"


@MODES
@pytest.mark.parametrize("length", [5, 24, 70])
@pytest.mark.parametrize("body", ["x[:, :, i]", "sum(x[:, 1, i], axis=1)", "x[:, i % 3]"])
def test_all_rows_pick_by_one_list(td, options, body, length):
    x, i = np.float32(RNG.integers(0, 99, (301, 3, length))), RNG.integers(0, length, 13)
    td.env |= {"TD_GUARD_PAGES": "1"}
    result = td.run(PICKS.format(body), options=options, x=x, i=i)
    assert_array_equal(result, eval(body, NUMPY | {"x": x, "i": i}))


@MODES
@pytest.mark.parametrize("wrong", [-1, 24, 2**40])
@pytest.mark.parametrize("body", ["x[:, :, i]", "sum(x[:, 1, i], axis=1)", "max(x[:, :, i])"])
def test_a_shared_list_is_still_checked(td, options, body, wrong):
    x, i = (
        np.zeros((301, 3, 24), np.float32),
        np.array([3, 23, wrong, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9]),
    )
    assert f"index {wrong} is out of range" in td.error(
        PICKS.format(body), options=options, x=x, i=i
    )


def test_no_row_means_no_check(td):
    x, i = np.zeros((0, 3, 24), np.float32), np.array([99, 0])
    source = "fn main(x: f32[M, 3, N], i: i64[K]) { (x[m, 0, i[k]] for m, k) }"
    assert td.run(source, options=["--dynamic"], x=x, i=i).shape == (0, 2)


def test_a_list_of_lists_is_checked_from_the_inside_out(td):
    source = "fn main(x: f32[M, N], i: i64[K], j: i64[L]) { (x[m, i[j[l]]] for m, l) }"
    td.env |= {"TD_GUARD_PAGES": "1"}
    x, i = np.zeros((99, 8), np.float32), np.array([1, 2, 3])
    assert "index 4000 is out of range" in td.error(source, x=x, i=i, j=np.array([0, 4000]))


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_running_totals_of_a_few_components(td, name, length):
    x = RNG.integers(1, 9, (1001, length)).astype(TYPES[name])
    sums, products = td.run("fn main(x) { (cumsum(x, axis=1), cumprod(x, axis=1)) }", x=x)
    assert_array_equal(sums, x.cumsum(1))
    assert_array_equal(products, x.cumprod(1))


def test_a_short_running_total_rounds_once(td):
    x = np.tile(np.float32([1e8, 1, -1e8]), (100, 1))
    assert_array_equal(td.run("fn main(x) { cumsum(x, axis=1) }", x=x)[:, 2], 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("channels", [2, 3, 4, 6])
def test_channels_are_picked_out_of_pixels(td, dtype, channels):
    source = "fn main(x, y) { (any(x == y, axis=1), max(x[::-1], axis=1), x[:, 1]) }"
    x, y = RNG.integers(0, 9, (2, 1003, channels)).astype(dtype)
    td.env |= {"TD_GUARD_PAGES": "1"}
    same, most, second = td.run(source, x=x, y=y)
    assert_array_equal(same, (x == y).any(1))
    assert_array_equal(most, x[::-1].max(1))
    assert_array_equal(second, x[:, 1])


@pytest.mark.parametrize("shape", [(2, 2, 3, 3), (50, 5, 3), (33, 7, 2), (9, 3, 4, 4)])
def test_short_rows_that_are_mixed_in_place(td, shape):
    source = """fn main(inout x: f32[..B, M, N], w: f32[M, N, N]) {
      x = sum(x[..., none] * w, axis=-2)
      x
    }"""
    rng = np.random.default_rng(0)
    x, w = (np.float32(rng.integers(-5, 6, s)) for s in (shape, (*shape[-2:], shape[-1])))
    assert (np.array(td.run(source, x=x, w=w)) == (x[..., None] * w).sum(-2)).all()

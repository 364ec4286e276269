"""Maps that read a tensor with its axes in another order."""

import math
import os
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 5 or 60
RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((3, 7, 7, 70), [0, 3, 1, 2]),
        ((2, 33, 14, 9), [0, 2, 3, 1]),
        ((50, 20, 5, 19), [3, 0, 1, 2]),
        ((70, 1, 90), [2, 0, 1]),
        ((65, 66), [1, 0]),
        ((3, 6, 40, 130), [3, 2, 1, 0]),
        ((70, 128, 3), [1, 0, 2]),
        ((2, 30, 4, 70, 4), [0, 2, 4, 1, 3]),
        ((5, 6, 30, 3, 4), [3, 4, 2, 0, 1]),
    ],
)
def test_short_axes(td, shape, order):
    source = f"fn main(x, y) {{ (transpose(x, {order}), 2 * transpose(x, {order})[::-1] + y) }}"
    td.env |= {"TD_GUARD_PAGES": "1"}
    x = RNG.integers(0, 1000, shape).astype(np.float32)
    y = RNG.integers(0, 9, x.transpose(order).shape[-1]).astype(np.float32)
    moved, scaled = td.run(source, x=x, y=y)
    assert_array_equal(moved, x.transpose(order))
    assert_array_equal(scaled, 2 * x.transpose(order)[::-1] + y)
    assert_array_equal(td.run(f"fn main(x) {{ transpose(x, {order}) }}", x=x), moved)


def random_shape(r):
    while True:
        shape = r.choices([1, 2, 3, 4, 5, 7, 8, 9, 14, 17, 32, 49, 67, 128, 199], k=r.randint(2, 5))
        if 8000 < math.prod(shape) < 300_000:
            return shape


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_permutations_do_what_numpy_does(td, seed):
    r = random.Random(seed)
    shape = random_shape(r)
    order = r.sample(range(len(shape)), len(shape))
    cut = ", ".join(r.choice([":"] * 8 + ["::-1", "1:", "::2"]) for _ in shape)
    form = r.choice(["X", "X", "X + 1", "X - Y", "X * X + z", "where(X > 50, Y, z)"])
    dtype = r.choice([np.float32, np.float32, np.uint8, np.int16, np.float64])
    x, y = RNG.integers(0, 100, [2, *shape]).astype(dtype)
    moved = {name: eval(f"t[{cut}]", {"t": t}).transpose(order) for name, t in (("X", x), ("Y", y))}
    z = RNG.integers(0, 100, moved["X"].shape[r.randrange(len(shape)) :]).astype(dtype)
    source = f"""fn main(x, y, z) {{
      let (X, Y) = (transpose(x[{cut}], {order}), transpose(y[{cut}], {order}))
      {form}
    }}"""
    td.env |= {"TD_GUARD_PAGES": "1"}
    options = ["--threads", r.choice([1, 2, 5]), *["--dynamic"] * ("::2" not in cut and seed % 2)]
    result = td.run(source, x=x, y=y, z=z, options=options)
    assert_array_equal(result, eval(form, moved | {"z": z, "where": np.where}))


@MODES
@pytest.mark.parametrize(
    ("sizes", "shape", "order"),
    [("B, N, N", (300, 9, 9), [0, 2, 1]), ("N, B, N", (7, 90, 7), [2, 1, 0])],
)
def test_a_loop_permutes_its_own_tensor(td, sizes, shape, order, options):
    source = f"""fn main(x: f32[{sizes}]) {{
      var y = x
      for _ in range(3) {{ y = transpose(y, {order}) + 1 }}
      y
    }}"""
    x = RNG.integers(0, 1000, shape).astype(np.float32)
    assert_array_equal(td.run(source, x=x, options=options), x.transpose(order) + 3)


def test_a_small_batch_is_not_copied_to_reshape_it(td):
    source = """fn main(x: f32[2, 3, 96, 96]) {
      reshape(transpose(reshape(x, [2, 3, 48, 2, 48, 2]), [0, 1, 3, 5, 2, 4]), [2, 12, 48, 48])
    }"""
    x = RNG.random([2, 3, 96, 96], np.float32)
    wanted = x.reshape(2, 3, 48, 2, 48, 2).transpose(0, 1, 3, 5, 2, 4).reshape(2, 12, 48, 48)
    assert_array_equal(td.run(source, x=x), wanted)
    assert td.placing or td.bench(source, x=x)["peak_bytes"] < 1.1 * x.nbytes


@pytest.mark.parametrize("side", [4, 5, 7])
def test_small_planes_are_reduced_where_they_lie(td, side):
    source = "fn main(x: f32[B, C, H, W]) { sum(x, axis=(2, 3)) }"
    x = RNG.integers(0, 9, (16, 512, side, side)).astype(np.float32)
    assert_array_equal(td.run(source, x=x), x.sum((2, 3)))
    assert td.placing or td.bench(source, x=x)["peak_bytes"] < x.nbytes / 4


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_reductions_of_permuted_tensors_do_what_numpy_does(td, seed):
    r = random.Random(seed)
    shape = random_shape(r)
    order = r.sample(range(len(shape)), len(shape))
    x = RNG.integers(-9, 10, shape).astype(r.choice([np.float32, np.float64, np.int32]))
    moved, view = x.transpose(order), f"transpose(x, {order})"
    if r.random() < 0.4:
        first = r.randrange(len(shape) - 1)
        sizes = [*moved.shape[:first], -1, *moved.shape[first + r.randint(2, 3) :]]
        moved, view = moved.reshape(sizes), f"reshape({view}, {sizes})"
    axes = tuple(r.sample(range(moved.ndim), r.randint(1, moved.ndim)))
    form = r.choice(
        [
            f"sum(X, axis={axes})",
            f"sum(X * X, axis={axes}) - max(X, axis={axes})",
            f"X - min(X, axis={axes}, keepdims=true)",
            f"argmax(X, axis={axes[0]})",
            f"sum(max(X, axis={axes[0]}, keepdims=true), axis={axes[-1]})",
        ]
    )
    td.env |= {"TD_GUARD_PAGES": "1"}
    options = r.choice([[], [], ["--dynamic"]])
    result = td.run(f"fn main(x) {{ let X = {view}; {form} }}", x=x, options=options)
    assert_array_equal(result, eval(form, vars(np) | {"X": moved, "true": True}))


def test_a_flattened_view_is_reduced_in_the_order_of_memory(td):
    source = """fn main(x: f32[40, 6, 20, 30]) {
      sum(reshape(transpose(x, [1, 3, 2, 0]), [6, -1]), axis=1)
    }"""
    x = RNG.integers(0, 9, (40, 6, 20, 30)).astype(np.float32)
    assert_array_equal(td.run(source, x=x), x.sum((0, 2, 3)))
    if not td.placing:
        listing = td.command("compile", source, options=["--emit", "ir", "--after", "order axes"])
        assert re.findall(r"nest \S+ < (\d+)", listing.stdout) == ["6", "40", "20", "30"]


@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (3, 200), (131, 67)])
def test_open_sizes_of_any_length(td, shape):
    source = """fn main(x: f32[M, N], y: f32[M, N, 3, 3]) {
      (flip(x.T, axis=0), transpose(y, [2, 3, 1, 0]), transpose(y, [1, 0, 3, 2]) + 1)
    }"""
    x, y = RNG.random(shape, np.float32), RNG.random([*shape, 3, 3], np.float32)
    td.env |= {"TD_GUARD_PAGES": "1"}
    turned, planes, swapped = td.run(source, options=["--dynamic"], x=x, y=y)
    assert_array_equal(turned, x.T[::-1])
    assert_array_equal(planes, y.transpose(2, 3, 1, 0))
    assert_array_equal(swapped, y.transpose(1, 0, 3, 2) + 1)

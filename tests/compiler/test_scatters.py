"""Long scatters whose places are computed or chosen by data, and the rows of sparse matrices."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES, assert_all_equal, whole_numbers, with_any_threads

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 3)

# One thread with a short last chunk, and enough for the threads to have copies.
LENGTHS = pytest.mark.parametrize("length", [4099, 150_001])


def added(shape, *additions):
    totals = np.zeros(shape)
    for places, terms in additions:
        np.add.at(totals, places, terms)
    return totals


@MODES
@LENGTHS
def test_computed_bins(td, options, length):
    source = """fn main(x: f32[N], w: f32[N], t: f32[64]) {
      var (counts, totals) = (zeros([64], dtype=i32), zeros([8, 8]))
      let bins = clip(i32(x * 16), 0, 63)
      counts[bins] += 1
      totals[bins // 8, bins % 8] += w * t[bins]
      (counts, totals)
    }"""
    x, w, t = np.float32(RNG.normal(2, 1, length)), whole(length), whole(64)
    x[:3] = np.nan, np.inf, -np.inf
    bins = np.clip(np.nan_to_num(x, posinf=9, neginf=-9) * 16, 0, 63).astype(int)
    expected = [added(64, (bins, 1)), added(64, (bins, w * t[bins])).reshape(8, 8)]
    assert_all_equal(with_any_threads(td, source, options, x=x, w=w, t=t), expected)


@MODES
@LENGTHS
@pytest.mark.parametrize("share", [0, 0.03, 0.5, 1])
def test_only_chosen_steps_write(td, options, length, share):
    source = """fn main(u: f32[N], share: f32, bins: i64[N], w: f32[N]) {
      var (looped, masked, last) = (zeros([50]), zeros([50]), zeros([50]))
      for k in range(N) {
        let twice = 2 * w[k]
        if u[k] < share { looped[bins[k]] += twice + k % 3 }
      }
      let m = u < share
      masked[bins[m]] += w[m]
      last[bins[m]] = u[m]
      (looped, masked, last)
    }"""
    u, w = RNG.random(length, np.float32), whole(length)
    m = u < np.float32(share)
    bins = np.where(m, RNG.integers(0, 50, length), -(10**12))  # The others are never checked.
    last = np.zeros(50)
    last[bins[m]] = u[m]
    looped = added(50, (bins[m], (2 * w + np.arange(length) % 3)[m]))
    results = with_any_threads(td, source, options, u=u, share=share, bins=bins, w=w)
    assert_all_equal(results, [looped, added(50, (bins[m], w[m])), last])


@LENGTHS
@pytest.mark.parametrize(
    "statement",
    [
        "h[i64(x * 10)] += 1",
        "h[i64(x[x > 0.5] * 10)] += 1",
        "for k in range(N) { if x[k] > 0.5 { h[i64(x[k] * 10)] += 1 } }",
        "h[i64(x * 0)] += 1; h[i64(x * 10)] += 1",
    ],
)
def test_a_bin_out_of_range_is_an_error(td, length, statement):
    source = f"fn main(x: f32[N]) {{ var h = zeros([10])\n {statement}\n h }}"
    x = RNG.random(length, np.float32) * np.float32(0.9)
    x[-2] = 7.75
    assert "index 77 is out of range for `h`" in td.error(source, x=x)


@MODES
@LENGTHS
def test_forces_along_edges(td, options, length):
    source = """fn main(x: f32[P, 3], i: i64[E], j: i64[E]) {
      var (at_once, looped) = (zeros_like(x), zeros_like(x))
      let d = x[i] - x[j]
      let pull = d * sum(d * d, axis=1, keepdims=true)
      at_once[i] += pull
      at_once[j] -= pull
      for e in range(E) {
        let own = x[i[e]] - x[j[e]]
        let g = own * sum(own * own)
        looped[i[e]] += g
        looped[j[e]] -= g
      }
      (at_once, looped)
    }"""
    x, (i, j) = whole(200, 3), RNG.integers(0, 200, (2, length))
    d = x[i] - x[j]
    pull = d * (d * d).sum(1, keepdims=True)
    forces = added(x.shape, (i, pull), (j, -pull))
    assert_all_equal(with_any_threads(td, source, options, x=x, i=i, j=j), [forces, forces])


@MODES
@pytest.mark.parametrize("shape", [(1, 70_003), (301, 1027)])
def test_each_row_sums_its_sorted_groups(td, options, shape):
    source = """fn main(groups: i32[M, N], w: f32[M, N]) {
      var (totals, all) = (zeros([M, 40]), zeros([40]))
      for i in range(M) { for j in range(N) { totals[i, groups[i, j]] += w[i, j] } }
      all[groups] += w
      (totals, all)
    }"""
    groups, w = np.sort(RNG.integers(0, 40, shape, np.int32)), whole(*shape)
    totals = added((shape[0], 40), ((np.arange(shape[0])[:, None], groups), w))
    results = with_any_threads(td, source, options, groups=groups, w=w)
    assert_all_equal(results, [totals, totals.sum(0)])


@MODES
def test_a_depth_buffer_passes_over_nan(td, options):
    source = """fn main(x: f32[N], z: f32[N], first: f32[100]) {
      var depth = first
      for k in range(N) {
        let p = i64(x[k])
        if z[k] < depth[p] { depth[p] = z[k] }
      }
      depth
    }"""
    x, z = np.float32(RNG.uniform(0, 90, 20_001)), np.float32(RNG.normal(0, 1, 20_001))
    z[::7] = np.nan
    first = np.float32(RNG.normal(-2, 1, 100))
    depth = first.copy()
    np.fmin.at(depth, x.astype(int), z)
    first[3] = depth[3] = np.nan
    assert_array_equal(td.run(source, options=options, x=x, z=z, first=first), depth)


def test_a_later_scatter_may_read_an_earlier_one(td):
    source = """fn main(i: i64[N], j: i64[N], w: f32[N]) {
      var (h, v) = (zeros([500]), w)
      h[i] += v
      h[j] += h[i]
      let before = h
      h[i] += v
      v[:] = 1
      h[j] += v
      (before, h)
    }"""
    (i, j), w = RNG.integers(0, 500, (2, 9001)), whole(9001)
    first = added(500, (i, w))
    before = first + added(500, (j, first[i]))
    assert_all_equal(td.run(source, i=i, j=j, w=w), [before, before + first + added(500, (j, 1))])


def test_a_loop_adds_and_subtracts_rows(td):
    source = """fn main(x: f32[N, C], y: i64[N]) {
      var (less, flipped) = (zeros([5, C]), zeros([5, C]))
      for k in range(N) { less[y[k]] -= x[k] }
      for k in range(N) { flipped[y[k]] = x[k] - flipped[y[k]] }
      (less, flipped)
    }"""
    x, y = whole(3001, 37), RNG.integers(0, 5, 3001)
    flipped = np.zeros((5, 37))
    for row, group in zip(x, y, strict=True):
        flipped[group] = row - flipped[group]
    assert_all_equal(with_any_threads(td, source, [], x=x, y=y), [added((5, 37), (y, -x)), flipped])


@pytest.mark.parametrize(
    "statements",
    [
        "h[i] += w * t[j]",
        "let m = w > 0; h[i[m]] += w[m]",
        "let flow = exp(w) * (t[i] - t[j]); h[i] += flow; h[j] -= flow",
    ],
)
def test_terms_are_not_stored(td, statements):
    source = f"""fn main(i: i64[N], j: i64[N], w: f32[N], t: f32[100]) {{
      var h = zeros([100])
      {statements}
      h
    }}"""
    (i, j), w = RNG.integers(0, 100, (2, 500_000)), whole(500_000)
    report = td.bench(source, options=["--threads", 2], i=i, j=j, w=w, t=whole(100))
    assert report["peak_bytes"] < w.nbytes / 10


@MODES
@pytest.mark.parametrize("dtype", ["i32", "i64"])
def test_sparse_rows_of_every_length(td, options, dtype):
    source = f"""fn main(starts: {dtype}[R], columns: {dtype}[N], v: f32[N], x: f32[C]) {{
      let row = |i, whole| whole[starts[i]:starts[i + 1]]
      let total = |i| sum(x[columns[starts[i] + k]] for k < starts[i + 1] - starts[i])
      ((sum(row(i, v) * x[row(i, columns)]) for i < R - 1), (total(i) for i < R - 1))
    }}"""
    numpy_type = {"i32": np.int32, "i64": np.int64}[dtype]
    starts = np.cumsum([0, *RNG.permutation(np.arange(700) % 70)]).astype(numpy_type)
    columns, v, x = RNG.integers(0, 99, starts[-1], numpy_type), whole(starts[-1]), whole(99)
    rows = np.repeat(np.arange(700), np.diff(starts))
    results = with_any_threads(td, source, options, starts=starts, columns=columns, v=v, x=x)
    assert_all_equal(results, [added(700, (rows, v * x[columns])), added(700, (rows, x[columns]))])

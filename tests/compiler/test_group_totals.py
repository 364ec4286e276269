"""Reductions over the elements whose label is each group's number, which take one pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)
GROUPS = np.arange(20)


def members(label, groups=GROUPS):
    return label == groups[:, None]


def masked(label, x, otherwise):
    return np.where(members(label), x, otherwise)


# In each, `label` and `other` are i64[N], `x` is f32[N], `rows` f32[N, C] and `m` f32[K].
SPELLINGS = {
    "a branch": (
        "(sum(if label[n] == k { x[n] } else { 0 } for n) for k < K)",
        lambda label, x, **_: members(label) @ x,
    ),
    "a selection": (
        "(sum(where(k == label, x, 0)) for k < K)",
        lambda label, x, **_: members(label) @ x,
    ),
    "a product": (
        "sum((label[:, none] == arange(K)) * x[:, none], axis=0)",
        lambda label, x, **_: members(label) @ x,
    ),
    "a mean under a mask": (
        "(mean(x[label == k]) for k < K)",
        lambda label, x, **_: members(label) @ x / members(label).sum(1),
    ),
    "rows": (
        "(sum(if label[n] == k { rows[n, c] } else { 0 } for n) for k < K, c)",
        lambda label, rows, **_: members(label) @ rows,
    ),
    "columns first": (
        "(sum((label[n] == k) * rows[n, c] for n) for c, k < K)",
        lambda label, rows, **_: (members(label) @ rows).T,
    ),
    "a stored mask": (
        "let hot = f32(label[:, none] == arange(K))\n(hot.T @ rows) / sum(hot, axis=0)[:, none]",
        lambda label, rows, **_: members(label) @ rows / members(label).sum(1)[:, None],
    ),
    "an offset, another test and the group's own number": (
        "(sum(if label[n] == k + 2 and x[n] > 0 { (x[n] - m[k]) ** 2 } else { 0 } for n) for k)",
        lambda label, x, m, **_: ((members(label - 2) & (x > 0)) * (x - m[:, None]) ** 2).sum(1),
    ),
    "two labels": (
        "(sum(label[n] == i and other[n] == j for n) for i < K, j < K)",
        lambda label, other, **_: members(label).astype(int) @ members(other).T,
    ),
    "both labels name one group": (
        "(sum((label == k) & (other == k)) for k < K)",
        lambda label, other, **_: (members(label) & members(other)).sum(1),
    ),
    "either label": (
        "(sum((label == k) | (other == k)) for k < K)",
        lambda label, other, **_: (members(label) | members(other)).sum(1),
    ),
    "a label for each column": (
        "(sum(i64(rows[n, c]) == k for n) for k < K, c)",
        lambda rows, **_: (rows == GROUPS[:, None, None]).sum(1),
    ),
    "a label that depends on the group": (
        "(sum((label[n] + k) // 2 == k for n) for k < K)",
        lambda label, **_: ((label + GROUPS[:, None]) // 2 == GROUPS[:, None]).sum(1),
    ),
    "each label's own term": (
        "(sum(if label[n] == k + 1 { m[k] * rows[n, c] } else { 0 } for k) for n, c)",
        lambda label, rows, m, **_: (m @ members(label - 1))[:, None] * rows,
    ),
    "a gradient": (
        "grad(|x| dot(m, (sum(where(label == k, x * x, 0)) for k < K)))(x)",
        lambda label, x, m, **_: 2 * x * (m @ members(label)),
    ),
    "a maximum": (
        "(max(if label[n] == k { x[n] } else { -inf } for n) for k < K)",
        lambda label, x, **_: masked(label, x, -np.inf).max(1),
    ),
    "a minimum of rows": (
        "(min(where(label[n] == k, rows[n, c], inf) for n) for k < K, c)",
        lambda label, rows, **_: np.stack([masked(label, x, np.inf).min(1) for x in rows.T], 1),
    ),
    "a maximum whose other side counts": (
        "(max(where(label == k, x - 9, 0)) for k < K)",
        lambda label, x, **_: masked(label, x - 9, 0).max(1),
    ),
}


@MODES
@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(td, name, options):
    body, meaning = SPELLINGS[name]
    label, other = RNG.integers(-3, 25, (2, 3001))
    label[:2] = np.iinfo(np.int64).min + 1, np.iinfo(np.int64).max - 30
    shapes = {"x": 3001, "rows": (3001, 11), "m": 20}
    data = {name: np.float32(RNG.integers(-8, 9, shape)) for name, shape in shapes.items()}
    data |= {"label": label, "other": other}
    head = "fn main(label: i64[N], other: i64[N], x: f32[N], rows: f32[N, C], m: f32[K])"
    result = td.run(f"{head} {{\n{body}\n}}", options=options, **data)
    assert_allclose(result, meaning(**data), rtol=1e-6)


TOTALS = "fn main(label: T[N], x: f32[N], m: f32[K]) {{ (sum({} for n) for k < K) }}"
BY_BRANCH = TOTALS.format("if label[n] == k { x[n] } else { 0 }")


@MODES
def test_the_work_does_not_grow_with_the_groups(td, options):
    label, x = RNG.integers(0, 4_000_000, 4_000_000), np.ones(4_000_000, np.float32)
    assert_array_equal(
        td.run(BY_BRANCH, label=label, x=x, m=x, options=options),
        np.bincount(label, minlength=len(x)),
    )


@MODES
@pytest.mark.parametrize("groups", [0, 1, 128, 129, 300])
def test_narrow_labels_meet_the_groups_number_as_their_own_type(td, groups, options):
    label = RNG.integers(-128, 128, 1000).astype(np.int8)
    x, m = np.ones(1000, np.float32), np.zeros(groups, np.float32)
    expected = members(label, np.arange(groups).astype(np.int8)).sum(1)
    assert_array_equal(td.run(BY_BRANCH, label=label, x=x, m=m, options=options), expected)


@pytest.mark.parametrize("spoilt", [5, -1])
def test_zero_times_infinity_spoils_the_other_groups(td, spoilt):
    label, x, m = np.arange(1000) % 20, np.ones(1000, np.float32), np.zeros(20, np.float32)
    label[5], x[5] = spoilt, np.inf
    result = td.run(TOTALS.format("(label[n] == k) * x[n]"), label=label, x=x, m=m)
    assert_array_equal(result, np.where(spoilt == GROUPS, np.inf, np.nan))


def test_a_large_group_is_as_accurate_as_any_sum(td):
    label, x = np.zeros(3_000_000, np.int64), np.full(3_000_000, 0.1, np.float32)
    result = td.run(BY_BRANCH, label=label, x=x, m=np.zeros(20, np.float32))
    assert_allclose(result[0], np.float64(x).sum(), rtol=2e-7)

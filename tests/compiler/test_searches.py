"""Loops that look for one step: the first that ends them, or the best."""

import os
import random

import numpy as np
import pytest
from as_written import assert_runs_as_written, listing

from support import MODES

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 30

SEARCHES = {
    "break": """
        var at = -1
        var seen = 0
        for i in range(len(x)):
          if x[i] > t[0]:
            at = i
            break
          seen += 2
        (at, seen)""",
    "backwards": """
        var y = x
        var last = -1
        for i in range(len(x) - 1, 0, -1):
          last = i
          if x[i] > t[0] or x[i - 1] > t[0]:
            y[i] = 7
            break
        (y, last)""",
    "bounded while": """
        var i = 3
        while i < len(x) and x[i] <= t[0]:
          i += 1
        (i,)""",
    "unbounded while": """
        var i = 0
        while x[i + 1] <= t[0]:
          i += 1
        (i,)""",
    "while downwards": """
        var i = len(x)
        while x[i - 1] <= t[0]:
          i -= 1
        (i,)""",
    "from each": """
        var y = x
        for i in range(len(x)):
          var j = i + 1
          while j < len(x) and x[j] <= t[0]:
            j += 1
          y[i] = f32(j)
        (y,)""",
}


@MODES
@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_ends_where_it_should(td, options, name):
    for size, hits in [(128, []), (128, [127]), (131, [0, 4, 130]), (200, [32, 95, 167]), (1, [])]:
        x = np.zeros(size, np.float32)
        x[hits] = 1
        assert_runs_as_written(td, SEARCHES[name], options, x=x, t=np.float32([0.5, 0]))


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_tests_many_steps_at_once(td, name):
    x, t = np.zeros(500, np.float32), np.zeros(2, np.float32)
    assert "yield min" in listing(td, SEARCHES[name], "skip ahead", x=x, t=t)


@pytest.mark.parametrize("start", [-1, -(2**63), 2**63 - 9, 299, 300, 0])
def test_a_search_from_anywhere_is_checked(td, start):
    body = """
        var i = start[0]
        while x[i] == 0:
          i += 1
        (i,)"""
    x = np.uint8([0] * 299 + [1])
    assert_runs_as_written(td, body, x=x, start=np.array([start]))


def test_what_only_the_last_step_reads_is_checked_only_there(td):
    body = """
        var found = f32(0)
        for i in range(len(x)):
          if x[i] > 0:
            found = x[at[i]]
            break
        (found,)"""
    x, at = np.float32(np.arange(200) == 150), np.full(200, 10**9)
    assert_runs_as_written(td, body, x=x, at=at)
    at[150] = 150
    assert_runs_as_written(td, body, x=x, at=at)


CONTESTS = {
    "first of the least": """
        var best = x[0]
        var at = 0
        for i in range(1, len(x)):
          if x[i] < best:
            best = x[i]
            at = i
        (best, at)""",
    "last of the largest": """
        var best = -inf
        var at = -1
        for i in range(len(x)):
          if w[i] != 0 and x[i] >= best:
            best = x[i]
            at = i
        (best, at)""",
    "by position alone": """
        var at = 0
        for i in range(1, len(x)):
          if abs(x[i]) > abs(x[at]):
            at = i
        (at,)""",
    "last that passes": """
        var at = -1
        var term = f32(9)
        for i in range(len(x)):
          if x[i] > 1:
            at = i
            term = w[i]
        (at, term)""",
    "beside updates": """
        var d = x
        var best = inf
        var at = -1
        for i in range(len(x)):
          if w[i] > -2:
            if w[i] < d[i]:
              d[i] = w[i]
            if d[i] < best:
              best = d[i]
              at = i
        (d, best, at)""",
    "over pairs": """
        var best = f32(-5)
        var p = -1
        var q = -1
        for i in range(len(x)):
          for j in range(i, len(x)):
            if x[i] - w[j] > best:
              best = x[i] - w[j]
              p = i
              q = j
        (best, p, q)""",
}


def contestants(rng, size):
    """Ties, infinities and NaNs, of which a few arrays hold nothing else."""
    kinds = [[-2, -1, 0, 1, 2], [-2, 0, 2, np.nan, np.inf, -np.inf], [-np.inf, np.nan], [np.inf]]
    return rng.choice(kinds[rng.choice([0, 0, 1, 1, 2, 3])], size).astype(np.float32)


@MODES
@pytest.mark.parametrize("name", CONTESTS)
def test_the_right_step_wins(td, options, name):
    rng = np.random.default_rng(len(options))
    for size in [1, 40, 70, 133, 133, 300]:
        x, w = contestants(rng, size), np.float32(rng.integers(-2, 3, size))
        assert_runs_as_written(td, CONTESTS[name], options, x=x, w=w)


@pytest.mark.parametrize("name", CONTESTS)
def test_a_contest_is_decided_by_reductions(td, name):
    x = np.zeros(600, np.float32)
    ir = listing(td, CONTESTS[name], "skip ahead", x=x, w=x)
    assert "yield arg" in ir or "yield min" in ir


@pytest.mark.parametrize("start", [-1, 50, 49])
def test_the_first_rival_is_checked(td, start):
    body = """
        var at = start[0]
        for i in range(len(x)):
          if x[i] < x[at]:
            at = i
        (at,)"""
    assert_runs_as_written(td, body, x=np.int32(np.arange(50) % 7), start=np.array([start]))


def test_only_steps_that_take_the_lead_are_checked(td):
    body = """
        var best = f32(0)
        var term = f32(0)
        for i in range(len(x)):
          if x[i] > best:
            best = x[i]
            term = x[at[i]]
        (term,)"""
    x, at = np.float32([5] + [1] * 99), np.array([3] + [-1] * 99)
    assert_runs_as_written(td, body, x=x, at=at)
    assert_runs_as_written(td, body, x=x[::-1].copy(), at=at[::-1].copy())


def random_loop(seed):
    """Mostly contests and searches, with a statement now and then that spoils one."""
    pick = random.Random(seed).choice
    term, span = pick(["x[i]", "x[i] - w[i]", "y[i]"]), pick(["len(x)", "len(x) - 1, -1, -1"])
    test = f"{term} {pick(['<', '<=', '>', '>='])} {pick(['best'] * 4 + ['x[at]', '1'])}"
    guard = pick(["w[i] != 0", "i % 3 == 1", "w[i] > 1", "at < 90"])
    test = pick([test, test, f"{guard} and {test}", f"{test} and {guard}", f"{guard} or {test}"])
    others = ["y[i] = w[i]", "other = w[i]", "other = best", "count += 1", "y[i] = best", "break"]
    inside = [f"best = {pick([term] * 5 + ['w[i]'])}", "at = i", pick(others + ["at = i"] * 4)]
    lines = [f"var best = {pick(['inf', '-inf', 'x[0]'])}", "var at = 0", "var count = 0"]
    lines += ["var other = f32(0)", "var y = x", f"for i in range({span}):"]
    lines += [f"  {pick(others[:-1] + ['let unused = 0'] * 8)}"]
    indent = pick(["  ", "  ", "    "])
    lines += [f"  if {guard}:"] * (len(indent) > 2) + [f"{indent}if {test}:"]
    lines += [f"{indent}  {line}" for line in inside]
    return "\n".join([*lines, "(best, at, other, count, y)"])


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_loops_find_what_python_does(td, seed):
    rng = np.random.default_rng(seed)
    for size, options in [(150, []), (rng.choice([1, 70]), ["--dynamic"])]:
        x, w = contestants(rng, size), np.float32(rng.integers(-2, 3, size))
        assert_runs_as_written(td, random_loop(seed), options, x=x, w=w)

"""Loops whose steps each set a few places of one tensor: swaps, rotations and butterflies."""

import os
import random

import numpy as np
import pytest
from as_written import assert_runs_as_written, listing

from support import MODES

RNG = np.random.default_rng(0)
PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 30

LOOPS = {
    "reversal": """
        var y = x
        for r in range(len(x)):
          for i in range(len(v) // 2):
            let t = y[r, i]
            y[r, i] = y[r, len(v) - 1 - i]
            y[r, len(v) - 1 - i] = t
        (y,)""",
    "rotations": """
        var y = x
        for p in range(len(x)):
          for q in range(p + 1, len(x)):
            for i in range(len(v)):
              let s = y[p, i]
              y[p, i] = s + y[q, i]
              y[q, i] = y[p, i] - s * 3
        (y,)""",
    "rows from data": """
        var y = x
        for i in range(len(v)):
          y[k[0], i] += 1
          y[k[1], i] += y[k[0], i]
        (y,)""",
    "runs from data": """
        var y = v
        for i in range(40):
          let s = y[k[0] + i]
          y[k[0] + i] = y[k[2] + i] + y[k[1]]
          y[k[2] + i] = s
        (y,)""",
    "exchanges": """
        var y = v
        for i in range(len(v) // 2):
          if y[i] > y[i + len(v) // 2]:
            let t = y[i]
            y[i] = y[i + len(v) // 2]
            y[i + len(v) // 2] = t
        (y, v)""",
}


def arguments(*k, columns=203):
    x = RNG.integers(-99, 99, (5, columns)).astype(np.int32)
    return {"x": x, "v": x[0] * 2, "k": np.array(k)}


@MODES
@pytest.mark.parametrize("name", LOOPS)
def test_every_step_sees_what_the_earlier_ones_set(td, options, name):
    for k in [(0, 1, 100), (2, 2, 41), (4, 3, 44), (4, 0, 43), (1, 4, 0), (3, 5, 180)]:
        assert_runs_as_written(td, LOOPS[name], options, **arguments(*k))
        if "k[" not in LOOPS[name]:
            break
    assert_runs_as_written(td, LOOPS[name], options, **arguments(0, 1, 2, columns=7))


@pytest.mark.parametrize("name", LOOPS)
def test_the_steps_become_a_nest(td, name):
    before, after = (
        listing(td, LOOPS[name], turn, **arguments(0, 1, 2)).count("  nest")
        for turn in ("jam scatters", "map cells")
    )
    assert after > before


def test_a_step_may_read_the_tensor_as_it_was(td):
    body = LOOPS["exchanges"].replace("= t\n", "= t + v[len(v) - 1 - i]\n")
    assert_runs_as_written(td, body, **arguments(0))


def test_threads_share_a_long_loop(td):
    v = RNG.integers(0, 999, 300_001).astype(np.int32)
    assert_runs_as_written(td, LOOPS["exchanges"], v=v)


def random_loop(seed):
    pick = random.Random(seed).choice
    walks = ["i", "i + 1", "i + 50", "i + k[0]", "149 - i", "2 * i + 60", "2 * i + 61", "k[1] - i"]
    places = [f"y[{pick(['0', '1', 'k[2]'])}, {pick(walks)}]" for _ in range(pick([2, 2, 3]))]
    terms = [*places, "s", "s", "v[i]", pick([*places, "y[2, 7]", "y[0, i + 2]", "x[1, i]"])]
    lines = ["var y = x", f"for i in range({pick(['40', '9', 'k[0]'])}):", f"  let s = {places[0]}"]
    for place in [*places, pick(places)]:
        is_guarded = pick([0, 0, 1])
        lines += [f"  if {pick(places)} > {pick(terms)}:"] * is_guarded
        update = f"{place} {pick(['=', '+='])} {pick(terms)} - {pick(terms)}"
        lines.append("  " * (1 + is_guarded) + update)
    return "\n".join([*lines, "(y,)"]), (pick([0, 20, 45]), pick([45, 99, 200]), pick([0, 1, 4]))


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_loops_set_what_python_does(td, seed):
    body, k = random_loop(seed)
    assert_runs_as_written(td, body, ["--dynamic"] * (seed % 3 == 0), **arguments(*k))

"""Short branches on data in a scalar loop, both of whose sides run under masks."""

import os
import random

import numpy as np
import pytest
from as_written import assert_runs_as_written, in_td

from support import MODES

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 10 or 30

LOOPS = {
    "partition": """
        var y = x
        var n = 0
        for i in range(len(x)):
          if y[i] < 0:
            let t = y[i]
            y[i] = y[n]
            y[n] = t
            n += 1
        (y, n)""",
    "two lists": """
        var a = room
        var b = x
        var n = 0
        var m = 0
        for i in range(len(x)):
          if x[i] < 0:
            a[n] = x[i]
            n += 1
          else:
            b[m] += 10 // (x[i] + 1)
            m += 1
        (a, b, n)""",
    "far places that are not taken": """
        var y = x
        for i in range(1, len(x)):
          if y[i - 1] == 0:
            y[i] = y[i - 1 + 1000000000 * y[i - 1]] + x[i]
        (y,)""",
    "an old version": """
        var y = x
        var s = x[0]
        for i in range(1, len(x)):
          if x[i] > s:
            let before = y + 0
            y[i] = 5
            s = before[i] - y[i - 1]
        (y, s)""",
}


def arguments(seed, dtype=np.int32):
    x = np.random.default_rng(seed).integers(-4, 5, 700).astype(dtype)
    return {"x": x, "room": np.zeros(np.sum(x < 0), dtype)}


@MODES
@pytest.mark.parametrize("name", LOOPS)
def test_only_the_side_that_is_taken_counts(td, options, name):
    """The room is full before the loop ends."""
    td.env = {"TD_GUARD_PAGES": "1"}
    assert_runs_as_written(td, LOOPS[name], options, **arguments(1, np.int64))


def test_the_side_that_is_taken_can_still_fail(td):
    given = arguments(0)
    assert_runs_as_written(td, LOOPS["two lists"], x=given["x"], room=given["room"][1:])


def test_a_partition_has_no_branch(td):
    given = arguments(0)
    source = in_td(LOOPS["partition"], given)
    assert (
        "unguessed" in td.command("compile", source, options=["--emit", "kernels"], **given).stdout
    )


def random_side(pick, indent, depth):
    places = ["a[i]", "a[n]", "a[i - 1]", "b[m]", "b[i]", "b[n + 300]"]
    terms = [*places, "x[i]", "x[i]", "s", "1"]
    lines = []
    for _ in range(pick([1, 1, 2])):
        lines += pick(
            [
                [f"{pick(places)} {pick(['=', '+='])} {pick(terms)}"],
                [f"{pick(places)} = {pick(terms)}", f"{pick('nm')} += 1"],
                [f"s = {pick(terms)} - s"],
            ]
        )
    lines = [indent + line for line in lines]
    return lines + (random_branch(pick, indent, depth - 1) if depth and pick([0, 0, 1]) else [])


def random_branch(pick, indent, depth):
    lines = [f"{indent}if {pick(['x[i]', 'a[n]', 'b[i]'])} {pick('<>')} {pick(['0', 's'])}:"]
    lines += random_side(pick, indent + "  ", depth)
    return lines + pick([[], [f"{indent}else:", *random_side(pick, indent + "  ", depth)]])


def random_loop(seed):
    pick = random.Random(seed).choice
    start = ["var a = x", "var b = x", "var n = 0", "var m = 0", "var s = x[0]"]
    body = random_branch(pick, "  ", 1)
    return "\n".join([*start, "for i in range(1, len(x)):", *body, "(a, b, n, m, s)"])


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_branches_set_what_python_does(td, seed):
    dtype = [np.int32, np.int8, np.float32, np.float64][seed % 4]
    options = ["--dynamic"] * (seed % 3 == 0)
    assert_runs_as_written(td, random_loop(seed), options, x=arguments(seed, dtype)["x"])

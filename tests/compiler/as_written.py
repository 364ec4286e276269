"""Runs loops both in td and step by step in Python, which must agree to the bit.

A body is laid out as Python, with td's `var` and `let`. Its last line is the tuple of results.
"""

import copy
import re
import textwrap

import numpy as np
from numpy.testing import assert_array_equal

from support import DTYPES

TYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
NAMES = {
    "copy": copy.copy,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "true": True,
    "false": False,
    "inf": np.float32(np.inf),
    "f32": np.float32,
    "i32": np.int32,
}


class Strict(np.ndarray):
    """As in td, a negative subscript is out of range."""

    def __getitem__(self, at):
        if np.min(at) < 0:
            raise IndexError(at)
        return super().__getitem__(at)

    def __setitem__(self, at, value):
        self[at]
        super().__setitem__(at, value)


def in_td(body, arguments):
    """Axes of equal length share a size."""
    lines, depth = [], 0
    for line in textwrap.dedent(body).strip().splitlines():
        indent = (len(line) - len(line.lstrip())) // 2
        lines += ["}"] * (depth - indent)
        lines.append(re.sub(":$", " {", line))
        depth = indent
    parameters = (
        f"{name}: {TYPE_NAMES[x.dtype]}[{', '.join(f'N{size}' for size in x.shape)}]"
        for name, x in arguments.items()
    )
    return "\n".join([f"fn main({', '.join(parameters)}) {{", *lines, "}"])


def in_python(body, arguments):
    """The results, or None if a subscript is out of range."""
    code = re.sub(r"var (\w+) = (.*)", r"\1 = copy(\2)", textwrap.dedent(body)).replace("let ", "")
    steps, results = code.strip().rsplit("\n", 1)
    names = NAMES | {name: x.view(Strict) for name, x in arguments.items()}
    try:
        with np.errstate(all="ignore"):
            exec(steps, names)
    except IndexError:
        return None
    return [np.asarray(result) for result in eval(results, names)]


def assert_runs_as_written(td, body, options=(), **arguments):
    source, expected = in_td(body, arguments), in_python(body, arguments)
    if expected is None:
        done = td.command("run", source, options=options, status=1, **arguments)
        assert "out of range" in done.stderr, source
        return
    results = td.run(source, options=options, **arguments)
    for result, right in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert_array_equal(result, right, source)


def listing(td, body, after, **arguments):
    """The IR, with fixed sizes, after the pass of that name."""
    options = ["--emit", "ir", "--after", after]
    return td.command("compile", in_td(body, arguments), options=options, **arguments).stdout

"""Random programs that assign, update, swap and reshape tensors in loops and branches.

Their sizes put the tensors in registers, on the stack, on the heap and in several threads' hands.
"""

import os
import random
import re

import numpy as np
import pytest

from support import DTYPES, assert_all_equal

PROGRAMS = int(os.environ.get("TD_RANDOM_PROGRAMS", "0")) // 5 or 60
SHAPES = [(2, 3), (3, 4), (3, 3), (37, 3), (100, 5), (4, 10), (4, 48), (9, 33), (64, 64), (300, 70)]

# These mean the same in td and in NumPy. `G` stands for a grid, `F` for a flat tensor of as many
# elements, `R` for a row, and `@` for a step's number; `g`, `f` and `r` for variables of those.
NAMES = {"g": ["a", "b", "c"], "f": ["v", "w"], "r": ["p", "q"], "@": ["s", "t"]}
VALUES = {
    "G": [
        *["$g"] * 4,
        "reshape($F, [M, N])",
        "reshape($G.T, [M, N])",
        "($G + $G) % 101",
        "($G * 3 + $R + $@) % 101",
        "$G[::-1]",
        "roll($G, 1, axis=1)",
        "concat([$G[1:], $R[none]])",
        "cumsum($G, axis=1) % 101",
        "matmul($G, square) % 101",
        "where($G > 50, $G, $R)",
        "($G + max($G, axis=1, keepdims=true)) % 101",
        "sort($G)",
        "$G[:, ::-1]",
        "$G[:, at[:N] % N]",
        "sum($G[:, :, none] * square, axis=1) % 101",
        "concat([$G[:, 1:], $G[:, :1]], axis=1)",
    ],
    "F": [
        *["$f"] * 2,
        "reshape($G, [M * N])",
        "reshape($G.T, [M * N])",
        "($F + $@) % 101",
        "$F[at]",
    ],
    "R": [*["$r"] * 2, "$G[$@ % M]", "sum($G, axis=0) % 101", "$F[:N]", "matmul($R, square) % 101"],
}
STATEMENTS = [
    *["$g = $G", "$f = $F", "$r = $R"] * 2,
    "$g = reshape($f, [M, N])",
    "$f = reshape($g, [M * N])",
    "(a, b) = (b, a)",
    "(b, c) = ($G, b)",
    "(p, q) = (q, $R)",
    "$g[$@ % M] = $R",
    "$g[:, $@ % N] = $G[:, 0]",
    "$g[1:] = $G[:-1]",
    "$g[:, 1:] += $G[:, :-1] % 2",
    "$g[$@ % M, 1] = $F[$@ % N]",
    "$f[at] = $F",
    "$f[at[:N]] += $R % 3",
    "$f[::2] = $F[::2]",
    "$r[$@ % N] = max($G)",
]
HEADERS = [
    *["for $@ in range(5)", "for $@ in range(2)", "for $@ in range(N % 7 + 9)"] * 2,
    "for $@ in range(i64(p[0]) % 4)",
    "if $R[1] % 2 == 0",
    "if $@ % 3 == 1",
]
FIRST = ["a = x", "b = x * 0", "c = x[::-1]", "v = reshape(x, [M * N])", "w = v + 1"]
FIRST += ["p = x[0]", "q = x[1]"]


def fill(choose, text, depth=0):
    def piece(match):
        if match[1] in NAMES:
            return choose.choice(NAMES[match[1]])
        form = choose.choice(VALUES[match[1]]) if depth < 2 else f"${match[1].lower()}"
        return f"({fill(choose, form, depth + 1)})"

    return re.sub(r"\$(.)", piece, text)


def block(choose, depth):
    """Gives the lines in td and in Python. There a counter is restored after its loop."""
    td, python, indent = [], [], "  " * depth
    for _ in range(choose.randint(1, 4)):
        if depth < 2 and choose.random() < 0.6 - 0.4 * depth:
            header, inner = fill(choose, choose.choice(HEADERS)), block(choose, depth + 1)
            td += [f"{header} {{", *inner[0], "}"]
            python += [f"{indent}old{depth} = s, t", f"{indent}{header}:", *inner[1]]
            python.append(f"{indent}s, t = old{depth}")
        else:
            td.append(fill(choose, choose.choice(STATEMENTS)))
            python.append(indent + re.sub(r" (\+?=) (.*)", r" \1 copied(\2)", td[-1]))
    return td, python


def copied(value):
    return tuple(map(np.array, value)) if isinstance(value, tuple) else np.array(value)


def reference(lines, results, **inputs):
    names = (
        vars(np)
        | inputs
        | {"none": None, "true": True, "copied": copied, "i64": int, "s": 1, "t": 2}
    )
    names["M"], names["N"] = inputs["x"].shape
    exec("\n".join([line.replace("= ", "= copied(") + ")" for line in FIRST] + lines), names)
    return [names[name] for name in results]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_programs_do_what_numpy_does(td, seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    rows, columns = choose.choice(SHAPES)
    items, dtype = choose.choice([1, 1, 3, 19]), choose.choice(["i64", "f32", "f32", "f64"])
    lines, python = block(choose, 0)
    results = choose.sample("abcvwpq", choose.randint(2, 4))
    call = "(run(x[i], at, square) for i)" if items > 1 else "run(x[0], at, square)"
    source = "\n".join(
        [
            "fn run(x: T[M, N], at: i64[M * N], square: T[N, N]) {",
            "let (s, t) = (1, 2)",
            *[f"var {line}" for line in FIRST],
            *lines,
            f"({', '.join(results)}) }}",
            f"fn main(x: T[B, M, N], at: i64[M * N], square: T[N, N]) {{ {call} }}",
        ]
    )
    x = rng.integers(0, 101, (items, rows, columns)).astype(DTYPES[dtype])
    square = rng.integers(0, 3, (columns, columns)).astype(x.dtype)
    shared = {"at": rng.permutation(x[0].size), "square": square}
    expected = [reference(python, results, x=item, **shared) for item in x]
    expected = expected[0] if items == 1 else zip(*expected, strict=True)
    options = choose.choice([[], [], [], ["--dynamic"]])
    assert_all_equal(td.run(source, options=options, x=x, **shared), expected)

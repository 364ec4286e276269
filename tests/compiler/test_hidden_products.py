"""Matrix products whose terms stop at the diagonal, or whose rows are picked by data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)


def whole(*shape):
    return np.float32(RNG.integers(-3, 4, shape))


TRIANGLES = {
    "(sum(a[i, k] * b[k, j] for k < i + 1) for i, j)": lambda a, b: np.tril(a) @ b,
    "(sum(b[k, j] * abs(a[k, i]) for k < i) for i, j)": lambda a, b: np.tril(abs(a.T), -1) @ b,
    "(sum(a[i, k] * b[k, j] for k < i + 1) for j, i)": lambda a, b: (np.tril(a) @ b).T,
    "(sum((i - k) * b[k, j] for k < i) for j, i < N)": lambda a, b: (
        (np.tril(np.subtract.outer(*[np.arange(len(a))] * 2)) @ b).T
    ),
    "(sum(a[i, k] * b[i - k, j] for k < i + 1) for j, i)": lambda a, b: (
        np.reshape([a[i, : i + 1] @ b[: i + 1][::-1] for i in range(len(a))], b.shape).T
    ),
}


@MODES
@pytest.mark.parametrize("body", TRIANGLES)
def test_triangles(td, body, options):
    source = f"fn main(a: f32[N, N], b: f32[N, M]) {{ {body} }}"
    for rows, columns in [(211, 70), (0, 3), (1, 40), (49, 0)] if options else [(211, 70)]:
        a, b = whole(rows, rows), whole(rows, columns)
        assert_array_equal(td.run(source, a=a, b=b, options=options), TRIANGLES[body](a, b))


@pytest.mark.parametrize("order", ["i, j", "j, i"])
@pytest.mark.parametrize("spoilt", "ab")
def test_nothing_beyond_the_diagonal_counts(td, order, spoilt):
    source = f"""fn main(a: f32[N, N], b: f32[N, M]) {{
      (sum(a[i, k] * b[k, j] for k < i + 1) for {order})
    }}"""
    a, b = whole(200, 200), whole(200, 40)
    expected = np.tril(a) @ b
    if spoilt == "a":
        a[100, 101] = np.nan
    else:
        b[101, 5] = expected[101:, 5] = np.nan
    assert_array_equal(td.run(source, a=a, b=b), expected if order == "i, j" else expected.T)


PICKED = """fn main(table: f32[V, C], names: i64[U], ids: i64[B], w: f32[C, H]) {
  (sum(table[names[ids[i]], k] * w[k, j] for k) for i, j)
}"""


def picked():
    names, ids = RNG.integers(0, 50, 30), RNG.integers(0, 30, 90)
    return {"table": whole(50, 64), "names": names, "ids": ids, "w": whole(64, 70)}


@MODES
def test_picked_rows(td, options):
    data = picked()
    expected = data["table"][data["names"][data["ids"]]] @ data["w"]
    assert_array_equal(td.run(PICKED, options=options, **data), expected)
    if not td.placing:
        listing = td.command("compile", PICKED, options=[*options, "--emit", "ir"], **data).stdout
        assert "yield concat" in listing


@MODES
@pytest.mark.parametrize(("spoilt", "tensor"), [("ids", "names"), ("names", "table")])
def test_picked_rows_are_checked_in_their_order(td, spoilt, tensor, options):
    data = picked()
    data[spoilt][89 if spoilt == "ids" else data["ids"][89]] = 1 << 40
    refusal = td.error(PICKED, options=options, **data)
    assert f"index {1 << 40} is out of range" in refusal
    assert f"`{tensor}`, whose size" in refusal


@pytest.mark.parametrize(
    ("first", "step", "term"),
    [
        ("(w[k, j], table[ids[i], k])", "a + b", "b"),
        ("(w[k, j] * table[ids[i], k], w[k, j] - table[ids[i], k])", "a * b", "b"),
        ("(w[k, j] > 0, ids[k] == i)", "a & b", "where(b, w[k, j], 0)"),
    ],
)
def test_a_term_whose_parts_are_shared_many_times_compiles(td, first, step, term):
    steps = f"let (a, b) = (b, {step})\n" * 70
    source = f"""fn main(table: f32[V, 300], ids: i64[300], w: f32[300, 64]) {{
      (sum({{ let (a, b) = {first}\n{steps}{term} }} for k < 300) for i < 300, j < 64)
    }}"""
    assert "return" in td.command("compile", source, options=["--emit", "ir"]).stdout


GROUPED = {
    "(sum(x[o // 8, c, t] * w[o, c] for c) for o, t)": "got",
    "(sum(x[o // 8, c, t] * w[o, c] for c) for t, o)": "tgo",
    "(sum(flat[o // 8 * 24 + c, t] * w[o, c] for c) for o, t)": "got",
}


@pytest.mark.parametrize("formula", GROUPED)
def test_groups_of_outputs_share_an_operand(td, formula):
    rng = np.random.default_rng(0)
    x, w = (np.float32(rng.integers(-4, 5, shape)) for shape in [(5, 24, 301), (40, 24)])
    source = f"""fn main(x: f32[G, 24, T], w: f32[O, 24]) {{
      let flat = reshape(x, [-1, T])
      {formula}
    }}"""
    expected = np.einsum(f"gct,goc->{GROUPED[formula]}", x, w.reshape(5, 8, 24))
    for options in [[], ["--dynamic"]]:
        result = td.run(source, options=options, x=x, w=w)
        np.testing.assert_array_equal(result, expected.reshape(result.shape))
    assert (
        "product" in td.command("compile", source, options=["--emit", "kernels"], x=x, w=w).stdout
    )
    assert "out of range" in td.command("run", source, status=1, x=x[:4], w=w).stderr

"""Tables of sums with several operands, of which a tile is reduced side by side."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES, whole_numbers, with_any_threads

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 3)
TABLE = "(sum((x[m, k] - c[n, k]) ** 2 * p[n, k] for k) for m, n)"
USES = {
    "plain": ("TABLE", lambda t: t),
    "shifted": ("TABLE + x[:, :1] - c[:, 0]", None),
    "nearest": ("argmin(TABLE, axis=1)", lambda t: t.argmin(1)),
    "centred": (
        "{ let t = TABLE; t - max(t, axis=1, keepdims=true) }",
        lambda t: (t.T - t.max(1)).T,
    ),
    "total": ("sum(min(TABLE, axis=1))", lambda t: t.min(1).sum()),
}


def is_jammed(td, source, options, **arguments):
    listing = td.command("compile", source, options=[*options, "--emit", "ir"], **arguments).stdout
    return bool(re.search(r"yield (sum|max) %\d+(, (sum|max) %\d+){3}", listing))


@MODES
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "shape",
    [
        (67, 131, 77),
        (7, 501, 130),
        (1, 5, 0),
        (0, 9, 80),
        (64, 1, 99),
        (301, 77, 39),
        (700, 530, 13),
        (70, 20, 0),
    ],
)
def test_each_use_of_a_table(td, options, use, shape):
    rows, columns, terms = shape
    terms += use == "shifted"
    text, finish = USES[use]
    source = (
        f"fn main(x: f32[M, K], c: f32[N, K], p: f32[N, K]) {{ {text.replace('TABLE', TABLE)} }}"
    )
    x, c, p = whole(rows, terms), whole(columns, terms), whole(columns, terms)
    table = ((x[:, None] - c) ** 2 * p).sum(2)
    expected = finish(table) if finish else table + x[:, :1] - c[:, 0]
    assert_array_equal(td.run(source, options=options, x=x, c=c, p=p), expected)
    if rows == 67:
        assert is_jammed(td, source, options, x=x, c=c, p=p)


def test_short_sums_have_their_lanes_across_packed_columns(td):
    source = f"fn main(x: f32[M, K], c: f32[N, K], p: f32[N, K]) {{ {TABLE} }}"
    arrays = {"x": whole(600, 39), "c": whole(100, 39), "p": whole(100, 39)}
    listing = td.command("compile", source, options=["--emit", "ir"], **arrays).stdout
    assert re.search(r"f32\[\d+, 39, \d+\] = nest", listing)


@MODES
def test_weights_with_a_scale_for_each_block(td, options):
    source = """fn main(x: f32[M, B, 32], w: i8[N, B, 32], s: f16[N, B]) {
      (sum(x[m, b, k] * f32(w[n, b, k]) * f32(s[n, b]) for b, k) for m, n)
    }"""
    x, w, s = whole(13, 9, 32), whole(203, 9, 32, dtype=np.int8), whole(203, 9, dtype=np.float16)
    expected = np.einsum("mbk,nbk,nb->mn", x, np.float32(w), np.float32(s))
    assert_array_equal(td.run(source, options=options, x=x, w=w, s=s), expected)
    assert is_jammed(td, source, options, x=x, w=w, s=s)


@MODES
def test_a_nan_stays_in_its_own_row_and_column(td, options):
    source = """fn main(x: f64[M, K], c: f64[N, K], p: f64[K]) {
      (max(p[k] * abs(x[m, k] - c[n, k]) for k) for m, n)
    }"""
    x, c, p = (whole(*shape, dtype=np.float64) for shape in [(41, 90), (75, 90), (90,)])
    x[40, 3] = c[74, 89] = np.nan
    expected = (p * abs(x[:, None] - c)).max(2)
    assert_array_equal(td.run(source, options=options, x=x, c=c, p=p), expected)
    assert is_jammed(td, source, options, x=x, c=c, p=p)


def test_the_threads_change_no_bits(td):
    source = f"fn main(x: f32[M, K], c: f32[N, K], p: f32[N, K]) {{ sum({TABLE}, axis=1) }}"
    x, c, p = (np.float32(RNG.normal(size=(rows, 2500))) for rows in (70, 33, 33))
    alone, shared = (td.run(source, options=["--threads", k], x=x, c=c, p=p) for k in (1, 3))
    assert alone.tobytes() == shared.tobytes()


STEP = "a[i, k] * b[k, j]"
LOOPED = {
    "terms last": f"""for i in range(M) {{ for j in range(N) {{
      for k in range(K) {{ y[i, j] += {STEP} }}
    }} }}""",
    "a row at a time": "for i in range(M) { for k in range(K) { y[i] += a[i, k] * b[k] } }",
    "outer products": "for k in range(K) { y += outer(a[:, k], b[k]) }",
    "own total": f"y = ({{ var s = y[i, j]\nfor k in range(K) {{ s += {STEP} }}\ns }} for i, j)",
    "a negative count": f"""y = ({{
      var s = y[i, j]
      for k in range(K) {{ s += {STEP} }}
      s
    }} for i, j)
    y = ({{ var s = y[i, j]\nfor k in range(K - 900) {{ s += {STEP} }}\ns }} for i, j)""",
}


@MODES
@pytest.mark.parametrize("form", LOOPED)
@pytest.mark.parametrize("shape", [(67, 300, 77), (130, 40, 64), (64, 0, 99), (5, 700, 300)])
def test_a_product_in_loops_adds_in_order(td, options, form, shape):
    """Each term is exact, and nearly every addition rounds."""
    rows, terms, columns = shape
    source = f"""fn main(a: f32[M, K], b: f32[K, N], start: f32[M, N]) {{
      var y = start
      {LOOPED[form]}
      (y, a)
    }}"""
    a, b = 2 ** whole(rows, terms), RNG.standard_normal((terms, columns), np.float32)
    expected = start = RNG.standard_normal((rows, columns), np.float32)
    for k in range(terms):
        expected = expected + np.outer(a[:, k], b[k])
    assert_array_equal(with_any_threads(td, source, options, a=a, b=b, start=start)[0], expected)
    if rows == 67 and not options:
        listing = td.command("compile", source, options=["--emit", "ir"], a=a, b=b, start=start)
        assert re.search(r"yield again true(, %\d+){4}", listing.stdout)

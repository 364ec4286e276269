"""Tiled contractions, at sizes around the edges of register tiles, slabs and blocks."""

import numpy as np
import pytest

RNG = np.random.default_rng(0)
MODES = pytest.mark.parametrize("options", [[], ["--dynamic"]], ids=["specialised", "dynamic"])


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose products and sums are exact in any order."""
    return RNG.integers(-4, 5, shape).astype(dtype)


LAYOUTS = """
    fn main(a: T[M, K], b: T[K, N], at: T[K, M], bt: T[N, K]) {
      (a @ b, at.T @ b, a @ bt.T, at.T @ bt.T + 1)
    }"""


@MODES
@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [
        (5, 200, 5, np.float32),
        (13, 257, 33, np.float32),
        (24, 512, 64, np.float32),
        (350, 20, 370, np.float32),
        (7, 0, 9, np.float32),
        (0, 9, 7, np.float32),
        (1, 300, 300, np.float32),
        (3, 300, 300, np.float32),
        (37, 131, 21, np.float64),
        (37, 131, 21, np.int32),
        (19, 40, 23, np.float16),
    ],
)
def test_every_layout(td, m, k, n, dtype, options):
    a, b = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype)
    results = td.run(LAYOUTS, a=a, b=b, at=a.T.copy(), bt=b.T.copy(), options=options)
    for result, extra in zip(results, [0, 0, 0, 1], strict=True):
        np.testing.assert_array_equal(result, np.float64(a) @ np.float64(b) + extra)


@MODES
def test_other_terms_and_reductions(td, options):
    source = """
        fn main(a: f32[M, K], b: f32[N, K]) {
          ((sum((a[i, k] - b[j, k]) ** 2 for k) for i, j),
           (min(a[i, k] + b[j, k] for k) for i, j),
           sum(abs(a[:, none] - b), axis=2))
        }"""
    a, b = whole(45, 300), whole(50, 300)
    squares, tropical, manhattan = td.run(source, a=a, b=b, options=options)
    np.testing.assert_array_equal(squares, ((a[:, None] - b) ** 2).sum(2))
    np.testing.assert_array_equal(tropical, (a[:, None] + b).min(2))
    np.testing.assert_array_equal(manhattan, np.abs(a[:, None] - b).sum(2))


@MODES
def test_groups_of_several_axes(td, options):
    source = """
        fn main(a: f32[B, P, Q, K, L], b: f32[K, L, R, S]) {
          (sum(a[n, p, q, k, l] * b[k, l, r, s] for k, l) + p for n, p, q, r, s)
        }"""
    a, b = whole(3, 30, 11, 5, 7), whole(5, 7, 29, 13)
    expected = np.einsum("npqkl,klrs->npqrs", a, b) + np.arange(30)[:, None, None, None]
    np.testing.assert_array_equal(td.run(source, a=a, b=b, options=options), expected)


def test_any_thread_count_gives_the_same_bits(td):
    source = "fn main(a: f32[M, K], b: f32[K, N]) { (a @ b, sum(a), mean(b, axis=0), argmax(b)) }"
    a, b = RNG.standard_normal((200, 700), np.float32), RNG.standard_normal((700, 300), np.float32)
    alone, *others = (td.run(source, a=a, b=b, options=["--threads", n]) for n in (1, 2, 7))
    for other in others:
        for x, y in zip(alone, other, strict=True):
            assert x.tobytes() == y.tobytes()


# The body, over a[M, K], b[K, N] and c[N, N], and its reference.
BURIED = {
    "beside another": (
        "(sum(a[i, k] * b[k, j] for k) + sum(a[i, k] * b[k, j] * 2 for k) for i, j)",
        lambda a, b, c: 3 * a @ b,
    ),
    "mapped over rows": (
        "(maximum(a[i] @ b, 0) @ c for i)",
        lambda a, b, c: np.maximum(a @ b, 0) @ c,
    ),
    "under an argmax": ("(argmax(a[i] @ b) for i)", lambda a, b, c: (a @ b).argmax(1)),
    "under a total": ("sum(abs(a @ b) > 9)", lambda a, b, c: (np.abs(a @ b) > 9).sum()),
    "with a batch axis between": (
        "(sum(a[i, k + h] * b[k + h, j] for k < K - 1) for i, h < 2, j)",
        lambda a, b, c: np.stack([a[:, :-1] @ b[:-1], a[:, 1:] @ b[1:]], axis=1),
    ),
    "over the long axis": ("a.T @ a", lambda a, b, c: a.T @ a),
}


@MODES
@pytest.mark.parametrize("name", BURIED)
def test_contractions_inside_other_code(td, name, options):
    body, reference = BURIED[name]
    source = f"fn main(a: f32[M, K], b: f32[K, N], c: f32[N, N]) {{ {body} }}"
    arguments = {"a": whole(8300, 19), "b": whole(19, 21), "c": whole(21, 21), "options": options}
    expected = reference(*(arguments[name] for name in "abc"))
    np.testing.assert_array_equal(td.run(source, **arguments), expected)
    arguments["options"] = [*options, "--emit", "kernels"]
    assert "product" in td.command("compile", source, **arguments).stdout


@MODES
def test_a_table_of_distances_is_never_stored(td, options):
    source = (
        "fn main(a: f32[M, K], b: f32[N, K]) { min(sum((a[:, none] - b) ** 2, axis=2), axis=1) }"
    )
    report = td.bench(source, a=whole(10_000, 16), b=whole(500, 16), options=options)
    assert report["peak_bytes"] < 10_000 * 500 * 4 / 4


@MODES
@pytest.mark.parametrize("rows", [1, 3, 1001, 1002, 1004])
def test_rows_that_are_reduced_side_by_side(td, rows, options):
    source = "fn main(a: f32[M, K], x: f32[K], b: f32[M]) { abs((a - b[:, none]) @ x) + b }"
    a, x, b = whole(rows, 601), whole(601), whole(rows)
    result = td.run(source, a=a, x=x, b=b, options=options)
    np.testing.assert_array_equal(result, np.abs((a - b[:, None]) @ x) + b)

"""Tiled contractions, at sizes around the edges of register tiles, slabs and blocks."""

import numpy as np
import pytest

from support import DTYPES, MODES, whole_numbers

RNG = np.random.default_rng(0)
whole = whole_numbers(RNG, 4)


def run_alike(td, source, threads, options=(), **arguments):
    """The result, which must have the same bits with each number of threads."""
    alone, *others = (
        td.run(source, options=[*options, "--threads", n], **arguments) for n in threads
    )
    for other in others:
        assert [x.tobytes() for x in other] == [x.tobytes() for x in alone]
    return alone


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
    run_alike(td, source, (1, 2, 7), a=a, b=b)


@MODES
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(17, 17, 17), (31, 31, 8), (24, 8, 24), (16, 4000, 60), (16, 3000, 700), (48, 9000, 2100)],
)
def test_how_a_product_is_cut_does_not_change_its_sums(td, options, m, k, n):
    """Many threads leave tiles that are too small to be worth a product, or that have few rows."""
    a, b = RNG.standard_normal((m, k), np.float32), RNG.standard_normal((k, n), np.float32)
    source = "fn main(a: f32[M, K], b: f32[K, N], bt: f32[N, K]) { (a @ b, a @ bt.T) }"
    run_alike(td, source, (1, 2, 64), options, a=a, b=b, bt=b.T.copy())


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


@MODES
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (2, 301, 403),
        (7, 301, 403),
        (12, 600, 1001),
        (16, 300, 4001),
        (3001, 67, 3),
        (1001, 150, 8),
        (23, 1201, 503),
        (2001, 333, 11),
    ],
)
def test_thin_products(td, m, k, n, options):
    source = """
        fn main(a: f32[M, K], b: f32[K, N], bt: f32[N, K]) {
          (a @ b + 1, (a[:, none] @ bt.T)[:, 0], (min(a[i, k] + bt[j, k] for k) for i, j))
        }"""
    a, b = whole(m, k), whole(k, n)
    results = td.run(source, a=a, b=b, bt=b.T.copy(), options=options)
    tropical = np.stack([(row[:, None] + b).min(0) for row in a])
    for result, wanted in zip(results, [a @ b + 1, a @ b, tropical], strict=True):
        np.testing.assert_array_equal(result, wanted)


@MODES
@pytest.mark.parametrize(
    ("dtype", "k"), [(np.int8, 131), (np.uint8, 64), (np.int16, 33), (np.int16, 0)]
)
def test_small_integers_are_multiplied_in_pairs(td, dtype, k, options):
    source = "fn main(a: T[M, K], b: T[K, N]) { (i32(a) @ i32(b) - 7, b.T @ a.T) }"
    ends = np.iinfo(dtype)
    a, b = (RNG.integers(ends.min, ends.max, s, dtype, endpoint=True) for s in [(37, k), (k, 21)])
    a[0], b[:, 0] = ends.min, ends.min
    wide, narrow = td.run(source, a=a, b=b, options=options)
    np.testing.assert_array_equal(wide, np.int32(a) @ np.int32(b) - 7)
    np.testing.assert_array_equal(narrow, b.T @ a.T)
    if k and not td.placing:
        emit = [*options, "--emit", "ir", "--cpu", "x86-64-v4"]  # No level includes VNNI.
        listing = td.command("compile", source, a=a, b=b, options=emit)
        assert "dot_pairs" in listing.stdout


@MODES
@pytest.mark.parametrize("left", [np.int8, np.uint8])
@pytest.mark.parametrize("right", [np.int8, np.uint8])
def test_bytes_are_multiplied_in_fours_where_there_is_vnni(td, left, right, options):
    source = """
        fn main(a: A[3, M, K], b: B[K, N], w: B[N, K]) { (i32(a) @ i32(b), i32(a) @ i32(w).T) }"""
    for k in (1, 66, 2303):
        a = RNG.integers(0, 256, (3, 13, k), np.uint8).view(left)
        b = RNG.integers(0, 256, (k, 70), np.uint8).view(right)
        a[0, 0], b[:, 0], a[0, 1], b[:, 1] = (
            getattr(np.iinfo(t), end) for end in ("min", "max") for t in (left, right)
        )
        arrays = {"a": a, "b": b, "w": b.T.copy()}
        for product in td.run(source, **arrays, options=options):
            np.testing.assert_array_equal(product, np.int32(a) @ np.int32(b))
    for cpu, has_vnni in [("cascadelake", True), ("alderlake", True), ("x86-64-v4", False)]:
        emit = [*options, "--emit", "asm", "--cpu", cpu]
        if not td.placing:
            listing = td.command("compile", source, **arrays, options=emit).stdout
            assert ("vpdpbusd" in listing) == has_vnni


@pytest.mark.parametrize(
    ("left", "instruction"),
    [
        ("i32(a) - 128", "dot_bytes"),
        ("i32(a) - 127", "dot_pairs"),
        ("i32(a) - i32(zero)", "dot_pairs"),
        ("i32(a) + 32512", "dot_pairs"),
        ("i32(a) + 32513", None),
    ],
)
def test_a_zero_point_leaves_integers_small(td, left, instruction):
    source = f"fn main(a: u8[M, K], b: i8[K, N], zero: u8) {{ ({left}) @ i32(b) }}"
    a, b = RNG.integers(0, 256, (40, 90), np.uint8), RNG.integers(-128, 128, (90, 50), np.int8)
    a[0], a[1] = 0, 255
    expected = eval(left, {"i32": np.int32, "a": a, "zero": 200}) @ np.int32(b)
    np.testing.assert_array_equal(td.run(source, a=a, b=b, zero=200), expected)
    if not td.placing:
        emit = ["--emit", "ir", "--cpu", "cascadelake"]
        listing = td.command("compile", source, a=a, b=b, zero=200, options=emit).stdout
        used = [name for name in ("dot_bytes", "dot_pairs") if name in listing]
        assert used == ([instruction] if instruction else [])


@pytest.mark.parametrize(
    "body",
    [
        "(argmax(sum(f32(a[i, k + far]) * f32(b[k, j]) for k < K) for j) for i < M)",
        "(sum(i32(a[i, k + far]) * i32(b[k, j]) for k < K) for i < M, j)",
        "(sum(f32(a[i, k + far]) * wide[j, k] for k < K) for i < 3, j)",
        "(sum(f32(a[i, k + far]) * f32(b[k, j]) for k < K) for j, i < M) + 1",
        "sum(sum(f32(a[i, k + far]) * f32(b[k, j]) for k < K) ** 2 for i < M, j)",
    ],
)
def test_an_operand_that_meets_nothing_is_not_read(td, body):
    source = f"fn main(a: i8[M, K], b: i8[K, N], wide: f32[N, K], far: i64) {{ {body} }}"
    arrays = {"a": whole(20, 100, dtype=np.int8), "b": whole(100, 0, dtype=np.int8)}
    done = td.command(
        "run", source, **arrays, wide=whole(0, 100), far=2**40, options=["--dynamic"], status=None
    )
    assert done.returncode == ("argmax" in body)


@MODES
@pytest.mark.parametrize(("stride", "groups", "size"), [(1, 1, 61), (2, 1, 75), (1, 2, 50)])
def test_each_tile_pads_its_own_windows(td, stride, groups, size, options):
    source = f"""
        import nn
        fn main(x: f32[B, C, H, W], w: f32[F, _, 3, 3]) {{
          nn.conv2d(nn.relu(x), w, stride={stride}, padding=1, groups={groups})
        }}"""
    x, w = whole(9, 32, size, size - 3), whole(12, 32 // groups, 3, 3)
    padded = np.pad(np.maximum(x, 0), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    parts = zip(
        np.split(windows[:, :, ::stride, ::stride], groups, 1), np.split(w, groups), strict=True
    )
    wanted = np.concatenate([np.einsum("bchwij,fcij->bfhw", *p, optimize=True) for p in parts], 1)
    np.testing.assert_array_equal(td.run(source, x=x, w=w, options=options), wanted)
    if not td.placing and groups == 1:
        report = td.bench(source, x=x, w=w, options=[*options, "--threads", 1])
        assert report["peak_bytes"] < wanted.nbytes + x.nbytes / 2


@MODES
@pytest.mark.parametrize("rows", [256, 1001])
def test_costly_work_on_the_totals_of_short_rows(td, rows, options):
    source = "fn main(a: f32[M, K], x: f32[K], b: f32[M]) { tanh(a @ x / 64 + b) }"
    a, x, b = whole(rows, 50), whole(50), whole(rows)
    result = td.run(source, a=a, x=x, b=b, options=options)
    np.testing.assert_allclose(result, np.tanh(a @ x / 64 + b), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(37, 128, 17), (70, 1104, 100), (33, 560, 195), (41, 33, 65), (50, 1027, 50)]
)
def test_a_few_columns_past_whole_vectors(td, m, k, n, dtype):
    source = """
        fn main(a: T[M, K], at: T[K, M], b: T[K, N], bt: T[N, K]) {
          (a @ b, at.T @ b, a @ bt.T, (min(a[i, k] + b[k, j] * 9 for k) for i, j))
        }"""
    a, b = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype)
    a[:, 1::2] *= RNG.integers(1, 50, (m, k // 2))
    a[0] += 1000  # Its least sum is far from the zeros of idle lanes.
    *products, least = td.run(source, a=a, at=a.T.copy(), b=b, bt=b.T.copy())
    for product in products:
        np.testing.assert_array_equal(product, a @ b)
    np.testing.assert_array_equal(least, (a[:, :, None] + b * 9).min(1))


@pytest.mark.parametrize("side", [7, 14, 30])
def test_a_convolution_has_the_same_bits_on_any_threads(td, side):
    source = "import nn\nfn main(x: f32[C, H, W], w: f32[F, C, 3, 3]) { nn.conv2d(x, w) }"
    x = RNG.standard_normal((80, side + 2, side + 2), np.float32)
    w = RNG.standard_normal((44, 80, 3, 3), np.float32)
    alone = run_alike(td, source, (1, 2, 7), x=x, w=w)
    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), (3, 3), axis=(1, 2))
    np.testing.assert_allclose(alone, np.einsum("chwij,fcij->fhw", windows, w), atol=2e-4)


@pytest.mark.parametrize("columns", [5, 9, 40])
def test_a_batch_of_narrow_products(td, columns):
    source = """
        fn main(w: f32[M, K], x: f32[B, K, N], bias: f32[M], skip: f32[B, M, N]) {
          maximum(w @ x + bias[:, none], 0) + skip
        }"""
    shapes = {"w": (37, 70), "x": (23, 70, columns), "bias": 37, "skip": (23, 37, columns)}
    rng = np.random.default_rng(0)
    arrays = {name: np.float32(rng.integers(-3, 4, shape)) for name, shape in shapes.items()}
    w, x, bias, skip = arrays.values()
    wanted = np.maximum(w @ x + bias[:, None], 0) + skip
    np.testing.assert_array_equal(td.run(source, **arrays), wanted)


@pytest.mark.parametrize("rows", [13, 70, 600])
def test_narrow_weights_are_widened_a_tile_at_a_time(td, rows):
    source = """
        fn main(x: f32[M, K], half: f16[N, K], codes: i8[N, K], scale: f32[N, 1]) {
          (x @ f32(half).T, x @ (f32(codes) * scale).T)
        }"""
    x, weights, scale = whole(rows, 301), whole(4003, 301), whole(4003, 1)
    arguments = {"x": x, "half": np.float16(weights), "codes": np.int8(weights), "scale": scale}
    plain, scaled = run_alike(td, source, (1, 3), **arguments)
    np.testing.assert_array_equal(plain, x @ weights.T)
    np.testing.assert_array_equal(scaled, x @ (weights * scale).T)
    if not td.placing:
        scratch = td.bench(source, **arguments)["peak_bytes"] - 2 * plain.nbytes
        assert scratch < weights.nbytes / 2


BATCH = """
    fn main(x: f32[B, K], w: f32[N, K], v: f32[N, C], labels: i64[B]) {
      let hidden = maximum(x @ w.T, 0)
      let scores = hidden @ v
      (w @ x.T, scores - max(scores, axis=1, keepdims=true), (scores[i, labels[i]] for i))
    }"""


@pytest.mark.parametrize("rows", [0, 1, 2, 5, 12, 13])
def test_an_open_batch_has_versions_for_few_rows(td, rows):
    x, w, v = whole(rows, 300), whole(259, 300), whole(259, 21)
    arguments = {"x": x, "w": w, "v": v, "labels": RNG.integers(0, 21, rows)}
    scores = np.maximum(x @ w.T, 0) @ v
    picked = scores[np.arange(rows), arguments["labels"]]
    expected = w @ x.T, scores - scores.max(1, keepdims=True), picked
    results = run_alike(td, BATCH, (1, 3), ["--dynamic"], **arguments)
    for got, right in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, right)
    if not td.placing:
        listing = td.command("compile", BATCH, options=["--dynamic", "--emit", "ir"]).stdout
        assert "For a batch of up to 12:" in listing
        assert "For a batch of up to 1:" in listing
        profile = td.bench(BATCH, options=["--dynamic", "--profile"], **arguments)["profile"]
        assert all(row["launches"] for row in profile)


def test_a_check_that_a_batch_of_one_must_fail_spares_the_others(td):
    source = "fn main(x: f32[B, K], w: f32[K, N]) { let y = x @ w; (y, y[1]) }"
    x, w = whole(2, 40), whole(40, 50)
    np.testing.assert_array_equal(td.run(source, x=x, w=w, options=["--dynamic"])[1], x[1] @ w)
    assert "index 1 is out of range" in td.error(source, x=x[:1], w=w, options=["--dynamic"])


def test_a_batch_must_agree_between_arguments(td):
    arguments = {"x": whole(1, 9), "w": whole(8, 9), "v": whole(8, 7), "labels": np.int64([0, 0])}
    assert "sizes differ" in td.error(BATCH, options=["--dynamic"], **arguments)


@MODES
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("columns", [5, 16, 40])
def test_a_transposed_left_operand_meets_few_columns(td, dtype, columns, options):
    source = f"""
        fn main(x: T[K, M], g: f32[K, {columns}], bias: f32[{columns}]) {{
          (f32(x).T @ g + bias, f32(x[:, ::2] + 1).T @ g)
        }}"""
    x, g, bias = whole(1301, 203), whole(1301, columns), whole(columns)
    plain, made = run_alike(td, source, (1, 3), options, x=dtype(x), g=g, bias=bias)
    np.testing.assert_array_equal(plain, x.T @ g + bias)
    np.testing.assert_array_equal(made, (x[:, ::2] + 1).T @ g)


@MODES
def test_the_batch_may_be_the_innermost_axis(td, options):
    source = """
        fn main(x: f32[M, K, C], y: f32[N, K, C], q: f32[M, C, K]) {
          ((sum(x[i, k, c] * (y[j, k, c] + 1) for k) for i, j, c),
           (sum(q[i, c, k] * q[j, c, k] for k) - x[i, 0, c] for i, j, c))
        }"""
    x, y, q = whole(37, 45, 11), whole(70, 45, 11), whole(37, 11, 45)
    mixed, heads = run_alike(td, source, (1, 3), options, x=x, y=y, q=q)
    np.testing.assert_array_equal(mixed, np.einsum("ikc,jkc->ijc", x, y + 1))
    np.testing.assert_array_equal(heads, np.einsum("ick,jck->ijc", q, q) - x[:, :1])


@pytest.mark.parametrize("channels", [3, 4])
def test_a_convolution_with_few_outputs(td, channels):
    source = "import nn\nfn main(x, w) { (nn.conv2d(x, w), nn.conv2d(x, w, stride=2)) }"
    x, w = whole(2, 9, 31, 45), whole(channels, 9, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    expected = np.einsum("ncijpq,ocpq->noij", windows, w)
    every, strided = run_alike(td, source, (1, 3), x=x, w=w)
    np.testing.assert_array_equal(every, expected)
    np.testing.assert_array_equal(strided, expected[:, :, ::2, ::2])


@pytest.mark.parametrize(("k", "n"), [(256, 96), (9001, 130), (304, 195), (611, 1001)])
def test_a_symmetric_product_is_mirrored(td, k, n):
    source = """
        fn main(x: f32[K, N], y: f16[N, K]) {
          let shifted = x + 1
          (x.T @ x * x[0], f32(y) @ f32(y).T, shifted.T @ x, x[1:].T @ x[:-1])
        }"""
    x = whole(k, n)
    expected = x.T @ x * x[0], x.T @ x, (x + 1).T @ x, x[1:].T @ x[:-1]
    results = run_alike(td, source, (1, 2, 7), x=x, y=np.float16(x.T))
    for got, right in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, right)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_few_rows_meet_half_weights_where_they_lie(td, dtype):
    source = "fn main(x: T[M, K], w: T[N, K]) { x @ w.T }"
    x, w = whole(8, 1030, dtype=DTYPES[dtype]), whole(2001, 1030, dtype=DTYPES[dtype])
    expected = (np.float32(x) @ np.float32(w).T).astype(DTYPES[dtype])
    np.testing.assert_array_equal(np.float32(td.run(source, x=x, w=w)), np.float32(expected))
    if not td.placing:
        assert td.bench(source, x=x, w=w, options=["--threads", 2])["peak_bytes"] < 200_000


@pytest.mark.parametrize(
    ("batch", "height", "width"), [(1, 9, 8), (2, 7, 16), (1, 31, 40), (5, 4, 8), (1, 5, 48)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_whole_vectors_are_read_in_place(td, batch, height, width, dtype):
    source = "import nn\nfn main(x, w) { nn.conv2d(x, w, padding=1) }"
    td.env |= {"TD_GUARD_PAGES": "1"}
    x, w = whole(batch, 70, height, width, dtype=dtype), whole(21, 70, 3, 3, dtype=dtype)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    wanted = np.einsum("bchwij,fcij->bfhw", windows, w, optimize=True)
    np.testing.assert_array_equal(td.run(source, x=x, w=w), wanted)


@MODES
@pytest.mark.parametrize(("m", "k", "n"), [(100, 70, 48), (49, 600, 300), (530, 9, 900)])
def test_a_batch_of_transposed_matrices(td, m, k, n, options):
    source = "fn main(a: f32[B, K, M], w: f32[K, N]) { transpose(a, [0, 2, 1]) @ w }"
    td.env |= {"TD_GUARD_PAGES": "1"}
    a, w = whole(3, k, m), whole(k, n)
    result = run_alike(td, source, (1, 2, 7), options, a=a, w=w)
    np.testing.assert_array_equal(result, a.transpose(0, 2, 1) @ w)


def test_a_batch_of_one_keeps_its_epilogue(td):
    source = "import nn\nfn main(x, w, b) { nn.relu(nn.conv2d(x, w, b)) }"
    report = td.bench(source, x=whole(1, 16, 40, 40), w=whole(32, 16, 3, 3), b=whole(32))
    assert td.placing or report["kernels"] == 1


@pytest.mark.parametrize(("m", "k", "n"), [(3, 3, 20_001), (17, 6, 8192), (5, 4, 100_003)])
def test_few_terms_meet_long_rows(td, m, k, n):
    source = "fn main(w: f32[B, M, K], x: f32[K, N], b: f32[M]) { w @ x + b[:, none] }"
    td.env |= {"TD_GUARD_PAGES": "1"}
    w, x, b = whole(2, m, k), whole(k, n), whole(m)
    np.testing.assert_array_equal(run_alike(td, source, (1, 3), w=w, x=x, b=b), w @ x + b[:, None])


def test_a_batch_of_few_rows_is_one_product(td):
    source = "fn main(x: f32[B, S, C], w: f32[N, C]) { x @ w.T }"
    x, w = whole(8, 9, 1024), whole(100, 1024)
    np.testing.assert_array_equal(td.run(source, x=x, w=w), x @ w.T)
    listing = td.command("compile", source, x=x, w=w, options=["--emit", "kernels"]).stdout
    assert td.placing or "product_tile" in listing


@MODES
def test_operands_of_a_reduction_lie_different_ways(td, options):
    source = """
        fn main(x: f32[A, C], y: f32[B, C, A], z: f32[B, A, C]) {
          ((sum(x[a, c] * y[b, c, a] for a) for b, c),
           (max(z[b, a, c] * y[0, c, a] for a) for c, b))
        }"""
    x, y, z = whole(700, 40), whole(5, 40, 700), whole(5, 700, 40)
    sums, peaks = td.run(source, x=x, y=y, z=z, options=options)
    np.testing.assert_array_equal(sums, np.einsum("ac,bca->bc", x, y))
    np.testing.assert_array_equal(peaks, (z * y[0].T).max(1).T)


def test_a_product_of_two_joined_heads_keeps_its_tiles(td):
    source = "fn main(x: f32[2, S, C], w: f32[N, _]) { flatten(transpose(x, [1, 0, 2]), 1) @ w.T }"
    x, w = whole(2, 50, 96), whole(70, 192)
    np.testing.assert_array_equal(td.run(source, x=x, w=w), np.concatenate(x, 1) @ w.T)
    listing = td.command("compile", source, x=x, w=w, options=["--emit", "kernels"]).stdout
    assert td.placing or "product_tile" in listing


@MODES
@pytest.mark.parametrize(
    ("condition", "is_tiled"),
    [("j <= i", True), ("i != j", True), ("abs(i - j) <= 3", False), ("q[j, 0] > 8", False)],
)
def test_a_product_under_a_branch_is_tiled_if_most_of_it_is_wanted(
    td, condition, is_tiled, options
):
    source = f"""
        fn main(q: f32[N, C], k: f32[N, C]) {{
          (if {condition} {{ sum(q[i, c] * k[j, c] for c) / 2 }} else {{ -inf }} for i < N, j < N)
        }}"""
    q, k = RNG.integers(0, 10, (2, 150, 40)).astype(np.float32)
    i, j = np.indices((150, 150))
    expected = np.where(eval(condition, {"i": i, "j": j, "q": q}), q @ k.T / 2, -np.inf)
    np.testing.assert_array_equal(td.run(source, q=q, k=k, options=options), expected)
    listing = [*options, "--emit", "ir", "--after", "unguard products"]
    assert (
        "= select" in td.command("compile", source, q=q, k=k, options=listing).stdout
    ) == is_tiled


def test_a_product_that_a_branch_keeps_in_range_stays_under_it(td):
    source = """
        fn main(q: f32[N, C]) {
          (if j > 0 { sum(q[i, c] * q[j - 1, c] for c) } else { 0 } for i < N, j < N)
        }"""
    q = RNG.integers(0, 10, (64, 1024)).astype(np.float32)
    np.testing.assert_array_equal(td.run(source, q=q), np.pad(q @ q[:-1].T, ((0, 0), (1, 0))))
    listing = ["--emit", "ir", "--after", "unguard products"]
    assert "= select" not in td.command("compile", source, q=q, options=listing).stdout


@MODES
@pytest.mark.parametrize("corner", [3, np.inf, np.nan])
def test_a_convolution_whose_terms_are_guarded(td, corner, options):
    source = """
        fn main(x: f32[C, H, W], w: f32[F, C, 3, 3]) {
          (sum((if i + a >= 1 and i + a <= H and j + b >= 1 and j + b <= W {
            x[c, i + a - 1, j + b - 1] * w[f, c, a, b]
          } else { 0 }) for c, a, b) for f, i < H, j < W)
        }"""
    x, w = (RNG.integers(1, 9, s).astype(np.float32) for s in [(8, 20, 21), (16, 8, 3, 3)])
    w[5, 2, 0, 0] = corner
    expected = np.zeros((16, 22, 23), np.float32)
    for a, b in np.ndindex(3, 3):
        expected[:, 2 - a : 22 - a, 2 - b : 23 - b] += np.einsum("fc,cij->fij", w[:, :, a, b], x)
    result = td.run(source, x=x, w=w, options=options)
    np.testing.assert_array_equal(result, expected[:, 1:-1, 1:-1])
    assert np.isfinite(result[5, 0]).all()
    listing = td.command(
        "compile", source, x=x, w=w, options=[*options, "--emit", "kernels"]
    ).stdout
    assert ("pixel_run" if options else "product_tile") in listing


@MODES
@pytest.mark.parametrize(
    ("body", "compute"),
    [
        ("(a @ b + 1)[-1]", lambda c: c[-1] + 1),
        ("let c = a @ b\n(c[i, i] for i < M)", np.diag),
        ("(a @ b)[flip(arange(M)), arange(M)]", lambda c: np.diag(c[::-1])),
    ],
)
def test_a_product_is_computed_only_where_it_is_read(td, options, body, compute):
    source = f"fn main(a: f32[M, K], b: f32[K, M]) {{\n{body}\n}}"
    a, b = np.random.default_rng(0).integers(0, 9, (2, 400, 60)).astype(np.float32)
    np.testing.assert_array_equal(td.run(source, options=options, a=a, b=b.T), compute(a @ b.T))
    assert td.bench(source, options=options, a=a, b=b.T)["peak_bytes"] < 400 * 400


def test_maps_that_would_gather_an_operand_again_join_the_product(td):
    source = """fn main(x: f32[E, A, B], y: f32[C, E, D]) {
      (sum(x[e, a, b] * y[c, e, d] for e) for b, d, a, c)
    }"""
    rng = np.random.default_rng(0)
    x, y = (np.float32(rng.integers(-9, 10, shape)) for shape in [(40, 8, 33), (50, 40, 7)])
    np.testing.assert_array_equal(td.run(source, x=x, y=y), np.einsum("eab,ced->bdac", x, y))
    options = ["--emit", "ir", "--after", "isolate contractions"]
    assert "f32[33, 8, 7, 50]" in td.command("compile", source, options=options, x=x, y=y).stdout


@pytest.mark.parametrize(("n", "k"), [(97, 70), (513, 33), (640, 64)])
def test_distances_within_one_set_are_mirrored(td, n, k):
    source = """
        fn main(x: f32[N, K]) {
          let d = |x| x[:, none] - x
          (sum(d(x) ** 2, axis=2) + x[:, 0], sum(abs(d(x + 1)), axis=2) > 3 * K,
           sum(d(x * 2) * abs(d(x * 2)), axis=2), max(abs(d(x * x)), axis=2))
        }"""
    x = whole(n, k)
    d = x[:, None] - x
    expected = [(d * d).sum(2) + x[:, 0], abs(d).sum(2) > 3 * k, 4 * (d * abs(d)).sum(2)]
    expected.append(abs((x * x)[:, None] - x * x).max(2))
    for got, right in zip(run_alike(td, source, (1, 2, 7), x=x), expected, strict=True):
        np.testing.assert_array_equal(got, right)


def test_a_mirrored_table_needs_no_second_one(td):
    source = "fn main(x: f32[N, K]) { sqrt(sum((x[:, none] - x) ** 2, axis=2)) }"
    peak = td.bench(source, x=whole(1000, 64), options=["--threads", 2])["peak_bytes"]
    assert td.placing or peak < 1.2 * 4 * 1000 * 1000


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_product_of_half_floats_under_a_mask_is_tiled(td, dtype):
    source = f"""fn main(a: f32[N, K], b: f32[N, K]) {{
      let (x, y) = ({dtype}(a), {dtype}(b))
      f32((if j <= i {{ sum(x[i, k] * y[j, k] for k) }} else {{ 0 }} for i < N, j < N))
    }}"""
    a, b = np.float32(np.random.default_rng(0).integers(-2, 3, (2, 150, 60)))
    np.testing.assert_array_equal(td.run(source, a=a, b=b), np.tril(a @ b.T))
    assert (
        "product" in td.command("compile", source, options=["--emit", "kernels"], a=a, b=b).stdout
    )

"""What is fused: kernel counts and peak memory, which are exact, and the values with them."""

import numpy as np
import pytest

from support import MODES

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


# The body, over x[M, N] and w[N], and its reference.
ONE_KERNEL = {
    "broadcast": ("exp(x * w) + 1", lambda x, w: np.exp(x * w) + 1),
    "value used twice": ("let t = tanh(x); t * t + t", lambda x, w: np.tanh(x) ** 2 + np.tanh(x)),
    "softmax": (
        "let e = exp(x - max(x, axis=1, keepdims=true)); e / sum(e, axis=1, keepdims=true)",
        lambda x, w: softmax(x),
    ),
    "layer norm": (
        "nn.layer_norm(x, w, w)",
        lambda x, w: (
            (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w + w
        ),
    ),
    "rows by index": (
        "(x[i] / norm(x[i]) for i)",
        lambda x, w: x / np.linalg.norm(x, axis=1)[:, None],
    ),
    "row reduction": (
        "sqrt(sum((x - w) ** 2, axis=1))",
        lambda x, w: np.linalg.norm(x - w, axis=1),
    ),
    "slices": ("x[2:] - 2 * x[1:-1] + x[:-2]", lambda x, w: np.diff(x, 2, axis=0)),
    "transpose": ("(x * w).T + 1", lambda x, w: (x * w).T + 1),
    "concatenation": ("concat([x + 1, x * 2], axis=1)", lambda x, w: np.hstack([x + 1, x * 2])),
    "reshape": ("reshape(abs(x), [-1]) * 2", lambda x, w: np.abs(x).ravel() * 2),
    "matrix by vector": ("nn.relu(x @ w)", lambda x, w: np.maximum(x @ w, 0)),
}


@MODES
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel_and_no_full_size_temporary(td, name, options):
    body, reference = ONE_KERNEL[name]
    source = f"import nn\nfn main(x: f32[M, N], w: f32[N]) {{ {body} }}"
    x, w = normal(300, 200), normal(200)
    result = td.run(source, x=x, w=w, options=options)
    np.testing.assert_allclose(result, reference(np.float64(x), np.float64(w)), 1e-4, 1e-4)
    report = td.bench(source, x=x, w=w, options=options)
    assert report["kernels"] == 1
    assert report["peak_bytes"] < result.nbytes + x.nbytes / 10


@MODES
def test_a_tile_that_an_edge_may_cut_stays_on_the_stack(td, options):
    x = normal(300, 200)
    report = td.bench("fn main(x: f32[M, N]) { x.T + 1 }", x=x, options=options)
    assert report["peak_bytes"] == x.nbytes


@MODES
@pytest.mark.parametrize("name", ["bias_gelu", "softmax", "layernorm", "black_scholes"])
def test_the_suites_fused_workloads(td, name, options):
    x, row, prices = normal(256, 300), normal(300), np.abs(normal(76800)) + 1
    arguments = {
        "bias_gelu": {"x": x, "b": row},
        "softmax": {"x": x},
        "layernorm": {"x": x, "w": row, "b": row},
        "black_scholes": {"spot": prices, "strike": prices, "years": prices},
    }[name]
    report = td.bench(td.root / "bench/workloads.td", entry=name, options=options, **arguments)
    assert report["kernels"] == 1
    assert report["peak_bytes"] < 1.1 * x.nbytes


def test_siblings_share_one_pass(td):
    source = "fn main(x: f32[M, N]) { (min(x, axis=1), max(x, axis=1), x + 1) }"
    assert td.bench(source, x=normal(100, 100))["kernels"] == 1


def test_an_epilogue_runs_on_the_products_tiles(td):
    source = "fn main(a: f32[M, K], b: f32[K, N], c: f32[N]) { tanh(a @ b + c) }"
    assert td.bench(source, a=normal(100, 90), b=normal(90, 80), c=normal(80))["kernels"] == 1


def test_an_outer_difference_is_never_stored(td):
    source = "fn main(x: f32[N]) { sum(exp(-abs(x[:, none] - x)), axis=1) }"
    assert td.bench(source, x=normal(1000))["peak_bytes"] < 10_000


def test_a_column_maximum_is_not_computed_for_each_row(td):
    ir = td.command("compile", "fn main(x: f32[M, N]) { x / max(x, axis=0) }",
                    options=["--emit", "ir"], x=normal(50, 60)).stdout  # fmt: skip
    assert ir.index("yield max") < ir.rindex("< 50")


def test_a_chain_of_stencils_grows_linearly(td):
    def lines(steps):
        source = "fn main(x: f32[N]) {\n" + "let x = x[2:] + x[1:-1] + x[:-2]\n" * steps + "x }"
        done = td.command("compile", source, options=["--emit", "ir"], x=normal(1000))
        return done.stdout.count("\n")

    assert lines(24) < 4 * lines(8)


def test_a_loop_updates_in_place(td):
    source = """
        fn main(start: f32[N, C]) {
          var x = start
          for i in range(1, N) {
            let row = x[i - 1]
            x[i - 1] = x[i]
            x[i] = row
          }
          x
        }"""
    start = normal(200, 50)
    np.testing.assert_array_equal(td.run(source, start=start), np.roll(start, -1, axis=0))
    assert td.bench(source, start=start)["peak_bytes"] < 1.1 * start.nbytes


def test_a_scalar_loop_is_one_kernel(td):
    source = "fn main(n: i64) { var s = 0; for i in range(n) { s = (s * 31 + i) % 1009 }; s }"
    assert td.bench(source, n=1000)["kernels"] == 1


def test_equal_layers_compile_once(td):
    def routines(layers):
        source = (
            "fn main(x: f32[M, N], w: f32[N, N]) {\n" + "let x = tanh(x @ w)\n" * layers + "x }"
        )
        arguments = {"x": normal(64, 64), "w": normal(64, 64)}
        return td.command("compile", source, options=["--emit", "llvm"], **arguments).stdout.count(
            "define "
        )

    assert routines(12) == routines(1)


@MODES
@pytest.mark.parametrize("size", [1, 2, 131, 200])
def test_clamped_and_periodic_borders(td, size, options):
    source = """
        fn main(x: f32[N]) {
          ((x[clip(i - 2, 0, N - 1)] - x[minimum(i + 1, N - 1)] for i < N),
           (x[(i + 1) % N] - x[(i + N - 1) % N] + x[(i - 3) % N] for i < N))
        }"""
    x, i = np.float32(RNG.integers(-99, 99, size)), np.arange(size)
    clamped, periodic = td.run(source, x=x, options=options)
    np.testing.assert_array_equal(clamped, x.take(i - 2, mode="clip") - x.take(i + 1, mode="clip"))
    np.testing.assert_array_equal(periodic, np.roll(x, -1) - np.roll(x, 1) + np.roll(x, 3))


@MODES
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_tiled_transposes(td, dtype, options):
    source = "fn main(x: T[A, B, C]) { (transpose(x, [2, 1, 0]), x.T, x[:, 0].T + x[:, 1].T) }"
    x = RNG.integers(0, 100, (139, 9, 45)).astype(dtype)
    expected = (x.transpose(2, 1, 0), x.swapaxes(1, 2), x[:, 0].T + x[:, 1].T)
    for result, wanted in zip(td.run(source, x=x, options=options), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_a_small_state_stays_in_registers(td):
    source = """
        fn main(start: f32[N, 2]) {
          ({
            var s = start[i]
            while s[0] < 100 { s = stack([s[0] + s[1], s[0]]) }
            s
          } for i)
        }"""
    start = np.float32(RNG.integers(1, 120, (77, 2)))
    expected = start.copy()
    while (going := expected[:, 0] < 100).any():
        expected[going] = np.stack([expected[going].sum(1), expected[going, 0]], axis=1)
    np.testing.assert_array_equal(td.run(source, start=start), expected)
    assert td.bench(source, start=start)["peak_bytes"] == start.nbytes


def test_a_filled_border_takes_no_pass_of_its_own(td):
    source = "fn main(x: f32[N]) { var y = ones([N]); y[1:-1] = x[2:] - x[:-2]; y }"
    x = normal(300)
    np.testing.assert_array_equal(td.run(source, x=x), np.pad(x[2:] - x[:-2], 1, constant_values=1))
    assert td.bench(source, x=x)["kernels"] == 1


def test_the_components_of_a_force_share_its_cutoff(td):
    source = """
        fn main(p: f32[N, 3]) {
          let offset[i, j, a] = p[i, a] - p[j, a]
          let square = sum(offset ** 2, axis=2)
          let weight[i, j] = if i != j and square[i, j] < 4 { exp(-square[i, j]) } else { 0 }
          sum(weight[:, :, none] * offset, axis=1)
        }"""
    p = np.random.default_rng(0).integers(-8, 8, (300, 3)).astype(np.float32) / 4
    offset = p[:, None] - p
    square = (offset**2).sum(axis=2)
    expected = (np.where(square < 4, np.exp(-square), 0)[..., None] * offset).sum(axis=1)
    np.testing.assert_allclose(td.run(source, p=p), expected, atol=1e-4)
    assert td.command("compile", source, p=p, options=["--emit", "ir"]).stdout.count("= exp") == 1


def test_a_result_takes_the_memory_of_what_it_reads_last(td):
    source = "fn main(a: f32[M, K], b: f32[K, N]) { let y = a @ b; y / max(y) }"
    a, b = normal(1000, 16), normal(16, 1000)
    np.testing.assert_allclose(td.run(source, a=a, b=b), a @ b / (a @ b).max(), atol=1e-6)
    assert td.placing or td.bench(source, a=a, b=b)["peak_bytes"] < 1.2 * 4 * 1000 * 1000


@pytest.mark.parametrize("options", [[], ["--dynamic"]])
def test_a_stencil_and_its_residual_are_one_pass(td, options):
    source = """
        fn main(x: f32[H, W]) {
          var (u, change) = (x, zeros([H]))
          for _ in range(7) {
            let old = u
            u[1:-1, 1:-1] = u[:-2, 1:-1] - u[1:-1, 2:]
            change += max(abs(u - old), axis=1)
          }
          (u, change)
        }"""
    x = RNG.integers(0, 99, (200, 300)).astype(np.float32)
    u, change = x.copy(), 0
    for _ in range(7):
        old = u.copy()
        u[1:-1, 1:-1] = u[:-2, 1:-1] - u[1:-1, 2:]
        change += abs(u - old).max(axis=1)
    found = td.run(source, x=x, options=options)
    assert (found[0] == u).all()
    assert (found[1] == change).all()
    assert td.bench(source, x=x, options=options)["kernels"] < 2 * 7

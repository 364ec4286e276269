"""What gradients cost, by exact counts of kernels and memory."""

import re

import numpy as np
import pytest
from cases import sample


def listing(td, source):
    return td.cli("compile", td.write(source), "--entry", "main", "--emit", "ir").stdout


@pytest.mark.parametrize(
    ("x", "w", "y"),
    [
        ("64, 96", "96, 80", "x @ w"),
        ("4, 64, 96", "80, 96", "(sum(x[b, i, k] * w[j, k] for k) for b, i, j)"),
        ("2, 16, 20, 20", "32, 16, 3, 3", "nn.conv2d(x, w, padding=1)"),
        ("2, 16, 20, 20", "32, 16, 2, 2", "nn.conv2d(x, w, padding=(0, 3))"),
        ("2, 16, 50", "32, 8, 5", "nn.conv1d(x, w, dilation=2, groups=2)"),
    ],
)
def test_products_are_not_scattered(td, x, w, y):
    source = f"import nn\nexport fn main(x: f32[{x}], w: f32[{w}]) {{ %s }}"
    scatter = re.compile(r"\+=")
    assert scatter.search(listing(td, source % "grad(|x| sum(x[i64(flatten(w))]))(x)"))
    code = listing(td, source % f"grad(|(x, w)| sum(tanh({y})))((x, w))")
    for_infinite_weights = re.compile(r"= blank\n.*\n  } else {\n(    .*\n)*")
    assert not scatter.search(for_infinite_weights.sub("", code))


def test_a_strided_convolution_multiplies_before_it_overlaps_the_windows(td):
    source = """
        import nn
        export fn main(x: f32[2, 16, 21, 21], w: f32[32, 16, 3, 3], g: f32[2, 32, 10, 10]) {
          vjp(|x| nn.conv2d(x, w, stride=2), x, g)[1]
        }"""
    before, _, after = listing(td, source).partition("update")
    assert "mul" in before
    assert "mul" not in after


def test_an_embedding_makes_only_its_result(td):
    source = """
        import nn
        fn main(table: f32[V, C], ids: i64[N]) {
          grad(|t| sum(nn.embedding(ids, t) ** 2))(table)
        }"""
    table = sample("f32", 20000, 16)
    report = td.bench(source, table=table, ids=np.array([5, 9, 5]))
    assert report["kernels"] <= 4
    assert report["peak_bytes"] < 1.01 * table.nbytes


@pytest.mark.parametrize("causal", ["true", "false"])
def test_attention_stores_no_scores(td, causal):
    source = f"""
        import nn
        fn main(x: f32[1, S, 8]) {{
          grad(|x| sum(nn.attention(x, 2 * x, x, causal={causal})))(x)
        }}"""
    rows = 4096
    report = td.bench(source, x=sample("f32", 1, rows, 8), options=["--threads", 2])
    assert report["peak_bytes"] < 4 * rows * rows / 4


@pytest.mark.parametrize(
    "loop",
    [
        "var h = x; for _ in range(n) { h = sin(h) * x }; sum(h)",
        "var (h, i) = (x, 0); while i < n { h = sin(h) * x; i += 1 }; sum(h)",
        "var t = zeros([n + 1, 500]); for i in range(n) { t[i + 1] = sin(t[i]) + x }; sum(t * t)",
    ],
    ids=["for", "while", "rows"],
)
def test_the_memory_of_a_loop_is_linear(td, loop):
    source = f"fn main(x: f32[500], n: i64) {{ grad(|x| {{ {loop} }})(x) }}"
    x = sample("f32", 500)
    for steps in [100, 1000]:
        assert td.bench(source, x=x, n=steps)["peak_bytes"] < 8 * steps * x.nbytes


def test_repeated_elements_are_gathered(td):
    source = """
        export fn main(x: f32[H, W], g: f32[2 * H, 3 * W]) {
          vjp(|x| (x[i // 2, j // 3] for i < 2 * H, j < 3 * W), x, g)[1]
        }"""
    assert "+=" not in listing(td, source)
    x, g = sample("f32", 5, 7), sample("f32", 10, 21)
    np.testing.assert_allclose(
        td.run(source, x=x, g=g), g.reshape(5, 2, 7, 3).sum((1, 3)), atol=1e-5
    )


def test_distances_store_no_differences(td):
    source = "fn main(x) { grad(|x| sum(exp(-sum((x[:, none] - x) ** 2, axis=2) / 64)))(x) }"
    x = sample("f32", 300, 64)
    differences = np.float64(x[:, None] - x)
    weights = np.exp(-(differences**2).sum(2, keepdims=True) / 64)
    np.testing.assert_allclose(td.run(source, x=x), -(weights * differences).sum(1) / 16, atol=1e-4)
    assert td.bench(source, x=x)["peak_bytes"] < 300 * x.nbytes / 8


def test_a_window_does_not_copy_the_image_for_each_pixel(td):
    source = """
        fn smooth(x: f32[H, W]) {
          let near = (exp(-(x[i + p, j + q] - x[i + 2, j + 2]) ** 2)
                      for i < H - 4, j < W - 4, p < 5, q < 5)
          (sum(near[i, j, p, q] * x[i + p, j + q] for p, q) / sum(near[i, j]) for i, j)
        }
        fn main(x: f32[H, W]) { grad(|x| sum(smooth(x) ** 2))(x) }"""
    x = sample("f32", 200, 200)
    assert td.bench(source, x=x)["peak_bytes"] < 100 * x.nbytes


def test_a_product_of_three_has_contractions_for_derivatives(td):
    source = """
        export fn main(p: f32[40, 6], x: f32[40, 30], w: f32[6, 30, 50], g: f32[40, 50]) {
          vjp(|(p, x)| (sum(p[n, e] * x[n, i] * w[e, i, o] for e, i) for n, o), (p, x), g)[1]
        }"""
    p, x, w, g = (sample("f32", *shape) for shape in [(40, 6), (40, 30), (6, 30, 50), (40, 50)])
    pairs = np.einsum("no,eio->nei", np.float64(g), w)
    by_p, by_x = td.run(source, p=p, x=x, w=w, g=g)
    np.testing.assert_allclose(by_p, np.einsum("nei,ni->ne", pairs, x), atol=1e-3)
    np.testing.assert_allclose(by_x, np.einsum("nei,ne->ni", pairs, p), atol=1e-3)
    assert "product_tile" in td.command("compile", source, options=["--emit", "kernels"]).stdout


def test_a_penalty_on_a_gradient_holds_no_matrix_for_each_row(td):
    source = """
        fn main(x: f32[M, N], w: f32[N, N]) {
          grad(|w| sum(grad(|x| sum(tanh(x @ w)))(x) ** 2))(w)
        }"""
    x, w = np.random.default_rng(0).normal(0, 0.1, (2, 2000, 48)).astype(np.float32)
    w = w[:48]
    y = np.tanh(np.float64(x) @ w)
    slope = 1 - y**2
    penalised = 2 * slope @ w.T
    expected = penalised.T @ slope + x.T @ (penalised @ w * -2 * y * slope)
    np.testing.assert_allclose(td.run(source, x=x, w=w), expected, atol=1e-5 * abs(expected).max())
    assert td.bench(source, x=x, w=w)["peak_bytes"] < 10 * x.nbytes


def test_a_tangent_of_both_operands_is_two_contractions(td):
    source = """
        export fn main(x: f32[70, 90], w: f32[90, 80], dx: f32[70, 90], dw: f32[90, 80]) {
          jvp(|(x, w)| x @ w, (x, w), (dx, dw))[1]
        }"""
    x, w, dx, dw = (
        np.float32(np.random.default_rng(seed).integers(-3, 4, shape))
        for seed, shape in enumerate([(70, 90), (90, 80)] * 2)
    )
    assert (td.run(source, x=x, w=w, dx=dx, dw=dw) == dx @ w + x @ dw).all()
    assert len(re.findall(r"< 90 stored", listing(td, source))) == 2

"""Runs each example with the command in its head comment, and compares the result with NumPy's."""

import re
import shlex
import sys
from statistics import NormalDist

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

from support import ROOT, run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("examples")
    run(path, sys.executable, ROOT / "examples" / "make_inputs.py", ".")
    (path / "examples").symlink_to(ROOT / "examples")
    return path


@pytest.fixture
def example(td, folder):
    td.folder = folder

    def run_example(name, *more, status=0):
        command = re.search(r"^#   tdc (.*)", (ROOT / "examples" / f"{name}.td").read_text(), re.M)
        return td.cli(*shlex.split(command[1]), *td.placing, *more, status=status)

    return run_example


def test_demo_finds_the_three_places(example):
    assert example("demo").stdout.splitlines() == [
        "Clustering 30000 points",
        "cluster 0 has 10000 points around [1.0, 2.0]",
        "cluster 1 has 10000 points around [6.0, 3.0]",
        "cluster 2 has 10000 points around [3.0, 8.0]",
    ]


def test_kmeans(example, folder):
    example("kmeans")
    points = np.load(folder / "points.npy").astype(np.float64)
    centres = points[:5]
    for _ in range(20):
        labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        centres = np.stack([points[labels == k].mean(axis=0) for k in range(5)])
    clusters = load_file(folder / "clusters.safetensors")
    assert_array_equal(clusters["labels"], labels)
    assert_allclose(clusters["centres"], centres, atol=1e-4)


def test_heat(example, folder):
    example("heat")
    u = np.load(folder / "plate.npy").astype(np.float64)
    for _ in range(500):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    assert_allclose(np.load(folder / "warmed.npy"), u, atol=1e-3)


def test_heat_refuses_an_unstable_rate(example):
    assert "unstable" in example("heat", "rate=0.3", status=1).stderr


def test_conjugate_gradient(example, folder):
    example("conjugate_gradient")
    exact = np.linalg.solve(np.load(folder / "matrix.npy"), np.load(folder / "vector.npy"))
    assert_allclose(np.load(folder / "solution.npy"), exact, atol=1e-7)


def test_edges(example, folder):
    def correlate(x, weights):
        return (sliding_window_view(x, weights.shape) * weights).sum(axis=(2, 3))

    example("edges")
    bell, sobel = np.array([1, 4, 6, 4, 1]) / 16, np.outer([1, 2, 1], [-1, 0, 1])
    smooth = correlate(np.load(folder / "image.npy") @ [0.299, 0.587, 0.114], np.outer(bell, bell))
    strength = np.hypot(correlate(smooth, sobel), correlate(smooth, sobel.T))
    edges = np.load(folder / "edges.npy")
    assert edges.dtype == np.uint8
    assert strength.max() > 255
    assert_allclose(edges, np.minimum(strength, 255), atol=0.501)


def test_pagerank(example, folder):
    example("pagerank")
    source, target = np.load(folder / "links.npy").T
    pages = max(source.max(), target.max()) + 1
    degree, rank = np.bincount(source, minlength=pages), np.full(pages, 1 / pages)
    for _ in range(50):
        received = np.bincount(target, rank[source] / degree[source], pages)
        rank = 0.85 * (received + rank[degree == 0].sum() / pages) + 0.15 / pages
    assert_allclose(np.load(folder / "ranks.npy"), rank, rtol=1e-10)


def test_classify(example, folder):
    example("classify")
    net, x = load_file(folder / "net.safetensors"), np.load(folder / "features.npy")
    hidden = np.maximum(x.astype(np.float64) @ net["hidden.weight"].T + net["hidden.bias"], 0)
    e = np.exp(hidden @ net["output.weight"].T + net["output.bias"])
    expected = e / e.sum(axis=1, keepdims=True)
    assert_allclose(np.load(folder / "probabilities.npy"), expected, atol=1e-5)


def test_monte_carlo_agrees_with_the_formula(td, example):
    td.placing = ()  # A simulated GPU would take too long over a million paths.
    (printed,) = {example("monte_carlo", "--threads", n).stdout for n in (1, 3)}
    price, error = map(float, re.findall(r"=([\d.]+)", printed))
    d = (np.log(100 / 105) + 0.03 + 0.2**2 / 2) / 0.2
    exact = 100 * NormalDist().cdf(d) - 105 * np.exp(-0.03) * NormalDist().cdf(d - 0.2)
    assert abs(price - exact) < 3 * error < 0.05

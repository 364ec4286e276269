"""Each kind of kernel gives NumPy's results, and is of the kind that it should be."""

import ml_dtypes
import numpy as np
import pytest
from arrays import assert_equal, normal, whole

from support import MODES


def sector_use(launch):
    used = launch["load_used_bytes"] + launch["store_used_bytes"]
    return used / 32 / (launch["load_sectors"] + launch["store_sectors"])


@MODES
@pytest.mark.parametrize("size", [0, 1, 33, 4099])
def test_element_wise_code_of_every_width(gpu, size, options):
    types = [np.uint8, np.int16, np.int32, np.int64, np.float16, ml_dtypes.bfloat16, np.float64]
    xs = [np.abs(whole(size)).astype(dtype) for dtype in types]
    source = "fn main(xs) { [(x * x + 1, x > 1) for x in xs] }"
    for x, (y, above) in zip(xs, gpu.run(source, xs=xs, options=options), strict=True):
        assert y.dtype == x.dtype
        assert_equal((y, above), (x * x + x.dtype.type(1), x > 1))


@pytest.mark.parametrize(
    "body", ["tanh(x + w) * 2", "nn.softmax(x)", "nn.layer_norm(x, w, w)", "x @ w", "x.T + 1"]
)
def test_fused_work_is_one_launch_that_wastes_no_traffic(gpu, body):
    x, w = normal(256, 1024), normal(1024)
    result = gpu.run(f"import nn\nfn main(x: f32[M, N], w: f32[N]) {{ {body} }}", x=x, w=w)
    (launch,) = gpu.journal()["launch"]
    traffic = 32 * (launch["distinct_load_sectors"] + launch["distinct_store_sectors"])
    assert x.nbytes <= traffic <= x.nbytes + w.nbytes + result.nbytes
    assert sector_use(launch) >= 0.9
    assert launch["local_bytes"] == 0


def test_loads_and_stores_are_wide(gpu):
    source = "fn main(x: f32[N]) { x + 1 }"
    ptx = gpu.command("compile", source, x=normal(8192), options=["--emit", "ptx"]).stdout
    assert "ld.global.nc.v4" in ptx
    assert "st.global.v4" in ptx


@MODES
@pytest.mark.parametrize("shape", [(1, 1), (3, 40_001), (40_001, 3), (300, 257), (7, 5)])
def test_reductions(gpu, shape, options):
    source = """fn main(x: f32[M, N]) {
      (sum(x), sum(x, axis=0), sum(x, axis=1), max(x, axis=0), argmax(x), argmin(x, axis=0),
       argmin(x, axis=1), sum(i32(x) > 0))
    }"""
    x = whole(*shape, limit=9)
    expected = x.sum(), x.sum(0), x.sum(1), x.max(0), x.argmax(), x.argmin(0), x.argmin(1)
    assert_equal(gpu.run(source, x=x, options=options), (*expected, (x > 0).sum()))


@pytest.mark.parametrize("body", ["sum(x)", "sum(x, axis=0)", "sum(x.T * 2)", "cumsum(x[:, 0])"])
def test_a_long_reduction_or_scan_has_many_blocks(gpu, body):
    gpu.run(f"fn main(x: f32[M, N]) {{ {body} }}", x=whole(200_000, 2))
    busiest = max(gpu.journal()["launch"], key=lambda launch: launch["load_bytes"])
    assert busiest["blocks"] >= 7


def test_reductions_use_shuffles_and_repeat_to_the_bit(gpu):
    source, x = (
        "fn main(x: f32[M, N]) { (sum(x), sum(x, axis=0), sum(x, axis=1)) }",
        normal(300, 999),
    )
    assert "shfl.sync" in gpu.command("compile", source, x=x, options=["--emit", "ptx"]).stdout
    first = gpu.run(source, x=x)
    gpu.env |= {"CUDASIM_REVERSED": "1", "CUDASIM_SMS": "20"}
    assert_equal(gpu.run(source, x=x), first)


@MODES
@pytest.mark.parametrize("size", [0, 1, 100, 2048, 40_001])
def test_scans(gpu, size, options):
    source = """fn main(x: f32[N], m: f32[R, C]) {
      (cumsum(x), cumsum(i64(x)), cumprod(where(x < 0, -1.0, 1.0)),
       cumsum(m, axis=0), cumsum(m, axis=1))
    }"""
    x, m = whole(size), whole(70, 130)
    expected = x.cumsum(), x.cumsum(), np.where(x < 0, -1, 1).cumprod(), m.cumsum(0), m.cumsum(1)
    assert_equal(gpu.run(source, x=x, m=m, options=options), expected)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((5, 7), "f4"),
        ((9, 300), "f2"),
        ((4608,), "f8"),
        ((20_001,), "f4"),
        ((2, 5000), "i2"),
        ((0, 9), "f4"),
    ],
)
def test_sorts_are_stable_with_nan_last(gpu, shape, dtype):
    x = whole(*shape, dtype=dtype, limit=99)
    if x.dtype.kind == "f":
        x[x == 3], x[x == 4] = np.nan, -0.0
    down = np.argsort(np.where(x == x, -x.astype(float), -np.inf), kind="stable")
    results = gpu.run("fn main(x) { (argsort(x), sort(x), argsort(x, descending=true)) }", x=x)
    assert_equal(results, (np.argsort(x, kind="stable"), np.sort(x), down))


@MODES
@pytest.mark.parametrize(("m", "k", "n"), [(5, 300, 7), (130, 19, 67), (64, 0, 64), (33, 9000, 6)])
def test_contractions_in_tiles(gpu, m, k, n, options):
    source = """fn main(a: f32[M, K], b: f32[K, N], c: f32[N, K]) {
      (a @ b, maximum(a @ c.T + 1, 0), f64(a) @ f64(b), i32(a) @ i32(b),
       (sum((a[i, k] - c[j, k]) ** 2 for k) for i, j))
    }"""
    a, b, c = whole(m, k), whole(k, n), whole(n, k)
    expected = a @ b, np.maximum(a @ c.T + 1, 0), a @ b, a @ b, ((a[:, None] - c) ** 2).sum(2)
    assert_equal(gpu.run(source, a=a, b=b, c=c, options=options), expected)


def test_tiles_reuse_their_operands_through_shared_memory(gpu):
    x, w = whole(6, 8, 40, 40), whole(64, 8, 3, 3)
    source = (
        "import nn\nfn main(x: f32[B, C, H, W], w: f32[F, C, 3, 3]) { nn.conv2d(x, w, padding=1) }"
    )
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)
    )
    result = gpu.run(source, x=x, w=w)
    np.testing.assert_array_equal(result, np.einsum("bchwij,fcij->bfhw", windows, w))
    launch = gpu.journal()["launch"][-1]
    assert launch["shared_bytes"] > 0
    assert launch["load_bytes"] < 2 * 4 * result.size * 72 / 16


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@MODES
def test_attention_stores_no_score_matrix(gpu, options):
    source = "import nn\nfn main(q, k, v) { nn.attention(q, k, v, causal=true) }"
    q, k, v = normal(2, 500, 16), normal(2, 510, 16), normal(2, 510, 8)
    scores = np.where(np.tri(500, 510, 10), q @ k.transpose(0, 2, 1) / 4, -np.inf)
    result = gpu.run(source, q=q, k=k, v=v, options=options)
    np.testing.assert_allclose(result, softmax(scores) @ v, atol=1e-5)
    report = gpu.bench(source, q=q, k=k, v=v, options=options)
    assert report["peak_bytes"] < 3 * result.nbytes


def test_a_batch_with_several_products_gives_each_its_own_blocks(gpu):
    source = "import nn\nfn main(a: f32[B, S, C]) { (nn.softmax(a[n] @ a[n].T) @ a[n] for n) }"
    a = normal(2, 200, 20) / 4
    np.testing.assert_allclose(
        gpu.run(source, a=a), softmax(a @ a.transpose(0, 2, 1)) @ a, atol=1e-5
    )
    assert min(launch["blocks"] for launch in gpu.journal()["launch"]) > 2


@MODES
@pytest.mark.parametrize("shape", [(1, 64, 64), (3, 45, 70)])
def test_transposes(gpu, shape, options):
    x = normal(*shape)
    results = gpu.run(
        "fn main(x: f32[B, M, N]) { (transpose(x, [0, 2, 1]), x.T * 2) }", x=x, options=options
    )
    assert_equal(results, (x.mT, 2 * x.mT))


@MODES
def test_rows_too_long_for_shared_memory(gpu, options):
    source = "fn main(x: f32[M, N]) { (cumsum(x[i])[::-1] - x[i] for i) }"
    x = whole(3, 70_000)
    np.testing.assert_array_equal(gpu.run(source, x=x, options=options), x.cumsum(1)[:, ::-1] - x)


def test_a_nest_that_no_kernel_can_run_becomes_a_loop_of_kernels(gpu):
    source = """fn main(n: i64[M]) {
      let y[i] = { let r = cumsum(arange(n[i])); (sum(r * r[::-1]), [n[i], len(r)] * 2) }
      (y, argmax(sum(cumsum(arange(n[i]))[::-1] * arange(n[i])) for i))
    }"""
    n = np.array([3, 0, 40, 7])
    on_gpu = gpu.output(source, n=n)
    assert on_gpu == gpu.output(source, n=n, options=["--device", "cpu"])
    assert len(gpu.journal()["launch"]) > len(n)


@MODES
def test_a_failing_check_reads_as_on_the_cpu_and_stops_what_follows(gpu, options):
    source = """fn main(x: f32[M, N], ids: i64[K]) {
      let rows = cumsum(x[ids], axis=1)
      print("never")
      x[argmax(rows, axis=1) % M]
    }"""
    ids = np.zeros(300, np.int64)
    ids[177] = 50
    done = gpu.command("run", source, x=whole(50, 70), ids=ids, options=options, status=1)
    assert done.stdout == ""
    assert "index 50 is out of range for axis 0 of `x`, whose size is 50" in done.stderr
    assert done.stderr == gpu.error(source, x=whole(50, 70), ids=ids, options=["--device", "cpu"])


@pytest.mark.parametrize("width", [96, 768, 1003, 2048, 5000])
def test_a_row_that_is_passed_over_stays_in_registers(gpu, width):
    x = normal(300, width)
    result = gpu.run("import nn\nfn main(x: f32[M, N]) { nn.softmax(x) }", x=x)
    np.testing.assert_allclose(result, softmax(x), rtol=1e-5)
    (launch,) = gpu.journal()["launch"]
    assert launch["load_bytes"] < 1.4 * x.nbytes  # Only a last, partial turn is read again.
    assert launch["local_bytes"] == 0
    assert launch["shared_bytes"] < x.nbytes


def test_a_row_that_is_read_elsewhere_is_shared(gpu):
    source = """fn main(x: f32[M, N]) {
      let e = exp(x - max(x, axis=1, keepdims=true))
      (e - flip(e, axis=1)) / sum(e, axis=1, keepdims=true)
    }"""
    x = normal(64, 512)
    np.testing.assert_allclose(gpu.run(source, x=x), softmax(x) - softmax(x)[:, ::-1], atol=1e-7)


@MODES
@pytest.mark.parametrize("size", [2**20, 2**20 + 256, 2**20 + 77])
def test_a_thread_with_little_to_do_takes_several_elements(gpu, size, options):
    x = whole(size + 1)
    result = gpu.run("fn main(x: f32[N]) { x[1:] - x[:-1] }", x=x, options=options)
    np.testing.assert_array_equal(result, np.diff(x))
    if not options:
        (launch,) = gpu.journal()["launch"]
        assert launch["blocks"] * launch["threads"] < size / 3


@MODES
@pytest.mark.parametrize("shape", [(700, 300), (4097, 33), (300, 9, 60)])
def test_running_totals_down_columns(gpu, shape, options):
    x = whole(*shape)
    source = "fn main(x) { (cumsum(x, axis=0), cumsum(cumsum(x, axis=1), axis=0)) }"
    assert_equal(gpu.run(source, x=x, options=options), (x.cumsum(0), x.cumsum(1).cumsum(0)))


def test_the_moments_of_columns_read_them_once(gpu):
    x = normal(4096, 512) + 100
    mean, variance = gpu.run(
        "fn main(x: f32[M, N]) { (mean(x, axis=0), variance(x, axis=0)) }", x=x
    )
    np.testing.assert_allclose(mean, x.mean(0, "f8"), rtol=1e-6)
    np.testing.assert_allclose(variance, x.var(0, "f8"), rtol=1e-5)
    read = sum(launch["distinct_load_sectors"] for launch in gpu.journal()["launch"])
    assert 32 * read < 1.1 * x.nbytes


def test_a_window_that_is_cut_short_has_a_thread_to_itself(gpu):
    source = """fn main(x: f32[N], width: i64[1]) {
      (max(x[maximum(i - 9, 0):i + 1]) + sum(x[maximum(i - width[0], 0):i + 1]) for i < N)
    }"""
    x = whole(140_000)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, (9, 0), "edge"), 10)
    expected = windows.max(1) + np.convolve(x, np.ones(4))[: len(x)]
    np.testing.assert_array_equal(gpu.run(source, x=x, width=np.array([3])), expected)
    assert all(x["blocks"] * x["threads"] < 150_000 for x in gpu.journal()["launch"])


@pytest.mark.parametrize(
    ("body", "reference"),
    [("nn.softmax(x)", softmax), ("cumsum(x, axis=1)", lambda x: x.cumsum(1, "f8"))],
)
def test_a_few_long_rows_have_many_blocks(gpu, body, reference):
    x = normal(2, 200_001)
    result = gpu.run(f"import nn\nfn main(x: f32[M, N]) {{ {body} }}", x=x)
    np.testing.assert_allclose(result, reference(x), rtol=1e-5)
    heavy = [launch for launch in gpu.journal()["launch"] if launch["load_bytes"] >= x.nbytes]
    assert min(launch["blocks"] for launch in heavy) > 20


def test_a_filter_of_open_sizes_has_a_thread_for_each_result(gpu):
    source = "fn main(x: f32[N], w: f32[K]) { (sum(x[i + k] * w[k] for k) for i < N - K + 1) }"
    x, w = whole(5000), whole(31)
    np.testing.assert_array_equal(
        gpu.run(source, x=x, w=w, options=["--dynamic"]), np.correlate(x, w)
    )
    (launch,) = gpu.journal()["launch"]
    assert launch["blocks"] * launch["threads"] < 2 * len(x)

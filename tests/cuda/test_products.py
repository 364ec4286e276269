"""Large plain products go to cuBLAS, and to our tiles where that is missing."""

import ml_dtypes
import numpy as np
import pytest

from support import MODES

RNG = np.random.default_rng(5)
FULL_PRECISION, TF32 = 68, 77


def whole(*shape, dtype=np.float32):
    return RNG.integers(-2, 3, shape).astype(dtype)


# The body, the shapes of `a` and `b`, and the reference.
LAYOUTS = {
    "plain": ("a @ b", (250, 260), (260, 270), lambda a, b: a @ b),
    "left transposed": ("a.T @ b", (260, 250), (260, 270), lambda a, b: a.T @ b),
    "right transposed": ("a @ b.T", (250, 260), (270, 260), lambda a, b: a @ b.T),
    "sliced": ("a[1:, 3:] @ b[:-1]", (251, 263), (261, 270), lambda a, b: a[1:, 3:] @ b[:-1]),
    "batched": ("a @ b", (5, 150, 160), (5, 160, 170), lambda a, b: a @ b),
    "one shared": ("a @ b", (150, 160), (5, 160, 170), lambda a, b: a @ b),
    "with an epilogue": ("abs(a @ b) + 1", (250, 260), (260, 270), lambda a, b: abs(a @ b) + 1),
}


@MODES
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(gpu, name, options):
    body, left, right, reference = LAYOUTS[name]
    a, b = whole(*left), whole(*right)
    result = gpu.run(f"fn main(a, b) {{ {body} }}", a=a, b=b, options=options)
    np.testing.assert_array_equal(result, reference(a, b))
    if gpu.is_simulated:
        assert [call["compute"] for call in gpu.journal()["library"]] == [FULL_PRECISION]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("cublas", ["", "none"])
def test_types(gpu, dtype, cublas):
    gpu.env["TD_CUBLAS"] = cublas
    a, b = whole(250, 260, dtype=dtype), whole(260, 270, dtype=dtype)
    result = gpu.run("fn main(a, b) { a @ b }", a=a, b=b)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, (np.float64(a) @ np.float64(b)).astype(dtype))
    if gpu.is_simulated:
        events = gpu.journal()
        assert (len(events["library"]), len(events["launch"])) == ((0, 1) if cublas else (1, 0))


def test_tf32_only_when_asked_for(gpu):
    a, b = np.full((256, 256), 1 + 2.0**-14, np.float32), np.eye(256, dtype=np.float32)
    source = "fn main(a, b) { a @ b }"
    np.testing.assert_array_equal(gpu.run(source, a=a, b=b), a)
    gpu.journal()
    gpu.env["TD_TF32"] = "1"
    assert (gpu.run(source, a=a, b=b) == 1).all()
    assert [call["compute"] for call in gpu.journal()["library"]] == [TF32]


def test_a_small_product_does_not_load_cublas(gpu):
    gpu.run("fn main(a, b) { a @ b }", a=whole(60, 60), b=whole(60, 60), options=["--dynamic"])
    assert not gpu.journal()["library"]


# The body, the leading axes of `a`, and the options.
LONG_SUMS = {
    "sizes left open": ("a @ b", (), ["--dynamic"]),
    "batched": ("a @ b", (2,), []),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_tiles_add_up_a_long_sum_in_stretches(gpu, name):
    body, batch, options = LONG_SUMS[name]
    gpu.env["TD_CUBLAS"] = "none"
    a, b = np.full((*batch, 8, 5000), 0.1, np.float32), np.ones((5000, 8), np.float32)
    result = gpu.run(f"fn main(a, b) {{ {body} }}", a=a, b=b, options=options)
    np.testing.assert_allclose(result, 500, rtol=1e-5)  # A running sum is off by 4e-5.


@pytest.mark.parametrize("options", [[], ["--dynamic"]], ids=["specialised", "dynamic"])
@pytest.mark.parametrize("terms", [0, 512, 513, 1024, 1031])
def test_every_term_is_in_one_stretch(gpu, terms, options):
    a, b = whole(40, terms), whole(terms, 20)
    result = gpu.run("fn main(a, b) { a @ b + 1 }", a=a, b=b, options=options)
    np.testing.assert_array_equal(result, a @ b + 1)

"""The philox generator: its exact stream on each processor, its accuracy, and its fusion."""

import platform
import struct
import zlib
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from golden import GOLDEN
from ml_dtypes import bfloat16
from philox_reference import Philox, blocks, minus_log, quantile

SEED = 0xFEDCBA9876543210
FLAGS = Path("/proc/cpuinfo").read_text().split()
WEIGHTS = np.arange(1, 38, dtype=np.float32)


def for_cpu(name, flag):
    runs = platform.machine() == "x86_64" and flag in FLAGS
    skip = pytest.mark.skipif(not runs, reason=f"this processor cannot run {name}")
    return pytest.param(["--cpu", name], id=name, marks=skip)


MODES = [
    pytest.param(["--threads", "1"], id="one thread"),
    pytest.param(["--threads", "3", "--dynamic"], id="three threads, dynamic"),
    for_cpu("x86-64", "sse2"),
    for_cpu("x86-64-v3", "avx2"),
    for_cpu("x86-64-v4", "avx512vl"),
]


def with_replacement(g):
    shares = np.cumsum(WEIGHTS) / WEIGHTS.sum()
    return np.searchsorted(shares.astype(np.float64), g.rand(50, np.float64))


# One sequence of draws from `g`, with N = 50021 and K = 37. Rows of 37 and the slices start at
# every place in a block.
DRAWS = {
    "rand([N], $)": lambda g: g.rand(50021),
    "rand([0], $)": lambda g: g.rand(0),
    "rand([], $)": lambda g: g.rand(()),
    "rand([N], f64, $)": lambda g: g.rand(50021, np.float64),
    "rand([K], f16, $)": lambda g: g.rand(37, np.float16),
    "rand([K], bf16, $)": lambda g: g.rand(37, bfloat16),
    "rand([9, K], $) - w": lambda g: g.rand((9, 37)) - WEIGHTS,
    "rand([9, K], f64, $) - w": lambda g: g.rand((9, 37), np.float64) - WEIGHTS,
    "rand([K, 40], $).T": lambda g: g.rand((37, 40)).T,
    "rand([N], $)[3:]": lambda g: g.rand(50021)[3:],
    "rand([N], $)[1::2]": lambda g: g.rand(50021)[1::2],
    "rand([N], $)[::-1]": lambda g: g.rand(50021)[::-1],
    "max(rand([K, 3], $), axis=1)": lambda g: g.rand((37, 3)).max(1),
    "uniform(-0.3, 1.7001, [N], $) + 1": lambda g: g.uniform(-0.3, 1.7001, 50021) + 1,
    "uniform(1e7, 1e7 + 2, [K], $)": lambda g: g.uniform(1e7, 1e7 + 2, 37),
    "uniform(-3, 0.1, [K], f16, $)": lambda g: g.uniform(-3, 0.1, 37, np.float16),
    "randn([N], $) + 1": lambda g: g.normal(0, 1, 50021) + 1,
    "normal(0.3, 1.7, [N], f64, $)": lambda g: g.normal(0.3, 1.7, 50021, np.float64),
    "normal(0.3, 1.7, [K], bf16, $)": lambda g: g.normal(0.3, 1.7, 37, bfloat16),
    "normal(w, w, $)": lambda g: g.normal(0, 1, 37) * WEIGHTS + WEIGHTS,
    "exponential(1.7, [N], $)": lambda g: g.exponential(1.7, 50021),
    "exponential(0.5, [N], f64, $) + 1": lambda g: g.exponential(0.5, 50021, np.float64) + 1,
    "bernoulli(0.3, [N], bool, $)": lambda g: g.bernoulli(0.3, 50021),
    "bernoulli(1, [K], bool, $)": lambda g: g.bernoulli(1, 37),
    "bernoulli(w / 37, dtype=bool, $)": lambda g: g.rand(37) < WEIGHTS / 37,
    "nn.dropout(w, 0.2, $)": lambda g: WEIGHTS * g.bernoulli(0.8, 37) * np.float32(1.25),
    "nn.dropout(w, K / 37, $)": lambda g: WEIGHTS * 0,
    "nn.dropout(w, 0.5, K < 0, $)": lambda g: WEIGHTS,
    "randint(-5, 6, [N], $)": lambda g: g.randint(-5, 6, 50021),
    f"randint({-(2**63)}, {2**63 - 1}, [K], $)": lambda g: g.randint(-(2**63), 2**63 - 1, 37),
    "randperm(K, $)": lambda g: g.randperm(37),
    "multinomial(w, 5, $)": lambda g: np.argsort(-WEIGHTS / g.exponential(1, 37))[:5],
    "multinomial(w, 50, true, $)": with_replacement,
}


def test_the_reference_gives_the_published_blocks():
    for known in GOLDEN["philox"]:
        key, counter, output = (
            [int(w, 16) for w in known[k]] for k in ("key", "counter", "output")
        )
        assert blocks(key, counter).tolist() == output


def test_the_reference_has_not_changed():
    g = Philox(SEED)
    assert zlib.crc32(b"".join(np.asarray(f(g)).tobytes() for f in DRAWS.values())) == 608504193


@pytest.mark.parametrize("options", MODES)
def test_the_stream(td, options):
    # The dynamic run also leaves the algorithm to run time.
    algorithm = "algorithm" if "--dynamic" in options else '"philox"'
    source = f"""import nn
        fn main(x: u8[N], w: f32[K], algorithm: str) {{
          let g = Generator({SEED}, algorithm={algorithm})
          ({", ".join(DRAWS).replace("$", "generator=g")}, get_rng_state(generator=g))
        }}"""
    *results, state = td.run(
        source, x=np.zeros(50021, np.uint8), w=WEIGHTS, algorithm="philox", options=options
    )
    g = Philox(SEED)
    for (name, draw), got in zip(DRAWS.items(), results, strict=True):
        want = np.asarray(draw(g))
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        assert got.tobytes() == want.tobytes(), name
    assert state.tobytes() == struct.pack("<8sQQQ", b"tdphilox", 1, SEED, g.draws)


def test_positions_and_streams_have_64_bits(td):
    draws, first = 2**40 + 5, 2**34 - 10
    state = np.frombuffer(struct.pack("<8sQQQ", b"tdphilox", 1, SEED, draws), np.uint8)
    source = f"""fn main(state: u8[_]) {{
          let g = Generator(0, algorithm="philox")
          set_rng_state(state, generator=g)
          rand([2 ** 35], generator=g)[{first}:{first + 100}]
        }}"""
    p = np.arange(first, first + 100)
    counter = [p // 4 % 2**32, p // 4 >> 32, p * 0 + draws % 2**32, p * 0 + (draws >> 32)]
    words = blocks((SEED % 2**32, SEED >> 32), counter)[np.arange(100), p % 4]
    np.testing.assert_array_equal(td.run(source, state=state), (words >> np.uint64(8)) * 2.0**-24)


@pytest.mark.parametrize("dtype, smallest, error", [("f", 2**-32, 6e-7), ("d", 2**-53, 2e-15)])
def test_the_transforms_are_accurate(dtype, smallest, error):
    v = np.concatenate([np.geomspace(smallest, 0.99, 2000), np.linspace(0.01, 0.9999, 2000)])
    v = v.astype(dtype)
    exact = np.array([-NormalDist().inv_cdf(p / 2) for p in v.tolist()])
    np.testing.assert_allclose(quantile(v), exact, rtol=error, atol=error / 4)
    np.testing.assert_allclose(minus_log(v, 0), -np.log(v.astype("d")), rtol=error)


# What is computed from x[M, N] and the generator `g`, and how many copies of `x` that may store.
FUSED = {
    "nn.dropout(x, 0.1, generator=g)": 1,
    "nn.relu(nn.dropout(x + 1, x[0, 0], generator=g)) + x": 1,
    "x + randn([M, N], generator=g) * rand([M, N], generator=g)": 1,
    "sum(exp(x * randn([M, N], generator=g)), axis=1)": 0,
}


@pytest.mark.parametrize("body", FUSED)
@pytest.mark.parametrize("algorithm", ['"philox"', "algorithm"])
def test_draws_fuse(td, algorithm, body):
    source = f"""import nn
        fn main(x: f32[M, N], algorithm: str) {{
          let g = Generator(1, algorithm={algorithm})
          {body}
        }}"""
    x = np.full((300, 1000), 0.25, np.float32)
    report = td.bench(source, x=x, algorithm="philox")
    assert report["kernels"] == 1
    assert report["peak_bytes"] < (FUSED[body] + 0.1) * x.nbytes

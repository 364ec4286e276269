"""What is timed: each td function, with its inputs and how close its results must be."""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FOLDER = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Input:
    """A random array: standard normal times `scale`, or uniform from `span[0]` up to `span[1]`."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    scale: float = 1
    span: tuple[float, float] | None = None
    ascending: bool = False

    def generate(self, rng: np.random.Generator) -> Array:
        values: Array
        if self.span is None:
            values = rng.standard_normal(self.shape) * self.scale
        else:
            values = rng.uniform(*self.span, self.shape)
        return (np.sort(values) if self.ascending else values).astype(self.dtype)


@dataclass(frozen=True)
class Workload:
    """The function `name` of `source`, and of each peer's module in spellings/."""

    name: str
    source: Path
    # A struct's fields are `parameter.field`, in alphabetical order. The peers take them singly.
    inputs: dict[str, Input]
    # The share of an integer result that may differ, where rounding decides it.
    misses: float = 0
    # False where a peer's time is mostly Python's cost of a call.
    comparable: bool = True
    # Each library draws other numbers, so only the distribution is checked against NumPy's.
    is_random: bool = False
    # Eager PyTorch must give the very bits that tdc gave.
    matches_torch: bool = False

    @property
    def is_flat(self) -> bool:
        """Whether no parameter is a struct."""
        return not any("." in name for name in self.inputs)

    def axis_names(self) -> dict[str, list[str]]:
        """What the signature writes for each axis of each tensor."""
        signature = self.source.read_text().partition(f"fn {self.name}(")[2].partition(")")[0]
        return {
            name: axes.split(", ") for name, axes in re.findall(r"(\w+): \w+\[(.*?)\]", signature)
        }

    def named_sizes(self) -> dict[str, int]:
        """The size variables, in order of first use."""
        sizes: dict[str, int] = {}
        for name, axes in self.axis_names().items():
            sizes |= dict(zip(axes, self.inputs[name].shape, strict=True))
        return {name: size for name, size in sizes.items() if name.isidentifier()}


def f32(*shape: int, **options: Any) -> Input:
    return Input(shape, "float32", **options)


def f64(*shape: int, **options: Any) -> Input:
    return Input(shape, "float64", **options)


def integers(dtype: str, limit: int, *shape: int) -> Input:
    return Input(shape, dtype, span=(0, limit))


# The suite's memory-bound workloads, with how often each must read its inputs and write its result.
MEMORY_BOUND = {
    "bias_gelu": 1,
    "softmax": 1,
    "layernorm": 1,
    "column_stats": 1,
    "matvec": 1,
    "heat": 100,
    "black_scholes": 1,
    "dropout": 1,
}


def named(names: list[str], among: list[Workload]) -> list[Workload]:
    """Those that a name, a pattern or a file's stem picks. Each must pick some."""
    picked: list[Workload] = []
    for name in names:
        found = [w for w in among if fnmatch(w.name, name) or name == w.source.stem]
        if not found:
            raise ValueError(f"no workload matches {name}: {' '.join(w.name for w in among)}")
        picked += [w for w in found if w not in picked]
    return picked


def workloads(shrink: float = 1) -> list[Workload]:
    """Every workload, with its long axes `shrink` times shorter."""

    def n(size: int) -> int:
        return max(int(size / shrink), 4)

    def suite(
        name: str, misses: float = 0, comparable: bool = True, /, **inputs: Input
    ) -> Workload:
        return Workload(name, FOLDER / "workloads.td", inputs, misses, comparable)

    def kind(name: str, misses: float = 0, /, **inputs: Input) -> Workload:
        return Workload(name, FOLDER / "kinds.td", inputs, misses)

    def pattern(name: str, misses: float = 0, /, **inputs: Input) -> Workload:
        return Workload(name, FOLDER / "patterns.td", inputs, misses)

    def idiom(name: str, /, **inputs: Input) -> Workload:
        return Workload(name, FOLDER / "idioms.td", inputs)

    def net(name: str, **options: Any) -> dict[str, Input]:
        shapes = {"b1": (256,), "b2": (10,), "w1": (784, 256), "w2": (256, 10)}
        return {f"{name}.{field}": f32(*shape, **options) for field, shape in shapes.items()}

    def draw(name: str) -> Workload:
        inputs = {"like": integers("uint8", 1, n(4 * 2**20))}
        return Workload(name, FOLDER / "kinds.td", inputs, is_random=True, matches_torch=True)

    rows, square = f32(n(4096), n(1024)), f32(n(1024), n(1024))
    heads, options = f32(1, 12, n(512), 64), n(4 * 2**20)
    halves = Input((n(2048), n(2048)), "float16")
    bytes_ = Input((n(512), n(512)), "int8", span=(-127, 127))
    places = n(10**6)
    return [
        suite("bias_gelu", x=rows, b=f32(n(1024))),
        suite("softmax", x=rows),
        suite("layernorm", x=f32(n(4096), 768), w=f32(768), b=f32(768)),
        suite("column_stats", x=f32(n(8192), n(1024))),
        suite("matmul", a=square, b=square),
        suite(
            "mlp",
            x=f32(n(256), 768),
            w1=f32(768, n(3072), scale=0.04),
            b1=f32(n(3072)),
            w2=f32(n(3072), 768, scale=0.02),
            b2=f32(768),
        ),
        suite("attention", q=heads, k=heads, v=heads),
        suite("conv2d", x=f32(8, 64, n(56), n(56)), w=f32(64, 64, 3, 3, scale=0.04), b=f32(64)),
        suite("matvec", a=f32(n(4096), n(4096)), x=f32(n(4096))),
        suite("heat", start=f32(n(1024), n(1024), span=(0, 1))),
        suite("nbody", position=f32(3, n(4096)), mass=f32(n(4096), span=(0.5, 1.5))),
        suite("kmeans", 1e-4, points=f32(n(100_000), 32), centres=f32(64, 32)),
        suite(
            "black_scholes",
            spot=f32(options, span=(5, 30)),
            strike=f32(options, span=(1, 100)),
            years=f32(options, span=(0.25, 10)),
        ),
        replace(
            suite("dropout", x=f32(n(4 * 2**20)), key=integers("int64", 1000, 1)), is_random=True
        ),
        suite(
            "train_step",
            x=f32(n(128), 784),
            labels=integers("int64", 10, n(128)),
            **net("net", scale=0.05),
            **net("m", scale=0.001),
            **net("v", span=(1e-6, 1e-5)),
        ),
        suite("tiny", 0, False, a=f32(16), b=f32(16), c=f32(16)),
        kind("swiglu", gate=f32(n(1024), n(2816)), up=f32(n(1024), n(2816))),
        kind(
            "haversine",
            latitude=f64(n(10**6), span=(-0.5, 1.5)),
            longitude=f64(n(10**6), span=(-2, 2)),
        ),
        kind("grey", image=integers("uint8", 256, n(2160), n(3840), 3)),
        kind(
            "mandelbrot",
            2e-3,
            real=f32(n(1000), span=(-2, 0.6), ascending=True),
            imaginary=f32(n(750), span=(-1.2, 1.2), ascending=True),
        ),
        kind("rms_norm", x=f32(n(3001), n(1003)), w=f32(n(1003))),
        kind(
            "cross_entropy",
            logits=f32(n(512), n(10_000), scale=3),
            labels=integers("int64", n(10_000), n(512)),
        ),
        kind("unit_vectors", v=f32(n(10**6), 3)),
        kind("rescale_columns", x=f32(n(20_000), n(200))),
        kind("squared_error", a=f64(n(2 * 10**6)), b=f64(n(2 * 10**6))),
        kind("sobel", x=f32(n(1080), n(1920))),
        kind("laplace3d", u=f64(n(130), n(130), n(130))),
        kind("life", cells=integers("uint8", 2, n(2048), n(2048))),
        kind("fir", x=f32(n(2 * 10**6) + 30), taps=f32(31)),
        kind("odd_matmul", a=f64(n(501), n(703)), b=f64(n(703), n(333))),
        kind("covariance", x=f32(n(20_000), n(128))),
        kind("batched", a=f32(n(512), 48, 32), b=f32(n(512), 32, 40)),
        kind("vecmat", x=f32(n(4096)), a=f32(n(4096), n(3000))),
        kind("symmetrise", a=f32(n(2000), n(2000))),
        kind("channels_last", x=f32(16, 64, n(56), n(56))),
        kind(
            "embedding_bag",
            table=f32(n(50_000), 64),
            ids=integers("int64", n(50_000), n(8192), 20),
        ),
        kind(
            "histogram",
            bins=integers("int64", 256, n(2 * 10**6)),
            weights=f32(n(2 * 10**6), span=(0, 1)),
        ),
        kind("integral_image", x=f32(n(1080), n(1920), span=(0, 1))),
        kind("offsets", lengths=integers("int64", 100, n(2 * 10**6))),
        draw("rand"),
        draw("randn"),
        pattern("sort_rows", x=f32(n(1000), n(1001))),
        pattern("sort_long", x=f32(n(10**6))),
        pattern("ranking", keys=integers("int32", 2**31 - 1, n(10**6))),
        pattern("top_ten", scores=f32(n(64), n(50_000) + 10)),
        pattern("top_hundred", scores=f32(n(256), n(20_000) + 100)),
        pattern("positives", x=f32(n(4 * 10**6))),
        pattern("best_rows", x=f64(n(4001), n(499))),
        pattern("any_close", a=f32(n(2000), 4), b=f32(n(3000), 4)),
        pattern("half_norm", x=halves, residual=halves, w=Input((n(2048),), "float16")),
        pattern("brain_matvec", w=Input((n(8192), n(2048)), "bfloat16"), x=f32(n(2048))),
        pattern("quantised", a=bytes_, b=bytes_),
        pattern(
            "mix_audio",
            5e-3,
            tracks=Input((8, n(10**6)), "int16", span=(-30_000, 30_000)),
            gains=f32(8, span=(0, 0.5)),
        ),
        pattern("hash_buckets", keys=integers("uint32", 2**32 - 1, n(4 * 10**6))),
        pattern("digit_sums", x=integers("uint64", 2**62, n(10**6))),
        pattern("compound", rates=f64(n(4000), n(365), scale=0.01)),
        pattern("smooth", x=f32(n(10_000), n(129))),
        pattern("recurrent", x=f32(n(200), 16, n(256)), w=f32(n(256), n(256), scale=0.05)),
        pattern("viterbi", emissions=f32(n(2000), 48), moves=f32(48, 48)),
        pattern(
            "sparse_matvec",
            rows=Input((n(2 * 10**6),), "int64", span=(0, n(10**5)), ascending=True),
            columns=integers("int64", n(10**5), n(2 * 10**6)),
            values=f32(n(2 * 10**6)),
            x=f32(n(10**5)),
        ),
        pattern("group_sums", x=f32(n(10**5), 64), groups=integers("int64", 1000, n(10**5))),
        pattern("byte_counts", text=integers("uint8", 256, n(8 * 10**6))),
        pattern("interpolate", table=f32(257, span=(1, 2)), x=f32(n(2 * 10**6), span=(0, 1))),
        pattern("stem", x=f32(4, 3, n(224), n(224)), w=f32(64, 3, 7, 7)),
        pattern("depthwise", x=f32(8, 96, n(56), n(56)), w=f32(96, 1, 3, 3)),
        pattern("max_pool", x=f32(4, 64, n(112), n(112))),
        pattern("rotary", x=f32(32, n(1023), 128)),
        pattern("mosaic", a=f32(n(1025), n(1023)), b=f32(n(1025), n(1023))),
        pattern("distances", a=f32(n(2000), 17), b=f32(n(1500), 17)),
        pattern("centroid", points=f32(n(2 * 10**6), 3)),
        pattern("row_peaks", x=f32(n(200_000), 20)),
        pattern("few_rows", x=f32(32, n(2048)), w=f32(n(2048), n(2048))),
        pattern("density", x=f32(n(4000)), samples=f32(n(4000))),
        pattern("transforms", a=f32(n(10**5), 4, 4), b=f32(n(10**5), 4, 4)),
        pattern("small_mlp", x=f32(32, 64), w1=f32(64, 100, scale=0.1), w2=f32(100, 10, scale=0.1)),
        pattern("short_softmax", x=f32(n(10**5), 10)),
        idiom("trailing_mean", x=f32(n(10**6)), width=Input((1,), "int64", span=(20, 21))),
        idiom("dilate", image=integers("uint8", 256, n(1080), n(1920))),
        idiom("piecewise", x=f32(n(2 * 10**6))),
        idiom(
            "nibbles",
            packed=integers("uint8", 256, n(4096), 2048),
            scales=f32(n(4096), 128),
            x=f32(4096),
        ),
        idiom("nearest_other", x=f32(n(2000), 32)),
        idiom("small_systems", matrices=f32(n(10**5), 4, 4), sides=f32(n(10**5), 4)),
        idiom("filter_rows", x=f32(n(256), n(4000))),
        idiom("looped_norm", x=f32(n(2000), n(500))),
        idiom("median_filter", image=integers("uint8", 256, n(1080), n(1920))),
        idiom("spline", x=f32(n(10**6), span=(0, 1)), coefficients=f32(3, 8)),
        idiom(
            "bearings",
            start=f32(places, span=(-1, 1)),
            end=f32(places, span=(-1, 1)),
            turn=f32(places, span=(0.1, 3)),
        ),
        idiom("column_scores", x=f32(n(8192), n(256))),
        idiom("colour_filter", image=integers("uint8", 256, n(720), n(1280), 3), w=f32(7, 7)),
        idiom("orbits", position=f32(n(50000), 3), velocity=f32(n(50000), 3)),
        idiom("corners", boxes=f32(n(500_000), 4)),
        idiom("luma_planes", image=f32(n(720), n(1280), 3)),
        idiom("hadamard", x=f32(n(2048), 1024)),
        *(
            idiom(
                name,
                x=f32(n(200), n(16), n(80)),
                u=f32(4 * 128, 128, scale=0.08),
                w=f32(4 * 128, n(80), scale=0.08),
            )
            for name in ("lstm", "lstm_gradient")
        ),
        idiom(
            "mixture",
            x=f32(n(2000), n(128)),
            centre=f32(n(256), n(128)),
            precision=f32(n(256), n(128), span=(0.5, 2)),
        ),
        idiom("three_factors", x=f32(n(200), n(150), 100), b=f32(n(150), 32), c=f32(100, 32)),
        idiom("weighted_gram", x=f32(n(20000), n(128)), w=f32(n(20000), span=(0, 1))),
        idiom("group_means", x=f32(n(10**6)), groups=integers("int64", 100, n(10**6))),
        idiom("drawdown", prices=f32(n(500), n(2500), span=(1, 2))),
    ]

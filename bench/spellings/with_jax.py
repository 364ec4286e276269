"""The workloads in JAX, each to go through jax.jit whole."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def bias_gelu(x: Array, b: Array) -> Array:
    return jax.nn.gelu(x + b, approximate=True)


def softmax(x: Array) -> Array:
    return jax.nn.softmax(x, axis=1)


def layernorm(x: Array, w: Array, b: Array) -> Array:
    centred = x - x.mean(axis=1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(axis=1, keepdims=True) + 1e-5) * w + b


def column_stats(x: Array) -> tuple[Array, Array]:
    return x.mean(axis=0), x.var(axis=0)


def matmul(a: Array, b: Array) -> Array:
    return a @ b


matvec = odd_matmul = batched = vecmat = transforms = matmul


def mlp(x: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
    return jax.nn.gelu(x @ w1 + b1, approximate=True) @ w2 + b2


def attention(q: Array, k: Array, v: Array) -> Array:
    length, width = q.shape[-2:]
    scores = jnp.where(jnp.tri(length, dtype=bool), q @ k.mT / math.sqrt(width), -jnp.inf)
    return jax.nn.softmax(scores) @ v


def conv2d(x: Array, w: Array, b: Array) -> Array:
    return jax.nn.relu(lax.conv(x, w, (1, 1), "SAME") + b[:, None, None])


def heat(start: Array) -> Array:
    # Padding and adding is several times faster than `.at[].set`.
    def step(_: Array, u: Array) -> Array:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u + jnp.pad(0.1 * around - 0.4 * u[1:-1, 1:-1], 1)

    return lax.fori_loop(0, 100, step, start, unroll=2)


def nbody(position: Array, mass: Array) -> Array:
    # An array for each coordinate is many times faster than one of rank 3.
    x, y, z = (axis[None, :] - axis[:, None] for axis in position)
    weight = mass * lax.rsqrt(x * x + y * y + z * z + 0.01) ** 3
    return jnp.stack([(offset * weight).sum(axis=1) for offset in (x, y, z)])


def kmeans(points: Array, centres: Array) -> Array:
    return jnp.argmin((centres**2).sum(axis=1) - 2 * (points @ centres.T), axis=1)


def normal_cdf(x: Array) -> Array:
    return 0.5 * (1 + lax.erf(x * math.sqrt(0.5)))


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    rate, volatility = 0.02, 0.3
    spread = volatility * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * normal_cdf(d1) - strike * jnp.exp(-rate * years) * normal_cdf(d1 - spread)


def dropout(x: Array, key: Array) -> Array:
    kept = jax.random.uniform(jax.random.key(key[0]), x.shape, jnp.float32) >= 0.1
    return jnp.where(kept, x / 0.9, 0)


def tiny(a: Array, b: Array, c: Array) -> Array:
    return a * b + c


def swiglu(gate: Array, up: Array) -> Array:
    return jax.nn.silu(gate) * up


def haversine(latitude: Array, longitude: Array) -> Array:
    north, east = jnp.sin((latitude - 0.9) / 2), jnp.sin((longitude - 0.2) / 2)
    return 2 * 6371 * jnp.arcsin(jnp.sqrt(north**2 + jnp.cos(latitude) * math.cos(0.9) * east**2))


def grey(image: Array) -> Array:
    x = image.astype(jnp.int32)
    return ((77 * x[..., 0] + 150 * x[..., 1] + 29 * x[..., 2]) >> 8).astype(jnp.uint8)


def mandelbrot(real: Array, imaginary: Array) -> Array:
    # A point that has escaped only grows, or becomes NaN: it is never counted again.
    def step(_: Array, orbit: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, y, steps = orbit
        return x * x - y * y + real, 2 * x * y + imaginary[:, None], steps + (x * x + y * y <= 4)

    zeros = jnp.zeros((len(imaginary), len(real)))
    return lax.fori_loop(0, 64, step, (zeros, zeros, zeros.astype(jnp.int32)), unroll=4)[2]


def rms_norm(x: Array, w: Array) -> Array:
    return x * lax.rsqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * w


def cross_entropy(logits: Array, labels: Array) -> Array:
    chosen = jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
    return (jax.nn.logsumexp(logits, axis=1) - chosen).mean()


def unit_vectors(v: Array) -> Array:
    return v / jnp.sqrt(v[:, 0] ** 2 + v[:, 1] ** 2 + v[:, 2] ** 2)[:, None]


def rescale_columns(x: Array) -> Array:
    low = x.min(axis=0)
    return (x - low) / (x.max(axis=0) - low)


def squared_error(a: Array, b: Array) -> Array:
    return ((a - b) ** 2).mean()


def sobel(x: Array) -> Array:
    def down(columns: Array) -> Array:
        return columns[:-2] + 2 * columns[1:-1] + columns[2:]

    def across(rows: Array) -> Array:
        return rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]

    return jnp.sqrt((down(x[:, 2:]) - down(x[:, :-2])) ** 2 + (across(x[2:]) - across(x[:-2])) ** 2)


def laplace3d(u: Array) -> Array:
    depth = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1]
    height = u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    width = u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    return depth + height + width - 6 * u[1:-1, 1:-1, 1:-1]


def life(cells: Array) -> Array:
    wrapped = jnp.pad(cells, 1, mode="wrap")
    columns = wrapped[:-2] + wrapped[1:-1] + wrapped[2:]
    block = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:]
    return ((block == 3) | ((block == 4) & (cells == 1))).astype(jnp.uint8)


def fir(x: Array, taps: Array) -> Array:
    length = len(x) - len(taps) + 1
    return sum((x[k : k + length] * taps[k] for k in range(1, len(taps))), x[:length] * taps[0])


def covariance(x: Array) -> Array:
    centred = x - x.mean(axis=0)
    return centred.T @ centred / (len(x) - 1)


def symmetrise(a: Array) -> Array:
    return (a + a.T) / 2


def channels_last(x: Array) -> Array:
    return x.transpose(0, 2, 3, 1)


def embedding_bag(table: Array, ids: Array) -> Array:
    return table[ids].sum(axis=1)


def histogram(bins: Array, weights: Array) -> Array:
    return jnp.zeros(256, weights.dtype).at[bins].add(weights)


def integral_image(x: Array) -> Array:
    return x.cumsum(axis=1).cumsum(axis=0)


def offsets(lengths: Array) -> Array:
    return lengths.cumsum() - lengths


def rand(like: Array) -> Array:
    # A key that depends on the input keeps XLA from drawing at compile time.
    return jax.random.uniform(jax.random.key(like[0]), like.shape)


def randn(like: Array) -> Array:
    return jax.random.normal(jax.random.key(like[0]), like.shape)


def train_step(x: Array, labels: Array, *trees: Array) -> tuple[Array, ...]:
    def net_loss(net: tuple[Array, ...]) -> Array:
        b1, b2, w1, w2 = net
        return cross_entropy(jax.nn.relu(x @ w1 + b1) @ w2 + b2, labels)

    loss, gradient = jax.value_and_grad(net_loss)(trees[:4])
    ms = [0.9 * m + 0.1 * g for m, g in zip(trees[4:8], gradient, strict=True)]
    vs = [0.999 * v + 0.001 * g * g for v, g in zip(trees[8:], gradient, strict=True)]
    rate, unbias = 1e-3 / (1 - 0.9**10), 1 / (1 - 0.999**10)
    parts = zip(trees[:4], ms, vs, strict=True)
    return loss, *[p - rate * m / (jnp.sqrt(v * unbias) + 1e-8) for p, m, v in parts], *ms, *vs


def sort_rows(x: Array) -> Array:
    return jnp.sort(x, stable=False)


def sort_long(x: Array) -> Array:
    return jnp.sort(x, stable=False)


def ranking(keys: Array) -> Array:
    return jnp.argsort(keys)


def top_ten(scores: Array) -> Array:
    return lax.top_k(scores, 10)[0]


def top_hundred(scores: Array) -> Array:
    return lax.top_k(scores, 100)[0]


def best_rows(x: Array) -> Array:
    return x.argmax(axis=0)


def any_close(a: Array, b: Array) -> Array:
    w, x, y, z = (abs(a[:, c, None] - b[:, c]) < 0.1 for c in range(4))
    return (w & x & y & z).any(axis=1)


def half_norm(x: Array, residual: Array, w: Array) -> Array:
    return rms_norm(x.astype(jnp.float32) + residual, w).astype(x.dtype)


def brain_matvec(w: Array, x: Array) -> Array:
    return (w * x).sum(axis=1)


def quantised(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, preferred_element_type=jnp.int32)


def mix_audio(tracks: Array, gains: Array) -> Array:
    mixed = sum((gain * track for gain, track in zip(gains, tracks, strict=True)), jnp.float32(0))
    return mixed.round().clip(-32768, 32767).astype(jnp.int16)


def hash_buckets(keys: Array) -> Array:
    h = (keys ^ (keys >> 16)) * jnp.uint32(2246822507)
    return (h ^ (h >> 13)) % 1000003


def digit_sums(x: Array) -> Array:
    return x % 10 + x // 10 % 10 + x // 100 % 10 + x // 1000


def compound(rates: Array) -> Array:
    return jnp.cumprod(1 + rates, axis=1)


def smooth(x: Array) -> Array:
    return lax.scan(lambda y, row: (0.9 * y + 0.1 * row,) * 2, x[0], x)[1]


def recurrent(x: Array, w: Array) -> Array:
    return lax.scan(lambda h, row: (jnp.tanh(h @ w + row), None), jnp.zeros_like(x[0]), x)[0]


def viterbi(emissions: Array, moves: Array) -> Array:
    def step(best: Array, emission: Array) -> tuple[Array, None]:
        return (best[:, None] + moves).max(axis=0) + emission, None

    return lax.scan(step, emissions[0], emissions[1:])[0]


def sparse_matvec(rows: Array, columns: Array, values: Array, x: Array) -> Array:
    return jnp.zeros_like(x).at[rows].add(values * x[columns])


def group_sums(x: Array, groups: Array) -> Array:
    return jax.ops.segment_sum(x, groups, 1000)


def byte_counts(text: Array) -> Array:
    return jnp.bincount(text.astype(jnp.int32), length=256)


def interpolate(table: Array, x: Array) -> Array:
    place = x * (len(table) - 1)
    below = jnp.minimum(place.astype(jnp.int32), len(table) - 2)
    return table[below] + (place - below) * (table[below + 1] - table[below])


def stem(x: Array, w: Array) -> Array:
    return lax.conv(x, w, (2, 2), [(3, 3)] * 2)


def depthwise(x: Array, w: Array) -> Array:
    # Far quicker than lax.conv with groups.
    padded, (height, width) = jnp.pad(x, [(0, 0)] * 2 + [(1, 1)] * 2), x.shape[2:]
    places = [(i, j) for i in range(3) for j in range(3)]
    terms = (padded[..., i : i + height, j : j + width] * w[:, :, None, i, j] for i, j in places)
    return sum(terms, jnp.float32(0))


def max_pool(x: Array) -> Array:
    sides = [(0, 0)] * 2 + [(1, 1)] * 2
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), sides)


def rotary(x: Array) -> Array:
    # NumPy works the angles out in f64, once, while JAX traces.
    rows, size = x.shape[-2:]
    angles = np.outer(np.arange(rows), 10000.0 ** (-np.arange(0, size, 2) / size))
    cosine, sine = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cosine - second * sine, second * cosine + first * sine], -1)


def mosaic(a: Array, b: Array) -> Array:
    return jnp.pad(jnp.concatenate([a[:, ::-1], jnp.tril(b)], axis=1), 2, "reflect")


def centroid(points: Array) -> Array:
    return points.mean(0)


def row_peaks(x: Array) -> Array:
    return x.max(1)


def few_rows(x: Array, w: Array) -> Array:
    return x @ w


def density(x: Array, samples: Array) -> Array:
    return jnp.exp(-50 * (x[:, None] - samples) ** 2).mean(1)


def distances(a: Array, b: Array) -> Array:
    return jnp.sqrt((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T)


def small_mlp(x: Array, w1: Array, w2: Array) -> Array:
    return softmax(jnp.tanh(x @ w1) @ w2)


def short_softmax(x: Array) -> Array:
    return jax.nn.log_softmax(x)


def trailing_mean(x: Array, width: Array) -> Array:
    # A window's width must be static, so this takes the one that workloads.py gives.
    totals = lax.reduce_window(x, 0.0, lax.add, (20,), (1,), [(19, 0)])
    return totals / jnp.minimum(jnp.arange(1, len(x) + 1, dtype=x.dtype), width.astype(x.dtype))


def dilate(image: Array) -> Array:
    tall = lax.reduce_window(image, np.uint8(0), lax.max, (5, 1), (1, 1), "SAME")
    return lax.reduce_window(tall, np.uint8(0), lax.max, (1, 5), (1, 1), "SAME")


def piecewise(x: Array) -> Array:
    return jnp.where(abs(x) > 1, abs(x) - 0.5, 0.5 * x * x)


def nibbles(packed: Array, scales: Array, x: Array) -> Array:
    groups, pairs = packed.reshape(len(packed), -1, 16), x.reshape(-1, 16, 2)
    terms = (groups & 15) * pairs[..., 0] + (groups >> 4) * pairs[..., 1]
    return ((terms.sum(2) - 8 * pairs.sum((1, 2))) * scales).sum(1)


def nearest_other(x: Array) -> Array:
    squares = (x * x).sum(1)
    return jnp.where(jnp.eye(len(x), dtype=bool), jnp.inf, squares - 2 * x @ x.T).min(1) + squares


def small_systems(matrices: Array, sides: Array) -> Array:
    a = [[matrices[:, i, j] + 9 * (i == j) for j in range(4)] + [sides[:, i]] for i in range(4)]
    for k, i in itertools.combinations(range(4), 2):
        factor = a[i][k] / a[k][k]
        a[i][k + 1 :] = [a[i][j] - factor * a[k][j] for j in range(k + 1, 5)]
    for k in reversed(range(4)):
        a[k][4] = (a[k][4] - sum(a[k][j] * a[j][4] for j in range(k + 1, 4))) / a[k][k]
    return jnp.stack([row[4] for row in a], 1)


def filter_rows(x: Array) -> Array:
    def step(state: tuple[Array, Array], column: Array) -> tuple[tuple[Array, Array], Array]:
        y = 0.2 * column + state[0]
        return (0.4 * column + 0.5 * y + state[1], 0.2 * column - 0.3 * y), y

    return lax.scan(step, (jnp.zeros_like(x[:, 0]),) * 2, x.T)[1].T


def looped_norm(x: Array) -> Array:
    return x * lax.rsqrt((x * x).sum(1, keepdims=True))


def middle(a: Array, b: Array, c: Array) -> Array:
    return jnp.maximum(jnp.minimum(a, b), jnp.minimum(jnp.maximum(a, b), c))


def median_filter(image: Array) -> Array:
    a, b, c = image[:-2], image[1:-1], image[2:]
    low, mid, high = (
        jnp.minimum(jnp.minimum(a, b), c),
        middle(a, b, c),
        jnp.maximum(jnp.maximum(a, b), c),
    )
    return middle(
        jnp.maximum(jnp.maximum(low[:, :-2], low[:, 1:-1]), low[:, 2:]),
        middle(mid[:, :-2], mid[:, 1:-1], mid[:, 2:]),
        jnp.minimum(jnp.minimum(high[:, :-2], high[:, 1:-1]), high[:, 2:]),
    )


def spline(x: Array, coefficients: Array) -> Array:
    piece = (8 * x).astype(jnp.int32).clip(0, 7)
    return coefficients[0][piece] + x * (coefficients[1][piece] + x * coefficients[2][piece])


def bearings(start: Array, end: Array, turn: Array) -> tuple[Array, Array]:
    sine, cosine, height, radius = jnp.sin(start), jnp.cos(start), jnp.sin(end), jnp.cos(end)
    east, ahead = jnp.sin(turn) * radius, jnp.cos(turn) * radius
    north, along = cosine * height - sine * ahead, sine * height + cosine * ahead
    return jnp.arctan2(east, north), jnp.arctan2(jnp.sqrt(east * east + north * north), along)


def column_scores(x: Array) -> Array:
    centred = x - x.mean(0)
    return centred * (centred * centred).mean(0) ** -0.5


def colour_filter(image: Array, w: Array) -> Array:
    height, width, _ = image.shape
    padded = jnp.pad(image, ((3, 3), (3, 3), (0, 0)), "edge").reshape(height + 6, -1)
    rows = lax.optimization_barrier(padded.astype(w.dtype))
    terms = [w[a, b] * rows[a : a + height, 3 * b : 3 * (b + width)] for a, b in np.ndindex(7, 7)]
    return sum(terms[1:], terms[0]).reshape(image.shape)


def orbits(position: Array, velocity: Array) -> Array:
    def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        p, v = state
        v -= p * (0.01 / (1 + p[0] ** 2 + p[1] ** 2 + p[2] ** 2))
        return p + 0.01 * v, v

    return lax.fori_loop(0, 50, step, (position.T, velocity.T))[0].T


def mixture(x: Array, centre: Array, precision: Array) -> Array:
    scaled = centre * precision
    return (x * x) @ precision.T - x @ (2 * scaled).T + (centre * scaled).sum(1)


def corners(boxes: Array) -> Array:
    x, y, width, height = boxes.T
    return jnp.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 1)


def luma_planes(image: Array) -> Array:
    red, green, blue = image[..., 0], image[..., 1], image[..., 2]
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    return jnp.stack([luma, 0.564 * (blue - luma), 0.713 * (red - luma)])


def hadamard(x: Array) -> Array:
    # As two products with the transform of the row's square root.
    h = np.ones((1, 1), x.dtype)
    while h.size < x.shape[1]:
        h = np.block([[h, h], [h, -h]])
    return (jnp.asarray(h) @ (x.reshape(-1, *h.shape) @ h)).reshape(x.shape)


def lstm(x: Array, u: Array, w: Array) -> Array:
    def step(state: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], Array]:
        i, f, g, o = jnp.split(row + state[0] @ turned, 4, axis=1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    start, turned = jnp.zeros((x.shape[1], u.shape[1]), x.dtype), u.T
    return lax.scan(step, (start, start), x @ w.T)[1]


def lstm_gradient(x: Array, u: Array, w: Array) -> tuple[Array, ...]:
    return jax.grad(lambda u, w: (lstm(x, u, w) ** 2).mean(), (0, 1))(u, w)


def three_factors(x: Array, b: Array, c: Array) -> Array:
    return jnp.einsum("ijk,jr,kr->ir", x, b, c)


def weighted_gram(x: Array, w: Array) -> Array:
    return (x * w[:, None]).T @ x


def group_means(x: Array, groups: Array) -> Array:
    return jax.ops.segment_sum(x, groups, 100) / jax.ops.segment_sum(jnp.ones_like(x), groups, 100)


def drawdown(prices: Array) -> Array:
    return 1 - (prices / lax.cummax(prices, 1)).min(1)

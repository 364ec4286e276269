"""The workloads in NumPy. On float64 inputs these are also the reference."""

import functools
import math

import numpy as np

from workloads import Array

try:
    from scipy.special import ndtr
except ImportError:  # `make bench` installs SciPy. Elsewhere this is only a reference.
    ndtr = np.vectorize(lambda x: 0.5 * math.erfc(-x * math.sqrt(0.5)))


def gelu_in_place(x: Array) -> Array:
    inner = x * x
    inner *= 0.044715
    inner += 1
    inner *= x
    inner *= math.sqrt(2 / math.pi)
    np.tanh(inner, out=inner)
    inner += 1
    x *= inner
    x *= 0.5
    return x


def bias_gelu(x: Array, b: Array) -> Array:
    return gelu_in_place(x + b)


def softmax(x: Array) -> Array:
    e = x - x.max(axis=-1, keepdims=True)
    np.exp(e, out=e)
    e /= e.sum(axis=-1, keepdims=True)
    return e


def layernorm(x: Array, w: Array, b: Array) -> Array:
    y = x - x.mean(axis=1, keepdims=True)
    y *= 1 / np.sqrt(np.vecdot(y, y)[:, None] / x.shape[1] + 1e-5)
    y *= w
    y += b
    return y


def column_stats(x: Array) -> tuple[Array, Array]:
    mean = x.mean(axis=0)
    centred = x - mean
    return mean, np.einsum("ij,ij->j", centred, centred) / len(x)


def matmul(a: Array, b: Array) -> Array:
    return a @ b


matvec = odd_matmul = batched = vecmat = transforms = matmul


def mlp(x: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
    return gelu_in_place(x @ w1 + b1) @ w2 + b2


def attention(q: Array, k: Array, v: Array) -> Array:
    length, width = q.shape[-2:]
    scores = (q / math.sqrt(width)) @ k.mT
    scores += np.triu(np.full((length, length), -np.inf, q.dtype), 1)
    return softmax(scores) @ v


def conv2d(x: Array, w: Array, b: Array) -> Array:
    batch, _, height, width = x.shape
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (height, width), axis=(2, 3))
    y = w.reshape(len(w), -1) @ windows.reshape(batch, -1, height * width)
    y += b[:, None]
    return np.maximum(y, 0, out=y).reshape(batch, -1, height, width)


def heat(start: Array) -> Array:
    u = start.copy()
    for _ in range(100):
        around = u[:-2, 1:-1] + u[2:, 1:-1]
        around += u[1:-1, :-2]
        around += u[1:-1, 2:]
        around *= 0.1
        u[1:-1, 1:-1] *= 0.6
        u[1:-1, 1:-1] += around
    return u


def nbody(position: Array, mass: Array) -> Array:
    pull = np.empty_like(position)
    block = 16  # Bodies whose offsets fit in the cache.
    for first in range(0, len(mass), block):
        offset = position[:, None, :] - position[:, first : first + block, None]
        square = np.einsum("aij,aij->ij", offset, offset) + 0.01
        pull[:, first : first + block] = np.vecdot(offset, mass / (square * np.sqrt(square)))
    return pull


def kmeans(points: Array, centres: Array) -> Array:
    distance = points @ (-2 * centres.T)
    distance += np.vecdot(centres, centres)
    return distance.argmin(axis=1)


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    rate, volatility = 0.02, 0.3
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * ndtr(d1) - strike * np.exp(-rate * years) * ndtr(d1 - spread)


def dropout(x: Array, key: Array) -> Array:
    kept = x * (np.random.default_rng(key).random(x.shape, np.float32) >= 0.1)
    kept *= 1 / 0.9
    return kept


def tiny(a: Array, b: Array, c: Array) -> Array:
    return a * b + c


def swiglu(gate: Array, up: Array) -> Array:
    return gate * up / (1 + np.exp(-gate))


def haversine(latitude: Array, longitude: Array) -> Array:
    north, east = np.sin((latitude - 0.9) / 2), np.sin((longitude - 0.2) / 2)
    return 2 * 6371 * np.arcsin(np.sqrt(north**2 + np.cos(latitude) * math.cos(0.9) * east**2))


def grey(image: Array) -> Array:
    red, green, blue = (image[..., channel].astype(np.uint16) for channel in range(3))
    return ((77 * red + 150 * green + 29 * blue) >> 8).astype(np.uint8)


def mandelbrot(real: Array, imaginary: Array) -> Array:
    c = (real + 1j * imaginary[:, None]).ravel()
    z, live, steps = np.zeros_like(c), np.arange(len(c)), np.full(len(c), 64, np.int32)
    for step in range(1, 64):
        z = z * z + c
        inside = z.real**2 + z.imag**2 <= 4
        steps[live[~inside]] = step
        z, c, live = z[inside], c[inside], live[inside]
    return steps.reshape(len(imaginary), len(real))


def rms_norm(x: Array, w: Array) -> Array:
    y = x / np.sqrt(np.vecdot(x, x)[:, None] / x.shape[1] + 1e-6)
    y *= w
    return y


def cross_entropy(logits: Array, labels: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    chosen = shifted[np.arange(len(labels)), labels]
    return np.mean(np.log(np.exp(shifted, out=shifted).sum(axis=1)) - chosen)


def unit_vectors(v: Array) -> Array:
    return v / np.sqrt(np.einsum("ij,ij->i", v, v))[:, None]


def rescale_columns(x: Array) -> Array:
    low = x.min(axis=0)
    y = x - low
    y /= x.max(axis=0) - low
    return y


def squared_error(a: Array, b: Array) -> Array:
    error = a - b
    return error @ error / len(a)


def sobel(x: Array) -> Array:
    down = x[:-2] + 2 * x[1:-1] + x[2:]
    across = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
    return np.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)


def laplace3d(u: Array) -> Array:
    total = -6 * u[1:-1, 1:-1, 1:-1]
    for side in (slice(None, -2), slice(2, None)):
        total += u[side, 1:-1, 1:-1]
        total += u[1:-1, side, 1:-1]
        total += u[1:-1, 1:-1, side]
    return total


def life(cells: Array) -> Array:
    columns = cells + np.roll(cells, 1, 0) + np.roll(cells, -1, 0)
    block = columns + np.roll(columns, 1, 1) + np.roll(columns, -1, 1)
    return ((block == 3) | ((block == 4) & (cells == 1))).view(np.uint8)


def fir(x: Array, taps: Array) -> Array:
    return np.correlate(x, taps)


def covariance(x: Array) -> Array:
    centred = x - x.mean(axis=0)
    return centred.T @ centred / (len(x) - 1)


def symmetrise(a: Array) -> Array:
    return (a + a.T) / 2


def channels_last(x: Array) -> Array:
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


def embedding_bag(table: Array, ids: Array) -> Array:
    return table.take(ids.T, axis=0).sum(axis=0)


def histogram(bins: Array, weights: Array) -> Array:
    return np.bincount(bins, weights, 256)


def integral_image(x: Array) -> Array:
    y = x.cumsum(axis=1)
    for row in range(1, len(y)):
        y[row] += y[row - 1]
    return y


def offsets(lengths: Array) -> Array:
    return lengths.cumsum() - lengths


def rand(like: Array) -> Array:
    return np.random.default_rng(1).random(like.shape, np.float32)


def randn(like: Array) -> Array:
    return np.random.default_rng(1).standard_normal(like.shape, np.float32)


def train_step(x: Array, labels: Array, *trees: Array) -> tuple[Array, ...]:
    b1, b2, w1, w2 = net = trees[:4]
    hidden, rows = np.maximum(x @ w1 + b1, 0), np.arange(len(x))
    slope = softmax(hidden @ w2 + b2)
    loss = -np.log(slope[rows, labels]).mean()
    slope[rows, labels] -= 1
    slope /= len(x)
    inner = slope @ w2.T * (hidden > 0)
    gradient = (inner.sum(axis=0), slope.sum(axis=0), x.T @ inner, hidden.T @ slope)
    ms = [0.9 * m + 0.1 * g for m, g in zip(trees[4:8], gradient, strict=True)]
    vs = [0.999 * v + 0.001 * g * g for v, g in zip(trees[8:], gradient, strict=True)]
    rate, unbias = 1e-3 / (1 - 0.9**10), 1 / (1 - 0.999**10)
    moved = (
        p - rate * m / (np.sqrt(v * unbias) + 1e-8) for p, m, v in zip(net, ms, vs, strict=True)
    )
    return loss, *moved, *ms, *vs


def sort_rows(x: Array) -> Array:
    return np.sort(x)


def sort_long(x: Array) -> Array:
    return np.sort(x)


def ranking(keys: Array) -> Array:
    return np.argsort(keys, kind="stable")


def top_ten(scores: Array) -> Array:
    return np.sort(np.partition(scores, -10)[:, -10:])[:, ::-1]


def positives(x: Array) -> Array:
    return np.compress(x > 0.5, x)


def top_hundred(scores: Array) -> Array:
    return np.sort(np.partition(scores, -100)[:, -100:])[:, ::-1]


def best_rows(x: Array) -> Array:
    return x.argmax(axis=0)


def any_close(a: Array, b: Array) -> Array:
    return np.logical_and.reduce([abs(a[:, c, None] - b[:, c]) < 0.1 for c in range(4)]).any(axis=1)


def half_norm(x: Array, residual: Array, w: Array) -> Array:
    wide = np.result_type(x, np.float32)
    return rms_norm(x.astype(wide) + residual, w.astype(wide)).astype(x.dtype)


def brain_matvec(w: Array, x: Array) -> Array:
    return w.astype(x.dtype) @ x


def quantised(a: Array, b: Array) -> Array:
    # Exact at these sizes, and far quicker than NumPy's product of integers.
    return (a.astype(np.float32) @ b.astype(np.float32)).astype(np.int32)


def mix_audio(tracks: Array, gains: Array) -> Array:
    return (gains @ tracks.astype(gains.dtype)).round().clip(-32768, 32767).astype(np.int16)


def hash_buckets(keys: Array) -> Array:
    h = (keys ^ (keys >> 16)) * np.uint32(2246822507)
    return (h ^ (h >> 13)) % 1000003


def digit_sums(x: Array) -> Array:
    return x % 10 + x // 10 % 10 + x // 100 % 10 + x // 1000


def compound(rates: Array) -> Array:
    return np.cumprod(1 + rates, axis=1)


def smooth(x: Array) -> Array:
    y = 0.1 * x
    y[0] = x[0]
    for t in range(1, len(x)):
        y[t] += 0.9 * y[t - 1]
    return y


def recurrent(x: Array, w: Array) -> Array:
    h = np.zeros_like(x[0])
    for step in x:
        h = np.tanh(h @ w + step)
    return h


def viterbi(emissions: Array, moves: Array) -> Array:
    best = emissions[0]
    for emission in emissions[1:]:
        best = (best[:, None] + moves).max(axis=0) + emission
    return best


def sparse_matvec(rows: Array, columns: Array, values: Array, x: Array) -> Array:
    return np.bincount(rows, values * x.take(columns), len(x))


def group_sums(x: Array, groups: Array) -> Array:
    sums = np.zeros((1000, x.shape[1]), x.dtype)
    np.add.at(sums, groups, x)
    return sums


def byte_counts(text: Array) -> Array:
    return np.bincount(text, minlength=256)


def interpolate(table: Array, x: Array) -> Array:
    place = x * (len(table) - 1)
    below = np.minimum(place.astype(np.int64), len(table) - 2)
    low = table.take(below)
    return low + (place - below.astype(x.dtype)) * (table.take(below + 1) - low)


def windows_of(x: Array, size: int, stride: int, outside: float = 0) -> Array:
    """[B, C, H, W, size, size]"""
    padded = np.pad(x, [(0, 0)] * 2 + [(size // 2,) * 2] * 2, constant_values=outside)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), axis=(2, 3))
    return windows[:, :, ::stride, ::stride]


def stem(x: Array, w: Array) -> Array:
    return np.einsum("bchwij,fcij->bfhw", windows_of(x, 7, 2), w, optimize=True)


def depthwise(x: Array, w: Array) -> Array:
    windows = windows_of(x, 3, 1)
    terms = (windows[..., i, j] * w[:, :, None, i, j] for i, j in np.ndindex(3, 3))
    return functools.reduce(np.add, terms)


def max_pool(x: Array) -> Array:
    windows = windows_of(x, 3, 2, -np.inf)
    return functools.reduce(np.maximum, (windows[..., i, j] for i, j in np.ndindex(3, 3)))


def rotary(x: Array) -> Array:
    rows, size = x.shape[-2:]
    angles = np.outer(np.arange(rows), 10000.0 ** (-np.arange(0, size, 2) / size))
    cosine, sine = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([first * cosine - second * sine, second * cosine + first * sine], -1)


def mosaic(a: Array, b: Array) -> Array:
    return np.pad(np.concatenate([a[:, ::-1], np.tril(b)], axis=1), 2, "reflect")


def centroid(points: Array) -> Array:
    # NumPy adds down columns one term at a time, which is too inexact in float32.
    return points.mean(0, np.float64).astype(points.dtype)


def row_peaks(x: Array) -> Array:
    return x.max(1)


def few_rows(x: Array, w: Array) -> Array:
    return x @ w


def density(x: Array, samples: Array) -> Array:
    return np.exp(-50 * (x[:, None] - samples) ** 2).mean(1)


def distances(a: Array, b: Array) -> Array:
    return np.sqrt(np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T)


def small_mlp(x: Array, w1: Array, w2: Array) -> Array:
    return softmax(np.tanh(x @ w1) @ w2)


def short_softmax(x: Array) -> Array:
    shifted = x - x.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def trailing_mean(x: Array, width: Array) -> Array:
    totals = np.cumsum(x, dtype=np.float64)
    totals[width[0] :] = totals[width[0] :] - totals[: -width[0]]
    means: Array = totals / np.minimum(np.arange(1, len(x) + 1), width[0])
    return means.astype(x.dtype)


def dilate(image: Array) -> Array:
    padded = np.pad(image, 2)
    tall = functools.reduce(np.maximum, (padded[k : k + image.shape[0]] for k in range(5)))
    return functools.reduce(np.maximum, (tall[:, k : k + image.shape[1]] for k in range(5)))


def piecewise(x: Array) -> Array:
    size = abs(x)
    near = np.minimum(size, 1)
    return near * (size - 0.5 * near)


def nibbles(packed: Array, scales: Array, x: Array) -> Array:
    groups, pairs = packed.reshape(len(packed), -1, 16), x.reshape(-1, 16, 2)
    sums = np.vecdot((groups & 15).astype(x.dtype), pairs[..., 0])
    sums += np.vecdot((groups >> 4).astype(x.dtype), pairs[..., 1])
    return np.vecdot(sums - 8 * pairs.sum((1, 2)), scales)


def nearest_other(x: Array) -> Array:
    squares = np.vecdot(x, x)
    table = x @ (-2 * x.T)
    table += squares
    np.fill_diagonal(table, np.inf)
    return table.min(1) + squares


def small_systems(matrices: Array, sides: Array) -> Array:
    return np.linalg.solve(matrices + 9 * np.eye(4, dtype=sides.dtype), sides[..., None])[..., 0]


def filter_rows(x: Array) -> Array:
    y = np.empty_like(x.T, order="C")
    first = second = np.zeros_like(x[:, 0])
    for t, column in enumerate(x.T.copy()):
        y[t] = 0.2 * column + first
        first, second = 0.4 * column + 0.5 * y[t] + second, 0.2 * column - 0.3 * y[t]
    return y.T.copy()


def looped_norm(x: Array) -> Array:
    return x * np.vecdot(x, x)[:, None] ** -0.5


def middle(a: Array, b: Array, c: Array) -> Array:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def median_filter(image: Array) -> Array:
    a, b, c = image[:-2], image[1:-1], image[2:]
    low, mid, high = (
        np.minimum(np.minimum(a, b), c),
        middle(a, b, c),
        np.maximum(np.maximum(a, b), c),
    )
    return middle(
        np.maximum(np.maximum(low[:, :-2], low[:, 1:-1]), low[:, 2:]),
        middle(mid[:, :-2], mid[:, 1:-1], mid[:, 2:]),
        np.minimum(np.minimum(high[:, :-2], high[:, 1:-1]), high[:, 2:]),
    )


def spline(x: Array, coefficients: Array) -> Array:
    piece = (8 * x).astype(np.intp).clip(0, 7)
    return coefficients[0][piece] + x * (coefficients[1][piece] + x * coefficients[2][piece])


def bearings(start: Array, end: Array, turn: Array) -> tuple[Array, Array]:
    sine, cosine, height, radius = np.sin(start), np.cos(start), np.sin(end), np.cos(end)
    east, ahead = np.sin(turn) * radius, np.cos(turn) * radius
    north, along = cosine * height - sine * ahead, sine * height + cosine * ahead
    return np.arctan2(east, north), np.arctan2(np.sqrt(east * east + north * north), along)


def column_scores(x: Array) -> Array:
    centred = x - x.mean(0)
    return centred * (centred * centred).mean(0) ** -0.5


def colour_filter(image: Array, w: Array) -> Array:
    height, width, _ = image.shape
    padded = np.pad(image, ((3, 3), (3, 3), (0, 0)), "edge").astype(w.dtype)
    y = np.zeros(image.shape, w.dtype)
    for a, b in np.ndindex(7, 7):
        y += w[a, b] * padded[a : a + height, b : b + width]
    return y


def orbits(position: Array, velocity: Array) -> Array:
    p, v = position.T.copy(), velocity.T.copy()
    for _ in range(50):
        v -= p * (0.01 / (1 + (p * p).sum(0)))
        p += 0.01 * v
    return p.T.copy()


def mixture(x: Array, centre: Array, precision: Array) -> Array:
    scaled = centre * precision
    return (x * x) @ precision.T - x @ (2 * scaled).T + (centre * scaled).sum(1)


def corners(boxes: Array) -> Array:
    mixing = [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
    return boxes @ np.array(mixing, boxes.dtype)


def luma_planes(image: Array) -> Array:
    luma = np.array([0.299, 0.587, 0.114])
    mixing = np.array([luma, 0.564 * ([0, 0, 1] - luma), 0.713 * ([1, 0, 0] - luma)], image.dtype)
    return (mixing @ image.reshape(-1, 3).T).reshape(3, *image.shape[:2])


def hadamard(x: Array) -> Array:
    # As two products with the transform of the row's square root.
    h = np.ones((1, 1), x.dtype)
    while h.size < x.shape[1]:
        h = np.block([[h, h], [h, -h]])
    return (h @ (x.reshape(-1, len(h)) @ h).reshape(-1, *h.shape)).reshape(x.shape)


def lstm_steps(x: Array, u: Array, w: Array) -> tuple[Array, Array, Array]:
    """The gates of every step, and `h` and `c` before the first and after each."""
    gates = np.tensordot(x, w, (2, 1)).reshape(*x.shape[:2], 4, -1)
    h, c = np.zeros((2, len(x) + 1, x.shape[1], u.shape[1]), x.dtype)
    for t, z in enumerate(gates):
        z += (h[t] @ u.T).reshape(z.shape)
        g = np.tanh(z[:, 2])
        z[:] = 1 / (1 + np.exp(-z))
        z[:, 2] = g
        c[t + 1] = z[:, 1] * c[t] + z[:, 0] * g
        h[t + 1] = z[:, 3] * np.tanh(c[t + 1])
    return gates, h, c


def lstm(x: Array, u: Array, w: Array) -> Array:
    return lstm_steps(x, u, w)[1][1:]


def lstm_gradient(x: Array, u: Array, w: Array) -> tuple[Array, ...]:
    gates, h, c = lstm_steps(x, u, w)
    slopes = np.empty((*x.shape[:2], len(u)), x.dtype)
    by_h = by_c = np.zeros_like(h[0])
    for t in reversed(range(len(x))):
        (i, f, g, o), squashed = gates[t].swapaxes(0, 1), np.tanh(c[t + 1])
        by_h = by_h + h[t + 1] * (2 / h[1:].size)
        by_c = by_c + by_h * o * (1 - squashed**2)
        parts = [by_c * g * i * (1 - i), by_c * c[t] * f * (1 - f), by_c * i * (1 - g * g)]
        slopes[t] = np.hstack([*parts, by_h * squashed * o * (1 - o)])
        by_h, by_c = slopes[t] @ u, by_c * f
    return tuple(np.tensordot(slopes, seen, ((0, 1), (0, 1))) for seen in (h[:-1], x))


def three_factors(x: Array, b: Array, c: Array) -> Array:
    partial = (x.reshape(-1, len(c)) @ c).reshape(len(x), *b.shape)
    return np.einsum("ijr,jr->ir", partial, b)


def weighted_gram(x: Array, w: Array) -> Array:
    return (x * w[:, None]).T @ x


def group_means(x: Array, groups: Array) -> Array:
    return (np.bincount(groups, x, 100) / np.bincount(groups, minlength=100)).astype(x.dtype)


def drawdown(prices: Array) -> Array:
    peaks = np.maximum.accumulate(prices, 1)
    return 1 - np.divide(prices, peaks, out=peaks).min(1)

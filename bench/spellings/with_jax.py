"""The workloads in JAX, each to go through jax.jit whole."""

import math

import jax
import jax.numpy as jnp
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


matvec = odd_matmul = batched = vecmat = matmul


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

"""The workloads that people write as loops, in Numba. Products are left to the other peers."""

import math
from collections.abc import Callable
from typing import TypeVar

import numba
import numpy as np
from numba import prange

from workloads import Array

F = np.float32
Function = TypeVar("Function")
loops: Callable[[Function], Function] = numba.njit(
    parallel=True, fastmath=True, error_model="numpy"
)
serial: Callable[[Function], Function] = numba.njit(fastmath=True, error_model="numpy")


@loops
def bias_gelu(x: Array, b: Array) -> Array:
    y = np.empty_like(x)
    for i in prange(len(x)):
        for j in range(len(b)):
            z = x[i, j] + b[j]
            y[i, j] = z / (F(1) + np.exp(F(-1.5957691) * (z + F(0.044715) * z * z * z)))
    return y


@loops
def softmax(x: Array) -> Array:
    y = np.empty_like(x)
    for i in prange(len(x)):
        peak, total = x[i].max(), F(0)
        for j in range(x.shape[1]):
            y[i, j] = np.exp(x[i, j] - peak)
            total += y[i, j]
        for j in range(x.shape[1]):
            y[i, j] *= F(1) / total
    return y


@loops
def layernorm(x: Array, w: Array, b: Array) -> Array:
    y, width = np.empty_like(x), len(w)
    for i in prange(len(x)):
        total, squares = F(0), F(0)
        for j in range(width):
            total += x[i, j]
        mean = total / F(width)
        for j in range(width):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = F(1) / np.sqrt(squares / F(width) + F(1e-5))
        for j in range(width):
            y[i, j] = (x[i, j] - mean) * scale * w[j] + b[j]
    return y


@loops
def column_sums(x: Array, centre: Array, squared: bool) -> Array:
    bands = 8
    sums = np.zeros((bands, x.shape[1]), x.dtype)
    for band in prange(bands):
        for i in range(band * len(x) // bands, (band + 1) * len(x) // bands):
            for j in range(x.shape[1]):
                offset = x[i, j] - centre[j]
                sums[band, j] += offset * offset if squared else offset
    return sums.sum(axis=0)


def column_stats(x: Array) -> tuple[Array, Array]:
    mean = column_sums(x, np.zeros_like(x[0]), False) / len(x)
    return mean, column_sums(x, mean, True) / len(x)


@loops
def matvec(a: Array, x: Array) -> Array:
    y = np.empty(len(a), a.dtype)
    for i in prange(len(a)):
        total = F(0)
        for j in range(len(x)):
            total += a[i, j] * x[j]
        y[i] = total
    return y


@loops
def heat(start: Array) -> Array:
    u, following = start.copy(), start.copy()
    for _ in range(100):
        for i in prange(1, len(u) - 1):
            above, row, below, out = u[i - 1], u[i], u[i + 1], following[i]
            for j in range(len(row) - 2):
                around = above[j + 1] + below[j + 1] + row[j] + row[j + 2]
                out[j + 1] = F(0.6) * row[j + 1] + F(0.1) * around
        u, following = following, u
    return u


@loops
def nbody(position: Array, mass: Array) -> Array:
    pull = np.empty_like(position)
    xs, ys, zs = position[0], position[1], position[2]
    for i in prange(len(mass)):
        ax, ay, az = F(0), F(0), F(0)
        for j in range(len(mass)):
            x, y, z = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
            inverse = F(1) / np.sqrt(x * x + y * y + z * z + F(0.01))
            weight = mass[j] * inverse * inverse * inverse
            ax, ay, az = ax + x * weight, ay + y * weight, az + z * weight
        pull[0, i], pull[1, i], pull[2, i] = ax, ay, az
    return pull


@loops
def kmeans(points: Array, centres: Array) -> Array:
    labels = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        least = F(1e30)
        for k in range(len(centres)):
            distance = F(0)
            for c in range(points.shape[1]):
                distance += (points[i, c] - centres[k, c]) * (points[i, c] - centres[k, c])
            if distance < least:
                least, labels[i] = distance, k
    return labels


@serial
def normal_cdf(x: np.float32) -> np.float32:
    return F(0.5) * (F(1) + F(math.erf(x * F(math.sqrt(0.5)))))


@loops
def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    price = np.empty_like(spot)
    for i in prange(len(spot)):
        spread = F(0.3) * np.sqrt(years[i])
        d1 = (np.log(spot[i] / strike[i]) + F(0.02 + 0.3**2 / 2) * years[i]) / spread
        discounted = strike[i] * np.exp(F(-0.02) * years[i])
        price[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return price


@loops
def mandelbrot(real: Array, imaginary: Array) -> Array:
    steps = np.empty((len(imaginary), len(real)), np.int32)
    for i in prange(len(imaginary)):
        for j in range(len(real)):
            x, y, n = F(0), F(0), 0
            while n < 64 and x * x + y * y <= 4:
                x, y, n = x * x - y * y + real[j], F(2) * x * y + imaginary[i], n + 1
            steps[i, j] = n
    return steps


@loops
def squared_error(a: Array, b: Array) -> float:
    total = 0.0
    for i in prange(len(a)):
        total += (a[i] - b[i]) ** 2
    return total / len(a)


@serial
def histogram(bins: Array, weights: Array) -> Array:
    totals = np.zeros(256, weights.dtype)
    for i in range(len(bins)):
        totals[bins[i]] += weights[i]
    return totals


@serial
def offsets(lengths: Array) -> Array:
    starts, total = np.empty_like(lengths), 0
    for i in range(len(lengths)):
        starts[i], total = total, total + lengths[i]
    return starts


@serial
def positives(x: Array) -> Array:
    kept, count = np.empty(len(x) + 1, x.dtype), 0
    for element in x:
        kept[count] = element
        count += element > 0.5
    return kept[:count]


@loops
def compound(rates: Array) -> Array:
    growth = np.empty_like(rates)
    for i in prange(len(rates)):
        product = 1.0
        for j in range(rates.shape[1]):
            product *= 1 + rates[i, j]
            growth[i, j] = product
    return growth


@serial
def smooth(x: Array) -> Array:
    y = np.empty_like(x)
    y[0] = x[0]
    for t in range(1, len(x)):
        before, row, out = y[t - 1], x[t], y[t]
        for c in range(len(row)):
            out[c] = F(0.9) * before[c] + F(0.1) * row[c]
    return y


@serial
def viterbi(emissions: Array, moves: Array) -> Array:
    best = emissions[0].copy()
    for t in range(1, len(emissions)):
        following = best[0] + moves[0]
        for i in range(1, len(best)):
            for j in range(len(best)):
                following[j] = max(following[j], best[i] + moves[i, j])
        best = following + emissions[t]
    return best


@serial
def sparse_matvec(rows: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.zeros_like(x)
    for i in range(len(rows)):
        y[rows[i]] += values[i] * x[columns[i]]
    return y


@serial
def group_sums(x: Array, groups: Array) -> Array:
    sums = np.zeros((1000, x.shape[1]), x.dtype)
    for i in range(len(x)):
        row, out = x[i], sums[groups[i]]
        for c in range(len(row)):
            out[c] += row[c]
    return sums


@serial
def byte_counts(text: Array) -> Array:
    counts = np.zeros(256, np.int64)
    for byte in text:
        counts[byte] += 1
    return counts


@loops
def interpolate(table: Array, x: Array) -> Array:
    y = np.empty_like(x)
    for i in prange(len(x)):
        place = x[i] * F(len(table) - 1)
        below = min(int(place), len(table) - 2)
        y[i] = table[below] + (place - F(below)) * (table[below + 1] - table[below])
    return y


@loops
def transforms(a: Array, b: Array) -> Array:
    c = np.empty_like(a)
    for n in prange(len(a)):
        for i in range(4):
            for j in range(4):
                total = F(0)
                for k in range(4):
                    total += a[n, i, k] * b[n, k, j]
                c[n, i, j] = total
    return c


@loops
def trailing_mean(x: Array, width: Array) -> Array:
    means, block, steps = np.empty_like(x), 4096, width[0]
    for number in prange((len(x) + block - 1) // block):
        start: int = number * block
        total = np.float64(x[max(start - steps, 0) : start].sum())
        for i in range(start, min(start + block, len(x))):
            total += x[i] - x[i - steps] if i >= steps else x[i]
            means[i] = total / min(i + 1, steps)
    return means


@loops
def dilate(image: Array) -> Array:
    height, width = image.shape
    result = np.empty_like(image)
    for i in prange(height):
        tall, out = np.zeros(width + 4, np.uint8), result[i]
        for k in range(max(i - 2, 0), min(i + 3, height)):
            row, middle = image[k], tall[2:]
            for j in range(width):
                middle[j] = max(middle[j], row[j])
        for j in range(width):
            out[j] = max(tall[j], tall[j + 1], tall[j + 2], tall[j + 3], tall[j + 4])
    return result


@loops
def piecewise(x: Array) -> Array:
    y = np.empty_like(x)
    for i in prange(len(x)):
        y[i] = abs(x[i]) - F(0.5) if abs(x[i]) > 1 else F(0.5) * x[i] * x[i]
    return y


@loops
def nibbles(packed: Array, scales: Array, x: Array) -> Array:
    y, even, odd = np.empty(len(packed), F), x[::2].copy(), x[1::2].copy()
    for i in prange(len(packed)):
        row, total = packed[i], F(0)
        for group in range(scales.shape[1]):
            part = F(0)
            for k in range(16):
                at = np.uint64(16 * group + k)
                low, high = np.int32(row[at] & 15), np.int32(row[at] >> 4)
                part += (F(low) - F(8)) * even[at] + (F(high) - F(8)) * odd[at]
            total += part * scales[i, group]
        y[i] = total
    return y


@loops
def small_systems(matrices: Array, sides: Array) -> Array:
    result, block = sides.copy(), 256
    for number in prange((len(sides) + block - 1) // block):
        a = np.empty((4, 4), F)
        for b in range(number * block, min((number + 1) * block, len(sides))):
            for i in range(4):
                for j in range(4):
                    a[i, j] = matrices[b, i, j] + F(9 * (i == j))
            for k in range(4):
                for i in range(k + 1, 4):
                    factor = a[i, k] / a[k, k]
                    for j in range(4):
                        a[i, j] -= factor * a[k, j]
                    result[b, i] -= factor * result[b, k]
            for k in range(3, -1, -1):
                for j in range(k + 1, 4):
                    result[b, k] -= a[k, j] * result[b, j]
                result[b, k] /= a[k, k]
    return result


@loops
def filter_rows(x: Array) -> Array:
    y = np.empty_like(x)
    for row in prange(len(x)):
        first, second = F(0), F(0)
        for t in range(x.shape[1]):
            y[row, t] = out = F(0.2) * x[row, t] + first
            first = F(0.4) * x[row, t] + F(0.5) * out + second
            second = F(0.2) * x[row, t] - F(0.3) * out
    return y


@loops
def looped_norm(x: Array) -> Array:
    y = np.empty_like(x)
    for i in prange(len(x)):
        squares = F(0)
        for j in range(x.shape[1]):
            squares += x[i, j] * x[i, j]
        scale = F(1) / np.sqrt(squares)
        for j in range(x.shape[1]):
            y[i, j] = x[i, j] * scale
    return y


@serial
def middle(a: int, b: int, c: int) -> int:
    return max(min(a, b), min(max(a, b), c))


@loops
def median_filter(image: Array) -> Array:
    height, width = image.shape
    y = np.empty((height - 2, width - 2), np.uint8)
    for i in prange(height - 2):
        a, b, c, row = image[i], image[i + 1], image[i + 2], y[i]
        low, mid, high = np.empty_like(a), np.empty_like(a), np.empty_like(a)
        for j in range(width):
            low[j], high[j] = min(a[j], b[j], c[j]), max(a[j], b[j], c[j])
            mid[j] = middle(a[j], b[j], c[j])
        for j in range(width - 2):
            row[j] = middle(
                max(low[j], low[j + 1], low[j + 2]),
                middle(mid[j], mid[j + 1], mid[j + 2]),
                min(high[j], high[j + 1], high[j + 2]),
            )
    return y


@loops
def spline(x: Array, coefficients: Array) -> Array:
    y = np.empty_like(x)
    for i in prange(len(x)):
        piece = min(max(int(np.int32(F(8) * x[i])), 0), 7)
        slope = coefficients[1, piece] + x[i] * coefficients[2, piece]
        y[i] = coefficients[0, piece] + x[i] * slope
    return y


@loops
def bearings(start: Array, end: Array, turn: Array) -> tuple[Array, Array]:
    bearing, angle = np.empty_like(start), np.empty_like(start)
    for i in prange(len(start)):
        sine, cosine = np.sin(start[i]), np.cos(start[i])
        height, radius = np.sin(end[i]), np.cos(end[i])
        east, ahead = np.sin(turn[i]) * radius, np.cos(turn[i]) * radius
        north, along = cosine * height - sine * ahead, sine * height + cosine * ahead
        bearing[i] = np.arctan2(east, north)
        angle[i] = np.arctan2(np.sqrt(east * east + north * north), along)
    return bearing, angle


@loops
def rescaled(x: Array, centre: Array, scale: Array) -> Array:
    y = np.empty_like(x)
    for i in prange(len(x)):
        for j in range(x.shape[1]):
            y[i, j] = (x[i, j] - centre[j]) * scale[j]
    return y


def column_scores(x: Array) -> Array:
    centre, spread = column_stats(x)
    return rescaled(x, centre, spread**-0.5)


@loops
def colour_filter(image: Array, w: Array) -> Array:
    height, width, _ = image.shape
    padded = np.empty((height, 3 * (width + 6)), F)
    for i in prange(height):
        for j in range(width + 6):
            for c in range(3):
                padded[i, 3 * j + c] = image[i, min(max(j - 3, 0), width - 1), c]
    y = np.empty((height, 3 * width), F)
    for i in prange(height):
        y[i] = 0
        for a in range(7):
            row, total, taps = padded[min(max(i + a - 3, 0), height - 1)], y[i], w[a].copy()
            for j in range(3 * width):
                terms = F(0)
                for b in range(7):
                    terms += taps[b] * row[j + 3 * b]
                total[j] += terms
    return y.reshape(image.shape)


@loops
def orbits(position: Array, velocity: Array) -> Array:
    # A block of particles goes side by side, so that the innermost loop has lanes.
    last = np.empty_like(position)
    for block in prange((len(position) + 255) // 256):
        own = slice(256 * block, 256 * block + 256)
        x, y, z = position[own, 0].copy(), position[own, 1].copy(), position[own, 2].copy()
        u, v, w = velocity[own, 0].copy(), velocity[own, 1].copy(), velocity[own, 2].copy()
        for _ in range(50):
            for i in range(len(x)):
                pull = F(0.01) / (F(1) + x[i] * x[i] + y[i] * y[i] + z[i] * z[i])
                u[i], v[i], w[i] = u[i] - x[i] * pull, v[i] - y[i] * pull, w[i] - z[i] * pull
                x[i] += F(0.01) * u[i]
                y[i] += F(0.01) * v[i]
                z[i] += F(0.01) * w[i]
        last[own, 0], last[own, 1], last[own, 2] = x, y, z
    return last


@loops
def corners(boxes: Array) -> Array:
    y = np.empty_like(boxes)
    for i in prange(len(boxes)):
        across, down = boxes[i, 2] * F(0.5), boxes[i, 3] * F(0.5)
        left, top = boxes[i, 0], boxes[i, 1]
        y[i, 0], y[i, 1], y[i, 2], y[i, 3] = left - across, top - down, left + across, top + down
    return y


@loops
def luma_planes(image: Array) -> Array:
    height, width, _ = image.shape
    y = np.empty((3, height, width), image.dtype)
    for i in prange(height):
        row = image[i].ravel()
        for j in range(width):
            red, green, blue = row[3 * j], row[3 * j + 1], row[3 * j + 2]
            luma = F(0.299) * red + F(0.587) * green + F(0.114) * blue
            y[0, i, j] = luma
            y[1, i, j], y[2, i, j] = F(0.564) * (blue - luma), F(0.713) * (red - luma)
    return y


@loops
def hadamard(x: Array) -> Array:
    # Every level pairs neighbours, and writes to the two halves, so that all its loops are long.
    y, half = np.empty_like(x), x.shape[1] // 2
    for i in prange(len(x)):
        row, spare, level = x[i].copy(), np.empty_like(x[i]), 1
        while level <= half:
            low, high = spare[:half], spare[half:]
            for j in range(half):
                low[j], high[j] = row[2 * j] + row[2 * j + 1], row[2 * j] - row[2 * j + 1]
            row, spare, level = spare, row, 2 * level
        for j in range(2 * half):
            y[i, j] = row[j]
    return y


@loops
def group_means(x: Array, groups: Array) -> Array:
    parts = 8
    totals, counts = np.zeros((parts, 128), x.dtype), np.zeros((parts, 128), np.int32)
    for part in prange(parts):
        total, count = totals[part], counts[part]
        for i in range(len(x) * part // parts, len(x) * (part + 1) // parts):
            total[groups[i]] += x[i]
            count[groups[i]] += 1
    return (totals.sum(0)[:100] / counts.sum(0)[:100]).astype(x.dtype)


@loops
def drawdown(prices: Array) -> Array:
    y = np.empty(len(prices), prices.dtype)
    for m in prange(len(prices)):
        peak, lowest = prices[m, 0], F(1)
        for price in prices[m]:
            peak = max(peak, price)
            lowest = min(lowest, price / peak)
        y[m] = F(1) - lowest
    return y

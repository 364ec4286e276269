"""The philox generator in NumPy, written from docs/random.md. Neither may ever change."""

import math
import re
from pathlib import Path

import numpy as np

MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "random.md").read_text()
LOW, HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
BITS = {"float16": 11, "bfloat16": 8, "float32": 24, "float64": 53}


def blocks(key, counter):
    """Philox4x32-10 of four arrays of words."""
    (k0, k1), (c0, c1, c2, c3) = key, (np.asarray(c, np.uint64) for c in counter)
    for _ in range(10):
        p, q = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (
            q >> HALF ^ c1 ^ np.uint64(k0),
            q & LOW,
            p >> HALF ^ c3 ^ np.uint64(k1),
            p & LOW,
        )
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return np.stack([c0, c1, c2, c3], -1)


def working(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def polynomial(x, coefficients):
    y = np.full_like(x, coefficients[-1])
    for c in coefficients[-2::-1]:
        y = y * x + x.dtype.type(c)
    return y


def named_polynomial(x, letter):
    row = re.search(rf"^\| f{8 * x.itemsize} {letter} \| (.*) \|$", MANUAL, re.MULTILINE)
    return polynomial(x, [float(c) for c in row[1].split(",")])


def minus_log(v, e):
    is_double = v.dtype == np.float64
    m, e = v, np.full_like(v, e)
    for k in [32] * is_double + [16, 8, 4, 2, 1]:
        is_small = m < math.sqrt(2) * 2.0**-k
        m, e = np.where(is_small, m * 2.0**k, m), np.where(is_small, e + k, e)
    s = (m - 1) / (m + 1)
    series = [2 / (2 * n + 1) for n in range(11 if is_double else 5)]
    return e * math.log(2) - s * polynomial(s * s, series)


def quantile(v):
    def ratio(x, above, below, factor=1):
        return factor * named_polynomial(x, above) / named_polynomial(x, below)

    q, r = 0.5 - v / 2, np.sqrt(minus_log(v, 1))
    tail = ratio(r - 1.6, "C", "D")
    if v.dtype == np.float64:
        tail = np.where(r <= 5, tail, ratio(r - 5, "E", "F"))
    return np.where(q <= 0.425, ratio(0.180625 - q * q, "A", "B", q), tail)


class Philox:
    def __init__(self, seed, draws=0):
        self.seed, self.draws = seed % 2**64, draws

    def words(self, shape, each=1):
        count = int(np.prod(shape)) * each
        b, stream = np.arange(-(-count // 4), dtype=np.uint64), self.draws
        self.draws = (self.draws + (count > 0)) % 2**64
        counter = b & LOW, b >> HALF, np.full_like(b, stream % 2**32), np.full_like(b, stream >> 32)
        words = blocks((self.seed % 2**32, self.seed >> 32), counter).ravel()[:count]
        return (words if each == 1 else words[0::2] | words[1::2] << HALF).reshape(shape)

    def bits(self, shape, dtype):
        """Words or long words, and their width."""
        return (self.words(shape, 2), 64) if dtype == np.float64 else (self.words(shape), 32)

    def rand(self, shape, dtype=np.float32):
        (w, width), kept = self.bits(shape, dtype), BITS[np.dtype(dtype).name]
        return ((w >> np.uint64(width - kept)) * 2.0**-kept).astype(dtype)

    def uniform(self, low, high, shape, dtype=np.float32):
        t, low, high = working(dtype), dtype(low), dtype(high)
        x = (self.rand(shape, dtype).astype(t) * (t(high) - t(low)) + t(low)).astype(dtype)
        return np.where(x < high, x, low)

    def open_unit(self, shape, dtype):
        w, width = self.bits(shape, dtype)
        kept, t = (52 if width == 64 else 31), working(dtype)
        v = ((w % np.uint64(2**kept)).astype(t) + 0.5) * 2.0**-kept
        return np.minimum(v, np.nextafter(t(1), t(0))), w >> np.uint64(width - 1) == 1

    def exponential(self, rate, shape, dtype=np.float32):
        return (minus_log(self.open_unit(shape, dtype)[0], 0) / rate).astype(dtype)

    def normal(self, mean, std, shape, dtype=np.float32):
        v, is_negative = self.open_unit(shape, dtype)
        return (np.where(is_negative, -quantile(v), quantile(v)) * std + mean).astype(dtype)

    def bernoulli(self, p, shape):
        return (self.words(shape) >> np.uint64(1)) * 2.0**-31 < p

    def randint(self, low, high, shape):
        return (low + (self.words(shape, 2).astype(object) * (high - low) >> 64)).astype(np.int64)

    def randperm(self, n):
        return np.argsort(self.words(n, 2), kind="stable")

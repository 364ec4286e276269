"""PyTorch's CUDA generator in NumPy, element by element, written from docs/random.md."""

import math
import struct
from fractions import Fraction

import numpy as np
from philox_reference import HALF, LOW, blocks, working


def ceil_div(a, b):
    return -(-a // b)


def fma(x, y, z):
    """x * y + z, rounded once to the type of the array x."""
    y, z = Fraction(float(y)), Fraction(float(z))
    exact = [Fraction(a) * y + z for a in x.tolist()]
    near = np.array([float(a) for a in exact])
    if x.dtype == np.float64:
        return near
    # The odd one of the two doubles around an inexact value rounds to f32 as that value does.
    side = np.array([(a > b) - (a < b) for a, b in zip(exact, near.tolist(), strict=True)])
    moves = (side != 0) & (near.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(near, np.copysign(np.inf, side)), near).astype(np.float32)


def float_units(words):
    return words.astype(np.float32) * np.float32(2.0**-32) + np.float32(2.0**-33)


def double_units(words):
    return (words[:, 0::2] ^ words[:, 1::2] << np.uint64(21)) * 2.0**-53 + 2.0**-54


def float_normals(words):
    radius = np.sqrt(-2 * np.log(float_units(words[:, 0::2]).astype(np.float64)))
    angle = 2 * np.pi * float_units(words[:, 1::2]).astype(np.float64)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], -1).reshape(-1, 4)


def double_normals(words):
    u = double_units(words)
    radius, angle = np.sqrt(-2 * np.log(u[:, 0])), 2 * np.pi * u[:, 1]
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], -1)


def long_words(words):
    return words[:, 0::2] << HALF | words[:, 1::2]


class CudaGenerator:
    def __init__(self, seed, sms, threads_per_sm, offset=0):
        self.seed, self.offset = seed % 2**64, offset
        self.most_blocks = sms * (threads_per_sm // 256)

    def state(self):
        return np.frombuffer(struct.pack("<QQ", self.seed, self.offset), np.uint8)

    def words(self, thread, block):
        thread = np.asarray(thread, np.uint64)
        block = np.asarray(block, np.uint64) + np.uint64(self.offset // 4)
        key = self.seed % 2**32, self.seed >> 32
        return blocks(key, (block & LOW, block >> HALF, thread & LOW, thread >> HALF))

    def threads(self, n):
        return 256 * max(1, min(ceil_div(n, 256), self.most_blocks))

    def spread(self, n, values, each):
        i, t = np.arange(n), self.threads(n)
        result = values(self.words(i % t, i // (t * each)))[i, i // t % each]
        self.offset += 4 * ceil_div(n, t * each)
        return result

    def units(self, n, dtype):
        if dtype == np.float64:
            return self.spread(n, double_units, 2)
        return self.spread(n, float_units, 4)

    def uniform(self, low, high, n, dtype=np.float32):
        wide, low, high = working(dtype), dtype(low), dtype(high)
        x = fma(self.units(n, dtype), dtype(wide(high) - wide(low)), low).astype(dtype)
        return np.where(x == high, low, x)

    def rand(self, n, dtype=np.float32):
        x = self.units(n, dtype).astype(dtype)
        return np.where(x == 1, dtype(0), x)

    def normal(self, mean, std, n, dtype=np.float32):
        values = (double_normals, 2) if dtype == np.float64 else (float_normals, 4)
        return (self.spread(n, *values) * std + mean).astype(dtype)

    def exponential(self, rate, n, dtype=np.float32):
        u, least = self.units(n, dtype).astype(np.float64), np.finfo(working(dtype)).eps / 2
        return (np.where(u >= 1 - least, least, -np.log(u)) / rate).astype(dtype)

    def randint(self, low, high, n):
        values = (long_words, 2) if high - low >= 2**28 else (lambda words: words, 4)
        x = self.spread(n, *values) % np.uint64(high - low) + np.uint64(low % 2**64)
        return x.view(np.int64)

    def bernoulli(self, p, n, dtype=np.float32):
        return (self.units(n, dtype) < working(dtype)(p)).astype(dtype)

    def bernoulli_tensor(self, p):
        i = np.arange(len(p))
        u = float_units(self.words(i // 4, 0 * i))[i, i % 4]
        self.offset += 12
        return (u <= p.astype(working(p.dtype))).astype(p.dtype)

    def dropout(self, x, p):
        n, wide = len(x), working(x.dtype)
        i, t, width = np.arange(n), self.threads(n), math.gcd(n, 16 // x.itemsize)
        if width == 1:
            u = self.units(n, np.float32)
        else:
            group, place = i // width, i % width
            block = group // t * ceil_div(width, 4) + place // 4
            u = float_units(self.words(group % t, block))[i, place % 4]
            self.offset += 4 * ceil_div(n, 4 * t)
        kept = wide(1 - p)
        return (x.astype(wide) * (u.astype(wide) < kept) * (1 / kept)).astype(x.dtype)

    def randperm(self, n):
        bits = min(64, math.ceil(math.log2(n - (6 * n * n + 1) / (12 * math.log(0.9)))))
        width = 32 if bits <= 32 else 64
        keys = self.randint(-(2 ** (width - 1)), 2 ** (width - 1) - 1, n)
        keys = keys if bits == width else keys & (2**bits - 1)
        order = np.argsort(keys, kind="stable")
        _, starts, lengths = np.unique(keys[order], return_index=True, return_counts=True)
        for start, length in zip(starts[lengths > 1], lengths[lengths > 1], strict=True):
            words = self.words(np.full(length, start), np.arange(length)).ravel().tolist()
            for i, word in zip(range(length - 1, 0, -1), words, strict=False):
                pair = [start + i, start + word % (i + 1)]
                order[pair] = order[pair[::-1]]
        self.offset += 4 * ceil_div(n, 4)
        return order

    def multinomial(self, weights, n):
        times = self.exponential(1, weights.size, weights.dtype.type).reshape(weights.shape)
        return np.argsort(-weights / times, kind="stable")[..., :n]

    def multinomial_with_replacement(self, weights, n):
        rows = len(weights)
        row, sample = np.divmod(np.arange(rows * n), n)
        thread = row % 65535 * 128 * ceil_div(n, 128) + sample
        u = float_units(self.words(thread, row // 65535))[:, 0].reshape(rows, n)
        self.offset += 4 * ceil_div(rows, 65535)
        sums = np.cumsum(weights, -1)
        return ((sums / sums[:, -1:])[:, None, :] < u[:, :, None]).sum(-1)

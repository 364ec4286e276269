"""Inputs and comparisons that the tests of kernels share."""

import numpy as np


def whole(*shape, dtype=np.float32, limit=4):
    """Small integers, whose sums and products are exact in any order."""
    return np.random.default_rng([*shape, limit]).integers(-limit, limit, shape).astype(dtype)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def launches(gpu):
    """The kernels since the journal was last read. The rest of the test needs the simulator."""
    return gpu.journal()["launch"]

"""Products of matrices of bools, which are taken as sums of zeros and ones."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import MODES

RNG = np.random.default_rng(0)

CASES = {
    "(any(a[i] & b[:, j]) for i, j)": lambda a, b: a @ b,
    "any(b & a[:, :, none], axis=1)": lambda a, b: a @ b,
    "(sum(a[i] & b[:, j]) for i, j)": lambda a, b: np.int64(a) @ b,
    "(any(a[i] & ~b[:, j]) | a[i, 0] for i, j)": lambda a, b: a @ ~b | a[:, :1],
    "(all(a[i] & b[:, j]) for i, j)": lambda a, b: np.int64(a) @ b == len(b),
}


def program(body):
    return f"fn main(a: bool[M, K], b: bool[K, N]) {{ {body} }}"


@MODES
@pytest.mark.parametrize("body", CASES)
def test_each_kind(td, body, options):
    a, b = RNG.random((101, 259)) < 0.05, RNG.random((259, 70)) < 0.05
    a[7] = b[:, 9] = True
    a[8, :256], a[8, 256:] = True, False  # A count that a byte would take for 0.
    assert_array_equal(td.run(program(body), a=a, b=b, options=options), CASES[body](a, b))


def test_it_is_tiled(td):
    a = RNG.random((128, 128)) < 0.05
    source = program("(any(a[i] & b[:, j]) for i, j)")
    listing = td.command("compile", source, a=a, b=a, options=["--emit", "kernels"]).stdout
    assert td.placing or "product_tile" in listing

"""The functions that rearrange elements, and products."""

import numpy as np
import pytest
from cases import SIZES, check, sample
from core_reference import FLOATS


def test_rearranging(td):
    check(
        td,
        """
        (reshape(x, (6, -1)), reshape(x, -1), reshape(x[0, 0, :1], []), reshape(2, (1, 1)))
        (flatten(x), flatten(x, 1), flatten(x, 0, 1), flatten(x[0, 0, 0]))
        (transpose(x), transpose(x, (1, 2, 0)), transpose(x, axes=(0, -1, 1)), transpose(x[0, 0]))
        (squeeze(u), squeeze(u, axis=0), squeeze(u, axis=(0, -1)), squeeze(x), unsqueeze(1, axis=0))
        (unsqueeze(x, axis=0), unsqueeze(x, axis=-1), unsqueeze(x, axis=(3, 1)))
        (broadcast_to(u, (2, 3, 4)), broadcast_to(1.5, (2,)), broadcast_to(u, (0, 3, 1)))
        (flip(x), flip(x, axis=1), flip(x, axis=(0, -1)), roll(x, 0, axis=0))
        (roll(x, 5), roll(x, -1, axis=1), roll(x, 9, axis=2), roll(x, n, axis=-1))
        (roll(x, (1, 2), axis=(0, 2)), roll(x, 1, axis=(1, 2)), roll(x, (1, 2), axis=(2, 2)))
        (tril(x), triu(x), tril(x, -1), triu(x, k=2), tril(x, n), triu(x > 0, 1))
        (take_along_axis(x, argsort(x, axis=1), axis=1), take_along_axis(x, [[[3, 0]]]))
        (take_along_axis(x, [23, 0], axis=none), take_along_axis(u, abs(sign(k)), axis=1))
        """,
        x=sample("f32", 2, 3, 4),
        u=sample("f32", 1, 3, 1),
        k=sample("i32", 2, 5, 2),
        n=np.array(-3),
    )


def test_joining_and_splitting(td):
    check(
        td,
        """
        (concat([x, y]), concat((x, x, x[:, :1]), axis=1), concat([x]), concat([x, y], axis=none))
        (concat([x[:0], y, x[:0], x, y]), concat([[1, 2], [3]]), concat([k > 0, k]))
        (stack([x, x * 2]), stack([x, -x, x + 1], axis=1), stack((x, x), axis=-1), stack([1, 2.5]))
        (split(x, 2), split(x, 3, axis=1), split(x, 1), split(x, [1, 4], axis=-1))
        (split(x, [0, 2, 2]), split(x, [n, -1], axis=1))
        """,
        x=sample("f32", 2, 6),
        y=sample("f32", 3, 6),
        k=sample("i16", 5),
        n=np.array(2),
    )


def test_padding(td):
    modes = ["constant", "edge", "reflect", "symmetric", "wrap"]
    widths = ["1", "(0, 2)", "((1, 0), (7, 9))"]
    check(
        td,
        [f'pad(x, {width}, mode="{mode}")' for mode in modes for width in widths]
        + [f'pad(x[:1], 2, "{mode}")' for mode in modes]
        + [
            "(pad(x, 1, constant_values=-inf), pad(x, [[1, 2]], constant_values=(3, 4)))",
            "(pad(x, n, constant_values=((1, 2), (3, 4))), pad(x > 0, 0), pad(x[:0], 1))",
        ],
        x=sample("f32", 3, 4),
        n=np.array(2),
    )


@pytest.mark.parametrize("size", SIZES)
def test_lengths(td, size):
    check(
        td,
        """
        (flip(x), roll(x, 3, axis=1), pad(x, 1), concat([x, x], axis=1), transpose(x), flatten(x))
        (x @ y, y @ x, x @ y[:, 0], x[0] @ y, dot(x[0], x[1]), outer(x[0], x[1]), norm(x, axis=1))
        """,
        x=sample("f32", 3, size),
        y=sample("f32", size, 3),
    )


def test_products(td):
    check(
        td,
        """
        (matmul(a, b), a @ b[0], a[0, 0] @ b, a @ b[0, :, 0], a[0, 0, 0] @ b)
        (dot(a, b), dot(a, b[0]), dot(a, b[0, :, 0]), dot(a[0, 0, 0], b), dot(2, a), dot(a, 0.5))
        (outer(a, b), matmul([[1, 2]], [3, 4]), outer([1, 2], [0.5]))
        """,
        a=sample("f32", 2, 1, 3, 5),
        b=sample("f32", 4, 5, 2),
    )


@pytest.mark.parametrize("dtype", ["bool", "u8", "i32", "i64", *FLOATS])
def test_products_keep_their_dtype(td, dtype):
    a, b = sample(dtype, 13, 35), sample(dtype, 35, 18)
    check(td, "(a @ b, a @ b[:, 0], outer(a[0], b[0]))", floats=dtype, a=a, b=b)


def test_norms(td):
    cases = [f"norm(x, {order}, axis=1)" for order in ["none", 0, 1, 2, 3, -1, 0.5, "inf", "-inf"]]
    cases += [f"norm(x[0], {order})" for order in ['"fro"', 1, -1, "inf", "-inf"]]
    cases += ["(norm(x), norm(x, 1, axis=(2, 0), keepdims=true), norm([3, 4]), norm(x[0, 0], p))"]
    check(td, cases, x=sample("f32", 2, 3, 4), p=np.array(3, np.float32))

"""td's functions as PyTorch spells them, so that a case's text also runs under its autograd."""

import numpy as np
import torch
from test_nn_reference import NN


def tensor(x):
    return x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=torch.float64)


def along(function):
    """For a function of one axis, which flattens if it is given none."""
    return lambda x, axis=None: function(x.flatten(), 0) if axis is None else function(x, axis)


def prod(x, axis=None, keepdims=False):
    if axis is None:
        return x.prod()
    for one in sorted(np.atleast_1d(axis).tolist(), reverse=True):
        x = x.prod(one, keepdims)
    return x


def pad(x, width, mode="constant"):
    if mode == "constant":
        return torch.nn.functional.pad(x, [width] * 2 * x.ndim)
    return x.flatten()[np.pad(np.arange(x.numel()).reshape(x.shape), width, mode)]


NAMES = vars(torch) | {
    "nn": NN,
    "true": True,
    "false": False,
    "none": None,
    "minimum": lambda x, y: torch.minimum(tensor(x), tensor(y)),
    "maximum": lambda x, y: torch.maximum(tensor(x), tensor(y)),
    "min": torch.amin,
    "max": torch.amax,
    "variance": lambda x, axis=None, ddof=0: torch.var(x, axis, correction=ddof),
    "std": lambda x, axis=None: torch.std(x, axis, correction=0),
    "prod": prod,
    "cumsum": along(torch.cumsum),
    "cumprod": along(torch.cumprod),
    "norm": lambda x, order=None, axis=None: torch.linalg.norm(x, order, axis),
    "transpose": torch.permute,
    "split": lambda x, count, axis=0: x.chunk(count, axis),
    "flip": lambda x, axis=None: x.flip(list(range(x.ndim)) if axis is None else [axis]),
    "roll": lambda x, shift, axis=(): x.roll(shift, axis),
    "pad": pad,
    "full": lambda shape, x: x.expand(shape),
    "full_like": lambda like, x: x.expand(like.shape),
    "linspace": lambda a, b, count: a + (b - a) * torch.linspace(0, 1, count, dtype=a.dtype),
    "take_along_axis": torch.take_along_dim,
    "sort": lambda x, axis=-1, descending=False: x.sort(
        stable=True, dim=axis, descending=descending
    )[0],
    "bincount": lambda ids, weights: weights.new_zeros(ids.max() + 1).index_add(0, ids, weights),
    "dot": torch.matmul,
    "outer": lambda x, y: torch.outer(x.flatten(), y.flatten()),
}

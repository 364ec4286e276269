"""The always-in-scope library in NumPy, under td's names. Floats are float64 throughout."""

import math

import numpy as np

from support import DTYPES

FLOATS = ["f16", "bf16", "f32", "f64"]

SAME_IN_NUMPY = [
    "zeros",
    "ones",
    "full",
    "zeros_like",
    "ones_like",
    "full_like",
    "arange",
    "linspace",
    "eye",
    "abs",
    "round",
    "minimum",
    "maximum",
    "clip",
    "where",
    "isnan",
    "isinf",
    "pi",
    "inf",
    "nan",
    "mean",
    "std",
    "min",
    "max",
    "argmin",
    "argmax",
    "any",
    "all",
    "nonzero",
    "bincount",
    "reshape",
    "transpose",
    "squeeze",
    "broadcast_to",
    "concat",
    "stack",
    "split",
    "flip",
    "roll",
    "pad",
    "tril",
    "triu",
    "matmul",
    "dot",
    "outer",
]
FLOAT_FUNCTIONS = [
    "sqrt",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log1p",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "tanh",
]


def in_floats(function):
    return lambda *operands: function(*(np.asarray(x, np.float64) for x in operands))


def keeping_integers(function):
    return lambda x: function(x) if np.asarray(x).dtype.kind == "f" else x


def widening(function):
    """NumPy gives u64 for all unsigned types, and td only for u64."""

    def widened(x, dtype=None, **options):
        x = np.asarray(x)
        if dtype is None and x.dtype.kind != "f" and x.dtype != np.uint64:
            dtype = np.int64
        return function(x, dtype=dtype, **options)

    return widened


def logsumexp(x, **options):
    return np.logaddexp.reduce(np.asarray(x, np.float64), **{"axis": None, **options})


def argsort(x, axis=-1, descending=False):
    x = np.asarray(x)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis=axis, kind="stable")


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(np.asarray(x), argsort(x, axis, descending), axis)


def topk(x, k, axis=-1, largest=True):
    positions = np.take(argsort(x, axis, largest), np.arange(k), axis)
    return np.take_along_axis(x, positions, axis), positions


def flatten(x, start_axis=0, end_axis=-1):
    shape = np.shape(x) or (1,)
    first, end = start_axis % len(shape), end_axis % len(shape) + 1
    return np.reshape(x, (*shape[:first], math.prod(shape[first:end]), *shape[end:]))


NAMES = {
    "true": True,
    "false": False,
    "none": None,
    **DTYPES,
    **{name: getattr(np, name) for name in SAME_IN_NUMPY},
    **{name: in_floats(getattr(np, name)) for name in FLOAT_FUNCTIONS},
    **{name: widening(getattr(np, name)) for name in ["sum", "prod", "cumsum", "cumprod"]},
    **{f.__name__: f for f in [logsumexp, argsort, sort, topk, flatten]},
    "tensor": np.array,
    "sign": lambda x: x if np.asarray(x).dtype == bool else np.sign(x),
    "floor": keeping_integers(np.floor),
    "ceil": keeping_integers(np.ceil),
    "rsqrt": in_floats(lambda x: 1 / np.sqrt(x)),
    "erf": in_floats(np.vectorize(math.erf, otypes=[np.float64])),
    "sigmoid": in_floats(lambda x: np.exp(-np.logaddexp(0, -x))),
    "variance": np.var,
    "unsqueeze": np.expand_dims,
    "take_along_axis": lambda x, indices, axis=-1: np.take_along_axis(x, np.array(indices), axis),
    "norm": np.linalg.norm,
}

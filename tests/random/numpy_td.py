"""td's rules for numbers, subscripts and its library, on NumPy, as docs/language.md states them.

Python's numbers stand for weak ones. `run` evaluates what to_numpy.py has written.
"""

import contextlib
import functools
import itertools
import math
import operator
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

sys.path += [
    str(Path(__file__).resolve().parents[1] / name) for name in (".", "library", "generators")
]
import nn_reference
from philox_reference import Philox

import support

DTYPES = {name: np.dtype(dtype) for name, dtype in support.DTYPES.items()}
F32, F64, I64, BF16 = (DTYPES[name] for name in ("f32", "f64", "i64", "bf16"))
BUDGET = 6000  # Steps of loops and index notation in one evaluation.


class FailureError(Exception):
    """A check that td makes at run time has failed."""


class TooSlowError(Exception):
    pass


@dataclass
class Mode:
    noise: np.random.Generator | None = None  # If set, it moves each float result a little.
    is_wide: bool = False  # Floats keep f64's precision, whatever their type.
    is_lenient: bool = False  # Only types are wanted, so nothing fails.
    steps: int = 0
    generator: object = None


mode = Mode()


def spend(count=1):
    mode.steps += count
    if mode.steps > BUDGET:
        raise TooSlowError


def require(condition):
    if not (condition or mode.is_lenient):
        raise FailureError


@contextlib.contextmanager
def only_types():
    before, mode.is_lenient = mode.is_lenient, True
    yield
    mode.is_lenient = before


# Numbers.


def is_weak(x):
    return type(x) in (bool, int, float)


def is_float(dtype):
    return dtype.kind == "f" or dtype == BF16


def epsilon(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def strong(x):
    return cast(x, F32) if type(x) is float else np.asarray(x)


def cast(x, dtype):
    x = np.asarray(x)
    if is_float(dtype):
        return x.astype(F64 if mode.is_wide else dtype)
    if dtype.kind == "b" or not is_float(x.dtype):
        return x.astype(dtype)
    x, limits = np.trunc(x.astype(F64)), np.iinfo(dtype)
    inside = np.where((x > limits.min) & (x < limits.max), x, 0).astype(dtype)
    low, high = dtype.type(limits.min), dtype.type(limits.max)
    return np.where(x >= limits.max, high, np.where(x <= limits.min, low, inside))


def promoted(*operands):
    dtypes = {x.dtype for x in operands if not is_weak(x)}
    floats = sorted(filter(is_float, dtypes), key=lambda dtype: dtype.itemsize)
    if floats:
        return F32 if len(floats) > 1 and floats[-1].itemsize == 2 else floats[-1]
    if any(type(x) is float for x in operands):
        return F32
    return np.result_type(*dtypes, *filter(is_weak, operands))


def rounded(exact, dtype, scale=None):
    """A float result. `scale` is the size of the terms, where that may exceed the result's."""
    exact = np.asarray(exact, F64)
    if mode.noise:
        size = np.nan_to_num(np.abs(exact) if scale is None else scale, posinf=0)
        exact = exact + size * mode.noise.uniform(-3, 3, exact.shape) * epsilon(dtype)
    return cast(exact, dtype)


def walk(count):
    """How far the rounding errors of a long sum wander."""
    return 1 + np.minimum(np.sqrt(count) / 8, 4)


def wide(x, dtype=None):
    return np.asarray(
        x if dtype is None or (dtype.itemsize == 2 and is_weak(x)) else cast(x, dtype), F64
    )


def shifted(op, x, count):
    is_inside = (count >= 0) & (count < 8 * x.itemsize)
    moved = OPERATORS[op](x, np.where(is_inside, count, 0).astype(x.dtype))
    return np.where(is_inside, moved, np.where((x < 0) & (op == ">>"), -1, 0).astype(x.dtype))


SPELLINGS = "+ - * / // % ** @ & | ^ << >> == != < <= > >="
VERBS = "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift eq ne lt le gt ge"
OPERATORS = dict(zip(SPELLINGS.split(), operator.attrgetter(*VERBS.split())(operator), strict=True))


def binary(op, x, y):
    apply = OPERATORS[op]
    if is_weak(x) and is_weak(y):
        return 0 if op in ("//", "%") and mode.is_lenient and not y else apply(x, y)
    dtype = promoted(x, y)
    if op in ("==", "!=", "<", "<=", ">", ">="):
        return apply(*(wide(cast(v, dtype)) if is_float(dtype) else v for v in (x, y)))
    if is_float(dtype):
        x, y = (
            wide(v) if is_float(strong(v).dtype) and not is_weak(v) else wide(v, dtype)
            for v in (x, y)
        )
        scale = np.abs(x) @ np.abs(y) * walk(x.shape[-1]) if op == "@" else None
        return rounded(apply(x, y), dtype, scale)
    x, y = cast(x, dtype), cast(y, dtype)
    require(op not in ("//", "%") or np.all(y != 0) or not x.size)
    return shifted(op, x, y) if op in ("<<", ">>") else apply(x, y)


def float_function(function, scale=lambda *operands: None):
    def apply(x, *others, **options):
        dtype = promoted(x)
        operands = [
            wide(v) if isinstance(v, np.ndarray | np.generic) and is_float(v.dtype) else v
            for v in (x, *others)
        ]
        exact = function(*operands, **options)
        if mode.noise and scale in (by_largest, by_scores) and mode.noise.random() < 0.5:
            exact = np.where(np.isinf(exact), np.nan, exact)  # A weight may underflow to 0.
        return rounded(exact, dtype if is_float(dtype) else F32, scale(exact, *operands))

    return apply


def by_largest(exact, *operands):
    """For a function that adds and subtracts inside."""
    finite = [np.abs(v[np.isfinite(v)]).max(initial=1) for v in map(np.asarray, (exact, *operands))]
    return 4 * np.max(finite)


def by_scores(exact, q, k, v):
    """A score's error is that of its weight."""
    return by_largest(exact, v) * (1 + by_largest(q) * by_largest(k) / 64)


def exact_function(function):
    def apply(*operands):
        if all(map(is_weak, operands)):
            return function(*operands).item()
        dtype = promoted(*operands)
        if is_float(dtype):
            return cast(function(*(wide(x, dtype) for x in operands)), dtype)
        return function(*(cast(x, dtype) for x in operands))

    return apply


def total(function, scale):
    def apply(x, axis=None, **options):
        x, axis = strong(x), tuple(axis) if isinstance(axis, list) else axis
        if not is_float(x.dtype):
            return function(x, axis, dtype=x.dtype if x.dtype == np.uint64 else I64, **options)
        exact = function(wide(x), axis, **options)
        # Some order gives the nearest float, or the next.
        if mode.noise and mode.noise.random() < 0.25:
            return rounded(exact, x.dtype, np.abs(exact) / 4)
        return rounded(exact, x.dtype, scale(exact, np.abs(wide(x)), axis, options))

    return apply


def sum_like(function):
    return total(
        function,
        lambda exact, size, axis, options: function(size, axis, **options) * walk(size.size),
    )


def product_like(function):
    return total(
        function, lambda exact, size, axis, options: np.abs(exact) * (1 + size.size) ** 0.5
    )


def extreme(function, gives_position=False):
    def apply(x, axis=None, **options):
        x, axis = strong(x), tuple(axis) if isinstance(axis, list) else axis
        if axis is None and not x.size:
            require(False)
            x = np.zeros(1, x.dtype)
        found = function(wide(x) if is_float(x.dtype) else x, axis, **options)
        return found if gives_position else found.astype(x.dtype)

    return apply


def argsort(x, axis=-1):
    return np.argsort(wide(x) if is_float(x.dtype) else x, axis, kind="stable")


def topk(x, k):
    order = x.shape[-1] - 1 - argsort(x[..., ::-1])[..., ::-1][..., :k]
    return np.take_along_axis(x, order, -1), order


def logsumexp(x, axis):
    return np.logaddexp.reduce(x, axis)


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def log_softmax(x, axis):
    moved = x - x.max(axis, keepdims=True)
    return moved - np.log(np.exp(moved).sum(axis, keepdims=True))


def cross_entropy(x, target):
    return -log_softmax(x, 1)[np.arange(len(x)), target].mean()


# Subscripts.


@dataclass
class FromEnd:
    distance: int


def checked(slot, size):
    def position(x):
        return size - x.distance if isinstance(x, FromEnd) else x

    if isinstance(slot, slice):
        start, stop = position(slot.start), position(slot.stop)
        if slot.step != -1:
            require(0 <= (start or 0) <= (size if stop is None else stop) <= size)
        return slice(start, stop, slot.step)
    at = position(slot)
    if is_weak(at):
        is_inside = 0 <= at < size
    else:
        is_inside = at.dtype == bool or np.all((at >= 0) & (at < size))
    require(is_inside)
    return at if is_inside else at * 0


def subscripts(x, slots):
    """NumPy's index, and the smallest shape at or above that of `x` in which it is in range."""
    used = [slot for slot in slots if slot is not None and slot is not ...]
    axis, index, shape = 0, [], list(x.shape)
    for slot in slots:
        is_used = slot is not None and slot is not ...
        index.append(checked(slot, x.shape[axis]) if is_used else slot)
        if is_used and not isinstance(slot, slice) and np.asarray(slot).dtype != bool:
            shape[axis] = shape[axis] or 1
        axis += is_used + (x.ndim - len(used) if slot is ... else 0)
    return tuple(index), shape


def read(x, slots):
    if isinstance(x, tuple):
        return x[slots[0]]
    index, shape = subscripts(x, slots)
    return np.asarray((x if x.size else np.zeros(shape, x.dtype))[index])


def copy(x):
    if isinstance(x, tuple):
        return tuple(map(copy, x))
    return x.copy() if isinstance(x, np.ndarray) else x


def assign(old, op, value):
    return cast(binary(op, old, value) if op else value, old.dtype)


def write(x, slots, op, value):
    index, value = subscripts(x, slots)[0], copy(value)
    if not x.size:
        return x
    if isinstance(index[0], np.ndarray) and index[0].dtype != bool and index[0].ndim:
        spend(len(index[0]))
        for step, at in enumerate(index[0].copy()):
            x[at] = assign(x[at], op, value[step] if np.ndim(value) == x.ndim else value)
    else:
        x[index] = assign(x[index], op, value)
    return x


def choose(condition, then, otherwise):
    value = (then if condition else otherwise)()
    if not is_weak(value):
        return value
    with only_types():
        other = (otherwise if condition else then)()
    return value if is_weak(other) else cast(value, promoted(value, other))


def tabulate(body, extents):
    def stacked(items):
        if isinstance(items[0], tuple):
            return tuple(map(stacked, zip(*items, strict=True)))
        whole = np.stack([strong(item) for item in items])[: math.prod(extents)]
        return whole.reshape(*extents, *whole.shape[1:])

    extents = [int(extent) for extent in extents]
    spend(math.prod(extents))
    if all(extents):
        return stacked([body(*index) for index in itertools.product(*map(range, extents))])
    with only_types():
        return stacked([body(*[0] * len(extents))])


# Draws.


class Twister:
    """PyTorch's generator on the CPU, which takes 24 bits of each word."""

    def __init__(self, seed):
        self.words = np.random.RandomState(seed)

    def rand(self, shape, dtype):
        words = np.frombuffer(self.words.bytes(4 * math.prod(shape)), np.uint32)
        return (words % 2**24 * 2.0**-24).astype(dtype).reshape(shape)


def manual_seed(seed):
    mode.generator = Twister(seed)


def rand(shape, dtype=None, generator=None, device=None):
    dtype = dtype.dtype if dtype else F32
    return cast((generator or mode.generator).rand(tuple(shape), dtype.type), dtype)


def randn(shape, dtype, generator):
    return rounded(generator.normal(0, 1, tuple(shape), dtype.dtype.type), dtype.dtype, 2)


def dropout(x, p, generator):
    return binary("*", x, cast(generator.bernoulli(1 - p, x.shape) / (1 - p), x.dtype))


class Conversion:
    def __init__(self, dtype):
        self.dtype = dtype

    def __call__(self, x):
        # td may keep more of a half's bits than its type has.
        is_float_now = is_float(strong(x).dtype) and not is_weak(x)
        return (
            rounded(x, self.dtype)
            if mode.noise and is_float_now and is_float(self.dtype)
            else cast(x, self.dtype)
        )


def library():
    names = {name: Conversion(dtype) for name, dtype in DTYPES.items()}
    plain = "sqrt exp exp2 expm1 log log2 log1p sin cos tan asin acos atan sinh cosh tanh atan2"
    names |= {name: float_function(getattr(np, name)) for name in plain.split()}
    exact = "abs sign floor ceil round minimum maximum clip"
    names |= {name: exact_function(getattr(np, name)) for name in exact.split()}
    same = "any all nonzero reshape broadcast_to concat stack roll flip transpose tril triu"
    same += " take_along_axis bincount arange isnan isinf"
    names |= {name: getattr(np, name) for name in same.split()}
    layers = "layer_norm rms_norm conv1d conv2d avg_pool2d gelu silu"
    layers = {name: getattr(nn_reference, name) for name in layers.split()}
    layers |= {f.__name__: f for f in (softmax, log_softmax, cross_entropy)}
    nn = {name: float_function(f, by_largest) for name, f in layers.items()}
    nn |= {"relu": lambda x: names["maximum"](x, 0), "dropout": dropout}
    nn["attention"] = float_function(nn_reference.attention, by_scores)
    nn["max_pool2d"] = lambda x, size: cast(nn_reference.max_pool2d(wide(x), size), x.dtype)
    own = [binary, read, write, assign, copy, choose, tabulate, spend, require, FromEnd]
    names |= {f.__name__: f for f in [*own, argsort, topk, manual_seed, rand, randn]}
    return names | {
        "nn": types.SimpleNamespace(**nn),
        "cpu": None,
        "variable": lambda x: copy(strong(x)),
        "rsqrt": float_function(lambda x: 1 / np.sqrt(x)),
        "sigmoid": float_function(lambda x: 1 / (1 + np.exp(-x))),
        "erf": float_function(np.vectorize(math.erf, otypes=[float])),
        "where": lambda c, x, y: exact_function(functools.partial(np.where, c))(strong(x), y),
        "sum": sum_like(np.sum),
        "mean": sum_like(np.mean),
        "cumsum": sum_like(np.cumsum),
        "prod": product_like(np.prod),
        "cumprod": product_like(np.cumprod),
        "variance": float_function(np.var, by_largest),
        "std": float_function(np.std, by_largest),
        "logsumexp": float_function(logsumexp, by_largest),
        "min": extreme(np.min),
        "max": extreme(np.max),
        "argmin": extreme(np.argmin, gives_position=True),
        "argmax": extreme(np.argmax, gives_position=True),
        "sort": lambda x, axis: np.take_along_axis(x, argsort(x, axis), axis),
        "dot": functools.partial(binary, "@"),
        "pad": lambda x, widths, mode: np.pad(x, widths, mode),
        "tensor": lambda values, dtype: dtype(values),
        "zeros": lambda shape, dtype: dtype(np.zeros(shape, int)),
        "Generator": lambda seed, algorithm="torch": (Philox if algorithm == "philox" else Twister)(
            seed
        ),
        "randperm": lambda n, generator: generator.randperm(n),
        "randint": lambda low, high, shape, generator: generator.randint(low, high, tuple(shape)),
    }


NAMES = library()


def run(code, values, noise=None, is_wide=False):
    """`noise` is a seed."""
    global mode
    mode = Mode(None if noise is None else np.random.default_rng(noise), is_wide)
    if is_wide:
        values = {
            name: wide(x) if isinstance(x, np.ndarray) and is_float(x.dtype) else x
            for name, x in values.items()
        }
    scope = NAMES | values
    with np.errstate(all="ignore"):
        exec(code, scope)
    return scope["result"]

"""The module nn in float64 NumPy. test_nn_reference.py checks this file against PyTorch."""

import itertools
from collections import namedtuple

import numpy as np
from core_reference import NAMES

BatchNorm = namedtuple("BatchNorm", "weight bias running_mean running_var num_batches_tracked")


def relu(x):
    return np.maximum(x, 0)


def gelu(x, approximate="none"):
    x = np.asarray(x, np.float64)
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + NAMES["erf"](x / np.sqrt(2)))


def silu(x):
    return x * NAMES["sigmoid"](x)


def log_softmax(x, axis=-1):
    return x - np.logaddexp.reduce(x, axis=axis, keepdims=True)


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + bias


def rms_norm(x, weight=1, eps=1e-6):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def batch_norm(x, layer, training=False, momentum=0.1, eps=1e-5):
    rows = np.moveaxis(x, 1, -1)
    mean, variance = layer.running_mean, layer.running_var
    if training:
        samples = rows.reshape(-1, x.shape[1])
        layer = layer._replace(
            running_mean=mean + momentum * (samples.mean(0) - mean),
            running_var=variance + momentum * (samples.var(0, ddof=1) - variance),
            num_batches_tracked=layer.num_batches_tracked + 1,
        )
        mean, variance = samples.mean(0), samples.var(0)
    y = (rows - mean) / np.sqrt(variance + eps) * layer.weight + layer.bias
    return np.moveaxis(y, -1, 1), layer


def linear(x, weight, bias=0):
    return x @ weight.T + bias


def embedding(ids, weight):
    return weight[ids]


def one_hot(ids, num_classes=-1):
    return np.eye(ids.max() + 1 if num_classes == -1 else num_classes, dtype=np.int64)[ids]


def pair(value):
    return (value, value) if isinstance(value, int) else tuple(value)


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if x.ndim == 3:
        return conv2d(x[None], weight, bias, stride, padding, dilation, groups)[0]
    (sh, sw), (dh, dw) = pair(stride), pair(dilation)
    spans = [dh * (weight.shape[2] - 1) + 1, dw * (weight.shape[3] - 1) + 1]
    if padding == "same":
        sides = [((span - 1) // 2, span // 2) for span in spans]
    else:
        sides = [(p, p) for p in pair(0 if padding == "valid" else padding)]
    padded = np.pad(x, [(0, 0), (0, 0), *sides])
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))
    windows = windows[:, :, ::sh, ::sw, ::dh, ::dw]
    pieces = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    y = np.concat([np.einsum("bchwij,fcij->bfhw", a, w) for a, w in pieces], 1)
    return y if bias is None else y + bias[:, None, None]


def conv1d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    padding = padding if isinstance(padding, str) else (0, padding)
    y = conv2d(x[..., None, :], weight[:, :, None], bias, stride, padding, dilation, groups)
    return y[..., 0, :]


def axis_windows(size, kernel, stride, padding, dilation, ceil_mode):
    """Each window's places in the input, and how many lie in the input or its padding."""
    slack = stride - 1 if ceil_mode else 0
    for start in range(-padding, size + padding + slack - dilation * (kernel - 1), stride):
        places = [start + k * dilation for k in range(kernel)]
        if start < size:
            yield [i for i in places if 0 <= i < size], sum(i < size + padding for i in places)


def pool(x, kernel, stride, padding, dilation, ceil_mode, reduce):
    settings = [pair(value) for value in (kernel, stride or kernel, padding, dilation)]
    rows, columns = (
        list(axis_windows(*axis, ceil_mode)) for axis in zip(x.shape[-2:], *settings, strict=True)
    )
    flat, results = x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1]), []
    for (down, height), (across, width) in itertools.product(rows, columns):
        places = np.array([i * x.shape[-1] + j for i in down for j in across])
        results.append(reduce(flat[..., places], places, height * width))
    return np.stack(results, -1).reshape(*x.shape[:-2], len(rows), len(columns))


def max_pool2d(
    x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False
):
    settings = (x, kernel_size, stride, padding, dilation, ceil_mode)
    values = pool(*settings, lambda window, places, area: window.max(-1))
    positions = pool(*settings, lambda window, places, area: places[window.argmax(-1)])
    return (values, positions) if return_indices else values


def avg_pool2d(
    x,
    kernel_size,
    stride=None,
    padding=0,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
):
    def average(window, places, area):
        return window.sum(-1) / (divisor_override or (area if count_include_pad else len(places)))

    return pool(x, kernel_size, stride, padding, 1, ceil_mode, average)


def attention(q, k, v, mask=None, causal=False, scale=None):
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        queries, keys = scores.shape[-2:]
        scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -np.inf)
    return np.where(np.isneginf(scores), 0, softmax(scores)) @ v


def rope(x, offset=0, base=10000):
    half = x.shape[-1] // 2
    angles = np.outer(offset + np.arange(x.shape[-2]), float(base) ** (-np.arange(half) / half))
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
    return np.concat([turned.real, turned.imag], -1)


def reduced(losses, reduction, divisor):
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / divisor}[reduction]


def cross_entropy(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    axis, target = min(x.ndim - 1, 1), np.asarray(target)
    classes = x.shape[axis]
    weight = np.ones(classes) if weight is None else weight
    if target.dtype.kind == "f":
        wanted, counts = np.moveaxis(target, axis, -1), True
        divisor = np.float64(x.size // classes)
    else:
        counts = target.astype(np.int64) != ignore_index
        wanted = (target[..., None] == np.arange(classes)) & counts[..., None]
        divisor = (wanted * weight).sum()
    wanted = wanted * (1 - label_smoothing) + label_smoothing / classes
    losses = -(wanted * weight * np.moveaxis(log_softmax(x, axis), axis, -1)).sum(-1)
    return reduced(losses * counts, reduction, divisor)


def mse_loss(x, target, reduction="mean"):
    losses = (x - target) ** 2
    return reduced(losses, reduction, losses.size)

"""The NumPy reference of nn against PyTorch, on the very cases that td is tested with."""

import warnings
from types import SimpleNamespace

import nn_reference
import numpy as np
import pytest
from cases import compare, leaves, lines, reference, widened
from nn_cases import GROUPS

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
F = torch.nn.functional


def batch_norm(x, layer, training=False, momentum=0.1, eps=1e-5):
    kind = torch.nn.BatchNorm1d if x.ndim < 4 else torch.nn.BatchNorm2d
    module = kind(x.shape[1], eps, momentum, dtype=x.dtype).train(training).requires_grad_(False)
    module.load_state_dict(layer._asdict())
    return module(x), nn_reference.BatchNorm(**module.state_dict())


def attention(q, k, v, mask=None, causal=False, scale=None):
    if causal:
        queries, keys = q.shape[-2], k.shape[-2]
        keep = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        mask = keep if mask is None else mask.masked_fill(~keep, -np.inf)
    return F.scaled_dot_product_attention(q, k, v, mask, scale=scale)


def rope(x, offset=0, base=10000):
    """PyTorch has none, so this is the real-number form that language models use."""
    rows, size = x.shape[-2:]
    frequencies = base ** (-torch.arange(0, size, 2, dtype=x.dtype) / size)
    angles = torch.outer(torch.arange(rows, dtype=x.dtype) + offset, frequencies).repeat(1, 2)
    first, second = x.chunk(2, -1)
    return x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()


NN = SimpleNamespace(
    **vars(F)
    | {
        "softmax": lambda x, axis=-1: F.softmax(x, axis),
        "log_softmax": lambda x, axis=-1: F.log_softmax(x, axis),
        "layer_norm": lambda x, *rest, **options: F.layer_norm(x, x.shape[-1:], *rest, **options),
        "rms_norm": lambda x, weight=None, eps=1e-6: F.rms_norm(x, x.shape[-1:], weight, eps),
        "BatchNorm": nn_reference.BatchNorm,
        "batch_norm": batch_norm,
        "attention": attention,
        "rope": rope,
    }
)


@pytest.mark.parametrize("group", GROUPS)
def test_reference_agrees_with_pytorch(group):
    cases, inputs = GROUPS[group]
    arrays = inputs("f64")
    names = {name: torch.from_numpy(widened(array)) for name, array in arrays.items()}
    names |= {"nn": NN, "true": True, "false": False}
    for case in lines(cases):
        with warnings.catch_warnings(action="ignore"):
            theirs = dict(leaves(eval(case, names), ""))
        for path, ours in leaves(reference(case, arrays), ""):
            compare(f"{case} at {path}", ours, theirs[path], "f64", tolerance=1e-10)

"""Gradients, new layers and optimisers against PyTorch's. `make test-peers` installs it."""

import warnings

import core_cases
import differences
import numpy as np
import pytest
from cases import lines
from test_optimisers import OPTIMISERS, STEPS, td_steps, trained_inputs

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from pytorch_names import NAMES  # noqa: E402

# Equal elements, zeros and bounds, where a derivative is a convention that differences cannot show.
CORNERS = """
    (max(a), min(a, axis=1), max(a, axis=0), maximum(a, b), minimum(a, 0))
    (abs(a), nn.relu(a), a ** 2, abs(a) ** b ** 2, sort(a))
    (norm(a - a), norm(a, axis=0), std(a * 0 + b[0], axis=0), norm(a[0], 1), norm(a[0], inf))
    (prod(a, axis=1), prod(a, axis=0), cumprod(a, axis=1), nn.max_pool2d(a[none], 2, 1))
"""


def flat(tree):
    return [x for part in tree for x in flat(part)] if isinstance(tree, tuple | list) else [tree]


def check(td, cases, arrays):
    cases = [case for case in lines(cases) if differences.names_in(case, arrays)]
    results = differences.run(td, "first", cases, differences.with_directions(arrays))
    for case, (cotangents, _, gradient, _) in zip(cases, results, strict=True):
        if "entropy" in case and "w" in differences.names_in(case, arrays):
            continue  # PyTorch has no gradient by the weights of classes.
        tensors = {name: torch.tensor(x) for name, x in arrays.items()}
        inputs = [tensors[name].requires_grad_() for name in differences.names_in(case, arrays)]
        with warnings.catch_warnings(action="ignore"):
            outputs = flat(eval(case, NAMES | tensors))
        total = sum((y * torch.tensor(g)).sum() for y, g in zip(outputs, cotangents, strict=True))
        wanted = torch.autograd.grad(total, inputs, materialize_grads=True)
        for ours, theirs in zip(gradient, wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-9, 1e-10, equal_nan=False, err_msg=case)


@pytest.mark.parametrize("group", core_cases.GROUPS)
def test_core(td, group):
    # PyTorch refuses to differentiate `//`.
    check(td, core_cases.GROUPS[group].replace("a // 0.7, ", ""), core_cases.inputs())


@pytest.mark.parametrize("group", differences.NN_GROUPS)
def test_nn(td, group):
    check(td, *differences.nn_group(group))


def test_corners(td):
    a = np.array([[0.0, 1, 1, -1, 2], [0, 1, -1, -1, 0], [2, 0, 2, 1, 2]])
    check(td, CORNERS, {"a": a, "b": a[::-1].copy()})


def test_new_layers_have_the_same_bits(td):
    ours = td.run("""
        import nn
        fn main() {
          manual_seed(7)
          (nn.init_linear(33, 5), nn.init_conv2d(6, 4, (3, 2), groups=2), nn.init_layer_norm(3),
           nn.init_embedding(9, 20, padding_idx=2), nn.init_batch_norm(4), nn.init_linear(1, 1))
        }""")
    torch.manual_seed(7)
    nn = torch.nn
    theirs = [
        *(nn.Linear(33, 5), nn.Conv2d(6, 4, (3, 2), groups=2), nn.LayerNorm(3)),
        *(nn.Embedding(9, 20, padding_idx=2), nn.BatchNorm2d(4), nn.Linear(1, 1)),
    ]
    for layer, module in zip(ours, theirs, strict=True):
        assert set(layer) == set(module.state_dict())
        for key, wanted in module.state_dict().items():
            np.testing.assert_array_equal(
                layer[key], wanted.numpy(), f"{module} {key}", strict=True
            )


@pytest.mark.parametrize(("name", "settings"), OPTIMISERS)
def test_optimiser(td, name, settings):
    start, target = trained_inputs()
    p = torch.tensor(start, requires_grad=True)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[name]
    optimiser = kind([p], **settings)
    for _ in range(STEPS):
        optimiser.zero_grad()
        ((p - torch.tensor(target)) ** 4).sum().backward()
        optimiser.step()
    np.testing.assert_allclose(td_steps(td, name, settings), p.detach(), 1e-12)

"""The library's derivatives against finite differences."""

import core_cases
import differences
import nn_cases
import pytest


@pytest.mark.parametrize("group", core_cases.GROUPS)
def test_core(td, group):
    differences.check(td, core_cases.GROUPS[group], core_cases.inputs())


@pytest.mark.parametrize("group", differences.NN_GROUPS)
def test_nn(td, group):
    differences.check(td, *differences.nn_group(group))


NORM = """
struct Norm { weight: f64[_], bias: f64[_], running_mean: f64[_], running_var: f64[_],
              num_batches_tracked: i64 }
"""


def test_batch_norm(td):
    cases = """
        nn.batch_norm(x, Norm(w, b, m, v * v, n))
        nn.batch_norm(x, Norm(w, b, m, v * v, n), training=true)
        nn.batch_norm(x[:, :, 0, 0], Norm(w, b, m, v * v, n), true, momentum=0.5, eps=0.1)
    """
    differences.check(td, cases, nn_cases.GROUPS["layers"][1]("f64"), NORM)


def test_attention_over_several_blocks(td):
    arrays = nn_cases.floats("f64", q=(1, 101, 4), k=(1, 200, 4), v=(1, 200, 3), s=())
    cases = """
        nn.attention(q, k, v, causal=true)
        nn.attention(q, k, v, scale=s)
        nn.attention(k, q, q, causal=s > -9)
    """
    differences.check(td, cases, arrays)


def test_rules_nest(td):
    cases = """
        (max(a * b, axis=1) ** 2, prod(a, axis=0), cumprod(v), sigmoid(a), nn.gelu(a, "tanh"))
        (nn.softmax(a), nn.attention(a, b, b, causal=true), nn.max_pool2d(c, 2) ** 2)
    """
    differences.check(td, cases, core_cases.inputs(), second=True)

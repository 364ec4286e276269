"""The module nn against its NumPy reference."""

import pytest
from cases import SIZES, check, sample
from nn_cases import GROUPS


@pytest.mark.parametrize(
    ("group", "dtype"),
    [(group, "f32") for group in GROUPS] + [("everyday", d) for d in ["f16", "bf16", "f64"]],
)
def test_group(td, group, dtype):
    cases, inputs = GROUPS[group]
    check(td, cases, floats=dtype, **inputs(dtype))


@pytest.mark.parametrize(("queries", "keys"), [(0, 3), (1, 200), (97, 97), (101, 230), (200, 50)])
def test_attention_across_blocks_of_queries(td, queries, keys):
    q, k = sample("f32", 2, queries, 5), sample("f32", 2, keys, 5, seed=1)
    keep = sample("bool", queries, keys)
    check(
        td, "(nn.attention(q, k, k, causal=true), nn.attention(q, k, k, keep))", q=q, k=k, keep=keep
    )


def test_every_length(td):
    arrays = {f"x{size}": sample("f32", 3, size) for size in SIZES}
    check(
        td,
        [f"(nn.softmax({x}), nn.layer_norm({x}), nn.linear({x}, {x}))" for x in arrays],
        **arrays,
    )


def test_inputs_large_enough_for_tiles_and_threads(td):
    check(
        td,
        """
        (nn.conv2d(x, w, padding=1), nn.conv2d(x, w[:, :3], stride=2, groups=3))
        (nn.max_pool2d(x, 3, 2, 1), nn.layer_norm(x), nn.softmax(x, axis=1), nn.rope(x, 3))
        (nn.attention(x, x, x, causal=true), nn.linear(x, x[0, 0]), nn.cross_entropy(x, labels))
        """,
        x=sample("f32", 3, 9, 71, 38),
        w=sample("f32", 21, 9, 3, 3),
        labels=abs(sample("i64", 3, 71, 38)) % 9,
    )

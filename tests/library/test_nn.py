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


def test_every_length(td):
    arrays = {f"x{size}": sample("f32", 3, size) for size in SIZES}
    check(
        td,
        [f"(nn.softmax({x}), nn.layer_norm({x}), nn.linear({x}, {x}))" for x in arrays],
        **arrays,
    )


@pytest.mark.parametrize("group", ["everyday", "extremes", "pools"])
def test_group_with_sizes_known_only_at_run_time(td, group):
    cases, inputs = GROUPS[group]
    check(td, cases, options=["--dynamic"], **inputs("f32"))

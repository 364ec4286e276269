"""Gradients on a GPU equal the CPU's. `make test-full` also runs tests/gradients there."""

import numpy as np
import pytest

RNG = np.random.default_rng(0)
LOSSES = {
    "dense": "sum(tanh(x @ x.T))",
    "gather": "sum(x[i64(abs(x[0]) * 3)] ** 2)",
    "convolution": "sum(nn.conv2d(reshape(x, [2, 20, 8]), "
    "reshape(x[:6, :6], [2, 2, 3, 3]), stride=2) ** 2)",
    "attention": "sum(nn.attention(x, 2 * x, x, causal=true) ** 2)",
    "loop": "{ var h = x[0]; for row in x { h = tanh(h * row + 1) }; sum(h) }",
    "transfer": "sum((x.cpu() ** 2).to(x.device) * x)",
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("index", [0, 1])
def test_as_on_the_cpu(gpu, name, index):
    if index:
        gpu.require_two()
    source = f"""
        import nn
        fn main(x: f32[40, 8], index: i64) {{
          let slope = grad(|x| {LOSSES[name]})
          let there = slope(x.to(device("cuda", index)))
          (slope(x.cpu()), there, there.device == device("cuda", index))
        }}"""
    wanted, got, is_there = gpu.run(source, x=np.float32(RNG.normal(size=(40, 8))), index=index)
    assert is_there
    np.testing.assert_allclose(got, wanted, atol=1e-5 * np.abs(wanted).max())

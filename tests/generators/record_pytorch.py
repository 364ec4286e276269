"""Writes recorded.json: what PyTorch 2.10 draws in the calls that golden.json leaves out.

Each entry is the CRC-32 of a result as f64, followed by the next uniform f32, from the seed 3. Only
running this file needs PyTorch.
"""

import json
import zlib
from pathlib import Path

RECORD = Path(__file__).parent / "recorded.json"


def flat(torch, layer):
    return torch.cat([x.detach().flatten() for x in layer.parameters()])


def draws(dtype):
    """For each td expression, a function of the module `torch` and `x` that draws the same."""
    x = f"{dtype}(arange(1000) % 7 + 1)"
    table = {
        f"rand([1000], {dtype})": lambda t, x: t.rand_like(x),
        f"uniform(-0.3, 1.7001, [1000], {dtype})": lambda t, x: x.uniform_(-0.3, 1.7001),
        f"normal(0.3, 1.7, [1000], {dtype})": lambda t, x: x.normal_(0.3, 1.7),
        f"normal(0.3, 1.7, [11], {dtype})": lambda t, x: x[:11].normal_(0.3, 1.7),
        f"normal({x}, {x} / 4)": lambda t, x: t.normal(x, x / 4),
        f"normal({x}, 0.3)": lambda t, x: t.normal(x, 0.3),
        f"normal({x}[:9], 0.3)": lambda t, x: t.normal(x[:9], 0.3),
        f"normal(0.3, {x})": lambda t, x: t.normal(0.3, x),
        f"exponential(1.7, [1000], {dtype})": lambda t, x: x.exponential_(1.7),
        f"bernoulli({x} / 8)": lambda t, x: t.bernoulli(x / 8),
        f"nn.dropout({x}, 0.15)": lambda t, x: t.nn.functional.dropout(x, 0.15),
        f"multinomial({x}, 20)": lambda t, x: t.multinomial(x, 20),
        f"multinomial(reshape({x}, [10, 100]), 50, true)": lambda t, x: t.multinomial(
            x.view(10, 100), 50, True
        ),
        f"randint(0, 100, [1000], {dtype})": lambda t, x: t.randint_like(x, 100),
    }
    if dtype != "f32":
        return table
    return table | {
        f"multinomial(reshape({x}, [10, 100]), 5)": lambda t, x: t.multinomial(x.view(10, 100), 5),
        "randn([3, 5, 7])": lambda t, _: t.randn(3, 5, 7),
        "flat(nn.init_linear(37, 20))": lambda t, _: flat(t, t.nn.Linear(37, 20)),
        "flat(nn.init_conv2d(6, 4, [3, 2], groups=2))": lambda t, _: flat(
            t, t.nn.Conv2d(6, 4, (3, 2), groups=2)
        ),
        "flat(nn.init_embedding(7, 5))": lambda t, _: flat(t, t.nn.Embedding(7, 5)),
        "flat(nn.init_layer_norm(3))": lambda t, _: flat(t, t.nn.LayerNorm(3)),
    }


def main():
    import torch

    record = {}
    for name, dtype in {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float}.items():
        for expression, draw in draws(name).items():
            torch.manual_seed(3)
            values = draw(torch, (torch.arange(1000) % 7 + 1).to(dtype)).double().numpy()
            record[expression] = zlib.crc32(values.tobytes() + torch.rand(()).numpy().tobytes())
    RECORD.write_text(json.dumps(record, indent=0) + "\n")


if __name__ == "__main__":
    main()

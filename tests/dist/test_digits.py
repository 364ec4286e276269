"""The digits example on several ranks."""

import numpy as np
import pytest


@pytest.mark.parametrize("count", [2, 3])
def test_it_learns_and_resumes(ranks, td, noisy_digits, count):
    program = td.root / "examples/digits/parallel.td"
    for name, epochs in [("whole", 4), ("resumed", 2), ("resumed", 4)]:
        arguments = [f"checkpoint={name}.safetensors", f"epochs={epochs}", "-o", "accuracy.npy"]
        ranks.run(count, program, "data=digits.safetensors", *arguments)
    assert np.load(td.folder / "accuracy.npy") > 0.95
    whole, resumed = (td.folder / f"{run}.safetensors" for run in ("whole", "resumed"))
    assert whole.read_bytes() == resumed.read_bytes()

"""The digits example on several ranks, with noisy copies of ten random pictures."""

import numpy as np
import pytest
from safetensors.numpy import save_file


@pytest.mark.parametrize("count", [2, 3])
def test_it_learns_and_resumes(ranks, td, count):
    rng = np.random.default_rng(0)
    pictures, data = rng.random((10, 1, 8, 8)), {}
    for part, rows in [("train", 400), ("test", 100)]:
        labels = data[f"{part}.labels"] = rng.integers(0, 10, rows)
        data[f"{part}.pixels"] = np.float32(pictures[labels] + rng.normal(0, 0.2, (rows, 1, 8, 8)))
    save_file(data, td.folder / "digits.safetensors")

    for name, epochs in [("whole", 4), ("resumed", 2), ("resumed", 4)]:
        arguments = [f"checkpoint={name}.safetensors", f"epochs={epochs}", "-o", "accuracy.npy"]
        ranks.run(
            count, td.root / "examples/digits/parallel.td", "data=digits.safetensors", *arguments
        )
    assert np.load(td.folder / "accuracy.npy") > 0.95
    whole, resumed = (td.folder / f"{run}.safetensors" for run in ("whole", "resumed"))
    assert whole.read_bytes() == resumed.read_bytes()

"""Writes the files that the examples' comments name: `make_inputs.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file


def write_inputs(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)

    places = rng.normal(scale=4, size=(5, 8))
    points = places[np.arange(20_000) % 5] + rng.normal(size=(20_000, 8))
    np.save(folder / "points.npy", points.astype(np.float32))

    plate = np.zeros((150, 203), np.float32)
    plate[0], plate[60:90, 80:120] = 100, 50
    np.save(folder / "plate.npy", plate)

    root = rng.normal(size=(300, 300))
    np.save(folder / "matrix.npy", root @ root.T / 300 + 0.1 * np.eye(300))
    np.save(folder / "vector.npy", rng.normal(size=300))

    rows, columns = np.indices((240, 321))
    in_disc = np.hypot(rows - 120, columns - 160) < 80
    image = np.where(in_disc[..., None], (230, 180, 40), (20, 40, 90))
    np.save(folder / "image.npy", (image + rng.integers(0, 20, image.shape)).astype(np.uint8))

    sources, targets = rng.integers(0, 5000, 12_000), rng.zipf(1.3, 12_000) % 5000
    np.save(folder / "links.npy", np.stack([sources, targets], axis=1))

    np.save(folder / "features.npy", rng.normal(size=(100, 64)).astype(np.float32))
    shapes = {
        "hidden.weight": (128, 64),
        "hidden.bias": (128,),
        "output.weight": (10, 128),
        "output.bias": (10,),
    }
    net = {key: rng.normal(scale=0.2, size=size).astype(np.float32) for key, size in shapes.items()}
    save_file(net, folder / "net.safetensors")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_inputs(Path(sys.argv[1]))

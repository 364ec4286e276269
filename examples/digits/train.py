"""Trains digits.td on scikit-learn's digits, and checks it against PyTorch and against itself.

make digits
"""

import collections
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

HERE = Path(__file__).resolve().parent
TDC = os.environ.get("TDC", str(HERE.parents[1] / "build" / "tdc"))
EPOCHS, BATCH, SEED, COMPARED = 12, 64, 0, 20

Arrays = dict[str, NDArray[Any]]


def digits() -> Arrays:
    """Every fifth image is kept for the test."""
    from sklearn.datasets import load_digits

    data = load_digits()
    pixels = (data.images[:, None] / 16).astype(np.float32)
    is_test = np.arange(len(pixels)) % 5 == 0
    return {
        f"{part}.{name}": array[chosen]
        for part, chosen in (("train", ~is_test), ("test", is_test))
        for name, array in (("pixels", pixels), ("labels", data.target.astype(np.int64)))
    }


def train(folder: Path, checkpoint: str, epochs: int, *options: str) -> tuple[NDArray[Any], float]:
    """The losses and the test accuracy, from folder/digits.safetensors."""
    arguments = ["data=digits.safetensors", f"checkpoint={checkpoint}", f"epochs={epochs}"]
    command = [TDC, "run", str(HERE / "digits.td"), *arguments, f"seed={SEED}", *options]
    subprocess.run([*command, "-o", "result.safetensors"], cwd=folder, check=True)
    result = load_file(folder / "result.safetensors")
    return result["0"], float(result["1"])


def pytorch_losses(data: Arrays, steps: int) -> list[float]:
    import torch
    from torch import nn

    torch.manual_seed(SEED)
    layers = collections.OrderedDict(
        conv1=nn.Conv2d(1, 16, 3, padding=1),
        bn1=nn.BatchNorm2d(16),
        relu1=nn.ReLU(),
        conv2=nn.Conv2d(16, 32, 3, padding=1),
        bn2=nn.BatchNorm2d(32),
        relu2=nn.ReLU(),
        pool=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        dropout=nn.Dropout(0.25),
        fc=nn.Linear(512, 10),
    )
    net = nn.Sequential(layers)
    optimiser = torch.optim.AdamW(net.parameters(), lr=3e-3)
    pixels, labels = (torch.from_numpy(data[f"train.{name}"]) for name in ("pixels", "labels"))
    losses = []
    for batch in torch.randperm(len(labels)).split(BATCH)[:steps]:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(net(pixels[batch]), labels[batch])
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def main() -> int:
    data = digits()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(data, folder / "digits.safetensors")
        print(f"Training on {len(data['train.labels'])} images", flush=True)
        losses, accuracy = train(folder, "whole.safetensors", EPOCHS)
        print("\nAgain, but stopping half way and resuming", flush=True)
        train(folder, "resumed.safetensors", EPOCHS // 2)
        train(folder, "resumed.safetensors", EPOCHS)
        whole, resumed = (
            (folder / f"{run}.safetensors").read_bytes() for run in ("whole", "resumed")
        )

    error = np.abs(losses[:COMPARED] / pytorch_losses(data, COMPARED) - 1).max()
    checks = {
        f"the test accuracy is {accuracy:.1%}": accuracy >= 0.97,
        f"the first {COMPARED} losses are within {error:.1e} of PyTorch's": error < 1e-3,
        "resuming gives the same checkpoint, bit for bit": whole == resumed,
    }
    print()
    for text, holds in checks.items():
        print("ok    " if holds else "FAILED", text)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())

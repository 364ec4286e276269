"""Trains digits.td on scikit-learn's digits, and checks it against PyTorch and against itself.

make digits
make digits ARGS="--ranks 2"    # parallel.td, under mpirun
"""

import argparse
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


def train_in_parallel(folder: Path, checkpoint: str, epochs: int, ranks: int) -> float:
    """The test accuracy. The program itself checks that the replicas have the same bits."""
    arguments = ["data=digits.safetensors", f"checkpoint={checkpoint}", f"epochs={epochs}"]
    command = [TDC, "run", str(HERE / "parallel.td"), *arguments, f"seed={SEED}"]
    launcher = ["mpirun", "-n", str(ranks), "--oversubscribe", "--bind-to", "none"]
    subprocess.run([*launcher, *command, "-o", "accuracy.npy"], cwd=folder, check=True)
    return float(np.load(folder / "accuracy.npy"))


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
    parser = argparse.ArgumentParser()
    parser.add_argument("--ranks", type=int, help="train on this many ranks")
    ranks = parser.parse_args().ranks
    data, checks = digits(), {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(data, folder / "digits.safetensors")
        print(f"Training on {len(data['train.labels'])} images", flush=True)
        if ranks:
            accuracy = train_in_parallel(folder, "whole.safetensors", EPOCHS, ranks)
        else:
            losses, accuracy = train(folder, "whole.safetensors", EPOCHS)
            error = np.abs(losses[:COMPARED] / pytorch_losses(data, COMPARED) - 1).max()
            checks[f"the first {COMPARED} losses are within {error:.1e} of PyTorch's"] = (
                error < 1e-3
            )
        print("\nAgain, but stopping half way and resuming", flush=True)
        for epochs in (EPOCHS // 2, EPOCHS):
            if ranks:
                train_in_parallel(folder, "resumed.safetensors", epochs, ranks)
            else:
                train(folder, "resumed.safetensors", epochs)
        whole, resumed = (
            (folder / f"{run}.safetensors").read_bytes() for run in ("whole", "resumed")
        )

    checks[f"the test accuracy is {accuracy:.1%}"] = accuracy >= 0.97
    checks["resuming gives the same checkpoint, bit for bit"] = whole == resumed
    print()
    for text, holds in checks.items():
        print("ok    " if holds else "FAILED", text)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())

"""A workload's files: its inputs, its float64 reference, and the check of a result against that."""

import inspect
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from spellings import with_numpy
from workloads import Array, Workload

# The largest error allowed, as a share of the reference's largest magnitude.
TOLERANCES = {"float16": 2e-3, "float32": 5e-5, "float64": 1e-12}


@dataclass(frozen=True)
class Data:
    workload: Workload
    folder: Path

    def input_paths(self) -> dict[str, Path]:
        """A file for each of td's parameters. A .npy file cannot hold a struct, or bf16."""
        paths = {}
        for name, x in self.workload.inputs.items():
            parameter, _, field = name.partition(".")
            suffix = "safetensors" if field or x.dtype == "bfloat16" else "npy"
            paths[parameter] = self.folder / f"{parameter}.{suffix}"
        return paths

    @property
    def drawn_path(self) -> Path:
        """Where tdc's result is kept, if PyTorch must match it."""
        return self.folder / "drawn.npy"

    def inputs(self) -> list[Array]:
        inputs = self.workload.inputs.items()
        return [np.load(self.folder / f"{name}.npy").view(x.dtype) for name, x in inputs]

    def arguments(self) -> dict[str, Any]:
        """The inputs by td's parameters, with a dict for a struct."""
        arguments: dict[str, Any] = {}
        for name, x in zip(self.workload.inputs, self.inputs(), strict=True):
            parameter, _, field = name.partition(".")
            arguments[parameter] = arguments.get(parameter, {}) | {field: x} if field else x
        return arguments

    def expected(self) -> list[Array]:
        with np.load(self.folder / "expected.npz") as file:
            return list(file.values())

    def prepare(self) -> None:
        """Writes the files, unless they are there already and were made in the same way."""
        reference = getattr(with_numpy, self.workload.name)
        recipe, stamp = (
            f"{self.workload.inputs}\n{inspect.getsource(reference)}",
            self.folder / "recipe",
        )
        if stamp.exists() and stamp.read_text() == recipe:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        rng = np.random.default_rng(zlib.crc32(self.workload.name.encode()))
        for name, recipe_of_input in self.workload.inputs.items():
            np.save(self.folder / f"{name}.npy", recipe_of_input.generate(rng))
        for name, x in self.arguments().items():
            if (path := self.input_paths()[name]).suffix != ".npy":
                save_file(x if isinstance(x, dict) else {name: x}, path)
        wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in self.inputs()]
        np.savez(self.folder / "expected.npz", *as_list(reference(*wide)))
        stamp.write_text(recipe)

    def fault_in(self, results: Sequence[Array]) -> str:
        """What is wrong with `results`, or nothing."""
        expected = self.expected()
        shapes = [x.shape for x in results]
        if shapes != [x.shape for x in expected]:
            return f"wrong shapes: {shapes}"
        if self.workload.is_random:
            return fault_in_distribution(results[0], expected[0])
        dtypes = {x.dtype for x in self.workload.inputs.values()}
        tolerance = TOLERANCES[next(iter(dtypes & {"float16", "float64"}), "float32")]
        for got, want in zip(results, expected, strict=True):
            if want.dtype.kind == "f":
                error = np.abs(got - want).max() / np.abs(want).max()
                if not error <= tolerance:
                    return f"wrong by {error:.1e} of the largest value"
            elif np.mean(got != want) > self.workload.misses:
                return f"wrong in {np.sum(got != want)} of {want.size} elements"
        return ""


def fault_in_distribution(got: Array, want: Array) -> str:
    """Compares percentiles, allowing several times the error that chance gives."""
    shares = np.linspace(0.02, 0.98, 49)
    error = np.abs(np.quantile(got, shares) - np.quantile(want, shares)).max() / want.std()
    return "" if error <= 30 / np.sqrt(want.size) else f"a percentile is {error:.1e} deviations off"


def as_list(result: object) -> list[Array]:
    return [np.asarray(x) for x in (result if isinstance(result, tuple) else [result])]


def aligned(x: Array) -> Array:
    """A copy that starts on a cache line, as tdc's own tensors do."""
    room = np.empty(x.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy

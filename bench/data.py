"""A workload's files: its inputs, its float64 reference, and the check of a result against that."""

import inspect
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spellings import with_numpy
from workloads import Array, Workload

# The largest error allowed, as a share of the reference's largest magnitude.
TOLERANCES = {"float32": 5e-5, "float64": 1e-12}


@dataclass(frozen=True)
class Data:
    workload: Workload
    folder: Path

    def input_paths(self) -> dict[str, Path]:
        return {name: self.folder / f"{name}.npy" for name in self.workload.inputs}

    @property
    def drawn_path(self) -> Path:
        """Where tdc's result is kept, if PyTorch must match it."""
        return self.folder / "drawn.npy"

    def inputs(self) -> list[Array]:
        return [np.load(path) for path in self.input_paths().values()]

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
        for name, path in self.input_paths().items():
            np.save(path, self.workload.inputs[name].generate(rng))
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
        is_double = any(x.dtype == "float64" for x in self.workload.inputs.values())
        for got, want in zip(results, expected, strict=True):
            if want.dtype.kind == "f":
                error = np.abs(got - want).max() / np.abs(want).max()
                if not error <= TOLERANCES["float64" if is_double else "float32"]:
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

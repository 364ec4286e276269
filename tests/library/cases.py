"""Cases that read the same in td and in Python, so that one text gives both sides of a test.

All the cases of a test are compiled as one program, which returns their values in a tuple.
"""

import warnings

import core_reference
import nn_reference
import numpy as np
from core_reference import FLOATS

from support import DTYPES

# Empty, single, and around the vector widths of 8 and 16.
SIZES = [0, 1, 7, 8, 9, 17, 67]

# Relative to each element, and also to a typical one, since sums cancel.
TOLERANCES = {"f16": 1e-3, "bf16": 8e-3, "f32": 3e-6, "f64": 1e-13}


def sample(dtype, *shape, seed=0):
    """Numbers of both signs where the dtype has them; integers repeat, and include zeros."""
    rng = np.random.default_rng([seed, *shape])
    if dtype in FLOATS:
        return np.asarray(rng.standard_normal(shape)).astype(DTYPES[dtype])
    low, high = {"b": (0, 2), "u": (0, 10), "i": (-9, 10)}[dtype[0]]
    return np.asarray(rng.integers(low, high, shape)).astype(DTYPES[dtype])


def dtype_name(array):
    return next(name for name, dtype in DTYPES.items() if array.dtype == dtype)


def widened(array):
    return array.astype(np.float64) if dtype_name(array) in FLOATS else array


def lines(cases):
    return (
        [line.strip() for line in cases.strip().splitlines()] if isinstance(cases, str) else cases
    )


def leaves(tree, path):
    if isinstance(tree, tuple | list):
        for key, part in zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True):
            yield from leaves(part, f"{path}.{key}")
    else:
        yield path, np.asarray(tree)


def reference(case, arrays):
    names = {**core_reference.NAMES, "nn": nn_reference}
    with warnings.catch_warnings(action="ignore"):
        return eval(case, names | {name: widened(array) for name, array in arrays.items()})


def parameters(arrays):
    """A size of 1 is declared as a constant, so that it broadcasts; the others are left open."""

    def declared(array):
        sizes = ", ".join("1" if size == 1 else "_" for size in array.shape)
        return dtype_name(array) + (f"[{sizes}]" if sizes else "")

    return ", ".join(f"{name}: {declared(array)}" for name, array in arrays.items())


def program(cases, arrays):
    results = "".join(f"  {case},\n" for case in cases)
    return f"import nn\nfn main({parameters(arrays)}) {{(\n{results})}}\n"


def compare(case, got, wanted, floats, tolerance=None):
    """`floats` is the dtype that td must give wherever the reference has float64."""
    dtype = floats if wanted.dtype == np.float64 else dtype_name(wanted)
    assert (dtype_name(got), got.shape) == (dtype, wanted.shape), case
    if dtype not in FLOATS:
        np.testing.assert_array_equal(got, wanted, err_msg=case)
        return
    with np.errstate(over="ignore"):
        wanted = widened(wanted.astype(got.dtype))
    typical = np.median(np.abs(wanted[np.isfinite(wanted)])) if np.isfinite(wanted).any() else 0
    rtol = tolerance or TOLERANCES[dtype]
    np.testing.assert_allclose(widened(got), wanted, rtol, rtol * max(typical, 0.1), err_msg=case)


def check(td, cases, /, floats="f32", **arrays):
    """Runs the cases, a list or one a line, and requires the reference's dtypes and values.

    Programs in f32 are also compiled for sizes that are known only at run time.
    """
    cases = lines(cases)
    for options in [[], ["--dynamic"]] if floats == "f32" else [[]]:
        source = program(cases, arrays)
        td.command("run", source, options=[*options, "-o", "all.safetensors"], **arrays)
        results = td.read_safetensors("all.safetensors")
        for position, case in enumerate(cases):
            for path, wanted in leaves(reference(case, arrays), str(position)):
                compare(f"{case} at {path} {options}", results.pop(path), wanted, floats)
        assert not results

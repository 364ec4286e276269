"""Compares random programs with NumPy, and compiled libraries with the JIT. See README.md.

Each step is judged on the operands that tdc gave it, so a fault is reported as one step.
"""

import argparse
import collections
import os
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import numpy_td
from numpy_td import DTYPES, F64, FailureError, TooSlowError, epsilon, is_float
from to_numpy import to_numpy

BUILD = Path(os.environ.get("TDC", Path(__file__).parents[2] / "build" / "tdc")).resolve().parent
sys.path.insert(0, str(BUILD / "python"))
import tdc  # noqa: E402

NOISY_RUNS, SLACK = 24, 4
DERIVED = re.compile(
    r"\{ let \(f, x\) = \(\|d\| (.*), (\S+)\); let \(y, along\) .* (\w+) \}", re.DOTALL
)


class WrongError(Exception):
    pass


class UnjudgedError(Exception):
    pass


def programs(first, count):
    text = subprocess.check_output([BUILD / "random-programs", str(first), str(count)], text=True)
    return enumerate(text.split("\f")[:-1], first)


def make_input(rng, kind, dtype, shape):
    """As in sketch.h: small multiples of 1/4, numbers that use every bit, or special values too."""
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.6)
    if is_float(dtype):
        x = rng.uniform(-4, 4, shape) if kind == "rough" else rng.integers(-16, 17, shape) / 4
        special = np.array([np.nan, np.inf, -np.inf, -0.0, 1000, -300])
    else:
        limits = np.iinfo(dtype)
        x = rng.integers(max(limits.min, -6), 11, shape, dtype)
        if kind == "rough":
            shift = rng.integers(0, limits.bits, shape, dtype)
            x = rng.integers(limits.min, limits.max, shape, dtype) >> shift
        special = np.array([limits.min, limits.max, 0], dtype)
    is_special = rng.random(shape) < (kind == "wild") / 12
    return np.where(is_special, rng.choice(special, shape), x).astype(dtype)


class Program:
    def __init__(self, seed, text):
        rng, self.text, self.inputs = np.random.default_rng(seed), text, {}
        for name, kind, dtype, sizes in re.findall(r"# input: (\w+) (\w+) (\w+)(.*)", text):
            self.inputs[name] = make_input(rng, kind, DTYPES[dtype], [*map(int, sizes.split())])
        self.parameters = re.search(r"fn main\((.*)\) \{", text)[1].replace("inout ", "")
        self.sizes = {
            size: self.inputs[name].shape[axis]
            for name, sizes in re.findall(r"(\w+): \w+\[(.*?)\]", self.parameters)
            for axis, size in enumerate(sizes.split(", "))
            if size.isalpha()
        }
        self.steps = dict(re.findall(r"^  let (v\d+) = (.*(?:\n    .*)*)", text, re.MULTILINE))

    def with_every_step(self):
        body = "".join(f"  let {name} = {step}\n" for name, step in self.steps.items())
        return f"import nn\nfn main({self.parameters}) {{\n{body}  ({', '.join(self.steps)},)\n}}\n"

    def call(self, module):
        """The results, and the arguments afterwards; or the message of a failed check."""
        arguments = [x.copy() for x in self.inputs.values()]
        try:
            return arrays(module.main(*arguments)), tuple(arguments)
        except (tdc.CompileError, tdc.ArgumentError):
            raise
        except tdc.Error as error:
            return error.diagnostics[0].message


def arrays(tree):
    if tree is None or isinstance(tree, tuple):
        return tuple(map(arrays, tree or ()))
    return tree.numpy()


def leaves(tree):
    if isinstance(tree, tuple):
        return [leaf for item in tree for leaf in leaves(item)]
    return [numpy_td.strong(tree)]


def distance(x, y):
    """Infinite where only one is NaN, and at least 1 between different integers."""
    is_same = (x == y) | ((x != x) & (y != y))
    apart = np.nan_to_num(np.abs(x.astype(F64) - y.astype(F64)), nan=np.inf, posinf=np.inf)
    return np.where(is_same, 0, apart if is_float(x.dtype) else np.maximum(apart, 1))


def require_near(got, evaluate):
    """An element may be off by SLACK times the furthest that noise moves it."""
    got, want = leaves(got), leaves(evaluate(None))
    spreads = [np.zeros(x.shape) for x in want]
    for noise in range(NOISY_RUNS + 1):
        fault = first_fault(got, want, spreads)
        if not fault:
            return
        for plain, moved, spread in zip(want, leaves(evaluate(noise)), spreads, strict=True):
            if plain.shape != moved.shape:
                raise UnjudgedError
            np.maximum(spread, distance(plain, moved), out=spread)
    raise WrongError(fault)


def first_fault(got, want, spreads):
    for x, y, spread in zip(got, want, spreads, strict=True):
        if (x.dtype, x.shape) != (y.dtype, y.shape):
            return f"tdc gives {x.dtype}{list(x.shape)}, and NumPy {y.dtype}{list(y.shape)}"
        smallest = float(numpy_td.ml_dtypes.finfo(x.dtype).tiny) if is_float(x.dtype) else 0
        for at in np.argwhere(distance(x, y) > SLACK * spread + smallest):
            return f"at {at}, tdc gives {x[tuple(at)]}, and NumPy {y[tuple(at)]}"
    return None


def judge_derivative(got, function, operand, direction, values):
    """By differences along the operand itself, which keeps its ties and zeros, in f64."""
    x, code = numpy_td.run(to_numpy(operand), values), to_numpy(function)
    y = numpy_td.run(code, values | {"d": x})
    floats = [v for v in leaves((x, y, got, *values.values())) if is_float(v.dtype)]
    # No step stays on a branch that needs two floats to be equal.
    if re.search(r"[=!]= (?:v|d|row|\d\.)", function):
        raise UnjudgedError
    if not all(np.isfinite(v.astype(F64)).all() for v in floats):
        raise UnjudgedError
    shape = x if direction == "back" else y
    if (got.dtype, got.shape) != (shape.dtype, shape.shape):
        raise WrongError(f"tdc gives {got.dtype}{list(got.shape)}")
    precision = max(100 * epsilon(v.dtype) for v in floats) + 1e-5
    x, y, got, step = x.astype(F64), np.asarray(y, F64), got.astype(F64), 1e-7
    low, middle, high = (
        numpy_td.run(code, values | {"d": np.asarray(x * (1 + t))}, is_wide=True)
        for t in (-step, 0, step)
    )
    along, size = (high - low) / (2 * step), 1 + np.abs(y).max(initial=0)
    size += max(np.abs(along).max(initial=0), np.abs(x).max(initial=0))
    if "attention" in function:  # A score's error is that of its weight.
        precision *= 1 + np.abs(x).max(initial=0) ** 2 / 100
    is_smooth = np.abs(high - 2 * middle + low) / step <= 1e-5 * size
    # Rounding may have taken another branch, halves show little, and a huge step spans a period.
    if (
        precision > 0.01
        or size > 1e5
        or not (is_smooth & (np.abs(middle - y) <= precision * size)).all()
    ):
        raise UnjudgedError
    if direction == "back":
        size = np.abs(got * x).sum() + size * np.abs(y).sum() + 1
        got, along = (got * x).sum(), (along * y).sum()
    if (np.abs(got - along) > precision * size).any():
        raise WrongError(f"tdc's derivative is off by {np.abs(got - along).max()}")


def judge_step(step, got, values):
    used = {name: values[name] for name in re.findall(r"\b(?:v\d+|[MNKL])\b", step)}
    if derived := DERIVED.fullmatch(step):
        judge_derivative(got, *derived.groups(), used)
    else:
        code = compile(to_numpy(step), "<step>", "exec")
        # The first also keeps f64's range, as td need not round a half between operations.
        require_near(got, lambda noise: numpy_td.run(code, used, noise, is_wide=noise == 0))


def judge_failure(program, message):
    values = program.inputs | program.sizes
    for name, step in program.steps.items():
        if DERIVED.fullmatch(step):
            raise UnjudgedError
        try:
            values[name] = numpy_td.run(to_numpy(step), values)
        except FailureError:
            return
    raise WrongError(f"only tdc fails: {message}")


def judge(tally, kind, subject, action, *arguments):
    try:
        action(*arguments)
        tally[f"{kind} agree"] += 1
    except (UnjudgedError, TooSlowError):
        tally[f"{kind} not judged"] += 1
    except (WrongError, FailureError) as fault:
        tally["faults"] += 1
        print(f"\n=== {subject}\n{str(fault) or 'only NumPy fails'}", flush=True)


def compare_with_numpy(seed, program, tally):
    outcome = program.call(tdc.compile(program.with_every_step(), cache=False))
    if isinstance(outcome, str):
        judge(tally, "failures", f"Seed {seed}\n{program.text}", judge_failure, program, outcome)
        return
    values = program.inputs | program.sizes | dict(zip(program.steps, outcome[0], strict=True))
    for name, step in program.steps.items():
        operands = {v: values[v] for v in re.findall(r"\bv\d+", step)}
        types = [
            f"{v}: {x.dtype}{list(x.shape)}"
            for v, x in operands.items()
            if not isinstance(x, tuple)
        ]
        subject = f"Seed {seed}: {step}\nwith {', '.join(types)}"
        kind = "derivatives" if DERIVED.fullmatch(step) else "steps"
        judge(tally, kind, subject, judge_step, step, values[name], values)


def require_same_bits(ours, theirs):
    if isinstance(ours, str) or isinstance(theirs, str):
        if not isinstance(ours, str) or not isinstance(theirs, str):
            raise WrongError("only one of the library and the JIT fails")
        return
    want = leaves(theirs)
    if fault := first_fault(leaves(ours), want, [0] * len(want)):
        raise WrongError(fault.replace("tdc", "the library").replace("NumPy", "the JIT"))


def compare_with_library(seed, program, tally):
    with tempfile.TemporaryDirectory() as name:
        source, library = Path(name, "random.td"), Path(name, f"librandom{seed}.so")
        source.write_text(program.text)
        subprocess.run(
            [BUILD / "tdc", "compile", source, "-o", library, "--cpu", "native", "--no-cache"],
            check=True,
        )
        modules = tdc.load(library), tdc.load(source, specialize=False, cache=False)
        subject = f"Seed {seed}\n{program.text}"
        judge(tally, "libraries", subject, require_same_bits, *map(program.call, modules))


def compare(how, first, count):
    tally = collections.Counter()
    with warnings.catch_warnings(action="ignore"):
        for seed, text in programs(first, count):
            try:
                how(seed, Program(seed, text), tally)
            except Exception as error:
                tally["faults"] += 1
                print(f"\n=== Seed {seed} cannot be compared: {error!r}\n{text}", flush=True)
    return tally


if __name__ == "__main__":
    ways = {"numpy": compare_with_numpy, "library": compare_with_library}
    parser = argparse.ArgumentParser()
    parser.add_argument("way", choices=ways)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    counts = compare(ways[options.way], options.first, options.count)
    print(
        f"{options.count} programs:", ", ".join(f"{n} {kind}" for kind, n in sorted(counts.items()))
    )
    sys.exit(bool(counts["faults"]))

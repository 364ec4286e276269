"""What the tests of several folders share, apart from the fixtures in conftest.py."""

import os
import resource
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
TDC = Path(os.environ.get("TDC", ROOT / "build" / "tdc")).resolve()
BUILD = TDC.parent

# The C compiler's flags, if the whole build is sanitized. Its libraries then need hosts that are
# built in the same way, which Python is not.
SANITIZERS = os.environ.get("TD_SANITIZERS", "").split()
IS_FULL = bool(os.environ.get("TD_TEST_FULL"))

unsanitized = pytest.mark.skipif(bool(SANITIZERS), reason="it needs a build without sanitizers")
slow = pytest.mark.skipif(not IS_FULL, reason="it is slow: `make test-full` runs it")
MODES = pytest.mark.parametrize("options", [[], ["--dynamic"]], ids=["specialised", "dynamic"])

DTYPES = {
    "bool": np.bool_,
    "u8": np.uint8,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u32": np.uint32,
    "u64": np.uint64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


def run(folder, *command, status=0, env=None, timeout=900, misuses_gpu=False, **popen):
    """Requires the exit status (unless None) and no finding of the simulated GPU.

    `env` adds to this process's. Gives the CompletedProcess, with its output as text.
    """
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | (env or {}),
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        check=False,
        **({"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen),
    )
    output = f"{done.stdout or ''}{done.stderr}"
    assert status in (None, done.returncode), f"{command} gave {done.returncode}:\n{output}"
    assert misuses_gpu or "cudasim:" not in done.stderr, output
    return done


def limit(kind, amount):
    """A `preexec_fn` that sets a limit, such as resource.RLIMIT_FSIZE."""
    return lambda: resource.setrlimit(kind, (amount, amount))


def assert_all_equal(results, expected):
    for result, right in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, right)


def whole_numbers(rng, most):
    """Makes arrays of numbers from -most to most, whose sums are exact in any order."""
    return lambda *shape, dtype=np.float32: rng.integers(-most, most + 1, shape).astype(dtype)


def with_any_threads(td, source, options, **arguments):
    """A program's results, which must have the same bits on one thread and on five."""
    alone, shared = (
        td.run(source, options=[*options, "--threads", k], **arguments) for k in (1, 5)
    )
    for one, other in zip(alone, shared, strict=True):
        assert one.tobytes() == other.tobytes()
    return alone

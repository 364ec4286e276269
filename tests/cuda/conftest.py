"""Scripts with GPUs, and NVIDIA's tools where this machine has them."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


@pytest.fixture
def script(gpu):
    """Runs Python code in a new process, which must end cleanly, and gives the CompletedProcess."""

    def run(*parts, reports=False, **environment):
        paths = [gpu.executable.parent / "python", HERE, *sys.path]
        done = subprocess.run(
            [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))],
            cwd=gpu.folder,
            env=os.environ | gpu.env | {"PYTHONPATH": ":".join(map(str, paths))} | environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        assert reports or "cudasim:" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def toolkit():
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc:
        pytest.skip("it needs the CUDA toolkit")

    def run(*arguments, folder):
        done = subprocess.run(
            [nvcc, *arguments], cwd=folder, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr

    return run

"""Scripts with GPUs, and NVIDIA's tools where this machine has them."""

import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from support import BUILD, run

HERE = Path(__file__).resolve().parent


@pytest.fixture
def script(gpu):
    """Runs Python code in a new process, which must end cleanly, and gives the CompletedProcess."""

    def run_script(*parts, misuses_gpu=False, **environment):
        code = "\n".join(map(textwrap.dedent, parts))
        paths = ":".join(map(str, [BUILD / "python", HERE, *sys.path]))
        env = gpu.env | {"PYTHONPATH": paths} | environment
        return run(gpu.folder, sys.executable, "-c", code, env=env, misuses_gpu=misuses_gpu)

    return run_script


@pytest.fixture
def nvcc(tmp_path):
    """Runs it in the test's folder."""
    path = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not path:
        pytest.skip("it needs the CUDA toolkit")
    return lambda *arguments: run(tmp_path, path, *arguments)

"""Installing with pip into a new environment, and using that from outside the checkout.

The test that builds everything again runs only under `make test-full`.
"""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tdc

ROOT = Path(__file__).resolve().parents[2]
BACKEND = runpy.run_path(str(ROOT / "python" / "build_backend.py"))
USE = """
import array, importlib.metadata, importlib.resources, sys, tdc
assert tdc.__file__.startswith(sys.prefix)
assert tdc.__version__ == importlib.metadata.version("tdc")
assert all((importlib.resources.files(tdc) / name).is_file() for name in ("py.typed", "_core.pyi"))
libraries = {row.split()[-1] for row in open("/proc/self/maps") if "libtd" in row or "LLVM" in row}
assert [path.startswith(sys.prefix) for path in libraries] == [True]
print(tdc.compile("fn f(x: f32[N]) { x / sum(x) }").f(array.array("f", [1, 1])))
"""

builds_everything = pytest.mark.skipif(
    not os.environ.get("TD_TEST_FULL"), reason="builds everything again: `make test-full` runs it"
)


def run(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_and_use(folder, requirement, built_from=None):
    python = folder / "venv" / "bin" / "python"
    run(folder, sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = sys.executable, "-m", "pip", "--python", python
    run(folder, *pip, "install", "--no-index", "--no-cache-dir", requirement)
    if built_from:
        shutil.rmtree(built_from)
    assert run(folder, python, "-c", USE) == "[0.5, 0.5]\n"


def test_a_wheel_of_this_build(tmp_path):
    files = BACKEND["package_files"](Path(tdc.__file__).parents[1])
    wheel = BACKEND["write_wheel"](tmp_path, files)
    assert "-cp311-abi3-" in wheel
    install_and_use(tmp_path, wheel)


@builds_everything
def test_a_git_url_of_the_source_distribution(tmp_path):
    run(tmp_path, "tar", "xf", BACKEND["build_sdist"](tmp_path))
    sources = tmp_path / BACKEND["RELEASE"]
    run(sources, "git", "init")
    run(sources, "git", "add", ".")
    run(sources, "git", "-c", "user.name=test", "-c", "user.email=test@test", "commit", "-m", "All")
    install_and_use(tmp_path, f"git+{sources.as_uri()}", built_from=sources)

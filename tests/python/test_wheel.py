"""Installing with pip into a new environment, and using that from outside the checkout.

The test that builds everything again runs only under `make test-full`.
"""

import runpy
import shutil
import sys
from pathlib import Path

import tdc
from support import ROOT, run, slow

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


def install_and_use(folder, requirement, built_from=None):
    python = folder / "venv" / "bin" / "python"
    run(folder, sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = sys.executable, "-m", "pip", "--python", python
    alone = {"PYTHONPATH": ""}
    run(
        folder,
        *pip,
        "install",
        "--no-index",
        "--no-cache-dir",
        requirement,
        env=alone,
        timeout=None,
    )
    if built_from:
        shutil.rmtree(built_from)
    assert run(folder, python, "-c", USE, env=alone).stdout == "[0.5, 0.5]\n"


def test_a_wheel_of_this_build(tmp_path):
    files = BACKEND["package_files"](Path(tdc.__file__).parents[1])
    wheel = BACKEND["write_wheel"](tmp_path, files)
    assert "-cp311-abi3-" in wheel
    install_and_use(tmp_path, wheel)


@slow
def test_a_git_url_of_the_source_distribution(tmp_path):
    run(tmp_path, "tar", "xf", BACKEND["build_sdist"](tmp_path))
    sources = tmp_path / BACKEND["RELEASE"]
    run(sources, "git", "init")
    run(sources, "git", "add", ".")
    run(sources, "git", "-c", "user.name=test", "-c", "user.email=test@test", "commit", "-m", "All")
    install_and_use(tmp_path, f"git+{sources.as_uri()}", built_from=sources)

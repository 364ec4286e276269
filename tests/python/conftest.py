"""Makes `import tdc` find the package that `make python` built beside the compiler under test."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("TDC", Path(__file__).parents[2] / "build" / "tdc")).resolve().parent
sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture
def script(tmp_path):
    """Runs Python code in a new process, which must end cleanly, and gives what it printed."""

    def run(code, **environment):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(BUILD / "python")} | environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run

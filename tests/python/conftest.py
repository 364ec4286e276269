"""Makes `import tdc` find the package that `make python` built beside the compiler under test."""

import sys
import textwrap

import pytest

from support import BUILD, run

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture
def script(tmp_path):
    """Runs Python code in a new process, which must end cleanly, and gives what it printed."""

    def run_script(code, **environment):
        env = {"PYTHONPATH": str(BUILD / "python")} | environment
        return run(
            tmp_path, sys.executable, "-c", textwrap.dedent(code), env=env, timeout=120
        ).stdout

    return run_script

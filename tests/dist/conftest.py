"""The `ranks` fixture, which runs a command under Open MPI's launcher on this machine."""

import os
import shutil
import subprocess

import pytest


class Ranks:
    def __init__(self, td):
        if not shutil.which("mpirun") or not (td.executable.parent / "lib/libtdmpi.so").exists():
            pytest.skip("it needs MPI")
        td.env["ASAN_OPTIONS"] = "detect_leaks=0"  # Open MPI does not free all that it allocates.
        self.td = td

    def launch(self, count, *command, fails=False, env=None):
        done = subprocess.run(
            ["mpirun", "-n", str(count), *map(str, command)],
            cwd=self.td.folder,
            env=os.environ | self.td.mpi_settings | self.td.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        assert "cudasim:" not in done.stderr, done.stderr
        return done

    def run(self, count, source, *arguments, **settings):
        file = self.td.write("import dist\n" + source) if isinstance(source, str) else source
        command = [self.td.executable, "run", file, *arguments, *self.td.placing]
        return self.launch(count, *command, **settings)


@pytest.fixture
def ranks(td):
    return Ranks(td)


@pytest.fixture
def gpu_ranks(gpu):
    gpu.require_two()
    return Ranks(gpu)

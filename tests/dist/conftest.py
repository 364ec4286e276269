"""The `ranks` fixture, which runs a command under Open MPI's launcher on this machine."""

import shutil
import subprocess

import pytest

from support import BUILD, run


class Ranks:
    def __init__(self, td):
        if not shutil.which("mpirun") or not (BUILD / "lib/libtdmpi.so").exists():
            pytest.skip("it needs MPI")
        td.env["ASAN_OPTIONS"] = "detect_leaks=0"  # Open MPI does not free all that it allocates.
        self.td = td

    def launch(self, count, *command, fails=False, env=None):
        env = self.td.mpi_settings | self.td.env | (env or {})
        command = ["mpirun", "-n", count, *command]
        done = run(
            self.td.folder, *command, status=None, env=env, timeout=120, stdin=subprocess.DEVNULL
        )
        assert bool(done.returncode) == fails, done.stdout + done.stderr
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

"""Executables, C hosts and Python under a launcher."""

import sys
from pathlib import Path

from support import BUILD, run, unsanitized

HERE = Path(__file__).resolve().parent
SUMS = """import dist
export fn total(x: f32[N]) -> f32[N] { dist.all_reduce(x) }
fn main() { total(full([1], dist.rank() + 1.0)) }
"""


def test_an_executable(ranks, td):
    td.cli("compile", td.write(SUMS), "-o", "sums")
    assert ranks.launch(3, "./sums").stdout == "[6.0]\n" * 3


def test_a_host_hands_over_its_communicator(ranks, td):
    td.cli("compile", td.write(SUMS), "-o", "libsums.so")
    link = ["-I.", "-L.", "-lsums", f"-Wl,-rpath,{td.folder}", "-o", "host"]
    run(td.folder, "mpicc", HERE / "host.c", *link)
    lines = sorted(ranks.launch(3, "./host").stdout.splitlines())
    assert lines == ["0: 5 of 2, again 5", "1: 2 of 1, again 5", "2: 5 of 2, again 5"]


@unsanitized
def test_python_shares_the_cores_and_the_cache(ranks, td):
    script = """import sys, numpy, tdc
own = numpy.full(1, tdc.dist.rank() + 1, numpy.float32)
total = tdc.load("program.td").total(own).numpy()
sys.stdout.write(f"{total} {tdc.dist.world_size()} {tdc.threads()}\\n")"""
    td.write(SUMS)
    env = {"PYTHONPATH": str(BUILD / "python")}
    env |= {"TD_CACHE_MB": "10", "TD_CACHE_DIR": str(td.folder / "cache")}
    alone = run(td.folder, sys.executable, "-c", script, env=env | {"TD_CACHE_MB": "0"}).stdout
    share = max(1, int(alone.split()[-1]) // 2)
    for _ in range(2):
        done = ranks.launch(2, sys.executable, "-c", script, env=env)
        assert done.stdout == f"[3.] 2 {share}\n" * 2
    assert list((td.folder / "cache").iterdir())

"""A job that goes wrong stops, with the cause."""

import sys

import pytest

DISPUTES = {
    "call": (
        "if dist.rank() == 0 { dist.barrier() } else { print(dist.all_reduce(1.0)) }",
        'rank 0 is at `barrier()`, but rank 1 is at `all_reduce(op="sum")` of 1 tensor',
    ),
    "shape": (
        "print(dist.all_reduce((1.0, ones([2, 3 + dist.rank() // 2]))))",
        "tensor 1 is f32[2, 3] on rank 0, but f32[2, 4] on rank 2",
    ),
    "dtype": (
        "if dist.rank() == 1 { print(dist.all_reduce(f16(1))) } "
        "else { print(dist.all_reduce(f32(1))) }",
        "tensor 0 is f32 on rank 0, but f16 on rank 1",
    ),
    "source": (
        "print(dist.broadcast(1, src=dist.rank()))",
        "rank 0 is at `broadcast(src=0)` of 1 tensor on the CPU, "
        "but rank 1 is at `broadcast(src=1)`",
    ),
    "leaving early": (
        "if dist.rank() != 1 { dist.barrier() }",
        "rank 0 is at `barrier()`, but rank 1 is at the end of its program",
    ),
}


@pytest.mark.parametrize("kind", DISPUTES)
def test_ranks_that_disagree(ranks, kind):
    body, message = DISPUTES[kind]
    assert message in ranks.run(3, f"fn main() {{ {body} }}", fails=True).stderr


SAVING = """fn main() {
  for step in range(1000000000) {
    let state = dist.all_reduce(full([100000], step), op="max")
    if dist.rank() == 0 { save("state.safetensors", (state, step)) }
    %s
  }
}"""


def assert_whole(td):
    saved = td.read_safetensors("state.safetensors")
    assert saved["0"].tolist() == [saved["1"]] * 100000


def test_a_failing_rank_stops_the_job(ranks, td):
    source = SAVING % 'assert(dist.rank() == 0 or step < 5, "out of data")'
    assert "out of data" in ranks.run(2, source, fails=True).stderr
    assert_whole(td)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_rank_stops_the_job(ranks, td, victim):
    td.write("import dist\n" + SAVING % "")
    killer = f"""import os, sys, time
if os.environ["OMPI_COMM_WORLD_RANK"] == "{victim}" and os.fork() == 0:
    while not os.path.exists("state.safetensors"):
        time.sleep(0.05)
    os.kill(os.getppid(), 9)
else:
    os.execv(sys.argv[1], sys.argv[1:])"""
    done = ranks.launch(
        2, sys.executable, "-c", killer, td.executable, "run", "program.td", fails=True
    )
    assert f"rank {victim} " in done.stdout + done.stderr
    assert_whole(td)


def test_a_launcher_without_the_plug_in(ranks):
    done = ranks.run(2, "fn main() { dist.rank() }", fails=True, env={"TD_MPI_PLUGIN": "absent.so"})
    assert "program.td:2:13: error: several ranks need tdc's MPI plug-in" in done.stderr
    assert "0" not in done.stdout.splitlines()  # No rank goes on as a world of one.


def test_the_launcher_of_another_mpi(ranks, td):
    td.env |= {"PMI_SIZE": "2", "OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self"}
    assert "but MPI's world has 1" in td.error("import dist\nfn main() { dist.rank() }")

"""Collectives and training give the right values on one, two and three ranks."""

from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent


def greetings(count):
    return [f"rank {rank} of {count} local {rank}" for rank in range(count)]


def test_a_program_alone_needs_no_mpi(td):
    td.env |= {"TD_MPI_PLUGIN": "absent.so"}
    assert td.output(HERE / "collectives.td").splitlines() == greetings(1)


@pytest.mark.parametrize("count", [2, 3])
def test_every_collective_and_type(ranks, count):
    assert sorted(ranks.run(count, HERE / "collectives.td").stdout.splitlines()) == greetings(count)


@pytest.mark.parametrize("count", [2, 3])
def test_training_matches_one_process(ranks, td, count):
    td.command("run", HERE / "training.td", entry="alone", options=["-o", "alone.safetensors"])
    ranks.run(count, HERE / "training.td", "-o", "replicas.safetensors")
    alone, replicas = (td.read_safetensors(f"{run}.safetensors") for run in ("alone", "replicas"))
    assert len(alone) == 4
    for key, weights in alone.items():
        assert len(replicas[key]) == count
        assert len({replica.tobytes() for replica in replicas[key]}) == 1
        np.testing.assert_allclose(replicas[key][0], weights, atol=1e-5, rtol=0)


def test_each_rank_has_its_own_repeatable_stream(ranks):
    source = "fn main() { dist.seed_by_rank(3); print(dist.rank(), rand([2])) }"
    first, again = (sorted(ranks.run(3, source).stdout.splitlines()) for _ in range(2))
    assert first == again
    assert len({line.partition(" ")[2] for line in first}) == 3


def test_only_buffers_are_replicated(ranks):
    source = """struct Layer { weight: f32[1], buffer seen: f32[1] }
    fn main() {
      let own = full([1], dist.rank() + 1.0)
      let layer = dist.replicate_buffers(Layer(own, own))
      print(layer.weight, layer.seen)
    }"""
    assert sorted(ranks.run(2, source).stdout.splitlines()) == ["[1.0] [1.0]", "[2.0] [1.0]"]


@pytest.mark.parametrize(("count", "nccl"), [(2, True), (2, False), (3, True)])
def test_on_gpus(gpu_ranks, gpu, count, nccl):
    """Three ranks on two GPUs are refused by NCCL, and fall back on pinned memory."""
    journal = gpu.folder / "nccl"
    env = {"NCCLSIM_JOURNAL": str(journal), "TD_NCCL": "" if nccl else "none"}
    done = gpu_ranks.run(count, HERE / "collectives.td", env=env)
    assert sorted(done.stdout.splitlines()) == greetings(count)
    if gpu.is_simulated:
        assert journal.exists() == (nccl and count == 2)


def test_the_local_rank_chooses_the_gpu_and_small_tensors_share_a_bucket(gpu_ranks, gpu):
    gpu.require_simulator()
    source = """fn main() {
      let sums = dist.all_reduce([full([n], 1.0) for n in [1, 2, 3, 4]])
      print(dist.rank(), sums[1].device, sums[1])
    }"""
    done = gpu_ranks.run(2, source, env={"NCCLSIM_JOURNAL": "nccl"})
    assert sorted(done.stdout.splitlines()) == ["0 cuda:0 [2.0, 2.0]", "1 cuda:1 [2.0, 2.0]"]
    assert (gpu.folder / "nccl").read_text() == "all_reduce 40\n"

"""Runs starved.c, which fails each allocation in turn."""

import pytest

from support import BUILD, run, slow, unsanitized

pytestmark = unsanitized


def starve(td, *arguments, **settings):
    """Gives how many of the attempts failed."""
    env = td.env | {"TD_GUARD_PAGES": "1"} | settings
    return int(run(td.folder, BUILD / "starved", *arguments, env=env).stdout)


@pytest.mark.parametrize("name", ["saved.safetensors", "saved.npy", "saved.csv"])
def test_calling(td, name):
    assert starve(td, "call", "cpu", name) > 40
    assert [path.name for path in td.folder.iterdir()] == [name]


def test_compiling_through_the_disk_cache(td):
    cache = {"TD_CACHE_MB": "10", "TD_CACHE_DIR": str(td.folder / "cache")}
    assert starve(td, "compile", "cpu", "saved.npy", **cache) > 100


@slow
def test_compiling(td):
    assert starve(td, "compile", "cpu", "saved.npy") > 100


@pytest.mark.parametrize(("scenario", "least"), [("gpu", 8), ("call", 40)])
def test_on_a_gpu(gpu, scenario, least):
    gpu.require_simulator()
    assert starve(gpu, scenario, "cuda:0", "saved.npy") > least

"""Runs starved.c, which fails each allocation in turn."""

import os
import subprocess

import pytest


def starve(td, *arguments, **settings):
    if os.environ.get("TD_SANITIZE"):
        pytest.skip("this whole build is sanitized")
    done = subprocess.run(
        [td.executable.parent / "starved", *arguments],
        cwd=td.folder,
        env=os.environ | td.env | {"TD_GUARD_PAGES": "1"} | settings,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "cudasim:" not in done.stderr
    return int(done.stdout)


@pytest.mark.parametrize("name", ["saved.safetensors", "saved.npy", "saved.csv"])
def test_calling(td, name):
    assert starve(td, "call", "cpu", name) > 40
    assert [path.name for path in td.folder.iterdir()] == [name]


def test_compiling_through_the_disk_cache(td):
    cache = {"TD_CACHE_MB": "10", "TD_CACHE_DIR": str(td.folder / "cache")}
    assert starve(td, "compile", "cpu", "saved.npy", **cache) > 100


@pytest.mark.skipif(not os.environ.get("TD_TEST_FULL"), reason="it is slow: see `make test-full`")
def test_compiling(td):
    assert starve(td, "compile", "cpu", "saved.npy") > 100


@pytest.mark.parametrize(("scenario", "least"), [("gpu", 8), ("call", 40)])
def test_on_a_gpu(gpu, scenario, least):
    gpu.require_simulator()
    assert starve(gpu, scenario, "cuda:0", "saved.npy") > least

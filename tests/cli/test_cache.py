"""The disk cache, through `tdc run`. A miss replaces its file, and a hit leaves it."""

import platform
from concurrent.futures import ThreadPoolExecutor

import pytest

PROGRAM = "import scale\nfn main(x: f32[N]) { sum(x) * scale.by }"


@pytest.fixture
def cached(td):
    """Runs tdc on PROGRAM with the cache on, and gives its output and the cache's files."""
    td.write(PROGRAM)
    td.write("const by = 2.0", "scale.td")
    folder = td.folder / "cache"

    def run(*options, command="run", x="x=[1,2,3]"):
        env = {"TD_CACHE_DIR": str(folder), "TD_CACHE_MB": ""}
        output = td.cli(command, "program.td", x, *options, env=env).stdout.strip()
        return output, {path: path.stat().st_ino for path in folder.glob("*.tdcode")}

    return run


def test_a_second_run_hits_whatever_the_values(cached):
    output, files = cached()
    assert (output, len(files)) == ("12.0", 1)
    assert cached() == ("12.0", files)
    assert cached(x="x=[4,5,6]") == ("30.0", files)


def test_whatever_changes_the_code_misses(td, cached):
    cached()
    assert len(cached(x="x=[1,2]")[1]) == 2
    assert len(cached("--dynamic")[1]) == 3
    td.write("const by = 2.0000002", "scale.td")
    output, files = cached()
    assert (output, len(files)) == ("12.000002", 4)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86-64 processors")
def test_each_processor_has_its_own_code(cached):
    cached("--cpu", "x86-64")
    assert len(cached("--cpu", "x86-64-v2")[1]) == 2


def test_no_cache_and_bench_compile_afresh(cached):
    assert cached("--no-cache") == ("12.0", {})
    assert cached("--seconds", "0", command="bench")[1] == {}


def test_a_damaged_entry_is_replaced(cached):
    (path,) = cached()[1]
    whole = path.read_bytes()
    for damaged in b"", whole[:-1], whole[:200] + bytes(len(whole) - 200):
        path.write_bytes(damaged)
        assert cached()[0] == "12.0"
        assert path.read_bytes() == whole


def test_a_folder_that_cannot_be_made_is_no_error(td, cached):
    td.write("", "cache")
    assert cached() == ("12.0", {})


def test_processes_may_write_the_same_entry_at_once(td, cached):
    with ThreadPoolExecutor(6) as pool:
        assert {output for output, _ in pool.map(lambda _: cached(), range(6))} == {"12.0"}
    assert len(list((td.folder / "cache").glob("*.tdcode*"))) == 1

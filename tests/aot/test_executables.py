"""An executable behaves as `tdc run` does, and a build that fails changes nothing."""

import os
import resource
import shutil

import numpy as np
import pytest
import safetensors.numpy
from toolchain import compile_td, is_system_library, needed

from support import limit, run

PROGRAM = """
struct Layer[N] { weight: f32[N], bias: f32 }
fn main(x: f32[N], rate: f32 = 1 / N, name: str = "plain", steps=2) {
  print(name, steps)
  (x * rate, x[2])
}
export fn apply(layer: Layer[N], x: f32[N]) -> f32[N] { layer.weight * x + layer.bias }
export fn quiet() {}
fn hidden() { 1 }
"""
ONE = "export fn one() -> i32 { 1 }"


def test_it_takes_the_arguments_of_run(td):
    compile_td(td, PROGRAM, "program")
    assert all(map(is_system_library, needed(td.folder / "program")))
    np.save(td.folder / "x.npy", np.arange(4.0))
    layer = {"weight": np.ones(4, np.float32), "bias": np.array(2, np.float32)}
    safetensors.numpy.save_file(layer, td.folder / "layer.safetensors")
    for words in [
        "x=[1,2,3,4]",
        "x=x.npy rate=3 --threads=1 --device auto --seed 3 --no-cache",
        "name=1.npy x=[1,2,3]",
        "--entry apply layer=layer.safetensors x=x.npy",
        "--entry apply layer=Layer([1],2) x=[3]",
        "--entry quiet",
        "",
        "x=[1]",
        "x=absent.npy",
        "x=[[1]]",
        "x=[1,2,3] rat=1",
        "x=[1,2,3] -o out.npy",
        "--entry quiet -o out.npy",
        "--entry apply layer=layer.safetensors x=[1]",
        "x=[1,2,3] -o missing/out.safetensors",
    ]:
        expected = td.cli("run", "program.td", *words.split(), status=None)
        got = run(td.folder, "./program", *words.split(), status=expected.returncode)
        assert (got.stdout, got.stderr) == (expected.stdout, expected.stderr), words
    run(
        td.folder, "./program", "--entry=apply", "layer=layer.safetensors", "x=x.npy", "-o", "y.npy"
    )
    assert np.load(td.folder / "y.npy").tolist() == [2, 3, 4, 5]

    assert "fn apply(layer: Layer[N], x: f32[N])" in run(td.folder, "./program", "--help").stdout
    for words, status, message in [
        ("--entry hidden", 1, "has no function `hidden`"),
        ("--entry aply", 1, "did you mean `apply`?"),
        ("x=[1,2,3] steps=3", 1, "`steps`"),
        ("x=[1,2,3] --device cuda", 1, "cuda"),
        ("x.npy", 2, "expected NAME=VALUE"),
        ("x=1 x=1", 2, "given twice"),
        ("--emit ir", 2, "`program --help`"),
    ]:
        assert message in run(td.folder, "./program", *words.split(), status=status).stderr


def test_entry_chooses_the_function(td):
    compile_td(td, PROGRAM, "program", "--entry", "hidden")
    assert run(td.folder, "./program").stdout == "1\n"
    compile_td(td, ONE, "program")
    assert run(td.folder, "./program").stdout == "1\n"
    compile_td(td, ONE + "\nexport fn two() -> i32 { 2 }", "program")
    assert "--entry" in run(td.folder, "./program", status=1).stderr
    assert run(td.folder, "./program", "--entry=two").stdout == "2\n"


def test_seed(td):
    compile_td(td, "fn main(x: f32[2] = rand([2])) { (x, rand([3])) }", "program")
    expected = td.cli("run", "program.td", "--seed=5").stdout
    assert run(td.folder, "./program", "--seed=5").stdout == expected
    assert run(td.folder, "./program", "--seed=6").stdout != expected


def test_tdc_works_when_it_is_moved_alone(td):
    shutil.copy(td.executable, td.folder / "moved")
    run(td.folder, "./moved", "compile", td.write(ONE), "-o", "program")
    assert run(td.folder, "./program").stdout == "1\n"


def script(td, body):
    path = td.folder / td.write(f"#!/bin/sh\n{body}\n", "tools/tool")
    path.chmod(0o755)
    return str(path)


def snapshot(td):
    return {path: path.read_bytes() for path in td.folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("output", "variable", "tool", "message"),
    [
        ("libmy.so", "CC", "echo 'no crt1.o' >&2; exit 3", "failed with status 3:\nno crt1.o"),
        ("program", "CC", "kill -9 $$", "was stopped by signal 9"),
        ("libmy.so", "CC", "true", "wrote nothing"),
        ("libmy.a", "AR", "exit 1", "the archiver"),
        ("libmy.so", "PATH", None, "the linker `cc` cannot be run: No such file"),
        ("libmy.so", "TMPDIR", None, "cannot make a temporary folder"),
    ],
)
def test_a_failing_tool_is_reported_and_changes_nothing(td, output, variable, tool, message):
    for name in (output, "my.h"):
        td.write("old", name)
    scratch = td.folder / "scratch"
    scratch.mkdir()
    env = {"TMPDIR": str(scratch), "CC": ""} | {variable: script(td, tool) if tool else "absent"}
    td.write(ONE)
    before = snapshot(td)
    assert message in compile_td(td, ONE, output, status=1, env=env).stderr
    assert snapshot(td) == before
    assert not os.listdir(scratch)


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        ("export fn f() -> i32 { 1.5 }", "-o libmy.so", "program.td:1:"),
        ("fn main() {}", "-o libmy.so", "exports no function"),
        ("fn f() {}", "-o program", "no function `main`"),
        (ONE, "-o libmy.so --size N=3", "no parameter has a size called `N`"),
        (ONE, "-o libmy.so --cpu abacus", "unknown processor"),
        (ONE, "-o libmy.so x=1", "`x`"),
        (ONE, "-o absent/libmy.so", "cannot write `absent/libmy.so`"),
        (ONE, "-o libfolder.so", "cannot write `folder.h`: Is a directory"),
        (ONE, "-o source", "it is the program's source"),
        ("export fn f(x: f32[N] on cuda) { x + 1 }", "-o libmy.so --cuda-arch abacus", "abacus"),
    ],
)
def test_a_refused_build_changes_nothing(td, source, words, message):
    for name in ("libmy.so", "my.h", "program", "folder.h/file"):
        td.write("old", name)
    (td.folder / "source").symlink_to(td.write(source))
    before = snapshot(td)
    assert message in td.cli("compile", "program.td", *words.split(), status=1).stderr
    assert snapshot(td) == before


def test_a_full_disk_changes_nothing(td):
    for name in ("libmy.so", "my.h"):
        td.write("old", name)
    source = td.write(ONE)
    before = snapshot(td)
    small = limit(resource.RLIMIT_FSIZE, 50_000)
    done = td.cli("compile", source, "-o", "libmy.so", status=1, preexec_fn=small)
    assert "File too large" in done.stderr
    assert snapshot(td) == before


def test_the_same_program_gives_the_same_bytes(td):
    builds = []
    for _ in range(2):
        for output in ("libmy.so", "libmy.a", "program"):
            compile_td(td, PROGRAM, output, "--cpu=native")
        builds.append(snapshot(td))
    assert builds[0] == builds[1]

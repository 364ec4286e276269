"""check, test, bench and compile."""

import re

import numpy as np
import pytest

SCALE = "export fn scale(x: f32[N]) -> f32[N] {\n  exp(x) * 2\n}\n"
X = np.linspace(0, 1, 4099, dtype=np.float32)
NO_GPU = r"libcuda\.so\.1|finds no GPU"


def test_check_reports_every_file_and_runs_nothing(td):
    good = td.write("fn main() { print(1) }", "good.td")
    done = td.cli("check", good)
    assert (done.stdout, done.stderr) == ("", "")
    bad = [td.write("fn f() { absent }", name) for name in ("a.td", "b.td")]
    errors = td.cli("check", bad[0], good, bad[1], status=1).stderr
    assert re.findall(r"^(\S+): error", errors, re.M) == ["a.td:1:10", "b.td:1:10"]


@pytest.mark.parametrize(
    "source",
    [
        "fn main(x: f32[N] on cuda) { x }",
        "fn main(x: f32[N]) { x.to(cuda) + 1 }",
        "fn main(x: f32[N]) { sum(ones([N], device=cuda)) }",
    ],
)
def test_without_a_gpu_cuda_is_checked_but_not_run(td, source):
    td.env["CUDA_VISIBLE_DEVICES"] = ""
    td.cli("check", td.write(source))
    assert re.match(rf"program.td:1:\d+: error: .*({NO_GPU})", td.error(source, x=[1]))


def test_default_device(td):
    td.env["CUDA_VISIBLE_DEVICES"] = ""
    assert td.output("fn main() { 1 }", options=["--device", "auto"]) == "1\n"
    assert re.search(NO_GPU, td.error("fn main() { 1 }", options=["--device", "cuda"]))


def test_tests_go_on_after_a_failure(td):
    td.write('test "one" { assert(1 == 2) }\ntest "two" { assert(true) }', "suite/a.td")
    td.write('test "three" { print("hello") }', "suite/deep/b.td")
    td.write("fn broken(", "suite/deep/c.td")
    td.write("not td", "suite/notes.txt")
    td.write("not td", "suite/.hidden/d.td")
    done = td.cli("test", "suite", status=1)
    assert done.stdout.splitlines() == [
        "FAIL suite/a.td: one",
        "ok   suite/a.td: two",
        "hello",
        "ok   suite/deep/b.td: three",
        "FAIL suite/deep/c.td",
        "2 passed, 2 failed",
    ]
    assert done.stderr.startswith("suite/a.td:1:")
    assert td.cli("test", "suite/deep/b.td").stdout.endswith("1 passed, 0 failed\n")


def test_finding_no_tests_is_an_error(td):
    done = td.cli("test", td.write("fn main() { 1 }"), status=1)
    assert done.stderr.startswith("error: no tests were found")
    assert done.stdout == ""


def test_bench_json(td):
    options = ["--profile", "--threads", "3", "-o", "y.npy"]
    report = td.bench(SCALE, entry="scale", x=X, options=options)
    assert min(report["compile_ms"], report["first_ms"]) > 0
    assert 0 < report["min_ms"] <= report["median_ms"]
    assert (report["kernels"], report["threads"]) == (1, 3)
    assert X.nbytes <= report["peak_bytes"] < 2 * X.nbytes
    (kernel,) = report["profile"]
    assert kernel["place"].startswith("program.td:2:")
    assert kernel["launches"] == 1
    assert min(kernel["ms"], kernel["gflop_per_s"], kernel["gb_per_s"]) > 0
    np.testing.assert_allclose(np.load(td.folder / "y.npy"), 2 * np.exp(X), rtol=1e-6)


def test_a_profile_does_not_guess_the_work_of_open_sizes(td):
    (kernel,) = td.bench(SCALE, entry="scale", x=X, options=["--profile", "--dynamic"])["profile"]
    assert (kernel["gflop_per_s"], kernel["gb_per_s"]) == (None, None)


def test_bench_table_shows_source_lines(td):
    options = ["--profile", "--seconds=0.01"]
    table = td.command("bench", SCALE, entry="scale", x=X, options=options).stdout
    assert re.search(r"^median +\S+ ms", table, re.M)
    assert re.search(r"program.td:2:\d+  exp\(x\) \* 2$", table, re.M)


def test_bench_drops_printing_and_reports_a_later_failure(td):
    assert td.bench("fn main() { print(1) }")["calls"] == 1
    source = "fn main(inout n: i64) { n += 1; assert(n < 3) }"
    assert "program.td:1:" in td.command("bench", source, n=0, status=1).stderr


@pytest.mark.parametrize(
    ("stage", "mark"), [("ir", "nest"), ("kernels", "launch"), ("llvm", "define"), ("asm", "ret")]
)
def test_emit(td, stage, mark):
    assert mark in td.cli("compile", td.write(SCALE), "--emit", stage).stdout


def test_emit_is_specialised_only_when_asked(td):
    def listing(*words):
        return td.cli("compile", td.write(SCALE), "--emit=ir", *words).stdout

    assert "4099" not in listing()
    assert "4099" in listing("--size", "N=4099")
    assert "4099" not in listing("--size", "N=4099", "--after", "elaborate")
    np.save(td.folder / "x.npy", X)
    assert "4099" in listing("--entry", "scale", "x=x.npy")
    assert "4099" not in listing("--entry", "scale", "x=x.npy", "--dynamic")


def test_emit_lists_each_export_to_a_file(td):
    program = td.write(SCALE + SCALE.replace("scale", "second") + "fn private() { 1 }")
    assert td.cli("compile", program, "--emit", "ir", "-o", "out.ir").stdout == ""
    assert re.findall("scale|second|private", (td.folder / "out.ir").read_text()) == [
        "scale",
        "second",
    ]


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        ("fn main(x) { x }", "--emit ir", "give an example of one, as `x=VALUE`"),
        (SCALE, "--emit ir --after nothing", "the steps are elaborate, specialise"),
        (SCALE, "--emit asm --cpu abacus", "abacus"),
        (SCALE, "--emit ptx --cuda-arch abacus", "abacus"),
    ],
)
def test_emit_errors(td, source, words, message):
    assert message in td.cli("compile", td.write(source), *words.split(), status=1).stderr


def test_dump(td):
    done = td.cli("run", td.write("fn main() { 1 }"), env={"TD_DUMP": "1"})
    steps = re.findall(r"^# after (.+)", done.stderr, re.M)
    assert (steps[:2], steps[-1], done.stdout) == (["elaborate", "specialise"], "schedule", "1\n")

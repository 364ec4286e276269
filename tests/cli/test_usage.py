"""Help, wrong usage, and ending with a status whatever the surroundings."""

import os
import re
import resource

import pytest

from support import limit

COMMANDS = ["run", "check", "test", "bench", "compile"]


def test_version(td):
    assert re.fullmatch(r"tdc \d+\.\d+\.\d+ \(LLVM .+\)\n", td.cli("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help(td, command):
    assert f"\n  {command} " in td.cli("--help").stdout
    assert f"Usage: tdc {command}" in td.cli(command, "--help").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Usage: tdc COMMAND"),
        ("bnech a.td", "did you mean `bench`?"),
        ("run", "no file is given"),
        ("run a.td --entyr f", "did you mean `--entry`?"),
        ("run a.td --json", "`tdc run` has no option `--json`"),
        ("run a.td --entry", "`--entry` needs a value"),
        ("run a.td --dynamic=yes", "takes no value"),
        ("run a.td x.npy", "expected NAME=VALUE"),
        ("run a.td n=1 n=2", "`n` is given twice"),
        ("run a.td --threads 0", "above 0"),
        ("run a.td --size N=-1", "as N=768"),
        ("run a.td --device tpu", "unsupported"),
        ("run a.td -o out.txt", ".npy, .safetensors or .csv"),
        ("bench a.td --seconds nan", "--seconds must be"),
        ("compile a.td", "-o or --emit is needed"),
        ("compile a.td -o a.out", "-o takes a .so, a .a, or"),
        ("compile a.td --emit java", "not `java`"),
        ("compile a.td --emit asm --after elaborate", "only with `--emit ir`"),
    ],
)
def test_wrong_usage(td, words, message):
    done = td.cli(*words.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    "command", ["run", "check", "test", "bench --seconds=0", "compile --emit=ir"]
)
def test_one_set_of_options_serves_every_command(td, command):
    options = (
        "--entry f --device cpu --seed 1 --threads 1 --size N=2 --cpu native --no-cache --dynamic"
    )
    program = td.write('fn f(x: f32[N] = [1.0, 2.0]) { x }\ntest "f" { f() }')
    operands = [] if command in ("check", "test") else ["x=[3,4]"]
    assert td.cli(*command.split(), program, *operands, *options.split()).stderr == ""


def test_wrong_thread_variable(td):
    assert "TD_THREADS" in td.cli("run", "a.td", status=2, env={"TD_THREADS": "x"}).stderr


@pytest.mark.parametrize("command", ["run", "check", "test", "bench"])
def test_missing_source(td, command):
    assert "No such file" in td.cli(command, "absent.td", status=1).stderr


def test_closed_pipe_stops_the_program(td):
    program = td.write("fn main() { for i in range(1_000_000_000_000) { print(i) } }")
    reader, writer = os.pipe()
    os.close(reader)
    done = td.cli("run", program, status=1, stdout=writer)
    os.close(writer)
    assert "cannot write the output" in done.stderr


def test_deep_program_on_a_small_stack(td):
    if b"libasan.so" in td.executable.read_bytes():
        pytest.skip("under the address sanitizer, the compiler stays on the caller's stack")
    program = td.write("fn main(x: i64) { " + "abs(" * 200 + "x" + ")" * 200 + " }")
    done = td.cli("run", program, "x=-3", preexec_fn=limit(resource.RLIMIT_STACK, 256 << 10))
    assert done.stdout == "3\n"


def test_too_much_memory(td):
    message = td.error("fn main(n: i64) { ones([n, n]) }", n=2**29)
    assert re.match(r"program.td:1:\d+: error: out of memory", message)


def test_help_about_help_is_the_overview(td):
    assert td.cli("help", "help").stdout == td.cli("-h", "-h").stdout == td.cli("--help").stdout

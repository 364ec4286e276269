"""Colours, hints, the man page and shell completion."""

import re
import subprocess

import pytest
from terminal import Terminal


@pytest.mark.parametrize(
    ("settings", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour(td, settings, is_coloured):
    plain = td.cli("check", td.write("fn main() { True }"), status=1).stderr
    terminal = Terminal(td, "check", "program.td", **settings)
    shown = terminal.expect("`true`\r\n")
    assert terminal.wait() == 1
    assert ("\033[1;31merror:" in shown) == is_coloured
    assert re.sub("\033.*?m|\r", "", shown) == plain


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("def f(x):\n  return x", "`fn name("),
        ("import numpy as np", "need no import"),
        ("import torch", "layers are in `nn`"),
        ("fn main() { np.exp(1.0) }", "write `exp(x)`"),
        ("fn main() { True }", "`true`"),
        ("fn main() { sum(ones([2]), dim=0) }", "`axis`"),
        ("fn main() { x = 1 }", "`let x = ...`"),
    ],
)
def test_habits_from_python(td, source, hint):
    assert hint in td.cli("check", td.write(source), status=1).stderr.partition("hint: ")[2]


def test_large_tensors_are_abridged_and_aligned(td):
    lines = td.output("fn main() { reshape(arange(2000) - 1, [100, 20]) / 4 }").splitlines()
    assert lines[0] == "[[ -0.25,   0.0 ,   0.25, ...,   4.0 ,   4.25,   4.5 ],"
    assert lines[3:5] == [" ...,", " [484.75, 485.0 , 485.25, ..., 489.0 , 489.25, 489.5 ],"]


def test_the_man_page_and_the_manual_name_every_command_and_option(td):
    commands = re.findall(r"^  ([a-z]+) ", td.cli("--help").stdout, re.MULTILINE)
    helps = "".join(td.cli(command, "--help").stdout for command in commands)
    options = set(re.findall(r"^  (-[a-z-]+)", helps, re.MULTILINE))
    assert len(commands) > 8 and len(options) > 15
    page = (td.root / "share/tdc.1").read_text().replace("\\-", "-")
    manual = (td.root / "docs/cli.md").read_text()
    assert [
        name for name in commands if not re.search(rf'^\.BI? "?{name}\b', page, re.MULTILINE)
    ] == []
    assert [name for name in options if name not in page] == []
    assert [
        name for name in [*options, *(f"tdc {name}" for name in commands)] if name not in manual
    ] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("r", "run repl"),
        ("run a.td --ch", "--check-nan"),
        ("run --device c", "cpu cuda"),
        ("run a", ""),
    ],
)
def test_completion(td, typed, offered):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tdc; echo "${COMPREPLY[@]}"'
    command = ["bash", "-c", script, td.root / "share/tdc.bash", td.executable, *typed.split()]
    assert subprocess.check_output(command, text=True) == offered + "\n"

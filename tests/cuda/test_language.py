"""The language's tests, with its edge cases, and random programs, on a GPU against the CPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest

FILES = sorted((Path(__file__).parents[1] / "lang").glob("*.td"))

# These print the default device, or the default generator's numbers, which are the device's own.
OF_THE_DEVICE = {
    "device_variable_is_a_value",
    "properties",
    "random_arguments_refused_at_run_time",
    "random_draws_happen_once_each_in_order",
    "random_generators_are_independent_handles",
}


def commands(path):
    text = path.read_text(errors="replace")
    starts = {"run": r"fn main\(\)", "test": r'^test "'}
    return [command for command, start in starts.items() if re.search(start, text, re.MULTILINE)]


@pytest.mark.parametrize("path", [path for path in FILES if commands(path)], ids=lambda p: p.stem)
def test_as_on_the_cpu(gpu, path):
    def outcome(command, device):
        for made in gpu.folder.iterdir():
            made.unlink()
        done = gpu.cli(command, path, "--device", device, "--seed", 0, status=None)
        return done.stdout, done.stderr

    is_same = all(outcome(command, "cuda") == outcome(command, "cpu") for command in commands(path))
    assert is_same == (path.stem not in OF_THE_DEVICE)


def run_random(gpu, part):
    program = gpu.executable.parent / "tests"
    if not program.exists():
        pytest.skip("the generator of programs is not built")
    settings = {"TD_RANDOM_DEVICE": "cuda", "TD_VERIFY": "1", "CUDASIM_JOURNAL": os.devnull}
    done = subprocess.run(
        [program, "--filter", f"random/{part}"],
        cwd=gpu.root,
        env={"TD_RANDOM_PROGRAMS": "24"} | dict(os.environ) | gpu.env | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "Passing: 1 " in done.stderr
    assert "cudasim:" not in done.stderr


@pytest.mark.parametrize("part", ["first_half", "second_half", "saved_cases"])
def test_random_programs(gpu, part):
    run_random(gpu, part)

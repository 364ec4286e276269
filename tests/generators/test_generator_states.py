"""Seeds and states from the outside: `--seed`, resuming in a new process, and refused states."""

import re
import struct

import numpy as np
import pytest

from support import run

DRAW = "fn main() { print(initial_seed(), initial_seed(device=cuda:1), rand([2])) }"


def test_the_seed_option(td):
    assert td.output(DRAW, options=["--seed", "42"]) == "42 42 [0.88226926, 0.91500396]\n"
    last = 2**64 - 1
    for seed in (-1, last):
        assert (
            td.output(DRAW, options=["--seed", seed]) == f"{last} {last} [0.9937994, 0.57130635]\n"
        )


@pytest.mark.parametrize("seed", ["", "x", "1.5", "+1", " 1", "-", 2**64, -(2**63) - 1])
def test_a_seed_that_is_refused(td, seed):
    report = td.command("run", DRAW, options=["--seed", seed], status=2).stderr
    assert "a seed is an integer from -2^63 to 2^64 - 1" in report


def test_without_a_seed_every_run_and_device_differs(td):
    seeds = [seed for _ in range(2) for seed in td.output(DRAW).split()[:2]]
    assert len(set(seeds)) == 4


@pytest.mark.parametrize("generator", ["none", "Generator(5)", 'Generator(5, algorithm="philox")'])
def test_a_run_resumes_in_a_new_process(td, generator):
    # An odd count of normal numbers leaves a spare one in the state.
    source = f"""
        fn main(path: str, steps: i64) {{
          let g = {generator}
          var x = zeros([3])
          if exists(path) {{
            let (saved, state): (f32[3], u8[_]) = load(path)
            x = saved
            set_rng_state(state, generator=g)
          }}
          for _ in range(steps) {{
            x = x / 2 + randn([3], generator=g) + sum(rand([400], generator=g))
          }}
          save(path, (x, get_rng_state(generator=g)))
          x
        }}"""
    whole = td.run(source, path="whole.safetensors", steps=9, options=["--seed", 7])
    first = td.run(source, path="parts.safetensors", steps=5, options=["--seed", 7])
    resumed = td.run(source, path="parts.safetensors", steps=4, options=["--seed", 8])
    assert resumed.tobytes() == whole.tobytes() != first.tobytes()


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda s: s[:-1], "the state of a CPU generator has 5056 bytes, but this one has 5055"),
        (lambda s: s[:16] + struct.pack("<Q", 625) + s[24:], "position lies outside its words"),
        (lambda s: bytes(5056), "not marked as seeded"),
    ],
)
def test_a_refused_state_is_placed_at_the_call(td, change, reason):
    state = np.frombuffer(change(td.run("fn main() { get_rng_state() }").tobytes()), np.uint8)
    report = td.error("fn main(state: u8[_]) {\n  set_rng_state(state)\n}", state=state)
    assert re.match(f"program.td:2:3: error: .*{reason}", report)


def test_an_executable_takes_a_seed(td):
    td.cli("compile", td.write(DRAW), "-o", "draw")
    printed = run(td.folder, "./draw", "--seed", 42).stdout
    assert printed == "42 42 [0.88226926, 0.91500396]\n"


HOST = """
#include "draw.h"
#include "other.h"
#include <stdio.h>

int main(void) {
    float x[2];
    double y;
    td_value *g, *result;
    if (td_manual_seed(NULL, 42) || draw_next(&x[0]) || other_next(&x[1])) return 1;
    if (td_generator_new(0, td_cpu(), TD_ALGORITHM_TORCH, &g)) return 1;
    if (other_own_call(g, &result) || td_value_float(result, &y)) return 1;
    printf("%.4f %.4f %.4f", x[0], x[1], y);
    td_value_release(result);
    td_value_release(g);
}
"""


def test_libraries_share_the_default_generator(td):
    source = """export fn next() -> f32 { rand([]) }
                export fn own(g: Generator) -> f32 { rand([], generator=g) }"""
    for name in ("draw", "other"):
        td.cli("compile", td.write(source, f"{name}.td"), "-o", f"lib{name}.so")
    link = ["./libdraw.so", "./libother.so", "-Wl,-rpath,$ORIGIN"]
    run(td.folder, "cc", td.write(HOST, "host.c"), *link, "-o", "host")
    assert run(td.folder, "./host").stdout == "0.8823 0.9150 0.4963"

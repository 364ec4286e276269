"""Past each limit of docs/limits.md the refusal is clear, and needs little time or memory.

Each runs with 4 GB of address space, and is killed after a few seconds of the processor's time.
"""

import os
import resource
import struct

import pytest

from support import SANITIZERS

SECONDS = int(os.environ.get("TD_LIMIT_SECONDS", "6"))  # docs/testing.md gives the real times.


def main(body):
    return f"fn main() {{ {body} }}"


def doubling(first, step, count):
    """Functions that each call the one before twice."""
    lines = [f"fn f{i}(x) {{ {step.replace('f', f'f{i - 1}')} }}" for i in range(1, count + 1)]
    return "\n".join([f"fn f0(x) {{ {first} }}", *lines, main(f"f{count}(rand([3]))")])


PROGRAMS = {
    "source": (lambda: "#" * (65 << 20), "the limit is 64 MiB"),
    "statements": (lambda: main("var x = 1\n" + "x += 1\n" * 9_000_000), "too large"),
    "brackets": (lambda: main("(" * 100_000), "more than 500 levels"),
    "blocks": (lambda: main("{" * 100_000), "more than 500 levels"),
    "operators": (lambda: main("1" + " + 1" * 100_000), "more than 500 levels"),
    "prefixes": (lambda: main("-" * 100_000 + "1"), "more than 500 levels"),
    "branches": (lambda: main("if true { 1 } else " * 100_000 + "{ 2 }"), "more than 500 levels"),
    "types": (lambda: "fn main(x: " + "list[" * 100_000, "more than 500 levels"),
    "rank": (lambda: main(f"zeros({[1] * 17})"), "16"),
    "new axes": (lambda: main("ones([1])" + "[none]" * 16), "16"),
    "recursion": (lambda: "fn f(x) { f(x) }\n" + main("f(1)"), "250"),
    "struct in itself": (lambda: "struct S { s: S }", "more than 100 deep"),
    "deep tree": (lambda: main("let x = 1\n" + "let x = (x,)\n" * 1000), "tree"),
    "wide tree": (lambda: main("let x = 1\n" + "let x = (x, x)\n" * 60), "tree"),
    "doubling calls": (lambda: doubling("x", "f(f(x))", 60), "at compile time"),
    "doubling work": (lambda: doubling("sin(x) * x", "f(f(x))", 60), "too large"),
    "long list": (lambda: main("[i for i in range(1000000000000)]"), "too long"),
    "lists of lists": (
        lambda: main("[[i + j for j in range(60000)] for i in range(60000)]"),
        "at compile time",
    ),
    "unrolled prints": (
        lambda: main("for i in [i for i in range(60000)] { print(rand([i])) }"),
        "at compile time",
    ),
    "many pieces": (lambda: main("split(zeros([1000000000]), 1000000000)"), "too long"),
    "constant sizes overflow": (lambda: main("zeros([1 << 40, 1 << 40])"), "overflow"),
    "sizes overflow": (
        lambda: "fn main(n: i64 = 1 << 32) { var m = n; zeros([m, m]) }",
        "overflow",
    ),
    "reshape overflows": (
        lambda: main("var n = 1 << 32; reshape(zeros([0]), [n, n])[5, 5]"),
        "overflow",
    ),
    "count overflows": (
        lambda: main("var n = 1 << 32; len(flatten(broadcast_to(1.0, [n, n])))"),
        "overflow",
    ),
    "out of memory": (lambda: main("rand([1 << 31])"), "out of memory"),
}


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def refusal(td, *arguments):
    if SANITIZERS or td.placing:
        pytest.skip("sanitizers and GPUs need more address space")
    return td.cli("run", *arguments, status=1, preexec_fn=confine, env={"TD_VERIFY": "0"}).stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(td, name):
    make, message = PROGRAMS[name]
    assert message in refusal(td, td.write(make()))


def test_endless_source(td):
    assert "the limit is 64 MiB" in refusal(td, "/dev/zero")


def npy(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


FILES = {
    "header.npy": (b"\x93NUMPY\2\0\xff\xff\xff\x7f", 1 << 32, "limit of 100 MiB"),
    "header.safetensors": (struct.pack("<Q", 1 << 31), 1 << 32, "limit of 100 MiB"),
    "rank.npy": (npy((1,) * 17), 999, "16 axes"),
    "overflow.npy": (npy((1 << 40, 1 << 40)), 999, "too large"),
    "claims.npy": (npy((1 << 30,)), 999, "truncated"),
    "huge.npy": (npy((1 << 31,)), 1 << 34, "out of memory"),
    "huge.csv": (b"1,2\n", 1 << 33, "out of memory"),
    "nested.safetensors": (safetensors(b'{"__metadata__":' + b"[" * 999), 9999, "malformed"),
}


@pytest.mark.parametrize("name", FILES)
def test_file(td, name):
    start, size, message = FILES[name]
    (td.folder / name).write_bytes(start)
    os.truncate(td.folder / name, size)
    assert message in refusal(td, td.write("fn main(x) { x }"), f"x={name}")
    (td.folder / name).unlink()

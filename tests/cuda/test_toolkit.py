"""What we declare and write by hand, against NVIDIA's headers and assembler."""

import re


def test_declarations_are_those_of_the_headers(gpu, toolkit):
    source = gpu.root / "tests/cuda/declarations.c"
    toolkit("-c", f"-I{gpu.root}", f"-I{gpu.root}/compiler", source, folder=gpu.folder)


def test_the_runtimes_own_kernel_assembles(gpu, toolkit):
    (text,) = set(
        re.findall(rb"\.version 7\.0\n[^\0]*\.entry strided[^\0]*", gpu.executable.read_bytes())
    )
    (gpu.folder / "strided.ptx").write_bytes(text)
    toolkit("-cubin", "-arch=sm_90", "strided.ptx", folder=gpu.folder)
    assert b"strided" in (gpu.folder / "strided.cubin").read_bytes()

"""What we declare and write by hand, against NVIDIA's headers and assembler."""

import re


def test_declarations_are_those_of_the_headers(gpu, nvcc):
    source = gpu.root / "tests/cuda/declarations.c"
    nvcc("-c", f"-I{gpu.root}", f"-I{gpu.root}/compiler", source)


def test_the_runtimes_own_kernel_assembles(gpu, nvcc):
    (text,) = set(
        re.findall(rb"\.version 7\.0\n[^\0]*\.entry strided[^\0]*", gpu.executable.read_bytes())
    )
    (gpu.folder / "strided.ptx").write_bytes(text)
    nvcc("-cubin", "-arch=sm_90", "strided.ptx")
    assert b"strided" in (gpu.folder / "strided.cubin").read_bytes()

"""What can be counted of the GPU's kernels without a GPU: traffic, sectors, registers, spills."""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

from data import Data
from table import Table
from workloads import FOLDER, MEMORY_BOUND, named, workloads

SECTOR = 32
ARCHS = ("sm_80", "sm_90")


@dataclass(frozen=True)
class Simulator:
    tdc: Path
    scratch: Path

    def run(self, *arguments: str | Path) -> str:
        environment = os.environ | {
            "LD_LIBRARY_PATH": str(self.tdc.parent / "cudasim"),
            "CUDASIM_JOURNAL": str(self.scratch / "journal"),
            "CUDASIM_RACES": "0",
            "TD_CUBLAS": "none",
            "TD_CACHE_MB": "0",
        }
        done = subprocess.run(
            [self.tdc, *arguments], env=environment, capture_output=True, text=True, check=False
        )
        return done.stdout if done.returncode == 0 else sys.exit(done.stderr)

    def command(self, command: str, data: Data, *options: str | Path) -> str:
        call = [str(data.workload.source), "--entry", data.workload.name, "--device", "cuda"]
        call += [f"{name}={path}" for name, path in data.input_paths().items()]
        return self.run(command, *call, *options)

    def launches(self, data: Data) -> tuple[list[dict[str, Any]], int]:
        """Each launch's counts, and the bytes of the inputs and of the result, which is checked."""
        journal, result = self.scratch / "journal", self.scratch / "result.safetensors"
        journal.unlink(missing_ok=True)
        self.command("run", data, "-o", result)
        results = [tensor for _, tensor in sorted(load_file(result).items())]
        if fault := data.fault_in(results):
            sys.exit(f"error: {data.workload.name} is {fault}")
        events = map(json.loads, journal.read_text().splitlines())
        least = sum(x.nbytes for x in results + data.inputs())
        return [event for event in events if event["event"] == "launch"], least


def assembler_log(nvrtc: ctypes.CDLL, source: str, arch: str) -> str:
    words = [f"-arch={arch}", "--std=c++17", "--fmad=false", "--no-cache", "--ptxas-options=-v"]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
    options = (ctypes.c_char_p * len(words))(*map(str.encode, words))
    status = nvrtc.nvrtcCompileProgram(program, len(words), options)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return sys.exit(log.value.decode()) if status else log.value.decode()


def register_cells(nvrtc: ctypes.CDLL, source: str) -> list[str]:
    """The most registers that a kernel has, and the bytes that all spill, over ARCHS."""
    log = "".join(assembler_log(nvrtc, source, arch) for arch in ARCHS)
    registers = re.findall(r"Used (\d+) registers", log)
    spills = re.findall(r"(\d+) bytes spill stores", log)
    if not registers or not spills:
        sys.exit(f"error: NVRTC's log does not say what the kernels use:\n{log}")
    return [str(max(map(int, registers))), str(sum(map(int, spills)))]


def traffic_cells(simulator: Simulator, data: Data) -> list[str]:
    launches, least = simulator.launches(data)
    least *= MEMORY_BOUND.get(data.workload.name, 1)

    def total(pattern: str) -> int:
        return sum(x[pattern.format(way)] for x in launches for way in ("load", "store"))

    return [
        str(len(launches)),
        f"{SECTOR * total('distinct_{}_sectors') / least:.2f}",
        f"{SECTOR * total('block_{}_sectors') / least:.2f}",
        f"{total('{}_used_bytes') / (SECTOR * total('{}_sectors')):.0%}",
    ]


def open_nvrtc(simulator: Simulator) -> ctypes.CDLL:
    listing = simulator.run("devices")
    found = re.search(r"^NVRTC +(.*)", listing, re.MULTILINE) or sys.exit(listing)
    for builtins in Path(found[1]).parent.glob("libnvrtc-builtins.so.*.*"):
        ctypes.CDLL(str(builtins))  # NVRTC would not look beside itself.
    return ctypes.CDLL(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help="run these, memory-bound or not")
    add("--inputs", type=Path, metavar="FOLDER", help="keep the inputs here, and reuse them")
    add("--shrink", type=int, default=1, metavar="N", help="divide the long axes by N")
    add("--tdc", type=Path, default=os.environ.get("TDC", FOLDER.parent / "build" / "tdc"))
    options = parser.parse_args()
    try:
        chosen = named(options.names or ["workloads"], workloads(options.shrink))
    except ValueError as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory(prefix="tdc-bench-") as scratch:
        simulator = Simulator(options.tdc.resolve(), Path(scratch))
        nvrtc = open_nvrtc(simulator)
        print(f"Counts on the simulated GPU; registers for {' and '.join(ARCHS)}\n")
        table = Table(
            ["workload", "launches", "traffic", "by block", "sector use", "registers", "spilled"]
        )
        for workload in chosen:
            data = Data(workload, (options.inputs or Path(scratch)).resolve() / workload.name)
            data.prepare()
            runs = options.names or workload.name in MEMORY_BOUND
            cells = traffic_cells(simulator, data) if runs else ["-"] * 4
            source = simulator.command("compile", data, "--emit", "cuda")
            table.add([workload.name, *cells, *register_cells(nvrtc, source)])


if __name__ == "__main__":
    main()

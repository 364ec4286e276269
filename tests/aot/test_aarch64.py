"""Every benchmark's workload, compiled for AArch64 and run under qemu-user, against NumPy."""

import os
import sys

import pytest
from safetensors.numpy import load_file

from support import BUILD, ROOT, run

sys.path.append(str(ROOT / "bench"))

from data import Data
from workloads import workloads

CROSS_CC = os.environ.get("TD_CROSS_CC")
pytestmark = pytest.mark.skipif(not CROSS_CC, reason="`make test-aarch64` runs it")


def host(data):
    """A bf16 tensor comes from its file as a struct of one field."""
    lines, paths = [], data.input_paths()
    for name, path in paths.items():
        lines.append(f'td_value *{name}; if (td_value_load("{path}", &{name})) return 1;')
        if path.suffix != ".npy" and name in data.workload.inputs:
            lines.append(f"{name} = td_tree_item({name}, 0);")
    call = f"one_{data.workload.name}_call({', '.join(paths)}, &result)"
    lines.append(f'td_value *result; return {call} || td_value_save("y.safetensors", result);')
    return '#include "one.h"\nint main(void) {\n' + "\n".join(lines) + "\n}\n"


@pytest.mark.parametrize("workload", workloads(shrink=7), ids=lambda workload: workload.name)
def test_workload(td, workload):
    data = Data(workload, td.folder)
    data.prepare()
    td.cli("compile", workload.source, "--entry", workload.name, "--cpu=aarch64", "-o", "libone.a")
    td.write(host(data), "host.c")
    runtime = BUILD / "aarch64" / "runtime.o"
    run(td.folder, CROSS_CC, "host.c", "libone.a", runtime, "-lm", "-o", "one")
    run(td.folder, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./one")
    results = [x for _, x in sorted(load_file(td.folder / "y.safetensors").items())]
    assert data.fault_in(results) == ""

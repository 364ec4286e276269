"""Every benchmark's workload, compiled for AArch64 and run under qemu-user, against NumPy."""

import os
import sys

import numpy as np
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


def run_host(td, text):
    td.write(text, "host.c")
    runtime = BUILD / "aarch64" / "runtime.o"
    run(td.folder, CROSS_CC, "host.c", "libone.a", runtime, "-lm", "-o", "one")
    run(td.folder, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./one")


@pytest.mark.parametrize("workload", workloads(shrink=7), ids=lambda workload: workload.name)
def test_workload(td, workload):
    data = Data(workload, td.folder)
    data.prepare()
    td.cli("compile", workload.source, "--entry", workload.name, "--cpu=aarch64", "-o", "libone.a")
    run_host(td, host(data))
    results = [x for _, x in sorted(load_file(td.folder / "y.safetensors").items())]
    assert data.fault_in(results) == ""


@pytest.mark.parametrize("filters", [64, 96, "F"])
def test_a_convolution_with_wide_panels(td, filters):
    """With 32 registers a panel has four vectors, which AVX2 never runs."""
    source = f"""
        import nn
        export fn layer(x: f32[B, C, H, W], w: f32[{filters}, C, 3, 3]) {{
          nn.conv2d(x, w, padding=1)
        }}"""
    rng, count = np.random.default_rng(0), 43 if filters == "F" else filters
    x, w = (np.float32(rng.integers(-4, 5, shape)) for shape in [(2, 37, 9, 7), (count, 37, 3, 3)])
    np.save(td.folder / "x.npy", x)
    np.save(td.folder / "w.npy", w)
    td.write(source, "one.td")
    td.cli("compile", "one.td", "--cpu=aarch64", "-o", "libone.a")
    text = """#include "one.h"
        int main(void) {
            td_value *x, *w, *y;
            return td_value_load("x.npy", &x) || td_value_load("w.npy", &w) ||
                   one_layer_call(x, w, &y) || td_value_save("y.npy", y);
        }"""
    run_host(td, text)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    wanted = np.einsum("bchwij,fcij->bfhw", windows, w)
    np.testing.assert_array_equal(np.load(td.folder / "y.npy"), wanted)

"""Libraries and executables carry their GPU code, and need no NVRTC where they run."""

import shutil

import pytest

from support import run

PROGRAM = """
    export fn scale(x: f32[N], gain: f32) -> f32[N] { sort(x * gain) }
    export fn round_trip(x: f32[N] on cpu) -> f32[N] on cpu { cumsum(x.cuda()).cpu() }
    fn main(x: f32[N]) { print(x.device); scale(x, 2) }
"""

HOST = """
    #include "model.h"
    #include <stdio.h>
    #include <stdlib.h>
    #define OK(call) if ((call) != TD_OK) return printf("%s", td_last_error()), 1

    int main(void) {
        float x[] = {3, 1, 2}, sums[3];
        td_value *host, *there, *gain, *result, *text;
        td_device gpu = {TD_DEVICE_CUDA, TD_CURRENT_GPU};
        OK(td_device_check(gpu));
        OK(td_tensor_wrap(x, TD_F32, 1, (int64_t[]){3}, NULL, td_cpu(), 0, &host));
        OK(td_value_to(host, gpu, &there));
        OK(td_float_new(2, &gain));
        OK(model_scale_call(there, gain, &result));
        OK(td_value_format(result, &text));
        OK(model_round_trip(x, 3, sums));
        printf("%s %g\\n", td_string_text(text), sums[2]);
        return printf("%d\\n", model_scale_call(host, gain, &result) == TD_ERROR_DEVICE) < 0;
    }
"""


@pytest.fixture(autouse=True)
def has_linker():
    if not shutil.which("cc"):
        pytest.skip("it needs a C compiler")


def build(gpu, name, *options):
    no_gpu = {"CUDASIM_DEVICES": "0"}
    gpu.cli("compile", gpu.write(PROGRAM), "-o", name, "--device", "cuda", *options, env=no_gpu)


def output(gpu, *command, status=0, **environment):
    env = gpu.env | {"TD_NVRTC": "nowhere.so"} | environment
    done = run(gpu.folder, *command, status=status, env=env)
    return done.stdout + done.stderr


def test_a_library(gpu):
    build(gpu, "libmodel.so")
    output(
        gpu, "cc", gpu.write(HOST, "host.c"), "./libmodel.so", "-Wl,-rpath,$ORIGIN", "-o", "host"
    )
    assert output(gpu, "./host") == "[2.0, 4.0, 6.0] 6\n1\n"
    assert "cuda" not in output(gpu, "readelf", "-d", "libmodel.so")


def test_an_executable_chooses_its_code_and_its_gpu(gpu):
    gpu.require_simulator()
    build(gpu, "model")
    for arch, loaded in (75, (75, 0)), (89, (80, 1)), (90, (90, 1)), (120, (75, 0)):
        assert output(gpu, "./model", "x=[2,1]", CUDASIM_ARCH=str(arch)) == "cuda:0\n[2.0, 4.0]\n"
        assert [(load["arch"], load["cubin"]) for load in gpu.journal()["load"]] == [loaded]
    assert output(gpu, "./model", "x=[1]", "--device", "cuda:1") == "cuda:1\n[2.0]\n"
    assert "compiled for a GPU" in output(gpu, "./model", "x=[1]", "--device", "cpu", status=1)
    assert "finds no GPU" in output(gpu, "./model", "x=[1]", status=1, CUDASIM_DEVICES="0")


def test_code_for_another_gpu_is_refused(gpu):
    gpu.require_simulator()
    build(gpu, "model", "--cuda-arch", "sm_80,sm_100")
    error = output(gpu, "./model", "x=[1]", status=1)
    assert "`cuda:0` is sm_90, but this was compiled for sm_80, sm_100" in error
